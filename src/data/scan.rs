//! Passes over dumps in small blocks, through a window that moves, so that memory stays flat.

use super::{Dump, Progress};
use anyhow::Result;
use gputap_format::element::ElementType;
use std::ops::Range;

/// What is mapped or read at a time.
const WINDOW_BYTES: u64 = 4 << 20;
/// From this size on, mapping takes about half the time of reading.
const WORTH_MAPPING: u64 = 256 << 10;
/// What one thread takes at a time.
const TASK_BYTES: u64 = 8 << 20;
/// As `f64`, a block's values stay in the first cache.
const BLOCK_VALUES: usize = 1024;

/// Calls `step` in order with the index of a block's first element, and that block of each dump without any padding
/// lanes. All dumps are read as the type of the first.
pub(super) fn blocks<const N: usize>(
    dumps: [&Dump; N],
    elements: Range<u64>,
    mut step: impl FnMut(u64, [&[u8]; N]) -> Result<()>,
) -> Result<()> {
    let element = dumps[0].element;
    let (size, used) = (element.size() as u64, element.used_lanes() * element.number.size());
    let per_block = BLOCK_VALUES / element.used_lanes();
    let mut buffers = [const { Vec::new() }; N];
    for first in elements.clone().step_by((WINDOW_BYTES / size) as usize) {
        let count = (WINDOW_BYTES / size).min(elements.end - first) as usize;
        let (offset, length) = (first * size, count as u64 * size);
        let maps =
            dumps.map(|dump| (length >= WORTH_MAPPING && used as u64 == size).then(|| dump.map(offset, length))?);
        for ((buffer, dump), _) in buffers.iter_mut().zip(dumps).zip(&maps).filter(|(_, map)| map.is_none()) {
            buffer.resize(length as usize, 0);
            dump.read_at(offset, buffer)?;
            remove_padding(element, buffer);
        }
        let windows: [&[u8]; N] = std::array::from_fn(|dump| maps[dump].as_deref().unwrap_or(&buffers[dump]));
        for at in (0..count).step_by(per_block) {
            let bytes = at * used..count.min(at + per_block) * used;
            step(first + at as u64, windows.map(|window| &window[bytes.clone()]))?;
        }
        Progress::advance(length);
    }
    Ok(())
}

fn remove_padding(element: ElementType, bytes: &mut [u8]) {
    let (size, used) = (element.size(), element.used_lanes() * element.number.size());
    if used < size {
        (0..bytes.len() / size).for_each(|at| bytes.copy_within(at * size..at * size + used, at * used));
    }
}

/// Runs `task` on all threads over ranges of the first dump's elements. The results are merged in order and always in
/// the same tree, so that sums do not depend on the number of threads.
pub(super) fn in_parallel<T: Send>(
    dump: &Dump,
    task: impl Fn(Range<u64>) -> Result<T> + Sync,
    merge: fn(T, T) -> T,
) -> Result<T> {
    type Task<'a, T> = &'a (dyn Fn(Range<u64>) -> Result<T> + Sync);
    fn split<T: Send>(range: Range<u64>, most: u64, task: Task<T>, merge: fn(T, T) -> T) -> Result<T> {
        if range.end - range.start <= most {
            return task(range);
        }
        let middle = range.start + (range.end - range.start).div_ceil(2).next_multiple_of(most);
        let (left, right) = rayon::join(
            || split(range.start..middle, most, task, merge),
            || split(middle..range.end, most, task, merge),
        );
        Ok(merge(left?, right?))
    }
    split(0..dump.elements(), TASK_BYTES / dump.element.size() as u64, &task, merge)
}

impl Dump {
    /// Calls `step` with all the data in order, in blocks of whole elements without their padding lanes.
    pub fn for_each_block(&self, mut step: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        blocks([self], 0..self.elements(), |_, [block]| step(block))
    }
}
