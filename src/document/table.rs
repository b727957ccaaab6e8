//! Cells in columns.

use gputap_format::text::printable;
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Align {
    Left,
    Right,
    /// At the left. Its cells start with a bar of `#`, which the page draws.
    Bar,
}

#[derive(Clone, Serialize)]
pub struct Table {
    /// If all are empty, it has no such row.
    heads: Vec<String>,
    aligns: Vec<Align>,
    /// One may have fewer cells than there are columns.
    pub rows: Vec<Vec<String>>,
    /// The column `launch` has launches of this process.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub process: Option<u32>,
}

/// The widths of a table's columns, for rows that are too many to keep.
pub struct Layout {
    columns: Vec<(Align, usize)>,
    /// A longer cell loses its middle, unless it ends its row.
    widest: usize,
    hidden: Vec<usize>,
}

impl Table {
    pub fn new<'a>(columns: impl IntoIterator<Item = (&'a str, Align)>) -> Self {
        let (heads, aligns) = columns.into_iter().map(|(head, align)| (head.into(), align)).unzip();
        Self { heads, aligns, rows: Vec::new(), process: None }
    }

    /// Names and their values, with no headings.
    pub fn of_facts() -> Self {
        Self::new([("", Align::Left); 2])
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = impl Into<String>>) {
        self.rows.push(cells.into_iter().map(Into::into).collect());
    }

    pub(super) fn lines(&self) -> impl Iterator<Item = String> {
        let heads = Some(&self.heads).filter(|heads| heads.iter().any(|head| !head.is_empty()));
        let (rows, mut layout) = (heads.into_iter().chain(&self.rows), Layout::new(&self.aligns, usize::MAX));
        rows.clone().for_each(|row| layout.fit(row));
        rows.map(move |row| layout.line(row))
    }
}

impl Layout {
    pub fn new(aligns: &[Align], widest: usize) -> Self {
        Self { columns: aligns.iter().map(|&align| (align, 0)).collect(), widest, hidden: Vec::new() }
    }

    /// Leaves out columns, by their position and their width so far.
    pub fn hide(&mut self, is_hidden: impl Fn(usize, usize) -> bool) {
        self.hidden = (0..self.columns.len()).filter(|&at| is_hidden(at, self.columns[at].1)).collect();
    }

    pub fn fit(&mut self, row: &[String]) {
        for (at, ((align, width), cell)) in self.columns.iter_mut().zip(row).enumerate() {
            // Nothing has to line up behind a row's last text.
            if *align == Align::Right || at + 1 < row.len() {
                *width = printable(cell).width().min(self.widest).max(*width);
            }
        }
    }

    pub fn line(&self, row: &[String]) -> String {
        let mut line = String::new();
        for (at, (&(align, width), cell)) in self.columns.iter().zip(row).enumerate() {
            if self.hidden.contains(&at) {
                continue;
            }
            let mut cell = printable(cell);
            if at + 1 < row.len() && cell.width() > self.widest {
                cell = shortened(&cell, self.widest).into();
            }
            let padding = " ".repeat(width.saturating_sub(cell.width()));
            line.extend(if align == Align::Right { [&*padding, &cell, "  "] } else { [&cell, &*padding, "  "] });
        }
        line.truncate(line.trim_end().len());
        line
    }
}

/// Its two ends, which tell names apart best, in at most `widest` columns.
fn shortened(text: &str, widest: usize) -> String {
    const DOTS: &str = "...";
    let half = (widest - DOTS.len()) / 2;
    let start = text.char_indices().map(|(at, _)| &text[..at]).take_while(|start| start.width() <= half).last();
    let end = text.char_indices().rev().map(|(at, _)| &text[at..]).take_while(|end| end.width() <= half).last();
    [start.unwrap_or_default(), DOTS, end.unwrap_or_default()].concat()
}
