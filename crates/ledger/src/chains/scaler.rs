//! A loss scaler lets gradients overflow on purpose. It skips such a step, and tries again with a smaller scale.

use super::ChainId;
use super::reading::{Judged, News, Purpose};
use super::table::Table;
use gputap_format::chains::Bad;
use gputap_format::element::Number;
use gputap_format::index::Phase;

/// The usual scale of 65,536 is halved at each skip, so by then no scale can be to blame.
const MOST_SKIPS: u32 = 64;

/// Where a chain stands with the scaler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scaled {
    No,
    /// It was born in the backward pass of the step that is running.
    Awaiting,
    Skipped,
    Handled,
}

impl Scaled {
    pub fn is_open(self) -> bool {
        matches!(self, Self::Awaiting | Self::Skipped)
    }
}

#[derive(Default)]
pub struct Scaler {
    /// The program has one, or has the halves that call for one.
    pub is_likely: bool,
    /// It has searched this step's gradients, and whether they were bad.
    found: Option<bool>,
    skips: u32,
    /// The open chains, and the step in which the latest was born.
    open: Vec<ChainId>,
    step: u64,
}

impl Scaler {
    pub fn watch(&mut self, id: ChainId, step: u64) {
        const MOST_OPEN: usize = 1 << 16;
        if self.open.len() < MOST_OPEN {
            self.open.push(id);
        }
        self.step = step;
    }

    /// Before the launch's own births.
    pub fn see<Note>(&mut self, launch: &Judged, table: &mut Table<Note>, news: &mut Vec<News>) {
        let has_halves = || launch.readings.iter().any(|reading| reading.access.number == Some(Number::F16));
        self.is_likely |= launch.purpose == Purpose::Unscaling || (launch.phase.is_some() && has_halves());
        match (launch.purpose, self.found) {
            (Purpose::Unscaling, found) => {
                let mut tallies = launch.readings.iter().flat_map(|it| &it.tallies[..=Bad::Inf as usize]);
                self.found = Some(found == Some(true) || tallies.any(|tally| tally.after > 0));
            }
            (Purpose::Rescaling, Some(true)) => {
                (self.found, self.skips) = (None, self.skips + 1);
                let next = if self.skips < MOST_SKIPS { Scaled::Skipped } else { Scaled::No };
                self.settle(next, next, table, news);
            }
            (Purpose::Rescaling, Some(false)) => {
                (self.found, self.skips) = (None, 0);
                self.settle(Scaled::No, Scaled::Handled, table, news);
            }
            // The step goes on without a scaler.
            (_, None) if launch.step > self.step || launch.phase == Some(Phase::Optimizer) => {
                self.step = launch.step;
                self.settle(Scaled::No, Scaled::Skipped, table, news);
            }
            _ => {}
        }
    }

    /// Gives the open chains their new states, by those that they have.
    fn settle<Note>(&mut self, awaiting: Scaled, skipped: Scaled, table: &mut Table<Note>, news: &mut Vec<News>) {
        self.open.retain(|&id| {
            let Some(followed) = table.get_mut(id) else { return false };
            followed.scaled = if followed.scaled == Scaled::Awaiting { awaiting } else { skipped };
            let (scaled, finding) = (followed.scaled, followed.finding);
            match (scaled, finding) {
                (Scaled::No, Some(finding)) => news.push(News::Confirmed { finding }),
                (Scaled::Handled, Some(finding)) => {
                    table.findings[finding].handled += 1;
                    news.push(News::Handled { finding });
                }
                _ => {}
            }
            scaled.is_open()
        });
    }
}
