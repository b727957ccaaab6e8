//! What one launch's readings say of one kind of bad value.

use super::ChainId;
use super::reading::{Judged, Purpose, Reading, Sight, Tally, Witness};
use super::stains::{Source, Stain};
use gputap_format::chains::{Bad, Birth, Held, Origin};
use gputap_format::index::Role;

/// Stands for the operand of a hidden input.
pub const HIDDEN: usize = usize::MAX;

/// Bad values that an operand held when the launch began.
#[derive(Clone)]
pub struct Carrier {
    pub operand: usize,
    pub stain: Stain,
}

/// One kind of bad value around one launch.
pub struct Flow<'a> {
    pub kind: Bad,
    pub launch: &'a Judged<'a>,
    /// Its number among the collectives, if it is one.
    pub collective: Option<u64>,
    pub carriers: Vec<Carrier>,
    /// The chain that this launch has begun, and the one that it has been entered in.
    pub born: Option<ChainId>,
    /// The outputs whose NaNs are proven to be none of the inputs'.
    pub own_work: Vec<usize>,
    pub extended: Option<ChainId>,
}

impl Carrier {
    pub fn chain(&self) -> Option<ChainId> {
        self.stain.chain()
    }
}

impl Flow<'_> {
    pub fn tally(&self, operand: usize) -> Tally {
        self.launch.readings[operand].tallies[self.kind as usize]
    }

    pub fn of(&self, operand: usize) -> impl Iterator<Item = &Carrier> {
        self.carriers.iter().filter(move |carrier| carrier.operand == operand)
    }

    pub fn role(&self, operand: usize) -> Role {
        self.launch.readings.get(operand).map_or(Role::Read, |reading| reading.role)
    }

    /// How many the operand held.
    pub fn held(&self, operand: usize) -> u64 {
        self.of(operand).map(|carrier| carrier.stain.count).sum()
    }

    pub fn fresh(&self, operand: usize) -> u64 {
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
    pub fn is_input(&self, operand: usize) -> bool {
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
    pub fn inputs(&self) -> impl Iterator<Item = &Carrier> {
        self.carriers.iter().filter(|carrier| self.is_input(carrier.operand) && !self.has_overwritten(carrier))
    }

    /// Whether the launch can write nothing else.
    pub fn is_only_output(&self, operand: usize) -> bool {
        let is_read = |(at, reading): (usize, &Reading)| at == operand || reading.role == Role::Read;
        self.launch.readings.iter().enumerate().all(is_read)
    }

    pub fn float_operands(&self) -> usize {
        self.launch.readings.iter().filter(|it| it.access.number.is_none_or(|number| number.is_float())).count()
    }
}

pub fn birth<Note>(flow: &Flow, operand: usize, witness: &impl Witness<Note>) -> Birth {
    let (mut link, fresh, purpose) = (witness.link(operand, flow.kind), flow.fresh(operand), flow.launch.purpose);
    (link.count, link.is_doubtful) = (if fresh > 0 { fresh } else { flow.tally(operand).after }, fresh == 0);
    let mut held = Vec::new();
    for carrier in flow.inputs().filter(|it| it.operand != HIDDEN && !flow.own_work.contains(&operand)) {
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
pub fn stain_of(flow: &Flow, operand: usize, id: ChainId) -> (std::ops::Range<u64>, Stain) {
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
    (whole, Stain { others, ..Stain::new(bytes, Source::Chain(id), number, tally.after) })
}
