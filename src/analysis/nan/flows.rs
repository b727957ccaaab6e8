//! The copies, read-backs and frees in a journal, for the chains that are found in dumps.

use crate::run::{Call, Item, Process};
use anyhow::Result;
use foldhash::HashMap;
use gputap_format::index::Buffer;
use gputap_format::journal::{Fields, Value};
use gputap_ledger::{Access, Chains, Memory};
use std::iter::Peekable;

/// Knows memory by the names that dumps and calls have for it.
#[derive(Default)]
pub struct Memories {
    numbers: HashMap<String, u64>,
    /// Of each sub-buffer: the object that owns its bytes, and where they start there.
    parents: HashMap<String, (String, u64)>,
}

pub struct Flows<'a> {
    process: &'a Process,
    calls: Peekable<Box<dyn Iterator<Item = Call<'a>> + 'a>>,
    pub memories: Memories,
}

impl Memories {
    pub fn of_buffer(&mut self, buffer: &Buffer) -> Access {
        if let Some(parent) = &buffer.parent {
            self.parents.insert(buffer.memory.clone(), (parent.clone(), buffer.offset));
        }
        self.access(buffer.owner(), buffer.offset, buffer.bytes)
    }

    fn access(&mut self, owner: &str, start: u64, bytes: u64) -> Access {
        let next = self.numbers.len() as u64;
        Access::written(Memory(*self.numbers.entry(owner.into()).or_insert(next)), start..start.saturating_add(bytes))
    }

    /// What the first of these arguments leads to, from the argument `offset` on. Without a size it is all of the object.
    fn of_call(&mut self, args: &Fields, names: &[&str], offset: &str) -> Option<Access> {
        let number = |name: &str| if let Some(Value::Unsigned(number)) = args.get(name) { Some(*number) } else { None };
        let (name, inside) = match names.iter().find_map(|name| args.get(name))? {
            Value::Name(name) => (name.to_string(), 0),
            Value::Inside(name, offset) => (name.to_string(), *offset),
            _ => return None,
        };
        let (owner, start) = self.parents.get(&name).cloned().unwrap_or((name, 0));
        let start = start.saturating_add(inside).saturating_add(number(offset).unwrap_or(0));
        Some(self.access(&owner, start, number("size").or(number("ByteCount")).unwrap_or(u64::MAX)))
    }
}

impl<'a> Flows<'a> {
    pub fn of(process: &'a Process) -> Result<Self> {
        let calls = process.journal()?.filter_map(|item| if let Item::Call(call) = item { Some(call) } else { None });
        let calls: Box<dyn Iterator<Item = _>> = Box::new(calls.filter(|call| !call.is_error()));
        Ok(Self { process, calls: calls.peekable(), memories: Memories::default() })
    }

    /// Enters the calls that came before this launch.
    pub fn enter_until(&mut self, launch: u64, chains: &mut Chains<()>) {
        while let Some(call) = self.calls.next_if(|call| call.launches.iter().all(|made| made.number < launch)) {
            self.enter(&call, launch, chains);
        }
    }

    fn enter(&mut self, call: &Call, next_launch: u64, chains: &mut Chains<()>) -> Option<()> {
        const SOURCES: [&str; 5] = ["src_buffer", "src_image", "src_ptr", "srcDevice", "src"];
        const DESTINATIONS: [&str; 5] = ["dst_buffer", "dst_image", "dst_ptr", "dstDevice", "dst"];
        const OBJECTS: [&str; 6] = ["buffer", "image", "svm_ptr", "memobj", "svm_pointer", "dptr"];
        let function = &call.function.name;
        let is = |starts: &[&str]| starts.iter().any(|start| function.starts_with(start));
        let args = || call.args(self.process);
        if is(&["clEnqueueCopy", "clEnqueueSVMMemcpy", "clEnqueueMemcpyINTEL", "cuMemcpy"]) {
            let args = args();
            let from = self.memories.of_call(&args, &SOURCES, "src_offset");
            let is_linear = args.get("size").or(args.get("ByteCount")).is_some();
            match (from, self.memories.of_call(&args, &DESTINATIONS, "dst_offset")) {
                (Some(from), Some(to)) => chains.copy(&from, &to, is_linear, "a copy"),
                (Some(from), None) => chains.read_back(&from, function, None),
                (None, to) => chains.erase(&to.filter(|_| is_linear)?),
            }
        } else if is(&["clEnqueueRead", "clEnqueueMap", "clEnqueueSVMMap"]) {
            let (args, is_map) = (args(), !is(&["clEnqueueRead"]));
            let read = self.memories.of_call(&args, &OBJECTS, "offset")?;
            chains.read_back(&read, function, None);
            // The host may mend what it has mapped.
            let flags = args.get("map_flags").or(args.get("flags")).map(Value::to_string);
            if is_map && flags.is_some_and(|flags| flags.contains("CL_MAP_WRITE")) {
                chains.erase(&read);
            }
        } else if ["clEnqueueWriteBuffer", "clEnqueueFillBuffer", "clEnqueueSVMMemFill"].contains(&function.as_str()) {
            chains.erase(&self.memories.of_call(&args(), &OBJECTS, "offset")?);
        } else if is(&["clEnqueueMemFillINTEL", "clEnqueueMemsetINTEL"]) {
            chains.erase(&self.memories.of_call(&args(), &DESTINATIONS, "")?);
        } else if let Some(bits) = function.strip_prefix("cuMemsetD").filter(|rest| !rest.starts_with("2D")) {
            let (args, size) = (args(), if bits.starts_with("32") { 4 } else { 1 + u64::from(bits.starts_with("16")) });
            let (mut filled, Value::Unsigned(count)) =
                (self.memories.of_call(&args, &DESTINATIONS, "")?, args.get("N")?)
            else {
                return None;
            };
            filled.bytes.end = filled.bytes.start.saturating_add(count.saturating_mul(size));
            chains.erase(&filled);
        } else if is(&["clReleaseMemObject", "clSVMFree", "clMemFreeINTEL", "clMemBlockingFreeINTEL", "cuMemFree"]) {
            // The journal does not say whether that was the last reference.
            let args = args();
            let (Value::Name(name) | Value::Inside(name, _)) =
                OBJECTS.iter().chain(&["ptr"]).find_map(|name| args.get(name))?
            else {
                return None;
            };
            let name = name.to_string();
            if !self.process.launches.is_used_after(&name, next_launch - 1) {
                chains.erase(&self.memories.access(&name, 0, u64::MAX));
            }
        }
        Some(())
    }
}
