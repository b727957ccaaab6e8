//! All that went wrong in a run: what the preload reported, and what only the journal's end shows.

mod alike;
mod collectives;
mod event_chain;
mod faults;
mod ignore;
mod indices;
mod launches;
mod progress;
mod scan;
mod selection;

pub use progress::NOT_STARTED;
pub use scan::Scan;

use crate::run::{Process, Run, Scope};
use anyhow::Result;
use gputap_format::chains::Fate;
use gputap_format::index::{Concern, Coverage, Finding, FindingKind, Gap};
use gputap_format::settings::{Check, IgnoreRule};
use gputap_format::text::{counted, printable};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::fmt;

#[derive(Default)]
pub struct Findings {
    /// Those about collectives, then by process, each in order of time but for likely ones and bad values that died out, then the signal that ended the program.
    pub found: Vec<Found>,
    /// Routine probes, and what the user ignores, in the same order. They change no status.
    pub expected: Vec<Found>,
    /// What was not recorded, with the number of its process.
    pub gaps: Vec<(u32, Gap)>,
    /// How much the NaN and infinity checks covered, by the number of the process.
    pub coverage: Vec<(u32, Coverage)>,
    pub totals: Totals,
    /// How many launches each process made, by its number.
    launches: BTreeMap<u32, u64>,
    /// What the checks left out, beyond the run's own gaps.
    unchecked: Vec<Gap>,
    /// The user's rules, from the recording and from now.
    ignore_rules: Vec<IgnoreRule>,
    /// The ranks' calls of NCCL, until all are read, and then what is odd about their record.
    job: collectives::Job,
    job_remarks: Vec<String>,
}

/// Counts over all processes.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Totals {
    /// With those that the journal dropped at its size limit.
    pub calls: u64,
    /// Failed calls that are still in the journal, and not expected.
    pub errors: u64,
    pub launches: u64,
}

pub struct Found {
    pub finding: Finding,
    /// How often it happened.
    pub count: u64,
    /// `None` for the end of the whole program.
    pub process: Option<u32>,
    pub rank: Option<u32>,
    pub thread: Option<u32>,
    /// Where it is about several ranks: all of them.
    pub ranks: Vec<u32>,
    /// For `collective`: those that the others wait for, or that disagree with most.
    pub blamed_ranks: Vec<u32>,
}

/// A finding's own fields, with its labels among them as in every row that has a launch.
pub fn json_fields(finding: &Finding) -> Value {
    let Value::Object(mut fields) = json!(finding) else { return Value::Null };
    fields.shift_remove("labels");
    if let Value::Object(labels) = json!(finding.labels) {
        fields.extend(labels);
    }
    let mut fields = Value::Object(fields);
    if finding.arg.is_some() {
        fields["shape"] = json!(finding.shape);
        fields["role"] = json!(finding.role);
        fields["tensor"] = json!(finding.tensor);
    }
    fields
}

impl Serialize for Found {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let mut fields = json_fields(&self.finding);
        fields["count"] = json!(self.count);
        fields["process"] = json!(self.process);
        fields["rank"] = json!(self.rank);
        if let Some(thread) = self.thread {
            fields["thread"] = json!(thread);
        }
        if !self.ranks.is_empty() {
            fields["ranks"] = json!(self.ranks);
        }
        if !self.blamed_ranks.is_empty() {
            fields["blamed_ranks"] = json!(self.blamed_ranks);
        }
        fields.serialize(out)
    }
}

/// Reads every journal once.
pub fn collect(run: &Run) -> Result<Findings> {
    let mut findings = Findings::default();
    for process in &run.processes {
        let mut scan = Scan::new(run, process);
        let journal = process.journal()?;
        let dropped_calls = journal.dropped_calls;
        journal.for_each(|item| scan.see(&item));
        scan.finish(dropped_calls, &mut findings);
    }
    findings.add_ending(run);
    Ok(findings)
}

impl Findings {
    /// The last step after a [`Scan`] of each process.
    pub fn add_ending(&mut self, run: &Run) {
        faults::explain(run, self);
        if let Some(signal) = unasked_signal(run) {
            let message = format!("the program was ended by {}", signal_text(signal));
            let finding = Finding { kind: FindingKind::Unfinished, message, ..Finding::default() };
            self.found.push(Found {
                finding,
                count: 1,
                process: None,
                rank: None,
                thread: None,
                ranks: Vec::new(),
                blamed_ranks: Vec::new(),
            });
        }
        let job = std::mem::take(&mut self.job);
        self.found.extend(job.findings(run));
        self.job_remarks = job.remarks(run.is_partial);
        alike::group_unfinished(&mut self.found);
        self.unchecked.extend(self.empty_range(run));
        self.apply_recorded_rules(run);
        self.found.sort_by_key(|found| (found.position(), found.is_lesser()));
    }

    /// Those that change a status.
    pub fn counting(&self) -> impl Iterator<Item = &Finding> {
        self.found.iter().map(|found| &found.finding).filter(|finding| !finding.is_only_likely())
    }

    /// `2 likely findings`, if there are any.
    pub fn likely_text(&self) -> Option<String> {
        let count = self.found.len() - self.counting().count();
        (count > 0).then(|| counted(count as u64, "likely finding"))
    }

    /// The gap of a run whose `--launches` lie beyond its last launch.
    fn empty_range(&self, run: &Run) -> Option<Gap> {
        let ranges = run
            .processes
            .first()?
            .periods
            .first()?
            .variables
            .get("GPUTAP_LAUNCHES")
            .filter(|it| !it.trim().is_empty())?;
        // The run has its own gap for a scope of any other kind.
        if !run.processes.iter().all(|process| Scope::recorded(process).is_by_number()) {
            return None;
        }
        let is_reached = |process: &Process| process.settings().launches.reaches(self.launches[&process.number]);
        if !run.has_ended() || run.processes.iter().any(is_reached) {
            return None;
        }
        let message = match self.launches.values().max() {
            Some(last @ 1..) => format!("--launches {ranges} matched no launch; the nearest is {last}, the last"),
            _ => format!("--launches {ranges} matched no launch, since there was none"),
        };
        Some(Gap::new(message, Concern::MEMORY, "run again without --launches"))
    }

    /// What keeps us from saying that there is no finding, where that rests on `needed`.
    pub fn missed(&self, run: &Run, needed: &[Concern]) -> Vec<Gap> {
        let mut gaps = run.missed(needed);
        gaps.extend(self.unchecked.iter().filter(|gap| gap.touches(needed)).cloned());
        gaps
    }

    /// One line for each of the user's patterns and rules that matched nothing.
    pub fn unmatched(&self, run: &Run) -> Vec<String> {
        let mut lines = run.unmatched_settings();
        lines.extend(self.empty_range(run).map(|gap| gap.message));
        lines.extend(self.unmatched_rules());
        lines
    }

    /// What the checks left out although the record is whole. An empty scope is among the unmatched settings.
    pub fn unchecked_lines(&self, run: &Run) -> Vec<String> {
        let empty_range = self.empty_range(run);
        let others = self.unchecked.iter().filter(|&gap| Some(gap) != empty_range.as_ref());
        others.map(|gap| format!("not checked: {}", gap.message)).collect()
    }

    /// The closing line with the first finding about collectives.
    pub fn collective_line(&self) -> Option<String> {
        let Found { finding, .. } = self.found.iter().find(|found| found.finding.kind == FindingKind::Collective)?;
        Some(format!("{}: {}", finding.heading(), printable(&finding.message)))
    }

    /// The closing line that counts the expected findings.
    pub fn expected_line(&self) -> Option<String> {
        let count = counted(self.expected.len() as u64, "expected finding");
        (!self.expected.is_empty()).then(|| format!("{count}, routine or ignored; `gputap findings --all` lists them"))
    }

    /// What limits the verdict, or did not have the effect that the user meant.
    pub fn remarks<'a>(&'a self, run: &'a Run) -> impl Iterator<Item = String> + 'a {
        let gap_line = |gap: &Gap| format!("gap: {}", gap.message);
        let mut of_processes: Vec<_> = self.gaps.iter().map(|(process, gap)| (*process, gap_line(gap))).collect();
        of_processes.extend(run.change_lines());
        of_processes.extend(self.coverage.iter().map(|(process, coverage)| (*process, format!("checks: {coverage}"))));
        for process in &run.processes {
            if !process.unknown_events.is_empty() {
                let events = process.unknown_events.iter().map(|(name, count)| format!("{name} ({count})"));
                let events = events.collect::<Vec<_>>().join(", ");
                of_processes.push((process.number, format!("events that need a later version of gputap: {events}")));
            }
            if !process.ended_on_purpose() && run.ending.is_none() {
                of_processes.push((process.number, "the process has not exited: it is running, or was killed".into()));
            }
        }
        let unmatched = self.unmatched(run);
        let of_run = run.gaps.iter().filter(|gap| !unmatched.contains(&gap.message));
        let mut lines: Vec<_> = of_run.map(gap_line).chain(self.unchecked_lines(run)).collect();
        match run.processes.len() {
            2.. => lines.extend(alike::process_lines(&of_processes)),
            _ => lines.extend(of_processes.into_iter().map(|(_, line)| line)),
        }
        lines.extend(self.job_remarks.iter().cloned());
        lines.extend(unmatched.into_iter().chain(undecided_line(run)));
        lines.extend(run.narrowed_checks());
        lines.extend(stop_line(run).into_iter().chain(run.dropped_line()));
        lines.into_iter().map(|line| printable(&line).into_owned())
    }
}

/// The signal that ended the program, unless it was that of `--on-finding`.
pub fn unasked_signal(run: &Run) -> Option<i32> {
    let signal = run.ending.as_ref()?.signal?;
    let mut stops = run.processes.iter().filter_map(|process| process.stopped.as_ref());
    let is_asked =
        stops.any(|stop| matches!((&*stop.action, signal), ("abort", libc::SIGABRT) | ("trap", libc::SIGTRAP)));
    (!is_asked).then_some(signal)
}

/// The closing line of a run that `--on-finding` has cut short.
pub fn stop_line(run: &Run) -> Option<String> {
    let mut stops = run.processes.iter().filter_map(|process| Some((process.number, process.stopped.as_ref()?)));
    let (number, stop) = stops.next()?;
    let whom = match stops.count() as u64 {
        0 if run.processes.len() == 1 => "the program".into(),
        0 => format!("process {number}"),
        more => format!("process {number} and {}", counted(more, "other")),
    };
    Some(format!("--on-finding {} ended {whom}: {}", stop.action, stop.message))
}

/// The closing line that counts what the `order` check could not judge.
pub fn undecided_line(run: &Run) -> Option<String> {
    let pairs = run.processes.iter().fold(0, |sum: u64, process| sum.saturating_add(process.undecided_pairs));
    (pairs > 0).then(|| format!("order: {} of commands left undecided, which is no gap", counted(pairs, "pair")))
}

/// What a search for findings of any kind rests on: the calls, and the checks that were on.
pub fn concerns_of(run: &Run) -> Vec<Concern> {
    let checks = run.processes.iter().flat_map(|process| process.settings().check);
    let concern = |check| match check {
        Check::Nan | Check::Inf => Concern::Values,
        Check::Bounds => Concern::Bounds,
        Check::Uninit => Concern::Uninit,
        Check::Leaks => Concern::Leaks,
        Check::Order | Check::Usage => Concern::Order,
    };
    let has_limit = run.processes.iter().any(|process| process.settings().max_abs.is_some());
    std::iter::once(Concern::Calls).chain(checks.map(concern)).chain(has_limit.then_some(Concern::Values)).collect()
}

impl Found {
    /// What concerns all ranks comes before their own findings, and the end of the program after them.
    pub fn position(&self) -> u32 {
        self.process.unwrap_or(if self.finding.kind == FindingKind::Collective { 0 } else { u32::MAX })
    }

    fn is_lesser(&self) -> bool {
        self.finding.fate == Some(Fate::Absorbed) || self.finding.is_only_likely()
    }

    fn in_process(process: &Process, mut finding: Finding, count: u64) -> Self {
        // JSON must not have a name twice.
        finding.other_fields.retain(|name, _| {
            !["count", "process", "rank", "ranks", "blamed_ranks", "thread"].contains(&name.as_str())
        });
        Self {
            finding,
            count,
            process: Some(process.number),
            rank: process.info.rank,
            thread: None,
            ranks: Vec::new(),
            blamed_ranks: Vec::new(),
        }
    }
}

/// The kind and the message, then the indented details; safe for a terminal, and each line with its newline.
impl fmt::Display for Found {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}: {}", self.finding.heading(), printable(&self.finding.message))?;
        if self.count > 1 {
            write!(out, " ({} times)", self.count)?;
        }
        write!(out, "\n{}", self.finding.details())
    }
}

/// `signal 11 (Segmentation fault)`.
pub fn signal_text(signal: i32) -> String {
    // SAFETY: glibc's strsignal returns a C string for any number, valid until this thread calls it again.
    let description = unsafe { std::ffi::CStr::from_ptr(libc::strsignal(signal)) };
    format!("signal {signal} ({})", description.to_string_lossy())
}
