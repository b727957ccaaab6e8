//! Where a dump has its extremes, and its NaNs and infinities.

use super::scan::{blocks, in_parallel};
use super::{Dump, Statistics, Value, decode};
use anyhow::Result;
use gputap_format::processor::with_wide_vectors;

/// Elements by their numbers.
#[derive(Default)]
pub struct Places {
    /// The first that has the least finite value in any lane, and the same for the greatest.
    pub min: Option<u64>,
    pub max: Option<u64>,
    /// The first of those that have a NaN or an infinity.
    pub bad: Vec<u64>,
    pub bad_count: u64,
}

impl Places {
    /// `statistics` are those of this dump.
    pub fn of(dump: &Dump, statistics: &Statistics, most_bad: usize) -> Result<Self> {
        let (number, lanes) = (dump.element.number, dump.element.used_lanes());
        let has_bad = statistics.nan + statistics.inf > 0;
        let task = |elements| {
            let (mut places, mut values) = (Self::default(), Vec::new());
            blocks([dump], elements, |first, [block]| {
                with_wide_vectors(
                    #[inline(always)]
                    || decode(number, block, &mut values),
                );
                let find = |wanted: Option<Value>| {
                    let bits = wanted?.to_f64().to_bits();
                    // Neighbouring 64-bit integers decode to the same double.
                    let is_exact =
                        |at: usize| Some(Value::read(number, &block[at * number.size()..][..number.size()])) == wanted;
                    let at = (0..values.len()).find(|&at| values[at].to_bits() == bits && is_exact(at))?;
                    Some(first + (at / lanes) as u64)
                };
                places.min = places.min.or_else(|| find(statistics.min));
                places.max = places.max.or_else(|| find(statistics.max));
                if has_bad {
                    places.add_bad(first, values.chunks(lanes), most_bad);
                }
                Ok(())
            })?;
            Ok(places)
        };
        let mut places = in_parallel(dump, task, Self::merge)?;
        places.bad.truncate(most_bad);
        Ok(places)
    }

    fn add_bad<'a>(&mut self, first: u64, elements: impl Iterator<Item = &'a [f64]>, most: usize) {
        for (number, _) in (first..).zip(elements).filter(|(_, lanes)| lanes.iter().any(|lane| !lane.is_finite())) {
            self.bad_count += 1;
            self.bad.extend((self.bad.len() < most).then_some(number));
        }
    }

    fn merge(mut self, later: Self) -> Self {
        self.bad.extend(later.bad);
        let bad_count = self.bad_count + later.bad_count;
        Self { min: self.min.or(later.min), max: self.max.or(later.max), bad: self.bad, bad_count }
    }
}
