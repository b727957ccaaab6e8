//! The commands that move bytes between the host and a memory object, and their hashes and dumps.

use super::allocation;
use super::chain::Chain;
use super::command::Command;
use super::memory::{Form, Memory, Region};
use super::read::Reader;
use super::rectangle::Rectangle;
use crate::call::Call;
use crate::observe::{unsettled, uploads};
use crate::pipeline::transfer::{self, Transfer, Wanted};
use crate::system::{Lock, PerProcess};
use crate::track::ledger;
use gputap_format::element::ElementType;
use gputap_format::index::Direction::{self, ReadBack, Upload};
use gputap_format::index::TypeSource;
use gputap_format::journal::Name;
use opencl_sys::*;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

/// A memory object, and the address that some of it is mapped at.
type Mapping = (Name, u64);

/// A mapping that the host may write. Its bytes are uploaded when it ends.
struct Writable {
    bytes: Range<u64>,
    /// Its call blocked, so the host has had the bytes since.
    has_arrived: bool,
}

static WRITABLE: PerProcess<Lock<HashMap<Mapping, Writable>>> = PerProcess::new();

const NO_IMAGES: &str = "a check keeps no upload to an image";

/// A write, a read, a mapping, or the end of a mapping for writing.
pub struct Crossing {
    pub direction: Direction,
    /// From its first byte to its last.
    pub region: Region,
    /// The rows that it takes, if it is of a rectangle or an image.
    pub rows: Option<Rectangle>,
    pub map_flags: Option<u64>,
}

impl Crossing {
    /// Before the driver has seen the call.
    pub fn of(call: &Call) -> Option<Self> {
        let arg = |name| call.arg(name);
        let buffer = || Memory::live(arg("buffer")).filter(|memory| matches!(memory.form, Form::Buffer));
        let part = || Some((Region { memory: buffer()?, offset: arg("offset"), bytes: arg("size") }, None));
        let svm = |name| {
            let rest = Region::at(arg(name)).filter(|rest| arg("size") <= rest.bytes)?;
            Some((Region { bytes: arg("size"), ..rest }, None))
        };
        let is_on_host = |name| Region::at(arg(name)).is_none_or(|region| region.memory.is_host_usm());
        let rectangle = |memory, rows: Rectangle| {
            let span = rows.span()?;
            Some((Region { memory, offset: span.start, bytes: span.end - span.start }, Some(rows)))
        };
        let buffer_rows = || rectangle(buffer()?, Rectangle::of(call, "buffer")?);
        let image = || {
            let memory = Memory::live(arg("image"))?;
            rectangle(memory.clone(), Rectangle::of_image(call, &memory)?)
        };
        let mapped = |memory: Arc<Memory>, address| {
            let bytes = WRITABLE.lock().get(&(memory.name, arg(address)))?.bytes.clone();
            Some((Region { memory, offset: bytes.start, bytes: bytes.end - bytes.start }, None))
        };
        let (direction, (region, rows), map_flags) = match call.row().name {
            "clEnqueueWriteBuffer" => (Upload, part()?, None),
            "clEnqueueWriteBufferRect" => (Upload, buffer_rows()?, None),
            "clEnqueueWriteImage" => (Upload, image()?, None),
            "clEnqueueReadBuffer" => (ReadBack, part()?, None),
            "clEnqueueReadBufferRect" => (ReadBack, buffer_rows()?, None),
            "clEnqueueReadImage" => (ReadBack, image()?, None),
            "clEnqueueMapBuffer" => (ReadBack, part()?, Some(arg("map_flags"))),
            "clEnqueueMapImage" => (ReadBack, image()?, Some(arg("map_flags"))),
            "clEnqueueSVMMap" => (ReadBack, svm("svm_ptr")?, Some(arg("flags"))),
            "clEnqueueUnmapMemObject" => (Upload, mapped(Memory::live(arg("memobj"))?, "mapped_ptr")?, None),
            "clEnqueueSVMUnmap" => (Upload, mapped(Region::at(arg("svm_ptr"))?.memory, "svm_ptr")?, None),
            "clEnqueueSVMMemcpy" | "clEnqueueMemcpyINTEL" => match (is_on_host("src_ptr"), is_on_host("dst_ptr")) {
                (false, true) => (ReadBack, svm("src_ptr")?, None),
                (true, false) => (Upload, svm("dst_ptr")?, None),
                // Kernels use the host's unified shared memory in place too.
                (true, true) if Region::at(arg("dst_ptr")).is_none() => (ReadBack, svm("src_ptr")?, None),
                (true, true) if Region::at(arg("src_ptr")).is_none() => (Upload, svm("dst_ptr")?, None),
                _ => return None,
            },
            _ => return None,
        };
        (region.bytes > 0).then_some(Self { direction, region, rows, map_flags })
    }

    /// A mapping that lets the host write may be there to fill the memory.
    pub fn only_reads(&self) -> bool {
        self.direction == ReadBack && self.map_flags.is_none_or(|flags| flags == CL_MAP_READ)
    }

    /// Where the bytes are in the program's memory, once the accepted command is done. Not for an image.
    pub fn on_host(&self, call: &Call) -> Option<(u64, Rectangle)> {
        let copied = if self.direction == Upload { "src_ptr" } else { "dst_ptr" };
        let address = call.any_named(&["ptr", copied, "svm_ptr", "mapped_ptr"]).unwrap_or(call.value);
        match self.rows {
            None => Some((address, Rectangle::line(0, self.region.bytes))),
            Some(_) => Some((address, Rectangle::of(call, "host")?)),
        }
    }

    /// Has `read` enqueue our own reads of the whole memory object right behind the accepted command.
    pub fn read_behind<T>(&self, command: &mut Command, read: impl FnOnce(&mut Reader) -> T) -> Option<T> {
        let mut chain = Chain::new(command.queue.clone(), command.holds.clone(), Vec::new());
        chain.pass(command.event.as_ref()?);
        // Another check of ours may have got there first, and the new tail must stand for both.
        let earlier = command.tail.upgrade();
        chain.begin_after(earlier.as_slice());
        let whole = Region::whole(self.region.memory.clone());
        let result = read(&mut Reader { chain: &mut chain, region: &whole });
        if let Some(last) = chain.last() {
            whole.memory.contents.read_until(last, &command.queue, &command.holds);
            (command.tail, command.tail_reads_host) = (last.downgrade(), self.is_programs_memory());
        }
        Some(result)
    }

    fn is_programs_memory(&self) -> bool {
        self.region.memory.flags & CL_MEM_USE_HOST_PTR != 0
    }

    /// The host's bytes of an accepted upload. It `is_held` if it waits for a user event, until which they may change.
    pub fn copy(&self, call: &Call, blocked: bool, is_held: bool) -> uploads::Copy {
        let (address, rows) = self.on_host(call).ok_or(NO_IMAGES)?;
        let length = rows.span().map_or(0, |span| span.end);
        if !blocked && (is_held || unsettled::touches(address, length) || Region::at(address).is_some()) {
            return Err(unsettled::REASON);
        }
        uploads::copy(address, rows)
    }

    /// The same for the end of a mapping, whose bytes are gone once the driver has the call. `None` for any other command.
    pub fn copy_before_unmap(&self, call: &Call, is_held: bool) -> Option<uploads::Copy> {
        let (address, rows) = call.row().name.contains("Unmap").then(|| self.on_host(call))??;
        let has_arrived = WRITABLE.lock().get(&(self.region.memory.name, address))?.has_arrived;
        Some(if has_arrived && !is_held { uploads::copy(address, rows) } else { Err(unsettled::REASON) })
    }

    /// Hashes or dumps what the accepted command moves. It has its event, unless it `blocked` and is not of an image.
    pub fn record(
        &self,
        call: &Call,
        blocked: bool,
        command: Option<&mut Command>,
        copy: impl FnOnce() -> uploads::Copy,
    ) {
        let on_host = self.on_host(call);
        if self.direction == ReadBack && !blocked {
            self.note_host_write(call, on_host);
        }
        let flags = self.map_flags.unwrap_or(CL_MAP_READ);
        if let Some((address, _)) = on_host {
            let (mapping, Region { offset, bytes, .. }) = ((self.region.memory.name, address), &self.region);
            if call.row().name.contains("Unmap") {
                WRITABLE.lock().remove(&mapping);
            } else if flags != CL_MAP_READ {
                WRITABLE.lock().insert(mapping, Writable { bytes: *offset..offset + bytes, has_arrived: blocked });
            }
        }
        if flags & CL_MAP_READ == 0 {
            return;
        }
        let rows = self.rows.unwrap_or(Rectangle::line(self.region.offset, self.region.bytes));
        let transfer = transfer(self.direction, call, &self.region, rows.bytes());
        let from_device = |transfer: Transfer| match command.filter(|command| command.event.is_some()) {
            _ if flags != CL_MAP_READ => transfer.skipped("it may not be read while it is mapped for writing"),
            _ if self.is_programs_memory() && !blocked => {
                transfer.skipped("it lies in the program's own memory, which may be freed as soon as the command ends")
            }
            // Such copies would fill our staging memory, and hold the program back.
            Some(command) if transfer.wanted == Wanted::Hash && command.holds.is_held() => {
                transfer.skipped("it waits for a user event; --transfers takes it")
            }
            Some(command) => {
                let taken = self.read_behind(command, |reader| transfer.on_device(reader.chain.lane, reader, rows));
                taken.expect("the command has its event")
            }
            None => transfer.skipped("its queue or its wait list is not known to gputap"),
        };
        // SAFETY: the driver has just read, written or mapped these rows, and they are the caller's until we return.
        unsafe { transfer.take(on_host.filter(|_| blocked), from_device) }.publish(copy);
    }

    /// The accepted read or mapping has yet to fill the host's memory.
    fn note_host_write(&self, call: &Call, on_host: Option<(u64, Rectangle)>) {
        match on_host {
            Some((address, rows)) => unsettled::add(address, rows.span().map_or(0, |span| span.end)),
            // How far an image's pixels reach there is not worked out.
            None => unsettled::add(call.named("ptr").unwrap_or(call.value), u64::MAX),
        }
    }
}

/// An image's type, or what a kernel has written there.
fn element(direction: Direction, region: &Region) -> Option<(ElementType, TypeSource)> {
    if let Form::Image { image, pixel } = &region.memory.form {
        return Some((super::image::element(image, *pixel)?, TypeSource::ImageFormat));
    }
    let written_as = ledger::read().writes.number(region.memory.contents.life.0, &region.range());
    Some((written_as.filter(|_| direction == ReadBack)?.into(), TypeSource::ArgumentInfo))
}

fn transfer(direction: Direction, call: &Call, region: &Region, bytes: u64) -> Transfer {
    let place = Some((region.memory.name.to_string(), region.offset));
    Transfer::new(direction, call.row().name, place, bytes, element(direction, region))
}

/// Every function that returns a new `cl_mem`. That may start with a copy of the host's bytes.
pub fn create(call: &mut Call) {
    let flags = call.named("flags").filter(|_| transfer::are_numbered()).unwrap_or(0);
    let Some(memory) = allocation::create(call) else { return };
    if let Some(address) = call.named("host_ptr").filter(|_| flags & CL_MEM_USE_HOST_PTR != 0) {
        unsettled::add(address, memory.size);
    }
    if flags & CL_MEM_COPY_HOST_PTR == 0 {
        return;
    }
    let transfer = transfer(Upload, call, &Region::whole(memory.clone()), memory.size);
    let address = call.named("host_ptr").filter(|_| matches!(memory.form, Form::Buffer));
    let on_host = address.map(|address| (address, Rectangle::line(0, memory.size)));
    let copy = || on_host.ok_or(NO_IMAGES).and_then(|(address, rows)| uploads::copy(address, rows));
    // SAFETY: the driver has just copied these bytes.
    unsafe { transfer.take(on_host, |transfer| transfer.skipped("an image's first content is not read")) }
        .publish(copy);
}
