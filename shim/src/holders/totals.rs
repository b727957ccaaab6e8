//! One device's totals by site, with what each was at the peak and in each stretch of the run.

use super::growth::{self, MOST_STRETCHES, Span};
use crate::labels::steps;
use crate::launch;
use crate::system::coarse_now_ns;
use foldhash::HashMap;
use gputap_format::memory::{Growth, Holder, Kind, Moment, Site, Snapshot};
use std::cmp::Reverse;

/// Generated code can make new lines without end. Further ones count for their owner alone.
const MOST_SITES: usize = 4096;

#[derive(Clone, Copy, Default)]
struct Amount {
    bytes: u64,
    count: u64,
}

/// What a change touches.
#[derive(Default)]
struct Total {
    now: Amount,
    /// What it was at the peak with this number. If there has been a later one, it has not changed since that.
    at_peak: Amount,
    peak_number: u64,
    span: Span,
    is_block: bool,
}

#[derive(Default)]
pub struct Totals {
    /// These three go together.
    totals: Vec<Total>,
    sites: Vec<Site>,
    spans: Vec<Vec<Span>>,
    by_site: HashMap<Site, u32>,
    by_key: HashMap<usize, u32>,
    /// The bytes from the driver, and those of them that are in blocks.
    level: (u64, u64),
    /// The most from the driver, when the pool was fullest.
    peak: (u64, u64),
    peak_number: u64,
    peak_moment: Moment,
    has_blocks: bool,
    /// The starts of the stretches that have ended, that of the open one, and their length in launches as a power of two.
    starts: Vec<Moment>,
    open_start: Moment,
    doublings: u32,
    pub changes: u64,
}

fn launches() -> u64 {
    launch::next_number() - 1
}

pub fn now() -> Moment {
    Moment { time_ns: coarse_now_ns(), launches: launches(), step: steps::are_counted().then(steps::current) }
}

impl Totals {
    pub fn new() -> Self {
        Self { open_start: now(), ..Self::default() }
    }

    pub fn held(&self) -> u64 {
        self.level.0
    }

    /// The number of a site's total. Equal keys stand for equal sites.
    #[inline]
    pub fn find(&mut self, key: usize, site: impl FnOnce() -> Site) -> u32 {
        match self.by_key.get(&key) {
            Some(&number) => number,
            None => self.enter(key, site()),
        }
    }

    #[cold]
    fn enter(&mut self, key: usize, mut site: Site) -> u32 {
        if self.sites.len() >= MOST_SITES && !self.by_site.contains_key(&site) {
            site.source = None;
        }
        let number = *self.by_site.entry(site.clone()).or_insert(self.sites.len() as u32);
        if number as usize == self.sites.len() {
            let is_block = site.kind == Kind::Block;
            self.has_blocks |= is_block;
            self.totals.push(Total { is_block, ..Total::default() });
            self.spans.push(vec![Span::default(); self.starts.len()]);
            self.sites.push(site);
        }
        self.by_key.insert(key, number);
        number
    }

    /// `sign` is 1 for memory that comes, and -1 for memory that goes.
    #[inline]
    pub fn change(&mut self, number: u32, bytes: u64, sign: i64) {
        self.catch_up();
        let (total, bytes) = (&mut self.totals[number as usize], (bytes as i64).wrapping_mul(sign));
        if total.peak_number != self.peak_number {
            (total.at_peak, total.peak_number) = (total.now, self.peak_number);
        }
        total.now.bytes = total.now.bytes.wrapping_add_signed(bytes);
        total.now.count = total.now.count.wrapping_add_signed(sign);
        total.span = total.span.join(Span::at(total.now.bytes, total.now.count));
        let level = if total.is_block { &mut self.level.1 } else { &mut self.level.0 };
        *level = level.wrapping_add_signed(bytes);
        if self.level > self.peak {
            (self.peak, self.peak_number, self.peak_moment) = (self.level, self.peak_number + 1, now());
        }
        self.changes += 1;
    }

    /// Ends the stretches that the launches have left behind.
    #[inline]
    pub fn catch_up(&mut self) {
        while launches() >= self.open_start.launches + (1 << self.doublings) {
            self.end_stretch();
        }
    }

    #[cold]
    fn end_stretch(&mut self) {
        let next = Moment { launches: self.open_start.launches + (1 << self.doublings), ..now() };
        self.starts.push(std::mem::replace(&mut self.open_start, next));
        for (total, spans) in self.totals.iter_mut().zip(&mut self.spans) {
            spans.push(std::mem::replace(&mut total.span, Span::at(total.now.bytes, total.now.count)));
        }
        if self.starts.len() == MOST_STRETCHES {
            growth::halve(&mut self.starts, |first, _| first);
            self.spans.iter_mut().for_each(|spans| growth::halve(spans, Span::join));
            self.doublings += 1;
        }
    }

    pub fn latest(&self) -> Snapshot {
        self.snapshot(now(), |total| total.now)
    }

    pub fn at_peak(&self) -> Snapshot {
        let amount = |total: &Total| if total.peak_number == self.peak_number { total.at_peak } else { total.now };
        self.snapshot(self.peak_moment, amount)
    }

    /// A pool gives way to the blocks in it and its free rest, so that no byte counts twice.
    fn snapshot(&self, moment: Moment, amount: impl Fn(&Total) -> Amount) -> Snapshot {
        let amounts = self.totals.iter().map(amount).zip(&self.sites).filter(|(amount, _)| amount.count > 0);
        let holder = |(Amount { bytes, count }, site): (Amount, &Site)| Holder { site: site.clone(), bytes, count };
        let mut holders: Vec<_> = amounts.map(holder).collect();
        let of_kind = |kind| holders.iter().filter(move |holder| holder.site.kind == kind);
        let [pool, blocks] = [Kind::Pool, Kind::Block].map(|kind| of_kind(kind).map(|it| it.bytes).sum::<u64>());
        // More in blocks than in the pool means that the pool's allocations were not told from others.
        let sees_inside = self.has_blocks && blocks <= pool;
        if let Some(segment) = of_kind(Kind::Pool).next().filter(|_| sees_inside && blocks < pool) {
            let site = Site { kind: Kind::Cached, owner: segment.site.owner.clone(), source: None };
            holders.push(Holder { site, bytes: pool - blocks, count: 0 });
        }
        holders.retain(|holder| holder.site.kind != if sees_inside { Kind::Pool } else { Kind::Block });
        holders.sort_by_key(|holder| Reverse(holder.bytes));
        Snapshot { moment, holders }
    }

    /// The fastest first. `None` if it is too early to say.
    pub fn growth(&self) -> Option<Vec<Growth>> {
        growth::can_judge(&self.starts).then_some(())?;
        let mut all = Vec::new();
        // A pool grows for its blocks' sake, whichever line happens to find it full.
        let counts = |site: &Site| !(self.has_blocks && site.kind == Kind::Pool);
        for (site, spans) in self.sites.iter().zip(&self.spans).filter(|(site, _)| counts(site)) {
            if let Some(rise) = growth::rise(spans, &self.starts) {
                let ([from, to], [from_bytes, to_bytes]) = (rise.stretches.map(|at| self.starts[at]), rise.bytes);
                all.push(Growth { site: site.clone(), from, to, from_bytes, to_bytes });
            }
        }
        all.sort_by_key(|growth| Reverse(growth.to_bytes - growth.from_bytes));
        Some(all)
    }
}
