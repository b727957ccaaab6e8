//! The macros that end a program at a failed call.

/// Evaluates an OpenCL call once. Unless it gives success, says what failed where and exits with status 1.
///
/// ```should_panic
/// # fn finish() -> i32 { -36 }
/// gputap::check_cl!(finish());
/// // finish() returned -36
/// // src/main.rs:2 error: CL_INVALID_COMMAND_QUEUE
/// ```
#[macro_export]
macro_rules! check_cl {
    ($call:expr) => {
        $crate::exit_unless_success($call as i32, $crate::cl_error_name, stringify!($call))
    };
}

/// Evaluates a CUDA call once. Unless it gives success, says what failed where and exits with status 1.
///
/// ```
/// # enum CUresult { Success }
/// # fn synchronize() -> CUresult { CUresult::Success }
/// gputap::check_cu!(synchronize());
/// ```
#[macro_export]
macro_rules! check_cu {
    ($call:expr) => {
        $crate::exit_unless_success($call as i32, $crate::cuda_error_name, stringify!($call))
    };
}

#[track_caller]
pub fn exit_unless_success(code: i32, name: fn(i32) -> Option<&'static str>, call: &str) {
    if code != 0 {
        let place = std::panic::Location::caller();
        let name = name(code).map_or_else(|| code.to_string(), str::to_owned);
        eprintln!("{call} returned {code}\n{}:{} error: {name}", place.file(), place.line());
        std::process::exit(1);
    }
}
