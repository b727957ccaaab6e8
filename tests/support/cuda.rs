//! The stand-in CUDA driver.

use super::{Finish, ROOT, TARGET_TMP};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// The folder with `libcuda.so.1` and `libcuda.so`, for `LD_LIBRARY_PATH`. The `scenarios` program is there too.
pub fn stand_in_driver() -> &'static Path {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let folder = Path::new(TARGET_TMP).join("cuda");
        let lock = File::create(folder.with_extension("lock")).unwrap();
        // SAFETY: it takes no pointers, and the file is open.
        unsafe { libc::flock(std::os::fd::AsRawFd::as_raw_fd(&lock), libc::LOCK_EX) };
        let mut make = Command::new("make");
        make.arg("-j2")
            .arg(format!("OUT={}", folder.display()))
            .current_dir(Path::new(ROOT).join("tests/cuda"))
            .succeeds();
        folder
    });
    &FOLDER
}
