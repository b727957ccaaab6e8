//! The sources of uploads that do not block. They must stay as they are until the program has waited.

use super::common::{Found, relation};
use crate::order::party::Tag;
use crate::order::sample::{Change, Sample};
use crate::order::{engine, undecided};
use gputap_format::index::FindingKind;
use gputap_ledger::order::{Point, Relation};
use std::collections::VecDeque;
use std::ops::Range;

const MOST_SOURCES: usize = 1024;
const MOST_BYTES: usize = 64 << 20;

struct Source {
    range: Range<u64>,
    sample: Sample,
    point: Point,
    upload: Tag,
}

#[derive(Default)]
pub struct Sources {
    open: VecDeque<Source>,
    bytes: usize,
}

impl Sources {
    pub fn add(&mut self, range: Range<u64>, point: Point, upload: Tag) {
        // The program may fill the source of an upload that it is holding back.
        let is_judged = !point.is_gated() && self.open.len() < MOST_SOURCES && self.bytes < MOST_BYTES;
        match is_judged.then(|| Sample::take(range.clone())).flatten() {
            Some(sample) => {
                self.bytes += sample.size();
                self.open.push_back(Source { range, sample, point, upload });
            }
            None => undecided::add(1),
        }
    }

    pub fn count(&self) -> usize {
        self.open.len()
    }

    /// For sources that something other than the program is about to change.
    pub fn end_where(&mut self, is_meant: impl Fn(&Range<u64>) -> bool, found: &mut Found) {
        self.end(|source| is_meant(&source.range), found);
    }

    pub fn end_finished(&mut self, found: &mut Found) {
        self.end(|source| relation(&source.point) != Relation::Unordered, found);
    }

    fn end(&mut self, ends: impl Fn(&Source) -> bool, found: &mut Found) {
        self.open.retain(|source| {
            let is_ending = ends(source);
            if is_ending {
                self.bytes -= source.sample.size();
                found.extend(source.judge());
            }
            !is_ending
        });
    }
}

impl Source {
    fn judge(&self) -> Option<(String, gputap_format::index::Finding)> {
        let party = &self.upload.party;
        let change = self.sample.change(&self.range).filter(|_| !party.is_refused())?;
        if engine::lock().clocks.is_in_doubt(&self.point) {
            undecided::add(1);
            return None;
        }
        let (what, offset) = match change {
            Change::At(offset) => (format!("changed, first at byte {offset},"), i64::try_from(offset).ok()),
            Change::Unmapped => ("was freed".into(), None),
        };
        let (upload, memory) = (party.title(), self.upload.operand().title());
        let message = format!(
            "the host memory of the non-blocking {upload} to {memory} {what} before the program had waited for it"
        );
        let reasons = vec![
            "the driver may read that memory until the copy is done; freeing it changes it too".into(),
            format!("to mend it, wait for the copy's event or for {} first, or let the call block", party.caller.queue),
        ];
        let mut finding = self.upload.finding(FindingKind::Order, true, message, reasons);
        finding.offset = offset;
        Some((format!("source {}", party.site()), finding))
    }
}
