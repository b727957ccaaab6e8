//! Lists rows of either kind, as a table or as JSON.

use crate::document::{Align, Layout};
use crate::output::json_line;
use crate::run::{Process, Run};
use gputap_format::element::ElementType;
use gputap_format::hash::Hash;
use gputap_format::index::{Buffer, Layout as TensorLayout, Role, TypeSource};
use serde::Serialize;
use std::io::Write;
use std::path::Path;

/// The short names of kernels fit. Still longer ones must not push every other row off the screen.
const WIDEST: usize = 120;

pub trait Listed {
    /// The first column is the process. The one for the file is added, and those that stay empty are dropped.
    const HEAD: &'static [&'static str];

    fn files(&self) -> &Files;
    fn json(&self) -> impl Serialize;
    fn cells(&self) -> Vec<String>;
}

/// What the run has of some bytes.
pub struct Files {
    /// From the run's folder.
    pub parts: Vec<String>,
    pub skipped: Option<String>,
    hash: Option<Hash>,
}

/// The fields of `--json` that both kinds of row have.
#[derive(Serialize)]
pub struct Bytes<'a> {
    #[serde(rename = "type")]
    element: Option<ElementType>,
    type_source: Option<TypeSource>,
    shape: Option<Vec<u64>>,
    strides: Option<Vec<u64>>,
    role: Role,
    tensor: Option<String>,
    width: u64,
    height: u64,
    elemsize: u32,
    bytes: u64,
    memory: String,
    offset: u64,
    label: Option<&'a String>,
    hash: Option<Hash>,
    path: Option<&'a String>,
    parts: &'a [String],
    skipped: &'a Option<String>,
}

#[derive(Default)]
pub struct Counts {
    pub rows: u64,
    pub dumps: u64,
    pub skipped: u64,
}

impl Files {
    pub fn of(process: &Process, buffer: &Buffer) -> Self {
        let folder = Path::new(process.path.file_name().unwrap_or_default());
        // Scripts open these paths, so none may lead out of the run.
        let checked = |part: &String| process.file(part).map(|_| folder.join(part).to_string_lossy().into_owned());
        let (parts, skipped) = match buffer.parts.iter().map(checked).collect() {
            Ok(parts) => (parts, buffer.skipped.clone()),
            Err(error) => (Vec::new(), Some(format!("{error:#}"))),
        };
        Self { parts, skipped, hash: buffer.hash }
    }

    pub fn json<'a>(&'a self, buffer: &Buffer, label: Option<&'a String>) -> Bytes<'a> {
        let Buffer { element, type_source, width, height, elemsize, bytes, offset, hash, .. } = *buffer;
        let (memory, Self { parts, skipped, .. }) = (buffer.memory.clone(), self);
        let path = parts.first();
        Bytes {
            element,
            type_source,
            shape: buffer.sound_layout().map(|layout| layout.shape.clone()),
            strides: buffer.sound_layout().map(TensorLayout::all_strides),
            role: buffer.best_role(),
            tensor: buffer.tensor.clone(),
            width,
            height,
            elemsize,
            bytes,
            memory,
            offset,
            label,
            hash,
            path,
            parts,
            skipped,
        }
    }

    fn text(&self, run: &Run) -> String {
        match (&self.skipped, self.hash) {
            (Some(why), _) => format!("skipped: {why}"),
            (None, Some(hash)) if self.parts.is_empty() => format!("hash {hash}"),
            _ => Vec::from_iter(self.parts.iter().map(|part| run.path.join(part).display().to_string())).join(" "),
        }
    }
}

pub fn write_json(
    out: &mut impl Write,
    rows: impl Iterator<Item = impl Listed>,
    counts: &mut Counts,
) -> anyhow::Result<()> {
    for row in rows {
        counts.rows += 1;
        json_line(out, &row.json())?;
    }
    Ok(())
}

/// Goes through the rows twice, first for the widths of the columns. With no row there is no table.
pub fn write<Row: Listed>(
    out: &mut impl Write,
    run: &Run,
    rows: impl Iterator<Item = Row> + Clone,
    counts: &mut Counts,
) -> anyhow::Result<()> {
    let cells = |row: &Row| Vec::from_iter(row.cells().into_iter().chain([row.files().text(run)]));
    let head: Vec<_> = Row::HEAD.iter().chain(&["file"]).map(|&name| name.into()).collect();
    let (mut layout, earlier_rows) = (Layout::new(&vec![Align::Left; head.len()], WIDEST), counts.rows);
    for row in rows.clone() {
        counts.rows += 1;
        counts.dumps += u64::from(!row.files().parts.is_empty());
        counts.skipped += u64::from(row.files().skipped.is_some());
        layout.fit(&cells(&row));
    }
    layout.hide(
        |column, width| if column == 0 { run.processes.len() == 1 } else { width == 0 && column < Row::HEAD.len() },
    );
    layout.fit(&head);
    if counts.rows > earlier_rows {
        writeln!(out, "{}{}", if earlier_rows > 0 { "\n" } else { "" }, layout.line(&head))?;
        for row in rows {
            writeln!(out, "{}", layout.line(&cells(&row)))?;
        }
    }
    Ok(())
}
