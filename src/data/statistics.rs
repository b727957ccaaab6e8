//! Figures that describe a dump. Every lane of an element counts as one value.

use super::number::{ordinals, smallest_normal};
use super::scan::{blocks, in_parallel};
use super::{Dump, Value, decode};
use anyhow::Result;
use gputap_format::element::Number;
use gputap_format::processor::with_wide_vectors;
use serde::Serialize;

/// `min`, `max`, `mean` and `deviation` cover the finite values, and are `None` without any.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Statistics {
    pub min: Option<Value>,
    pub max: Option<Value>,
    pub mean: Option<f64>,
    /// The standard deviation of the population.
    pub deviation: Option<f64>,
    pub finite: u64,
    pub nan: u64,
    pub inf: u64,
    pub zero: u64,
    pub subnormal: u64,
}

impl Statistics {
    pub fn of(dump: &Dump) -> Result<Self> {
        let number = dump.element.number;
        let task = |elements| {
            let (mut total, mut values, mut exact) = (Partial::default(), Vec::new(), Vec::new());
            blocks([dump], elements, |_, [block]| {
                total = total.merge(with_wide_vectors(
                    #[inline(always)]
                    || Partial::of_block(number, block, &mut values, &mut exact),
                ));
                Ok(())
            })?;
            Ok(total)
        };
        let total = in_parallel(dump, task, Partial::merge)?;
        let any = total.finite > 0;
        let value = |key| match number {
            Number::I64 | Number::U64 => Value::of_ordinal(number, key),
            _ => Value::of_float(number, from_key(key)),
        };
        Ok(Self {
            min: any.then(|| value(total.min_key)),
            max: any.then(|| value(total.max_key)),
            mean: any.then(|| if total.sum.is_finite() { total.sum / total.finite as f64 } else { total.mean }),
            deviation: any.then_some(total.deviation),
            finite: total.finite,
            nan: total.nan,
            inf: total.inf,
            zero: total.zero,
            subnormal: total.subnormal,
        })
    }

    /// From the least to the greatest finite value.
    pub fn range(&self) -> Option<(f64, f64)> {
        Some((self.min?.to_f64(), self.max?.to_f64()))
    }
}

/// An integer that sorts like the float. The compiler vectorises a minimum of integers, but not one of floats.
#[inline(always)]
fn key(value: f64) -> i64 {
    let bits = value.to_bits() as i64;
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

fn from_key(key: i64) -> f64 {
    f64::from_bits(if key < 0 { key ^ i64::MAX } else { key } as u64)
}

#[inline(always)]
fn extremes(keys: impl Iterator<Item = i64>) -> (i64, i64) {
    let (mut least, mut greatest) = (i64::MAX, i64::MIN);
    for key in keys {
        (least, greatest) = (least.min(key), greatest.max(key));
    }
    (least, greatest)
}

#[inline(always)]
fn count(values: &[f64], test: impl Fn(f64) -> bool) -> u64 {
    let mut count = 0;
    for &value in values {
        count += u64::from(test(value));
    }
    count
}

/// Sums in many lanes, since one running sum of floats cannot be vectorised.
#[inline(always)]
fn sum(values: &[f64], term: impl Fn(f64) -> f64) -> f64 {
    let (rows, rest) = values.as_chunks::<16>();
    let mut lanes = [0.0; 16];
    for row in rows {
        for lane in 0..16 {
            lanes[lane] += term(row[lane]);
        }
    }
    lanes.into_iter().chain(rest.iter().map(|&value| term(value))).sum()
}

#[derive(Clone, Copy, Default)]
struct Partial {
    finite: u64,
    nan: u64,
    inf: u64,
    zero: u64,
    subnormal: u64,
    min_key: i64,
    max_key: i64,
    /// Gives the more exact mean, unless it overflows.
    sum: f64,
    mean: f64,
    deviation: f64,
}

impl Partial {
    #[inline(always)]
    fn of_block(number: Number, block: &[u8], values: &mut Vec<f64>, exact: &mut Vec<i64>) -> Self {
        decode(number, block, values);
        let mut part = Self::default();
        let mut keys = extremes(values.iter().map(|&value| key(value)));
        if !(from_key(keys.0).is_finite() && from_key(keys.1).is_finite()) {
            (part.nan, part.inf) = (count(values, f64::is_nan), count(values, f64::is_infinite));
            values.retain(|value| value.is_finite());
            keys = extremes(values.iter().map(|&value| key(value)));
        }
        if values.is_empty() {
            return part;
        }
        part.finite = values.len() as u64;
        let normal = smallest_normal(number);
        let tiny = count(values, |value| value.abs() < normal);
        if tiny > 0 {
            part.zero = count(values, |value| value == 0.0);
            part.subnormal = tiny - part.zero;
        }
        // Squares of very large or small doubles would leave the range.
        let scale = match from_key(keys.0).abs().max(from_key(keys.1).abs()) {
            1e140.. => 2f64.powi(-600),
            ..1e-140 => 2f64.powi(600),
            _ => 1.0,
        };
        let (scaled_sum, length) = (sum(values, |value| value * scale), values.len() as f64);
        let centre = if keys.0 == keys.1 { values[0] * scale } else { scaled_sum / length };
        let squares = sum(values, |value| (value * scale - centre) * (value * scale - centre));
        (part.sum, part.mean) = (scaled_sum / scale, centre / scale);
        part.deviation = (squares / length).sqrt() / scale;
        if matches!(number, Number::I64 | Number::U64) {
            ordinals(number, block, exact);
            keys = extremes(exact.iter().copied());
        }
        (part.min_key, part.max_key) = keys;
        part
    }

    fn merge(self, other: Self) -> Self {
        let finite = self.finite + other.finite;
        let moments = match (self.finite, other.finite) {
            (0, _) => other,
            (_, 0) => self,
            (mine, theirs) => {
                let (mine, theirs) = (mine as f64 / finite as f64, theirs as f64 / finite as f64);
                let half_step = other.mean / 2.0 - self.mean / 2.0;
                let within = (self.deviation * mine.sqrt()).hypot(other.deviation * theirs.sqrt());
                Self {
                    min_key: self.min_key.min(other.min_key),
                    max_key: self.max_key.max(other.max_key),
                    sum: self.sum + other.sum,
                    mean: self.mean + half_step * theirs + half_step * theirs,
                    deviation: within.hypot(half_step * (2.0 * (mine * theirs).sqrt())),
                    ..self
                }
            }
        };
        Self {
            finite,
            nan: self.nan + other.nan,
            inf: self.inf + other.inf,
            zero: self.zero + other.zero,
            subnormal: self.subnormal + other.subnormal,
            ..moments
        }
    }
}

/// Finite values in bins of equal width. A bin holds its lower edge, and the last one its upper edge too.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Histogram {
    /// One more than there are bins.
    pub edges: Vec<f64>,
    pub counts: Vec<u64>,
}

impl Histogram {
    /// At most `bins` (up to 255) bins over the finite values, which `statistics` describes. Each bin of an integer
    /// type spans the same number of integers.
    pub fn of(dump: &Dump, statistics: &Statistics, bins: u8) -> Result<Self> {
        let Some((low, mut high)) = statistics.range() else { return Ok(Self::default()) };
        let (number, mut bins) = (dump.element.number, bins.max(1));
        if !number.is_float() {
            let step = ((high - low + 1.0) / f64::from(bins)).ceil();
            bins = ((high - low + 1.0) / step).ceil() as u8;
            high = low + step * f64::from(bins);
        }
        // Halves, because the whole span of doubles overflows.
        let half_step = (high / 2.0 - low / 2.0) / f64::from(bins);
        if bins == 1 || half_step == 0.0 {
            return Ok(Self { edges: vec![low, high], counts: vec![statistics.finite] });
        }
        let task = |elements| {
            // Several tables, so that a run of equal values does not wait on one counter.
            let (mut tables, mut values, mut slots) = ([[0u32; 256]; 4], Vec::new(), Vec::new());
            blocks([dump], elements, |_, [block]| {
                with_wide_vectors(
                    #[inline(always)]
                    || {
                        decode(number, block, &mut values);
                        slots.resize(values.len(), 0);
                        find_bins(&values, low / 2.0, half_step, bins, &mut slots);
                    },
                );
                let (fours, rest) = slots.as_chunks::<4>();
                for four in fours {
                    (0..4).for_each(|table| tables[table][usize::from(four[table] as u8)] += 1);
                }
                rest.iter().for_each(|&slot| tables[0][usize::from(slot as u8)] += 1);
                Ok(())
            })?;
            Ok((0..bins.into()).map(|bin: usize| tables.iter().map(|table| u64::from(table[bin])).sum()).collect())
        };
        let counts = in_parallel(dump, task, |a: Vec<u64>, b| a.iter().zip(b).map(|(a, b)| a + b).collect())?;
        let edges = (0..bins).map(|bin| (low / 2.0 + half_step * f64::from(bin)) * 2.0).chain([high]).collect();
        Ok(Self { edges, counts })
    }
}

/// Leaves each value's bin in the low byte of its slot; 255 for one that is not finite.
#[inline(always)]
fn find_bins(values: &[f64], half_low: f64, half_step: f64, bins: u8, slots: &mut [u64]) {
    // Adding this leaves an integer in the low bits, which vectorises where a cast does not.
    const TO_INTEGER: f64 = (1u64 << 52) as f64;
    let last = f64::from(bins - 1);
    for (slot, &value) in slots.iter_mut().zip(values) {
        let bin = ((value / 2.0 - half_low) / half_step).floor();
        // The subtraction rounds, so the edges have the last word.
        let edge = |bin: f64| (half_low + half_step * bin) * 2.0;
        let bin = bin
            + if value < edge(bin) {
                -1.0
            } else if value >= edge(bin + 1.0) {
                1.0
            } else {
                0.0
            };
        let bin = if bin < last { bin } else { last };
        let bin = if bin > 0.0 { bin } else { 0.0 };
        *slot = (if value.abs() < f64::INFINITY { bin } else { 255.0 } + TO_INTEGER).to_bits();
    }
}
