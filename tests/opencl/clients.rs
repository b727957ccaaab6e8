//! Real programs give the same results with dumps and checks on. The slow ones run with `--include-ignored`.

use crate::events;
use crate::support::{Feature, Finish, ROOT, Scratch, has};
use serde_json::Value;
use std::fs;
use std::path::Path;
use std::process::Command;

const WATCHED: [&str; 8] = ["-o", "run", "--dump", "*", "--dump-when", "both", "--check", "nan,inf"];
const GATED: [&str; 2] = ["--fail-on", "error,nan"];
const DEBIAN_PYTHON: &str = "/usr/bin/python3";

/// Runs the command alone, as a CI job and watched. Its verdict must be "clean". Returns the dumps after launches.
fn is_undisturbed(scratch: &Scratch, program: &str, prepare: impl Fn(&mut Command) -> &mut Command) -> Vec<Value> {
    let alone = prepare(&mut scratch.bare(program)).succeeds();
    assert_eq!(prepare(&mut scratch.run(&GATED, program)).succeeds().stdout, alone.stdout);
    let watched = prepare(&mut scratch.run(&WATCHED, program)).succeeds();
    assert!(!alone.stdout.is_empty());
    assert_eq!(watched.stdout, alone.stdout);
    scratch.gputap(&["findings", "run"]).succeeds().prints("No findings");
    assert!(events(scratch, "gap").is_empty(), "{watched}");
    let mut rows = scratch.json(&["dumps", "run"]);
    assert!(rows.iter().all(|row| row["skipped"].is_null()), "{rows:?}");
    rows.retain(|row| row["when"] == "after");
    rows
}

fn script(name: &str) -> String {
    format!("{ROOT}/tests/opencl/programs/{name}")
}

#[test]
fn clinfo() {
    let scratch = Scratch::new();
    // PoCL derives its memory sizes from what is free at the moment.
    is_undisturbed(&scratch, "clinfo", |command| command.env("POCL_MEMORY_LIMIT", "1"));
    assert!(scratch.json(&["log", "run"]).iter().any(|call| call["function"] == "clGetDeviceInfo"));
}

/// The run alone fills pyopencl's cache, so the watched one builds its programs from binaries.
fn pyopencl(scratch: &Scratch, python: &str) {
    let rows = is_undisturbed(scratch, python, |command| command.arg(script("arrays.py")));
    let expected = fs::read(scratch.join("expected")).unwrap();
    let result = rows.iter().find(|row| row["launch"] == 2 && row["arg"] == 0).unwrap();
    assert!(scratch.dump("run", result).bytes == expected, "{result}");
    if has(Feature::TypesInBinaries) {
        assert_eq!(result["type"], "f32");
        assert!(rows.iter().any(|row| row["kernel"].as_str().unwrap().contains("scan") && row["type"] == "i32"));
    }
}

#[test]
fn pyopencl_from_debian() {
    let scratch = Scratch::new();
    pyopencl(&scratch, DEBIAN_PYTHON);
    assert!(scratch.json(&["log", "run"]).iter().any(|call| call["function"] == "clCreateProgramWithBinary"));
}

#[test]
#[ignore = "downloads pyopencl"]
fn pyopencl_from_pypi_with_its_own_loader() {
    let scratch = Scratch::new();
    scratch.bare(DEBIAN_PYTHON).args(["-m", "venv", "venv"]).succeeds();
    scratch.bare(scratch.join("venv/bin/pip")).args(["install", "-q", "pyopencl", "mako"]).succeeds();
    pyopencl(&scratch, scratch.join("venv/bin/python").to_str().unwrap());
}

#[test]
fn opencv() {
    let scratch = Scratch::new();
    let rows = is_undisturbed(&scratch, DEBIAN_PYTHON, |command| {
        command.arg(script("pictures.py")).env("OPENCV_OPENCL_DEVICE", ":CPU:")
    });
    let (last, expected) = (rows.last().unwrap(), fs::read(scratch.join("expected")).unwrap());
    assert!(last["launch"].as_u64() >= Some(4) && scratch.dump("run", last).bytes.starts_with(&expected), "{last}");
}

#[test]
fn ffmpeg() {
    let scratch = Scratch::new();
    let arguments = "-v error -init_hw_device opencl=d:0.0 -filter_hw_device d -f lavfi -i testsrc2=s=160x120:r=5:d=1 \
        -vf format=yuv420p,hwupload,avgblur_opencl=3,sobel_opencl,hwdownload,format=yuv420p -y -f tee -map 0 \
        -c:v rawvideo [f=md5]pipe:1|[f=rawvideo]frames";
    let rows = is_undisturbed(&scratch, "ffmpeg", |command| command.args(arguments.split_whitespace()));
    assert_eq!(events(&scratch, "launch").len(), 45);
    // The sobel kernel's outputs are the planes of the frames.
    let planes = rows.iter().filter(|row| row["kernel"] == "sobel_global");
    let planes = planes.filter(|row| row["arg"] == 0).flat_map(|row| scratch.dump("run", row).bytes);
    assert!(planes.collect::<Vec<_>>() == fs::read(scratch.join("frames")).unwrap());
}

#[test]
#[ignore = "needs piglit, and takes minutes"]
fn piglit_gives_the_same_verdicts() {
    let folder = Path::new("/usr/lib").join(format!("{}-linux-gnu/piglit/bin", std::env::consts::ARCH));
    let mut passed = 0;
    for program in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = program.file_name().unwrap().to_str().unwrap();
        if name.starts_with("cl-api-") || name.starts_with("cl-custom-") {
            let scratch = Scratch::new();
            let verdict = |mut command: Command| {
                let output = command.finish();
                let lines = output.stdout.lines().filter(|line| line.starts_with("PIGLIT:"));
                (output.status, lines.collect::<Vec<_>>().join("\n"))
            };
            let alone = verdict(scratch.bare(&program));
            assert_eq!(verdict(scratch.run(&WATCHED, &program)), alone, "{name}");
            passed += usize::from(alone.0.success());
        }
    }
    assert!(passed >= 40, "only {passed} pass alone");
}
