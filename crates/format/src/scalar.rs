//! A kernel argument's value in words.

use crate::c_types;
use crate::element::Number::{self, *};
use crate::processor::is_high_address;

/// A struct can hold hundreds of pointers.
const MOST_POINTERS: usize = 8;
/// The name of a template's instance can fill a screen.
const LONGEST_TYPE: usize = 60;

/// `argument 2 float gravity`, or as much of that as is known.
pub fn declaration(index: usize, type_name: Option<&str>, name: Option<&str>) -> String {
    let mut text = format!("argument {index}");
    for word in [type_name.filter(|text| text.len() <= LONGEST_TYPE), name].into_iter().flatten() {
        text.extend([" ", word]);
    }
    text
}

/// The value of an argument that is passed as these bytes. Where the type does not tell how to read them, the text
/// gives the likely reading and says so. `memory_at` describes the program's memory at an address.
pub fn value_text(type_name: Option<&str>, bytes: &[u8], memory_at: impl Fn(u64) -> Option<String>) -> String {
    let type_name = type_name.unwrap_or_default().trim_start_matches("const ").trim_end_matches(" const");
    if let Some(element) = c_types::of_value(type_name, bytes.len()) {
        let lanes = bytes.chunks(element.number.size()).take(element.used_lanes());
        let lanes: Vec<_> = lanes.map(|lane| number_text(element.number, lane)).collect();
        return if let [only] = &lanes[..] { only.clone() } else { format!("({})", lanes.join(", ")) };
    }
    if let Ok(word) = bytes.try_into().map(u64::from_ne_bytes) {
        let is_pointer = type_name.trim_end_matches(" restrict").ends_with('*');
        match memory_at(word) {
            Some(memory) => return memory,
            None if is_pointer && word == 0 => return "NULL".into(),
            None if is_pointer => return format!("the address {word:#x}"),
            None if is_high_address(word) => return format!("{word:#x} (probably an address)"),
            None => {}
        }
    }
    match likely_number(bytes) {
        Some(number) => format!("{} (probably {})", number_text(number, bytes), number.name()),
        None => struct_text(bytes, memory_at),
    }
}

/// `the f32 2.5`, for bytes that may be a number of some type.
pub fn likely_reading(bytes: &[u8]) -> Option<String> {
    let number = likely_number(bytes).filter(|_| !is_high_address(bits(bytes)))?;
    Some(format!("the {} {}", number.name(), number_text(number, bytes)))
}

/// As floats, the usual integers are absurdly small, or NaNs.
fn likely_number(bytes: &[u8]) -> Option<Number> {
    let (integer, float, usual) = match bytes.len() {
        1 => return Some(U8),
        2 => (I16, F16, 1e-3..6e4),
        4 => (I32, F32, 1e-20..1e20),
        8 => (I64, F64, 1e-100..1e100),
        _ => return None,
    };
    let magnitude = float_value(float, bits(bytes)).abs();
    Some(if usual.contains(&magnitude) || magnitude.is_infinite() { float } else { integer })
}

fn struct_text(bytes: &[u8], memory_at: impl Fn(u64) -> Option<String>) -> String {
    let mut text = format!("a struct of {} bytes", bytes.len());
    let mut pointers = 0;
    for (offset, word) in (0..).step_by(8).zip(bytes.as_chunks().0) {
        if let Some(memory) = memory_at(u64::from_ne_bytes(*word)) {
            pointers += 1;
            if pointers <= MOST_POINTERS {
                text += &format!("; at +{offset}: {memory}");
            }
        }
    }
    if pointers > MOST_POINTERS {
        text += &format!("; and {} more", pointers - MOST_POINTERS);
    }
    text
}

fn bits(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
}

fn number_text(number: Number, bytes: &[u8]) -> String {
    let (word, spare_bits) = (bits(bytes), 64 - 8 * bytes.len());
    match number {
        U8 | U16 | U32 | U64 => word.to_string(),
        I8 | I16 | I32 | I64 => (((word << spare_bits) as i64) >> spare_bits).to_string(),
        F64 => format!("{:?}", f64::from_bits(word)),
        _ => format!("{:?}", float_value(number, word) as f32),
    }
}

fn float_value(number: Number, word: u64) -> f64 {
    match number {
        F64 => f64::from_bits(word),
        F32 => f32::from_bits(word as u32).into(),
        Bf16 => float_value(F32, word << 16),
        F8E5M2 => float_value(F16, word << 8),
        F8E4M3 if word & 0x7f == 0x7f => f64::NAN,
        // Moved into an f16, its exponent has a bias of 15 instead of 7.
        F8E4M3 => float_value(F16, (word & 0x80) << 8 | (word & 0x7f) << 7) * 256.0,
        // Moved into an f32, it has one of 127 instead of 15. The largest exponent must stay the largest.
        _ if word & 0x7c00 == 0x7c00 => float_value(F32, (word & 0x8000) << 16 | 0x7f80_0000 | (word & 0x3ff) << 13),
        _ => float_value(F32, (word & 0x8000) << 16 | (word & 0x7fff) << 13) * 2f64.powi(112),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(type_name: &str, bytes: &[u8]) -> String {
        let memory_at = |address| (address == 0x7000).then(|| "mem3".into());
        value_text(Some(type_name).filter(|name| !name.is_empty()), bytes, memory_at)
    }

    #[test]
    fn a_declared_type_decides() {
        assert_eq!(text("long", &3_000_000_000u64.to_ne_bytes()), "3000000000");
        assert_eq!(text("long", &0x7000u64.to_ne_bytes()), "28672");
        assert_eq!(text("const int", &(-7i32).to_ne_bytes()), "-7");
        assert_eq!(text("float2", [1.5f32, -2.0].map(f32::to_ne_bytes).as_flattened()), "(1.5, -2.0)");
        for (bits, value) in [(0xc100u16, "-2.5"), (0x7bff, "65504.0"), (0xfc00, "-inf"), (1, "5.9604645e-8")] {
            assert_eq!(text("half", &bits.to_ne_bytes()), value);
        }
        assert_eq!(text("c10::BFloat16", &0x3fc0u16.to_ne_bytes()), "1.5");
        assert_eq!([text("__nv_fp8_e4m3", &[0x7e]), text("__nv_fp8_e5m2", &[0x7b])], ["448.0", "57344.0"]);
        assert_eq!(text("float*", &[0; 8]), "NULL");
        assert_eq!(text("float*", &0xdead0u64.to_ne_bytes()), "the address 0xdead0");
    }

    #[test]
    fn without_a_type_the_reading_says_that_it_is_a_guess() {
        assert_eq!(text("", &3_000_000_000u64.to_ne_bytes()), "3000000000 (probably i64)");
        assert_eq!(text("", &(-1i32).to_ne_bytes()), "-1 (probably i32)");
        assert_eq!(text("real", &0.25f32.to_ne_bytes()), "0.25 (probably f32)");
        assert_eq!(text("", &1e-30f64.to_ne_bytes()), "1e-30 (probably f64)");
        assert_eq!(text("", &0x7000u64.to_ne_bytes()), "mem3");
        let words = [5, 0x7000u64, 9].map(u64::to_ne_bytes);
        assert_eq!(text("Params", words.as_flattened()), "a struct of 24 bytes; at +8: mem3");
    }
}
