//! C and C++ programs that link `gputap lib --api`.

use crate::support::{Dump, Finish, Output, Scratch, compile, stand_in_driver};
use std::fs;
use std::path::PathBuf;

fn lib(flag: &str) -> String {
    Scratch::new().gputap(&["lib", flag]).succeeds().stdout.trim_end().to_owned()
}

fn linked(source: &str, flags: &[&str]) -> PathBuf {
    compile(
        &format!("tests/api/programs/{source}"),
        &[&["-Werror", "-I", &lib("--include"), &lib("--api")], flags].concat(),
    )
}

/// Asserts the lines `LABEL RESULT` that the programs print.
fn assert_results(output: &Output, expected: &[(&str, i32)]) {
    for (label, result) in expected {
        assert!(output.stdout.lines().any(|line| line == format!("{label} {result}")), "{label}: {output}");
    }
}

fn files(scratch: &Scratch) -> Vec<String> {
    let mut names: Vec<_> =
        fs::read_dir(scratch.path()).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn the_library_exports_the_header_and_nothing_else() {
    let symbols = Scratch::new().bare("nm").args(["-D", "--defined-only", "-j", &lib("--api")]).succeeds().stdout;
    let expected = "cl_error_name cuda_error_name dump_enable export_cl export_cuda export_host mark name step";
    assert!(symbols.lines().eq(expected.split(' ').map(|name| format!("gputap_{name}"))), "{symbols}");
}

#[test]
fn host_memory_is_exported_whole_or_not_at_all() {
    let scratch = Scratch::new();
    fs::write(scratch.join("target.dump"), "old").unwrap();
    std::os::unix::fs::symlink("target.dump", scratch.join("link.dump")).unwrap();
    let output = scratch.bare(linked("host.c", &["-Wextra", "-pedantic"])).succeeds();
    output.prints("first\n[Debug] Exporting C buffer of size 3 x 2 x 2 B to file 'good.dump'\ngood 0\n");
    assert_results(&output, &[("empty", 0), ("link", 0), ("null", 1), ("no path", 1), ("no elemsize", 1)]);
    assert_results(&output, &[("negative", 2), ("product", 2), ("past the end", 3)]);
    assert_results(&output, &[("no folder", 4), ("folder", 4), ("size limit", 4)]);
    assert_eq!((output.stdout.matches("[Debug]").count(), output.stderr.lines().count()), (3, 9), "{output}");
    output.says("[gputap] gputap_export_host: cannot write 'missing/bad.dump': ");
    output.prints(
        "CL_INVALID_WORK_GROUP_SIZE CL_SUCCESS -9999\nCUDA_ERROR_ILLEGAL_ADDRESS cudaErrorInvalidConfiguration -3\n",
    );

    assert_eq!(files(&scratch), ["empty.dump", "good.dump", "link.dump", "target.dump"]);
    let good = Dump::read(scratch.join("good.dump"));
    assert_eq!((good.shape(), good.values(i16::from_ne_bytes)), ((3, 2, 2), vec![1, 2, 3, 4, 5, 6]));
    assert_eq!(Dump::read(scratch.join("empty.dump")).shape(), (0, 5, 4));
    assert_eq!(Dump::read(scratch.join("target.dump")).shape(), (1, 1, 2));
}

#[test]
fn a_failed_check_says_where_and_exits() {
    let (scratch, program) =
        (Scratch::new(), linked("check.cpp", &["-std=c++11", "-Wextra", "-pedantic", "-Wold-style-cast"]));
    scratch
        .bare(&program)
        .arg("cl")
        .exits(1)
        .says("-60 - 1 returned -61\ncheck.cpp:100 error: CL_INVALID_BUFFER_SIZE\n");
    let output = scratch.bare(&program).arg("cu").exits(1);
    output.says("counted<1, 2>(OutOfMemory) returned 2\ncheck.cpp:101 error: CUDA_ERROR_OUT_OF_MEMORY\n");
    assert_eq!(output.stdout, "evaluated\nevaluated\n");
}

fn assert_opencl_exports(scratch: &Scratch, output: &Output) {
    output.prints("[Debug] Exporting OpenCL buffer of size 2100 x 2000 x 4 B to file 'large.dump'\n");
    assert_results(output, &[("past the end", 3), ("past the part", 3), ("past the image", 3), ("null", 1)]);
    assert_eq!(files(scratch), ["hidden.dump", "image.dump", "large.dump", "part.dump"], "{output}");
    let values = |name: &str| Dump::read(scratch.join(name)).u32s();
    assert!(values("large.dump").into_iter().eq((0..2100 * 2000).map(|index| 3 * index)));
    assert_eq!(values("part.dump"), [3072, 3075, 3078, 3081]);
    assert_eq!(values("hidden.dump"), [0, 1, 2]);
    assert_eq!(values("image.dump"), [0, 1, 3, 4, 6, 7, 9, 10]);
}

#[test]
fn opencl_memory_of_each_kind_is_exported() {
    let scratch = Scratch::new();
    assert_opencl_exports(&scratch, &scratch.bare(linked("opencl.c", &["-lOpenCL"])).succeeds());
}

#[test]
fn under_the_preload_an_export_makes_no_calls_of_the_program() {
    let scratch = Scratch::new();
    let output = scratch.preloaded(linked("opencl.c", &["-lOpenCL"])).succeeds();
    assert_opencl_exports(&scratch, &output);
    output.says("[OpenCL] clEnqueueNDRangeKernel SUCCESS.");
    for ours in ["clFinish", "clEnqueueReadBuffer", "clGetMemObjectInfo", "clEnqueueCopy"] {
        assert!(!output.stderr.contains(ours), "{output}");
    }
}

#[test]
fn cuda_memory_is_exported_with_and_without_the_preload() {
    let driver = stand_in_driver();
    let program = linked("cuda.c", &["-L", driver.to_str().unwrap(), "-lcuda"]);
    for start in [Scratch::bare, Scratch::preloaded] {
        let scratch = Scratch::new();
        let output = start(&scratch, &program).env("LD_LIBRARY_PATH", driver).succeeds();
        output.prints("[Debug] Exporting CUDA buffer of size 2100 x 2000 x 4 B to file 'large.dump'\n");
        assert_results(&output, &[("past the end", 3), ("host", 5), ("thread", 0), ("context left", 0)]);
        assert!(!output.stderr.contains("cuMemcpyDtoH"), "{output}");
        assert_eq!(files(&scratch), ["large.dump", "tail.dump", "thread.dump"]);
        let values = |name: &str| Dump::read(scratch.join(name)).u32s();
        assert!(values("large.dump").into_iter().eq((0..2100 * 2000).map(|index| 3 * index)));
        assert_eq!(values("tail.dump"), [3 * (2100 * 2000 - 2), 3 * (2100 * 2000 - 1)]);
        assert_eq!(values("thread.dump"), [7, 7]);
    }
}
