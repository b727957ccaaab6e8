//! The bounded host memory that dumps pass through.

use super::worker;
use crate::system::{Lock, PerProcess};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::OnceLock;

const ARENA: usize = 256 << 20;
/// A larger buffer goes through in pieces of this size.
pub const LARGEST_PIECE: u64 = 32 << 20;
const ALIGNMENT: usize = 256;

#[derive(Default)]
struct Staging {
    base: OnceLock<Option<usize>>,
    /// The pieces in use: their ends by their starts.
    taken: Lock<BTreeMap<usize, usize>>,
}

static STAGING: PerProcess<Staging> = PerProcess::new();

/// The addresses of the whole staging memory, for a driver that wants to pin it. Pages cost nothing until they are used.
pub fn arena() -> Option<Range<usize>> {
    let base = STAGING.base.get_or_init(|| {
        let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: this makes a new mapping and gives advice about it.
        unsafe {
            let base = libc::mmap(std::ptr::null_mut(), ARENA, access, kind | libc::MAP_NORESERVE, -1, 0);
            for advice in [libc::MADV_DONTFORK, libc::MADV_DONTDUMP, libc::MADV_HUGEPAGE] {
                libc::madvise(base, ARENA, advice);
            }
            (base != libc::MAP_FAILED).then_some(base as usize)
        }
    });
    base.map(|base| base..base + ARENA)
}

/// Part of the staging memory, free again when dropped.
pub struct Piece {
    address: usize,
    length: usize,
}

impl Piece {
    /// Holds the caller back until there is room, or the writer stops making progress.
    pub fn take(length: usize) -> Result<Self, String> {
        let arena = arena().ok_or("gputap could not get memory to stage dumps in")?;
        let mut piece = None;
        worker::wait_until(|| {
            piece = Self::first_fit(&arena, length);
            piece.is_some()
        });
        piece.ok_or_else(|| "the staging memory is full of dumps whose launches do not finish".into())
    }

    fn first_fit(arena: &Range<usize>, length: usize) -> Option<Self> {
        let room = length.max(1).next_multiple_of(ALIGNMENT);
        let mut taken = STAGING.taken.lock();
        let mut address = arena.start;
        for (&start, &end) in taken.iter() {
            if start - address >= room {
                break;
            }
            address = end;
        }
        (arena.end - address >= room).then(|| {
            taken.insert(address, address + room);
            Self { address, length }
        })
    }

    pub fn address(&self) -> *mut u8 {
        self.address as _
    }

    /// # Safety
    /// The device has finished writing the piece.
    pub unsafe fn bytes(&self) -> &[u8] {
        // SAFETY: the piece is mapped and ours alone, and nothing writes it any more.
        unsafe { std::slice::from_raw_parts(self.address(), self.length) }
    }
}

impl Drop for Piece {
    fn drop(&mut self) {
        STAGING.taken.lock().remove(&self.address);
    }
}
