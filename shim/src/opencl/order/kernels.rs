//! Enters a launch.

use super::{enter, mappings, setters, usage};
use crate::call::Call;
use crate::opencl::arguments::{self, Arguments};
use crate::opencl::command::Command;
use crate::opencl::kernel::{Kernel, Value};
use crate::opencl::layouts;
use crate::opencl::memory::Form;
use crate::order::{self, Caller, Deed, Entered, Extent, Operand, Parameter, Purpose, Remedy, Work};
use crate::origin::Origin;
use opencl_sys::*;

/// A launch that is in scope, until the driver has taken it.
pub struct Launch {
    pub entered: Entered,
    threads: u64,
    changes: Vec<(usize, u64)>,
    replaced: Vec<(u32, Origin)>,
}

/// `sizes` are the global size and offset.
pub fn begin(
    call: &Call,
    command: &mut Command,
    kernel: &Kernel,
    arguments: &Arguments,
    sizes: [&[u64]; 2],
    origin: Origin,
) -> Launch {
    let threads = sizes[0].iter().copied().fold(1, u64::saturating_mul);
    let integers = integers(kernel, arguments);
    let work = Work { threads, has_offset: sizes[1].iter().any(|&offset| offset != 0), integers: &integers };
    let operands = arguments.operands.iter().map(|it| operand(it, arguments, &work)).collect();
    let caller = Caller {
        kernel: Some(kernel.names),
        may_signal: (!arguments.signature.is_empty())
            .then(|| arguments.signature.iter().any(|it| it.usage.has_atomics)),
        ..Caller::new(call.row().name, origin, command.queue.name, Remedy::OpenCl)
    };
    // Through such memory the host and a running kernel can signal to each other.
    let signals_host = arguments.operands.iter().any(|it| it.region.memory.flags & CL_MEM_SVM_ATOMICS != 0);
    command.step.is_gate = signals_host;
    let entered = enter::enter(command, caller, operands);
    if signals_host {
        order::doubt();
    }
    let changes = mappings::meet(&entered, arguments.operands.iter().map(|operand| &operand.region), true);
    Launch { entered, threads, changes, replaced: setters::take_replaced(kernel.handle) }
}

impl Launch {
    pub fn accepted(&self, number: u64, kernel: &Kernel, arguments: &Arguments, device: u64) {
        self.entered.accepted(Some(number));
        mappings::report_changes(&self.entered, &self.changes);
        setters::report(kernel.handle, &self.entered.party, &self.replaced);
        if order::checks_usage() {
            usage::check(&self.entered, kernel, arguments, self.threads, device);
        }
    }
}

/// The scalars that are integers, or may be.
fn integers(kernel: &Kernel, arguments: &Arguments) -> Vec<u64> {
    let mut integers = Vec::new();
    for (index, value) in kernel.values.iter().enumerate() {
        let declared = arguments.signature.get(index).and_then(|parameter| layouts::built_in(&parameter.type_name));
        let is_memory =
            arguments.operands.iter().any(|it| it.buffer.arg as usize == index && it.buffer.arg_offset.is_none());
        if let Value::Bytes(bytes) = value
            && !is_memory
            && declared.is_none_or(|element| !element.number.is_float())
        {
            let size = declared.map_or(if bytes.len() == 8 { 8 } else { 4 }, |element| element.number.size());
            integers.extend(bytes.chunks(size).map(order::scalars::unsigned));
        }
    }
    integers
}

fn operand(given: &arguments::Operand, arguments: &Arguments, work: &Work) -> Operand {
    let (buffer, memory) = (&given.buffer, &given.region.memory);
    let declared = arguments.signature.get(buffer.arg as usize).filter(|_| buffer.arg_offset.is_none());
    let deed = match () {
        () if buffer.read_only => Deed::Reads,
        () if declared.is_some_and(|parameter| parameter.is_write_only) => Deed::Writes,
        () => Deed::MayWrite,
    };
    let mut operand = enter::operand(&given.region, deed);
    if declared.is_some_and(|parameter| parameter.usage.is_unused) {
        operand.bytes.end = operand.bytes.start;
    }
    let element_bytes = match (&memory.form, buffer.element, &buffer.structure) {
        (Form::Image { pixel, .. }, ..) => *pixel,
        (_, Some(element), _) => element.size() as u64,
        (_, _, Some(structure)) => structure.bytes.into(),
        _ => 4,
    };
    let is_argument = (buffer.arg as usize) < arguments.args.len();
    let is_written_otherwise =
        arguments.operands.iter().any(|it| !it.buffer.read_only && it.region.memory.contents.life.0 == operand.memory);
    let host_may_write = memory.lent.is_some() || memory.flags & CL_MEM_SVM_FINE_GRAIN_BUFFER != 0;
    let purpose = match () {
        () if !order::checks_usage() || !buffer.read_only || is_written_otherwise => Purpose::Use,
        () if memory.flags & CL_MEM_READ_ONLY != 0 && given.is_writable => Purpose::ReadOnly,
        () if !given.is_writable && !host_may_write && memory.image().is_none() => Purpose::Constant,
        () => Purpose::Use,
    };
    Operand {
        extent: if is_argument { work.extent(given.region.bytes / element_bytes.max(1)) } else { Extent::SOME },
        purpose,
        parameter: Some(Parameter { index: buffer.arg, offset: buffer.arg_offset, name: given.arg_name.clone() }),
        can_be_hashed: true,
        ..operand
    }
}
