//! The `order` and `usage` checks, for either API: the bugs that no call reports.
//!
//! A front end enters each command before the driver gets it, and tells what the host has waited for. Our own commands
//! and waits never come here, so they add no order.

mod command;
mod engine;
mod habits;
pub mod host;
mod looks;
mod pairs;
mod party;
mod race;
mod sample;
pub mod scalars;
mod undecided;

pub use command::{Entered, Slot};
pub use engine::{Vigil, pass, pass_unseen, whole_context};
pub use gputap_ledger::order::{Deed, Discipline, Extent, Point, Queue, Step, Work};
pub use looks::Looks;
pub use pairs::LARGEST_FLAG;
pub use party::{Caller, Operand, Parameter, Party, Purpose, Remedy, Tag};

use crate::session::settings;
use gputap_format::settings::Check;

/// Whether commands are to be entered. `usage` needs to know who else may have written what it finds changed.
#[inline]
pub fn is_on() -> bool {
    checks_order() || checks_usage()
}

#[inline]
pub fn checks_order() -> bool {
    settings().checks(Check::Order)
}

#[inline]
pub fn checks_usage() -> bool {
    settings().checks(Check::Usage)
}

/// The host has learnt that these points are passed. Call it before the program hears of that.
pub fn complete(points: impl IntoIterator<Item = Point>) {
    points.into_iter().for_each(|point| engine::lock().clocks.complete(&point));
    host::settle();
}

/// The commands so far may be ordered before later ones, or known to be done, in a way that we do not model.
pub fn doubt() {
    engine::lock().clocks.doubt_all();
}

/// The driver has taken a command of which we know neither its place in the order nor what it writes.
pub fn miss_command() {
    host::end_all_loans();
    doubt();
}

/// `function` waits for the device in practice, though no specification says so.
pub fn wait_by_the_way(function: &'static str) {
    host::note_wait_by_the_way(function);
    doubt();
}

/// At exit. Returns the message of a finding that `--on-finding` has yet to act on.
pub fn conclude() -> Option<String> {
    checks_order().then_some(())?;
    pairs::abandon();
    let message = host::conclude();
    undecided::conclude();
    message
}
