//! The names and types of a kernel's parameters.
//!
//! Drivers refuse them unless the program was built with `-cl-kernel-arg-info`. We then build a twin with that option and
//! ask it, so the program's own options, binaries and answers stay exactly as they are.

use super::driver::{self, Owned, ask, check};
use super::kernel::Kernel;
use super::programs;
use crate::system::{Lock, PerProcess};
use gputap_format::element::{ElementType, Lanes};
use gputap_format::journal::Name;
use opencl_sys::*;
use std::collections::HashMap;
use std::ffi::CString;
use std::ptr::null_mut;
use std::sync::Arc;

#[derive(Clone, Debug)]
pub struct Parameter {
    pub name: String,
    pub type_name: String,
    /// One of `CL_KERNEL_ARG_ADDRESS_*`.
    pub space: u32,
    pub read_only: bool,
    /// What a pointer points to.
    pub element: Option<ElementType>,
}

/// Empty where the driver does not tell.
pub type Signature = Arc<[Parameter]>;

/// By program and kernel name.
type Signatures = HashMap<Name, HashMap<String, Signature>>;

static SIGNATURES: PerProcess<Lock<Signatures>> = PerProcess::new();

impl Parameter {
    pub fn is_memory(&self) -> bool {
        let is_object = self.type_name.starts_with("image") || self.type_name.starts_with("pipe");
        matches!(self.space, CL_KERNEL_ARG_ADDRESS_GLOBAL | CL_KERNEL_ARG_ADDRESS_CONSTANT) || is_object
    }
}

/// The kernel must be live, and built for the device.
pub fn of(kernel: &Kernel, device: u64) -> Signature {
    let symbol = &kernel.names.symbol;
    if let Some(known) = SIGNATURES.lock().get(&kernel.program_name).and_then(|kernels| kernels.get(symbol)) {
        return known.clone();
    }
    let source = ask!(text, clGetProgramInfo(kernel.program, CL_PROGRAM_SOURCE)).unwrap_or_default();
    let mut learnt = match read(kernel.handle, &source) {
        Some(signature) => HashMap::from([(symbol.clone(), signature)]),
        None => read_twin(kernel, device, &source)
            .inspect_err(|why| tracing::debug!(symbol, why, "no argument info"))
            .unwrap_or_default(),
    };
    let signature = learnt.entry(symbol.clone()).or_default().clone();
    SIGNATURES.lock().entry(kernel.program_name).or_default().extend(learnt);
    signature
}

/// The program is about to be built anew, maybe with other types.
pub fn forget(program: Name) {
    SIGNATURES.lock().remove(&program);
}

fn read(kernel: u64, source: &str) -> Option<Signature> {
    let parameter = |index| {
        let space = ask!(answer, clGetKernelArgInfo(kernel, index, CL_KERNEL_ARG_ADDRESS_QUALIFIER))?;
        let type_name = ask!(text, clGetKernelArgInfo(kernel, index, CL_KERNEL_ARG_TYPE_NAME))?;
        let access: Option<u32> = ask!(answer, clGetKernelArgInfo(kernel, index, CL_KERNEL_ARG_ACCESS_QUALIFIER));
        let qualifiers = ask!(answer, clGetKernelArgInfo(kernel, index, CL_KERNEL_ARG_TYPE_QUALIFIER)).unwrap_or(0u64);
        let pointee = type_name.strip_suffix('*');
        Some(Parameter {
            name: ask!(text, clGetKernelArgInfo(kernel, index, CL_KERNEL_ARG_NAME)).unwrap_or_default(),
            read_only: match pointee {
                Some(_) => {
                    space == CL_KERNEL_ARG_ADDRESS_CONSTANT || qualifiers & u64::from(CL_KERNEL_ARG_TYPE_CONST) != 0
                }
                None => access == Some(CL_KERNEL_ARG_ACCESS_READ_ONLY),
            },
            element: pointee.and_then(|pointee| element(pointee.trim(), source)),
            space,
            type_name,
        })
    };
    (0..ask!(answer, clGetKernelInfo(kernel, CL_KERNEL_NUM_ARGS))?).map(parameter).collect()
}

/// The signatures of all the program's kernels, so that it is built only once more.
fn read_twin(kernel: &Kernel, device: u64, source: &str) -> Result<HashMap<String, Signature>, String> {
    let options = ask!(text, clGetProgramBuildInfo(kernel.program, device, CL_PROGRAM_BUILD_OPTIONS));
    // Without `-w`, compilers would print their warnings a second time.
    let options = format!("{} -w -cl-kernel-arg-info", options.unwrap_or_default());
    let built = |twin: Owned| build(&twin, device, &options).map(|()| twin);
    // The source is quicker, where there is one and its headers are still there.
    let twin = (!source.is_empty()).then(|| from_source(kernel.context, source).and_then(built).ok()).flatten();
    let twin = twin.map_or_else(|| from_binary(kernel, device).and_then(built), Ok)?;
    let symbols = ask!(text, clGetProgramInfo(twin.handle, CL_PROGRAM_KERNEL_NAMES)).unwrap_or_default();
    let signature = |symbol: &str| read(kernel_of(&twin, symbol).ok()?.handle, source);
    Ok(symbols.split(';').map(|symbol| (symbol.into(), signature(symbol).unwrap_or_default())).collect())
}

pub fn from_source(context: u64, source: &str) -> Result<Owned, String> {
    // SAFETY: the context is live, and there is one text of that length.
    let create = |code| unsafe { driver::clCreateProgramWithSource(context, 1, &source.as_ptr(), &source.len(), code) };
    Owned::create("clCreateProgramWithSource", driver::clReleaseProgram, create)
}

fn from_binary(kernel: &Kernel, device: u64) -> Result<Owned, String> {
    let (devices, binaries) = (programs::devices(kernel.program), programs::binaries(kernel.program)?);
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

/// Argument info names a `typedef`, not its meaning. Where the source gives it just one meaning, that is taken.
fn element(type_name: &str, source: &str) -> Option<ElementType> {
    let mut name = type_name.to_owned();
    for _ in 0..4 {
        if let Some(element) = built_in(&name) {
            return Some(element);
        }
        let definitions = source.split("typedef").skip(1).filter_map(|rest| {
            let words: Vec<_> = rest.split(';').next()?.split_whitespace().collect();
            words.split_last().filter(|(defined, _)| **defined == name).map(|(_, meaning)| meaning.join(" "))
        });
        name = definitions.map(Some).reduce(|one, other| one.filter(|one| Some(one) == other.as_ref()))??;
    }
    None
}

pub fn built_in(name: &str) -> Option<ElementType> {
    let name = name.replace("unsigned ", "u");
    let name = name.strip_prefix("atomic_").unwrap_or(&name);
    let scalar = name.trim_end_matches(|c: char| c.is_ascii_digit());
    let lanes = match &name[scalar.len()..] {
        "" => Lanes::Packed(1),
        "3" => Lanes::PaddedThree,
        count @ ("2" | "4" | "8" | "16") => Lanes::Packed(count.parse().ok()?),
        _ => return None,
    };
    match scalar {
        // pyopencl's complex numbers.
        "cfloat_t" => "c64".parse().ok(),
        "cdouble_t" => "c128".parse().ok(),
        _ => Some(ElementType { number: scalar.parse::<ElementType>().ok()?.number, lanes }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn type_names_and_unambiguous_typedefs_give_elements() {
        let source = "typedef float real; typedef real sample;\n#if X\ntypedef int T;\n#else\ntypedef float T;\n#endif
            typedef struct { float x; } point; typedef unsigned short word;";
        let expected = [
            ("float", Some("f32")),
            ("uchar16", Some("u8x16")),
            ("unsigned int", Some("u32")),
            ("double3", Some("f64x3p")),
            ("half", Some("f16")),
            ("sample", Some("f32")),
            ("word", Some("u16")),
            ("T", None),
            ("point", None),
            ("void", None),
        ];
        for (name, expected) in expected {
            assert_eq!(element(name, source).map(String::from).as_deref(), expected, "{name}");
        }
    }
}
