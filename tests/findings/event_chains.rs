//! What an OpenCL wait that has not returned depends on.

use crate::support::{Finish, Scratch, opencl_program};
use std::time::{Duration, Instant};

/// From the wait to launch 1, as `chain.c` builds it.
const CHAIN: &str = "    it waits for event4 of launch 7 (turn) on queue3
      which is queued behind clEnqueueBarrierWithWaitList on queue3
        which waits for event3 of clEnqueueMarkerWithWaitList on queue1
          which is queued behind 5 commands, and those behind launch 1 (turn) on queue1";

fn await_text(words: [&str; 2], text: &str) {
    let scratch = Scratch::new();
    let _running = scratch.run(&["-o", "r"], opencl_program("tests/findings/programs/chain.c")).args(words).start();
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        let output = scratch.gputap(&["findings", "r"]).finish();
        if output.stdout.contains(text) {
            return;
        }
        assert!(Instant::now() < deadline, "{words:?}: {output}");
        std::thread::sleep(Duration::from_millis(200));
    }
}

#[test]
fn each_kind_of_wait_is_followed_to_the_unset_event() {
    for wait in ["finish", "events", "read"] {
        let end = "            which waits for user event event1, which nothing has set";
        await_text(["event", wait], &format!("{CHAIN}\n{end}\n"));
    }
}

#[test]
fn a_chain_can_end_in_a_kernel() {
    await_text(["kernel", "events"], &format!("{CHAIN}, which is "));
}
