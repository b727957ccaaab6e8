//! Compiles the tests' C and C++ programs, each once.

use super::{Finish, ROOT, TARGET_TMP};
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

/// Compiles a `.c` or `.cpp` file, named from the root of the tree, with debug info and `tests/support` on the include
/// path. `flags` come last. The result has the source's stem as its name, and stays until the source, a header beside it
/// or a flag changes.
pub fn compile(source: &str, flags: &[&str]) -> PathBuf {
    let (source, support) = (Path::new(ROOT).join(source), Path::new(ROOT).join("tests/support"));
    let beside = [source.parent().unwrap(), &support].into_iter().flat_map(|folder| fs::read_dir(folder).unwrap());
    let mut inputs: Vec<_> = beside.map(|entry| entry.unwrap().path()).collect();
    inputs.retain(|path| path.extension().is_some_and(|extension| extension == "h"));
    inputs.sort();
    inputs.push(source.clone());
    let linked = flags.iter().map(Path::new).filter(|path| path.is_file());
    let mut hasher = DefaultHasher::new();
    flags.hash(&mut hasher);
    for input in inputs.iter().map(PathBuf::as_path).chain(linked) {
        fs::read(input).unwrap_or_else(|error| panic!("{}: {error}", input.display())).hash(&mut hasher);
    }

    let folder = Path::new(TARGET_TMP).join(format!("programs/{:016x}", hasher.finish()));
    let program = folder.join(source.file_stem().unwrap());
    fs::create_dir_all(&folder).unwrap();
    static ONE_AT_A_TIME: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    if !program.exists() {
        let draft = folder.join(format!("draft-{}", std::process::id()));
        let mut compiler =
            Command::new(if source.extension().is_some_and(|found| found == "c") { "cc" } else { "c++" });
        compiler.args(["-g", "-Wall", "-pthread", "-I"]).arg(support).arg(source).arg("-o").arg(&draft);
        compiler.args(flags).succeeds();
        fs::rename(draft, &program).unwrap();
    }
    program
}

/// Compiles a program that links the OpenCL loader.
pub fn opencl_program(source: &str) -> PathBuf {
    compile(source, &["-lOpenCL", "-lm"])
}
