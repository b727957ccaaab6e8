//! The launches that the user has chosen, for recording or for reading.

use super::{Globs, Ranges};
use crate::index::{Kernel, Place};

/// The `setting` of the [`crate::index::Event::Matched`] that says that some launch was in scope.
pub const MATCHED_SCOPE: &str = "scope";
/// The same, once the program has limited the scope with `gputap.watch()`.
pub const MATCHED_WATCH: &str = "watch";

/// A launch is in scope if all four agree.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub launches: &'a Ranges,
    pub kernels: Option<&'a Globs>,
    pub steps: &'a Ranges,
    pub modules: Option<&'a Globs>,
}

impl Scope<'_> {
    pub fn is_all(&self) -> bool {
        self.launches.is_all() && self.steps.is_all() && self.kernels.is_none() && self.modules.is_none()
    }

    /// A run that counts no steps is all in step 0.
    pub fn includes(&self, launch: u64, kernel: &Kernel, step: u64, place: Option<&Place>) -> bool {
        self.launches.contains(launch)
            && self.steps.contains(step)
            && self.kernels.is_none_or(|globs| globs.matches(&kernel.spellings()))
            && self.modules.is_none_or(|globs| globs.matches(&place.map(Place::module_names).unwrap_or_default()))
    }
}
