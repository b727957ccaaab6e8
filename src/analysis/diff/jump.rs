//! The place where the error between two runs grows by more than rounding explains, and how to tell it.

use super::text::change;
use super::{Change, Difference};
use crate::analysis::Place;
use crate::data::Accuracy;
use crate::document::{Align, Document, Line, Table};
use crate::run::{LaunchLabels, Process};
use gputap_format::element::ElementType;
use serde::Serialize;

const LISTED_LAUNCHES: usize = 6;
const MOST_ROWS: usize = 16;

/// From the gravest on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Unexplained,
    /// One side has rounded to a narrower type on the way.
    Cast,
    /// Here the sides compute in other types, and mostly they do not.
    Types,
    /// Integers differ that were made of floats which differ by rounding.
    Decision,
    /// It is steep, but an operator of this kind can magnify rounding that much.
    Rise,
}

/// A launch on one side.
#[derive(Clone, Serialize)]
pub struct Spot {
    side: &'static str,
    pub launch: u64,
    kernel: String,
    #[serde(flatten)]
    pub labels: LaunchLabels,
}

/// The launches without partners that the values have come through.
#[derive(Serialize)]
pub struct Detour {
    a: Vec<Spot>,
    b: Vec<Spot>,
}

#[derive(Serialize)]
pub struct Jump {
    pub kind: Kind,
    /// The launch at which it arises.
    #[serde(flatten)]
    pub spot: Spot,
    /// It may as well arise in a later launch of the detour.
    pub or_later: bool,
    /// The launch of A at which it shows, with its partner and its buffer.
    pub seen_at: Spot,
    pub launch_b: u64,
    #[serde(flatten)]
    pub place: Place,
    pub types: [Option<ElementType>; 2],
    pub is_input: bool,
    pub written_by: Option<String>,
    pub relative: f64,
    #[serde(skip)]
    pub accuracy: Accuracy,
    #[serde(skip)]
    pub has_odd_values: bool,
    /// The largest error that went into it.
    pub inherited: f64,
    pub noise: Option<f64>,
    pub rounded_to: Option<&'static str>,
    pub detour: Detour,
    pub changes: Vec<Change>,
    /// The inputs that could not be compared.
    pub unverified: Vec<Place>,
    /// How many times the usual bound it is.
    #[serde(skip)]
    pub excess: f64,
}

impl Spot {
    pub fn of(sides: [&Process; 2], side: usize, launch: u64) -> Self {
        let process = sides[side];
        let kernel = process.kernel_name(process.launches.kernel_of(launch).unwrap_or(u32::MAX)).into();
        Self { side: ["A", "B"][side], launch, kernel, labels: process.labels_at(launch) }
    }

    fn title(&self) -> String {
        let title = self.labels.title(self.launch, &self.kernel);
        if self.side == "A" { title } else { format!("B's {title}") }
    }

    fn short_name(&self) -> String {
        format!("{} (launch {})", self.labels.place().operator.as_ref().unwrap_or(&self.kernel), self.launch)
    }
}

impl Detour {
    pub fn of(sides: [&Process; 2], launches: &[Vec<u64>; 2]) -> Self {
        let [a, b] = [0, 1].map(|side| launches[side].iter().map(|&launch| Spot::of(sides, side, launch)).collect());
        Self { a, b }
    }

    fn lines(&self, process: u32) -> impl Iterator<Item = Line> {
        [("A", &self.a), ("B", &self.b)].into_iter().filter(|side| !side.1.is_empty()).map(move |(side, spots)| {
            let (earlier, last) = spots.split_at(spots.len().saturating_sub(LISTED_LAUNCHES));
            let names = earlier.first().map(|_| "...".into()).into_iter().chain(last.iter().map(Spot::short_name));
            line_of(side, process, format!("on the way, only {side} has {}", Vec::from_iter(names).join(", ")))
        })
    }
}

/// A line about launches of one side. `process` is A's.
fn line_of(side: &str, process: u32, text: String) -> Line {
    if side == "A" { Line::about(process, text) } else { text.into() }
}

/// Two digits, which is all that an estimate has.
pub fn share(relative: f64) -> String {
    match relative {
        0.0 => "0".into(),
        0.01..10.0 => format!("{relative:.*}", if relative < 0.1 { 3 } else { 2 }),
        10.0..1000.0 => format!("{relative:.0}"),
        _ => format!("{relative:.1e}"),
    }
}

pub fn distance_text(relative: f64, accuracy: Accuracy) -> String {
    let word = match accuracy {
        Accuracy::Exact => "",
        Accuracy::Estimate => "about ",
        Accuracy::AtLeast => "at least ",
    };
    format!("{word}{}", share(relative))
}

impl Jump {
    /// Whether rounding is ruled out.
    pub fn is_proven(&self) -> bool {
        self.kind <= Kind::Cast
    }

    pub fn tell(&self, document: &mut Document, process: u32, which: &str) {
        let title = self.spot.title() + if self.or_later { ", or in a later launch without a partner" } else { "" };
        let head = match self.kind {
            Kind::Unexplained | Kind::Cast => format!("The error jumps in {title}{which}:"),
            Kind::Types => format!("The error never jumps, but the runs compute in other types in {title}{which}:"),
            Kind::Decision => {
                format!("The error never jumps, but rounding may have tipped a decision in {title}{which}:")
            }
            Kind::Rise => format!("The error rises most in {title}{which}. Rounding may explain that:"),
        };
        let body = document.section(line_of(self.spot.side, process, head));
        let elsewhere = (self.spot.side, self.spot.launch) != ("A", self.seen_at.launch);
        let owner = match (self.is_input, elsewhere) {
            (true, true) => {
                format!(", an input of {},", self.seen_at.labels.name(self.seen_at.launch, &self.seen_at.kernel))
            }
            (false, true) => {
                format!(", the result of {},", self.seen_at.labels.name(self.seen_at.launch, &self.seen_at.kernel))
            }
            (true, false) => ", an input,".into(),
            (false, false) => ", its result,".into(),
        };
        let against = match self.noise {
            Some(noise) => format!("; the noise there is {}", share(noise)),
            None if self.is_input && self.detour.lines(process).next().is_none() => String::new(),
            None => format!("; what went into it differed by {}", share(self.inherited)),
        };
        let distance = distance_text(self.relative, self.accuracy);
        body.line(Line::about(process, format!("{}{owner} differs by {distance}{against}", self.place)));
        body.lines(self.has_odd_values.then_some("one side has NaNs or infinities that the other lacks"));
        if let [Some(a), Some(b)] = self.types.map(|it| it.filter(|_| self.types[0] != self.types[1])) {
            body.line(format!("it is {a} in A and {b} in B"));
        }
        body.lines(
            self.rounded_to.map(|number| {
                format!("only {} rounds to {number} there, which is enough to explain it", self.spot.side)
            }),
        );
        let writer = self.written_by.iter().filter(|_| !elsewhere);
        body.lines(writer.map(|writer| Line::about(process, format!("it was last written by {writer}"))));
        body.lines(self.detour.lines(process));
        body.lines(self.changes.iter().map(change));
        body.lines(self.unverified.iter().map(|input| format!("its input {input} could not be compared")));
    }
}

/// The error behind each block of the model, in the step and phase of `focus`. Says whether there are modules to list.
pub fn tell_course<'a>(
    document: &mut Document,
    all: impl Iterator<Item = &'a Difference>,
    focus: &LaunchLabels,
    jump: Option<&'a Jump>,
) -> bool {
    let is_in_focus = |it: &&Difference| it.labels.step == focus.step && it.labels.place().phase == focus.place().phase;
    let mut rows = Vec::<(&str, f64, bool)>::new();
    let mut jump = jump.filter(|jump| jump.is_proven());
    for difference in all.filter(is_in_focus).filter(|it| it.place.element.is_some_and(|it| it.number.is_float())) {
        let Some((module, relative)) = difference.labels.place().module_title().zip(difference.relative) else {
            continue;
        };
        if let Some(jump) = jump.take_if(|jump| jump.seen_at.launch <= difference.launch) {
            rows.push((jump.spot.labels.place().module_title().unwrap_or(module), jump.relative, true));
        }
        match rows.last_mut().filter(|row| row.0 == block_of(module) && !row.2) {
            Some(row) => row.1 = relative,
            None => rows.push((block_of(module), relative, false)),
        }
    }
    if rows.len() < 2 {
        return false;
    }
    let (stride, last) = (rows.len().div_ceil(MOST_ROWS), rows.len() - 1);
    let is_shown = |at: usize| at.is_multiple_of(stride) || at == last || rows[at].2 || rows[at + 1].2;
    let mut table = Table::new([("", Align::Left), ("", Align::Right), ("", Align::Bar)]);
    for &(module, relative, is_jump) in (0..rows.len()).filter(|&at| is_shown(at)).map(|at| &rows[at]) {
        // Three marks for each power of ten from 1e-8.
        let bar = "#".repeat((3.0 * (relative.log10() + 8.0)).clamp(0.0, 27.0) as usize);
        table.row([module.to_owned(), share(relative), bar + if is_jump { " <- the jump" } else { "" }]);
    }
    let step = focus.step.map(|step| format!(" in step {step}")).unwrap_or_default();
    document.section(format!("The error along the model{step}:")).table(table);
    true
}

/// `layers.3` for `layers.3.mlp.up`.
fn block_of(module: &str) -> &str {
    let mut ends = module.match_indices(['.', '/']).map(|found| found.0);
    &module[..ends.find(|&end| module[..end].ends_with(|it: char| it.is_ascii_digit())).unwrap_or(module.len())]
}
