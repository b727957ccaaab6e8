//! The `uninit` check. The API's side fills fresh memory with [`WORD`]; read-backs are searched for it here.

use super::ahead;
use super::argument::Argument;
use super::staging::{Arriving, LARGEST_PIECE, Source};
use super::worker::{self, Lane};
use crate::gaps;
use crate::origin::Origin;
use crate::session::settings;
use crate::system::{Lock, PerProcess};
use crate::track::names;
use gputap_format::index::Concern;
use gputap_format::index::{Finding, FindingKind};
use gputap_format::journal::Name;
use gputap_format::settings::Check;
use gputap_format::text::counted;
use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

/// Stands at every multiple of four bytes in fresh memory. In each float type it is positive and has a finite square, so
/// it makes no NaN; and it is so large that `sum[i] += x` on fresh memory leaves it there to be found.
pub const WORD: u32 = 0x5b1d_5ac3;

/// Fewer matches than random bytes would give this often are not reported.
const CHANCE: f64 = 1e-4;

#[inline]
pub fn is_on() -> bool {
    settings().checks(Check::Uninit)
}

fn is_poison(word: &[u8; 4]) -> bool {
    u32::from_ne_bytes(*word) == WORD
}

/// Reports a `const` or read-only argument that nothing has written since it was allocated.
pub fn never_written(argument: &Argument) {
    if !argument.is_in_scope {
        return;
    }
    let deed = format!("can only read {}, which nothing has written", argument.title());
    let reason = format!("no upload, copy, fill, mapping or kernel has written {} since it was made", argument.memory);
    ahead::raise(argument.key("uninit"), argument.finding(FindingKind::Uninit, &deed, vec![reason]));
}

/// The same, where kernels may have written the memory through pointers that we do not see: only if its `bytes` in
/// `source` are still poison.
pub fn confirm_never_written(lane: Lane, argument: Argument, bytes: u64, source: &mut dyn Source) {
    static TRIED: PerProcess<Lock<HashSet<Name>>> = PerProcess::new();
    let length = bytes.min(LARGEST_PIECE) / 4 * 4;
    if length == 0 || !TRIED.lock().insert(argument.memory) {
        return;
    }
    match Arriving::from(source, 0, length) {
        Ok(arriving) => arriving.then(lane, move |arrived| {
            if arrived.is_ok_and(|bytes| bytes.as_chunks().0.iter().all(is_poison)) {
                never_written(&argument);
            }
        }),
        Err(why) => {
            gaps::report(&[Concern::Uninit], gaps::NO_REMEDY, || format!("uninit: an input was not checked: {why}"))
        }
    }
}

/// A copy from the device to the host.
pub struct ReadBack {
    pub function: &'static str,
    pub origin: Origin,
    pub memory: Name,
    /// Of the first byte that is read, in `memory`.
    pub offset: u64,
    pub length: u64,
    /// The last launch that could write the memory, if that was the last thing to.
    pub launch: Option<u64>,
}

#[derive(Debug, Default, PartialEq)]
struct Matches {
    count: u64,
    first: u64,
    last: u64,
}

impl Matches {
    /// `bytes` start at `offset` in the memory.
    fn add(&mut self, offset: u64, bytes: &[u8]) {
        let start = offset.next_multiple_of(4);
        let words = bytes.get((start - offset) as usize..).unwrap_or_default().as_chunks().0;
        let count = words.iter().filter(|word| is_poison(word)).count() as u64;
        if count > 0 {
            let place = |index: Option<usize>| start + 4 * index.unwrap_or(0) as u64;
            if self.count == 0 {
                self.first = place(words.iter().position(is_poison));
            }
            (self.count, self.last) = (self.count + count, place(words.iter().rposition(is_poison)));
        }
    }

    /// In a large read-back, a few words can equal the poison by chance. One at either end is the usual off-by-one.
    fn is_telling(&self, offset: u64, length: u64) -> bool {
        let expected = (length / 4) as f64 / 2f64.powi(32);
        let chance: f64 = (1..=self.count.min(200)).map(|count| expected / count as f64).product();
        self.count > 0 && (chance < CHANCE || self.first < offset + 4 || self.last + 8 > offset + length)
    }
}

impl ReadBack {
    /// Searches bytes that have arrived: `pieces` gives each stretch with its offset in the memory, in rising order.
    pub fn inspect<'a>(&self, pieces: impl IntoIterator<Item = (u64, &'a [u8])>) {
        let mut matches = Matches::default();
        pieces.into_iter().for_each(|(offset, bytes)| matches.add(offset, bytes));
        self.judge(&matches);
    }

    /// For a read-back that does not block. The program may reuse its own memory at any time after the copy, so this
    /// takes a second one from `source`, whose offsets count from the memory's start.
    /// The `rows` lie in rising order within its `offset` and `length`.
    pub fn inspect_later(self, lane: Lane, source: &mut dyn Source, rows: Arc<[Range<u64>]>) {
        let missed = |why: String| {
            gaps::report(&[Concern::Uninit], "run again with --sync", || {
                format!("uninit: a read-back was not checked: {why}")
            })
        };
        if !worker::has_room() {
            return missed("too many checks wait for launches that do not finish".into());
        }
        let matches = Arc::new(Lock::new(Matches::default()));
        let end = self.offset + self.length;
        for offset in (self.offset.next_multiple_of(4)..end).step_by(LARGEST_PIECE as usize) {
            let length = LARGEST_PIECE.min(end - offset);
            let arriving = match Arriving::from(source, offset, length) {
                Ok(arriving) => arriving,
                Err(reason) => return missed(reason),
            };
            let (matches, rows) = (matches.clone(), rows.clone());
            arriving.then(lane, move |arrived| {
                let Ok(bytes) = arrived.map_err(missed) else { return };
                let parts = rows.iter().map(|row| (row.start.max(offset), row.end.min(offset + length)));
                for (start, end) in parts.filter(|(start, end)| start < end) {
                    matches.lock().add(start, &bytes[(start - offset) as usize..(end - offset) as usize]);
                }
            });
        }
        worker::after(lane, None, move |_| self.judge(&matches.lock()));
    }

    fn judge(&self, matches: &Matches) {
        if !matches.is_telling(self.offset, self.length) {
            return;
        }
        let (function, memory, Matches { count, first, last }) = (self.function, names::labelled(self.memory), matches);
        let amount = counted(4 * count, "byte");
        let mut reasons =
            vec![format!("they hold {WORD:#x}, the poison that fills fresh memory, up to offset {}", last + 3)];
        reasons.push(
            "they were never written, or come from memory that never was; that is harmless only in padding".into(),
        );
        reasons.extend(self.launch.map(|launch| format!("the last launch that could write {memory} is {launch}")));
        let mut finding = Finding {
            kind: FindingKind::Uninit,
            message: format!(
                "{function} read {amount} of uninitialised memory from {memory}, the first at offset {first}"
            ),
            reasons,
            function: Some(function.into()),
            launch: self.launch,
            offset: Some(*first as i64),
            bytes: Some(4 * count),
            ..Finding::default()
        };
        self.origin.describe(&mut finding);
        ahead::raise(Some(format!("poison {function} {}", self.origin.key())), finding);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn poison_is_a_positive_number_with_a_finite_square_in_every_float_type() {
        let (single, double) = (f32::from_bits(WORD), f64::from_bits(u64::from(WORD) << 32 | u64::from(WORD)));
        assert!(single > 0.0 && (single * single).is_finite() && single + 1e6 == single);
        assert!(double > 0.0 && (double * double).is_finite());
        for half in [WORD & 0xffff, WORD >> 16] {
            let brain = f32::from_bits(half << 16);
            assert!(brain > 0.0 && (brain * brain).is_finite());
            // 0x5c00 is 256 as an f16, whose square is the first to overflow.
            assert!(half < 0x5c00);
        }
    }

    #[test]
    fn poison_is_found_only_at_its_own_alignment() {
        let bytes = [[0; 4], WORD.to_ne_bytes(), [0; 4], WORD.to_ne_bytes()].concat();
        let mut matches = Matches::default();
        matches.add(101, &bytes[1..]);
        matches.add(202, &bytes);
        assert_eq!(matches, Matches { count: 2, first: 104, last: 112 });
    }

    #[test]
    fn a_lone_match_in_a_large_read_back_counts_only_at_its_ends() {
        let lone = |at| Matches { count: 1, first: at, last: at };
        assert!(lone(400).is_telling(0, 4096) && !Matches::default().is_telling(0, 4096));
        assert!(!lone(400).is_telling(0, 1 << 30));
        assert!(lone(0).is_telling(0, 1 << 30) && lone((1 << 30) - 4).is_telling(0, 1 << 30));
        assert!(Matches { count: 4, first: 400, last: 412 }.is_telling(0, 1 << 30));
    }
}
