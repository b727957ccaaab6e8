//! Which of the bytes that a command can reach it is sure to touch.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// All of them.
    Whole,
    /// The first, the last, and some between, as a view with gaps does.
    Ends,
    /// Some of them. Launches with equal `work` have the same sizes and integer arguments.
    Part { work: u64 },
}

/// Whether two commands touch a common byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overlap {
    Sure,
    /// Two launches take the same share of the same memory, if their kernels count alike.
    Likely,
    Unknown,
}

/// What a launch's sizes and arguments tell of how much it touches.
pub struct Work<'a> {
    pub threads: u64,
    /// It starts with a thread other than the first.
    pub has_offset: bool,
    pub integers: &'a [u64],
}

impl Work<'_> {
    /// For memory with this many elements. A kernel takes them all if it has about a thread for each, or is told their
    /// number and none that could be a place among them.
    pub fn extent(&self, elements: u64) -> Extent {
        let has_thread_each =
            (elements..elements.saturating_mul(2).max(elements.saturating_add(2))).contains(&self.threads);
        let may_be_place = |integer: &u64| (1..elements).contains(integer);
        let is_told = self.integers.contains(&elements) && !self.integers.contains(&0);
        let is_whole = !self.has_offset
            && match self.integers.iter().any(may_be_place) {
                true => self.threads == elements,
                false => has_thread_each || is_told,
            };
        if is_whole { Extent::Whole } else { Extent::Part { work: self.key() } }
    }

    /// Whether its integers may cut one of several equal slices from the memory, by a count or by two ends. A launch can have a
    /// thread for each element all the same: programs keep the grid that they had before they divided the work.
    pub fn may_take_slice(&self, elements: u64) -> bool {
        const MOST_SLICES: u64 = 64;
        /// A struct can have hundreds.
        const MOST_PAIRED: usize = 16;
        let is_slice = |length: u64| {
            // Shorter ones are likelier a picture's width.
            length.saturating_mul(length) >= elements.saturating_mul(4)
                && (2..=MOST_SLICES).any(|slices| [elements / slices, elements.div_ceil(slices)].contains(&length))
        };
        let places = || self.integers.iter().copied().filter(|place| (1..=elements).contains(place)).take(MOST_PAIRED);
        let any_pair = |fits: &dyn Fn(u64, u64) -> bool| places().any(|one| places().any(|other| fits(one, other)));
        let is_last = |start: u64, count: u64| start + count == elements && start.saturating_mul(start) >= 4 * elements;
        (places().any(is_slice) || any_pair(&|one, other| is_slice(one.abs_diff(other)) || is_last(one, other)))
            && !any_pair(&|rows, columns| rows.min(columns) > 1 && rows.checked_mul(columns) == Some(elements))
    }

    /// For memory of which nothing more is known.
    pub fn part(&self) -> Extent {
        Extent::Part { work: self.key() }
    }

    fn key(&self) -> u64 {
        use std::hash::BuildHasher;
        match self.has_offset {
            true => 0,
            false => foldhash::fast::FixedState::default().hash_one((self.threads, self.integers)),
        }
    }
}

impl Extent {
    /// Some bytes, with nothing to compare them by.
    pub const SOME: Self = Self::Part { work: 0 };
}

impl Overlap {
    /// For ranges that have a byte in common.
    pub fn of(one: (&Range<u64>, Extent), other: (&Range<u64>, Extent)) -> Self {
        let holds = |outer: &Range<u64>, inner: &Range<u64>| outer.start <= inner.start && inner.end <= outer.end;
        let holds_an_end =
            |outer: &Range<u64>, view: &Range<u64>| outer.contains(&view.start) || outer.contains(&(view.end - 1));
        match (one.1, other.1) {
            (Extent::Whole, Extent::Whole) => Self::Sure,
            (Extent::Whole, _) if holds(one.0, other.0) => Self::Sure,
            (_, Extent::Whole) if holds(other.0, one.0) => Self::Sure,
            (Extent::Whole, Extent::Ends) if holds_an_end(one.0, other.0) => Self::Sure,
            (Extent::Ends, Extent::Whole) if holds_an_end(other.0, one.0) => Self::Sure,
            (Extent::Ends, Extent::Ends) if one.0.start == other.0.start || one.0.end == other.0.end => Self::Sure,
            (extent, other_extent) if extent == other_extent && extent != Extent::SOME && one.0 == other.0 => {
                Self::Likely
            }
            _ => Self::Unknown,
        }
    }
}
