//! Pairs the launches and buffers of two processes, and compares each pair.

use super::align::align;
use super::buffers::{Comparer, Verdict};
use super::side::Side;
use super::unpaired::Fates;
use super::walk::{Match, Walk};
use super::{Options, Pair, ReadBack, Source, setup};
use crate::analysis::arguments::{buffer_spot, launch_spot};
use crate::analysis::history::{self, Step, Steps, Use};
use crate::analysis::recording::End;
use crate::analysis::{Reason, Scope, Tally, sequence};
use crate::data::{Addresses, Comparison};
use crate::run::{Has, Process};
use anyhow::Result;
use gputap_format::index::When;
use rayon::prelude::*;

const WORKSPACE: &str = "workspaces that differ; they keep leftovers and addresses";

pub fn compare<'a>(
    sources: &[Source; 2],
    processes: [&'a Process; 2],
    options: &Options,
    tally: &mut Tally,
) -> Result<Pair<'a>> {
    let (a, b) = rayon::join(|| Side::of("A", &sources[0], processes[0]), || Side::of("B", &sources[1], processes[1]));
    let sides = [a?, b?];
    let pairs = pair_launches(&sides);
    let lone = [0, 1].map(|which| Lone::of(&sides[which], pairs.iter().map(|pair| pair[which]).collect()));
    let mut fates = [lone[0].fates(&sides[0])?, lone[1].fates(&sides[1])?];
    let forgotten = sides.iter().map(|side| sequence::forgotten(&side.launches)).max().unwrap_or(0);
    tally.pass_over(forgotten, &Reason::forgotten(), String::new);
    let pairs = recorded(&sides, pairs, options, tally);
    let comparer = Comparer {
        knows_tensors: history::knows_tensors(processes[0]),
        sides: processes,
        tolerance: options.tolerance,
        typing: &options.typing,
        integrity: sources.each_ref().map(|source| &source.integrity),
        hashes_compare: sources[0].run.manifest.hash == sources[1].run.manifest.hash,
        addresses: addresses(&sides, &pairs),
        known: Default::default(),
    };
    let pair = Pair {
        sides: processes,
        setup: setup::changes(processes[0], processes[1]),
        unpaired: Default::default(),
        launches: sides.each_ref().map(|side| side.launches.last().map_or(0, |last| last.0)),
        compared_launches: pairs.len() as u64,
        ends: sides.each_ref().map(|side| side.recording.end),
        goes_on: [false; 2],
        trace: Default::default(),
        parting: None,
        harmless_input: None,
        harmless_changes: None,
        harmless_code: None,
        read_back: None,
        tolerated: Comparison::default(),
        stale: 0,
    };
    let mut walk = Walk::new(&comparer, pair);
    let mut is_identical = comparer.hashes_compare && sides.iter().all(|side| side.launches.len() == pairs.len());
    for batch in batches(&sides, &pairs) {
        let matches: Vec<_> =
            batch.par_iter().map(|steps| match_buffers(&comparer, &sides, steps.each_ref())).collect();
        for (steps, mut matches) in batch.iter().zip(matches) {
            pass_over_unmatched(&comparer, &sides, steps.each_ref(), &matches, tally);
            walk.step(steps.each_ref(), &mut matches)?;
            is_identical &= steps.iter().all(|step| step.uses.len() == matches.len() && step.missing() == 0);
            for Match { buffers, verdict, .. } in &matches {
                is_identical &= buffers[0].hash.is_some() && buffers[0].hash == buffers[1].hash;
                if let Verdict::NotCompared(reason) = verdict {
                    tally.pass_over(1, reason, || buffer_spot(processes[0], buffers[0]));
                } else {
                    tally.examined += 1;
                    fates.iter_mut().zip(buffers).for_each(|(fates, buffer)| fates.note_compared(buffer));
                }
            }
            if options.traces {
                walk.pair.trace.add(&matches);
            }
        }
    }
    let mut pair = walk.finish();
    pair.read_back = (is_identical && !pairs.is_empty()).then(|| ReadBack::find(processes)).flatten();
    for which in 0..2 {
        pass_over_unpaired(&sides, which, &lone[which], &fates[which], &options.scope, &mut pair, tally);
    }
    Ok(pair)
}

/// Positions on the two sides, rising.
fn pair_launches([a, b]: &[Side; 2]) -> Vec<[usize; 2]> {
    if a.kernel_names().eq(b.kernel_names()) {
        return (0..a.launches.len()).map(|at| [at, at]).collect();
    }
    let (ours, theirs) = rayon::join(|| a.marks(), || b.marks());
    align(&ours, &theirs).into_iter().map(<[usize; 2]>::from).collect()
}

/// Reads pairs of launches that both indexes have, some at a time.
fn batches<'a>(sides: &'a [Side; 2], pairs: &'a [[usize; 2]]) -> impl Iterator<Item = Vec<[Step; 2]>> + 'a {
    let [mut ours, mut theirs] = sides.each_ref().map(|side| history::steps(side.process));
    pairs.chunks(history::BATCH).map(move |pairs| {
        let read = |which: usize, steps: &mut Steps| {
            Vec::from_iter(pairs.iter().filter_map(|pair| sides[which].step(steps, pair[which])))
        };
        let (a, b) = rayon::join(|| read(0, &mut ours), || read(1, &mut theirs));
        a.into_iter().zip(b).map(<[Step; 2]>::from).collect()
    })
}

/// The positions of the launches that only one side has.
struct Lone {
    /// Those ahead of its last launch with a partner.
    between: Vec<usize>,
    past_the_other: std::ops::Range<usize>,
}

impl Lone {
    /// `paired` holds the positions of the others, rising.
    fn of(side: &Side, paired: Vec<usize>) -> Self {
        let end = paired.last().map_or(0, |last| last + 1);
        let between = (0..end).filter(|at| paired.binary_search(at).is_err()).collect();
        Self { between, past_the_other: end..side.launches.len() }
    }

    fn fates(&self, side: &Side) -> Result<Fates> {
        Fates::of(side.process, self.between.iter().map(|&at| side.number(at)).collect())
    }
}

/// Accounts for the launches that only `sides[which]` has.
fn pass_over_unpaired<'a>(
    sides: &[Side<'a>; 2],
    which: usize,
    lone: &Lone,
    fates: &Fates,
    scope: &Scope,
    pair: &mut Pair<'a>,
    tally: &mut Tally,
) {
    let (side, other) = (&sides[which], &sides[1 - which]);
    let mut steps = history::steps(side.process);
    let only = format!("in launches that only {} has", side.name);
    for at in lone.between.iter().copied().chain(lone.past_the_other.clone()) {
        let is_past_the_other = lone.past_the_other.contains(&at);
        pair.goes_on[which] |= is_past_the_other && side.is_in_scope(at, scope);
        let reason = if !side.is_in_scope(at, scope) {
            Reason::left_out()
        } else if !side.is_promised(at) {
            side.why_left_out(at)
        } else if is_past_the_other && other.recording.end == End::Running {
            Reason::stated(format!("{only} so far"))
        } else if !is_past_the_other && side.step(&mut steps, at).is_some_and(|step| fates.is_harmless(&step)) {
            Reason::stated(format!("{only}, with no other effect on what the host read"))
        } else {
            Reason::gap(&only, "leave them out with --launch or --kernel, or accept this with --allow-gaps")
        };
        side.pass_over(at, &reason, tally);
        pair.unpaired[which].push(side.title(at));
    }
}

/// Keeps the pairs of launches that the user asks about and that both indexes have.
fn recorded(sides: &[Side; 2], mut pairs: Vec<[usize; 2]>, options: &Options, tally: &mut Tally) -> Vec<[usize; 2]> {
    let [ours, theirs] = sides;
    pairs.retain(|&[a, b]| {
        match (ours.is_recorded(a), theirs.is_recorded(b)) {
            _ if !ours.is_in_scope(a, &options.scope) => ours.pass_over(a, &Reason::left_out(), tally),
            (true, true) => return true,
            (false, true) if !ours.is_promised(a) => theirs.pass_over(b, &ours.why_left_out(a), tally),
            _ if !ours.is_promised(a) => ours.pass_over(a, &ours.why_left_out(a), tally),
            _ if !theirs.is_promised(b) => ours.pass_over(a, &theirs.why_left_out(b), tally),
            (false, _) => ours.pass_over(a, &ours.recording.why_missing(), tally),
            (true, false) => theirs.pass_over(b, &theirs.recording.why_missing(), tally),
        }
        false
    });
    pairs
}

/// Accounts for the buffers of a pair of launches that have no partner.
fn pass_over_unmatched(
    comparer: &Comparer,
    sides: &[Side; 2],
    steps: [&Step; 2],
    matches: &[Match],
    tally: &mut Tally,
) {
    let missing = steps.map(Step::missing);
    if missing != [0, 0] {
        let which = usize::from(missing[1] > missing[0]);
        let (side, info) = (&sides[which], &steps[which].launch.info);
        let spot = || format!("a buffer of {} in {}", launch_spot(side.process, info.number, info.kernel), side.name);
        return tally.pass_over(missing[which], &side.recording.why_missing(), spot);
    }
    let is_matched = |used: &Use| matches.binary_search_by_key(&used.key(), |found| found.uses[0].key()).is_ok();
    for (which, side) in sides.iter().enumerate() {
        let has_ended_well = sides[1 - which].recording.end == End::Exited;
        for used in steps[which].uses.iter().filter(|used| !is_matched(used)) {
            let text = format!("a buffer only in {}", side.name);
            // Unused fields and parameters hold old pointers, which lead to live memory in one run and not in the other.
            let reason = if has_ended_well && (used.latest.arg_offset.is_some() || comparer.knows_tensors) {
                Reason::stated(format!("{text}, perhaps through an unused pointer"))
            } else {
                Reason::gap(text, "leave its kernel out with --kernel, or accept this with --allow-gaps")
            };
            tally.pass_over(1, &reason, || buffer_spot(side.process, &used.latest));
        }
    }
}

fn partners([a, b]: [&Step; 2]) -> impl Iterator<Item = [&Use; 2]> {
    a.uses.iter().filter_map(|ours| Some([ours, &b.uses[b.uses.binary_search_by_key(&ours.key(), Use::key).ok()?]]))
}

/// Buffers may hold addresses, such as the pointer arrays of a batched call.
fn addresses(sides: &[Side; 2], pairs: &[[usize; 2]]) -> Addresses {
    let mut addresses = Addresses(Default::default());
    let needs_them =
        |side: &Side| side.process.launches.any_has(Has::Dump) && side.process.launches.any_has(Has::Address);
    if sides.iter().all(needs_them) {
        let base = |used: &Use| used.latest.address?.checked_sub(used.latest.offset);
        for steps in batches(sides, pairs).flatten() {
            addresses.0.extend(partners(steps.each_ref()).filter_map(|[a, b]| base(a).zip(base(b))));
        }
    }
    addresses
}

fn match_buffers<'a>(comparer: &Comparer, sides: &[Side; 2], steps: [&'a Step; 2]) -> Vec<Match<'a>> {
    let judge = |uses: [&'a Use; 2]| {
        let [a, b] = uses;
        let (afters, befores) = (a.after.as_ref().zip(b.after.as_ref()), a.before.as_ref().zip(b.before.as_ref()));
        let (ours, theirs) = afters.or(befores).unwrap_or((&a.latest, &b.latest));
        let why_no_result = || {
            let which = usize::from(a.after.is_some());
            let label = format!("skipped in {}", sides[which].name);
            steps[which].why_no_result(uses[which], &sides[which].recording, &label)
        };
        let is_followed = || sides[0].followed.contains(ours) && sides[1].followed.contains(theirs);
        let verdict = match comparer.compare([ours, theirs]) {
            skipped @ Verdict::NotCompared(_) => skipped,
            _ if ours.when != theirs.when => Verdict::NotCompared(why_no_result()),
            // That it was equal beforehand says nothing about what the launch did.
            Verdict::Equal(_) if ours.when == When::Before && !ours.read_only && !is_followed() => {
                Verdict::NotCompared(why_no_result())
            }
            Verdict::Differs(_) if comparer.is_workspace(ours) => Verdict::NotCompared(Reason::stated(WORKSPACE)),
            verdict => verdict,
        };
        Match { uses, buffers: [ours, theirs], verdict }
    };
    partners(steps).map(judge).collect()
}
