//! Which of the device's or the kernel's limits a launch broke.

use crate::call::Call;
use crate::cuda::codes;
use crate::cuda::devices;
use crate::cuda::driver::{Shape, ask, cuda_functions, times};
use crate::cuda::functions::Function;
use crate::cuda::launch::Request;
use crate::system::peek;

cuda_functions! {
    fn cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks: *mut u32, function: u64, threads: u32, shared_bytes: usize);
}

// Values of `CUdevice_attribute`. The limits for y and z follow that for x.
const MAX_THREADS_PER_BLOCK: u32 = 1;
const MAX_BLOCK_DIM_X: u32 = 2;
const MAX_GRID_DIM_X: u32 = 5;
const MAX_REGISTERS_PER_BLOCK: u32 = 12;
const MULTIPROCESSOR_COUNT: u32 = 16;
const MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: u32 = 97;
// Values of `CUfunction_attribute`.
const KERNEL_MAX_THREADS: u32 = 0;
const STATIC_SHARED_BYTES: u32 = 1;
const REGISTERS: u32 = 4;
const MAX_DYNAMIC_SHARED_BYTES: u32 = 8;

const CLUSTER_DIMENSION: u32 = 4;
const AXES: [char; 3] = ['x', 'y', 'z'];

pub fn reasons(call: &Call) -> Vec<String> {
    let (Some(request), Some(device)) = (Request::of(call), devices::current()) else { return Vec::new() };
    let shape = request.config.shape;
    let mut reasons = sides("grid", shape.grid, device, MAX_GRID_DIM_X);
    reasons.extend(sides("block", shape.block, device, MAX_BLOCK_DIM_X));
    reasons.extend(clusters(&request));
    let function = Function::if_safe(request.function);
    reasons.extend(threads(shape, device, function.as_deref()));
    let Some(function) = function else { return reasons };
    reasons.extend(shared_memory(shape, device, &function));
    if call.code == codes::COOPERATIVE_LAUNCH_TOO_LARGE {
        reasons.extend(residency(shape, device, &function));
    }
    if let Some((number, good)) = function.last_good.with(|last| *last).filter(|_| !reasons.is_empty()) {
        reasons.push(format!("the last good launch of {}, launch {number}, had {}", function.kernel.name, good));
    }
    reasons
}

fn product(sides: [u32; 3]) -> u128 {
    sides.into_iter().map(u128::from).product()
}

fn sides(what: &str, sides: [u32; 3], device: i32, first_limit: u32) -> Vec<String> {
    let broken = |((limit, axis), side): ((u32, char), u32)| match (side, devices::attribute(device, limit)?) {
        (0, _) => Some(format!("the {what} {} is empty: its {axis} is 0", times(sides))),
        (_, most) => {
            (side > most).then(|| format!("the {what}'s {axis} of {side} is over the device's limit of {most}"))
        }
    };
    (first_limit..).zip(AXES).zip(sides).filter_map(broken).collect()
}

fn threads(shape: Shape, device: i32, function: Option<&Function>) -> Option<String> {
    let threads = product(shape.block);
    let block = format!("the block {} has {threads} threads", times(shape.block));
    let most = devices::attribute(device, MAX_THREADS_PER_BLOCK)?;
    if threads > most.into() {
        return Some(format!("{block}, over the device's limit of {most}"));
    }
    let most = function?.attribute(KERNEL_MAX_THREADS).filter(|&most| threads > most as u128)?;
    let (registers, available) =
        (function?.attribute(REGISTERS)?, devices::attribute(device, MAX_REGISTERS_PER_BLOCK)?);
    let cause = if threads * registers as u128 > available.into() {
        format!("each thread takes {registers} of a block's {available} registers")
    } else {
        "that follows from its __launch_bounds__ or its registers".into()
    };
    Some(format!("{block}, over this kernel's limit of {most}: {cause}"))
}

fn shared_memory(shape: Shape, device: i32, function: &Function) -> Option<String> {
    let wanted = i64::from(shape.shared_bytes);
    let most = function.attribute(MAX_DYNAMIC_SHARED_BYTES).filter(|&most| wanted > most.into())?;
    let fixed = function.attribute(STATIC_SHARED_BYTES)?;
    let ceiling = devices::attribute(device, MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?;
    let remedy = if wanted + i64::from(fixed) <= ceiling.into() {
        "raise it with the function attribute MAX_DYNAMIC_SHARED_SIZE_BYTES".into()
    } else {
        format!("the device allows a block {ceiling} at most, and the kernel's static shared memory takes {fixed}")
    };
    Some(format!("{wanted} bytes of dynamic shared memory are over this kernel's limit of {most}; {remedy}"))
}

fn clusters(request: &Request) -> Option<String> {
    let (config, grid) = (request.config, request.config.shape.grid);
    let attribute = |at: u64| peek::<[u32; 18]>(config.attributes.wrapping_add(at * 72));
    let mut attributes = (0..config.attribute_count.min(64).into()).filter_map(attribute);
    let [_, _, x, y, z, ..] = attributes.find(|attribute| attribute[0] == CLUSTER_DIMENSION)?;
    let uneven = grid.into_iter().zip([x, y, z]).any(|(grid, cluster)| cluster != 0 && grid % cluster != 0);
    uneven.then(|| format!("the grid {} is no multiple of the cluster {}", times(grid), times([x, y, z])))
}

fn residency(shape: Shape, device: i32, function: &Function) -> Option<String> {
    let (handle, threads) = (function.in_context()?, product(shape.block).try_into().ok()?);
    // SAFETY: the function is live, and the pointer is a place for the answer.
    let each = ask(|blocks| unsafe {
        cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks, handle, threads, shape.shared_bytes as usize)
    })?;
    let (count, blocks) = (devices::attribute(device, MULTIPROCESSOR_COUNT)?, product(shape.grid));
    (blocks > (each * count).into()).then(|| {
        format!(
            "a cooperative launch runs all its {blocks} blocks at once, and {count} multiprocessors hold {each} each"
        )
    })
}
