//! Makes buffers for the `bounds` and `uninit` checks, and keeps the program from seeing the difference.
//!
//! Guards and poison arrive with the buffer, through `CL_MEM_COPY_HOST_PTR`, so they need no queue and no wait. A guarded
//! buffer is a sub-buffer in the middle of a larger one, and the program's own sub-buffers are further parts of that.

use super::devices;
use super::driver::{self, Owned, ask};
use super::memory::Memory;
use super::table::{Table, is_live};
use crate::call::Call;
use crate::observe::guards::{self, Guards};
use crate::observe::poison;
use crate::session::session;
use crate::system::{peek, peek_bytes};
use crate::track::names;
use gputap_format::journal::Name;
use gputap_specs::Kind;
use opencl_sys::*;
use std::sync::Arc;

const GUARD: u64 = guards::SIZE as u64;

/// The larger buffer.
pub struct Outer {
    pub buffer: Owned,
    pub guards: Arc<Guards>,
    pub flags: u64,
}

/// How a memory object differs from what the program asked for.
struct Disguise {
    name: Name,
    added_flags: u64,
    outer: Option<Arc<Outer>>,
    /// For a part of a guarded buffer: that buffer, which has to outlive it as a real parent would.
    parent: Option<Owned>,
}

static DISGUISES: Table<Disguise> = Table::new();

fn disguise(handle: u64) -> Option<Arc<Disguise>> {
    DISGUISES.get(handle).filter(|known| names::find(Kind::Mem, handle).is_some_and(|now| now.name() == known.name))
}

fn put_on(call: &Call, added_flags: u64, outer: Option<Arc<Outer>>, parent: Option<Owned>) {
    DISGUISES.insert(call.value, Disguise { name: names::name(Kind::Mem, call.value), added_flags, outer, parent });
}

pub fn outer_of(memory: &Memory) -> Option<Arc<Outer>> {
    disguise(memory.handle)?.outer.clone()
}

/// The program has dropped its last reference. Parts of the buffer still lead to it, so its disguise stays.
pub fn forget(memory: &Memory) {
    let Some(known) = DISGUISES.get(memory.handle).filter(|known| known.name == memory.name) else { return };
    if known.outer.is_some() {
        let Disguise { name, added_flags, .. } = *known;
        DISGUISES.insert(memory.handle, Disguise { name, added_flags, outer: None, parent: None });
    }
}

/// Forwards a call that makes a memory object.
pub fn create(call: &mut Call) -> bool {
    let made = match call.row().name {
        _ if !guards::is_on() && !poison::is_on() => None,
        "clCreateBuffer" => buffer(call, 1),
        "clCreateBufferWithProperties" if call.word(1) == 0 => buffer(call, 2),
        "clCreateSubBuffer" => part(call),
        _ => None,
    };
    made.unwrap_or_else(|| {
        call.restore();
        call.forward()
    })
}

/// `slot` is that of the flags. `None` leaves the call to the driver, which then also finds what is wrong with it.
fn buffer(call: &mut Call, slot: usize) -> Option<bool> {
    let (context, flags, bytes, host) = (call.word(0), call.word(slot), call.word(slot + 1), call.word(slot + 2));
    let copies = flags & CL_MEM_COPY_HOST_PTR != 0;
    if flags & CL_MEM_USE_HOST_PTR != 0 || copies != (host != 0) || !is_live(Kind::Context, context) || bytes == 0 {
        return None;
    }
    let limit = |&device: &u64| ask!(answer, clGetDeviceInfo(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE));
    let largest: u64 = devices::of_context(context).iter().filter_map(limit).min()?;
    let guarded = guards::is_on() && guards::outer_size(bytes)? <= largest;
    if bytes > largest || (!guarded && (copies || !poison::is_on())) {
        return None;
    }
    let margin = if guarded { GUARD } else { 0 };
    let mut content = Content::new((bytes + 2 * margin) as usize)?;
    let (front, rest) = content.bytes().split_at_mut(margin as usize);
    let (middle, back) = rest.split_at_mut(bytes as usize);
    if copies {
        // One system call moves at most 2 GiB.
        (0..)
            .zip(middle.chunks_mut(1 << 30))
            .all(|(index, chunk)| peek_bytes(host + (index << 30), chunk))
            .then_some(())?;
    } else if poison::is_on() {
        middle.as_chunks_mut().0.fill(poison::WORD.to_ne_bytes());
    }
    let (added_flags, flags) = (CL_MEM_COPY_HOST_PTR & !flags, flags | CL_MEM_COPY_HOST_PTR);
    // No flags at all mean read and write, and drivers say so when they are asked.
    let flags = if flags == added_flags { flags | CL_MEM_READ_WRITE } else { flags };
    if !guarded {
        call.replace(slot, flags);
        call.replace(slot + 2, content.address as u64);
        call.forward().then(|| put_on(call, added_flags, None, None))?;
        return Some(true);
    }
    let guards = Guards::new(bytes);
    front.fill(guards.fill());
    back.fill(guards.fill());
    // SAFETY: the context is live, and the content has that size.
    let create = |code| unsafe { driver::clCreateBuffer(context, flags, bytes + 2 * GUARD, content.address, code) };
    let buffer = Owned::create("clCreateBuffer", driver::clReleaseMemObject, create).ok()?;
    let mut code = CL_INVALID_OPERATION;
    // SAFETY: the buffer is ours.
    let inner = unsafe {
        driver::clCreateSubBuffer(buffer.handle, 0, CL_BUFFER_CREATE_TYPE_REGION, &[GUARD, bytes], &mut code)
    };
    (code == 0).then(|| call.answer_with(inner))?;
    put_on(call, added_flags, Some(Arc::new(Outer { buffer, guards, flags })), None);
    Some(true)
}

fn part(call: &mut Call) -> Option<bool> {
    let whole = Memory::live(call.word(0)).filter(|whole| whole.parent.is_none())?;
    let known = disguise(whole.handle)?;
    let region;
    if let Some(outer) = &known.outer {
        let [origin, size]: [u64; 2] = peek(call.word(3))?;
        // A region that ends outside the buffer has to end outside the guard too.
        let excess = if origin.saturating_add(size) > whole.size && size > 0 { GUARD } else { 0 };
        region = [origin.saturating_add(GUARD), size.saturating_add(excess)];
        call.replace(0, outer.buffer.handle);
        call.replace(3, region.as_ptr() as u64);
    }
    if call.forward() {
        // SAFETY: the buffer is live.
        let retain = || unsafe { Owned::retain(whole.handle, driver::clRetainMemObject, driver::clReleaseMemObject) };
        put_on(call, known.added_flags, known.outer.clone(), known.outer.is_some().then(retain));
    }
    Some(call.code == 0)
}

pub fn get_info(call: &mut Call) {
    if !guards::is_on() && !poison::is_on() {
        return;
    }
    let (question, place) = (call.u32(1), call.pointer::<u64>(3));
    let Some(known) = disguise(call.word(0)) else { return };
    let Some(memory) = Memory::find(call.word(0)) else { return };
    if !call.forward()
        || place.is_null()
        || ![CL_MEM_FLAGS, CL_MEM_OFFSET, CL_MEM_ASSOCIATED_MEMOBJECT].contains(&question)
    {
        return;
    }
    // SAFETY: the driver has just written eight bytes there.
    let answer = unsafe { place.read_unaligned() };
    let answer = match (question, &known.parent) {
        (CL_MEM_FLAGS, _) => answer & !known.added_flags,
        (CL_MEM_OFFSET, _) => memory.offset,
        (_, Some(parent)) => parent.handle,
        _ if memory.parent.is_none() => 0,
        _ => answer,
    };
    // SAFETY: as above.
    unsafe { place.write_unaligned(answer) };
}

/// What a new buffer starts with. Pages that are left zero cost nothing.
struct Content {
    address: *mut u8,
    layout: std::alloc::Layout,
}

impl Content {
    fn new(bytes: usize) -> Option<Self> {
        let layout = std::alloc::Layout::array::<u8>(bytes).ok()?;
        // SAFETY: the size is not zero.
        let address = unsafe { std::alloc::alloc_zeroed(layout) };
        if address.is_null() {
            session().gap("fresh", || "a buffer got no guards or poison, for lack of host memory".into());
            return None;
        }
        Some(Self { address, layout })
    }

    fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: they are initialised and ours.
        unsafe { std::slice::from_raw_parts_mut(self.address, self.layout.size()) }
    }
}

impl Drop for Content {
    fn drop(&mut self) {
        // SAFETY: it was allocated with this layout.
        unsafe { std::alloc::dealloc(self.address, self.layout) };
    }
}
