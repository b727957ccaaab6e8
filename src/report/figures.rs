//! What `--values` has recorded of each launch's results. `figures.js` reads it.

use super::sheets::Sheets;
use super::{LONGEST_NAME, four_digits, short};
use crate::analysis::diff::Diff;
use crate::analysis::values::Row;
use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};

const ROWS_IN_A_SHEET: usize = 2048;

/// A row for each buffer. Numbers of one kind compress better side by side.
#[derive(Default, Serialize)]
struct Columns {
    arg: Vec<String>,
    name: Vec<Option<String>>,
    /// With `?` if it is a guess, and `~` if the buffer's end is an estimate.
    #[serde(rename = "type")]
    type_name: Vec<String>,
    count: Vec<u64>,
    nan: Vec<u64>,
    inf: Vec<u64>,
    zeros: Vec<u64>,
    min: Vec<Value>,
    max: Vec<Value>,
    mean: Vec<Option<f64>>,
    rms: Vec<Option<f64>>,
    /// The largest among the launch's results.
    distance: Vec<Option<f64>>,
}

pub struct Figures<'a> {
    diff: Option<&'a Diff<'a>>,
    sheets: Sheets,
    process: u32,
    launches: Vec<u64>,
    columns: Columns,
}

impl<'a> Figures<'a> {
    pub fn new(diff: Option<&'a Diff<'a>>) -> Self {
        Self { diff, sheets: Sheets::default(), process: 0, launches: Vec::new(), columns: Columns::default() }
    }

    pub fn add(&mut self, row: &Row, mask: impl Fn(&mut String)) -> Result<()> {
        let last = self.launches.last().copied().unwrap_or(0);
        let is_full = self.launches.len() >= ROWS_IN_A_SHEET && row.launch != last;
        if is_full || row.process != self.process || row.launch < last {
            self.close_sheet()?;
        }
        self.process = row.process;
        self.launches.push(row.launch);
        let (distance, columns, figures) = (self.distance(row), &mut self.columns, row.figures);
        let mut name = row.place.tensor.clone().or_else(|| row.place.arg_name.clone());
        name.iter_mut().for_each(mask);
        let marks = [(row.guessed, "?"), (!row.exact, "~")].map(|(holds, mark)| if holds { mark } else { "" });
        let [min, max] = [figures.min, figures.max].map(|value| match value {
            Some(value) if row.element.number.is_float() => json!(four_digits(value.to_f64())),
            // As text, since the page's numbers have 53 bits.
            value => json!(value.map(|value| value.to_string())),
        });
        columns.arg.push(row.place.arg_text());
        columns.name.push(name.map(|name| short(&name, LONGEST_NAME)));
        columns.type_name.push(format!("{}{}", row.element, marks.concat()));
        columns.count.push(figures.count);
        columns.nan.push(figures.nan);
        columns.inf.push(figures.inf);
        columns.zeros.push(figures.zeros);
        columns.min.push(min);
        columns.max.push(max);
        columns.mean.push(figures.mean.map(four_digits));
        columns.rms.push(figures.rms.map(four_digits));
        columns.distance.push(distance.map(four_digits));
        Ok(())
    }

    fn distance(&self, row: &Row) -> Option<f64> {
        let compared = &self.diff?.pairs.iter().find(|pair| pair.sides[0].number == row.process)?.trace.launches;
        compared[compared.binary_search_by_key(&row.launch, |it| it.launch).ok()?].distance
    }

    fn close_sheet(&mut self) -> Result<()> {
        self.sheets.add(self.process, &std::mem::take(&mut self.launches), std::mem::take(&mut self.columns))
    }

    pub fn into_sheets(mut self) -> Result<Sheets> {
        self.close_sheet()?;
        Ok(self.sheets)
    }
}
