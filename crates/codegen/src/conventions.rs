//! Where each calling convention puts a function's arguments. Slots count its integer registers, then the words of its stack.

use crate::rows::FIRST_FLOAT_SLOT;

#[derive(Clone, Copy)]
pub enum Class {
    Float,
    /// An integer, a pointer or a structure.
    Words(usize),
}

pub struct Placement {
    pub slots: Vec<usize>,
    /// How many of the slots have to be forwarded.
    pub words: usize,
}

/// x86-64. What is larger than two words, or does not fit, goes on the stack and leaves the registers to later arguments.
pub fn system_v(classes: &[Class]) -> Placement {
    const REGISTERS: usize = 6;
    let (mut register, mut stack, mut float) = (0, REGISTERS, FIRST_FLOAT_SLOT);
    let place = |class: &Class| match *class {
        Class::Float => take(&mut float, 1),
        Class::Words(words @ ..=2) if register + words <= REGISTERS => take(&mut register, words),
        Class::Words(words) => take(&mut stack, words),
    };
    Placement { slots: classes.iter().map(place).collect(), words: if stack > REGISTERS { stack } else { register } }
}

/// aarch64. What is larger than two words is passed by the address of a copy, and nothing lies partly in registers.
pub fn aapcs64(classes: &[Class]) -> Placement {
    const REGISTERS: usize = 8;
    let (mut next, mut float) = (0, FIRST_FLOAT_SLOT);
    let place = |class: &Class| match *class {
        Class::Float => take(&mut float, 1),
        Class::Words(2) => {
            next += usize::from(next == REGISTERS - 1);
            take(&mut next, 2)
        }
        Class::Words(_) => take(&mut next, 1),
    };
    Placement { slots: classes.iter().map(place).collect(), words: next }
}

fn take(next: &mut usize, words: usize) -> usize {
    std::mem::replace(next, *next + words)
}

/// The source of a number that may differ between the two.
pub fn by_convention([system_v, aapcs64]: [usize; 2]) -> String {
    if system_v == aapcs64 { system_v.to_string() } else { format!("by_convention({system_v}, {aapcs64})") }
}
