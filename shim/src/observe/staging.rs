//! The bounded host memory that dumps pass through.

use super::claims;
use super::worker::{self, Fence, Lane};
use crate::system::{Lock, PerProcess};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::OnceLock;

/// With a page more for the [`SKEW`].
const ARENA: usize = (256 << 20) + 4096;
/// A larger buffer goes through in pieces of this size.
pub const LARGEST_PIECE: u64 = 32 << 20;
/// Pieces start at odd multiples of this, and so never with a page. A dump's bytes start 12 bytes into a page of its
/// file, and AMD's Zen 3 copies at half speed to a place that is just ahead of the source within a page.
const SKEW: usize = 256;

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

/// Device memory that an API's side can copy to the host.
pub trait Source {
    /// Copies start and end at multiples of this many bytes: an image's row, say.
    fn granule(&self) -> u64 {
        1
    }

    /// Enqueues a copy of `length` bytes at `offset`, in its place behind or before the launch, without waiting.
    ///
    /// # Safety
    /// `destination` has room for them, and stays so until the fence says that the copy is done or has failed.
    unsafe fn copy(&mut self, offset: u64, length: u64, destination: *mut u8) -> Result<Fence, String>;
}

/// Bytes on their way from the device into the staging memory.
#[must_use]
pub struct Arriving {
    fence: Fence,
    piece: Piece,
}

impl Arriving {
    pub fn from(source: &mut dyn Source, offset: u64, length: u64) -> Result<Self, String> {
        let piece = Piece::take(length as usize)?;
        // SAFETY: the piece has that length, and the job of `then` keeps it until the fence has spoken.
        Ok(Self { fence: unsafe { source.copy(offset, length, piece.address()) }?, piece })
    }

    /// They count as lost if another thread's command may have changed them.
    pub fn vouched(self) -> Self {
        Self { fence: claims::vouch(self.fence), ..self }
    }

    /// Has our own thread hand `job` the bytes, or the reason why they did not come.
    pub fn then(self, lane: Lane, job: impl FnOnce(Result<&[u8], String>) + Send + 'static) {
        // SAFETY: the fence says that the copy is done.
        worker::after(lane, Some(self.fence), move |copied| job(copied.map(|()| unsafe { self.piece.bytes() })));
    }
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
        let room = length.max(1).next_multiple_of(2 * SKEW);
        let mut taken = STAGING.taken.lock();
        let mut address = arena.start + SKEW;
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
