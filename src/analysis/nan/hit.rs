//! A chain's first bad value, with all that the run shows of its launch.

use super::dumped::Dumped;
use super::hunter::Hunter;
use super::view::View;
use crate::analysis::history::{Prior, Role, Step};
use crate::analysis::{Place, arguments};
use crate::data::{Element, Invalid, Shape, Value};
use crate::run::LaunchLabels;
use anyhow::Result;
use gputap_format::chains::{Bad, Birth, Chain, Held, Link, Operand, Origin, Reason};
use gputap_format::element::Number;
use gputap_format::index::{self, Api, LastWrite, When};
use gputap_ledger::Access;
use serde::Serialize;

#[derive(Default, Serialize)]
pub struct Hit {
    pub process: u32,
    pub rank: Option<u32>,
    pub launch: u64,
    pub kernel: String,
    #[serde(flatten)]
    pub labels: LaunchLabels,
    #[serde(flatten)]
    pub place: Place,
    pub element: Option<u64>,
    /// The element's, in a tensor.
    pub index: Option<Vec<u64>>,
    pub origin: Origin,
    pub reason: Option<Reason>,
    pub count: u64,
    pub elements: u64,
    /// `None` where the run has no dump of the whole buffer.
    #[serde(flatten)]
    pub seen: Option<Seen>,
    /// The buffers that held some beforehand.
    pub inherited_from: Vec<Carrier>,
    /// The buffers whose earlier contents are not known.
    pub unknown_before: Vec<Place>,
    pub inputs: Vec<Input>,
    pub scalars: Vec<(String, String)>,
    #[serde(skip)]
    pub scalar_lines: Vec<String>,
    pub spread: Vec<Link>,
}

/// The dump that holds it.
#[derive(Serialize)]
pub struct Seen {
    pub when: When,
    #[serde(flatten)]
    pub shape: Shape,
    pub x: Option<u64>,
    pub y: Option<u64>,
    /// In an array of structs, the field that holds it.
    pub field: Option<String>,
    #[serde(rename = "type")]
    pub element_type: String,
    pub guessed: bool,
    pub exact: bool,
    pub after_graph: bool,
    /// Nothing had written the buffer, no dump shows what it held, and the element is past the launch's last thread.
    pub may_be_unwritten: bool,
    pub value: Element,
}

#[derive(Serialize)]
pub struct Carrier {
    #[serde(flatten)]
    pub place: Place,
    pub count: u64,
    /// The first, where a dump shows it, and its index in a tensor.
    pub element: Option<u64>,
    pub index: Option<Vec<u64>>,
    /// They are not leftovers, which the kernel may never read.
    pub certain: bool,
    /// What last wrote it: a launch, or a call such as an upload.
    pub launch: Option<u64>,
    pub kernel: Option<String>,
    #[serde(flatten)]
    pub labels: LaunchLabels,
    pub function: Option<String>,
}

/// An input's value at the element that corresponds to the bad one.
#[derive(Serialize)]
pub struct Input {
    #[serde(flatten)]
    pub place: Place,
    pub when: When,
    pub value: Value,
}

impl Hunter<'_> {
    /// Adds to the birth what dumps show. With `is_checked`, the check's word on its origin stands.
    pub fn hit(&self, chain: &mut Chain, is_checked: bool) -> Result<Hit> {
        let birth = match &mut chain.cause {
            Some(cause) if self.options.inf => cause,
            _ => &mut chain.birth,
        };
        let (process, launch) = (self.process, birth.link.launch);
        let mut hit =
            Hit { inherited_from: birth.held.iter().map(|held| self.carrier(held)).collect(), ..Hit::default() };
        if let Some(step) = self.all_steps().advance_to(launch) {
            let info = &step.launch.info;
            (hit.scalars, hit.scalar_lines) = (arguments::scalars(info).collect(), arguments::scalar_lines(info));
            // The nameless scalars of a framework's kernel mean nothing to its user.
            if birth.link.labels.place.operator.is_some() && info.args.iter().all(|arg| arg.name.is_none()) {
                hit.scalar_lines.clear();
            }
            self.add_dumps(&step, birth, is_checked, &mut hit)?;
        }
        let Birth { link, origin, why, .. } = &*birth;
        Ok(Hit {
            process: process.number,
            rank: process.info.rank,
            launch,
            kernel: link.kernel.clone(),
            labels: (&link.labels).into(),
            place: (&link.operand).into(),
            element: link.element,
            index: link.index.clone(),
            origin: *origin,
            reason: why.reason,
            count: link.count,
            elements: link.elements,
            inputs: why.inputs.iter().filter_map(input).collect(),
            spread: chain.spread.clone(),
            ..hit
        })
    }

    fn carrier(&self, held: &Held) -> Carrier {
        let (launch, function) = match &held.last_write {
            LastWrite::Launch(number) => (Some(*number), None),
            LastWrite::Call(function) => (None, Some(function.clone())),
            LastWrite::Nothing | LastWrite::Unknown => (None, None),
        };
        let at = launch.and_then(|number| self.launches.binary_search_by_key(&number, |it| it.0).ok());
        Carrier {
            place: (&held.operand).into(),
            count: held.count,
            element: None,
            index: None,
            certain: !held.is_left_over && !held.is_own,
            launch,
            kernel: at.map(|at| self.process.kernel_name(self.launches[at].1).into()),
            labels: launch.map(|number| self.process.labels_at(number)).unwrap_or_default(),
            function,
        }
    }

    fn add_dumps(&self, step: &Step, birth: &mut Birth, is_checked: bool, hit: &mut Hit) -> Result<()> {
        let position = |key| step.uses.iter().position(|used| used.key() == key && used.latest.whole_elements == 0);
        let mut dumped = Dumped::new(self, step, vec![Access::ANYTHING; step.uses.len()])?;
        let what = if birth.link.kind == Bad::Nan { Invalid::Nan } else { Invalid::NanOrInf };
        for carrier in &mut hit.inherited_from {
            if let Some(view) =
                position((carrier.place.arg, carrier.place.arg_offset)).and_then(|at| dumped.earlier(at))
            {
                carrier.element = view.search(what.into(), None)?.first;
                carrier.index = carrier.element.and_then(|element| view.dump.index_of(element));
            }
        }
        let Some(guilty) = position((birth.link.operand.arg, birth.link.operand.arg_offset)) else { return Ok(()) };
        if birth.why.reason.is_none() && birth.why.inputs.is_empty() {
            dumped.explain(guilty, birth);
        }
        if let Some((view, element)) =
            dumped.view(guilty).zip(birth.link.element).filter(|(it, at)| *at < it.dump.elements())
        {
            let seen = self.seen(step, guilty, view, element, what)?;
            birth.link.field = birth.link.field.take().or(seen.field.clone());
            hit.seen = Some(Seen { may_be_unwritten: seen.may_be_unwritten && !is_checked, ..seen });
        }
        if is_checked {
            return Ok(());
        }
        let is_unknown = |&at: &usize| {
            let used = &step.uses[at];
            let has_floats = dumped.view(at).is_none_or(View::has_floats);
            let is_new = matches!(used.prior, Prior::Fresh) || used.latest.role == index::Role::Written;
            has_floats && !is_new && dumped.earlier(at).is_none()
        };
        let place = |at: usize| Place::in_launch(self.process, &step.launch.info, &step.uses[at].latest);
        hit.unknown_before = (0..step.uses.len()).filter(is_unknown).map(place).collect();
        let is_proven = birth.why.reason.is_some() && step.uses[guilty].role != Role::Read;
        if birth.origin == Origin::Born && (birth.is_after_graph || (!hit.unknown_before.is_empty() && !is_proven)) {
            birth.origin = Origin::Unknown;
        }
        Ok(())
    }

    fn seen(&self, step: &Step, guilty: usize, view: &View, element: u64, what: Invalid) -> Result<Seen> {
        let (used, info) = (&step.uses[guilty], &step.launch.info);
        let (buffer, (x, y)) = (used.dumped(), view.shape().position(element).unzip());
        let leftovers = used.has_leftovers().then(|| used.leftovers(self.process, &view.dump));
        let (field, value) = view.found_at(element, what, leftovers.as_ref())?;
        let block = if info.api == Api::Cuda { &info.local[..] } else { &[] };
        let threads = info.global.iter().chain(block).fold(1, |product, side| side.saturating_mul(product));
        Ok(Seen {
            when: buffer.when,
            shape: view.shape(),
            x,
            y,
            field,
            element_type: view.type_text(),
            guessed: view.dump.is_guess(),
            exact: !buffer.inexact,
            after_graph: buffer.after_graph,
            may_be_unwritten: matches!(used.prior, Prior::Fresh) && used.before.is_none() && element >= threads,
            value,
        })
    }
}

fn input((operand, text): &(Operand, String)) -> Option<Input> {
    let is_double = operand.element_type.is_some_and(|element| element.number == Number::F64);
    let value = if is_double { Value::Double(text.parse().ok()?) } else { Value::Single(text.parse().ok()?) };
    Some(Input { place: operand.into(), when: When::Before, value })
}
