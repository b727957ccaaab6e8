//! Enters the commands that are no launches.

use super::{enter, mappings};
use crate::call::Call;
use crate::opencl::command::Command;
use crate::opencl::copies::filled;
use crate::opencl::memory::{Form, Memory, Region};
use crate::opencl::rectangle::Rectangle;
use crate::order::{self, Caller, Deed, Entered, Extent, Operand, Purpose, Remedy, host};
use crate::origin::Origin;
use crate::system::peek;
use opencl_sys::*;
use std::ops::Range;

/// A command that uses memory, until the driver has taken it.
pub struct Transfer {
    entered: Entered,
    /// For a map.
    mapped: Option<Region>,
    changes: Vec<(usize, u64)>,
}

/// One side of a command.
struct Side {
    region: Region,
    deed: Deed,
    extent: Extent,
}

/// `verb` is the function's name without `clEnqueue`, and `freed` what it frees.
pub fn begin(call: &Call, verb: &str, command: &mut Command, blocks: bool, freed: &[Region]) -> Option<Transfer> {
    let runs_host_code = verb == "NativeKernel" || call.named("pfn_free_func").is_some_and(|function| function != 0);
    command.step.is_gate = runs_host_code || verb.starts_with("WaitSemaphores") || verb.starts_with("Acquire");
    let closed = unmapped(call, verb).and_then(|(memory, address)| mappings::close(memory, address));
    let sides = match &closed {
        Some(mapping) => Vec::from_iter(mapping.may_write().then(|| Side {
            region: mapping.region.clone(),
            deed: Deed::Writes,
            extent: mapping.map.operand().extent,
        })),
        None => sides(call, verb),
    };
    let frees = freed.iter().map(|region| Operand { purpose: Purpose::Free, ..enter::operand(region, Deed::Writes) });
    let on_host = on_host(call, verb).filter(|_| !sides.is_empty());
    let of_host = on_host.iter().map(|(range, is_written)| host_operand(range, *is_written, verb, &sides[0]));
    let operands: Vec<_> = sides.iter().map(Side::operand).chain(frees).chain(of_host).collect();
    let entered = match operands.is_empty() {
        true => {
            enter::pass(command);
            None
        }
        false => {
            let caller = Caller::new(call.row().name, Origin::of(call), command.queue.name, Remedy::OpenCl);
            Some(enter::enter(command, Caller { graph: call.part_of, ..caller }, operands))
        }
    };
    if verb.starts_with("SignalSemaphores") {
        order::doubt();
    } else if runs_host_code || verb.starts_with("Release") {
        order::miss_command();
    }
    if let Some(point) = command.point.filter(|_| verb == "MigrateMemObjects") {
        // That may bring the program's memory up to date.
        for memory in call.list(&["num_mem_objects"]).into_iter().flat_map(|it| call.items(it)).filter_map(Memory::live)
        {
            if let Some((_, address)) = memory.lent {
                host::will_be_written(address..address + memory.size, point, None);
            }
        }
    }
    if let Some((mapping, point)) = closed.as_ref().zip(command.point) {
        host::will_be_written(mapping.on_host.clone(), point, None);
        host::count_mapping(mapping.on_host.clone(), -i32::from(mapping.may_write()));
    }
    let entered = entered?;
    command.loans.extend(sides.iter().filter_map(|side| Some(side.region.memory.lent?.0)));
    let is_mapping = verb.contains("Map") || verb.contains("Unmap");
    let changes = match is_mapping {
        true => Vec::new(),
        false => mappings::meet(&entered, sides.iter().map(|side| (&side.region, side.deed == Deed::Reads)), false),
    };
    if let Some((range, is_read_back)) = on_host {
        match is_read_back {
            true => host::will_be_written(range, entered.point, (!blocks).then(|| entered.tag(0))),
            false if blocks => {}
            false => host::will_be_read(range, entered.point, entered.tag(0)),
        }
    }
    let mapped = sides.into_iter().next().filter(|_| verb.contains("Map")).map(|side| side.region);
    Some(Transfer { entered, mapped, changes })
}

impl Transfer {
    pub fn accepted(self, call: &Call) {
        let Self { entered, mapped, changes } = self;
        entered.accepted(None);
        mappings::report_changes(&entered, &changes);
        if let Some(region) = mapped {
            let address = call.named("svm_ptr").unwrap_or(call.value);
            host::will_be_written(address..address.saturating_add(region.bytes), entered.point, None);
            // The host and kernels may share fine-grained memory at any time.
            if region.memory.flags & CL_MEM_SVM_FINE_GRAIN_BUFFER == 0 {
                mappings::open(region, address, &entered);
            }
        }
    }
}

impl Side {
    fn operand(&self) -> Operand {
        Operand { extent: self.extent, ..enter::operand(&self.region, self.deed) }
    }
}

/// Two copies can race in the program's own memory too, as when one queue reads into it and another writes from it.
fn host_operand(range: &Range<u64>, is_written: bool, verb: &str, device: &Side) -> Operand {
    let may_have_gaps = is_written && (verb.ends_with("Rect") || verb.ends_with("Image"));
    let deed = if is_written { Deed::Writes } else { Deed::Reads };
    Operand {
        extent: if may_have_gaps { Extent::Ends } else { Extent::Whole },
        purpose: Purpose::HostSide,
        ..Operand::new(gputap_ledger::Memory::ADDRESSES, range.clone(), deed, device.region.memory.name, range.start)
    }
}

fn unmapped(call: &Call, verb: &str) -> Option<(gputap_format::journal::Name, u64)> {
    match verb {
        "UnmapMemObject" => Some((Memory::live(call.arg("memobj"))?.name, call.arg("mapped_ptr"))),
        "SVMUnmap" => Some((Region::at(call.arg("svm_ptr"))?.memory.name, call.arg("svm_ptr"))),
        _ => None,
    }
}

/// What the command reads and writes on the device. The arguments are not known to be good yet.
fn sides(call: &Call, verb: &str) -> Vec<Side> {
    use Deed::{Reads, Writes};
    let arg = |name: &str| call.arg(name);
    let line = |name, offset, bytes, deed| {
        Some(Side { region: Region { memory: Memory::live(arg(name))?, offset, bytes }, deed, extent: Extent::Whole })
    };
    let svm = |name, deed| {
        Some(Side { region: Region { bytes: arg("size"), ..Region::at(arg(name))? }, deed, extent: Extent::Whole })
    };
    let rows = |name, side, deed| {
        let rows = Rectangle::of(call, side)?;
        let span = rows.span()?;
        let bytes = span.end - span.start;
        let extent = if bytes == rows.bytes() { Extent::Whole } else { Extent::Ends };
        Some(Side { extent, ..line(name, span.start, bytes, deed)? })
    };
    let image_bytes = |name| {
        let Form::Image { pixel, .. } = Memory::live(arg(name))?.form else { return None };
        Some(peek::<[u64; 3]>(arg("region"))?.into_iter().fold(pixel, u64::saturating_mul))
    };
    let image = |name, deed| {
        let region = Region::whole(Memory::live(arg(name))?);
        let extent = if image_bytes(name)? == region.bytes { Extent::Whole } else { Extent::SOME };
        Some(Side { extent, region, deed })
    };
    let mapping = |flags| if arg(flags) == CL_MAP_READ { Reads } else { Writes };
    let both = match verb {
        "ReadBuffer" => [line("buffer", arg("offset"), arg("size"), Reads), None],
        "WriteBuffer" | "FillBuffer" => [line("buffer", arg("offset"), arg("size"), Writes), None],
        "MapBuffer" => [line("buffer", arg("offset"), arg("size"), mapping("map_flags")), None],
        "CopyBuffer" => [
            line("src_buffer", arg("src_offset"), arg("size"), Reads),
            line("dst_buffer", arg("dst_offset"), arg("size"), Writes),
        ],
        "ReadBufferRect" => [rows("buffer", "buffer", Reads), None],
        "WriteBufferRect" => [rows("buffer", "buffer", Writes), None],
        "CopyBufferRect" => [rows("src_buffer", "src", Reads), rows("dst_buffer", "dst", Writes)],
        "ReadImage" => [image("image", Reads), None],
        "WriteImage" | "FillImage" => [image("image", Writes), None],
        "MapImage" => [image("image", mapping("map_flags")), None],
        "CopyImage" => [image("src_image", Reads), image("dst_image", Writes)],
        "CopyImageToBuffer" => [
            image("src_image", Reads),
            image_bytes("src_image").and_then(|bytes| line("dst_buffer", arg("dst_offset"), bytes, Writes)),
        ],
        "CopyBufferToImage" => [
            image_bytes("dst_image").and_then(|bytes| line("src_buffer", arg("src_offset"), bytes, Reads)),
            image("dst_image", Writes),
        ],
        "SVMMemcpy" => [svm("src_ptr", Reads), svm("dst_ptr", Writes)],
        "SVMMemFill" => [svm(filled(call), Writes), None],
        "SVMMap" => [svm("svm_ptr", mapping("flags")), None],
        _ => [None, None],
    };
    both.into_iter().flatten().collect()
}

/// The program's memory that the command uses, and whether it writes that. Of a source with gaps, only the first row.
fn on_host(call: &Call, verb: &str) -> Option<(Range<u64>, bool)> {
    let from =
        |name, span: Range<u64>| call.arg(name).saturating_add(span.start)..call.arg(name).saturating_add(span.end);
    let image_rows = || {
        let rows = Rectangle::of_image(call, &*Memory::live(call.arg("image"))?)?;
        let pitch = |names: &[&str], least| call.any_named(names).filter(|&pitch| pitch != 0).unwrap_or(least);
        let row_pitch = pitch(&["row_pitch", "input_row_pitch"], rows.region[0]);
        let slice_pitch = pitch(&["slice_pitch", "input_slice_pitch"], row_pitch.saturating_mul(rows.region[1]));
        Some(Rectangle { origin: [0; 3], region: rows.region, row_pitch, slice_pitch })
    };
    let source =
        |rows: Rectangle| rows.span().filter(|span| span.end - span.start == rows.bytes()).or(rows.rows().next());
    let (range, is_written) = match verb {
        "ReadBuffer" | "WriteBuffer" => (from("ptr", 0..call.arg("size")), verb == "ReadBuffer"),
        "ReadBufferRect" => (from("ptr", Rectangle::of(call, "host")?.span()?), true),
        "WriteBufferRect" => (from("ptr", source(Rectangle::of(call, "host")?)?), false),
        "ReadImage" => (from("ptr", image_rows()?.span()?), true),
        "WriteImage" => (from("ptr", source(image_rows()?)?), false),
        "SVMMemcpy" if Region::at(call.arg("dst_ptr")).is_none() => (from("dst_ptr", 0..call.arg("size")), true),
        "SVMMemcpy" => (from("src_ptr", 0..call.arg("size")), false),
        _ => return None,
    };
    // Kernels write shared virtual memory too.
    (is_written || Region::at(range.start).is_none()).then_some((range, is_written))
}
