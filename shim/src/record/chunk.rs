//! One file of the journal. It is mapped, so a record costs no system call and is in the file as soon as it is stored.

use crate::system::{private_file, without_write_signals};
use gputap_format::journal::{ChunkHeader, LOST, RECORD_HEAD, record_head, record_size};
use std::io;
use std::os::{fd::AsRawFd, unix::fs::FileExt};
use std::path::PathBuf;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicU32, Ordering};

pub struct Chunk {
    pub path: PathBuf,
    pub size: usize,
    pub used: usize,
    /// `None` where the filesystem cannot map files or reserve room for them. Each record is then written.
    mapping: Option<NonNull<u8>>,
}

impl Chunk {
    pub fn create(path: PathBuf, size: usize, header: ChunkHeader) -> io::Result<Self> {
        let mapped = without_write_signals(|| {
            let file = private_file().open(&path)?;
            // Writing the zeros reserves the room, without which a full disk would be a SIGBUS, and it fills the page
            // cache in large pieces, which costs far less than a fault for each page.
            // Larger pieces take large blocks of free memory, which a virtual machine has given back to its host.
            static ZEROS: [u8; 64 << 10] = [0; 64 << 10];
            (0..size)
                .step_by(ZEROS.len())
                .try_for_each(|at| file.write_all_at(&ZEROS[..ZEROS.len().min(size - at)], at as u64))?;
            file.write_all_at(&header.to_bytes(), 0)?;
            let access = libc::PROT_READ | libc::PROT_WRITE;
            // SAFETY: this makes a new mapping of our own file, which has `size` bytes.
            Ok(unsafe { libc::mmap(ptr::null_mut(), size, access, libc::MAP_SHARED, file.as_raw_fd(), 0) })
        });
        let address = mapped.inspect_err(|_| drop(std::fs::remove_file(&path)))?;
        let mapping = NonNull::new(address.cast()).filter(|_| address != libc::MAP_FAILED);
        if mapping.is_some() {
            // SAFETY: the range is the new mapping. This is only advice, which older kernels refuse.
            unsafe { libc::madvise(address, size, libc::MADV_POPULATE_WRITE) };
        }
        Ok(Self { path, size, used: ChunkHeader::SIZE, mapping })
    }

    /// The size of a chunk that has room for just this record.
    pub fn size_for(body_bytes: usize) -> usize {
        ChunkHeader::SIZE + record_size(body_bytes) + RECORD_HEAD
    }

    /// The last word is kept for [`Chunk::end_with_loss`].
    #[inline]
    pub fn has_room(&self, body_bytes: usize) -> bool {
        record_size(body_bytes) < self.size - self.used
    }

    pub fn is_mapped(&self) -> bool {
        self.mapping.is_some()
    }

    /// Changes the last words of the last record, one after the other.
    #[inline]
    pub fn amend<const N: usize>(&mut self, words: [u32; N]) {
        let Some(mapping) = self.mapping else { return };
        for (offset, word) in (self.used - 4 * N..).step_by(4).zip(words) {
            // SAFETY: the word is in the mapping, which only this thread writes, at a multiple of four.
            unsafe { AtomicU32::from_ptr(mapping.as_ptr().add(offset).cast()) }.store(word.to_le(), Ordering::Release);
        }
    }

    pub fn end_with_loss(&mut self) {
        // The run's index notes the gap too.
        let _ = self.append(LOST, 0, |_| ());
    }

    /// `fill` writes the body. The head follows it, so a record is either whole or not there.
    #[inline(always)]
    pub fn append(&mut self, kind: u8, body_bytes: usize, fill: impl FnOnce(&mut [u8])) -> io::Result<()> {
        assert!(record_size(body_bytes) <= self.size - self.used);
        let head = record_head(kind, body_bytes);
        match self.mapping {
            // SAFETY: the record fits in the mapping, which only this thread writes, at a multiple of four.
            Some(mapping) => unsafe {
                let record = mapping.as_ptr().add(self.used);
                fill(std::slice::from_raw_parts_mut(record.add(RECORD_HEAD), body_bytes));
                AtomicU32::from_ptr(record.cast()).store(head.to_le(), Ordering::Release);
                // The program's own work pushes the fresh chunk out of the cache.
                gputap_format::processor::prefetch(record as usize + 256);
            },
            None => self.write(head, body_bytes, fill)?,
        }
        self.used += record_size(body_bytes);
        Ok(())
    }

    #[cold]
    fn write(&self, head: u32, body_bytes: usize, fill: impl FnOnce(&mut [u8])) -> io::Result<()> {
        let _errno = crate::system::KeptErrno::new();
        let mut body = vec![0; body_bytes];
        fill(&mut body);
        without_write_signals(|| {
            let file = private_file().open(&self.path)?;
            file.write_all_at(&body, (self.used + RECORD_HEAD) as u64)?;
            file.write_all_at(&head.to_le_bytes(), self.used as u64)
        })
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        if let Some(mapping) = self.mapping {
            // SAFETY: this is our mapping, and nothing points into it.
            unsafe { libc::munmap(mapping.as_ptr().cast(), self.size) };
        }
    }
}
