//! A launch's memory: the buffers that were saved, and the regions to allocate so that they alias as they did.

use super::lacking::{CAPTURE_AGAIN, Lacking, gap};
use super::remark;
use crate::data::Dump;
use crate::run::{Launch, Process};
use anyhow::{Result, ensure};
use gputap_format::index::{self, Api, Capture, Gap, Image, When};
use opencl_sys::*;
use std::cmp::Reverse;
use std::sync::Arc;

/// The flags that say what a kernel may do.
pub const ACCESS_FLAGS: u64 = CL_MEM_READ_WRITE | CL_MEM_WRITE_ONLY | CL_MEM_READ_ONLY;
/// No address or offset is beyond this, which leaves room to round up.
const ADDRESS_LIMIT: u64 = 1 << 62;

/// What one argument, pointer or variable reaches.
pub struct Buffer {
    pub info: index::Buffer,
    /// `argument 2 (out)`.
    pub title: String,
    pub region: usize,
    /// From the region's start.
    pub offset: u64,
    /// The `cl_mem_flags` that the program made it with, if the run has them.
    pub flags: Option<u64>,
    pub before: Dump,
    /// Otherwise `before` is made from `after`.
    pub has_own_input: bool,
    /// Or why the run has none.
    pub after: Result<Dump, String>,
}

pub struct Region {
    pub kind: Kind,
    /// The recorded address, or the offset in the OpenCL buffer.
    pub start: u64,
    pub bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// OpenCL objects, by name.
    Buffer(String),
    Image(String),
    /// CUDA memory, or SVM.
    Addressed,
    /// A CUDA module's variable, by symbol.
    Variable(String),
}

#[derive(Default)]
pub struct Memory {
    /// In the order of the arguments.
    pub buffers: Vec<Buffer>,
    /// Those of a kind are in the order of their addresses.
    pub regions: Vec<Region>,
    /// Memory that the kernel can write, and that the replay leaves out.
    pub gaps: Vec<Gap>,
}

impl Memory {
    /// A launch that was not captured is taken to have started as it ended, where the run lacks its inputs.
    pub fn of(process: &Process, launch: &Launch, capture: &Capture) -> Result<Self> {
        let variable =
            |buffer: &index::Buffer| capture.globals.iter().find(|(_, arg)| **arg == buffer.arg).map(|it| it.0);
        let variables: Vec<_> = launch.buffers.iter().filter(|buffer| variable(buffer).is_some()).collect();
        let (mut saved, mut gaps) = (Vec::new(), Vec::new());
        for moments in launch.buffers.chunk_by(|a, b| (a.arg, a.arg_offset) == (b.arg, b.arg_offset)) {
            let (info, variable) = (&moments[0], variable(&moments[0]));
            // A pointer to a variable follows the variable, whose own buffer covers it.
            if (info.bytes == 0 && info.skipped.is_none())
                || (variable.is_none() && variables.iter().any(|it| holds(it, info.address)))
            {
                continue;
            }
            let title = title(&launch.info, info, variable);
            let (before, after) = (dump(process, moments, When::Before), dump(process, moments, When::After));
            let has_own_input = before.is_ok() || launch.info.capture.is_some();
            let before = if has_own_input { before } else { after.clone() };
            // The kernel may well do without what is no argument, and without what a stray pointer leads to.
            let may_be_unused = info.arg as usize >= launch.info.args.len() || info.excused || info.bytes == 0;
            if let (Err(why), true) = (&before, may_be_unused) {
                let message = format!("{title} is not restored: {why}");
                remark(&message);
                gaps.extend((!info.read_only && !info.excused).then(|| gap(message, CAPTURE_AGAIN)));
                continue;
            }
            let before =
                before.map_err(|why| Lacking::new(format!("the input in {title} is missing: {why}"), CAPTURE_AGAIN))?;
            let (before, after, info) = match (after, moments.last()) {
                (Ok(after), Some(later)) if after.bytes() != before.bytes() && (info.inexact || later.inexact) => {
                    let info = if later.bytes > info.bytes { later } else { info };
                    let (before, after) = of_one_length(before, after, info)?;
                    (before, Ok(after), info)
                }
                (after, _) => (before, after, info),
            };
            let kind = match (variable, &info.image) {
                (Some(symbol), _) => Kind::Variable(symbol.clone()),
                (_, Some(image)) if image.image_type != CL_MEM_OBJECT_IMAGE1D_BUFFER => {
                    Kind::Image(info.memory.clone())
                }
                _ if info.address.is_some() => Kind::Addressed,
                _ => Kind::Buffer(info.owner().into()),
            };
            let start = if matches!(kind, Kind::Image(_)) { 0 } else { info.address.unwrap_or(info.offset) };
            let fits = start.saturating_add(info.bytes) < ADDRESS_LIMIT
                && after.as_ref().map_or(true, |after| after.bytes() == before.bytes())
                && (launch.info.api == Api::OpenCl || matches!(kind, Kind::Addressed | Kind::Variable(_)));
            ensure!(fits, "the run's index is damaged at {title}");
            let flags = capture.memory_flags.get(&info.memory).copied();
            saved.push((
                kind,
                start,
                Buffer { info: (**info).clone(), title, region: 0, offset: 0, flags, before, has_own_input, after },
            ));
        }
        let memory = Self { gaps, ..Self::arrange(saved) };
        memory.remark_on_lost_aliases();
        Ok(memory)
    }

    /// Buffers share a region if they are parts of one OpenCL object, or if their addresses overlap.
    fn arrange(mut saved: Vec<(Kind, u64, Buffer)>) -> Self {
        saved.sort_by(|a, b| (&a.0, a.1).cmp(&(&b.0, b.1)));
        let mut memory = Self::default();
        for (kind, start, buffer) in saved {
            let joins = |last: &Region| last.kind == kind && (kind != Kind::Addressed || start < last.end());
            if !memory.regions.last().is_some_and(joins) {
                memory.regions.push(Region { kind, start, bytes: 0 });
            }
            let index = memory.regions.len() - 1;
            let region = &mut memory.regions[index];
            let offset = start - region.start;
            region.bytes = region.bytes.max(offset + buffer.info.bytes);
            memory.buffers.push(Buffer { region: index, offset, ..buffer });
        }
        memory.buffers.sort_by_key(|buffer| (buffer.info.arg, buffer.info.arg_offset));
        memory
    }

    fn remark_on_lost_aliases(&self) {
        for image in self.buffers.iter().filter(|buffer| matches!(self.regions[buffer.region].kind, Kind::Image(_))) {
            let shares = |other: &&Buffer| other.region != image.region && other.info.owner() == image.info.owner();
            if let Some(other) = self.buffers.iter().find(shares) {
                remark(&format!(
                    "{} shared its pixels with {}, and has a copy of its own here",
                    image.title, other.title
                ));
            }
        }
    }

    /// The position of the buffer to pass as this argument. Where a type rule cut the argument's own dump short, that is
    /// the one with all of the object.
    pub fn of_argument(&self, arg: usize) -> Option<usize> {
        let own = self.buffers.iter().find(|it| it.info.arg as usize == arg && it.info.arg_offset.is_none())?;
        let alike = self.buffers.iter().enumerate().filter(|(_, other)| other.starts_like(own));
        alike.min_by_key(|(_, buffer)| Reverse(buffer.info.bytes)).map(|(position, _)| position)
    }

    /// Whether the kernel only reads the region, through all of its buffers.
    pub fn is_read_only(&self, region: usize) -> bool {
        self.buffers.iter().filter(|buffer| buffer.region == region).all(|buffer| buffer.info.read_only)
    }

    /// What the program let kernels do with a buffer, as `cl_mem_flags`.
    pub fn access(&self, buffer: &Buffer) -> u64 {
        let is_image = matches!(self.regions[buffer.region].kind, Kind::Image(_));
        match buffer.flags.map(|flags| flags & ACCESS_FLAGS) {
            // Some formats can only be read.
            None if is_image && self.is_read_only(buffer.region) => CL_MEM_READ_ONLY,
            None | Some(0) => CL_MEM_READ_WRITE,
            Some(access) => access,
        }
    }

    /// The `cl_mem_flags` to allocate a region with: those of its buffers, and an access that allows that of each.
    pub fn flags(&self, region: usize) -> u64 {
        let kept = match self.regions[region].kind {
            // The flags that bar the host would bar the comparison.
            Kind::Buffer(_) => CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR,
            Kind::Addressed => CL_MEM_SVM_FINE_GRAIN_BUFFER | CL_MEM_SVM_ATOMICS,
            Kind::Image(_) | Kind::Variable(_) => 0,
        };
        let (mut access, mut others) = (0, 0);
        for buffer in self.buffers.iter().filter(|buffer| buffer.region == region) {
            access |= self.access(buffer);
            others |= buffer.flags.unwrap_or(0) & kept;
        }
        others | if access.is_power_of_two() { access } else { CL_MEM_READ_WRITE }
    }
}

impl Buffer {
    /// Whether both begin at the same place of the same object.
    pub fn starts_like(&self, other: &Self) -> bool {
        (&self.info.memory, self.region, self.offset) == (&other.info.memory, other.region, other.offset)
    }

    pub fn input(&self) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.info.bytes as usize];
        self.before.read_at(0, &mut bytes)?;
        Ok(bytes)
    }
}

impl Region {
    pub fn end(&self) -> u64 {
        self.start + self.bytes
    }

    pub fn has_address(&self) -> bool {
        matches!(self.kind, Kind::Addressed | Kind::Variable(_)) && self.start != 0
    }
}

/// The region that a copy of the whole image takes, in OpenCL's terms.
pub fn image_region(image: &Image) -> [u64; 3] {
    let region = match image.image_type {
        CL_MEM_OBJECT_IMAGE2D => [image.width, image.height, 1],
        CL_MEM_OBJECT_IMAGE3D => [image.width, image.height, image.depth],
        CL_MEM_OBJECT_IMAGE2D_ARRAY => [image.width, image.height, image.layers],
        CL_MEM_OBJECT_IMAGE1D_ARRAY => [image.width, image.layers, 1],
        _ => [image.width, 1, 1],
    };
    region.map(|length| length.max(1))
}

/// In a pool, the launch itself can change the estimate of a buffer's end. Past the end of the output it changed
/// nothing, and what it wrote past the end of the input started as zeros for all we know.
fn of_one_length(before: Dump, after: Dump, info: &index::Buffer) -> Result<(Dump, Dump)> {
    let mut bytes = vec![0; info.bytes as usize];
    before.read_at(0, &mut bytes[..before.bytes() as usize])?;
    let input = Dump::from_bytes(&before.name, bytes.clone()).described_by(info);
    after.read_at(0, &mut bytes[..after.bytes() as usize])?;
    Ok((input, Dump::from_bytes(&after.name, bytes).described_by(info)))
}

fn holds(buffer: &index::Buffer, address: Option<u64>) -> bool {
    buffer.address.zip(address).is_some_and(|(start, address)| address.wrapping_sub(start) < buffer.bytes)
}

fn title(launch: &index::Launch, buffer: &index::Buffer, variable: Option<&String>) -> String {
    match (variable, launch.args.get(buffer.arg as usize).map(|arg| &arg.name)) {
        (Some(symbol), _) => format!("variable {symbol}"),
        _ if buffer.tensor.is_some() || buffer.tensor_type().is_some() => {
            let terms: Vec<_> = [buffer.tensor.clone(), buffer.tensor_type()].into_iter().flatten().collect();
            format!("{} (argument {})", terms.join(", "), buffer.arg_text())
        }
        (_, Some(Some(name))) => format!("argument {} ({name})", buffer.arg_text()),
        (_, Some(None)) => format!("argument {}", buffer.arg_text()),
        (_, None) => format!("memory {}", buffer.memory),
    }
}

fn dump(process: &Process, moments: &[Arc<index::Buffer>], when: When) -> Result<Dump, String> {
    let buffer = moments.iter().find(|buffer| buffer.when == when).ok_or("the program ended before it was saved")?;
    if buffer.after_graph {
        return Err("it was saved after the whole graph, not next to this node".into());
    }
    Dump::of_buffer(process, buffer).map_err(|error| format!("{error:#}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..ProptestConfig::default() })]
        #[test]
        fn regions_are_apart_and_hold_each_buffer_at_its_address(
            ranges in prop::collection::vec((1..200u64, 1..40u64), 1..12),
        ) {
            let saved = ranges.iter().zip(0..).map(|(&(start, bytes), arg)| {
                let info = index::Buffer { arg, bytes, ..Default::default() };
                let (before, after) = (Dump::from_bytes("", Vec::new()), Err(String::new()));
                let (title, has_own_input) = (String::new(), true);
                (Kind::Addressed, start, Buffer { info, title, region: 0, offset: 0, flags: None, before, has_own_input, after })
            });
            let memory = Memory::arrange(saved.collect());
            prop_assert!(memory.regions.windows(2).all(|pair| pair[0].end() <= pair[1].start));
            for (buffer, &(start, bytes)) in memory.buffers.iter().zip(&ranges) {
                let region = &memory.regions[buffer.region];
                prop_assert!(region.start + buffer.offset == start && start + bytes <= region.end());
            }
            let covered = (0..240).filter(|at| ranges.iter().any(|(start, bytes)| (*start..start + bytes).contains(at)));
            prop_assert_eq!(memory.regions.iter().map(|region| region.bytes).sum::<u64>(), covered.count() as u64);
        }
    }
}
