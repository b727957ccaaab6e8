//! Writes the tables of `gputap-specs` from the Rust bindings of OpenCL and the CUDA driver.
//!
//! `cargo run -p gputap-codegen` rewrites them; with `--check` it only says whether they are current.

mod answers;
mod bindings;
mod constants;
mod conventions;
mod cuda;
mod cuda_names;
mod emit;
mod opencl;
mod rows;
mod types;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

use bindings::Bindings;

fn main() -> ExitCode {
    let only_check = env::args().nth(1).is_some_and(|argument| argument == "--check");
    let packages = packages();
    let opencl_files = fs::read_dir(source_folder(&packages, "opencl-sys")).expect("the sources of opencl-sys");
    // A layer's entry points are called by the loader, never by a program.
    let mut opencl_files: Vec<_> =
        opencl_files.map(|entry| entry.unwrap().path()).filter(|path| !path.ends_with("cl_layer.rs")).collect();
    opencl_files.sort();
    let opencl = Bindings::read(&opencl_files);
    let cuda = Bindings::read(&[source_folder(&packages, "cudarc").join("driver/sys/mod.rs")]);
    let cuda_runtime = Bindings::read(&[source_folder(&packages, "cudarc").join("runtime/sys/mod.rs")]);

    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../specs/src/generated");
    let mut status = ExitCode::SUCCESS;
    for (name, text) in emit::files(&opencl, &cuda, &cuda_runtime) {
        let path = folder.join(name);
        if fs::read_to_string(&path).is_ok_and(|old| old == text) {
            continue;
        }
        if only_check {
            eprintln!("{} is out of date: run `cargo run -p gputap-codegen`", path.display());
            status = ExitCode::FAILURE;
        } else {
            fs::write(&path, text).expect("a writable source tree");
        }
    }
    status
}

fn packages() -> Vec<serde_json::Value> {
    let output = Command::new(env!("CARGO"))
        .args(["metadata", "--format-version", "1"])
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .output()
        .expect("cargo");
    assert!(output.status.success(), "cargo metadata: {}", String::from_utf8_lossy(&output.stderr));
    let mut metadata: serde_json::Value = serde_json::from_slice(&output.stdout).expect("JSON from cargo");
    serde_json::from_value(metadata["packages"].take()).expect("a list of packages")
}

fn source_folder(packages: &[serde_json::Value], name: &str) -> PathBuf {
    let package = packages.iter().find(|package| package["name"] == name).expect("a pinned package");
    Path::new(package["manifest_path"].as_str().unwrap()).with_file_name("src")
}
