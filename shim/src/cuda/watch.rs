//! A launch's place in a CUDA stream, as the pipeline needs it. All of it runs inside `OwnCalls`.

use super::launch::Job;
use super::look::{self, Look, Marked};
use super::marker::{InStream, Marker};
use super::order::kernels;
use super::order::proofs::Proof;
use super::targets::{Target, Via};
use super::{bounds, capture, empty_tensors, fault, neighbours, peers, uninit, unread};
use crate::labels::{Position, scope};
use crate::launch::{self, Plan, progress};
use crate::observe::claims::{Claim, Intent};
use crate::observe::waits::{self, Patience, Point, Waits};
use crate::observe::worker::{self, Fence, Lane};
use crate::observe::{Source, coverage, guards, poison};
use crate::origin::{Origin, Stacks};
use crate::pipeline::{self, Ending, Wish};
use crate::session::settings;
use crate::{gaps, system};
use gputap_format::index::{Buffer, Capture, Concern, Kernel, Launch, When};
use gputap_ledger::Access;
use std::sync::Arc;

pub struct Watched {
    /// Our thread shares it once the launch has its number.
    job: Arc<Job>,
    capture: Option<Capture>,
    marked: Marked,
    ordered: Option<kernels::Launch>,
    proof: Option<Proof>,
    windows: Vec<neighbours::Watched>,
    /// Right behind the launch, under `GPUTAP_SYNC`.
    end: Option<Result<Arc<Marker>, String>>,
    /// The mirrors of its arrays are up to date at this point of the stream.
    is_mirrored: bool,
}

impl Watched {
    pub fn new(mut job: Job) -> Self {
        let (ordered, (capture, marked, proof, windows, end)) = (job.ordered.take(), Default::default());
        Self { job: Arc::new(job), capture, marked, ordered, proof, windows, end, is_mirrored: false }
    }

    pub fn writes(&self) -> Vec<Access> {
        self.job.writes()
    }

    fn refresh_mirrors(&mut self) {
        if std::mem::replace(&mut self.is_mirrored, true) {
            return;
        }
        for target in &self.job.targets {
            if let Via::Array(array) = &target.via {
                array.refresh(&self.job.stream);
            }
        }
    }

    fn job_mut(&mut self) -> &mut Job {
        Arc::get_mut(&mut self.job).expect("no look from before the launch outlasts its dumps")
    }
}

impl pipeline::Queue for Watched {
    type Look = Look;

    fn kernel(&self) -> &'static Kernel {
        self.job.invocation.function.kernel
    }

    fn position(&self) -> Position {
        self.job.position
    }

    fn stacks(&self) -> &Stacks {
        &self.job.known.stacks
    }

    fn lane(&self) -> Lane {
        self.job.stream.lane()
    }

    fn operands(&self) -> impl Iterator<Item = &Buffer> {
        self.job.targets.iter().map(|target| &target.buffer)
    }

    fn followed(&self) -> Vec<Access> {
        let accesses = self.job.targets.iter().map(Target::followed);
        if self.job.hold.is_some() { accesses.collect() } else { vec![Access::ANYTHING] }
    }

    fn hidden(&self) -> &[Access] {
        &self.job.known.other_inputs
    }

    fn buffer(&self, operand: usize, when: When) -> Buffer {
        look::buffer(&self.job, &self.job.targets[operand], when, None)
    }

    fn unread(&self) -> Vec<Buffer> {
        unread::buffers(&self.job)
    }

    fn begin(&mut self, plan: Plan) -> Claim {
        self.job.stream.context.prepare();
        let mut accesses = self.job.accesses();
        accesses
            .extend(self.ordered.iter().flat_map(|ordered| &ordered.windows).filter_map(neighbours::Window::access));
        let claim = Claim::take(self.lane(), accesses, Intent::Enqueue);
        self.capture = plan.capture.then(|| capture::prepare(self.job_mut()));
        claim
    }

    /// After a fault in the launch, the driver would no longer tell that the copies were done.
    fn secure_inputs(&mut self, is_wanted: bool) {
        let longest =
            if is_wanted && !self.job.invocation.function.always_waits { waits::FAULT } else { waits::SHORTCUT };
        if let Ok(marker) = Marker::record(&self.job.stream) {
            Arc::new(marker).wait(Patience::with(self.kernel(), longest));
        }
    }

    fn mark(&mut self, plan: Plan) {
        if plan.scan {
            self.refresh_mirrors();
        }
        let job = &self.job;
        let is_listed = plan.dump_after || plan.hash;
        if plan.scan || (is_listed && job.targets.iter().any(|target| target.is_open_ended)) {
            self.marked = Marked::new(job, plan.scan, is_listed);
        }
        if let Some(ordered) = &self.ordered {
            self.proof = Proof::before(ordered, &job.stream);
            let vigils = (ordered.regions.len()..).map(|operand| ordered.entered.vigil(operand));
            self.windows = neighbours::watch(job, ordered.windows.iter().cloned().zip(vigils));
        }
    }

    fn accepted(&mut self, number: u64) {
        self.is_mirrored = false;
        let job = self.job_mut();
        (job.number, job.time_ns) = (number, system::now_ns());
        let job = &*self.job;
        self.ordered.iter().for_each(|ordered| ordered.accepted(job));
        peers::note_launch(job);
        if job.invocation.bytes.is_none() && scope::includes(number, job.invocation.function.kernel, job.position) {
            coverage::add_unseen_launch();
            gaps::report(Concern::MEMORY, gaps::NO_REMEDY, || {
                let name = &job.invocation.function.kernel.name;
                format!(
                    "the parameters of launch {number} ({name}) cannot be read, so its buffers, and those of launches like it, are not seen"
                )
            });
        }
        // A fault in a whole graph may be any node's, and the program's own wait lists them all.
        self.end = (settings().sync && !job.is_after_graph).then(|| Marker::record(&job.stream).map(Arc::new));
    }

    fn record(&mut self, plan: Plan, missed: &str) {
        let missed = || Capture { obstacle: Some(missed.into()), ..Capture::default() };
        let (job, capture) = (self.job.clone(), plan.capture.then(|| self.capture.take().unwrap_or_else(missed)));
        if plan.capture {
            unread::report_lacking(&job);
        }
        worker::after(self.lane(), None, move |_| {
            let code = job.invocation.function.module.as_ref().map_or(0, |module| module.code_id());
            launch::record(Launch { capture, code, ..job.describe() });
        });
    }

    fn check_memory(&mut self, origin: &Origin) {
        if guards::is_on() {
            bounds::check(&self.job, origin);
            neighbours::check(&self.job, origin, std::mem::take(&mut self.windows));
        }
        if poison::is_on() && !self.job.is_conditional {
            uninit::check_inputs(&self.job, origin);
            empty_tensors::check_inputs(&self.job, origin);
        }
    }

    fn finish(&mut self) {
        self.proof.take().into_iter().for_each(|proof| proof.after(&self.job.stream));
        if poison::is_on() {
            empty_tensors::note_writes(&self.job);
        }
    }

    fn look(&mut self, wish: Wish) -> Look {
        self.refresh_mirrors();
        Look::new(self.job.clone(), wish, std::mem::take(&mut self.marked))
    }

    fn arrives(&mut self, look: &Look, patience: Patience) -> bool {
        look.latest().is_some_and(|seen| seen.arrives(patience))
    }

    fn fence(&mut self, look: &Look) -> Option<Fence> {
        Some(look.latest()?.fence())
    }

    fn source(&mut self, operand: usize) -> impl Source {
        InStream { address: self.job.targets[operand].address, stream: &self.job.stream }
    }

    fn end(&self) -> Option<(Point, &Waits)> {
        let point = match self.end.clone()? {
            Ok(marker) => marker.point(),
            Err(reason) => Arc::new(move || worker::Progress::Failed(reason.clone())),
        };
        Some((point, &self.job.stream.markers.waits))
    }

    fn note_finished(&self) -> impl FnOnce() + Send + 'static {
        let (name, launches) = (self.job.stream.name, self.job.stream.finished_with(self.job.number));
        move || progress::finished(name, launches)
    }

    fn ending(&self) -> Ending {
        fault::ending(&self.job, self.end.as_ref().and_then(|end| end.as_deref().ok()))
    }
}
