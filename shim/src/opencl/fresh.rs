//! Makes buffers for the `bounds` and `uninit` checks, and keeps the program from seeing the difference.
//!
//! Guards and poison arrive with the buffer, from host memory, so they need no queue and no wait. A guarded buffer is the
//! middle of a larger one. On a CPU both use the same host memory. Elsewhere it is a sub-buffer, and the program's own
//! sub-buffers are further parts of the larger one. That would not do for PoCL, which mishandles sub-buffers in
//! rectangle copies, image copies and native kernels.

use super::args;
use super::devices;
use super::driver::{self, Owned, ask, check};
use super::filling::Filling;
use super::image;
use super::memory::Memory;
use super::table::{Table, is_live};
use crate::call::Call;
use crate::observe::guards::{self, Guards};
use crate::observe::poison;
use crate::system::peek;
use crate::track::names;
use gputap_format::{index::LastWrite, journal::Name};
use gputap_specs::Kind;
use opencl_sys::*;
use std::ptr::{null, null_mut};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

const GUARD: u64 = guards::SIZE as u64;
const HOST_MEMORY: u64 = CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR | CL_MEM_COPY_HOST_PTR;

/// The larger buffer.
pub struct Outer {
    pub buffer: Owned,
    pub guards: Arc<Guards>,
    pub flags: u64,
    /// The program's buffer is a sub-buffer of this one.
    pub is_parent: bool,
    /// A kernel has had it as an output.
    pub is_used: AtomicBool,
}

/// How a memory object differs from what the program asked for.
struct Disguise {
    name: Name,
    /// Those of [`HOST_MEMORY`] that the program gave for the buffer that owns the bytes.
    host_flags: u64,
    outer: Option<Arc<Outer>>,
    /// What the program takes for the parent, where the driver knows another. It lives as long as a real one would.
    parent: Option<Owned>,
}

static DISGUISES: Table<Disguise> = Table::new();

fn is_on() -> bool {
    guards::is_on() || poison::is_on()
}

fn disguise(handle: u64) -> Option<Arc<Disguise>> {
    DISGUISES.get(handle).filter(|known| names::find(Kind::Mem, handle).is_some_and(|now| now.name() == known.name))
}

fn put_on(call: &Call, host_flags: u64, outer: Option<Arc<Outer>>, parent: Option<Owned>) {
    DISGUISES.insert(call.value, Disguise { name: names::name(Kind::Mem, call.value), host_flags, outer, parent });
}

pub fn outer_of(memory: &Memory) -> Option<Arc<Outer>> {
    disguise(memory.handle)?.outer.clone()
}

/// What the driver would say without us, where it says that the object has these flags.
pub fn shown_flags(handle: u64, flags: u64) -> u64 {
    disguise(handle).filter(|_| flags & HOST_MEMORY != 0).map_or(flags, |known| flags & !HOST_MEMORY | known.host_flags)
}

/// The program has dropped its last reference. Parts of the buffer still lead to it, so its disguise stays.
pub fn forget(memory: &Memory) {
    let Some(known) = DISGUISES.get(memory.handle).filter(|known| known.name == memory.name) else { return };
    let Disguise { name, host_flags, .. } = *known;
    DISGUISES.insert(memory.handle, Disguise { name, host_flags, outer: None, parent: None });
}

/// Forwards a call that makes a memory object.
pub fn create(call: &mut Call) -> bool {
    let made = match call.row().name {
        _ if !is_on() => None,
        "clCreateBuffer" => buffer(call),
        "clCreateBufferWithProperties" if call.arg("properties") == 0 => buffer(call),
        "clCreateSubBuffer" => part(call),
        _ => view(call),
    };
    made.unwrap_or_else(|| {
        call.restore();
        call.forward()
    })
}

/// `None` leaves the call to the driver, which then also finds what is wrong with it.
fn buffer(call: &mut Call) -> Option<bool> {
    let [context, flags, bytes, host] = ["context", "flags", "size", "host_ptr"].map(|name| call.arg(name));
    let copies = flags & CL_MEM_COPY_HOST_PTR != 0;
    if flags & CL_MEM_USE_HOST_PTR != 0 || copies != (host != 0) || !is_live(Kind::Context, context) || bytes == 0 {
        return None;
    }
    let devices = devices::of_context(context);
    let numbers = |name| devices.iter().map(move |&device| ask!(answer, clGetDeviceInfo(device, name)).unwrap_or(0u64));
    let largest = numbers(CL_DEVICE_MAX_MEM_ALLOC_SIZE).min()?;
    let guards = (guards::is_on() && guards::outer_size(bytes)? <= largest).then(|| Guards::new(bytes));
    if bytes > largest || (guards.is_none() && (copies || !poison::is_on())) {
        return None;
    }
    let filling = Filling::new(bytes, host, guards.as_deref())?;
    // No flags at all mean read and write, and drivers say so when they are asked.
    let (host_flags, flags) = (flags & HOST_MEMORY, if flags == 0 { CL_MEM_READ_WRITE } else { flags });
    let Some(guards) = guards else {
        call.replace(call.parameter(&["flags"])?, flags | CL_MEM_COPY_HOST_PTR);
        call.replace(call.parameter(&["host_ptr"])?, filling.address);
        return call.forward().then(|| put_on(call, host_flags, None, None)).map(|()| true);
    };
    let is_parent = numbers(CL_DEVICE_TYPE).any(|bits| bits & !CL_DEVICE_TYPE_DEFAULT != CL_DEVICE_TYPE_CPU);
    let outer_flags = if is_parent { flags | CL_MEM_COPY_HOST_PTR } else { CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR };
    // SAFETY: the context is live, and the filling has that size and stays as long as the driver uses it.
    let buffer = unsafe { Owned::buffer(context, outer_flags, filling.bytes, filling.address as _) }.ok()?;
    if is_parent {
        let mut code = CL_INVALID_OPERATION;
        // SAFETY: the buffer is ours.
        let inner = unsafe {
            driver::clCreateSubBuffer(buffer.handle, 0, CL_BUFFER_CREATE_TYPE_REGION, &[GUARD, bytes], &mut code)
        };
        (code == 0).then(|| call.answer_with(inner))?;
    } else {
        let filling = Arc::new(filling);
        filling.lend_to(buffer.handle);
        call.replace(call.parameter(&["flags"])?, flags & !HOST_MEMORY | CL_MEM_USE_HOST_PTR);
        call.replace(call.parameter(&["host_ptr"])?, filling.address + GUARD);
        call.forward().then(|| filling.lend_to(call.value))?;
    }
    put_on(
        call,
        host_flags,
        Some(Arc::new(Outer { buffer, guards, flags: outer_flags, is_parent, is_used: false.into() })),
        None,
    );
    Some(true)
}

fn part(call: &mut Call) -> Option<bool> {
    let args::clCreateSubBuffer { buffer, buffer_create_info, .. } = call.args();
    let whole = Memory::live(buffer).filter(|whole| whole.parent.is_none())?;
    let known = disguise(whole.handle)?;
    let real_parent = known.outer.as_ref().filter(|outer| outer.is_parent);
    let region;
    if let Some(outer) = real_parent {
        let [origin, size]: [u64; 2] = peek(buffer_create_info)?;
        // A region that ends outside the buffer has to end outside the guard too.
        let excess = if origin.saturating_add(size) > whole.size && size > 0 { GUARD } else { 0 };
        region = [origin.saturating_add(GUARD), size.saturating_add(excess)];
        call.replace(args::clCreateSubBuffer::buffer, outer.buffer.handle);
        call.replace(args::clCreateSubBuffer::buffer_create_info, region.as_ptr() as u64);
    }
    if call.forward() {
        // SAFETY: the buffer is live.
        let retain = |_| unsafe { Owned::retain(whole.handle, driver::clRetainMemObject, driver::clReleaseMemObject) };
        put_on(call, known.host_flags, known.outer.clone(), real_parent.map(retain));
    }
    Some(call.code == 0)
}

/// An image that is made from a buffer inherits its flags. The buffer is the last member of `cl_image_desc`.
fn view(call: &mut Call) -> Option<bool> {
    let description: [u64; 9] = peek(call.named("image_desc")?)?;
    let known = disguise(description[8])?;
    Some(call.forward().then(|| put_on(call, known.host_flags, None, None)).is_some())
}

/// Fills a new image that has bytes of its own. They go through a buffer, since the host may be forbidden to write it.
pub fn poison_image(memory: &Memory) {
    let is_blank =
        poison::is_on() && memory.parent.is_none() && memory.contents.life.last_write() == LastWrite::Nothing;
    let Some(image) = memory.image().filter(|_| is_blank) else { return };
    let Some(filling) = Filling::new(memory.size, 0, None) else { return };
    filling.upload(memory.context, None, |queue, filling| {
        let (flags, sides) = (CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, image::extent(image));
        // SAFETY: the context is live, and the filling has that size.
        let from = unsafe { Owned::buffer(memory.context, flags, filling.bytes, filling.address as _) }?;
        let (from, to) = (from.handle, memory.handle);
        // SAFETY: the buffer is as large as the image, which the program has not seen yet.
        let code =
            unsafe { driver::clEnqueueCopyBufferToImage(queue, from, to, 0, &[0; 3], &sides, 0, null(), null_mut()) };
        // SAFETY: the queue is ours.
        check("clEnqueueCopyBufferToImage", code).and_then(|()| check("clFinish", unsafe { driver::clFinish(queue) }))
    });
}

/// What to migrate in place of a guarded sub-buffer. NVIDIA's driver crashes on that and on its parent, and a migration
/// is only a hint: the bytes move when they are needed.
pub fn decoy(handle: u64) -> Option<Owned> {
    let memory = Memory::live(handle)?;
    outer_of(&memory).filter(|outer| outer.is_parent).and_then(|_| Owned::scratch(memory.context, 4).ok())
}

/// Each part holds a reference to the program's buffer. Some drivers do not count those of real sub-buffers.
fn hide_references(call: &mut Call, handle: u64, place: *mut u32) {
    let Some(known) = disguise(handle).filter(|known| known.parent.is_none()) else { return };
    let Some(outer) = known.outer.as_ref().filter(|outer| outer.is_parent) else { return };
    let is_uncounted = ask!(answer, clGetMemObjectInfo(outer.buffer.handle, CL_MEM_REFERENCE_COUNT)) == Some(1u32);
    if call.forward() && is_uncounted {
        let parts = Arc::strong_count(outer) as u32 - 1;
        // SAFETY: the driver has just written the count there.
        unsafe { place.write_unaligned(place.read_unaligned().saturating_sub(parts).max(1)) };
    }
}

pub fn get_info(call: &mut Call) {
    let args::clGetMemObjectInfo { memobj: handle, param_name: question, param_value, .. } = call.args();
    let place = param_value as *mut u64;
    if guards::is_on() && question == CL_MEM_REFERENCE_COUNT && !place.is_null() {
        return hide_references(call, handle, place.cast());
    }
    let is_disguised = [CL_MEM_FLAGS, CL_MEM_HOST_PTR, CL_MEM_OFFSET, CL_MEM_ASSOCIATED_MEMOBJECT].contains(&question);
    if !is_on() || !is_disguised || place.is_null() {
        return;
    }
    let (Some(known), Some(memory)) = (disguise(handle), Memory::find(handle)) else { return };
    let real_parent = known.outer.as_ref().filter(|outer| outer.is_parent);
    if let Some(outer) = real_parent.filter(|_| question == CL_MEM_FLAGS && memory.parent.is_none()) {
        // Not every driver lists the flags that a sub-buffer inherits.
        call.replace(args::clGetMemObjectInfo::memobj, outer.buffer.handle);
    }
    if !call.forward() {
        return;
    }
    // SAFETY: the driver has just written eight bytes there.
    let answer = unsafe { place.read_unaligned() };
    let answer = match question {
        CL_MEM_FLAGS => shown_flags(handle, answer),
        _ if question == CL_MEM_HOST_PTR || memory.parent.is_none() => 0,
        CL_MEM_OFFSET if memory.image().is_none() => memory.offset,
        _ => known.parent.as_ref().map_or(answer, |parent| parent.handle),
    };
    // SAFETY: as above.
    unsafe { place.write_unaligned(answer) };
}
