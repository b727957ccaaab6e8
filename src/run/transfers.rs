//! A process's uploads and read-backs. Only the places of their lines stay in memory.

use super::Process;
use anyhow::{Result, bail};
use gputap_format::index::{Event, Transfer};

#[derive(Default)]
pub struct Transfers {
    /// By number.
    lines: Vec<Line>,
    pub dumps: u64,
    pub dumped_bytes: u64,
    pub skipped: u64,
}

struct Line {
    number: u64,
    offset: u64,
    length: u32,
}

impl Transfers {
    pub(super) fn add(&mut self, transfer: &Transfer, offset: u64, length: u32) {
        self.lines.push(Line { number: transfer.number, offset, length });
        self.skipped += u64::from(transfer.skipped.is_some());
        if !transfer.parts.is_empty() {
            self.dumps += 1;
            self.dumped_bytes = self.dumped_bytes.saturating_add(transfer.bytes);
        }
    }

    pub(super) fn finish(&mut self) {
        self.lines.sort_by_key(|line| line.number);
    }
}

impl Process {
    /// In the order of their calls.
    pub fn read_transfers(&self) -> impl Iterator<Item = Result<Transfer>> + Clone {
        self.transfers.lines.iter().map(|line| self.read_transfer(line))
    }

    pub fn transfer(&self, number: u64) -> Option<Result<Transfer>> {
        self.transfers.lines.iter().find(|line| line.number == number).map(|line| self.read_transfer(line))
    }

    fn read_transfer(&self, line: &Line) -> Result<Transfer> {
        let file = &self.launches.file;
        match file.with_text(line.offset..line.offset + u64::from(line.length), Event::from_line)? {
            Some(Event::Transfer(transfer)) if transfer.number == line.number => Ok(transfer),
            _ => bail!("{} has been rewritten", file.path.display()),
        }
    }
}
