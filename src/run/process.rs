//! One process of a run, as its index describes it.

use super::index_file::IndexFile;
use super::labels::Tagged;
use super::launches::Launches;
use super::periods::{self, Period};
use super::transfers::Transfers;
use super::{Journal, LARGEST_JSON, damage, file_inside};
use anyhow::{Context, Result, ensure};
use gputap_format::chains::Chains;
use gputap_format::index::{self, Concern, Coverage, Device, Event, Finding, Function, Gap, Kernel, Place, Program};
use gputap_format::settings::{MATCHED_SCOPE, MATCHED_WATCH};
use gputap_format::status::{Counter, Status};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{BufRead, Read};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

#[derive(Default)]
pub struct Process {
    /// From 1, in order of start.
    pub number: u32,
    pub path: PathBuf,
    pub info: index::Process,
    /// In order. There is one, unless `gputap set` has changed its settings.
    pub periods: Vec<Period>,
    pub functions: HashMap<u32, Function>,
    pub kernels: HashMap<u32, Kernel>,
    pub places: HashMap<u32, Arc<Place>>,
    /// Those of the journal's launches by number, once they are needed.
    pub(super) tags: OnceLock<Vec<Tagged>>,
    pub counts_steps: bool,
    /// The devices that it used.
    pub devices: Vec<Device>,
    pub launches: Launches,
    pub transfers: Transfers,
    /// By launch.
    pub evidence: BTreeMap<u64, index::Evidence>,
    pub programs: Vec<Program>,
    pub codes: HashMap<u32, index::Code>,
    /// What `GPUTAP_SOURCE_DIR` could replace: see [`Event::Source`].
    pub sources: Vec<Option<String>>,
    /// By id, which is the order in which they were found. None of these is expected.
    pub findings: BTreeMap<u32, Counted>,
    /// The routine probes, and what the user ignored.
    pub expected: Vec<Counted>,
    pub coverage: Option<Coverage>,
    /// The pairs of commands that the `order` check could not judge.
    pub undecided_pairs: u64,
    /// The copies and pairs that it had yet to judge when the status file was read.
    pub unjudged: u64,
    /// What became of the bad values that the checks found.
    pub chains: Chains,
    /// The program's own names for objects, by stable name.
    pub labels: HashMap<String, String>,
    /// What was not recorded or cannot be read, and why.
    pub gaps: Vec<Gap>,
    /// The damage inside the journal's files, once that has been read to its end.
    pub(super) journal_gaps: OnceLock<Vec<Gap>>,
    /// Runs of version 0.1.0 have none.
    pub(super) status_file: Option<PathBuf>,
    /// How much of its index has been read.
    pub index_bytes: u64,
    /// It has made at least this many.
    pub(super) least_calls: u64,
    /// The names of the events that only a later version knows, with their counts.
    pub unknown_events: BTreeMap<String, u64>,
    /// For items of settings, each with its variable: what would have matched.
    pub near_matches: HashMap<(String, String), Vec<String>>,
    /// By the id of a finding: how many times it turned out to be routine, and why.
    excuses: HashMap<u32, (u64, String)>,
    /// The items of settings that applied to something, each with its variable.
    pub matched: HashSet<(String, String)>,
    /// The program left some launches out of the dumps itself.
    pub switched_dumps_off: bool,
    /// It reached its exit handlers: it is not running, and was not killed.
    pub exited: bool,
    /// `--on-finding` ended it.
    pub stopped: Option<index::Stopped>,
}

pub struct Counted {
    pub finding: Finding,
    /// After a crash, a lower bound.
    pub count: u64,
}

impl Process {
    /// One process's folder on its own, so without its number.
    pub fn open(path: &std::path::Path) -> Result<Self> {
        let process = Self::read(path.to_owned(), None, None, |_| true)?;
        process.with_context(|| format!("{} has an empty or damaged index", path.display()))
    }

    /// `None` where the index has no good first line. Of a process that is not wanted, only that line is read.
    pub(super) fn read(
        path: PathBuf,
        status_file: Option<PathBuf>,
        status: Option<&Status>,
        wanted: impl Fn(&index::Process) -> bool,
    ) -> Result<Option<Self>> {
        let mut file = IndexFile::in_folder(&path)?;
        let index = file.path.clone();
        let mut reader = file.read_from_start()?;
        let least_calls = status.map_or(0, |status| status.get(Counter::Calls));
        let unjudged = status.map_or(0, |it| it.get(Counter::OpenCopies).saturating_add(it.get(Counter::OpenPairs)));
        let mut process = Self { path, status_file, least_calls, unjudged, ..Self::default() };
        let (mut line, mut lines, mut offset) = (Vec::new(), 0u64, 0);
        let (mut damaged, mut first_damaged) = (0, None);
        loop {
            line.clear();
            let length = reader.by_ref().take(LARGEST_JSON).read_until(b'\n', &mut line);
            let length = length.with_context(|| format!("cannot read {}", index.display()))? as u64;
            ensure!(length < LARGEST_JSON, "{} has a line of over {} MiB", index.display(), LARGEST_JSON >> 20);
            if !line.ends_with(b"\n") {
                break;
            }
            lines += 1;
            let event = Event::from_line(&line);
            if lines == 1 && !matches!(event, Some(Event::Process(_))) {
                return Ok(None);
            }
            match event {
                Some(Event::Unknown) => process.count_unknown_event(&line),
                Some(Event::Measured(line)) if process.launches.add_measured(&line, offset, length as u32) => {}
                Some(Event::Measured(_)) | None => {
                    (damaged, first_damaged) = (damaged + 1, first_damaged.or(Some(lines)))
                }
                Some(event) => process.apply(event, offset, length as u32),
            }
            if lines == 1 && !wanted(&process.info) {
                return Ok(Some(process));
            }
            offset += length;
        }
        drop(reader);
        if file.is_damaged() {
            let message = format!("{} is cut or damaged after line {lines}", index.display());
            process.gaps.push(Gap::new(message, Concern::ALL, damage::RESTORE));
        }
        if let Some(first) = first_damaged {
            let count = gputap_format::text::counted(damaged, "damaged line");
            let message = format!("{count} in {}, the first being line {first}", index.display());
            process.gaps.push(Gap::new(message, Concern::ALL, damage::RESTORE));
        }
        for line in status.into_iter().flat_map(Status::spare_lines) {
            if let Ok(Event::Finding(finding)) = serde_json::from_slice(line) {
                process.findings.entry(finding.id).or_insert(Counted { finding: *finding, count: 1 });
            }
        }
        process.index_bytes = offset;
        let is_hashed = |launch| periods::settings_at(&process.periods, launch).hash;
        process.launches.finish(file, is_hashed);
        process.transfers.finish(is_hashed);
        process.gaps.extend(damage::of_files(&process, status, lines));
        process.read_chains();
        process.set_expected_apart();
        Ok((lines > 0).then_some(process))
    }

    fn count_unknown_event(&mut self, line: &[u8]) {
        let event: serde_json::Value = serde_json::from_slice(line).unwrap_or_default();
        *self.unknown_events.entry(event["event"].as_str().unwrap_or_default().into()).or_default() += 1;
    }

    fn set_expected_apart(&mut self) {
        for (id, mut counted) in std::mem::take(&mut self.findings) {
            self.complete_labels(&mut counted.finding);
            if let Some((excused, reason)) = self.excuses.get(&id)
                && *excused >= counted.count
                && !counted.finding.expected
            {
                counted.finding.mark_expected(reason);
            }
            if counted.finding.expected {
                self.expected.push(counted);
            } else {
                self.findings.insert(id, counted);
            }
        }
    }

    /// `offset` and `length` are those of its line.
    fn apply(&mut self, event: Event, offset: u64, length: u32) {
        match event {
            Event::Process(info) => (self.periods, self.info) = (vec![Period::new(1, info.settings.clone())], info),
            Event::Changed(changed) => self.add_period(changed),
            Event::Function(function) => drop(self.functions.insert(function.id, function)),
            Event::Kernel(kernel) => drop(self.kernels.insert(kernel.id, kernel)),
            Event::Place { id, place } => drop(self.places.insert(id, place.into())),
            Event::StepsCounted => self.counts_steps = true,
            Event::Device(device) => self.devices.push(device),
            Event::Launch(launch) => self.launches.add_launch(&launch, offset, length),
            Event::Buffer(buffer) => self.launches.add_buffer(&buffer, offset, length),
            Event::Form(form) => self.launches.add_form(*form),
            Event::Transfer(transfer) => self.transfers.add(&transfer, offset, length),
            Event::Evidence(evidence) => drop(self.evidence.insert(evidence.launch, evidence)),
            Event::Dropped { launch, bytes } => self.launches.add_drop(launch, bytes, offset),
            Event::DroppedTransfer { transfer } => self.transfers.add_drop(transfer),
            Event::Program(program) => self.programs.push(program),
            Event::Code(code) => drop(self.codes.insert(code.id, code)),
            Event::Source { name } => self.sources.push(name),
            Event::Finding(finding) => drop(self.findings.insert(finding.id, Counted { finding: *finding, count: 1 })),
            Event::Repeated { finding, count } => {
                self.findings.entry(finding).and_modify(|counted| counted.count = counted.count.max(count));
            }
            Event::Excused { finding, count, reason } => drop(self.excuses.insert(finding, (count, reason))),
            Event::NearMatch { setting, item, candidate } => {
                self.near_matches.entry((setting, item)).or_default().push(candidate);
            }
            Event::Coverage(coverage) => self.coverage = Some(coverage),
            Event::Undecided { pairs } => self.undecided_pairs = self.undecided_pairs.max(pairs),
            Event::Label { object, label } => drop(self.labels.insert(object, label)),
            Event::Gap(gap) => self.gaps.push(gap),
            Event::Matched { setting, item } => {
                if let Some(period) = self.periods.last_mut() {
                    period.has_matched |= setting == MATCHED_SCOPE;
                }
                self.matched.insert((setting, item));
            }
            Event::DumpsSwitchedOff => self.switched_dumps_off = true,
            Event::Stopped(stopped) => self.stopped = Some(stopped),
            Event::Resumed => self.stopped = None,
            Event::Exited => self.exited = true,
            Event::Measured(_) | Event::Unknown => {}
        }
    }

    /// The calls and notes of all threads, in order of time.
    pub fn journal(&self) -> Result<Journal<'_>> {
        Journal::open(self)
    }

    /// The path of a file that the index names, checked to be inside this process's folder.
    pub fn file(&self, name: &str) -> Result<PathBuf> {
        file_inside(&self.path, name).map_err(|error| self.why_gone(name, error))
    }

    /// The kernel's short name.
    pub fn kernel_name(&self, id: u32) -> &str {
        self.kernels.get(&id).map_or("unknown", |kernel| &kernel.name)
    }

    /// Whether the program limited the scope with `gputap.watch()`. Each launch's tag tells whether it was inside.
    pub fn is_watched(&self) -> bool {
        self.has_matched(MATCHED_WATCH)
    }

    /// Whether any item of this setting has applied.
    pub(super) fn has_matched(&self, setting: &str) -> bool {
        self.matched.iter().any(|(matched, _)| matched == setting)
    }

    /// Whether it ended by choice, its own or the user's. What it left unfinished is then no finding.
    pub fn ended_on_purpose(&self) -> bool {
        self.exited || self.stopped.is_some()
    }

    /// Its gaps, with those that a reading of its journal or its launches has shown.
    pub fn all_gaps(&self) -> impl Iterator<Item = &Gap> {
        self.gaps.iter().chain(self.journal_gaps.get().into_iter().flatten()).chain(self.launches.loss.get())
    }

    /// Says on standard error what is missing from this process's record.
    pub fn say_gaps(&self) {
        for gap in self.all_gaps() {
            crate::output::say(&format!(
                "gap in process {}: {}",
                self.number,
                gputap_format::text::printable(&gap.message)
            ));
        }
    }

    /// An object's stable name, and the program's own name for it: `queue2 "uploads"`.
    pub fn object_title(&self, name: gputap_format::journal::Name) -> String {
        let name = name.to_string();
        self.labels.get(&name).map(|label| format!("{name} {label:?}")).unwrap_or(name)
    }

    /// `process 2 (rank 1, pid 77 on node3)`.
    pub fn title(&self) -> String {
        let rank = self.info.rank.map_or_else(String::new, |rank| format!("rank {rank}, "));
        let host = gputap_format::text::printable(&self.info.host);
        format!("process {} ({rank}pid {} on {host})", self.number, self.info.pid)
    }
}
