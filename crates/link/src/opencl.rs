//! Exports OpenCL buffers and images.

use std::ffi::c_void;
use std::path::Path;
use std::ptr::null_mut;

use gputap_format::call_driver;
use gputap_format::driver::{Error, check};
use opencl_sys::*;

use crate::export::{Export, ExportError, driver_failed};
use crate::preload::driver;

type Handle = *mut c_void;

const NULL: Handle = null_mut();
/// Those that an image lacks are 0.
const IMAGE_EXTENTS: [u32; 4] = [CL_IMAGE_WIDTH, CL_IMAGE_HEIGHT, CL_IMAGE_DEPTH, CL_IMAGE_ARRAY_SIZE];

/// Waits for the queue's work, writes the first `width * height * elemsize` bytes of `mem` to a dump file, and says
/// so on standard output. An image counts as its pixels, without padding.
///
/// # Safety
///
/// `queue` must be a live `cl_command_queue` and `mem` a live `cl_mem`, or null.
pub unsafe fn export_cl(
    queue: *mut c_void,
    mem: *mut c_void,
    width: usize,
    height: usize,
    elemsize: usize,
    path: impl AsRef<Path>,
) -> Result<(), ExportError> {
    let export = Export::new("OpenCL", width, height, elemsize, path.as_ref())?;
    if queue.is_null() || mem.is_null() {
        return Err(ExportError::Argument(if queue.is_null() { "queue" } else { "mem" }));
    }
    let source = Source { queue, mem };
    let contents = source.contents().map_err(driver_failed)?;
    export.must_fit(contents.bytes)?;
    // A blocking read alone would overtake earlier commands of an out-of-order queue.
    source.finish().map_err(driver_failed)?;
    let copy = source.readable_copy(&contents, export.bytes).map_err(driver_failed)?;
    let buffer = copy.as_ref().map_or(mem, |copy| copy.0);
    // SAFETY: the handles are live, and the read blocks until it has filled the piece.
    export.write_device(|offset, piece| unsafe {
        call_driver!(
            driver,
            clEnqueueReadBuffer(queue, buffer, CL_TRUE, offset, piece.len(), piece.as_mut_ptr(), 0_u32, NULL, NULL)
        )
    })
}

/// Handles that the caller of `export_cl` vouched for.
#[derive(Clone, Copy)]
struct Source {
    queue: Handle,
    mem: Handle,
}

struct Contents {
    bytes: usize,
    image_region: Option<[usize; 3]>,
}

impl Source {
    /// A narrower answer fills the low bytes.
    fn info(&self, name: u32) -> Result<usize, Error> {
        let mut value = 0_usize;
        // SAFETY: the object is live, and there is room for 8 bytes.
        unsafe { call_driver!(driver, clGetMemObjectInfo(self.mem, name, 8_usize, &raw mut value, NULL)) }
            .map(|()| value)
    }

    fn image_info(&self, name: u32) -> Result<usize, Error> {
        let mut value = 0_usize;
        // SAFETY: as in `info`.
        unsafe { call_driver!(driver, clGetImageInfo(self.mem, name, 8_usize, &raw mut value, NULL)) }.map(|()| value)
    }

    fn finish(&self) -> Result<(), Error> {
        // SAFETY: the queue is live.
        unsafe { call_driver!(driver, clFinish(self.queue)) }
    }

    fn contents(&self) -> Result<Contents, Error> {
        if self.info(CL_MEM_TYPE)? == CL_MEM_OBJECT_BUFFER as usize {
            return Ok(Contents { bytes: self.info(CL_MEM_SIZE)?, image_region: None });
        }
        let mut extents = IMAGE_EXTENTS.iter().map(|name| self.image_info(*name)).collect::<Result<Vec<_>, _>>()?;
        extents.retain(|extent| *extent != 0);
        let region = std::array::from_fn(|axis| extents.get(axis).copied().unwrap_or(1));
        let bytes = self.image_info(CL_IMAGE_ELEMENT_SIZE)? * region.iter().product::<usize>();
        Ok(Contents { bytes, image_region: Some(region) })
    }

    /// A plain buffer with the same first bytes, where the host cannot read the object as one.
    fn readable_copy(&self, contents: &Contents, wanted: usize) -> Result<Option<Buffer>, Error> {
        let hidden = self.info(CL_MEM_FLAGS)? as u64 & (CL_MEM_HOST_NO_ACCESS | CL_MEM_HOST_WRITE_ONLY) != 0;
        let bytes = if contents.image_region.is_some() { contents.bytes } else { wanted };
        if wanted == 0 || !(hidden || contents.image_region.is_some()) {
            return Ok(None);
        }
        let (Self { queue, mem }, context, mut code) = (*self, self.info(CL_MEM_CONTEXT)?, 0_i32);
        // SAFETY: the types are those of cl.h, the handles are live, and each array has three values.
        let copy = unsafe {
            let copy =
                call_driver!(driver, clCreateBuffer(context, CL_MEM_READ_WRITE, bytes, NULL, &raw mut code) -> Handle)?;
            check("clCreateBuffer", code)?;
            let copy = Buffer(copy);
            match &contents.image_region {
                Some(region) => call_driver!(
                    driver,
                    clEnqueueCopyImageToBuffer(queue, mem, copy.0, &[0_usize; 3], region, 0_usize, 0_u32, NULL, NULL)
                ),
                None => call_driver!(
                    driver,
                    clEnqueueCopyBuffer(queue, mem, copy.0, 0_usize, 0_usize, bytes, 0_u32, NULL, NULL)
                ),
            }?;
            copy
        };
        self.finish()?;
        Ok(Some(copy))
    }
}

struct Buffer(Handle);

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: this is the only reference to a buffer that `readable_copy` made.
        let _ = unsafe { call_driver!(driver, clReleaseMemObject(self.0)) };
    }
}
