//! The walk-throughs of the docs, and a program that we did not write.

use crate::support::{Finish, Scratch, opencl_program};
use crate::{answers, gputap};
use serde_json::json;

#[test]
fn the_pond_runs_dry_in_its_third_step() {
    let (scratch, program) = (Scratch::new(), opencl_program("examples/nan_hunt.c"));
    scratch.run(&["--dump", "*"], &program).succeeds().prints("nan");
    // Only the shallowest point, 0.05 deep, is below 0 after three losses of 0.02; after four, its 8 neighbours are too.
    let expected =
        json!({"launch": 8, "kernel": "wave_speed", "arg": 1, "x": 40, "y": 17, "count": 1, "origin": "born"});
    let answer = answers(&scratch, "nan", 1, expected);
    assert!((answer["inputs"][0]["value"].as_f64().unwrap() + 0.01).abs() < 1e-6, "{answer}");
    assert_eq!((&answer["spread"][1]["launch"], &answer["spread"][1]["count"]), (&json!(11), &json!(9)));

    answers(&scratch, "show --launch 11 --arg speed", 0, json!({"width": 64, "height": 48, "type": "f32", "nan": 9}));
    let file = scratch.json(&["show", "--launch", "8", "--arg", "1"])[0]["path"].as_str().unwrap().to_owned();
    answers(&scratch, &format!("show {file}"), 0, json!({"type_source": "argument_info", "first_nan": 17 * 64 + 40}));
    gputap(&scratch, "show --launch 8 --arg nope").exits(2).says("\"depth\"").says("\"speed\"");
    gputap(&scratch, "show --launch 99").exits(2).says("no such dump");
    gputap(&scratch, "export -o one.npy").exits(2).says("36 dumps");
    gputap(&scratch, "export --launch 8 --arg 1 -o one.npy").succeeds();
    gputap(&scratch, "export -o all").succeeds().says("36 files");
    let read = |name| std::fs::read(scratch.join(name)).unwrap();
    assert_eq!(read("all/000008-wave_speed-arg1-after.npy"), read("one.npy"));
    assert!(read("one.npy").ends_with(&read(&file)[12..]));

    scratch.run(&["--dump", "*"], &program).arg("--fixed").succeeds();
    answers(&scratch, "nan", 0, json!({"examined": 36, "passed_over": 0}));
}

#[test]
fn later_launches_of_the_pond_are_traced_to_the_birth_and_to_no_bystander() {
    let (scratch, program) = (Scratch::new(), opencl_program("examples/nan_hunt.c"));
    scratch.run(&["--check", "nan"], &program).succeeds();
    // Launch 11 reads nothing that launch 9 wrote.
    let answer = answers(&scratch, "nan --launches 11", 1, json!({"launch": 11}));
    assert_eq!(answer["inherited_from"][0]["launch"], 8);
    gputap(&scratch, "nan --launches 11").exits(1).prints("their chain began in launch 8");
    gputap(&scratch, "findings --launches 11")
        .exits(2)
        .says("launch 8 also stands for its later births and its spread");
}

#[test]
fn the_seams_lie_between_work_groups() {
    let (scratch, program) = (Scratch::new(), opencl_program("examples/seams.c"));
    for (run, group) in [("good", "64"), ("bad", "16")] {
        scratch.run(&["--dump", "*", "-o", run], &program).arg(group).succeeds();
    }
    // Three seams, a pixel on either side, 32 rows. Each misses a quarter of the step of 8 between neighbours.
    let changes = json!([{"what": "local size", "a": "64 x 1", "b": "16 x 1"}]);
    let expected =
        json!({"launch": 2, "kernel": "smooth", "count": 192, "max_abs": 2, "inputs_equal": true, "changes": changes});
    answers(&scratch, "diff good bad --picture seams.png", 1, expected);
    let pixels = crate::files::read_png(&scratch.join("seams.png"), (64, 32));
    for (at, pixel) in pixels.iter().enumerate() {
        assert_eq!(*pixel != [0; 3], [15, 16, 31, 32, 47, 48].contains(&(at % 64)), "pixel {at}");
    }
}

#[test]
fn ffmpeg_on_two_devices_parts_in_the_blur_and_not_in_the_sobel() {
    const FILTERS: &str = "-v error -init_hw_device opencl=d:0.0 -filter_hw_device d -f lavfi -i testsrc2=s=160x120:r=5:d=1 \
        -vf format=yuv420p,hwupload,avgblur_opencl=3,sobel_opencl,hwdownload,format=yuv420p -f md5 -";
    let scratch = Scratch::new();
    let pocl = std::fs::read_to_string("/etc/OpenCL/vendors/pocl.icd").unwrap();
    let sums = [("pocl", pocl.trim()), ("oclgrind", "/usr/lib/oclgrind/liboclgrind-rt-icd.so")].map(|(run, driver)| {
        let vendors = scratch.join(format!("{run}-vendors"));
        std::fs::create_dir(&vendors).unwrap();
        std::fs::write(vendors.join("only.icd"), driver).unwrap();
        let mut ffmpeg = scratch.run(&["--dump", "*", "-o", run], "ffmpeg");
        ffmpeg.args(FILTERS.split_whitespace()).env("OCL_ICD_VENDORS", vendors).succeeds().stdout
    });
    assert_ne!(sums[0], sums[1]);
    let expected =
        json!({"type": "u8", "max_abs": 1, "inputs_equal": true, "changes": [], "examined": 90, "passed_over": 0});
    let answer = answers(&scratch, "diff pocl oclgrind", 1, expected);
    assert!(answer["kernel"].as_str().unwrap().starts_with("avgblur"), "{answer}");
    assert!(answer["growth"].as_array().unwrap().iter().any(|later| later["kernel"] == "sobel_global"), "{answer}");
    gputap(&scratch, "diff pocl oclgrind").exits(1).prints("Oclgrind Simulator in B");
}
