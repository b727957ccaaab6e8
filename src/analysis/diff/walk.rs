//! Goes through the compared launches in order, to find and describe the one at which they part.

use super::buffers::{Comparer, Judged, Verdict};
use super::inputs::Inputs;
use super::operands::{Couple, Match};
use super::{CodeComparison, Detail, Difference, Pair, Parting, State, setup};
use crate::analysis::arguments::{self, Word};
use crate::analysis::history::{Prior, Role, Step};
use crate::analysis::layers::overlap;
use crate::analysis::{Place, Reason};
use anyhow::Result;
use std::collections::HashSet;
use std::sync::Arc;

pub const STRAY: &str = "unused fields of structs, which happen to point to different buffers";

pub struct Walk<'a, 'c> {
    comparer: &'c Comparer<'c>,
    pub pair: Pair<'a>,
    /// The first input that differed. It is the answer if no output ever does.
    input: Option<Parting>,
    /// Words of each kernel's structs that have differed without effect: padding, most likely.
    noise: HashSet<(u32, Word)>,
    /// These two are for [`Inputs`].
    partners: Vec<[u64; 2]>,
    names_agree: bool,
    /// The ids of the programs that have been compared.
    codes: HashSet<[u32; 2]>,
}

impl<'a, 'c> Walk<'a, 'c> {
    pub fn new(comparer: &'c Comparer<'c>, pair: Pair<'a>) -> Self {
        Self {
            comparer,
            pair,
            input: None,
            noise: HashSet::new(),
            partners: Vec::new(),
            names_agree: true,
            codes: HashSet::new(),
        }
    }

    pub fn step(&mut self, couple: &Couple, matches: &mut [Match]) -> Result<()> {
        let (steps, differs) = (couple.steps, |found: &&Match| found.differs());
        self.pair.compared_launches += 1;
        if self.pair.parting.is_some() {
            let outputs = matches.iter().filter(differs).filter(|found| found.role() != Role::Read);
            let worst = outputs.min_by_key(|found| {
                (found.role(), found.distance.map(|it| (!it.has_odd_values, !it.relative.to_bits())))
            });
            let worst = worst.map(|found| self.difference(steps, found));
            self.pair.parting.iter_mut().zip(worst).for_each(|(parting, worst)| parting.growth.push(worst));
            return Ok(());
        }
        for found in &mut *matches {
            if let Verdict::Differs(Some(_)) = found.verdict {
                Judged { verdict: found.verdict, distance: found.distance } =
                    self.comparer.compare_live(found.buffers, found.extent, found.uses);
                self.pair.stale += u64::from(matches!(found.verdict, Verdict::Equal(_)));
            }
            if let Verdict::Equal(Some(errors)) = found.verdict {
                self.pair.tolerated = self.pair.tolerated.merge(errors);
            }
            if let (Verdict::Equal(_), Some(distance)) = (&found.verdict, found.distance) {
                self.pair.tolerated_distance = self.pair.tolerated_distance.max(distance.relative);
            }
        }
        for at in 0..matches.len() {
            let is_news = self.input.is_none() || matches[at].role() != Role::Read;
            if is_news
                && couple.is_one_kernel()
                && differs(&&matches[at])
                && self.is_stray(steps, &matches[at], matches)
            {
                matches[at].verdict = Verdict::NotCompared(Reason::stated(STRAY));
            }
        }
        let [a, b] = steps.map(|step| &step.launch.info);
        match matches.iter().filter(differs).min_by_key(|found| found.role()) {
            Some(found) if found.role() != Role::Read => {
                self.pair.parting = Some(match self.input.take_if(|input| is_of_one_operator(couple, input)) {
                    Some(mut input) => {
                        input.growth.push(self.difference(steps, found));
                        input
                    }
                    None => self.parting(couple, matches, found)?,
                })
            }
            Some(found) if self.input.is_none() => self.input = Some(self.parting(couple, matches, found)?),
            Some(_) => {}
            None => {
                if couple.is_one_kernel() {
                    self.noise.extend(arguments::struct_changes(a, b).into_iter().map(|(word, _)| (a.kernel, word)));
                }
                if couple.is_one_kernel() && self.pair.harmless_changes.is_none() {
                    let (kernel, changes) = (self.pair.sides[0].kernel_name(a.kernel), arguments::changes(a, b));
                    self.pair.harmless_changes = (!changes.is_empty()).then_some((a.number, kernel, changes));
                }
                if self.pair.harmless_code.is_none() && self.codes.insert([a.code, b.code]) {
                    let CodeComparison { equal, changes, .. } = CodeComparison::of(self.pair.sides, [a, b]);
                    let kernel = self.pair.sides[0].kernel_name(a.kernel);
                    self.pair.harmless_code = (equal == Some(false)).then_some((a.number, kernel, changes));
                }
            }
        }
        self.partners.push([a.number, b.number]);
        for Match { buffers: [a, b], .. } in &*matches {
            self.names_agree &= (&a.memory, a.offset) == (&b.memory, b.offset);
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
            forms: [a, b].map(|buffer| buffer.tensor_type().or(buffer.element.map(|it| it.to_string()))),
            is_cropped: found.extent == super::buffers::Extent::SharedRows,
            relative: found.distance.map(|distance| distance.relative),
            accuracy: found.distance.map(|distance| distance.accuracy),
            comparison: if let Verdict::Differs(comparison) = found.verdict { comparison } else { None },
        }
    }

    fn parting(&self, couple: &Couple, matches: &[Match], found: &Match) -> Result<Parting> {
        let (steps, first) = (couple.steps, self.difference(couple.steps, found));
        let detail = first
            .comparison
            .map(|it| Detail::of(self.comparer.open(found.buffers.map(Arc::as_ref))?, it.first))
            .transpose()?;
        let (comparer, partners, names_agree) = (self.comparer, &self.partners, self.names_agree);
        let inputs = Inputs { comparer, matches, partners, names_agree }.all();
        let has = |state| inputs.iter().any(|input| input.state == state);
        let is_complete = steps.iter().all(|step| step.uses.len() == matches.len() && step.missing() == 0);
        let inputs_equal =
            if has(State::Differs) { Some(false) } else { (is_complete && !has(State::Unknown)).then_some(true) };
        let [a, b] = steps.map(|step| &step.launch.info);
        let words =
            arguments::struct_changes(a, b).into_iter().filter(|(word, _)| !self.noise.contains(&(a.kernel, *word)));
        let (changes, struct_changes) = match couple.is_one_kernel() {
            true => (arguments::changes(a, b), words.map(|(_, change)| change).collect()),
            false => Default::default(),
        };
        let may_be_unwritten =
            found.uses.iter().any(|used| matches!(used.prior, Prior::Fresh) && used.before.is_none());
        let operator_b = self.pair.sides[1].labels_of(b.tag).place().operator.clone();
        let parting = Parting {
            operator_b: operator_b.filter(|theirs| Some(theirs) != first.labels.place().operator.as_ref()),
            first,
            causes: Vec::new(),
            is_one_kernel: couple.is_one_kernel(),
            code: CodeComparison::with_lines(self.pair.sides, [a, b]),
            has_same_devices: setup::has_same_devices(self.pair.sides),
            detail,
            inputs_equal,
            inputs,
            changes,
            struct_changes,
            may_be_unwritten,
            growth: Default::default(),
        };
        Ok(Parting { causes: parting.find_causes(), ..parting })
    }
}

/// Whether an input went into the launch before this one, which left it to this one to write their operator's result.
fn is_of_one_operator(couple: &Couple, input: &Parting) -> bool {
    let (process, info) = (couple.sides[0].process, &couple.steps[0].launch.info);
    input.first.launch + 1 == info.number
        && process.has_operator(info.tag)
        && process.launches.info(input.first.launch).is_some_and(|earlier| earlier.tag == info.tag)
}
