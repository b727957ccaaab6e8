//! Gives handles their stable names, and counts the program's references to them.

use crate::session::session;
use crate::system::{HandleMap, Lock, PerProcess};
use gputap_format::{index::Event, journal::Name};
use gputap_specs::{FUNCTIONS, Kind};
use std::collections::HashMap;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Acquire, Ordering::Relaxed, Ordering::Release};

/// The object that has, or last had, a handle value.
#[derive(Default)]
pub struct Identity {
    /// The kind above the serial number; 0 until it has a name.
    name: AtomicU64,
    /// `UNCOUNTED` for an object that the program did not create.
    references: AtomicU32,
    /// The row of the function that last dropped a reference.
    released_by: AtomicU32,
}

const UNCOUNTED: u32 = u32::MAX;

#[derive(Default)]
struct Names {
    identities: HandleMap<Identity>,
    serials: [AtomicU32; Kind::ALL.len()],
    labels: Lock<HashMap<Name, String>>,
}

static NAMES: PerProcess<Names> = PerProcess::new();

/// Some handles are small numbers, which different kinds may share.
#[inline]
fn key(kind: Kind, handle: u64) -> u64 {
    handle ^ (kind as u64) << 56
}

#[inline(always)]
pub fn find(kind: Kind, handle: u64) -> Option<&'static Identity> {
    let identity = NAMES.identities.get(key(kind, handle))?;
    let name = identity.name.load(Acquire);
    (name != 0 && name >> 32 == kind as u64).then_some(identity)
}

/// The handle's name for a message: `mem3`, `NULL`, or its value.
pub fn show(kind: Kind, handle: u64) -> String {
    match find(kind, handle) {
        Some(identity) => labelled(identity.name()),
        None if handle == 0 => "NULL".into(),
        None => format!("{handle:#x}"),
    }
}

/// What is wrong with a handle, to follow the name of the place where it stands.
pub fn flaw(kind: Kind, handle: u64) -> Option<String> {
    if handle == 0 {
        return Some("is NULL".into());
    }
    if let Some(identity) = find(kind, handle) {
        return Some(format!("is {}, which {} has released", labelled(identity.name()), identity.released_by()?));
    }
    if let Some(&other) = Kind::ALL.iter().find(|&&other| find(other, handle).is_some_and(Identity::is_live)) {
        return Some(format!("is {}, which is no {} handle", show(other, handle), kind.prefix()));
    }
    // A child does not know what its parent made.
    let is_listed = !matches!(kind, Kind::Platform | Kind::Device) && crate::system::forks() == 0;
    is_listed
        .then(|| format!("is {handle:#x}, which is unknown: no call was seen to make such a {} handle", kind.prefix()))
}

/// The handle's name, given now if it has none: the program got it in a way that we did not see.
#[inline]
pub fn name(kind: Kind, handle: u64) -> Name {
    find(kind, handle).unwrap_or_else(|| assign(kind, handle, UNCOUNTED)).name()
}

pub fn next(kind: Kind) -> Name {
    Name { kind, serial: NAMES.serials[kind as usize].fetch_add(1, Relaxed).wrapping_add(1) }
}

/// How many names of this kind there are so far.
#[inline]
pub fn given(kind: Kind) -> u32 {
    NAMES.serials[kind as usize].load(Relaxed)
}

fn assign(kind: Kind, handle: u64, references: u32) -> &'static Identity {
    let identity = NAMES.identities.get_or_default(key(kind, handle));
    identity.references.store(references, Relaxed);
    // Whoever finds the name must see the count too, or would take the object for released.
    identity.name.store((kind as u64) << 32 | u64::from(next(kind).serial), Release);
    identity
}

/// Names an object that a call has made.
pub(super) fn create(kind: Kind, handle: u64) -> &'static Identity {
    assign(kind, handle, 1)
}

/// A call has returned a handle that may be known already.
#[inline]
pub fn meet(kind: Kind, handle: u64) {
    if handle != 0 {
        name(kind, handle);
    }
}

/// Drops one reference, and returns the identity if there was one to drop.
pub fn release(identity: &'static Identity, function: u32) -> Option<&'static Identity> {
    let one_fewer = |references: u32| references.checked_sub(1).filter(|_| references != UNCOUNTED);
    identity.references.fetch_update(Relaxed, Relaxed, one_fewer).ok()?;
    identity.released_by.store(function, Relaxed);
    Some(identity)
}

impl Identity {
    #[inline]
    pub fn name(&self) -> Name {
        let name = self.name.load(Relaxed);
        Name { kind: Kind::ALL[(name >> 32) as usize], serial: name as u32 }
    }

    /// The program has not released it. A released object can live on in the driver while others refer to it.
    #[inline]
    pub fn is_live(&self) -> bool {
        self.references.load(Relaxed) > 0
    }

    /// The references that the program holds, if it created the object.
    pub fn references(&self) -> Option<u32> {
        Some(self.references.load(Relaxed)).filter(|&references| references != UNCOUNTED)
    }

    /// The function that dropped the program's last reference.
    pub fn released_by(&self) -> Option<&'static str> {
        (!self.is_live()).then(|| FUNCTIONS[self.released_by.load(Relaxed) as usize].name)
    }

    pub fn retain(&self) {
        let _ = self.references.fetch_update(Relaxed, Relaxed, |references| references.checked_add(1));
    }
}

pub fn set_label(name: Name, label: String) {
    session().index(&[Event::Label { object: name.to_string(), label: label.clone() }]);
    NAMES.labels.lock().insert(name, label);
}

/// What the program called the object through `gputap_name`.
pub fn label(name: Name) -> Option<String> {
    NAMES.labels.lock().get(&name).cloned()
}

/// `mem3`, or `mem3 "weights"`.
pub fn labelled(name: Name) -> String {
    label(name).map_or_else(|| name.to_string(), |label| format!("{name} {label:?}"))
}
