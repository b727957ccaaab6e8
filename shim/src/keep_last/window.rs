//! Which of a row of launches stay: the latest, and as many up to each marked one.

use std::collections::{BTreeMap, BTreeSet};

/// What each launch has, by its number.
pub struct Window<T>(pub BTreeMap<u64, T>);

impl<T> Default for Window<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T> Window<T> {
    /// Takes out all but the `count` latest, and the `count` latest up to each mark. `marks` gives the first mark at or
    /// behind a launch.
    pub fn trim(&mut self, count: u64, marks: impl Fn(u64) -> Option<u64>) -> Vec<(u64, T)> {
        let excess = (self.0.len() as u64).saturating_sub(count);
        let (Some(&oldest), Some(&latest), 1..) = (self.0.keys().next(), self.0.keys().next_back(), excess) else {
            return Vec::new();
        };
        // Usually no mark lies among them, and the work is the same for any count.
        if marks(oldest).is_none_or(|mark| mark >= latest) {
            return (0..excess).filter_map(|_| self.0.pop_first()).collect();
        }
        let (mut room, mut later, mut surplus) = (count, latest, BTreeSet::new());
        for &launch in self.0.keys().rev() {
            if marks(launch).is_some_and(|mark| mark < later) {
                room = count;
            }
            match room.checked_sub(1) {
                Some(left) => room = left,
                None => _ = surplus.insert(launch),
            }
            later = launch;
        }
        surplus.iter().filter_map(|launch| self.0.remove_entry(launch)).collect()
    }

    /// Forgets the `count` latest up to this launch, so that they are never taken out.
    pub fn spare(&mut self, count: u64, last: u64) {
        let spared: Vec<_> = self.0.range(..=last).rev().take(count as usize).map(|entry| *entry.0).collect();
        spared.iter().for_each(|launch| drop(self.0.remove(launch)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_launch_stays_if_fewer_than_the_count_lie_between_it_and_a_mark_or_the_end() {
        let numbers = |bits: u32| BTreeSet::from_iter((0..7u64).filter(|number| bits >> number & 1 == 1));
        for (launches, marks) in (0..1 << 14).map(|bits| (numbers(bits), numbers(bits >> 7))) {
            for count in 1..4 {
                let mut window = Window(launches.iter().map(|&launch| (launch, ())).collect());
                window.trim(count, |launch| marks.range(launch..).next().copied());
                let stays = |&&launch: &&u64| {
                    let mut ends = marks.range(launch..).chain([&u64::MAX]);
                    ends.any(|&end| launches.range(launch..=end).count() as u64 <= count)
                };
                assert!(window.0.keys().eq(launches.iter().filter(stays)), "{launches:?} {marks:?} {count}");
            }
        }
    }
}
