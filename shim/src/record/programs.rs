//! Keeps the sources, logs and binaries of programs in the run, each content once.

use crate::gaps;
use crate::session::{session, settings};
use crate::system::{Lock, PerProcess, private_file, without_write_signals};
use gputap_format::hash::Hash;
use gputap_format::index::{Code, Event, Program};
use gputap_format::{layout, text};
use std::collections::HashMap;
use std::fs;
use std::io::Write;
use std::sync::atomic::{AtomicU32, Ordering};

static FILES: PerProcess<Lock<HashMap<Hash, String>>> = PerProcess::new();
static PROGRAMS: PerProcess<AtomicU32> = PerProcess::new();
static CODES: PerProcess<AtomicU32> = PerProcess::new();

/// The name of a kept file. Its hash is what `GPUTAP_SOURCE_DIR` finds an edited copy by.
pub fn file_name(label: &str, content: &[u8], extension: &str) -> String {
    format!("{}-{}.{extension}", text::file_name(label), &Hash::of(content).to_string()[..16])
}

/// Stores `content`, and returns its path from the process's folder.
pub fn keep_file(label: &str, content: &[u8], extension: &str) -> Option<String> {
    let folder = &session().recording.as_ref()?.folder;
    let hash = Hash::of(content);
    let mut files = FILES.lock();
    if let Some(path) = files.get(&hash) {
        return Some(path.clone());
    }
    let path = format!("{}/{}", layout::PROGRAMS, file_name(label, content, extension));
    let draft = folder.join(".program.tmp");
    let written = without_write_signals(|| {
        layout::create_private_folder(&folder.join(layout::PROGRAMS))?;
        private_file().truncate(true).open(&draft)?.write_all(content)?;
        fs::rename(&draft, folder.join(&path))
    });
    if let Err(error) = written {
        let _ = fs::remove_file(draft);
        gaps::remark(|| format!("cannot keep {path}: {error}"));
        return None;
    }
    files.insert(hash, path.clone());
    Some(path)
}

/// Gives the program its id, and enters it in the index.
pub fn record(program: Program) -> u32 {
    let id = PROGRAMS.fetch_add(1, Ordering::Relaxed) + 1;
    session().index(&[Event::Program(Program { id, ..program })]);
    id
}

/// Whether launches may be compared with another run's, for which their code needs a hash.
pub fn wants_hashes() -> bool {
    session().recording.is_some() && settings().lists_buffers()
}

/// Enters what tells a program from others in the index, and returns the id that its launches get.
pub fn record_code(code: Code) -> u32 {
    let id = CODES.fetch_add(1, Ordering::Relaxed) + 1;
    session().index(&[Event::Code(Code { id, ..code })]);
    id
}
