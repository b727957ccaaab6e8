//! The `uninit` check: arguments that nothing wrote, and the commands that bring bytes to the host.

use super::command::Command;
use super::crossings::Crossing;
use super::memory::Memory;
use super::rectangle::Rectangle;
use super::watch::Watched;
use crate::call::Call;
use crate::observe::poison::{self, ReadBack};
use crate::origin::Origin;
use gputap_format::index::LastWrite;
use std::ops::Range;

pub fn check_arguments(watch: &mut Watched, origin: &Origin) {
    if !poison::is_on() {
        return;
    }
    for (index, operand) in watch.arguments.operands.iter().enumerate() {
        let is_blank = operand.buffer.read_only && operand.buffer.last_write == LastWrite::Nothing;
        if is_blank && !watch.arguments.accesses().iter().any(|other| other.overwrites(&operand.access())) {
            poison::never_written(&watch.argument(index, origin));
        } else if operand.buffer.read_only && is_untouched_usm(&operand.region.memory) {
            let (argument, lane) = (watch.argument(index, origin), watch.chain.lane);
            poison::confirm_never_written(lane, argument, operand.buffer.bytes, &mut operand.reader(&mut watch.chain));
        }
    }
}

/// No command has written it. The host may have, which only its content tells.
fn is_untouched_usm(memory: &Memory) -> bool {
    memory.usm().is_some() && memory.contents.version() == 0
}

/// Searches what an accepted command brings to the host. It has its event, unless it `blocked` and is not of an image.
pub fn check_read_back(crossing: &Crossing, call: &Call, blocked: bool, command: Option<&mut Command>) {
    // OpenCV maps all buffers to read and write, whatever it wants.
    if !poison::is_on() || !crossing.only_reads() {
        return;
    }
    let region = &crossing.region;
    let read_back = ReadBack {
        function: call.row().name,
        origin: Origin::of(call),
        memory: region.memory.name,
        offset: region.offset,
        length: region.bytes,
        launch: if let LastWrite::Launch(launch) = region.last_write() { Some(launch) } else { None },
    };
    let on_device = crossing.rows.unwrap_or(Rectangle::line(region.offset, region.bytes));
    if let Some((address, on_host)) = crossing.on_host(call).filter(|_| blocked) {
        // SAFETY: the driver has just written or mapped these bytes, and they are the caller's until we return.
        let arrived = |row: Range<u64>| unsafe {
            std::slice::from_raw_parts((address + row.start) as *const u8, (row.end - row.start) as usize)
        };
        read_back.inspect(on_device.rows().map(|row| row.start).zip(on_host.rows().map(arrived)));
    } else if let Some(command) = command {
        let rows = on_device.rows().collect();
        crossing.read_behind(command, |reader| read_back.inspect_later(reader.chain.lane, reader, rows));
    }
}
