//! Counts the program's steps. `--step-at` has the last word, then `gputap_step`, then PyTorch's optimizer.
//!
//! A step can end before the first GPU call, so nothing here begins a session.

use crate::system::PerProcess;
use crate::{gaps, session};
use gputap_format::index::Event;
use gputap_format::settings::{Globs, Settings};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

#[derive(Default)]
struct Steps {
    current: AtomicU64,
    are_counted: AtomicBool,
    /// The index says that they are counted.
    are_announced: AtomicBool,
    /// The program calls `gputap_step`.
    are_explicit: AtomicBool,
    has_matched: AtomicBool,
    /// The launch before which no optimizer was followed, or 0.
    followed_from: AtomicU64,
}

static STEPS: PerProcess<Steps> = PerProcess::new();
/// The program has said that it will call `gputap_step`. That holds for a forked child too.
static EXPECTS_EXPLICIT: AtomicBool = AtomicBool::new(false);

pub fn current() -> u64 {
    STEPS.current.load(Relaxed)
}

pub fn are_counted() -> bool {
    STEPS.are_counted.load(Relaxed)
}

fn step_at() -> Option<&'static Globs> {
    static EARLY: OnceLock<Option<Globs>> = OnceLock::new();
    match session::existing() {
        Some(session) => session.settings.step_at.as_ref(),
        None => EARLY.get_or_init(|| Settings::parse(std::env::vars_os()).0.step_at).as_ref(),
    }
}

/// Whether `--step-at` names something that has these spellings.
pub fn begin_at(spellings: &[&str]) -> bool {
    step_at().is_some_and(|globs| globs.matches(spellings))
}

/// The program has come to a kernel, a range, a module or an XLA program. Says whether a step begins there.
pub fn pass(spellings: &[&str]) -> bool {
    let begins = begin_at(spellings);
    if begins {
        STEPS.current.fetch_add(STEPS.has_matched.swap(true, Relaxed).into(), Relaxed);
        count();
    }
    begins
}

/// Keeps an optimizer from counting its steps ahead of the first `gputap_step`.
pub fn expect_explicit() {
    EXPECTS_EXPLICIT.store(true, Relaxed);
}

/// `gputap_step`.
pub fn end_explicitly() {
    if step_at().is_none() {
        let is_first = !STEPS.are_explicit.swap(true, Relaxed);
        // Unless this call was expected, an optimizer may have ended the first step just now.
        if !(is_first && current() == 1) {
            STEPS.current.fetch_add(1, Relaxed);
        }
        count();
    }
}

/// The frameworks are followed only from this launch on.
pub fn follow_from(launch: u64) {
    STEPS.followed_from.store(if are_counted() { 0 } else { launch }, Relaxed);
}

/// The program has an optimizer, so it has steps even if it dies in the first.
pub fn expect_optimizer() {
    if step_at().is_none() {
        count();
    }
}

/// Whether nothing outranks the optimizer.
pub fn follow_optimizer() -> bool {
    step_at().is_none() && !STEPS.are_explicit.load(Relaxed) && !EXPECTS_EXPLICIT.load(Relaxed)
}

pub fn end_by_optimizer() {
    if follow_optimizer() {
        STEPS.current.fetch_add(1, Relaxed);
        count();
    }
}

fn count() {
    STEPS.are_counted.store(true, Relaxed);
    announce();
}

/// Tells the index that steps are counted, once they are and there is a session.
pub fn announce() {
    if are_counted()
        && !STEPS.are_announced.load(Relaxed)
        && let Some(session) = session::existing()
        && !STEPS.are_announced.swap(true, Relaxed)
    {
        session.index(&[Event::StepsCounted]);
        if let launch @ 2.. = STEPS.followed_from.load(Relaxed)
            && !STEPS.are_explicit.load(Relaxed)
        {
            gaps::remark(|| {
                format!("steps count from 0 at launch {launch}, since no optimizer was followed before it")
            });
        }
        if STEPS.has_matched.load(Relaxed) {
            session.index(&[Event::Matched { setting: "GPUTAP_STEP_AT".into(), item: String::new() }]);
        }
    }
}
