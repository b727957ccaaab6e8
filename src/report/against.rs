//! What the page shows of a comparison with another run.

use super::catalog::{Catalog, Counterpart, DumpId};
use super::{LONGEST_NAME, LeftOut, short};
use crate::analysis::diff::{Diff, Verdict};
use crate::run::Process;
use gputap_format::index::Buffer;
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

pub fn counterparts<'a>(diff: &Diff<'a>) -> HashMap<DumpId, Counterpart<'a>> {
    let mut counterparts = HashMap::new();
    for pair in &diff.pairs {
        let [ours, theirs] = pair.sides;
        for &([a, b], ref verdict) in &pair.buffers {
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
                dump: matches!(verdict, Verdict::Differs(Some(_))).then_some((theirs, b)),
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
    buffers: usize,
    differing: usize,
    /// These describe the buffer that differs most, taking those that the launch may have written first.
    count: u64,
    elements: u64,
    max_abs: f64,
    not_finite: u64,
    dump: Option<usize>,
}

/// How the difference grows, in the pair of processes that parts first.
pub fn growth(diff: &Diff, catalog: &Catalog, left_out: &mut LeftOut) -> Vec<Point> {
    let Some(pair) = diff.pairs.first() else { return Vec::new() };
    let launches = pair.buffers.chunk_by(|a, b| a.0[0].launch == b.0[0].launch);
    let points: Vec<_> = launches.filter_map(|buffers| point(pair.sides[0], buffers, catalog)).collect();
    let (all, stride) = (points.len(), points.len().div_ceil(MOST_POINTS));
    let first = first_difference(diff).map(|id| id.launch);
    let kept = points.into_iter().enumerate().filter(|(at, point)| at % stride == 0 || Some(point.launch) == first);
    let points: Vec<_> = kept.map(|(_, point)| point).collect();
    left_out.count("growth", all - points.len(), "launch", "in the plots of the difference, at even steps");
    let advice = "in the plots of the difference; --process picks another";
    left_out.count("pairs", diff.pairs.len() - 1, "further process", advice);
    points
}

fn point(process: &Process, buffers: &[([&Buffer; 2], Verdict)], catalog: &Catalog) -> Option<Point> {
    let compared = buffers.iter().filter(|(_, verdict)| !matches!(verdict, Verdict::NotCompared(_)));
    let weighed = compared.clone().map(|([buffer, _], verdict)| {
        let (differs, errors) = match verdict {
            Verdict::Differs(errors) => (true, errors.unwrap_or_default()),
            Verdict::Equal(Some(errors)) => (false, *errors),
            _ => (false, Default::default()),
        };
        (differs, *buffer, errors)
    });
    let (_, buffer, errors) = weighed.clone().max_by_key(|(differs, buffer, errors)| {
        (*differs, !buffer.read_only, errors.not_finite > 0, errors.max_abs.to_bits())
    })?;
    Some(Point {
        process: process.number,
        launch: buffer.launch,
        kernel: short(process.kernel_name(process.launches.get(&buffer.launch)?.info.kernel), LONGEST_NAME),
        buffers: compared.count(),
        differing: weighed.filter(|(differs, ..)| *differs).count(),
        count: errors.count,
        elements: errors.elements,
        max_abs: errors.max_abs,
        not_finite: errors.not_finite,
        dump: catalog.position(DumpId::of(process, buffer)),
    })
}
