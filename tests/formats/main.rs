//! Stored runs: one that every later version must read, and damaged or hostile ones that no version may trust.

#[path = "../support/mod.rs"]
mod support;

mod fixture;
mod fuzz;
mod limits;

use std::path::{Path, PathBuf};
use support::{Finish, ROOT, Scratch};

/// A scratch folder with a copy of the first fixture as `r`. Process 1 is `ratio.c`. Process 2 adds 1 to eight floats
/// three times on CUDA, and leaves by `_exit`.
fn with_fixture() -> Scratch {
    let scratch = Scratch::new();
    scratch.bare("cp").args(["-r", &format!("{ROOT}/tests/formats/run-0.1.0"), "r"]).succeeds();
    scratch
}

/// Every file under a folder, in order of name.
fn files(folder: &Path) -> Vec<PathBuf> {
    let mut entries: Vec<_> = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    entries.sort();
    entries.into_iter().flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

/// The first file of the run `r` whose path holds `part`.
fn file(scratch: &Scratch, part: &str) -> PathBuf {
    files(&scratch.join("r")).into_iter().find(|path| path.to_str().unwrap().contains(part)).unwrap()
}
