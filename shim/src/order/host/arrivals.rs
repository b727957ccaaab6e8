//! The host's memory that queued commands may write, and the read-backs that the program has yet to wait for.

use super::common::{Found, meet, relation};
use crate::order::party::Tag;
use crate::order::{engine, undecided};
use gputap_format::index::{Finding, FindingKind};
use gputap_format::journal::Name;
use gputap_ledger::order::{Point, Relation};
use std::collections::VecDeque;
use std::ops::Range;

const MOST_ARRIVALS: usize = 1024;

struct Arrival {
    range: Range<u64>,
    point: Point,
    /// It is one that the program is to wait for.
    read_back: Option<Tag>,
    /// Its event, as long as the program has made no use of that.
    unused_event: Option<Name>,
    is_event_released: bool,
    /// A function that has waited for it without promising to.
    covered_by: Option<&'static str>,
}

#[derive(Default)]
pub struct Arrivals {
    open: VecDeque<Arrival>,
    /// All the memory of those that did not fit, and the latest of them in each queue.
    lost: Option<Range<u64>>,
    lost_points: Vec<Point>,
}

impl Arrivals {
    pub fn add(&mut self, range: Range<u64>, point: Point, read_back: Option<Tag>) {
        let is_replaced =
            |old: &Arrival| old.range == range && old.read_back.is_none() && point.follows_in_queue(&old.point);
        self.open.retain(|old| !is_replaced(old));
        if self.open.len() == MOST_ARRIVALS
            && let Some(Arrival { range, read_back, point, .. }) = self.open.pop_front()
        {
            undecided::add(read_back.is_some().into());
            let lost = self.lost.get_or_insert(range.clone());
            *lost = lost.start.min(range.start)..lost.end.max(range.end);
            if self.lost_points.len() <= MOST_ARRIVALS {
                self.lost_points.retain(|earlier| !point.follows_in_queue(earlier));
                self.lost_points.push(point);
            }
        }
        let (unused_event, is_event_released, covered_by) = Default::default();
        self.open.push_back(Arrival { range, point, read_back, unused_event, is_event_released, covered_by });
    }

    pub fn read_backs(&self) -> usize {
        self.open.iter().filter(|arrival| arrival.read_back.is_some()).count()
    }

    pub fn touch(&self, range: &Range<u64>) -> bool {
        self.open.iter().map(|arrival| &arrival.range).chain(&self.lost).any(|written| meet(written, range))
    }

    /// An upload takes these bytes, so the host need not wait for them. True if any are still to arrive.
    pub fn hand_on(&mut self, range: &Range<u64>) -> bool {
        self.open.iter_mut().filter(|arrival| meet(&arrival.range, range)).for_each(|arrival| arrival.read_back = None);
        self.touch(range)
    }

    pub fn note_event(&mut self, point_serial: u64, event: Name) {
        if let Some(arrival) = self.open.iter_mut().rfind(|arrival| arrival.point.serial() == point_serial) {
            arrival.unused_event = Some(event);
        }
    }

    pub fn note_event_behind(&mut self, point: &Point, event: Name) {
        if self.open.back().is_some_and(|latest| point.follows_in_queue(&latest.point)) {
            self.note_event(point.serial() - 1, event);
        }
    }

    pub fn note_event_use(&mut self, event: Name) {
        self.open.iter_mut().for_each(|arrival| _ = arrival.unused_event.take_if(|unused| *unused == event));
    }

    pub fn note_event_release(&mut self, event: Name) {
        self.open.iter_mut().for_each(|arrival| arrival.is_event_released |= arrival.unused_event == Some(event));
    }

    pub fn note_wait_by_the_way(&mut self, function: &'static str) {
        for arrival in self.open.iter_mut().filter(|arrival| relation(&arrival.point) == Relation::Unordered) {
            arrival.covered_by = Some(function);
        }
    }

    /// True if any has ended.
    pub fn end_finished(&mut self, found: &mut Found) -> bool {
        // With too many, some were not kept.
        if self.lost_points.len() <= MOST_ARRIVALS {
            self.lost_points.retain(|point| relation(point) != Relation::Ordered);
            self.lost.take_if(|_| self.lost_points.is_empty());
        }
        let count = self.open.len();
        self.open.retain(|arrival| {
            let is_done = relation(&arrival.point) == Relation::Ordered;
            let is_late = || arrival.is_event_released && !engine::lock().clocks.is_in_doubt(&arrival.point);
            if let Some(event) = arrival.unused_event.filter(|_| is_done && is_late()) {
                let what = format!("had its {event} released with no wait for it, and only a later wait covers it");
                found.extend(arrival.finding(false, &what));
            }
            !is_done
        });
        self.open.len() < count
    }

    pub fn take_never_awaited(&mut self) -> Found {
        let judge = |arrival: &Arrival| match (relation(&arrival.point), arrival.covered_by) {
            (Relation::Unordered, _) => arrival.finding(true, "was never waited for"),
            (Relation::Undecided, Some(function)) => {
                arrival.finding(false, &format!("was never waited for, and only {function} covers it"))
            }
            (relation, _) => {
                undecided::add((relation == Relation::Undecided && arrival.read_back.is_some()).into());
                None
            }
        };
        std::mem::take(&mut self.open).iter().filter_map(judge).collect()
    }
}

impl Arrival {
    fn finding(&self, is_proven: bool, what: &str) -> Option<(String, Finding)> {
        let tag = self.read_back.as_ref().filter(|tag| !tag.party.is_refused())?;
        let message = format!("the non-blocking {} of {} {what}", tag.party.title(), tag.operand().title());
        let mut reasons = vec!["until the program has waited, the host's memory may not have the bytes".into()];
        reasons.extend((!is_proven).then(|| "not proven: it is harmless if the host uses them only after that".into()));
        let queue = tag.party.caller.queue;
        reasons.push(format!(
            "to mend it, wait for the copy's event or for {queue} before the first use, or let the call block"
        ));
        Some((format!("read-back {}", tag.party.site()), tag.finding(FindingKind::Order, is_proven, message, reasons)))
    }
}
