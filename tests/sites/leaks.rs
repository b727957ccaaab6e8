//! The CUDA side is the scenario `leaks` in `tests/cuda`.

use crate::support::{Finish, Scratch};
use crate::{build, findings, native::stripped_library, place, site};
use serde_json::json;

const FLAGS: &[&str] = &["--check", "leaks", "--fail-on", "leak"];

#[test]
fn leaks_are_grouped_by_site_with_their_bytes_the_largest_first() {
    let scratch = Scratch::new();
    let output = scratch.run(FLAGS, build("leaks.c", &["-O2"])).arg("bug").exits(1);
    output.says("[gputap] leak: 3 objects (2.9 KiB) from clCreateBuffer never released\n    mem3, mem4, mem5\n");
    let found: Vec<_> =
        findings(&scratch, "leak").iter().map(|leak| json!([site(leak), leak["function"], leak["bytes"]])).collect();
    let expected = [
        ("buffers", "clCreateBuffer", 3000),
        ("shared", "clSVMAlloc", 512),
        ("retained", "clCreateBuffer", 64),
        ("event", "clEnqueueFillBuffer", 0),
    ];
    assert_eq!(
        found,
        expected.map(|(mark, function, bytes)| json!([format!("{} in main", place("leaks.c", mark)), function, bytes]))
    );
}

#[test]
fn the_correct_twin_has_none_and_nor_has_a_run_without_the_check() {
    let (scratch, program) = (Scratch::new(), build("leaks.c", &["-O2"]));
    scratch.run(FLAGS, &program).succeeds();
    assert_eq!(scratch.json(&["findings"]).len(), 0);
    scratch.run(&[], &program).arg("bug").succeeds();
    assert_eq!(scratch.json(&["findings"]).len(), 0);
}

#[test]
fn a_release_in_a_librarys_destructor_counts() {
    Scratch::new().run(FLAGS, build("uses_library.cpp", &[&stripped_library()])).arg("64").succeeds();
}
