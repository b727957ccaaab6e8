//! Appends to the index. The file is opened for each write, since the program may close or reuse any descriptor.

use super::private_file;
use crate::system::{Lock, without_write_signals};
use gputap_format::index::Event;
use std::io;
use std::os::{fd::AsRawFd, unix::fs::FileExt};
use std::path::PathBuf;

/// Room that is held on the disk ahead of the index, so that it can still say what a full disk cost.
const RESERVE: u64 = 64 << 10;

pub struct Index {
    path: PathBuf,
    state: Lock<State>,
}

#[derive(Default)]
struct State {
    length: u64,
    reserved: u64,
    /// Lines that could not be written yet. A shortage of descriptors or of disk may pass.
    backlog: Vec<u8>,
}

impl Index {
    pub fn new(path: PathBuf) -> Self {
        Self { path, state: Lock::default() }
    }

    pub fn append(&self, events: &[Event]) -> io::Result<()> {
        let mut lines = Vec::with_capacity(512 * events.len());
        for event in events {
            serde_json::to_writer(&mut lines, event)?;
            lines.push(b'\n');
        }
        let mut state = self.state.lock();
        if state.backlog.is_empty() {
            state.backlog = lines;
        } else if state.backlog.len() < 1 << 20 {
            state.backlog.append(&mut lines);
        }
        without_write_signals(|| {
            let file = private_file().open(&self.path)?;
            let end = state.length + state.backlog.len() as u64;
            if end + RESERVE / 2 > state.reserved {
                state.reserved = end + RESERVE;
                // SAFETY: the descriptor is open. A failure only means that there is no reserve.
                unsafe { libc::fallocate(file.as_raw_fd(), libc::FALLOC_FL_KEEP_SIZE, 0, state.reserved as i64) };
            }
            // A write that fails part-way is repeated from the same place, so lines never run together.
            file.write_all_at(&state.backlog, state.length)?;
            (state.length, state.backlog) = (end, Vec::new());
            Ok(())
        })
    }
}
