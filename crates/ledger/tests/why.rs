//! Reasons are given only where the buffers prove them. The outputs are computed here, by the host's arithmetic.

use gputap_format::chains::{Bad, Birth, Operand, Reason};
use gputap_format::element::Number;
use gputap_ledger::Blame;
use gputap_ledger::why::{Values, explain};

const SIDE: usize = 8;
const INF: f32 = f32::INFINITY;

/// 1, 2, 3 and so on, but for these elements.
fn ramp(changes: &[(usize, f32)]) -> Vec<f32> {
    let value = |at: usize| changes.iter().find(|change| change.0 == at).map_or(at as f32 + 1.0, |change| change.1);
    (0..SIDE * SIDE).map(value).collect()
}

/// The reason, how many inputs are quoted, and the blame for the first.
fn why(kind: Bad, inputs: &[&[f32]], kernel: impl Fn(usize) -> f32) -> (Option<Reason>, usize, Blame) {
    let output: Vec<_> = (0..SIDE * SIDE).map(kernel).collect();
    let first = output.iter().position(|it| if kind == Bad::Nan { it.is_nan() } else { it.is_infinite() }).unwrap();
    let bytes_of = |values: &[f32]| values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>();
    let bytes: Vec<_> = [&output[..]].iter().chain(inputs).map(|values| bytes_of(values)).collect();
    let (number, count) = (Number::F32, output.len() as u64);
    let values = |id: usize| Values {
        id,
        operand: Operand::default(),
        number,
        layout: None,
        count,
        start: 0,
        bytes: &bytes[id],
    };
    let all: Vec<_> = (0..bytes.len()).map(values).collect();
    let mut birth = Birth::default();
    birth.link.kind = kind;
    let blames = explain(&mut birth, &all[0], first as u64, &all[1..]);
    (birth.why.reason, birth.why.inputs.len(), blames[0].1)
}

#[test]
fn each_way_to_make_a_nan_is_named() {
    let (zeros, infinities) = (ramp(&[(9, 0.0), (20, 0.0)]), ramp(&[(9, INF), (30, INF)]));
    let (zero, infinity, negative) = (ramp(&[(9, 0.0)]), ramp(&[(9, INF)]), ramp(&[(9, -2.0), (11, -0.5)]));
    let reason = |inputs: &[&[f32]], kernel: &dyn Fn(usize) -> f32| why(Bad::Nan, inputs, kernel).0;
    assert_eq!(reason(&[&zeros, &zero], &|at| zeros[at] / zero[at]), Some(Reason::ZeroByZero));
    assert_eq!(reason(&[&negative], &|at| negative[at].ln()), Some(Reason::NegativeInput));
    assert_eq!(reason(&[&infinities, &infinity], &|at| infinities[at] - infinity[at]), Some(Reason::InfMinusInf));
    assert_eq!(reason(&[&infinities, &zeros], &|at| infinities[at] * zeros[at]), Some(Reason::InfTimesZero));
}

#[test]
fn a_softmax_fails_only_in_a_row_that_is_all_masked() {
    let masked: Vec<_> = (0..SIDE * SIDE).map(|at| if at / SIDE == 2 || at % SIDE > 5 { -INF } else { 1.0 }).collect();
    let softmax =
        |at: usize| masked[at].exp() / masked[at / SIDE * SIDE..][..SIDE].iter().map(|it| it.exp()).sum::<f32>();
    assert_eq!(why(Bad::Nan, &[&masked], softmax), (Some(Reason::MaskedRow), 1, Blame::Proven));
    let negative = ramp(&[(3, -1.0)]);
    let beside = |at: usize| negative[at].sqrt() + masked[at];
    assert_eq!(why(Bad::Nan, &[&masked, &negative], beside), (Some(Reason::NegativeInput), 1, Blame::Cleared));
}

#[test]
fn an_infinity_is_an_overflow_or_a_division_by_zero() {
    let (large, zero) = (ramp(&[(9, 1e30)]), ramp(&[(9, 0.0)]));
    assert_eq!(why(Bad::Inf, &[&large], |at| large[at] * 1e20).0, Some(Reason::Overflow));
    assert_eq!(why(Bad::Inf, &[&zero], |at| 1.0 / zero[at]).0, Some(Reason::ZeroInput));
}

#[test]
fn nothing_is_quoted_of_an_input_whose_elements_do_not_correspond() {
    let negative = ramp(&[(10, -1.0)]);
    let transposed = |at: usize| negative[at % SIDE * SIDE + at / SIDE].sqrt();
    assert_eq!(why(Bad::Nan, &[&negative], transposed), (None, 0, Blame::Open));
    // Most negative inputs do no harm here, so the sign is not the reason.
    let signed: Vec<_> = (0..SIDE * SIDE).map(|at| at as f32 - 30.0).collect();
    assert_eq!(why(Bad::Nan, &[&signed], |at| (signed[at] + 29.5).sqrt()), (None, 0, Blame::Open));
}
