//! The one table of calls that fail in healthy programs.

use crate::index::Api;
use opencl_sys::*;

const CUDA_ERROR_INVALID_VALUE: i32 = 1;
const CUDA_ERROR_OUT_OF_MEMORY: i32 = 2;
const CUDA_ERROR_DEINITIALIZED: i32 = 4;
const CUDA_ERROR_INVALID_CONTEXT: i32 = 201;
const CUDA_ERROR_NO_BINARY_FOR_GPU: i32 = 209;
const CUDA_ERROR_INVALID_HANDLE: i32 = 400;
const CUDA_ERROR_NOT_FOUND: i32 = 500;
pub(crate) const CUDA_ERROR_NOT_READY: i32 = 600;
const CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED: i32 = 704;
const CUDA_ERROR_CONTEXT_IS_DESTROYED: i32 = 709;
const CUDA_ERROR_NOT_PERMITTED: i32 = 800;
const CUDA_ERROR_NOT_SUPPORTED: i32 = 801;

pub struct Routine {
    api: Api,
    /// A function's name holds one of these.
    functions: &'static [&'static str],
    results: &'static [i32],
    pub condition: Condition,
    pub reason: &'static str,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Condition {
    /// The result is an answer, and not even an expected finding.
    NoError,
    Always,
    /// The first argument is NULL.
    NullHandle,
    /// The file name of the library or program that made the call starts like this.
    CalledBy(&'static str),
    /// The name of the kernel that is asked for holds this.
    AsksFor(&'static str),
    /// The query is one of an extension, and has room for its answer.
    AsksExtension,
    /// A look-up has a name, a place for the answer and valid flags. Only its version is left to be refused.
    AsksNewerVersion,
    /// The thread's next allocation is a retry, and succeeds. That is known only later.
    Retried,
    /// A later call asks the same of the same event, and succeeds.
    Answered,
}

const ANY_FUNCTION: &[&str] = &[""];
const ANY_RESULT: &[i32] = &[];
const KERNEL_LOOKUPS: &[&str] =
    &["cuLibraryGetKernel", "cuModuleGetFunction", "cuKernelGetFunction", "cuLibraryGetModule"];
const NCCL_PROBES: &str = "NCCL looks up all its kernels at start-up, and skips those that are not for this GPU";
const RETRIED: &str = "the allocation was tried again and succeeded, as when PyTorch empties its cache";
const NULL_RELEASED: &str = "releasing NULL does nothing, and clean-up code relies on that";

/// The first row that fits counts.
static TABLE: &[Routine] = &[
    Routine {
        api: Api::Cuda,
        functions: ANY_FUNCTION,
        results: &[CUDA_ERROR_NOT_READY],
        condition: Condition::NoError,
        reason: "a poll's answer",
    },
    Routine {
        api: Api::Cuda,
        functions: &["cuCtxGetDevice"],
        results: &[CUDA_ERROR_INVALID_CONTEXT],
        condition: Condition::NoError,
        reason: "the runtime asks whether there is a context",
    },
    Routine {
        api: Api::Cuda,
        functions: &["Unload", "Release", "Destroy", "Free"],
        results: &[CUDA_ERROR_DEINITIALIZED],
        condition: Condition::NoError,
        reason: "the driver has shut down at exit, and has freed everything",
    },
    Routine {
        api: Api::Cuda,
        functions: &["cuCtx", "cuDevice", "Unregister", "Unmap"],
        results: &[CUDA_ERROR_DEINITIALIZED],
        condition: Condition::Always,
        reason: "a library such as cuFFT cleans up at exit, after the driver has shut down and freed everything",
    },
    Routine {
        api: Api::Cuda,
        functions: ANY_FUNCTION,
        results: &[CUDA_ERROR_DEINITIALIZED],
        condition: Condition::CalledBy("libcufft"),
        reason: "cuFFT cleans up at exit, after the driver has shut down and freed everything",
    },
    Routine {
        api: Api::Cuda,
        functions: &["Unload", "Destroy", "Free"],
        results: &[CUDA_ERROR_INVALID_CONTEXT, CUDA_ERROR_CONTEXT_IS_DESTROYED],
        condition: Condition::CalledBy("libcufft"),
        reason: "cuFFT cleans up after its context has gone, which freed everything",
    },
    Routine {
        api: Api::Cuda,
        functions: KERNEL_LOOKUPS,
        results: &[CUDA_ERROR_NOT_FOUND, CUDA_ERROR_NO_BINARY_FOR_GPU],
        condition: Condition::CalledBy("libnccl"),
        reason: NCCL_PROBES,
    },
    // NCCL can be linked statically.
    Routine {
        api: Api::Cuda,
        functions: KERNEL_LOOKUPS,
        results: &[CUDA_ERROR_NOT_FOUND, CUDA_ERROR_NO_BINARY_FOR_GPU],
        condition: Condition::AsksFor("nccl"),
        reason: NCCL_PROBES,
    },
    Routine {
        api: Api::Cuda,
        functions: &["cuGetProcAddress"],
        results: &[CUDA_ERROR_NOT_FOUND],
        condition: Condition::Always,
        reason: "this is how a library asks whether the driver has a function",
    },
    Routine {
        api: Api::Cuda,
        functions: &["cuGetProcAddress"],
        results: &[CUDA_ERROR_INVALID_VALUE],
        condition: Condition::AsksNewerVersion,
        reason: "a library that was built for a newer CUDA asks whether the driver has its functions",
    },
    Routine {
        api: Api::Cuda,
        functions: &["cuCtxEnablePeerAccess"],
        results: &[CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED],
        condition: Condition::Always,
        reason: "each library enables peer access for itself, and it is enabled",
    },
    Routine {
        api: Api::Cuda,
        functions: &["Destroy", "Unload", "cuMemFree"],
        results: &[CUDA_ERROR_INVALID_VALUE, CUDA_ERROR_INVALID_HANDLE],
        condition: Condition::NullHandle,
        reason: NULL_RELEASED,
    },
    Routine {
        api: Api::Cuda,
        functions: &["cuMemAlloc", "cuMemCreate", "cuMemHostAlloc"],
        results: &[CUDA_ERROR_OUT_OF_MEMORY],
        condition: Condition::Retried,
        reason: RETRIED,
    },
    Routine {
        api: Api::Cuda,
        functions: &["cuMemCreate"],
        results: &[CUDA_ERROR_NOT_PERMITTED, CUDA_ERROR_NOT_SUPPORTED],
        condition: Condition::Retried,
        reason: "PyTorch and NCCL first ask for memory that other hosts can map, and then for plain memory, which they got",
    },
    Routine {
        api: Api::OpenCl,
        functions: &["clGetDeviceIDs", "clCreateContextFromType"],
        results: &[CL_DEVICE_NOT_FOUND],
        condition: Condition::Always,
        reason: "this is how a search for devices learns that a platform has none of a type",
    },
    Routine {
        api: Api::OpenCl,
        functions: &["clRelease"],
        results: ANY_RESULT,
        condition: Condition::NullHandle,
        reason: NULL_RELEASED,
    },
    Routine {
        api: Api::OpenCl,
        functions: &["clGetDeviceInfo", "clGetPlatformInfo"],
        results: &[CL_INVALID_VALUE],
        condition: Condition::AsksExtension,
        reason: "a library such as pyopencl tries an extension's query to learn whether the driver has it",
    },
    Routine {
        api: Api::OpenCl,
        functions: &["Info", "clGetDeviceIDs", "clCreateContext"],
        results: ANY_RESULT,
        condition: Condition::CalledBy("clinfo"),
        reason: "clinfo tries every query, and prints what the driver answers",
    },
    Routine {
        api: Api::OpenCl,
        functions: &["clCreateBuffer"],
        results: &[CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_RESOURCES, CL_OUT_OF_HOST_MEMORY],
        condition: Condition::Retried,
        reason: RETRIED,
    },
    Routine {
        api: Api::OpenCl,
        functions: &["clGetEventProfilingInfo"],
        results: &[CL_PROFILING_INFO_NOT_AVAILABLE],
        condition: Condition::Answered,
        reason: "the program asked again, and got the time once the command had finished",
    },
];

/// A call that has failed. What is not known of it is left empty.
#[derive(Default)]
pub struct Failure<'a> {
    pub api: Api,
    pub function: &'a str,
    pub code: i32,
    /// Its first raw arguments.
    pub words: [u64; 4],
    /// The file name of the library or program that made it.
    pub caller: &'a str,
    /// The name of the kernel that it looks up.
    pub wanted_kernel: &'a str,
}

impl Failure<'_> {
    /// The row that makes it expected: at once, or if a retry succeeds.
    pub fn routine(&self) -> Option<&'static Routine> {
        TABLE.iter().find(|row| row.covers(self.api, self.function, self.code) && self.meets(row.condition))
    }

    fn meets(&self, condition: Condition) -> bool {
        match condition {
            Condition::NoError | Condition::Always | Condition::Retried | Condition::Answered => true,
            Condition::NullHandle => self.words[0] == 0,
            Condition::AsksNewerVersion => self.words[0] != 0 && self.words[1] != 0 && self.words[3] <= 2,
            Condition::AsksExtension => self.asks_extension(),
            Condition::CalledBy(start) => self.caller.starts_with(start),
            Condition::AsksFor(part) => self.wanted_kernel.contains(part),
        }
    }

    fn asks_extension(&self) -> bool {
        /// Khronos hands these out to extensions; the core's queries lie below.
        const EXTENSIONS: std::ops::Range<u32> = 0x2000..0x5000;
        /// Among those, `cl_ext.h` has the queries of `cl_khr_fp16`, `device_uuid` and `integer_dot_product`.
        const AMONG_THE_CORE: [std::ops::RangeInclusive<u32>; 3] = [0x1033..=0x1033, 0x106a..=0x106e, 0x1073..=0x1075];
        let [_, question, room, place] = self.words;
        let needed = match gputap_specs::answer(question as u32) {
            Some(gputap_specs::Answer::One(answer)) => answer.size() as u64,
            _ => 0,
        };
        let question = question as u32;
        let is_of_extension = EXTENSIONS.contains(&question) || AMONG_THE_CORE.iter().any(|it| it.contains(&question));
        is_of_extension && (place == 0 || room >= needed)
    }
}

impl Routine {
    fn covers(&self, api: Api, function: &str, code: i32) -> bool {
        self.api == api
            && (self.results.is_empty() || self.results.contains(&code))
            && self.functions.iter().any(|part| function.contains(part))
    }
}

#[cold]
pub(crate) fn is_no_error(api: Api, function: &str, code: i32) -> bool {
    TABLE.iter().any(|row| row.condition == Condition::NoError && row.covers(api, function, code))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// OpenCV asks every device about halves.
    #[test]
    fn only_the_query_of_an_extension_may_be_unknown() {
        for (question, is_routine) in [(CL_DEVICE_HALF_FP_CONFIG, true), (CL_DEVICE_SINGLE_FP_CONFIG, false)] {
            let (function, words) = ("clGetDeviceInfo", [1, question.into(), 8, 1]);
            let failure = Failure { api: Api::OpenCl, function, code: CL_INVALID_VALUE, words, ..Failure::default() };
            assert_eq!(failure.routine().is_some(), is_routine, "{question:#x}");
        }
    }

    /// `cuda.bindings` 13.2 asks for all its functions, whatever the driver's version.
    #[test]
    fn a_look_up_may_ask_for_a_newer_version() {
        for (words, is_routine) in [([1, 1, 13020, 0], true), ([0, 1, 13000, 0], false), ([1, 1, 13000, 7], false)] {
            let (function, code) = ("cuGetProcAddress_v2", CUDA_ERROR_INVALID_VALUE);
            let failure = Failure { api: Api::Cuda, function, code, words, ..Failure::default() };
            assert_eq!(failure.routine().is_some(), is_routine, "{words:?}");
        }
    }

    /// The stand-in driver does not shut down. The codes are from `cuda.h`.
    #[test]
    fn only_cleaning_up_is_routine_after_the_driver_has_shut_down() {
        for (function, code, caller, is_routine) in [
            ("cuCtxPushCurrent_v2", 4, "program", true),
            ("cuStreamSynchronize", 4, "libcufft.so.11", true),
            ("cuModuleUnload", 709, "libcufft.so.11", true),
            ("cuModuleUnload", 709, "program", false),
            ("cuMemcpyDtoH_v2", 4, "program", false),
            ("cuLaunchKernel", 700, "libcufft.so.11", false),
        ] {
            let failure = Failure { api: Api::Cuda, function, code, caller, words: [1; 4], ..Failure::default() };
            assert_eq!(failure.routine().is_some(), is_routine, "{function} {code} {caller}");
        }
    }
}
