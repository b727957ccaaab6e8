//! Where a buffer's bytes go once they are on the host: into its hash, and into its dump.

use super::files::Files;
use super::store::{self, Content, Draft, Published};
use crate::keep_last::Deletable;
use gputap_format::hash::{BLOCK, Sum};
use gputap_format::index::Buffer;
use std::sync::Arc;

/// Shorter pieces, such as a rectangle's rows, are gathered before they are written.
const WORTH_WRITING: usize = 1 << 20;

pub struct Sink {
    pub buffer: Buffer,
    keeps_bytes: bool,
    sum: Sum,
    draft: Option<Draft>,
    /// An earlier dump with the same content, which must not be deleted before this one is published.
    earlier: Option<Arc<Files>>,
    published: Option<Published>,
    /// How many bytes are in the sum, and those that come next.
    summed: u64,
    gathered: Vec<u8>,
}

impl Sink {
    pub fn new(buffer: Buffer, keeps_bytes: bool) -> Self {
        let (sum, draft, earlier, published) = Default::default();
        Self { buffer, keeps_bytes, sum, draft, earlier, published, summed: 0, gathered: Vec::new() }
    }

    /// Whether the buffer's hash is known, and that content is on disk.
    pub fn is_repeat(&mut self) -> bool {
        self.earlier = self.buffer.hash.and_then(|hash| store::find(Content::new(hash, &self.buffer)));
        self.earlier.is_some()
    }

    pub fn skip(&mut self, reason: String) {
        self.buffer.skipped.get_or_insert(reason);
        self.draft = None;
    }

    /// Takes the buffer's next bytes.
    pub fn append(&mut self, bytes: &[u8]) {
        if self.gathered.is_empty() && self.ready(bytes.len()) == bytes.len() {
            return self.receive(bytes);
        }
        let mut gathered = std::mem::take(&mut self.gathered);
        gathered.extend_from_slice(bytes);
        let ready = self.ready(gathered.len());
        if ready > 0 {
            self.receive(&gathered[..ready]);
            gathered.drain(..ready);
        }
        self.gathered = gathered;
    }

    /// How many of the next `length` bytes to pass on now. Only the buffer's end may lie inside a block of the hash.
    fn ready(&self, length: usize) -> usize {
        if self.summed + length as u64 == self.buffer.bytes {
            length
        } else if length >= WORTH_WRITING {
            length / BLOCK * BLOCK
        } else {
            0
        }
    }

    fn receive(&mut self, bytes: &[u8]) {
        self.sum.add(self.summed, bytes);
        self.summed += bytes.len() as u64;
        if self.buffer.skipped.is_some() {
            return;
        }
        if self.summed == self.buffer.bytes {
            self.buffer.hash = Some(self.sum.finish(self.buffer.bytes));
        }
        if self.keeps_bytes
            && !self.is_repeat()
            && let Err(reason) = self.write(bytes)
        {
            self.skip(reason);
        }
    }

    fn write(&mut self, bytes: &[u8]) -> Result<(), String> {
        let draft = self.draft.take().map_or_else(|| Draft::new(&self.buffer), Ok)?;
        self.draft.insert(draft).append(bytes)
    }

    /// The buffer with its hash and its files, or with the reason why it has none.
    pub fn finish(&mut self, file_stem: impl FnOnce(&Buffer) -> String) -> Buffer {
        let mut buffer = std::mem::take(&mut self.buffer);
        if let Some(hash) = buffer.hash.filter(|_| self.keeps_bytes && buffer.skipped.is_none()) {
            match store::publish(
                Content::new(hash, &buffer),
                self.earlier.take(),
                self.draft.as_mut(),
                &file_stem(&buffer),
            ) {
                Ok(published) => buffer.parts = self.published.insert(published).files.parts.clone(),
                Err(reason) => buffer.skipped = Some(reason),
            }
        } else if buffer.hash.is_none() {
            buffer.excused |= buffer.skipped.is_none();
            buffer.skipped.get_or_insert_with(|| "it is empty".into());
        }
        (self.draft, self.earlier) = (None, None);
        buffer
    }

    /// After [`Self::finish`]: the means to delete its dump, which otherwise stays.
    pub fn deletable(&mut self) -> Option<Deletable> {
        self.published.take().map(Published::deletable)
    }
}
