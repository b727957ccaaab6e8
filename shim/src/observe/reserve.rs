//! Room into which our kernel copies a launch's buffers if it finds a bad value there. By the time that the host hears of
//! one, later launches have mostly overwritten them. `kernels/keep.h` is the device's side.

use crate::system::{Lock, PerProcess};
use foldhash::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub const UNIT: u64 = 256;
const RING: u32 = 1 << 18;
/// The ring, behind one unit for its positions.
pub const BYTES: u64 = UNIT * (RING as u64 + 1);
/// Just under 16 MiB.
const MOST_UNITS: u64 = u16::MAX as u64;
/// After this many launches in a row with bad values, a site's are no longer copied.
const LONGEST_STREAK: u8 = 3;
const MOST_SITES: usize = 1 << 16;

/// By site: how many launches in a row had NaNs, and how many had other bad values.
static STREAKS: PerProcess<Lock<HashMap<u64, [u8; 2]>>> = PerProcess::new();
static HAS_STREAKS: PerProcess<AtomicBool> = PerProcess::new();

/// Which of a launch's fresh values make the device keep its buffers.
#[derive(Clone, Copy, Default)]
pub struct Triggers {
    pub nans: bool,
    /// Infinities, and values that are too large.
    pub others: bool,
}

impl Triggers {
    pub fn at(site: u64) -> Self {
        let streaks = HAS_STREAKS.load(Relaxed).then(|| STREAKS.lock().get(&site).copied()).flatten();
        let [nans, others] = streaks.unwrap_or_default().map(|streak| streak < LONGEST_STREAK);
        Self { nans, others }
    }

    pub fn any(self) -> bool {
        self.nans || self.others
    }

    /// Notes that a launch from this site has had these.
    pub fn note(self, site: u64) {
        if self.any() {
            let mut streaks = STREAKS.lock();
            if streaks.len() >= MOST_SITES {
                streaks.clear();
            }
            let [nans, others] = streaks.entry(site).or_default();
            for (streak, goes_on) in [(nans, self.nans), (others, self.others)] {
                *streak = if goes_on { streak.saturating_add(1) } else { 0 };
            }
            HAS_STREAKS.store(true, Relaxed);
        } else if HAS_STREAKS.load(Relaxed) {
            STREAKS.lock().remove(&site);
        }
    }
}

/// Turns the sizes of a launch's buffers into the units that each gets. The small ones are whole, and the others share the rest.
pub fn share_out(sizes: &mut [u64]) {
    sizes.iter_mut().for_each(|size| *size = size.div_ceil(UNIT));
    let mut left = MOST_UNITS;
    if sizes.iter().sum::<u64>() <= left {
        return;
    }
    let mut order: Vec<_> = (0..sizes.len()).collect();
    order.sort_unstable_by_key(|&at| sizes[at]);
    for (done, at) in order.into_iter().enumerate() {
        sizes[at] = sizes[at].min(left / (sizes.len() - done) as u64);
        left -= sizes[at];
    }
}

/// The head of the ring before and after a launch took its room.
#[derive(Clone, Copy)]
pub struct Taken(pub [u32; 2]);

impl Taken {
    pub fn new(heads: [u32; 2]) -> Option<Self> {
        (heads[0] != heads[1]).then_some(Self(heads))
    }

    /// Where its `units` start in the reserve.
    pub fn offset(self, units: u64) -> u64 {
        UNIT * (1 + u64::from(self.0[1].wrapping_sub(units as u32) % RING))
    }
}

/// Which room the host has given back.
#[derive(Default)]
pub struct Ring {
    pub tail: u32,
    /// What was given back ahead of its turn: the ends, by the starts.
    early: HashMap<u32, u32>,
}

impl Ring {
    /// Returns the new tail.
    pub fn give_back(&mut self, Taken([start, end]): Taken) -> u32 {
        self.early.insert(start, end);
        while let Some(end) = self.early.remove(&self.tail) {
            self.tail = end;
        }
        self.tail
    }
}

/// Some or all bytes of an operand, as its launch left them.
pub struct Piece {
    pub operand: usize,
    pub start: u64,
    pub bytes: Vec<u8>,
}
