//! CUDA arrays. An array has no address, so each one that is looked at gets a mirror: linear memory of ours, into which it
//! is copied before every look. Dumps and checks then treat the mirror like any buffer.

use super::copy_3d::{Copy3D, cuMemcpy3DAsync_v2};
use super::driver::{self, OwnCalls, ask, cuda_functions, current_context};
use super::in_flight;
use super::streams::Stream;
use crate::call::Call;
use crate::gaps;
use crate::observe::{Rectangle, coverage};
use crate::session::settings;
use crate::system::{Lock, PerProcess, peek};
use crate::track::allocations::{Allocation, Space};
use crate::track::names;
use gputap_format::element::{ElementType, Lanes, Number};
use gputap_format::index::Concern;
use gputap_format::journal::Name;
use gputap_specs::Kind;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

cuda_functions! {
    fn cuMemAlloc_v2(address: *mut u64, bytes: u64);
    fn cuMemFree_v2(address: u64);
    fn cuMipmappedArrayGetLevel(level: *mut u64, mipmap: u64, number: u32);
}

/// All mirrors together get at most this, and one part in [`SHARE`] of what the device has free.
const MOST_MIRRORED: u64 = 1 << 30;
const SHARE: u64 = 4;

/// `CUDA_ARRAY3D_DESCRIPTOR`.
#[repr(C)]
#[derive(Clone, Copy, bytemuck::AnyBitPattern)]
struct Descriptor {
    sides: [u64; 3],
    format: u32,
    channels: u32,
    flags: u32,
}

pub struct Array {
    handle: u64,
    pub name: Name,
    context: u64,
    descriptor: Descriptor,
    /// The handle of the mipmap that it is a level of, or else its own.
    owner: u64,
    mirror: OnceLock<Option<Arc<Allocation>>>,
}

/// A mipmap's handle leads to its first level.
static ARRAYS: PerProcess<Lock<HashMap<u64, Arc<Array>>>> = PerProcess::new();
static MIRRORED: AtomicU64 = AtomicU64::new(0);

/// A `CUarray_format` with its count of channels. Compressed and planar formats have no element.
pub fn element(format: u32, channels: u32) -> Option<ElementType> {
    use Number::*;
    let (number, lanes) = match format {
        0x01..=0x03 => ([U8, U16, U32][format as usize - 0x01], channels),
        0x08..=0x0a => ([I8, I16, I32][format as usize - 0x08], channels),
        0x10 => (F16, channels),
        0x20 => (F32, channels),
        // The normalised formats come in threes, with one, two and four channels.
        0xc0..=0xcb => ([U8, U16, I8, I16][(format as usize - 0xc0) / 3], 1 << ((format - 0xc0) % 3)),
        _ => return None,
    };
    Some(ElementType { number, lanes: Lanes::Packed(lanes as u8) })
}

/// Whether any setting looks at what arrays hold. Under the others they get no mirrors.
pub fn are_looked_at() -> bool {
    settings().lists_buffers() || coverage::is_on()
}

impl Array {
    pub fn of(handle: u64) -> Option<Arc<Self>> {
        ARRAYS.existing()?.lock().get(&handle).cloned()
    }

    /// Its width, height and depth in elements. Layers and a cube's faces count as depth.
    pub fn sides(&self) -> [u64; 3] {
        self.descriptor.sides.map(|side| side.max(1))
    }

    /// `None` if its bytes cannot be copied as plain rows.
    pub fn element(&self) -> Option<ElementType> {
        const MAY_LACK_MEMORY: u32 = 0x40 | 0x80;
        let Descriptor { format, channels, flags, .. } = self.descriptor;
        element(format, channels).filter(|_| flags & MAY_LACK_MEMORY == 0)
    }

    /// Allocates it on first use. `None` if there is no room, or no element.
    pub fn mirror(&self) -> Option<&Arc<Allocation>> {
        if self.mirror.get().is_none()
            && let Err(Some(spare)) = self.mirror.set(self.allocate())
        {
            // Another thread was first.
            self.free(&spare);
        }
        self.mirror.get()?.as_ref()
    }

    fn allocate(&self) -> Option<Arc<Allocation>> {
        let bytes = self.sides().into_iter().product::<u64>() * self.element()?.size() as u64;
        let _own = OwnCalls::enter(self.context);
        // SAFETY: the pointers are places for the answers.
        let free = ask(|free| unsafe { driver::cuMemGetInfo_v2(free, &mut 0) })?;
        let with_it = |mirrored| Some(mirrored + bytes).filter(|&total| total <= MOST_MIRRORED.min(free / SHARE));
        MIRRORED.fetch_update(Relaxed, Relaxed, with_it).ok()?;
        // SAFETY: the pointer is a place for the answer.
        let Some(address) = ask(|address| unsafe { cuMemAlloc_v2(address, bytes) }) else {
            MIRRORED.fetch_sub(bytes, Relaxed);
            return None;
        };
        Some(Allocation::new(self.name, address, bytes, Space::Device, self.context).into())
    }

    fn free(&self, mirror: &Arc<Allocation>) {
        let _leaving = in_flight::before_taking(std::slice::from_ref(mirror));
        retire(mirror);
        let _own = OwnCalls::enter(self.context);
        // SAFETY: the memory is ours, and nothing of ours reads it any more.
        unsafe { cuMemFree_v2(mirror.base) };
    }

    /// The mirror's addresses from the first byte of a copy to its last. `origin` and `region` have bytes, rows and slices.
    pub fn span(&self, origin: [u64; 3], region: [u64; 3]) -> Option<Range<u64>> {
        let (mirror, [_, height, depth]) = (self.mirror()?, self.sides());
        let slice_pitch = mirror.size / depth;
        let span = Rectangle { origin, region, row_pitch: slice_pitch / height, slice_pitch }.span()?;
        Some(mirror.base + span.start.min(mirror.size)..mirror.base + span.end.min(mirror.size))
    }

    /// Has the stream bring the mirror up to date.
    pub fn refresh(&self, stream: &Stream) {
        let (Some(mirror), [_, height, depth]) = (self.mirror(), self.sides()) else { return };
        let copy = Copy3D::out_of_array(self.handle, mirror.base, [mirror.size / (height * depth), height, depth]);
        // SAFETY: the launch's hold keeps both the array and its mirror, which has room for all of it.
        if let Err(reason) = driver::checked(unsafe { cuMemcpy3DAsync_v2(&copy, stream.handle) }, "a copy") {
            gaps::report(Concern::MEMORY, gaps::NO_REMEDY, || format!("{} cannot be read: {reason}", self.name));
        }
    }
}

/// `cuArrayCreate`, `cuArray3DCreate` and `cuMipmappedArrayCreate`.
pub fn create(call: &mut Call) {
    let Some(owner) = call.forward().then(|| peek::<u64>(call.first())).flatten() else { return };
    let descriptor = match call.row().base {
        "cuArrayCreate_v2" => peek(call.arg("pAllocateArray")).map(|[width, height, types]: [u64; 3]| Descriptor {
            sides: [width, height, 0],
            format: types as u32,
            channels: (types >> 32) as u32,
            flags: 0,
        }),
        _ => call.any_named(&["pAllocateArray", "pMipmappedArrayDesc"]).and_then(peek),
    };
    let handle = match call.row().base {
        // SAFETY: the driver has just made the mipmap, and the pointer is a place for the answer.
        "cuMipmappedArrayCreate" => ask(|level| unsafe { cuMipmappedArrayGetLevel(level, owner, 0) }),
        _ => Some(owner),
    };
    let Some((handle, descriptor)) = handle.zip(descriptor) else { return };
    let (name, context) = (names::name(Kind::Array, owner), current_context());
    let array = Arc::new(Array { handle, name, context, descriptor, owner, mirror: OnceLock::new() });
    ARRAYS.lock().extend([(owner, array.clone()), (handle, array)]);
}

/// `cuMipmappedArrayGetLevel`. Each level has half the sides of the one before, but as many layers.
pub fn get_level(call: &mut Call) {
    const HAS_LAYERS: u32 = 0x01 | 0x04;
    let first = call.forward().then(|| Array::of(call.arg("hMipmappedArray"))).flatten();
    let Some((first, handle)) = first.zip(peek(call.first())) else { return };
    let mut descriptor = first.descriptor;
    let halved = if descriptor.flags & HAS_LAYERS == 0 { 3 } else { 2 };
    descriptor.sides[..halved].iter_mut().for_each(|side| *side >>= call.arg("level") as u32);
    let name = names::name(Kind::Array, handle);
    let level = || Array { handle, name, descriptor, mirror: OnceLock::new(), ..*first }.into();
    ARRAYS.lock().entry(handle).or_insert_with(level);
}

/// `cuArrayDestroy` and `cuMipmappedArrayDestroy`.
pub fn destroy(call: &mut Call) {
    for (array, mirror) in forget(|array| array.owner == call.first()) {
        array.free(&mirror);
    }
}

/// The context is gone, and has taken the mirrors with it.
pub fn forget_all_of(context: u64) {
    forget(|array| array.context == context).iter().for_each(|(_, mirror)| retire(mirror));
}

/// Returns those of the arrays that have a mirror.
fn forget(is_going: impl Fn(&Array) -> bool) -> Vec<(Arc<Array>, Arc<Allocation>)> {
    let mut arrays = ARRAYS.lock();
    let going = arrays.extract_if(|_, array| is_going(array)).filter(|(handle, array)| *handle == array.handle);
    going.filter_map(|(_, array)| Some((array.clone(), array.mirror.get()?.clone()?))).collect()
}

fn retire(mirror: &Allocation) {
    mirror.end_life();
    MIRRORED.fetch_sub(mirror.size, Relaxed);
}
