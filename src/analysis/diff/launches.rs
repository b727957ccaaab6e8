//! Walks through the launches of two processes side by side.

use super::align::{Marks, align};
use super::buffers::{Comparer, Verdict};
use super::{Change, Detail, Difference, Input, Options, Pair, Parting, State, setup};
use crate::analysis::arguments::{self, Word};
use crate::analysis::history::{self, Prior, Role, Step, Use};
use crate::analysis::{Place, Tally, sequence};
use crate::data::{Addresses, Comparison};
use crate::run::Process;
use anyhow::Result;
use gputap_format::index::{Buffer, LastWrite, TypeSource, When};
use rayon::prelude::*;
use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

/// The most words of structs that are listed as changed.
const MOST_WORDS: usize = 16;

const WORKSPACE: &str = "workspaces that differ; they keep leftovers and addresses";

const UNUSED_FIELD: &str = "behind fields of structs that point to unrelated buffers, as unused ones do";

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

/// One argument on both sides, with the records that are compared.
struct Match<'s, 'a> {
    uses: [&'s Use<'a>; 2],
    buffers: [&'a Buffer; 2],
    verdict: Verdict,
}

impl Match<'_, '_> {
    /// An output on either side is an output.
    fn role(&self) -> Role {
        if self.buffers[0].when == When::Before {
            return Role::Read;
        }
        self.uses[0].role.min(self.uses[1].role)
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
    let numbers = pairs.iter().map(|&(a, b)| (sides[0].launches[a].0, sides[1].launches[b].0)).collect();
    let matches: Vec<_> = steps.par_iter().map(|&steps| match_buffers(&comparer, steps, &numbers)).collect();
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
    let mut walk = Walk { comparer: &comparer, pair, input: None, noise: HashSet::new() };
    for (&steps, mut matches) in steps.iter().zip(matches) {
        let arguments = steps.map(|step| step.uses.len() as u64 + step.missing());
        tally.pass_over(
            arguments[0].max(arguments[1]).saturating_sub(matches.len() as u64),
            "not recorded on both sides",
        );
        for found in &matches {
            match &found.verdict {
                Verdict::NotCompared(reason) => tally.pass_over(1, reason),
                _ => tally.examined += 1,
            }
        }
        walk.step(steps, &mut matches)?;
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

/// `numbers` gives B's launch for each of A's.
fn match_buffers<'s, 'a>(
    comparer: &Comparer,
    steps: [&'s Step<'a>; 2],
    numbers: &HashMap<u64, u64>,
) -> Vec<Match<'s, 'a>> {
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
    let mut matches: Vec<_> = partners(steps).map(judge).collect();
    // A struct's unused fields hold what the stack held, which may be any live address. They explain no equal output.
    let is_stray =
        |found: &Match| matches!(found.verdict, Verdict::Differs(_)) && is_stray_field(found.buffers, numbers);
    if matches.iter().any(|found| matches!(found.verdict, Verdict::Equal(_)) && found.role() != Role::Read) {
        for found in matches.iter_mut().filter(|found| is_stray(found)) {
            found.verdict = Verdict::NotCompared(UNUSED_FIELD.into());
        }
    }
    matches
}

/// Whether a pointer in a struct leads to buffers that are evidently not each other's counterparts.
fn is_stray_field([a, b]: [&Buffer; 2], numbers: &HashMap<u64, u64>) -> bool {
    let has_other_writer = match (&a.last_write, &b.last_write) {
        (LastWrite::Launch(ours), LastWrite::Launch(theirs)) => numbers
            .get(ours)
            .is_some_and(|partner| partner != theirs && numbers.values().any(|paired| paired == theirs)),
        _ => false,
    };
    a.arg_offset.is_some() && (has_other_writer || (a.bytes != b.bytes && !a.inexact && !b.inexact))
}

struct Walk<'a, 'c> {
    comparer: &'c Comparer<'c>,
    pair: Pair<'a>,
    /// The first input that differed. It is the answer if no output ever does.
    input: Option<Parting>,
    /// Words of each kernel's structs that have differed without effect: padding, most likely.
    noise: HashSet<(u32, Word)>,
}

impl<'a> Walk<'a, '_> {
    fn step(&mut self, steps: [&Step; 2], matches: &mut [Match]) -> Result<()> {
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

    fn finish(mut self) -> Pair<'a> {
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
            place: Place::of(process, a),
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
        let detail = first.comparison.map(|it| Detail::of(self.comparer.open(found.buffers)?, it.first)).transpose()?;
        let inputs: Vec<_> = matches.iter().filter_map(|found| self.input(found)).collect();
        let has = |state| inputs.iter().any(|input| input.state == state);
        let is_complete = steps.iter().all(|step| step.uses.len() == matches.len() && step.missing() == 0);
        let inputs_equal =
            if has(State::Differs) { Some(false) } else { (is_complete && !has(State::Unknown)).then_some(true) };
        let [a, b] = steps.map(|step| &step.launch.info);
        let words =
            arguments::struct_changes(a, b).into_iter().filter(|(word, _)| !self.noise.contains(&(a.kernel, *word)));
        let mut changes: Vec<Change> = arguments::changes(a, b);
        changes.extend(words.map(|(_, change)| change).take(MOST_WORDS));
        let may_be_unwritten =
            found.uses.iter().any(|used| matches!(used.prior, Prior::Fresh) && used.before.is_none());
        Ok(Parting { first, detail, inputs_equal, inputs, changes, may_be_unwritten, growth: Vec::new() })
    }

    /// `None` for memory that nothing had written.
    fn input(&self, found: &Match) -> Option<Input> {
        let before = match found.uses.map(|used| used.prior) {
            [Prior::Fresh, Prior::Fresh] => return None,
            [Prior::Known(a), Prior::Known(b)] => Some(self.comparer.compare_live([a, b], found.uses)),
            _ => None,
        };
        let state = match (before, &found.verdict) {
            (Some(Verdict::Differs(_)), _) if self.comparer.is_workspace(found.buffers[0]) => State::Unknown,
            (Some(_), Verdict::Differs(_)) if found.role() == Role::Read => State::Differs,
            (Some(Verdict::Equal(_)), _) if found.buffers[0].inexact => self.estimated_input(found),
            (Some(Verdict::Equal(_)), _) => State::Equal,
            (Some(Verdict::Differs(_)), _) => State::Differs,
            (_, Verdict::Equal(_)) => State::EqualAfterwards,
            _ => State::Unknown,
        };
        let written_by = match &found.uses[0].before.unwrap_or(found.buffers[0]).last_write {
            LastWrite::Launch(number) => Some(format!("launch {number}")),
            LastWrite::Call(function) => Some(function.clone()),
            LastWrite::Nothing | LastWrite::Unknown => None,
        };
        Some(Input { place: Place::of(self.pair.sides[0], found.buffers[0]), state, written_by })
    }

    /// A difference in an estimated extent may be the argument's or a neighbour's.
    fn estimated_input(&self, found: &Match) -> State {
        match found.uses.map(|used| used.prior) {
            [Prior::Known(a), Prior::Known(b)] if matches!(self.comparer.compare([a, b]), Verdict::Equal(_)) => {
                State::Equal
            }
            _ => State::Unknown,
        }
    }
}
