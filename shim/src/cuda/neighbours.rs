//! The `bounds` check inside PyTorch's pool, where there is no room for guards. The bytes on either side of a tensor are
//! copied before and after a launch of one of the program's own kernels.

use super::driver::cuMemsetD8Async;
use super::launch::Job;
use super::marker::InStream;
use super::order::seat;
use super::targets::Target;
use crate::frameworks::torch::{self, Block};
use crate::observe::staging::Arriving;
use crate::observe::{Argument, worker};
use crate::order::{Deed, Operand, Purpose, Vigil};
use crate::origin::Origin;
use crate::system::Lock;
use crate::{findings, gaps};
use gputap_format::index::{Concern, Finding, FindingKind, Role};
use gputap_format::text::counted;
use gputap_ledger::Access;
use std::ops::Range;
use std::sync::Arc;

const WIDTH: u64 = 256;
/// Each costs two copies a launch.
const MOST_WINDOWS: usize = 64;

/// Some bytes beside a tensor, which the launch has no business with.
#[derive(Clone)]
pub struct Window {
    /// Its position among the job's targets.
    target: usize,
    block: Arc<Block>,
    bytes: Range<u64>,
}

fn may_be_written(target: &Target) -> bool {
    target.buffer.best_role() != Role::Read
}

/// Those behind tensors come first, since most overruns go that way.
pub fn windows(job: &Job) -> Vec<Window> {
    let written =
        || job.targets.iter().enumerate().filter(|(_, target)| may_be_written(target) && target.is_within_reach);
    let mut blocks: Vec<_> = written().filter_map(|(at, target)| Some((at, target.block.clone()?))).collect();
    blocks.sort_by_key(|(_, block)| block.base);
    blocks.dedup_by_key(|(_, block)| block.base);
    // Through a table of pointers, the kernel may rightly write any live tensor.
    let is_free_to_write = |block: &Block| job.may_follow_tables() || blocks.iter().any(|it| it.1.base == block.base);
    let is_off_limits = |address| torch::block_around(address).is_none_or(|block| !is_free_to_write(&block));
    let (mut behind, mut before) = (Vec::new(), Vec::new());
    for (target, block) in &blocks {
        let window = |bytes| Window { target: *target, block: block.clone(), bytes };
        let (end, next) = (block.base + block.bytes, block.base + block.room);
        let limit = if is_off_limits(next) { block.allocation.end().max(next) } else { next };
        behind.push(window(end..limit.min(end + WIDTH)));
        if block.base >= block.allocation.base + WIDTH && is_off_limits(block.base - 1) {
            before.push(window(block.base - WIDTH..block.base));
        }
    }
    behind.into_iter().chain(before).filter(|window| !window.bytes.is_empty()).take(MOST_WINDOWS).collect()
}

impl Window {
    pub fn operand(&self) -> Operand {
        let allocation = &self.block.allocation;
        let read =
            Operand::new(seat::memory(allocation), self.bytes.clone(), Deed::Reads, allocation.name, allocation.base);
        Operand { purpose: Purpose::Neighbour, ..read }
    }

    /// Another thread may write the neighbour through the same stream.
    pub fn access(&self) -> Option<Access> {
        let outer_end = if self.bytes.start < self.block.base { self.bytes.start } else { self.bytes.end - 1 };
        let neighbour = torch::block_around(outer_end)?;
        Some(Access { role: gputap_ledger::Role::Read, ..Access::written(neighbour.life.0, self.bytes.clone()) })
    }

    /// The part that is the block's own, which is rounded up. Nothing else ever writes there.
    fn slack(&self) -> Range<u64> {
        self.bytes.start.max(self.block.base)..self.bytes.end.min(self.block.base + self.block.room)
    }

    fn copy(&self, job: &Job) -> Result<Arriving, String> {
        let length = self.bytes.end - self.bytes.start;
        Arriving::from(&mut InStream { address: self.bytes.start, stream: &job.stream }, 0, length)
            .map(Arriving::vouched)
    }
}

/// A window, and what it held before the launch.
pub struct Watched {
    window: Window,
    vigil: Option<Vigil>,
    before: Arc<Lock<Vec<u8>>>,
}

fn missed(reason: String) {
    gaps::report(&[Concern::Bounds], "run again with --sync", || format!("bounds: a launch was not checked: {reason}"));
}

/// Right before the launch, inside `OwnCalls`.
pub fn watch(job: &Job, windows: impl Iterator<Item = (Window, Option<Vigil>)>) -> Vec<Watched> {
    let mut all = Vec::new();
    for (window, vigil) in windows {
        if !worker::has_room() {
            missed("too many checks wait for launches that do not finish".into());
            break;
        }
        let slack = window.slack();
        if !slack.is_empty() {
            // A stray zero would not show among zeros. Blocks differ, or a kernel could copy one's fill onto another's.
            let fill = 0x41 + (window.block.serial % 29) as u8;
            // SAFETY: the bytes are the block's, and no part of its tensor.
            unsafe { cuMemsetD8Async(slack.start, fill, slack.end - slack.start, job.stream.handle) };
        }
        let Ok(arriving) = window.copy(job).map_err(missed) else { break };
        let before = Arc::<Lock<Vec<u8>>>::default();
        let place = before.clone();
        arriving.then(job.stream.lane(), move |arrived| *place.lock() = arrived.unwrap_or_default().into());
        all.push(Watched { window, vigil, before });
    }
    all
}

/// Right after the launch, inside `OwnCalls`.
pub fn check(job: &Job, origin: &Origin, all: Vec<Watched>) {
    // One overrun can cross a whole neighbour, and reach the window before the next tensor.
    let is_reported = Arc::new(Lock::new(false));
    for watched in all {
        let Ok(arriving) = watched.window.copy(job).map_err(missed) else { return };
        let target = &job.targets[watched.window.target];
        let (argument, tensor, is_reported) =
            (job.argument(target, origin), target.named_buffer(), is_reported.clone());
        arriving.then(job.stream.lane(), move |arrived| {
            let Ok(after) = arrived.map_err(missed) else { return };
            let is_before = watched.window.bytes.start < watched.window.block.base;
            let Some(changed) = watched.changed(after).filter(|_| !(is_before && *is_reported.lock())) else { return };
            *is_reported.lock() = true;
            report(&argument, &tensor, &watched.window.block, &changed);
        });
    }
}

impl Watched {
    /// The addresses at which this launch, and nothing else, has changed a byte.
    fn changed(&self, after: &[u8]) -> Option<Vec<u64>> {
        let before = self.before.lock();
        let pairs = self.window.bytes.clone().zip(before.iter().zip(after));
        let mut changed: Vec<_> = pairs.filter(|(_, (before, after))| before != after).map(|pair| pair.0).collect();
        if !changed.is_empty() && !self.vigil.as_ref().is_some_and(Vigil::was_alone) {
            changed.retain(|address| self.window.slack().contains(address));
            if changed.is_empty() {
                gaps::remark(|| {
                    "bounds: where another stream may write a tensor's neighbour, an overrun into that goes unseen"
                        .into()
                });
            }
        }
        Some(changed).filter(|changed| !changed.is_empty())
    }
}

fn report(argument: &Argument, buffer: &gputap_format::index::Buffer, block: &Block, changed: &[u64]) {
    let [first, last] = [changed[0], changed[changed.len() - 1]].map(|address| address.wrapping_sub(block.base) as i64);
    let side = if first < 0 { "before the start" } else { "past the end" };
    let deed = format!("wrote {side} of the tensor in {}, at byte offset {first}", argument.title());
    let tensor = [buffer.tensor.clone(), buffer.tensor_type()].into_iter().flatten().collect::<Vec<_>>().join(" ");
    let count = counted(changed.len() as u64, "byte");
    let storage = if tensor.is_empty() { "its storage".into() } else { format!("the storage of {tensor}") };
    let mut reasons =
        vec![format!("{storage} has {} bytes; {count} beside it changed, at offsets {first} to {last}", block.bytes)];
    if first < 0 || last >= block.room as i64 {
        reasons.push("they belong to another block of PyTorch's pool".into());
    }
    reasons.push(format!("at most {WIDTH} bytes are watched on either side, so more may be damaged"));
    let finding = argument.finding(FindingKind::Bounds, &deed, reasons);
    findings::raise(argument.key(side), Finding { offset: Some(first), tensor: buffer.tensor.clone(), ..finding });
}
