//! The text of a process's index: read once from start to end, and then again in pieces.

use super::{file_inside, gzip::Members};
use anyhow::{Context, Result, ensure};
use gputap_format::layout;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

pub(super) const BLOCK_BYTES: u64 = 64 << 10;
/// A launch's lines lie at several places, one for each queue that lags behind.
const KEPT_BLOCKS: usize = 32;

/// It holds no descriptor, since a run may have more processes than we may have open files.
#[derive(Default)]
pub(super) struct IndexFile {
    pub path: PathBuf,
    /// `None` unless it is packed.
    members: Option<Members>,
    /// The most recently used comes first.
    recent: Mutex<Vec<Block>>,
}

struct Block {
    start: u64,
    text: Vec<u8>,
}

impl IndexFile {
    /// While both are there, the packed one has not taken over yet.
    pub fn name_in(folder: &Path) -> &'static str {
        let has = |name| folder.join(name).exists();
        if !has(layout::INDEX) && has(layout::PACKED_INDEX) { layout::PACKED_INDEX } else { layout::INDEX }
    }

    pub fn exists_in(folder: &Path) -> bool {
        folder.join(Self::name_in(folder)).exists()
    }

    pub fn in_folder(folder: &Path) -> Result<Self> {
        let name = Self::name_in(folder);
        let members = (name == layout::PACKED_INDEX).then(Members::default);
        Ok(Self { path: file_inside(folder, name)?, members, ..Self::default() })
    }

    /// Whether the text ended because the rest could not be unpacked.
    pub fn is_damaged(&self) -> bool {
        self.members.as_ref().is_some_and(|members| members.is_damaged)
    }

    fn open(&self) -> Result<File> {
        File::open(&self.path).with_context(|| format!("cannot read {}", self.path.display()))
    }

    pub fn read_from_start(&mut self) -> Result<impl BufRead> {
        let file = self.open()?;
        let text: Box<dyn Read> = match &mut self.members {
            Some(members) => Box::new(members.read_from_start(file)),
            None => Box::new(file),
        };
        Ok(BufReader::with_capacity(BLOCK_BYTES as usize, text))
    }

    /// Lends `read` a part of the text that has been read before.
    pub fn with_text<T>(&self, mut range: Range<u64>, read: impl FnOnce(&[u8]) -> T) -> Result<T> {
        let mut recent = self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        // Only a part that lies in several blocks is copied.
        let mut joined = Vec::new();
        loop {
            let block = self.block_at(range.start, &mut recent)?;
            let rest = &block.text[(range.start - block.start) as usize..];
            match rest.get(..(range.end - range.start) as usize) {
                Some(whole) if joined.is_empty() => return Ok(read(whole)),
                Some(last) => return Ok(read(&[&joined, last].concat())),
                None => joined.extend_from_slice(rest),
            }
            range.start += rest.len() as u64;
        }
    }

    fn block_at<'a>(&self, offset: u64, recent: &'a mut Vec<Block>) -> Result<&'a Block> {
        match recent.iter().position(|block| block.has(offset)) {
            Some(at) => recent[..=at].rotate_right(1),
            None => {
                let block = self.read_block(offset)?;
                ensure!(block.has(offset), "{} has been cut", self.path.display());
                recent.insert(0, block);
                recent.truncate(KEPT_BLOCKS);
            }
        }
        Ok(&recent[0])
    }

    fn read_block(&self, offset: u64) -> Result<Block> {
        let mut file = self.open()?;
        if let Some(members) = &self.members {
            let (start, text) = members.read_at(file, offset)?;
            return Ok(Block { start, text });
        }
        let start = file.seek(SeekFrom::Start(offset / BLOCK_BYTES * BLOCK_BYTES))?;
        let mut text = Vec::with_capacity(BLOCK_BYTES as usize);
        file.take(BLOCK_BYTES).read_to_end(&mut text)?;
        Ok(Block { start, text })
    }
}

impl Block {
    fn has(&self, offset: u64) -> bool {
        (self.start..self.start + self.text.len() as u64).contains(&offset)
    }
}
