//! Where a run's time went: as a table, and as a trace.

mod commands;
mod durations;
mod grouping;
mod lanes;
mod links;
mod loops;
mod races;
mod spots;
mod table;
mod trace;
mod waits;

pub use commands::{Command, Commands, Queue, Role};
pub use grouping::Grouping;
pub use lanes::Lanes;
pub use links::Links;
pub use loops::Loops;
pub use spots::{Spot, Track};
pub use table::{Row, RowKind, Table, Tally};
pub use trace::write_trace;

use crate::run::{Process, Run};
use gputap_format::journal::Work;

/// Puts one process's times on an axis that all of the run's processes share. It is as good as the hosts' clocks agree.
#[derive(Clone, Copy)]
pub struct Clock {
    shift_ns: i128,
}

impl Clock {
    pub fn new(run: &Run, process: &Process) -> Self {
        let origin = run.processes.iter().map(|process| process.info.started_unix_ns).min().unwrap_or(0);
        let started = i128::from(process.info.started_unix_ns) - i128::from(origin);
        Self { shift_ns: started - i128::from(process.info.started_ns) }
    }

    /// Nanoseconds since the run's first process started.
    pub fn at(self, time_ns: u64) -> u64 {
        (i128::from(time_ns) + self.shift_ns).clamp(0, i64::MAX.into()) as u64
    }
}

/// The kernel's name, or that of the function that made the copy.
pub fn work_name(process: &Process, work: Work) -> &str {
    match work {
        Work::Kernel { kernel, .. } => process.kernel_name(kernel),
        Work::Copy { function, .. } => process.functions.get(&function).map_or("unknown", |function| &function.name),
    }
}

/// Three significant digits: `870 ns`, `12.3 us`, `1.50 s`.
pub fn duration_text(ns: f64) -> String {
    let (number, unit) = match ns {
        ..999.5 => return format!("{ns:.0} ns"),
        ..999.5e3 => (ns / 1e3, "us"),
        ..999.5e6 => (ns / 1e6, "ms"),
        _ => (ns / 1e9, "s"),
    };
    let decimals = usize::from(number < 9.995) + usize::from(number < 99.95);
    format!("{number:.decimals$} {unit}")
}

#[cfg(test)]
mod tests {
    #[test]
    fn durations_keep_three_digits() {
        let texts = [0.0, 999.4, 999.6, 12_340.0, 99_960.0, 1.5e9, 7.2e12].map(super::duration_text);
        assert_eq!(texts, ["0 ns", "999 ns", "1.00 us", "12.3 us", "100 us", "1.50 s", "7200 s"]);
    }
}
