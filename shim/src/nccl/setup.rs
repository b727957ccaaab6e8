//! Reads the calls that make communicators.

use super::communicators::{COMMUNICATORS, hash_of};
use super::functions::{Function, ID_WORDS};
use crate::system::{now_ns, peek, peek_list};
use gputap_format::journal::collective::Seat;

const NO_COLOUR: i32 = -1;
/// A count above this is a bad argument, which NCCL will refuse.
const MOST_RANKS: u32 = 1 << 20;
const MOST_DEVICES: u32 = 1 << 10;

/// Enters the communicators that a call is about to make, and returns the addresses where their handles will be.
pub fn begin(function: Function, words: &[u64], library: usize) -> Option<Vec<u64>> {
    let mut all = COMMUNICATORS.lock();
    let (communicator, rank, size, out) = match function {
        Function::InitRank | Function::InitRankScalable => {
            let (size, rank) = (words[1] as u32, words[2] as u32);
            (rank < size && size <= MOST_RANKS).then_some(())?;
            let id: [u64; 16] =
                if function == Function::InitRank { words[ID_WORDS].try_into().ok()? } else { peek(words[4])? };
            // Under `NCCL_COMM_ID` every communicator has the same id.
            (hash_of((id, size, all.count((id, size, rank)))), rank, size, words[0])
        }
        Function::InitAll => {
            let size = Some(words[1] as u32).filter(|&size| size <= MOST_DEVICES)?;
            let communicator = hash_of((std::process::id(), now_ns()));
            let outs: Vec<_> = (0..size).map(|rank| words[0].wrapping_add(8 * u64::from(rank))).collect();
            (0..).zip(&outs).for_each(|(rank, &out)| all.begin(Seat { communicator, rank }, size, out, library));
            return Some(outs);
        }
        Function::Split => {
            // Every rank of the parent takes part in each split, also one that joins no child.
            let (parent, colour) = (all.find(words[0])?.seat(), words[1] as i32);
            let child = hash_of((parent.communicator, all.count(parent), colour));
            (colour != NO_COLOUR).then_some((child, 0, 0, words[3]))?
        }
        Function::Shrink => {
            // The excluded ranks make no call, so only shrinks with the same list can be counted alike.
            let (parent, count) = (all.find(words[0])?.seat(), (words[2] as u32).min(MOST_RANKS));
            let mut excluded: Vec<i32> = peek_list(words[1] as *const i32, count).collect();
            excluded.sort_unstable();
            (hash_of((parent.communicator, &excluded, all.count((parent, &excluded)))), 0, 0, words[3])
        }
        _ => return None,
    };
    all.begin(Seat { communicator, rank }, size, out, library);
    Some(vec![out])
}
