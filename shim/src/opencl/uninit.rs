//! The `uninit` check: arguments that nothing wrote, and the commands that bring a buffer's bytes to the host.

use super::chain::Chain;
use super::command::Command;
use super::contents::overlap;
use super::memory::{Form, Memory, Region};
use super::read::Reader;
use super::rectangle::Rectangle;
use super::watch::Watch;
use crate::call::Call;
use crate::observe::poison::{self, ReadBack};
use crate::origin::Origin;
use gputap_format::index::LastWrite;
use opencl_sys::{CL_MAP_READ, CL_MAP_WRITE};
use std::sync::Arc;

pub fn check_arguments(call: &Call, watch: &Watch) {
    if !poison::is_on() {
        return;
    }
    for operand in &watch.arguments.operands {
        let Region { memory, .. } = &operand.region;
        let is_alias = |other: &Region| {
            Arc::ptr_eq(&other.memory.contents, &memory.contents) && overlap(&other.range(), &operand.region.range())
        };
        let is_blank = operand.buffer.read_only && operand.buffer.last_write == LastWrite::Nothing;
        if is_blank && !watch.arguments.written().any(is_alias) {
            poison::never_written(&operand.blame(call, &watch.kernel));
        }
    }
}

/// A read or a mapping of a buffer.
pub struct Transfer {
    region: Region,
    /// Its buffer's side and its host's side, if it is of a rectangle.
    rectangles: Option<(Rectangle, Rectangle)>,
    last_write: LastWrite,
    blocks: bool,
}

impl Transfer {
    /// Before the driver has seen the call.
    pub fn of(call: &Call, blocks: bool) -> Option<Self> {
        if !poison::is_on() {
            return None;
        }
        let (offset, bytes, rectangles) = match call.row().name {
            "clEnqueueReadBuffer" => (call.word(3), call.word(4), None),
            "clEnqueueMapBuffer" if call.word(3) & CL_MAP_READ != 0 => (call.word(4), call.word(5), None),
            "clEnqueueReadBufferRect" => {
                let (buffer, host) = (Rectangle::of(call, "buffer")?, Rectangle::of(call, "host")?);
                let span = buffer.span()?;
                (span.start, span.end - span.start, Some((buffer, host)))
            }
            _ => return None,
        };
        let memory = Memory::live(call.word(1)).filter(|memory| matches!(memory.form, Form::Buffer))?;
        let region = Region { memory, offset, bytes };
        let last_write = region.last_write();
        // A mapping to read and write is most often the way to fill a buffer, and no command may read it meanwhile.
        let also_writes = call.row().name == "clEnqueueMapBuffer" && call.word(3) & CL_MAP_WRITE != 0;
        let is_read_back = !also_writes || (blocks && matches!(last_write, LastWrite::Launch(_)));
        is_read_back.then_some(Self { region, rectangles, last_write, blocks })
    }

    /// After the driver has accepted it.
    pub fn inspect(self, call: &Call, command: Option<&mut Command>) {
        let Region { memory, offset, bytes } = self.region;
        let read_back = ReadBack {
            function: call.row().name,
            origin: Origin::of(call),
            memory: memory.name,
            offset,
            length: bytes,
            launch: if let LastWrite::Launch(launch) = self.last_write { Some(launch) } else { None },
        };
        if self.blocks {
            let host = call.slot("ptr").map_or(call.value, |slot| call.word(slot));
            // SAFETY: the driver has just written or mapped these bytes, and they are the caller's until we return.
            let arrived =
                |at: u64, bytes: u64| unsafe { std::slice::from_raw_parts((host + at) as *const u8, bytes as usize) };
            return match &self.rectangles {
                None if bytes == 0 => {}
                None => read_back.inspect([(offset, arrived(0, bytes))]),
                Some((buffer, host)) => {
                    let rows = buffer.rows().zip(host.rows());
                    read_back.inspect(rows.map(|(from, to)| (from.start, arrived(to.start, to.end - to.start))));
                }
            };
        }
        let Some((event, command)) = command.and_then(|command| Some((command.event.clone()?, command))) else {
            return;
        };
        let mut chain = Chain::new(command.queue.clone(), command.holds.clone(), Vec::new());
        chain.pass(&event);
        let (lane, whole) = (chain.lane, Region::whole(memory));
        let mut reader = Reader { chain: &mut chain, region: &whole };
        match self.rectangles {
            None => read_back.inspect_later(lane, &mut reader),
            Some((buffer, _)) => read_back.inspect_rows_later(lane, &mut reader, buffer.rows().collect()),
        }
        if let Some(last) = chain.last() {
            whole.memory.contents.read_until(last, &command.queue, &command.holds);
            command.tail = last.downgrade();
        }
    }
}
