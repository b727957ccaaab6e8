//! A dump's files, and the room that they take of the disk limit.

use crate::session::session;
use crate::system::PerProcess;
use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

static TAKEN: PerProcess<AtomicU64> = PerProcess::new();

pub fn folder() -> &'static Path {
    session().recording.as_ref().map_or(Path::new(""), |recording| &recording.folder)
}

pub fn taken_bytes() -> u64 {
    TAKEN.load(Relaxed)
}

/// What one content takes, which all its hard links share. It is free again once each of them has been deleted.
pub struct Room {
    bytes: u64,
    links: AtomicU64,
}

impl Room {
    pub fn take(bytes: u64) -> Self {
        TAKEN.fetch_add(bytes, Relaxed);
        Self { bytes, links: AtomicU64::new(0) }
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        if *self.links.get_mut() == 0 {
            TAKEN.fetch_sub(self.bytes, Relaxed);
        }
    }
}

/// They are deleted with the last reference to this, unless the index still names them.
pub struct Files {
    /// From the process's folder.
    pub parts: Vec<String>,
    room: Arc<Room>,
    /// How many of the index's dumps have these paths.
    users: AtomicU64,
}

impl Files {
    pub fn new(parts: Vec<String>, room: Arc<Room>) -> Arc<Self> {
        room.links.fetch_add(1, Relaxed);
        Arc::new(Self { parts, room, users: AtomicU64::new(0) })
    }

    /// The same content under other names. `None` where the filesystem has no hard links, or no more for these.
    pub fn link(&self, parts: Vec<String>) -> Option<Arc<Self>> {
        let link = |(from, to): &(&String, &String)| fs::hard_link(folder().join(from), folder().join(to)).is_ok();
        let linked = self.parts.iter().zip(&parts).take_while(link).count();
        if linked < parts.len() {
            remove(&parts[..linked]);
            return None;
        }
        Some(Self::new(parts, self.room.clone()))
    }

    pub fn add_user(&self) {
        self.users.fetch_add(1, Relaxed);
    }

    /// Says whether that was the last.
    pub fn remove_user(&self) -> bool {
        self.users.fetch_sub(1, Relaxed) == 1
    }
}

impl Drop for Files {
    fn drop(&mut self) {
        if *self.users.get_mut() == 0 {
            remove(&self.parts);
            self.room.links.fetch_sub(1, Relaxed);
        }
    }
}

fn remove(parts: &[String]) {
    parts.iter().for_each(|part| drop(fs::remove_file(folder().join(part))));
}
