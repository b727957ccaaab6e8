//! Finds NaNs and infinities by their bits.

use super::Dump;
use super::scan::{blocks, in_parallel};
use anyhow::Result;
use gputap_format::element::Number;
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

/// Searches `dump`; integers hold nothing invalid. With `earlier`, which is at least as long, values that have the same
/// bits there do not count.
pub fn find_invalid(dump: &Dump, what: Invalid, earlier: Option<&Dump>) -> Result<Matches> {
    let (number, lanes) = (dump.element.number, dump.element.used_lanes());
    let infinity: i64 = match number {
        Number::F8E4M3 => 0x7e,
        Number::F8E5M2 => 0x7c,
        Number::F16 => 0x7c00,
        Number::Bf16 => 0x7f80,
        Number::F32 => 0x7f80_0000,
        Number::F64 => 0x7ff0 << 48,
        _ => return Ok(Matches::default()),
    };
    // e4m3 has no infinity: the pattern below its NaN is its largest number.
    let greatest_valid = infinity - i64::from(what == Invalid::NanOrInf && number != Number::F8E4M3);
    let task = |elements| {
        let (mut matches, mut flags) = (Matches::default(), Vec::new());
        let mut search = |first, block: &[u8], earlier: Option<&[u8]>| {
            with_wide_vectors(
                #[inline(always)]
                || {
                    if mark_invalid(number, greatest_valid, block, earlier, &mut flags) {
                        matches = matches.merge(Matches::of_flags(&flags, lanes, first));
                    }
                },
            );
            Ok(())
        };
        match earlier {
            None => blocks([dump], elements, |first, [block]| search(first, block, None))?,
            Some(earlier) => blocks([dump, earlier], elements, |first, [new, old]| search(first, new, Some(old)))?,
        }
        Ok(matches)
    };
    in_parallel(dump, task, Matches::merge)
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
