//! The library that programs link to call gputap: `libgputap_api.so` for C and C++, and the same for the `gputap`
//! crate. It wraps nothing, and talks to the preloaded library when that is there.

mod c;
mod cuda;
mod export;
mod opencl;
mod preload;

pub use cuda::export_cuda;
pub use export::{ExportError, export_host};
pub use opencl::export_cl;
pub use preload::{dump_enable, mark, name, step};

use gputap_specs::{Api, cuda_runtime_result_name, result_name};

/// The name of an OpenCL result code.
pub fn cl_error_name(code: i32) -> Option<&'static str> {
    result_name(Api::OpenCl, code)
}

/// The driver's name for a CUDA result code, or the runtime's for a code that only the runtime has.
pub fn cuda_error_name(code: i32) -> Option<&'static str> {
    result_name(Api::Cuda, code).or_else(|| cuda_runtime_result_name(code))
}
