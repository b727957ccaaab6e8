//! Summarises any number of durations in bounded memory.

use std::collections::HashMap;

/// With more distinct values than this, the median is taken from rounded ones.
const MOST_EXACT: usize = 1 << 14;
/// A rounded value is within one part in 2^11 of the real one.
const KEPT_BITS: u32 = 11;

#[derive(Default)]
pub(super) struct Durations {
    pub count: u64,
    pub total: u64,
    pub extremes: Option<(u64, u64)>,
    occurrences: HashMap<u64, u64>,
    rounding: bool,
}

impl Durations {
    pub fn add(&mut self, ns: u64) {
        self.count += 1;
        self.total = self.total.saturating_add(ns);
        self.extremes = Some(self.extremes.map_or((ns, ns), |(min, max)| (min.min(ns), max.max(ns))));
        *self.occurrences.entry(if self.rounding { rounded(ns) } else { ns }).or_default() += 1;
        if !self.rounding && self.occurrences.len() > MOST_EXACT {
            self.rounding = true;
            for (ns, times) in std::mem::take(&mut self.occurrences) {
                *self.occurrences.entry(rounded(ns)).or_default() += times;
            }
        }
    }

    pub fn mean(&self) -> Option<f64> {
        (self.count > 0).then(|| self.total as f64 / self.count as f64)
    }

    /// For an even count, midway between the middle two.
    pub fn median(&self) -> Option<f64> {
        let (min, max) = self.extremes?;
        let mut sorted: Vec<_> = self.occurrences.iter().collect();
        sorted.sort_unstable();
        let at = |position: u64| {
            let mut seen = 0;
            let found = sorted.iter().find(|&&(_, &times)| {
                seen += times;
                seen > position
            });
            found.map(|&(&ns, _)| ns.clamp(min, max) as f64)
        };
        Some(at((self.count - 1) / 2)?.midpoint(at(self.count / 2)?))
    }
}

/// The middle of the values that share their leading bits with `ns`.
fn rounded(ns: u64) -> u64 {
    let dropped = (u64::BITS - ns.leading_zeros()).saturating_sub(KEPT_BITS);
    (ns >> dropped << dropped) | (1 << dropped >> 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(values: impl IntoIterator<Item = u64>) -> Durations {
        let mut durations = Durations::default();
        values.into_iter().for_each(|ns| durations.add(ns));
        durations
    }

    #[test]
    fn few_values_give_the_exact_median() {
        assert_eq!(of([]).median(), None);
        assert_eq!(of([1_000_003, 7, 9_000_001]).median(), Some(1_000_003.0));
        assert_eq!(of([4, 1, 1, 100]).median(), Some(2.5));
    }

    #[test]
    fn many_values_give_a_close_median_in_little_memory() {
        let durations = of((0..=200_000).map(|step| 1_000_000 + step * 37));
        assert!((durations.median().unwrap() / 4_700_000.0 - 1.0).abs() < 0.0005);
        assert_eq!(durations.mean(), Some(4_700_000.0));
        assert!(durations.occurrences.len() < 4096);
    }
}
