//! A process's status file, which says how much it has written and what it could not. It has its room from the start and
//! is mapped, so it still takes news when the disk is full or the run is read-only. It lies beside the process's folder,
//! so that a reader can tell when that is gone.

/// The counters, then lines of the index for which the index had no room, then zeros.
pub const SIZE: usize = 4096;
pub const MAGIC: [u8; 8] = *b"gputapS\n";
/// Where the lines start.
pub const SPARE_LINES: usize = 128;

const PREFIX: &str = "status.";

/// A little-endian `u64`, by its offset. Each is raised only after what it counts is in its file.
#[derive(Clone, Copy)]
pub enum Counter {
    /// Lines, and not bytes, so that an index whose text was edited is still whole.
    IndexLines = 8,
    /// Bytes that the index should have and has not. It falls to 0 if they can be written later.
    UnwrittenBytes = 16,
    /// The sizes of all the journal's chunks.
    JournalBytes = 24,
    /// Those of the chunks that went at the size limit. It is raised before they go.
    DroppedBytes = 32,
    /// The calls in chunks that are closed, and at exit those of the exiting thread.
    Calls = 40,
    /// The copies that do not block, and that the `order` check has yet to judge. It falls as it does.
    OpenCopies = 48,
    /// The same for pairs of commands.
    OpenPairs = 56,
}

/// A status file as it was read.
pub struct Status(Vec<u8>);

impl Status {
    pub fn from_bytes(bytes: Vec<u8>) -> Option<Self> {
        (bytes.len() >= SIZE && bytes.starts_with(&MAGIC)).then_some(Self(bytes))
    }

    pub fn get(&self, counter: Counter) -> u64 {
        self.0[counter as usize..].first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes))
    }

    pub fn spare_lines(&self) -> impl Iterator<Item = &[u8]> {
        self.0[SPARE_LINES..].split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n"))
    }
}

/// `status.FOLDER.CLAIM`. The name alone says whose it is, since a full disk may leave it empty.
pub fn file_name(process_folder: &str, claim: Option<&str>) -> String {
    match claim.filter(|claim| !claim.contains('/')) {
        Some(claim) => format!("{PREFIX}{process_folder}.{claim}"),
        None => format!("{PREFIX}{process_folder}"),
    }
}

/// The process's folder and its claim, if this is the name of a status file.
pub fn owner(file_name: &str) -> Option<(&str, Option<&str>)> {
    let rest = file_name.strip_prefix(PREFIX)?;
    let (folder, claim) = match rest.split_once('.') {
        Some((folder, claim)) => (folder, Some(claim)),
        None => (rest, None),
    };
    crate::layout::is_process_folder(folder).then_some((folder, claim))
}
