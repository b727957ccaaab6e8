//! The OpenCL drivers that `scripts/drivers` installs.

use super::{TARGET_TMP, skip};
use std::path::{Path, PathBuf};

/// The variables that select a driver, for `Command::envs`.
pub type Driver = Vec<(String, String)>;

/// PoCL 7.1, which has unified shared memory, SPIR-V and command buffers. `None` once the test has been said to be skipped:
/// `let Some(driver) = pocl7() else { return };`
pub fn pocl7() -> Option<Driver> {
    driver("pocl7")
}

/// The driver of this name, or `None` as for [`pocl7`].
pub fn driver(name: &str) -> Option<Driver> {
    if name == default_driver() {
        return Some(Driver::new());
    }
    let Ok(text) = std::fs::read_to_string(driver_prefix(name).with_extension("env")) else {
        skip(&format!("it needs `scripts/drivers install {name}`"));
        return None;
    };
    let variables = text.lines().map(|line| line.split_once('=').unwrap());
    Some(variables.map(|(variable, value)| (variable.into(), value.into())).collect())
}

/// Where a driver from conda-forge is installed. PoCL's has `bin/spirv-as`.
pub fn driver_prefix(name: &str) -> PathBuf {
    Path::new(TARGET_TMP).with_file_name("drivers").join(name)
}

/// The driver that a command gets if its test selects none.
pub fn default_driver() -> String {
    std::env::var("TEST_DRIVER").unwrap_or_else(|_| "pocl3".into())
}

/// What some of the drivers lack. A program that needs it fails there without gputap too.
#[derive(Clone, Copy, Debug)]
pub enum Feature {
    Doubles,
    Svm,
    OutOfOrderQueues,
    /// New buffers hold what `malloc` left there.
    GarbageInNewMemory,
    /// A mapping lasts when a call to end it is refused.
    RefusedUnmaps,
    /// `CL_KERNEL_EXEC_INFO_USM_PTRS_INTEL`.
    ListedUsm,
    /// Argument info for a binary that was built without `-cl-kernel-arg-info`.
    TypesInBinaries,
    PoclExtensions,
}

/// Whether the default driver has it. If not, the test is said to be skipped, in whole or in part.
pub fn has(feature: Feature) -> bool {
    use Feature::*;
    let driver = default_driver();
    let lacks = match feature {
        Doubles | Svm | OutOfOrderQueues | GarbageInNewMemory => driver == "rusticl",
        RefusedUnmaps | ListedUsm | TypesInBinaries => driver == "intel",
        PoclExtensions => !driver.starts_with("pocl"),
    };
    if lacks {
        skip(&format!("what needs {feature:?}, which {driver} lacks"));
    }
    !lacks
}
