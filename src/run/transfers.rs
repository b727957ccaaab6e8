//! A process's uploads and read-backs. Only the places of their lines stay in memory.

use super::Process;
use crate::ranges::Ranges;
use anyhow::{Result, bail};
use gputap_format::index::{Event, Transfer};

#[derive(Default)]
pub struct Transfers {
    /// By number.
    lines: Vec<Line>,
    pub dumps: u64,
    pub dumped_bytes: u64,
    pub skipped: u64,
    /// The numbers of those whose dumps `--keep-last` has deleted, and how many they are.
    dropped: Ranges,
    pub dropped_count: u64,
}

struct Line {
    number: u64,
    offset: u64,
    length: u32,
    launch: u64,
    dumped_bytes: Option<u64>,
    is_skipped: bool,
}

impl Transfers {
    pub(super) fn add(&mut self, transfer: &Transfer, offset: u64, length: u32) {
        let dumped_bytes = (!transfer.parts.is_empty()).then_some(transfer.bytes);
        let (number, launch, is_skipped) = (transfer.number, transfer.launch(), transfer.skipped.is_some());
        self.lines.push(Line { number, offset, length, launch, dumped_bytes, is_skipped });
    }

    pub(super) fn add_drop(&mut self, number: u64) {
        self.dropped.insert(number, number);
        self.dropped_count += 1;
    }

    /// `is_hashed` says whether `--hash` was on at a launch. Otherwise nothing is left of one that was dropped.
    pub(super) fn finish(&mut self, is_hashed: impl Fn(u64) -> bool) {
        self.lines.retain(|line| !self.dropped.contains(line.number) || is_hashed(line.launch));
        // An upload that is kept as evidence takes the place of its hash.
        self.lines.sort_by_key(|line| (line.number, line.dumped_bytes.is_none()));
        self.lines.dedup_by_key(|line| line.number);
        self.skipped = self.lines.iter().filter(|line| line.is_skipped).count() as u64;
        let kept = self.lines.iter().filter(|line| !self.dropped.contains(line.number));
        for bytes in kept.filter_map(|line| line.dumped_bytes) {
            (self.dumps, self.dumped_bytes) = (self.dumps + 1, self.dumped_bytes.saturating_add(bytes));
        }
    }

    pub fn is_dropped(&self, number: u64) -> bool {
        self.dropped.contains(number)
    }
}

impl Process {
    /// In the order of their calls.
    pub fn read_transfers(&self) -> impl Iterator<Item = Result<Transfer>> + Clone {
        self.transfers.lines.iter().map(|line| self.read_transfer(line))
    }

    /// Whether it was meant to be dumped: by `--transfers`, or as a guilty launch's evidence.
    pub fn wants_dump_of(&self, transfer: &Transfer) -> bool {
        self.settings().transfers || self.evidence.values().any(|evidence| evidence.uploads.contains(&transfer.number))
    }

    pub fn transfer(&self, number: u64) -> Option<Result<Transfer>> {
        self.transfers.lines.iter().find(|line| line.number == number).map(|line| self.read_transfer(line))
    }

    fn read_transfer(&self, line: &Line) -> Result<Transfer> {
        let file = &self.launches.file;
        match file.with_text(line.offset..line.offset + u64::from(line.length), Event::from_line)? {
            Some(Event::Transfer(transfer)) if transfer.number == line.number => {
                let is_dropped = self.transfers.is_dropped(line.number);
                Ok(if is_dropped { Transfer { parts: Vec::new(), ..transfer } } else { transfer })
            }
            _ => bail!("{} has been rewritten", file.path.display()),
        }
    }
}
