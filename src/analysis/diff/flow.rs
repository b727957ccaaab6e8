//! Follows the error from launch to launch, and finds where it grows by more than its inputs and rounding explain.

use super::buffers::{Extent, Verdict};
use super::jump::{Detour, Jump, Kind, Spot};
use super::operands::{CLOSE, Couple, Match, is_output};
use super::operators::{self, Kind as Operator};
use super::trails::{Trail, Trails, rounding};
use crate::analysis::Place;
use crate::analysis::arguments::{self, ChangeKind};
use crate::analysis::history::{Prior, Step, Use};
use crate::data::{Accuracy, Distance};
use crate::run::Process;
use gputap_format::figures::RESOLUTION;
use gputap_format::index::{self, Phase, Tag};

/// An error may be this many times what goes into it: an estimate is off by up to 2, and operators magnify a little.
const SLACK: f64 = 4.0;
/// And this many times more behind an operator such as softmax.
const STEEPNESS: f64 = 32.0;
const TF32: f64 = 3e-4;
/// What comes back through the host may have the error of any of this many latest results.
const RECENT: usize = 8;

/// For each launch of A, the largest distance of its buffers from another good run's.
pub type Noise = Vec<(u64, f32)>;

pub struct Flow<'a> {
    sides: [&'a Process; 2],
    noise: Option<&'a Noise>,
    trails: [Trails; 2],
    /// What the earlier launches of each side's current operator have read. They hand it on in scratch memory.
    within_operator: [Option<(Tag, Trail)>; 2],
    recent: [f64; RECENT],
    results: usize,
    /// How many sure pairs have results of other types.
    retyped: usize,
    first_retyped: Option<Jump>,
    best: Option<Jump>,
    /// Of all results that are floats.
    pub largest: f64,
    /// Somewhere the error could not be followed.
    pub has_unknowns: bool,
}

/// How far apart rounding can take two results: as a rule, and at worst.
struct Bounds {
    usual: f64,
    utmost: f64,
}

impl<'a> Flow<'a> {
    pub fn new(sides: [&'a Process; 2], noise: Option<&'a Noise>) -> Self {
        let (trails, within_operator, recent, (results, retyped), (first_retyped, best)) = Default::default();
        Self {
            sides,
            noise,
            trails,
            within_operator,
            recent,
            results,
            retyped,
            first_retyped,
            best,
            largest: 0.0,
            has_unknowns: false,
        }
    }

    /// The gravest place. Other types count only where they are the exception.
    pub fn finish(self) -> Option<Jump> {
        let retyped = self.first_retyped.filter(|_| 4 * self.retyped < self.results);
        self.best.into_iter().chain(retyped).min_by_key(|jump| jump.kind)
    }

    /// A launch without a partner hands on the errors of its inputs.
    pub fn lone(&mut self, side: usize, step: &Step) {
        let (process, info) = (self.sides[side], &step.launch.info);
        let labels = process.labels_of(info.tag);
        let mut trail = self.carried(side, step);
        inputs(step).for_each(|used| trail.merge(&self.trails[side].of(used).unwrap_or_default()));
        trail.pass(info.number);
        if operators::kind(labels.place()) != Operator::Copy {
            trail.last_worker = Some(info.number);
        }
        trail.is_steep |= operators::is_steep(labels.place()) || !process.has_operator(info.tag);
        trail.may_be_tf32 |= operators::may_use_tf32(labels.place(), process.kernel_name(info.kernel));
        self.trails[side].note_launch(info.number);
        for buffer in step.uses.iter().filter(|used| is_output(used)).map(|used| &used.latest) {
            let mut trail = trail.clone();
            buffer.element.inspect(|element| trail.round_to(element.number, info.number));
            self.trails[side].lay(buffer, &trail);
        }
        self.within_operator[side] = process.has_operator(info.tag).then_some((info.tag, trail));
    }

    /// What its operator's earlier launches have read. They are no detour, since the operator has a partner.
    fn carried(&mut self, side: usize, step: &Step) -> Trail {
        let earlier = self.within_operator[side].take().filter(|(tag, _)| *tag == step.launch.info.tag);
        earlier.map(|(_, trail)| trail).unwrap_or_default()
    }

    pub fn paired(&mut self, couple: &Couple, is_sure: bool, matches: &[Match]) {
        let steps = couple.steps;
        let mut sources = [0, 1].map(|side| self.carried(side, steps[side]));
        for side in 0..2 {
            for used in inputs(steps[side]) {
                let found = matches.iter().find(|found| std::ptr::eq(found.uses[side], used) && !is_output(used));
                match found.and_then(|found| Some((found, found.distance.filter(|it| is_telling(found, it))?))) {
                    Some((found, distance)) if distance.accuracy != Accuracy::AtLeast => {
                        sources[side].merge(&measured(found, &distance))
                    }
                    _ => sources[side].merge(&self.trails[side].of(used).unwrap_or_else(|| self.brought(found))),
                }
            }
        }
        for found in matches.iter().filter(|found| !is_output(found.uses[0])) {
            self.input(couple, found);
        }
        (0..2).for_each(|side| self.trails[side].note_launch(steps[side].launch.info.number));
        for (side, step) in steps.iter().enumerate() {
            step.uses
                .iter()
                .filter(|used| is_output(used))
                .for_each(|used| self.trails[side].lay(&used.latest, &sources[side]));
        }
        for found in matches.iter().filter(|found| is_output(found.uses[0])) {
            self.output(couple, is_sure, found, matches, &sources);
        }
        for (side, sources) in sources.into_iter().enumerate() {
            let has_scratch = steps[side].launch.buffers.iter().any(|buffer| buffer.excused);
            self.within_operator[side] = has_scratch.then_some((steps[side].launch.info.tag, sources));
        }
    }

    /// For an input from outside whose distance is not known.
    fn brought(&self, found: Option<&Match>) -> Trail {
        if found.is_some_and(|found| found.differs() && found.distance.is_none()) {
            Trail::unknown()
        } else {
            Trail::default()
        }
    }

    /// An input is news if it comes from outside, or from launches without partners.
    fn input(&mut self, couple: &Couple, found: &Match) {
        let Some(distance) = found.distance.filter(|it| is_telling(found, it)) else { return };
        let trails = [0, 1].map(|side| self.trails[side].of(found.uses[side]));
        let is_brought = trails.iter().any(Option::is_none);
        let mut trails = trails.map(Option::unwrap_or_default);
        if is_brought {
            trails[0].error = self.recent.into_iter().fold(trails[0].error, f64::max);
        }
        if is_brought || trails.iter().any(|trail| !trail.detour.is_empty()) {
            let bounds = self.bounds(couple, found, &distance, &trails, None);
            self.weigh(couple, found, &distance, &trails, bounds, &[]);
        }
        if distance.accuracy != Accuracy::AtLeast {
            (0..2).for_each(|side| self.trails[side].lay(found.buffers[side], &measured(found, &distance)));
        }
    }

    fn output(&mut self, couple: &Couple, is_sure: bool, found: &Match, all: &[Match], sources: &[Trail; 2]) {
        let trail = match found.distance {
            Some(distance) if is_telling(found, &distance) && found.role() != crate::analysis::Role::Read => {
                let bounds = self.bounds(couple, found, &distance, sources, Some(all));
                let is_usual = distance.relative <= bounds.usual;
                self.weigh(couple, found, &distance, sources, bounds, all);
                self.note_result(couple, is_sure, found, &distance, sources);
                let trail = measured(found, &distance);
                // An index that differs at all selects something else.
                if is_float(found) || is_usual { trail } else { Trail { error: 1.0, ..trail } }
            }
            Some(distance) if distance.relative < CLOSE && !is_mask(&distance) => {
                let mut trail = measured(found, &distance);
                trail.error = trail.error.max(sources[0].error).max(sources[1].error);
                trail
            }
            None if found.differs() => {
                self.has_unknowns = true;
                Trail::unknown()
            }
            None if found.extent == Extent::Whole && matches!(found.verdict, Verdict::NotCompared(_)) => {
                Trail::unknown()
            }
            other => {
                self.has_unknowns |= other.is_some_and(|it| is_mask(&it) && it.relative >= CLOSE);
                return;
            }
        };
        (0..2).for_each(|side| self.trails[side].lay(found.buffers[side], &trail));
    }

    fn note_result(
        &mut self,
        couple: &Couple,
        is_sure: bool,
        found: &Match,
        distance: &Distance,
        sources: &[Trail; 2],
    ) {
        if !is_float(found) {
            return;
        }
        self.largest = self.largest.max(distance.relative);
        self.recent[self.results % RECENT] = distance.relative;
        self.results += 1;
        if is_sure && found.buffers[0].element != found.buffers[1].element {
            self.retyped += 1;
            if self.first_retyped.is_none() {
                self.first_retyped = Some(self.jump(Kind::Types, couple, found, distance, sources, &[]));
            }
        }
    }

    /// `operands` are those of the launch, for one of its results.
    fn bounds(
        &self,
        couple: &Couple,
        found: &Match,
        distance: &Distance,
        sources: &[Trail; 2],
        operands: Option<&[Match]>,
    ) -> Bounds {
        let own = operands.map_or(std::slice::from_ref(found), |all| all).iter().flat_map(|found| found.buffers);
        let mut unit = own.filter_map(|buffer| Some(rounding(buffer.element?.number))).fold(0.0, f64::max);
        if !is_float(found) {
            // Pixels are rounded to whole numbers. Flags and small indexes are not.
            unit = if distance.rms > 8.0 { 0.25 / distance.rms } else { 0.0 };
        } else if distance.accuracy != Accuracy::Exact {
            unit = unit.max(RESOLUTION);
        }
        let info = couple.steps.map(|step| &step.launch.info);
        let noise =
            self.noise.and_then(|noise| Some(noise[noise.binary_search_by_key(&info[0].number, |it| it.0).ok()?].1));
        if let Some(noise) = noise {
            let most = SLACK * unit.max(noise.into());
            return Bounds { usual: most, utmost: most };
        }
        let labels = [0, 1].map(|side| self.sides[side].labels_of(info[side].tag));
        let kernels = [0, 1].map(|side| self.sides[side].kernel_name(info[side].kernel));
        let (place, is_result) = (labels[0].place(), operands.is_some());
        if is_result && kernels.iter().any(|kernel| kernel.contains("tf32")) {
            unit = unit.max(TF32);
        }
        let inherited = sources[0].error.max(sources[1].error);
        let usual = SLACK * (inherited + unit);
        let may_be_tf32 = (0..2).any(|side| {
            sources[side].may_be_tf32 || (is_result && operators::may_use_tf32(labels[side].place(), kernels[side]))
        });
        let is_steep = sources.iter().any(|trail| trail.is_steep)
            || (is_result && (operators::is_steep(place) || place.operator.is_none()));
        let mut utmost = usual.max(if is_steep { (usual * STEEPNESS).min(CLOSE) } else { 0.0 })
            + if may_be_tf32 { SLACK * TF32 } else { 0.0 };
        let numbers = found.buffers[0].numbers().max(1);
        let is_reduction =
            operators::kind(place) != Operator::Product && sources.iter().any(|trail| trail.numbers > numbers);
        let has_detour = sources.iter().any(|trail| trail.last_worker.is_some());
        let may_cancel = if is_result { is_reduction || operators::may_cancel(place) } else { has_detour };
        if may_cancel {
            let summed = |trail: &Trail| (trail.numbers as f64 / numbers as f64).max(1.0).sqrt();
            let absolute = sources.iter().map(|trail| trail.absolute * summed(trail)).fold(0.0, f64::max);
            utmost = utmost.max(SLACK * absolute / distance.rms);
        }
        // A gradient is all or nothing where rounding moves a value across a kink, as in ReLU.
        if place.phase > Some(Phase::Forward) {
            utmost = utmost.max(SLACK * (inherited + unit).sqrt());
        }
        Bounds { usual, utmost }
    }

    /// Keeps the gravest jump: of one kind the first, but of mere rises the steepest.
    fn weigh(
        &mut self,
        couple: &Couple,
        found: &Match,
        distance: &Distance,
        sources: &[Trail; 2],
        bounds: Bounds,
        all: &[Match],
    ) {
        let relative = if distance.has_odd_values { distance.relative.max(1.0) } else { distance.relative };
        if relative <= bounds.usual || self.best.as_ref().is_some_and(|best| best.kind == Kind::Unexplained) {
            return;
        }
        if self.noise.is_none() && sources.iter().any(|trail| trail.is_unknown) {
            self.has_unknowns = true;
            return;
        }
        let [a, b] = couple.steps.map(|step| &step.launch.info);
        let has_other_scalars = !all.is_empty()
            && couple.is_one_kernel()
            && all.iter().all(|found| found.extent == Extent::Whole)
            && arguments::changes(a, b).iter().any(|change| change.kind == ChangeKind::Scalar);
        let of_cast = sources.iter().filter_map(|trail| Some(rounding(trail.narrowest?.0))).fold(0.0, f64::max);
        let is_cast = SLACK * of_cast > 2.0 * bounds.usual && relative <= bounds.usual + SLACK * of_cast;
        let kind = match () {
            () if !is_float(found) && sources.iter().any(|trail| trail.error > 0.0 || trail.narrowest.is_some()) => {
                Kind::Decision
            }
            () if is_cast => Kind::Cast,
            () if relative > bounds.utmost || has_other_scalars || !is_float(found) => Kind::Unexplained,
            // Such as a norm's means, which are near zero.
            () if all
                .iter()
                .any(|it| is_output(it.uses[0]) && it.buffers[0].numbers() > found.buffers[0].numbers()) =>
            {
                return;
            }
            () => Kind::Rise,
        };
        let excess = relative / bounds.usual;
        if self
            .best
            .as_ref()
            .is_none_or(|best| kind < best.kind || (kind == Kind::Rise && best.kind == kind && excess > best.excess))
        {
            self.best = Some(Jump { excess, ..self.jump(kind, couple, found, distance, sources, all) });
        }
    }

    fn jump(
        &self,
        kind: Kind,
        couple: &Couple,
        found: &Match,
        distance: &Distance,
        sources: &[Trail; 2],
        all: &[Match],
    ) -> Jump {
        let ([a, b], is_input) = (couple.steps.map(|step| &step.launch.info), !is_output(found.uses[0]));
        let seen_at = Spot::of(self.sides, 0, a.number);
        let has_operator = |side: usize| self.sides[side].has_operator([a, b][side].tag);
        // The earlier launches of this operator belong to it.
        let is_elsewhere = |side: usize, launch: &u64| {
            self.sides[side].launches.info(*launch).is_none_or(|it| it.tag != [a, b][side].tag || !has_operator(side))
        };
        let detours =
            [0, 1].map(|side| Vec::from_iter(sources[side].detour.iter().copied().filter(|it| is_elsewhere(side, it))));
        let cast = (0..2)
            .filter_map(|side| Some((side, sources[side].narrowest?)))
            .max_by_key(|(_, it)| rounding(it.0).to_bits());
        let cast = cast.filter(|_| kind == Kind::Cast);
        let worker =
            (0..2).find_map(|side| Some((side, sources[side].last_worker.filter(|it| detours[side].contains(it))?)));
        // Without operators, nothing tells the launches of a detour apart. The first stands for all.
        let is_vague = |side: usize| cast.is_none() && !has_operator(side) && detours[side].len() > 1;
        let worker =
            worker.map(|(side, last)| (side, *detours[side].iter().min().filter(|_| is_vague(side)).unwrap_or(&last)));
        let culprit =
            cast.map(|(side, (_, launch))| (side, launch)).or(worker.filter(|_| is_input || kind != Kind::Types));
        let is_compared = |used: &Use| {
            all.iter().any(|it| {
                std::ptr::eq(it.uses[0], used) && it.distance.is_some_and(|it| it.accuracy != Accuracy::AtLeast)
            })
        };
        let unverified = inputs(couple.steps[0]).filter(|used| !is_input && !is_output(used) && !is_compared(used));
        let unverified = unverified.filter(|used| !matches!(used.last_write(), index::LastWrite::Launch(_)));
        let structs =
            arguments::struct_changes(a, b).into_iter().map(|it| it.1).filter(|it| it.kind == ChangeKind::Scalar);
        let changes = match () {
            () if is_input => Vec::new(),
            () if couple.is_one_kernel() => arguments::changes(a, b)
                .into_iter()
                .chain(structs)
                .chain(super::CodeComparison::of(self.sides, [a, b]).changes)
                .collect(),
            () => super::CodeComparison::of(self.sides, [a, b]).changes,
        };
        let culprit = culprit.filter(|_| cast.is_some() || !changes.iter().any(|it| it.kind == ChangeKind::Scalar));
        Jump {
            kind,
            spot: culprit.map_or_else(|| seen_at.clone(), |(side, launch)| Spot::of(self.sides, side, launch)),
            or_later: culprit.is_some_and(|(side, _)| is_vague(side)),
            seen_at,
            launch_b: b.number,
            place: Place::in_launch(self.sides[0], a, found.buffers[0]),
            types: found.buffers.map(|buffer| buffer.element),
            is_input,
            written_by: is_input.then(|| super::inputs::writer(found.uses[0])).flatten(),
            relative: distance.relative,
            accuracy: distance.accuracy,
            has_odd_values: distance.has_odd_values,
            inherited: sources[0].error.max(sources[1].error),
            noise: self.noise.and_then(|noise| noise.iter().find(|it| it.0 == a.number)).map(|it| it.1.into()),
            rounded_to: cast.map(|(_, (number, _))| number.name()),
            detour: Detour::of(self.sides, &detours),
            changes,
            unverified: unverified.map(|used| Place::in_launch(self.sides[0], a, &used.latest)).collect(),
            excess: 0.0,
        }
    }
}

/// The buffers whose earlier content may matter.
fn inputs(step: &Step) -> impl Iterator<Item = &Use> {
    step.uses.iter().filter(|used| used.latest.role != index::Role::Written && !matches!(used.prior, Prior::Fresh))
}

fn measured(found: &Match, distance: &Distance) -> Trail {
    let error = if distance.has_odd_values { distance.relative.max(1.0) } else { distance.relative };
    let buffer = found.buffers[0];
    let rms = buffer.figures.as_ref().map_or(distance.rms, |figures| figures.rms);
    let absolute = (error + buffer.element.map_or(0.0, |element| rounding(element.number))) * rms;
    Trail {
        error,
        absolute: if is_float(found) { absolute } else { 0.0 },
        numbers: buffer.numbers(),
        ..Trail::default()
    }
}

fn is_float(found: &Match) -> bool {
    found.buffers[0].element.is_some_and(|element| element.number.is_float())
}

/// Its large negative numbers drown all others. Models mask with -1e4, with the least f16, or with -1e9 and less.
fn is_mask(distance: &Distance) -> bool {
    let is_about = |mask: f64| (distance.min / mask - 1.0).abs() < 0.01;
    (is_about(-1e4) || is_about(-65504.0) || distance.min < -0.99e9) && -distance.min > 100.0 * distance.max.abs()
}

/// Whether the distance is that of the launch's own values.
pub(super) fn is_telling(found: &Match, distance: &Distance) -> bool {
    let [a, b] = found.buffers;
    let is_excused = matches!(&found.verdict, Verdict::NotCompared(reason) if !reason.is_gap())
        && distance.accuracy != Accuracy::AtLeast;
    distance.relative == 0.0 && !distance.has_odd_values && distance.accuracy != Accuracy::AtLeast
        || !(is_excused || a.inexact || b.inexact || is_mask(distance))
}
