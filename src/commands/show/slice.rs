//! Which of a dump's values to list.

use crate::data::{Dump, Element};
use anyhow::{Result, ensure};
use gputap_format::index::bracketed;
use std::ops::Range;

const LARGEST_SLICE: u64 = 1 << 16;

#[derive(Clone)]
pub enum Slice {
    /// By their numbers in the buffer.
    Elements(Part),
    /// A tensor's axes, or rows and columns. The axes that are left out are taken whole.
    Axes(Vec<Part>),
}

/// `start:end` as in Python, where a negative number counts from the end.
#[derive(Clone, Copy)]
pub struct Part {
    start: i64,
    end: i64,
}

/// Values that follow one another along the last axis, and where the first one is.
pub struct Line {
    pub label: String,
    pub values: Vec<Element>,
}

impl Part {
    fn first(count: u64) -> Self {
        Self { start: 0, end: count as i64 }
    }

    fn parse(text: &str) -> Option<Self> {
        let number =
            |text: &str, default| if text.trim().is_empty() { Some(default) } else { text.trim().parse().ok() };
        let Some((start, end)) = text.split_once(':') else {
            let start: i64 = text.trim().parse().ok()?;
            return Some(Self { start, end: if start == -1 { i64::MAX } else { start.saturating_add(1) } });
        };
        let (start, end) = (number(start, 0)?, number(end, i64::MAX)?);
        (start < end || (start < 0) != (end < 0)).then_some(Self { start, end })
    }

    fn within(self, size: u64) -> Range<u64> {
        let place = |at: i64| if at < 0 { size.saturating_sub(at.unsigned_abs()) } else { size.min(at as u64) };
        place(self.start)..place(self.end)
    }
}

impl Slice {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let text = text.trim();
        let inside = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        let slice = if inside.is_some() || text.contains(',') {
            inside.unwrap_or(text).split_terminator(',').map(Part::parse).collect::<Option<_>>().map(Self::Axes)
        } else {
            Part::parse(text).map(Self::Elements)
        };
        slice.ok_or(
            "it must be elements such as 100:120, rows and columns such as 8:12,0:4, or an index such as 2,17,0:8",
        )
    }

    pub fn read(wanted: Option<&Self>, dump: &Dump) -> Result<Vec<Line>> {
        let (sizes, per_line) = (sizes(dump), (8 / dump.element.used_lanes() as u64).max(1));
        let lines = match wanted.cloned().unwrap_or_else(|| Self::corner(sizes.len(), per_line)) {
            Self::Axes(parts) if sizes.len() > 1 || parts.len() > 1 => along_axes(&parts, dump, per_line)?,
            Self::Axes(parts) => {
                let part = parts.first().copied().unwrap_or(Part::first(dump.elements()));
                by_number(part, &dump.clone().in_index_order(), per_line)?
            }
            Self::Elements(part) => by_number(part, dump, per_line)?,
        };
        let shape = dump.layout().map_or_else(|| dump.shape.text(), |layout| bracketed(&layout.shape));
        ensure!(wanted.is_none() || !lines.is_empty(), "the slice is outside the {shape} elements of {}", dump.name);
        Ok(lines)
    }

    /// The first few values of the first few rows.
    fn corner(rank: usize, per_line: u64) -> Self {
        let Some(outer) = rank.checked_sub(2) else { return Self::Axes(vec![Part::first(4 * per_line)]) };
        Self::Axes([vec![Part::first(1); outer], vec![Part::first(4), Part::first(per_line)]].concat())
    }
}

fn sizes(dump: &Dump) -> Vec<u64> {
    match dump.layout() {
        Some(layout) => layout.shape.clone(),
        None if dump.shape.height > 1 => vec![dump.shape.height, dump.shape.width],
        None => vec![dump.elements()],
    }
}

fn check_size(count: u64) -> Result<()> {
    ensure!(count <= LARGEST_SLICE, "--slice lists up to {LARGEST_SLICE} elements; `gputap export` writes all");
    Ok(())
}

/// `None` for an element that lies between those of a tensor.
fn label(dump: &Dump, element: u64) -> Option<String> {
    match dump.layout() {
        Some(layout) => layout.index_of(element).as_deref().map(bracketed),
        None => Some(dump.shape.position(element).map_or(element.to_string(), |(x, y)| format!("y {y}, x {x}"))),
    }
}

fn line(dump: &Dump, elements: Range<u64>) -> Result<Option<Line>> {
    let Some(label) = label(dump, elements.start) else { return Ok(None) };
    Ok(Some(Line { label, values: elements.map(|at| dump.element_at(at)).collect::<Result<_>>()? }))
}

fn by_number(part: Part, dump: &Dump, per_line: u64) -> Result<Vec<Line>> {
    let Range { start, end } = part.within(dump.elements());
    check_size(end.saturating_sub(start))?;
    // In a view, neighbours in the buffer need not be neighbours in the tensor.
    let per_line = if dump.layout().is_some_and(|layout| !layout.strides.is_empty()) { 1 } else { per_line };
    let mut lines = Vec::new();
    for first in (start..end).step_by(per_line as usize) {
        lines.extend(line(dump, first..end.min(first + per_line))?);
    }
    Ok(lines)
}

fn along_axes(parts: &[Part], dump: &Dump, per_line: u64) -> Result<Vec<Line>> {
    let mut sizes = sizes(dump);
    if dump.layout().is_none() && sizes.len() == 1 {
        sizes.insert(0, 1);
    }
    let (given, shape) = (parts.len(), bracketed(&sizes));
    ensure!(given <= sizes.len(), "the slice has {given} axes, but the shape of {} is {shape}", dump.name);
    let range = |(axis, &size): (usize, &u64)| parts.get(axis).map_or(0..size, |part| part.within(size));
    let ranges: Vec<_> = sizes.iter().enumerate().map(range).collect();
    if ranges.iter().any(Range::is_empty) {
        return Ok(Vec::new());
    }
    check_size(ranges.iter().fold(1, |count: u64, range| count.saturating_mul(range.end - range.start)))?;
    // The numbers, in the order of the indexes, of the elements with which the rows begin.
    let mut rows = vec![0];
    for (range, size) in ranges.iter().zip(&sizes[1..]) {
        rows = rows.into_iter().flat_map(|row| range.clone().map(move |at| (row + at) * size)).collect();
    }
    let (ordered, columns) = (dump.clone().in_index_order(), &ranges[ranges.len() - 1]);
    // A picture's row stays on one line.
    let per_line = if dump.layout().is_some() { per_line } else { columns.end };
    let mut lines = Vec::new();
    for row in rows {
        for first in columns.clone().step_by(per_line as usize) {
            lines.extend(line(&ordered, row + first..row + columns.end.min(first + per_line))?);
        }
    }
    Ok(lines)
}
