//! Dumps, transfers, figures, `diff` and replay.

use crate::support::Finish;
use crate::{Bench, pick};
use serde_json::json;

/// The bytes of 64 floats.
fn floats(element: impl Fn(f32) -> f32) -> Vec<u8> {
    (0..64_u8).flat_map(|at| element(at.into()).to_ne_bytes()).collect()
}

#[test]
fn dumps_and_transfers_hold_the_squares_and_their_roots() {
    let Some(bench) = Bench::new() else { return };
    bench.run("run", "--dump * --transfers", "moved device").succeeds();
    let (squares, roots) = (floats(|at| at * at), floats(|at| at));
    let rows = bench.scratch.json(&["dumps", "run"]);
    let content = |row: &serde_json::Value| {
        let file = std::fs::read(bench.scratch.join("run").join(row["path"].as_str().unwrap())).unwrap();
        file[file.len() - 256..].to_vec()
    };
    let (transfers, dumps): (Vec<_>, Vec<_>) = rows.into_iter().partition(|row| row["direction"].is_string());
    assert_eq!(Vec::from_iter(dumps.iter().map(content)), [&squares[..], &roots]);
    // The middle two go to the host's unified shared memory and back.
    assert_eq!(pick(&transfers, &["memory"]), json!([["mem1"], ["mem3"], ["mem2"], ["mem2"]]));
    assert_eq!(Vec::from_iter(transfers.iter().map(content)), [&squares[..], &roots, &roots, &roots]);
}

#[test]
fn figures_are_those_of_the_roots() {
    let Some(bench) = Bench::new() else { return };
    bench.run("run", "--values", "as_argument shared").succeeds();
    let rows = bench.scratch.json(&["values", "run", "--arg", "1"]);
    assert_eq!(["count", "min", "max", "mean"].map(|name| rows[0][name].as_f64().unwrap()), [64.0, 0.0, 63.0, 31.5]);
}

#[test]
fn diff_finds_the_element_and_the_upload_behind_it() {
    let Some(bench) = Bench::new() else { return };
    for (run, words) in [("a", "as_argument device"), ("again", "as_argument device"), ("b", "as_argument device bug")]
    {
        bench.run(run, "--dump * --transfers", words).succeeds();
    }
    bench.gputap("diff a again").succeeds();
    let answer = bench.gputap("diff a b --json").exits(1).json();
    assert_eq!(pick(&answer, &["launch", "arg", "element", "cause"]), json!([[1, 1, 37, "upload"]]));
}

#[test]
fn a_launch_replays_with_the_pointers_in_its_struct_and_its_table() {
    let Some(bench) = Bench::new() else { return };
    for (way, buffers) in [("in_struct", 2), ("indirect", 3)] {
        bench.run(way, "--capture *", &format!("{way} device")).succeeds();
        let verdict = bench.gputap(&format!("replay {way} --launch 1 --json")).succeeds().json();
        assert_eq!(pick(&verdict, &["identical", "examined"]), json!([[true, buffers]]));
        bench.gputap(&format!("replay {way} --launch 1 --emit {way}-out")).succeeds();
        bench.scratch.bare("make").args(["-C", &format!("{way}-out")]).succeeds();
        let mut reproducer = bench.scratch.bare(bench.scratch.join(format!("{way}-out/reproduce")));
        reproducer.envs(bench.driver.clone()).succeeds().prints(&format!("bit for bit in {buffers} of {buffers}"));
    }
}
