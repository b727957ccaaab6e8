//! Runs a test on PoCL and on the stand-in CUDA driver.

use crate::PROGRAM;
use crate::support::{Scratch, compile, opencl_program, stand_in_driver};
use std::process::Command;

#[derive(Clone, Copy)]
pub enum Api {
    OpenCl,
    Cuda,
}

impl Api {
    /// `gputap run FLAGS` on the program that takes these steps. Spaces part the flags, and semicolons the steps.
    pub fn run(self, scratch: &Scratch, flags: &str, steps: &str) -> Command {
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
