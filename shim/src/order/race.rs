//! Puts a race into words.

use super::habits::Writes;
use super::party::{Purpose, Remedy, Tag};
use crate::findings;
use crate::observe::ahead;
use crate::track::names;
use gputap_format::index::FindingKind;
use std::ops::Range;

#[derive(Clone, Copy, PartialEq)]
pub enum Conflict {
    Unordered,
    /// The earlier command has mapped the memory, and nothing has unmapped it.
    Mapped,
}

/// Each array has the earlier command, and then the later.
pub struct Race<'a> {
    pub tags: [&'a Tag; 2],
    pub writes: [Writes; 2],
    pub bytes: Range<u64>,
    pub conflict: Conflict,
    /// Why it is only likely.
    pub doubt: Option<&'static str>,
}

impl Race<'_> {
    pub fn report(&self) {
        let [earlier, later] = self.tags;
        let mut sites = self.tags.map(|tag| tag.party.site());
        // In a loop, each of the two follows the other.
        sites.sort_unstable();
        let key = format!("race {sites:?}");
        if findings::repeats(&key, self.doubt.is_none()) {
            return;
        }
        let mut finding = later.finding(FindingKind::Order, self.doubt.is_none(), self.message(), Vec::new());
        earlier.party.add_to(&mut finding);
        let start = self.bytes.start.saturating_sub(later.operand().start);
        (finding.offset, finding.bytes) = (i64::try_from(start).ok(), Some(self.bytes.end - self.bytes.start));
        finding.reasons = vec![self.places(start)];
        finding.reasons.extend(self.proof().into_iter().chain(self.doubt.map(|doubt| format!("not proven: {doubt}"))));
        finding.reasons.extend(finding.other_site.iter().map(|site| format!("{} is at {site}", self.names()[0])));
        finding.reasons.push(format!("to mend it, {}", self.remedy()));
        ahead::raise(Some(key), finding);
    }

    /// A pool has given the later command's tensor the memory of the earlier one's.
    fn is_reuse(&self) -> bool {
        matches!(self.tags.map(|tag| tag.operand().block), [Some(old), Some(new)] if old < new)
    }

    fn graph(&self) -> Option<String> {
        let [earlier, later] = self.tags.map(|tag| tag.party.caller.graph);
        earlier.filter(|_| earlier == later).map(names::labelled)
    }

    /// Short names that tell the two apart.
    fn names(&self) -> [String; 2] {
        match self.tags.map(|tag| tag.party.short_title()) {
            [earlier, later] if earlier == later => [format!("the earlier {earlier}"), format!("the later {later}")],
            names => names,
        }
    }

    fn verb(&self, side: usize) -> &'static str {
        let operand = self.tags[side].operand();
        // Where both looks found a change, either may have seen the other's.
        let is_shared_change = side == 1 && self.writes == [Writes::Seen; 2];
        match (operand.purpose, self.writes[side]) {
            (Purpose::Free, _) => "frees",
            (Purpose::Allocate, _) => "allocates",
            (_, Writes::No) => "reads",
            (_, Writes::Unknown) => "uses",
            _ if is_shared_change => "uses",
            (_, Writes::Sometimes) => "may write",
            _ => "writes",
        }
    }

    fn message(&self) -> String {
        let [earlier, later] = [0, 1].map(|side| {
            let party = &self.tags[side].party;
            match self.graph().is_some() || self.conflict == Conflict::Mapped {
                true => party.title(),
                false => format!("{} on {}", party.title(), names::labelled(party.caller.queue)),
            }
        });
        let (did, does, memory) = (self.verb(0), self.verb(1), self.tags[1].operand().title());
        match (self.conflict, self.graph()) {
            (Conflict::Mapped, _) => {
                let purpose = if self.writes[0] == Writes::No { "reading" } else { "writing" };
                format!("{later} {does} {memory}, which {earlier} has mapped for {purpose} and which is still mapped")
            }
            (_, Some(graph)) => {
                let link =
                    if matches!(self.tags[1].party.caller.remedy, Remedy::OpenCl) { "sync point" } else { "edge" };
                format!("{later} {does} {memory}, which {earlier} {did}; no {link} of {graph} orders them")
            }
            _ if self.is_reuse() => format!(
                "{later} {does} {memory} that the pool has handed out again, while {earlier} may still use the freed \
                 tensor that was there"
            ),
            _ => format!("{later} {does} {memory}, which {earlier} {did}; no event or wait orders them"),
        }
    }

    fn places(&self, start: u64) -> String {
        let [earlier, later] = self.tags.map(Tag::operand);
        let memory = match later.purpose {
            Purpose::HostSide => format!("{} at {:#x}", later.title(), later.start),
            _ => names::labelled(later.name),
        };
        let mut text = format!("bytes {start} to {} of {memory}", start + (self.bytes.end - self.bytes.start) - 1);
        // Sub-buffers and images can share their bytes.
        if earlier.name != later.name && later.purpose != Purpose::HostSide {
            text += &format!(", which {} has as a part of {}", self.names()[0], names::labelled(earlier.name));
        }
        for (tag, name) in self.tags.into_iter().zip(self.names()).rev() {
            // A framework's kernels have their pointers in structs that its users never see.
            if let Some(parameter) =
                tag.operand().parameter.as_ref().filter(|_| tag.party.caller.operator_call.is_none())
            {
                text += &format!("; {parameter} of {name}");
            }
        }
        text
    }

    fn proof(&self) -> Option<String> {
        let side = usize::from(self.writes[1] > self.writes[0]);
        let name = &self.names()[side];
        match self.writes[side] {
            Writes::Seen => Some(format!("the memory changed while {name} ran")),
            Writes::Always => {
                Some(format!("the kernel of {name} has changed that argument each time that it was looked at"))
            }
            _ => None,
        }
    }

    fn remedy(&self) -> String {
        let ([earlier, later], [from, to]) = (self.names(), self.tags.map(|tag| tag.party.caller.queue.to_string()));
        let is_torch = self.tags.iter().any(|tag| tag.operand().block.is_some());
        match self.tags[1].party.caller.remedy {
            _ if self.conflict == Conflict::Mapped => format!("unmap it before {later}"),
            Remedy::OpenCl if self.tags[1].party.caller.function == "clSVMFree" => {
                format!("call clFinish on {from} first, or free it with clEnqueueSVMFree")
            }
            Remedy::OpenCl if self.tags[1].party.caller.function == "clMemFreeINTEL" => {
                format!("call clFinish on {from} first, or free it with clMemBlockingFreeINTEL")
            }
            Remedy::OpenCl if self.graph().is_some() => {
                "have the one command wait for the other's sync point, or record a barrier between them".into()
            }
            Remedy::OpenCl if from == to => {
                format!(
                    "put the event of {earlier} in the wait list of {later}, or clEnqueueBarrierWithWaitList between them"
                )
            }
            Remedy::OpenCl => {
                format!("put the event of {earlier} in the wait list of {later}, or call clFinish on {from}")
            }
            Remedy::Cuda if self.graph().is_some() => {
                "make one node depend on the other; in a capture, have the one stream wait for the other".into()
            }
            Remedy::Cuda if self.is_reuse() => format!(
                "call record_stream on the freed tensor with the stream that is {from}, or have {to} wait_stream for \
                 {from} before {later}"
            ),
            Remedy::Cuda if is_torch => {
                format!("have {to} wait for {from} before {later}, with wait_stream or wait_event")
            }
            Remedy::Cuda => {
                format!("record an event on {from} after {earlier}, and call cuStreamWaitEvent on {to} before {later}")
            }
        }
    }
}
