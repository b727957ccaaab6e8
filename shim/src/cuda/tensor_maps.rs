//! Remembers tensor maps, which give a buffer its type and size. A kernel gets one by value, and it starts with its address.

use crate::call::Call;
use crate::launch::watches_memory;
use crate::system::{Lock, PerProcess, peek, peek_item};
use foldhash::HashMap;
use gputap_format::element::Number;

/// Programs make maps anew for each launch, so old ones can go.
const REMEMBERED: usize = 1 << 14;

/// The part of a map's 128 bytes that holds its address, type and sizes.
type Start = [u8; 64];

#[derive(Clone, Copy)]
pub struct Mapped {
    pub number: Option<Number>,
    pub bytes: u64,
}

static MAPS: PerProcess<Lock<HashMap<Start, Mapped>>> = PerProcess::new();

/// All the `cuTensorMapEncode*` functions.
pub fn encode(call: &mut Call) {
    if call.forward()
        && watches_memory()
        && let Some((start, mapped)) = peek(call.arg("tensorMap")).zip(describe(call))
    {
        let mut maps = MAPS.lock();
        if maps.len() == REMEMBERED {
            maps.clear();
        }
        maps.insert(start, mapped);
    }
}

fn describe(call: &Call) -> Option<Mapped> {
    use Number::*;
    let number =
        *[U8, U16, U32, I32, U64, I64, F16, F32, F64, Bf16, F32, F32, F32].get(call.arg("tensorDataType") as usize)?;
    let item = |list, index: u64| peek_item(call.arg(list) as *const u64, index);
    let mut bytes = item("globalDim", 0)? * number.size() as u64;
    for axis in 1..call.arg("tensorRank") {
        bytes = bytes.checked_add((item("globalDim", axis)? - 1).checked_mul(item("globalStrides", axis - 1)?)?)?;
    }
    // There is no type for 8-bit floats, which pass as bytes.
    Some(Mapped { number: Some(number).filter(|&number| number != U8), bytes })
}

/// The map that these bytes of a parameter start with.
pub fn find(bytes: &[u8]) -> Option<Mapped> {
    MAPS.existing()?.lock().get(bytes.first_chunk()?).copied()
}
