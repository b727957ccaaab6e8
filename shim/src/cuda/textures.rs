//! Texture and surface objects, and the memory behind those that a launch is given.
//!
//! Their handles are small numbers. So a word of the parameters is taken for one only if it equals a live handle, and is not
//! declared as anything but the `unsigned long long` that both are.

use super::arrays::{self, Array};
use super::driver::current_context;
use super::invocation::Invocation;
use super::streams::Stream;
use super::targets::{self, Found, Target, Via};
use super::unread::{Obstacle, Unread};
use super::{access, functions::Param};
use crate::call::Call;
use crate::frameworks::{Known, torch};
use crate::system::{Lock, PerProcess, peek};
use crate::track::allocations;
use gputap_format::element::ElementType;
use gputap_format::index::{Buffer, Layout, TypeSource};
use std::collections::HashMap;

#[derive(Clone, Copy)]
struct Object {
    /// Kernels can write through a surface.
    is_surface: bool,
    resource: Resource,
}

#[derive(Clone, Copy)]
enum Resource {
    Array(u64),
    /// Each row but the last is `pitch` bytes long.
    Linear {
        address: u64,
        element: Option<ElementType>,
        row: u64,
        height: u64,
        pitch: u64,
    },
}

/// By context and handle.
static OBJECTS: PerProcess<Lock<HashMap<(u64, u64), Object>>> = PerProcess::new();

impl Resource {
    /// From the first words of a `CUDA_RESOURCE_DESC`.
    fn of([kind, handle, types, width, height, pitch]: [u64; 6]) -> Self {
        const LINEAR: u32 = 2;
        const PITCHED: u32 = 3;
        let element = arrays::element(types as u32, (types >> 32) as u32);
        match kind as u32 {
            LINEAR => Self::Linear { address: handle, element, row: width, height: 1, pitch: width },
            PITCHED => {
                let row = element.map_or(pitch, |element| width * element.size() as u64);
                Self::Linear { address: handle, element, row, height: height.max(1), pitch }
            }
            _ => Self::Array(handle),
        }
    }
}

/// `cuTexObjectCreate` and `cuSurfObjectCreate`.
pub fn create(call: &mut Call) {
    if call.forward()
        && let Some((handle, description)) = peek(call.first()).zip(peek(call.arg("pResDesc")))
    {
        let object =
            Object { is_surface: call.row().base == "cuSurfObjectCreate", resource: Resource::of(description) };
        let key = (current_context(), handle);
        OBJECTS.lock().insert(key, object);
    }
}

pub fn destroy(call: &mut Call) {
    let key = (current_context(), call.first());
    OBJECTS.lock().remove(&key);
}

pub fn forget_all_of(context: u64) {
    OBJECTS.lock().retain(|key, _| key.0 != context);
}

fn may_hold_handles(param: &Param, known: &Known) -> bool {
    let is_plain = |text: &str| text.ends_with('*') || ["long", "unsigned long", "long long", "double"].contains(&text);
    // A framework's operators take no textures, and their structs are full of small numbers.
    known.operator().is_none() && !param.declared.as_ref().is_some_and(|declared| is_plain(&declared.text))
}

/// The memory behind each object among the parameters. It is not claimed yet.
pub fn find(invocation: &Invocation, stream: &Stream, known: &Known) -> Found {
    let mut found = Found::default();
    let Some(objects) = OBJECTS.existing().filter(|objects| arrays::are_looked_at() && !objects.lock().is_empty())
    else {
        return found;
    };
    for (arg, (param, bytes)) in (0..).zip(invocation.args()).filter(|(_, it)| may_hold_handles(it.0, known)) {
        let (first, words) = param.aligned_words(bytes);
        for (offset, word) in (first as u32..).step_by(8).zip(words) {
            let key = (stream.context.handle, u64::from_ne_bytes(*word));
            let Some(object) = objects.lock().get(&key).copied() else { continue };
            found.has_objects = true;
            let arg_offset = (bytes.len() != 8).then_some(offset);
            let buffer = Buffer { arg, arg_offset, read_only: !object.is_surface, ..Buffer::default() };
            match target(object.resource, buffer.clone(), stream) {
                Ok(target) => found.targets.push(target),
                Err((memory, obstacle)) => found.unread.push(Unread { buffer: Buffer { memory, ..buffer }, obstacle }),
            }
        }
    }
    found
}

/// Fails with the name of the memory, and why it cannot be read.
fn target(resource: Resource, mut buffer: Buffer, stream: &Stream) -> Result<Target, (String, Obstacle)> {
    let (address, allocation, via) = match resource {
        Resource::Array(handle) => {
            let array = Array::of(handle).ok_or(("an array".into(), Obstacle::UnknownArray))?;
            let element = array.element().ok_or((array.name.to_string(), Obstacle::OpaqueArray))?;
            let mirror = array.mirror().ok_or((array.name.to_string(), Obstacle::NoMirror))?.clone();
            let [width, height, depth] = array.sides();
            (buffer.bytes, buffer.element) = (mirror.size, Some(element));
            (buffer.width, buffer.height) = (width, height * depth);
            buffer.layout = (depth > 1).then(|| Layout::new(&[depth, height, width], &[]));
            (mirror.base, mirror, Via::Array(array))
        }
        Resource::Linear { address, element, row, height, pitch } => {
            let allocation = allocations::at(address).ok_or(("unknown memory".into(), Obstacle::Nothing))?;
            let (size, room) = (element.map_or(1, |element| element.size() as u64), allocation.end() - address);
            (buffer.bytes, buffer.element) = (((height - 1) * pitch + row).min(room), element);
            (buffer.address, buffer.offset) = (Some(address), address - allocation.base);
            buffer.layout = (height > 1).then(|| Layout::new(&[height, row / size], &[pitch / size, 1]));
            (address, allocation, Via::Texture)
        }
    };
    let block = torch::block_at(address);
    buffer.type_source = buffer.element.map(|_| TypeSource::ImageFormat);
    buffer.last_write = targets::life(&allocation, block.as_deref()).last_write();
    let is_within_reach = access::is_within_reach(&allocation, stream);
    Ok(Target { block, via, is_within_reach, ..Target::new(address, buffer, allocation) })
}
