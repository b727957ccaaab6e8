//! `gputap log`: the recorded calls.

use crate::analysis::Scalar;
use crate::output::{json_line, say, stdout};
use crate::run::{Call, Item, LaunchLabels, Process, RunArgs, Scope};
use anyhow::Result;
use gputap_format::index::Api;
use gputap_format::index::Finding;
use gputap_format::journal::Fields;
use gputap_format::journal::Note;
use gputap_format::line::{self, Outcome};
use gputap_format::settings::{Globs, Ranges};
use gputap_format::text::{counted, printable};
use serde::Serialize;
use std::borrow::Cow;
use std::collections::{BTreeMap, VecDeque};
use std::io::Write;
use std::process::ExitCode;

/// Print the recorded calls, in the order in which they returned
///
/// --launches, --kernels, --steps and --modules keep only the calls that made such launches.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    run: RunArgs,
    /// Only these functions; ! excludes
    #[arg(long, value_name = "GLOBS", value_parser = Globs::parse)]
    filter: Option<Globs>,
    /// Only calls that failed or never returned
    #[arg(long)]
    errors: bool,
    #[command(flatten)]
    scope: Scope,
    /// Only these threads, counted from 1 in order of their first call
    #[arg(long, value_name = "RANGES", value_parser = Ranges::parse)]
    thread: Option<Ranges>,
    /// Only the last N of the chosen calls of each process
    #[arg(long, value_name = "N")]
    tail: Option<usize>,
    /// Start each line with the time since the process's first call, the call's duration and its thread
    #[arg(long)]
    times: bool,
    /// Leave the arguments out of the text
    #[arg(long)]
    no_args: bool,
    /// One JSON object a line
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let run = args.run.open()?;
    let (mut out, mut is_empty) = (stdout(), true);
    for process in &run.processes {
        if run.processes.len() > 1 && !args.json {
            writeln!(out, "[gputap] {}: {}", process.title(), printable(&process.info.command.join(" ")))?;
        }
        let mut journal = process.journal()?.with_each_repeat();
        out.flush()?;
        if journal.dropped_calls > 0 {
            let (number, calls) = (process.number, counted(journal.dropped_calls, "call"));
            say(&format!("process {number} dropped its oldest {calls} at the journal's limit (--journal-limit)"));
        }
        let mut printer = Printer::new(&args, process);
        let chosen = journal.by_ref().filter(|item| args.selects(process, item));
        let mut chosen = chosen.inspect(|item| is_empty &= !matches!(item, Item::Call(_)));
        match args.tail {
            Some(count) => last(chosen, count).into_iter().try_for_each(|item| printer.print(&mut out, item))?,
            None => chosen.try_for_each(|item| printer.print(&mut out, item))?,
        }
        out.flush()?;
    }
    run.say_gaps();
    args.scope.say_what_is_missed(&run, is_empty);
    for line in args.filter.iter().flat_map(|globs| run.unmatched_functions(globs)) {
        say(&printable(&line));
    }
    Ok(ExitCode::SUCCESS)
}

fn last<T>(items: impl Iterator<Item = T>, count: usize) -> VecDeque<T> {
    items.fold(VecDeque::new(), |mut kept, item| {
        kept.push_back(item);
        if kept.len() > count {
            kept.pop_front();
        }
        kept
    })
}

impl Args {
    fn selects(&self, process: &Process, item: &Item) -> bool {
        let on_thread = |thread: u32| self.thread.as_ref().is_none_or(|ranges| ranges.contains(thread.into()));
        match item {
            Item::Call(call) => {
                let is_in_scope = |launch| self.scope.includes_launched(process, launch);
                on_thread(call.thread)
                    && (!self.errors || call.is_error() || call.outcome == Outcome::NeverReturned)
                    && self.filter.as_ref().is_none_or(|globs| globs.matches(&[&call.function.name]))
                    && (self.scope.is_all() || call.launches.iter().any(is_in_scope))
            }
            Item::Note { thread, note: Note::Mark { .. } } => {
                !self.json && !self.errors && self.tail.is_none() && on_thread(*thread)
            }
            Item::Note { .. } => false,
        }
    }
}

/// A call as `--json` prints it.
#[derive(Serialize)]
struct CallRow<'a> {
    process: u32,
    rank: Option<u32>,
    thread: u32,
    api: Api,
    function: &'a str,
    args: Fields,
    result: Option<Cow<'static, str>>,
    error: bool,
    start_ns: u64,
    duration_ns: Option<u64>,
    launches: Vec<LaunchRow<'a>>,
}

#[derive(Serialize)]
struct LaunchRow<'a> {
    launch: u64,
    kernel: &'a str,
    queue: String,
    #[serde(flatten)]
    labels: LaunchLabels,
    /// Null unless the launch was dumped, hashed or measured.
    global_size: Option<Vec<u64>>,
    local_size: Option<Vec<u64>>,
    scalars: Option<Vec<Scalar>>,
}

struct Printer<'a> {
    args: &'a Args,
    process: &'a Process,
    /// The findings about failed calls, by their time.
    explanations: BTreeMap<u64, &'a Finding>,
}

impl<'a> Printer<'a> {
    fn new(args: &'a Args, process: &'a Process) -> Self {
        let findings = process.findings.values().chain(&process.expected).map(|counted| &counted.finding);
        let explanations = findings.filter(|finding| finding.result.is_some()).map(|found| (found.time_ns, found));
        Self { args, process, explanations: explanations.collect() }
    }

    fn print(&mut self, out: &mut impl Write, item: Item) -> std::io::Result<()> {
        match item {
            Item::Call(call) if self.args.json => json_line(out, &self.json(&call)),
            Item::Call(call) => out.write_all(self.text(&call).as_bytes()),
            Item::Note { thread, note: Note::Mark { time_ns, name } } => {
                writeln!(out, "{}[gputap] mark {}", self.times(time_ns, None, thread), printable(&name))
            }
            Item::Note { .. } => Ok(()),
        }
    }

    fn json<'c>(&'c self, call: &'c Call) -> CallRow<'c> {
        let Self { process, .. } = self;
        let launches = call.launches.iter().map(|launch| {
            let info = process.launches.info(launch.number);
            let scalars = info.as_ref().map(Scalar::all_of);
            let (global_size, local_size) = info.map(|info| (info.global, info.local)).unzip();
            LaunchRow {
                launch: launch.number,
                kernel: process.kernel_name(launch.kernel),
                queue: launch.queue.to_string(),
                labels: process.labels_of(launch.tag),
                global_size,
                local_size,
                scalars,
            }
        });
        CallRow {
            process: process.number,
            rank: process.info.rank,
            thread: call.thread,
            api: call.function.api,
            function: &call.function.name,
            args: call.args(process),
            result: call.result(),
            error: call.is_error(),
            start_ns: call.start_ns.saturating_sub(process.info.started_ns),
            duration_ns: call.duration_ns(),
            launches: launches.collect(),
        }
    }

    fn text(&mut self, call: &Call) -> String {
        let mut text = self.times(call.start_ns, call.duration_ns(), call.thread);
        let (function, fields) = (call.function, (!self.args.no_args).then(|| call.args(self.process)));
        line::write_call(&mut text, function.api, &printable(&function.name), fields.as_ref(), call.outcome);
        for launch in call.launches.iter().filter(|launch| self.args.scope.includes_launched(self.process, launch)) {
            let labels = self.process.labels_of(launch.tag);
            if !labels.terms().is_empty() {
                text += &format!("    {}\n", labels.title(launch.number, self.process.kernel_name(launch.kernel)));
            }
        }
        text.extend(self.explanation(call).map(Finding::details));
        text
    }

    /// Repeats of an error are only counted, so just the first call has one.
    fn explanation(&mut self, call: &Call) -> Option<&'a Finding> {
        let during = call.start_ns..=call.end_ns.filter(|&end| call.is_error() && end >= call.start_ns)?;
        let about_it = |finding: &Finding| finding.function.as_ref() == Some(&call.function.name);
        let time = *self.explanations.range(during).find(|entry| about_it(entry.1))?.0;
        self.explanations.remove(&time)
    }

    fn times(&self, time_ns: u64, duration_ns: Option<u64>, thread: u32) -> String {
        if !self.args.times {
            return String::new();
        }
        let seconds = time_ns.saturating_sub(self.process.info.started_ns) as f64 / 1e9;
        let duration = duration_ns.map_or_else(String::new, |ns| format!("{:.1} us", ns as f64 / 1e3));
        format!("{seconds:11.6} s {duration:>13}  thread {thread}  ")
    }
}
