//! Holds the buffers of launches that made bad values, until it is known which of them the user needs.

use super::replayable::Replayable;
use crate::observe::reserve::Piece;
use crate::observe::scanned::{Suspect, site_of};
use crate::observe::{Receipt, Snapshot, shape, uploads};
use crate::session::session;
use foldhash::HashMap;
use gputap_format::index::{self, Buffer, Event, Kernel, Launch};
use std::collections::{BTreeSet, VecDeque};

/// Beside the latest launch's.
const MOST_HELD: usize = 128 << 20;
const MOST_LAUNCHES: usize = 256;
/// On disk, for each process.
const MOST_SAVED: usize = 1 << 30;
/// How often a site's buffers are read beyond what the device has kept.
const MOST_READS: u8 = 2;

pub struct Evidence {
    launch: Launch,
    kernel: &'static Kernel,
    is_recorded: bool,
    is_hashed: bool,
    /// One for each operand, if the user has asked for the launch's dumps.
    dumps: Vec<Receipt>,
    replayable: Replayable,
    pub pieces: Vec<(Buffer, Piece)>,
}

#[derive(Default)]
pub struct Vault {
    /// The oldest first.
    held: VecDeque<Evidence>,
    saved: BTreeSet<u64>,
    saved_bytes: usize,
    reads: HashMap<u64, u8>,
}

impl Evidence {
    pub fn new(suspect: &Suspect, launch: Launch, pieces: Vec<(Buffer, Piece)>, replayable: Replayable) -> Self {
        let Suspect { kernel, is_recorded, is_hashed, .. } = *suspect;
        Self { launch, kernel, is_recorded, is_hashed, dumps: suspect.dumps.clone(), replayable, pieces }
    }

    fn bytes(&self) -> usize {
        self.pieces.iter().map(|(_, piece)| piece.bytes.len()).sum()
    }

    /// Says whether any of its pieces is on disk.
    fn save(self) -> bool {
        let launch = self.launch.number;
        let saved = if self.dumps.is_empty() { self.save_pieces() } else { Vec::new() };
        let is_whole =
            |operand| saved.contains(&(operand, true)) || self.dumps.get(operand).is_some_and(Receipt::is_saved);
        let (capture, made) = self.replayable.save(is_whole);
        let uploads = uploads::save(launch, self.launch.tag.step);
        session().index(&[Event::Evidence(index::Evidence { launch, uploads, capture, made })]);
        !saved.is_empty()
    }

    /// Returns the operands that are on disk now, each with whether it is whole.
    fn save_pieces(&self) -> Vec<(usize, bool)> {
        let mut saved = Vec::new();
        if !self.is_recorded {
            session().index(&[Event::Launch(self.launch.clone())]);
        }
        for (buffer, piece) in &self.pieces {
            let (buffer, bytes) = cut_to(buffer.clone(), piece);
            // A dump takes the place of the operand's hash, which a part's cannot.
            let is_whole = buffer.whole_elements == 0;
            let is_wanted = !bytes.is_empty() && (is_whole || !self.is_hashed);
            if is_wanted && Snapshot::keep(buffer, bytes, self.launch.number, self.kernel) {
                saved.push((piece.operand, is_whole));
            }
        }
        saved
    }
}

/// The buffer as far as the piece has whole elements of it.
fn cut_to(mut buffer: Buffer, piece: &Piece) -> (Buffer, &[u8]) {
    let struct_bytes = buffer.structure.as_ref().map(|structure| structure.bytes.into());
    let size: u64 = struct_bytes.or(buffer.element.map(|element| element.size() as u64)).unwrap_or(1);
    let (mut start, mut end) = (piece.start, buffer.bytes.min(piece.start + piece.bytes.len() as u64));
    if (start, end) != (0, buffer.bytes) {
        start = start.next_multiple_of(size);
        end = (end / size * size).max(start);
        (buffer.first_element, buffer.whole_elements) = (start / size, buffer.bytes / size);
        (buffer.offset, buffer.bytes, buffer.layout) = (buffer.offset + start, end - start, None);
        buffer.address = buffer.address.map(|address| address + start);
    }
    shape::complete(&mut buffer, &[]);
    (buffer, piece.bytes.get((start - piece.start) as usize..(end - piece.start) as usize).unwrap_or_default())
}

impl Vault {
    pub fn get(&self, launch: u64) -> Option<&Evidence> {
        self.held.iter().rfind(|evidence| evidence.launch.number == launch)
    }

    pub fn hold(&mut self, evidence: Evidence) {
        if evidence.pieces.is_empty() {
            return;
        }
        while self.held.len() >= MOST_LAUNCHES || self.held.iter().map(Evidence::bytes).sum::<usize>() > MOST_HELD {
            self.held.pop_front();
        }
        self.held.push_back(evidence);
    }

    /// Reading takes long, and a site can have a birth in every launch.
    pub fn may_read_more(&mut self, suspect: &Suspect) -> bool {
        if self.saved_bytes >= MOST_SAVED || self.reads.len() >= MOST_LAUNCHES {
            return false;
        }
        let reads = self.reads.entry(site_of(suspect.kernel, suspect.origin.position)).or_default();
        *reads = reads.saturating_add(1);
        *reads <= MOST_READS
    }

    /// Puts a launch's evidence in the run, and says whether it is there.
    pub fn save(&mut self, launch: u64) -> bool {
        let at = self.held.iter().rposition(|evidence| evidence.launch.number == launch);
        let has_room = self.saved_bytes < MOST_SAVED && session().recording.is_some();
        if let Some(evidence) = at.filter(|_| has_room).and_then(|at| self.held.remove(at)) {
            self.saved_bytes += if evidence.dumps.is_empty() { evidence.bytes() } else { 0 };
            self.saved.extend(evidence.save().then_some(launch));
        }
        self.saved.contains(&launch)
    }
}
