//! The calls that make and free memory objects and SVM allocations.

use super::allocator::Allocator;
use super::contents::Contents;
use super::driver::ask;
use super::leases::Leases;
use super::memory::{Form, Memory, OBJECTS, Region, SVM};
use super::order::{enter, mappings};
use super::{args, events, fresh, holdings, image, pointees, svm_guards};
use crate::call::Call;
use crate::holders;
use crate::launch::watches_memory;
use crate::observe::check;
use crate::observe::guards::Guards;
use crate::order::host;
use crate::track::allocations::{self, Space};
use crate::track::{ledger, names, usage};
use gputap_ledger::Command;
use gputap_specs::Kind;
use opencl_sys::*;
use std::sync::Arc;

/// Forwards a call that returns a new `cl_mem`.
pub fn create(call: &mut Call) -> Option<Arc<Memory>> {
    (fresh::create(call) && call.value != 0).then_some(())?;
    let memory = OBJECTS.insert(call.value, describe(call));
    fresh::poison_image(&memory);
    if let Some(host @ 1..) = call.named("host_ptr").filter(|_| memory.image().is_none() && watches_memory()) {
        pointees::store(&Region::whole(memory.clone()), &pointees::in_host_memory(host, memory.size));
    }
    // A driver keeps a buffer for as long as a sub-buffer or an image has it. Nothing keeps SVM.
    if let Some(parent) = memory.parent.filter(|_| memory.leases.is_none()) {
        usage::share(parent, memory.name);
        holders::share(parent, memory.name);
    }
    if memory.parent.is_none() {
        usage::allocated(memory.name, memory.size);
        holdings::enter(call, &memory);
        // An image's rows may have other data between them.
        if let Some((_, address)) = memory.lent.filter(|_| memory.image().is_none()) {
            host::lend(address..address + memory.size, memory.name);
        }
    }
    Some(memory)
}

fn describe(call: &Call) -> Memory {
    let (handle, function) = (call.value, call.row().name);
    let number = |name| ask!(answer, clGetMemObjectInfo(handle, name)).unwrap_or(0u64);
    let (form, size) = match ask!(answer, clGetMemObjectInfo(handle, CL_MEM_TYPE)).unwrap_or(CL_MEM_OBJECT_BUFFER) {
        CL_MEM_OBJECT_BUFFER => (Form::Buffer, number(CL_MEM_SIZE)),
        CL_MEM_OBJECT_PIPE => (Form::Pipe, number(CL_MEM_SIZE)),
        image_type => {
            let (image, pixel) = image::describe(handle, image_type);
            let size = image::extent(&image).iter().product::<u64>() * pixel;
            (Form::Image { image, pixel }, size)
        }
    };
    // The program's own arguments count, since the driver may have been given others.
    let argument = |name| call.named(name).unwrap_or(0);
    let flags = fresh::shown_flags(handle, number(CL_MEM_FLAGS)) | argument("flags");
    let word_at = |address: u64, index: usize| {
        // SAFETY: the driver has just read this structure.
        (address != 0).then(|| unsafe { (address as *const u64).add(index).read_unaligned() })
    };
    // The last member of `cl_image_desc` is the object that the image is made from.
    let within = match word_at(argument("buffer_create_info"), 0) {
        Some(offset) => Memory::find(argument("buffer")).map(|memory| Region { memory, offset, bytes: size }),
        None => word_at(argument("image_desc"), 8).and_then(Memory::find).map(Region::whole),
    };
    let within = within.or_else(|| Region::at(argument("host_ptr")).filter(|_| flags & CL_MEM_USE_HOST_PTR != 0));
    let leases = within.as_ref().and_then(|within| within.memory.leases.clone());
    let name = names::name(Kind::Mem, handle);
    let lent = match &within {
        Some(Region { memory, offset, .. }) => memory.lent.map(|(owner, address)| (owner, address + offset)),
        None => Some((name, argument("host_ptr"))).filter(|_| flags & CL_MEM_USE_HOST_PTR != 0),
    };
    let (parent, offset, contents) = match within {
        Some(Region { memory, offset, .. }) => {
            (memory.parent.or(Some(memory.name)), memory.offset + offset, memory.contents.clone())
        }
        None => {
            let is_foreign = function.starts_with("clCreateFrom") || function.starts_with("clImport");
            let contents = Contents::new(!is_foreign && flags & CL_MEM_USE_HOST_PTR == 0);
            if argument("flags") & CL_MEM_COPY_HOST_PTR != 0 {
                ledger::enter(Command::Transfer { function, is_held: false }, &[contents.life.whole()]);
            }
            (None, 0, Arc::new(contents))
        }
    };
    let context = number(CL_MEM_CONTEXT);
    let (examined, repetition) = Default::default();
    Memory { handle, name, context, flags, size, lent, form, parent, offset, contents, examined, repetition, leases }
}

pub fn release(call: &mut Call) {
    let memory = Memory::live(call.get(args::clReleaseMemObject::memobj));
    if call.forward()
        && let Some(memory) = memory
        // Another thread's new object may have the handle by now.
        && !names::find(Kind::Mem, memory.handle).is_some_and(|now| now.is_live() && now.name() == memory.name)
    {
        usage::freed(memory.name);
        holders::release(memory.name);
        fresh::forget(&memory);
        if crate::order::is_on() {
            host::end_loan(memory.name);
            mappings::release(memory.name);
        }
        if memory.parent.is_none() {
            check::erase(memory.contents.life.whole());
        }
    }
}

pub fn allocate_svm(call: &mut Call) {
    let guards = svm_guards::allocate(call, Allocator::Svm);
    if call.value != 0 {
        adopt_svm(call, Allocator::Svm, Space::Shared, call.get(args::clSVMAlloc::flags), guards);
    } else {
        holdings::report_refused_svm(call);
    }
}

/// Enters the allocation that the call has made.
pub fn adopt_svm(call: &Call, allocator: Allocator, space: Space, flags: u64, guards: Option<Arc<Guards>>) {
    let (handle, context, size) = (call.value, call.first(), call.arg("size"));
    let name = allocations::insert(call, handle, size, space, context).name;
    guards.into_iter().for_each(|guards| svm_guards::adopt(handle, name, guards));
    let contents = Arc::new(Contents::new(flags & CL_MEM_SVM_FINE_GRAIN_BUFFER == 0));
    let (form, leases) = (Form::Svm(allocator), Some(Arc::new(Leases::new(allocator))));
    let (parent, offset, lent, examined, repetition) = Default::default();
    let memory = Memory {
        handle,
        name,
        context,
        flags,
        size,
        lent,
        form,
        parent,
        offset,
        contents,
        examined,
        repetition,
        leases,
    };
    holdings::enter(call, &memory);
    SVM.insert(handle, memory);
}

/// `clSVMFree`, and its like for unified shared memory.
pub fn free_svm(call: &mut Call) {
    // Finished launches are judged while their memory still has its name.
    events::settle();
    let Some(pointer) = call.parameter(&["svm_pointer", "ptr"]) else { return };
    let (context, address) = (call.first(), call.get(pointer));
    let (memory, start) = (svm_at(address), svm_guards::start(address));
    memory.iter().filter(|_| crate::order::is_on()).for_each(|memory| enter::free_on_host(call, memory));
    forget_svm(address, call.row().name);
    // The driver would not wait for our commands, which may still read the memory.
    if let Some(lease) =
        memory.filter(|memory| memory.is_leased() && memory.context == context).and_then(|it| it.lease())
    {
        // SAFETY: the allocation is this context's, and the program has just given it up.
        unsafe { lease.free(context, start) };
        return call.answer(0);
    }
    call.replace(pointer, start);
    call.forward();
}

/// The live allocation that starts at `address`.
pub fn svm_at(address: u64) -> Option<Arc<Memory>> {
    Region::at(address).filter(|region| region.offset == 0).map(|region| region.memory)
}

pub fn forget_svm(address: u64, function: &'static str) {
    if let Some(allocation) = allocations::at(address).filter(|allocation| allocation.base == address) {
        svm_at(address).inspect(|memory| check::erase(memory.contents.life.whole()));
        holders::release(allocation.name);
        allocations::remove(&allocation, function);
    }
}
