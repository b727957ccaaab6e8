//! Finds launches whose arguments another thread has replaced. All threads share a kernel object's arguments.
//!
//! One thread may well set arguments for another. It is a bug only if both threads go on to launch with their own.

use crate::call::Call;
use crate::observe::ahead;
use crate::order::Party;
use crate::origin::Origin;
use crate::system::{Lock, PerProcess, key_of};
use crate::track::names;
use foldhash::HashMap;
use gputap_format::index::{Finding, FindingKind};
use gputap_format::journal::Name;
use gputap_specs::Kind;
use std::sync::Arc;
use std::thread::ThreadId;

/// Of one kernel. Threads that set arguments and never launch leave theirs behind.
const MOST_SETTINGS: usize = 1024;

/// A thread's latest value for one argument, until a launch takes it or that thread launches the kernel.
struct Setting {
    thread: ThreadId,
    index: u32,
    /// A hash.
    value: u64,
    replaced: Option<Replacement>,
    /// Another thread's launch has taken this value in place of its own. It is raised if this thread launches too.
    stolen: Option<Arc<(String, Finding)>>,
}

/// The call with which another thread has set another value since.
#[derive(Clone)]
struct Replacement {
    origin: Origin,
    thread: ThreadId,
    /// That thread has launched with it.
    is_launched: bool,
}

/// What a launch finds out.
pub struct Replaced {
    /// The arguments that its thread has set and lost.
    lost: Vec<(u32, Replacement)>,
    /// The findings of earlier launches that it proves.
    proven: Vec<Arc<(String, Finding)>>,
}

/// By the kernel's handle, with the name of the object that had it.
type Settings = HashMap<u64, (Name, Vec<Setting>)>;
static SETTINGS: PerProcess<Lock<Settings>> = PerProcess::new();

/// `clSetKernelArg` and `clSetKernelArgSVMPointer`.
pub fn set(call: &mut Call) {
    if !call.forward() {
        return;
    }
    let (kernel, index, given) = (call.first(), call.arg("arg_index") as u32, call.arg("arg_value"));
    let value = match call.named("arg_size") {
        // SAFETY: the driver has just read these bytes.
        Some(size) if given != 0 => key_of(unsafe { std::slice::from_raw_parts(given as *const u8, size as usize) }),
        size => key_of((size, given)),
    };
    let (thread, name) = (std::thread::current().id(), names::name(Kind::Kernel, kernel));
    let is_replaced = |it: &Setting| it.index == index && it.thread != thread && it.value != value;
    let replaces_any = SETTINGS.lock().get(&kernel).is_some_and(|(_, settings)| settings.iter().any(is_replaced));
    let replacement = replaces_any.then(|| Replacement { origin: Origin::of(call), thread, is_launched: false });

    let mut all = SETTINGS.lock();
    let (owner, settings) = all.entry(kernel).or_insert((name, Vec::new()));
    if std::mem::replace(owner, name) != name || settings.len() >= MOST_SETTINGS {
        settings.clear();
    }
    settings.retain(|setting| (setting.thread, setting.index) != (thread, index));
    for other in settings.iter_mut().filter(|other| other.index == index) {
        other.replaced = replacement.clone().filter(|_| other.value != value);
    }
    settings.push(Setting { thread, index, value, replaced: None, stolen: None });
}

/// Right before this thread launches the kernel.
pub fn take_replaced(kernel: u64) -> Replaced {
    let (thread, mut all) = (std::thread::current().id(), SETTINGS.lock());
    let mut found = Replaced { lost: Vec::new(), proven: Vec::new() };
    let Some((_, settings)) = all.get_mut(&kernel) else { return found };
    for own in settings.extract_if(.., |it| it.thread == thread) {
        found.lost.extend(own.replaced.map(|replacement| (own.index, replacement)));
        found.proven.extend(own.stolen);
    }
    for replacement in settings.iter_mut().filter_map(|it| it.replaced.as_mut()) {
        replacement.is_launched |= replacement.thread == thread;
    }
    // What was set for this launch is used up, as where a task moves between the threads of a pool.
    let is_lost = |index| found.lost.iter().any(|lost| lost.0 == index);
    settings.retain(|it| it.replaced.is_some() || it.stolen.is_some() || is_lost(it.index));
    found.proven.dedup_by(|one, other| Arc::ptr_eq(one, other));
    found
}

pub fn report(kernel: u64, party: &Party, Replaced { lost, proven }: &Replaced) {
    proven.iter().for_each(|it| ahead::raise(Some(it.0.clone()), it.1.clone()));
    let Some((first, Replacement { origin, .. })) = lost.first() else { return };
    let indexes: Vec<_> = lost.iter().map(|(index, _)| index.to_string()).collect();
    let arguments = match indexes.split_last() {
        Some((last, earlier @ [_, ..])) => format!("arguments {} and {last}", earlier.join(", ")),
        _ => format!("argument {first}"),
    };
    let (launch, object, place) = (party.title(), names::show(Kind::Kernel, kernel), origin.place());
    let message = format!(
        "one thread made {launch} after another thread had replaced {arguments} of {object}, which it had set itself"
    );
    let reasons = vec![
        format!("the other thread's call is at {place}"),
        "to mend it, give each thread its own kernel object, with clCreateKernel or clCloneKernel, or hold one lock from \
         clSetKernelArg to the launch"
            .into(),
    ];
    let finding = Finding {
        arg: Some(*first),
        other_function: Some("clSetKernelArg".into()),
        other_site: Some(place),
        ..party.finding(FindingKind::Order, true, message, reasons)
    };
    let stolen = Arc::new((format!("replaced {}", party.site()), finding));
    if lost.iter().any(|(_, replacement)| replacement.is_launched) || !await_launch(kernel, lost, &stolen) {
        ahead::raise(Some(stolen.0.clone()), stolen.1.clone());
    }
}

/// Leaves the finding with the settings of the threads that replaced the arguments. False if they have launched meanwhile.
fn await_launch(kernel: u64, lost: &[(u32, Replacement)], stolen: &Arc<(String, Finding)>) -> bool {
    let (mut all, mut is_left) = (SETTINGS.lock(), false);
    for setting in all.get_mut(&kernel).into_iter().flat_map(|(_, settings)| settings) {
        if lost.iter().any(|(index, by)| (*index, by.thread) == (setting.index, setting.thread)) {
            (setting.stolen, is_left) = (Some(stolen.clone()), true);
        }
    }
    is_left
}
