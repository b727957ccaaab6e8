//! What a page shows of every compared launch. The verdict needs none of it.

use super::Verdict;
use super::flow::is_telling;
use super::operands::Match;
use crate::analysis::Role;
use crate::data::Comparison;
use gputap_format::index::{Buffer, When};
use std::sync::Arc;

#[derive(Default)]
pub struct Trace {
    /// The buffers that both sides have, where A's was dumped or skipped.
    pub dumps: Vec<([Arc<Buffer>; 2], Verdict)>,
    /// In order, those of which some buffer was compared.
    pub launches: Vec<ComparedLaunch>,
}

pub struct ComparedLaunch {
    /// Its number in A.
    pub launch: u64,
    pub buffers: u32,
    pub differing: u32,
    /// These describe the buffer that differs most, taking those that the launch may have written first.
    pub arg: u32,
    pub arg_offset: Option<u32>,
    pub when: When,
    pub errors: Comparison,
    /// The largest relative distance among the floats that it may have written.
    pub distance: Option<f64>,
}

impl Trace {
    pub(super) fn add(&mut self, matches: &[Match]) {
        self.launches.extend(ComparedLaunch::of(matches));
        for Match { buffers, verdict, .. } in matches {
            if !buffers[0].parts.is_empty() || buffers[0].skipped.is_some() {
                self.dumps.push((buffers.map(Arc::clone), verdict.clone()));
            }
        }
    }
}

impl ComparedLaunch {
    fn of(matches: &[Match]) -> Option<Self> {
        let compared = matches.iter().filter_map(|found| match found.verdict {
            Verdict::Differs(errors) => Some((true, found.buffers[0], errors.unwrap_or_default())),
            Verdict::Equal(errors) => Some((false, found.buffers[0], errors.unwrap_or_default())),
            Verdict::NotCompared(_) => None,
        });
        let (_, worst, errors) = compared.clone().max_by_key(|(differs, buffer, errors)| {
            (*differs, !buffer.read_only, errors.not_finite > 0, errors.max_abs.to_bits())
        })?;
        let Buffer { launch, arg, arg_offset, when, .. } = **worst;
        let differing = compared.clone().filter(|(differs, ..)| *differs).count() as u32;
        let is_result = |found: &&Match| {
            found.role() != Role::Read && found.buffers[0].element.is_some_and(|element| element.number.is_float())
        };
        let distances = matches.iter().filter(is_result).filter_map(|it| it.distance.filter(|far| is_telling(it, far)));
        let distance = distances.map(|distance| distance.relative).reduce(f64::max);
        Some(Self { launch, buffers: compared.count() as u32, differing, arg, arg_offset, when, errors, distance })
    }
}
