//! The Python module of the wheel.

use crate::support::{Finish, GPUTAP, ROOT, Scratch};
use std::path::Path;

#[test]
fn the_module_passes_its_tests() {
    let scratch = Scratch::new();
    // The limit leaves room for one dump of 32 bytes and its header.
    scratch.run(&["-o", "second", "--dump", "*", "--launches", "2"], crate::scale()).succeeds();
    scratch.run(&["-o", "limited", "--dump", "*", "--dump-limit", "50"], crate::scale()).succeeds();
    let mut python = scratch.bare("/usr/bin/python3");
    python.env("PYTHONPATH", format!("{ROOT}/python")).env("PATH", Path::new(GPUTAP).parent().unwrap());
    python.args(["-B", &format!("{ROOT}/tests/launcher/programs/module.py")]).succeeds().says("\nOK\n");
}
