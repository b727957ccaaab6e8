//! What a guest in someone else's process needs from the system.

mod brief_lock;
mod clock;
mod handle_map;
mod peek;
mod per_process;
mod signals;
mod unwinding;

pub use brief_lock::BriefLock;
pub use clock::{Clock, coarse_now_ns, now_ns};
pub use handle_map::HandleMap;
pub use peek::{live_stack, peek, peek_bytes, peek_item, peek_list, peek_pieces, peek_text};
pub use per_process::{Lock, PerProcess, forget_parent, forks};
pub use signals::{HeldCancellation, spawn_unsignalled, unsignalled, without_cancellation, without_write_signals};
pub use unwinding::Unwinding;

/// For a [`HandleMap`] whose key stands for more than fits in one. With 64 good bits, no two will meet.
#[inline]
pub fn key_of(identity: impl std::hash::Hash) -> u64 {
    std::hash::BuildHasher::hash_one(&foldhash::quality::FixedState::default(), identity)
}

pub fn this_thread() -> libc::pthread_t {
    // SAFETY: it has no preconditions.
    unsafe { libc::pthread_self() }
}

/// The soft limit of a resource.
pub fn limit(resource: libc::__rlimit_resource_t) -> u64 {
    let mut limit = libc::rlimit { rlim_cur: u64::MAX, rlim_max: u64::MAX };
    // SAFETY: `limit` is a valid place for the answer.
    unsafe { libc::getrlimit(resource, &mut limit) };
    limit.rlim_cur
}

/// The device, the inode and the birth of the file that a descriptor leads to. A deleted file's inode is soon another's.
/// It may be called from a signal handler.
pub fn identity_of(descriptor: i32) -> Option<[u64; 3]> {
    use std::os::{fd::FromRawFd, unix::fs::MetadataExt};
    // SAFETY: the file is only asked about, and never closed.
    let file =
        (descriptor >= 0).then(|| std::mem::ManuallyDrop::new(unsafe { std::fs::File::from_raw_fd(descriptor) }))?;
    let found = file.metadata().ok()?;
    let birth = found.created().ok().and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
    Some([found.dev(), found.ino(), birth.unwrap_or_default().as_nanos() as u64])
}

/// Opens a file of the run, for its owner alone.
pub fn private_file() -> std::fs::OpenOptions {
    let mut options = std::fs::File::options();
    std::os::unix::fs::OpenOptionsExt::mode(options.read(true).write(true).create(true).truncate(false), 0o600);
    options
}

/// Puts `errno` back when dropped, so that our own system calls do not show.
pub struct KeptErrno {
    place: *mut i32,
    value: i32,
}

impl KeptErrno {
    #[inline]
    pub fn new() -> Self {
        // SAFETY: the thread's `errno` is valid for the thread's life, and the raw pointer keeps `Self` on this thread.
        unsafe {
            let place = libc::__errno_location();
            Self { place, value: *place }
        }
    }

    /// Runs the program's own work with its `errno`, and keeps what that leaves.
    #[inline]
    pub fn lend<T>(&mut self, work: impl FnOnce() -> T) -> T {
        // SAFETY: see `new`.
        unsafe { *self.place = self.value };
        let result = work();
        // SAFETY: see `new`.
        self.value = unsafe { *self.place };
        result
    }
}

impl Drop for KeptErrno {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: see `new`.
        unsafe { *self.place = self.value };
    }
}
