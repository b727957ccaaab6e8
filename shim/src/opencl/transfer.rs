//! Every command that is not a launch: copies, fills, maps, markers.

use super::command::{self, Command};
use super::copies::{copied_bytes, filled, verb};
use super::crossings::Crossing;
use super::driver::Owned;
use super::leases::{self, Doomed};
use super::memory::{Memory, Region};
use super::order::transfers;
use super::queue::Queue;
use super::{allocation, args, events, flows, fresh, pointees, svm_guards, uninit, usm};
use crate::call::{Call, List};
use crate::launch::watches_memory;
use crate::observe::claims::Claim;
use crate::observe::{coverage, guards, poison, unsettled, uploads};
use crate::order;
use crate::pipeline::transfer;
use crate::session::session;
use crate::track::ledger;
use gputap_ledger::{Access, Command as Entered, Role};
use opencl_sys::{CL_MAP_WRITE, CL_MAP_WRITE_INVALIDATE_REGION, CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED};

pub fn enqueue(call: &mut Call) {
    let (queue, blocks) = (call.first(), command::blocks(call));
    let written = if watches_memory() { written(call) } else { Vec::new() };
    let accesses: Vec<_> = written.iter().map(Region::access).collect();
    let crossing = (poison::is_on() || transfer::is_on() || coverage::is_on()).then(|| Crossing::of(call)).flatten();
    let read =
        crossing.iter().filter(|_| transfer::is_on()).map(|it| Access { role: Role::Read, ..it.region.access() });
    let claimed: Vec<_> = accesses.iter().cloned().chain(read).collect();
    let claim = (!claimed.is_empty()).then(|| Claim::take(queue, claimed, events::intent(blocks)));
    let mut command = Command::begin(call);
    if let Some(command) = &mut command {
        written.iter().for_each(|region| command.will_write(region));
    }
    let freed = if frees_svm(call) { &written[..] } else { &[] };
    let begin_order = |command| transfers::begin(call, verb(call), command, blocks, freed);
    let ordered = command.as_mut().filter(|_| order::is_on()).and_then(begin_order);
    // Noted beforehand, so that our thread never takes for intact what a running command overwrites.
    let held = command.as_ref().is_none_or(|command| command.holds.is_held());
    written.iter().for_each(|region| region.memory.contents.touch());
    if watches_memory() && verb(call) == "NativeKernel" {
        events::expect_callbacks();
        // The program's function can write any of the host's memory.
        unsettled::add(0, u64::MAX);
    }
    let unmapped = crossing.as_ref().filter(|_| uploads::is_on()).and_then(|it| it.copy_before_unmap(call, held));
    let is_read_later = (poison::is_on() || transfer::is_on())
        && crossing.as_ref().is_some_and(|it| !blocks || it.region.memory.image().is_some());
    let to_scan = crossing
        .as_ref()
        .filter(|it| command.as_ref().is_some_and(|command| usm::read_backs::is_to_check(it, command)));
    if let Some(command) = command.as_mut().filter(|_| is_read_later || to_scan.is_some()) {
        command.want_event();
    }
    let _replacements = guards::is_on().then(|| replace_guarded(call));
    let doomed = put_off_frees(call);
    let accepted = match &mut command {
        Some(command) => command.forward(call),
        None => call.forward(),
    };
    if let Some(doomed) = doomed.filter(|_| !accepted) {
        // SAFETY: the driver did not keep it.
        drop(unsafe { Box::from_raw(doomed) });
    }
    if accepted {
        written.iter().for_each(|region| region.memory.contents.touch());
        for region in &written {
            pointees::follow(call, region);
            usm::allocation::note_overrun(call, region);
        }
        track(call, &accesses, held);
        ordered.into_iter().for_each(|ordered| ordered.accepted(call));
        if coverage::is_on() {
            flows::follow(call, &accesses, crossing.as_ref());
        }
        if let Some((crossing, command)) = to_scan.zip(command.as_mut()) {
            usm::read_backs::check(crossing, call, command);
        }
        if let Some(crossing) = crossing.as_ref().filter(|_| poison::is_on() || transfer::is_on()) {
            uninit::check_read_back(crossing, call, blocks, command.as_mut());
        }
        if let Some(crossing) = crossing.as_ref().filter(|_| transfer::are_numbered()) {
            let copy = || unmapped.unwrap_or_else(|| crossing.copy(call, blocks, held));
            crossing.record(call, blocks, command.as_mut(), copy);
        }
        match command {
            Some(command) => command.conclude(call, blocks),
            None => {
                Queue::find(queue).unwrap_or_else(|| Queue::learn(queue));
                order::miss_command();
            }
        }
    }
    drop(claim);
    if blocks {
        events::settle();
    }
}

/// Has `clEnqueueSVMFree` leave the free to us, if we may still read any of its memory. Returns what the driver is lent.
fn put_off_frees(call: &mut Call) -> Option<*mut Doomed> {
    if !frees_svm(call) {
        return None;
    }
    let memories: Vec<_> =
        listed(call).filter(|&address| address != 0).map(allocation::svm_at).collect::<Option<_>>()?;
    if !memories.iter().any(|memory| memory.is_leased()) {
        return None;
    }
    let doom = |memory: &Memory| Some((memory.lease()?, memory.context, svm_guards::start(memory.handle)));
    let doomed = Box::into_raw(Box::new(memories.iter().filter_map(|memory| doom(memory)).collect::<Doomed>()));
    call.replace(args::clEnqueueSVMFree::pfn_free_func, leases::free_in_turn as *const () as u64);
    call.replace(args::clEnqueueSVMFree::user_data, doomed as u64);
    Some(doomed)
}

/// Replaces guarded memory in a list that is to be freed or migrated. What it returns must outlive the call.
fn replace_guarded(call: &mut Call) -> (Vec<u64>, Vec<Owned>) {
    let mut decoys = Vec::new();
    let migrated = |handle| {
        let Some(decoy) = fresh::decoy(handle) else { return handle };
        let handle = decoy.handle;
        decoys.push(decoy);
        handle
    };
    let list: Vec<_> = match verb(call) {
        "SVMFree" if frees_svm(call) => listed(call).map(svm_guards::start).collect(),
        "MigrateMemObjects" => listed(call).map(migrated).collect(),
        _ => Vec::new(),
    };
    if !list.is_empty()
        && let Some(given) = memory_list(call).filter(|given| list.len() == call.get(given.length) as usize)
    {
        call.replace(given.items, list.as_ptr());
    }
    (list, decoys)
}

/// What the command may change. The arguments are not known to be good yet.
fn written(call: &Call) -> Vec<Region> {
    let whole = |handle| Memory::live(handle).map(Region::whole);
    let part = |handle, offset, bytes| Memory::live(handle).map(|memory| Region { memory, offset, bytes });
    let svm = |address, bytes| Region::at(address).map(|region| Region { bytes, ..region });
    let maps_to_write = |flags| flags & (CL_MAP_WRITE | CL_MAP_WRITE_INVALIDATE_REGION) != 0;
    let arg = |name| call.arg(name);
    let region = match verb(call) {
        "MapBuffer" | "MapImage" if !maps_to_write(arg("map_flags")) => None,
        "WriteBuffer" | "FillBuffer" | "MapBuffer" => part(arg("buffer"), arg("offset"), arg("size")),
        "CopyBuffer" => part(arg("dst_buffer"), arg("dst_offset"), arg("size")),
        "WriteBufferRect" => whole(arg("buffer")),
        "WriteImage" | "FillImage" | "MapImage" => whole(arg("image")),
        "CopyBufferRect" | "CopyImageToBuffer" => whole(arg("dst_buffer")),
        "CopyImage" | "CopyBufferToImage" | "GenerateMipmapIMG" => whole(arg("dst_image")),
        "ReadBuffer" => svm(arg("ptr"), arg("size")),
        "SVMMemcpy" => svm(arg("dst_ptr"), arg("size")),
        "SVMMemFill" => svm(arg(filled(call)), arg("size")),
        "MigrateMemINTEL" if arg("flags") & CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED != 0 => {
            svm(arg("ptr"), arg("size"))
        }
        "SVMMap" if maps_to_write(arg("flags")) => svm(arg("svm_ptr"), arg("size")),
        "SVMFree" => return listed(call).filter_map(Region::at).collect(),
        // The program's own function or another API has had, or is to have, these objects.
        verb if verb == "NativeKernel" || verb.starts_with("Acquire") || verb.starts_with("Release") => {
            return listed(call).filter_map(whole).collect();
        }
        _ => None,
    };
    region.into_iter().collect()
}

/// The memory objects or SVM allocations of a command that takes several.
fn memory_list(call: &Call) -> Option<List> {
    call.list(&["num_svm_pointers", "num_mem_objects", "num_objects"])
}

fn listed(call: &Call) -> impl Iterator<Item = u64> {
    memory_list(call).into_iter().flat_map(|list| call.items(list))
}

/// With a function of its own, the program decides what becomes of the pointers.
fn frees_svm(call: &Call) -> bool {
    verb(call) == "SVMFree" && call.get(args::clEnqueueSVMFree::pfn_free_func) == 0
}

fn track(call: &Call, written: &[Access], is_held: bool) {
    if !written.is_empty() {
        ledger::enter(Entered::Transfer { function: call.row().name, is_held }, written);
    }
    let unmap = |address, region: Option<Region>| {
        ledger::enter(Entered::Unmap { address }, region.as_ref().map(Region::access).as_slice())
    };
    match verb(call) {
        "MapBuffer" | "MapImage" => ledger::enter(Entered::Map { address: call.value }, written),
        "SVMMap" => ledger::enter(Entered::Map { address: call.arg("svm_ptr") }, written),
        "UnmapMemObject" => unmap(call.arg("mapped_ptr"), Memory::find(call.arg("memobj")).map(Region::whole)),
        "SVMUnmap" => unmap(call.arg("svm_ptr"), Region::at(call.arg("svm_ptr"))),
        "SVMFree" if frees_svm(call) => listed(call).for_each(|at| allocation::forget_svm(at, call.row().name)),
        _ => {}
    }
    if let Some(bytes) = session().recording.is_some().then(|| copied_bytes(call)).flatten() {
        call.copied(bytes);
    }
}
