//! The table and the sparklines, for a terminal.

use crate::analysis::values::{Grouping, Series, Trend, Watch};
use crate::data::rounded;
use crate::document::{Align, Document, Table};
use crate::run::Run;
use gputap_format::text::counted;
use serde_json::Value;

const WIDEST_NAME: usize = 48;
const SPARK_WIDTH: usize = 40;
/// Of sparklines, and of trends.
const MOST_LISTED: usize = 20;

/// A column that is empty in every row is left out.
pub struct Listing {
    columns: Vec<(&'static str, Align)>,
    rows: Vec<Vec<String>>,
}

impl Listing {
    pub fn new(by: Grouping, run: &Run) -> Self {
        let processes: &[_] = if run.processes.len() > 1 { &["process", "rank"] } else { &[] };
        let names: &[_] = match by {
            Grouping::Launch => &["launch", "step", "phase", "module", "operator", "kernel", "arg", "tensor", "type"],
            Grouping::Module => &["module", "phase", "buffers"],
            Grouping::Step => &["step", "buffers"],
        };
        let figures = ["min", "max", "mean", "rms", "zeros", "nan", "inf"].map(|name| (name, Align::Right));
        let columns = processes.iter().chain(names).map(|&name| (name, Align::Left)).chain(figures).collect();
        Self { columns, rows: Vec::new() }
    }

    pub fn add(&mut self, row: &Value) {
        self.rows.push(self.columns.iter().map(|(name, _)| cell(row, name)).collect());
    }

    pub fn tell(self, document: &mut Document) {
        let is_used: Vec<_> =
            (0..self.columns.len()).map(|at| self.rows.iter().any(|row| !row[at].is_empty())).collect();
        let mut table = Table::new(self.columns.iter().zip(&is_used).filter(|it| *it.1).map(|it| *it.0));
        for row in self.rows {
            table.row(row.into_iter().zip(&is_used).filter(|it| *it.1).map(|it| it.0));
        }
        document.table(table);
    }
}

fn cell(row: &Value, column: &str) -> String {
    let plain = |name: &str| match &row[name] {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Number(number) if number.is_f64() => rounded(number.as_f64().unwrap_or_default()),
        other => other.to_string(),
    };
    let with =
        |mark: &str, name: &str| if row[name].is_null() { String::new() } else { format!("{mark}{}", plain(name)) };
    match column {
        // An operator says more than its kernel's name.
        "kernel" if !row["operator"].is_null() => String::new(),
        "kernel" => plain(column).chars().take(WIDEST_NAME).collect(),
        "arg" => plain(column) + &with("+", "arg_offset") + &with(" ", "arg_name"),
        "type" if row["guessed"] == true => plain(column) + "?",
        _ => plain(column),
    }
}

pub fn tell_series(document: &mut Document, watch: &Watch, run: &Run) {
    let title = |series: &Series| match run.processes.len() {
        1 => series.title.clone(),
        _ => format!("process {}, {}", series.process, series.title),
    };
    let mut all: Vec<_> = watch.series.iter().filter(|it| it.points.len() > 2).map(|it| (it, it.trend())).collect();
    all.sort_by_key(|(_, trend)| trend.is_none());
    if all.is_empty() {
        return;
    }
    let mut table = Table::new([("", Align::Left), ("", Align::Left), ("", Align::Right), ("", Align::Left)]);
    for (series, _) in all.iter().take(MOST_LISTED) {
        let peaks: Vec<_> = series.peaks().collect();
        let [first, last] = [peaks[0], peaks[peaks.len() - 1]].map(peak_text);
        table.row([title(series), sparkline(&peaks), first, format!("to {last}")]);
    }
    document.line("");
    let body = document.section("The largest magnitude over time, on a log scale (! is a NaN or an infinity):");
    body.table(table);
    if all.len() > MOST_LISTED {
        body.line(format!("and {} more; choose with --modules, --kernels, --tensor or --arg", all.len() - MOST_LISTED));
    }
    let trends =
        all.iter().filter_map(|(series, trend)| Some(format!("{} {}", title(series), trend_text(series, (*trend)?))));
    let mut trends: Vec<_> = trends.collect();
    if trends.len() > MOST_LISTED {
        let more = trends.split_off(MOST_LISTED).len();
        trends.push(format!("and {more} more"));
    }
    document.list("Leaving the range of their type:", trends);
}

fn peak_text(peak: f64) -> String {
    if peak.is_finite() { rounded(peak) } else { "not finite".into() }
}

fn trend_text(series: &Series, trend: Trend) -> String {
    let (unit, number) = (if series.has_steps { "more step" } else { "more launch" }, series.number.name());
    let (Trend::Grows { from, to, limit, left } | Trend::Vanishes { from, to, limit, left }) = trend;
    let ([from, to, limit], time) = ([from, to, limit].map(rounded), counted(left, unit));
    match trend {
        Trend::Grows { left: 0, .. } => format!("grew from {from} to {to}, and then held a NaN or an infinity"),
        Trend::Grows { .. } => format!("grew from {from} to {to}; at this rate it passes {number}'s {limit} in {time}"),
        Trend::Vanishes { left: 0, .. } => {
            format!("shrank from {from} to {to}, and is below {number}'s normal numbers")
        }
        Trend::Vanishes { .. } => {
            format!("shrank from {from} to {to}; at this rate it is below {number}'s normal {limit} in {time}")
        }
    }
}

/// Each character has the largest of its points.
fn sparkline(peaks: &[f64]) -> String {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let chunks = peaks.chunks(peaks.len().div_ceil(SPARK_WIDTH));
    let heights: Vec<_> = chunks.map(|chunk| chunk.iter().copied().fold(0.0, f64::max).log2()).collect();
    let finite = || heights.iter().copied().filter(|height| height.is_finite());
    let low = finite().fold(f64::INFINITY, f64::min);
    // At least a factor of 2, or rounding would look like a storm.
    let span = (finite().fold(low, f64::max) - low).max(1.0);
    let bar = |&height: &f64| match height {
        f64::INFINITY => '!',
        f64::NEG_INFINITY => '0',
        _ => BARS[((height - low) / span * 7.0).round() as usize],
    };
    heights.iter().map(bar).collect()
}
