//! `c10::ScalarType`, whose numbers are part of PyTorch's file format.

use gputap_format::element::{ElementType, Lanes, Number};

/// `uint8`, which workspaces have too.
pub const BYTE: u8 = 0;

pub fn element_type(scalar_type: u8) -> Option<ElementType> {
    use Number::*;
    let number = match scalar_type {
        0 | 11 => U8,
        1 => I8,
        2 => I16,
        3 => I32,
        4 => I64,
        5 | 8 => F16,
        6 | 9 => F32,
        7 | 10 => F64,
        15 => Bf16,
        23 => F8E5M2,
        24 => F8E4M3,
        27 => U16,
        28 => U32,
        29 => U64,
        _ => return None,
    };
    Some(ElementType { number, lanes: if (8..=10).contains(&scalar_type) { Lanes::Complex } else { Lanes::Packed(1) } })
}
