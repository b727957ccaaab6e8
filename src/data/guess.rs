//! A type for a dump that has none, from its element size and a sample of its content.

use super::{Dump, decode};
use anyhow::Result;
use gputap_format::element::{ElementType, Lanes, Number};
use gputap_format::index::TypeSource;

const PROBES: u64 = 64;
const PROBE_BYTES: u64 = 256;

impl Dump {
    /// Gives it a type marked as a guess, unless it has one.
    pub fn or_guessed(self) -> Result<Self> {
        if self.type_source.is_some() {
            return Ok(self);
        }
        let sample = self.sample()?;
        let size = self.shape.elemsize as usize;
        let (floats, otherwise): (&[Number], _) = match size {
            2 => (&[Number::Bf16, Number::F16], Number::I16),
            4 => (&[Number::F32], Number::I32),
            8 => (&[Number::F64, Number::F32], Number::I64),
            _ if size.is_multiple_of(4) => (&[Number::F32], Number::I32),
            _ => (&[], Number::U8),
        };
        let number = floats.iter().copied().find(|&number| looks_like(number, &sample)).unwrap_or(otherwise);
        let opaque_pixels = size == 4 && sample.as_chunks::<4>().0.iter().all(|pixel| pixel[3] == 0xff);
        let element = match number {
            Number::I32 if opaque_pixels && self.shape.height > 1 => {
                ElementType { number: Number::U8, lanes: Lanes::Packed(4) }
            }
            _ => number.into(),
        };
        self.typed(element, TypeSource::Content)
    }

    /// Pieces from all over the data, each starting on an element.
    fn sample(&self) -> Result<Vec<u8>> {
        let size = u64::from(self.shape.elemsize);
        let stride = (self.bytes() / PROBES).max(PROBE_BYTES).next_multiple_of(size);
        let mut sample = Vec::new();
        for offset in (0..self.bytes()).step_by(stride as usize) {
            let end = sample.len();
            sample.resize(end + PROBE_BYTES.min(self.bytes() - offset) as usize, 0);
            self.read_at(offset, &mut sample[end..])?;
        }
        Ok(sample)
    }
}

/// Real floats have moderate exponents. Small integers read as subnormals, and negative ones as NaNs with a payload,
/// which arithmetic does not make.
fn looks_like(number: Number, sample: &[u8]) -> bool {
    let usual = match number {
        // An f16 of ordinary size is far outside this range when read as a bf16.
        Number::Bf16 => 1e-4..1e3,
        Number::F16 => 6.2e-5..6e4,
        _ => 1e-20..1e20,
    };
    let mut values = Vec::new();
    decode(number, sample, &mut values);
    values.retain(|&value| value != 0.0);
    let plain_nan = |value: f64| value.abs().to_bits() == f64::NAN.to_bits();
    let plausible = values.iter().filter(|v| usual.contains(&v.abs()) || v.is_infinite() || plain_nan(**v)).count();
    plausible * 10 >= values.len() * 9
}
