//! The dump files: written under a temporary name, kept within the disk limit, and each content stored once.

use super::files::{self, Files, Room, folder};
use crate::gaps;
use crate::keep_last::{self, Deletable};
use crate::session::session;
use crate::system::{Lock, PerProcess, private_file, without_write_signals};
use gputap_format::{dump::Header, hash::Hash, index::Buffer, layout, text};
use std::collections::{HashMap, HashSet};
use std::fs;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::Arc;

/// What makes two dumps the same files.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Content {
    pub hash: Hash,
    shape: Shape,
}

type Shape = (u64, u64, u32);

fn shape(buffer: &Buffer) -> Shape {
    (buffer.width, buffer.height, buffer.elemsize)
}

impl Content {
    pub fn new(hash: Hash, buffer: &Buffer) -> Self {
        Self { hash, shape: shape(buffer) }
    }
}

#[derive(Default)]
struct Store {
    files: HashMap<Content, Arc<Files>>,
    /// The previous generation of `files`. What is not asked for during a whole generation is forgotten.
    older_files: HashMap<Content, Arc<Files>>,
    shapes: HashSet<Shape>,
    drafts: u64,
}

/// Keeps memory flat.
const GENERATION: usize = 28_000;

static STORE: PerProcess<Lock<Store>> = PerProcess::new();

/// The files that have this content. They stay for as long as the answer does.
pub fn find(content: Content) -> Option<Arc<Files>> {
    STORE.lock().find(content).cloned()
}

/// Refuses a dump that is not worth copying from the device: it is over the limit, and cannot be a repeat.
pub fn admit(buffer: &Buffer) -> Result<(), String> {
    // Older dumps may be gone by the time that this one is written.
    let may_get_room = crate::keep_last::is_on() && buffer.bytes <= session().settings.dump_limit;
    let store = STORE.lock();
    let may_be_repeat = buffer.hash.is_none() && store.shapes.contains(&shape(buffer));
    if may_get_room || may_be_repeat { Ok(()) } else { store.fit(buffer).map(drop) }
}

impl Store {
    fn find(&mut self, content: Content) -> Option<&Arc<Files>> {
        if let Some(files) = self.older_files.remove(&content) {
            self.remember(content, files);
        }
        self.files.get(&content)
    }

    fn remember(&mut self, content: Content, files: Arc<Files>) {
        if self.files.len() >= GENERATION {
            std::mem::swap(&mut self.files, &mut self.older_files);
            self.files.clear();
        }
        self.files.insert(content, files);
    }

    /// The bytes that the dump would take, if they fit.
    fn fit(&self, buffer: &Buffer) -> Result<u64, String> {
        let limit = session().settings.dump_limit;
        let bytes =
            buffer.bytes + (Header::SIZE * Header::parts(buffer.width, buffer.height, buffer.elemsize).len()) as u64;
        if files::taken_bytes() + bytes <= limit {
            return Ok(bytes);
        }
        let reason = format!("over the dump limit of {} (GPUTAP_DUMP_LIMIT)", text::size(limit));
        gaps::remark(|| format!("dumps that would go {reason} are skipped"));
        Err(reason)
    }
}

fn write_failed(error: io::Error) -> String {
    gaps::remark(|| format!("cannot write a dump: {error}; those that fail are skipped"));
    format!("it could not be written: {error}")
}

/// A dump that is being written. Its files go when it is dropped, unless it was published.
pub struct Draft {
    headers: Vec<Header>,
    paths: Vec<PathBuf>,
    number: u64,
    /// What the newest part still lacks.
    missing: u64,
    room: Arc<Room>,
}

impl Draft {
    pub fn new(buffer: &Buffer) -> Result<Self, String> {
        let mut store = STORE.lock();
        let reserved = store.fit(buffer)?;
        if store.files.is_empty() {
            layout::create_private_folder(&folder().join(layout::DUMPS)).map_err(write_failed)?;
        }
        store.drafts += 1;
        let headers = Header::parts(buffer.width, buffer.height, buffer.elemsize);
        Ok(Self { headers, paths: Vec::new(), number: store.drafts, missing: 0, room: Room::take(reserved).into() })
    }

    pub fn append(&mut self, mut bytes: &[u8]) -> Result<(), String> {
        let written = without_write_signals(|| {
            loop {
                let header = (self.missing == 0).then(|| self.headers[self.paths.len()]);
                if let Some(header) = header {
                    self.paths.push(folder().join(format!(".dump{}-{}.tmp", self.number, self.paths.len())));
                    self.missing = header.data_bytes() as u64;
                }
                let mut file = private_file().append(true).open(&self.paths[self.paths.len() - 1])?;
                header.map_or(Ok(()), |header| file.write_all(&header.to_bytes()))?;
                let (now, rest) = bytes.split_at(bytes.len().min(self.missing as usize));
                append_sparsely(&mut file, now)?;
                (self.missing, bytes) = (self.missing - now.len() as u64, rest);
                if bytes.is_empty() {
                    return Ok(());
                }
            }
        });
        written.map_err(write_failed)
    }
}

/// Large buffers are often mostly untouched. Their zeros become a hole, which takes no time and no disk.
fn append_sparsely(file: &mut fs::File, bytes: &[u8]) -> io::Result<()> {
    static ZEROS: [u8; 4096] = [0; 4096];
    if bytes.len() >= 1 << 20 {
        let end = file.metadata()?.len();
        if bytes.chunks(ZEROS.len()).all(|page| page == &ZEROS[..page.len()]) {
            return file.set_len(end + bytes.len() as u64);
        }
        // Room that is taken in one step makes the write a fifth faster on ext4. If that fails, the write will tell.
        // SAFETY: the file is open, and no memory is passed.
        unsafe { libc::fallocate(file.as_raw_fd(), libc::FALLOC_FL_KEEP_SIZE, end as i64, bytes.len() as i64) };
    }
    file.write_all(bytes)
}

impl Drop for Draft {
    fn drop(&mut self) {
        self.paths.iter().for_each(|path| drop(fs::remove_file(path)));
    }
}

/// A dump that the index is going to name.
pub struct Published {
    content: Content,
    pub files: Arc<Files>,
}

/// Gives a dump its name. It needs either the files of an `earlier` one with its content, or a `draft`.
pub fn publish(
    content: Content,
    earlier: Option<Arc<Files>>,
    draft: Option<&mut Draft>,
    stem: &str,
) -> Result<Published, String> {
    let paths = |parts: usize| match parts {
        1 => vec![format!("{}/{stem}.dump", layout::DUMPS)],
        _ => (0..parts).map(|part| format!("{}/{stem}.part{part}.dump", layout::DUMPS)).collect(),
    };
    let mut store = STORE.lock();
    let earlier = store.find(content).cloned().or(earlier);
    let files = match &earlier {
        // Without a hard link, the index names the earlier copy.
        Some(earlier) => earlier.link(paths(earlier.parts.len())).unwrap_or_else(|| earlier.clone()),
        None => {
            let draft = draft.ok_or("its bytes were not copied")?;
            let parts = paths(draft.paths.len());
            for (temporary, part) in draft.paths.iter().zip(&parts) {
                fs::rename(temporary, folder().join(part)).map_err(write_failed)?;
            }
            draft.paths.clear();
            store.shapes.insert(content.shape);
            Files::new(parts, draft.room.clone())
        }
    };
    files.add_user();
    // Where dumps are deleted, the newest copy lasts longest.
    if earlier.is_none() || keep_last::is_on() {
        store.remember(content, files.clone());
    }
    Ok(Published { content, files })
}

impl Published {
    pub fn deletable(self) -> Deletable {
        let (width, height, elemsize) = self.content.shape;
        Deletable { bytes: width * height * u64::from(elemsize), delete: Box::new(move || self.delete()) }
    }

    fn delete(self) {
        let mut store = STORE.lock();
        if self.files.remove_user() && store.find(self.content).is_some_and(|known| Arc::ptr_eq(known, &self.files)) {
            store.files.remove(&self.content);
        }
    }
}
