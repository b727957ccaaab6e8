//! A launch's arguments, and the memory that they lead to.

use super::driver::ask;
use super::image;
use super::kernel::{Kernel, Value};
use super::memory::{Form, Memory, Region};
use super::signature::{self, Parameter};
use super::table::is_live;
use crate::call::Call;
use crate::launch::Plan;
use crate::observe::{Argument, shape};
use crate::origin::Origin;
use crate::track::{allocations, names};
use gputap_format::index::{Arg, ArgValue, Buffer, LastWrite, TypeSource};
use gputap_specs::Kind;
use opencl_sys::*;

pub struct Arguments {
    pub args: Vec<Arg>,
    pub operands: Vec<Operand>,
    /// Memory arguments that cannot be read, each with its `skipped`.
    pub unreadable: Vec<Buffer>,
    /// SVM that the kernel reaches through pointers in other memory.
    pub indirect: Vec<Region>,
}

/// Memory that a launch has as an argument.
#[derive(Clone)]
pub struct Operand {
    /// All that the kernel can reach from the argument on. A type rule may end `buffer` earlier.
    pub region: Region,
    pub buffer: Buffer,
    pub arg_name: Option<String>,
}

impl Operand {
    /// The argument of the launch that `call` has made, for a finding.
    pub fn blame(&self, call: &Call, kernel: &Kernel) -> Argument {
        Argument {
            launch: call.launch.unwrap_or_default(),
            kernel: kernel.names,
            origin: Origin::of(call),
            index: self.buffer.arg,
            offset: self.buffer.arg_offset,
            name: self.arg_name.clone(),
            memory: self.region.memory.name,
        }
    }
}

impl Arguments {
    /// The kernel must be live. `work_items` gives a buffer its shape.
    pub fn of(kernel: &Kernel, device: u64, work_items: &[u64]) -> Self {
        let signature = signature::of(kernel, device);
        let indirect = kernel.indirect.iter().filter_map(|&address| Some(Region::whole(Region::at(address)?.memory)));
        let mut all = Self { args: vec![], operands: vec![], unreadable: vec![], indirect: indirect.collect() };
        for (index, value) in kernel.values.iter().enumerate() {
            let parameter = signature.get(index);
            let value = all.resolve(index as u32, value, parameter);
            let name = parameter.map(|parameter| parameter.name.clone()).filter(|name| !name.is_empty());
            all.args.push(Arg { name, type_name: parameter.map(|parameter| parameter.type_name.clone()), value });
        }
        for operand in &mut all.operands {
            operand.arg_name = all.args[operand.buffer.arg as usize].name.clone();
            shape::apply_rule(&mut operand.buffer, kernel.names, operand.arg_name.as_deref());
            shape::complete(&mut operand.buffer, work_items);
        }
        if Plan::next(kernel.names).capture {
            all.add_surroundings();
        }
        all
    }

    /// A replay needs all that the kernel can reach: also SVM below a pointer or behind another one, and the bytes past
    /// a type rule's shape. Each such object is one more operand, numbered after the arguments.
    fn add_surroundings(&mut self) {
        let reached = self.operands.iter().map(|operand| (operand.region.memory.clone(), operand.buffer.read_only));
        let mut reached: Vec<_> = reached.chain(self.indirect.iter().map(|it| (it.memory.clone(), false))).collect();
        reached.sort_by_key(|(_, read_only)| *read_only);
        let mut arg = self.args.len() as u32;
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
        writable.map(|operand| &operand.region).chain(&self.indirect)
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
                    None => self.pass_over(arg, format!("{address:#x}"), allocations::explain_stray(address)),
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
                    return self.pass_over(arg, names::show(Kind::Mem, handle), why);
                }
                _ => {}
            }
        }
        let mut pointers = Vec::new();
        for (offset, word) in (0..).step_by(8).zip(bytes.as_chunks().0) {
            if let Some(region) = Region::at(u64::from_ne_bytes(*word)) {
                self.add(arg, Some(offset), region, None);
                pointers.push(offset);
            }
        }
        ArgValue::Bytes { hex: bytes.clone(), pointers }
    }

    fn pass_over(&mut self, arg: u32, memory: String, why: String) -> ArgValue {
        self.unreadable.push(Buffer { arg, memory: memory.clone(), skipped: Some(why), ..Buffer::default() });
        ArgValue::Memory(memory)
    }

    fn add(&mut self, arg: u32, arg_offset: Option<u32>, region: Region, parameter: Option<&Parameter>) -> ArgValue {
        let memory = &region.memory;
        let element = parameter.and_then(|parameter| parameter.element);
        let mut buffer = Buffer {
            arg,
            arg_offset,
            memory: memory.name.to_string(),
            parent: memory.parent.map(|parent| parent.to_string()),
            offset: region.range().start,
            bytes: region.bytes,
            element,
            type_source: element.map(|_| TypeSource::ArgumentInfo),
            read_only: memory.flags & CL_MEM_READ_ONLY != 0 || parameter.is_some_and(|parameter| parameter.read_only),
            last_write: region.last_write(),
            label: names::label(memory.name),
            ..Buffer::default()
        };
        match &memory.form {
            Form::Buffer => {}
            Form::Svm => buffer.address = Some(memory.handle + region.offset),
            Form::Pipe => return self.pass_over(arg, buffer.memory, "a pipe cannot be read".into()),
            Form::Image { image, pixel } => {
                let [width, height, depth] = image::extent(image);
                (buffer.width, buffer.height, buffer.elemsize) = (width, height * depth, *pixel as u32);
                buffer.element = image::element(image, *pixel);
                buffer.type_source = buffer.element.map(|_| TypeSource::ImageFormat);
                buffer.image = Some(image.clone());
            }
        }
        let value = ArgValue::Memory(buffer.memory.clone());
        self.operands.push(Operand { region, buffer, arg_name: None });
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
