//! Programs see NCCL as they do without us, however they reach it.

use crate::support::{Finish, Scratch, compile};
use crate::{await_answer, collectives, driver, line, nccl, on_stand_in, source};

#[test]
fn two_copies_each_get_their_own_calls_and_no_symbol_appears() {
    let plugin = |copy: u32| {
        compile("tests/collectives/programs/plugin.c", &["-shared", "-fPIC", &format!("-DSIZE={copy}0"), &nccl(copy)])
    };
    let (scratch, host) = (Scratch::new(), compile("tests/collectives/programs/host.c", &["-ldl"]));
    let output = on_stand_in(scratch.run(&["-o", "r"], &host).args([plugin(1), plugin(2)])).succeeds();
    assert_eq!(output.stdout, "work: 0\nfound: 1, absent: 1\n".repeat(2) + "weak: 0, global: 0\n");
    let mut messages: Vec<_> = collectives(&scratch).iter().map(|row| row["message"].to_string()).collect();
    messages.sort();
    assert_eq!(messages.len(), 2, "{messages:?}");
    for (message, size) in messages.iter().zip([10, 20]) {
        let calls = format!("rank 0 calls all-reduce of {size} f32 (sum); rank 1 calls all-reduce of {} f32", size + 1);
        assert!(message.contains(&calls), "{message}");
    }
    output.says("collective: the ranks disagree on collective 1");
}

#[test]
fn a_static_copy_works_unrecorded() {
    let program = compile("tests/collectives/programs/ranks.c", &[source("nccl.c").to_str().unwrap(), &driver()]);
    let scratch = Scratch::new();
    on_stand_in(scratch.run(&["-o", "r"], program).arg("1").env("RANK", "0")).succeeds();
    scratch.gputap(&["findings", "r"]).succeeds().prints("45 launches");
}

#[test]
fn a_python_rank_is_found_in_its_loop() {
    let scratch = Scratch::new();
    let start = |rank: &str| {
        let mut command = scratch.run(&["-o", "r"], "python3");
        command.arg(source("opened.py")).arg(nccl(1)).env("RANK", rank).env("TORCHELASTIC_RUN_ID", "job");
        on_stand_in(&mut command).start()
    };
    let _ranks = ["0", "1"].map(start);
    let place = line("opened.py", "the loop");
    let row =
        await_answer(&scratch, &format!("rank 0 waits in all-reduce 3; rank 1 never reached it, and is at {place}"));
    let call = format!("rank 0 called all-reduce of 8 f32 (sum) at {}, as launch 3", line("opened.py", "the call"));
    assert_eq!(row["reasons"][0], call);
}
