//! Which of a run's launches the user means.

use super::{Launch, Process};
use gputap_format::settings::{Globs, Ranges};

#[derive(clap::Args)]
pub struct LaunchFilter {
    /// Only these kernels; ! excludes
    #[arg(long, value_name = "GLOBS", value_parser = Globs::parse)]
    kernel: Option<Globs>,
    /// Only these launches: 7,10-20,100-
    #[arg(long, visible_alias = "launch", value_name = "RANGES", value_parser = Ranges::parse)]
    launches: Option<Ranges>,
}

impl LaunchFilter {
    pub fn selects(&self, process: &Process, launch: &Launch) -> bool {
        let named = |globs: &Globs| {
            process.kernels.get(&launch.info.kernel).is_some_and(|kernel| globs.matches(&kernel.spellings()))
        };
        self.launches.as_ref().is_none_or(|ranges| ranges.contains(launch.info.number))
            && self.kernel.as_ref().is_none_or(named)
    }
}
