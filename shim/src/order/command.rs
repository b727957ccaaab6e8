//! One command, from just before the driver gets it until the driver has answered.

use super::engine::{self, Vigil};
use super::looks::{Look, Looks};
use super::pairs::{self, Pair};
use super::party::{Caller, Operand, Party, Purpose, Tag};
use super::race::Conflict;
use super::{habits, undecided};
use crate::session::settings;
use crate::system::Lock;
use gputap_format::settings::Check;
use gputap_ledger::order::{Deed, Overlap, Point, Queue, Relation, Rival, Step, Use};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

/// Larger operands are not hashed.
const LARGEST_LOOK: u64 = 1 << 30;

/// Where a command stands in the order.
#[derive(Clone, Copy)]
pub struct Slot<'a> {
    pub queue: Queue,
    pub waits: &'a [Point],
    pub step: Step,
}

/// Dropping it without [`Entered::accepted`] says that the driver has refused the command.
pub struct Entered {
    pub point: Point,
    pub party: Arc<Party>,
    pairs: Lock<Vec<Pair>>,
    /// With the position of each one's operand.
    vigils: Vec<(usize, Vigil)>,
}

impl Entered {
    /// Commands are entered before their calls, so that two threads cannot see each other's in the wrong order.
    pub fn new(slot: Slot, caller: Caller, operands: Vec<Operand>) -> Self {
        let party = Arc::new(Party::new(caller, operands));
        let (mut rivals, mut vigils) = (Vec::new(), Vec::new());
        let mut guard = engine::lock();
        let engine = &mut *guard;
        let moment = engine.clocks.enqueue(slot.queue, slot.waits, slot.step);
        for (operand, &Operand { memory, ref bytes, extent, deed, purpose, .. }) in party.operands.iter().enumerate() {
            let tag = Tag { party: party.clone(), operand };
            let new = Use { memory, bytes: bytes.clone(), extent, deed, site: tag.parameter_key(), tag };
            let found = engine.shadow.touch(&engine.clocks, &moment, new);
            if matches!(purpose, Purpose::ReadOnly | Purpose::Constant | Purpose::Neighbour) {
                vigils.push((operand, engine.begin_vigil(memory, bytes.clone(), &moment, !found.is_empty())));
            } else if deed != Deed::Reads {
                engine.disturb_vigils(memory, bytes, &moment);
            }
            rivals.extend(found.into_iter().map(|rival| (rival, operand)));
        }
        if party.caller.has_unseen_writes {
            engine.note_unseen_writes(&moment);
        }
        let (point, forgotten) = (engine.clocks.keep(moment), engine.shadow.take_forgotten());
        drop(guard);

        undecided::add(forgotten);
        let entered = Self { point, party, pairs: Lock::default(), vigils };
        rivals.into_iter().for_each(|(rival, operand)| entered.add_pair(rival, operand, Conflict::Unordered));
        entered
    }

    pub fn tag(&self, operand: usize) -> Tag {
        Tag { party: self.party.clone(), operand }
    }

    pub fn vigil(&self, operand: usize) -> Option<Vigil> {
        self.vigils.iter().find(|vigil| vigil.0 == operand).map(|vigil| vigil.1.clone())
    }

    pub fn uses(&self, memory: gputap_ledger::Memory) -> bool {
        self.party.operands.iter().any(|operand| operand.memory == memory)
    }

    /// Holds its operands against a mapping that is still open. True if any meets it.
    pub fn meet_mapping(&self, mapping: &Tag, is_gated: bool) -> bool {
        let relation = if is_gated || self.point.is_gated() { Relation::Undecided } else { Relation::Unordered };
        let (mapped, mut has_met) = (mapping.operand(), false);
        for (operand, used) in self.party.operands.iter().enumerate().filter(|(_, used)| used.memory == mapped.memory) {
            let bytes = used.bytes.start.max(mapped.bytes.start)..used.bytes.end.min(mapped.bytes.end);
            if !bytes.is_empty() && (used.deed, mapped.deed) != (Deed::Reads, Deed::Reads) {
                let overlap = Overlap::of((&used.bytes, used.extent), (&mapped.bytes, mapped.extent));
                let rival = Rival { tag: mapping.clone(), bytes, overlap, relation };
                self.add_pair(rival, operand, Conflict::Mapped);
                has_met = relation == Relation::Unordered;
            }
        }
        has_met
    }

    fn add_pair(&self, rival: Rival<Tag>, operand: usize, conflict: Conflict) {
        let later = self.tag(operand);
        let is_ours = [&rival.tag, &later].iter().any(|tag| tag.operand().purpose == Purpose::Neighbour);
        if !is_ours && settings().checks(Check::Order) {
            let pair = Pair::new(rival, &later, conflict);
            self.pairs.lock().extend(pair);
        }
    }

    /// Right before the launch: the operands that are worth hashing now and after it.
    pub fn begin_looks(&self) -> Option<Looks> {
        let look = |(at, operand): (usize, &Operand)| {
            let is_possible =
                operand.can_be_hashed && (1..=LARGEST_LOOK).contains(&(operand.bytes.end - operand.bytes.start));
            let tag = is_possible.then(|| self.tag(at))?;
            let is_wanted = match operand.purpose {
                Purpose::Use => {
                    operand.deed == Deed::MayWrite && settings().checks(Check::Order) && habits::begin_look(&tag)
                }
                Purpose::Constant => habits::begin_look(&tag),
                purpose => purpose == Purpose::ReadOnly,
            };
            tag.evidence().is_looked_at.store(is_wanted, Relaxed);
            is_wanted.then(|| Look { tag, vigil: self.vigil(at), has_changed: None })
        };
        let looks: Vec<_> = self.party.operands.iter().enumerate().filter_map(look).collect();
        (!looks.is_empty()).then(|| Looks(looks))
    }

    pub fn accepted(&self, launch: Option<u64>) {
        self.party.outcome.get_or_init(|| (true, launch));
        // A pair that is being made must see the outcome, unless we see that it waits.
        std::sync::atomic::fence(SeqCst);
        let pairs = std::mem::take(&mut *self.pairs.lock());
        if !pairs.is_empty() || self.party.is_awaited.load(SeqCst) {
            pairs::judge(pairs);
        }
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        self.party.outcome.get_or_init(|| (false, None));
    }
}
