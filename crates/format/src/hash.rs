//! The 128-bit content hash, which the host, a CUDA kernel and an OpenCL kernel all compute alike.
//!
//! Each 16-byte block (the last padded with zeros) goes through six Philox-4x32 rounds, with its position mixed in after
//! the second. The results are summed word by word, so blocks can be taken in any order and by any number of threads.
//! The length is mixed in last. It guards against accidents, not against an adversary.

use serde::{Deserialize, Serialize};
use std::fmt;

/// How a run names this hash.
pub const NAME: &str = "philox-sum-128";
pub const BLOCK: usize = 16;

const MULTIPLIERS: [u32; 2] = [0xD251_1F53, 0xCD9E_8D57];
/// Keeps a block of zeros from staying zero.
const SEED: [u32; 4] = [0x9E37_79B9, 0xBB67_AE85, 0x3C6E_F372, 0xA54F_F53A];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Hash(#[serde(with = "hex")] pub [u8; 16]);

impl Hash {
    pub fn of(bytes: &[u8]) -> Self {
        let mut sum = Sum::default();
        sum.add(0, bytes);
        sum.finish(bytes.len() as u64)
    }
}

impl fmt::Display for Hash {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&hex::encode(self.0))
    }
}

/// The sum of the blocks seen so far. A device's kernel returns exactly these four words.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sum(pub [u32; 4]);

impl Sum {
    /// Adds the bytes that start at `offset`, a multiple of [`BLOCK`]. Only the data's last piece may end inside a block.
    pub fn add(&mut self, offset: u64, bytes: &[u8]) {
        let first = offset / BLOCK as u64;
        let (wide, done) = crate::processor::sum_hash_blocks(first, bytes, SEED, MULTIPLIERS);
        self.merge(wide);
        for (position, block) in (first + (done / BLOCK) as u64..).zip(bytes[done..].chunks(BLOCK)) {
            let mut padded = [0; BLOCK];
            padded[..block.len()].copy_from_slice(block);
            self.merge(mix(std::array::from_fn(|word| u32::from_le_bytes(padded.as_chunks().0[word])), position));
        }
    }

    pub fn finish(self, length: u64) -> Hash {
        let words = mix(self.0, length).map(u32::to_le_bytes);
        Hash(std::array::from_fn(|at| words[at / 4][at % 4]))
    }

    /// Adds the sum of other blocks.
    pub fn merge(&mut self, words: [u32; 4]) {
        self.0 = std::array::from_fn(|word| self.0[word].wrapping_add(words[word]));
    }
}

fn round(x: [u32; 4]) -> [u32; 4] {
    let low = u64::from(x[0]) * u64::from(MULTIPLIERS[0]);
    let high = u64::from(x[2]) * u64::from(MULTIPLIERS[1]);
    [(high >> 32) as u32 ^ x[1], high as u32, (low >> 32) as u32 ^ x[3], low as u32]
}

fn mix(block: [u32; 4], position: u64) -> [u32; 4] {
    let mut x = round(round(std::array::from_fn(|word| block[word] ^ SEED[word])));
    x[0] ^= position as u32;
    x[1] ^= (position >> 32) as u32;
    x[2] ^= position as u32;
    x[3] ^= (position >> 32) as u32;
    round(round(round(round(x))))
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashSet;

    /// `tests/analysis/hash_reference.py` worked these out.
    #[test]
    fn known_inputs_have_the_hashes_of_the_definition() {
        let ramp: Vec<u8> = (0..1000u32).map(|at| at as u8).collect();
        assert_eq!(Hash::of(b"").to_string(), "e70ca84bff88cb69f2cb867b2cc53498");
        assert_eq!(Hash::of(b"abc").to_string(), "686848b856688d275ca87643560e18f9");
        assert_eq!(Hash::of(&ramp).to_string(), "4927fbc4877dd7a3a5b04c637b1f559a");
    }

    /// The vector code takes whole slices; block by block, only the scalar code runs.
    #[test]
    fn pieces_in_any_order_give_the_hash_of_the_whole() {
        let bytes: Vec<u8> = (0..1000u32).map(|at| (at * at / 7) as u8).collect();
        for length in [0, 1, 16, 127, 128, 129, 999] {
            let mut sum = Sum::default();
            for (index, block) in bytes[..length].chunks(BLOCK).enumerate().rev() {
                sum.add((index * BLOCK) as u64, block);
            }
            assert_eq!(sum.finish(length as u64), Hash::of(&bytes[..length]));
        }
    }

    #[test]
    fn every_pair_of_set_bits_and_every_length_has_its_own_hash() {
        let mut seen: HashSet<_> = (0..=64).map(|length| Hash::of(&vec![0; length])).collect();
        assert_eq!(seen.len(), 65);
        for first in 0..512 {
            for second in first..512 {
                let mut bytes = [0u8; 64];
                bytes[first / 8] |= 1 << (first % 8);
                bytes[second / 8] |= 1 << (second % 8);
                assert!(seen.insert(Hash::of(&bytes)), "bits {first} and {second}");
            }
        }
    }
}
