//! Which memory holds bad values of one kind, and whose they are.

use super::ChainId;
use crate::Memory;
use gputap_format::element::Number;
use std::collections::BTreeMap;
use std::ops::Range;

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
                self.insert(memory, Stain { bytes: rest, ..old.clone() });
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
