//! Tells a total that grows from one that saws up and down, by the least that it held in each stretch of the run.
//!
//! Stretches are counted in launches. So a slow start-up takes no room, and what is set up or torn down between two
//! launches is no trend.

use gputap_format::memory::Moment;

/// When there are this many stretches, each two become one.
pub const MOST_STRETCHES: usize = 48;
/// Growth is a rise through this many parts of the run in a row, up to its end.
const PARTS: usize = 4;
/// The parts leave out at least the first third of the run, in which a program warms up.
const WIDEST_SHARE: usize = 6;
const FEWEST_STRETCHES: usize = 12;

/// What a total held within one stretch.
#[derive(Clone, Copy, Default)]
pub struct Span {
    pub low: u64,
    pub high: u64,
    /// The least count of allocations or blocks.
    pub fewest: u64,
}

/// The first and the last part of a rise: the stretch that each starts with, and the least that was held in it.
pub struct Rise {
    pub stretches: [usize; 2],
    pub bytes: [u64; 2],
}

impl Span {
    pub fn at(bytes: u64, count: u64) -> Self {
        Self { low: bytes, high: bytes, fewest: count }
    }

    #[inline]
    pub fn join(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high), fewest: self.fewest.min(other.fewest) }
    }
}

pub fn halve<T: Copy>(items: &mut Vec<T>, join: impl Fn(T, T) -> T) {
    *items = items.as_chunks().0.iter().map(|&[first, second]| join(first, second)).collect();
}

/// `starts` has the start of each stretch that has ended.
pub fn can_judge(starts: &[Moment]) -> bool {
    starts.len() >= FEWEST_STRETCHES
}

/// The longest that reaches up to the last stretch.
pub fn rise(spans: &[Span], starts: &[Moment]) -> Option<Rise> {
    let widest = spans.len() / WIDEST_SHARE;
    (1..=widest).rev().find_map(|width| {
        let (before, rising) = spans.split_at(spans.len() - PARTS * width);
        let parts: Vec<Span> =
            rising.chunks(width).filter_map(|part| part.iter().copied().reduce(Span::join)).collect();
        let has_more_bytes = parts.is_sorted_by(|earlier, later| earlier.low < later.low);
        // One tensor whose size varies can rise four times by chance, but not all the way.
        let has_more_pieces = parts.is_sorted_by(|earlier, later| earlier.fewest < later.fewest);
        let never_falls = rising.len() >= 2 * PARTS && rising.is_sorted_by_key(|span| span.low);
        // A short rise may be one tooth of a saw, unless it is above all that came before.
        let is_no_tooth = width == widest || before.iter().all(|span| span.high < parts[1].low);
        // Within a step, memory piles up in any program.
        let stretches = [before.len(), spans.len() - width];
        let [first_step, last_step] = stretches.map(|at| starts[at].step);
        let spans_steps = last_step.is_none_or(|last| last >= first_step.unwrap_or(0) + PARTS as u64 - 1);
        (has_more_bytes && (has_more_pieces || never_falls) && is_no_tooth && spans_steps)
            .then(|| Rise { stretches, bytes: [parts[0].low, parts[PARTS - 1].low] })
    })
}
