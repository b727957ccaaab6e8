//! A command, and the memory that it uses.

use gputap_format::element::Number;
use gputap_format::journal::{Launched, Name};
use std::ops::{Range, RangeInclusive};

/// One life of some bytes. A block that a pool hands out again is another `Memory`, and a sub-buffer is part of its parent's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Memory(pub u64);

impl Memory {
    /// Stands for all memory.
    pub const ANY: Self = Self(u64::MAX);
    /// All memory that is known by its address. A graph goes on using the addresses of blocks whose lives have ended.
    pub const ADDRESSES: Self = Self(u64::MAX - 1);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Read,
    /// It is written, or nothing rules that out.
    Written,
}

#[derive(Clone, Debug)]
pub struct Access {
    pub memory: Memory,
    pub bytes: Range<u64>,
    pub role: Role,
    /// What the command takes the bytes for, if it declares that.
    pub number: Option<Number>,
}

#[derive(Clone, Debug)]
pub enum Command {
    /// `is_tracked` unless the host or another process can write the memory without a command.
    Allocate {
        is_tracked: bool,
    },
    Free,
    /// `time_ns` is 0 where nobody will ask.
    Launch {
        launch: Launched,
        time_ns: u64,
    },
    /// An upload, a copy or a fill by this function.
    Transfer {
        function: &'static str,
        is_held: bool,
    },
    /// The host may write the memory at this address until it is unmapped.
    Map {
        address: u64,
    },
    Unmap {
        address: u64,
    },
    /// These launches of a queue are known to be done.
    Wait {
        queue: Name,
        launches: RangeInclusive<u64>,
    },
    /// It may have written anything.
    Unseen,
}

/// Entries come in the order of the program's calls.
#[derive(Clone, Debug)]
pub struct Entry<'a> {
    pub command: Command,
    pub accesses: &'a [Access],
}

impl Access {
    /// All that a memory has.
    pub const WHOLE: Range<u64> = 0..u64::MAX;

    /// What a launch may do whose memory nobody has looked for.
    pub const ANYTHING: Self = Self { memory: Memory::ANY, bytes: Self::WHOLE, role: Role::Written, number: None };

    pub fn written(memory: Memory, bytes: Range<u64>) -> Self {
        Self { memory, bytes, role: Role::Written, number: None }
    }

    /// A write of memory that is known by its address.
    pub fn at(address: u64, bytes: u64) -> Self {
        Self::written(Memory::ADDRESSES, address..address.saturating_add(bytes))
    }

    /// Whether it changes any byte that `other` uses.
    pub fn overwrites(&self, other: &Self) -> bool {
        let common = self.bytes.start.max(other.bytes.start)..self.bytes.end.min(other.bytes.end);
        let is_same = self.memory == other.memory || [self.memory, other.memory].contains(&Memory::ANY);
        self.role == Role::Written && is_same && !common.is_empty()
    }
}
