//! How much of an argument a launch takes, from its kernel's text, its sizes and its scalars.

use crate::opencl::arguments::Arguments;
use crate::opencl::footprint::{self, Footprint, Use};
use crate::opencl::kernel::{Kernel, Value};
use crate::opencl::kernel_reach::Reach;
use crate::order::{Extent, Work, scalars};
use std::ops::Range;

pub struct Shares<'a> {
    sizes: &'a [u64],
    offsets: &'a [u64],
    /// The scalars that are integers, or may be.
    integers: Vec<u64>,
    /// The name of each one's parameter.
    names: Vec<&'a str>,
    /// Those of the parameters that are declared as one integer of at least 32 bits.
    sure_names: Vec<&'a str>,
}

pub struct Share {
    /// Where the text tells them: the launch takes none outside these.
    pub elements: Option<Range<u64>>,
    pub extent: Extent,
    pub may_be_skipped: bool,
    /// The kernel's text proves that this launch writes it.
    pub is_stored: bool,
}

impl<'a> Shares<'a> {
    pub fn of(kernel: &Kernel, arguments: &'a Arguments, [sizes, offsets]: [&'a [u64]; 2]) -> Self {
        let (mut integers, mut names, mut sure_names) = (Vec::new(), Vec::new(), Vec::new());
        for (index, value) in kernel.values.iter().enumerate() {
            let parameter = arguments.signature.get(index);
            let declared = parameter.and_then(|parameter| parameter.value_type());
            let is_memory =
                arguments.operands.iter().any(|it| it.buffer.arg as usize == index && it.buffer.arg_offset.is_none());
            if let Value::Bytes(bytes) = value
                && !is_memory
                && declared.is_none_or(|element| !element.number.is_float())
            {
                let size = declared.map_or(if bytes.len() == 8 { 8 } else { 4 }, |element| element.number.size());
                integers.extend(bytes.chunks(size).map(scalars::unsigned));
                names.resize(integers.len(), parameter.map_or("", |parameter| &parameter.name));
                sure_names.extend(names.last().filter(|_| declared.is_some() && size >= 4 && size == bytes.len()));
            }
        }
        Self { sizes, offsets, integers, names, sure_names }
    }

    pub fn threads(&self) -> u64 {
        self.sizes.iter().copied().fold(1, u64::saturating_mul)
    }

    /// The share of an argument with this many elements, if the text tells it exactly.
    pub fn exact(&self, uses: &[Option<Use>], elements: u64) -> Option<Share> {
        (!uses.is_empty()).then_some(())?;
        let parameter = |name: &str| self.value(name).filter(|_| self.sure_names.contains(&name));
        let launch = footprint::Launch { sizes: self.sizes, offsets: self.offsets, parameter: &parameter };
        let (mut loads, mut stores) = (Vec::new(), Vec::new());
        for used in uses {
            let used = used.as_ref()?;
            if used.is_store { &mut stores } else { &mut loads }.push(launch.footprint(used)?);
        }
        let all = Footprint::union([&loads[..], &stores].concat());
        let stored = Footprint::union(stores);
        let is_stored = !stored.elements.is_empty();
        // One range has one deed, so none of it may be only loaded at an end.
        let Footprint { elements: taken, is_dense } = if is_stored { stored } else { all.clone() };
        let taken = u64::try_from(taken.start).ok().filter(|_| taken == all.elements)?..taken.end as u64;
        let extent = if is_dense { Extent::Whole } else { Extent::Ends };
        (taken.end <= elements).then_some(Share { elements: Some(taken), extent, may_be_skipped: false, is_stored })
    }

    /// The same by rules of thumb, for any kernel.
    pub fn estimate(&self, reach: &Reach, elements: u64) -> Share {
        let has_offset = self.offsets.iter().any(|&offset| offset != 0);
        let work = Work { threads: self.threads(), has_offset, integers: &self.integers };
        let bounds = self.bounds(reach);
        let is_zero = |name: &String| self.value(name) == Some(0);
        let may_be_skipped = reach.is_conditional || reach.bounds.iter().chain(&reach.counts).any(is_zero);
        let is_unbounded = bounds.as_ref().is_some_and(|bounds| {
            bounds.iter().all(|bound| *bound >= elements || self.sizes.contains(bound))
                || bounds.iter().copied().fold(1, u64::saturating_mul) == elements
        });
        let extent = match () {
            () if may_be_skipped || bounds.is_none() || reach.is_selective => Extent::SOME,
            () if !is_unbounded || (reach.has_no_loop && work.threads < elements) => work.part(),
            () => work.extent(elements),
        };
        let extent = match extent {
            Extent::Part { work: work @ 1.. } => Extent::Part { work: work ^ reach.shift },
            extent => extent,
        };
        let has_work = work.threads > 0 && (reach.bounds.is_empty() || !has_offset);
        let is_stored = reach.is_stored && is_unbounded && has_work && !may_be_skipped;
        Share { elements: None, extent, may_be_skipped, is_stored }
    }

    /// Whether each work-item takes an element of the argument.
    pub fn all_take_part(&self, reach: &Reach) -> bool {
        let holds_all = |bound: &u64| *bound >= self.threads() || self.sizes.contains(bound);
        !reach.is_selective && self.bounds(reach).is_some_and(|bounds| bounds.iter().all(holds_all))
    }

    /// `None` if any is no integer parameter.
    fn bounds(&self, reach: &Reach) -> Option<Vec<u64>> {
        reach.bounds.iter().map(|name| self.value(name)).collect()
    }

    fn value(&self, name: &str) -> Option<u64> {
        Some(self.integers[self.names.iter().position(|&known| known == name)?])
    }
}
