//! The buffers, sub-buffers, images and SVM of a launch.

use super::{Handle, NONE, Target};
use crate::drivers::resolve;
use crate::replay::memory::{ACCESS_FLAGS, Buffer, Kind, Memory, Region, image_region};
use crate::replay::{Recipe, Relocation, remark};
use anyhow::{Context, Result, ensure};
use gputap_format::call_driver;
use gputap_format::driver::Error;
use gputap_format::index::{ArgValue, Image};
use gputap_format::text::size;
use opencl_sys::*;

/// That of the largest OpenCL type. SVM keeps its recorded address modulo this.
const SVM_ALIGNMENT: u64 = 128;

#[derive(Clone, Copy)]
pub enum Object {
    Buffer(Handle),
    /// With the region that covers it.
    Image(Handle, [u64; 3]),
    /// An SVM pointer.
    Shared(u64),
}

/// `cl_image_desc`.
#[repr(C)]
#[derive(Default)]
struct ImageDescription {
    image_type: u32,
    /// Width, height, depth and layers.
    sizes: [u64; 4],
    pitches: [u64; 2],
    mip_levels: u32,
    samples: u32,
    buffer: Handle,
}

pub struct Objects {
    /// One for each of the recipe's buffers.
    pub all: Vec<Object>,
    /// The SVM allocations.
    pub shared: Vec<u64>,
    pub relocation: Relocation,
}

impl Objects {
    pub fn new(target: Target, recipe: &Recipe) -> Result<Self> {
        let memory = &recipe.memory;
        let uses_svm = memory.regions.iter().any(Region::has_address);
        let svm = uses_svm && svm_capabilities(target.device) != 0;
        if uses_svm && !svm {
            ensure!(!stores_addresses(recipe)?, "the device has no SVM, and the launch's data hold SVM pointers");
            remark("the device has no SVM, so buffers stand in for it");
        }
        let (mut regions, mut all) = (vec![None; memory.regions.len()], Vec::<Object>::new());
        for buffer in &memory.buffers {
            let cannot = || format!("cannot create {} of {}", buffer.title, size(buffer.info.bytes));
            let whole = match regions[buffer.region] {
                Some(whole) => whole,
                None => allocate(target, memory, buffer, svm).with_context(cannot)?,
            };
            regions[buffer.region] = Some(whole);
            let is_same = |other: &Buffer| other.starts_like(buffer) && other.info.bytes == buffer.info.bytes;
            let same = memory.buffers.iter().zip(&all).find(|(other, _)| is_same(other));
            all.push(same.map_or_else(|| part(target, memory, buffer, whole), |it| Ok(*it.1)).with_context(cannot)?);
        }
        let placed = || {
            let address = |(region, object)| {
                if let Some(Object::Shared(address)) = object { Some((region, address)) } else { None }
            };
            memory.regions.iter().zip(regions.iter().copied()).filter_map(address)
        };
        Ok(Self { all, shared: placed().map(|it| it.1).collect(), relocation: Relocation::new(placed()) })
    }
}

fn svm_capabilities(device: Handle) -> u64 {
    let mut bits = 0_u64;
    // SAFETY: the answer is one bit field. A device from before OpenCL 2.0 refuses the question.
    let asked = unsafe {
        call_driver!(resolve, clGetDeviceInfo(device, CL_DEVICE_SVM_CAPABILITIES, 8_usize, &raw mut bits, NONE))
    };
    asked.map_or(0, |()| bits)
}

/// Leaves out the kinds of SVM that the device lacks.
fn svm_flags(device: Handle, buffer: &Buffer, mut flags: u64) -> u64 {
    let kinds = [
        (CL_MEM_SVM_FINE_GRAIN_BUFFER, CL_DEVICE_SVM_FINE_GRAIN_BUFFER, "fine-grained SVM"),
        (CL_MEM_SVM_ATOMICS, CL_DEVICE_SVM_ATOMICS, "SVM atomics"),
    ];
    for (flag, capability, name) in kinds {
        if flags & flag != 0 && svm_capabilities(device) & capability == 0 {
            remark(&format!("the device has no {name}, so {} goes without", buffer.title));
            flags &= !flag;
        }
    }
    flags
}

fn stores_addresses(recipe: &Recipe) -> Result<bool> {
    let anywhere = Relocation::new(recipe.memory.regions.iter().map(|region| (region, 0)));
    for buffer in &recipe.memory.buffers {
        if anywhere.apply(buffer.info.address.unwrap_or(0), &mut buffer.input()?) > 0 {
            return Ok(true);
        }
    }
    let holds =
        |value: &ArgValue| matches!(value, ArgValue::Bytes { hex, .. } if anywhere.apply(0, &mut hex.clone()) > 0);
    Ok(recipe.arguments().any(holds))
}

/// The object for the whole region that `buffer` is in.
fn allocate(target: Target, memory: &Memory, buffer: &Buffer, svm: bool) -> Result<Object> {
    let (region, flags) = (&memory.regions[buffer.region], memory.flags(buffer.region));
    match (&region.kind, &buffer.info.image) {
        (Kind::Image(_), Some(image)) => create_image(target, memory, buffer, image, 0),
        (Kind::Addressed, _) if svm => {
            let (lead, flags) = (region.start % SVM_ALIGNMENT, svm_flags(target.device, buffer, flags));
            // SAFETY: the types are those of cl.h.
            let start =
                unsafe { call_driver!(resolve, clSVMAlloc(target.context, flags, lead + region.bytes, 0_u32) -> u64) }?;
            ensure!(start != 0, "clSVMAlloc failed");
            Ok(Object::Shared(start + lead))
        }
        (Kind::Addressed, _) => create_buffer(target, flags & ACCESS_FLAGS, region.bytes),
        _ => create_buffer(target, flags, region.bytes),
    }
}

fn create_buffer(target: Target, flags: u64, bytes: u64) -> Result<Object> {
    let mut host = NONE;
    if flags & CL_MEM_USE_HOST_PTR != 0 {
        // Whole pages, which every driver can use in place. They last as long as the process.
        host = Box::leak(Box::new(memmap2::MmapMut::map_anon(bytes as usize)?)).as_mut_ptr();
    }
    // SAFETY: the types are those of cl.h, and the host's memory has that size.
    Ok(Object::Buffer(unsafe { create!(clCreateBuffer(target.context, flags, bytes, host)) }?))
}

fn part(target: Target, memory: &Memory, buffer: &Buffer, whole: Object) -> Result<Object> {
    let (range, region) = ([buffer.offset, buffer.info.bytes], &memory.regions[buffer.region]);
    let access = memory.access(buffer);
    let is_whole = range == [0, region.bytes] && access == memory.flags(buffer.region) & ACCESS_FLAGS;
    let handle = match whole {
        Object::Shared(start) => return Ok(Object::Shared(start + buffer.offset)),
        Object::Buffer(handle) | Object::Image(handle, _) if is_whole => handle,
        Object::Buffer(handle) | Object::Image(handle, _) => {
            remark_on_alignment(target.device, buffer);
            // SAFETY: the range has the layout of `cl_buffer_region`.
            unsafe { create!(clCreateSubBuffer(handle, access, CL_BUFFER_CREATE_TYPE_REGION, range.as_ptr())) }?
        }
    };
    match (whole, &buffer.info.image) {
        (Object::Image(..), _) => Ok(whole),
        (_, Some(image)) => create_image(target, memory, buffer, image, handle),
        (_, None) => Ok(Object::Buffer(handle)),
    }
}

/// Devices differ in the alignment that they ask of a sub-buffer, and not every driver refuses a wrong one.
fn remark_on_alignment(device: Handle, buffer: &Buffer) {
    let mut bits = 0_u32;
    // SAFETY: the answer is one `cl_uint`.
    let asked = unsafe {
        call_driver!(resolve, clGetDeviceInfo(device, CL_DEVICE_MEM_BASE_ADDR_ALIGN, 4_usize, &raw mut bits, NONE))
    };
    let (title, offset, alignment) = (&buffer.title, buffer.offset, u64::from(bits / 8));
    if asked.is_ok() && !offset.is_multiple_of(alignment.max(1)) {
        remark(&format!("{title} is a sub-buffer at offset {offset}, and this device wants a multiple of {alignment}"));
    }
}

fn create_image(target: Target, memory: &Memory, buffer: &Buffer, image: &Image, storage: Handle) -> Result<Object> {
    let flags = memory.access(buffer);
    let format = [image.channel_order, image.channel_type];
    let (image_type, sizes) = (image.image_type, [image.width, image.height, image.depth, image.layers]);
    let description = ImageDescription { image_type, sizes, buffer: storage, ..Default::default() };
    let mut pixel = 0_u64;
    // SAFETY: format and description have the layouts of cl.h, and the answer is one `size_t`.
    let handle = unsafe {
        let handle = create!(clCreateImage(target.context, flags, format.as_ptr(), &raw const description, NONE))?;
        call_driver!(resolve, clGetImageInfo(handle, CL_IMAGE_ELEMENT_SIZE, 8_usize, &raw mut pixel, NONE))?;
        handle
    };
    let region = image_region(image);
    let bytes = region.into_iter().try_fold(pixel, u64::checked_mul);
    ensure!(bytes == Some(buffer.info.bytes), "the dump does not have the size of the image");
    Ok(Object::Image(handle, region))
}

impl Object {
    /// # Safety
    /// `bytes` has the object's size.
    pub unsafe fn write(self, queue: Handle, bytes: &[u8]) -> Result<(), Error> {
        let (from, length, origin) = (bytes.as_ptr(), bytes.len(), [0_u64; 3]);
        // SAFETY: the types are those of cl.h, and each call blocks until it is done with the bytes.
        unsafe {
            match self {
                Self::Buffer(to) => {
                    call_driver!(
                        resolve,
                        clEnqueueWriteBuffer(queue, to, CL_TRUE, 0_usize, length, from, 0_u32, NONE, NONE)
                    )
                }
                Self::Image(to, region) => {
                    let (origin, region) = (origin.as_ptr(), region.as_ptr());
                    call_driver!(
                        resolve,
                        clEnqueueWriteImage(
                            queue, to, CL_TRUE, origin, region, 0_usize, 0_usize, from, 0_u32, NONE, NONE
                        )
                    )
                }
                Self::Shared(to) => {
                    call_driver!(resolve, clEnqueueSVMMemcpy(queue, CL_TRUE, to, from, length, 0_u32, NONE, NONE))
                }
            }
        }
    }

    /// # Safety
    /// `bytes` has the object's size.
    pub unsafe fn read(self, queue: Handle, bytes: &mut [u8]) -> Result<(), Error> {
        let (to, length, origin) = (bytes.as_mut_ptr(), bytes.len(), [0_u64; 3]);
        // SAFETY: as in `write`.
        unsafe {
            match self {
                Self::Buffer(from) => {
                    call_driver!(
                        resolve,
                        clEnqueueReadBuffer(queue, from, CL_TRUE, 0_usize, length, to, 0_u32, NONE, NONE)
                    )
                }
                Self::Image(from, region) => {
                    let (origin, region) = (origin.as_ptr(), region.as_ptr());
                    call_driver!(
                        resolve,
                        clEnqueueReadImage(
                            queue, from, CL_TRUE, origin, region, 0_usize, 0_usize, to, 0_u32, NONE, NONE
                        )
                    )
                }
                Self::Shared(from) => {
                    call_driver!(resolve, clEnqueueSVMMemcpy(queue, CL_TRUE, to, from, length, 0_u32, NONE, NONE))
                }
            }
        }
    }
}
