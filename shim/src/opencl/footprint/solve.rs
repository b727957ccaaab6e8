//! Finds the elements that the uses of a pointer take in one launch.

use super::formula::{Comparison, Guard, Term, Use};
use std::ops::Range;

/// A launch's three, and the loops' counters.
const AXES: usize = 8;
const OF_LAUNCH: usize = 3;
/// Above this, a kernel's `int` wraps.
const LARGEST: i64 = i32::MAX as i64;

pub struct Launch<'a> {
    pub sizes: &'a [u64],
    pub offsets: &'a [u64],
    /// The value of an integer parameter.
    pub parameter: &'a dyn Fn(&str) -> Option<u64>,
}

/// The launch takes the first and the last of these, and none outside them.
#[derive(Clone, Debug, PartialEq)]
pub struct Footprint {
    pub elements: Range<i64>,
    /// It takes all between them too.
    pub is_dense: bool,
}

/// A constant, and a multiple of the place on each axis.
#[derive(Clone, Copy, Default, PartialEq)]
struct Sum {
    constant: i64,
    factors: [i64; AXES],
}

/// The places at which work-items come to a use: any on each axis, with any on the others.
struct Space<'a> {
    launch: &'a Launch<'a>,
    axes: Vec<Range<i64>>,
    counters: Vec<Sum>,
    /// The axes that a loop strides over, as they were then. Its counter stands for them.
    strided: Vec<(usize, Range<i64>)>,
}

impl Launch<'_> {
    /// `None` where that cannot be told.
    pub fn footprint(&self, of: &Use) -> Option<Footprint> {
        let axis = |at: usize| {
            let start = i64::try_from(self.offsets.get(at).copied().unwrap_or(0)).ok()?;
            Some(start..start.checked_add_unsigned(self.sizes.get(at).copied().unwrap_or(1))?)
        };
        let axes = (0..OF_LAUNCH).map(axis).collect::<Option<_>>()?;
        let mut space = Space { launch: self, axes, counters: Vec::new(), strided: Vec::new() };
        for guard in &of.guards {
            if space.is_empty() {
                break;
            }
            match guard {
                Guard::Holds(left, comparison, right) => space.narrow(left, *comparison, right)?,
                Guard::Loop { start, end, step } => space.enter_loop(start, end, step)?,
            }
        }
        if space.is_empty() { Some(Footprint::NONE) } else { space.footprint(space.sum(&of.subscript)?) }
    }
}

impl Footprint {
    pub const NONE: Self = Self { elements: 0..0, is_dense: true };

    pub fn union(mut parts: Vec<Self>) -> Self {
        parts.retain(|part| !part.elements.is_empty());
        parts.sort_by_key(|part| part.elements.start);
        let Some(end) = parts.iter().map(|part| part.elements.end).max() else { return Self::NONE };
        let start = parts[0].elements.start;
        let extend = |reached: i64, part: &Self| match part.is_dense && part.elements.start <= reached {
            true => reached.max(part.elements.end),
            false => reached,
        };
        Self { elements: start..end, is_dense: parts.iter().fold(start, extend) == end }
    }
}

impl Sum {
    fn of_axis(axis: usize) -> Self {
        Self { constant: 0, factors: std::array::from_fn(|at| (at == axis).into()) }
    }

    fn fixed(constant: i64) -> Self {
        Self { constant, ..Self::default() }
    }

    fn value(self) -> Option<i64> {
        (self.factors == [0; AXES]).then_some(self.constant)
    }

    /// Adds `other` so many times.
    fn plus(mut self, times: i64, other: Self) -> Option<Self> {
        let own = std::iter::once(&mut self.constant).chain(&mut self.factors);
        for (own, other) in own.zip(std::iter::once(other.constant).chain(other.factors)) {
            *own = own.checked_add(other.checked_mul(times)?)?;
        }
        Some(self)
    }
}

impl Space<'_> {
    fn is_empty(&self) -> bool {
        self.axes.iter().any(Range::is_empty)
    }

    fn sum(&self, term: &Term) -> Option<Sum> {
        let fixed = |number: u64| i64::try_from(number).ok().filter(|it| *it <= LARGEST).map(Sum::fixed);
        match term {
            Term::Number(number) => Some(Sum::fixed(*number)),
            Term::Parameter(name) => fixed((self.launch.parameter)(name)?),
            Term::GlobalId(axis) => Some(Sum::of_axis(*axis)),
            Term::GlobalSize(axis) => fixed(self.launch.sizes.get(*axis).copied().unwrap_or(1)),
            Term::Counter(depth) => self.counters.get(*depth).copied(),
            Term::Operation(sign, sides) => match (sign, self.sum(&sides[0])?, self.sum(&sides[1])?) {
                ('+', left, right) => left.plus(1, right),
                ('-', left, right) => left.plus(-1, right),
                ('*', left, right) => match left.value() {
                    Some(times) => Sum::default().plus(times, right),
                    None => Sum::default().plus(right.value()?, left),
                },
                (_, left, right) => Some(Sum::fixed(left.value().filter(|it| *it >= 0)?.checked_div(right.value()?)?)),
            },
        }
    }

    /// Its least and its greatest value.
    fn extremes(&self, sum: Sum) -> Option<(i64, i64)> {
        let (mut least, mut greatest) = (sum.constant, sum.constant);
        for (axis, factor) in self.axes.iter().zip(sum.factors) {
            let (first, last) = (axis.start.checked_mul(factor)?, (axis.end - 1).checked_mul(factor)?);
            (least, greatest) = (least.checked_add(first.min(last))?, greatest.checked_add(first.max(last))?);
        }
        Some((least, greatest))
    }

    /// For a side of a comparison, which comes out otherwise for a negative number if it is unsigned.
    fn compared(&self, term: &Term) -> Option<Sum> {
        let sum = self.sum(term)?;
        self.extremes(sum).filter(|&(least, greatest)| least >= 0 && greatest <= LARGEST).map(|_| sum)
    }

    fn narrow(&mut self, left: &Term, comparison: Comparison, right: &Term) -> Option<()> {
        let difference = self.compared(left)?.plus(-1, self.compared(right)?)?;
        let negated = Sum::default().plus(-1, difference)?;
        match comparison {
            Comparison::Less => self.keep_below(difference, 0),
            Comparison::AtMost => self.keep_below(difference, 1),
            Comparison::Greater => self.keep_below(negated, 0),
            Comparison::AtLeast => self.keep_below(negated, 1),
            Comparison::Equal => self.keep_below(difference, 1).and_then(|()| self.keep_below(negated, 1)),
            Comparison::Unequal => match self.extremes(difference)? {
                (0.., _) => self.keep_below(negated, 0),
                (_, ..=0) => self.keep_below(difference, 0),
                _ => None,
            },
        }
    }

    /// Keeps the places at which `sum` is below `limit`. It fails if those are no longer a box.
    fn keep_below(&mut self, sum: Sum, limit: i64) -> Option<()> {
        if self.is_empty() {
            return Some(());
        }
        let (least, greatest) = self.extremes(sum)?;
        if least >= limit {
            self.axes[0] = 0..0;
        } else if greatest >= limit {
            let mut varying =
                self.axes.iter_mut().zip(sum.factors).filter(|(it, by)| *by != 0 && it.end - it.start > 1);
            let ((axis, factor), None) = (varying.next()?, varying.next()) else { return None };
            let kept = (limit - 1 - least) / factor.abs() + 1;
            *axis = if factor > 0 { axis.start..axis.start + kept } else { axis.end - kept..axis.end };
        }
        Some(())
    }

    fn enter_loop(&mut self, start: &Term, end: &Term, step: &Term) -> Option<()> {
        let (start, end, step) = (self.compared(start)?, self.compared(end)?, self.sum(step)?.value()?);
        let own = Sum::of_axis(Some(self.axes.len()).filter(|axis| *axis < AXES)?);
        if let Some(length) = end.plus(-1, start)?.value().filter(|_| step > 0) {
            self.axes.push(0..(length + step - 1) / step);
            self.counters.push(start.plus(step, own)?);
            return Some(());
        }
        // Together, work-items that stride by their own number take every place up to the end.
        let axis = (0..OF_LAUNCH).find(|&axis| start.factors == Sum::of_axis(axis).factors)?;
        let items = self.axes[axis].clone();
        (items.end - items.start == step && self.strided.iter().all(|it| it.0 != axis)).then_some(())?;
        self.axes.push(items.start + start.constant..end.value()?);
        self.counters.push(own);
        self.strided.push((axis, items));
        Some(())
    }

    fn footprint(&self, subscript: Sum) -> Option<Footprint> {
        self.strided
            .iter()
            .all(|(axis, items)| self.axes[*axis] == *items && subscript.factors[*axis] == 0)
            .then_some(())?;
        let (least, greatest) = self.extremes(subscript).filter(|(_, greatest)| *greatest <= LARGEST)?;
        let mut strides: Vec<_> =
            self.axes.iter().zip(subscript.factors).map(|(axis, by)| (by.abs(), axis.end - axis.start - 1)).collect();
        strides.sort_unstable();
        // Each stride must land in what the shorter ones have covered, or right behind it.
        let cover = |covered: i64, &(stride, steps): &(i64, i64)| {
            (stride <= covered || steps == 0).then_some(covered.checked_add(stride.checked_mul(steps)?)?)
        };
        Some(Footprint { elements: least..greatest + 1, is_dense: strides.iter().try_fold(1, cover).is_some() })
    }
}
