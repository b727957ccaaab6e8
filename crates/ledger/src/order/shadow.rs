//! Remembers which commands have used which bytes, for as long as a later one could race with them.

use super::clocks::{Clocks, Moment, Point, Relation};
use super::extent::{Extent, Overlap};
use crate::Memory;
use foldhash::HashMap;
use std::ops::Range;

/// Of one memory, and of all. Beyond these, the older half is forgotten.
const MOST_OF_ONE: usize = 2048;
const MOST_IN_ALL: usize = 1 << 16;
/// How many of a use's rivals are returned. The others count as forgotten.
const MOST_RIVALS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deed {
    Reads,
    /// Nothing rules out a write, and only a look at the bytes can prove one.
    MayWrite,
    Writes,
}

#[derive(Clone, Debug)]
pub struct Use<T> {
    pub memory: Memory,
    pub bytes: Range<u64>,
    pub extent: Extent,
    pub deed: Deed,
    /// Equal for one argument of one kernel. Such a use takes the place of the one before it.
    pub site: u64,
    pub tag: T,
}

/// An earlier use that a new one does not follow. At least one of them may write.
pub struct Rival<T> {
    pub tag: T,
    /// From the first byte that both can reach to the last.
    pub bytes: Range<u64>,
    pub overlap: Overlap,
    /// Never `Ordered`.
    pub relation: Relation,
}

struct Uses<T> {
    /// By their first bytes.
    sorted: Vec<(Use<T>, Point)>,
    /// None reaches farther from its start.
    longest: u64,
}

pub struct Shadow<T> {
    memories: HashMap<Memory, Uses<T>>,
    count: usize,
    next_sweep: usize,
    forgotten: u64,
}

impl<T> Default for Shadow<T> {
    fn default() -> Self {
        Self { memories: HashMap::default(), count: 0, next_sweep: 0, forgotten: 0 }
    }
}

impl<T> Use<T> {
    /// Whether all that races with `earlier` from now on also races with this one, which follows it.
    fn stands_for(&self, earlier: &Self) -> bool {
        let holds = self.bytes.start <= earlier.bytes.start && earlier.bytes.end <= self.bytes.end;
        let is_as_strong = self.deed == Deed::Writes || earlier.deed == Deed::Reads;
        (holds && self.extent == Extent::Whole && is_as_strong)
            || (self.site, &self.bytes, self.deed) == (earlier.site, &earlier.bytes, earlier.deed)
    }
}

impl<T: Clone> Shadow<T> {
    /// Enters one use by the command that `clocks` has had last.
    pub fn touch(&mut self, clocks: &Clocks, moment: &Moment, new: Use<T>) -> Vec<Rival<T>> {
        if new.bytes.is_empty() {
            return Vec::new();
        }
        if self.count >= self.next_sweep {
            self.sweep(clocks);
        }
        let uses = self.memories.entry(new.memory).or_insert_with(|| Uses { sorted: Vec::new(), longest: 0 });
        let (before, mut rivals) = (uses.sorted.len(), Vec::new());
        let starting_before = |limit: u64| uses.sorted.partition_point(|(old, _)| old.bytes.start < limit);
        let near = starting_before(new.bytes.start.saturating_sub(uses.longest))..starting_before(new.bytes.end);
        let is_obsolete = |(old, point): &mut (Use<T>, Point)| {
            let bytes = old.bytes.start.max(new.bytes.start)..old.bytes.end.min(new.bytes.end);
            if bytes.is_empty() || point.serial() == moment.point.serial() {
                return false;
            }
            let relation = clocks.relation(point, moment);
            if relation == Relation::Ordered {
                return new.stands_for(old);
            }
            if old.deed != Deed::Reads || new.deed != Deed::Reads {
                let overlap = Overlap::of((&old.bytes, old.extent), (&new.bytes, new.extent));
                rivals.push((point.serial(), Rival { tag: old.tag.clone(), bytes, overlap, relation }));
            }
            // It could never be judged against a later command either, and has now been counted.
            clocks.to_host(point) == Relation::Undecided && new.stands_for(old)
        };
        uses.sorted.extract_if(near, is_obsolete).for_each(drop);

        uses.longest = uses.longest.max(new.bytes.end - new.bytes.start);
        let place = uses.sorted.partition_point(|(old, _)| old.bytes.start <= new.bytes.start);
        uses.sorted.insert(place, (new, moment.point));
        if uses.sorted.len() > MOST_OF_ONE {
            uses.forget_done(clocks);
            if uses.sorted.len() > MOST_OF_ONE / 2 {
                self.forgotten += uses.forget_up_to(median(uses.serials()));
            }
        }
        self.count = self.count + uses.sorted.len() - before;

        // Those that can be proven come first, and of those the latest.
        let rank = |rival: &Rival<T>| (rival.relation != Relation::Unordered, rival.overlap != Overlap::Sure);
        rivals.sort_by_key(|(serial, rival)| (rank(rival), std::cmp::Reverse(*serial)));
        self.forgotten += rivals.len().saturating_sub(MOST_RIVALS) as u64;
        rivals.into_iter().take(MOST_RIVALS).map(|(_, rival)| rival).collect()
    }

    /// How many uses and pairs had to go unjudged since the last call.
    pub fn take_forgotten(&mut self) -> u64 {
        std::mem::take(&mut self.forgotten)
    }

    /// How many uses are stored.
    pub fn size(&self) -> usize {
        self.count
    }

    fn sweep(&mut self, clocks: &Clocks) {
        let count = |shadow: &Self| shadow.memories.values().map(|uses| uses.sorted.len()).sum::<usize>();
        self.memories.values_mut().for_each(|uses| uses.forget_done(clocks));
        if count(self) > MOST_IN_ALL / 2 {
            let middle = median(self.memories.values().flat_map(Uses::serials));
            self.forgotten += self.memories.values_mut().map(|uses| uses.forget_up_to(middle)).sum::<u64>();
        }
        self.memories.retain(|_, uses| !uses.sorted.is_empty());
        self.count = count(self);
        self.next_sweep = (2 * self.count).clamp(MOST_OF_ONE, MOST_IN_ALL);
    }
}

impl<T> Uses<T> {
    fn serials(&self) -> impl Iterator<Item = u64> {
        self.sorted.iter().map(|(_, point)| point.serial())
    }

    fn forget_done(&mut self, clocks: &Clocks) {
        self.sorted.retain(|(_, point)| clocks.to_host(point) == Relation::Unordered);
        self.longest = self.sorted.iter().map(|(old, _)| old.bytes.end - old.bytes.start).max().unwrap_or(0);
    }

    /// Returns how many went.
    fn forget_up_to(&mut self, serial: u64) -> u64 {
        self.sorted.extract_if(.., |(_, point)| point.serial() <= serial).count() as u64
    }
}

fn median(serials: impl Iterator<Item = u64>) -> u64 {
    let mut serials: Vec<_> = serials.collect();
    let middle = serials.len() / 2;
    *serials.select_nth_unstable(middle).1
}
