//! Which infinities a NaN came from.

use super::flow::{Carrier, Flow};
use super::reading::{Blame, Witness};
use super::{ChainId, Chains};
use gputap_format::chains::{Bad, Birth, Chain, Reason};
use gputap_format::index::Phase;
use std::sync::Arc;

/// How many other births a stain remembers.
const MOST_MIXED: usize = 3;

/// Programs hide scores behind `-inf` on purpose.
pub fn is_like_mask(birth: &Birth) -> bool {
    let is_overflow =
        birth.why.reason == Some(Reason::Overflow) || birth.link.labels.place.phase == Some(Phase::Backward);
    birth.is_deliberate || (birth.why.is_negative && !is_overflow)
}

/// Less for infinities that fit a NaN better: those that were born in its very place, and then those that are no mask.
fn misfit(infinities: &Birth, nans: &Birth) -> (bool, bool) {
    let (theirs, ours) = (&infinities.link, &nans.link);
    let is_in_place = theirs.element.is_some() && (theirs.element, theirs.elements) == (ours.element, ours.elements);
    (!is_in_place || is_like_mask(infinities), is_like_mask(infinities))
}

impl<Note> Chains<Note> {
    /// The births of the infinities among a launch's inputs, apart from those of the chain that its output goes to.
    pub(super) fn mixed_into(&self, owner: ChainId, flow: &Flow) -> Vec<(ChainId, Arc<Birth>)> {
        let mut mixed: Vec<(ChainId, Arc<Birth>)> = Vec::new();
        for carrier in flow.inputs().filter(|_| flow.kind == Bad::Inf) {
            let own = carrier.chain().filter(|&id| id != owner);
            let own = own.and_then(|id| Some((id, Arc::new(self.table.get(id)?.chain.birth.clone()))));
            for (id, birth) in own.into_iter().chain(carrier.stain.mixed.iter().cloned()) {
                if id != owner && mixed.len() < MOST_MIXED && mixed.iter().all(|known| known.0 != id) {
                    mixed.push((id, birth));
                }
            }
        }
        mixed
    }

    /// Fills in the chain's cause. Masks are everywhere, so those count only on proof.
    pub(super) fn find_cause(
        &self,
        chain: &mut Chain,
        infinities: &[Carrier],
        witness: &impl Witness<Note>,
    ) -> Option<ChainId> {
        let mut ranked = Vec::new();
        for carrier in infinities {
            let is_open = match witness.blame(carrier.operand) {
                Blame::Proven => false,
                Blame::Open if !chain.birth.why.reason.is_some_and(Reason::needs_no_infinity) => true,
                Blame::Open | Blame::Cleared => continue,
            };
            let own = carrier.chain().and_then(|id| Some((id, &self.table.get(id)?.chain.birth)));
            for (id, birth) in own.into_iter().chain(carrier.stain.mixed.iter().map(|(id, birth)| (*id, &**birth))) {
                // Only a mask fills a whole row with `-inf`.
                let misfit = match chain.birth.why.reason {
                    Some(Reason::MaskedRow) => (true, !is_like_mask(birth)),
                    _ => misfit(birth, &chain.birth),
                };
                ranked.push(((is_open, misfit), id, birth));
            }
        }
        ranked.sort_by_key(|&(rank, id, _)| (rank, id));
        let &(rank @ (is_open, _), id, birth) = ranked.first()?;
        if is_open && is_like_mask(birth) {
            chain.bystander = Some(birth.link.clone());
            return None;
        }
        let is_elsewhere = |other: &Birth| {
            (&other.link.kernel, &other.link.labels.place) != (&birth.link.kernel, &birth.link.labels.place)
        };
        let rival = ranked.iter().find(|other| other.0 == rank && is_elsewhere(other.2));
        (chain.cause, chain.rival) = (Some(birth.clone()), rival.map(|other| other.2.link.clone()));
        Some(id)
    }
}
