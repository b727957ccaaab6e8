//! Tells whether a run's dumps still hold the bytes that were recorded.

use super::scan::{blocks, in_parallel};
use super::{Dump, Identity, Matches, Search};
use crate::run::{Process, Run};
use anyhow::{Result, ensure};
use gputap_format::hash::{self, Hash, Sum};
use gputap_format::index::Buffer;
use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub struct Integrity {
    /// The run's hashes are of the kind that we can work out.
    can_tell: bool,
    /// A run holds equal dumps once, so most files come up again and again.
    hashes: Mutex<HashMap<Option<Identity>, Hash>>,
}

impl Integrity {
    pub fn of(run: &Run) -> Self {
        Self { can_tell: run.manifest.hash == hash::NAME, hashes: Mutex::default() }
    }

    /// An error unless the buffer's dump can be read and has the hash that the index gives it.
    pub fn check(&self, process: &Process, buffer: &Buffer) -> Result<()> {
        let dump = Dump::of_buffer(process, buffer)?.flattened();
        let Some(recorded) = buffer.hash.filter(|_| self.can_tell) else { return Ok(()) };
        let known = self.hashes().get(&dump.identity()).copied();
        let hash = known.map_or_else(|| hash_of(&dump), Ok)?;
        self.hashes().insert(dump.identity(), hash);
        ensure!(hash == recorded, "{} is damaged: it no longer has the hash in the run's index", dump.name);
        Ok(())
    }

    /// Searches a dump and hashes it in the same pass, so that a later [`Self::check`] need not read it again.
    pub fn search_ahead(&self, dump: &Dump, search: Search) -> Result<Matches> {
        let (matches, hash) = search.run_and_hash(dump)?;
        if let Some(hash) = hash {
            self.hashes().insert(dump.clone().flattened().identity(), hash);
        }
        Ok(matches)
    }

    fn hashes(&self) -> MutexGuard<'_, HashMap<Option<Identity>, Hash>> {
        self.hashes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn hash_of(bytes: &Dump) -> Result<Hash> {
    let task = |range| {
        let mut sum = Sum::default();
        blocks([bytes], range, |offset, [block]| {
            sum.add(offset, block);
            Ok(())
        })?;
        Ok(sum)
    };
    let add = |mut left: Sum, right: Sum| {
        left.merge(right.0);
        left
    };
    Ok(in_parallel(bytes, task, add)?.finish(bytes.bytes()))
}
