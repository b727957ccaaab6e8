//! What a kernel with indirect access reaches. SYCL grants that to every kernel, for all allocations, so only those
//! count whose addresses are in its memory.

use super::allocator::UsmKind;
use super::kernel::Kernel;
use super::memory::Memory;
use super::pointees;
use crate::gaps;
use crate::observe::coverage;
use gputap_format::element::{ElementType, Number};
use gputap_format::index::Concern;
use opencl_sys::*;
use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

/// The allocations that the operands lead to, nearest first. Each operand comes with its type, if that is known.
pub fn reached<'a>(
    kernel: &Kernel,
    operands: impl Iterator<Item = (&'a Memory, Option<ElementType>)>,
    is_in_scope: bool,
) -> Vec<Arc<Memory>> {
    let mut reached = Vec::new();
    if kernel.open_reach.is_empty() {
        return reached;
    }
    let mut waiting: VecDeque<_> = operands.flat_map(|(memory, element)| pointees_of(memory, element)).collect();
    let mut seen = HashSet::new();
    while let Some(memory) = waiting.pop_front() {
        if !may_reach(kernel, &memory) || !seen.insert(memory.name) {
            continue;
        }
        if reached.len() == pointees::MOST {
            report_too_many(kernel, is_in_scope);
            break;
        }
        waiting.extend(pointees::held_by(&memory));
        reached.push(memory);
    }
    reached
}

/// Fresh memory may hold any old address, so memory that is declared as other numbers is not searched.
fn pointees_of(memory: &Memory, element: Option<ElementType>) -> Vec<Arc<Memory>> {
    match element.map(|element| element.number) {
        None | Some(Number::U64 | Number::I64 | Number::U8 | Number::I8) => pointees::held_by(memory),
        Some(_) => pointees::stored_in(memory),
    }
}

fn may_reach(kernel: &Kernel, memory: &Memory) -> bool {
    let switch = memory.usm().map(|usm| match usm.kind {
        UsmKind::Host => CL_KERNEL_EXEC_INFO_INDIRECT_HOST_ACCESS_INTEL,
        UsmKind::Device => CL_KERNEL_EXEC_INFO_INDIRECT_DEVICE_ACCESS_INTEL,
        UsmKind::Shared => CL_KERNEL_EXEC_INFO_INDIRECT_SHARED_ACCESS_INTEL,
    });
    memory.context == kernel.context && switch.is_some_and(|switch| kernel.open_reach.contains(&switch))
}

fn report_too_many(kernel: &Kernel, is_in_scope: bool) {
    if is_in_scope {
        coverage::add_unseen_launch();
        gaps::report(&[Concern::MEMORY, &[Concern::Replay]].concat(), gaps::NO_REMEDY, || {
            let (name, most) = (&kernel.names.name, pointees::MOST);
            format!("{name} has pointers to over {most} allocations in its memory; the rest are not dumped or checked")
        });
    }
}
