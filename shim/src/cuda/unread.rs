//! Memory that a launch points to and that we do not read. The run lists each such argument with its reason.

use super::bounds;
use super::driver::{OwnCalls, ask, cuDeviceGetAttribute, pointer_attribute};
use super::launch::Job;
use super::streams::Stream;
use crate::gaps;
use crate::system::peek;
use crate::track::allocations;
use gputap_format::index::{Buffer, Concern};

#[derive(Clone)]
pub struct Unread {
    pub buffer: Buffer,
    pub obstacle: Obstacle,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Obstacle {
    Multicast,
    /// The launch's device or context has no access to it.
    NoAccess,
    /// Another thread is freeing it.
    Leaving,
    /// It is gone by the time that we can look, after a whole graph.
    FreedByGraph,
    /// The driver knows it, but we did not see it being allocated.
    Unseen,
    /// Ordinary host memory, which this device can reach.
    Pageable,
    /// In PyTorch's pool, where no tensor is.
    NoTensor,
    /// An operator works in it, and keeps no values there.
    Scratch,
    /// An array that is compressed, planar or sparse.
    OpaqueArray,
    NoMirror,
    UnknownArray,
    Freed,
    Nothing,
}

impl Obstacle {
    /// For a declared pointer that is in no allocation that we know.
    pub fn at_stray(address: u64, stream: &Stream) -> Self {
        const MEMORY_TYPE: u32 = 2;
        const RANGE_START: u32 = 11;
        const PAGEABLE_MEMORY_ACCESS: u32 = 88;
        let _own = OwnCalls::enter(stream.context.handle);
        let is_known = pointer_attribute(MEMORY_TYPE, address).is_some_and(|kind| kind != 0);
        // A stream's free may still be pending, or the driver has given the address to us. Any other may be the host's by now.
        let is_gone = |function| function == "cuMemFreeAsync" || is_known || peek::<u8>(address).is_none();
        if allocations::freed_at(address).is_some_and(|(_, function)| is_gone(function)) {
            return Self::Freed;
        }
        // A pointer to the end of an array is in whatever lies behind it, and the driver rounds sizes up.
        let ends_array = allocations::at(address - 1).is_some();
        // SAFETY: the pointer is a place for the answer.
        let reaches_host =
            || ask(|it| unsafe { cuDeviceGetAttribute(it, PAGEABLE_MEMORY_ACCESS, stream.context.device) });
        let outer_start = || pointer_attribute(RANGE_START, address);
        let is_in_guard = || outer_start().is_some_and(|start| bounds::guarded(start + bounds::GUARD).is_some());
        if ends_array || is_in_guard() {
            Self::Nothing
        } else if is_known {
            Self::Unseen
        } else if peek::<u8>(address).is_some() && reaches_host() == Some(1) {
            Self::Pageable
        } else {
            Self::Nothing
        }
    }

    pub fn reason(self) -> &'static str {
        match self {
            Self::Multicast => "it is multicast memory, which cannot be read",
            Self::NoAccess => "the launch's context has no access to it",
            Self::Leaving => "another thread was freeing it",
            Self::FreedByGraph => "its graph frees it before it ends",
            Self::Unseen => "gputap did not see it being allocated",
            Self::Pageable => "it is pageable host memory, whose extent is not known",
            Self::NoTensor => "it points into PyTorch's pool, but into no live tensor",
            Self::Scratch => "it is scratch memory",
            Self::OpaqueArray => "it is an array that is compressed, planar or sparse",
            Self::NoMirror => "it is an array, and there is no room for a copy of it",
            Self::UnknownArray => "it is an array of another API, or one that was destroyed",
            Self::Freed => "it points into memory that was freed",
            Self::Nothing => "it points into no live allocation",
        }
    }
}

impl Unread {
    /// Whether the kernel may have written values there that we miss, so that no answer about them is "clean".
    pub fn is_loss(&self) -> bool {
        match self.obstacle {
            Obstacle::NoAccess | Obstacle::Leaving | Obstacle::FreedByGraph | Obstacle::Unseen => true,
            Obstacle::OpaqueArray | Obstacle::NoMirror | Obstacle::UnknownArray => true,
            // Libraries pass the address of a scalar on the host along with its value.
            Obstacle::Pageable => !self.buffer.read_only,
            Obstacle::Multicast | Obstacle::NoTensor | Obstacle::Scratch | Obstacle::Freed | Obstacle::Nothing => false,
        }
    }
}

/// All that the launch points to and that is not read, as the run lists it.
pub fn buffers(job: &Job) -> Vec<Buffer> {
    let listed = |unread: &Unread| {
        if unread.obstacle == Obstacle::Multicast {
            gaps::remark(|| "multicast memory cannot be read, so it is not dumped or checked".into());
        }
        Buffer { skipped: Some(unread.obstacle.reason().into()), excused: !unread.is_loss(), ..unread.buffer.clone() }
    };
    job.unread.iter().map(listed).collect()
}

/// For a launch that is captured.
pub fn report_lacking(job: &Job) {
    let is_needed = |unread: &&Unread| unread.is_loss() || unread.obstacle == Obstacle::Multicast;
    if let Some(Unread { buffer, obstacle }) = job.unread.iter().find(is_needed) {
        gaps::report(&[Concern::Replay], gaps::NO_REMEDY, || {
            format!("the capture of launch {} lacks argument {}: {}", job.number, buffer.arg_text(), obstacle.reason())
        });
    }
}
