//! What the page shows of a comparison with another run.

use super::catalog::{Catalog, Counterpart, DumpId};
use super::{LONGEST_NAME, LeftOut, four_digits, short};
use crate::analysis::diff::{ComparedLaunch, Diff, Verdict};
use crate::run::Process;
use serde::Serialize;
use std::collections::HashMap;

/// Far more than a plot has pixels.
const MOST_POINTS: usize = 10_000;

/// The buffer in which the runs part.
pub fn first_difference(diff: &Diff) -> Option<DumpId> {
    let pair = diff.pairs.first()?;
    let first = &pair.parting.as_ref()?.first;
    let (process, arg, arg_offset) = (pair.sides[0].number, first.place.arg, first.place.arg_offset);
    Some(DumpId { process, launch: first.launch, arg, arg_offset, when: first.when })
}

/// The process and launch of A at which the error jumps.
pub fn jump(diff: &Diff) -> Option<(u32, u64)> {
    let pair = diff.pairs.first()?;
    Some((pair.sides[0].number, pair.jump.as_ref()?.seen_at.launch))
}

pub fn counterparts<'a>(diff: &'a Diff) -> HashMap<DumpId, Counterpart<'a>> {
    let mut counterparts = HashMap::new();
    for pair in &diff.pairs {
        let [ours, theirs] = pair.sides;
        for ([a, b], verdict) in &pair.trace.dumps {
            let state = match verdict {
                Verdict::Equal(Some(errors)) if errors.max_ulp > 0 => {
                    format!("within the tolerance: {}", errors.worst())
                }
                Verdict::Equal(_) => "the same".into(),
                Verdict::Differs(None) => "the hashes differ".into(),
                Verdict::Differs(Some(it)) if it.max_ulp == 0 => {
                    format!("{} of {} elements differ", it.count, it.elements)
                }
                Verdict::Differs(Some(it)) => {
                    format!("{} of {} elements differ; worst errors: {}", it.count, it.elements, it.worst())
                }
                Verdict::NotCompared(reason) => format!("not compared: {reason}"),
            };
            let sizes = if a.bytes == b.bytes { String::new() } else { format!(" and has {} bytes", b.bytes) };
            let counterpart = Counterpart {
                differs: matches!(verdict, Verdict::Differs(_)),
                text: format!("{state} (there it is launch {}{sizes})", b.launch),
                dump: matches!(verdict, Verdict::Differs(Some(_))).then_some((theirs, &**b)),
            };
            counterparts.insert(DumpId::of(ours, a), counterpart);
        }
    }
    counterparts
}

/// One launch that both runs have.
#[derive(Default, Serialize)]
pub struct Point {
    process: u32,
    launch: u64,
    kernel: String,
    buffers: u32,
    differing: u32,
    /// These describe the buffer that differs most, taking those that the launch may have written first.
    count: u64,
    elements: u64,
    max_abs: f64,
    not_finite: u64,
    dump: Option<usize>,
    /// The largest among the floats that it may have written.
    distance: Option<f64>,
}

/// How the difference grows, in the pair of processes that parts first.
pub fn growth(diff: &Diff, catalog: &Catalog, left_out: &mut LeftOut) -> Vec<Point> {
    let Some(pair) = diff.pairs.first() else { return Vec::new() };
    let (all, stride) = (pair.trace.launches.len(), pair.trace.launches.len().div_ceil(MOST_POINTS));
    let first = first_difference(diff).map(|id| id.launch);
    let kept = pair.trace.launches.iter().enumerate().filter(|(at, it)| at % stride == 0 || Some(it.launch) == first);
    let points: Vec<_> = kept.map(|(_, launch)| point(pair.sides[0], launch, catalog)).collect();
    left_out.count("growth", all - points.len(), "launch", "in the plots of the difference, at even steps");
    let advice = "in the plots of the difference; --process picks another";
    left_out.count("pairs", diff.pairs.len() - 1, "further process", advice);
    points
}

fn point(process: &Process, compared: &ComparedLaunch, catalog: &Catalog) -> Point {
    let &ComparedLaunch { launch, buffers, differing, arg, arg_offset, when, errors, distance } = compared;
    Point {
        process: process.number,
        launch,
        kernel: short(process.kernel_name(process.launches.kernel_of(launch).unwrap_or(0)), LONGEST_NAME),
        buffers,
        differing,
        count: errors.count,
        elements: errors.elements,
        max_abs: errors.max_abs,
        not_finite: errors.not_finite,
        dump: catalog.position(DumpId { process: process.number, launch, arg, arg_offset, when }),
        distance: distance.map(four_digits),
    }
}
