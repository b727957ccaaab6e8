//! Derives one process's findings from its journal, an item at a time, so that other work can share the pass.

use super::collectives::Heard;
use super::event_chain::{EventChains, Stuck, is_wait};
use super::launches::OpenLaunches;
use super::progress::Progress;
use super::{Findings, Found};
use crate::run::{Call, Has, Item, Process, Run};
use gputap_format::index::{Concern, Finding, FindingKind, Gap};
use gputap_format::journal::{Launched, Name, Note, Timed, Value, Work};
use gputap_format::line::Outcome;
use gputap_format::routine::{Condition, Failure};
use gputap_format::settings::Check;
use gputap_format::text::counted;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

/// How many launches of one queue get a finding each, and how long a list in a reason gets.
const LISTED: usize = 8;

pub struct Scan<'a> {
    process: &'a Process,
    /// Otherwise it may still be running.
    ended: bool,
    /// No signal from outside is known to have ended it. Without a launcher, a crash leaves no ending.
    may_have_crashed: bool,
    calls: u64,
    last_launch: u64,
    /// By function and result.
    errors: BTreeMap<(&'a str, String), Errors>,
    unfinished_calls: Vec<Found>,
    open_launches: OpenLaunches,
    progress: Progress,
    heard: Heard,
    has_open_opencl_wait: bool,
    /// A call that has not returned has only raw arguments. These are the handles of the queues that had a launch.
    queues: HashMap<u64, Name>,
    created_user_events: BTreeSet<Name>,
    set_user_events: HashSet<Name>,
}

/// The journal's failed calls of one function with one result.
struct Errors {
    first_ns: u64,
    count: u64,
    /// Why they are expected, if the journal alone shows that of them all.
    routine: Option<&'static str>,
}

fn routine_reason(call: &Call) -> Option<&'static str> {
    let Outcome::Code(code) = call.outcome else { return None };
    let (api, function, words) = (call.function.api, &call.function.name, std::array::from_fn(|at| call.word(at)));
    let routine = Failure { api, function, code, words, ..Failure::default() }.routine()?;
    (routine.condition != Condition::Retried).then_some(routine.reason)
}

impl<'a> Scan<'a> {
    pub fn new(run: &Run, process: &'a Process) -> Self {
        Self {
            process,
            ended: process.ended_on_purpose() || run.ending.is_some(),
            may_have_crashed: run.ending.as_ref().is_none_or(|ending| {
                ending.signal.is_none_or(|signal| ![libc::SIGKILL, libc::SIGTERM, libc::SIGINT].contains(&signal))
            }),
            calls: 0,
            last_launch: 0,
            errors: BTreeMap::new(),
            unfinished_calls: Vec::new(),
            open_launches: OpenLaunches::default(),
            progress: Progress::default(),
            heard: Heard::default(),
            has_open_opencl_wait: false,
            queues: HashMap::new(),
            created_user_events: BTreeSet::new(),
            set_user_events: HashSet::new(),
        }
    }

    pub fn see(&mut self, item: &Item<'a>) {
        match *item {
            Item::Call(ref call) => self.see_call(call),
            Item::Note { note: Note::Collective(ref record), .. } => self.heard.see(record),
            Item::Note { .. } if self.process.ended_on_purpose() => {}
            Item::Note { note: Note::Finished { queue, first, last }, .. } => {
                self.progress.passed(queue, first, last);
                self.open_launches.finished(queue, first, last);
            }
            Item::Note { note: Note::Passed { queue, first, last }, .. } => self.progress.passed(queue, first, last),
            Item::Note { note: Note::Standing(ref standing), .. } => self.progress.stands(standing),
            Item::Note { note: Note::Timed(Timed { work: Work::Kernel { launch, .. }, queue, .. }), .. } => {
                self.open_launches.finished(queue, launch, launch);
            }
            Item::Note { .. } => {}
        }
    }

    fn see_call(&mut self, call: &Call<'a>) {
        self.calls = self.calls.saturating_add(call.repeats.unwrap_or(1));
        // A kernel can bring the process down before the call that launches it has returned.
        let attempt = call.launching.as_ref().filter(|_| call.launches.is_empty() && call.end_ns.is_none());
        for &launch in call.launches.iter().chain(attempt.map(|attempt| &attempt.launch)) {
            self.last_launch = self.last_launch.max(launch.number);
            self.heard.was_at(call.start_ns, launch.tag.place);
            // A program that exits in good order may leave work behind on purpose.
            if !self.process.ended_on_purpose() && !self.was_read_after(launch.number) {
                self.open_launches.launched(launch, call.start_ns);
                call.launching.iter().for_each(|launching| self.progress.launched(&launch, launching));
            }
        }
        if let Some((launch, (_, handle))) = call.launches.first().and_then(|it| Some((it, call.raw_queue()?))) {
            // The smallest handles stand for default streams, which differ by thread and by function.
            self.queues.extend((handle > 2).then_some((handle, launch.queue)));
        }
        if call.is_error() {
            // Which results of another API are errors, only its own findings can tell.
            if call.function.api.known().is_some() {
                let (key, routine) =
                    ((&*call.function.name, call.result().unwrap_or_default().into()), routine_reason(call));
                let errors = self.errors.entry(key).or_insert(Errors { first_ns: call.start_ns, count: 0, routine });
                errors.count += 1;
                errors.routine = errors.routine.and(routine);
            }
            return;
        }
        if call.end_ns.is_none() && self.process.stopped.is_none() {
            self.has_open_opencl_wait |= is_wait(call);
            self.unfinished_calls.push(self.unfinished_call(call));
        }
        let object = |field| match call.args(self.process).get(field) {
            Some(&Value::Name(name)) => Some(name),
            _ => None,
        };
        match call.function.name.as_str() {
            "clCreateUserEvent" => self.created_user_events.extend(object("returns")),
            "clSetUserEventStatus" => self.set_user_events.extend(object("event")),
            "clReleaseCommandQueue" | "cuStreamDestroy" | "cuStreamDestroy_v2" => {
                call.raw_queue().and_then(|(_, handle)| self.queues.remove(&handle));
            }
            _ => {}
        }
    }

    /// A buffer's content after a launch can only have been read once the launch was done.
    fn was_read_after(&self, launch: u64) -> bool {
        self.process.launches.has(launch, Has::Result) || self.process.launches.is_dropped(launch)
    }

    fn unfinished_call(&self, call: &Call) -> Found {
        let state = if self.ended { "never returned" } else { "has not returned" };
        let mut args = call.args(self.process);
        if let Some((at, &queue)) = call.raw_queue().and_then(|(at, handle)| Some((at, self.queues.get(&handle)?))) {
            args.0[at].1 = Value::Name(queue);
        }
        let finding = Finding {
            kind: FindingKind::Unfinished,
            time_ns: call.start_ns,
            message: format!("{} {state} on thread {}", call.function.name, call.thread),
            reasons: (!args.0.is_empty()).then(|| format!("arguments: {args}")).into_iter().collect(),
            function: Some(call.function.name.clone()),
            ..Finding::default()
        };
        Found { thread: Some(call.thread), ..Found::in_process(self.process, finding, 1) }
    }

    pub fn finish(mut self, dropped_calls: u64, findings: &mut Findings) {
        let process = self.process;
        let totals = &mut findings.totals;
        totals.calls = totals.calls.saturating_add(self.calls).saturating_add(dropped_calls);
        totals.launches = totals.launches.saturating_add(self.last_launch);
        findings.launches.insert(process.number, self.last_launch);

        let (expected, found): (Vec<_>, Vec<_>) = self.reported().into_iter().partition(|it| it.finding.expected);
        let failed_calls = self.errors.values().map(|errors| errors.count).sum::<u64>();
        let of_calls = expected.iter().filter(|it| it.finding.result.is_some());
        totals.errors += failed_calls.saturating_sub(of_calls.map(|it| it.count).fold(0, u64::saturating_add));
        findings.found.extend(found);
        findings.expected.extend(expected);
        let unset_events = self.unset_user_events();
        self.unfinished_calls.sort_by_key(|found| (found.thread, found.finding.time_ns));
        let mut open = std::mem::take(&mut self.open_launches).into_sorted();
        findings.unchecked.extend(self.cut_short(open.len() as u64));
        open.retain(|(launch, _)| !self.progress.has_passed(launch));
        let has_several_queues = open.first().map(|it| it.0.queue) != open.last().map(|it| it.0.queue);
        let may_wait_for_each_other = has_several_queues && open.iter().any(|it| self.progress.tells_end(&it.0));
        // Nothing is known of the launches of a process that has exited.
        let has_chains = (self.has_open_opencl_wait || may_wait_for_each_other) && !process.ended_on_purpose();
        let Stuck { lines: mut chains, waiting } = if has_chains {
            EventChains::of(process, &self.progress, self.ended, self.may_have_crashed)
        } else {
            Stuck::default()
        };
        self.progress.note_waiting(waiting);
        for mut found in std::mem::take(&mut self.unfinished_calls) {
            let call = (found.thread.unwrap_or(0), found.finding.time_ns);
            found.finding.reasons.extend(chains.remove(&call).unwrap_or_default());
            found.finding.reasons.extend(unset_events.clone());
            findings.found.push(found);
        }
        for queue in open.chunk_by(|a, b| a.0.queue == b.0.queue) {
            findings.found.extend(self.open_launches_of(queue).into_iter().map(|it| Found::in_process(process, it, 1)));
        }
        let dropped = (dropped_calls > 0).then(|| {
            Gap::remark(format!(
                "the journal reached its size limit and lost its oldest {}",
                counted(dropped_calls, "call")
            ))
        });
        findings.gaps.extend(process.all_gaps().cloned().chain(dropped).map(|gap| (process.number, gap)));
        findings.coverage.extend(process.coverage.map(|coverage| (process.number, coverage)));
        findings.job.add(process, self.heard, dropped_calls > 0);
    }

    /// What the checks could not do for a process that was killed, or left by `_exit` or `exec`. It had no chance to say so.
    fn cut_short(&self, open_launches: u64) -> Vec<Gap> {
        let mut gaps = Vec::new();
        if self.process.exited || !self.ended {
            return gaps;
        }
        let how = if self.process.stopped.is_some() {
            "was ended by --on-finding"
        } else {
            "ended without its exit handlers"
        };
        let start = format!("process {} {how}", self.process.number);
        let checks = &self.process.settings_at(u64::MAX).check;
        if checks.contains(&Check::Leaks) {
            let remedy = "let it return from main or call exit, or accept this with --allow-gaps";
            gaps.push(Gap::new(format!("{start}, so its leaks were not looked for"), &[Concern::Leaks], remedy));
        }
        if self.process.unjudged > 0 {
            let message =
                format!("{start}, so the order of {} was not judged", counted(self.process.unjudged, "command"));
            let remedy = "let it return from main or call exit, or accept this with --allow-gaps";
            gaps.push(Gap::new(message, &[Concern::Order], remedy));
        }
        if open_launches > 0 && checks.iter().any(|&check| check != Check::Leaks) {
            let message = format!("{start}, so {} may not have been checked", counted(open_launches, "last launch"));
            gaps.push(Gap::new(message, Concern::MEMORY, "run again with --sync"));
        }
        gaps
    }

    /// The index's findings, and the journal's errors that the index lacks, as it does when the disk was full.
    fn reported(&self) -> Vec<Found> {
        let indexed = || self.process.findings.values().chain(&self.process.expected);
        let mut found: Vec<_> =
            indexed().map(|it| Found::in_process(self.process, it.finding.clone(), it.count)).collect();
        let mut positions = HashMap::<_, Vec<usize>>::new();
        for (position, counted) in indexed().enumerate() {
            let key = (counted.finding.function.as_deref(), counted.finding.result.as_deref());
            positions.entry(key).or_default().push(position);
        }
        for (&(function, ref result), errors) in &self.errors {
            match positions.get(&(Some(function), Some(result))).map(Vec::as_slice) {
                // After a crash the index's count lags behind.
                Some(&[only]) => found[only].count = found[only].count.max(errors.count),
                Some(_) => {}
                None => {
                    let message = format!("{function} failed with {result}");
                    let (function, result) = (Some(function.into()), Some(result.clone()));
                    let mut finding =
                        Finding { time_ns: errors.first_ns, message, function, result, ..Finding::default() };
                    if let Some(reason) = errors.routine {
                        finding.mark_expected(reason);
                    }
                    found.push(Found::in_process(self.process, finding, errors.count));
                }
            }
        }
        found.sort_by_key(|found| found.finding.time_ns);
        found
    }

    fn unset_user_events(&self) -> Option<String> {
        let unset = self.created_user_events.iter().filter(|event| !self.set_user_events.contains(event));
        let mut names: Vec<_> = unset.take(LISTED + 1).map(|event| self.process.object_title(*event)).collect();
        if let Some(more) = names.get_mut(LISTED) {
            *more = "and more".into();
        }
        (!names.is_empty()).then(|| format!("user events that nothing has set: {}", names.join(", ")))
    }

    fn holder(&self, launch: &Launched) -> Option<String> {
        let event = launch.held_by.filter(|event| !self.set_user_events.contains(event))?;
        Some(format!(
            "waits for user event {}, which no clSetUserEventStatus has set",
            self.process.object_title(event)
        ))
    }

    /// Where we know how far the queue had come, the launches behind that are only counted.
    fn open_launches_of(&self, queue: &[(Launched, u64)]) -> Vec<Finding> {
        let is_held = queue.iter().any(|(launch, _)| self.holder(launch).is_some());
        let last = self.progress.last_reached(&queue[0].0).filter(|_| !is_held);
        let reached = last.map_or(queue.len(), |last| queue.partition_point(|(launch, _)| launch.number <= last));
        let (suspects, behind) = queue.split_at(reached);
        let (single, rest) = suspects.split_at(if reached > LISTED + 1 { LISTED } else { reached });
        let mut found: Vec<_> =
            single.iter().map(|it| self.open_launch(it)).chain(self.further_launches(rest)).collect();
        if let Some(last) = found.last_mut().filter(|_| !behind.is_empty()) {
            last.reasons.push(format!("behind it in the queue: {}", counted(behind.len() as u64, "launch")));
        }
        found
    }

    fn open_launch(&self, &(launch, time_ns): &(Launched, u64)) -> Finding {
        let (number, kernel) = (launch.number, self.process.kernel_name(launch.kernel));
        let state = self.holder(&launch).unwrap_or_else(|| self.progress.state(&launch, self.ended).into());
        let labels = self.process.labels_of(launch.tag);
        Finding {
            kind: FindingKind::Unfinished,
            time_ns,
            labels: labels.to_labels(),
            message: format!("{} on {} {state}", labels.name(number, kernel), self.process.object_title(launch.queue)),
            reasons: self.progress.facts(&launch).lines().map(String::from).collect(),
            launch: Some(number),
            kernel: Some(kernel.into()),
            ..Finding::default()
        }
    }

    /// One finding for the rest of a long queue, which names the first launch that is held and the last few.
    fn further_launches(&self, launches: &[(Launched, u64)]) -> Option<Finding> {
        let first = launches.first()?;
        let (middle, last) = launches.split_at(launches.len().saturating_sub(LISTED));
        let held = middle.iter().find(|(launch, _)| self.holder(launch).is_some());
        let (count, queue) = (launches.len(), self.process.object_title(first.0.queue));
        Some(Finding {
            message: format!("{count} more launches on {queue} are not known to have finished; among them:"),
            reasons: held.into_iter().chain(last).map(|launch| self.open_launch(launch).message).collect(),
            ..self.open_launch(first)
        })
    }
}
