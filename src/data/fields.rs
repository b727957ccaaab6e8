//! Reads a dump as an array of structs, of which only the float fields matter.

use super::invalid::Search;
use super::scan::in_parallel;
use super::{Dump, Element, Matches, Progress};
use anyhow::{Result, ensure};
use gputap_format::index::{Field, Structure};
use std::ops::Range;

/// About this much is read at a time.
const READ_BYTES: u64 = 1 << 20;

/// A struct's layout, checked to lie within the struct.
#[derive(Clone, Copy)]
pub struct Fields<'a>(&'a Structure);

impl<'a> Fields<'a> {
    pub fn of(structure: &'a Structure) -> Result<Self> {
        let end = |field: &Field| u64::from(field.offset) + u64::from(field.count) * field.element.size() as u64;
        let fits = structure.bytes > 0 && structure.floats.iter().all(|field| end(field) <= structure.bytes.into());
        ensure!(fits, "the run's index is damaged: a field lies outside its struct");
        Ok(Self(structure))
    }

    pub fn struct_bytes(self) -> u64 {
        self.0.bytes.into()
    }

    /// The structs with a match in any field. `earlier` is as for [`Search::run`].
    pub fn search(self, dump: &Dump, search: Search, earlier: Option<&Dump>) -> Result<Matches> {
        let size = self.struct_bytes();
        let (per_read, whole) = (READ_BYTES.div_ceil(size), dump.bytes() / size);
        // A task takes the structs that start in its bytes.
        let task = |bytes: Range<u64>| {
            let (mut matches, mut new, mut old) = (Matches::default(), Vec::new(), Vec::new());
            let end = bytes.end.div_ceil(size).min(whole);
            for first in (bytes.start.div_ceil(size)..end).step_by(per_read as usize) {
                new.resize((per_read.min(end - first) * size) as usize, 0);
                dump.read_at(first * size, &mut new)?;
                old.resize(new.len(), 0);
                if let Some(earlier) = earlier {
                    earlier.read_at(first * size, &mut old)?;
                }
                for (index, (new, old)) in (first..).zip(new.chunks(size as usize).zip(old.chunks(size as usize))) {
                    if self.first_match(search, new, old).is_some() {
                        matches = matches.merge(Matches { count: 1, first: Some(index) });
                    }
                }
                Progress::advance(new.len() as u64);
            }
            Ok(matches)
        };
        in_parallel(&dump.clone().flattened(), task, Matches::merge)
    }

    /// The name and value of the first field of this struct that matches: `mass`, or `weights[2]`.
    pub fn matching(
        self,
        dump: &Dump,
        index: u64,
        search: Search,
        earlier: Option<&Dump>,
    ) -> Result<Option<(String, Element)>> {
        let new = self.read(dump, index)?;
        let old = earlier.map_or_else(|| Ok(vec![0; new.len()]), |earlier| self.read(earlier, index))?;
        Ok(self.first_match(search, &new, &old).map(|(field, position)| value(field, position, &new)))
    }

    fn read(self, dump: &Dump, index: u64) -> Result<Vec<u8>> {
        ensure!(index < dump.bytes() / self.struct_bytes(), "{} has no struct {index}", dump.name);
        let mut bytes = vec![0; self.0.bytes as usize];
        dump.read_at(index * self.struct_bytes(), &mut bytes)?;
        Ok(bytes)
    }

    /// Each field with each position in it: an array has several.
    fn slots(self) -> impl Iterator<Item = (&'a Field, u32)> {
        self.0.floats.iter().flat_map(|field| (0..field.count).map(move |position| (field, position)))
    }

    fn first_match(self, search: Search, new: &[u8], old: &[u8]) -> Option<(&'a Field, u32)> {
        self.slots().find(|&(field, position)| {
            let number = field.element.number;
            let [new, old] = [new, old].map(|bytes| bytes[place(field, position)].chunks(number.size()));
            new.zip(old).take(field.element.used_lanes()).any(|(new, old)| new != old && search.matches(number, new))
        })
    }
}

fn place(field: &Field, position: u32) -> Range<usize> {
    let start = field.offset as usize + position as usize * field.element.size();
    start..start + field.element.size()
}

fn value(field: &Field, position: u32, bytes: &[u8]) -> (String, Element) {
    let name = if field.count > 1 { format!("{}[{position}]", field.name) } else { field.name.clone() };
    (name, Element::read(field.element, &bytes[place(field, position)]))
}
