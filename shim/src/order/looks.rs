//! Hashes some of a launch's operands before and after it, to prove a write. The front end supplies the hashes.

use super::engine::Vigil;
use super::party::{Purpose, Tag};
use super::{habits, pairs};
use crate::observe::ahead;
use gputap_format::hash::Hash;
use gputap_format::index::FindingKind;

/// Dropping it says that the hashes will not come.
pub struct Looks(pub(super) Vec<Look>);

pub(super) struct Look {
    pub tag: Tag,
    /// For memory that the kernel must not write.
    pub vigil: Option<Vigil>,
    pub has_changed: Option<bool>,
}

impl Looks {
    /// The positions of the operands to hash.
    pub fn operands(&self) -> impl Iterator<Item = usize> {
        self.0.iter().map(|look| look.tag.operand)
    }

    /// Takes the hashes of [`Looks::operands`] from before and after the launch.
    pub fn arrive(mut self, hashes: impl Iterator<Item = (Option<Hash>, Option<Hash>)>) {
        for (look, (before, after)) in self.0.iter_mut().zip(hashes) {
            look.has_changed = before.zip(after).map(|(before, after)| before != after);
            if look.has_changed == Some(true) && look.vigil.as_ref().is_some_and(Vigil::was_alone) {
                report_forbidden_write(&look.tag);
            }
        }
    }
}

impl Drop for Looks {
    fn drop(&mut self) {
        self.0.iter().for_each(|look| habits::end_look(&look.tag, look.has_changed));
        pairs::judge(Vec::new());
    }
}

fn report_forbidden_write(tag: &Tag) {
    let (operand, launch) = (tag.operand(), tag.party.title());
    let Some(parameter) = &operand.parameter else { return };
    let (is_proven, what, reason) = match operand.purpose {
        Purpose::ReadOnly => (
            true,
            "was made with CL_MEM_READ_ONLY",
            "other drivers may drop the write; to mend it, make the buffer with CL_MEM_READ_WRITE",
        ),
        _ => (
            false,
            "the kernel declares const",
            "not proven: the kernel may reach that memory through another pointer; if it casts const away, drop the const",
        ),
    };
    let message = format!("{launch} changed {parameter} ({}), which {what}", operand.title());
    let finding = tag.finding(FindingKind::Usage, is_proven, message, vec![reason.into()]);
    ahead::raise(Some(format!("read-only {}", tag.parameter_key())), finding);
}
