//! Follows the end of a process's index until it says that a request has taken effect.

use crate::run::Process;
use gputap_format::index::{Changed, Event};
use gputap_format::layout;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};

pub struct Reply<'a> {
    pub process: &'a Process,
    pub changed: Option<Changed>,
    pub has_ended: bool,
    /// How much of the index has been read.
    offset: u64,
}

impl<'a> Reply<'a> {
    /// The process must have been read before the request was sent.
    pub fn awaited_from(process: &'a Process) -> Self {
        Self { process, changed: None, has_ended: false, offset: process.index_bytes }
    }

    pub fn is_in(&self) -> bool {
        self.changed.is_some() || self.has_ended
    }

    /// Reads the new lines. An index that cannot be read just now gives no reply.
    pub fn look_for(&mut self, request: u64) {
        let Ok(mut file) = File::open(self.process.path.join(layout::INDEX)) else { return };
        let Ok(_) = file.seek(SeekFrom::Start(self.offset)) else { return };
        let (mut reader, mut line) = (BufReader::new(file), Vec::new());
        while !self.is_in() && reader.read_until(b'\n', &mut line).is_ok() && line.ends_with(b"\n") {
            self.offset += line.len() as u64;
            match Event::from_line(&line) {
                Some(Event::Changed(changed)) if changed.requests >= request => self.changed = Some(changed),
                Some(Event::Exited) => self.has_ended = true,
                _ => {}
            }
            line.clear();
        }
    }
}
