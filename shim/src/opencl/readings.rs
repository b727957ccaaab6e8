//! The ways in which a buffer's bytes are read as numbers, in the search for bad values.

use super::arguments::Operand;
use crate::session::settings;
use gputap_format::element::{ElementType, Lanes, Number};
use gputap_format::guess::{guess, may_be_largest_integers};
use gputap_format::index::{Buffer, Structure, TypeSource};
use std::ops::Range;

/// How many runs of floats one reading of a struct can have.
pub const MOST_RUNS: usize = 8;

/// One float type, and where the buffer has numbers of it.
#[derive(Clone, PartialEq)]
pub struct Reading {
    pub number: Number,
    /// The size of an element. 0 where every number counts.
    pub period: u32,
    /// The bytes of each element that hold such numbers.
    pub runs: Vec<Range<u32>>,
    /// The bytes may be anything, so only the bits that processors give their NaNs count. `F32` covers `F64` too.
    pub is_untyped: bool,
    /// It is there for the numbers of a larger magnitude, in the place of NaNs and infinities.
    pub limit: Option<u64>,
}

/// What the values that a reading has met are taken for.
#[derive(Clone, Copy, PartialEq)]
pub enum Meaning {
    Floats(Number),
    Integers,
    Unclear,
}

impl Reading {
    pub fn whole(number: Number, is_untyped: bool) -> Self {
        Self { number, period: 0, runs: Vec::new(), is_untyped, limit: None }
    }

    pub fn all_of(operand: &Operand) -> Vec<Self> {
        let mut readings = Self::of_floats(operand);
        let Some(limit) = settings().max_abs else { return readings };
        let mut typed: Vec<_> = readings.iter().filter(|reading| !reading.is_untyped).cloned().collect();
        typed.extend(plain_number(&operand.buffer).filter(|_| typed.is_empty()).map(|it| Self::whole(it, false)));
        readings.extend(typed.into_iter().map(|it| Self { limit: Some(it.number.magnitude_within(limit)), ..it }));
        readings
    }

    /// None for a buffer that is known to hold no floats.
    fn of_floats(operand: &Operand) -> Vec<Self> {
        let buffer = &operand.buffer;
        match (&buffer.structure, buffer.element) {
            _ if buffer.bytes == 0 => Vec::new(),
            (Some(_), _) if is_askew(buffer) => Vec::new(),
            (Some(structure), _) => Self::of_structure(structure),
            (_, Some(ElementType { number, lanes: Lanes::PaddedThree })) if number.is_float() => {
                let (size, used) = (number.size() as u32, 0..3 * number.size() as u32);
                vec![Self { number, period: 4 * size, runs: vec![used], is_untyped: false, limit: None }]
            }
            (_, Some(element)) if element.number.is_float() => vec![Self::whole(element.number, false)],
            _ if built_for(buffer).is_some() => match built_for(buffer) {
                Some(Number::F16) => vec![Self::whole(Number::F16, true)],
                Some(Number::F32 | Number::F64) => vec![Self::whole(Number::F32, true)],
                _ => Vec::new(),
            },
            _ if is_raw_bytes(buffer) || (buffer.element.is_none() && buffer.image.is_none()) => {
                let halves = operand.may_hold_halves.then(|| Self::whole(Number::F16, true));
                [Self::whole(Number::F32, true)].into_iter().chain(halves).collect()
            }
            _ => Vec::new(),
        }
    }

    fn of_structure(structure: &Structure) -> Vec<Self> {
        let mut readings = Vec::new();
        for number in [Number::F32, Number::F64, Number::F16] {
            let mut runs = Vec::<Range<u32>>::new();
            for field in structure.floats.iter().filter(|field| field.element.number == number) {
                let (size, used) = (field.element.size() as u32, (field.element.used_lanes() * number.size()) as u32);
                for start in (0..field.count).map(|index| field.offset + index * size) {
                    match runs.last_mut() {
                        Some(last) if last.end == start => last.end += used,
                        _ => runs.push(start..start + used),
                    }
                }
            }
            let reading = |runs: &[_]| Self {
                number,
                period: structure.bytes,
                runs: runs.into(),
                is_untyped: false,
                limit: None,
            };
            readings.extend(runs.chunks(MOST_RUNS).map(reading));
        }
        readings
    }

    /// `sample` is that of an answer with any NaN or infinity that is fresh.
    pub fn meaning(&self, buffer: &Buffer, sample: &[u8]) -> Meaning {
        if self.limit.is_some() {
            return Meaning::Floats(self.number);
        }
        if !self.is_untyped {
            let may_be_cast =
                self.period == 0 && self.number.size() >= 4 && buffer.type_source == Some(TypeSource::ArgumentInfo);
            return if may_be_cast && are_integers(sample) { Meaning::Integers } else { Meaning::Floats(self.number) };
        }
        let found = &sample[..16.min(sample.len())];
        if let Some(number) = built_for(buffer).filter(|&number| has_bad(found, number)) {
            return Meaning::Floats(number);
        }
        let is_halves = self.number == Number::F16;
        let guessed = guess(sample, if is_halves { &[Number::F16] } else { &[] }).map(|guess| guess.0);
        // Any two bytes resemble a half's NaN far too often.
        if is_halves {
            return if guessed == Some(Number::F16) { Meaning::Floats(Number::F16) } else { Meaning::Integers };
        }
        match guessed {
            _ if may_be_largest_integers(sample) => Meaning::Unclear,
            Some(number @ (Number::F32 | Number::F64)) if has_bad(found, number) => Meaning::Floats(number),
            // OpenCL has no such type. These are floats with few digits.
            Some(Number::Bf16) if !is_raw_bytes(buffer) => Meaning::Floats(Number::F32),
            _ if is_raw_bytes(buffer) && (guessed == Some(Number::U8) || are_opaque_pixels(sample)) => {
                Meaning::Integers
            }
            // The largest integer often stands for "none".
            _ if guessed.is_some_and(|number| !number.is_float())
                && !has_bad(&without_largest_integers(found), Number::F32) =>
            {
                Meaning::Integers
            }
            _ => Meaning::Unclear,
        }
    }
}

/// The type of all its numbers, if that is known.
pub fn plain_number(buffer: &Buffer) -> Option<Number> {
    let declared = buffer.element.filter(|element| element.lanes != Lanes::PaddedThree && !is_raw_bytes(buffer));
    built_for(buffer).or(declared.map(|element| element.number)).filter(|_| buffer.bytes > 0)
}

/// A rule of the user's counts for more.
fn built_for(buffer: &Buffer) -> Option<Number> {
    buffer.built_for.filter(|_| buffer.type_source != Some(TypeSource::Rule)).map(|element| element.number)
}

/// Whether it holds packed structs with floats at odd places, which our kernel does not read.
pub fn is_askew(buffer: &Buffer) -> bool {
    let Some(Structure { bytes, floats }) = &buffer.structure else { return false };
    floats.iter().any(|field| !(field.offset | bytes).is_multiple_of(field.element.number.size() as u32))
}

/// Libraries such as OpenCV pass memory of every type as `uchar *`.
fn is_raw_bytes(buffer: &Buffer) -> bool {
    let is_byte = |element| [Number::U8, Number::I8].map(ElementType::from).contains(&element);
    buffer.type_source == Some(TypeSource::ArgumentInfo) && buffer.element.is_some_and(is_byte)
}

/// Whether any number of this type in `bytes` is a NaN or an infinity.
fn has_bad(bytes: &[u8], number: Number) -> bool {
    let exponent: u16 = match number {
        Number::F64 => 0x7ff0,
        Number::F16 => 0x7c00,
        _ => 0x7f80,
    };
    let top = |value: &[u8]| value.last_chunk().map_or(0, |top| u16::from_le_bytes(*top));
    bytes.chunks_exact(number.size()).any(|value| top(value) & exponent == exponent)
}

/// OpenCV stores integers through pointers to floats, and each small negative one has the bits of a NaN. Words that are all
/// ones do not count, since programs also mark floats as unset with those.
fn are_integers(sample: &[u8]) -> bool {
    let words = sample.as_chunks().0.iter().map(|word| i32::from_le_bytes(*word));
    let is_small = |word: i32| word.unsigned_abs() < 1 << 20;
    // As the upper half of a double, this one is the NaN that processors make.
    let is_made_double = |word: i32| word == 0xfff8_0000_u32 as i32;
    words.clone().all(|word| is_small(word) && !is_made_double(word))
        && words.into_iter().any(|word| !(-1..=0).contains(&word))
}

/// Whether each word's last byte is 255, as an alpha channel mostly is.
fn are_opaque_pixels(sample: &[u8]) -> bool {
    sample.as_chunks::<4>().0.iter().all(|pixel| pixel[3] == u8::MAX)
}

/// Leaves the words that end in zeros, as the NaNs of CPUs and all infinities do, and few integers.
fn without_largest_integers(bytes: &[u8]) -> Vec<u8> {
    bytes.chunks_exact(4).filter(|word| word[..2] == [0, 0]).flatten().copied().collect()
}
