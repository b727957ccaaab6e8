//! Chooses the moment to show of each process and device, and works out what others held then.

use crate::run::{Item, Process};
use anyhow::Result;
use gputap_format::journal::Note;
use gputap_format::memory::{Account, Failure, Snapshot};
use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum At {
    /// The latest allocation that failed for good
    Failure,
    /// When the process held the most
    Peak,
    /// Now, or when the process ended
    #[value(alias = "now")]
    End,
}

/// What is known of one process.
pub enum Held {
    Accounts(Vec<Account>),
    /// It has no snapshots, and its journal tells only the most that it held on all devices together.
    Peak(u64),
    Nothing,
}

/// One process on one device at one moment.
pub struct View<'a> {
    pub process: &'a Process,
    pub account: &'a Account,
    pub at: At,
    pub snapshot: &'a Snapshot,
    /// If that is the moment.
    pub failure: Option<&'a Failure>,
}

impl Held {
    pub fn of(process: &Process) -> Result<Self> {
        match process.memory() {
            Some(memory) => Ok(Self::Accounts(memory?.accounts)),
            None => Self::from_journal(process),
        }
    }

    pub fn from_journal(process: &Process) -> Result<Self> {
        let peaks = process.journal()?.filter_map(|item| match item {
            Item::Note { note: Note::Memory { peak, .. }, .. } => Some(peak),
            _ => None,
        });
        Ok(peaks.max().map_or(Self::Nothing, Self::Peak))
    }
}

impl<'a> View<'a> {
    /// Without a choice, the failure if there is one, and else the peak. `None` if the chosen failure never happened.
    pub fn of(process: &'a Process, account: &'a Account, at: Option<At>) -> Option<Self> {
        let at = at.unwrap_or(if account.failure.is_some() { At::Failure } else { At::Peak });
        let failure = account.failure.as_ref().filter(|_| at == At::Failure);
        let snapshot = match at {
            At::Failure => &failure?.held,
            At::Peak => &account.peak,
            At::End => &account.latest,
        };
        Some(Self { process, account, at, snapshot, failure })
    }

    /// What the driver called used, beyond all that the run's processes had allocated.
    pub fn unaccounted(&self) -> Option<u64> {
        let failure = self.failure?;
        let used = failure.room.map(|room| room.total.saturating_sub(room.free))?;
        let known = failure.neighbours.iter().fold(self.snapshot.bytes(), |sum, it| sum.saturating_add(it.bytes));
        used.checked_sub(known).filter(|&rest| rest > 0)
    }

    pub fn device_bytes(&self) -> Option<u64> {
        let told = self.failure.and_then(|failure| failure.room).map(|room| room.total);
        told.or(self.account.device.bytes).filter(|&bytes| bytes > 0)
    }
}
