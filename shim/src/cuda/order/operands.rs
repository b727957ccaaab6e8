//! What a launch does to the memory that it points to.

use super::seat;
use crate::cuda::launch::Job;
use crate::cuda::targets::Target;
use crate::order::{self, Deed, Extent, Operand, Purpose, Work};
use crate::track::allocations::Space;
use gputap_format::index::Role;

/// Operators that take only some elements of their arguments have one of these in their names.
const SELECTIVE: [&str; 9] = ["index", "scatter", "gather", "put", "take", "embedding", "masked", "slice", "nll_loss"];

/// Without the pointers that may be left over from another launch, or whose extents are guesses. A texture's handle may be
/// a mere number.
pub fn is_certain(target: &Target, is_vendors: bool) -> bool {
    let is_in_struct = target.buffer.arg_offset.is_some();
    target.tensor.is_some() || !(target.is_open_ended || target.is_behind_object() || (is_vendors && is_in_struct))
}

/// One for each of `targets`.
pub fn of(job: &Job, targets: &[&Target], is_vendors: bool) -> Vec<Operand> {
    let integers = integers(job);
    let threads = job.invocation.shape.threads().into_iter().fold(1, u64::saturating_mul);
    let work = Work { threads, has_offset: false, integers: &integers };
    let is_selective = job.known.operator().is_some_and(|name| SELECTIVE.iter().any(|part| name.contains(part)));
    let describe =
        |target: &&Target| operand(job, target, extent_by_operator(job, target, is_selective), &work, is_vendors);
    let mut operands: Vec<_> = targets.iter().map(describe).collect();
    if order::checks_usage() && !is_vendors && !job.may_follow_tables() {
        for (at, target) in targets.iter().enumerate().filter(|(_, it)| it.allocation.space == Space::Device) {
            let is_alias = |other: &&Target| {
                let is_same = match (&other.block, &target.block) {
                    (Some(one), Some(other)) => one.serial == other.serial,
                    _ => other.allocation.name == target.allocation.name,
                };
                is_same && !other.buffer.read_only
            };
            if target.buffer.read_only && !job.targets.iter().any(|other| is_alias(&other)) {
                operands[at].purpose = Purpose::Constant;
            }
        }
    }
    operands
}

/// The scalars that are integers, or may be. The sizes and strides beside a tensor's pointer are none.
fn integers(job: &Job) -> Vec<u64> {
    let mut integers = Vec::new();
    for (arg, (_, bytes)) in job.invocation.args().enumerate().filter(|_| job.known.operator_call.is_none()) {
        let declared = job.declaration(arg).0.unwrap_or_default();
        let is_memory = |it: &Target| it.buffer.arg as usize == arg && (bytes.len() == 8 || it.tensor.is_some());
        if !declared.ends_with('*') && !["float", "double"].contains(&declared) && !job.targets.iter().any(is_memory) {
            integers.extend(bytes.chunks(if bytes.len() == 8 { 8 } else { 4 }).map(order::scalars::unsigned));
        }
    }
    integers
}

fn operand(job: &Job, target: &Target, by_operator: Option<Extent>, work: &Work, is_vendors: bool) -> Operand {
    let Target { address, buffer, allocation, .. } = target;
    let deed = match buffer.best_role() {
        Role::Read => Deed::Reads,
        Role::Written | Role::Both => Deed::Writes,
        Role::Unknown => Deed::MayWrite,
    };
    // Where a program divides an allocation itself, one array ends at the next.
    let later_starts = job.targets.iter().take_while(|_| target.tensor.is_none()).map(|it| it.address);
    let end = later_starts.filter(|start| start > address).fold(address + buffer.bytes, u64::min);
    let elements = (end - address) / buffer.element.map_or(4, |element| element.size() as u64);
    let extent = match by_operator {
        Some(extent) => extent,
        None if is_vendors || buffer.inexact || work.may_take_slice(elements) => work.part(),
        None if target.tensor.as_ref().is_some_and(|(tensor, _)| !tensor.is_dense()) => work.part(),
        None => work.extent(elements),
    };
    Operand {
        extent,
        parameter: Some(job.parameter(buffer.arg, buffer.arg_offset)),
        tensor: target.tensor.as_ref().and_then(|(_, name)| name.clone()).map(|name| (name.0, name.1)),
        block: target.block.as_ref().map(|block| block.serial),
        may_be_skipped: !is_vendors && deed == Deed::MayWrite && extent != Extent::Whole,
        can_be_hashed: target.is_within_reach && !matches!(allocation.space, Space::Host | Space::Shared),
        ..Operand::new(seat::memory(allocation), *address..end, deed, allocation.name, allocation.base)
    }
}

/// A framework's operators and collectives take all of their tensors.
fn extent_by_operator(job: &Job, target: &Target, is_selective: bool) -> Option<Extent> {
    let is_operators = job.known.operator_call.is_some() || job.invocation.function.always_waits;
    let Some(tensor) = target.whole_tensor().filter(|_| is_operators) else {
        return is_operators.then_some(Extent::SOME);
    };
    Some(match () {
        () if is_selective && target.buffer.role != Role::Written => Extent::SOME,
        () if tensor.is_dense() => Extent::Whole,
        () => Extent::Ends,
    })
}
