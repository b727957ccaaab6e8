//! The CUDA side on a stand-in driver. That proves nothing about a real one, which is what `tests/gpu/run` is for.

#[path = "../support/mod.rs"]
mod support;

mod gpu_core;
mod hashes;
mod queries;
mod scenarios;
mod verdicts;

use std::path::PathBuf;
use std::process::Command;

fn program() -> PathBuf {
    support::stand_in_driver().join("scenarios")
}

trait OnStandIn {
    fn on_stand_in(&mut self) -> &mut Self;
}

impl OnStandIn for Command {
    fn on_stand_in(&mut self) -> &mut Self {
        self.env("LD_LIBRARY_PATH", support::stand_in_driver())
    }
}
