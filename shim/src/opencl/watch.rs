//! A launch's place in an OpenCL queue, as the pipeline needs it.

use super::arguments::{Arguments, Operand};
use super::chain::{self, Chain};
use super::command::Command;
use super::driver::{self, Event, Owned};
use super::kernel::Kernel;
use super::launch::Geometry;
use super::look::Look;
use super::measure::Measure;
use super::order::{enter, kernels, proofs::Proof, setters};
use super::scan::{self, Scan};
use super::{bounds, capture, events, faults, probe, uninit};
use crate::call::Call;
use crate::labels::{Position, scope};
use crate::launch::{self, Plan, progress};
use crate::observe::claims::Claim;
use crate::observe::waits::{self, Patience, Point, Waits};
use crate::observe::worker::{self, Fence, Lane};
use crate::observe::{Argument, Source, scanned};
use crate::origin::{Origin, Stacks};
use crate::pipeline::{self, Ending, Wish};
use crate::session::settings;
use crate::system::now_ns;
use gputap_format::index::{self, Api, Buffer, LastWrite, Launch, When};
use gputap_ledger::Access;
use opencl_sys::{CL_COMPLETE, CL_MEM_USE_HOST_PTR};
use std::sync::{Arc, OnceLock};

pub struct Watched<'a> {
    pub command: &'a mut Command,
    pub kernel: Kernel,
    pub arguments: Arguments,
    pub geometry: Geometry,
    /// Our own commands go here.
    pub chain: Chain,
    /// 0 until the driver has taken it.
    pub number: u64,
    position: Position,
    stacks: Stacks,
    scan: Option<Scan>,
    measure: Option<Measure>,
    gate: Option<Gate>,
    ordered: Option<kernels::Launch>,
    proof: Option<Proof>,
}

impl<'a> Watched<'a> {
    pub fn new(
        command: &'a mut Command,
        kernel: Kernel,
        geometry: Geometry,
        arguments: Arguments,
        position: Position,
        stacks: Stacks,
    ) -> Self {
        let chain = Chain::new(command.queue.clone(), command.holds.clone(), command.waits.clone());
        Self {
            command,
            kernel,
            arguments,
            geometry,
            chain,
            number: 0,
            position,
            stacks,
            scan: None,
            measure: None,
            gate: None,
            ordered: None,
            proof: None,
        }
    }

    /// Enters the launch for the `order` and `usage` checks, if they are on.
    pub fn enter_in_order(&mut self, call: &Call) {
        if !crate::order::is_on() {
            return;
        }
        if !scope::includes(launch::next_number(), self.kernel.names, self.position) {
            setters::take_replaced(self.kernel.handle);
            return enter::pass_unseen(self.command);
        }
        let (origin, sizes) =
            (Origin::of_launch(call, &self.stacks, self.position), [&*self.geometry.global, &self.geometry.offset]);
        self.ordered = Some(kernels::begin(call, self.command, &self.kernel, &self.arguments, sizes, origin));
    }

    /// An operand as a finding names it.
    pub fn argument(&self, operand: usize, origin: &Origin) -> Argument {
        let operand = &self.arguments.operands[operand];
        Argument {
            is_after_graph: false,
            launch: self.number,
            kernel: self.kernel.names,
            origin: origin.clone(),
            index: operand.buffer.arg,
            offset: operand.buffer.arg_offset,
            name: operand.arg_name.clone(),
            memory: operand.region.memory.name,
            is_in_scope: scope::includes(self.number, self.kernel.names, self.position),
        }
    }

    fn describe(&self) -> Launch {
        let Geometry { offset, global, local } = self.geometry.clone();
        Launch {
            number: self.number,
            api: Api::OpenCl,
            kernel: self.kernel.names.id,
            queue: self.chain.queue.name.to_string(),
            time_ns: now_ns(),
            tag: self.position.tag(),
            global,
            local,
            global_offset: offset,
            args: self.arguments.args.clone(),
            ..Launch::default()
        }
    }
}

impl pipeline::Queue for Watched<'_> {
    type Look = Look;

    fn kernel(&self) -> &'static index::Kernel {
        self.kernel.names
    }

    fn position(&self) -> Position {
        self.position
    }

    fn stacks(&self) -> &Stacks {
        &self.stacks
    }

    fn lane(&self) -> Lane {
        self.chain.lane
    }

    fn operands(&self) -> impl Iterator<Item = &Buffer> {
        self.arguments.operands.iter().map(|operand| &operand.buffer)
    }

    fn followed(&self) -> Vec<Access> {
        self.arguments.operands.iter().map(scan::followed).collect()
    }

    fn buffer(&self, operand: usize, when: When) -> Buffer {
        Buffer { when, ..self.arguments.operands[operand].buffer.clone() }
    }

    fn unread(&self) -> Vec<Buffer> {
        self.arguments.unreadable.clone()
    }

    fn begin(&mut self, plan: Plan) -> Claim {
        // Compiling takes long, so it comes before other threads are made to wait.
        if plan.scan || plan.hash {
            probe::prepare(&self.command.queue);
        }
        let claim = Claim::take(self.command.queue.handle, self.arguments.accesses(), events::intent(false));
        for operand in self.arguments.operands.iter_mut().filter(|it| it.buffer.last_write != LastWrite::Unknown) {
            // Another thread may have written meanwhile. Behind a user event, commands that come later may run first.
            operand.buffer.last_write =
                if self.chain.is_held() { LastWrite::Unknown } else { operand.region.last_write() };
        }
        self.arguments.written().for_each(|region| self.command.will_write(region));
        self.chain.begin_after(self.command.added_waits());
        claim
    }

    fn secure_inputs(&mut self, is_wanted: bool) {
        if is_wanted && !self.chain.is_held() && !events::in_callback() && self.chain.queue.waits.is_clear(waits::FAULT)
        {
            self.gate = Gate::new(self.command);
        }
    }

    fn mark(&mut self, plan: Plan) {
        self.scan = plan.scan.then(|| Scan::before(&mut self.chain, &self.arguments.operands));
        self.measure = plan.values.then(|| Measure::before(&mut self.chain, &self.arguments.operands));
        self.proof =
            self.ordered.as_ref().and_then(|it| Proof::before(&it.entered, &mut self.chain, &self.arguments.operands));
        self.arguments.written().for_each(|region| region.memory.contents.touch());
        bounds::prepare(self);
        if let Some(last) = self.chain.last().filter(|_| !self.chain.queue.in_order) {
            self.command.wait_for(last.clone());
        }
        self.command.want_event();
    }

    fn accepted(&mut self, number: u64) {
        self.number = number;
        self.ordered.iter().for_each(|it| it.accepted(number, &self.kernel, &self.arguments, self.chain.queue.device));
        self.arguments.written().for_each(|region| region.memory.contents.touch());
        self.scan.iter().for_each(|scan| scan.remember(&self.arguments.operands));
        if self.measure.is_some() {
            Measure::remember(&self.arguments.operands);
        }
    }

    fn record(&mut self, plan: Plan, _: &str) {
        let capture = plan.capture.then(|| capture::describe(&self.kernel, &self.arguments, self.chain.queue.device));
        launch::record(Launch { capture, code: super::fingerprint::id(self.kernel.program), ..self.describe() });
    }

    fn inputs_published(&mut self) {
        if let Some(gate) = self.gate.take() {
            gate.open_after(self.chain.lane);
        }
        let Some(event) = &self.command.event else { return };
        self.chain.pass(event);
        // The kernel may then wait for the host.
        if self.arguments.may_signal_host() {
            let patience = Patience::with(self.kernel.names, waits::SIGNALLED);
            self.chain.queue.waits.expect_obstacle(self.chain.lane, chain::point(event.clone()), patience);
        }
    }

    fn check_memory(&mut self, origin: &Origin) {
        uninit::check_arguments(self, origin);
        bounds::check(self, origin);
    }

    /// Makes later writes wait for our commands.
    fn finish(&mut self) {
        self.proof.take().into_iter().for_each(|proof| proof.after(&mut self.chain));
        if let Some(last) = self.chain.last() {
            for operand in &self.arguments.operands {
                operand.region.memory.contents.read_until(last, &self.command.queue, &self.command.holds);
            }
            let is_on_host = |operand: &Operand| operand.region.memory.flags & CL_MEM_USE_HOST_PTR != 0;
            (self.command.tail, self.command.tail_reads_host) =
                (last.downgrade(), self.arguments.operands.iter().any(is_on_host));
        }
    }

    fn look(&mut self, wish: Wish) -> Look {
        let measure = self.measure.take_if(|_| wish.scan);
        let code = measure.as_ref().map_or(0, |_| super::fingerprint::id(self.kernel.program));
        let scan = self.scan.take_if(|_| wish.scan).map(|scan| (scan, Launch { code, ..self.describe() }));
        let triggers = scanned::triggers(self.kernel.names, self.position);
        let mut look = Look::new(&mut self.chain, self.arguments.operands.clone(), wish, scan, measure, triggers);
        look.provision = (wish.scan && settings().keeps_evidence())
            .then(|| capture::Provision::new(&self.kernel, &self.arguments, self.chain.queue.device));
        look
    }

    fn arrives(&mut self, _: &Look, patience: Patience) -> bool {
        self.chain.completes(patience)
    }

    fn fence(&mut self, _: &Look) -> Option<Fence> {
        Some(self.chain.fence())
    }

    fn source(&mut self, operand: usize) -> impl Source {
        self.arguments.operands[operand].reader(&mut self.chain)
    }

    fn end(&self) -> Option<(Point, &Waits)> {
        let event = self.command.event.clone().filter(|_| !self.chain.is_held() && !events::in_callback())?;
        // SAFETY: the queue has just taken the launch.
        unsafe { driver::clFlush(self.chain.queue.handle) };
        Some((chain::point(event), &self.chain.queue.waits))
    }

    fn note_finished(&self) -> impl FnOnce() + Send + 'static {
        let (queue, number) = (&self.chain.queue, self.number);
        let (name, first) = (queue.name, if queue.in_order { 1 } else { number });
        move || progress::finished(name, first..=number)
    }

    fn ending(&self) -> Ending {
        faults::ending(self)
    }
}

/// A user event of ours that keeps the launch from starting until its inputs are on disk. On a CPU a kernel's fault ends
/// the process, and on a GPU it ends the context.
struct Gate(Owned);

impl Gate {
    fn new(command: &mut Command) -> Option<Self> {
        // SAFETY: the context is that of a live queue.
        let create = |code| unsafe { driver::clCreateUserEvent(command.queue.context, code) };
        let event = Owned::create("clCreateUserEvent", driver::clReleaseEvent, create).ok()?;
        // SAFETY: the driver has just made it.
        command.wait_for(unsafe { Event::retain(event.handle) });
        Some(Self(event))
    }

    fn open_after(self, lane: Lane) {
        let written = Arc::new(OnceLock::new());
        let signal = written.clone();
        worker::after(lane, None, move |_| _ = signal.set(()));
        worker::wait_until(|| written.get().is_some());
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        // SAFETY: the event is ours, and is set only here.
        unsafe { driver::clSetUserEventStatus(self.0.handle, CL_COMPLETE) };
    }
}
