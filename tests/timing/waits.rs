//! The arrows from awaited work to what waits for it.

use crate::support::written::{Written, queue};
use crate::support::{Finish, Scratch};
use crate::timeline::Trace;
use crate::{cuda_case, opencl_case};
use gputap_format::index::Tag;
use gputap_format::journal::{Launched, Name, Note, Record, Timed, Work};
use gputap_specs::Kind;

/// The same arrows with device times and without.
#[track_caller]
fn assert_waits(record: fn(&str, &[&str]) -> Scratch, case: &str, expected: &[&str]) {
    for flags in [&[][..], &["--time"]] {
        assert_eq!(Trace::of(&record(case, flags)).links("wait"), expected, "{flags:?}");
    }
}

#[test]
fn wait_lists_join_queues_and_the_host() {
    for (flags, read) in [(&[][..], "clEnqueueReadBuffer"), (&["--time"], "copy")] {
        let (to_read, from_read) = (format!("3 > {read}"), format!("{read} > 4"));
        let expected = ["1 > 3", "2 > clWaitForEvents", "3 > clWaitForEvents", &to_read, &from_read];
        let mut expected = expected.to_vec();
        expected.sort();
        assert_eq!(Trace::of(&opencl_case("lists", flags)).links("wait"), expected);
    }
}

#[test]
fn an_arrow_passes_through_a_marker_and_a_barrier() {
    assert_waits(opencl_case, "markers", &["2 > 4"]);
}

#[test]
fn an_out_of_order_queue_has_arrows_of_its_own() {
    assert_waits(opencl_case, "out_of_order", &["1 > 2", "2 > 5", "3 > 5", "3 > clWaitForEvents", "4 > 5"]);
}

#[test]
fn a_cuda_event_stands_for_the_last_work_before_its_record() {
    assert_waits(cuda_case, "records", &["2 > 4", "3 > cuEventSynchronize"]);
}

#[test]
fn default_streams_are_told_apart() {
    assert_waits(cuda_case, "defaults", &["1 > 4", "2 > 5"]);
}

#[test]
fn a_capture_draws_nothing_and_a_graph_waits_as_a_whole() {
    assert_waits(cuda_case, "capture", &["4 > 5", "6 > 7"]);
}

#[test]
fn a_scope_keeps_the_arrows_whose_ends_it_keeps() {
    for flags in [&[][..], &["--time"]] {
        let scratch = cuda_case("records", flags);
        assert_eq!(Trace::with(&scratch, &["--launches", "2-4"]).links("wait"), ["2 > 4"]);
        // The neighbours of a launch that is left out do not take its place.
        assert_eq!(Trace::with(&scratch, &["--launches", "1,3-"]).links("wait"), [""; 0]);
        assert_eq!(Trace::with(&scratch, &["--launches", "1-3,5"]).links("wait"), [""; 0]);
    }
}

/// A call of 100 ns, whose event has the launch's number. `bar` is a start and a duration.
fn launch(process: &mut Written, number: u32, on: u32, awaited: Option<u32>, bar: Option<(u64, u64)>) {
    let event = |serial| Name { kind: Kind::Event, serial };
    let (kernel, queue, launch) = (process.kernel("k"), queue(on), number.into());
    process.enter("clEnqueueNDRangeKernel");
    process.record(Record::Launched(Launched { number: launch, kernel, queue, held_by: None, tag: Tag::default() }));
    process.leave(100, 0, |details| {
        details.param(0).name(queue);
        details.param(7).list(awaited.iter().len());
        awaited.into_iter().for_each(|serial| details.name(event(serial)));
        details.param(8).name(event(number));
    });
    if let Some((start_ns, duration_ns)) = bar {
        let (work, enqueued_ns) = (Work::Kernel { kernel, launch }, process.now - 50);
        process.thread = 0;
        process.note(Note::Timed(Timed { work, queue, thread: 1, enqueued_ns, start_ns, duration_ns }));
        process.thread = 1;
    }
}

#[test]
fn no_arrow_points_back_where_the_clocks_disagree() {
    let scratch = Scratch::new();
    let mut process = Written::new(&scratch.join("r"));
    launch(&mut process, 1, 1, None, Some((5000, 1000)));
    launch(&mut process, 2, 2, Some(1), Some((5900, 1000)));
    launch(&mut process, 3, 3, Some(1), Some((4000, 1500)));
    launch(&mut process, 4, 4, Some(1), Some((1000, 1000)));
    launch(&mut process, 5, 5, Some(1), None);
    process.exit();
    let expected = ["1 > 2", "1 > 3", "clEnqueueNDRangeKernel > 4", "clEnqueueNDRangeKernel > 5"];
    assert_eq!(Trace::of(&scratch).links("wait"), expected);
}

/// More launches than the events and device times that are kept at once.
#[test]
fn a_long_run_keeps_its_arrows_and_forgets_old_events() {
    const LAUNCHES: u32 = 140_000;
    let scratch = Scratch::new();
    let mut process = Written::new(&scratch.join("r"));
    for number in 1..=LAUNCHES {
        let awaited = if number == LAUNCHES { 1 } else { number - 1 };
        let bar = (process.now + 200, 50);
        launch(&mut process, number, 1 + number % 2, Some(awaited), Some(bar));
    }
    process.exit();
    scratch.gputap(&["timeline", "r", "-o", "trace.json"]).succeeds();
    let trace = std::fs::read_to_string(scratch.join("trace.json")).unwrap();
    let starts = trace.lines().filter(|line| line.starts_with(r#"{"ph":"s","cat":"wait","pid":1,"tid":100000"#));
    assert_eq!(starts.count() as u32, LAUNCHES - 2);
}
