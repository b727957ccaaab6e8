//! Device memory at the addresses that the launch was recorded with.

use crate::drivers::resolve;
use crate::replay::memory::{Kind, Region};
use crate::replay::remark;
use anyhow::{Context, Result};
use gputap_format::call_driver;
use gputap_format::driver::Error;
use gputap_format::text::size;
use std::ops::Range;

/// The driver takes address space from the system in blocks of this size, so a hint fares best at their bounds.
const BLOCK: u64 = 32 << 20;
/// What `cuMemAlloc` promises, and so the most that a kernel can count on.
const ALIGNMENT: u64 = 256;
const PINNED: u32 = 1;
const ON_DEVICE: u32 = 1;
const READ_WRITE: u32 = 3;

/// `CUmemAllocationProp`.
#[repr(C)]
#[derive(Default)]
struct Properties {
    kind: u32,
    handle_types: u32,
    location: [u32; 2],
    unused: [u64; 2],
}

/// Address space for neighbouring regions. Those keep their distances even if they have to move.
pub struct Span {
    recorded: Range<u64>,
    /// Where it starts now, if it is reserved.
    start: Option<u64>,
}

/// Reserves the recorded addresses. It comes before the context and the module, which take addresses of their own.
pub fn reserve(regions: &[Region]) -> Vec<Span> {
    let spans = rounded(regions, BLOCK).into_iter();
    spans.map(|recorded| Span { start: reserve_at(&recorded), recorded }).collect()
}

/// The range's start, if the driver grants just that.
fn reserve_at(range: &Range<u64>) -> Option<u64> {
    let start = reserve_near(range).ok()?;
    if start != range.start {
        // SAFETY: it was just reserved.
        let _ = unsafe { call_driver!(resolve, cuMemAddressFree(start, range.end - range.start)) };
    }
    (start == range.start).then_some(start)
}

fn reserve_near(range: &Range<u64>) -> Result<u64, Error> {
    let (mut start, bytes) = (0_u64, range.end - range.start);
    // SAFETY: the types are those of cuda.h.
    unsafe { call_driver!(resolve, cuMemAddressReserve(&raw mut start, bytes, 0_usize, range.start, 0_u64)) }?;
    Ok(start)
}

/// Gives the address of each region that is no variable. What lies between them in a granule is zero.
pub fn map(regions: &[Region], spans: &[Span], device: i32) -> Result<Vec<u64>> {
    let properties = Properties { kind: PINNED, location: [ON_DEVICE, device as u32], ..Default::default() };
    let mut granule = 0_u64;
    // SAFETY: the properties have the layout of cuda.h, and the answer is one `size_t`.
    let asked =
        unsafe { call_driver!(resolve, cuMemGetAllocationGranularity(&raw mut granule, &raw const properties, 0_u32)) };
    if asked.is_err() || !BLOCK.is_multiple_of(granule) {
        remark("the device cannot map memory at chosen addresses, so the pointers are patched");
        return allocate(regions);
    }
    let mut addresses = vec![0; regions.len()];
    let pieces = rounded(regions, granule);
    for span in spans {
        let pieces: Vec<_> = pieces.iter().filter(|piece| span.recorded.contains(&piece.start)).collect();
        let needed = pieces[0].start..pieces[pieces.len() - 1].end;
        let shift = match span.start {
            Some(_) => 0,
            None => reserve_near(&needed).context("cannot reserve addresses")?.wrapping_sub(needed.start),
        };
        if shift != 0 {
            remark(&format!("the driver refused the address {:#x}, so the pointers there are patched", needed.start));
        }
        for piece in pieces {
            let bytes = piece.end - piece.start;
            let mapped = map_piece(piece.start.wrapping_add(shift), bytes, &properties);
            mapped.with_context(|| format!("cannot map {} of device memory", size(bytes)))?;
        }
        for (region, address) in regions.iter().zip(&mut addresses) {
            if region.kind == Kind::Addressed && needed.contains(&region.start) {
                *address = region.start.wrapping_add(shift);
            }
        }
    }
    Ok(addresses)
}

fn map_piece(start: u64, bytes: u64, properties: &Properties) -> Result<(), Error> {
    let (mut handle, access) = (0_u64, [properties.location[0], properties.location[1], READ_WRITE]);
    // SAFETY: the types and layouts are those of cuda.h, and the range is reserved.
    unsafe {
        call_driver!(resolve, cuMemCreate(&raw mut handle, bytes, &raw const *properties, 0_u64))?;
        call_driver!(resolve, cuMemMap(start, bytes, 0_usize, handle, 0_u64))?;
        call_driver!(resolve, cuMemSetAccess(start, bytes, access.as_ptr(), 1_usize))?;
        call_driver!(resolve, cuMemsetD8_v2(start, 0_u8, bytes))
    }
}

/// Like [`map`], but with an allocation for each region that ends where the region does.
pub fn allocate(regions: &[Region]) -> Result<Vec<u64>> {
    let allocate = |region: &Region| {
        let (mut start, lead) = (0_u64, region.start % ALIGNMENT);
        if region.kind == Kind::Addressed {
            // SAFETY: the types are those of cuda.h.
            unsafe { call_driver!(resolve, cuMemAlloc_v2(&raw mut start, lead + region.bytes)) }
                .with_context(|| format!("cannot allocate {} of device memory", size(region.bytes)))?;
        }
        Ok(start + lead)
    };
    regions.iter().map(allocate).collect()
}

/// The runs of whole units that hold the regions.
fn rounded(regions: &[Region], unit: u64) -> Vec<Range<u64>> {
    let mut runs: Vec<Range<u64>> = Vec::new();
    for region in regions.iter().filter(|region| region.kind == Kind::Addressed) {
        let (start, end) = (region.start / unit * unit, region.end().next_multiple_of(unit));
        match runs.last_mut() {
            Some(last) if start <= last.end => last.end = end,
            _ => runs.push(start..end),
        }
    }
    runs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn regions_that_share_or_touch_a_unit_form_one_run() {
        let regions =
            [(5, 3), (9, 2), (20, 10), (45, 1)].map(|(start, bytes)| Region { kind: Kind::Addressed, start, bytes });
        assert_eq!(rounded(&regions, 10), [0..30, 40..50]);
    }
}
