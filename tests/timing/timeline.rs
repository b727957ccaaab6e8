//! The trace, read by the rules of the Trace Event format.

use crate::support::written::{Written, queue};
use crate::support::{Finish, Scratch};
use gputap_format::index::Process;
use serde_json::Value;

pub struct Trace(Vec<Value>);

fn ns(event: &Value, field: &str) -> u64 {
    (event[field].as_f64().unwrap() * 1000.0).round() as u64
}

/// A launch's number, `copy` for a copy's bar, or a call's function.
fn title(span: &Value) -> String {
    match span["cat"].as_str().unwrap() {
        "kernel" | "launch" => span["args"]["launch"].to_string(),
        "copy" => "copy".into(),
        _ => span["name"].as_str().unwrap().into(),
    }
}

impl Trace {
    pub fn of(scratch: &Scratch) -> Self {
        Self::with(scratch, &[])
    }

    pub fn with(scratch: &Scratch, flags: &[&str]) -> Self {
        scratch.gputap(&["timeline", "r", "-o", "trace.json"]).args(flags).succeeds();
        let mut trace: Value = serde_json::from_slice(&std::fs::read(scratch.join("trace.json")).unwrap()).unwrap();
        Self(serde_json::from_value(trace["traceEvents"].take()).unwrap())
    }

    fn all(&self, phase: &str) -> impl Iterator<Item = &Value> {
        self.0.iter().filter(move |event| event["ph"] == phase)
    }

    fn on_track_of<'a>(&'a self, phase: &'a str, event: &'a Value) -> impl Iterator<Item = &'a Value> {
        self.all(phase).filter(|other| other["pid"] == event["pid"] && other["tid"] == event["tid"])
    }

    fn span(&self, name: &str) -> &Value {
        self.all("X").find(|span| span["name"] == name).unwrap()
    }

    fn track<'a>(&'a self, event: &'a Value) -> &'a str {
        self.on_track_of("M", event).next().unwrap()["args"]["name"].as_str().unwrap()
    }

    pub fn launches_by_start(&self) -> Vec<u64> {
        let mut kernels: Vec<_> = self.all("X").filter(|span| span["cat"] == "kernel").collect();
        kernels.sort_by_key(|span| ns(span, "ts"));
        kernels.iter().map(|span| span["args"]["launch"].as_u64().unwrap()).collect()
    }

    /// The bytes and nanoseconds of each copy by this function.
    pub fn copies(&self, function: &str) -> Vec<[u64; 2]> {
        let copies = self.all("X").filter(|span| span["cat"] == "copy" && span["name"] == function);
        copies.map(|span| [span["args"]["bytes"].as_u64().unwrap(), ns(span, "dur")]).collect()
    }

    fn around<'a>(&'a self, event: &'a Value) -> &'a Value {
        let inside = |span: &&Value| (ns(span, "ts")..ns(span, "ts") + ns(span, "dur")).contains(&ns(event, "ts"));
        self.on_track_of("X", event).find(inside).unwrap_or_else(|| panic!("no span around {event}"))
    }

    /// The spans that each arrow of this category joins. None may point back in time.
    fn joined(&self, category: &str) -> Vec<[&Value; 2]> {
        let arrow = |start| {
            let ends: Vec<_> =
                self.all("f").filter(|end| end["id"] == Value::get(start, "id").unwrap().clone()).collect();
            assert!(ends.len() == 1 && ns(start, "ts") <= ns(ends[0], "ts"), "{start} {ends:?}");
            [self.around(start), self.around(ends[0])]
        };
        self.all("s").filter(|start| start["cat"] == category).map(arrow).collect()
    }

    /// The names of each call and the work that it enqueued.
    pub fn arrows(&self) -> Vec<[&str; 2]> {
        let names = self.joined("enqueue").into_iter().map(|ends| ends.map(|end| end["name"].as_str().unwrap()));
        let mut arrows: Vec<_> = names.collect();
        arrows.sort();
        arrows
    }

    /// The arrows of this category, sorted: `1 > 2` joins two launches.
    pub fn links(&self, category: &str) -> Vec<String> {
        let mut links: Vec<_> = self.joined(category).into_iter().map(|ends| ends.map(title).join(" > ")).collect();
        links.sort();
        links
    }

    /// Each marker of a race: the span that it is on, its name and its message.
    pub fn race_marks(&self) -> Vec<[String; 3]> {
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let marks = self.all("i").filter(|mark| mark["cat"] == "race");
        let mut marks: Vec<_> =
            marks.map(|mark| [title(self.around(mark)), text(&mark["name"]), text(&mark["args"]["message"])]).collect();
        marks.sort();
        marks
    }
}

#[test]
fn arrows_join_calls_to_their_work_and_overlaps_get_a_lane() {
    let scratch = Scratch::new();
    let mut process = Written::new(&scratch.join("r"));
    process.timed_launch("a\"\n", queue(1), 1234);
    process.thread = 2;
    process.timed_launch("b", queue(1), 10);
    process.launch("c", queue(2), None);
    process.timed_copy("clEnqueueReadBuffer", 64, 10);
    process.exit();
    let (trace, launch, read) = (Trace::of(&scratch), "clEnqueueNDRangeKernel", "clEnqueueReadBuffer");
    assert_eq!(trace.arrows(), [[launch, "a\"\n"], [launch, "b"], [launch, "c"], [read, read]]);
    let tracks = ["a\"\n", "b", "c", launch].map(|name| trace.track(trace.span(name)));
    assert_eq!(tracks, ["queue1", "queue1 (lane 2)", "queue2 (launches, not timed)", "thread 1"]);
    assert_eq!(["ts", "dur"].map(|field| ns(trace.span("a\"\n"), field)), [100, 1234]);
}

#[test]
fn errors_are_marked_and_an_open_call_lasts_to_the_end() {
    let scratch = Scratch::new();
    let mut process = Written::new(&scratch.join("r"));
    process.enter("clFinish");
    process.thread = 2;
    process.call("clFlush", 700, -36);
    drop(process);
    let trace = Trace::of(&scratch);
    assert_eq!(ns(trace.span("clFinish"), "dur"), 700);
    let marks: Vec<_> = trace.all("i").map(|mark| (mark["name"].as_str().unwrap(), trace.track(mark))).collect();
    assert_eq!(marks, [("CL_INVALID_COMMAND_QUEUE", "thread 2"), ("never returned", "thread 1")]);
}

#[test]
fn hosts_with_different_uptimes_share_one_axis() {
    let scratch = Scratch::new();
    for (rank, started_ns, function) in [(0, 1 << 50, "clFlush"), (1, 77, "clFinish")] {
        let started_unix_ns = 1_700_000_000_000_000_000 + 5000 * u64::from(rank);
        let info = Process { rank: Some(rank), started_ns, started_unix_ns, ..Process::default() };
        Written::with(&scratch.join("r"), info).call(function, 10, 0);
    }
    let trace = Trace::of(&scratch);
    assert_eq!(["clFlush", "clFinish"].map(|name| ns(trace.span(name), "ts")), [0, 5000]);
    assert_ne!(trace.span("clFlush")["pid"], trace.span("clFinish")["pid"]);
}

#[test]
fn a_file_that_cannot_be_written_is_named() {
    let scratch = Scratch::new();
    Written::new(&scratch.join("r")).exit();
    scratch.gputap(&["timeline", "r", "-o", "missing/trace.json"]).exits(2).says("cannot write missing/trace.json");
}
