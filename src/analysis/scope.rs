//! The launches that the user asks about.

use crate::run::Process;
use gputap_format::settings::{Globs, Ranges};

#[derive(Clone, Default, clap::Args)]
pub struct Scope {
    /// Only these launches of a run: 7,10-20,100-
    #[arg(long, visible_alias = "launches", value_name = "RANGES", value_parser = Ranges::parse)]
    launch: Option<Ranges>,
    /// Only these kernels of a run; ! excludes
    #[arg(long, value_name = "GLOBS", value_parser = Globs::parse)]
    kernel: Option<Globs>,
}

impl Scope {
    pub fn is_all(&self) -> bool {
        self.launch.is_none() && self.kernel.is_none()
    }

    /// `kernel` is an id.
    pub fn includes(&self, process: &Process, launch: u64, kernel: u32) -> bool {
        let is_named = |globs: &Globs| process.kernels.get(&kernel).is_some_and(|it| globs.matches(&it.spellings()));
        self.launch.as_ref().is_none_or(|ranges| ranges.contains(launch)) && self.kernel.as_ref().is_none_or(is_named)
    }
}
