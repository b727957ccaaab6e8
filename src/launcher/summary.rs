//! The lines that `gputap run` closes with.

use super::folder::{Claim, ending_of};
use super::{cause, program};
use crate::findings::{self, Findings, signal_text};
use crate::run::{Process, Run, RunBuffer};
use anyhow::Result;
use gputap_format::index::{Concern, Coverage, FindingKind, Gap};
use gputap_format::text::{counted, shell_word, size};
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::ops::Add;
use std::process::ExitStatus;

/// Many processes can have the same gap; `gputap findings` lists them all.
const MOST_GAPS: usize = 3;

pub struct Summary {
    pub run: Run,
    pub findings: Findings,
    /// `rank 2: `, where each rank has its own launcher.
    rank: String,
}

/// What became of a run's buffers.
#[derive(Default)]
struct Buffers {
    dumps: u64,
    dumped_bytes: u64,
    has_float_dumps: bool,
    hashes: u64,
    /// Launches, under `--values`.
    measured: u64,
    skipped: u64,
    first_skip: Option<String>,
    /// By the reason: how many were left unread because they hold nothing of the program's, as scratch memory does.
    excused: BTreeMap<String, u64>,
}

impl Buffers {
    fn of(run: &Run) -> Self {
        let hashes = run.processes.iter().map(|process| process.launches.hashes()).sum();
        let measured = run.processes.iter().map(|process| process.launches.measured_count()).sum();
        let mut all = Self { hashes, measured, ..Self::default() };
        for process in &run.processes {
            all.dumps += process.transfers.dumps;
            all.dumped_bytes = all.dumped_bytes.saturating_add(process.transfers.dumped_bytes);
        }
        for process in run.processes.iter().filter(|process| process.settings().transfers) {
            all.skipped += process.transfers.skipped;
            if process.transfers.skipped > 0 && all.first_skip.is_none() {
                all.first_skip = process.read_transfers().find_map(|transfer| transfer.ok()?.skipped);
            }
        }
        let mut last_excused = None;
        for RunBuffer { process, buffer, .. } in run.dumps() {
            if !buffer.parts.is_empty() {
                all.dumps += 1;
                all.dumped_bytes = all.dumped_bytes.saturating_add(buffer.bytes);
                all.has_float_dumps |= buffer.element.is_some_and(|element| element.number.is_float());
            }
            if let Some(why) = buffer.skipped.as_ref().filter(|_| buffer.excused) {
                // It is listed both before and after its launch.
                let place = (process.number, buffer.launch, buffer.arg, buffer.arg_offset);
                *all.excused.entry(why.clone()).or_default() += u64::from(last_excused.replace(place) != Some(place));
            } else if let Some(why) = &buffer.skipped {
                all.skipped += 1;
                all.first_skip.get_or_insert_with(|| why.clone());
            }
        }
        all
    }
}

impl Summary {
    /// Covers this launcher's processes: other ranks may still be running.
    /// `unwritable` is why the program's ending could not be recorded.
    pub fn read(claim: &Claim, status: ExitStatus, unwritable: Option<std::io::Error>) -> Result<Self> {
        let mut run = Self::open(claim)?;
        run.ending = Some(ending_of(status));
        if let Some(error) = unwritable {
            let message =
                format!("{} cannot be written, so processes may be missing: {}", claim.run.display(), error.kind());
            run.gaps.insert(0, Gap::new(message, Concern::ALL, "record again in another folder, with -o DIR"));
        }
        let rank = claim.rank.map_or_else(String::new, |rank| format!("rank {rank}: "));
        Ok(Self { findings: findings::collect(&run)?, run, rank })
    }

    fn open(claim: &Claim) -> Result<Run> {
        Run::open_where(&claim.run, |info| info.claim.as_ref().is_none_or(|name| *name == claim.name))
    }

    /// Whether the program has limited the scope itself. That takes only its index.
    pub fn is_watched(claim: &Claim) -> bool {
        Self::open(claim).is_ok_and(|run| run.processes.iter().any(Process::is_watched))
    }

    pub fn lines(&self, program: &OsStr) -> Vec<String> {
        let signal = findings::unasked_signal(&self.run);
        let mut lines =
            Vec::from_iter(signal.map(|signal| format!("the program was ended by {}", signal_text(signal))));
        lines.extend(findings::stop_line(&self.run));
        if self.run.holds_no_call() {
            lines.push(format!("no GPU call was seen in {}:", program.to_string_lossy()));
            lines.extend(program::why_no_calls(program).into_iter().map(|why| format!("  {why}")));
        } else {
            let buffers = Buffers::of(&self.run);
            lines.push(self.counts(&buffers));
            lines.extend(self.run.dropped_line());
            let excused = |(why, &count)| format!("left unread, which is no gap: {} ({why})", counted(count, "buffer"));
            lines.extend(buffers.excused.iter().take(MOST_GAPS).map(excused));
            lines.extend(self.about_settings());
            lines.extend(self.kinds().into_iter().chain(self.findings.expected_line()));
            lines.extend(self.findings.collective_line());
            lines.extend(cause::closing_lines(&self.run, &self.findings));
            let shortages = crate::memory::closing_lines(&self.run);
            let ran_out = !shortages.is_empty();
            lines.extend(shortages);
            lines.extend(self.coverage().into_iter().chain(findings::undecided_line(&self.run)).chain(self.gaps()));
            lines.push(format!("recorded in {}", self.run.path.display()));
            lines.push(format!("next: {}", self.next_commands(&buffers, ran_out)));
        }
        lines.into_iter().map(|line| format!("{}{line}", self.rank)).collect()
    }

    /// What `-q` still says: the settings that had no effect, and a scope that narrows the checks.
    pub fn quiet_lines(&self) -> Vec<String> {
        self.about_settings().into_iter().map(|line| format!("{}{line}", self.rank)).collect()
    }

    fn about_settings(&self) -> Vec<String> {
        let narrowed = Vec::from_iter(self.run.narrowed_checks());
        [self.findings.unmatched(&self.run), super::edits::unused(&self.run), narrowed].concat()
    }

    fn counts(&self, buffers: &Buffers) -> String {
        let (totals, dumps) = (self.findings.totals, buffers.dumps);
        let counts = [(totals.calls, "call"), (totals.errors, "error"), (totals.launches, "launch"), (dumps, "dump")];
        let mut line = counts.map(|(count, noun)| counted(count, noun)).join(", ");
        if dumps > 0 {
            line += &format!(" ({})", size(buffers.dumped_bytes));
        }
        if buffers.hashes > 0 {
            line += &format!(", {} hashed", buffers.hashes);
        }
        if buffers.measured > 0 {
            line += &format!(", {} measured", counted(buffers.measured, "launch"));
        }
        if let processes @ 2.. = self.run.processes.len() {
            line += &format!(" in {processes} processes");
        }
        if let Some(why) = &buffers.first_skip {
            line += &format!("; {} skipped (the first: {why})", buffers.skipped);
        }
        line
    }

    fn kinds(&self) -> Option<String> {
        let of_kind = |kind: FindingKind| {
            let count = self.findings.counting().filter(|finding| finding.kind == kind).count();
            (count > 0).then(|| format!("{count} {}", kind.name()))
        };
        let kinds: Vec<_> = FindingKind::ALL.into_iter().filter_map(of_kind).collect();
        let count = self.findings.counting().count() as u64;
        let proven = (count > 0).then(|| format!("{}: {}", counted(count, "finding"), kinds.join(", ")));
        let likely = self.findings.likely_text().map(|likely| format!("{likely}, not proven"));
        proven.into_iter().chain(likely).reduce(|proven, likely| format!("{proven}; {likely}"))
    }

    fn coverage(&self) -> Option<String> {
        let total = self.findings.coverage.iter().map(|entry| entry.1).reduce(Coverage::add);
        total.map(|total| format!("check coverage: {total}"))
    }

    fn gaps(&self) -> Vec<String> {
        // A selection that matched nothing has had its line.
        let of_run = self.run.gaps.iter().filter(|gap| gap.touches(&[Concern::Calls]));
        let mut lines: Vec<_> = of_run.map(|gap| format!("gap: {}", gap.message)).collect();
        lines.extend(
            self.findings.gaps.iter().map(|(process, gap)| format!("gap in process {process}: {}", gap.message)),
        );
        lines.extend(self.findings.unchecked_lines(&self.run));
        if lines.len() > MOST_GAPS {
            let more = lines.split_off(MOST_GAPS).len();
            lines.push(format!("and {}", counted(more as u64, "more gap")));
        }
        lines
    }

    fn next_commands(&self, buffers: &Buffers, ran_out: bool) -> String {
        let path = self.run.path.to_string_lossy();
        let run = shell_word(&if path.starts_with('-') { format!("./{path}") } else { path.into_owned() });
        if let Some(command) =
            cause::culprit(&self.findings).and_then(|found| cause::next_command(&self.run, found, &run))
        {
            return format!("`gputap {command}`");
        }
        // Where the program got over it, its other findings may matter more.
        if ran_out && self.run.ending.as_ref().is_some_and(|ending| ending.exit_code != Some(0)) {
            return format!("`gputap memory {run}`");
        }
        let timed = self.run.processes.iter().any(|process| process.info.settings.contains_key("GPUTAP_TIME"));
        let captured = self.run.processes.iter().find_map(|process| process.launches.captured().next());
        let has = |kind| self.findings.found.iter().any(|found| found.finding.kind == kind);
        let has_nans = has(FindingKind::Nan);
        // A finding's evidence is no reason to search.
        let may_search = buffers.has_float_dumps && !has_nans && !has(FindingKind::Inf) && !has(FindingKind::Range);
        let offers = [
            (has_nans, format!("nan {run}")),
            (has(FindingKind::Inf) && !has_nans, format!("nan {run} --inf")),
            (ran_out, format!("memory {run}")),
            (!self.findings.found.is_empty(), format!("findings {run}")),
            (captured.is_some(), format!("replay {run} --launch {}", captured.unwrap_or(0))),
            (buffers.dumps + buffers.skipped > 0, format!("dumps {run}")),
            (may_search, format!("nan {run}")),
            (buffers.measured > 0, format!("values {run}")),
            (buffers.hashes + buffers.measured > 0, format!("diff OTHER-RUN {run}")),
            (timed, format!("stats {run}")),
            (true, format!("log {run}")),
        ];
        let chosen = offers.into_iter().filter(|offer| offer.0).take(3).map(|offer| format!("`gputap {}`", offer.1));
        chosen.collect::<Vec<_>>().join(", ")
    }
}
