//! Finds launches whose arguments another thread has replaced. All threads share a kernel object's arguments.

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
use std::thread::ThreadId;

/// Of one kernel. Threads that set arguments and never launch leave theirs behind.
const MOST_SETTINGS: usize = 1024;

/// A thread's latest value for one argument, until that thread launches the kernel.
struct Setting {
    thread: ThreadId,
    index: u32,
    /// A hash.
    value: u64,
    /// The call with which another thread has set another value since.
    replaced_at: Option<Origin>,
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
    let origin = replaces_any.then(|| Origin::of(call));

    let mut all = SETTINGS.lock();
    let (owner, settings) = all.entry(kernel).or_insert((name, Vec::new()));
    if std::mem::replace(owner, name) != name || settings.len() >= MOST_SETTINGS {
        settings.clear();
    }
    settings.retain(|setting| (setting.thread, setting.index) != (thread, index));
    for other in settings.iter_mut().filter(|other| other.index == index) {
        other.replaced_at = origin.clone().filter(|_| other.value != value);
    }
    settings.push(Setting { thread, index, value, replaced_at: None });
}

/// Right before this thread launches the kernel: the arguments that it has set and lost, each with the call that did that.
pub fn take_replaced(kernel: u64) -> Vec<(u32, Origin)> {
    let (thread, mut all) = (std::thread::current().id(), SETTINGS.lock());
    let own = all
        .get_mut(&kernel)
        .into_iter()
        .flat_map(|(_, settings)| settings.extract_if(.., move |it| it.thread == thread));
    own.filter_map(|setting| Some((setting.index, setting.replaced_at?))).collect()
}

pub fn report(kernel: u64, party: &Party, replaced: &[(u32, Origin)]) {
    let Some((first, origin)) = replaced.first() else { return };
    let indexes: Vec<_> = replaced.iter().map(|(index, _)| index.to_string()).collect();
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
    ahead::raise(Some(format!("replaced {}", party.site())), finding);
}
