//! Appends to the index. The file is opened for each write, since the program may close or reuse any descriptor.

use super::status::Status;
use crate::system::{Lock, limit, private_file, without_write_signals};
use gputap_format::index::{Event, Finding, FindingKind};
use gputap_format::{layout, status::Counter};
use std::ffi::CString;
use std::io;
use std::os::{fd::AsRawFd, unix::fs::FileExt};
use std::path::PathBuf;
use std::sync::Arc;

/// Room that is held on the disk ahead of the index, so that it can still say what a full disk cost.
const RESERVE: u64 = 64 << 10;

pub struct Index {
    path: PathBuf,
    status: Arc<Status>,
    state: Lock<State>,
}

#[derive(Default)]
struct State {
    length: u64,
    reserved: u64,
    /// Lines that could not be written yet. A shortage of descriptors or of disk may pass.
    backlog: Vec<u8>,
    backlog_lines: u64,
    /// Bytes that are gone for good, since the backlog was full.
    lost: u64,
    /// The kinds of which the status file holds a finding.
    rescued: Vec<FindingKind>,
}

impl Index {
    pub fn new(path: PathBuf, status: Arc<Status>) -> Self {
        Self { path, status, state: Lock::default() }
    }

    pub fn append(&self, events: &[Event]) -> io::Result<()> {
        let mut lines = Vec::with_capacity(512 * events.len());
        for event in events {
            serde_json::to_writer(&mut lines, event)?;
            lines.push(b'\n');
        }
        let mut state = self.state.lock();
        let was_complete = state.backlog.is_empty();
        if state.backlog.len() < 1 << 20 {
            state.backlog.append(&mut lines);
            state.backlog_lines += events.len() as u64;
        } else {
            state.lost += lines.len() as u64;
        }
        let written = self.write_backlog(&mut state);
        if written.is_ok() != was_complete && state.lost == 0 {
            self.mark_incomplete(written.is_err());
        }
        self.status.set(Counter::UnwrittenBytes, state.backlog.len() as u64 + state.lost);
        if written.is_err() || state.lost > 0 {
            self.rescue_findings(events, &mut state);
        }
        written
    }

    /// The status file has room for the gist of the first finding of each kind, which is enough for a verdict.
    #[cold]
    fn rescue_findings(&self, events: &[Event], state: &mut State) {
        for event in events {
            let Event::Finding(finding) = event else { continue };
            if finding.expected || state.rescued.contains(&finding.kind) {
                continue;
            }
            state.rescued.push(finding.kind);
            let gist = Finding { reasons: Vec::new(), python: Vec::new(), nvtx: Vec::new(), ..(**finding).clone() };
            if let Ok(line) = serde_json::to_string(&Event::Finding(gist.into())) {
                self.status.keep_line(format!("{line}\n").as_bytes());
            }
        }
    }

    /// The mark takes no descriptor and no room for data, either of which may be what the index lacks.
    #[cold]
    fn mark_incomplete(&self, incomplete: bool) {
        let Ok(path) = CString::new(self.path.with_file_name(layout::INCOMPLETE).as_os_str().as_encoded_bytes()) else {
            return;
        };
        // SAFETY: the path is a C string.
        unsafe {
            if incomplete { libc::mknod(path.as_ptr(), libc::S_IFREG | 0o600, 0) } else { libc::unlink(path.as_ptr()) }
        };
    }

    fn write_backlog(&self, state: &mut State) -> io::Result<()> {
        without_write_signals(|| {
            let file = private_file().open(&self.path)?;
            let end = state.length + state.backlog.len() as u64;
            if end + RESERVE / 2 > state.reserved {
                // Past the file-size limit, tmpfs raises SIGXFSZ even for a reserve.
                state.reserved = (end + RESERVE).min(limit(libc::RLIMIT_FSIZE));
                let (start, length) = (state.length as i64, state.reserved.saturating_sub(state.length) as i64);
                // SAFETY: the descriptor is open. A failure only means that there is no reserve.
                unsafe { libc::fallocate(file.as_raw_fd(), libc::FALLOC_FL_KEEP_SIZE, start, length) };
            }
            // A write that fails part-way is repeated from the same place, so lines never run together.
            file.write_all_at(&state.backlog, state.length)?;
            self.status.add(Counter::IndexLines, std::mem::take(&mut state.backlog_lines));
            (state.length, state.backlog) = (end, Vec::new());
            Ok(())
        })
    }
}
