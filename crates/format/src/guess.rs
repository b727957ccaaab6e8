//! Guesses the type of a buffer from a sample of its bytes.
//!
//! Each candidate type has a simple model of what its values look like, and the one that describes the sample in the
//! fewest bits wins. Floats have exponents close to each other, integers are small, and both often end in zeros.

use crate::element::Number::{self, *};
use crate::index::TypeSource;

/// What it costs, in bits, to assume a type that the kernel's name does not mention when it mentions others.
const AGAINST_THE_NAME: f32 = 12.0;
/// Floats are seldom much larger than this power of two, or smaller than its square's inverse.
const USUAL_EXPONENT: i32 = 30;
/// Below this, the bytes of a value differ too little for it to be a float. See [`contrast`].
const LEAST_CONTRAST: f32 = 0.4;

/// `hints` are the float types in the kernel's name. `None` for zeros, and for bytes that look random.
pub fn guess(sample: &[u8], hints: &[Number]) -> Option<(Number, TypeSource)> {
    if sample.is_empty() {
        return if let [only] = hints { Some((*only, TypeSource::Name)) } else { None };
    }
    // Two 8-bit floats look too much like one `f16` for the content alone to tell.
    let named_only = hints.iter().filter(|number| number.size() == 1);
    let (bits, number) = cheapest(sample, [F32, Bf16, F16, F64, I32, I64, U8].iter().chain(named_only), hints)?;
    if bits >= sample.len() as f32 * 8.0 + AGAINST_THE_NAME {
        return None;
    }
    if hints.contains(&number) {
        return Some((number, TypeSource::Name));
    }
    let number = if number.is_float() { narrowed(sample, number) } else { number };
    Some((number, if hints.contains(&number) { TypeSource::Name } else { TypeSource::Content }))
}

/// Narrow values that are close to each other fit a wider float too: the pixels of a smooth picture, or two halves.
/// Their bytes give them away.
fn narrowed(sample: &[u8], number: Number) -> Number {
    let size = number.size();
    if (0..size - 1).all(|position| contrast(sample, size, position) < LEAST_CONTRAST) {
        return U8;
    }
    if size == 2 && values(sample, 4).all(|word| matches!(word >> 16, 0 | 0xFFFF)) && sample.len() >= 4 {
        return I32;
    }
    let is_constant = sample.chunks_exact(size).all(|value| *value == sample[..size]);
    if size == 2 || is_constant || contrast(sample, size, size / 2 - 1) >= LEAST_CONTRAST {
        return number;
    }
    let narrower = [F32, Bf16, F16].iter().filter(|other| other.size() < size);
    cheapest(sample, narrower, &[]).map_or(number, |(_, other)| narrowed(sample, other))
}

/// The most likely type of the lanes of elements that are known to take `size` bytes.
pub fn guess_for_size(sample: &[u8], size: usize) -> Number {
    let candidates: &[Number] = match size {
        2 => &[Bf16, F16, I16],
        8 => &[F64, F32, I64],
        _ if size.is_multiple_of(4) => &[F32, I32],
        _ => &[U8],
    };
    cheapest(sample, candidates.iter(), &[]).map_or(U8, |(_, number)| number)
}

/// Whether these are the bits of a NaN as processors and compilers make them. Integers seldom have such bits, while
/// every small negative one has those of some other NaN.
pub fn is_usual_nan(number: Number, bits: u64) -> bool {
    let mantissa_bits = mantissa_bits(number);
    let all_but_sign = u64::MAX >> (65 - number.size() * 8);
    let quiet = all_but_sign >> (mantissa_bits - 1) << (mantissa_bits - 1);
    number.is_float() && (bits == all_but_sign || bits & all_but_sign == quiet)
}

/// Whether it has only the words of the largest `int` or `long`, and zeros. Such fills are common, and have the bits of NaNs.
pub fn may_be_largest_integers(sample: &[u8]) -> bool {
    sample.as_chunks().0.iter().all(|&word| [i32::MAX, -1, 0].contains(&i32::from_le_bytes(word)))
}

/// The candidate that describes the sample in the fewest bits, and that number of bits.
fn cheapest<'a>(
    sample: &[u8],
    candidates: impl Iterator<Item = &'a Number>,
    hints: &[Number],
) -> Option<(f32, Number)> {
    let cost = |&number: &Number| {
        let prior = if hints.is_empty() || hints.contains(&number) { 0.0 } else { AGAINST_THE_NAME };
        let bits = if number.is_float() { float_bits(sample, number) } else { integer_bits(sample, number.size()) };
        (prior + bits, number)
    };
    candidates.map(cost).min_by(|left, right| left.0.total_cmp(&right.0))
}

/// How unlike the top bytes of the nonzero values are to their bytes at `position`, from 0 to 1. Only a float's top byte
/// holds its exponent.
fn contrast(sample: &[u8], size: usize, position: usize) -> f32 {
    const BIN_WIDTH: usize = 4;
    let mut surplus = [0i32; 256 / BIN_WIDTH];
    let mut count = 0;
    for value in sample.chunks_exact(size).filter(|value| value.iter().any(|&byte| byte != 0)) {
        surplus[usize::from(value[size - 1]) / BIN_WIDTH] += 1;
        surplus[usize::from(value[position]) / BIN_WIDTH] -= 1;
        count += 1;
    }
    surplus.iter().map(|bin| bin.abs()).sum::<i32>() as f32 / (2 * count.max(1)) as f32
}

fn mantissa_bits(number: Number) -> u32 {
    match number {
        F64 => 52,
        F32 => 23,
        F16 => 10,
        Bf16 => 7,
        F8E4M3 => 3,
        _ => 2,
    }
}

fn values(sample: &[u8], size: usize) -> impl Iterator<Item = u64> + Clone {
    sample.chunks_exact(size).map(|bytes| bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
}

/// A zero is cheap, but two narrow ones cost more than one wide one.
const ZERO: f32 = 3.0;

fn float_bits(sample: &[u8], number: Number) -> f32 {
    let mantissa_bits = mantissa_bits(number);
    let width = number.size() as u32 * 8;
    let top_exponent = (1 << (width - 1 - mantissa_bits)) - 1;
    let parts = values(sample, number.size()).map(|value| {
        ((value >> mantissa_bits) as i32 & top_exponent, value & ((1 << mantissa_bits) - 1), value >> (width - 1))
    });
    let mut exponents: Vec<_> =
        parts.clone().filter(|part| part.0 < top_exponent && (part.0, part.1) != (0, 0)).map(|part| part.0).collect();
    let middle = exponents.len() / 2;
    let usual = if exponents.is_empty() { top_exponent / 2 } else { *exponents.select_nth_unstable(middle).1 };
    let power = usual - top_exponent / 2;
    let is_usual = usual > 0 && (-2 * USUAL_EXPONENT..=USUAL_EXPONENT).contains(&power);
    let (quiet, all_ones) = (1 << (mantissa_bits - 1), (1 << mantissa_bits) - 1);
    let cost = |(exponent, mantissa, sign): (i32, u64, u64)| match (exponent, mantissa) {
        (0, 0) => ZERO + 4.0 * sign as f32,
        // Infinities, and the NaNs that processors make. An integer of -1 is neither.
        _ if exponent == top_exponent
            && (mantissa == 0 || mantissa == quiet || (mantissa == all_ones && sign == 0)) =>
        {
            6.0
        }
        _ if !is_usual || (exponent == top_exponent && width > 8) => width as f32 + 8.0,
        _ => {
            let distance = (2.5 + 0.7 * (exponent - usual).abs() as f32).min((width - mantissa_bits) as f32 + 6.0);
            let significant = mantissa_bits.saturating_sub(mantissa.trailing_zeros());
            1.0 + distance + (mantissa_bits as f32 + 0.3).min(significant as f32 + 3.0)
        }
    };
    // Of two types that fit alike, the one that puts the values nearer to 1.
    parts.map(cost).sum::<f32>() + (power.abs() as f32 + 1.0).log2()
}

fn integer_bits(sample: &[u8], size: usize) -> f32 {
    let cost = |value: u64| {
        let unused = 64 - size as u32 * 8;
        let signed = if size == 1 { value as i64 } else { (value << unused) as i64 >> unused };
        let significant = 64 - (signed ^ signed >> 63).leading_zeros();
        match size {
            _ if value == 0 => ZERO,
            // The largest value often stands for "none", but has the bits of a NaN too. A name with a float type decides.
            4 | 8 if significant == size as u32 * 8 - 1 && value.count_ones() == significant => 7.0,
            1 => significant as f32 + 2.5,
            _ => significant as f32 + 5.0,
        }
    };
    values(sample, size).map(cost).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 256 bytes of values made from seeded numbers that are roughly normal.
    fn sample(seed: u64, encode: impl Fn(f32, u64) -> Vec<u8>) -> Vec<u8> {
        let mut state = seed.wrapping_mul(0x9E37_79B9_7F4A_7C15) | 1;
        let mut random = move || {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            state >> 32
        };
        let mut value =
            || encode((0..12).map(|_| random() as f32 / 2f32.powi(32)).sum::<f32>() - 6.0, random() << 32 | random());
        std::iter::repeat_with(&mut value).flatten().take(256).collect()
    }

    fn bf16(value: f32) -> Vec<u8> {
        value.to_le_bytes()[2..].into()
    }

    /// Truncates, and flushes what is too small.
    fn f16(value: f32) -> Vec<u8> {
        let bits = value.to_bits();
        let size = (bits & 0x7FFF_FFFF).saturating_sub(112 << 23) >> 13;
        ((bits >> 16 & 0x8000 | size) as u16).to_le_bytes().into()
    }

    type Encode = fn(f32, u64) -> Vec<u8>;

    #[test]
    fn usual_contents_are_told_apart_without_a_name() {
        let cases: [(&str, Option<Number>, Encode); 25] = [
            ("normal", Some(F32), |x, _| x.to_le_bytes().into()),
            ("tiny", Some(F32), |x, _| (x * 1e-12).to_le_bytes().into()),
            ("rectified", Some(F32), |x, _| x.max(0.0).to_le_bytes().into()),
            ("ones", Some(F32), |_, _| 1f32.to_le_bytes().into()),
            ("whole", Some(F32), |_, r| ((r % 1000) as f32).to_le_bytes().into()),
            ("widened", Some(F32), |x, _| [vec![0, 0], bf16(x)].concat()),
            ("half NaN", Some(F32), |x, _| if x < 0.0 { 0x7FFF_FFFFu32.to_le_bytes() } else { x.to_le_bytes() }.into()),
            ("all NaN", Some(F32), |_, _| 0x7FFF_FFFFu32.to_le_bytes().into()),
            ("mask", Some(F32), |x, _| if x < 0.0 { f32::NEG_INFINITY } else { 0.0 }.to_le_bytes().into()),
            ("normal", Some(Bf16), |x, _| bf16(x)),
            ("tiny", Some(Bf16), |x, _| bf16(x * 1e-9)),
            ("rectified", Some(Bf16), |x, _| bf16(x.max(0.0))),
            ("ones", Some(Bf16), |_, _| bf16(1.0)),
            ("all NaN", Some(Bf16), |_, _| vec![0xFF, 0x7F]),
            ("normal", Some(F16), |x, _| f16(x)),
            ("close together", Some(F32), |x, _| (17.0 + x / 4.0).to_le_bytes().into()),
            ("constant", Some(F32), |_, _| 0.7f32.to_le_bytes().into()),
            ("small", Some(F16), |x, _| f16(x / 50.0)),
            ("normal", Some(F64), |x, _| (f64::from(x) / 3.0).to_le_bytes().into()),
            ("ones", Some(F64), |_, _| 1f64.to_le_bytes().into()),
            ("indices", Some(I32), |_, r| ((r % 50_000) as i32 - 1).to_le_bytes().into()),
            ("fixed point", Some(I32), |_, r| ((120 + r % 8) as i32 * 256).to_le_bytes().into()),
            ("minus ones", Some(I64), |_, _| (-1i64).to_le_bytes().into()),
            ("flags", Some(U8), |x, _| vec![u8::from(x > -1.0)]),
            ("random", None, |_, r| r.to_le_bytes().into()),
        ];
        for ((name, number, encode), seed) in cases.into_iter().flat_map(|case| (0..50).map(move |seed| (case, seed))) {
            assert_eq!(guess(&sample(seed, encode), &[]).map(|guess| guess.0), number, "{name}, seed {seed}");
        }
    }

    #[test]
    fn halves_that_are_close_together_are_not_paired_up() {
        for seed in 0..50 {
            let guessed = guess(&sample(seed, |x, _| f16(17.0 + x / 4.0)), &[]);
            assert!(matches!(guessed, Some((F16 | Bf16, _))), "seed {seed}: {guessed:?}");
        }
    }

    #[test]
    fn an_8_bit_picture_is_never_floats() {
        for (brightness, noise, seed) in (8..250).step_by(7).flat_map(|b| [0, 2, 6].map(|noise| (b, noise, b + noise)))
        {
            let pixel = |x: f32| (brightness as f32 + x * noise as f32) as u8;
            let grey = sample(seed, |x, _| vec![pixel(x)]);
            let colour = sample(seed, |x, _| vec![pixel(x), pixel(x) / 2, pixel(-x) / 3]);
            for picture in [grey, colour] {
                assert!(guess(&picture, &[]).is_none_or(|guess| !guess.0.is_float()), "{picture:?}");
            }
        }
    }

    #[test]
    fn the_nans_of_processors_are_told_from_negative_integers() {
        let usual = [(F32, 0x7FC0_0000), (F32, 0xFFC0_0000), (F32, 0x7FFF_FFFF), (F64, 0xFFF8 << 48), (F16, 0x7E00)];
        assert!(usual.into_iter().all(|(number, bits)| is_usual_nan(number, bits)));
        let others = [(F32, 0xFFFF_FFFF), (F32, 0x7F80_0000), (F32, 0x7FC0_1234), (F64, u64::MAX), (I32, 0x7FFF_FFFF)];
        assert!(!others.into_iter().any(|(number, bits)| is_usual_nan(number, bits)));
    }

    #[test]
    fn the_content_outweighs_the_name() {
        let floats = sample(1, |x, _| x.to_le_bytes().into());
        assert_eq!(guess(&floats, &[Bf16]), Some((F32, TypeSource::Content)));
        assert_eq!(guess(&floats, &[Bf16, F32]), Some((F32, TypeSource::Name)));
        // A dropout mask of bits is full of halves that look like NaNs.
        let dense = sample(2, |x, r| ((r | r >> 16 | r >> 32 | u64::from(x > 0.0)) as u16).to_le_bytes().into());
        assert!(guess(&dense, &[Bf16]).is_none_or(|guess| !guess.0.is_float()));
    }
}
