//! A dump's shape, statistics, histogram and values.

use super::slice::{Line, Slice};
use super::spots::{Spot, Spots};
use crate::analysis::Place;
use crate::commands::selection::Chosen;
use crate::data::picture::{INF_COLOR, NAN_COLOR, Painter, Style};
use crate::data::{Dump, Element, Histogram, Invalid, Progress, Shape, Statistics, find_invalid, rounded, terminal};
use crate::document::{Document, Table};
use crate::run::LaunchLabels;
use anyhow::Result;
use gputap_format::element::ElementType;
use gputap_format::index::{Layout, TypeSource, When, bracketed};
use gputap_format::text::size;
use serde::{Serialize, Serializer};

const LONGEST_BAR: u64 = 40;

#[derive(Serialize)]
pub struct Summary<'a> {
    #[serde(skip)]
    dump: &'a Dump,
    #[serde(flatten)]
    origin: Option<Origin<'a>>,
    #[serde(flatten)]
    shape: Shape,
    /// For a file of a run. An origin has its own.
    #[serde(rename = "shape", skip_serializing_if = "Option::is_none")]
    file_shape: Option<&'a [u64]>,
    strides: Option<Vec<u64>>,
    #[serde(rename = "type")]
    element: ElementType,
    type_source: Option<TypeSource>,
    guessed: bool,
    #[serde(flatten)]
    statistics: Statistics,
    first_nan: Option<u64>,
    first_nan_index: Option<Vec<u64>>,
    #[serde(flatten)]
    spots: Spots,
    histogram: Histogram,
    #[serde(serialize_with = "in_one_list")]
    values: Vec<Line>,
    path: &'a str,
}

/// Its place in a run.
#[derive(Serialize)]
struct Origin<'a> {
    process: u32,
    rank: Option<u32>,
    launch: u64,
    kernel: &'a str,
    #[serde(flatten)]
    labels: &'a LaunchLabels,
    #[serde(flatten)]
    place: Place,
    when: When,
    exact: bool,
    after_graph: bool,
    /// Where the dump starts in its buffer, if it is only a part of that.
    first_element: u64,
}

fn in_one_list<S: Serializer>(lines: &[Line], out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(lines.iter().flat_map(|line| &line.values))
}

impl<'a> Summary<'a> {
    pub fn of(
        dump: &'a Dump,
        chosen: Option<&'a Chosen>,
        slice: Option<&Slice>,
        bins: u8,
        most_bad: u16,
    ) -> Result<Self> {
        let values = Slice::read(slice, dump)?;
        let _progress = Progress::start("reading", dump.bytes().saturating_mul(3));
        // The order makes no difference to these, and that of the buffer is much the fastest.
        let counted = if dump.is_dense() { dump.clone() } else { dump.clone().in_index_order() };
        let statistics = Statistics::of(&counted)?;
        let first_nan = if statistics.nan > 0 { find_invalid(dump, Invalid::Nan, None)?.first } else { None };
        let origin = chosen.map(|Chosen { process, kernel, labels, buffer, .. }| Origin {
            process: process.number,
            rank: process.info.rank,
            launch: buffer.launch,
            kernel,
            labels,
            place: Place::of(process, buffer),
            when: buffer.when,
            exact: !buffer.inexact,
            after_graph: buffer.after_graph,
            first_element: buffer.first_element,
        });
        Ok(Self {
            dump,
            origin,
            shape: dump.shape,
            file_shape: dump.layout().filter(|_| chosen.is_none()).map(|layout| &layout.shape[..]),
            strides: dump.layout().map(Layout::all_strides),
            element: dump.element,
            type_source: dump.type_source,
            guessed: dump.is_guess(),
            histogram: Histogram::of(&counted, &statistics, bins)?,
            spots: Spots::of(dump, &counted, &statistics, most_bad.into())?,
            first_nan,
            first_nan_index: first_nan.and_then(|element| dump.index_of(element)),
            statistics,
            values,
            path: &dump.name,
        })
    }

    pub fn tell(&self, title: &str, picture: Option<&Style>) -> Result<Document> {
        let mut document = Document::default();
        let body = document.section(title);
        body.table(self.facts());
        // A launch without terms has only its line to add, which says nothing about the values.
        if let Some(origin) = self.origin.as_ref().filter(|origin| !origin.labels.terms().is_empty()) {
            body.lines(origin.labels.details(origin.kernel));
        }
        self.spots.tell_bad(&mut document);
        self.tell_histogram(&mut document);
        self.tell_values(&mut document);
        let rows = self.dump.clone().in_index_order();
        if let Some(style) = picture.filter(|_| rows.shape.height > 1 && rows.elements() > 0) {
            self.draw(&mut document, &rows, style)?;
        }
        Ok(document)
    }

    fn facts(&self) -> Table {
        let (mut table, Self { shape, statistics, .. }) = (Table::of_facts(), self);
        let estimate = if self.origin.as_ref().is_some_and(|it| !it.exact) { "; the end is an estimate" } else { "" };
        let bytes = size(self.dump.bytes());
        let sizes = self.dump.layout().map_or_else(|| shape.text(), |layout| bracketed(&layout.shape));
        table.row(["shape", &format!("{sizes} elements of {} B, {bytes}{estimate}", shape.elemsize)]);
        if let Some(start) = self.origin.as_ref().map(|origin| origin.first_element).filter(|&start| start > 0) {
            table.row(["part", &format!("add {start} to a place below for its element in the whole buffer")]);
        }
        if let Some(layout) = self.dump.layout().filter(|layout| !layout.strides.is_empty()) {
            table.row(["strides", &bracketed(&layout.strides)]);
        }
        table.row(["type", &format!("{}{}", self.element, source_text(self.type_source))]);
        if let Statistics { min: Some(min), max: Some(max), mean: Some(mean), deviation: Some(deviation), .. } =
            statistics
        {
            let at = |spot: &Option<Spot>| spot.as_ref().map(|spot| format!(" at {}", spot.text)).unwrap_or_default();
            table.row(["min", &format!("{min}{}", at(&self.spots.min_at))]);
            table.row(["max", &format!("{max}{}", at(&self.spots.max_at))]);
            table.row(["mean", &rounded(*mean)]);
            table.row(["deviation", &rounded(*deviation)]);
        } else {
            table.row(["no finite values"]);
        }
        table.row(["zero", &statistics.zero.to_string()]);
        if self.element.number.is_float() {
            let first = self.first_nan.map(|element| format!(", the first at {}", self.dump.place(element)));
            table.row(["NaN", &format!("{}{}", statistics.nan, first.unwrap_or_default())]);
            table.row(["Inf", &statistics.inf.to_string()]);
            table.row(["subnormal", &statistics.subnormal.to_string()]);
        }
        table
    }

    fn tell_histogram(&self, document: &mut Document) {
        let Histogram { edges, counts } = &self.histogram;
        let Some(&most) = counts.iter().max().filter(|_| counts.len() > 1) else { return };
        let label = |edges: &[f64]| match self.dump.element.number.is_float() {
            true => [rounded(edges[0]), rounded(edges[1])],
            false => [edges[0], edges[1] - 1.0].map(|edge| format!("{edge:.0}")),
        };
        let labels: Vec<_> = edges.windows(2).map(label).collect();
        let (width, digits) =
            (labels.as_flattened().iter().map(String::len).max().unwrap_or(0), most.to_string().len());
        let body = document.section("histogram");
        for ([low, high], count) in labels.iter().zip(counts) {
            let bar = "█".repeat((count * LONGEST_BAR).div_ceil(most) as usize);
            body.line(format!("{low:>width$} to {high:>width$}  {count:>digits$} {bar}").trim_end());
        }
    }

    fn tell_values(&self, document: &mut Document) {
        let texts = |line: &Line| (line.label.clone(), line.values.iter().map(Element::to_string).collect());
        let lines: Vec<(String, Vec<String>)> = self.values.iter().map(texts).collect();
        let Some(left) = lines.iter().map(|line| line.0.len()).max() else { return };
        let width = lines.iter().flat_map(|line| &line.1).map(String::len).max().unwrap_or(0);
        let body = document.section("values");
        for (label, values) in &lines {
            let values: String = values.iter().map(|value| format!("  {value:>width$}")).collect();
            body.line(format!("{label:>left$}:{values}"));
        }
    }

    fn draw(&self, document: &mut Document, rows: &Dump, style: &Style) -> Result<()> {
        let painter = Painter::new(rows, &self.statistics, style)?;
        let (low, high) = (rounded(painter.range.0), rounded(painter.range.1));
        let mut legend = if painter.has_scale() {
            format!("{low} (dark) to {high} (bright)")
        } else {
            format!("red, green and blue from {low} to {high}")
        };
        for (count, color, name) in [(self.statistics.nan, NAN_COLOR, "NaN"), (self.statistics.inf, INF_COLOR, "Inf")] {
            if count > 0 {
                legend += &format!(", {} {name}", terminal::cell(color, Some(color)));
            }
        }
        document.coloured([format!("picture: {legend}")]);
        let _progress = Progress::start("drawing", rows.bytes());
        document.coloured(terminal::draw(&painter)?.iter().map(|line| format!("  {line}")));
        Ok(())
    }
}

fn source_text(source: Option<TypeSource>) -> &'static str {
    match source {
        None | Some(TypeSource::Rule) => "",
        Some(TypeSource::ImageFormat) => ", from the image's format",
        Some(TypeSource::ArgumentInfo | TypeSource::Signature) => ", as the kernel declares it",
        Some(TypeSource::TensorMap) => ", from the tensor map",
        Some(TypeSource::Name) => ", a guess from the kernel's name; --type names another",
        Some(TypeSource::Framework) => ", from the framework",
        Some(TypeSource::Content) => ", a guess from the content; --type names another",
    }
}
