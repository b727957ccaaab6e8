//! Reads the Markdown pages.

use crate::support::ROOT;
use std::fs;
use std::path::Path;

pub struct Page {
    /// Its path from the root of the tree.
    pub name: String,
    pub text: String,
}

/// A fenced block.
pub struct Block<'a> {
    /// What follows the opening fence.
    pub kind: &'a str,
    pub lines: Vec<&'a str>,
}

impl Page {
    pub fn read(name: &str) -> Self {
        let text = fs::read_to_string(Path::new(ROOT).join(name)).unwrap_or_else(|error| panic!("{name}: {error}"));
        Self { name: name.into(), text }
    }

    /// The pages at the root and under docs/.
    pub fn all() -> Vec<Self> {
        let mut names = Vec::new();
        for folder in ["", "docs/"] {
            let entries = fs::read_dir(Path::new(ROOT).join(folder)).unwrap();
            names.extend(entries.map(|entry| format!("{folder}{}", entry.unwrap().file_name().to_string_lossy())));
        }
        names.sort();
        names.iter().filter(|name| name.ends_with(".md")).map(|name| Self::read(name)).collect()
    }

    /// Prose and blocks in turn, with prose first.
    fn parts(&self) -> impl Iterator<Item = &str> {
        self.text.split("\n```")
    }

    pub fn blocks(&self) -> impl Iterator<Item = Block<'_>> {
        self.parts().skip(1).step_by(2).map(|part| {
            let mut lines = part.split('\n');
            Block { kind: lines.next().unwrap(), lines: lines.collect() }
        })
    }

    /// The lines outside the blocks.
    pub fn prose(&self) -> impl Iterator<Item = &str> {
        self.parts().step_by(2).flat_map(str::lines)
    }

    /// The targets of its links and pictures.
    pub fn links(&self) -> impl Iterator<Item = &str> {
        self.prose().flat_map(|line| line.split("](").skip(1)).filter_map(|rest| Some(rest.split_once(')')?.0))
    }

    /// Whether GitHub gives one of its headings this anchor.
    pub fn has_anchor(&self, anchor: &str) -> bool {
        let is_kept = |letter: &char| letter.is_alphanumeric() || "-_".contains(*letter);
        self.prose().filter(|line| line.starts_with('#')).any(|heading| {
            let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
            words.chars().filter(is_kept).eq(anchor.chars())
        })
    }
}
