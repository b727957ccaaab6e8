//! The rows behind the list of calls and the timeline. When they outgrow their room, the start and the end stay, and
//! the failed calls in between.

use super::blobs::{Blob, Blobs};
use super::{LeftOut, Secrets, shorten};
use crate::run::{Call, Item, Process, Run, Scope};
use crate::timing::{Clock, Lanes, Links, Spot, Track, work_name};
use anyhow::Result;
use gputap_format::journal::{Note, Timed, Work};
use gputap_format::text::size;
use serde::Serialize;
use serde_json::{Value, json};
use std::collections::{HashMap, VecDeque};

const ROWS_IN_A_SHEET: usize = 8192;
/// Rows with long texts close a sheet sooner, so that no sheet outgrows the room.
const TEXT_IN_A_SHEET: usize = 1 << 19;
const LONGEST_TEXT: usize = 600;
/// However well it compresses, the browser has to hold it unpacked.
pub const MOST_COMPRESSION: u64 = 16;
/// How many failed calls are kept of each sheet that is left out.
const FAILURES_KEPT: usize = 16;

/// The order is that of `KINDS` in the page.
#[derive(Clone, Copy, Default, PartialEq)]
enum Kind {
    #[default]
    Call,
    Error,
    Unfinished,
    Launch,
    Mark,
    TimedKernel,
    TimedCopy,
    /// An arrow from its start on its track to its end on the track in its name.
    Wait,
}

#[derive(Default)]
struct Row {
    kind: Kind,
    process: u32,
    launch: u64,
    start_ns: u64,
    duration_ns: u64,
    /// Of a copy: the thread of its call, and a moment during that.
    thread: u32,
    enqueued_ns: u64,
    track: String,
    name: String,
    result: String,
    detail: String,
}

impl Row {
    fn is_call(&self) -> bool {
        matches!(self.kind, Kind::Call | Kind::Error | Kind::Unfinished)
    }
}

/// A text stands in its column once. Later cells hold its number among the column's texts.
#[derive(Serialize)]
#[serde(untagged)]
enum Cell<'a> {
    New(&'a str),
    Seen(usize),
}

/// Rows by column, which compresses better. Returns the blob and its unpacked size.
fn pack(rows: &[Row]) -> Result<(Blob, u64)> {
    fn texts(rows: &[Row], text: fn(&Row) -> &str) -> Vec<Cell<'_>> {
        let mut seen = HashMap::new();
        let cell = |text| {
            let next = seen.len();
            let number = *seen.entry(text).or_insert(next);
            if number == next { Cell::New(text) } else { Cell::Seen(number) }
        };
        rows.iter().map(text).map(cell).collect()
    }
    let numbers = |number: fn(&Row) -> u64| rows.iter().map(number).collect::<Vec<_>>();
    let step = |last: &mut i64, row: &Row| Some(row.start_ns as i64 - std::mem::replace(last, row.start_ns as i64));
    let columns = (
        [
            numbers(|r| r.kind as u64),
            numbers(|r| r.process.into()),
            numbers(|r| r.launch),
            numbers(|r| r.duration_ns),
            numbers(|r| r.thread.into()),
            numbers(|r| r.enqueued_ns),
        ],
        rows.iter().scan(0, step).collect::<Vec<_>>(),
        [texts(rows, |r| &r.track), texts(rows, |r| &r.name), texts(rows, |r| &r.result), texts(rows, |r| &r.detail)],
    );
    let json = serde_json::to_vec(&columns)?;
    Ok((Blob::of_bytes(&json)?, json.len() as u64))
}

struct Sheet {
    blob: Blob,
    cost: u64,
    rows: usize,
    calls: usize,
    /// What stays of it when it is left out.
    failures: Vec<Row>,
}

#[derive(Default)]
pub struct Events {
    room: u64,
    rows: Vec<Row>,
    text_bytes: usize,
    start: Vec<Sheet>,
    end: VecDeque<Sheet>,
    cost: u64,
    failures: Vec<Row>,
    calls_left_out: usize,
    /// Rows with a text that was cut.
    shortened: usize,
}

impl Events {
    pub fn new(room: u64) -> Self {
        Self { room, ..Self::default() }
    }

    fn push(&mut self, mut row: Row) -> Result<()> {
        let texts = [&mut row.track, &mut row.name, &mut row.detail];
        self.shortened += usize::from(texts.map(|text| shorten(text, LONGEST_TEXT)).contains(&true));
        self.text_bytes += row.name.len() + row.detail.len();
        self.rows.push(row);
        if self.rows.len() == ROWS_IN_A_SHEET || self.text_bytes > TEXT_IN_A_SHEET {
            self.close_sheet()
        } else {
            Ok(())
        }
    }

    fn close_sheet(&mut self) -> Result<()> {
        let (blob, unpacked) = pack(&self.rows)?;
        let cost = blob.bytes().max(unpacked / MOST_COMPRESSION);
        let (rows, calls) = (self.rows.len(), self.rows.iter().filter(|row| row.is_call()).count());
        let failures = self.rows.drain(..).filter(|row| matches!(row.kind, Kind::Error | Kind::Unfinished));
        let sheet = Sheet { blob, cost, rows, calls, failures: failures.take(FAILURES_KEPT).collect() };
        self.cost += cost;
        self.text_bytes = 0;
        if self.end.is_empty() && self.cost <= self.room / 3 {
            self.start.push(sheet);
        } else {
            self.end.push_back(sheet);
        }
        while self.cost > self.room && self.end.len() > 1 {
            let Some(mut oldest) = self.end.pop_front() else { break };
            oldest.failures.truncate((ROWS_IN_A_SHEET / 8).saturating_sub(self.failures.len()));
            self.cost -= oldest.cost;
            self.calls_left_out += oldest.calls - oldest.failures.len();
            self.failures.append(&mut oldest.failures);
        }
        Ok(())
    }

    /// Returns the number of rows, and that of sheets.
    pub fn finish(mut self, blobs: &mut Blobs, left_out: &mut LeftOut) -> Result<(usize, usize)> {
        self.close_sheet()?;
        let advice = "from the middle of the run, with their launches; gputap log has them, and so has a larger --size";
        left_out.count("calls", self.calls_left_out, "call", advice);
        left_out.count("texts", self.shortened, "end", "of very long names and argument lists; gputap log has them");
        let rows = self.start.iter().chain(&self.end).map(|sheet| sheet.rows).sum::<usize>() + self.failures.len();
        let start = self.start.into_iter().map(|sheet| sheet.blob);
        let sheets = start.chain([pack(&self.failures)?.0]).chain(self.end.into_iter().map(|sheet| sheet.blob));
        let added = sheets.enumerate().map(|(number, blob)| blobs.add(format!("sheet{number}"), blob));
        Ok((rows, added.count()))
    }
}

/// Turns one process's journal into rows.
pub struct Lister<'a> {
    events: &'a mut Events,
    process: &'a Process,
    secrets: &'a Secrets,
    clock: Clock,
    scope: &'a Scope,
    lanes: Lanes,
    links: Links<'a>,
    /// What stands before the name of each track.
    prefix: String,
}

impl<'a> Lister<'a> {
    pub fn new(
        events: &'a mut Events,
        run: &Run,
        process: &'a Process,
        scope: &'a Scope,
        secrets: &'a Secrets,
    ) -> Result<Self> {
        let prefix = match process.info.rank {
            _ if run.processes.len() == 1 => String::new(),
            Some(rank) => format!("process {} (rank {rank}) · ", process.number),
            None => format!("process {} · ", process.number),
        };
        let (clock, links) = (Clock::new(run, process), Links::new(process, scope)?);
        Ok(Self { events, process, secrets, clock, scope, lanes: Lanes::default(), links, prefix })
    }

    /// The races, as `links.js` reads them. They are no rows, since they must stay when the calls around them go.
    pub fn finish(self) -> Vec<Value> {
        let party = |(launch, spot): &(Option<u64>, Spot)| {
            let track = format!("{}{}", self.prefix, track_name(self.process, spot.track));
            let [start, end] = [spot.start_ns, spot.end_ns].map(|time_ns| self.clock.at(time_ns));
            json!({ "launch": launch, "track": track, "start": start, "end": end })
        };
        let races = self.links.into_races().into_iter().map(|race| {
            let parties: Vec<_> = race.parties.iter().map(party).collect();
            let process = self.process.number;
            json!({ "name": race.name(), "message": race.finding.message, "process": process, "parties": parties })
        });
        races.collect()
    }

    pub fn see(&mut self, item: &Item) -> Result<()> {
        match item {
            Item::Call(call) => self.call(call),
            Item::Note { note: Note::Timed(timed), .. } => self.device_work(timed),
            Item::Note { note: Note::Mark { time_ns, name }, thread } => {
                let mut row = self.row(Kind::Mark, &format!("thread {thread}"), name, *time_ns);
                self.secrets.mask(&mut row.name);
                self.events.push(row)
            }
            Item::Note { .. } => Ok(()),
        }
    }

    fn row(&self, kind: Kind, track: &str, name: &str, time_ns: u64) -> Row {
        let (process, track, start_ns) =
            (self.process.number, format!("{}{track}", self.prefix), self.clock.at(time_ns));
        Row { kind, process, track, start_ns, name: name.into(), ..Row::default() }
    }

    fn call(&mut self, call: &Call) -> Result<()> {
        let kind = match call.end_ns {
            None => Kind::Unfinished,
            Some(_) if call.is_error() => Kind::Error,
            Some(_) => Kind::Call,
        };
        let end_ns = call.end_ns.unwrap_or(call.start_ns);
        let mut detail = call.args(self.process).to_string();
        // The program's own text is in quotes. A launch, which is most calls, has only its kernel's name.
        if call.launches.is_empty() && detail.contains('"') {
            self.secrets.mask(&mut detail);
        }
        self.events.push(Row {
            duration_ns: end_ns.saturating_sub(call.start_ns),
            result: call.result().map_or_else(|| "never returned".into(), Into::into),
            detail,
            ..self.row(kind, &format!("thread {}", call.thread), &call.function.name, call.start_ns)
        })?;
        for launch in &call.launches {
            let (queue, kernel) = (self.process.object_title(launch.queue), self.process.kernel_name(launch.kernel));
            self.events.push(Row { launch: launch.number, ..self.row(Kind::Launch, &queue, kernel, end_ns) })?;
        }
        for wait in self.links.see(call) {
            let [from, to] = [wait.from.0, wait.to.0].map(|track| track_name(self.process, track));
            let row = self.row(Kind::Wait, &from, &format!("{}{to}", self.prefix), wait.from.1);
            self.events.push(Row { duration_ns: wait.to.1 - wait.from.1, ..row })?;
        }
        Ok(())
    }

    fn device_work(&mut self, timed: &Timed) -> Result<()> {
        let Some(bar) = Spot::of_bar(timed, self.process, self.scope, &mut self.lanes) else { return Ok(()) };
        let (kind, launch, detail) = match timed.work {
            Work::Kernel { launch, .. } => (Kind::TimedKernel, launch, String::new()),
            Work::Copy { bytes, .. } => (Kind::TimedCopy, 0, size(bytes)),
        };
        let mut row =
            self.row(kind, &track_name(self.process, bar.track), work_name(self.process, timed.work), bar.start_ns);
        if kind == Kind::TimedCopy {
            (row.thread, row.enqueued_ns) = (timed.thread, self.clock.at(timed.enqueued_ns));
        }
        self.events.push(Row { launch, duration_ns: timed.duration_ns, detail, ..row })
    }
}

fn track_name(process: &Process, track: Track) -> String {
    match track {
        Track::Thread(thread) => format!("thread {thread}"),
        Track::Queue(queue, None | Some(0)) => process.object_title(queue),
        Track::Queue(queue, Some(lane)) => format!("{} (lane {})", process.object_title(queue), lane + 1),
    }
}
