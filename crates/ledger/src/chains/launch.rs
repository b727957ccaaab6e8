//! Tells the bad values that a launch made from those that it passed on.

use super::cause::is_like_mask;
use super::flow::{Carrier, Flow, HIDDEN, birth, stain_of};
use super::reading::{Judged, News, Past, Purpose, Reading, Sight, Witness};
use super::scaler::Scaled;
use super::stains::{Source, Stain};
use super::{ChainId, Chains};
use gputap_format::chains::{Bad, Chain, Link, Origin};
use gputap_format::index::{Phase, Role};

/// How many sites a chain remembers as harmless.
const MOST_HARMLESS: usize = 16;

impl<Note> Chains<Note> {
    pub fn launch(&mut self, launch: &Judged, witness: &mut impl Witness<Note>) {
        self.scaler.see(launch, &mut self.table, &mut self.news);
        self.collectives += u64::from(launch.purpose == Purpose::Collective);
        let collective = (launch.purpose == Purpose::Collective).then_some(self.collectives);
        let mut infinities = Vec::new();
        for kind in [Bad::Inf, Bad::Nan, Bad::Range] {
            let is_seen = |reading: &Reading| {
                let tally = reading.tallies[kind as usize];
                tally.before + tally.after > 0
            };
            if self.stains[kind as usize].is_empty() && !launch.readings.iter().any(is_seen) {
                continue;
            }
            let carriers = self.carriers(kind, launch);
            let mut flow =
                Flow { kind, launch, collective, carriers, born: None, own_work: Vec::new(), extended: None };
            self.follow(&mut flow, &infinities, witness);
            if kind == Bad::Inf {
                infinities = flow.inputs().cloned().collect();
            }
        }
        self.count_stains();
        self.table.bury();
    }

    fn carriers(&self, kind: Bad, launch: &Judged) -> Vec<Carrier> {
        let mut carriers = Vec::new();
        for (operand, reading) in launch.readings.iter().enumerate() {
            let (access, tally, known) = (&reading.access, reading.tallies[kind as usize], carriers.len());
            if reading.role == Role::Read && reading.sight != Sight::Unseen && tally.before == 0 {
                continue;
            }
            for stain in self.stains[kind as usize].within(access.memory, &access.bytes) {
                // Kernels that only move data take it as anything, but no kernel reads one float as another.
                let is_other_float =
                    |(one, other): (_, gputap_format::element::Number)| one != other && other.is_float();
                let is_retyped =
                    reading.past == Past::New && stain.number.zip(access.number).is_some_and(is_other_float);
                let is_forgotten = matches!(stain.source, Source::Chain(id) if self.table.get(id).is_none());
                let source = if is_retyped {
                    Source::Leftover
                } else if is_forgotten {
                    Source::Data
                } else {
                    stain.source
                };
                carriers.push(Carrier { operand, stain: Stain { source, ..stain.clone() } });
            }
            if carriers.len() == known && tally.before > 0 {
                let stain = Stain::new(access.bytes.clone(), self.source(kind, reading), access.number, tally.before);
                carriers.push(Carrier { operand, stain });
            }
        }
        let hidden = launch.hidden.iter().flat_map(|it| self.stains[kind as usize].within(it.memory, &it.bytes));
        let hidden = hidden.filter(|stain| self.is_awake(&[stain.source]));
        carriers.extend(hidden.map(|stain| Carrier { operand: HIDDEN, stain: stain.clone() }));
        carriers
    }

    /// For values that a buffer held, and that no entry put there. A chain can come back from where we did not follow it.
    fn source(&self, kind: Bad, reading: &Reading) -> Source {
        let tally = reading.tallies[kind as usize];
        let is_same =
            |sent: &&Stain| sent.count == tally.before && (tally.fresh > 0 || sent.bytes.contains(&tally.first));
        let chain = match reading.past {
            Past::New => return Source::Leftover,
            Past::Host => self.on_host[kind as usize].as_ref().filter(is_same).and_then(Stain::chain),
            Past::Unseen => self.table.latest(|it| it.has_left_scope() && it.chain.birth.link.kind == kind),
        };
        chain.filter(|&id| self.table.get(id).is_some()).map_or(Source::Data, Source::Chain)
    }

    fn follow(&mut self, flow: &mut Flow, infinities: &[Carrier], witness: &mut impl Witness<Note>) {
        let (kind, launch) = (flow.kind as usize, flow.launch);
        let mut written = Vec::new();
        for (operand, reading) in launch.readings.iter().enumerate() {
            let (tally, access) = (flow.tally(operand), &reading.access);
            if reading.sight == Sight::Unseen {
                continue;
            }
            let owner = (tally.after > 0 && reading.role != Role::Read)
                .then(|| self.owner(flow, operand, infinities, witness))
                .flatten();
            match owner {
                Some(id) => {
                    self.lose_track_of_others(flow, operand, id);
                    let (whole, stain) = stain_of(flow, operand, id);
                    written.push((access.memory, (whole, Stain { mixed: self.mixed_into(id, flow), ..stain })));
                }
                None if tally.after == 0 => self.stains[kind].clear(access.memory, &access.bytes),
                None => self.keep_stains(flow, operand),
            }
        }
        for carrier in flow.inputs() {
            let Some(followed) = carrier.chain().and_then(|id| self.table.get_mut(id)) else { continue };
            if flow.collective.is_some() && followed.chain.sent.is_none() && carrier.operand != HIDDEN {
                let link = witness.link(carrier.operand, flow.kind);
                followed.chain.sent = Some(Link { collective: flow.collective, ..link });
            }
            let sites = &mut followed.harmless_at;
            if written.is_empty() && sites.len() < MOST_HARMLESS && !sites.contains(&launch.site) {
                sites.push(launch.site);
            }
        }
        // Operands can overlap, and a clean look at one says nothing of what is written to another.
        for (memory, (whole, stain)) in written {
            self.stains[kind].clear(memory, &whole);
            self.stains[kind].lay(memory, stain);
        }
    }

    /// A stain has one chain, so where older bad values stay beside the `owner`'s, their own chains' fates are not known.
    fn lose_track_of_others(&mut self, flow: &Flow, operand: usize, owner: ChainId) {
        let have_stayed = flow.tally(operand).after > flow.fresh(operand) && flow.born == Some(owner);
        for id in flow.of(operand).filter_map(Carrier::chain).filter(|&id| have_stayed && id != owner) {
            if let Some(followed) = self.table.get_mut(id) {
                followed.may_have_reached_host = true;
            }
        }
    }

    /// For an operand whose bad values are none of this launch's work.
    fn keep_stains(&mut self, flow: &Flow, operand: usize) {
        let (access, after) = (&flow.launch.readings[operand].access, flow.tally(operand).after);
        let carriers: Vec<_> = flow.of(operand).collect();
        for Carrier { stain, .. } in &carriers {
            let is_all_seen = access.bytes.start <= stain.bytes.start && stain.bytes.end <= access.bytes.end;
            let mut stain = stain.clone();
            if is_all_seen && carriers.len() == 1 {
                (stain.count, stain.may_be_empty) = (after, false);
                if after <= stain.others {
                    (stain.source, stain.others) = (Source::Leftover, 0);
                }
            }
            self.stains[flow.kind as usize].lay(access.memory, stain);
        }
    }

    /// The chain that an operand's bad values belong to, if the launch has written any.
    fn owner(
        &mut self,
        flow: &mut Flow,
        operand: usize,
        infinities: &[Carrier],
        witness: &mut impl Witness<Note>,
    ) -> Option<ChainId> {
        let (reading, parent) = (&flow.launch.readings[operand], self.parent(flow, operand));
        if flow.fresh(operand) > 0 {
            // A site that makes more NaNs while its earlier ones are about goes on with their chain.
            let of_parent = parent.as_ref().and_then(|parent| self.table.get(parent.chain()?));
            let is_from_elsewhere = of_parent.is_some_and(|followed| followed.site != flow.launch.site);
            if is_from_elsewhere && flow.kind == Bad::Nan && flow.collective.is_none() {
                let carriers: Vec<_> = flow.inputs().map(|carrier| carrier.operand).collect();
                flow.own_work.extend(witness.is_own_work(operand, &carriers).then_some(operand));
            }
            return Some(match parent.filter(|_| !flow.own_work.contains(&operand)) {
                Some(parent) => self.spread(flow, operand, &parent, witness),
                None => self.begin(flow, operand, infinities, witness),
            });
        }
        // Its values have the bits that they had. Was that the launch's doing?
        let own: Vec<_> = flow.of(operand).map(|carrier| carrier.stain.source).collect();
        let may_be_written = flow.kind != Bad::Nan || reading.has_usual_nans;
        let is_left_over = !own.contains(&Source::Data);
        let is_output = matches!(reading.role, Role::Written | Role::Both) || flow.float_operands() == 1;
        match parent.filter(|parent| self.is_awake(&[parent.stain.source])) {
            Some(parent) if parent.operand == operand => {
                let may_be_anew = flow.kind == Bad::Nan && reading.has_usual_nans && flow.is_only_output(operand);
                (is_output || may_be_anew).then(|| self.spread(flow, operand, &parent, witness))
            }
            Some(parent) if own.contains(&parent.stain.source) || (may_be_written && self.is_blank(&own)) => {
                Some(self.spread(flow, operand, &parent, witness))
            }
            None if flow.kind == Bad::Nan && is_left_over && may_be_written && !self.is_awake(&own) => {
                let is_repeat = self.table.has_finding_at(flow.launch.site, flow.kind);
                let is_likely = reading.is_likely_rewritten || reading.role == Role::Written;
                let is_known = own.iter().any(|source| matches!(source, Source::Chain(_)));
                (is_repeat || (is_likely && !is_known)).then(|| self.begin(flow, operand, infinities, witness))
            }
            // It has replaced some of a chain's values, and we cannot tell whether it has the others too.
            None if reading.is_likely_rewritten => {
                let own = flow.of(operand).find(|carrier| self.is_awake(&[carrier.stain.source]))?.clone();
                Some(self.spread(flow, operand, &own, witness))
            }
            _ => None,
        }
    }

    fn is_awake(&self, sources: &[Source]) -> bool {
        let is_awake = |id| self.table.get(id).is_some_and(|followed| !followed.is_dormant);
        sources.iter().any(|source| matches!(*source, Source::Chain(id) if is_awake(id)))
    }

    /// Whether none of them are values that the program uses.
    fn is_blank(&self, sources: &[Source]) -> bool {
        !sources.contains(&Source::Data) && !self.is_awake(sources)
    }

    /// The input whose chain most likely led to the bad values of an output.
    fn parent(&self, flow: &Flow, output: usize) -> Option<Carrier> {
        let ranked = flow.inputs().filter_map(|carrier| {
            let (id, role) = (carrier.chain()?, flow.role(carrier.operand));
            let followed = self.table.get(id)?;
            // What may only be lying in the memory must not hide a birth.
            let is_quiet = followed.is_dormant || followed.chain.is_ignored;
            let birth = &followed.chain.birth;
            let is_deliberate = if flow.kind == Bad::Inf { is_like_mask(birth) } else { birth.is_deliberate };
            let is_harmless = followed.harmless_at.contains(&flow.launch.site);
            let is_own = carrier.operand == output && role == Role::Unknown;
            let may_be_unread = is_own || (role == Role::Unknown && followed.is_dormant);
            (!(is_quiet && may_be_unread)).then_some(((is_quiet, is_deliberate, is_harmless, is_own, id), carrier))
        });
        ranked.min_by_key(|(rank, _)| *rank).map(|(_, carrier)| carrier.clone())
    }

    fn spread(&mut self, flow: &mut Flow, operand: usize, parent: &Carrier, witness: &impl Witness<Note>) -> ChainId {
        let id = parent.chain().expect("a parent has a chain");
        let (fresh, reading) = (flow.fresh(operand), &flow.launch.readings[operand]);
        if self.table.get_mut(id).is_some_and(|followed| std::mem::take(&mut followed.is_dormant)) {
            self.report(id);
        }
        if fresh > 0 || parent.operand != operand || reading.role != Role::Unknown {
            self.table.touch(id);
        }
        if flow.extended.replace(id) == Some(id) {
            return id;
        }
        let mut link = witness.link(operand, flow.kind);
        link.copied_by = parent.stain.copied_by.map(String::from);
        let may_be_anew = !flow.is_input(operand) || (reading.role == Role::Unknown && flow.float_operands() > 1);
        link.is_doubtful = fresh == 0 && parent.operand == operand && may_be_anew;
        link.count = flow.tally(operand).after;
        link.collective = flow.collective;
        self.table.extend(id, link);
        for other in flow.inputs().filter_map(Carrier::chain) {
            let is_mixed_in = |sites: &[u64]| other != id && !sites.contains(&flow.launch.site);
            if let Some(followed) = self.table.get_mut(other).filter(|it| is_mixed_in(&it.harmless_at)) {
                followed.joined = Some(id);
            }
        }
        id
    }

    fn begin(
        &mut self,
        flow: &mut Flow,
        operand: usize,
        infinities: &[Carrier],
        witness: &mut impl Witness<Note>,
    ) -> ChainId {
        if let Some(id) = flow.born {
            return id;
        }
        let launch = flow.launch;
        let mut birth = birth(flow, operand, witness);
        let note = witness.examine(operand, &mut birth);
        let is_dormant = launch.purpose == Purpose::Filling
            || (birth.link.is_doubtful && !self.table.has_finding_at(launch.site, flow.kind));
        let mut chain = Chain { is_ignored: witness.is_ignored(&birth), birth, ..Chain::default() };
        let cause = (flow.kind == Bad::Nan && chain.birth.origin != Origin::Inherited)
            .then(|| self.find_cause(&mut chain, infinities, witness))
            .flatten();
        // A scaler answers for all that is made of the infinities which it is to handle.
        let of_inputs =
            infinities.iter().filter_map(|it| self.table.get(it.chain()?)).filter(|it| !it.chain.birth.is_deliberate);
        let open = of_inputs.map(|followed| followed.scaled).find(|scaled| scaled.is_open() && flow.kind == Bad::Nan);
        let of_cause = cause.and_then(|id| self.table.get(id)).filter(|it| !it.chain.birth.is_deliberate);
        let scaled = match (of_cause, open) {
            (Some(cause), _) if !cause.scaled.is_open() => Scaled::No,
            (_, Some(open)) => open,
            _ if launch.phase == Some(Phase::Backward) && flow.kind != Bad::Range => Scaled::Awaiting,
            _ => Scaled::No,
        };
        let id = self.table.insert(chain, note, launch.site);
        if let Some(followed) = self.table.get_mut(id) {
            (followed.scaled, followed.is_dormant) = (scaled, is_dormant);
        }
        if scaled.is_open() {
            self.scaler.watch(id, launch.step);
        }
        if let Some(cause) = cause.and_then(|cause| self.table.get_mut(cause)) {
            cause.joined = Some(id);
        }
        if !is_dormant {
            self.report(id);
        }
        *flow.born.insert(id)
    }

    fn report(&mut self, id: ChainId) {
        let Some(followed) = self.table.get(id) else { return };
        let is_pending = followed.scaled.is_open() && self.scaler.is_likely;
        if self.reported[followed.chain.birth.link.kind as usize]
            && let Some((finding, is_first)) = self.table.report(id)
        {
            self.news.push(News::Born { chain: id, finding, is_first, is_pending });
        }
    }
}
