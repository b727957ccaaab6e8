//! Buffers, sub-buffers, images and SVM allocations.

use super::allocator::{Allocator, Usm, UsmKind};
use super::contents::Contents;
use super::devices;
use super::leases::{Lease, Leases};
use super::scan::Examined;
use super::table::{Table, is_live};
use crate::system::Lock;
use crate::track::{allocations, ledger};
use gputap_format::hash::Hash;
use gputap_format::index::{Image, LastWrite};
use gputap_format::journal::Name;
use gputap_ledger::Access;
use gputap_specs::Kind;
use std::ops::Range;
use std::sync::Arc;

pub struct Memory {
    /// For SVM, its address.
    pub handle: u64,
    pub name: Name,
    pub context: u64,
    pub flags: u64,
    /// For an image, without padding.
    pub size: u64,
    /// Where its bytes are in the program's own memory, if it was made with `CL_MEM_USE_HOST_PTR`: the object that has
    /// that loan, and the address of this one's first byte.
    pub lent: Option<(Name, u64)>,
    pub form: Form,
    /// The object that owns the bytes, where that is another one, and where they start in it.
    pub parent: Option<Name>,
    pub offset: u64,
    pub contents: Arc<Contents>,
    pub examined: Lock<Vec<Examined>>,
    pub repetition: Lock<Repetition>,
    /// Those of the SVM allocation that has its bytes, if one does.
    pub leases: Option<Arc<Leases>>,
}

/// The hash that a memory object had at its last dump, and for how many dumps in a row that has been a new one.
#[derive(Default)]
pub struct Repetition {
    pub hash: Option<Hash>,
    pub changes: u32,
}

pub enum Form {
    Buffer,
    Image {
        image: Image,
        pixel: u64,
    },
    /// Also unified shared memory.
    Svm(Allocator),
    Pipe,
}

/// Some bytes of a memory object or an allocation.
#[derive(Clone)]
pub struct Region {
    pub memory: Arc<Memory>,
    pub offset: u64,
    pub bytes: u64,
}

pub static OBJECTS: Table<Memory> = Table::new();
pub static SVM: Table<Memory> = Table::new();

impl Memory {
    /// Also an object that has been released.
    pub fn find(handle: u64) -> Option<Arc<Self>> {
        OBJECTS.get(handle)
    }

    pub fn live(handle: u64) -> Option<Arc<Self>> {
        Self::find(handle).filter(|_| is_live(Kind::Mem, handle))
    }

    /// Keeps the bytes from being freed under a command of ours, where the driver does not see to that.
    pub fn lease(&self) -> Option<Arc<Lease>> {
        self.leases.as_ref().map(|leases| leases.take())
    }

    pub fn is_leased(&self) -> bool {
        self.leases.as_ref().is_some_and(|leases| leases.are_held())
    }

    pub fn usm(&self) -> Option<&Usm> {
        if let Form::Svm(Allocator::Usm(usm)) = &self.form { Some(usm) } else { None }
    }

    pub fn is_host_usm(&self) -> bool {
        self.usm().is_some_and(|usm| usm.kind == UsmKind::Host)
    }

    /// Whether it is unified shared memory that the host is meant to read and write with no call.
    pub fn is_hosts_too(&self) -> bool {
        self.usm().is_some_and(|usm| usm.kind != UsmKind::Device)
    }

    /// Whether kernels on this device of its context are sure to be able to read it.
    pub fn is_within_reach_of(&self, device: u64) -> bool {
        self.usm()
            .is_none_or(|usm| [0, device].contains(&usm.device) || devices::root(usm.device) == devices::root(device))
    }

    pub fn image(&self) -> Option<&Image> {
        if let Form::Image { image, .. } = &self.form { Some(image) } else { None }
    }
}

impl Region {
    pub fn whole(memory: Arc<Memory>) -> Self {
        Self { bytes: memory.size, offset: 0, memory }
    }

    /// From `address` to the end of its SVM allocation.
    pub fn at(address: u64) -> Option<Self> {
        let allocation = allocations::at(address)?;
        let memory = SVM.get(allocation.base).filter(|memory| memory.name == allocation.name)?;
        Some(Self { offset: address - allocation.base, bytes: allocation.end() - address, memory })
    }

    /// Its place in the storage. An image's rows may be padded, so it stands for all from its start on.
    pub fn range(&self) -> Range<u64> {
        let start = self.memory.offset.saturating_add(self.offset);
        start..if self.memory.image().is_some() { u64::MAX } else { start.saturating_add(self.bytes) }
    }

    /// As a write.
    pub fn access(&self) -> Access {
        Access::written(self.memory.contents.life.0, self.range())
    }

    pub fn last_write(&self) -> LastWrite {
        ledger::read().writes.last(self.memory.contents.life.0, &self.range())
    }
}
