//! The arguments that a forgiving driver lets pass.

use super::shares::Shares;
use crate::opencl::arguments::{Arguments, Operand};
use crate::opencl::driver::ask;
use crate::opencl::kernel::{Kernel, Value};
use crate::opencl::layouts::{self, Pointee};
use crate::opencl::memory::Memory;
use crate::opencl::signature;
use crate::order::{Entered, Parameter, Party, scalars};
use crate::system::peek;
use crate::track::{allocations, names};
use gputap_format::element::Lanes;
use gputap_format::index::ArgValue;
use gputap_specs::Kind;
use opencl_sys::*;

/// For an accepted launch.
pub fn check(entered: &Entered, kernel: &Kernel, arguments: &Arguments, shares: &Shares, device: u64) {
    let party = &*entered.party;
    let has_floats =
        arguments.operands.iter().any(|it| it.buffer.element.is_some_and(|element| element.number.is_float()));
    for (index, (value, arg)) in (0..).zip(kernel.values.iter().zip(&arguments.args)) {
        let parameter = |offset| Parameter { index, offset, name: arg.name.clone() };
        let declared = arguments.signature.get(index as usize);
        if declared.is_some_and(|declared| declared.usage.is_unused) {
            continue;
        }
        match (value, &arg.value) {
            (&Value::Address(address @ 1..), _) if allocations::at(address).is_none() => {
                check_address(party, &parameter(None), address, kernel, device);
            }
            (Value::Bytes(bytes), ArgValue::Memory(name)) if Memory::live(scalars::unsigned(bytes)).is_none() => {
                // The driver keeps a released buffer for as long as a sub-buffer or a command has it.
                let reason = "a kernel does not retain its arguments; release a buffer only after its last launch";
                let what = format!("is {name}, which is no live memory object");
                scalars::report(party, &parameter(None), "released", false, || [what, reason.into()]);
            }
            (Value::Bytes(bytes), ArgValue::Bytes { .. }) => {
                match declared.map(|it| (it, it.value_type())) {
                    Some((declared, Some(element))) if !declared.usage.is_reinterpreted => {
                        // Programs leave the lanes that a kernel does not use unset, so only the first one tells.
                        if let Some(number) = bytes.get(..element.number.size()) {
                            scalars::check(party, || parameter(None), element.number, number, has_floats);
                        }
                    }
                    // SYCL asks for indirect access, and leaves old addresses in the padding of its structs.
                    Some((declared, None))
                        if declared.has_pointer && kernel.open_reach.is_empty() && !reaches_host(kernel, device) =>
                    {
                        for (offset, word) in (0..).step_by(8).zip(bytes.as_chunks().0) {
                            check_member(party, &parameter(Some(offset)), u64::from_ne_bytes(*word));
                        }
                    }
                    _ => {}
                }
            }
            _ => {}
        }
    }
    for operand in arguments.operands.iter().filter(|operand| operand.buffer.arg_offset.is_none()) {
        if let Some(declared) = arguments.signature.get(operand.buffer.arg as usize).filter(|it| !it.usage.is_unused) {
            let parameter = Parameter { index: operand.buffer.arg, offset: None, name: operand.arg_name.clone() };
            check_size(party, &parameter, operand, declared, shares);
            check_image(party, &parameter, operand, declared);
        }
    }
}

/// Whether kernels may follow pointers to memory that we do not know.
fn reaches_host(kernel: &Kernel, device: u64) -> bool {
    let abilities = ask!(answer, clGetDeviceInfo(device, CL_DEVICE_SVM_CAPABILITIES)).unwrap_or(0u64);
    let unified = ask!(answer, clGetDeviceInfo(device, CL_DEVICE_SHARED_SYSTEM_MEM_CAPABILITIES_INTEL)).unwrap_or(0u64);
    abilities & CL_DEVICE_SVM_FINE_GRAIN_SYSTEM != 0
        || unified != 0
        || kernel.open_reach.contains(&CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM)
}

/// An SVM pointer that is in no live allocation.
fn check_address(party: &Party, parameter: &Parameter, address: u64, kernel: &Kernel, device: u64) {
    let ends_array = allocations::at(address - 1).is_some();
    if ends_array || reaches_host(kernel, device) {
        return;
    }
    let reason = "this device reaches only live memory from clSVMAlloc or its like".into();
    match allocations::freed_at(address) {
        Some((allocation, function)) => scalars::report(party, parameter, "unreachable", true, || {
            [format!("points into {}, which {function} has freed", names::labelled(allocation.name)), reason]
        }),
        // Another extension's allocator may have made it.
        None => scalars::report(party, parameter, "unreachable", !has_other_allocators(device), || {
            [format!("is {address:#x}, which is no shared virtual memory"), reason]
        }),
    }
}

fn has_other_allocators(device: u64) -> bool {
    let extensions = ask!(text, clGetDeviceInfo(device, CL_DEVICE_EXTENSIONS)).unwrap_or_default();
    extensions.contains("unified_svm")
}

/// A word of a struct that has pointers.
fn check_member(party: &Party, parameter: &Parameter, word: u64) {
    if word == 0 || allocations::at(word).is_some() || allocations::at(word - 1).is_some() {
        return;
    }
    let what = match allocations::freed_at(word) {
        _ if Memory::live(word).is_some() => {
            format!("is the handle of {}, and no address", names::show(Kind::Mem, word))
        }
        Some((allocation, function)) => {
            format!("points into {}, which {function} has freed", names::labelled(allocation.name))
        }
        None if peek::<u8>(word).is_some() => "points to the host's own memory, which the device cannot reach".into(),
        None => return,
    };
    let reason =
        "not proven: it is harmless if the kernel never follows it; a struct can only point to memory from clSVMAlloc";
    scalars::report(party, parameter, "unreachable", false, || [what, reason.into()]);
}

/// A buffer of structs or vectors, which the host may lay out otherwise.
fn check_size(
    party: &Party,
    parameter: &Parameter,
    operand: &Operand,
    declared: &signature::Parameter,
    shares: &Shares,
) {
    let threads = shares.threads();
    let (bytes, type_name) = (operand.region.bytes, declared.type_name.trim_end_matches(['*', ' ']));
    let (size, is_struct) = match &declared.pointee {
        Pointee::Structure(structure) => (u64::from(structure.bytes), true),
        Pointee::Element(element) if element.lanes == Lanes::PaddedThree => (element.size() as u64, false),
        Pointee::Element(element) if element.used_lanes() > 1 && layouts::built_in(type_name).is_none() => {
            (element.size() as u64, true)
        }
        _ => return,
    };
    // The host has an element for each work-item, and they are smaller than the device's.
    let host_size = Some(bytes / threads.max(1))
        .filter(|&each| threads > 1 && each * threads == bytes && (size / 4..size).contains(&each));
    // A global size that is rounded up can give the same ratio by chance.
    let is_packed_vector = !is_struct
        && host_size == Some(size / 4 * 3)
        && (!bytes.is_multiple_of(size) || shares.all_take_part(&declared.usage.reach));
    // A block of parameters may lie in a larger buffer.
    let has_room = declared.usage.reach.is_fixed && bytes >= size;
    let is_cut_struct = is_struct && !bytes.is_multiple_of(size) && operand.region.offset == 0 && !has_room;
    if !is_packed_vector && !is_cut_struct {
        return;
    }
    scalars::report(party, parameter, "size", host_size.is_some(), || {
        let (memory, elements) = (names::labelled(operand.region.memory.name), bytes as f64 / size as f64);
        let what = format!(
            "is {memory}, whose {bytes} bytes hold {} elements of the device's sizeof({type_name}) = {size}, for {threads} \
             work-items",
            (elements * 100.0).round() / 100.0
        );
        let reason = match host_size {
            Some(each) => format!(
                "the host seems to have {each} bytes for each; on a device, vectors are aligned to their size and those \
                 of three take the room of four, as cl_float3 does"
            ),
            None => {
                "not proven: the buffer may be larger than it needs to be; else the host lays the struct out otherwise"
                    .into()
            }
        };
        [what, reason]
    });
}

fn check_image(party: &Party, parameter: &Parameter, operand: &Operand, declared: &signature::Parameter) {
    let (Some(image), functions @ [used, ..]) = (operand.region.memory.image(), &declared.usage.image_functions[..])
    else {
        return;
    };
    let suffixes: &[&str] = match image.channel_type {
        CL_SIGNED_INT8 | CL_SIGNED_INT16 | CL_SIGNED_INT32 => &["imagei"],
        CL_UNSIGNED_INT8 | CL_UNSIGNED_INT16 | CL_UNSIGNED_INT32 => &["imageui"],
        CL_SNORM_INT8..=CL_UNORM_INT_101010 | CL_HALF_FLOAT | CL_FLOAT => &["imagef", "imageh"],
        _ => return,
    };
    // A kernel may choose among several by the image's type.
    if functions.iter().any(|function| suffixes.iter().any(|suffix| function.ends_with(suffix))) {
        return;
    }
    scalars::report(party, parameter, "image", true, || {
        let channel_type = gputap_specs::constant_name("cl_channel_type", image.channel_type.into());
        let channel_type = channel_type.map_or_else(|| format!("{:#x}", image.channel_type), String::from);
        let (memory, verb) = (names::labelled(operand.region.memory.name), used.split('_').next().unwrap_or_default());
        [
            format!("is {memory}, an image of {channel_type}, and the kernel calls {used} on it"),
            format!(
                "the result is undefined; to mend it, call {verb}_{}, or make the image with another type",
                suffixes[0]
            ),
        ]
    });
}
