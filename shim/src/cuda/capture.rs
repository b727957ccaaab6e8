//! What a replay needs besides a launch's arguments and their memory.

use super::driver::{ask, cuda_functions};
use super::launch::Job;
use super::modules::{self, Module};
use super::targets::Target;
use super::unread::{Obstacle, Unread};
use super::{devices, functions::Function};
use crate::observe::scanned::Setup;
use crate::track::{
    self,
    allocations::{self, Allocation, Space},
};
use gputap_format::index::{Api, Buffer, Capture, LaunchAttribute};
use std::ffi::{CString, c_char};

cuda_functions! {
    fn cuModuleGetGlobal_v2(address: *mut u64, bytes: *mut u64, module: u64, name: *const c_char);
    fn cuLibraryGetGlobal(address: *mut u64, bytes: *mut u64, library: u64, name: *const c_char);
    fn cuLibraryGetManaged(address: *mut u64, bytes: *mut u64, library: u64, name: *const c_char);
}

/// The `CUfunction_attribute`s that can be set: dynamic shared memory, its carve-out, and those of clusters.
const SETTABLE_ATTRIBUTES: [u32; 7] = [8, 9, 11, 12, 13, 14, 15];

const HAS_OBJECT: &str = "its arguments hold what seems to be a texture or surface, which a replay cannot make again";

/// Keeps the kernel's module in the run, and adds its variables and all else that it can reach to the job's targets. The caller has entered the
/// job's context.
pub fn prepare(job: &mut Job) -> Capture {
    let invocation = job.invocation.clone();
    let module = modules::of_kernel(invocation.function.handle);
    let mut capture = Capture {
        program: module.as_ref().and_then(|module| module.program()),
        device: devices::name(job.stream.context.device),
        function_attributes: function_attributes(&invocation.function),
        launch_attributes: launch_attributes(job),
        ..Capture::default()
    };
    let obstacle = match module {
        _ if invocation.bytes.is_none() => Some("its arguments could not be read"),
        _ if job.has_objects => Some(HAS_OBJECT),
        None => Some("its module was loaded in a way that gputap does not see"),
        Some(_) if capture.program.is_none() => Some("its module could not be kept"),
        Some(module) => {
            add_variables(job, &module, &mut capture);
            super::reach::extend(job);
            None
        }
    };
    Capture { obstacle: obstacle.map(String::from), ..capture }
}

/// For a launch that a check has found guilty. Its module may be gone by now, so the driver is not asked about the function.
pub fn of_guilty(job: &Job) -> Result<Setup, String> {
    const MOST_DYNAMIC_SHARED_BYTES: u32 = 8;
    let is_needed = |it: &&Unread| it.is_loss() || matches!(it.obstacle, Obstacle::Multicast | Obstacle::Scratch);
    if let Some(Unread { buffer, obstacle }) = job.unread.iter().find(is_needed) {
        return Err(format!("argument {} was not kept: {}", buffer.arg_text(), obstacle.reason()));
    }
    if job.has_objects {
        return Err(HAS_OBJECT.into());
    }
    let module =
        job.invocation.function.module.clone().ok_or("its module was loaded in a way that gputap does not see")?;
    let shared_bytes = job.invocation.shape.shared_bytes as i32;
    let capture = Capture {
        device: track::devices::name(Api::Cuda, job.stream.context.device as u64),
        function_attributes: Vec::from_iter((shared_bytes > 0).then_some((MOST_DYNAMIC_SHARED_BYTES, shared_bytes))),
        launch_attributes: launch_attributes(job),
        ..Capture::default()
    };
    Ok(Setup { capture, keep_code: Box::new(move || module.keep_as_evidence()) })
}

fn launch_attributes(job: &Job) -> Vec<LaunchAttribute> {
    job.invocation.attributes.iter().map(|it| LaunchAttribute { id: it.id, value: it.value.into() }).collect()
}

fn function_attributes(function: &Function) -> Vec<(u32, i32)> {
    SETTABLE_ATTRIBUTES.into_iter().filter_map(|id| Some((id, function.attribute(id)?))).collect()
}

fn add_variables(job: &mut Job, module: &Module, capture: &mut Capture) {
    let symbols = module.variables(job.stream.context.device).iter();
    let found = symbols.filter_map(|symbol| Some((symbol, locate(module, symbol)?)));
    let found = found.filter(|(symbol, (_, bytes))| holds_state(symbol, *bytes));
    for (arg, (symbol, (address, bytes))) in (job.next_spare_arg()..).zip(found) {
        // An argument that points into it must go on doing so in a replay, where the variable has a new place.
        let is_inside = |target: &Target| (address..address + bytes).contains(&target.address);
        job.targets.retain(|target| !is_inside(target) || allocations::at(target.address).is_some());
        capture.globals.insert(symbol.clone(), arg);
        let buffer = Buffer { arg, memory: symbol.clone(), address: Some(address), bytes, ..Buffer::default() };
        let allocation = Allocation::new(module.name, address, bytes, Space::Borrowed, module.context).into();
        // The driver copies constant memory, which a kernel of another module may not be able to read.
        job.targets.push(Target { is_within_reach: false, ..Target::new(address, buffer, allocation) });
    }
}

/// Leaves out what the compiler made: the texts of assertions, tables of virtual functions, whose addresses a replay must
/// not overwrite, and the dozens of empty tag objects in each module that includes Thrust.
fn holds_state(symbol: &str, bytes: u64) -> bool {
    let is_tag = bytes == 1 && symbol.contains("_INTERNAL_");
    bytes > 0 && !is_tag && !symbol.starts_with("__unnamed_") && !symbol.starts_with("_ZTV")
}

/// A variable's address and size.
fn locate(module: &Module, symbol: &str) -> Option<(u64, u64)> {
    let symbol = CString::new(symbol).ok()?;
    let queries: &[_] = if module.is_library() {
        &[cuLibraryGetGlobal as unsafe fn(_, _, _, _) -> _, cuLibraryGetManaged]
    } else {
        &[cuModuleGetGlobal_v2 as unsafe fn(_, _, _, _) -> _]
    };
    queries.iter().find_map(|query| {
        // SAFETY: the module is loaded, and the pointers are places for the answers.
        ask(|(address, bytes): &mut (u64, u64)| unsafe { query(address, bytes, module.handle, symbol.as_ptr()) })
    })
}
