//! Jobs of `programs/ranks.c`, whose last rank goes wrong at its 40th call.

use crate::support::{Finish, Running, Scratch, compile};
use crate::{await_answer, await_rows, collectives, driver, line, nccl, on_stand_in};
use serde_json::json;
use std::path::PathBuf;

/// It exports nothing and binds lazily, unlike the plugins of `linking.rs`.
fn program() -> PathBuf {
    compile("tests/collectives/programs/ranks.c", &["-no-pie", "-Wl,-z,lazy", &nccl(1), &driver()])
}

fn the_call() -> String {
    line("ranks.c", "the call")
}

fn start_with(scratch: &Scratch, flags: &[&str], size: u32, words: &str) -> Vec<Running> {
    let start = |rank: u32| {
        let mut command = scratch.run(&[&["-o", "r"], flags].concat(), program());
        command.arg(size.to_string()).args(words.split(' '));
        on_stand_in(command.env("RANK", rank.to_string()).env("TORCHELASTIC_RUN_ID", "job")).start()
    };
    (0..size).map(start).collect()
}

fn start(scratch: &Scratch, size: u32, words: &str) -> Vec<Running> {
    start_with(scratch, &[], size, words)
}

/// The messages about a job of three ranks that ends by itself.
fn messages(words: &str) -> Vec<String> {
    let scratch = Scratch::new();
    for output in start(&scratch, 3, words).into_iter().map(Running::finish) {
        assert_eq!(output.code(), Some(0), "{output}");
    }
    collectives(&scratch).iter().map(|row| row["message"].as_str().unwrap().into()).collect()
}

#[test]
fn a_rank_that_stays_away_is_named_while_the_job_hangs_and_after_the_kill() {
    for words in ["asleep", "asleep non-blocking"] {
        let scratch = Scratch::new();
        let ranks = start(&scratch, 4, words);
        let answer =
            format!("ranks 0 to 2 wait in all-reduce 40; rank 3 never reached it, and was last at {}", the_call());
        let row = await_answer(&scratch, &answer);
        assert_eq!((&row["rank"], &row["ranks"]), (&json!(3), &json!([0, 1, 2])));
        drop(ranks);
        let output = scratch.gputap(&["findings", "r"]).exits(1);
        assert!(output.stdout.starts_with(&format!("collective: {answer}\n")), "{output}");
        output.prints("cuStreamSynchronize has not returned on thread 1; likewise on ranks 1, 2");
        scratch.bare("grep").args(["-r", "secret-id", "r"]).exits(1);
    }
}

#[test]
fn the_page_marks_the_rank_to_blame_and_leads_to_its_last_launch() {
    let scratch = Scratch::new();
    let _ranks = start(&scratch, 3, "killed");
    let fate = format!("and died or was stopped after {}", the_call());
    await_answer(&scratch, &format!("ranks 0, 1 wait in all-reduce 40; rank 2 never reached it, {fate}"));
    let mut browser = crate::support::browser::Browser::of_report(&scratch, "r");
    browser.sees(".ranks", "0 1 2");
    assert_eq!(browser.eval("[...document.querySelectorAll('a.rank.bad')].map((it) => it.textContent)"), json!(["2"]));
}

#[test]
fn a_rank_that_died_is_named() {
    let scratch = Scratch::new();
    let _ranks = start(&scratch, 3, "killed");
    let fate = format!("and died or was stopped after {}", the_call());
    await_answer(&scratch, &format!("ranks 0, 1 wait in all-reduce 40; rank 2 never reached it, {fate}"));
}

#[test]
fn a_death_that_nccl_reports_is_named_although_the_job_ends_at_once() {
    let scratch = Scratch::new();
    start(&scratch, 3, "missed").into_iter().for_each(|rank| assert_ne!(rank.finish().code(), Some(0)));
    let output = scratch.gputap(&["findings", "r"]).exits(1);
    output.prints("ranks 0, 1 wait in all-reduce 40; rank 2 never reached it, and died");
    output.prints("NCCL has told rank 0 that a peer is gone");
}

#[test]
fn a_set_up_that_a_rank_has_not_begun_is_a_likely_finding() {
    let scratch = Scratch::new();
    let _alone = on_stand_in(scratch.run(&["-o", "r"], program()).arg("3").env("RANK", "1")).start();
    let row = await_answer(&scratch, "rank 1 waits in the set-up; ranks 0, 2 have no record of it in this run");
    assert_eq!(row["proven"], false);
}

#[test]
fn a_rank_that_exited_is_named_at_once() {
    let answer = format!("ranks 0, 1 called all-reduce 40; rank 2 never reached it, and exited after {}", the_call());
    assert_eq!(messages("exits"), [answer]);
}

#[test]
fn ranks_that_disagree_are_named_even_if_the_job_ends() {
    let start = "the ranks disagree on collective 40: ranks 0, 1 call all-reduce of 1024 f32 (sum); rank 2 calls";
    assert_eq!(messages("size"), [format!("{start} all-reduce of 512 f32 (sum)")]);
    assert_eq!(messages("max"), [format!("{start} all-reduce of 1024 f32 (max)")]);
    assert_eq!(messages("broadcast"), [format!("{start} broadcast of 1024 f32 with root 0")]);
    let transfer = "the ranks disagree on transfer 1: rank 0 calls receive of 16 i8; rank 2 calls send of 8 f32";
    assert_eq!(messages("ring short-receive"), [transfer]);
}

#[test]
fn healthy_jobs_have_no_such_finding() {
    for words in ["ring", "ring non-blocking", "split", "late", "refused", "captured"] {
        assert_eq!(messages(words), [""; 0], "{words}");
    }
}

#[test]
fn a_healthy_job_has_none_while_it_runs_or_rests() {
    let scratch = Scratch::new();
    let ranks = start(&scratch, 3, "rests ring");
    while !scratch.join("r/ending.json").exists() {
        assert_eq!(collectives(&scratch).first(), None);
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
    ranks.into_iter().for_each(|rank| assert_eq!(rank.finish().code(), Some(0)));
    scratch.gputap(&["findings", "r"]).succeeds();
}

#[test]
fn a_receive_waits_for_its_send() {
    let scratch = Scratch::new();
    let _ranks = start(&scratch, 3, "ring no-send");
    let place = line("ranks.c", "ncclGroupEnd");
    await_answer(&scratch, &format!("rank 0 waits in receive 1; rank 2 never reached it, and was last at {place}"));
}

#[test]
fn the_ranks_of_a_split_communicator_have_their_names_in_the_job() {
    let scratch = Scratch::new();
    let _ranks = start(&scratch, 4, "split asleep");
    let answer = format!("rank 1 waits in all-reduce 40; rank 3 never reached it, and was last at {}", the_call());
    // Rank 3 is missing from the world's collective too, which is the second finding.
    let rows = await_rows(&scratch, |rows| rows.len() == 2);
    let row = rows.iter().find(|row| row["message"] == answer).unwrap_or_else(|| panic!("{rows:#?}"));
    assert!(row["reasons"].to_string().contains("of 2 ranks, with the job's ranks 1, 3"), "{row}");
    assert!(rows.iter().all(|row| row["rank"] == 3), "{rows:#?}");
}

#[test]
fn a_journal_that_has_wrapped_still_answers() {
    let scratch = Scratch::new();
    let ranks = start_with(&scratch, &["--journal-limit", "128K"], 2, "busy");
    let answer = format!("rank 0 waits in all-reduce 40; rank 1 never reached it, and was last at {}", the_call());
    await_answer(&scratch, &answer);
    std::thread::sleep(std::time::Duration::from_secs(3));
    drop(ranks);
    scratch.gputap(&["findings", "r"]).exits(1).prints(&answer).prints("lost its oldest");
}

#[test]
fn sixty_four_ranks_under_mpirun_get_one_short_answer() {
    let scratch = Scratch::new();
    let mut command = scratch.run(&["-o", "r"], "mpirun");
    command.args(["--allow-run-as-root", "--oversubscribe", "--mca", "oob_tcp_if_include", "lo", "-n", "64"]);
    command
        .arg(program())
        .args(["64", "asleep"])
        .env("OMPI_MCA_plm_rsh_agent", "false")
        .env("HWLOC_COMPONENTS", "-opencl");
    let job = on_stand_in(&mut command).start();
    let answer =
        format!("ranks 0 to 62 wait in all-reduce 40; rank 63 never reached it, and was last at {}", the_call());
    let awaited = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| await_answer(&scratch, &answer)));
    // Its ranks are in process groups of their own, so it has to end them itself.
    job.signal(libc::SIGTERM);
    let closing = job.finish();
    awaited.unwrap();
    closing.says(&format!("collective: {answer}"));
    let output = scratch.gputap(&["findings", "r"]).exits(1);
    output.prints("likewise on ranks 1 to 62");
    assert!(output.stdout.lines().count() < 40, "{output}");
}
