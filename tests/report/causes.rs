//! The verdict's pictures: a chain, a race, a hang and a full device.

use crate::support::job::HungJob;
use crate::support::written::{Written, queue};
use crate::support::{Finish, Scratch, opencl_program};
use crate::{browse, fits_a_phone, pond};
use gputap_format::index::Process;
use gputap_format::journal::Note;
use gputap_format::journal::collective::{Collective, Member, Seat};
use gputap_format::layout;
use gputap_format::memory::{Account, Failure, Holder, Memory, Site, Snapshot};

#[test]
fn a_chain_is_drawn_from_its_birth_and_leads_to_its_launches() {
    let scratch = pond();
    let mut browser = browse(&scratch, &[], "");
    // The third round's `wave_speed` takes the root of a negative depth.
    browser.sees(".chain li:first-child", "wave_speed launch 8 1 NaN of");
    browser.click(".chain button");
    browser.reload();
    browser.click(".chain li:nth-child(4) a");
    browser.sees("h1", "launch 12 (ripple)");
    browser.sees(".chain [aria-current]", "ripple launch 12 9 NaNs of");

    fits_a_phone(&mut browser);
    let lefts = "new Set([...document.querySelectorAll('.chain .box')].map((it) => it.offsetLeft)).size";
    assert_eq!(browser.eval(lefts), 1);
}

#[test]
fn each_party_of_a_race_leads_to_the_other() {
    let scratch = Scratch::new();
    let program = opencl_program("tests/timing/programs/events.c");
    scratch.run(&["-o", "r", "--check", "order"], program).arg("race").succeeds();
    let mut browser = browse(&scratch, &[], "");
    browser.sees(".lanes", "launch 2 both have mem");
    fits_a_phone(&mut browser);
    browser.click(".lane:first-child a");
    browser.sees("h1", "launch 2");
    browser.sees(".launch-view .lane:last-child", "queue2 clEnqueueWriteBuffer");
    browser.resize(1400, 900);
    browser.click(".lane:last-child a");
    browser.sees(".list [aria-selected=true]", "clEnqueueWriteBuffer");
    browser.sees(".chosen .finding", "no event or wait orders them");
}

#[test]
fn the_rank_that_holds_up_a_job_leads_to_the_launch_that_it_stands_at() {
    let scratch = Scratch::new();
    HungJob { ranks: 16, steps: 3, absent: 7, missing: Some(7), clock_error_ns: 0 }.write(&scratch.join("r"));
    let mut late = Written::with(&scratch.join("r"), Process { pid: 7, rank: Some(7), ..Process::default() });
    let seat = Seat { communicator: 1 << 32, rank: 7 };
    late.note(Note::Collective(Collective::Member(Member { seat, size: 8, ready_ns: Some(0), ..Member::default() })));
    for kernel in ["done", "endless", "queued"] {
        late.launch(kernel, queue(1), None);
    }
    late.note(Note::Passed { queue: queue(1), first: 1, last: 1 });
    drop(late);
    let mut browser = browse(&scratch, &[], "");
    browser.sees(".ranks", "0 1 2 3 4 5 6 7");
    browser.sees(".finding", "process 2 (rank 0), cuCtxSynchronize has not returned");
    fits_a_phone(&mut browser);
    browser.click(".rank.bad");
    browser.sees("h1", "process 1 (rank 7), launch 2 (endless)");
}

#[test]
fn a_full_device_has_its_holders_and_leads_to_the_failed_call_and_the_launch_before_it() {
    let scratch = Scratch::new();
    scratch.run(&["-o", "r"], opencl_program("tests/memory/programs/frames.c")).arg("leak,fail").exits(1);
    let mut browser = browse(&scratch, &[], "");
    browser.sees(".holders", "400 KiB");
    browser.sees(".request", "frames asked for 1 PiB at");
    browser.sees(".request [href='#launch/1/100']", "launch 100");
    browser.click(".request [href^='#calls']");
    browser.sees(".chosen", "Result CL_INVALID_BUFFER_SIZE");
    browser.press("1");
    browser.sees(".holders", "3 MiB");
    fits_a_phone(&mut browser);
}

#[test]
fn a_pool_that_refuses_memory_is_no_all_clear_and_each_owner_has_its_sum() {
    let scratch = Scratch::new();
    let mut process = Written::new(&scratch.join("r"));
    process.launch("step", queue(1), None);
    process.exit();
    let site =
        |owner: &str, line: u64| Site { owner: owner.into(), source: Some(format!("a.py:{line}")), ..Site::default() };
    let holder = |owner, line| Holder { site: site(owner, line), bytes: line << 20, count: 1 };
    let holders = (1..=8).map(|line| holder("PyTorch", line)).chain([holder("JAX", 20)]).collect();
    let failure =
        Failure { site: site("PyTorch", 9), held: Snapshot { holders, ..Snapshot::default() }, ..Failure::default() };
    let memory =
        Memory { accounts: vec![Account { failure: Some(failure), ..Account::default() }], ..Memory::default() };
    let folder = scratch.join("r").join(layout::process_folder("node", 0, 0));
    std::fs::write(folder.join(layout::MEMORY), serde_json::to_vec(&memory).unwrap()).unwrap();

    let mut browser = browse(&scratch, &[], "");
    browser.sees("h1.other", "No findings, but it ran out of memory");
    browser.sees(".holders", "PyTorch 36 MiB at a.py:8 8 MiB at a.py:7 7 MiB");
    browser.sees(".holders", "at a.py:3 3 MiB at other lines 3 MiB JAX 20 MiB at a.py:20 20 MiB");
}
