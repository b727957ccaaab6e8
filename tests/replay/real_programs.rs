//! Kernels of programs that were not written for these tests.

use crate::support::{Finish, ROOT, Scratch};
use crate::{Replay, reproducer, verdict};
use std::collections::BTreeSet;

/// Replays every captured launch, and returns the kernels' names.
fn replay_all(scratch: &Scratch) -> BTreeSet<String> {
    let launches: BTreeSet<_> =
        scratch.json(&["dumps", "run"]).iter().map(|row| row["launch"].as_u64().unwrap()).collect();
    let replay = |launch| {
        let row = verdict(&mut scratch.replay(launch, &[]), 0);
        assert!(row["identical"] == true && row["passed_over"] == 0, "{row}");
        row["kernel"].as_str().unwrap().to_owned()
    };
    launches.into_iter().map(replay).collect()
}

#[test]
fn opencv_matches_bit_for_bit_from_source_and_from_its_cache_of_binaries() {
    let cache = Scratch::new();
    for code in ["out/kernel.cl", "out/kernel.bin"] {
        let scratch = Scratch::new();
        // `gputap run` would turn the cache off.
        let mut run = scratch.preloaded("/usr/bin/python3");
        run.env("GPUTAP_DIR", "run").env("GPUTAP_CAPTURE", "*");
        run.arg(format!("{ROOT}/tests/replay/programs/filters.py")).env("OPENCV_OPENCL_DEVICE", ":CPU:");
        run.env("OPENCV_OPENCL_CACHE_DIR", cache.path()).succeeds();
        let kernels = replay_all(&scratch);
        assert!(kernels.len() >= 2 && kernels.contains("RGB2Gray"), "{kernels:?}");
        reproducer(&scratch, 2, &[]).succeeds();
        assert!(scratch.join(code).exists());
    }
}

#[test]
fn ffmpeg_matches_bit_for_bit() {
    let scratch = Scratch::new();
    let arguments = "-v error -init_hw_device opencl=d:0.0 -filter_hw_device d -f lavfi -i testsrc2=s=160x120:r=5:d=1 \
        -vf format=yuv420p,hwupload,avgblur_opencl=3,sobel_opencl,hwdownload,format=yuv420p -f md5 -";
    let mut run = scratch.run(&["-o", "run", "--capture", "*", "--launches", "10,11,16"], "ffmpeg");
    run.args(arguments.split_whitespace()).succeeds();
    assert_eq!(Vec::from_iter(replay_all(&scratch)), ["avgblur_horiz", "avgblur_vert", "sobel_global"]);
    reproducer(&scratch, 16, &[]).succeeds();
}
