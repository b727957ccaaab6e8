//! Follows a run's NaNs back to their cause.

mod account;
mod checked;
mod dumped;
mod flows;
mod hit;
mod hunter;
mod kept;
mod ranks;
mod text;
mod untyped;
mod view;

pub use hit::Hit;

use super::{Scope, Tally, Typing};
use crate::data::{Integrity, Progress};
use crate::document::Line;
use crate::run::{LaunchLabels, Run};
use crate::verdict::Verdict;
use anyhow::Result;
use gputap_format::chains::{Bad, Birth, Chain, Fate, Link, ReadBack, Reason};
use gputap_format::index::{Concern, Gap};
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
    /// The first of the main chain, and then of each other process's.
    pub hits: Vec<Hit>,
    /// The main one first, if there are any hits; and how many births the run does not list.
    chains: Vec<Found>,
    omitted: u64,
    /// Some dump holds a NaN that no launch made or passed on.
    only_held: bool,
    pub tally: Tally,
    /// The buffers whose only NaNs were there before the memory was put to its use.
    pub stale: u64,
    /// What keeps the verdict from being clean.
    pub missed: Vec<Gap>,
    /// How many launches in scope have dumps, and for how many the answer rests on `--check nan`.
    dumped: u64,
    checked: u64,
    /// What that check found without naming an element, and what it found outside the scope.
    unplaced: Vec<Line>,
    left_out: Vec<Line>,
    /// How many of its findings a loss scaler handled.
    handled: u64,
    with_inf: bool,
}

/// A chain of one process.
pub struct Found {
    process: u32,
    rank: Option<u32>,
    chain: Chain,
    /// It is the check's, and not from dumps.
    is_checked: bool,
    unix_ns: u64,
}

/// A link as `--json` prints it.
#[derive(Serialize)]
struct Row<'a> {
    process: u32,
    rank: Option<u32>,
    #[serde(flatten)]
    link: &'a Link,
    fate: Fate,
    reason: Option<Reason>,
}

impl Found {
    fn row<'a>(&self, link: &'a Link, reason: Option<Reason>) -> Row<'a> {
        Row { process: self.process, rank: self.rank, link, fate: self.chain.fate, reason }
    }

    fn birth_row<'a>(&self, birth: &'a Birth) -> Row<'a> {
        self.row(&birth.link, birth.why.reason)
    }

    fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        let births = self.chain.cause.iter().chain([&self.chain.birth]).map(|birth| self.birth_row(birth));
        births.chain(self.chain.spread.iter().map(|link| self.row(link, None)))
    }

    /// Whether it is neither the main chain's cause, nor what a collective has made of that chain.
    fn is_apart_from(&self, main: &Self) -> bool {
        let cause = main.chain.cause.as_ref().map(|cause| (cause.link.kind, cause.link.launch));
        match self.process == main.process {
            true => cause != Some((self.chain.birth.link.kind, self.chain.birth.link.launch)),
            false => ranks::brought_by(&self.chain).is_none(),
        }
    }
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
        let chains = if self.hits.is_empty() { &[][..] } else { &self.chains };
        let main = chains.first();
        let others = chains.iter().skip(1).filter(|other| main.is_some_and(|main| other.is_apart_from(main)));
        Answer {
            fate: main.map(|main| main.chain.fate),
            cause: main.and_then(|main| Some(main.birth_row(main.chain.cause.as_ref()?))),
            chain: main.into_iter().flat_map(Found::rows).collect(),
            omitted_links: main.map_or(0, |main| main.chain.omitted),
            read_back: main.and_then(|main| main.chain.read_back.as_ref()),
            other_chains: others.filter_map(|other| other.rows().next()).collect(),
            omitted_chains: self.omitted,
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
    fate: Option<Fate>,
    cause: Option<Row<'a>>,
    chain: Vec<Row<'a>>,
    omitted_links: u64,
    read_back: Option<&'a ReadBack>,
    other_chains: Vec<Row<'a>>,
    omitted_chains: u64,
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
    rank: (),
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

pub fn hunt(run: &Run, options: &Options) -> Result<Hunt> {
    let bytes = run.processes.iter().map(|process| process.launches.dumped_bytes()).fold(0, u64::saturating_add);
    let _progress = Progress::start("searching", bytes);
    let (mut hunt, integrity) = (Hunt { with_inf: options.inf, ..Hunt::default() }, Integrity::of(run));
    let hunters = run.processes.iter().map(|process| Hunter::new(run, process, options, &integrity));
    let hunters = hunters.collect::<Result<Vec<_>>>()?;
    for hunter in &hunters {
        hunter.search(&mut hunt)?;
    }
    let kinds: &[_] = if options.inf { &[Bad::Nan, Bad::Inf] } else { &[Bad::Nan] };
    ranks::choose_main(&mut hunt.chains, kinds);
    for found in hunt.chains.iter_mut().filter(|found| kinds.contains(&found.chain.birth.link.kind)) {
        if let Some(hunter) = hunters.iter().find(|hunter| hunter.process.number == found.process)
            && hunt.hits.iter().all(|hit| hit.process != found.process)
        {
            hunt.hits.push(hunter.hit(&mut found.chain, found.is_checked)?);
        }
    }
    let of_the_run = run.missed(match (hunt.dumped, hunt.checked) {
        (_, 0) => &[Concern::Buffers],
        (0, _) => &[Concern::Values],
        _ => &[Concern::Buffers, Concern::Values],
    });
    hunt.missed = [of_the_run, hunt.tally.gaps(), hunt.missed].concat();
    if hunt.missed.is_empty() && hunt.dumped == 0 && hunt.checked == 0 {
        hunt.missed.push(nothing_to_examine(run, options));
    }
    Ok(hunt)
}

fn nothing_to_examine(run: &Run, Options { scope, inf, .. }: &Options) -> Gap {
    let checks = if *inf { "nan,inf" } else { "nan" };
    let remedy = format!("record with `gputap run --check {checks} -- PROGRAM`, or with --dump '*' for the values");
    let narrowed = run.narrowed_checks().map(|line| format!(": {line}")).unwrap_or_default();
    let message = format!("no launch of the run was dumped or checked for this{narrowed}");
    scope.why_empty(run).unwrap_or_else(|| Gap::new(message, &[Concern::Values], &remedy))
}
