//! Tells the bad values that a launch made from those that it passed on.

use super::reading::{Blame, Judged, News, Past, Purpose, Reading, Sight, Tally, Witness};
use super::scaler::Scaled;
use super::stains::{Source, Stain};
use super::{ChainId, Chains};
use gputap_format::chains::{Bad, Birth, Chain, Held, Link, Origin, Reason};
use gputap_format::index::{Phase, Role};

/// How many sites a chain remembers as harmless.
const MOST_HARMLESS: usize = 16;

/// Stands for the operand of a hidden input.
const HIDDEN: usize = usize::MAX;

/// Bad values that an operand held when the launch began.
#[derive(Clone)]
struct Carrier {
    operand: usize,
    stain: Stain,
}

/// One kind of bad value around one launch.
struct Flow<'a> {
    kind: Bad,
    launch: &'a Judged<'a>,
    /// Its number among the collectives, if it is one.
    collective: Option<u64>,
    carriers: Vec<Carrier>,
    /// The chain that this launch has begun, and the one that it has been entered in.
    born: Option<ChainId>,
    extended: Option<ChainId>,
}

impl Carrier {
    fn chain(&self) -> Option<ChainId> {
        if let Source::Chain(id) = self.stain.source { Some(id) } else { None }
    }
}

impl Flow<'_> {
    fn tally(&self, operand: usize) -> Tally {
        self.launch.readings[operand].tallies[self.kind as usize]
    }

    fn of(&self, operand: usize) -> impl Iterator<Item = &Carrier> {
        self.carriers.iter().filter(move |carrier| carrier.operand == operand)
    }

    fn role(&self, operand: usize) -> Role {
        self.launch.readings.get(operand).map_or(Role::Read, |reading| reading.role)
    }

    /// How many the operand held.
    fn held(&self, operand: usize) -> u64 {
        self.of(operand).map(|carrier| carrier.stain.count).sum()
    }

    fn fresh(&self, operand: usize) -> u64 {
        let (reading, tally) = (&self.launch.readings[operand], self.tally(operand));
        match reading.sight {
            Sight::Unseen => 0,
            Sight::Compared => tally.fresh,
            Sight::After if reading.role == Role::Written => tally.after,
            // Work in place leaves a NaN where it is.
            Sight::After => tally.after.saturating_sub(self.held(operand)),
        }
    }

    /// Whether the launch is likely to have read what the operand held. Few kernels declare their outputs, but arithmetic in
    /// place gets rid of no NaN.
    fn is_input(&self, operand: usize) -> bool {
        let (readings, tally) = (self.launch.readings, || self.tally(operand));
        match self.role(operand) {
            Role::Read | Role::Both => true,
            Role::Written => false,
            Role::Unknown if self.kind != Bad::Nan || readings[operand].sight == Sight::Unseen => true,
            Role::Unknown if tally().after == 0 => false,
            // A sort moves them.
            Role::Unknown => {
                !readings[operand].has_lost_nans || (tally().after >= self.held(operand) && self.float_operands() == 1)
            }
        }
    }

    /// Whether infinities were only lying in a buffer that the launch has overwritten. Work in place leaves each where it is,
    /// or makes a NaN of it there.
    fn has_overwritten(&self, carrier: &Carrier) -> bool {
        let Some(reading) = self.launch.readings.get(carrier.operand) else { return false };
        let [nans, infinities, _] = reading.tallies;
        let may_cover_it = |tally: &Tally| {
            let (first, stain) = (reading.access.bytes.start + tally.first, &carrier.stain.bytes);
            first < stain.end && (first >= stain.start || tally.fresh > 1)
        };
        let remade: u64 = [nans, infinities].into_iter().filter(may_cover_it).map(|it| it.fresh).sum();
        let left = infinities.after.saturating_sub(infinities.fresh) + remade;
        let has_changed = nans.fresh + infinities.fresh > 0 || infinities.after == 0;
        let may_be_output = reading.role == Role::Unknown && reading.sight == Sight::Compared && has_changed;
        self.kind == Bad::Inf && may_be_output && self.float_operands() > 1 && left < carrier.stain.count
    }

    /// The bad values that the launch is likely to have read.
    fn inputs(&self) -> impl Iterator<Item = &Carrier> {
        self.carriers.iter().filter(|carrier| self.is_input(carrier.operand) && !self.has_overwritten(carrier))
    }

    fn float_operands(&self) -> usize {
        self.launch.readings.iter().filter(|it| it.access.number.is_none_or(|number| number.is_float())).count()
    }
}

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
            let mut flow =
                Flow { kind, launch, collective, carriers: self.carriers(kind, launch), born: None, extended: None };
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
                let (bytes, number, source) = (access.bytes.clone(), access.number, self.source(kind, reading));
                let stain = Stain { bytes, source, number, count: tally.before, others: 0, copied_by: None };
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
        let count = reading.tallies[kind as usize].before;
        let chain = match reading.past {
            Past::New => return Source::Leftover,
            Past::Host => self.on_host[kind as usize].filter(|sent| sent.1 == count).map(|sent| sent.0),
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
                Some(id) => written.push((access.memory, stain_of(flow, operand, id))),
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

    /// For an operand whose bad values are none of this launch's work.
    fn keep_stains(&mut self, flow: &Flow, operand: usize) {
        let (access, after) = (&flow.launch.readings[operand].access, flow.tally(operand).after);
        let carriers: Vec<_> = flow.of(operand).collect();
        for Carrier { stain, .. } in &carriers {
            let is_all_seen = access.bytes.start <= stain.bytes.start && stain.bytes.end <= access.bytes.end;
            let mut stain = stain.clone();
            if is_all_seen && carriers.len() == 1 {
                stain.count = after;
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
            return Some(match parent {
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
                is_output.then(|| self.spread(flow, operand, &parent, witness))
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
            let is_deliberate = followed.chain.birth.is_deliberate;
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
        link.is_doubtful = fresh == 0 && parent.operand == operand && !flow.is_input(operand);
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

    /// The infinities that a NaN came from. Masks are everywhere, so those count only on proof.
    fn find_cause(&self, chain: &mut Chain, infinities: &[Carrier], witness: &impl Witness<Note>) -> Option<ChainId> {
        let ranked = infinities.iter().filter_map(|carrier| {
            let id = carrier.chain()?;
            let birth = &self.table.get(id)?.chain.birth;
            let is_overflow =
                birth.why.reason == Some(Reason::Overflow) || birth.link.labels.place.phase == Some(Phase::Backward);
            let is_like_mask = birth.is_deliberate || (birth.why.is_negative && !is_overflow);
            let rank = match witness.blame(carrier.operand) {
                Blame::Proven => 0,
                Blame::Open if chain.birth.why.reason.is_some_and(Reason::needs_no_infinity) => return None,
                Blame::Open if !is_like_mask => 1,
                Blame::Open => 2,
                Blame::Cleared => return None,
            };
            Some(((rank, is_like_mask, id), birth))
        });
        let ((rank, _, id), birth) = ranked.min_by_key(|(rank, _)| *rank)?;
        if rank == 2 {
            chain.bystander = Some(birth.link.clone());
            return None;
        }
        chain.cause = Some(birth.clone());
        Some(id)
    }
}

fn birth<Note>(flow: &Flow, operand: usize, witness: &impl Witness<Note>) -> Birth {
    let (mut link, fresh, purpose) = (witness.link(operand, flow.kind), flow.fresh(operand), flow.launch.purpose);
    (link.count, link.is_doubtful) = (if fresh > 0 { fresh } else { flow.tally(operand).after }, fresh == 0);
    let mut held = Vec::new();
    for carrier in flow.inputs().filter(|it| it.operand != HIDDEN) {
        let (is_own, is_left_over) = (carrier.operand == operand, carrier.stain.source != Source::Data);
        let is_declared = flow.role(carrier.operand) != Role::Unknown;
        if !is_left_over || (is_declared && !is_own) {
            let is_own = is_own && !is_declared;
            held.push(Held { is_own, is_left_over, ..witness.held(carrier.operand, carrier.stain.count) });
        }
    }
    link.collective = flow.collective;
    let origin = match () {
        () if link.collective.is_some() || held.iter().any(|it| !it.is_own && !it.is_left_over) => Origin::Inherited,
        () if link.is_doubtful => Origin::Unknown,
        () => Origin::Born,
    };
    let is_deliberate = matches!(purpose, Purpose::Filling | Purpose::Masking);
    Birth { link, origin, is_deliberate, held, ..Birth::default() }
}

/// The operand's bytes, and the stain that replaces what is known of them.
fn stain_of(flow: &Flow, operand: usize, id: ChainId) -> (std::ops::Range<u64>, Stain) {
    let (reading, tally) = (&flow.launch.readings[operand], flow.tally(operand));
    let (whole, number) = (reading.access.bytes.clone(), reading.access.number);
    let mut bytes = whole.clone();
    if tally.fresh == tally.after {
        bytes.start = (whole.start + tally.first).min(whole.end.saturating_sub(1)).max(whole.start);
        if let Some(number) = number.filter(|_| tally.after == 1) {
            bytes.end = whole.end.min(bytes.start + number.size() as u64);
        }
    } else if let [only] = &flow.of(operand).collect::<Vec<_>>()[..]
        && flow.fresh(operand) == 0
    {
        bytes = only.stain.bytes.start.max(whole.start)..only.stain.bytes.end.min(whole.end);
    }
    let foreign =
        |carrier: &Carrier| if carrier.chain().is_some() { carrier.stain.others } else { carrier.stain.count };
    let others = flow.of(operand).map(foreign).sum::<u64>().min(tally.after - flow.fresh(operand).min(tally.after));
    let others = if others == tally.after { 0 } else { others };
    (whole, Stain { bytes, source: Source::Chain(id), number, count: tally.after, others, copied_by: None })
}
