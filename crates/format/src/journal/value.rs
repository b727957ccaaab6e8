//! A call's arguments: the details that a leave record adds to the raw words, and the values that both decode to.

use super::Name;
use super::cursor::{Cursor, put_counted};
use crate::index::{Function, Raw};
use crate::scalar::likely_reading;
use crate::text::printable;
use serde::ser::{Serialize, SerializeMap, Serializer};
use std::fmt;

// A detail starts with its parameter's index plus one, or with this and a name. Zero ends the list.
const EXTRA: u8 = 255;

const UNSIGNED: u8 = 1;
const SIGNED: u8 = 2;
const FLOAT: u8 = 3;
const POINTER: u8 = 4;
const NAME: u8 = 5;
const INSIDE: u8 = 6;
const TEXT: u8 = 7;
const SYMBOL: u8 = 8;
const BYTES: u8 = 9;
const LIST: u8 = 10;
const FIELDS: u8 = 11;
const KERNEL: u8 = 12;

/// Lists of structures are as deep as real values go.
const DEEPEST: usize = 4;

/// Writes details. Each [`Details::param`] or [`Details::extra`] is followed by exactly one value.
#[derive(Default)]
pub struct Details(pub Vec<u8>);

impl Details {
    #[inline]
    pub fn param(&mut self, index: usize) -> &mut Self {
        self.0.push(index as u8 + 1);
        self
    }

    /// A value that is no parameter: what the call returned, the name of the kernel.
    pub fn extra(&mut self, name: &str) -> &mut Self {
        self.0.push(EXTRA);
        self.field(name)
    }

    #[inline]
    fn word(&mut self, tag: u8, word: u64) {
        let mut bytes = [tag; 9];
        bytes[1..].copy_from_slice(&word.to_le_bytes());
        self.0.extend_from_slice(&bytes);
    }

    #[inline]
    fn counted(&mut self, tag: u8, bytes: &[u8]) {
        self.0.push(tag);
        put_counted(&mut self.0, bytes);
    }

    #[inline]
    pub fn unsigned(&mut self, number: u64) {
        self.word(UNSIGNED, number);
    }

    #[inline]
    pub fn signed(&mut self, number: i64) {
        self.word(SIGNED, number as u64);
    }

    pub fn float(&mut self, number: f32) {
        self.word(FLOAT, number.to_bits().into());
    }

    #[inline]
    pub fn pointer(&mut self, address: u64) {
        self.word(POINTER, address);
    }

    #[inline]
    pub fn name(&mut self, name: Name) {
        self.0.push(NAME);
        name.encode(&mut self.0);
    }

    /// An address, as an offset into an allocation.
    pub fn inside(&mut self, allocation: Name, offset: u64) {
        self.word(INSIDE, offset);
        allocation.encode(&mut self.0);
    }

    pub fn text(&mut self, text: &[u8]) {
        self.counted(TEXT, text);
    }

    /// Text that shows without quotes: the name of a constant.
    pub fn symbol(&mut self, symbol: &str) {
        self.counted(SYMBOL, symbol.as_bytes());
    }

    #[inline]
    pub fn bytes(&mut self, bytes: &[u8]) {
        self.counted(BYTES, bytes);
    }

    /// The name of the kernel with this id in the index.
    pub fn kernel(&mut self, id: u32) {
        self.word(KERNEL, id.into());
    }

    /// `count` values follow.
    pub fn list(&mut self, count: usize) {
        self.word(LIST, count as u64);
    }

    /// `count` pairs of a [`Details::field`] and a value follow.
    pub fn fields(&mut self, count: usize) {
        self.word(FIELDS, count as u64);
    }

    pub fn field(&mut self, name: &str) -> &mut Self {
        put_counted(&mut self.0, name.as_bytes());
        self
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Unsigned(u64),
    Signed(i64),
    Float(f32),
    Pointer(u64),
    Name(Name),
    Inside(Name, u64),
    Text(String),
    Symbol(String),
    Bytes(Vec<u8>),
    List(Vec<Value>),
    Fields(Fields),
}

/// Named values in order: a call's arguments, or a structure's members.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fields(pub Vec<(String, Value)>);

/// Gives the demangled name of the kernel with an id.
pub type KernelNames<'a> = &'a dyn Fn(u32) -> Option<String>;

impl Fields {
    /// A call's arguments. `details` is empty for a call that never returned; damage in it ends the decoding.
    pub fn of_call(function: &Function, words: &[u8], details: &[u8], kernels: KernelNames) -> Self {
        let words = words.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
        let raw = function.params.iter().zip(words).map(|(param, word)| (param.name.clone(), param.raw.value(word)));
        let mut fields = Fields(raw.collect());
        let mut cursor = Cursor(details);
        while fields.take_detail(&mut cursor, kernels).is_some() {}
        fields
    }

    fn take_detail(&mut self, cursor: &mut Cursor, kernels: KernelNames) -> Option<()> {
        match cursor.u8()? {
            0 => return None,
            EXTRA => self.0.push((take_text(cursor)?, Value::take(cursor, kernels, DEEPEST)?)),
            number => self.0.get_mut(usize::from(number) - 1)?.1 = Value::take(cursor, kernels, DEEPEST)?,
        }
        Some(())
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.iter().find(|field| field.0 == name).map(|field| &field.1)
    }
}

fn take_text(cursor: &mut Cursor) -> Option<String> {
    Some(String::from_utf8_lossy(cursor.counted()?).into())
}

impl Value {
    fn take(cursor: &mut Cursor, kernels: KernelNames, depth: usize) -> Option<Self> {
        let deeper = depth.checked_sub(1)?;
        Some(match cursor.u8()? {
            UNSIGNED => Value::Unsigned(cursor.u64()?),
            SIGNED => Value::Signed(cursor.u64()? as i64),
            FLOAT => Value::Float(f32::from_bits(cursor.u64()? as u32)),
            POINTER => Value::Pointer(cursor.u64()?),
            NAME => Value::Name(cursor.name()?),
            INSIDE => {
                let offset = cursor.u64()?;
                Value::Inside(cursor.name()?, offset)
            }
            TEXT => Value::Text(take_text(cursor)?),
            SYMBOL => Value::Symbol(take_text(cursor)?),
            BYTES => Value::Bytes(cursor.counted()?.to_vec()),
            KERNEL => Value::Text(kernels(cursor.u64()? as u32).unwrap_or_default()),
            LIST => {
                Value::List((0..cursor.u64()?).map(|_| Self::take(cursor, kernels, deeper)).collect::<Option<_>>()?)
            }
            FIELDS => {
                let members =
                    (0..cursor.u64()?).map(|_| Some((take_text(cursor)?, Self::take(cursor, kernels, deeper)?)));
                Value::Fields(Fields(members.collect::<Option<_>>()?))
            }
            _ => return None,
        })
    }
}

impl Raw {
    /// Registers hold rubbish above a narrow argument, so only its own bytes count.
    pub fn value(&self, word: u64) -> Value {
        let spare_bits = |size: u8| 64 - 8 * u32::from(size.clamp(1, 8));
        match *self {
            Raw::Unsigned(size) => Value::Unsigned(word << spare_bits(size) >> spare_bits(size)),
            Raw::Signed(size) => Value::Signed((word as i64) << spare_bits(size) >> spare_bits(size)),
            Raw::Float => Value::Float(f32::from_bits(word as u32)),
            Raw::Pointer => Value::Pointer(word),
            Raw::Enum(ref family) => match enum_name(family, word as u32) {
                Some(name) => Value::Symbol(name.into()),
                None => Value::Signed((word as i32).into()),
            },
            Raw::Flags32(ref family) => Value::Symbol(flag_names(family, (word as u32).into())),
            Raw::Flags64(ref family) => Value::Symbol(flag_names(family, word)),
        }
    }
}

/// The name of a 32-bit constant, whether its family is signed or not.
pub fn enum_name(family: &str, value: u32) -> Option<&'static str> {
    gputap_specs::constant_name(family, value.into())
        .or_else(|| gputap_specs::constant_name(family, (value as i32).into()))
}

/// `A|B`, with bits that have no name in hexadecimal.
pub fn flag_names(family: &str, flags: u64) -> String {
    if let Some(name) = gputap_specs::constant_name(family, flags as i64) {
        return name.into();
    }
    let mut names = Vec::new();
    let mut unnamed = flags;
    for &(bit, name) in gputap_specs::family(family) {
        if bit.count_ones() == 1 && unnamed & bit as u64 != 0 {
            unnamed &= !(bit as u64);
            names.push(name.to_owned());
        }
    }
    names.extend((unnamed != 0).then(|| format!("{unnamed:#x}")));
    if names.is_empty() { "0".into() } else { names.join("|") }
}

fn write_separated<T>(
    out: &mut fmt::Formatter,
    items: &[T],
    write: impl Fn(&mut fmt::Formatter, &T) -> fmt::Result,
) -> fmt::Result {
    items.iter().enumerate().try_for_each(|(index, item)| {
        out.write_str(if index == 0 { "" } else { ", " })?;
        write(out, item)
    })
}

impl fmt::Display for Fields {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write_separated(out, &self.0, |out, (name, value)| write!(out, "{}={value}", printable(name)))
    }
}

impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Value::Unsigned(number) => number.fmt(out),
            Value::Signed(number) => number.fmt(out),
            Value::Float(number) => number.fmt(out),
            Value::Pointer(0) => out.write_str("NULL"),
            Value::Pointer(address) => write!(out, "{address:#x}"),
            Value::Name(name) | Value::Inside(name, 0) => name.fmt(out),
            Value::Inside(name, offset) => write!(out, "{name}+{offset}"),
            Value::Text(text) => write!(out, "{text:?}"),
            Value::Symbol(symbol) => printable(symbol).fmt(out),
            Value::Bytes(bytes) => match likely_reading(bytes) {
                Some(reading) => write!(out, "{} (probably {reading})", hex_text(bytes)),
                None => out.write_str(&hex_text(bytes)),
            },
            Value::List(items) => {
                out.write_str("[")?;
                write_separated(out, items, |out, item| item.fmt(out))?;
                out.write_str("]")
            }
            Value::Fields(fields) => write!(out, "{{{fields}}}"),
        }
    }
}

/// What may be a number is written as one, and anything else byte by byte.
fn hex_text(bytes: &[u8]) -> String {
    if matches!(bytes.len(), 1 | 2 | 4 | 8) {
        format!("0x{}", hex::encode(Vec::from_iter(bytes.iter().rev().copied())))
    } else {
        format!("<{}>", hex::encode(bytes))
    }
}

impl Serialize for Fields {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(self.0.len()))?;
        self.0.iter().try_for_each(|(name, value)| map.serialize_entry(name, value))?;
        map.end()
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Value::Unsigned(number) => number.serialize(serializer),
            Value::Signed(number) => number.serialize(serializer),
            Value::Float(number) => number.serialize(serializer),
            Value::Pointer(0) => serializer.serialize_none(),
            Value::Text(text) | Value::Symbol(text) => text.serialize(serializer),
            Value::Bytes(bytes) => hex_text(bytes).serialize(serializer),
            Value::List(items) => items.serialize(serializer),
            Value::Fields(fields) => fields.serialize(serializer),
            _ => serializer.collect_str(self),
        }
    }
}
