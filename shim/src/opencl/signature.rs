//! The names and types of a kernel's parameters.
//!
//! Drivers refuse them unless the program was built with `-cl-kernel-arg-info`. We then build a twin with that option and
//! ask it, so the program's own options, binaries and answers stay exactly as they are.

use super::build_types;
use super::builds;
use super::driver::{self, Owned, ask, check};
use super::headers::Headers;
use super::kernel::Kernel;
use super::kernel_text::{ProgramText, Usage};
use super::layouts::{self, Definitions, Pointee};
use super::lineage::Lineage;
pub use super::parameter::{Parameter, Signature};
use super::spirv;
use crate::system::{Lock, PerProcess};
use gputap_format::journal::Name;
use opencl_sys::*;
use std::cell::LazyCell;
use std::collections::HashMap;
use std::ffi::CString;
use std::ptr::null_mut;

/// By program and kernel name.
type Signatures = HashMap<Name, HashMap<String, Signature>>;

static SIGNATURES: PerProcess<Lock<Signatures>> = PerProcess::new();

/// The kernel must be live, and built for the device.
pub fn of(kernel: &Kernel, device: u64) -> Signature {
    let symbol = &kernel.names.symbol;
    if let Some(known) = SIGNATURES.lock().get(&kernel.program_name).and_then(|kernels| kernels.get(symbol)) {
        return known.clone();
    }
    let lineage = Lineage::of(kernel.program);
    let mut learnt: HashMap<_, _> = lineage.modules().into_iter().flat_map(spirv::signatures).collect();
    if learnt.get(symbol).is_none_or(|signature| signature.len() != kernel.values.len()) {
        learnt.remove(symbol);
        learnt.extend(ask_driver(kernel, device, &lineage));
    }
    let signature = learnt.entry(symbol.clone()).or_default().clone();
    SIGNATURES.lock().entry(kernel.program_name).or_default().extend(learnt);
    signature
}

/// The kernel's signature, and those of its program's other kernels where they come at no further cost.
fn ask_driver(kernel: &Kernel, device: u64, lineage: &Lineage) -> HashMap<String, Signature> {
    let symbol = &kernel.names.symbol;
    let source = lineage.text(kernel.program);
    let (options, directory) = match lineage.origin() {
        Some(origin) => (origin.as_one_build().1, origin.build.directory.clone()),
        None => (
            ask!(text, clGetProgramBuildInfo(kernel.program, device, CL_PROGRAM_BUILD_OPTIONS)).unwrap_or_default(),
            std::env::current_dir().unwrap_or_default(),
        ),
    };
    let (mut text, mut is_whole) = (source.clone(), true);
    if source.contains("include") {
        let headers;
        (headers, is_whole) = Headers::read(source.as_bytes(), &options, &directory, &Default::default()).text();
        is_whole |= !source.lines().any(|line| line.trim_start_matches([' ', '\t', '#']).starts_with("include"));
        text = format!("{headers}\n{source}");
    }
    let definitions = LazyCell::new(|| Definitions::read(&text, &options, is_whole));
    let pointee = |name: &str| layouts::built_in(name).map_or_else(|| definitions.pointee(name), Pointee::Element);
    let kernel_text = LazyCell::new(|| ProgramText::read(&text, &options));
    let usage = |kernel: &str, parameter: &str| {
        let usage = if crate::order::is_on() { kernel_text.usage(kernel, parameter) } else { Usage::default() };
        // A header that is missing may have any macro.
        if is_whole { usage } else { Usage { has_atomics: usage.has_atomics, ..Usage::default() } }
    };
    let program = Program {
        pointee: &pointee,
        usage: &usage,
        has_pointer: &|type_name| crate::order::checks_usage() && definitions.has_pointer(type_name),
        options: &options,
        may_hold_halves: text.contains("half") || options.contains("half"),
    };
    let read = |kernel| read(kernel, &program);
    match read(kernel.handle) {
        Some(signature) => HashMap::from([(symbol.clone(), signature)]),
        None => read_twin(kernel, device, &source, &options, &read)
            .inspect_err(|why| tracing::debug!(symbol, why, "no argument info"))
            .unwrap_or_default(),
    }
}

/// The program is about to be built anew, maybe with other types.
pub fn forget(program: Name) {
    SIGNATURES.lock().remove(&program);
}

/// What a program's text says of its kernels' parameters.
struct Program<'a> {
    pointee: &'a dyn Fn(&str) -> Pointee,
    /// By the kernel's name and the parameter's.
    usage: &'a dyn Fn(&str, &str) -> Usage,
    has_pointer: &'a dyn Fn(&str) -> bool,
    options: &'a str,
    may_hold_halves: bool,
}

fn read(kernel: u64, program: &Program) -> Option<Signature> {
    let symbol = ask!(text, clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME)).unwrap_or_default();
    let parameter = |index| {
        let space = ask!(answer, clGetKernelArgInfo(kernel, index, CL_KERNEL_ARG_ADDRESS_QUALIFIER))?;
        let type_name = ask!(text, clGetKernelArgInfo(kernel, index, CL_KERNEL_ARG_TYPE_NAME))?;
        let access: Option<u32> = ask!(answer, clGetKernelArgInfo(kernel, index, CL_KERNEL_ARG_ACCESS_QUALIFIER));
        let qualifiers = ask!(answer, clGetKernelArgInfo(kernel, index, CL_KERNEL_ARG_TYPE_QUALIFIER)).unwrap_or(0u64);
        let pointee = type_name.strip_suffix('*');
        let name = ask!(text, clGetKernelArgInfo(kernel, index, CL_KERNEL_ARG_NAME)).unwrap_or_default();
        let is_bytes =
            pointee.is_some_and(|pointee| matches!(pointee.trim(), "uchar" | "char" | "unsigned char" | "void"));
        let mut usage = (program.usage)(&symbol, &name);
        usage.has_atomics |= qualifiers & u64::from(CL_KERNEL_ARG_TYPE_VOLATILE) != 0;
        Some(Parameter {
            usage,
            pointers: Vec::new(),
            defined_as: match (pointee.is_none() && crate::order::is_on()).then(|| (program.pointee)(&type_name)) {
                Some(Pointee::Element(element)) if element.used_lanes() == 1 => Some(element),
                _ => None,
            },
            has_pointer: pointee.is_none() && (program.has_pointer)(&type_name),
            is_write_only: pointee.is_none() && access == Some(CL_KERNEL_ARG_ACCESS_WRITE_ONLY),
            built_for: is_bytes.then(|| build_types::of(&name, program.options)).flatten(),
            name,
            read_only: match pointee {
                Some(_) => {
                    space == CL_KERNEL_ARG_ADDRESS_CONSTANT || qualifiers & u64::from(CL_KERNEL_ARG_TYPE_CONST) != 0
                }
                None => access == Some(CL_KERNEL_ARG_ACCESS_READ_ONLY),
            },
            pointee: pointee.map(|pointee| (program.pointee)(pointee.trim())).unwrap_or_default(),
            may_hold_halves: program.may_hold_halves,
            space,
            type_name,
        })
    };
    (0..ask!(answer, clGetKernelInfo(kernel, CL_KERNEL_NUM_ARGS))?).map(parameter).collect()
}

/// The signatures of all the program's kernels, so that it is built only once more.
fn read_twin(
    kernel: &Kernel,
    device: u64,
    source: &str,
    options: &str,
    read: &dyn Fn(u64) -> Option<Signature>,
) -> Result<HashMap<String, Signature>, String> {
    // Without `-w`, compilers would print their warnings a second time.
    let options = format!("{options} -w -cl-kernel-arg-info");
    let built = |twin: Owned| build(&twin, device, &options).map(|()| twin);
    // The source is quicker, where there is one and its headers are still there.
    let twin = (!source.is_empty()).then(|| from_source(kernel.context, source).and_then(built).ok()).flatten();
    let twin = twin.map_or_else(|| from_binary(kernel, device).and_then(built), Ok)?;
    let symbols = ask!(text, clGetProgramInfo(twin.handle, CL_PROGRAM_KERNEL_NAMES)).unwrap_or_default();
    let signature = |symbol: &str| read(kernel_of(&twin, symbol).ok()?.handle);
    Ok(symbols.split(';').map(|symbol| (symbol.into(), signature(symbol).unwrap_or_default())).collect())
}

pub fn from_source(context: u64, source: &str) -> Result<Owned, String> {
    // SAFETY: the context is live, and there is one text of that length.
    let create = |code| unsafe { driver::clCreateProgramWithSource(context, 1, &source.as_ptr(), &source.len(), code) };
    Owned::create("clCreateProgramWithSource", driver::clReleaseProgram, create)
}

fn from_binary(kernel: &Kernel, device: u64) -> Result<Owned, String> {
    let (devices, binaries) = (builds::devices(kernel.program), builds::binaries(kernel.program)?);
    // A sub-device runs its parent's binary.
    let position = devices.iter().position(|&listed| listed == device).unwrap_or(0);
    let binary = binaries.get(position).filter(|binary| !binary.is_empty()).ok_or("it has no binary")?;
    // SAFETY: the context is live, and there is one device and one binary of that length.
    let create = |code| unsafe {
        driver::clCreateProgramWithBinary(kernel.context, 1, &device, &binary.len(), &binary.as_ptr(), null_mut(), code)
    };
    Owned::create("clCreateProgramWithBinary", driver::clReleaseProgram, create)
}

pub fn build(program: &Owned, device: u64, options: &str) -> Result<(), String> {
    let options = CString::new(options).unwrap_or_default();
    // SAFETY: the program is ours, and the options end in a NUL.
    check("clBuildProgram", unsafe { driver::clBuildProgram(program.handle, 1, &device, options.as_ptr(), 0, 0) })
}

pub fn kernel_of(program: &Owned, symbol: &str) -> Result<Owned, String> {
    let symbol = CString::new(symbol).unwrap_or_default();
    // SAFETY: the program is ours, and the name ends in a NUL.
    let create = |code| unsafe { driver::clCreateKernel(program.handle, symbol.as_ptr(), code) };
    Owned::create("clCreateKernel", driver::clReleaseKernel, create)
}
