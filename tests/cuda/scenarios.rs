//! Holds gputap to what each scenario announces. `programs/scenario.h` describes the announcements.

use crate::{OnStandIn, program, support::*};
use serde_json::Value;
use std::collections::{BTreeSet, HashMap};

/// Lines of name, variant and flags.
fn listing() -> String {
    Scratch::new().bare(program()).on_stand_in().succeeds().stdout
}

/// A number counts only as a whole: 48 is not in 2048.
fn mentions(text: &str, fact: &str) -> bool {
    let runs_on =
        |ours: Option<char>, theirs: Option<char>| [ours, theirs].iter().all(|c| c.is_some_and(|c| c.is_ascii_digit()));
    text.match_indices(fact).any(|(at, _)| {
        !runs_on(fact.chars().next(), text[..at].chars().last())
            && !runs_on(fact.chars().last(), text[at + fact.len()..].chars().next())
    })
}

fn check_row(scratch: &Scratch, rows: &[Value], expected: &Value) -> Result<(), String> {
    let fields = expected["row"].as_object().unwrap();
    let same = |row: &&Value| fields.iter().all(|(name, value)| &row[name] == value);
    let mut near = String::new();
    for row in rows.iter().filter(same) {
        let text = row.to_string();
        let mut facts = expected["facts"].as_array().into_iter().flatten().map(|fact| fact.as_str().unwrap());
        if let Some(missing) = facts.find(|fact| !fact.split('|').any(|form| mentions(&text, form))) {
            near += &format!("\n    no {missing:?} in {text}");
        } else if let Some(ramp) = expected["ramp"].as_array() {
            let [first, step, count] = [0, 1, 2].map(|at| ramp[at].as_f64().unwrap() as f32);
            let values = if row["path"].is_null() { Vec::new() } else { scratch.dump("run", row).f32s() };
            if values.iter().copied().eq((0..count as u32).map(|at| first + step * at as f32)) {
                return Ok(());
            }
            near += &format!("\n    {} floats from {:?} in {text}", values.len(), &values[..values.len().min(3)]);
        } else {
            return Ok(());
        }
    }
    Err(format!("missing: {expected}{}", near.chars().take(2500).collect::<String>()))
}

fn check(name: &str, variant: &str) {
    let listing = listing();
    let flags = listing.lines().find_map(|line| line.strip_prefix(&format!("{name} {variant} "))).unwrap();
    let flags: Vec<_> = ["-o", "run"].into_iter().chain(flags.split_whitespace()).collect();
    let scratch = Scratch::new();
    let output = scratch.run(&flags, program()).args([name, variant]).on_stand_in().finish();
    let announced = output.json();
    let signal = announced.iter().find_map(|line| line["signal"].as_i64()).map(|signal| signal as i32);
    assert!(
        output.signal() == signal && (signal.is_some() || output.code() == Some(0)),
        "{}\n{}",
        output.status,
        output.stderr
    );

    let rows = HashMap::from(["log", "dumps", "findings"].map(|command| (command, scratch.json(&[command, "run"]))));
    let mut failures = Vec::new();
    let mut kinds = BTreeSet::from_iter(signal.map(|_| "unfinished"));
    for expected in &announced {
        if let Some(command) = expected["in"].as_str() {
            failures.extend(check_row(&scratch, &rows[command], expected).err());
            kinds.extend(expected["row"]["kind"].as_str());
        }
        if let Some(count) =
            expected["launches"].as_u64().filter(|count| !mentions(&output.stderr, &format!("{count} launch")))
        {
            failures.push(format!("the summary does not count {count} launches"));
        }
    }
    if kinds.contains("fault") {
        kinds.insert("error");
    }
    let unannounced =
        rows["findings"].iter().filter(|row| row["kind"].as_str().is_some_and(|kind| !kinds.contains(kind)));
    failures.extend(unannounced.map(|row| format!("not announced: {row}")));
    failures.truncate(8);
    assert!(failures.is_empty(), "{}\n--- stderr\n{}", failures.join("\n"), output.stderr);
}

macro_rules! scenarios {
    ($([$first:ident, $second:ident]: $($name:ident)*;)*) => {
        $($(mod $name {
            #[test]
            fn $first() {
                super::check(stringify!($name), stringify!($first));
            }

            #[test]
            fn $second() {
                super::check(stringify!($name), stringify!($second));
            }
        })*)*

        #[test]
        fn every_scenario_has_its_tests() {
            let listing = listing();
            let listed: BTreeSet<_> = listing.lines().filter_map(|line| line.split(' ').next()).collect();
            assert_eq!(listed, BTreeSet::from([$($(stringify!($name),)*)*]));
        }
    };
}

scenarios! {
    [dumps, checks]:
        entry_points lookups pointers types
        allocations stream_ordered_allocations virtual_memory freed_at_once contexts
        overwritten_later threads kernel_waits_for_host killed_after_wait exits_without_waiting
        capture_modes launch_beside_capture forked_capture built_and_updated child_graph graph_with_allocation;
    [bug, fixed]:
        launch_limits memory_errors handles_and_modules broken_capture
        late_fault wild_pointer freed_pointer sync_during_capture hang
        nan_born nan_uploaded nan_in_graph nan_beside_stale_ones infinity leaks bounds unwritten_input unwritten_result;
}

/// So a scenario that fails under gputap is gputap's fault.
#[test]
fn every_scenario_passes_its_own_checks_on_the_bare_driver() {
    for line in listing().lines().filter(|line| !line.contains(" checks ")) {
        let output = Scratch::new().bare(program()).args(line.split(' ').take(2)).on_stand_in().finish();
        let killed = output.json().iter().any(|line| line["signal"] == 9);
        assert!(if killed { output.signal() == Some(9) } else { output.code() == Some(0) }, "{line}: {output}");
    }
}
