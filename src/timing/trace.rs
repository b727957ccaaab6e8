//! Writes a run in the Trace Event format, which Perfetto reads. Events stream out unsorted, as the format allows.

use super::races::Race;
use super::spots::{Spot, TICK_NS, Track};
use super::{Clock, Lanes, Links, work_name};
use crate::findings::json_fields;
use crate::ranges::Ranges;
use crate::run::{Call, Item, Process, Run, Scope};
use anyhow::Result;
use gputap_format::index::Tag;
use gputap_format::journal::{Name, Note, Timed, Work};
use serde_json::{Value, json};
use std::collections::{HashMap, HashSet};
use std::fmt;
use std::io::{self, Write};

/// Queues are shown as threads, numbered from here.
const FIRST_QUEUE_TRACK: u64 = 1_000_000;

/// Returns the number of events.
pub fn write_trace(run: &Run, scope: &Scope, out: &mut impl Write) -> Result<u64> {
    out.write_all(br#"{"displayTimeUnit":"ns","traceEvents":["#)?;
    let mut events = 0;
    for process in &run.processes {
        let mut trace = Trace {
            out,
            events: &mut events,
            process,
            scope,
            clock: Clock::new(run, process),
            timed: timed_launches(process)?,
            lanes: Lanes::default(),
            threads: HashSet::new(),
            queue_tracks: HashMap::new(),
            latest_ns: 0,
        };
        trace.write_process()?;
    }
    out.write_all(b"\n]}\n")?;
    Ok(events)
}

fn timed_launches(process: &Process) -> Result<Ranges> {
    let mut timed = Ranges::default();
    for item in process.journal()? {
        if let Item::Note { note: Note::Timed(Timed { work: Work::Kernel { launch, .. }, .. }), .. } = item {
            timed.insert(launch, launch);
        }
    }
    Ok(timed)
}

/// Nanoseconds as the format's microseconds, with no digit lost.
struct Micros(u64);

impl fmt::Display for Micros {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

/// Where an event stands: a track, and a time on the process's own clock.
#[derive(Clone, Copy)]
struct Place {
    track: u64,
    time_ns: u64,
}

struct Trace<'a, W> {
    out: &'a mut W,
    events: &'a mut u64,
    process: &'a Process,
    scope: &'a Scope,
    clock: Clock,
    timed: Ranges,
    lanes: Lanes,
    threads: HashSet<u32>,
    /// By queue and lane. The launches without a device time have no lane.
    queue_tracks: HashMap<(Name, Option<usize>), u64>,
    latest_ns: u64,
}

impl<W: Write> Trace<'_, W> {
    fn write_process(&mut self) -> Result<()> {
        let process = self.process;
        let program = process.info.command.first().and_then(|path| path.rsplit('/').next()).unwrap_or("program");
        self.name("process_name", 0, &format!("{program}: {}", process.title()))?;
        let journal = process.journal()?;
        if journal.dropped_calls > 0 {
            let args = json!({ "calls": journal.dropped_calls });
            self.instant("gap", "the journal lost its oldest calls", Place { track: 0, time_ns: 0 }, Some(args))?;
        }
        let mut links = Links::new(process, self.scope)?;
        for item in journal {
            match item {
                Item::Call(call) => {
                    self.call(&call)?;
                    for wait in links.see(&call) {
                        let (from, to) = (self.place(wait.from)?, self.place(wait.to)?);
                        self.arrow("wait", "wait", from, to)?;
                    }
                }
                Item::Note { note: Note::Timed(timed), .. } => self.device_work(timed)?,
                Item::Note { note: Note::Mark { time_ns, name }, thread } => {
                    let place = self.on_thread(thread, time_ns)?;
                    self.instant("mark", &name, place, None)?;
                }
                Item::Note { note: Note::Memory { time_ns, live, .. }, .. } => {
                    let (place, args) = (Place { track: 0, time_ns }, json!({ "bytes": live }));
                    self.event("C", "memory", "device memory", place, format_args!(""), Some(args))?;
                }
                Item::Note { .. } => {}
            }
        }
        for race in links.into_races() {
            self.race(&race)?;
        }
        for finding in process.findings.values().map(|counted| &counted.finding) {
            if !self.scope.includes_finding(process, finding) {
                continue;
            }
            let place = Place { track: 0, time_ns: finding.time_ns };
            self.instant("finding", &finding.message, place, Some(json_fields(finding)))?;
        }
        Ok(())
    }

    fn call(&mut self, call: &Call) -> io::Result<()> {
        let (function, start) = (call.function, call.start_ns);
        let launches: Vec<_> =
            call.launches.iter().filter(|it| self.scope.includes_launched(self.process, it)).collect();
        if call.repeats.is_some() || (launches.is_empty() && !self.scope.is_all()) {
            return Ok(());
        }
        let place = self.on_thread(call.thread, start)?;
        // Calls that never returned come last, and last until the last thing that is known.
        let end = call.end_ns.unwrap_or(self.latest_ns).max(start);
        let result = call.result();
        let category = match call.end_ns {
            None => "unfinished",
            Some(_) if call.is_error() => "error",
            Some(_) => "call",
        };
        // Every call's arguments would make the trace several times larger.
        let notable = category != "call" || !call.launches.is_empty() || call.copied_bytes.is_some();
        let args = notable.then(|| json!({ "result": result, "args": call.args(self.process) }));
        self.span(category, &function.name, place, end - start, args)?;
        if category != "call" {
            let label = result.as_deref().unwrap_or("never returned");
            self.instant(category, label, Place { time_ns: start.midpoint(end), ..place }, None)?;
        }
        let mut time_ns = end;
        for launch in launches {
            if !self.timed.contains(launch.number) {
                let tick = Place { track: self.queue_track(launch.queue, None)?, time_ns };
                let args = self.launch_args(launch.number, Some(launch.tag));
                self.span("launch", self.process.kernel_name(launch.kernel), tick, TICK_NS, Some(args))?;
                self.enqueue_arrow(Place { time_ns: start.midpoint(end), ..place }, tick, TICK_NS)?;
                time_ns = time_ns.saturating_add(TICK_NS);
            }
        }
        Ok(())
    }

    fn device_work(&mut self, timed: Timed) -> io::Result<()> {
        let Some(bar) = Spot::of_bar(&timed, self.process, self.scope, &mut self.lanes) else { return Ok(()) };
        let (category, args) = match timed.work {
            Work::Kernel { launch, .. } => ("kernel", self.launch_args(launch, self.process.tag_of(launch))),
            Work::Copy { bytes, .. } => ("copy", json!({ "bytes": bytes })),
        };
        let place = self.place((bar.track, bar.start_ns))?;
        self.span(category, work_name(self.process, timed.work), place, timed.duration_ns, Some(args))?;
        let call = self.on_thread(timed.thread, timed.enqueued_ns)?;
        self.enqueue_arrow(call, place, timed.duration_ns)
    }

    fn race(&mut self, race: &Race) -> io::Result<()> {
        let mut places = Vec::new();
        for (_, party) in &race.parties {
            let place = self.place((party.track, party.middle_ns()))?;
            self.instant("race", race.name(), place, Some(json_fields(race.finding)))?;
            places.push(place);
        }
        if let [from, to] = places[..] { self.arrow("race", race.name(), from, to) } else { Ok(()) }
    }

    fn launch_args(&self, launch: u64, tag: Option<Tag>) -> Value {
        let mut args = json!(tag.map(|tag| self.process.labels_of(tag)).unwrap_or_default());
        args["launch"] = launch.into();
        args
    }

    fn place(&mut self, (track, time_ns): (Track, u64)) -> io::Result<Place> {
        match track {
            Track::Thread(thread) => self.on_thread(thread, time_ns),
            Track::Queue(queue, lane) => Ok(Place { track: self.queue_track(queue, lane)?, time_ns }),
        }
    }

    fn on_thread(&mut self, thread: u32, time_ns: u64) -> io::Result<Place> {
        if self.threads.insert(thread) {
            self.name("thread_name", thread.into(), &format!("thread {thread}"))?;
        }
        Ok(Place { track: thread.into(), time_ns })
    }

    fn queue_track(&mut self, queue: Name, lane: Option<usize>) -> io::Result<u64> {
        let next = FIRST_QUEUE_TRACK + self.queue_tracks.len() as u64;
        let track = *self.queue_tracks.entry((queue, lane)).or_insert(next);
        if track == next {
            let queue = self.process.object_title(queue);
            let name = match lane {
                None => format!("{queue} (launches, not timed)"),
                Some(0) => queue,
                Some(lane) => format!("{queue} (lane {})", lane + 1),
            };
            self.name("thread_name", track, &name)?;
        }
        Ok(track)
    }

    fn span(&mut self, category: &str, name: &str, at: Place, length_ns: u64, args: Option<Value>) -> io::Result<()> {
        self.latest_ns = self.latest_ns.max(at.time_ns.saturating_add(length_ns));
        self.event("X", category, name, at, format_args!(r#","dur":{}"#, Micros(length_ns)), args)
    }

    /// On track 0 it belongs to the whole process.
    fn instant(&mut self, category: &str, name: &str, at: Place, args: Option<Value>) -> io::Result<()> {
        let scope = if at.track == 0 { 'p' } else { 't' };
        self.event("i", category, name, at, format_args!(r#","s":"{scope}""#), args)
    }

    fn enqueue_arrow(&mut self, call: Place, work: Place, length_ns: u64) -> io::Result<()> {
        let inside = Place { time_ns: work.time_ns.saturating_add(length_ns.min(TICK_NS) / 2), ..work };
        self.arrow("enqueue", "enqueue", call, inside)
    }

    /// Each end binds to the span around it.
    fn arrow(&mut self, category: &str, name: &str, from: Place, to: Place) -> io::Result<()> {
        let id = *self.events;
        self.event("s", category, name, from, format_args!(r#","id":{id}"#), None)?;
        self.event("f", category, name, to, format_args!(r#","id":{id},"bp":"e""#), None)
    }

    fn name(&mut self, what: &str, track: u64, name: &str) -> io::Result<()> {
        let place = Place { track, time_ns: 0 };
        self.event("M", "__metadata", what, place, format_args!(""), Some(json!({ "name": name })))
    }

    fn event(
        &mut self,
        phase: &str,
        category: &str,
        name: &str,
        at: Place,
        more: fmt::Arguments,
        args: Option<Value>,
    ) -> io::Result<()> {
        let separator = if *self.events == 0 { "\n" } else { ",\n" };
        *self.events += 1;
        let (pid, tid, time) = (self.process.number, at.track, Micros(self.clock.at(at.time_ns)));
        let out = &mut *self.out;
        write!(
            out,
            r#"{separator}{{"ph":"{phase}","cat":"{category}","pid":{pid},"tid":{tid},"ts":{time}{more},"name":"#
        )?;
        serde_json::to_writer(&mut *out, name)?;
        if let Some(args) = args {
            write!(out, r#","args":{args}"#)?;
        }
        out.write_all(b"}")
    }
}
