//! Enters a launch.

use super::shares::{Share, Shares};
use super::{enter, mappings, setters, usage};
use crate::call::Call;
use crate::opencl::arguments::{self, Arguments};
use crate::opencl::command::Command;
use crate::opencl::kernel::Kernel;
use crate::opencl::kernel_reach::Reach;
use crate::opencl::layouts::Pointee;
use crate::opencl::memory::Form;
use crate::opencl::signature;
use crate::order::{self, Caller, Deed, Entered, Operand, Parameter, Purpose, Remedy};
use crate::origin::Origin;
use opencl_sys::*;

/// A launch that is in scope, until the driver has taken it.
pub struct Launch {
    pub entered: Entered,
    sizes: Vec<u64>,
    changes: Vec<(usize, u64)>,
    replaced: setters::Replaced,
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
    let shares = Shares::of(kernel, arguments, sizes);
    let operands = arguments.operands.iter().map(|it| operand(it, arguments, &shares)).collect();
    let caller = Caller {
        kernel: Some(kernel.names),
        graph: call.part_of,
        may_signal: (!arguments.signature.is_empty())
            .then(|| arguments.signature.iter().any(|it| it.usage.has_atomics)),
        ..Caller::new(call.row().name, origin, command.queue.name, Remedy::OpenCl)
    };
    let signals_host = arguments.may_signal_host();
    command.step.is_gate = signals_host;
    let entered = enter::enter(command, caller, operands);
    if signals_host {
        order::doubt();
    }
    let regions = arguments.operands.iter().map(|it| (&it.region, is_input(it, arguments)));
    command.loans.extend(arguments.written().filter_map(|region| Some(region.memory.lent?.0)));
    let changes = mappings::meet(&entered, regions, true);
    Launch { entered, sizes: sizes[0].to_vec(), changes, replaced: setters::take_replaced(kernel.handle) }
}

impl Launch {
    pub fn accepted(&self, number: u64, kernel: &Kernel, arguments: &Arguments, device: u64) {
        self.entered.accepted(Some(number));
        mappings::report_changes(&self.entered, &self.changes);
        setters::report(kernel.handle, &self.entered.party, &self.replaced);
        if order::checks_usage() {
            usage::check(&self.entered, kernel, arguments, &Shares::of(kernel, arguments, [&self.sizes, &[]]), device);
        }
    }
}

fn declared<'a>(given: &arguments::Operand, arguments: &'a Arguments) -> Option<&'a signature::Parameter> {
    arguments.signature.get(given.buffer.arg as usize).filter(|_| given.buffer.arg_offset.is_none())
}

/// Whether the kernel may read what was there before.
fn is_input(given: &arguments::Operand, arguments: &Arguments) -> bool {
    !declared(given, arguments).is_some_and(|it| it.is_write_only || it.usage.reach.is_only_stored)
}

/// With the size of an element as the kernel counts them, whatever a rule says of its type.
fn exact_share(given: &arguments::Operand, parameter: &signature::Parameter, shares: &Shares) -> Option<(Share, u64)> {
    let step = match &parameter.pointee {
        Pointee::Element(element) => element.size() as u64,
        Pointee::Structure(structure) => structure.bytes.into(),
        Pointee::Unknown => return None,
    };
    let share = shares.exact(&parameter.usage.uses, given.region.bytes.checked_div(step)?)?;
    // Such a write has to be proven by a hash, and that is of the whole buffer.
    let needs_look = share.is_stored && (given.buffer.read_only || parameter.usage.has_atomics);
    (!needs_look).then_some((share, step))
}

fn operand(given: &arguments::Operand, arguments: &Arguments, shares: &Shares) -> Operand {
    let (buffer, memory, declared) = (&given.buffer, &given.region.memory, declared(given, arguments));
    let element_bytes = match (&memory.form, buffer.element, &buffer.structure) {
        (Form::Image { pixel, .. }, ..) => *pixel,
        (_, Some(element), _) => element.size() as u64,
        (_, _, Some(structure)) => structure.bytes.into(),
        _ => 4,
    };
    let is_argument = (buffer.arg as usize) < arguments.args.len();
    // A pointer in a struct, or one that is only listed for the kernel, is often not followed.
    let unknown = Reach { is_conditional: !is_argument || buffer.arg_offset.is_some(), ..Reach::default() };
    let reach = declared.map_or(&unknown, |parameter| &parameter.usage.reach);
    let exact = declared.and_then(|parameter| exact_share(given, parameter, shares));
    let (share, step) =
        exact.unwrap_or_else(|| (shares.estimate(reach, given.region.bytes / element_bytes.max(1)), element_bytes));
    let is_stored = |it: &signature::Parameter| {
        (it.is_write_only && !share.may_be_skipped) || (share.is_stored && !it.usage.has_atomics)
    };
    let deed = match () {
        () if buffer.read_only || reach.is_only_loaded || (share.elements.is_some() && !share.is_stored) => Deed::Reads,
        () if declared.is_some_and(is_stored) => Deed::Writes,
        () => Deed::MayWrite,
    };
    let mut operand = enter::operand(&given.region, deed);
    if let Some(taken) = &share.elements {
        operand.bytes = operand.bytes.start + taken.start * step..operand.bytes.start + taken.end * step;
    }
    if declared.is_some_and(|parameter| parameter.usage.is_unused) {
        operand.bytes.end = operand.bytes.start;
    }
    let is_written_otherwise =
        arguments.operands.iter().any(|it| !it.buffer.read_only && it.region.memory.contents.life.0 == operand.memory);
    let host_may_write = || {
        memory.lent.is_some() || memory.flags & CL_MEM_SVM_FINE_GRAIN_BUFFER != 0 || mappings::may_write(operand.memory)
    };
    let purpose = match () {
        () if !order::checks_usage() || !buffer.read_only || is_written_otherwise => Purpose::Use,
        () if reach.is_only_loaded || share.elements.is_some() => Purpose::Use,
        // The text can prove that a change is the kernel's.
        () if host_may_write() && !share.is_stored => Purpose::Use,
        () if memory.flags & CL_MEM_READ_ONLY != 0 && given.is_writable => Purpose::ReadOnly,
        () if !given.is_writable && memory.image().is_none() => Purpose::Constant,
        () => Purpose::Use,
    };
    Operand {
        extent: share.extent,
        may_be_skipped: share.may_be_skipped,
        purpose,
        parameter: Some(Parameter { index: buffer.arg, offset: buffer.arg_offset, name: given.arg_name.clone() }),
        can_be_hashed: true,
        ..operand
    }
}
