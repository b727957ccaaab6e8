//! A command as a finding names it, with the memory that it uses.

use crate::origin::Origin;
use crate::system::{key_of, now_ns};
use crate::track::names;
use gputap_format::index::{Finding, FindingKind, Kernel};
use gputap_format::journal::Name;
use gputap_ledger::Memory;
use gputap_ledger::order::{Deed, Extent};
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

/// Some bytes that a command can reach.
#[derive(Clone)]
pub struct Operand {
    pub memory: Memory,
    pub bytes: Range<u64>,
    pub extent: Extent,
    pub deed: Deed,
    pub purpose: Purpose,
    /// The object that the program knows them by, and where that starts, as `bytes` counts.
    pub name: Name,
    pub start: u64,
    pub parameter: Option<Parameter>,
    /// The framework's name for them, and the part of that: `grad`.
    pub tensor: Option<(Arc<str>, Option<Arc<str>>)>,
    /// Which of a pool's blocks they are.
    pub block: Option<u64>,
    /// Our own kernel may hash them.
    pub can_be_hashed: bool,
    /// The kernel may not follow the pointer at all, so only a write that was seen shows that it does.
    pub may_be_skipped: bool,
}

#[derive(Clone)]
pub struct Parameter {
    pub index: u32,
    /// Where the pointer stands in a struct that is passed by value.
    pub offset: Option<u32>,
    pub name: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Use,
    Allocate,
    Free,
    /// The memory was made read-only for kernels.
    ReadOnly,
    /// The kernel declares it `const`.
    Constant,
    /// It is the program's own memory, which has no name. The operand has that of the copy's other side.
    HostSide,
    /// It is not the command's. We only want to know whether anything else writes it meanwhile.
    Neighbour,
}

/// The terms in which a missing wait is to be added.
#[derive(Clone, Copy, PartialEq)]
pub enum Remedy {
    OpenCl,
    Cuda,
}

/// Who enqueues a command.
pub struct Caller {
    pub function: &'static str,
    pub origin: Origin,
    pub queue: Name,
    pub remedy: Remedy,
    pub kernel: Option<&'static Kernel>,
    /// The graph that it is a node of.
    pub graph: Option<Name>,
    /// Equal for the launches of one call of a framework's own operator, which orders them as it needs.
    pub operator_call: Option<u64>,
    /// Whether its kernel uses atomics or volatile memory, if its code is known.
    pub may_signal: Option<bool>,
    /// It may write memory that is none of its operands.
    pub has_unseen_writes: bool,
}

pub struct Party {
    pub caller: Caller,
    pub operands: Vec<Operand>,
    pub(super) evidence: Vec<Evidence>,
    call_ns: u64,
    /// Another thread's command has met it in a pair, maybe before the driver has answered.
    pub(super) is_awaited: AtomicBool,
    /// Once the driver has answered: whether it took the command, and the number of a launch.
    pub(super) outcome: OnceLock<(bool, Option<u64>)>,
}

/// What a look before and after the launch has shown of one operand.
#[derive(Default)]
pub(super) struct Evidence {
    pub is_looked_at: AtomicBool,
    /// Another command may have made the change.
    pub is_spoiled: AtomicBool,
    /// `None` if the look failed.
    pub has_changed: OnceLock<Option<bool>>,
}

/// One operand of a party.
#[derive(Clone)]
pub struct Tag {
    pub party: Arc<Party>,
    pub operand: usize,
}

impl Operand {
    /// For a copy or a fill, which touches all of the bytes.
    pub fn new(memory: Memory, bytes: Range<u64>, deed: Deed, name: Name, start: u64) -> Self {
        let (extent, purpose) = (Extent::Whole, Purpose::Use);
        let (parameter, tensor, block, can_be_hashed, may_be_skipped) = Default::default();
        Self {
            memory,
            bytes,
            extent,
            deed,
            purpose,
            name,
            start,
            parameter,
            tensor,
            block,
            can_be_hashed,
            may_be_skipped,
        }
    }

    /// `mem3`, or `encoder.weight.grad (in mem3)`.
    pub fn title(&self) -> String {
        let memory = names::labelled(self.name);
        match (&self.tensor, self.block) {
            _ if self.purpose == Purpose::HostSide => "the host's memory".into(),
            (Some((name, Some(part))), _) => format!("{name}.{part} (in {memory})"),
            (Some((name, None)), _) => format!("{name} (in {memory})"),
            (None, Some(_)) => format!("a tensor in {memory}"),
            (None, None) => memory,
        }
    }
}

/// `argument 2 "out"`.
impl std::fmt::Display for Parameter {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "argument {}", self.index)?;
        self.offset.iter().try_for_each(|offset| write!(out, "+{offset}"))?;
        self.name.iter().try_for_each(|name| write!(out, " {name:?}"))
    }
}

impl Caller {
    /// For a command that is no launch.
    pub fn new(function: &'static str, origin: Origin, queue: Name, remedy: Remedy) -> Self {
        let (kernel, graph, operator_call, may_signal, has_unseen_writes) = Default::default();
        Self { function, origin, queue, remedy, kernel, graph, operator_call, may_signal, has_unseen_writes }
    }
}

impl Party {
    pub(super) fn new(caller: Caller, operands: Vec<Operand>) -> Self {
        let evidence = operands.iter().map(|_| Evidence::default()).collect();
        Self { caller, operands, evidence, call_ns: now_ns(), is_awaited: false.into(), outcome: OnceLock::new() }
    }

    pub fn launch(&self) -> Option<u64> {
        self.outcome.get()?.1
    }

    pub(super) fn is_refused(&self) -> bool {
        self.outcome.get().is_some_and(|(is_taken, _)| !is_taken)
    }

    /// `launch 3 (blur)`, with its labels, or the function.
    pub fn title(&self) -> String {
        let Caller { function, origin, kernel, graph, .. } = &self.caller;
        match (kernel.zip(self.launch()), graph) {
            (Some((kernel, number)), _) => origin.position.title(number, kernel),
            (None, Some(_)) => "a copy or fill".into(),
            (None, None) if origin.position.labels().has_terms() => {
                format!("{} ({function})", origin.position.labels())
            }
            (None, None) => (*function).into(),
        }
    }

    /// `launch 3`, or the function.
    pub(super) fn short_title(&self) -> String {
        self.launch().map_or_else(|| self.caller.function.into(), |number| format!("launch {number}"))
    }

    /// Equal for the commands that one line of the program makes. A framework's line stands for all of its kernels.
    pub fn site(&self) -> u64 {
        let Caller { function, origin, kernel, .. } = &self.caller;
        match origin.position.place.map(|entered| &entered.place).filter(|place| place.operator.is_some()) {
            Some(place) if place.source.is_some() => key_of((&place.source, place.phase)),
            _ => key_of((function, kernel.map(|kernel| kernel.id), origin.key())),
        }
    }

    /// A finding about this command.
    pub fn finding(&self, kind: FindingKind, is_proven: bool, message: String, reasons: Vec<String>) -> Finding {
        let Caller { function, origin, queue, kernel, .. } = &self.caller;
        let mut finding = Finding {
            kind,
            message,
            reasons,
            proven: Some(is_proven),
            function: Some((*function).into()),
            launch: self.launch(),
            kernel: kernel.map(|kernel| kernel.name.clone()),
            queue: Some(queue.to_string()),
            call_ns: Some(self.call_ns),
            ..Finding::default()
        };
        origin.describe(&mut finding);
        finding
    }

    /// Enters it as the second party.
    pub(super) fn add_to(&self, finding: &mut Finding) {
        let Caller { function, origin, queue, kernel, .. } = &self.caller;
        (finding.other_launch, finding.other_kernel) = (self.launch(), kernel.map(|kernel| kernel.name.clone()));
        finding.other_function = kernel.is_none().then(|| (*function).into());
        (finding.other_queue, finding.other_call_ns) = (Some(queue.to_string()), Some(self.call_ns));
        let source = origin.position.place.and_then(|entered| entered.place.source.clone());
        finding.other_site = Some(source.unwrap_or_else(|| origin.place()));
    }
}

impl Tag {
    pub fn operand(&self) -> &Operand {
        &self.party.operands[self.operand]
    }

    pub(super) fn evidence(&self) -> &Evidence {
        &self.party.evidence[self.operand]
    }

    /// Equal for one parameter of one kernel, or one side of a function's copies.
    pub(super) fn parameter_key(&self) -> u64 {
        let (caller, operand) = (&self.party.caller, self.operand());
        let parameter = operand.parameter.as_ref().map(|parameter| (parameter.index, parameter.offset));
        key_of((caller.kernel.map(|kernel| kernel.id), parameter, operand.purpose as u8, operand.deed as u8))
    }

    /// A finding about this operand.
    pub fn finding(&self, kind: FindingKind, is_proven: bool, message: String, reasons: Vec<String>) -> Finding {
        let Operand { parameter, name, tensor, .. } = self.operand();
        let tensor =
            tensor.as_ref().map(|(name, part)| part.as_ref().map_or(name.to_string(), |it| format!("{name}.{it}")));
        Finding {
            arg: parameter.as_ref().map(|parameter| parameter.index),
            arg_offset: parameter.as_ref().and_then(|parameter| parameter.offset),
            memory: Some(name.to_string()),
            tensor,
            ..self.party.finding(kind, is_proven, message, reasons)
        }
    }
}
