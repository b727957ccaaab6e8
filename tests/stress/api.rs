//! Runs `programs/steps.c` on either API, and checks what it left.

use crate::support::{Scratch, compile, stand_in_driver};
use serde_json::Value;
use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Command;

#[derive(Clone, Copy, PartialEq)]
pub enum Api {
    OpenCl,
    Cuda,
}

impl Api {
    /// Compiles one of the programs that include `gpu.h`.
    pub fn compile(self, name: &str, flags: &[&str]) -> PathBuf {
        let own = match self {
            Api::OpenCl => vec!["-lOpenCL".to_owned()],
            Api::Cuda => {
                let folder = stand_in_driver().display();
                vec!["-DCUDA".into(), format!("-L{folder}"), format!("-Wl,-rpath,{folder}"), "-lcuda".into()]
            }
        };
        let flags: Vec<_> = flags.iter().copied().chain(own.iter().map(String::as_str)).collect();
        compile(&format!("tests/stress/programs/{name}"), &flags)
    }

    pub fn steps(self) -> PathBuf {
        self.compile("steps.c", &[])
    }

    /// `gputap run -o r FLAGS -- steps STEPS`.
    pub fn run(self, scratch: &Scratch, flags: &str, steps: &str) -> Command {
        let flags: Vec<_> = ["-o", "r"].into_iter().chain(flags.split_whitespace()).collect();
        let mut command = scratch.run(&flags, self.steps());
        command.args(steps.split(' '));
        command
    }

    /// The file that a program opens.
    pub fn library(self) -> PathBuf {
        if self == Api::Cuda { stand_in_driver().join("libcuda.so.1") } else { "libOpenCL.so.1".into() }
    }

    /// The function behind the step `query`.
    pub fn query(self) -> &'static str {
        if self == Api::Cuda { "cuDriverGetVersion" } else { "clGetPlatformIDs" }
    }

    /// How many calls of the step `query` the run `r` holds.
    pub fn queries(self, scratch: &Scratch) -> usize {
        let calls = scratch.json(&["log", "r", "--filter", self.query()]);
        calls.iter().filter(|call| call["args"]["num_entries"] != 1).count()
    }
}

/// Asserts that the nth dump of each lane in the run `r` is whole and holds only n. Returns how many were written, and the
/// reasons of the others.
pub fn check_dumps(scratch: &Scratch) -> (usize, Vec<String>) {
    let rows = scratch.json(&["dumps", "r"]);
    let mut launches = HashMap::<&Value, f32>::new();
    let mut skipped = Vec::new();
    for row in &rows {
        let count = launches.entry(&row["memory"]).or_default();
        *count += 1.0;
        if let Some(reason) = row["skipped"].as_str() {
            skipped.push(reason.to_owned());
            continue;
        }
        let values = scratch.dump("r", row).f32s();
        assert!(row["bytes"] == 4 * values.len() && values.iter().all(|value| value == count), "{row}");
    }
    (rows.len() - skipped.len(), skipped)
}

/// The folders of the run `r`'s processes.
pub fn process_folders(scratch: &Scratch) -> Vec<PathBuf> {
    files_in(scratch.join("r")).into_iter().filter(|path| path.join("index.jsonl").exists()).collect()
}

pub fn files_in(folder: PathBuf) -> Vec<PathBuf> {
    std::fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
}
