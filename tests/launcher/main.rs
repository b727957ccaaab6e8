//! The commands `run`, `lib`, `log` and `dumps`, alone and as ranks of a job.

#[path = "../support/mod.rs"]
mod support;

mod clusters;
mod ending;
mod library;
mod listing;
mod python;
mod run;

/// See the comment at the top of its source.
fn scale() -> std::path::PathBuf {
    support::opencl_program("tests/launcher/programs/scale.c")
}
