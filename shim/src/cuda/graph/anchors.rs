//! Remembers which memory a graph's pointers led to, and reports a launch of the graph after that has been freed.

use super::node::{self, Work};
use crate::call::Call;
use crate::cuda::invocation::Invocation;
use crate::cuda::order::stale::{Anchor, Death};
use crate::findings;
use crate::frameworks::tensor::Meaning;
use crate::frameworks::{self, Known, Pointee, torch};
use crate::labels::{Position, scope};
use crate::launch;
use crate::order::Parameter;
use crate::origin::Origin;
use crate::track::allocations::{self, Space};
use gputap_format::index::Finding;
use gputap_format::journal::Name;

/// One pointer of one node.
pub struct Anchored {
    /// The node's position among the graph's work.
    work: usize,
    /// `None` for a copy or a fill.
    parameter: Option<Parameter>,
    address: u64,
    anchor: Anchor,
    /// Its node may not run, or it stands in a struct and nothing says that it is a pointer.
    is_guess: bool,
}

pub fn all_of(works: &[&Work]) -> Vec<Anchored> {
    let mut all = Vec::new();
    for (at, work) in works.iter().enumerate() {
        let plain = |address| {
            let anchor = anchor(address, torch::block_at(address))?;
            Some(Anchored { work: at, parameter: None, address, anchor, is_guess: false })
        };
        match work {
            Work::Kernel { invocation, known, .. } => {
                all.extend(known.pointees.iter().filter_map(|pointee| of_kernel(at, invocation, known, pointee)));
            }
            Work::Copy(copy) => all.extend(copy.transfer().spans().into_iter().filter_map(|span| plain(span.0))),
            Work::Fill(fill) => all.extend(plain(fill.address)),
            // Its bodies come right before it.
            Work::Conditional { bodies, .. } => {
                let mut inner = Vec::new();
                bodies.iter().for_each(|body| node::flatten(body, &mut inner));
                all.iter_mut().rev().take_while(|it| it.work >= at - inner.len()).for_each(|it| it.is_guess = true);
            }
            _ => {}
        }
    }
    let own = works.iter().filter_map(|work| match **work {
        Work::Allocate { address, bytes, .. } => Some(address..address + bytes),
        _ => None,
    });
    let own: Vec<_> = own.collect();
    all.retain(|anchored| !own.iter().any(|range| range.contains(&anchored.address)));
    all
}

fn anchor(address: u64, block: Option<std::sync::Arc<torch::Block>>) -> Option<Anchor> {
    match block {
        Some(block) => block.enter_graph().then_some(Anchor::Tensor(block)),
        None => allocations::at(address).filter(|found| found.space != Space::Borrowed).map(Anchor::Allocation),
    }
}

fn of_kernel(work: usize, invocation: &Invocation, known: &Known, pointee: &Pointee) -> Option<Anchored> {
    let Pointee { pointer, block, meaning } = pointee;
    let declared = invocation.function.params.as_ref()?.get(pointer.arg as usize)?.declared.as_ref();
    let is_guess = match meaning {
        Meaning::Tensor { .. } => false,
        Meaning::Scratch => return None,
        Meaning::Unknown if known.operator_call.is_some() => return None,
        Meaning::Unknown if pointer.is_whole => false,
        // Libraries leave stale pointers in their structs.
        Meaning::Unknown => declared.filter(|it| !it.text.contains(['<', ':'])).map(|_| true)?,
    };
    let name = known.parameters().get(pointer.arg as usize).map(|parameter| parameter.name.clone());
    let parameter =
        Some(Parameter { index: pointer.arg, offset: (!pointer.is_whole).then_some(pointer.offset as u32), name });
    Some(Anchored { work, parameter, address: pointer.value, anchor: anchor(pointer.value, block.clone())?, is_guess })
}

/// Right before the graph is launched, since it may fault.
pub fn check(call: &Call, graph: Name, works: &[&Work], all: &[Anchored]) {
    let mut is_managed = None;
    for anchored in all {
        let Some(mut death) = anchored.anchor.death(anchored.address) else { continue };
        if matches!(anchored.anchor, Anchor::Tensor(_))
            && *is_managed.get_or_insert_with(frameworks::is_compilers_replay)
        {
            continue;
        }
        death.doubt = death.doubt.or(anchored.is_guess.then_some("the kernel may never follow that pointer"));
        anchored.report(call, graph, works, death);
    }
}

impl Anchored {
    fn report(&self, call: &Call, graph: Name, works: &[&Work], death: Death) {
        let key = format!("stale {graph} {}", self.anchor.key());
        if findings::repeats(&key, death.doubt.is_none()) {
            return;
        }
        let mut finding = Finding { function: Some(call.row().name.into()), ..Finding::default() };
        let subject = match (works[self.work], &self.parameter) {
            (Work::Kernel { invocation, known, .. }, Some(parameter)) => {
                let earlier = works[..self.work].iter().filter(|work| matches!(work, Work::Kernel { .. })).count();
                let (kernel, number) = (invocation.function.kernel, launch::next_number() + earlier as u64);
                let position = Position::now(known.place);
                if !scope::includes(number, kernel, position) {
                    return;
                }
                Origin::of_launch(call, &known.stacks, position).describe(&mut finding);
                (finding.launch, finding.kernel) = (Some(number), Some(kernel.name.clone()));
                (finding.arg, finding.arg_offset) = (Some(parameter.index), parameter.offset);
                match known.operator_call {
                    Some(_) => position.title(number, kernel),
                    None => format!("{parameter} of {}", position.title(number, kernel)),
                }
            }
            _ => {
                Origin::of(call).describe(&mut finding);
                "a copy or fill".into()
            }
        };
        finding.reasons.push(format!(
            "{graph} keeps the addresses that it was made with; it is launched at {}",
            Origin::of(call).place()
        ));
        let remedy = "keep that memory for as long as the graph and copy new values into it, or make the graph again";
        death.report(key, &format!("in {graph}, {subject}"), remedy, finding);
    }
}
