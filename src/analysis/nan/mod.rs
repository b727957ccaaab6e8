//! Finds the first NaN of a run, where it came from and where it went.

mod account;
mod checked;
mod hunter;
mod text;
mod untyped;
mod view;

use super::{Place, Role, Scope, Tally, Typing};
use crate::data::{Element, Integrity, Progress, Shape};
use crate::run::{LaunchLabels, Process, Run};
use crate::verdict::Verdict;
use anyhow::Result;
use gputap_format::index::{Concern, Gap, When};
use hunter::Hunter;
use serde::Serialize;

#[derive(Default, clap::Args)]
pub struct Options {
    /// Count infinities too
    #[arg(long)]
    pub inf: bool,
    #[command(flatten)]
    pub typing: Typing,
    #[command(flatten)]
    pub scope: Scope,
}

#[derive(Default)]
pub struct Hunt {
    /// The first of each process that has one, earliest first.
    pub hits: Vec<Hit>,
    pub tally: Tally,
    /// The buffers whose only NaNs were there before the memory was put to its use.
    pub stale: u64,
    /// What keeps the verdict from being clean.
    pub missed: Vec<Gap>,
    /// How many launches in scope have dumps, and for how many the answer rests on `--check nan`.
    dumped: u64,
    checked: u64,
    /// What that check found without naming an element, and what it found outside the scope.
    unplaced: Vec<String>,
    left_out: Vec<String>,
    with_inf: bool,
}

impl Hunt {
    pub fn is_found(&self) -> bool {
        !self.hits.is_empty() || !self.unplaced.is_empty()
    }

    pub fn verdict(&self) -> Verdict {
        Verdict::of(self.is_found(), &self.missed)
    }

    pub fn answer(&self) -> Answer<'_> {
        let nothing = First::Nothing(Nothing::default());
        let Self { tally, stale, checked, missed, .. } = self;
        Answer {
            verdict: self.verdict(),
            found: self.is_found(),
            first: self.hits.first().map_or(nothing, First::Hit),
            tally,
            stale: *stale,
            checked: *checked,
            missed,
            others: self.hits.get(1..).unwrap_or_default(),
        }
    }
}

/// A hunt as `--json` prints it.
#[derive(Serialize)]
pub struct Answer<'a> {
    verdict: Verdict,
    found: bool,
    #[serde(flatten)]
    first: First<'a>,
    #[serde(flatten)]
    tally: &'a Tally,
    stale: u64,
    checked: u64,
    missed: &'a [Gap],
    others: &'a [Hit],
}

#[derive(Serialize)]
#[serde(untagged)]
enum First<'a> {
    Hit(&'a Hit),
    Nothing(Nothing),
}

/// These are null without a hit.
#[derive(Default, Serialize)]
struct Nothing {
    launch: (),
    kernel: (),
    #[serde(flatten)]
    labels: LaunchLabels,
    arg: (),
    shape: (),
    role: (),
    tensor: (),
    element: (),
    index: (),
    origin: (),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Born,
    Inherited,
    #[default]
    Unknown,
}

impl Origin {
    fn name(self) -> &'static str {
        match self {
            Self::Born => "born",
            Self::Inherited => "inherited",
            Self::Unknown => "unknown",
        }
    }
}

#[derive(Default, Serialize)]
pub struct Hit {
    pub process: u32,
    pub rank: Option<u32>,
    pub launch: u64,
    pub kernel: String,
    #[serde(flatten)]
    pub labels: LaunchLabels,
    #[serde(flatten)]
    pub place: Place,
    pub element: u64,
    /// The element's, in a tensor.
    pub index: Option<Vec<u64>>,
    pub origin: Origin,
    /// `None` where only the check at run time saw it.
    #[serde(flatten)]
    pub seen: Option<Seen>,
    /// The buffers that held some beforehand.
    pub inherited_from: Vec<Carrier>,
    /// The buffers whose earlier contents are not known.
    pub unknown_before: Vec<Place>,
    pub inputs: Vec<Input>,
    pub scalars: Vec<(String, String)>,
    #[serde(skip)]
    scalar_lines: Vec<String>,
    pub spread: Vec<Spread>,
    /// The origin is what the check at run time saw, not what dumps show.
    #[serde(skip)]
    is_origin_checked: bool,
    #[serde(skip)]
    unix_ns: u64,
}

/// The dump that holds it.
#[derive(Serialize)]
pub struct Seen {
    pub when: When,
    #[serde(skip)]
    pub role: Role,
    #[serde(flatten)]
    pub shape: Shape,
    pub x: Option<u64>,
    pub y: Option<u64>,
    /// In an array of structs, the field that holds it.
    pub field: Option<String>,
    #[serde(rename = "type")]
    pub element_type: String,
    pub guessed: bool,
    pub exact: bool,
    pub after_graph: bool,
    /// Nothing had written the buffer, no dump shows what it held, and the element is past the launch's last thread.
    pub may_be_unwritten: bool,
    pub count: u64,
    pub elements: u64,
    pub value: Element,
}

#[derive(Serialize)]
pub struct Carrier {
    #[serde(flatten)]
    pub place: Place,
    pub count: u64,
    pub element: u64,
    /// The element's, in a tensor.
    pub index: Option<Vec<u64>>,
    /// They are not leftovers, which the kernel may never read.
    pub certain: bool,
    /// What last wrote it: a launch, or a call such as an upload.
    pub launch: Option<u64>,
    pub kernel: Option<String>,
    #[serde(flatten)]
    pub labels: LaunchLabels,
    pub function: Option<String>,
}

/// A buffer's value at the NaN's element.
#[derive(Serialize)]
pub struct Input {
    #[serde(flatten)]
    pub place: Place,
    /// `after` where the value from before the launch is not known.
    pub when: When,
    pub field: Option<String>,
    pub value: Element,
}

#[derive(Serialize)]
pub struct Spread {
    pub launch: u64,
    pub kernel: String,
    #[serde(flatten)]
    pub labels: LaunchLabels,
    #[serde(flatten)]
    pub place: Place,
    pub count: u64,
    pub elements: u64,
}

pub fn hunt(run: &Run, options: &Options) -> Result<Hunt> {
    let bytes = run.processes.iter().map(|process| process.launches.dumped_bytes()).fold(0, u64::saturating_add);
    let _progress = Progress::start("searching", bytes);
    let (mut hunt, integrity) = (Hunt { with_inf: options.inf, ..Hunt::default() }, Integrity::of(run));
    for process in &run.processes {
        Hunter::new(run, process, options, &integrity).search(&mut hunt)?;
    }
    hunt.hits.sort_by_key(|hit| hit.unix_ns);
    let of_the_run = run.missed(match (hunt.dumped, hunt.checked) {
        (_, 0) => &[Concern::Buffers],
        (0, _) => &[Concern::Values],
        _ => &[Concern::Buffers, Concern::Values],
    });
    hunt.missed = [of_the_run, hunt.tally.gaps(), hunt.missed].concat();
    if hunt.missed.is_empty() && hunt.dumped == 0 && hunt.checked == 0 {
        hunt.missed.push(nothing_to_examine(run, &options.scope));
    }
    Ok(hunt)
}

fn nothing_to_examine(run: &Run, scope: &Scope) -> Gap {
    let remedy = "record with `gputap run --check nan -- PROGRAM`, or with --dump '*' for the values";
    let narrowed = run.narrowed_checks().map(|line| format!(": {line}")).unwrap_or_default();
    let message = format!("no launch of the run was dumped or checked for this{narrowed}");
    scope.why_empty(run).unwrap_or_else(|| Gap::new(message, &[Concern::Values], remedy))
}

/// The wall clock's reading at a time of this process.
fn unix_ns(process: &Process, time_ns: u64) -> u64 {
    process.info.started_unix_ns.saturating_add(time_ns.saturating_sub(process.info.started_ns))
}
