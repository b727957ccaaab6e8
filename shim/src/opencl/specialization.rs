//! Specialization constants. A module is kept with the program's values as its defaults, so that it builds the same code alone.

use super::args;
use super::lineage::{Code, Lineage};
use super::spirv::{instructions, words_of};
use crate::call::Call;
use crate::system::peek_bytes;
use rspirv::spirv::{Decoration, Op};
use std::collections::HashMap;

/// `clSetProgramSpecializationConstant`.
pub fn set(call: &mut Call) {
    let args::clSetProgramSpecializationConstant { program, spec_id, spec_size, spec_value } = call.args();
    let mut value = [0; 8];
    if call.forward() && value.get_mut(..spec_size as usize).is_some_and(|bytes| peek_bytes(spec_value, bytes)) {
        Lineage::of(program).constants.lock().insert(spec_id, u64::from_le_bytes(value));
    }
}

/// What the program's next build is made from.
pub fn next_code(lineage: &Lineage) -> Code {
    let constants = lineage.constants.lock().clone();
    let specialized = match &lineage.code {
        Code::Intermediate(module) if !constants.is_empty() => with_defaults(module, &constants),
        _ => None,
    };
    specialized.map_or_else(|| lineage.code.clone(), |words| Code::Intermediate(bytemuck::cast_slice(&words).into()))
}

/// `None` for a malformed module.
fn with_defaults(module: &[u8], constants: &HashMap<u32, u64>) -> Option<Vec<u32>> {
    const SPEC_ID: u32 = Decoration::SpecId as u32;
    let (mut words, mut values) = (words_of(module), HashMap::new());
    // Decorations come before all constants.
    for instruction in instructions(&mut words)? {
        match instruction {
            (Op::Decorate, [_, id, SPEC_ID, number]) => values.extend(constants.get(number).map(|&value| (*id, value))),
            (Op::SpecConstant, [_, _, id, default @ ..]) => {
                let halves = values.get(id).into_iter().flat_map(|value| [*value as u32, (value >> 32) as u32]);
                default.iter_mut().zip(halves).for_each(|(word, half)| *word = half);
            }
            (Op::SpecConstantTrue | Op::SpecConstantFalse, [first, _, id]) => {
                if let Some(&value) = values.get(id) {
                    let op = if value == 0 { Op::SpecConstantFalse } else { Op::SpecConstantTrue };
                    *first = *first & !0xffff | op as u32;
                }
            }
            _ => {}
        }
    }
    Some(words)
}
