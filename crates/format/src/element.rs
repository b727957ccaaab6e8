//! The type of a dump's elements.

use serde::{Deserialize, Serialize};
use std::{fmt, str::FromStr};

/// The type of one lane of an element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Number {
    U8,
    U16,
    U32,
    U64,
    I8,
    I16,
    I32,
    I64,
    /// OCP's 8-bit float without infinities.
    F8E4M3,
    F8E5M2,
    F16,
    Bf16,
    F32,
    F64,
}

/// Each number's name, then the other spellings that users may type.
const SPELLINGS: [(Number, &[&str]); 14] = [
    (Number::U8, &["u8", "uint8", "uchar"]),
    (Number::U16, &["u16", "uint16", "ushort"]),
    (Number::U32, &["u32", "uint32", "uint"]),
    (Number::U64, &["u64", "uint64", "ulong"]),
    (Number::I8, &["i8", "int8", "char"]),
    (Number::I16, &["i16", "int16", "short"]),
    (Number::I32, &["i32", "int32", "int"]),
    (Number::I64, &["i64", "int64", "long"]),
    (Number::F8E4M3, &["e4m3", "f8e4m3", "fp8e4m3", "fp8_e4m3", "float8_e4m3fn"]),
    (Number::F8E5M2, &["e5m2", "f8e5m2", "fp8e5m2", "fp8_e5m2", "float8_e5m2"]),
    (Number::F16, &["f16", "float16", "fp16", "half"]),
    (Number::Bf16, &["bf16", "bfloat16"]),
    (Number::F32, &["f32", "float32", "fp32", "float"]),
    (Number::F64, &["f64", "float64", "fp64", "double"]),
];

impl Number {
    pub const fn size(self) -> usize {
        use Number::*;
        match self {
            U8 | I8 | F8E4M3 | F8E5M2 => 1,
            U16 | I16 | F16 | Bf16 => 2,
            U32 | I32 | F32 => 4,
            U64 | I64 | F64 => 8,
        }
    }

    pub const fn is_float(self) -> bool {
        use Number::*;
        matches!(self, F8E4M3 | F8E5M2 | F16 | Bf16 | F32 | F64)
    }

    pub const fn is_signed(self) -> bool {
        !matches!(self, Self::U8 | Self::U16 | Self::U32 | Self::U64)
    }

    /// The number in the first bytes. That is exact, but for 64-bit integers beyond 2^53.
    pub fn value(self, bytes: &[u8]) -> f64 {
        let bits = bytes[..self.size()].iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        let unused = 64 - 8 * self.size() as u32;
        let (exponent_bits, fraction_bits) = match self {
            Self::F64 => return f64::from_bits(bits),
            Self::F32 => return f32::from_bits(bits as u32).into(),
            Self::Bf16 => return f32::from_bits((bits as u32) << 16).into(),
            Self::F16 => (5, 10),
            Self::F8E5M2 => (5, 2),
            Self::F8E4M3 => (4, 3),
            _ if self.is_signed() => return ((bits << unused) as i64 >> unused) as f64,
            _ => return bits as f64,
        };
        let (top, one) = ((1 << exponent_bits) - 1, 1u64 << fraction_bits);
        let (exponent, fraction) = ((bits >> fraction_bits) as i32 & top, bits & (one - 1));
        let magnitude = match exponent {
            _ if self == Self::F8E4M3 && bits & 0x7f == 0x7f => f64::NAN,
            _ if self != Self::F8E4M3 && exponent == top => [f64::NAN, f64::INFINITY][usize::from(fraction == 0)],
            0 => fraction as f64 / one as f64 * 2f64.powi(1 - top / 2),
            _ => (one + fraction) as f64 / one as f64 * 2f64.powi(exponent - top / 2),
        };
        if bits >> (63 - unused) == 1 { -magnitude } else { magnitude }
    }

    /// The greatest magnitude that is no more than `limit`: an integer's as it is, and a float's bits without the sign.
    pub fn magnitude_within(self, limit: f64) -> u64 {
        if !self.is_float() {
            return limit as u64;
        }
        // Floats rise with their bits, and no NaN is within a limit.
        let (mut within, mut beyond) = (0, u64::MAX >> (65 - 8 * self.size()));
        while beyond - within > 1 {
            let middle = within + (beyond - within) / 2;
            *if self.value(&middle.to_le_bytes()) <= limit { &mut within } else { &mut beyond } = middle;
        }
        within
    }

    /// A float type's greatest finite value.
    pub fn largest(self) -> f64 {
        self.value(&self.magnitude_within(f64::MAX).to_le_bytes())
    }

    pub fn name(self) -> &'static str {
        SPELLINGS[self as usize].1[0]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lanes {
    /// A scalar (1), a vector or a pixel's channels: `f32`, `u8x4`.
    Packed(u8),
    /// Three values in the room of four, as in OpenCL's `float3`: `f32x3p`. The fourth holds anything.
    PaddedThree,
    /// A real and an imaginary part: `c64` is two `f32`.
    Complex,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct ElementType {
    pub number: Number,
    pub lanes: Lanes,
}

impl ElementType {
    /// How many numbers an element has room for.
    pub const fn stored_lanes(self) -> usize {
        match self.lanes {
            Lanes::Packed(count) => count as usize,
            Lanes::PaddedThree => 4,
            Lanes::Complex => 2,
        }
    }

    /// How many of those, from the first, mean something.
    pub const fn used_lanes(self) -> usize {
        if matches!(self.lanes, Lanes::PaddedThree) { 3 } else { self.stored_lanes() }
    }

    pub const fn size(self) -> usize {
        self.number.size() * self.stored_lanes()
    }
}

impl From<Number> for ElementType {
    fn from(number: Number) -> Self {
        Self { number, lanes: Lanes::Packed(1) }
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let name = self.number.name();
        match self.lanes {
            Lanes::Packed(1) => write!(out, "{name}"),
            Lanes::Packed(count) => write!(out, "{name}x{count}"),
            Lanes::PaddedThree => write!(out, "{name}x3p"),
            Lanes::Complex => write!(out, "c{}", self.size() * 8),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("unknown type {given:?}; the nearest is {nearest} (types look like f32, bf16, e4m3, i64, u8x4, c64)")]
pub struct UnknownType {
    given: String,
    nearest: &'static str,
}

impl FromStr for ElementType {
    type Err = UnknownType;

    fn from_str(text: &str) -> Result<Self, UnknownType> {
        if let Some(element) = parse(text) {
            return Ok(element);
        }
        let lower = text.trim().to_ascii_lowercase();
        parse(&lower).ok_or_else(|| UnknownType {
            given: text.to_owned(),
            nearest: crate::settings::nearest(&lower, SPELLINGS.iter().rev().flat_map(|row| row.1).copied()),
        })
    }
}

fn parse(text: &str) -> Option<ElementType> {
    let complex = |number| Some(ElementType { number, lanes: Lanes::Complex });
    match text {
        "c32" | "complex32" => return complex(Number::F16),
        "c64" | "complex64" => return complex(Number::F32),
        "c128" | "complex128" => return complex(Number::F64),
        _ => {}
    }
    let (name, lanes) = match text.split_once('x') {
        None => (text, Lanes::Packed(1)),
        Some((name, "3p")) => (name, Lanes::PaddedThree),
        Some((name, count)) => (name, Lanes::Packed(count.parse().ok().filter(|&count| count > 0)?)),
    };
    let number = SPELLINGS.iter().find(|row| row.1.contains(&name))?.0;
    Some(ElementType { number, lanes })
}

impl From<ElementType> for String {
    fn from(element: ElementType) -> Self {
        element.to_string()
    }
}

impl TryFrom<String> for ElementType {
    type Error = UnknownType;

    fn try_from(text: String) -> Result<Self, UnknownType> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// From IEEE 754 and OCP's table of 8-bit floats.
    #[test]
    fn bits_have_their_values_and_limits_their_bits() {
        use Number::*;
        for (number, bits, value) in [
            (F16, 0x7bff, 65504.0),
            (F16, 0x0001, 2f64.powi(-24)),
            (Bf16, 0x4049, 3.140625),
            (F8E4M3, 0x7e, 448.0),
            (F8E5M2, 0x7b, 57344.0),
            (F32, 0x4479_c000, 999.0),
            (I16, 300, 300.0),
        ] {
            assert_eq!(number.value(&u64::to_le_bytes(bits)), value, "{number:?}");
            assert_eq!(number.magnitude_within(value * 1.000_000_01), bits, "{number:?}");
        }
        assert_eq!((F16.value(&[0, 0xfc]), I8.value(&[0x80]), U8.value(&[0x80])), (f64::NEG_INFINITY, -128.0, 128.0));
        assert!(F16.value(&[1, 0x7c]).is_nan() && F8E4M3.value(&[0xff]).is_nan());
    }

    #[test]
    fn names_read_back_with_their_sizes() {
        for (name, size) in [("f32", 4), ("bf16", 2), ("e5m2", 1), ("u8x4", 4), ("f32x3p", 16), ("c128", 16)] {
            let element: ElementType = name.parse().unwrap();
            assert_eq!((element.to_string().as_str(), element.size()), (name, size));
        }
        assert!(SPELLINGS.iter().all(|(number, names)| number.name() == names[0]));
        assert!("f32x0".parse::<ElementType>().is_err());
    }
}
