//! Reads the headers of a build as the compiler is about to, so that a replay can use them after they have changed.

use crate::record::programs::keep_file;
use crate::system::{Lock, PerProcess};
use gputap_format::hash::Hash;
use gputap_format::includes::{Include, includes};
use gputap_format::index::{Code, Header, Includes};
use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const LARGEST_HEADER: u64 = 64 << 20;

/// Many programs include the same headers, and each waits here in case it is captured.
static CONTENTS: PerProcess<Lock<HashSet<Arc<[u8]>>>> = PerProcess::new();

/// What one build includes. The files' names in the run are filled in by [`Headers::keep`].
#[derive(Clone, Default)]
pub struct Headers {
    includes: Includes,
    contents: BTreeMap<String, Arc<[u8]>>,
}

impl Headers {
    /// `given` has the input headers of `clCompileProgram`, by name.
    pub fn read(source: &[u8], options: &str, directory: &Path, given: &BTreeMap<String, Arc<[u8]>>) -> Self {
        let mut search = Search { directory, given, folders: Vec::new(), pending: Vec::new(), found: Self::default() };
        search.read_options(options, !includes(source).is_empty());
        search.found.includes.named = search.follow(source, None);
        while let Some((key, path, content)) = search.pending.pop() {
            let named = search.follow(&content, path.parent());
            search.found.includes.headers.insert(key, Header { file: String::new(), named });
        }
        search.found
    }

    /// All their text, and whether that is sure to be all that the source includes.
    pub fn text(&self) -> (String, bool) {
        let texts: Vec<_> = self.contents.values().map(|content| String::from_utf8_lossy(content)).collect();
        (texts.join("\n"), self.includes.doubt.is_none() && !texts.is_empty())
    }

    pub fn hash(&self) -> Option<Hash> {
        Code::hash_of_headers(self.contents.values().map(|content| &content[..]))
    }

    pub fn are_in_doubt(&self) -> bool {
        self.includes.doubt.is_some()
    }

    /// Adds those of another part of a linked program.
    pub fn add(&mut self, other: &Self) {
        self.includes.named.extend(other.includes.named.clone());
        self.includes.headers.extend(other.includes.headers.clone());
        self.includes.doubt = self.includes.doubt.take().or_else(|| other.includes.doubt.clone());
        self.contents.extend(other.contents.clone());
    }

    /// Stores them in the run.
    pub fn keep(&self) -> Includes {
        let mut includes = self.includes.clone();
        includes.headers.retain(|path, header| {
            let label = Path::new(path).file_stem().unwrap_or_default().to_string_lossy();
            let Some(file) = keep_file(&label, &self.contents[path], "h") else {
                includes.doubt = Some(format!("{path} could not be stored"));
                return false;
            };
            header.file = file;
            true
        });
        includes
    }
}

struct Search<'a> {
    directory: &'a Path,
    given: &'a BTreeMap<String, Arc<[u8]>>,
    /// Those of `-I`, in order.
    folders: Vec<PathBuf>,
    /// Headers whose own includes are yet to be followed: the key, the path that led there, and the content.
    pending: Vec<(String, PathBuf, Arc<[u8]>)>,
    found: Headers,
}

impl Search<'_> {
    fn doubt(&mut self, why: String) {
        self.found.includes.doubt.get_or_insert(why);
    }

    fn read_options(&mut self, options: &str, has_includes: bool) {
        let Some(words) = shlex::split(options) else {
            if has_includes {
                self.doubt("the build options have an unclosed quote".into());
            }
            return;
        };
        let mut words = words.iter().map(String::as_str);
        while let Some(word) = words.next() {
            if let Some(folder) = word.strip_prefix("-I") {
                let folder = if folder.is_empty() { words.next().unwrap_or_default() } else { folder };
                self.folders.push(self.directory.join(folder));
            } else if ["-include", "--include", "-imacros"].iter().any(|option| word.starts_with(option))
                || (has_includes && ["-isystem", "-iquote", "-idirafter"].iter().any(|option| word.starts_with(option)))
            {
                self.doubt(format!("the option {word} is not followed"));
            }
        }
    }

    /// Returns the key of the header that each name in `text` leads to. `beside` is the folder of that text.
    fn follow(&mut self, text: &[u8], beside: Option<&Path>) -> BTreeMap<String, String> {
        let mut named = BTreeMap::new();
        for include in includes(text) {
            match include {
                Include::Named(range) => {
                    let Ok(written) = str::from_utf8(&text[range]) else {
                        self.doubt("the name of a header is not UTF-8".into());
                        continue;
                    };
                    // What is nowhere is the driver's own header, or stands in an `#if` that is not taken.
                    if let Some(key) = self.locate(written, beside).and_then(|path| self.take(path)) {
                        named.insert(written.to_owned(), key);
                    }
                }
                Include::Computed(range) => {
                    let line = String::from_utf8_lossy(text[range].trim_ascii());
                    self.doubt(format!("only the compiler can tell which file `{line}` means"));
                }
            }
        }
        named
    }

    /// A relative path is the name of an input header.
    fn locate(&mut self, written: &str, beside: Option<&Path>) -> Option<PathBuf> {
        let name = &written[1..written.len() - 1];
        let sibling = beside.filter(|_| written.starts_with('"')).map(|folder| folder.join(name));
        if let Some(sibling) = sibling.filter(|path| self.exists(path)) {
            return Some(sibling);
        }
        let in_folders = self.folders.iter().map(|folder| folder.join(name));
        let listed = [PathBuf::from(name)].into_iter().chain(in_folders).find(|path| self.exists(path));
        // Drivers also look in the working directory, some first and some last.
        let here = Some(self.directory.join(name)).filter(|path| self.exists(path));
        if let (Some(listed), Some(here)) = (&listed, &here)
            && self.content(listed) != self.content(here)
        {
            let (listed, here) = (listed.display(), here.display());
            self.doubt(format!("the driver may have taken {listed} or {here} for {written}"));
        }
        listed.or(here)
    }

    fn exists(&self, path: &Path) -> bool {
        if path.is_absolute() { path.exists() && !path.is_dir() } else { self.given_name(path).is_some() }
    }

    /// The input header that a relative path leads to, as if they all lay in one folder.
    fn given_name(&self, path: &Path) -> Option<&String> {
        self.given.keys().find(|name| plain_parts(Path::new(name)) == plain_parts(path))
    }

    /// A pipe or a device is left alone: reading it would take the compiler's input away.
    fn content(&self, path: &Path) -> Option<Arc<[u8]>> {
        if path.is_relative() {
            return Some(self.given[self.given_name(path)?].clone());
        }
        fs::metadata(path).ok().filter(|it| it.is_file() && it.len() <= LARGEST_HEADER)?;
        let content: Arc<[u8]> = fs::read(path).ok()?.into();
        let mut known = CONTENTS.lock();
        known.insert(content.clone());
        known.get(&content).cloned()
    }

    /// Returns the header's key, which is the same for all paths to it, so that `#pragma once` still works.
    fn take(&mut self, path: PathBuf) -> Option<String> {
        let key = match path.is_relative() {
            true => self.given_name(&path)?.clone(),
            false => fs::canonicalize(&path).unwrap_or_else(|_| path.clone()).to_string_lossy().into_owned(),
        };
        if !self.found.contents.contains_key(&key) {
            let Some(content) = self.content(&path) else {
                self.doubt(format!("{key} could not be read"));
                return None;
            };
            self.found.contents.insert(key.clone(), content.clone());
            self.pending.push((key.clone(), path, content));
        }
        Some(key)
    }
}

/// The parts of a path, without `.` and `..`.
fn plain_parts(path: &Path) -> Vec<&std::ffi::OsStr> {
    let mut parts = Vec::new();
    for part in path.iter().filter(|part| *part != ".") {
        if part != ".." || parts.pop().is_none() {
            parts.push(part);
        }
    }
    parts
}
