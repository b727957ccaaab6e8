//! Very large buffers and very long runs.

use crate::api::{Api, check_dumps, files_in, process_folders};
use crate::support::{Finish, Output, Scratch};
use std::fs::File;
use std::os::unix::fs::FileExt;

on_both_apis!(a_buffer_over_four_gibibytes_is_dumped_in_parts, a_hundred_thousand_launches_are_all_counted);

/// Whether the allocation itself was refused for its size. Any other failure is the test's.
fn has_no_room(api: Api, output: &Output) -> bool {
    let (function, codes): (_, &[i32]) = match api {
        // CL_INVALID_BUFFER_SIZE, CL_MEM_OBJECT_ALLOCATION_FAILURE and CL_OUT_OF_HOST_MEMORY.
        Api::OpenCl => ("clCreateBuffer(", &[-61, -4, -6]),
        // CUDA_ERROR_OUT_OF_MEMORY.
        Api::Cuda => ("cuMemAlloc_v2(", &[2]),
    };
    let last = output.stderr.lines().last().unwrap_or_default();
    last.contains(function) && codes.iter().any(|code| last.ends_with(&format!(" gave {code}")))
}

fn a_buffer_over_four_gibibytes_is_dumped_in_parts(api: Api) {
    const FLOATS: u64 = (1 << 30) + 4;
    let scratch = Scratch::new();
    let open = format!("open-huge={FLOATS}");
    // Pages that are never touched take no memory, and no disk in the dump.
    let alone = scratch.bare(api.steps()).arg(&open).finish();
    if has_no_room(api, &alone) {
        return crate::support::skip("the device has no room for a buffer over 4 GiB");
    }
    assert!(alone.status.success(), "{alone}");
    api.run(&scratch, "--dump * --types *:0=u8", &format!("{open} launch=1 print")).succeeds();
    let [row] = &scratch.json(&["dumps", "r"])[..] else { panic!() };
    let parts = row["parts"].as_array().unwrap().iter().map(|part| scratch.join("r").join(part.as_str().unwrap()));
    let parts: Vec<_> = parts.map(|path| File::open(path).unwrap()).collect();
    let word = |part: &File, at: u64| {
        let mut bytes = [0; 4];
        part.read_exact_at(&mut bytes, at).unwrap();
        bytes
    };
    let mut total = 0;
    for part in &parts {
        let [width, height, size] = [0, 4, 8].map(|at| u64::from(u32::from_ne_bytes(word(part, at))));
        assert_eq!((height, size, part.metadata().unwrap().len()), (1, 1, 12 + width));
        total += width;
    }
    assert_eq!(total, 4 * FLOATS, "{row}");
    let last = parts.last().unwrap();
    let ends = [word(&parts[0], 12), word(last, last.metadata().unwrap().len() - 4)];
    assert_eq!(ends.map(f32::from_ne_bytes), [1.0, 7.0]);
}

fn a_hundred_thousand_launches_are_all_counted(api: Api) {
    let scratch = Scratch::new();
    let output = api.run(&scratch, "--dump * --launches 100000-", "open=8 launch=100000 print").succeeds();
    output.prints("100000\n").says("0 errors, 100000 launches, 1 dump ");
    assert_eq!(scratch.dump("r", &scratch.json(&["dumps", "r"])[0]).f32s(), [100_000.0; 8]);
}

fn journal_bytes(scratch: &Scratch) -> u64 {
    files_in(process_folders(scratch)[0].join("journal")).iter().map(|file| file.metadata().unwrap().len()).sum()
}

fn dropped_calls(log: &Output) -> usize {
    log.says("dropped its oldest ")
        .stderr
        .split("its oldest ")
        .nth(1)
        .unwrap()
        .split(' ')
        .next()
        .unwrap()
        .parse()
        .unwrap()
}

#[test]
fn of_ten_million_calls_the_newest_are_kept() {
    let scratch = Scratch::new();
    let output =
        Api::Cuda.run(&scratch, "--journal-limit 2M --dump *", "open=8 rounds=1 nudge=10000000 rounds=1").succeeds();
    output.says("the journal reached GPUTAP_JOURNAL_LIMIT (2 MiB)").says("6 dumps");
    assert!(((1 << 20)..=2 << 20).contains(&journal_bytes(&scratch)));
    let log = scratch.gputap(&["log", "r", "--no-args"]).succeeds();
    // Opening takes 9 calls, and a round 5.
    assert_eq!(dropped_calls(&log) + log.stdout.lines().count(), 10_000_000 + 9 + 2 * 5);
    assert!(log.stdout.ends_with("cuStreamSynchronize SUCCESS.\n"));
    assert_eq!(check_dumps(&scratch), (6, vec![]));
}

#[test]
fn the_journals_limit_holds_for_many_short_threads() {
    let scratch = Scratch::new();
    Api::Cuda.run(&scratch, "--journal-limit 256K", "short-threads=1000").succeeds().says("oldest calls are dropped");
    assert!(journal_bytes(&scratch) <= 256 << 10);
    assert!(Api::Cuda.queries(&scratch) >= 32);
}
