//! gputap beside other tools, and inside programs that have no use for it.

#[path = "../support/mod.rs"]
mod support;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use support::{Finish, Output, Scratch, library};

const EVERYTHING: [(&str, &str); 8] = [
    ("GPUTAP_LOG", "calls"),
    ("GPUTAP_DIR", "run"),
    ("GPUTAP_DUMP", "*"),
    ("GPUTAP_HASH", "on"),
    ("GPUTAP_CHECK", "nan,inf,leaks,bounds,uninit"),
    ("GPUTAP_TIME", "on"),
    ("GPUTAP_PROGRAMS", "on"),
    ("GPUTAP_INFO", "on"),
];
/// The calls of `work.c`.
const WORK: &str = "clGetPlatformIDs clGetDeviceIDs clCreateContext clCreateCommandQueue clCreateProgramWithSource \
    clBuildProgram clCreateKernel clCreateBuffer clSetKernelArg clEnqueueNDRangeKernel clFinish clEnqueueReadBuffer \
    clFlush clReleaseMemObject clReleaseKernel clReleaseProgram clReleaseCommandQueue clReleaseContext";

fn build(name: &str, flags: &[&str]) -> PathBuf {
    support::compile(&format!("tests/neighbour/programs/{name}.c"), flags)
}

fn logged(output: &Output) -> String {
    let calls = output.stderr.lines().filter_map(|line| line.strip_prefix("[OpenCL] ")?.split(' ').next());
    calls.collect::<Vec<_>>().join(" ")
}

/// `work.c` got its results, each of its calls was logged once, and its launch was dumped.
#[track_caller]
fn assert_seen_once(scratch: &Scratch, output: &Output) {
    assert_eq!(logged(output.prints("6 -36\n")), WORK, "{output}");
    let [row] = &scratch.json(&["dumps", "run"])[..] else { panic!("{output}") };
    let file = fs::read(scratch.join("run").join(row["path"].as_str().unwrap())).unwrap();
    assert_eq!(file[12..], [0f32, 2., 4., 6.].map(f32::to_ne_bytes).concat());
    let findings = scratch.json(&["findings", "run"]);
    assert!(findings.len() == 1 && findings[0]["site"].as_str().unwrap().contains("work.c:15"), "{findings:#?}");
}

#[test]
fn a_program_without_gpu_calls_is_unchanged() {
    let own_state =
        "ls /proc/$$/fd; ls /proc/$$/task | wc -l; grep ^Sig[BIC] /proc/self/status; echo $(echo forked); exit 3";
    let python = "import ctypes, os, ssl, threading; threading.Thread(target=print).run()\n\
        print(len(os.listdir('/proc/self/task')), hasattr(ctypes.CDLL(None), 'cuInit'), hasattr(ctypes.CDLL(None), 'clFinish'))";
    for (program, args, status) in [
        ("sh", &["-c", own_state][..], 3),
        ("bash", &["-c", own_state], 3),
        ("/usr/bin/python3", &["-c", python], 0),
        (env!("CARGO"), &["tree", "--help"], 0),
        ("gdb", &["-nx", "-batch", "-ex", "starti", "-ex", "print 6 * 7", "/bin/true"], 0),
    ] {
        let scratch = Scratch::new();
        let bare = scratch.bare(program).args(args).exits(status);
        let ours = scratch.preloaded(program).envs(EVERYTHING).args(args).exits(status);
        assert_eq!((ours.stdout, ours.stderr), (bare.stdout, bare.stderr), "{program}");
        assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 0, "{program}");
    }
}

#[test]
fn another_preload_works_in_either_order() {
    for flags in [&["-shared", "-fPIC"][..], &["-shared", "-fPIC", "-DWRAPS_DLSYM"]] {
        let other = build("other", flags);
        for preloads in [[library(), &other], [&other, library()]] {
            let (scratch, preloads) = (Scratch::new(), std::env::join_paths(preloads).unwrap());
            let mut command = scratch.bare(build("work", &["-lOpenCL"]));
            let output = command.env("LD_PRELOAD", &preloads).envs(EVERYTHING).succeeds();
            assert_eq!(output.stdout.matches("other saw clFinish").count(), 1, "{output}");
            assert_seen_once(&scratch, &output);

            // A dlsym in front of ours that goes straight to glibc hides look-ups, so `gputap run` puts ours first.
            let (wraps_dlsym, program) = (flags.contains(&"-DWRAPS_DLSYM"), build("looks_up", &[]));
            let output = scratch.bare(&program).env("LD_PRELOAD", &preloads).succeeds();
            assert_eq!(output.stdout.contains("other saw dlsym"), wraps_dlsym, "{preloads:?}");
            let output = scratch.run(&["--log", "calls"], &program).env("LD_PRELOAD", &preloads).succeeds();
            assert_eq!(logged(&output), "clGetPlatformIDs", "{preloads:?}");
            assert_eq!(output.stdout.contains("other saw dlsym"), wraps_dlsym, "{preloads:?}");
        }
    }
}

#[test]
fn address_sanitizer_still_starts_and_finds_the_programs_bug() {
    let (scratch, program) = (Scratch::new(), build("work", &["-fsanitize=address", "-lOpenCL"]));
    // The driver's compiler has leaks of its own.
    let output = scratch.preloaded(&program).envs(EVERYTHING).env("ASAN_OPTIONS", "detect_leaks=0").succeeds();
    assert_seen_once(&scratch, &output);
    scratch.run(&[], &program).arg("overflow").exits(1).says("heap-buffer-overflow").says("work.c:7");
}

#[test]
fn leak_sanitizer_finds_no_more_than_without_us() {
    let (scratch, program) = (Scratch::new(), build("few_calls", &["-fsanitize=address", "-lOpenCL"]));
    let verdict = |output: Output| {
        output.prints("4 -36").stderr.lines().find(|line| line.starts_with("SUMMARY")).map(String::from)
    };
    let ours = scratch.preloaded("stdbuf").envs(EVERYTHING).arg("-oL").arg(&program).finish();
    let mut bare = scratch.bare("stdbuf");
    assert_eq!(
        verdict(ours),
        verdict(bare.env("ASAN_OPTIONS", "verify_asan_link_order=0").arg("-oL").arg(&program).finish())
    );
}

#[test]
fn valgrind_has_nothing_to_say_about_us() {
    let scratch = Scratch::new();
    let mut valgrind = scratch.preloaded("valgrind");
    valgrind.envs(EVERYTHING).args(["--read-inline-info=no", "--num-callers=4", "--fullpath-after="]);
    let output = valgrind.arg(build("few_calls", &["-lOpenCL"])).succeeds();
    output.prints("4 -36").says("few_calls.c:10 in main").says("ERROR SUMMARY");
    assert!(!output.stderr.lines().any(|line| line.starts_with("==") && line.contains("gputap_")), "{output}");
}

#[test]
fn a_layer_sees_each_call_once_with_or_without_the_preload() {
    let plugin = build("work", &["-shared", "-fPIC", "-lOpenCL"]);
    for preloaded in [false, true] {
        for args in [None, Some(&[][..]), Some(&["deep"])] {
            let (scratch, program) =
                (Scratch::new(), args.map_or_else(|| build("work", &["-lOpenCL"]), |_| build("host", &[])));
            let mut command = if preloaded { scratch.preloaded(program) } else { scratch.bare(program) };
            args.map(|args| command.arg(&plugin).args(args));
            println!("{command:?}");
            assert_seen_once(&scratch, &command.env("OPENCL_LAYERS", library()).envs(EVERYTHING).succeeds());
        }
    }
}

#[test]
fn in_a_setuid_program_it_does_nothing() {
    const NOBODY: u32 = 65534;
    // The dynamic linker ignores LD_PRELOAD there. Linking stands for /etc/ld.so.preload.
    let (scratch, folder) = (Scratch::new(), tempfile::tempdir().unwrap());
    let (ours, program) = (folder.path().join("libgputap.so"), folder.path().join("program"));
    fs::copy(library(), &ours).unwrap();
    let mut compiler = scratch.bare("cc");
    compiler.current_dir(support::ROOT).args(["-Itests/support", "tests/neighbour/programs/few_calls.c", "-o"]);
    compiler.arg(&program).arg("-Wl,--no-as-needed").arg(&ours).arg("-lOpenCL").succeeds();
    let run = || scratch.bare(&program).current_dir(folder.path()).envs(EVERYTHING).succeeds();
    run().says("[OpenCL] clFlush CL error");
    fs::remove_dir_all(folder.path().join("run")).unwrap();

    // Only the user differs from the run above, and that user could write the run.
    if [folder.path(), &ours, &program].iter().any(|path| std::os::unix::fs::chown(path, Some(NOBODY), None).is_err()) {
        let _ = std::io::Write::write_all(&mut std::io::stderr(), b"SKIPPED: only root can make a setuid program\n");
        return;
    }
    fs::set_permissions(&program, fs::Permissions::from_mode(0o4755)).unwrap();
    let output =
        scratch.bare(&program).current_dir(folder.path()).env("POCL_CACHE_DIR", "cache").envs(EVERYTHING).succeeds();
    assert_eq!((output.stdout.as_str(), output.stderr.as_str()), ("secure 1, 4 -36\n", ""));
    assert!(!folder.path().join("run").exists());
}
