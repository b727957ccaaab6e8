//! A dump whose elements are a tensor's: which bytes lie between them, and how to read them in the order of their indexes.

use super::Dump;
use anyhow::Result;
use gputap_format::index::Layout;
use memmap2::Mmap;
use std::ops::Range;

/// NumPy has no more.
const MOST_AXES: usize = 64;
/// A stride of 0 lets a few bytes stand for any number of elements.
const MOST_ELEMENTS: u64 = 1 << 36;

/// How many elements a tensor has. `None` for one that no dump can hold.
pub(super) fn element_count(layout: &Layout) -> Option<u64> {
    let count = layout.shape.iter().try_fold(1u64, |count, &size| count.checked_mul(size))?;
    (layout.shape.len() <= MOST_AXES && (1..=MOST_ELEMENTS).contains(&count)).then_some(count)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Axis {
    size: u64,
    /// In bytes.
    stride: u64,
}

fn axes(layout: &Layout, element_bytes: u64) -> Vec<Axis> {
    let all = layout.shape.iter().zip(layout.all_strides()).filter(|(size, _)| **size > 1);
    all.map(|(&size, stride)| Axis { size, stride: stride * element_bytes }).collect()
}

/// The bytes of a view that has gaps: runs of one length, repeated along some axes.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Runs {
    length: u64,
    /// By falling stride, each with how many bytes one of its entries spans.
    axes: Vec<(Axis, u64)>,
}

impl Runs {
    /// `None` if there are no gaps.
    pub fn of(layout: &Layout, element_bytes: u64) -> Option<Self> {
        let mut rising = axes(layout, element_bytes);
        rising.sort_by_key(|axis| axis.stride);
        let (mut runs, mut reach) = (Self { length: element_bytes, axes: Vec::new() }, element_bytes);
        for axis in rising {
            let spanned = reach + (axis.size - 1) * axis.stride;
            if runs.axes.is_empty() && axis.stride <= reach {
                runs.length = spanned;
            } else {
                runs.axes.insert(0, (axis, reach));
            }
            reach = spanned;
        }
        (!runs.axes.is_empty()).then_some(runs)
    }

    /// Runs that overlap count twice.
    pub fn bytes(&self) -> u64 {
        self.axes.iter().fold(self.length, |bytes, (axis, _)| bytes.saturating_mul(axis.size))
    }

    /// Zeroes what lies between the runs. `bytes` start at `offset`.
    pub fn clear_gaps(&self, offset: u64, bytes: &mut [u8]) {
        let (window, all) = (offset..offset + bytes.len() as u64, bytes.to_vec());
        bytes.fill(0);
        self.visit(0, 0, &window, &mut |run| {
            let place = (run.start - offset) as usize..(run.end - offset) as usize;
            bytes[place.clone()].copy_from_slice(&all[place]);
        });
    }

    /// Calls `keep` with each run's part in the window, for the entry at `start` of the axis above `depth`.
    fn visit(&self, depth: usize, start: u64, window: &Range<u64>, keep: &mut impl FnMut(Range<u64>)) {
        let Some(&(axis, reach)) = self.axes.get(depth) else {
            return keep(start.max(window.start)..(start + self.length).min(window.end));
        };
        let first = (window.start + 1).saturating_sub(start + reach).div_ceil(axis.stride);
        let end = window.end.saturating_sub(start).div_ceil(axis.stride).min(axis.size);
        for entry in first..end {
            self.visit(depth + 1, start + entry * axis.stride, window, keep);
        }
    }
}

/// A view's elements one after the other, with the last index running fastest.
#[derive(Debug)]
pub(super) struct Gathered {
    stored: Dump,
    /// A transposed tensor is read an element at a time.
    map: Option<Mmap>,
    /// The bytes of the innermost axes that lie as they are wanted, and the other axes.
    run: u64,
    axes: Vec<Axis>,
}

impl Gathered {
    pub fn new(stored: Dump, layout: &Layout) -> Self {
        let mut run = stored.element.size() as u64;
        let mut axes = axes(layout, run);
        while let Some(axis) = axes.pop_if(|axis| axis.stride == run) {
            run *= axis.size;
        }
        Self { map: stored.map(0, stored.bytes()), stored, run, axes }
    }

    pub fn read_at(&self, mut offset: u64, mut out: &mut [u8]) -> Result<()> {
        while !out.is_empty() {
            let (mut rest, mut from) = (offset / self.run, offset % self.run);
            let (now, later) = out.split_at_mut((self.run - from).min(out.len() as u64) as usize);
            for axis in self.axes.iter().rev() {
                from += rest % axis.size * axis.stride;
                rest /= axis.size;
            }
            match &self.map {
                Some(map) => now.copy_from_slice(&map[from as usize..][..now.len()]),
                None => self.stored.read_at(from, now)?,
            }
            (offset, out) = (offset + now.len() as u64, later);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use gputap_format::index::{Buffer, TypeSource};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    /// Where each element is stored, in the order of their indexes.
    fn offsets(axes: &[(u64, u64)]) -> Vec<u64> {
        let expand = |starts: Vec<u64>, &(size, stride): &(u64, u64)| {
            starts.into_iter().flat_map(|start| (0..size).map(move |at| start + at * stride)).collect()
        };
        axes.iter().fold(vec![0], expand)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(13), ..ProptestConfig::default() })]
        #[test]
        fn any_window_of_any_view_has_just_its_elements(
            axes in prop::collection::vec((1..4u64, 0..14u64), 0..4), skipped in 0..9usize, cut in 0..9usize,
        ) {
            let (shape, strides): (Vec<_>, Vec<_>) = axes.iter().copied().unzip();
            let offsets = offsets(&axes);
            let span = offsets.iter().max().unwrap() + 1;
            let value = |at: u64| (at as u16 * 257 + 0x101).to_ne_bytes();
            let (layout, element) = (Some(Layout::new(&shape, &strides)), "u16".parse().ok());
            let buffer = Buffer { bytes: 2 * span, layout, element, type_source: Some(TypeSource::Framework), ..Buffer::default() };
            let dump = Dump::from_bytes("view", (0..span).flat_map(value).collect()).described_by(&buffer);
            let cleared = (0..span).flat_map(|at| if offsets.contains(&at) { value(at) } else { [0; 2] }).collect();
            let gathered: Vec<_> = offsets.iter().copied().flat_map(value).collect();
            for (dump, all) in [(dump.clone().without_gaps(), cleared), (dump.in_index_order(), gathered)] {
                prop_assert_eq!(dump.bytes(), all.len() as u64);
                let Some(wanted) = all.get(skipped..all.len().saturating_sub(cut)) else { continue };
                let mut read = vec![9; wanted.len()];
                dump.read_at(skipped as u64, &mut read).unwrap();
                prop_assert_eq!(read, wanted);
            }
        }
    }
}
