//! Finds scalar arguments whose bits are plainly of another type than their parameter.

use super::party::{Parameter, Party};
use crate::findings;
use crate::observe::ahead;
use gputap_format::element::Number;
use gputap_format::index::{Finding, FindingKind};

/// No program means a float whose bits are an integer this small.
const SMALL: i64 = 1 << 20;

/// The number that at most eight bytes spell.
pub fn unsigned(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

/// Reports an argument of an accepted launch. `describe` gives the end of the message and a reason.
pub fn report(
    party: &Party,
    parameter: &Parameter,
    fault: &str,
    is_proven: bool,
    describe: impl FnOnce() -> [String; 2],
) {
    let key = format!("{fault} {:?} {} {:?}", party.caller.kernel.map(|it| it.id), parameter.index, parameter.offset);
    if !findings::repeats(&key, is_proven) {
        let [what, reason] = describe();
        let message = format!("{parameter} of {} {what}", party.title());
        let finding = party.finding(FindingKind::Usage, is_proven, message, vec![reason]);
        ahead::raise(Some(key), Finding { arg: Some(parameter.index), arg_offset: parameter.offset, ..finding });
    }
}

/// `has_floats` if the kernel is known to work on floats. Kernels that only move bits take floats as integers.
pub fn check(party: &Party, parameter: impl FnOnce() -> Parameter, declared: Number, bytes: &[u8], has_floats: bool) {
    if let Some((is_proven, what)) = misfit(declared, bytes, has_floats) {
        let reason = "the driver copies an argument's bytes and converts nothing; pass a value of the parameter's type";
        report(party, &parameter(), "scalar", is_proven, || [what, reason.into()]);
    }
}

/// Whether that is proven, and what the bits are.
fn misfit(declared: Number, bytes: &[u8], has_floats: bool) -> Option<(bool, String)> {
    let (name, value, integer) = match declared {
        Number::F32 => {
            let bits = bytes.try_into().ok()?;
            ("float", format!("{:e}", f32::from_ne_bytes(bits)), i32::from_ne_bytes(bits).into())
        }
        Number::F64 => {
            let bits = bytes.try_into().ok()?;
            ("double", format!("{:e}", f64::from_ne_bytes(bits)), i64::from_ne_bytes(bits))
        }
        Number::I64 | Number::U64 if has_floats => {
            let bits = u64::from_ne_bytes(bytes.try_into().ok()?);
            let double = f64::from_bits(bits);
            let is_round = f64::from(double as f32) == double && round_float((double as f32).to_bits()).is_some();
            let is_misfit = is_round && !(bits as i64).unsigned_abs().is_power_of_two();
            return is_misfit.then(|| (false, format!("is the integer {bits:#x}; its bits are the double {double:?}")));
        }
        Number::I32 | Number::U32 if has_floats => {
            let integer = i32::from_ne_bytes(bytes.try_into().ok()?);
            // Limits and masks are powers of two.
            let float = round_float(integer as u32).filter(|_| !integer.unsigned_abs().is_power_of_two())?;
            return Some((false, format!("is the int {integer}; its bits are the float {float:?}")));
        }
        _ => return None,
    };
    let is = match integer {
        0 => return None,
        1.. => format!("is the {name} {value}, a subnormal"),
        _ => format!("is a {name} NaN"),
    };
    match integer {
        // The least float and a NaN of all ones have uses of their own.
        _ if (-SMALL..=SMALL).contains(&integer) => {
            Some((integer.abs() > 1, format!("{is}; its bits are the integer {integer}")))
        }
        _ if declared == Number::F64 && (0..1 << 32).contains(&integer) => {
            let float = round_float(integer as u32).map(|float| format!("the float {float:?}"));
            Some((true, format!("{is}; its bits are {}", float.unwrap_or(format!("the 32-bit word {integer:#x}")))))
        }
        _ => None,
    }
}

/// The float with these bits, if a person would write it.
fn round_float(bits: u32) -> Option<f32> {
    let float = f32::from_bits(bits);
    ((1e-3..=1e6).contains(&float.abs()) && bits.trailing_zeros() >= 12).then_some(float)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proof(declared: Number, bytes: &[u8]) -> Option<bool> {
        misfit(declared, bytes, true).map(|misfit| misfit.0)
    }

    #[test]
    fn only_bits_of_another_type_are_reported() {
        for integer in [2, 3, 1000, -2, -1000] {
            assert_eq!(proof(Number::F32, &i32::to_ne_bytes(integer)), Some(true));
            assert_eq!(proof(Number::F64, &i64::from(integer).to_ne_bytes()), Some(true));
        }
        assert_eq!(proof(Number::F32, &1i32.to_ne_bytes()), Some(false));
        assert_eq!(proof(Number::F64, &u64::from(1.5f32.to_bits()).to_ne_bytes()), Some(true));
        assert_eq!(proof(Number::I32, &3f32.to_ne_bytes()), Some(false));
        assert_eq!(proof(Number::U32, &1000f32.to_ne_bytes()), Some(false));
        assert_eq!(proof(Number::I64, &1000f64.to_ne_bytes()), Some(false));
        for integer in [0, -1, 1 << 62, i64::MAX, i64::MIN, 6_364_136_223_846_793_005] {
            assert_eq!(proof(Number::I64, &i64::to_ne_bytes(integer)), None);
        }
        for float in [0.0, -0.0, 1.0, 1e-30, f32::MIN_POSITIVE, 1e-38, f32::NAN, -f32::NAN, f32::NEG_INFINITY] {
            assert_eq!(proof(Number::F32, &float.to_ne_bytes()), None);
            assert_eq!(proof(Number::F64, &f64::from(float).to_ne_bytes()), None);
        }
        for integer in [0, -1, 1 << 30, i32::MAX, i32::MIN, 1_000_000_000, 1_103_515_245] {
            assert_eq!(proof(Number::I32, &integer.to_ne_bytes()), None);
        }
    }
}
