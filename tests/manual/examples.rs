//! `gputap examples` gives one who has no checkout the programs of the pages.

use crate::page::Page;
use crate::support::{Finish, ROOT, Scratch};
use std::fs;
use std::path::Path;

#[test]
fn it_writes_each_program_that_a_block_uses_as_the_checkout_has_it() {
    let (scratch, pages) = (Scratch::new(), Page::all());
    scratch.gputap(&["examples"]).succeeds();
    let lines = pages.iter().flat_map(Page::blocks).flat_map(|block| block.lines);
    let used: Vec<_> = lines.flat_map(str::split_whitespace).filter(|word| word.starts_with("examples/")).collect();
    assert!(used.contains(&"examples/pytorch/lookup.py"), "{used:?}");
    for name in used {
        assert_eq!(fs::read(scratch.join(name)).ok(), Some(fs::read(Path::new(ROOT).join(name)).unwrap()), "{name}");
    }
}

#[test]
fn it_can_be_repeated_and_never_replaces_a_file() {
    let scratch = Scratch::new();
    let write = || scratch.gputap(&["examples", "-o", "my/own"]);
    write().succeeds();
    write().succeeds();
    fs::write(scratch.join("my/own/seams.c"), "edited").unwrap();
    fs::remove_file(scratch.join("my/own/heat.c")).unwrap();
    write().exits(2).says("my/own/seams.c exists and has other content");
    assert_eq!(fs::read_to_string(scratch.join("my/own/seams.c")).unwrap(), "edited");
    assert!(!scratch.join("my/own/heat.c").exists());
    scratch.gputap(&["examples", "-o", "my/own/seams.c"]).exits(2).says("cannot write my/own/seams.c/heat.c");
}
