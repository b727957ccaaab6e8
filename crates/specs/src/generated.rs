//! The generated tables, and the short spellings that their rows use.

use crate::Answer::{Many, One};
use crate::Api::*;
use crate::Count::*;
use crate::Kind::*;
use crate::Lifetime::*;
use crate::Returns::{Code, Nothing};
use crate::Scalar::*;
use crate::Shape::{Bytes, ErrorCode, In, Out, Properties, Sources, Struct, Text, TextOut, TextPointerOut, Value};
use crate::{Answer, Api, Field, Function, Lifetime, Param, Returns, Scalar, Shape};

#[rustfmt::skip]
pub mod answers;
#[rustfmt::skip]
pub mod constants;
#[rustfmt::skip]
pub mod exports;
#[rustfmt::skip]
pub mod functions;
#[rustfmt::skip]
mod signatures;

const fn function(
    name: &'static str,
    base: &'static str,
    api: Api,
    words: u8,
    lifetime: Lifetime,
    returns: Returns,
    params: &'static [Param],
) -> Function {
    Function { name, base, api, params, returns, words, lifetime }
}

/// A slot, or a count of them, in a function that takes a large structure by value.
const fn by_convention(system_v: u8, aapcs64: u8) -> u8 {
    if cfg!(target_arch = "aarch64") { aapcs64 } else { system_v }
}

const fn param(name: &'static str, slot: u8, shape: Shape) -> Param {
    Param { name, slot, shape }
}

const fn field(name: &'static str, offset: u16, scalar: Scalar) -> Field {
    Field { name, offset, scalar }
}
