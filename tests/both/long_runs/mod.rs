//! `--on-finding`, `--keep-last` and `gputap set`, each on PoCL and on the stand-in CUDA driver.

/// Makes a test for each API of these functions, which take an [`Api`].
macro_rules! on_both {
    ($($test:ident)*) => {
        $(mod $test {
            #[test]
            fn opencl() {
                super::$test(super::Api::OpenCl);
            }

            #[test]
            fn cuda() {
                super::$test(super::Api::Cuda);
            }
        })*
    };
}

mod keep_last;
mod on_finding;
mod set;

use crate::PROGRAM;
use crate::support::{Scratch, compile, opencl_program, stand_in_driver};
use std::process::Command;

#[derive(Clone, Copy)]
enum Api {
    OpenCl,
    Cuda,
}

impl Api {
    /// `gputap run FLAGS` on the program that takes these steps. Spaces part the flags, and semicolons the steps.
    fn run(self, scratch: &Scratch, flags: &str, steps: &str) -> Command {
        let flags: Vec<_> = flags.split_whitespace().collect();
        let mut command = match self {
            Self::OpenCl => scratch.run(&flags, opencl_program(PROGRAM)),
            Self::Cuda => {
                let driver = stand_in_driver();
                let program = compile(PROGRAM, &["-DCUDA", &format!("-L{}", driver.display()), "-lcuda"]);
                let mut command = scratch.run(&flags, program);
                command.env("LD_LIBRARY_PATH", driver).env("KERNELS", driver.join("kernels.image"));
                command
            }
        };
        command.args(steps.split("; "));
        command
    }
}

/// The kind and the launch of each finding in the latest run.
fn findings(scratch: &Scratch) -> Vec<(String, Option<u64>)> {
    let rows = scratch.json(&["findings"]);
    rows.iter().map(|row| (row["kind"].as_str().unwrap().into(), row["launch"].as_u64())).collect()
}

/// The launch of each dump of argument 0, and its first float.
fn dumps(scratch: &Scratch, run: &str) -> Vec<(u64, f32)> {
    let rows = scratch.json(&["dumps", run]).into_iter().filter(|row| row["arg"] == 0);
    rows.map(|row| (row["launch"].as_u64().unwrap(), scratch.dump(run, &row).f32s()[0])).collect()
}

/// What [`dumps`] gives for these launches if each has added 1 to zeros.
fn counting(launches: impl IntoIterator<Item = u64>) -> Vec<(u64, f32)> {
    launches.into_iter().map(|launch| (launch, launch as f32)).collect()
}
