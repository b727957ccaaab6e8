//! Calls that are only counted: each had the arguments and the answer of an earlier one, its model.

use super::cursor::Cursor;

/// Calls in a row. They take turns among their models in a pattern that begins again after [`Repeats::PERIOD`] calls.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Repeats {
    /// How many bytes before this record each model's `Enter` stands, with its `Leave` right behind it. 0 for none.
    pub models: [u32; Self::MODELS],
    /// Two bits for each call, from the lowest.
    pattern: u64,
    pub count: u32,
}

impl Repeats {
    pub const MODELS: usize = 4;
    /// A loop of 1, 2, 3, 4, 6, 8 or 12 calls fits.
    pub const PERIOD: u32 = 24;
    pub const WORDS: usize = Self::MODELS + 3;

    /// Which model this call has.
    #[inline]
    pub fn model_of(&self, call: u32) -> usize {
        (self.pattern >> (2 * (call % Self::PERIOD)) & 3) as usize
    }

    /// How many of the calls have this model.
    pub fn count_of(&self, model: usize) -> u64 {
        let turns = (0..Self::PERIOD.min(self.count)).filter(|&turn| self.model_of(turn) == model);
        turns.map(|turn| u64::from((self.count - turn).div_ceil(Self::PERIOD))).sum()
    }

    /// Counts one more call, unless that needs a new record.
    #[inline]
    pub fn add(&mut self, model: usize, back: u32) -> bool {
        let fits_pattern = self.count < Self::PERIOD || (self.model_of(self.count) == model && self.count < u32::MAX);
        if !fits_pattern || ![0, back].contains(&self.models[model]) {
            return false;
        }
        if self.count < Self::PERIOD {
            self.pattern |= (model as u64) << (2 * self.count);
        }
        (self.models[model], self.count) = (back, self.count + 1);
        true
    }

    /// The record's body. The count is last, so that a writer who stores the words in turn is never caught halfway.
    #[inline]
    pub fn words(&self) -> [u32; Self::WORDS] {
        let [a, b, c, d] = self.models;
        [a, b, c, d, self.pattern as u32, (self.pattern >> 32) as u32, self.count]
    }

    pub(super) fn decode(mut body: Cursor) -> Option<Self> {
        let models = [body.u32()?, body.u32()?, body.u32()?, body.u32()?];
        Some(Self { models, pattern: body.u64()?, count: body.u32()? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loop_takes_one_record_and_keeps_its_order() {
        let (mut repeats, turns) = (Repeats::default(), [2, 0, 2]);
        assert!(turns.iter().cycle().take(1000).all(|&model| repeats.add(model, 40 + model as u32)));
        assert!((0..1000).all(|call| repeats.model_of(call) == turns[call as usize % 3]));
        assert_eq!([0, 1, 2].map(|model| repeats.count_of(model)), [333, 0, 667]);
        assert!(!repeats.add(2, 42) && !repeats.add(0, 99) && repeats.add(0, 40));
    }
}
