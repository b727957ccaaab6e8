//! Puts new settings in force, and makes up for what was not followed under the old ones.

use crate::frameworks::{self, attach, pools};
use crate::labels::{scope, steps};
use crate::observe::worker;
use crate::session::{session, settings};
use crate::track::{allocations, ledger};
use crate::{gaps, launch};
use gputap_format::index::{Changed, Concern, Event};
use gputap_format::settings::changes::{self, Variables};
use gputap_format::settings::{Ranges, Settings};
use gputap_format::text::printable;

/// No launch is under way. `requests` is how many have led to `new`.
pub fn between(old: &Variables, new: Variables, requests: u64) {
    let (launch, step) = (launch::next_number(), steps::are_counted().then(steps::current));
    let flags = changes::as_flags(&changes::between(old, &new));
    if !flags.is_empty() {
        finish_earlier_launches(launch);
        put_in_force(Settings::of(&new), launch);
        session().log.say(&printable(&format!("from launch {launch} on: {flags}")));
    }
    session().index(&[Event::Changed(Changed { requests, launch, step, settings: new })]);
}

/// They are to be judged by the settings that they were launched with.
fn finish_earlier_launches(launch: u64) {
    if worker::is_busy() && !worker::drain() {
        gaps::report(Concern::MEMORY, gaps::NO_REMEDY, || {
            format!("the settings changed at launch {launch}, while earlier launches had not finished")
        });
    }
}

fn put_in_force(mut new: Settings, launch: u64) {
    let (was_watching, had_labels) = (settings().watches_memory(), settings().needs_labels());
    if was_watching && !new.watches_memory() {
        // Other threads may be in calls that count on memory being followed. Steps out of scope cost little.
        (new.is_resting, new.steps) = (true, Ranges::none());
    }
    scope::begin_anew(launch > 1 && new.check.iter().any(|&check| !settings().checks(check)));
    session().settings.replace(new);
    if !was_watching && settings().watches_memory() {
        ledger::forget_writes();
        pools::note_unfollowed(&allocations::select(|_| true));
    }
    if !had_labels && settings().needs_labels() {
        steps::follow_from(launch);
        attach::look_for_frameworks();
    }
    frameworks::follow_scope();
}
