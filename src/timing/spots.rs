//! Finds where the timeline draws each call and its work.

use super::Lanes;
use crate::run::{Call, Item, Journal, Process, Scope};
use anyhow::Result;
use gputap_format::journal::{Name, Note, Timed, Work};
use std::collections::BTreeMap;

/// A launch without a device time is the shortest span that an arrow can end inside.
pub const TICK_NS: u64 = 2;
/// How many device times are read ahead of the calls. Work that ends later than that is taken to stand at its call.
const MOST_AHEAD: usize = 1 << 16;
/// How many are kept for calls that are still blocked on other threads. The rest belong to calls that the journal has lost.
const MOST_BEHIND: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Track {
    Thread(u32),
    /// With its lane. The launches without a device time have none.
    Queue(Name, Option<usize>),
}

/// Where a call, a bar or a tick stands, on its process's own clock.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spot {
    pub track: Track,
    pub start_ns: u64,
    pub end_ns: u64,
}

impl Spot {
    fn of_call(call: &Call) -> Self {
        Self::new(Track::Thread(call.thread), call.start_ns, call.end_ns.unwrap_or(0).saturating_sub(call.start_ns))
    }

    /// Takes a lane for it. `None` if the scope leaves it out.
    pub fn of_bar(timed: &Timed, process: &Process, scope: &Scope, lanes: &mut Lanes) -> Option<Self> {
        let is_drawn = match timed.work {
            Work::Kernel { launch, kernel } => scope.includes(process, launch, kernel),
            Work::Copy { .. } => scope.is_all(),
        };
        // The device's clock is only matched to the host's, and a viewer drops an arrow that points back in time.
        let start_ns = timed.start_ns.max(timed.enqueued_ns);
        let lane = is_drawn.then(|| lanes.place(timed.queue, start_ns, timed.duration_ns))?;
        Some(Self::new(Track::Queue(timed.queue, Some(lane)), start_ns, timed.duration_ns))
    }

    fn new(track: Track, start_ns: u64, duration_ns: u64) -> Self {
        Self { track, start_ns, end_ns: start_ns.saturating_add(duration_ns) }
    }

    /// The first and the last moment that belong to no neighbour.
    pub fn inside(self) -> (u64, u64) {
        let margin = u64::from(self.end_ns - self.start_ns >= TICK_NS);
        (self.start_ns + margin, self.end_ns - margin)
    }

    pub fn middle_ns(self) -> u64 {
        self.start_ns.midpoint(self.end_ns)
    }
}

/// A call that the timeline draws.
pub struct Drawn {
    pub call: Spot,
    /// Those in the scope.
    pub launches: Vec<u64>,
    /// Its bars and ticks, each with its launch. A copy has no number.
    work: Vec<(Option<u64>, Spot)>,
}

impl Drawn {
    /// Work that has no spot of its own stands at its call.
    pub fn spot_of(&self, launch: Option<u64>) -> Spot {
        self.work.iter().find(|work| work.0 == launch).map_or(self.call, |work| work.1)
    }

    pub fn first(&self) -> Spot {
        self.work.iter().map(|work| work.1).min_by_key(|spot| spot.start_ns).unwrap_or(self.call)
    }

    pub fn last(&self) -> Spot {
        self.work.iter().map(|work| work.1).max_by_key(|spot| spot.end_ns).unwrap_or(self.call)
    }
}

/// A device time is noted when its work is done, anywhere in the journal. So this reads the journal a second time, in step
/// with the calls that it is asked about.
pub struct Spots<'a> {
    process: &'a Process,
    scope: &'a Scope,
    /// `None` at its end.
    journal: Option<Journal<'a>>,
    lanes: Lanes,
    /// By a moment during the call, the call's thread, and the launch.
    bars: BTreeMap<(u64, u32, Option<u64>), Spot>,
}

impl<'a> Spots<'a> {
    pub fn new(process: &'a Process, scope: &'a Scope) -> Result<Self> {
        Ok(Self { process, scope, journal: Some(process.journal()?), lanes: Lanes::default(), bars: BTreeMap::new() })
    }

    /// `None` if the scope leaves it out. The calls come in the journal's order.
    pub fn of(&mut self, call: &Call) -> Option<Drawn> {
        let is_chosen = |launched: &&_| self.scope.includes_launched(self.process, launched);
        let launches: Vec<_> = call.launches.iter().filter(is_chosen).collect();
        if launches.is_empty() && !self.scope.is_all() {
            return None;
        }
        let spot = Spot::of_call(call);
        let is_work =
            !launches.is_empty() || call.copied_bytes.is_some() || call.function.name.starts_with("clEnqueue");
        let mut bars = if is_work { self.take_bars(call.thread, spot) } else { BTreeMap::new() };
        // Until the journal's end, a launch without a bar may yet get one instead of a tick.
        if self.journal.is_none() {
            let mut tick_ns = spot.end_ns;
            for launch in &launches {
                bars.entry(Some(launch.number)).or_insert_with(|| {
                    let tick = Spot::new(Track::Queue(launch.queue, None), tick_ns, TICK_NS);
                    tick_ns = tick.end_ns;
                    tick
                });
            }
        }
        // No arrow can end in a bar without a length.
        let work = bars.into_iter().filter(|(_, bar)| bar.end_ns > bar.start_ns).collect();
        Some(Drawn { call: spot, launches: launches.iter().map(|launch| launch.number).collect(), work })
    }

    fn take_bars(&mut self, thread: u32, call: Spot) -> BTreeMap<Option<u64>, Spot> {
        let during = (call.start_ns, 0, None)..=(call.end_ns, u32::MAX, Some(u64::MAX));
        self.read_ahead(call.start_ns);
        let keys: Vec<_> = self.bars.range(during).map(|bar| *bar.0).filter(|key| key.1 == thread).collect();
        keys.into_iter().filter_map(|key| Some((key.2, self.bars.remove(&key)?))).collect()
    }

    fn read_ahead(&mut self, now_ns: u64) {
        while let Some(journal) = &mut self.journal {
            if self.bars.len() >= MOST_AHEAD {
                if self.bars.range(..(now_ns, 0, None)).nth(MOST_BEHIND).is_none() {
                    return;
                }
                self.bars.pop_first();
                continue;
            }
            match journal.next() {
                Some(Item::Note { note: Note::Timed(timed), .. }) => {
                    let launch = if let Work::Kernel { launch, .. } = timed.work { Some(launch) } else { None };
                    let bar = Spot::of_bar(&timed, self.process, self.scope, &mut self.lanes);
                    self.bars.extend(bar.map(|bar| ((timed.enqueued_ns, timed.thread, launch), bar)));
                }
                Some(_) => {}
                None => self.journal = None,
            }
        }
    }
}
