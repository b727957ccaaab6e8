//! What an API supplies, so that the core need not know it.

use super::Call;
use crate::launch::progress::{self, Suspect};
use gputap_format::processor::Frame;
use gputap_specs::{Api, Function, Returns};

pub struct FrontEnd {
    /// These two are asked once for each function, before its first call.
    pub hook: fn(&Function) -> Option<Hook>,
    pub sequel: fn(&Function) -> Option<Sequel>,
    /// Hears of every failed call that is reported, repeats too.
    pub note_failure: fn(&Call),
    pub explain: fn(&Call) -> Explanation,
    pub devices: crate::holders::Devices,
    /// The result of a call when no driver is loaded.
    pub no_driver_code: i32,
    /// What can be assumed of a function that we know only by name.
    pub returns_without_row: Returns,
}

impl FrontEnd {
    pub fn of(api: Api) -> &'static Self {
        crate::front_end(api)
    }
}

/// Hand-written handling of a function. It calls [`Call::forward`] or [`Call::answer`]; if it does neither, or panics
/// first, the call is forwarded as the program made it.
pub type Hook = fn(&mut Call);

/// What follows a successful call that needs nothing else. It is cheaper than a hook, and must leave `errno` as it is.
pub type Sequel = fn(&Frame);

/// What a front end knows about a failed call.
#[derive(Default)]
pub struct Explanation {
    /// Only what is known to be true.
    pub reasons: Vec<String>,
    /// The error is a kernel's fault, which surfaced here.
    pub is_fault: bool,
    /// The launch that has faulted, where only one can have.
    pub culprit: Option<Suspect>,
}

impl Explanation {
    pub fn of(reasons: Vec<String>) -> Self {
        Self { reasons, ..Self::default() }
    }

    /// Adds the launches that a fault may be of.
    pub fn blame(&mut self, mut suspects: Vec<Suspect>, doing: &str) {
        self.reasons.extend(progress::blame(&suspects, doing));
        self.culprit = suspects.pop().filter(|_| suspects.is_empty());
    }
}
