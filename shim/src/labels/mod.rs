//! Where a launch stands in its program's own terms, and whether the user has chosen it. The frameworks supply the terms.

mod places;
pub mod scope;
pub mod steps;
pub mod watch;

pub use places::{Entered, Terms};

use gputap_format::index::{Kernel, Labels, Tag};

#[derive(Clone, Copy, Default)]
pub struct Position {
    pub step: u64,
    pub place: Option<&'static Entered>,
    pub is_unwatched: bool,
}

impl Position {
    pub fn now(place: Option<&'static Entered>) -> Self {
        Self { step: steps::current(), place, is_unwatched: watch::is_outside() }
    }

    pub fn tag(self) -> Tag {
        Tag { step: self.step, place: self.place.map_or(0, |entered| entered.id), is_unwatched: self.is_unwatched }
    }

    pub fn labels(self) -> Labels {
        let place = self.place.map(|entered| entered.place.clone()).unwrap_or_default();
        Labels { step: steps::are_counted().then_some(self.step), place }
    }

    /// How a message names a launch from here.
    pub fn title(self, number: u64, kernel: &Kernel) -> String {
        self.labels().launch_title(number, &kernel.name)
    }
}
