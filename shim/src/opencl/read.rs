//! Copies any kind of memory to the host.

use super::arguments::Operand;
use super::chain::{Chain, enqueue};
use super::driver::Owned;
use super::image;
use super::memory::{Form, Region};
use crate::observe::Source;
use crate::observe::worker::Fence;
use opencl_sys::{CL_FALSE, CL_MEM_HOST_NO_ACCESS, CL_MEM_HOST_WRITE_ONLY};
use std::ops::Range;

/// The memory must stay live while this is used.
pub struct Reader<'a> {
    pub chain: &'a mut Chain,
    pub region: &'a Region,
}

impl Operand {
    pub fn reader<'a>(&'a self, chain: &'a mut Chain) -> Reader<'a> {
        Reader { chain, region: &self.region }
    }
}

impl Source for Reader<'_> {
    fn granule(&self) -> u64 {
        if let Form::Image { pixel, .. } = self.region.memory.form { pixel } else { 1 }
    }

    unsafe fn copy(&mut self, offset: u64, length: u64, to: *mut u8) -> Result<Fence, String> {
        let (memory, start) = (&self.region.memory, self.region.offset + offset);
        self.chain.will_read(memory);
        // SAFETY: the buffer holds these bytes, and the caller keeps room for them.
        let read = |chain: &mut Chain, handle, start| unsafe {
            enqueue!(chain, clEnqueueReadBuffer(handle, CL_FALSE, start, length, to))
        };
        let is_hidden = memory.flags & (CL_MEM_HOST_NO_ACCESS | CL_MEM_HOST_WRITE_ONLY) != 0;
        match &memory.form {
            Form::Svm(allocator) => {
                // SAFETY: the allocation holds these bytes, and the caller keeps room for them.
                unsafe { self.chain.read_at(*allocator, memory.handle + start, length, to) }?
            }
            Form::Buffer if !is_hidden => read(self.chain, memory.handle, start)?,
            // One command at most may write to the host: after a failure nothing would say when the others are done.
            Form::Image { image, .. } if !is_hidden && length == memory.size => {
                let (origin, region) = ([0; 3], image::extent(image));
                // SAFETY: that is the whole image, and the caller keeps room for it.
                unsafe {
                    enqueue!(self.chain, clEnqueueReadImage(memory.handle, CL_FALSE, &origin, &region, 0, 0, to))
                }?;
            }
            _ => {
                let copy = self.chain.keep_buffer(Owned::scratch(self.chain.queue.context, length)?);
                copy_on_device(self.chain, self.region, offset..offset + length, copy)?;
                read(self.chain, copy, 0)?;
            }
        }
        Ok(self.chain.fence())
    }
}

/// Copies part of a buffer or an image to the start of `copy`, a plain buffer of ours that has room for it.
pub fn copy_on_device(chain: &mut Chain, region: &Region, bytes: Range<u64>, copy: u64) -> Result<(), String> {
    let (from, length) = (region.memory.handle, bytes.end - bytes.start);
    let Form::Image { image, pixel } = &region.memory.form else {
        // SAFETY: both buffers hold these bytes.
        unsafe { enqueue!(chain, clEnqueueCopyBuffer(from, copy, region.offset + bytes.start, 0, length)) }?;
        return Ok(());
    };
    let mut at = 0;
    for (origin, sides) in image::boxes(image::extent(image), bytes.start / pixel..bytes.end / pixel) {
        // SAFETY: the box is inside the image, and the buffer has room for all boxes.
        unsafe { enqueue!(chain, clEnqueueCopyImageToBuffer(from, copy, &origin, &sides, at)) }?;
        at += sides.iter().product::<u64>() * pixel;
    }
    Ok(())
}
