//! Reads a process's snapshots of who held device memory.

use super::{Process, read_json};
use gputap_format::layout;
use gputap_format::memory::Memory;

impl Process {
    /// `None` where it has allocated nothing, or is from a version that took no snapshots.
    pub fn memory(&self) -> Option<anyhow::Result<Memory>> {
        self.path.join(layout::MEMORY).symlink_metadata().is_ok().then(|| read_json(&self.path, layout::MEMORY))
    }
}
