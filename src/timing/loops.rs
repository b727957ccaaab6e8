//! What starts a program's loops, and where their warm-up ends.

use crate::run::{Item, Process};
use anyhow::Result;
use gputap_format::journal::Note;

#[derive(Default, clap::Args)]
pub struct Loops {
    /// Each launch of this kernel, or each mark with this name, starts a loop [default: every gputap_mark]
    #[arg(long = "loop", value_name = "KERNEL")]
    pub starter: Option<String>,
    /// Leave out the first N loops as warm-up; without loops, the first N samples of each row
    #[arg(long, default_value_t, value_name = "N")]
    pub skip: u64,
}

/// What one process's warm-up is.
#[derive(Clone, Copy)]
pub(super) enum WarmUp {
    /// All that was begun before this time.
    Until(u64),
    /// This many samples of each row.
    Samples(u64),
}

impl Loops {
    /// The time, if this item starts a loop.
    pub(super) fn start(&self, process: &Process, item: &Item) -> Option<u64> {
        match (item, self.starter.as_deref()) {
            (Item::Note { note: Note::Mark { time_ns, name }, .. }, wanted) => {
                wanted.is_none_or(|wanted| wanted == name).then_some(*time_ns)
            }
            (Item::Call(call), Some(wanted)) => {
                let mut kernels = call.launches.iter().filter_map(|launch| process.kernels.get(&launch.kernel));
                kernels.any(|kernel| kernel.spellings().contains(&wanted)).then_some(call.start_ns)
            }
            _ => None,
        }
    }

    /// Reads the journal only as far as the first loop that counts.
    pub(super) fn warm_up(&self, process: &Process) -> Result<WarmUp> {
        if self.skip == 0 {
            return Ok(WarmUp::Samples(0));
        }
        let mut starts = process.journal()?.filter_map(|item| self.start(process, &item)).peekable();
        Ok(match starts.peek() {
            None => WarmUp::Samples(self.skip),
            Some(_) => WarmUp::Until(starts.nth(self.skip as usize).unwrap_or(u64::MAX)),
        })
    }
}
