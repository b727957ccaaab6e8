//! The library that is preloaded into OpenCL and CUDA programs.
//!
//! Its modules are layers, and each uses only those below it: `shim/tests/layers.rs` has their order. The two tables here
//! are the only way from the core up to a front end or a framework.

mod api;
mod call;
mod changes;
mod cuda;
mod findings;
mod frameworks;
mod gaps;
mod guard;
mod holders;
mod inherited;
mod interpose;
mod keep_last;
mod labels;
mod launch;
mod lifecycle;
mod linkage;
mod nccl;
mod observe;
mod opencl;
mod order;
mod origin;
mod pipeline;
mod record;
mod session;
mod stop;
mod symbols;
mod system;
mod track;

use gputap_specs::Api;

const fn front_end(api: Api) -> &'static call::FrontEnd {
    match api {
        Api::OpenCl => &opencl::FRONT_END,
        Api::Cuda => &cuda::FRONT_END,
    }
}

/// What the frameworks can tell of any call.
const FRAMEWORKS: origin::Frameworks = origin::Frameworks {
    interpreted: frameworks::python::label,
    ranges: frameworks::nvtx::label,
    place: frameworks::place_at_hand,
};
