//! Ranks of one job: under real `mpirun`, and with the variables of Slurm and torchrun.

use crate::scale;
use crate::support::{Finish, GPUTAP, Scratch, skip};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

/// The variable that holds the rank, and the one that names the job.
type Starter = (&'static str, &'static str);
const SLURM: Starter = ("SLURM_PROCID", "SLURM_JOB_ID");
const TORCHRUN: Starter = ("RANK", "TORCHELASTIC_RUN_ID");

/// Three ranks, which Open MPI keeps from listening on anything but loopback.
const MPIRUN: [&str; 8] =
    ["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "oob_tcp_if_include", "lo", "-n", "3"];

fn mpirun(scratch: &Scratch) -> Command {
    let mut command = scratch.bare(MPIRUN[0]);
    // Its default wants ssh to be installed, even for one host.
    command.args(&MPIRUN[1..]).env("OMPI_MCA_plm_rsh_agent", "false");
    command
}

/// Starts `gputap run FLAGS -- PROGRAM` for all ranks at once, and returns their exit codes.
fn job(scratch: &Scratch, starter: Starter, id: &str, ranks: u32, flags: &[&str], program: &[&str]) -> Vec<i32> {
    let start = |rank: u32| {
        let mut command = scratch.run(flags, program[0]);
        command.args(&program[1..]).env(starter.0, rank.to_string()).env(starter.1, id).start()
    };
    let running: Vec<_> = (0..ranks).map(start).collect();
    running.into_iter().map(|rank| rank.finish().code().unwrap()).collect()
}

fn ranks_of(rows: &[Value]) -> Vec<u64> {
    let ranks: BTreeSet<_> = rows.iter().map(|row| row["rank"].as_u64().unwrap_or_else(|| panic!("{row}"))).collect();
    ranks.into_iter().collect()
}

fn runs(scratch: &Scratch) -> usize {
    fs::read_dir(scratch.join("gputap-runs")).unwrap().count()
}

#[test]
fn ranks_under_mpirun_share_a_folder_and_close_with_their_own_counts() {
    let scratch = Scratch::new();
    for count in 1..=2 {
        let output = mpirun(&scratch).args([GPUTAP, "run", "--dump", "*", "--ranks", "1-"]).arg(scale()).succeeds();
        output.says("rank 0: 14 calls, 0 errors, 2 launches, 0 dumps\n");
        output.says("rank 2: 14 calls, 0 errors, 2 launches, 2 dumps (64 B)\n");
        assert_eq!(runs(&scratch), count);
    }
    assert_eq!(ranks_of(&scratch.json(&["log"])), [0, 1, 2]);
    assert_eq!(ranks_of(&scratch.json(&["dumps"])), [1, 2]);
    assert_eq!(ranks_of(&scratch.json(&["log", "--process", "rank1"])), [1]);
}

#[test]
fn one_launcher_around_mpirun_records_every_rank() {
    let scratch = Scratch::new();
    let mut command = scratch.run(&["--log", "calls", "--log-file", "rank%r.log"], MPIRUN[0]);
    // So it is in a batch script.
    command.env("SLURM_PROCID", "0").env("OMPI_MCA_plm_rsh_agent", "false");
    let output = command
        .args(&MPIRUN[1..])
        .args(["-x", "HWLOC_COMPONENTS"])
        .env("HWLOC_COMPONENTS", "-opencl")
        .arg(scale())
        .succeeds();
    output.says("42 calls, 0 errors, 6 launches, 0 dumps in 3 processes");
    assert_eq!(ranks_of(&scratch.json(&["log"])), [0, 1, 2]);
    for rank in 0..3 {
        assert_eq!(fs::read_to_string(scratch.join(format!("rank{rank}.log"))).unwrap().lines().count(), 14);
    }
}

#[test]
fn the_analyses_span_all_ranks() {
    let scratch = Scratch::new();
    let record = |run, mode| {
        mpirun(&scratch)
            .args([GPUTAP, "run", "-o", run, "--dump", "*", "--time"])
            .arg(scale())
            .args(["error", mode])
            .succeeds()
    };
    record("good", "clean");
    record("bad", "nan=2");

    assert_eq!(ranks_of(&scratch.json(&["findings", "good"])), [0, 1, 2]);

    let stats = scratch.json(&["stats", "good"]);
    let launches = stats.iter().filter(|row| row["kind"] == "kernel").map(|row| row["count"].as_u64().unwrap());
    assert_eq!(launches.sum::<u64>(), 6);

    scratch.gputap(&["timeline", "good", "-o", "trace.json"]).succeeds();
    let trace = fs::read_to_string(scratch.join("trace.json")).unwrap();
    assert!((0..3).all(|rank| trace.contains(&format!("rank {rank}"))), "{trace}");

    scratch.gputap(&["nan", "good"]).succeeds();
    scratch.gputap(&["nan", "bad", "--process", "rank1"]).succeeds();
    let place = |row: &Value| json!([row["rank"], row["launch"], row["element"]]);
    assert_eq!(place(&scratch.gputap(&["nan", "bad", "--json"]).exits(1).json()[0]), json!([2, 2, 3]));
    assert_eq!(place(&scratch.gputap(&["diff", "good", "bad", "--json"]).exits(1).json()[0]), json!([2, 2, 3]));
    scratch.gputap(&["diff", "good"]).succeeds();
    let within = &scratch.gputap(&["diff", "bad", "--json"]).exits(1).json()[0];
    assert_eq!((place(within), &within["rank_b"]), (json!([0, 2, 3]), &json!(2)));
}

#[test]
fn ranks_that_race_land_in_one_folder_for_each_job() {
    for starter in [SLURM, TORCHRUN] {
        let scratch = Scratch::new();
        // The third job cannot be told from the second, except by its ranks being taken.
        for (count, id) in (1..).zip(["41", "none", "none"]) {
            assert_eq!(job(&scratch, starter, id, 12, &[], &["true"]), [0; 12]);
            assert_eq!(runs(&scratch), count);
        }
    }
}

#[test]
fn a_named_folder_takes_one_job() {
    let program = scale();
    for starter in [SLURM, TORCHRUN] {
        let scratch = Scratch::new();
        assert_eq!(job(&scratch, starter, "41", 2, &["-o", "r"], &[program.to_str().unwrap()]), [0, 0]);
        assert_eq!(job(&scratch, starter, "41", 2, &["-o", "r"], &["true"]), [2, 2]);
        assert_eq!(job(&scratch, starter, "42", 3, &["-o", "r"], &["true"]), [2, 2, 2]);
        assert_eq!(ranks_of(&scratch.json(&["log", "r"])), [0, 1]);
        let mut restarted = scratch.run(&["-o", "r"], "true");
        restarted.envs([(starter.0, "0"), (starter.1, "41"), ("TORCHELASTIC_RESTART_COUNT", "1")]).succeeds();
    }
}

#[test]
fn a_rank_fails_for_its_own_findings_and_its_failure_is_the_jobs_ending() {
    let (scratch, program) = (Scratch::new(), scale());
    let rank = |rank: &str, mode: &str| {
        scratch.run(&["-o", "r", "--fail-on", "any"], &program).arg(mode).env("SLURM_PROCID", rank).finish()
    };
    assert_eq!(rank("0", "error").code(), Some(1));
    assert_eq!(rank("1", "crash").signal(), Some(libc::SIGSEGV));
    assert_eq!(rank("2", "clean").code(), Some(0));
    scratch.gputap(&["findings", "r"]).exits(1).prints("signal 11");
}

#[test]
fn runs_from_local_disks_merge_by_copying() {
    let scratch = Scratch::new();
    for (rank, disk) in [("0", "a"), ("1", "b")] {
        scratch.run(&["-o", &format!("{disk}/r"), "--dump", "*"], scale()).env("SLURM_PROCID", rank).succeeds();
        scratch.bare("cp").args(["-a", &format!("{disk}/r"), "."]).succeeds();
    }
    let dumps = scratch.json(&["dumps", "r"]);
    assert_eq!((ranks_of(&dumps), dumps.len()), (vec![0, 1], 4));
    assert_eq!(scratch.dump("r", &dumps[3]).f32s()[7], 28.0);
}

#[test]
fn hosts_that_give_their_ranks_the_same_pid_do_not_collide() {
    let scratch = Scratch::new();
    let on_host = |host: &str| {
        let mut command = scratch.bare("unshare");
        command.args(["--map-root-user", "--uts", "--pid", "--fork", "/usr/bin/python3", "-c"]);
        command.arg("import os, socket, sys; socket.sethostname(sys.argv[1]); os.execvp(sys.argv[2], sys.argv[2:])");
        command.arg(host);
        command
    };
    if !on_host("node").arg("true").finish().status.success() {
        return skip("this user cannot make a namespace with its own host name");
    }
    let start = |(rank, host): (&str, &str)| {
        let mut command = on_host(host);
        command.args([GPUTAP, "run", "-o", "r", "--dump", "*"]).arg(scale()).env("SLURM_PROCID", rank).start()
    };
    for rank in [("0", "node-a"), ("1", "node-b")].map(start) {
        rank.finish().says("14 calls, 0 errors, 2 launches, 2 dumps");
    }
    scratch.gputap(&["log", "r"]).succeeds().prints("(rank 0, pid 2 on node-a)").prints("(rank 1, pid 2 on node-b)");
    scratch.gputap(&["diff", "r"]).succeeds();
}
