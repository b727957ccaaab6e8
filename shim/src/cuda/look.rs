//! What our kernel has seen of a launch's targets, and the buffers that follow from it.

use super::driver::{
    NON_BLOCKING, OwnCalls, ask, cuMemcpyAsync, cuStreamCreate, cuStreamDestroy_v2, cuStreamSynchronize,
};
use super::launch::Job;
use super::probe::{Probe, Region, Seen};
use super::targets::Target;
use super::view::View;
use super::{capture, measure, scan, sight};
use crate::frameworks::pools;
use crate::observe::reserve::Piece;
use crate::observe::scanned::{self, Buffers, Scanned, Setup, Sight};
use crate::observe::shape;
use crate::observe::waits::{self, Patience};
use crate::pipeline::{self, Wish};
use gputap_format::guess::guess;
use gputap_format::hash::Hash;
use gputap_format::index::{Buffer, Launch, When};
use std::sync::Arc;

pub struct Look {
    job: Arc<Job>,
    when: When,
    /// Of the targets as they were found.
    whole: Option<Seen>,
    /// What was planned before the launch. Empty if that was seen too late.
    regions: Vec<Option<Region>>,
    /// The targets with shorter extents, where the launch has shown where they end, and a look at just those bytes.
    narrowed: Option<(Vec<Target>, Option<Seen>)>,
}

/// What has been done before a launch.
#[derive(Default)]
pub struct Marked {
    regions: Vec<Option<Region>>,
    /// There is none if there is nothing to scan.
    probe: Option<Probe>,
}

impl Marked {
    /// With `is_scanned` the look is for the checks, and else only for the targets' extents.
    pub fn new(job: &Job, is_scanned: bool, is_listed: bool) -> Self {
        let regions =
            if is_scanned { sight::regions(job, is_listed) } else { job.targets.iter().map(Target::region).collect() };
        let probe = Probe::new(&job.stream, &regions).and_then(Probe::look_before);
        let has_failed = probe.is_none() && regions.iter().flatten().any(|region| region.sight != Sight::Unseen);
        if has_failed { Self::default() } else { Self { regions, probe } }
    }
}

/// A probe with one region for each target.
fn probe(job: &Job, targets: &[Target]) -> Option<Probe> {
    Probe::new(&job.stream, &targets.iter().map(Target::region).collect::<Vec<_>>())
}

impl Look {
    /// Without anything `marked`, the buffers still show whether they hold any NaN.
    pub fn new(job: Arc<Job>, wish: Wish, Marked { regions, probe: marked }: Marked) -> Self {
        let is_listed = wish.dump || wish.hash;
        let whole = match marked {
            Some(marked) if wish.scan => {
                sight::note_scans(&job, &regions);
                marked.keeping(scanned::triggers(job.invocation.function.kernel, job.position)).look()
            }
            None if wish.scan && regions.is_empty() => {
                let region = |target: &Target| Some(Region { measured: measure::plan(target), ..target.region()? });
                Probe::new(&job.stream, &Vec::from_iter(job.targets.iter().map(region))).and_then(Probe::look)
            }
            marked => marked.and_then(Probe::look),
        };
        let mut look = Self { job, when: wish.when, whole, regions, narrowed: None };
        let narrowed = is_listed.then(|| look.narrow()).flatten();
        if let Some(targets) = narrowed {
            let seen = probe(&look.job, &targets).and_then(Probe::look);
            look.narrowed = Some((targets, seen));
        } else if is_listed && look.whole.is_none() {
            look.whole = probe(&look.job, &look.job.targets).and_then(Probe::look);
        }
        look
    }

    /// The targets with the extents that are known by now, if any is shorter for that.
    fn narrow(&self) -> Option<Vec<Target>> {
        self.job.targets.iter().any(|target| target.is_open_ended).then_some(())?;
        let patience = Patience::with(self.job.invocation.function.kernel, waits::SHORTCUT);
        let arrived = self.whole.as_ref().filter(|seen| seen.arrives(patience));
        let (mut targets, mut is_narrowed) = (self.job.targets.clone(), false);
        for (at, target) in targets.iter_mut().enumerate().filter(|(_, target)| target.is_open_ended) {
            if let Some(view) = arrived.and_then(|seen| seen.view(at)) {
                pools::changed(target.address, view.changed_end);
            }
            let bytes = known_extent(target);
            is_narrowed |= std::mem::replace(&mut target.buffer.bytes, bytes) != bytes;
        }
        is_narrowed.then_some(targets)
    }

    /// The targets as they are listed, and the look that has their hashes.
    pub fn listed(&self) -> (&[Target], Option<&Seen>) {
        match &self.narrowed {
            Some((targets, seen)) => (targets, seen.as_ref()),
            None => (&self.job.targets, self.whole.as_ref()),
        }
    }

    /// The look that is last to arrive.
    pub fn latest(&self) -> Option<&Seen> {
        self.listed().1.or(self.whole.as_ref())
    }

    /// No reason may rest on an input that the kernel perhaps does not have.
    fn is_evidence(&self, operand: usize) -> bool {
        !self.job.targets[operand].may_be_mere_number()
    }

    /// Copies the target, if it still has the hash that it had after the launch.
    fn read(&self, operand: usize, stream: u64) -> Option<Vec<u8>> {
        let (target, view) = (&self.job.targets[operand], self.whole.as_ref()?.view(operand)?);
        self.regions.get(operand).is_none_or(|region| region.is_some_and(|it| it.is_hashed)).then_some(())?;
        let mut bytes = vec![0; target.buffer.bytes as usize];
        target.allocation.is_live().then_some(())?;
        // SAFETY: the copy ends before `bytes` is touched again, and the driver checks the source.
        let codes = unsafe {
            [
                cuMemcpyAsync(bytes.as_mut_ptr() as u64, target.address, target.buffer.bytes, stream),
                cuStreamSynchronize(stream),
            ]
        };
        (codes == [0, 0] && Hash::of(&bytes) == view.hash()).then_some(bytes)
    }
}

impl pipeline::Look for Look {
    fn hashed(&self) -> Vec<bool> {
        let (targets, seen) = self.listed();
        targets.iter().map(|target| seen.is_some() && target.is_within_reach && target.buffer.bytes > 0).collect()
    }

    fn buffer(&self, operand: usize, has_arrived: bool) -> Buffer {
        let (targets, seen) = self.listed();
        let is_guessed = has_arrived && targets[operand].buffer.element.is_none();
        let view = seen.filter(|_| is_guessed).and_then(|seen| seen.view(operand));
        buffer(&self.job, &targets[operand], self.when, view.as_ref())
    }

    fn hashes(&self) -> Vec<Option<Hash>> {
        let (targets, seen) = self.listed();
        (0..targets.len()).map(|operand| Some(seen?.view(operand)?.hash())).collect()
    }

    fn scans(&self, arrival: Result<(), &str>) -> Vec<Scanned> {
        let seen = arrival.and(self.whole.as_ref().ok_or("gputap's own kernel could not look at it"));
        scan::interpret(&self.job, &self.regions, seen)
    }

    fn measured(&self, arrival: Result<(), &str>) -> (Launch, Vec<Buffer>) {
        let seen = self.whole.as_ref().filter(|_| arrival.is_ok());
        let measured = |(operand, target): (usize, &Target)| {
            let view = seen.and_then(|seen| seen.view(operand));
            let mut buffer = buffer(&self.job, target, When::After, view.as_ref());
            let sight = self.regions.get(operand).copied().flatten().map(|region| region.sight);
            match view {
                Some(view) => measure::fill_in(&mut buffer, target, sight, view),
                None if sight == Some(Sight::Unseen) || buffer.bytes == 0 => {}
                None => {
                    buffer.skipped = Some(arrival.err().unwrap_or("gputap's own kernel could not look at it").into())
                }
            }
            buffer
        };
        let code = self.job.invocation.function.module.as_ref().map_or(0, |module| module.code_id());
        (Launch { code, ..self.job.describe() }, self.job.targets.iter().enumerate().map(measured).collect())
    }
}

impl Buffers for Look {
    fn launch(&self) -> Launch {
        self.job.describe()
    }

    fn operand(&self, operand: usize) -> Buffer {
        let mut buffer = pipeline::Look::buffer(self, operand, true);
        buffer.bytes = buffer.bytes.min(known_extent(&self.job.targets[operand]));
        shape::complete(&mut buffer, &[]);
        buffer
    }

    fn has_kept(&self) -> bool {
        self.whole.as_ref().is_some_and(Seen::has_kept)
    }

    fn kept(&self) -> Vec<Piece> {
        let mut pieces = self.whole.as_ref().map(|seen| seen.kept(self.job.targets.len())).unwrap_or_default();
        pieces.retain(|piece| self.is_evidence(piece.operand));
        pieces
    }

    fn intact(&self, wanted: &[usize], mut room: u64) -> Vec<Piece> {
        if wanted.is_empty() || self.job.stream.context.is_destroyed() {
            return Vec::new();
        }
        let _own = OwnCalls::enter(self.job.stream.context.handle);
        // SAFETY: the pointer is a place for the answer.
        let Some(stream) = ask(|stream| unsafe { cuStreamCreate(stream, NON_BLOCKING) }) else { return Vec::new() };
        let read = |&operand: &usize| {
            let bytes = (self.job.targets[operand].buffer.bytes <= room).then(|| self.read(operand, stream))??;
            room -= bytes.len() as u64;
            Some(Piece { operand, start: 0, bytes })
        };
        let pieces = wanted.iter().filter(|&&operand| self.is_evidence(operand)).filter_map(read).collect();
        // SAFETY: the stream is ours and idle.
        unsafe { cuStreamDestroy_v2(stream) };
        pieces
    }

    fn setup(&self) -> Result<Setup, String> {
        capture::of_guilty(&self.job)
    }
}

fn known_extent(target: &Target) -> u64 {
    let extent = target.is_open_ended.then(|| pools::extent(target.address)).flatten();
    extent.map_or(target.buffer.bytes, |bytes| bytes.min(target.buffer.bytes))
}

/// The target with its final type and shape.
pub fn buffer(job: &Job, target: &Target, when: When, view: Option<&View>) -> Buffer {
    let mut buffer = Buffer { when, ..target.named_buffer() };
    let view = view.filter(|_| buffer.element.is_none());
    if let Some((number, source)) = view.and_then(|view| guess(&view.sample, &job.invocation.function.hints)) {
        (buffer.element, buffer.type_source) = (Some(number.into()), Some(source));
    }
    shape::complete(&mut buffer, &job.invocation.shape.threads());
    buffer
}
