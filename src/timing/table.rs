//! Time for each function, kernel and copy, summed over processes by name.

use super::durations::Durations;
use super::loops::{Loops, WarmUp};
use super::{Grouping, work_name};
use crate::run::{Call, Item, Process, Run, Scope};
use anyhow::{Result, bail, ensure};
use gputap_format::index::Tag;
use gputap_format::journal::{Note, Value, Work};
use gputap_format::settings::nearest;
use gputap_format::text::counted;
use serde::Serialize;
use serde_json::Map;
use std::cmp::Reverse;
use std::collections::HashMap;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RowKind {
    /// Time on the host, inside a function.
    #[default]
    Call,
    /// Time on the device.
    Kernel,
    /// The same, summed by a label.
    Module,
    Step,
    Operator,
    Phase,
    Copy,
    /// Time on the host, from the start of one loop to that of the next.
    Loop,
    /// One process's peak of device memory, in `bytes`.
    Memory,
}

impl RowKind {
    pub fn is_on_device(self) -> bool {
        !matches!(self, Self::Call | Self::Loop | Self::Memory)
    }
}

/// The times cover the `timed` samples, and are `None` without any.
#[derive(Clone, Default, Serialize)]
pub struct Row {
    pub kind: RowKind,
    pub name: String,
    /// The label that it sums by, as other commands have it.
    #[serde(flatten)]
    pub label: Map<String, serde_json::Value>,
    pub count: u64,
    pub timed: u64,
    pub total_ns: Option<u64>,
    pub mean_ns: Option<f64>,
    pub median_ns: Option<f64>,
    pub min_ns: Option<u64>,
    pub max_ns: Option<u64>,
    pub bytes: Option<u64>,
    pub gb_per_s: Option<f64>,
    /// Those of the warm-up too.
    pub errors: u64,
    pub first_error: Option<String>,
}

#[derive(Default)]
struct Samples {
    kind: RowKind,
    name: String,
    label: Map<String, serde_json::Value>,
    count: u64,
    bytes: u64,
    durations: Durations,
    timed_bytes: u64,
    errors: u64,
    first_error: Option<String>,
    /// How many counts and durations the current process has offered.
    offered: [u64; 2],
}

#[derive(Default)]
pub struct Table {
    samples: Vec<Samples>,
    positions: HashMap<(RowKind, String), usize>,
    memory: Vec<Row>,
    /// The most that any process began, warm-up included.
    most_loops: u64,
    pub dropped_calls: u64,
    scope: Scope,
    grouping: Grouping,
}

impl Table {
    /// A scope keeps only its launches, and the calls that made them.
    pub fn of(run: &Run, loops: &Loops, scope: &Scope, grouping: Grouping) -> Result<Self> {
        let mut table = Self { scope: scope.clone(), grouping, ..Self::default() };
        for process in &run.processes {
            let journal = process.journal()?;
            table.dropped_calls = table.dropped_calls.saturating_add(journal.dropped_calls);
            let mut tally = Tally::new(&mut table, process, loops)?;
            journal.for_each(|item| tally.see(&item));
            tally.finish();
        }
        if let (Some(name), 0) = (&loops.starter, table.most_loops) {
            let kernels = run.processes.iter().flat_map(|process| process.kernels.values());
            match nearest(name, kernels.map(|kernel| kernel.name.as_str())) {
                "" => bail!("--loop: the run has no launch or mark named {name:?}"),
                near => bail!("--loop: the run has no launch or mark named {name:?}; the nearest kernel is {near}"),
            }
        }
        let (skip, most) = (loops.skip, table.most_loops);
        ensure!(most == 0 || skip < most, "--skip {skip} leaves nothing: the run has {}", counted(most, "loop"));
        Ok(table)
    }

    /// By kind, and the most time first, but steps in their order.
    pub fn into_rows(self) -> Vec<Row> {
        let mut rows: Vec<_> = self.samples.into_iter().map(Samples::into_row).collect();
        rows.retain(|row| row.count + row.errors > 0);
        let step = |row: &Row| row.label.get("step").and_then(serde_json::Value::as_u64);
        rows.sort_by_key(|row| (row.kind, step(row), Reverse((row.total_ns, row.count))));
        rows.extend(self.memory);
        rows
    }

    fn position(&mut self, kind: RowKind, name: &str) -> usize {
        *self.positions.entry((kind, name.into())).or_insert_with(|| {
            self.samples.push(Samples { kind, name: name.into(), ..Samples::default() });
            self.samples.len() - 1
        })
    }
}

impl Samples {
    fn into_row(self) -> Row {
        let (durations, is_copy) = (self.durations, self.kind == RowKind::Copy);
        Row {
            kind: self.kind,
            name: self.name,
            label: self.label,
            // A device time can outlast its call in a journal that drops its oldest part.
            count: self.count.max(durations.count),
            timed: durations.count,
            total_ns: (durations.count > 0).then_some(durations.total),
            mean_ns: durations.mean(),
            median_ns: durations.median(),
            min_ns: durations.extremes.map(|(min, _)| min),
            max_ns: durations.extremes.map(|(_, max)| max),
            bytes: is_copy.then_some(self.bytes.max(self.timed_bytes)),
            gb_per_s: (is_copy && durations.total > 0).then(|| self.timed_bytes as f64 / durations.total as f64),
            errors: self.errors,
            first_error: self.first_error,
        }
    }

    fn fail(&mut self, result: &str, times: u64) {
        self.errors = self.errors.saturating_add(times);
        self.first_error.get_or_insert_with(|| result.into());
    }
}

/// Adds one process to a table, an item at a time.
pub struct Tally<'a> {
    table: &'a mut Table,
    process: &'a Process,
    loops: &'a Loops,
    warm_up: WarmUp,
    /// Rows by the process's id for the function or kernel.
    positions: HashMap<(RowKind, u32), usize>,
    /// Rows by the step or by the id of the place.
    groups: HashMap<u64, usize>,
    loops_begun: u64,
    loop_start_ns: Option<u64>,
    peak_bytes: Option<u64>,
}

impl<'a> Tally<'a> {
    pub fn new(table: &'a mut Table, process: &'a Process, loops: &'a Loops) -> Result<Self> {
        table.samples.iter_mut().for_each(|samples| samples.offered = [0; 2]);
        let (warm_up, positions) = (loops.warm_up(process)?, HashMap::new());
        Ok(Self {
            table,
            process,
            loops,
            warm_up,
            positions,
            groups: HashMap::new(),
            loops_begun: 0,
            loop_start_ns: None,
            peak_bytes: None,
        })
    }

    pub fn see(&mut self, item: &Item) {
        if let Some(now) = self.loops.start(self.process, item) {
            self.loops_begun += 1;
            let row = self.row(RowKind::Loop, 0, self.loops.starter.as_deref().unwrap_or("marks"));
            self.count(row, now, 0);
            if let Some(start) = self.loop_start_ns.replace(now) {
                self.time(row, start, now.saturating_sub(start), 0);
            }
        }
        match *item {
            Item::Call(ref call) => self.see_call(call),
            Item::Note { note: Note::Timed(timed), .. } => {
                let (process, scope) = (self.process, &self.table.scope);
                let (row, bytes) = match timed.work {
                    Work::Kernel { kernel, launch } if scope.includes(process, launch, kernel) => {
                        (self.launch_row(kernel, || process.tag_of(launch)), 0)
                    }
                    Work::Copy { function, bytes } if scope.is_all() => {
                        (self.row(RowKind::Copy, function, work_name(process, timed.work)), bytes)
                    }
                    _ => return,
                };
                self.time(row, timed.enqueued_ns, timed.duration_ns, bytes);
            }
            Item::Note { note: Note::Memory { peak, .. }, .. } => self.peak_bytes = self.peak_bytes.max(Some(peak)),
            Item::Note { .. } => {}
        }
    }

    fn see_call(&mut self, call: &Call) {
        let (function, start, scope) = (call.function, call.start_ns, &self.table.scope);
        let launches: Vec<_> = call.launches.iter().filter(|it| scope.includes_launched(self.process, it)).collect();
        if launches.is_empty() && !scope.is_all() {
            return;
        }
        let row = self.row(RowKind::Call, function.id, &function.name);
        self.count_many(row, start, call.repeats.unwrap_or(1));
        if let Some(duration_ns) = call.duration_ns() {
            self.time(row, start, duration_ns, 0);
        }
        for launch in launches {
            let row = self.launch_row(launch.kernel, || Some(launch.tag));
            self.count(row, start, 0);
        }
        if call.is_error() {
            let result = call.result().unwrap_or_default();
            self.table.samples[row].fail(&result, 1);
            if let Some(row) = self.refused_kernel(call) {
                self.table.samples[row].fail(&result, 1);
            }
        } else if let Some(bytes) = call.copied_bytes {
            let row = self.row(RowKind::Copy, function.id, &function.name);
            self.count(row, start, bytes);
        }
    }

    /// The row of the kernel that a failed call tried to launch.
    fn refused_kernel(&mut self, call: &Call) -> Option<usize> {
        let args = call.args(self.process);
        let Value::Text(name) = args.get("kernel_name")? else { return None };
        let kernel = self.process.kernels.values().find(|kernel| kernel.demangled == *name)?;
        Some(self.row(RowKind::Kernel, kernel.id, &kernel.name))
    }

    /// `tag` gives `None` for a launch that the journal has dropped.
    fn launch_row(&mut self, kernel: u32, tag: impl FnOnce() -> Option<Tag>) -> usize {
        let (process, grouping) = (self.process, self.table.grouping);
        if grouping == Grouping::Kernel {
            return self.row(RowKind::Kernel, kernel, process.kernel_name(kernel));
        }
        let tag = tag();
        let key = tag.map_or(u64::MAX, |tag| if grouping == Grouping::Step { tag.step } else { tag.place.into() });
        *self.groups.entry(key).or_insert_with(|| {
            let (name, label) = grouping.row_of(&tag.map(|tag| process.labels_of(tag)).unwrap_or_default());
            let row = self.table.position(grouping.kind(), &name);
            self.table.samples[row].label = label;
            row
        })
    }

    fn row(&mut self, kind: RowKind, id: u32, name: &str) -> usize {
        *self.positions.entry((kind, id)).or_insert_with(|| self.table.position(kind, name))
    }

    /// The row, unless this sample is warm-up. Counts and durations arrive apart, so each has its own `stream`.
    fn after_warm_up(&mut self, row: usize, stream: usize, begun_ns: u64) -> Option<&mut Samples> {
        let samples = &mut self.table.samples[row];
        samples.offered[stream] += 1;
        let counts = match self.warm_up {
            WarmUp::Until(end_ns) => begun_ns >= end_ns,
            WarmUp::Samples(skipped) => samples.offered[stream] > skipped,
        };
        counts.then_some(samples)
    }

    fn count(&mut self, row: usize, begun_ns: u64, bytes: u64) {
        if let Some(samples) = self.after_warm_up(row, 0, begun_ns) {
            samples.count += 1;
            samples.bytes = samples.bytes.saturating_add(bytes);
        }
    }

    fn count_many(&mut self, row: usize, begun_ns: u64, calls: u64) {
        let samples = &mut self.table.samples[row];
        samples.offered[0] = samples.offered[0].saturating_add(calls);
        let counted = match self.warm_up {
            WarmUp::Until(end_ns) => calls * u64::from(begun_ns >= end_ns),
            WarmUp::Samples(skipped) => samples.offered[0].saturating_sub(skipped).min(calls),
        };
        samples.count = samples.count.saturating_add(counted);
    }

    fn time(&mut self, row: usize, begun_ns: u64, duration_ns: u64, bytes: u64) {
        if let Some(samples) = self.after_warm_up(row, 1, begun_ns) {
            samples.durations.add(duration_ns);
            samples.timed_bytes = samples.timed_bytes.saturating_add(bytes);
        }
    }

    pub fn finish(mut self) {
        let table = &mut self.table;
        table.most_loops = table.most_loops.max(self.loops_begun);
        let memory =
            |peak| Row { kind: RowKind::Memory, name: self.process.title(), bytes: Some(peak), ..Row::default() };
        table.memory.extend(self.peak_bytes.map(memory));
        for function in self.process.functions.values() {
            let row = |kind| self.positions.get(&(kind, function.id)).copied();
            if let (Some(call), Some(copy)) = (row(RowKind::Call), row(RowKind::Copy)) {
                table.samples[copy].errors = table.samples[call].errors;
                table.samples[copy].first_error = table.samples[call].first_error.clone();
            }
        }
        // A fault comes out of a later call than its launch, so only its finding names the kernel.
        for counted in self.process.findings.values() {
            let finding = &counted.finding;
            if let (Some(_), Some(kernel), Some(result)) = (finding.launch, &finding.kernel, &finding.result)
                && table.scope.includes_finding(self.process, finding)
            {
                let row = table.position(RowKind::Kernel, kernel);
                table.samples[row].fail(result, counted.count);
            }
        }
    }
}
