//! Names launches and their arguments, and reads and compares the arguments that are values.

use super::history;
use crate::data::Element;
use crate::run::Process;
use gputap_format::chains::Operand;
use gputap_format::element::ElementType;
use gputap_format::index::{Arg, ArgValue, Buffer, Launch, Role, bracketed};
use gputap_format::settings::ArgSelector;
use gputap_format::text::printable;
use gputap_format::{c_types, scalar};
use serde::Serialize;
use std::fmt;

/// Values up to this size are scalars; larger ones without a type are structs, which may hold anything between fields.
const LARGEST_SCALAR: usize = 8;

/// A launch's name, with its process where a run may have others. `kernel` is an id.
pub fn launch_spot(process: &Process, launch: u64, kernel: u32) -> String {
    let title = process.labels_at(launch).name(launch, process.kernel_name(kernel));
    match process.info.rank {
        Some(rank) => format!("{title} of rank {rank}"),
        None if process.number > 1 => format!("{title} of process {}", process.number),
        None => title,
    }
}

/// `argument 2 "out" (mem3) of launch 7 (blur)`.
pub fn buffer_spot(process: &Process, buffer: &Buffer) -> String {
    let kernel = process.launches.kernel_of(buffer.launch).unwrap_or(0);
    format!("{} of {}", Place::of(process, buffer), launch_spot(process, buffer.launch, kernel))
}

/// Whether `--arg` means this buffer: by its number, its parameter's name or its tensor's.
pub fn is_meant(arg: &ArgSelector, launch: &Launch, buffer: &Buffer) -> bool {
    let name = launch.args.get(buffer.arg as usize).and_then(|arg| arg.name.as_deref());
    [name, buffer.tensor.as_deref()].into_iter().any(|name| arg.matches(buffer.arg, buffer.arg_offset, name))
}

/// An argument that is a buffer. It shows as `argument 2 "out" (mem3)`, or as `embed.weight, f16[8, 512] (argument 2)`.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Place {
    pub arg: u32,
    pub arg_offset: Option<u32>,
    pub arg_name: Option<String>,
    pub memory: Option<String>,
    pub label: Option<String>,
    pub shape: Option<Vec<u64>>,
    pub role: Role,
    pub tensor: Option<String>,
    #[serde(skip)]
    pub element: Option<ElementType>,
}

impl Place {
    /// Reads the buffer's launch from the index.
    pub fn of(process: &Process, buffer: &Buffer) -> Self {
        Self::in_launch(process, &process.launches.info(buffer.launch).unwrap_or_default(), buffer)
    }

    pub fn in_launch(process: &Process, launch: &Launch, buffer: &Buffer) -> Self {
        Self {
            arg: buffer.arg,
            arg_offset: buffer.arg_offset,
            arg_name: launch.args.get(buffer.arg as usize).and_then(|arg| arg.name.clone()),
            memory: Some(buffer.memory.clone()),
            label: buffer.label.as_ref().or_else(|| process.labels.get(&buffer.memory)).cloned(),
            shape: buffer.sound_layout().map(|layout| layout.shape.clone()),
            role: buffer.best_role(),
            tensor: buffer.tensor.clone(),
            element: buffer.element,
        }
    }

    /// Where no operator has told the role, it is what the dumps or hashes show.
    pub fn seen_as(self, buffer: &Buffer, seen: history::Role) -> Self {
        let role = match seen {
            _ if buffer.role != Role::Unknown => self.role,
            history::Role::Written => Role::Written,
            history::Role::Unknown => Role::Unknown,
            history::Role::Read => Role::Read,
        };
        Self { role, ..self }
    }

    /// As `--arg` takes it: `2`, or `2+16`.
    pub fn arg_text(&self) -> String {
        self.arg_offset.map_or_else(|| self.arg.to_string(), |offset| format!("{}+{offset}", self.arg))
    }
}

impl From<&Operand> for Place {
    fn from(operand: &Operand) -> Self {
        let Operand { arg, arg_offset, arg_name, memory, label, element_type: element, shape, tensor, role, .. } =
            operand.clone();
        Self {
            arg,
            arg_offset,
            arg_name,
            memory: Some(memory).filter(|it| !it.is_empty()),
            label,
            shape,
            role,
            tensor,
            element,
        }
    }
}

impl From<Place> for Operand {
    fn from(Place { arg, arg_offset, arg_name, memory, label, shape, role, tensor, element }: Place) -> Self {
        let memory = memory.unwrap_or_default();
        Self { arg, arg_offset, arg_name, memory, label, element_type: element, guessed: false, shape, tensor, role }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let tensor = self.tensor.clone().filter(|_| self.shape.is_some() || self.tensor != self.arg_name);
        let element = self.element.map_or_else(|| "shape ".into(), |element| element.to_string());
        let shape = self.shape.as_deref().map(|shape| element + &bracketed(shape));
        let terms: Vec<_> = [tensor, shape].into_iter().flatten().collect();
        if !terms.is_empty() {
            return out.pad(&format!("{} (argument {})", printable(&terms.join(", ")), self.arg_text()));
        }
        let memory = self.label.as_ref().or(self.memory.as_ref()).map(|memory| format!(" ({})", printable(memory)));
        out.pad(&(arg_title(&self.arg_text(), self.arg_name.as_deref()) + &memory.unwrap_or_default()))
    }
}

fn arg_title(arg: &str, name: Option<&str>) -> String {
    name.map_or_else(|| format!("argument {arg}"), |name| format!("argument {arg} {name:?}"))
}

/// The titles and values of a launch's scalar arguments.
pub fn scalars(launch: &Launch) -> impl Iterator<Item = (String, String)> {
    scalar_args(launch).map(|(index, arg)| (arg_title(&index.to_string(), arg.name.as_deref()), value_text(arg)))
}

/// The same as lines: `argument 2 float gravity = 9.81`.
pub fn scalar_lines(launch: &Launch) -> Vec<String> {
    let line = |(index, arg): (usize, &Arg)| {
        let declaration = scalar::declaration(index, arg.type_name.as_deref(), arg.name.as_deref());
        format!("{declaration} = {}", value_text(arg))
    };
    scalar_args(launch).map(line).collect()
}

/// An argument that is passed by value, for scripts.
#[derive(Serialize)]
pub struct Scalar {
    arg: usize,
    name: Option<String>,
    #[serde(rename = "type")]
    type_name: Option<String>,
    /// Null unless the kernel declares its type. `text` then has the likely reading.
    value: Option<Element>,
    text: String,
}

impl Scalar {
    pub fn all_of(launch: &Launch) -> Vec<Self> {
        let of = |(index, arg): (usize, &Arg)| {
            let value = match &arg.value {
                ArgValue::Bytes { hex, .. } => declared_type(arg, hex).map(|element| Element::read(element, hex)),
                _ => None,
            };
            Self { arg: index, name: arg.name.clone(), type_name: arg.type_name.clone(), value, text: value_text(arg) }
        };
        scalar_args(launch).map(of).collect()
    }
}

fn scalar_args(launch: &Launch) -> impl Iterator<Item = (usize, &Arg)> {
    launch.args.iter().enumerate().filter(
        |(_, arg)| matches!(&arg.value, ArgValue::Bytes { hex, pointers } if pointers.is_empty() && is_plain(arg, hex)),
    )
}

fn is_plain(arg: &Arg, bytes: &[u8]) -> bool {
    declared_type(arg, bytes).is_some()
        || (bytes.len() <= LARGEST_SCALAR && !is_class(arg) && !is_address(bytes) && !is_empty_struct(bytes))
}

/// A small one has padding too.
fn is_class(arg: &Arg) -> bool {
    arg.type_name.as_ref().is_some_and(|name| name.contains('<'))
}

/// In C++ it takes one byte, which holds anything. Other arguments of that size are mostly flags.
fn is_empty_struct(bytes: &[u8]) -> bool {
    matches!(bytes, [2..=u8::MAX])
}

/// The type, if it is one of C's or OpenCL's numbers and has this size.
fn declared_type(arg: &Arg, bytes: &[u8]) -> Option<ElementType> {
    c_types::of_value(arg.type_name.as_deref()?, bytes.len())
}

/// Addresses move from run to run. Linux puts heaps, stacks and mappings high, and CUDA its memory. The heap of a program
/// that is not position-independent, as Python often is, lies low, where only the alignment tells it from a size.
fn is_address(bytes: &[u8]) -> bool {
    bytes.try_into().map(u64::from_ne_bytes).is_ok_and(|word| match word {
        0x40_0000..0x4100_0000 => (4..12).contains(&word.trailing_zeros()),
        _ => gputap_format::processor::is_high_address(word),
    })
}

pub fn value_text(arg: &Arg) -> String {
    match &arg.value {
        ArgValue::Unset => "unset".into(),
        ArgValue::Memory(_) => "a buffer".into(),
        ArgValue::Null => "NULL".into(),
        ArgValue::Omitted => "a struct".into(),
        ArgValue::Local(bytes) => format!("{bytes} bytes of local memory"),
        ArgValue::Sampler { normalized, addressing, filter } => {
            let name = |family, value: u32| gputap_specs::constant_name(family, value.into()).unwrap_or("?");
            let coordinates = if *normalized { "normalized" } else { "unnormalized" };
            format!("{coordinates}, {}, {}", name("cl_addressing_mode", *addressing), name("cl_filter_mode", *filter))
        }
        ArgValue::Bytes { hex, .. } => scalar::value_text(arg.type_name.as_deref(), hex, |_| None),
    }
}

/// One thing that is not the same on the two sides.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Change {
    pub what: String,
    pub a: String,
    pub b: String,
    /// Of an argument, as the kernel declares it.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub type_name: Option<String>,
    #[serde(skip)]
    pub kind: ChangeKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ChangeKind {
    Geometry,
    /// An argument, or a word of a struct that is an ordinary float on both sides.
    Scalar,
    /// An argument is `NULL` on one side.
    Binding,
    Other,
}

impl Change {
    pub fn of(what: impl Into<String>, a: String, b: String) -> Option<Self> {
        (a != b).then(|| Self { what: what.into(), a, b, type_name: None, kind: ChangeKind::Other })
    }
}

/// The work sizes and scalar arguments that differ.
pub fn changes(a: &Launch, b: &Launch) -> Vec<Change> {
    let sides = |sides: &[u64]| match sides {
        [] => "not given".into(),
        _ => sides.iter().map(u64::to_string).collect::<Vec<_>>().join(" x "),
    };
    let is_cuda = a.api == gputap_format::index::Api::Cuda;
    let [global, local] = if is_cuda { ["grid", "block"] } else { ["global size", "local size"] };
    let size = |what, a: &[u64], b: &[u64]| {
        (a != b).then_some(())?;
        Some(Change { kind: ChangeKind::Geometry, ..Change::of(what, sides(a), sides(b))? })
    };
    let sizes = [
        size(global, &a.global, &b.global),
        size(local, &a.local, &b.local),
        size("global offset", &a.global_offset, &b.global_offset),
        size("shared memory", &[a.shared_bytes], &[b.shared_bytes]),
        size("number of arguments", &[a.args.len() as u64], &[b.args.len() as u64]),
    ];
    let args = a.args.iter().zip(&b.args).enumerate().filter(|(_, (a, b))| a.value != b.value && !is_struct(a, b));
    let args = args.map(|(index, (a, b))| {
        let change = Change::of(arg_title(&index.to_string(), a.name.as_deref()), value_text(a), value_text(b))?;
        let kind =
            if [&a.value, &b.value].contains(&&ArgValue::Null) { ChangeKind::Binding } else { ChangeKind::Scalar };
        Some(Change { type_name: a.type_name.clone(), kind, ..change })
    });
    sizes.into_iter().chain(args).flatten().collect()
}

/// A pointer counts as a struct with nothing else in it.
fn is_struct(a: &Arg, b: &Arg) -> bool {
    [a, b].iter().any(
        |arg| matches!(&arg.value, ArgValue::Bytes { hex, pointers } if !pointers.is_empty() || !is_plain(arg, hex)),
    )
}

/// A four-byte word of a struct that differs, by argument and offset.
pub type Word = (usize, usize);

/// The words of structs that differ and are not part of an address. Padding is among them.
pub fn struct_changes(a: &Launch, b: &Launch) -> Vec<(Word, Change)> {
    let mut changes = Vec::new();
    for (index, (arg, other)) in
        a.args.iter().zip(&b.args).enumerate().filter(|(_, (a, b))| a.value != b.value && is_struct(a, b))
    {
        let (ArgValue::Bytes { hex: a, pointers: in_a }, ArgValue::Bytes { hex: b, pointers: in_b }) =
            (&arg.value, &other.value)
        else {
            continue;
        };
        let words = a.chunks(4).zip(b.chunks(4)).zip((0..).step_by(4)).filter(|((a, b), _)| a != b);
        for ((ours, theirs), offset) in words {
            let start = offset / 8 * 8;
            let moves = |bytes: &[u8], pointers: &[u32]| {
                pointers.contains(&(start as u32)) || bytes.get(start..start + 8).is_some_and(is_address)
            };
            if a.len() > 1 && !(moves(a, in_a) && moves(b, in_b)) {
                let what = arg_title(&format!("{index}+{offset}"), arg.name.as_deref());
                let [a, b] = [ours, theirs].map(|word| scalar::value_text(None, word, |_| None));
                let kind = if is_ordinary_float(ours) && is_ordinary_float(theirs) {
                    ChangeKind::Scalar
                } else {
                    ChangeKind::Other
                };
                changes.push(((index, offset), Change { what, a, b, type_name: None, kind }));
            }
        }
    }
    changes
}

/// Padding seldom looks like one.
fn is_ordinary_float(word: &[u8]) -> bool {
    word.try_into().is_ok_and(|word| (1e-13..1e7).contains(&f32::from_ne_bytes(word).abs()))
}
