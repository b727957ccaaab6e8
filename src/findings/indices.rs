//! Looks in a faulted launch's saved inputs for an index that is outside its table.

use crate::data::{Dump, decode};
use crate::run::Process;
use gputap_format::element::Number;
use gputap_format::index::{Buffer, Finding, When};
use std::cmp::Reverse;
use std::ops::Range;

/// How many elements are read at a time.
const CHUNK: u64 = 1 << 16;

/// One line for each argument that has some.
pub(super) fn outside_their_tables(process: &Process, fault: &Finding) -> Vec<String> {
    let Some(launch) = fault.launch.and_then(|number| process.launches.get(number)) else { return Vec::new() };
    let inputs: Vec<_> =
        launch.buffers.iter().map(|buffer| &**buffer).filter(|buffer| buffer.when == When::Before).collect();
    let place = &fault.labels.place;
    let operator = place.inner_operator.as_deref().or(place.operator.as_deref()).unwrap_or_default();
    let describe = |indices: &&Buffer| {
        let others = inputs.iter().filter(|other| !std::ptr::eq(**other, *indices) && !other.inexact);
        let tables = others.filter_map(|other| Table::of(other, indices, operator)).collect();
        describe(process, indices, tables, operator)
    };
    let holds_indices = |buffer: &&&Buffer| {
        let is_integers =
            buffer.element.is_some_and(|it| matches!(it.number, Number::I32 | Number::U32 | Number::I64 | Number::U64));
        is_integers && !buffer.inexact && buffer.role != gputap_format::index::Role::Written
    };
    inputs.iter().filter(holds_indices).filter_map(describe).collect()
}

/// What an index may choose among.
struct Table<'a> {
    buffer: &'a Buffer,
    size: u64,
    unit: &'static str,
}

impl<'a> Table<'a> {
    fn of(buffer: &'a Buffer, indices: &Buffer, operator: &str) -> Option<Self> {
        let shape = buffer.sound_layout().map(|layout| &layout.shape[..]).filter(|_| operator.starts_with("aten::"));
        let is_result = buffer.role == gputap_format::index::Role::Written;
        let (size, unit) = match shape {
            Some(_) if is_result => return None,
            Some([rows, ..]) if operator.contains("embedding") => (*rows, "rows"),
            Some([_, classes, ..] | [classes]) if operator.contains("nll_loss") => (*classes, "classes"),
            // The axis is not known, so an index is surely outside only beyond the longest.
            Some(shape) => (
                shape.iter().copied().max().filter(|_| buffer.address != indices.address)?,
                "places on the longest axis",
            ),
            None => (buffer.bytes / buffer.element?.size() as u64, "elements"),
        };
        Some(Self { buffer, size, unit })
    }
}

fn describe(process: &Process, indices: &Buffer, mut tables: Vec<Table>, operator: &str) -> Option<String> {
    /// The class that PyTorch's losses pass over.
    const IGNORED: f64 = -100.0;
    tables.sort_by_key(|table| (table.size, table.buffer.read_only, Reverse(table.buffer.arg)));
    let largest = tables.last()?;
    let (size, mut highest_inside) = (largest.size as f64, 0f64);
    // Many of PyTorch's operators count from the end, and kernels take -1 for "none".
    let counts_back = operator.starts_with("aten::")
        && !["embedding", "nll_loss", "gather", "scatter"].iter().any(|it| operator.contains(it));
    let allowed: Range<f64> = if counts_back {
        -size
    } else if operator.starts_with("aten::") {
        0.0
    } else {
        -1.0
    }..size;
    let (dump, number) = (Dump::of_buffer(process, indices).ok()?, indices.element?.number);
    let (mut first, mut count, mut bytes, mut values) = (None, 0u64, Vec::new(), Vec::new());
    let total = dump.bytes() / number.size() as u64;
    for start in (0..total).step_by(CHUNK as usize) {
        bytes.resize(CHUNK.min(total - start) as usize * number.size(), 0);
        dump.read_at(start * number.size() as u64, &mut bytes).ok()?;
        decode(number, &bytes, &mut values);
        let is_element = |element| indices.sound_layout().is_none_or(|layout| layout.index_of(element).is_some());
        let is_outside = |&(element, value): &(u64, &f64)| {
            let is_ignored = *value == IGNORED && operator.contains("nll_loss");
            !allowed.contains(value) && !is_ignored && is_element(element)
        };
        highest_inside = values.iter().copied().filter(|value| *value < size).fold(highest_inside, f64::max);
        for (element, &value) in (start..).zip(&values).filter(is_outside) {
            first.get_or_insert((element, value));
            count += 1;
        }
    }
    // Where most are outside, they are no indices. One or two elements may be all that there is.
    let (element, value) = first.filter(|_| count <= (total / 2).max(2) || operator.starts_with("aten::"))?;
    let place = indices.index_text(element).unwrap_or_else(|| format!("element {element}"));
    let more = if count > 1 { format!(", and so are {} more", count - 1) } else { String::new() };
    // Without an operator to say which is the table, the other indices do: they reach into the upper half of it.
    let fits = |table: &&Table| (table.size as f64 / 2.0..table.size as f64).contains(&highest_inside);
    let fitting = tables.iter().rfind(fits).filter(|_| !operator.starts_with("aten::"));
    let table @ Table { size, unit, .. } = fitting.unwrap_or(largest);
    Some(format!(
        "{} holds {value} at {place}; as an index, that is outside the {size} {unit} of {}{more}",
        title(indices),
        title(table.buffer)
    ))
}

fn title(buffer: &Buffer) -> String {
    let name =
        [buffer.tensor.clone(), buffer.tensor_type()].into_iter().flatten().reduce(|name, shape| name + " " + &shape);
    format!("argument {} ({})", buffer.arg_text(), name.as_ref().unwrap_or(&buffer.memory))
}
