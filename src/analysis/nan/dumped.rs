//! Feeds a process's dumps to the ledger's chains, as the preload feeds them its scans.

use super::flows::Flows;
use super::hunter::Hunter;
use super::view::View;
use crate::analysis::history::{Prior, Role as Seen, Step, Use};
use crate::analysis::{Place, Reason};
use crate::data::{Invalid, Matches, Search};
use anyhow::Result;
use gputap_format::chains::{Bad, Birth, Chain, Held, Link, Operand};
use gputap_format::element::Lanes;
use gputap_format::index::{LastWrite, Role, Tag, When};
use gputap_ledger::why::{self, Values, is_elementwise};
use gputap_ledger::{Access, Blame, Chains, Judged, Past, Purpose, Reading, Sight, Tally, Witness};
use std::hash::BuildHasher;

/// How many births are explained as they are met, and how much of a dump is read for that.
const MOST_EXPLAINED: usize = 256;
const MOST_READ: u64 = 16 << 20;
const MOST_HIDDEN: usize = 32;

/// What a launch's dumps show.
pub struct Dumped<'a> {
    hunter: &'a Hunter<'a>,
    step: &'a Step,
    /// For each of the step's buffers.
    views: Vec<Result<View<'a>, Reason>>,
    readings: Vec<Reading>,
    blames: Vec<(usize, Blame)>,
    may_explain: bool,
    /// The same for launches that seem only to pass NaNs on.
    may_compare: bool,
    has_compared: bool,
}

pub fn chains(hunter: &Hunter) -> Result<Vec<Chain>> {
    let (process, mut chains, mut births, mut compared) = (hunter.process, Chains::default(), 0, 0);
    chains.reported = [true, hunter.options.inf, false];
    let (mut flows, mut latest) = (Flows::of(process)?, 0);
    // The inputs of the operator that is running, which its earlier launches have shown.
    let (mut hidden, mut tag) = (Vec::new(), Tag::default());
    for step in hunter.steps() {
        let info = &step.launch.info;
        flows.enter_until(info.number, &mut chains);
        let accesses: Vec<_> = step.uses.iter().map(|used| flows.memories.of_buffer(&used.latest)).collect();
        // A launch in between, of which we have no dumps, has written them.
        let is_unseen = |used: &Use| matches!(*used.last_write(), LastWrite::Launch(writer) if writer > latest);
        let unseen = step.uses.iter().zip(&accesses).filter(|(used, _)| is_unseen(used));
        chains.unseen_launch(&unseen.map(|(_, access)| access.clone()).collect::<Vec<_>>());
        let (labels, is_next) =
            (process.labels_of(info.tag), std::mem::replace(&mut latest, info.number) + 1 == info.number);
        let is_whole_operator = labels.place().operator.is_none() || is_elementwise(process.kernel_name(info.kernel));
        if std::mem::replace(&mut tag, info.tag) != info.tag || !is_next || is_whole_operator {
            hidden.clear();
        }

        let mut dumped = Dumped::new(hunter, &step, accesses)?;
        (dumped.may_explain, dumped.may_compare) = (births < MOST_EXPLAINED, compared < MOST_EXPLAINED);
        let readings = dumped.readings.clone();
        let purpose = process.kernels.get(&info.kernel).map_or(Purpose::Computing, Purpose::of);
        let site = foldhash::fast::FixedState::default().hash_one((info.kernel, info.tag.place));
        let judged = Judged {
            site,
            step: info.tag.step,
            phase: labels.place().phase,
            purpose,
            readings: &readings,
            hidden: &hidden,
        };
        chains.launch(&judged, &mut dumped);
        hidden.extend(readings.into_iter().filter(|it| it.role == Role::Read).map(|it| it.access));
        hidden.truncate(MOST_HIDDEN);
        compared += usize::from(dumped.has_compared);
        births += chains.take_news().len();
    }
    flows.enter_until(u64::MAX, &mut chains);
    Ok(chains.summary().chains.into_iter().filter(|chain| !chain.is_expected()).collect())
}

fn search_for(kind: Bad) -> Search {
    if kind == Bad::Nan { Invalid::Nan.into() } else { Search { what: Invalid::NanOrInf, only: Some(|_, _| false) } }
}

impl<'a> Dumped<'a> {
    pub fn new(hunter: &'a Hunter<'a>, step: &'a Step, accesses: Vec<Access>) -> Result<Self> {
        let views = step.uses.iter().map(|used| hunter.viewer.open(used.dumped(), used.may_hold_garbage)).collect();
        let mut dumped = Self {
            hunter,
            step,
            views,
            readings: Vec::new(),
            blames: Vec::new(),
            may_explain: true,
            may_compare: true,
            has_compared: false,
        };
        for (at, access) in accesses.into_iter().enumerate() {
            dumped.readings.push(dumped.read(at, access)?);
        }
        Ok(dumped)
    }

    /// The buffer as it was when the launch began, where a dump shows that.
    pub fn earlier(&self, at: usize) -> Option<View<'a>> {
        let Prior::Known(prior) = &self.step.uses[at].prior else { return None };
        let viewer = &self.hunter.viewer;
        let Ok(now) = &self.views[at] else { return viewer.open(prior, false).ok() };
        now.with_bytes_of(viewer.bytes_of(prior).ok()?).ok()
    }

    pub fn view(&self, at: usize) -> Option<&View<'a>> {
        self.views[at].as_ref().ok()
    }

    fn read(&self, at: usize, access: Access) -> Result<Reading> {
        let used = &self.step.uses[at];
        let is_before = used.dumped().when == When::Before;
        let role = match used.latest.best_role() {
            Role::Unknown if used.role == Seen::Read => Role::Read,
            role => role,
        };
        let past = match used.last_write() {
            _ if used.latest.inexact => Past::New,
            LastWrite::Nothing => Past::New,
            LastWrite::Call(_) => Past::Host,
            LastWrite::Launch(_) | LastWrite::Unknown => Past::Unseen,
        };
        let mut reading = Reading { past, ..Reading::new(access, if is_before { Role::Read } else { role }) };
        let Some(view) = self.view(at) else { return Ok(reading) };
        let (earlier, size) = (self.earlier(at), u64::from(view.shape().elemsize));
        reading.access.number = Some(view.dump.element.number).filter(|number| number.size() as u64 == size);
        let is_known = earlier.is_some() || matches!(used.prior, Prior::Fresh);
        if !is_known && used.latest.read_only && !is_before {
            // The launch can have written it through another argument.
            return Ok(reading);
        }
        reading.sight = if is_known || reading.role == Role::Read { Sight::Compared } else { Sight::After };
        let leftovers = used.has_leftovers().then(|| used.leftovers(self.hunter.process, &view.dump));
        for kind in [Bad::Nan, Bad::Inf] {
            let search = |view: &View, earlier| view.search(search_for(kind), earlier);
            let mut live = search(view, leftovers.as_ref())?;
            if reading.role == Role::Read && live.count == 0 && leftovers.is_some() && kind == Bad::Nan {
                live = search(view, None)?;
                reading.past = if live.count > 0 { Past::New } else { reading.past };
            }
            let (before, fresh) = match &earlier {
                _ if reading.role == Role::Read => (live, Matches::default()),
                Some(earlier) if live.count == 0 => (search(earlier, leftovers.as_ref())?, live),
                Some(earlier) => (search(earlier, leftovers.as_ref())?, search(view, Some(&earlier.dump))?),
                None => (Matches::default(), live),
            };
            let (first, remade) = (fresh.first.or(before.first).unwrap_or(0) * size, fresh.count.min(live.count));
            reading.tallies[kind as usize] = Tally { before: before.count, after: live.count, fresh: remade, first };
            // A NaN that has only changed its bits, as under a negation, is not lost.
            let kept = if fresh.first == before.first { live.count } else { live.count - remade };
            reading.has_lost_nans |= kind == Bad::Nan && before.count > kept;
        }
        let Tally { after, fresh, .. } = reading.tallies[Bad::Nan as usize];
        reading.has_usual_nans = after > fresh;
        Ok(reading)
    }

    fn operand(&self, at: usize) -> Operand {
        let used = &self.step.uses[at];
        let place = Place::in_launch(self.hunter.process, &self.step.launch.info, &used.latest);
        let operand = Operand::from(place.seen_as(&used.latest, used.role));
        let Some(view) = self.view(at).filter(|view| !view.is_structs()) else { return operand };
        Operand { element_type: Some(view.dump.element), guessed: view.dump.is_guess(), ..operand }
    }

    /// Fills in the birth's `why` from the dumps.
    pub fn explain(&mut self, guilty: usize, birth: &mut Birth) -> Option<()> {
        self.blames = self.compare(guilty, birth.link.element?, birth.link.kind, |output, first, inputs| {
            // What the output held may only have been overwritten, so it counts where the others explain nothing.
            let others = inputs.iter().filter(|input| input.id != guilty).count();
            let blames = why::explain(birth, output, first, &inputs[..others]);
            if birth.why.reason.is_none() && others < inputs.len() {
                why::explain(birth, output, first, inputs)
            } else {
                blames
            }
        })?;
        Some(())
    }

    /// `judge` gets the guilty buffer, the place of its first bad number, and the inputs. Its own earlier values come last.
    fn compare<T>(
        &self,
        guilty: usize,
        element: u64,
        kind: Bad,
        judge: impl FnOnce(&Values, u64, &[Values]) -> T,
    ) -> Option<T> {
        let output = self.view(guilty)?.clone();
        let elements = output.dump.elements();
        let is_input = |&at: &usize| at != guilty && self.readings[at].role != Role::Written;
        let own = [guilty].into_iter().filter(|&at| self.readings[at].role != Role::Written);
        let inputs = (0..self.views.len()).filter(is_input).chain(own).filter_map(|at| Some((at, self.earlier(at)?)));
        let views: Vec<_> = [(guilty, output)].into_iter().chain(inputs).collect();
        let windows: Vec<_> = views.iter().map(|(_, view)| window(view, element, elements)).collect();
        let mut all = views.iter().zip(&windows).map(|((at, view), window)| {
            let ((start, bytes), number) = (window.as_ref()?, view.dump.element.number);
            let (size, layout) =
                (number.size() as u64, view.dump.layout().filter(|_| view.dump.element.stored_lanes() == 1));
            let (count, start) = (view.dump.bytes() / size, start / size);
            Some(Values { id: *at, operand: self.operand(*at), number, layout, count, start, bytes })
        });
        let (output, lanes) = (all.next()??, views[0].1.dump.element.stored_lanes() as u64);
        let first = (element * lanes..(element + 1) * lanes).find(|&place| output.is_bad(place, kind))?;
        Some(judge(&output, first, &all.flatten().collect::<Vec<_>>()))
    }
}

/// The start and the bytes of a part of a dump of plain floats, around the same fraction of it as `element` is of `elements`.
fn window(view: &View, element: u64, elements: u64) -> Option<(u64, Vec<u8>)> {
    let dump = &view.dump;
    (dump.element.number.is_float() && !view.is_structs() && dump.element.lanes != Lanes::PaddedThree).then_some(())?;
    let middle = (u128::from(dump.bytes()) * u128::from(element) / u128::from(elements.max(1))) as u64;
    let mut bytes = vec![0; dump.bytes().min(MOST_READ) as usize];
    let start = middle.saturating_sub(MOST_READ / 2).min(dump.bytes() - bytes.len() as u64) / 8 * 8;
    dump.read_at(start, &mut bytes).ok().map(|()| (start, bytes))
}

impl Witness<()> for Dumped<'_> {
    fn link(&self, operand: usize, kind: Bad) -> Link {
        let (process, info, view) = (self.hunter.process, &self.step.launch.info, self.view(operand));
        let tally = self.readings[operand].tallies[kind as usize];
        let element = view.filter(|_| tally.fresh > 0).map(|view| tally.first / u64::from(view.shape().elemsize));
        Link {
            kind,
            launch: info.number,
            kernel: process.kernel_name(info.kernel).into(),
            labels: process.labels_of(info.tag).to_labels(),
            operand: self.operand(operand),
            count: tally.after,
            elements: view.map_or(0, View::elements),
            element,
            index: view.zip(element).and_then(|(view, element)| view.dump.index_of(element)),
            time_ns: info.time_ns,
            ..Link::default()
        }
    }

    fn held(&self, operand: usize, count: u64) -> Held {
        let last_write = self.step.uses[operand].last_write().clone();
        Held { operand: self.operand(operand), count, last_write, ..Held::default() }
    }

    fn examine(&mut self, operand: usize, birth: &mut Birth) {
        (birth.is_kept, birth.is_after_graph) = (true, self.step.uses[operand].latest.after_graph);
        if self.may_explain {
            self.explain(operand, birth);
        }
    }

    fn is_own_work(&mut self, operand: usize, carriers: &[usize]) -> bool {
        let element = self.link(operand, Bad::Nan).element.filter(|_| self.may_compare);
        let judge = |output: &Values, first, inputs: &[Values]| {
            let others = inputs.iter().filter(|input| input.id != operand).count();
            why::is_own_work(output, first, &inputs[..others], carriers)
        };
        self.has_compared = true;
        element.and_then(|element| self.compare(operand, element, Bad::Nan, judge)) == Some(true)
    }

    fn blame(&self, input: usize) -> Blame {
        self.blames.iter().find(|blame| blame.0 == input).map_or(Blame::Open, |blame| blame.1)
    }

    fn is_ignored(&self, birth: &Birth) -> bool {
        let link = &birth.link;
        self.hunter
            .ignore
            .iter()
            .any(|rule| rule.matches_launch(link.kind.finding_kind(), &link.kernel, link.labels.clone()))
    }
}
