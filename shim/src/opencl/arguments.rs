//! A launch's arguments, and the memory that they lead to.

use super::driver::ask;
use super::image;
use super::indirect;
use super::kernel::{Kernel, Value};
use super::layouts::Pointee;
use super::memory::{Form, Memory, Region};
use super::signature::{self, Parameter, Signature};
use super::table::is_live;
use crate::launch::Plan;
use crate::observe::shape;
use crate::track::{allocations, names};
use gputap_format::index::{Arg, ArgValue, Buffer, LastWrite, TypeSource};
use gputap_ledger::{Access, Role};
use gputap_specs::Kind;
use opencl_sys::*;
use std::sync::Arc;

/// Stands for the name of memory that is no argument.
const DECLARED: &str = "clSetKernelExecInfo";

pub struct Arguments {
    pub args: Vec<Arg>,
    pub operands: Vec<Operand>,
    /// Memory arguments that cannot be read, each with its `skipped`.
    pub unreadable: Vec<Buffer>,
    pub signature: Signature,
}

/// Memory that a launch has as an argument.
#[derive(Clone)]
pub struct Operand {
    /// All that the kernel can reach from the argument on. A type rule may end `buffer` earlier.
    pub region: Region,
    pub buffer: Buffer,
    pub arg_name: Option<String>,
    /// If its type is not known, it may be `half`.
    pub may_hold_halves: bool,
    /// Nothing in the kernel's code keeps it from writing. Most drivers let it, whatever the memory's flags say.
    pub is_writable: bool,
}

impl Operand {
    pub fn access(&self) -> Access {
        let role = if self.buffer.read_only { Role::Read } else { Role::Written };
        Access { role, number: self.buffer.element.map(|element| element.number), ..self.region.access() }
    }
}

impl Arguments {
    /// The kernel must be live. `work_items` gives a buffer its shape.
    pub fn of(kernel: &Kernel, device: u64, work_items: &[u64], plan: Plan) -> Self {
        let signature = signature::of(kernel, device);
        let mut all = Self { args: vec![], operands: vec![], unreadable: vec![], signature: signature.clone() };
        for (index, value) in kernel.values.iter().enumerate() {
            let parameter = signature.get(index);
            let value = all.resolve(index as u32, value, parameter);
            let name = parameter.map(|parameter| parameter.name.clone()).filter(|name| !name.is_empty());
            all.args.push(Arg { name, type_name: parameter.map(|parameter| parameter.type_name.clone()), value });
        }
        all.add_declared(kernel);
        all.drop_padding(kernel);
        let operands = all.operands.iter().map(|operand| (&*operand.region.memory, operand.buffer.element));
        for memory in indirect::reached(kernel, operands, plan.is_in_scope) {
            all.add_whole(memory);
        }
        all.pass_over_remote(device);
        for operand in &mut all.operands {
            operand.arg_name =
                all.args.get(operand.buffer.arg as usize).map_or(Some(DECLARED.into()), |arg| arg.name.clone());
            shape::apply_rule(&mut operand.buffer, kernel.names, operand.arg_name.as_deref());
            let Buffer { element, bytes, structure, .. } = &mut operand.buffer;
            structure.take_if(|structure| element.is_some() || !bytes.is_multiple_of(structure.bytes.into()));
            shape::complete(&mut operand.buffer, work_items);
        }
        if plan.capture {
            all.add_surroundings();
        }
        all
    }

    /// Each allocation that the program has listed for the kernel is one more operand, numbered after the arguments.
    fn add_declared(&mut self, kernel: &Kernel) {
        for &address in kernel.indirect.iter().chain(&kernel.indirect_usm) {
            match Region::at(address) {
                Some(region) => self.add_whole(region.memory),
                None if address == 0 => {}
                None => {
                    self.pass_over(
                        self.next_spare_arg(),
                        format!("{address:#x}"),
                        allocations::explain_stray(address),
                        None,
                    );
                }
            }
        }
    }

    /// Unless the kernel may write all of it through another operand.
    fn add_whole(&mut self, memory: Arc<Memory>) {
        let is_same = |it: &Operand| it.region.memory.name == memory.name && it.region.bytes == memory.size;
        if !self.operands.iter().any(|operand| is_same(operand) && !operand.buffer.read_only) {
            self.add(self.next_spare_arg(), None, Region::whole(memory), None);
        }
    }

    /// The padding of SYCL's structs holds what was on the stack, which often is an argument once more. Such a word adds
    /// nothing, and would lose the argument's type. One that points into another context cannot be followed.
    fn drop_padding(&mut self, kernel: &Kernel) {
        let direct = self.operands.iter().filter(|it| it.buffer.arg_offset.is_none() && !it.buffer.read_only);
        let direct: Vec<_> = direct.map(|it| (it.region.memory.name, it.region.offset)).collect();
        self.operands.retain(|Operand { region, buffer, .. }| {
            let is_repeat = direct.contains(&(region.memory.name, region.offset));
            let is_member = buffer.arg_offset.is_some() && region.memory.usm().is_some();
            !is_member || (!is_repeat && region.memory.context == kernel.context)
        });
    }

    /// A kernel need not follow a pointer that is no argument of its own, and ours could fault on another device's memory.
    fn pass_over_remote(&mut self, device: u64) {
        let is_direct = |buffer: &Buffer| buffer.arg_offset.is_none() && (buffer.arg as usize) < self.args.len();
        let is_remote = |it: &mut Operand| !is_direct(&it.buffer) && !it.region.memory.is_within_reach_of(device);
        for Operand { buffer, .. } in self.operands.extract_if(.., is_remote) {
            self.unreadable.push(Buffer { skipped: Some("it belongs to another device".into()), ..buffer });
        }
    }

    /// Whether the host and the running kernel can signal to each other through its memory.
    pub fn may_signal_host(&self) -> bool {
        let has_atomics = self.signature.iter().any(|parameter| parameter.usage.has_atomics);
        let mut memories = self.operands.iter().map(|operand| &operand.region.memory);
        memories.any(|memory| memory.flags & CL_MEM_SVM_ATOMICS != 0 || (has_atomics && memory.is_hosts_too()))
    }

    fn next_spare_arg(&self) -> u32 {
        let buffers = self.operands.iter().map(|operand| &operand.buffer).chain(&self.unreadable);
        buffers.map(|buffer| buffer.arg + 1).fold(self.args.len() as u32, u32::max)
    }

    /// A replay needs all that the kernel can reach: also SVM below a pointer, and the bytes past a type rule's shape. Each
    /// such object is one more operand.
    fn add_surroundings(&mut self) {
        let reached = self.operands.iter().map(|operand| (operand.region.memory.clone(), operand.buffer.read_only));
        let mut reached: Vec<_> = reached.collect();
        reached.sort_by_key(|(_, read_only)| *read_only);
        let mut arg = self.next_spare_arg();
        for (memory, read_only) in reached {
            let is_whole = |it: &Operand| it.region.memory.name == memory.name && it.buffer.bytes == memory.size;
            if memory.image().is_some() || self.operands.iter().any(is_whole) {
                continue;
            }
            self.add(arg, None, Region::whole(memory), None);
            if let Some(Operand { buffer, .. }) = self.operands.last_mut() {
                (buffer.read_only, buffer.last_write) = (read_only, LastWrite::Unknown);
                shape::complete(buffer, &[]);
            }
            arg += 1;
        }
    }

    /// What the launch may change.
    pub fn written(&self) -> impl Iterator<Item = &Region> {
        let writable = self.operands.iter().filter(|operand| !operand.buffer.read_only);
        writable.map(|operand| &operand.region)
    }

    pub fn accesses(&self) -> Vec<Access> {
        self.operands.iter().map(Operand::access).collect()
    }

    fn resolve(&mut self, arg: u32, value: &Value, parameter: Option<&Parameter>) -> ArgValue {
        let is_memory = parameter.map(Parameter::is_memory);
        let bytes = match *value {
            Value::Unset => return ArgValue::Unset,
            Value::Size(_) if is_memory == Some(true) => return ArgValue::Null,
            Value::Size(size) => return ArgValue::Local(size),
            Value::Address(0) => return ArgValue::Null,
            Value::Address(address) => {
                return match Region::at(address) {
                    Some(region) => self.add(arg, None, region, parameter),
                    None => {
                        self.pass_over(arg, format!("{address:#x}"), allocations::explain_stray(address), parameter)
                    }
                };
            }
            Value::Bytes(ref bytes) => bytes,
        };
        // Eight bytes are a handle only if they equal a live one, and the kernel is not known to take a number there.
        if let Ok(handle) = bytes[..].try_into().map(u64::from_ne_bytes) {
            let is_sampler = parameter.is_none_or(|parameter| parameter.type_name == "sampler_t");
            if is_sampler && is_live(Kind::Sampler, handle) {
                return sampler(handle);
            }
            match (Memory::live(handle), is_memory) {
                (Some(memory), None | Some(true)) => return self.add(arg, None, Region::whole(memory), parameter),
                (None, Some(true)) if handle == 0 => return ArgValue::Null,
                (None, Some(true)) => {
                    let why = "it was not a live memory object at the launch".into();
                    return self.pass_over(arg, names::show(Kind::Mem, handle), why, parameter);
                }
                _ => {}
            }
        }
        let mut pointers = Vec::new();
        for (offset, word) in (0..).step_by(8).zip(bytes.as_chunks().0) {
            if let Some(region) = Region::at(u64::from_ne_bytes(*word)) {
                self.add(arg, Some(offset), region, parameter.and_then(|it| it.member_at(offset)).as_ref());
                pointers.push(offset);
            }
        }
        ArgValue::Bytes { hex: bytes.clone(), pointers }
    }

    fn pass_over(&mut self, arg: u32, memory: String, why: String, parameter: Option<&Parameter>) -> ArgValue {
        let read_only = parameter.is_some_and(|parameter| parameter.read_only);
        self.unreadable.push(Buffer {
            arg,
            memory: memory.clone(),
            read_only,
            skipped: Some(why),
            ..Buffer::default()
        });
        ArgValue::Memory(memory)
    }

    fn add(&mut self, arg: u32, arg_offset: Option<u32>, region: Region, parameter: Option<&Parameter>) -> ArgValue {
        let memory = &region.memory;
        let (element, structure) = match parameter.map(|parameter| &parameter.pointee) {
            Some(Pointee::Element(element)) => (Some(*element), None),
            Some(Pointee::Structure(structure)) => (None, Some(structure.clone())),
            Some(Pointee::Unknown) | None => (None, None),
        };
        let mut buffer = Buffer {
            arg,
            arg_offset,
            memory: memory.name.to_string(),
            parent: memory.parent.map(|parent| parent.to_string()),
            offset: region.range().start,
            bytes: region.bytes,
            element,
            structure,
            built_for: parameter.and_then(|parameter| Some(parameter.built_for?.into())),
            type_source: element.map(|_| TypeSource::ArgumentInfo),
            read_only: memory.flags & CL_MEM_READ_ONLY != 0 || parameter.is_some_and(|parameter| parameter.read_only),
            last_write: region.last_write(),
            label: names::label(memory.name),
            ..Buffer::default()
        };
        match &memory.form {
            Form::Buffer => {}
            Form::Svm(_) => buffer.address = Some(memory.handle + region.offset),
            Form::Pipe => {
                // What goes into a pipe is seen where another kernel stores it, so nothing is lost.
                let (memory, skipped) = (buffer.memory, Some("a pipe cannot be read".into()));
                self.unreadable.push(Buffer {
                    arg,
                    memory: memory.clone(),
                    excused: true,
                    skipped,
                    ..Buffer::default()
                });
                return ArgValue::Memory(memory);
            }
            Form::Image { image, pixel } => {
                let [width, height, depth] = image::extent(image);
                (buffer.width, buffer.height, buffer.elemsize) = (width, height * depth, *pixel as u32);
                buffer.element = image::element(image, *pixel);
                buffer.type_source = buffer.element.map(|_| TypeSource::ImageFormat);
                buffer.image = Some(image.clone());
            }
        }
        let value = ArgValue::Memory(buffer.memory.clone());
        let may_hold_halves = parameter.is_some_and(|parameter| parameter.may_hold_halves);
        let is_writable = parameter.map_or(!buffer.read_only, |parameter| !parameter.read_only);
        self.operands.push(Operand { region, buffer, arg_name: None, may_hold_halves, is_writable });
        value
    }
}

fn sampler(handle: u64) -> ArgValue {
    let number = |name| ask!(answer, clGetSamplerInfo(handle, name)).unwrap_or(0u32);
    ArgValue::Sampler {
        normalized: number(CL_SAMPLER_NORMALIZED_COORDS) != 0,
        addressing: number(CL_SAMPLER_ADDRESSING_MODE),
        filter: number(CL_SAMPLER_FILTER_MODE),
    }
}
