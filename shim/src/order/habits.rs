//! Whether a kernel writes through a pointer that it may write through.
//!
//! When a race shows, its first party has run and can no longer be looked at. So each such parameter is looked at in its
//! first few launches, and again once it has been in an unordered pair.

use super::party::Tag;
use crate::system::{Lock, PerProcess};
use foldhash::HashMap;
use gputap_ledger::order::Deed;
use std::sync::atomic::Ordering::Relaxed;

const FIRST_LOOKS: u32 = 4;
const MOST_LOOKS: u32 = 64;

#[derive(Clone, Copy, Default)]
struct Habit {
    begun: u32,
    ended: u32,
    changed: u32,
    unchanged: u32,
    is_suspect: bool,
}

static HABITS: PerProcess<Lock<HashMap<u64, Habit>>> = PerProcess::new();

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Writes {
    No,
    Unknown,
    /// The kernel has changed that argument in some launches, and not in others.
    Sometimes,
    /// It has in every launch that was looked at.
    Always,
    /// This very launch has changed it.
    Seen,
    /// The API or the framework says so.
    Declared,
}

pub fn suspect(tag: &Tag) {
    if tag.operand().deed == Deed::MayWrite {
        HABITS.lock().entry(tag.parameter_key()).or_default().is_suspect = true;
    }
}

/// Whether to look at this operand. If so, [`end_look`] must follow.
pub fn begin_look(tag: &Tag) -> bool {
    let mut habits = HABITS.lock();
    let habit = habits.entry(tag.parameter_key()).or_default();
    let is_wanted = habit.begun < if habit.is_suspect { MOST_LOOKS } else { FIRST_LOOKS };
    habit.begun += u32::from(is_wanted);
    is_wanted
}

pub fn end_look(tag: &Tag, has_changed: Option<bool>) {
    let has_changed = has_changed.filter(|&has_changed| !has_changed || !tag.evidence().is_spoiled.load(Relaxed));
    let mut habits = HABITS.lock();
    let habit = habits.entry(tag.parameter_key()).or_default();
    habit.ended += 1;
    habit.changed += u32::from(has_changed == Some(true));
    habit.unchanged += u32::from(has_changed == Some(false));
    tag.evidence().has_changed.get_or_init(|| has_changed);
}

/// `None` while a look that would tell is still on its way.
pub fn writes(tag: &Tag) -> Option<Writes> {
    match tag.operand().deed {
        Deed::Reads => return Some(Writes::No),
        Deed::Writes => return Some(Writes::Declared),
        Deed::MayWrite => {}
    }
    let evidence = tag.evidence();
    let own = if evidence.is_looked_at.load(Relaxed) { *evidence.has_changed.get()? } else { None };
    let Habit { begun, ended, changed, unchanged, .. } =
        HABITS.lock().get(&tag.parameter_key()).copied().unwrap_or_default();
    Some(match (own, changed, unchanged) {
        (Some(true), ..) => Writes::Seen,
        (Some(false), 0, _) => Writes::No,
        // It may have written what was there already.
        (Some(false), ..) => Writes::Unknown,
        (None, ..) if ended < begun.min(FIRST_LOOKS) => return None,
        (None, 0, _) => Writes::Unknown,
        (None, _, 0) => Writes::Always,
        (None, ..) => Writes::Sometimes,
    })
}
