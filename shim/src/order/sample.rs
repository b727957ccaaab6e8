//! A copy of some of the program's memory, to tell later whether that has changed.

use crate::system::peek_bytes;
use std::ops::Range;

/// Of longer memory, this many pieces are taken, from its start to its end.
const PIECES: u64 = 256;
const PIECE: u64 = 4096;

pub struct Sample {
    range: Range<u64>,
    bytes: Vec<u8>,
}

pub enum Change {
    /// The offset of the first byte that is known to differ.
    At(u64),
    Unmapped,
}

impl Sample {
    /// `None` if the memory cannot be read.
    pub fn take(range: Range<u64>) -> Option<Self> {
        let mut bytes = vec![0; (range.end - range.start).min(PIECES * PIECE) as usize];
        let is_read = match bytes.len() as u64 == range.end - range.start {
            true => peek_bytes(range.start, &mut bytes),
            false => (0..)
                .zip(bytes.chunks_mut(PIECE as usize))
                .all(|(nth, it)| peek_bytes(address(&range, nth * PIECE), it)),
        };
        is_read.then_some(Self { range, bytes })
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Among these addresses.
    pub fn change(&self, within: &Range<u64>) -> Option<Change> {
        let Some(now) = Self::take(self.range.clone()) else { return Some(Change::Unmapped) };
        (now.bytes != self.bytes).then_some(())?;
        let differing = (0..).zip(now.bytes.iter().zip(&self.bytes)).filter(|(_, (now, then))| now != then);
        let first = differing.map(|(index, _)| address(&self.range, index)).find(|address| within.contains(address))?;
        Some(Change::At(first - self.range.start))
    }
}

/// Where the sample's byte with this index comes from.
fn address(range: &Range<u64>, index: u64) -> u64 {
    let skipped = (range.end - range.start).saturating_sub(PIECES * PIECE);
    range.start + index + (u128::from(skipped) * u128::from(index / PIECE) / u128::from(PIECES - 1)) as u64
}
