//! The journal: every call, in chunk files that each belong to one thread and can be read without the others.
//!
//! A chunk is a [`ChunkHeader`] and then records. A record starts with a little-endian word, its kind in the low byte and
//! its whole length (a multiple of four) above. That word is stored last, so a zero marks the end after any crash.

pub mod collective;
mod cursor;
mod record;
mod repeats;
mod value;

pub use record::*;
pub use repeats::Repeats;
pub use value::*;

use cursor::Cursor;
use gputap_specs::Kind;
use std::fmt;

const MAGIC: [u8; 8] = *b"gputapJ\n";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ChunkHeader {
    /// Threads count from 1 in order of their first call. 0 is gputap's own.
    pub thread: u32,
    /// The kernel's id for the thread.
    pub tid: u32,
    /// How many calls the thread had begun before this chunk, which tells how many were dropped with older chunks.
    pub calls_before: u64,
}

impl ChunkHeader {
    pub const SIZE: usize = 24;

    pub fn to_bytes(self) -> Vec<u8> {
        [&MAGIC[..], &self.thread.to_le_bytes(), &self.tid.to_le_bytes(), &self.calls_before.to_le_bytes()].concat()
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let mut cursor = Cursor(bytes.strip_prefix(&MAGIC)?);
        Some(Self { thread: cursor.u32()?, tid: cursor.u32()?, calls_before: cursor.u64()? })
    }
}

/// An object's stable name, such as `mem3`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name {
    pub kind: Kind,
    pub serial: u32,
}

impl Name {
    /// Real names count from 1, so this one is free for CUDA's default stream.
    pub const DEFAULT_STREAM: Name = Name { kind: Kind::Stream, serial: 0 };

    fn encode(self, out: &mut Vec<u8>) {
        let [a, b, c, d] = self.serial.to_le_bytes();
        out.extend_from_slice(&[self.kind as u8, a, b, c, d]);
    }
}

impl fmt::Display for Name {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}{}", self.kind.prefix(), self.serial)
    }
}
