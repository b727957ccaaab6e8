//! Pairs the launches and buffers of two processes, and compares each pair.

use super::align::{Marks, align};
use super::buffers::{Comparer, Verdict};
use super::walk::{Match, Walk};
use super::{Options, Pair, setup};
use crate::analysis::history::{self, Step, Use};
use crate::analysis::{Tally, arguments, sequence};
use crate::data::{Addresses, Comparison};
use crate::run::Process;
use anyhow::Result;
use gputap_format::index::TypeSource;
use rayon::prelude::*;
use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

const WORKSPACE: &str = "workspaces that differ; they keep leftovers and addresses";

struct Side<'a> {
    process: &'a Process,
    launches: Vec<(u64, u32)>,
    steps: Vec<Step<'a>>,
}

impl<'a> Side<'a> {
    fn of(process: &'a Process) -> Result<Self> {
        Ok(Self { process, launches: sequence::launches(process)?, steps: history::steps(process) })
    }

    /// For a position among all launches.
    fn step(&self, at: usize) -> Option<&Step<'a>> {
        let found = self.steps.binary_search_by_key(&self.launches[at].0, |step| step.launch.info.number);
        found.ok().map(|found| &self.steps[found])
    }

    fn title(&self, at: usize) -> (u64, &'a str) {
        (self.launches[at].0, self.process.kernel_name(self.launches[at].1))
    }

    /// How many buffers go unexamined with this launch.
    fn weight(&self, at: usize) -> u64 {
        self.step(at).map_or(1, |step| step.uses.len() as u64 + step.missing())
    }

    fn marks(&self) -> Vec<Marks> {
        fn digest(value: impl Hash) -> u64 {
            BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
        }
        let marks = |at| {
            let (kernel, step) = (digest(self.title(at).1), self.step(at));
            let shape = step.map(|step| &step.launch.info).map(|info| {
                digest((kernel, &info.global, &info.local, Vec::from_iter(arguments::scalars(info).map(|it| it.1))))
            });
            let hashes = step.map(|step| Vec::from_iter(step.uses.iter().map(|used| used.latest.hash)));
            [hashes.map(|hashes| digest((shape, hashes))), shape, step.map(|_| kernel), Some(kernel)]
        };
        (0..self.launches.len()).map(marks).collect()
    }
}

pub fn compare<'a>(
    processes: [&'a Process; 2],
    hashes_compare: bool,
    options: &Options,
    tally: &mut Tally,
) -> Result<Pair<'a>> {
    let (a, b) = rayon::join(|| Side::of(processes[0]), || Side::of(processes[1]));
    let sides = [a?, b?];
    let pairs = align(&sides[0].marks(), &sides[1].marks());
    let unpaired = [0, 1].map(|side| {
        let paired: HashSet<_> = pairs.iter().map(|pair| [pair.0, pair.1][side]).collect();
        let (name, side) = (["A", "B"][side], &sides[side]);
        let alone: Vec<_> = (0..side.launches.len()).filter(|at| !paired.contains(at)).collect();
        tally.pass_over(alone.iter().map(|&at| side.weight(at)).sum(), &format!("in launches that only {name} has"));
        alone.into_iter().map(|at| side.title(at)).collect()
    });
    tally.pass_over(
        sides.iter().map(|side| sequence::forgotten(&side.launches)).max().unwrap_or(0),
        Tally::NOT_RECORDED,
    );
    let steps = recorded(&sides, &pairs, options, tally);
    let (tolerance, typing, addresses) = (options.tolerance, &options.typing, addresses(&steps));
    let mut buffers = processes[0].launches.values().flat_map(|launch| &launch.buffers);
    let knows_tensors = buffers.any(|buffer| buffer.type_source == Some(TypeSource::Framework));
    let comparer = Comparer {
        knows_tensors,
        sides: processes,
        tolerance,
        typing,
        hashes_compare,
        addresses,
        known: Default::default(),
    };
    let matches: Vec<_> = steps.par_iter().map(|&steps| match_buffers(&comparer, steps)).collect();
    let pair = Pair {
        sides: processes,
        setup: setup::changes(processes[0], processes[1]),
        unpaired,
        buffers: Vec::new(),
        parting: None,
        harmless_input: None,
        harmless_changes: None,
        tolerated: Comparison::default(),
        stale: 0,
    };
    let mut walk = Walk::new(&comparer, pair);
    for (&steps, mut matches) in steps.iter().zip(matches) {
        let arguments = steps.map(|step| step.uses.len() as u64 + step.missing());
        tally.pass_over(
            arguments[0].max(arguments[1]).saturating_sub(matches.len() as u64),
            "not recorded on both sides",
        );
        walk.step(steps, &mut matches)?;
        for found in &matches {
            match &found.verdict {
                Verdict::NotCompared(reason) => tally.pass_over(1, reason),
                _ => tally.examined += 1,
            }
        }

        walk.pair.buffers.extend(matches.into_iter().map(|found| (found.buffers, found.verdict)));
    }
    Ok(walk.finish())
}

/// The pairs of launches that the user asks about and that both indexes have.
fn recorded<'s, 'a>(
    sides: &'s [Side<'a>; 2],
    pairs: &[(usize, usize)],
    options: &Options,
    tally: &mut Tally,
) -> Vec<[&'s Step<'a>; 2]> {
    let [ours, theirs] = sides;
    let mut steps = Vec::new();
    for &(a, b) in pairs {
        let (number, kernel) = ours.launches[a];
        match (ours.step(a), theirs.step(b)) {
            _ if !options.scope.includes(ours.process, number, kernel) => {
                tally.pass_over(ours.weight(a), Tally::LEFT_OUT)
            }
            (Some(a), Some(b)) => steps.push([a, b]),
            (Some(_), None) => tally.pass_over(ours.weight(a), "recorded only in A"),
            (None, Some(_)) => tally.pass_over(theirs.weight(b), "recorded only in B"),
            (None, None) => tally.pass_over(1, Tally::NOT_RECORDED),
        }
    }
    steps
}

fn partners<'s, 'a>([a, b]: [&'s Step<'a>; 2]) -> impl Iterator<Item = [&'s Use<'a>; 2]> {
    a.uses.iter().filter_map(|ours| Some([ours, &b.uses[b.uses.binary_search_by_key(&ours.key(), Use::key).ok()?]]))
}

/// Buffers may hold addresses, such as the pointer arrays of a batched call.
fn addresses(steps: &[[&Step; 2]]) -> Addresses {
    let base = |used: &Use| used.latest.address?.checked_sub(used.latest.offset);
    let bases = steps.iter().flat_map(|&steps| partners(steps)).filter_map(|[a, b]| base(a).zip(base(b)));
    Addresses(bases.collect())
}

fn match_buffers<'s, 'a>(comparer: &Comparer, steps: [&'s Step<'a>; 2]) -> Vec<Match<'s, 'a>> {
    let judge = |uses: [&'s Use<'a>; 2]| {
        let [a, b] = uses;
        let (ours, theirs) = a.after.zip(b.after).or(a.before.zip(b.before)).unwrap_or((a.latest, b.latest));
        let is_lost = |step: &Step| {
            let mut records = step.launch.buffers.iter().filter(|buffer| (buffer.arg, buffer.arg_offset) == a.key());
            records.any(|buffer| buffer.when > ours.when)
        };
        let verdict = match comparer.compare([ours, theirs]) {
            skipped @ Verdict::NotCompared(_) => skipped,
            _ if ours.when != theirs.when => {
                Verdict::NotCompared("taken before the launch on one side, after it on the other".into())
            }
            // That it was equal beforehand says nothing about what the launch did.
            Verdict::Equal(_) if !ours.read_only && steps.into_iter().any(is_lost) => {
                Verdict::NotCompared("kept on both sides only from before the launch".into())
            }
            Verdict::Differs(_) if comparer.is_workspace(ours) => Verdict::NotCompared(WORKSPACE.into()),
            verdict => verdict,
        };
        Match { uses, buffers: [ours, theirs], verdict }
    };
    partners(steps).map(judge).collect()
}
