//! Which memory holds bad values of one kind, and whose they are.

use super::ChainId;
use crate::Memory;
use gputap_format::chains::Birth;
use gputap_format::element::Number;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Chain(ChainId),
    /// The host, or a launch that was not looked at.
    Data,
    /// They only look bad: nothing has written these bytes as this type.
    Leftover,
}

/// Bytes that have bad values somewhere among them.
#[derive(Clone, Debug)]
pub struct Stain {
    pub bytes: Range<u64>,
    pub source: Source,
    pub number: Option<Number>,
    /// How many there were at the last look, and how many of those are not the source's.
    pub count: u64,
    pub others: u64,
    pub copied_by: Option<&'static str>,
    /// It is a part of a larger one, whose bad values may all have been elsewhere.
    pub may_be_empty: bool,
    /// The births of other infinities that a launch has mixed with the source's.
    pub mixed: Vec<(ChainId, Arc<Birth>)>,
}

impl Stain {
    pub fn new(bytes: Range<u64>, source: Source, number: Option<Number>, count: u64) -> Self {
        Self { bytes, source, number, count, others: 0, copied_by: None, may_be_empty: false, mixed: Vec::new() }
    }

    pub fn chain(&self) -> Option<ChainId> {
        if let Source::Chain(id) = self.source { Some(id) } else { None }
    }

    /// What lies in `bytes`. A stain starts at its first bad value, where that is known.
    pub fn part(&self, bytes: &Range<u64>) -> Self {
        let bytes = bytes.start.max(self.bytes.start)..bytes.end.min(self.bytes.end);
        let left_out = (self.bytes.end - self.bytes.start) - bytes.end.saturating_sub(bytes.start);
        let all_fit_elsewhere = self.count * self.number.map_or(1, |number| number.size() as u64) <= left_out;
        let may_be_empty = self.may_be_empty || (bytes.start > self.bytes.start && all_fit_elsewhere);
        Self { bytes, may_be_empty, ..self.clone() }
    }
}

/// They do not overlap.
#[derive(Default)]
pub struct Stains {
    by_start: BTreeMap<(Memory, u64), Stain>,
    /// The chains that have gained (1) or lost (-1) a stain since this was last emptied.
    pub changes: Vec<(ChainId, i64)>,
}

impl Stains {
    pub fn is_empty(&self) -> bool {
        self.by_start.is_empty()
    }

    /// From the last to the first.
    pub fn within(&self, memory: Memory, bytes: &Range<u64>) -> impl Iterator<Item = &Stain> + use<'_> {
        let (start, end) = (bytes.start, if bytes.is_empty() { 0 } else { bytes.end });
        let earlier = self.by_start.range((memory, 0)..(memory, end)).rev();
        earlier.map(|(_, stain)| stain).take_while(move |stain| stain.bytes.end > start)
    }

    pub fn all(&self) -> impl Iterator<Item = &Stain> {
        self.by_start.values()
    }

    /// These bytes hold none now.
    pub fn clear(&mut self, memory: Memory, bytes: &Range<u64>) {
        let starts: Vec<_> = self.within(memory, bytes).map(|stain| stain.bytes.start).collect();
        for start in starts {
            let Some(old) = self.by_start.remove(&(memory, start)) else { continue };
            self.note(old.source, -1);
            for rest in [old.bytes.start..bytes.start, bytes.end..old.bytes.end] {
                self.insert(memory, old.part(&rest));
            }
        }
    }

    pub fn clear_all(&mut self) {
        for stain in std::mem::take(&mut self.by_start).into_values() {
            self.note(stain.source, -1);
        }
    }

    pub fn lay(&mut self, memory: Memory, stain: Stain) {
        self.clear(memory, &stain.bytes);
        self.insert(memory, stain);
    }

    fn insert(&mut self, memory: Memory, stain: Stain) {
        if !stain.bytes.is_empty() {
            self.note(stain.source, 1);
            self.by_start.insert((memory, stain.bytes.start), stain);
        }
    }

    fn note(&mut self, source: Source, change: i64) {
        if let Source::Chain(id) = source {
            self.changes.push((id, change));
        }
    }
}
