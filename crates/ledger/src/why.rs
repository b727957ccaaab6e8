//! Proves from a launch's buffers how it made a bad value.
//!
//! We do not know the kernel's code. But where the bad values are at exactly those elements at which an input is negative,
//! say, and at no others, the elements correspond and that is the reason.

use crate::Blame;
use gputap_format::chains::{Bad, Birth, Held, Operand, Origin, Reason, Why};
use gputap_format::element::Number;
use gputap_format::index::{Layout, Role};

/// How many numbers on either side of the first bad one are compared.
const REACH: u64 = 1 << 14;
const MOST_INPUTS: usize = 8;
/// Among fewer numbers, a match could be chance.
const LEAST_PROOF: usize = 8;
/// These operators only add, multiply and convert, so an infinity from finite inputs is an overflow.
const GROWING: [&str; 14] = [
    "mm",
    "addmm",
    "bmm",
    "baddbmm",
    "mv",
    "dot",
    "add",
    "sub",
    "mul",
    "sum",
    "exp",
    "copy",
    "cudnn_convolution",
    "convolution_backward",
];
const ROOTS: [&str; 6] = ["sqrt", "rsqrt", "log", "log2", "log10", "pow"];

/// Some or all numbers of one buffer.
pub struct Values<'a> {
    /// The caller's number for it.
    pub id: usize,
    pub operand: Operand,
    pub number: Number,
    pub layout: Option<&'a Layout>,
    /// How many numbers the whole buffer has, and the place among them of the first in `bytes`.
    pub count: u64,
    pub start: u64,
    pub bytes: &'a [u8],
}

/// An input's values at the numbers of the output that are compared.
struct Column<'a> {
    input: &'a Values<'a>,
    values: Vec<Option<f64>>,
}

struct Comparison<'a> {
    /// For each number: whether it is bad. One of them is the first.
    is_bad: Vec<bool>,
    first: usize,
    columns: Vec<Column<'a>>,
    /// See [`row_length`].
    rows: Option<(usize, usize)>,
    /// The operator's name without `aten::`, or nothing.
    operator: &'a str,
    /// The kernel is known to compute each element from those with the same index.
    is_elementwise: bool,
}

impl Values<'_> {
    fn at(&self, place: u64) -> Option<f64> {
        let start = usize::try_from(place.checked_sub(self.start)?).ok()?.checked_mul(self.number.size())?;
        Some(self.number.value(self.bytes.get(start..start + self.number.size())?))
    }

    /// The place of the number that goes with one of the output's. Tensors go together as they do in broadcasting.
    fn counterpart(&self, output: &Values, place: u64) -> Option<u64> {
        let (Some(ours), Some(theirs)) = (self.layout.filter(|_| self.layout != output.layout), output.layout) else {
            return (self.count == output.count).then_some(place);
        };
        let (index, skipped) = (theirs.index_of(place)?, theirs.shape.len().checked_sub(ours.shape.len())?);
        let mut found = 0;
        for (axis, (&size, stride)) in (skipped..).zip(ours.shape.iter().zip(ours.all_strides())) {
            match size {
                1 => {}
                _ if size == theirs.shape[axis] => found += index[axis] * stride,
                _ => return None,
            }
        }
        Some(found)
    }

    pub fn is_bad(&self, place: u64, kind: Bad) -> bool {
        self.at(place).is_some_and(|value| if kind == Bad::Nan { value.is_nan() } else { value.is_infinite() })
    }

    pub fn nans(&self) -> u64 {
        self.bytes.chunks_exact(self.number.size()).filter(|bytes| self.number.value(bytes).is_nan()).count() as u64
    }

    fn is_whole(&self) -> bool {
        self.bytes.len() as u64 == self.count * self.number.size() as u64
    }

    /// `None` unless all are here, and finite.
    fn largest(&self) -> Option<f64> {
        let size = self.number.size();
        self.is_whole().then_some(())?;
        let mut sizes = self.bytes.chunks_exact(size).map(|bytes| self.number.value(bytes).abs());
        sizes.try_fold(0f64, |largest, size| size.is_finite().then(|| largest.max(size)))
    }
}

/// Fills in the birth's `why`. `first` is the place of its first bad number in `output`. Returns the blame for each input's
/// infinities, by its id.
pub fn explain(birth: &mut Birth, output: &Values, first: u64, inputs: &[Values]) -> Vec<(usize, Blame)> {
    let (link, kind) = (&birth.link, birth.link.kind);
    let Some(value) = output.at(first).filter(|_| kind == Bad::Range || output.is_bad(first, kind)) else {
        return Vec::new();
    };
    let place = &link.labels.place;
    let operator = place.inner_operator.as_ref().or(place.operator.as_ref()).and_then(|it| it.strip_prefix("aten::"));
    let comparison = Comparison {
        operator: operator.unwrap_or_default().trim_end_matches('_'),
        is_elementwise: output.layout.is_some() && is_elementwise(&link.kernel),
        ..Comparison::new(kind, output, first, inputs)
    };
    let first = comparison.first;
    let found = match kind {
        Bad::Nan => comparison.reason_for_nans(),
        Bad::Inf => comparison.reason_for_infinities(output.number, inputs.is_empty()),
        Bad::Range => None,
    };
    let (reason, proving) = (found.as_ref().map(|it| it.0), found.map(|it| it.1).unwrap_or_default());
    let is_quoted =
        |&(at, _): &(usize, _)| comparison.is_elementwise || proving.contains(&at) || comparison.is_passed_on(at);
    let quote = |(_, column): (usize, &Column)| {
        let value = column.values[first]?;
        let text =
            if column.input.number == Number::F64 { format!("{value:?}") } else { format!("{:?}", value as f32) };
        Some((column.input.operand.clone(), text))
    };
    let has_largest = kind == Bad::Inf && reason != Some(Reason::ZeroInput) && inputs.len() <= MOST_INPUTS;
    let why = Why {
        reason,
        inputs: comparison.columns.iter().enumerate().filter(is_quoted).filter_map(quote).collect(),
        largest: has_largest.then(|| inputs.iter().map(Values::largest).collect()).flatten().unwrap_or_default(),
        is_negative: value < 0.0,
    };
    let blame = |input: &Values| (input.id, comparison.blame(input, reason.is_some(), &proving));
    let blames = inputs.iter().map(blame).collect();
    for at in (0..comparison.columns.len()).filter(|&at| kind == Bad::Nan && comparison.is_passed_on(at)) {
        let (column, arg) = (&comparison.columns[at], comparison.columns[at].input.operand.arg_text());
        let is_read =
            |held: &&mut Held| held.operand.arg_text() == arg && column.values[first].is_some_and(f64::is_nan);
        if let Some(held) = birth.held.iter_mut().find(is_read).filter(|held| !held.is_own) {
            (held.is_left_over, birth.origin) = (false, Origin::Inherited);
        }
    }
    if reason.is_some() && birth.link.collective.is_none() && birth.origin == Origin::Inherited {
        birth.origin = Origin::Born;
    }
    birth.why = why;
    blames
}

/// Whether the output's NaNs have a proven reason, and are nowhere that the inputs with these ids have theirs.
pub fn is_own_work(output: &Values, first: u64, inputs: &[Values], carriers: &[usize]) -> bool {
    if !output.is_bad(first, Bad::Nan) {
        return false;
    }
    let comparison = Comparison::new(Bad::Nan, output, first, inputs);
    let is_dropped = |column: &Column| {
        let rows = || column.values.iter().zip(&comparison.is_bad).filter(|row| row.0.is_some_and(f64::is_nan));
        rows().count() as u64 == column.input.nans() && column.input.is_whole() && rows().all(|row| !row.1)
    };
    let is_cleared = |&id: &usize| comparison.columns.iter().any(|column| column.input.id == id && is_dropped(column));
    comparison.reason_for_nans().is_some() && carriers.iter().filter(|&&id| id != output.id).all(is_cleared)
}

/// PyTorch's kernels for operators that work element by element.
pub fn is_elementwise(kernel: &str) -> bool {
    let plain = kernel.split('<').next().unwrap_or_default().rsplit("::").next().unwrap_or_default();
    ["elementwise_kernel", "vectorized_elementwise_kernel", "unrolled_elementwise_kernel"].contains(&plain)
}

/// The length of the output's rows, and how many of the places lie before the first whole one.
fn row_length(output: &Values, places: &[u64]) -> Option<(usize, usize)> {
    let length = *output.layout.filter(|layout| layout.strides.is_empty())?.shape.last()?;
    (length > 1).then(|| (length as usize, (places[0].next_multiple_of(length) - places[0]) as usize))
}

type Found = Option<(Reason, Vec<usize>)>;

impl<'a> Comparison<'a> {
    /// Around the place `first`, for a kernel of which nothing is known.
    fn new(kind: Bad, output: &Values, first: u64, inputs: &'a [Values<'a>]) -> Self {
        let places = first.saturating_sub(REACH).max(output.start)..first + REACH;
        let places: Vec<_> = places.take_while(|&place| output.at(place).is_some()).collect();
        let column = |input| Column {
            input,
            values: places.iter().map(|&place| input.at(Values::counterpart(input, output, place)?)).collect(),
        };
        let first = (first - places[0]) as usize;
        // Zeros fit any test for zero, and an undeclared buffer with nothing else may be an output that is still unused.
        let may_be_unused = |column: &Column| {
            column.input.operand.role == Role::Unknown && column.values.iter().flatten().all(|&value| value == 0.0)
        };
        let columns = inputs.iter().take(MOST_INPUTS).map(column);
        Self {
            is_bad: places.iter().map(|&place| output.is_bad(place, kind)).collect(),
            first,
            columns: columns.filter(|it| it.values[first].is_some() && !may_be_unused(it)).collect(),
            rows: row_length(output, &places),
            operator: "",
            is_elementwise: false,
        }
    }

    /// Whether the numbers are bad exactly where these columns' values pass the test.
    fn is_exact(&self, [one, other]: [usize; 2], test: impl Fn(f64, f64) -> bool) -> bool {
        let pairs = self.columns[one].values.iter().zip(&self.columns[other].values);
        let rows = pairs.zip(&self.is_bad).filter_map(|((&a, &b), &is_bad)| Some((test(a?, b?), is_bad)));
        let (mut compared, mut good) = (0, 0);
        for (passes, is_bad) in rows {
            if passes != is_bad {
                return false;
            }
            (compared, good) = (compared + 1, good + usize::from(!is_bad));
        }
        compared >= LEAST_PROOF && good > 0
    }

    /// With `is_known`, the operator is one that fails so, and the first bad number is proof enough.
    fn find(&self, reason: Reason, of_two: bool, is_known: bool, test: fn(f64, f64) -> bool) -> Found {
        let count = self.columns.len();
        let pairs = (0..count).flat_map(|one| (0..count).map(move |other| [one, other]));
        let passes = |pair: &[usize; 2]| {
            let [one, other] = pair.map(|at| self.columns[at].values[self.first].unwrap_or(f64::NAN));
            test(one, other) && ((is_known && self.is_elementwise) || self.is_exact(*pair, test))
        };
        pairs.filter(|[one, other]| (one != other) == of_two).find(passes).map(|pair| (reason, pair.into()))
    }

    fn reason_for_nans(&self) -> Found {
        if (0..self.columns.len()).any(|at| self.columns[at].values[self.first].is_some_and(f64::is_nan)) {
            return None;
        }
        let is = |names: &[&str]| names.contains(&self.operator);
        (self.masked_rows())
            .or_else(|| self.find(Reason::InfMinusInf, true, true, |a, b| a.is_infinite() && b.is_infinite()))
            .or_else(|| self.find(Reason::InfTimesZero, true, is(&["mul"]), |a, b| a.is_infinite() && b == 0.0))
            .or_else(|| self.find(Reason::InfiniteInput, false, true, |a, _| a.is_infinite()))
            .or_else(|| self.find(Reason::ZeroByZero, true, is(&["div"]), |a, b| a == 0.0 && b == 0.0))
            .or_else(|| self.find(Reason::NegativeInput, false, is(&ROOTS), |a, _| a < 0.0))
            .or_else(|| self.find(Reason::ZeroInput, false, false, |a, _| a == 0.0))
    }

    /// Without a shape, the first run of NaNs tells the length of a row.
    fn masked_rows(&self) -> Found {
        let run = self.is_bad[self.first..].iter().take_while(|&&is_bad| is_bad).count();
        let (length, skipped) = self.rows.or((run > 1).then(|| (run, self.first % run.max(1))))?;
        let fits = |column: &Column| {
            let is_masked = |value: &Option<f64>| *value == Some(f64::NEG_INFINITY);
            let rows =
                column.values.get(skipped..)?.chunks_exact(length).zip(self.is_bad[skipped..].chunks_exact(length));
            let mut rows = rows.filter(|(values, _)| values.iter().all(Option::is_some));
            let is_exact = rows.all(|(values, bad)| bad.iter().all(|&it| it == values.iter().all(is_masked)));
            Some(is_exact && column.values.get(self.first..self.first + length)?.iter().all(is_masked))
        };
        let at = self.columns.iter().position(|column| fits(column) == Some(true)).filter(|_| !self.is_elementwise)?;
        Some((Reason::MaskedRow, vec![at]))
    }

    fn reason_for_infinities(&self, number: Number, has_no_inputs: bool) -> Found {
        if (0..self.columns.len()).any(|at| self.columns[at].values[self.first].is_some_and(|it| !it.is_finite())) {
            return None;
        }
        let divides = ["div", "reciprocal", "rsqrt", "log", "log2", "log10"].contains(&self.operator);
        let by_operator = (GROWING.contains(&self.operator) && !has_no_inputs).then(|| (Reason::Overflow, Vec::new()));
        by_operator.or_else(|| self.find(Reason::ZeroInput, false, divides, |a, _| a == 0.0)).or_else(|| {
            // The infinities are where an input is largest, and so large that at least its exponential overflows.
            let too_large = number.largest().ln();
            let is_largest = |&at: &usize| {
                let bad = self.columns[at].values.iter().zip(&self.is_bad).filter(|(_, is_bad)| **is_bad);
                let least = bad.filter_map(|(value, _)| value.map(f64::abs)).fold(f64::INFINITY, f64::min);
                least > too_large
                    && (self.is_exact([at; 2], |a, _| a.abs() >= least) || self.is_exact([at; 2], |a, _| a >= least))
            };
            (0..self.columns.len()).find(is_largest).map(|at| (Reason::Overflow, vec![at]))
        })
    }

    /// Whether the column has bad values in just the output's places.
    fn is_passed_on(&self, at: usize) -> bool {
        self.is_exact([at; 2], |a, _| !a.is_finite())
    }

    fn blame(&self, input: &Values, has_reason: bool, proving: &[usize]) -> Blame {
        let at = self.columns.iter().position(|column| column.input.id == input.id);
        let is_infinite = |at: usize| self.columns[at].values[self.first].is_some_and(f64::is_infinite);
        let Some(at) = at else { return if has_reason { Blame::Cleared } else { Blame::Open } };
        let rows = self.columns[at].values.iter().zip(&self.is_bad);
        let outcomes: Vec<_> =
            rows.filter(|(value, _)| value.is_some_and(f64::is_infinite)).map(|row| *row.1).collect();
        match () {
            () if is_infinite(at) && (proving.contains(&at) || self.is_elementwise) => Blame::Proven,
            () if has_reason || self.is_elementwise => Blame::Cleared,
            // One infinity spoils a whole row of a norm or a softmax.
            () if !outcomes.is_empty() && !outcomes.contains(&false) && self.is_bad.contains(&false) => Blame::Proven,
            () => Blame::Open,
        }
    }
}
