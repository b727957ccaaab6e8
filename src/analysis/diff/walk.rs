//! Goes through the compared launches in order, to find and describe the one at which they part.

use super::buffers::{Comparer, Verdict};
use super::{Detail, Difference, Input, Pair, Parting, State};
use crate::analysis::arguments::{self, Word};
use crate::analysis::history::{Prior, Role, Step, Use};
use crate::analysis::layers::overlap;
use crate::analysis::{Place, Reason};
use anyhow::Result;
use gputap_format::index::{self, Buffer, LastWrite, When};
use std::collections::HashSet;
use std::sync::Arc;

const STRAY: &str = "unused fields of structs, which happen to point to different buffers";

/// One argument on both sides, with the records that are compared.
pub struct Match<'a> {
    pub uses: [&'a Use; 2],
    pub buffers: [&'a Arc<Buffer>; 2],
    pub verdict: Verdict,
}

impl Match<'_> {
    /// An output on either side is an output.
    fn role(&self) -> Role {
        if self.buffers[0].when == When::Before {
            return Role::Read;
        }
        self.uses[0].role.min(self.uses[1].role)
    }
}

pub struct Walk<'a, 'c> {
    comparer: &'c Comparer<'c>,
    pub pair: Pair<'a>,
    /// The first input that differed. It is the answer if no output ever does.
    input: Option<Parting>,
    /// Words of each kernel's structs that have differed without effect: padding, most likely.
    noise: HashSet<(u32, Word)>,
}

impl<'a, 'c> Walk<'a, 'c> {
    pub fn new(comparer: &'c Comparer<'c>, pair: Pair<'a>) -> Self {
        Self { comparer, pair, input: None, noise: HashSet::new() }
    }

    pub fn step(&mut self, steps: [&Step; 2], matches: &mut [Match]) -> Result<()> {
        let differs = |found: &&Match| matches!(found.verdict, Verdict::Differs(_));
        if self.pair.parting.is_some() {
            let outputs = matches.iter().filter(differs).filter(|found| found.role() != Role::Read);
            let worst = outputs.map(|found| self.difference(steps, found)).min_by_key(|found| {
                (found.role, found.comparison.map(|it| (it.not_finite == 0, !it.max_abs.to_bits())))
            });
            self.pair.parting.iter_mut().zip(worst).for_each(|(parting, worst)| parting.growth.push(worst));
            return Ok(());
        }
        for found in &mut *matches {
            if let Verdict::Differs(_) = found.verdict {
                found.verdict = self.comparer.compare_live(found.buffers, found.uses);
                self.pair.stale += u64::from(matches!(found.verdict, Verdict::Equal(_)));
            }
            if let Verdict::Equal(Some(errors)) = found.verdict {
                self.pair.tolerated = self.pair.tolerated.merge(errors);
            }
        }
        for at in 0..matches.len() {
            let is_news = self.input.is_none() || matches[at].role() != Role::Read;
            if is_news && differs(&&matches[at]) && self.is_stray(steps, &matches[at], matches) {
                matches[at].verdict = Verdict::NotCompared(Reason::stated(STRAY));
            }
        }
        let [a, b] = steps.map(|step| &step.launch.info);
        match matches.iter().filter(differs).min_by_key(|found| found.role()) {
            Some(found) if found.role() != Role::Read => self.pair.parting = Some(self.parting(steps, matches, found)?),
            Some(found) if self.input.is_none() => self.input = Some(self.parting(steps, matches, found)?),
            Some(_) => {}
            None => {
                self.noise.extend(arguments::struct_changes(a, b).into_iter().map(|(word, _)| (a.kernel, word)));
                if self.pair.harmless_changes.is_none() {
                    let (kernel, changes) = (self.pair.sides[0].kernel_name(a.kernel), arguments::changes(a, b));
                    self.pair.harmless_changes = (!changes.is_empty()).then_some((a.number, kernel, changes));
                }
            }
        }
        Ok(())
    }

    /// A struct's unused fields hold old pointers from the stack, which may lead to one buffer in A and another in B.
    fn is_stray(&self, steps: [&Step; 2], found: &Match, matches: &[Match]) -> bool {
        let equal = || matches.iter().filter(|other| matches!(other.verdict, Verdict::Equal(_)));
        // What it holds has been compared with its true partner: earlier, or through another argument.
        let is_accounted_for = |side: usize| {
            found.uses[side].is_repeat || equal().any(|other| overlap(other.buffers[side], found.buffers[side]))
        };
        let [a, b] = steps.map(|step| &step.launch.info);
        let is_otherwise_alike = equal().any(|other| other.role() != Role::Read)
            || (self.comparer.knows_tensors && ((0..2).any(is_accounted_for) || equal().next().is_some()));
        let is_unrelated = is_otherwise_alike
            && found.buffers[0].bytes != found.buffers[1].bytes
            && (&a.global, &a.local) == (&b.global, &b.local);
        found.buffers[0].arg_offset.is_some() && ((0..2).all(is_accounted_for) || is_unrelated)
    }

    pub fn finish(mut self) -> Pair<'a> {
        match self.pair.parting {
            Some(_) => self.pair.harmless_input = self.input.map(|input| input.first),
            None => self.pair.parting = self.input,
        }
        self.pair
    }

    fn difference(&self, steps: [&Step; 2], found: &Match) -> Difference {
        let (process, [a, b]) = (self.pair.sides[0], found.buffers);
        Difference {
            launch: a.launch,
            launch_b: b.launch,
            kernel: process.kernel_name(steps[0].launch.info.kernel).into(),
            labels: process.labels_of(steps[0].launch.info.tag),
            place: Place::in_launch(process, &steps[0].launch.info, a).seen_as(a, found.role()),
            when: a.when,
            role: found.role(),
            bytes: a.bytes,
            bytes_b: b.bytes,
            exact: !a.inexact && !b.inexact,
            after_graph: a.after_graph,
            comparison: if let Verdict::Differs(comparison) = found.verdict { comparison } else { None },
        }
    }

    fn parting(&self, steps: [&Step; 2], matches: &[Match], found: &Match) -> Result<Parting> {
        let first = self.difference(steps, found);
        let detail = first
            .comparison
            .map(|it| Detail::of(self.comparer.open(found.buffers.map(Arc::as_ref))?, it.first))
            .transpose()?;
        let inputs: Vec<_> = matches.iter().filter_map(|found| self.input(found)).collect();
        let has = |state| inputs.iter().any(|input| input.state == state);
        let is_complete = steps.iter().all(|step| step.uses.len() == matches.len() && step.missing() == 0);
        let inputs_equal =
            if has(State::Differs) { Some(false) } else { (is_complete && !has(State::Unknown)).then_some(true) };
        let [a, b] = steps.map(|step| &step.launch.info);
        let words =
            arguments::struct_changes(a, b).into_iter().filter(|(word, _)| !self.noise.contains(&(a.kernel, *word)));
        let (changes, struct_changes) = (arguments::changes(a, b), words.map(|(_, change)| change).collect());
        let may_be_unwritten =
            found.uses.iter().any(|used| matches!(used.prior, Prior::Fresh) && used.before.is_none());
        Ok(Parting {
            first,
            detail,
            inputs_equal,
            inputs,
            changes,
            struct_changes,
            may_be_unwritten,
            growth: Default::default(),
        })
    }

    /// `None` for memory that nothing had written, and for a mere output.
    fn input(&self, found: &Match) -> Option<Input> {
        let before = match found.uses.map(|used| &used.prior) {
            [Prior::Fresh, Prior::Fresh] => return None,
            _ if found.buffers[0].role == index::Role::Written => return None,
            [Prior::Known(a), Prior::Known(b)] => Some(self.comparer.compare_live([a, b], found.uses)),
            _ => None,
        };
        let state = match (before, &found.verdict) {
            (_, Verdict::NotCompared(reason)) if *reason == Reason::stated(STRAY) => State::Unknown,
            (Some(Verdict::Differs(_)), _) if self.comparer.is_workspace(found.buffers[0]) => State::Unknown,
            (Some(_), Verdict::Differs(_)) if found.role() == Role::Read => State::Differs,
            (Some(Verdict::Equal(_)), _) if found.buffers[0].inexact => self.estimated_input(found),
            (Some(Verdict::Equal(_)), _) => State::Equal,
            (Some(Verdict::Differs(_)), _) => State::Differs,
            (_, Verdict::Equal(_)) => State::EqualAfterwards,
            _ => State::Unknown,
        };
        let written_by = match &found.uses[0].before.as_ref().unwrap_or(found.buffers[0]).last_write {
            LastWrite::Launch(number) => Some(format!("launch {number}")),
            LastWrite::Call(function) => Some(function.clone()),
            LastWrite::Nothing | LastWrite::Unknown => None,
        };
        Some(Input { place: Place::of(self.pair.sides[0], found.buffers[0]), state, written_by })
    }

    /// A difference in an estimated extent may be the argument's or a neighbour's.
    fn estimated_input(&self, found: &Match) -> State {
        match found.uses.map(|used| &used.prior) {
            [Prior::Known(a), Prior::Known(b)] if matches!(self.comparer.compare([a, b]), Verdict::Equal(_)) => {
                State::Equal
            }
            _ => State::Unknown,
        }
    }
}
