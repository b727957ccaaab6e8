//! The pages hold together, and the first ones stay short.

use crate::page::Page;
use crate::support::{Finish, ROOT, Scratch};
use std::path::Path;

const FIRST_READ: [&str; 4] =
    ["README.md", "docs/walkthrough-pytorch.md", "docs/walkthrough-opencl.md", "docs/symptoms.md"];

/// Whether `target`, a path from the root with an optional anchor, is there.
fn exists(target: &str) -> bool {
    let (file, anchor) = target.split_once('#').unwrap_or((target, ""));
    Path::new(ROOT).join(file).exists() && (anchor.is_empty() || Page::read(file).has_anchor(anchor))
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    assert!(exists("docs/nan.md#chains") && !exists("docs/nan.md#chain") && !exists("docs/nans.md"));
    let mut broken = Vec::new();
    for page in Page::all() {
        let folder = &page.name[..page.name.rfind('/').map_or(0, |slash| slash + 1)];
        for link in page.links().filter(|link| !link.contains("://")) {
            let start = if link.starts_with('#') { &page.name } else { folder };
            if !exists(&format!("{start}{link}")) {
                broken.push(format!("{}: {link}", page.name));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_pages_that_sources_name_exist() {
    let folders = ["benches", "crates", "examples", "python", "scripts", "shim", "src"];
    let scratch = Scratch::new();
    let mut grep = scratch.bare("grep");
    grep.current_dir(ROOT).args(["-rIohE", "--exclude-dir=target", r"docs/[a-z-]+\.md(#[a-z-]+)?"]).args(folders);
    for target in grep.succeeds().stdout.lines() {
        assert!(exists(target), "a source names {target}");
    }
}

#[test]
fn the_readme_links_every_page() {
    let readme = Page::read("README.md");
    for page in Page::all().iter().filter(|page| page.name != readme.name) {
        assert!(readme.links().any(|link| link == page.name), "the README has no link to {}", page.name);
    }
}

#[test]
fn the_first_read_has_at_most_3000_words() {
    let words = FIRST_READ.map(|name| Page::read(name).text.split_whitespace().count());
    assert!(words.iter().sum::<usize>() <= 3000, "{FIRST_READ:?} have {words:?} words");
}
