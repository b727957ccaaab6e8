//! What every end-to-end test crate shares. Include it with `#[path = "../support/mod.rs"] mod support;`.
#![allow(dead_code, unused_imports, reason = "each test crate uses a part")]

pub mod browser;
mod compile;
mod cuda;
mod drivers;
mod dump;
pub mod job;
pub mod model;
mod process;
pub mod written;

pub use compile::{compile, opencl_program};
pub use cuda::stand_in_driver;
pub use drivers::{Driver, Feature, default_driver, driver, driver_prefix, has, pocl7};
pub use dump::Dump;
pub use process::{Finish, Output, Running, json_lines};

use serde_json::Value;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

pub const GPUTAP: &str = env!("CARGO_BIN_EXE_gputap");
/// The root of the source tree.
pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");
/// Kept between test runs.
pub const TARGET_TMP: &str = env!("CARGO_TARGET_TMPDIR");

/// The library to preload.
pub fn library() -> &'static Path {
    static LIBRARY: LazyLock<PathBuf> =
        LazyLock::new(|| Scratch::new().gputap(&["lib"]).succeeds().stdout.trim_end().into());
    &LIBRARY
}

/// Says that a test cannot run here. It is written past the harness, which hides the output of a test that passes.
pub fn skip(why: &str) {
    use std::io::Write;
    let _ = writeln!(std::io::stderr(), "SKIPPED {}: {why}", std::thread::current().name().unwrap_or_default());
}

/// An empty folder that commands run in. It is removed afterwards, unless the test fails.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::Builder::new().prefix("scratch-").tempdir_in(TARGET_TMP).unwrap())
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn join(&self, name: impl AsRef<Path>) -> PathBuf {
        self.path().join(name)
    }

    /// The program alone, with none of the caller's settings, preloads or rank variables.
    pub fn bare(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        let foreign = ["GPUTAP_", "_GPUTAP_", "LD_PRELOAD", "RANK", "OMPI_", "PMI", "SLURM_", "TORCHELASTIC_"];
        for (name, _) in std::env::vars_os() {
            if foreign.iter().any(|start| name.as_encoded_bytes().starts_with(start.as_bytes())) {
                command.env_remove(name);
            }
        }
        command.current_dir(self.path()).env("XDG_CACHE_HOME", Path::new(TARGET_TMP).join("cache"));
        command
    }

    /// `LD_PRELOAD=$(gputap lib) PROGRAM`.
    pub fn preloaded(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.bare(program);
        command.env("LD_PRELOAD", library());
        command
    }

    /// `gputap run FLAGS -- PROGRAM`. Without `-o`, later commands find the run as the latest.
    pub fn run(&self, flags: &[&str], program: impl AsRef<OsStr>) -> Command {
        let mut command = self.gputap(&["run"]);
        command.args(flags).arg("--").arg(program);
        command
    }

    /// `gputap ARGS`.
    pub fn gputap(&self, args: &[&str]) -> Command {
        let mut command = self.bare(GPUTAP);
        command.args(args);
        command
    }

    /// The rows of `gputap ARGS --json`, which must exit with 0 or 1.
    pub fn json(&self, args: &[&str]) -> Vec<Value> {
        let output = self.gputap(args).arg("--json").finish();
        assert!(matches!(output.code(), Some(0 | 1)), "gputap {args:?}: {output}");
        output.json()
    }

    /// The file of a row of `gputap dumps RUN --json`.
    pub fn dump(&self, run: &str, row: &Value) -> Dump {
        Dump::read(self.join(run).join(row["path"].as_str().unwrap_or_else(|| panic!("no file for {row}"))))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.disable_cleanup(true);
            eprintln!("the test's files are in {}", self.path().display());
        }
    }
}
