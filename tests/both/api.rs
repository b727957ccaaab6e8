//! Runs a test on PoCL and on the stand-in CUDA driver.

use crate::PROGRAM;
use crate::support::{Feature, Scratch, compile, has, opencl_program, stand_in_driver};
use std::path::PathBuf;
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
        let mut command = scratch.run(&flags, self.program(PROGRAM));
        self.with_driver(&mut command).args(steps.split("; "));
        command
    }

    /// As [`has`] for OpenCL.
    pub fn has(self, feature: Feature) -> bool {
        matches!(self, Self::Cuda) || has(feature)
    }

    /// Builds a program that includes `device.h`.
    pub fn program(self, source: &str) -> PathBuf {
        match self {
            Self::OpenCl => opencl_program(source),
            Self::Cuda => compile(source, &["-DCUDA", &format!("-L{}", stand_in_driver().display()), "-lcuda"]),
        }
    }

    pub fn with_driver(self, command: &mut Command) -> &mut Command {
        match self {
            Self::OpenCl => command,
            Self::Cuda => command
                .env("LD_LIBRARY_PATH", stand_in_driver())
                .env("KERNELS", stand_in_driver().join("kernels.image")),
        }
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
