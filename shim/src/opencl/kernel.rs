//! Kernel objects and the values of their arguments.

use super::args;
use super::driver::ask;
use crate::call::{Call, View};
use crate::launch::kernels;
use crate::system::{BriefLock, HandleMap, KeptErrno, PerProcess};
use crate::track::{self, names};
use gputap_format::{index, journal::Name, processor::Frame};
use gputap_specs::Kind;
use opencl_sys::*;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::Acquire, Ordering::Relaxed, Ordering::Release};

#[derive(Clone)]
pub struct Kernel {
    pub handle: u64,
    pub names: &'static index::Kernel,
    pub context: u64,
    pub program: u64,
    pub program_name: Name,
    pub values: Vec<Value>,
    /// The SVM pointers that it follows without having them as arguments.
    pub indirect: Vec<u64>,
    /// The same for unified shared memory. Either list replaces only itself.
    pub indirect_usm: Vec<u64>,
    /// The `cl_kernel_exec_info` switches that are on, with which it may follow pointers to memory that nobody has listed.
    pub open_reach: Vec<u32>,
    /// It is our clone of a kernel in a command buffer, and has no name.
    pub is_twin: bool,
}

/// An argument as the program set it. A handle among the bytes is looked up at the launch, as drivers do.
#[derive(Clone, Default, PartialEq)]
pub enum Value {
    #[default]
    Unset,
    Bytes(Vec<u8>),
    /// A size with a NULL value: local memory, or a NULL buffer.
    Size(u64),
    Address(u64),
}

#[derive(Default)]
struct Entry {
    kernel: BriefLock<Option<Kernel>>,
    /// The first arguments, where they were last set to four or eight bytes. These spare `clSetKernelArg` the lock.
    words: [Word; 32],
}

#[derive(Default)]
struct Word {
    bits: AtomicU64,
    /// 0 where the kernel's `values` have the argument.
    size: AtomicU8,
}

static KERNELS: PerProcess<HandleMap<Entry>> = PerProcess::new();

impl Kernel {
    /// Looks at a kernel, also one that has been released. Only [`Kernel::find`] has its values. `look` must not call the driver.
    #[inline]
    pub fn with<T>(handle: u64, look: impl FnOnce(&mut Self) -> T) -> Option<T> {
        KERNELS.get(handle)?.kernel.with(|kernel| kernel.as_mut().map(look))
    }

    pub fn handles() -> impl Iterator<Item = u64> {
        KERNELS.iter().map(|entry| entry.0)
    }

    /// The kernel as it is now.
    pub fn find(handle: u64) -> Option<Self> {
        let mut kernel = Self::with(handle, |kernel| kernel.clone())?;
        for (value, word) in kernel.values.iter_mut().zip(&KERNELS.get(handle)?.words) {
            if let size @ 1.. = word.size.load(Acquire) {
                *value = Value::Bytes(word.bits.load(Relaxed).to_le_bytes()[..size.into()].into());
            }
        }
        Some(kernel)
    }

    /// Asks about a kernel that the driver has just made or accepted.
    #[cold]
    pub fn learn(handle: u64) -> &'static index::Kernel {
        let number = |name| ask!(answer, clGetKernelInfo(handle, name)).unwrap_or(0u64);
        let symbol = ask!(text, clGetKernelInfo(handle, CL_KERNEL_FUNCTION_NAME)).unwrap_or_default();
        let count: u32 = ask!(answer, clGetKernelInfo(handle, CL_KERNEL_NUM_ARGS)).unwrap_or(0);
        let (names, program) = (kernels::named(&symbol), number(CL_KERNEL_PROGRAM));
        let kernel = Self {
            handle,
            names,
            context: number(CL_KERNEL_CONTEXT),
            program,
            program_name: names::name(Kind::Program, program),
            values: vec![Value::Unset; count as usize],
            indirect: Vec::new(),
            indirect_usm: Vec::new(),
            open_reach: Vec::new(),
            is_twin: false,
        };
        super::programs::keep_if_asked(program);
        kernel.enter();
        names
    }

    /// Follows our own clone of this kernel, and returns its handle.
    pub fn adopt_twin(self, handle: u64) -> u64 {
        Self { handle, is_twin: true, ..self }.enter();
        handle
    }

    fn enter(self) {
        let entry = KERNELS.get_or_default(self.handle);
        entry.words.iter().for_each(|word| word.size.store(0, Relaxed));
        entry.kernel.with(|known| known.replace(self));
    }
}

pub fn create(call: &mut Call) {
    if call.forward() && call.value != 0 {
        Kernel::learn(call.value);
    }
}

pub fn create_all(call: &mut Call) {
    let args::clCreateKernelsInProgram { program, num_kernels, kernels, num_kernels_ret } = call.args();
    if call.forward() && !kernels.is_null() {
        let count = ask!(answer, clGetProgramInfo(program, CL_PROGRAM_NUM_KERNELS)).unwrap_or(0usize);
        // SAFETY: the driver has just written a handle for each of the program's kernels.
        let handles = unsafe { std::slice::from_raw_parts(kernels, count.min(num_kernels as usize)) };
        for &handle in handles {
            // Without `num_kernels_ret`, the call's row could not tell how many there are.
            if num_kernels_ret.is_null() && num_kernels != 1 {
                track::created(Kind::Kernel, handle, call);
            }
            Kernel::learn(handle);
        }
    }
}

pub fn clone(call: &mut Call) {
    create(call);
    if let Some(original) = Kernel::find(call.arg("source_kernel")).filter(|_| call.code == 0) {
        Kernel::with(call.value, |kernel| *kernel = Kernel { handle: call.value, ..original });
    }
}

#[cold]
#[inline(never)]
fn replace_value(handle: u64, index: u32, make: impl Fn() -> Value) {
    let (_errno, index) = (KeptErrno::new(), index as usize);
    let attempt = || Kernel::with(handle, |kernel| kernel.values.get_mut(index).map(|value| *value = make()));
    // A forked child meets its parent's kernels this way.
    if attempt().is_none() {
        Kernel::learn(handle);
        attempt();
    }
    if let Some(word) = word(handle, index) {
        word.size.store(0, Relaxed);
    }
}

#[inline(always)]
fn word(handle: u64, index: usize) -> Option<&'static Word> {
    KERNELS.get(handle)?.words.get(index)
}

pub fn note_arg(frame: &Frame) {
    let args::clSetKernelArg { kernel, arg_index, arg_size: size, arg_value } = View::of(frame);
    // SAFETY: the driver has just copied these bytes.
    let bytes = (arg_value != 0).then(|| unsafe { std::slice::from_raw_parts(arg_value as *const u8, size as usize) });
    let bits = match bytes {
        Some(&[a, b, c, d]) => Some(u32::from_le_bytes([a, b, c, d]).into()),
        bytes => bytes.and_then(|bytes| bytes.try_into().ok()).map(u64::from_le_bytes),
    };
    match bits.zip(word(kernel, arg_index as usize)) {
        Some((bits, word)) => {
            word.bits.store(bits, Relaxed);
            word.size.store(size as u8, Release);
        }
        None => replace_value(kernel, arg_index, move || {
            bytes.map_or(Value::Size(size), |bytes| Value::Bytes(bytes.into()))
        }),
    }
}

pub fn note_address(frame: &Frame) {
    let args::clSetKernelArgSVMPointer { kernel, arg_index, arg_value } = View::of(frame);
    replace_value(kernel, arg_index, || Value::Address(arg_value));
}

pub fn set_exec_info(call: &mut Call) {
    const INDIRECT_ACCESS: std::ops::RangeInclusive<u32> =
        CL_KERNEL_EXEC_INFO_INDIRECT_HOST_ACCESS_INTEL..=CL_KERNEL_EXEC_INFO_INDIRECT_SHARED_ACCESS_INTEL;
    let args::clSetKernelExecInfo { kernel, param_name: name, param_value_size, param_value } = call.args();
    if !call.forward() {
        return;
    }
    let bytes = match param_value {
        0 => &[],
        // SAFETY: the driver has just read these bytes.
        _ => unsafe { std::slice::from_raw_parts(param_value as *const u8, param_value_size as usize) },
    };
    let list = || bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)).collect();
    Kernel::with(kernel, |kernel| {
        if name == CL_KERNEL_EXEC_INFO_SVM_PTRS {
            kernel.indirect = list();
        } else if name == CL_KERNEL_EXEC_INFO_USM_PTRS_INTEL {
            kernel.indirect_usm = list();
        } else if name == CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM || INDIRECT_ACCESS.contains(&name) {
            kernel.open_reach.retain(|&switch| switch != name);
            kernel.open_reach.extend(bytes.iter().any(|&byte| byte != 0).then_some(name));
        }
    });
}
