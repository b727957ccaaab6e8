//! Matches the buffers of two launches that are partners, and compares each match.

use super::buffers::{Comparer, Extent, Judged, Verdict};
use super::operators;
use super::side::Side;
use crate::analysis::arguments::{self, ChangeKind, buffer_spot, launch_spot};
use crate::analysis::history::{Role, Step, Use, is_kept};
use crate::analysis::layers::overlap;
use crate::analysis::recording::End;
use crate::analysis::{Reason, Tally};
use crate::data::{Accuracy, Distance, shared_shape};
use gputap_format::index::{self, Buffer, When};
use std::sync::Arc;

const WORKSPACE: &str = "workspaces that differ; they keep leftovers and addresses";
const LEFTOVERS: &str = "new tensors that their launch wrote only in part";
const UNFINISHED: &str = "results that their operator's next launch finishes";
/// Results that are nearer than this are the same quantity. Unrelated ones are about 1.4 apart.
pub const CLOSE: f64 = 0.25;

/// One argument on both sides, with the records that are compared.
pub struct Match<'a> {
    pub uses: [&'a Use; 2],
    pub buffers: [&'a Arc<Buffer>; 2],
    pub extent: Extent,
    pub verdict: Verdict,
    pub distance: Option<Distance>,
}

impl Match<'_> {
    /// An output on either side is an output.
    pub fn role(&self) -> Role {
        if self.buffers[0].when == When::Before {
            return Role::Read;
        }
        self.uses[0].role.min(self.uses[1].role)
    }

    /// Where A keeps the buffer.
    pub fn address(&self) -> Address {
        (self.buffers[0].owner().to_owned(), self.buffers[0].offset)
    }

    pub fn differs(&self) -> bool {
        matches!(self.verdict, Verdict::Differs(_))
    }

    pub fn is_close(&self) -> bool {
        let is_near = |it: Distance| it.accuracy != Accuracy::AtLeast && it.relative < CLOSE;
        self.distance.map_or(matches!(self.verdict, Verdict::Equal(_)), is_near)
    }
}

/// A buffer's owner, and its offset in that.
pub type Address = (String, u64);

/// Two launches that are partners.
#[derive(Clone, Copy)]
pub struct Couple<'a, 'c> {
    pub comparer: &'c Comparer<'c>,
    pub sides: &'c [Side<'c>; 2],
    pub at: [usize; 2],
    pub steps: [&'a Step; 2],
}

/// A tensor that an operator has made counts, even if this one of its launches leaves it as it was.
pub fn is_output(used: &Use) -> bool {
    used.role != Role::Read || (operators::is_result(&used.latest) && used.latest.layout.is_some())
}

/// The buffers at the same places among the arguments.
pub fn by_position([a, b]: [&Step; 2]) -> impl Iterator<Item = [&Use; 2]> {
    a.uses.iter().filter_map(|ours| Some([ours, &b.uses[b.uses.binary_search_by_key(&ours.key(), Use::key).ok()?]]))
}

impl<'a> Couple<'a, '_> {
    pub fn is_one_kernel(&self) -> bool {
        self.sides[0].title(self.at[0]).1 == self.sides[1].title(self.at[1]).1
    }

    /// In the order of A's arguments.
    pub fn matches(&self) -> Vec<Match<'a>> {
        // XLA gives its kernels the names of their instructions, whatever they take.
        let has_one_signature = self.steps[0].launch.info.args.len() == self.steps[1].launch.info.args.len();
        if self.is_one_kernel() && (has_one_signature || !self.comparer.knows_tensors) {
            return by_position(self.steps).map(|uses| self.judge(uses)).collect();
        }
        let [ours, theirs] = self.steps.map(|step| {
            let mut uses: Vec<_> =
                step.uses.iter().filter(|it| is_kept(&it.latest) && !self.comparer.is_workspace(&it.latest)).collect();
            // A result may be passed as an input too, and was read only after the launch.
            let is_result =
                |it: &Use| step.uses.iter().any(|other| is_output(other) && overlap(&other.latest, &it.latest));
            uses.retain(|it| is_output(it) || it.before.is_some() || !is_result(it));
            uses.dedup_by_key(|used| (used.latest.memory.clone(), used.latest.offset, is_output(used)));
            uses
        });
        let all = ours.iter().flat_map(|&a| theirs.iter().map(move |&b| [a, b]));
        let mut candidates: Vec<_> = all.filter(|&uses| self.may_be_one(uses)).map(|uses| self.judge(uses)).collect();
        candidates.sort_by_key(|found| {
            let [a, b] = found.buffers;
            let distance = found
                .distance
                .map_or(1.0, |it| if it.accuracy == Accuracy::AtLeast { it.relative + CLOSE } else { it.relative });
            (a.tensor.is_none() || a.tensor != b.tensor, a.numbers() != b.numbers(), distance.to_bits())
        });
        let mut matches = Vec::<Match>::new();
        for found in candidates {
            let is_taken =
                matches.iter().any(|other| (0..2).any(|side| std::ptr::eq(other.uses[side], found.uses[side])));
            // Other kernels may take other inputs. Those of one operator are the same.
            let is_same = is_output(found.uses[0]) || found.is_close() || self.is_one_operator();
            matches.extend((!is_taken && is_same).then_some(found));
        }
        matches.sort_by_key(|found| found.uses[0].key());
        matches
    }

    fn is_one_operator(&self) -> bool {
        let [a, b] = [0, 1].map(|side| self.sides[side].process.labels_of(self.steps[side].launch.info.tag));
        a.place().operator.is_some() && operators::name(a.place()) == operators::name(b.place())
    }

    fn may_be_one(&self, [a, b]: [&Use; 2]) -> bool {
        let is_float = |used: &Use| used.latest.element.map(|element| element.number.is_float());
        let fits =
            a.latest.numbers() == b.latest.numbers() || self.extent([&a.latest, &b.latest]) == Extent::SharedRows;
        is_output(a) == is_output(b) && is_float(a) == is_float(b) && (fits || (is_output(a) && self.is_one_operator()))
    }

    /// Another batch size shows in one axis of a tensor. Without shapes, the launch has to be told another size.
    fn extent(&self, [a, b]: [&Buffer; 2]) -> Extent {
        let [ours, theirs] = self.steps.map(|step| &step.launch.info);
        let is_resized = match a.sound_layout().zip(b.sound_layout()) {
            _ if a.parts.is_empty() || b.parts.is_empty() || a.inexact || b.inexact => false,
            Some((a, b)) => shared_shape(&a.shape, &b.shape).is_some(),
            None => a.numbers() != b.numbers() && a.image.is_none() && !arguments::changes(ours, theirs).is_empty(),
        };
        if is_resized { Extent::SharedRows } else { Extent::Whole }
    }

    fn judge(&self, uses: [&'a Use; 2]) -> Match<'a> {
        let ([a, b], Self { comparer, sides, steps, .. }) = (uses, *self);
        let (afters, befores) = (a.after.as_ref().zip(b.after.as_ref()), a.before.as_ref().zip(b.before.as_ref()));
        let (ours, theirs) = afters.or(befores).unwrap_or((&a.latest, &b.latest));
        let why_no_result = || {
            let which = usize::from(a.after.is_some());
            let label = format!("skipped in {}", sides[which].name);
            Verdict::NotCompared(steps[which].why_no_result(uses[which], &sides[which].recording, &label))
        };
        let is_followed = || sides[0].followed.contains(ours) && sides[1].followed.contains(theirs);
        let extent = self.extent([ours, theirs]);
        let Judged { verdict, distance } = comparer.compare([ours, theirs], extent);
        let stated = |reason| Verdict::NotCompared(Reason::stated(reason));
        let verdict = match verdict {
            skipped @ Verdict::NotCompared(_) => skipped,
            _ if ours.when != theirs.when => why_no_result(),
            // That it was equal beforehand says nothing about what the launch did.
            Verdict::Equal(_) if ours.when == When::Before && !ours.read_only && !is_followed() => why_no_result(),
            Verdict::Differs(_) if comparer.is_workspace(ours) => stated(WORKSPACE),
            Verdict::Differs(None) if ours.is_partial && theirs.is_partial => stated(LEFTOVERS),
            Verdict::Differs(_) if (0..2).any(|side| self.is_unfinished(side, uses[side])) => stated(UNFINISHED),
            verdict => verdict,
        };
        Match { uses, buffers: [ours, theirs], extent, verdict, distance }
    }

    /// A library's first kernel may be given the result and leave it to the second.
    fn is_unfinished(&self, side: usize, used: &Use) -> bool {
        let is_new = used.latest.role == index::Role::Written && used.latest.layout.is_some();
        let next = || self.sides[side].launch(self.at[side] + 1);
        is_new && next().is_some_and(|next| operators::goes_on_with(&self.steps[side].launch, &used.latest, &next))
    }

    pub fn is_launched_alike(&self) -> bool {
        let [a, b] = self.steps.map(|step| &step.launch.info);
        let has_other_floats = || arguments::struct_changes(a, b).iter().any(|(_, it)| it.kind == ChangeKind::Scalar);
        self.is_one_kernel() && arguments::changes(a, b).is_empty() && !has_other_floats()
    }

    /// Whether the buffers bear out a doubtful pairing: the results are close. Hashes cannot show that, so there it
    /// is enough that one kernel was given the same.
    pub fn is_borne_out(&self, matches: &[Match]) -> bool {
        let (outputs, inputs): (Vec<_>, Vec<_>) = matches.iter().partition(|found| is_output(found.uses[0]));
        let is_equal = |found: &&Match| matches!(found.verdict, Verdict::Equal(_));
        let is_excused = |found: &Match| matches!(&found.verdict, Verdict::NotCompared(reason) if !reason.is_gap());
        outputs.iter().any(|found| found.is_close() && !is_excused(found))
            || (outputs.iter().all(|found| found.distance.is_none())
                && !inputs.is_empty()
                && inputs.iter().all(is_equal)
                && self.is_launched_alike())
    }

    /// Whether the launches are in modules of one name, or without labels have one kernel.
    pub fn are_namesakes(&self) -> bool {
        let [a, b] = [0, 1].map(|side| self.sides[side].process.labels_of(self.steps[side].launch.info.tag));
        a.place().module == b.place().module && (a.place().module.is_some() || self.is_one_kernel())
    }

    /// Accounts for the buffers that have no partner.
    pub fn pass_over_unmatched(&self, matches: &[Match], tally: &mut Tally) {
        let Self { comparer, sides, steps, .. } = *self;
        let missing = steps.map(Step::missing);
        if missing != [0, 0] {
            let which = usize::from(missing[1] > missing[0]);
            let (side, info) = (&sides[which], &steps[which].launch.info);
            let spot =
                || format!("a buffer of {} in {}", launch_spot(side.process, info.number, info.kernel), side.name);
            return tally.pass_over(missing[which], &side.recording.why_missing(), spot);
        }
        let has_result = matches.iter().any(|found| is_output(found.uses[0]));
        for (which, side) in sides.iter().enumerate().filter(|(which, _)| steps[*which].uses.len() > matches.len()) {
            let has_ended_well = sides[1 - which].recording.end == End::Exited;
            let is_matched = |used: &Use| matches.iter().any(|found| std::ptr::eq(found.uses[which], used));
            for used in steps[which].uses.iter().filter(|used| !is_matched(used)) {
                let text = format!("a buffer only in {}", side.name);
                let reason = if used.latest.skipped.is_some() && !self.is_one_kernel() {
                    Reason::skipped(&format!("skipped in {}", side.name), &used.latest)
                } else if !self.is_one_kernel() && (!is_output(used) || (has_result && comparer.knows_tensors)) {
                    Reason::stated(format!("{text}, which has another kernel there"))
                } else if self.is_one_kernel()
                    && has_ended_well
                    && (used.latest.arg_offset.is_some() || comparer.knows_tensors)
                {
                    // Unused fields and parameters hold old pointers, which lead to live memory in only one run.
                    Reason::stated(format!("{text}, perhaps through an unused pointer"))
                } else {
                    Reason::gap(text, "leave its kernel out with --kernel, or accept this with --allow-gaps")
                };
                tally.pass_over(1, &reason, || buffer_spot(side.process, &used.latest));
            }
        }
    }
}
