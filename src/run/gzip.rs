//! Packed files are gzip. An index is many members in a row, so that any part of it can be read without the rest.

use super::index_file::BLOCK_BYTES;
use flate2::{Compression, bufread::GzDecoder, write::GzEncoder};
use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;

const MAGIC: [u8; 2] = [0x1f, 0x8b];
/// The fastest that builds its own codes. Level 1 makes files half as large again.
const LEVEL: u32 = 2;
/// What we write is far smaller.
const LARGEST_MEMBER: u64 = 1 << 20;

pub fn compress(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::new(LEVEL));
    encoder.write_all(bytes)?;
    encoder.finish()
}

pub fn is_packed(file: &File) -> bool {
    let mut start = [0; 2];
    file.read_exact_at(&mut start, 0).is_ok() && start == MAGIC
}

/// Reads up to `most` bytes of the next member. Its checksum is tested if it ends before that.
pub fn read_member(packed: impl BufRead, most: u64) -> io::Result<Vec<u8>> {
    // With room to spare, a member of an index is unpacked in one step.
    let mut bytes = Vec::with_capacity(most.min(2 * BLOCK_BYTES) as usize);
    GzDecoder::new(packed).take(most).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The size that a file of one member claims to unpack to.
pub fn claimed_bytes(mut file: &File) -> io::Result<u64> {
    let mut size = [0; 4];
    file.seek(SeekFrom::End(-4))?;
    file.read_exact(&mut size)?;
    Ok(u32::from_le_bytes(size).into())
}

/// What a reading of a file of many members has shown.
#[derive(Default)]
pub struct Members {
    /// Where each starts in the text, and in the file.
    starts: Vec<(u64, u64)>,
    /// The text ends at a member that is cut or damaged.
    pub is_damaged: bool,
}

impl Members {
    /// The text, which fills in the table as it is read.
    pub fn read_from_start(&mut self, file: File) -> impl Read {
        Text { file: BufReader::new(file), members: self, member: io::Cursor::default(), length: 0 }
    }

    /// The member that has this offset of the text, with the offset of its start.
    pub fn read_at(&self, mut file: File, offset: u64) -> io::Result<(u64, Vec<u8>)> {
        let earlier = &self.starts[..self.starts.partition_point(|&(start, _)| start <= offset)];
        let &(start, in_file) = earlier.last().ok_or(ErrorKind::UnexpectedEof)?;
        file.seek(SeekFrom::Start(in_file))?;
        Ok((start, read_member(BufReader::new(file), LARGEST_MEMBER)?))
    }
}

struct Text<'a> {
    file: BufReader<File>,
    members: &'a mut Members,
    member: io::Cursor<Vec<u8>>,
    /// That of all members so far.
    length: u64,
}

impl Text<'_> {
    /// Says whether there was one.
    fn next_member(&mut self) -> io::Result<bool> {
        if self.members.is_damaged || self.file.fill_buf()?.is_empty() {
            return Ok(false);
        }
        let in_file = self.file.stream_position()?;
        let Ok(text) = read_member(&mut self.file, LARGEST_MEMBER) else {
            self.members.is_damaged = true;
            return Ok(false);
        };
        if text.len() as u64 == LARGEST_MEMBER {
            return Err(io::Error::other("gputap did not pack it; unpack it with gunzip"));
        }
        self.members.starts.push((self.length, in_file));
        self.length += text.len() as u64;
        self.member = io::Cursor::new(text);
        Ok(true)
    }
}

impl Read for Text<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.member.fill_buf()?.is_empty() && self.next_member()? {}
        self.member.read(out)
    }
}
