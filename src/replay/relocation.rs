//! Rewrites the addresses in arguments and in memory, where a region is not at the address that it was recorded at.

use super::memory::Region;

#[derive(Clone, Copy)]
struct Move {
    from: u64,
    to: u64,
    bytes: u64,
}

/// Sorted by `from`. It lists regions that stayed too, since one's start can be the end of one that moved.
#[derive(Default)]
pub struct Relocation(Vec<Move>);

impl Relocation {
    /// Takes each region with its new address.
    pub fn new<'a>(placed: impl Iterator<Item = (&'a Region, u64)>) -> Self {
        let placed = placed.filter(|(region, _)| region.has_address());
        Self::sorted(placed.map(|(region, to)| Move { from: region.start, to, bytes: region.bytes }).collect())
    }

    fn sorted(mut moves: Vec<Move>) -> Self {
        moves.sort_by_key(|it| it.from);
        Self(moves)
    }

    pub fn inverse(&self) -> Self {
        Self::sorted(self.0.iter().map(|it| Move { from: it.to, to: it.from, ..*it }).collect())
    }

    /// Rewrites each aligned word that points into a region that moved, or to its end, and counts them. `address` is
    /// that of the first byte.
    pub fn apply(&self, address: u64, bytes: &mut [u8]) -> u64 {
        let moved = || self.0.iter().filter(|it| it.from != it.to);
        let (Some(low), Some(high)) = (moved().map(|it| it.from).min(), moved().map(|it| it.from + it.bytes).max())
        else {
            return 0;
        };
        let skipped = (address.wrapping_neg() % 8).min(bytes.len() as u64) as usize;
        let mut count = 0;
        for word in bytes[skipped..].as_chunks_mut().0 {
            let value = u64::from_ne_bytes(*word);
            if value < low || value > high {
                continue;
            }
            let nearest = self.0[self.0.partition_point(|it| it.from <= value) - 1];
            if value - nearest.from <= nearest.bytes && nearest.from != nearest.to {
                *word = (nearest.to + (value - nearest.from)).to_ne_bytes();
                count += 1;
            }
        }
        count
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_follow_their_regions_there_and_back() {
        let moves = [(1000, 5000, 100), (1100, 1100, 50), (2000, 1000, 8)];
        let relocation = Relocation::sorted(moves.map(|(from, to, bytes)| Move { from, to, bytes }).to_vec());
        let as_bytes = |words: [u64; 7]| [&[9; 4], words.map(u64::to_ne_bytes).as_flattened()].concat();
        let recorded = as_bytes([999, 1000, 1099, 1100, 1500, 2008, 2009]);
        let mut bytes = recorded.clone();
        assert_eq!(relocation.apply(4, &mut bytes), 3);
        assert_eq!(bytes, as_bytes([999, 5000, 5099, 1100, 1500, 1008, 2009]));
        relocation.inverse().apply(4, &mut bytes);
        assert_eq!(bytes, recorded);
    }
}
