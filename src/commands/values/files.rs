//! Writes a table as CSV or Parquet.

use crate::analysis::values::Grouping;
use anyhow::{Result, bail};
use parquet::basic::{Compression, GzipLevel};
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DataType, DoubleType, Int64Type};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::parser::parse_message_type;
use serde_json::Value;
use std::io::Write;
use std::path::Path;

const ROWS_IN_A_GROUP: usize = 1 << 15;

#[derive(Clone, Copy)]
pub enum Format {
    Csv,
    Parquet,
}

#[derive(Clone, Copy)]
pub enum Kind {
    Integer,
    Float,
    Flag,
    Text,
}

/// A field of the rows' JSON.
pub type Column = (&'static str, Kind);

pub fn columns(by: Grouping) -> Vec<Column> {
    use Kind::*;
    let names: &[(&[&str], Kind)] = match by {
        Grouping::Launch => &[
            (&["launch", "step"], Integer),
            (&["kernel", "phase", "module", "operator", "source"], Text),
            (&["arg", "arg_offset"], Integer),
            (&["arg_name", "tensor", "memory", "shape", "type"], Text),
            (&["guessed", "exact"], Flag),
        ],
        Grouping::Module => &[(&["module", "phase"], Text), (&["buffers"], Integer)],
        Grouping::Step => &[(&["step", "buffers"], Integer)],
    };
    let first: &[(&[&str], Kind)] = &[(&["process", "rank"], Integer)];
    let last: &[(&[&str], Kind)] =
        &[(&["count", "nan", "inf", "zeros"], Integer), (&["min", "max", "mean", "rms"], Float)];
    let all = first.iter().chain(names).chain(last);
    all.flat_map(|&(names, kind)| names.iter().map(move |&name| (name, kind))).collect()
}

impl Format {
    pub fn of(path: &Path) -> Result<Self> {
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("csv") => Ok(Self::Csv),
            Some("parquet") => Ok(Self::Parquet),
            _ => bail!("cannot tell the format of {}: its name must end in .csv or .parquet", path.display()),
        }
    }
}

pub struct TableFile<'a, W: Write + Send> {
    columns: &'a [Column],
    writer: Writer<W>,
    /// By column: the cells that are yet to be written.
    waiting: Vec<Vec<Value>>,
    rows: u64,
}

enum Writer<W: Write + Send> {
    Csv(Box<csv::Writer<W>>),
    Parquet(Box<SerializedFileWriter<W>>),
}

impl<'a, W: Write + Send> TableFile<'a, W> {
    pub fn new(format: Format, columns: &'a [Column], out: W) -> Result<Self> {
        let writer = match format {
            Format::Csv => {
                let mut writer = csv::Writer::from_writer(out);
                writer.write_record(columns.iter().map(|(name, _)| name))?;
                Writer::Csv(writer.into())
            }
            Format::Parquet => {
                let fields: String = columns.iter().map(declaration).collect();
                let schema = parse_message_type(&format!("message values {{ {fields} }}"))?;
                let properties = WriterProperties::builder().set_compression(Compression::GZIP(GzipLevel::default()));
                Writer::Parquet(SerializedFileWriter::new(out, schema.into(), properties.build().into())?.into())
            }
        };
        Ok(Self { columns, writer, waiting: vec![Vec::new(); columns.len()], rows: 0 })
    }

    pub fn add(&mut self, mut row: Value) -> Result<()> {
        self.rows += 1;
        if let Writer::Csv(writer) = &mut self.writer {
            return Ok(writer.write_record(self.columns.iter().map(|(name, _)| csv_cell(&row[name])))?);
        }
        self.columns.iter().zip(&mut self.waiting).for_each(|((name, _), cells)| cells.push(row[name].take()));
        if self.waiting[0].len() >= ROWS_IN_A_GROUP { self.write_group() } else { Ok(()) }
    }

    /// Returns the number of rows.
    pub fn finish(mut self) -> Result<u64> {
        if !self.waiting[0].is_empty() {
            self.write_group()?;
        }
        match self.writer {
            Writer::Csv(mut writer) => writer.flush()?,
            Writer::Parquet(writer) => drop(writer.close()?),
        }
        Ok(self.rows)
    }

    fn write_group(&mut self) -> Result<()> {
        let Writer::Parquet(writer) = &mut self.writer else { return Ok(()) };
        let mut group = writer.next_row_group()?;
        for ((_, kind), cells) in self.columns.iter().zip(&mut self.waiting) {
            let column = group.next_column()?.expect("the schema has every column");
            let cells = std::mem::take(cells);
            match kind {
                Kind::Integer => write_column::<Int64Type>(column, &cells, Value::as_i64)?,
                Kind::Float => write_column::<DoubleType>(column, &cells, Value::as_f64)?,
                Kind::Flag => write_column::<BoolType>(column, &cells, Value::as_bool)?,
                Kind::Text => write_column::<ByteArrayType>(column, &cells, |cell| {
                    Some(ByteArray::from(text(cell)?.into_bytes()))
                })?,
            }
        }
        group.close()?;
        Ok(())
    }
}

fn declaration((name, kind): &Column) -> String {
    match kind {
        Kind::Integer => format!("optional int64 {name};"),
        Kind::Float => format!("optional double {name};"),
        Kind::Flag => format!("optional boolean {name};"),
        Kind::Text => format!("optional binary {name} (STRING);"),
    }
}

fn write_column<T: DataType>(
    mut column: SerializedColumnWriter,
    cells: &[Value],
    convert: impl Fn(&Value) -> Option<T::T>,
) -> Result<()> {
    let cells: Vec<_> = cells.iter().map(convert).collect();
    let is_there: Vec<_> = cells.iter().map(|cell| i16::from(cell.is_some())).collect();
    column.typed::<T>().write_batch(&Vec::from_iter(cells.into_iter().flatten()), Some(&is_there), None)?;
    Ok(column.close()?)
}

fn text(cell: &Value) -> Option<String> {
    (!cell.is_null()).then(|| cell.as_str().map_or_else(|| cell.to_string(), String::from))
}

/// A spreadsheet runs text that starts like a formula, unless an apostrophe comes first.
fn csv_cell(cell: &Value) -> String {
    match cell.as_str() {
        Some(name) if name.trim_start().starts_with(['=', '+', '-', '@']) => format!("'{name}"),
        _ => text(cell).unwrap_or_default(),
    }
}
