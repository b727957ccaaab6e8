//! Finds NaNs and infinities by their bits.

use super::Dump;
use super::scan::{blocks, in_parallel};
use anyhow::Result;
use gputap_format::element::Number;
use gputap_format::hash::{Hash, Sum};
use gputap_format::processor::with_wide_vectors;

/// What to look for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Invalid {
    Nan,
    NanOrInf,
}

/// The elements that have it in any lane.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Matches {
    pub count: u64,
    pub first: Option<u64>,
}

impl Matches {
    pub(super) fn merge(self, later: Self) -> Self {
        Self { count: self.count + later.count, first: self.first.or(later.first) }
    }

    /// From one flag for each lane of the elements from `first` on.
    #[inline(always)]
    pub(super) fn of_flags(flags: &[bool], lanes: usize, first: u64) -> Self {
        let count = match lanes {
            1 => flags.iter().map(|&flag| u32::from(flag)).sum::<u32>().into(),
            _ => flags.chunks(lanes).filter(|element| element.contains(&true)).count() as u64,
        };
        let at = if count > 0 { flags.iter().position(|&flag| flag) } else { None };
        Self { count, first: at.map(|at| first + (at / lanes) as u64) }
    }
}

/// How many places a search keeps, of as many blocks.
const MOST_PLACES: usize = 256;

/// What a pass over some of a dump has shown.
#[derive(Default)]
struct Found {
    matches: Matches,
    places: Vec<u64>,
    sum: Sum,
}

impl Found {
    fn merge(mut self, later: Self) -> Self {
        self.matches = self.matches.merge(later.matches);
        self.places.extend(later.places);
        self.places.truncate(MOST_PLACES);
        self.sum.merge(later.sum.0);
        self
    }
}

#[derive(Clone, Copy)]
pub struct Search {
    pub what: Invalid,
    /// Which NaNs count, by their bits. Without it, all do.
    pub only: Option<fn(Number, u64) -> bool>,
}

impl From<Invalid> for Search {
    fn from(what: Invalid) -> Self {
        Self { what, only: None }
    }
}

/// Searches `dump`; integers hold nothing invalid. `earlier` is as for [`Search::run`].
pub fn find_invalid(dump: &Dump, what: Invalid, earlier: Option<&Dump>) -> Result<Matches> {
    Search::from(what).run(dump, earlier)
}

impl Search {
    /// With `earlier`, which is at least as long, values that have the same bits there do not count.
    pub fn run(self, dump: &Dump, earlier: Option<&Dump>) -> Result<Matches> {
        Ok(self.pass(dump, earlier, false)?.matches)
    }

    /// Also gives the dump's hash, if the search reads all its bytes in whole blocks of the hash.
    pub(super) fn run_and_hash(self, dump: &Dump) -> Result<(Matches, Option<Hash>)> {
        let element = dump.element;
        let can_hash = element.number.is_float() && element.used_lanes().is_power_of_two();
        let found = self.pass(dump, None, can_hash)?;
        Ok((found.matches, can_hash.then(|| found.sum.finish(dump.bytes()))))
    }

    /// Some of the matching elements, from the first on.
    pub fn places(self, dump: &Dump) -> Result<Vec<u64>> {
        Ok(self.pass(dump, None, false)?.places)
    }

    /// For the bytes of one number.
    pub(super) fn matches(self, number: Number, bytes: &[u8]) -> bool {
        let Some(infinity) = infinity(number) else { return false };
        let bits = bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        let magnitude = (bits & u64::MAX >> (65 - 8 * bytes.len())) as i64;
        let is_nan = magnitude > infinity;
        magnitude > self.greatest_valid(number, infinity)
            && (!is_nan || self.only.is_none_or(|only| only(number, bits)))
    }

    /// e4m3 has no infinity: the pattern below its NaN is its largest number.
    fn greatest_valid(self, number: Number, infinity: i64) -> i64 {
        infinity - i64::from(self.what == Invalid::NanOrInf && number != Number::F8E4M3)
    }

    fn pass(self, dump: &Dump, earlier: Option<&Dump>, hashes: bool) -> Result<Found> {
        let (number, lanes) = (dump.element.number, dump.element.used_lanes());
        let Some(infinity) = infinity(number) else { return Ok(Default::default()) };
        let greatest_valid = self.greatest_valid(number, infinity);
        let task = |elements| {
            let (Found { mut matches, mut places, mut sum }, mut flags) = (Found::default(), Vec::new());
            let mut search = |first, block: &[u8], earlier: Option<&[u8]>| {
                if hashes {
                    sum.add(first * dump.element.size() as u64, block);
                }
                with_wide_vectors(
                    #[inline(always)]
                    || {
                        if mark_invalid(number, greatest_valid, block, earlier, &mut flags) {
                            self.narrow(number, block, &mut flags);
                            let found = Matches::of_flags(&flags, lanes, first);
                            places.extend(found.first.filter(|_| places.len() < MOST_PLACES));
                            matches = matches.merge(found);
                        }
                    },
                );
                Ok(())
            };
            match earlier {
                None => blocks([dump], elements, |first, [block]| search(first, block, None))?,
                Some(earlier) => blocks([dump, earlier], elements, |first, [new, old]| search(first, new, Some(old)))?,
            }
            Ok(Found { matches, places, sum })
        };
        in_parallel(dump, task, Found::merge)
    }

    /// Clears the flags of the NaNs that do not count.
    fn narrow(self, number: Number, block: &[u8], flags: &mut [bool]) {
        if self.only.is_some() {
            for (flag, value) in flags.iter_mut().zip(block.chunks_exact(number.size())) {
                *flag = *flag && self.matches(number, value);
            }
        }
    }
}

/// The bits of the positive infinity. `None` for integers.
fn infinity(number: Number) -> Option<i64> {
    match number {
        Number::F8E4M3 => Some(0x7e),
        Number::F8E5M2 => Some(0x7c),
        Number::F16 => Some(0x7c00),
        Number::Bf16 => Some(0x7f80),
        Number::F32 => Some(0x7f80_0000),
        Number::F64 => Some(0x7ff0 << 48),
        _ => None,
    }
}

/// Sets a flag for each value, unless a quick look shows that none is invalid.
#[inline(always)]
fn mark_invalid(number: Number, greatest_valid: i64, new: &[u8], old: Option<&[u8]>, flags: &mut Vec<bool>) -> bool {
    macro_rules! mark {
        ($bits:ty) => {{
            let (values, limit) = (new.as_chunks().0, greatest_valid as $bits);
            let mut greatest = 0;
            for &value in values {
                greatest = greatest.max(<$bits>::from_ne_bytes(value) & <$bits>::MAX);
            }
            if greatest <= limit {
                return false;
            }
            flags.resize(values.len(), false);
            for (flag, &value) in flags.iter_mut().zip(values) {
                *flag = <$bits>::from_ne_bytes(value) & <$bits>::MAX > limit;
            }
            for ((flag, value), old) in flags.iter_mut().zip(values).zip(old.unwrap_or_default().as_chunks().0) {
                *flag &= value != old;
            }
        }};
    }
    match number.size() {
        1 => mark!(i8),
        2 => mark!(i16),
        4 => mark!(i32),
        _ => mark!(i64),
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;
    use gputap_format::element::ElementType;

    /// The longest is shared among threads.
    #[test]
    fn a_search_gives_the_hash_of_all_the_bytes_or_none() {
        let cases = [("f16", 4099, true), ("e4m3", 1, true), ("c128", 700, true), ("f32", (2 << 20) + 5, true)];
        for (name, count, is_hashed) in
            cases.into_iter().chain([("f32x3", 700, false), ("f32x3p", 700, false), ("i32", 700, false)])
        {
            let element: ElementType = name.parse().unwrap();
            let bytes: Vec<_> = (0..count * element.size()).map(|at| (at % 101) as u8).collect();
            let expected = is_hashed.then(|| Hash::of(&bytes));
            let dump = Dump::from_bytes(name, bytes).with_type(element).unwrap();
            assert_eq!(Search::from(Invalid::Nan).run_and_hash(&dump).unwrap().1, expected, "{name}");
        }
    }
}
