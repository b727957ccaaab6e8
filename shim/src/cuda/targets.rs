//! Finds the memory that a launch's parameters point to, how far each buffer goes, and its type.

use super::arrays::Array;
use super::functions::Param;
use super::in_flight::{Finder, Hold};
use super::invocation::Invocation;
use super::probe::Region;
use super::signature::Declared;
use super::streams::Stream;
use super::unread::{Obstacle, Unread};
use super::{access, mappings, memory, tensor_maps, textures};
use crate::frameworks::pools::{self, Owner};
use crate::frameworks::tensor::{Meaning, Name, Pointer, Tensor};
use crate::frameworks::torch::{self, Block};
use crate::frameworks::{Known, Pointee};
use crate::observe::shape;
use crate::session::settings;
use crate::track::allocations::{self, Allocation, Space};
use crate::track::ledger::{self, Life};
use crate::track::names;
use gputap_format::element::{ElementType, Number};
use gputap_format::index::{self, Buffer, TypeSource};
use gputap_ledger::{Access, Memory, Past, Role};
use std::sync::Arc;

#[derive(Clone)]
pub struct Target {
    pub address: u64,
    /// Its names, shape and moment are still open: most launches never need them.
    pub buffer: Buffer,
    pub allocation: Arc<Allocation>,
    pub block: Option<Arc<Block>>,
    /// The framework's tensor that it starts in, and its name.
    pub tensor: Option<(Tensor, Option<Name>)>,
    /// `buffer.bytes` is only a bound, which what was written there can narrow.
    pub is_open_ended: bool,
    /// Our own kernel may read it.
    pub is_within_reach: bool,
    /// It was last written as another type.
    pub is_retyped: bool,
    pub via: Via,
}

/// How the kernel gets at a target.
#[derive(Clone)]
pub enum Via {
    Pointer,
    /// A texture of linear memory.
    Texture,
    /// A texture or surface of this array. The target is its mirror.
    Array(Arc<Array>),
}

impl Target {
    /// Memory of a known extent that is no framework's.
    pub fn new(address: u64, buffer: Buffer, allocation: Arc<Allocation>) -> Self {
        let (block, tensor, is_open_ended, is_retyped) = Default::default();
        let via = Via::Pointer;
        Self { address, buffer, allocation, block, tensor, is_open_ended, is_within_reach: true, is_retyped, via }
    }

    pub fn is_behind_object(&self) -> bool {
        !matches!(self.via, Via::Pointer)
    }

    /// An `int` and its padding can look like a handle.
    pub fn may_be_mere_number(&self) -> bool {
        self.is_behind_object() && self.buffer.arg_offset.is_some()
    }

    pub fn access(&self) -> Access {
        let (Buffer { bytes, element, .. }, read_only) = (&self.buffer, self.buffer.best_role() == index::Role::Read);
        let (memory, role) =
            (life(&self.allocation, self.block.as_deref()).0, if read_only { Role::Read } else { Role::Written });
        Access {
            memory,
            bytes: self.address..self.address + bytes,
            role,
            number: element.map(|element| element.number),
        }
    }

    /// The same by its addresses, as the chains know it.
    pub fn followed(&self) -> Access {
        Access { memory: Memory::ADDRESSES, ..self.access() }
    }

    /// `None` if our kernel may not read it.
    pub fn region(&self) -> Option<Region> {
        self.is_within_reach.then(|| Region::new(self.address, self.buffer.bytes, self.buffer.element))
    }

    pub fn named_buffer(&self) -> Buffer {
        let mut buffer = Buffer { label: names::label(self.allocation.name), ..self.buffer.clone() };
        if buffer.memory.is_empty() {
            buffer.memory = self.allocation.name.to_string();
        }
        if let Some((_, name)) = &self.tensor {
            buffer.tensor = name.as_ref().map(Name::to_string);
            buffer.layout = self.whole_tensor().and_then(Tensor::layout);
        }
        buffer
    }

    /// Its tensor, if it is all of that and no rule has given it another type or shape.
    pub fn whole_tensor(&self) -> Option<&Tensor> {
        let ((tensor, _), buffer) = (self.tensor.as_ref()?, &self.buffer);
        let is_whole = (tensor.address, tensor.bytes, tensor.element) == (self.address, buffer.bytes, buffer.element);
        (is_whole && buffer.width == 0).then_some(tensor)
    }
}

/// A word of the parameters that may be an address.
pub struct Word<'a> {
    pub arg: u32,
    pub offset: usize,
    pub value: u64,
    pub param: &'a Param,
    /// The parameter from this word on.
    rest: &'a [u8],
}

impl<'a> Word<'a> {
    fn of(invocation: &'a Invocation, Pointer { arg, offset, value, .. }: Pointer) -> Option<Self> {
        let param = invocation.function.params.as_ref()?.get(arg as usize)?;
        let rest = invocation.bytes.as_ref()?.get(param.place.start + offset..param.place.end)?;
        Some(Self { arg, offset, value, param, rest })
    }

    /// What the kernel declares it as, if it is a whole parameter.
    fn declared(&self) -> Option<&Declared> {
        self.param.declared.as_ref().filter(|_| self.param.place.len() == 8)
    }

    /// What the parameter alone says of its buffer.
    fn buffer(&self) -> Buffer {
        Buffer {
            arg: self.arg,
            arg_offset: (self.param.place.len() != 8).then_some(self.offset as u32),
            address: Some(self.value),
            read_only: self.declared().is_some_and(|declared| declared.is_const),
            ..Buffer::default()
        }
    }
}

/// The aligned words of the parameters whose values lie where a process can have memory.
pub fn pointers(invocation: &Invocation) -> Vec<Pointer> {
    // Room for every word: a table of tensors has hundreds, and growing costs more than the search.
    let mut pointers = Vec::with_capacity(invocation.bytes.as_ref().map_or(0, |bytes| bytes.len() / 8));
    for (arg, (param, bytes)) in (0..).zip(invocation.args()) {
        if bytes.len() < 8 || param.declared.as_ref().is_some_and(|declared| declared.is_float) {
            continue;
        }
        let (first, words) = param.aligned_words(bytes);
        for (at, word) in words.iter().enumerate() {
            if let value @ 0x1_0000..0x200_0000_0000_0000 = u64::from_ne_bytes(*word) {
                let next = words.get(at + 1).map_or(0, |next| u64::from_ne_bytes(*next));
                pointers.push(Pointer { arg, offset: first + 8 * at, value, is_whole: bytes.len() == 8, next });
            }
        }
    }
    pointers
}

/// The same, each with its parameter.
pub fn words(invocation: &Invocation) -> impl Iterator<Item = Word<'_>> {
    pointers(invocation).into_iter().filter_map(|pointer| Word::of(invocation, pointer))
}

/// All that a launch's parameters point to.
#[derive(Default)]
pub struct Found {
    pub targets: Vec<Target>,
    pub unread: Vec<Unread>,
    /// Keeps the targets from being freed under our reads.
    pub hold: Option<Hold>,
    /// A parameter holds the handle of a texture or surface.
    pub has_objects: bool,
}

pub fn find(invocation: &Invocation, stream: &Arc<Stream>, known: &Known) -> Found {
    // This may allocate, which is too slow for the time in which frees wait for us.
    let behind_objects = textures::find(invocation, stream, known);
    let has_objects = behind_objects.has_objects;
    let (hold, found) = Hold::finding(stream, |finder| {
        let mut found = Found { targets: Vec::with_capacity(known.pointees.len().min(128)), ..Found::default() };
        for pointee in &known.pointees {
            let Some(word) = Word::of(invocation, pointee.pointer) else { continue };
            match target(&word, pointee, invocation, stream) {
                Ok(target) => found.targets.push(target),
                Err(Some(obstacle)) => found.unread.push(unread(&word, obstacle)),
                Err(None) => {}
            }
        }
        found.targets.extend(behind_objects.targets);
        found.unread.extend(behind_objects.unread);
        narrow(&mut found.targets, invocation);
        found.claim(finder);
        found
    });
    Found { hold: Some(hold), has_objects, ..found }
}

impl Found {
    fn claim(&mut self, finder: &mut Finder) {
        self.targets.retain_mut(|target| {
            let bytes = finder.claim(&target.allocation, target.address..target.address + target.buffer.bytes);
            if (bytes == 0 && target.buffer.bytes > 0) || (target.is_behind_object() && !target.allocation.is_live()) {
                self.unread.push(Unread { buffer: target.named_buffer(), obstacle: Obstacle::Leaving });
                return false;
            }
            target.buffer.bytes = bytes;
            true
        });
    }
}

/// Ends each open-ended target at the next one, and applies the user's rules.
fn narrow(targets: &mut [Target], invocation: &Invocation) {
    let has_open_ends = targets.iter().any(|target| target.is_open_ended);
    let mut starts: Vec<_> = targets.iter().take_while(|_| has_open_ends).map(|target| target.address).collect();
    starts.sort_unstable();
    for target in targets {
        if let Some(next) = starts.get(starts.partition_point(|&start| start <= target.address))
            && target.is_open_ended
        {
            target.buffer.bytes = target.buffer.bytes.min(next - target.address);
        }
        shape::apply_rule(&mut target.buffer, invocation.function.kernel, None);
        target.is_open_ended &= target.buffer.inexact;
    }
}

fn unread(word: &Word, obstacle: Obstacle) -> Unread {
    let mut buffer = Buffer { memory: "unknown memory".into(), ..word.buffer() };
    if let Some(allocation) = allocations::at(word.value) {
        (buffer.memory, buffer.offset) = (allocation.name.to_string(), word.value - allocation.base);
    }
    Unread { buffer, obstacle }
}

/// Fails without an obstacle for a word that nothing shows to be a pointer.
fn target(
    word: &Word,
    pointee: &Pointee,
    invocation: &Invocation,
    stream: &Stream,
) -> Result<Target, Option<Obstacle>> {
    let (address, declared) = (word.value, word.declared());
    let is_pointer = declared.is_some_and(|declared| declared.is_pointer);
    let block = pointee.block.clone();
    let (tensor, role) = match &pointee.meaning {
        Meaning::Tensor { tensor, role, name } => (Some((tensor.clone(), name.clone())), *role),
        Meaning::Scratch if settings().capture.is_none() => return Err(Some(Obstacle::Scratch)),
        _ => (None, index::Role::Unknown),
    };
    let framed = tensor.as_ref().map(|(tensor, _)| tensor);
    let of_block = block.as_ref().map(|block| &block.allocation).filter(|it| address < it.end() && it.is_live());
    let allocation = match of_block.cloned().or_else(|| allocations::at(address)) {
        Some(allocation) => allocation,
        None if !is_pointer => return Err(None),
        None => match Obstacle::at_stray(address, stream) {
            Obstacle::Unseen => memory::ask_about(address, stream).ok_or(Obstacle::Unseen)?,
            obstacle => return Err(Some(obstacle)),
        },
    };
    if mappings::is_multicast(&allocation) {
        return Err(Some(Obstacle::Multicast));
    }
    let is_within_reach = access::is_within_reach(&allocation, stream);
    // Other memory can still be copied by the driver, through the context that owns it.
    if !is_within_reach && allocation.space == Space::Mapped {
        return Err(Some(Obstacle::NoAccess));
    }
    let map = framed.is_none_or(Tensor::is_raw).then(|| tensor_maps::find(word.rest)).flatten();
    let owner = if block.is_some() { Owner::Torch } else { pools::owner_at_launch(&allocation) };
    let (wanted, inexact, is_open_ended) = match (&block, map, owner) {
        _ if framed.is_some() => (framed.map_or(0, |tensor| tensor.end() - address), false, false),
        (Some(block), ..) => (block.base + block.bytes - address, block.tensor.is_none(), false),
        (None, Some(map), Owner::Framework) => (map.bytes, false, false),
        (None, None, Owner::Framework) => {
            (pools::reach(invocation.shape.threads().into_iter().fold(1, u64::saturating_mul)), true, true)
        }
        // Structures carry stale pointers in their unused fields.
        (None, _, Owner::Torch) => return Err(is_pointer.then_some(Obstacle::NoTensor)),
        _ => (u64::MAX, false, false),
    };
    let bytes = mappings::end_of_range(&allocation, address.saturating_add(wanted), stream.context.device) - address;
    // CuPy gives cuSOLVER an array of floats to work in, which keeps its pivots there.
    let indices = declared
        .and_then(|it| it.element)
        .filter(|it| block.is_none() && matches!(it.number, Number::I32 | Number::I64));
    let typed = match framed.and_then(|tensor| tensor.element) {
        Some(element) if element.number.is_float() && indices.is_some() => indices.zip(Some(TypeSource::Signature)),
        // Programs keep anything in bytes.
        Some(element) if element != Number::U8.into() => Some((element, TypeSource::Framework)),
        bytes => choose_type(
            map.and_then(|map| map.number).map(ElementType::from),
            declared.and_then(|declared| declared.element),
            bytes.or_else(|| block.as_ref()?.tensor?.element),
        ),
    };
    // In a struct's unused field, half of a stale pointer can be overwritten and still lead into a tensor.
    let is_askew = |(element, _): (ElementType, _)| !address.is_multiple_of(element.number.size() as u64);
    if !is_pointer && block.is_some() && typed.is_some_and(is_askew) {
        return Err(None);
    }
    let buffer = Buffer {
        offset: address - allocation.base,
        bytes,
        inexact,
        role,
        element: typed.map(|typed| typed.0),
        type_source: typed.map(|typed| typed.1),
        ..word.buffer()
    };
    let mut target =
        Target { block, tensor, is_open_ended, is_within_reach, ..Target::new(address, buffer, allocation) };
    if settings().needs_last_writes() {
        // A kernel may write below its pointer, so any write to the memory counts.
        target.buffer.last_write = life(&target.allocation, target.block.as_deref()).last_write();
        target.is_retyped = target.block.is_none() && ledger::read().writes.past(&target.access()) == Past::New;
    }
    Ok(target)
}

/// Kernels that only move data declare it as integers of a handy size, so there the tensor's own type is better.
fn choose_type(
    mapped: Option<ElementType>,
    declared: Option<ElementType>,
    tensor: Option<ElementType>,
) -> Option<(ElementType, TypeSource)> {
    let is_telling = |element: &ElementType| {
        tensor.is_none_or(|tensor| element.number.is_float() && element.number != tensor.number)
    };
    let mapped = mapped.filter(|mapped| mapped.number.is_float() || tensor.is_none());
    (mapped.map(|element| (element, TypeSource::TensorMap)))
        .or(declared.filter(is_telling).map(|element| (element, TypeSource::Signature)))
        .or(tensor.map(|element| (element, TypeSource::Framework)))
}

/// Each of PyTorch's blocks has a life of its own.
pub fn life<'a>(allocation: &'a Allocation, block: Option<&'a Block>) -> &'a Life {
    block.map_or(&allocation.life, |block| &block.life)
}

/// A write of `bytes` from `address` on, if that is in memory that we know.
pub fn written(address: u64, bytes: u64) -> Option<Access> {
    let (allocation, block) = (allocations::at(address)?, torch::block_at(address));
    Some(Access::written(life(&allocation, block.as_deref()).0, address..address.saturating_add(bytes)))
}

/// A copy or fill writes all of these bytes, which shows how far an array in a framework's pool goes.
pub fn note_copy(address: u64, bytes: u64, stream: &Stream) {
    let is_pooled = || allocations::at(address).is_some_and(|allocation| pools::owner(&allocation) == Owner::Framework);
    if bytes > 0 && is_pooled() && torch::block_at(address).is_none() {
        pools::copied(address, bytes, stream.name);
    }
}
