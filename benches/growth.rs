//! `cargo bench --bench growth`: whether gputap's memory stays flat, and its readers' time grows linearly, when a run gets
//! ten times as long. It runs the stress tests' program on PoCL and on the stand-in CUDA driver. With `-- ranks` it
//! measures only `findings` on the written run of a job with many ranks.

#[path = "../tests/stress/api.rs"]
#[allow(dead_code, reason = "the tests use the rest")]
mod api;
#[path = "../tests/support/mod.rs"]
mod support;

use api::Api;
use std::process::{Command, Stdio};
use support::Scratch;
use support::job::HungJob;

/// Flags, and the step with its smaller count.
const WORKLOADS: [(&str, &str, u64); 3] =
    [("", "query", 1_000_000), ("--time --check nan", "launch", 10_000), ("--dump *", "launch", 10_000)];
const READERS: [&str; 7] =
    ["log r", "findings r", "stats r", "dumps r", "nan r", "diff r r", "timeline r -o /dev/null"];

struct Cost {
    cpu_seconds: f64,
    peak_mib: f64,
}

#[allow(clippy::zombie_processes, reason = "wait4 reaps it")]
fn cost(command: &mut Command) -> Cost {
    let child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let mut status = 0;
    // SAFETY: zeros are a valid `rusage`, and both pointers outlive the call.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::wait4(child.id() as i32, &mut status, 0, &mut usage);
        usage
    };
    assert!(libc::WIFEXITED(status) && libc::WEXITSTATUS(status) <= 1, "{command:?} failed");
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    Cost { cpu_seconds: seconds(usage.ru_utime) + seconds(usage.ru_stime), peak_mib: usage.ru_maxrss as f64 / 1024.0 }
}

fn measure(api: Api, flags: &str, step: &str) -> Vec<(&'static str, Cost)> {
    let scratch = Scratch::new();
    let steps = ["open=8", "rounds=1", step, "print"];
    let bare = cost(scratch.bare(api.steps()).args(steps));
    let mut costs = vec![
        ("the program, bare", bare),
        ("the program", cost(&mut api.run(&scratch, &format!("-q {flags}"), &steps.join(" ")))),
    ];
    let has_dumps = flags.contains("--dump");
    for reader in READERS.into_iter().filter(|reader| has_dumps || !reader.starts_with(['d', 'n'])) {
        let words: Vec<_> = reader.split(' ').collect();
        costs.push((words[0], cost(&mut scratch.gputap(&words))));
    }
    costs
}

fn row(what: &str, cells: [String; 5]) {
    println!("{what:18}{}", cells.map(|cell| format!("{cell:>10}")).concat());
}

fn many_ranks() {
    println!("\nfindings, on a hung job of 1,000 steps with two all-reduces each");
    for ranks in [128, 1024] {
        let scratch = Scratch::new();
        HungJob { ranks, steps: 1000, absent: 7, missing: None, clock_error_ns: 0 }.write(scratch.path());
        let Cost { cpu_seconds, peak_mib } = cost(&mut scratch.gputap(&["findings", "."]));
        println!("{ranks:6} ranks: {cpu_seconds:.2} CPU s, {peak_mib:.0} MiB at the peak");
    }
}

fn main() {
    many_ranks();
    if std::env::args().any(|word| word == "ranks") {
        return;
    }
    for (api, name) in [(Api::OpenCl, "PoCL"), (Api::Cuda, "stand-in CUDA")] {
        for (flags, step, count) in WORKLOADS {
            // Fills PoCL's cache, whose compiler would otherwise set the first peak.
            measure(api, flags, "print");
            let [short, long] = [count, 10 * count].map(|count| measure(api, flags, &format!("{step}={count}")));
            println!("\n{name}, {count} x {step} {flags}");
            row("", ["CPU s", "at 10x", "ratio", "peak MiB", "at 10x"].map(String::from));
            for ((what, short), (_, long)) in short.iter().zip(&long) {
                let ratio = long.cpu_seconds / short.cpu_seconds;
                let numbers = [short.cpu_seconds, long.cpu_seconds, ratio, short.peak_mib, long.peak_mib];
                row(what, numbers.map(|number| format!("{number:.2}")));
            }
        }
    }
}
