//! Writes a dump in the formats of other tools.

use super::picture::{Painter, Style};
use super::{Dump, Shape, Statistics, Value, decode};
use anyhow::Result;
use gputap_format::element::{Lanes, Number};
use std::io::Write;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Npy,
    Png,
    Csv,
}

impl Format {
    pub fn extension(self) -> &'static str {
        ["npy", "png", "csv"][self as usize]
    }

    /// A tensor must be [`Dump::in_index_order`].
    pub fn write(self, dump: &Dump, style: &Style, out: impl Write) -> Result<()> {
        match self {
            Self::Npy => write_npy(dump, out),
            Self::Png => Painter::new(dump, &Statistics::of(dump)?, style)?.write_png(out),
            Self::Csv => write_csv(dump, out),
        }
    }
}

/// Version 1.0 of the format. The numbers that NumPy lacks become `f32`, which holds them exactly.
fn write_npy(dump: &Dump, mut out: impl Write) -> Result<()> {
    use Number::*;
    let (number, complex) = (dump.element.number, dump.element.lanes == Lanes::Complex);
    let widen = matches!(number, Bf16 | F8E4M3 | F8E5M2) || (complex && number == F16);
    let size = if widen { 4 } else { number.size() };
    let dtype = match number {
        _ if complex => format!("c{}", 2 * size),
        U8 | U16 | U32 | U64 => format!("u{size}"),
        I8 | I16 | I32 | I64 => format!("i{size}"),
        _ => format!("f{size}"),
    };
    let Shape { width, height, .. } = dump.shape;
    let lanes = if complex { 1 } else { dump.element.used_lanes() as u64 };
    let mut sides = match dump.layout() {
        Some(layout) => layout.shape.clone(),
        None if height == 1 => vec![width],
        None => vec![height, width],
    };
    sides.extend((lanes != 1).then_some(lanes));
    let shape: String = sides.iter().map(|side| format!("{side}, ")).collect();
    let order = if cfg!(target_endian = "little") { '<' } else { '>' };
    let header = format!("{{'descr': '{order}{dtype}', 'fortran_order': False, 'shape': ({shape}), }}");
    // With the ten bytes ahead and the newline, it must end on a multiple of 64.
    let length = (header.len() + 11).next_multiple_of(64) - 10;
    out.write_all(b"\x93NUMPY\x01\x00")?;
    out.write_all(&(length as u16).to_le_bytes())?;
    writeln!(out, "{header:0$}", length - 1)?;
    let (mut values, mut wide) = (Vec::new(), Vec::new());
    dump.for_each_block(|block| {
        if !widen {
            return Ok(out.write_all(block)?);
        }
        decode(number, block, &mut values);
        wide.clear();
        wide.extend(values.iter().map(|&value| (value as f32).to_ne_bytes()));
        Ok(out.write_all(wide.as_flattened())?)
    })
}

/// A line for each row of 2D data, else for each element. Every lane has a column.
fn write_csv(dump: &Dump, mut out: impl Write) -> Result<()> {
    let number = dump.element.number;
    let columns = dump.element.used_lanes() as u64 * if dump.shape.height > 1 { dump.shape.width } else { 1 };
    let mut column = 0;
    dump.for_each_block(|block| {
        for bytes in block.chunks(number.size()) {
            column = (column + 1) % columns;
            write!(out, "{}{}", Value::read(number, bytes), if column == 0 { '\n' } else { ',' })?;
        }
        Ok(())
    })
}
