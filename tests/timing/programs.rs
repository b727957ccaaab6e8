//! Real programs, against the times that they take themselves.

use crate::row;
use crate::support::{Finish, Scratch, opencl_program};
use crate::timeline::Trace;

#[test]
fn device_times_are_those_that_the_driver_gives_the_program() {
    let scratch = Scratch::new();
    let program = opencl_program("tests/timing/programs/profiled.c");
    let own = scratch.run(&["-o", "r", "--time"], program).succeeds().json().remove(0);
    let rows = scratch.json(&["stats", "r"]);
    assert_eq!(row(&rows, "kernel", "count")["total_ns"], own["kernels"]);
    let reads = row(&rows, "copy", "clEnqueueReadBuffer");
    assert_eq!((&reads["total_ns"], &reads["bytes"]), (&own["reads"], &(20 << 20).into()));
    assert_eq!(rows.last().unwrap()["bytes"], 4 << 20);
    let arrows = [[["clEnqueueNDRangeKernel", "count"]; 5], [["clEnqueueReadBuffer"; 2]; 5]].concat();
    assert_eq!(Trace::of(&scratch).arrows(), arrows);
}

/// For each direction clpeak warms up once and takes the mean of 20 copies, first blocking and then not.
#[test]
fn copy_rates_are_those_that_clpeak_prints() {
    let scratch = Scratch::new();
    let mut clpeak = scratch.run(&["-o", "r", "--time"], "clpeak");
    let printed = clpeak.args(["--transfer-bandwidth", "--use-event-timer"]).env("POCL_MEMORY_LIMIT", "1").succeeds();
    let trace = Trace::of(&scratch);
    for function in ["WriteBuffer", "ReadBuffer"] {
        let lines = printed.stdout.lines().filter(|line| line.contains(function));
        let theirs: Vec<f64> = lines.map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).collect();
        let copies = trace.copies(&format!("clEnqueue{function}"));
        assert!(theirs.len() >= 2 && copies.len() >= 42, "{printed}");
        for (theirs, copies) in theirs.into_iter().zip(copies.chunks(21)).take(2) {
            let [bytes, ns] = [0, 1].map(|field| copies[1..].iter().map(|copy| copy[field]).sum::<u64>() as f64);
            assert!((bytes / ns - theirs).abs() < 0.011, "{function}: {} GB/s against {printed}", bytes / ns);
        }
    }
}

#[test]
fn an_in_order_queue_stays_in_order_on_the_host_clock() {
    let scratch = Scratch::new();
    scratch.run(&["-o", "r", "--time", "--dump", "*"], opencl_program("examples/nan_hunt.c")).succeeds();
    assert_eq!(Trace::of(&scratch).launches_by_start(), Vec::from_iter(1..=18));
}

#[test]
fn the_ranks_of_a_job_are_summed() {
    let scratch = Scratch::new();
    let mut job = scratch.run(&["-o", "r"], "mpirun");
    job.args(["--allow-run-as-root", "--oversubscribe", "-n", "2"])
        .arg(opencl_program("tests/timing/programs/profiled.c"));
    job.succeeds();
    assert_eq!(row(&scratch.json(&["stats", "r"]), "kernel", "count")["count"], 10);
    assert_eq!(row(&scratch.json(&["stats", "r", "--process", "rank1"]), "kernel", "count")["count"], 5);
    assert_eq!(Trace::of(&scratch).arrows(), [["clEnqueueNDRangeKernel", "count"]; 10]);
}
