//! Finds pointers to memory that has been freed: in a launch, and in a graph, which keeps its pointers for good.

use crate::cuda::launch::Job;
use crate::cuda::unread::Obstacle;
use crate::findings;
use crate::frameworks::torch::{self, Block};
use crate::observe::ahead;
use crate::order::{Parameter, Party};
use crate::track::allocations::{self, Allocation, Space};
use crate::track::names;
use gputap_format::index::{Finding, FindingKind};
use gputap_format::text::size;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// Whoever hunts a fault with `GPUTAP_SYNC` wants to hear of a graph's stale pointers too.
pub fn watches_graphs() -> bool {
    crate::order::checks_order() || crate::session::settings().sync
}

/// What a pointer led to when it went into a graph.
#[derive(Clone)]
pub enum Anchor {
    Tensor(Arc<Block>),
    Allocation(Arc<Allocation>),
}

/// How an anchor has died.
pub struct Death {
    /// It continues `points into`.
    what: String,
    freed_at: Option<String>,
    /// Why it is only likely.
    pub doubt: Option<&'static str>,
}

impl Anchor {
    /// Equal for the pointers into one tensor or allocation.
    pub fn key(&self) -> String {
        match self {
            Self::Tensor(block) => block.serial.to_string(),
            Self::Allocation(allocation) => allocation.name.to_string(),
        }
    }

    /// `None` while the graph may use it.
    pub fn death(&self, address: u64) -> Option<Death> {
        match self {
            Self::Tensor(block) => {
                let (line, is_handed_out) =
                    block.fate.get().and_then(|it| Some((*it.freed_at.get()?, it.is_handed_out.load(Relaxed))))?;
                let (fate, doubt) = match (allocations::at(address), is_handed_out) {
                    (None, _) => ("has gone back to the driver", None),
                    (_, true) => ("has been handed out to another tensor", None),
                    (_, false) => {
                        ("is free in the pool", Some("the memory keeps its values until the pool hands it out"))
                    }
                };
                let what =
                    format!("a tensor of {} that was freed after the capture; its memory {fate}", size(block.bytes));
                Some(Death { what, freed_at: line.map(String::from), doubt })
            }
            Self::Allocation(allocation) => {
                // Programs put new memory at the same addresses for a graph's sake, and so do graphs that allocate.
                let keeps_address = allocation.space == Space::Mapped || allocation.is_stream_ordered();
                let is_there = allocation.is_live() || (keeps_address && allocations::at(address).is_some());
                (!is_there).then(|| Death::of(allocation, " after the graph was made"))
            }
        }
    }
}

impl Death {
    fn of(allocation: &Allocation, when: &str) -> Self {
        let (name, freed_by) = (names::labelled(allocation.name), allocation.freed_by.get());
        let function = freed_by.map_or("the driver", |freed_by| freed_by.0);
        let what = format!("{name}, which {function} has freed{when}");
        Self { what, freed_at: freed_by.map(|freed_by| freed_by.1.place()), doubt: None }
    }

    /// `finding` describes the command, and `subject` its pointer.
    pub fn report(self, key: String, subject: &str, remedy: &str, mut finding: Finding) {
        (finding.kind, finding.proven) = (FindingKind::Order, Some(self.doubt.is_none()));
        finding.message = format!("{subject} points into {}", self.what);
        finding.reasons.extend(self.freed_at.iter().map(|line| format!("it was freed at {line}")));
        finding.reasons.extend(self.doubt.map(|doubt| format!("not proven: {doubt}")));
        finding.reasons.push(format!("to mend it, {remedy}"));
        finding.other_site = self.freed_at;
        ahead::raise(Some(key), finding);
    }
}

/// For an accepted launch of one of the program's own kernels.
pub fn check_launch(job: &Job, party: &Party) {
    for pointee in job.known.pointees.iter().filter(|it| it.pointer.is_whole && it.block.is_none()) {
        let (arg, address) = (pointee.pointer.arg, pointee.pointer.value);
        let is_freed = job.unread.iter().any(|it| it.buffer.arg == arg && it.obstacle == Obstacle::Freed);
        let death = match is_freed {
            true => allocations::freed_at(address).map(|(allocation, _)| {
                let ends_array = address == allocation.base && allocations::at(address - 1).is_some();
                let doubt = ends_array.then_some("it may only mark the end of the live memory that lies before it");
                let death = Death::of(&allocation, "");
                Death { doubt: death.doubt.or(doubt), ..death }
            }),
            false => torch::lately_freed_at(address).map(|line| Death {
                what: "a tensor that has been freed".into(),
                freed_at: line.map(String::from),
                doubt: Some("it is harmless as long as the pool hands that memory out to nothing before this launch"),
            }),
        };
        death.into_iter().for_each(|death| report_argument(party, &job.parameter(arg, None), death));
    }
}

fn report_argument(party: &Party, parameter: &Parameter, death: Death) {
    let key = format!("stale {} {}", party.site(), parameter.index);
    if !findings::repeats(&key, death.doubt.is_none()) {
        let finding = party.finding(FindingKind::Order, true, String::new(), Vec::new());
        let (subject, remedy) = (format!("{parameter} of {}", party.title()), "keep the memory until after the launch");
        death.report(key, &subject, remedy, Finding { arg: Some(parameter.index), ..finding });
    }
}
