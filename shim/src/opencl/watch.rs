//! What is done with a launch's memory before and after it.

use super::arguments::{Arguments, Operand};
use super::chain::Chain;
use super::command::Command;
use super::driver::{self, Event, Owned, ask};
use super::events;
use super::kernel::Kernel;
use super::launch::Geometry;
use super::read::Reader;
use crate::call::Call;
use crate::launch::{self, Plan};
use crate::observe::{Snapshot, worker};
use crate::session::settings;
use crate::system::now_ns;
use gputap_format::index::{Api, Buffer, Capture, LastWrite, Launch, When};
use opencl_sys::{CL_COMPLETE, CL_DEVICE_NAME};
use std::sync::{Arc, OnceLock};

pub struct Watch {
    pub kernel: Kernel,
    pub arguments: Arguments,
    /// Further commands of ours go here.
    pub chain: Chain,
    geometry: Geometry,
    inputs: Option<Vec<Snapshot>>,
    gate: Option<Gate>,
}

impl Watch {
    pub fn before(
        _call: &Call,
        command: &mut Command,
        kernel: Kernel,
        geometry: Geometry,
        mut arguments: Arguments,
    ) -> Self {
        let plan = Plan::next(kernel.names);
        for region in arguments.written() {
            region.memory.contents.touch();
            command.will_write(region);
        }
        if command.holds.is_held() {
            // Commands that are enqueued later may run first.
            arguments.operands.iter_mut().for_each(|operand| operand.buffer.last_write = LastWrite::Unknown);
        }
        let mut watch = Self { kernel, arguments, chain: Chain::before(command), geometry, inputs: None, gate: None };
        if plan.dump_before {
            watch.inputs = Some(watch.dump(When::Before));
            if (plan.capture || settings().sync) && !watch.chain.is_held() && !events::in_callback() {
                watch.gate = Gate::new(command);
            }
        }
        if let Some(last) = watch.chain.last().filter(|_| !command.queue.in_order) {
            command.wait_for(last.clone());
        }
        if !plan.is_idle() {
            command.want_event();
        }
        watch
    }

    pub fn after(&mut self, number: u64, command: &mut Command) {
        let (names, held) = (self.kernel.names, self.chain.is_held());
        for region in self.arguments.written() {
            region.memory.contents.written(region.range(), LastWrite::Launch(number), held);
        }
        let plan = Plan::of(names, number);
        if plan.is_recorded() {
            launch::record(self.describe(number, plan));
        }
        let inputs = self.inputs.take();
        if plan.dump_before {
            let inputs = inputs.unwrap_or_else(|| self.skip(When::Before));
            inputs.into_iter().for_each(|snapshot| snapshot.publish(number, names));
        }
        if let Some(gate) = self.gate.take() {
            gate.open_after(self.chain.lane);
        }
        command.event.iter().for_each(|event| self.chain.pass(event));
        let outputs = match (plan.dump_after, plan.hash) {
            (false, false) => Vec::new(),
            _ if command.event.is_none() => self.skip(When::After),
            (true, _) => self.dump(When::After),
            (false, true) => self.snapshots(When::After, |chain, operand, buffer| {
                Snapshot::hash(chain.lane, buffer, &mut Reader { chain, region: &operand.region })
            }),
        };
        outputs.into_iter().for_each(|snapshot| snapshot.publish(number, names));
    }

    /// Makes later writes wait for our commands.
    pub fn finish(self, command: &mut Command) {
        if let Some(last) = self.chain.last() {
            for operand in &self.arguments.operands {
                operand.region.memory.contents.read_until(last, &command.queue, &command.holds);
            }
            command.tail = last.downgrade();
        }
    }

    fn dump(&mut self, when: When) -> Vec<Snapshot> {
        self.snapshots(when, |chain, operand, buffer| {
            Snapshot::dump(chain.lane, buffer, &mut Reader { chain, region: &operand.region })
        })
    }

    fn skip(&mut self, when: When) -> Vec<Snapshot> {
        let why = "another thread took the launch number that it was expected to get";
        self.snapshots(when, |chain, _, buffer| Snapshot::skipped(chain.lane, buffer, why))
    }

    fn snapshots(
        &mut self,
        when: When,
        mut take: impl FnMut(&mut Chain, &Operand, Buffer) -> Snapshot,
    ) -> Vec<Snapshot> {
        let (lane, chain) = (self.chain.lane, &mut self.chain);
        let taken = self
            .arguments
            .operands
            .iter()
            .map(|operand| take(chain, operand, Buffer { when, ..operand.buffer.clone() }));
        let passed_over = self.arguments.unreadable.iter().map(|buffer| {
            Snapshot::skipped(lane, Buffer { when, ..buffer.clone() }, buffer.skipped.clone().unwrap_or_default())
        });
        taken.chain(passed_over).collect()
    }

    fn describe(&self, number: u64, plan: Plan) -> Launch {
        let Geometry { offset, global, local } = self.geometry.clone();
        Launch {
            number,
            api: Api::OpenCl,
            kernel: self.kernel.names.id,
            queue: self.chain.queue.name.to_string(),
            time_ns: now_ns(),
            global,
            local,
            global_offset: offset,
            args: self.arguments.args.clone(),
            capture: plan.capture.then(|| self.capture()),
            ..Launch::default()
        }
    }

    fn capture(&self) -> Capture {
        let is_indirect = !self.arguments.indirect.is_empty();
        let unreadable = self.arguments.unreadable.first().map(|buffer| {
            format!("argument {} was not kept: {}", buffer.arg, buffer.skipped.as_deref().unwrap_or_default())
        });
        Capture {
            program: super::programs::keep(self.kernel.program),
            device: ask!(text, clGetDeviceInfo(self.chain.queue.device, CL_DEVICE_NAME)).unwrap_or_default(),
            obstacle: unreadable.or(is_indirect.then(|| "it follows SVM pointers that are not its arguments".into())),
            ..Capture::default()
        }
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

    fn open_after(self, lane: worker::Lane) {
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
