//! The table's arithmetic, on runs with exact times.

use crate::row;
use crate::support::written::{Written, queue};
use crate::support::{Finish, Scratch};
use gputap_format::index::Process;
use gputap_format::journal::Note;
use serde_json::{Value, json};

fn fields(row: &Value, names: &str) -> Value {
    names.split(' ').map(|name| row[name].clone()).collect()
}

/// Set-up, then four loops of 1200 ns whose first is slow on the device.
fn looping(marked: bool) -> Scratch {
    let scratch = Scratch::new();
    let mut process = Written::new(&scratch.join("r"));
    process.timed_launch("prepare", queue(1), 5);
    for duration in [9000, 30, 10, 20] {
        if marked {
            process.mark("frame");
        }
        process.timed_launch("step", queue(1), duration);
        process.timed_copy("clEnqueueReadBuffer", 600, duration);
        process.call("clFinish", 1000, 0);
    }
    process.note(Note::Memory { time_ns: process.now, live: 0, peak: 3 << 20 });
    process.exit();
    scratch
}

#[test]
fn every_figure_of_a_row() {
    let scratch = looping(false);
    let rows = scratch.json(&["stats", "r"]);
    let step =
        fields(row(&rows, "kernel", "step"), "count total_ns mean_ns median_ns min_ns max_ns gb_per_s first_error");
    assert_eq!(step, json!([4, 9060, 2265.0, 25.0, 10, 9000, null, null]));
    assert_eq!(fields(row(&rows, "call", "clFinish"), "count mean_ns"), json!([4, 1000.0]));
    let rate = row(&rows, "copy", "clEnqueueReadBuffer")["gb_per_s"].as_f64().unwrap();
    assert!((rate - 600.0 * 4.0 / 9060e-9 / 1e9).abs() < 1e-12);
    scratch.gputap(&["stats", "r"]).succeeds().prints("9.06 us").prints("peak device memory: 3 MiB");
}

#[test]
fn a_warm_up_of_loops_takes_the_set_up_with_it() {
    for (marked, flags, name) in
        [(true, &[][..], "marks"), (true, &["--loop", "frame"], "frame"), (false, &["--loop", "step"], "step")]
    {
        let rows = looping(marked).json(&[&["stats", "r", "--skip", "1"], flags].concat());
        assert_eq!(fields(row(&rows, "kernel", "step"), "count mean_ns"), json!([3, 20.0]));
        assert_eq!(row(&rows, "copy", "clEnqueueReadBuffer")["gb_per_s"], 30.0);
        assert_eq!(row(&rows, "call", "clEnqueueNDRangeKernel")["count"], 3);
        assert_eq!(fields(row(&rows, "loop", name), "count timed mean_ns"), json!([3, 2, 1200.0]));
        assert!(rows.iter().all(|row| row["name"] != "prepare"));
    }
}

#[test]
fn without_loops_each_row_skips_its_own_samples() {
    let rows = looping(false).json(&["stats", "r", "--skip", "2"]);
    assert_eq!(fields(row(&rows, "kernel", "step"), "count mean_ns"), json!([2, 15.0]));
    assert_eq!(row(&rows, "call", "clEnqueueNDRangeKernel")["count"], 3);
}

#[test]
fn a_loop_that_leaves_nothing_is_refused() {
    let scratch = looping(true);
    scratch.gputap(&["stats", "r", "--loop", "stpe"]).exits(2).says("the nearest kernel is step");
    scratch.gputap(&["stats", "r", "--skip", "4"]).exits(2).says("the run has 4 loops");
}

#[test]
fn ranks_are_summed_by_name_and_warm_up_one_by_one() {
    let scratch = Scratch::new();
    for rank in 0..2 {
        let mut process =
            Written::with(&scratch.join("r"), Process { pid: rank, rank: Some(rank), ..Process::default() });
        // The same kernel has another id in each process.
        (0..rank).for_each(|_| _ = process.kernel("other"));
        process.timed_launch("step", queue(1), 5000);
        process.timed_launch("step", queue(1), 10 + 20 * u64::from(rank));
    }
    let step = |flags: &[&str]| {
        let rows = scratch.json(&[&["stats", "r", "--skip", "1"], flags].concat());
        fields(row(&rows, "kernel", "step"), "count mean_ns")
    };
    assert_eq!(step(&[]), json!([2, 20.0]));
    assert_eq!(step(&["--process", "rank1"]), json!([1, 30.0]));
}

#[test]
fn errors_and_missing_times_are_named() {
    let scratch = Scratch::new();
    let mut process = Written::new(&scratch.join("r"));
    let kernel = process.launch("step", queue(1), None).kernel;
    for result in [-54, -52] {
        process.enter("clEnqueueNDRangeKernel");
        process.leave(1, result, |details| details.extra("kernel_name").kernel(kernel));
    }
    process.enter("clFinish");
    drop(process);
    let rows = scratch.gputap(&["stats", "r", "--json"]).succeeds().says("gputap run --time").json();
    let shown = "count errors first_error mean_ns";
    assert_eq!(fields(row(&rows, "kernel", "step"), shown), json!([1, 2, "CL_INVALID_WORK_GROUP_SIZE", null]));
    assert_eq!(
        fields(row(&rows, "call", "clEnqueueNDRangeKernel"), shown),
        json!([3, 2, "CL_INVALID_WORK_GROUP_SIZE", 34.0])
    );
    assert_eq!(fields(row(&rows, "call", "clFinish"), shown), json!([1, 0, null, null]));
}
