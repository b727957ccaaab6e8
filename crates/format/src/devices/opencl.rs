use opencl_sys::*;
use std::ptr::null_mut;

use super::{Found, Platform, c_text};
use crate::call_driver;
use crate::driver::{Api, Error, Resolve};
use crate::index::Device;

/// Bits of `cl_device_type`. A simulator claims several, and the first counts.
const TYPES: [(u64, &str); 3] =
    [(CL_DEVICE_TYPE_GPU, "GPU"), (CL_DEVICE_TYPE_CPU, "CPU"), (CL_DEVICE_TYPE_ACCELERATOR, "ACCELERATOR")];

/// Holds a resolver that the caller of `query` vouched for.
pub struct Driver<'a>(pub Resolve<'a>);

/// OpenCL's two-step query: `ask(0, NULL, &count)`, then `ask(count, items, NULL)`.
fn list<T: Default + Clone, N: Default + Copy + TryInto<usize>>(
    ask: impl Fn(N, *mut T, *mut N) -> Result<(), Error>,
) -> Result<Vec<T>, Error> {
    let mut count = N::default();
    match ask(N::default(), null_mut(), &raw mut count) {
        Err(Error::Failed { code: CL_DEVICE_NOT_FOUND | CL_PLATFORM_NOT_FOUND_KHR, .. }) => return Ok(Vec::new()),
        other => other?,
    }
    let mut items = vec![T::default(); count.try_into().unwrap_or(0)];
    if !items.is_empty() {
        ask(count, items.as_mut_ptr(), null_mut())?;
    }
    Ok(items)
}

impl Driver<'_> {
    pub fn platforms(&self) -> Result<Vec<Platform>, Error> {
        // SAFETY: the types are those of cl.h, and `list` passes as much room as it says.
        let ids =
            list::<u64, u32>(|room, ids, count| unsafe { call_driver!(self.0, clGetPlatformIDs(room, ids, count)) })?;
        let mut platforms = Vec::new();
        let mut first_index = 0;
        for id in ids {
            let mut platform = Platform {
                api: Api::OpenCl,
                name: String::new(),
                version: String::new(),
                devices: Vec::new(),
                problem: None,
            };
            platform.problem = self.fill(&mut platform, id, first_index).err();
            first_index += platform.devices.len() as u32;
            platforms.push(platform);
        }
        Ok(platforms)
    }

    fn fill(&self, platform: &mut Platform, id: u64, first_index: u32) -> Result<(), Error> {
        let info = |name: u32| {
            // SAFETY: as in `platforms`, and the driver gave this platform.
            list::<u8, usize>(|room, to, size| unsafe {
                call_driver!(self.0, clGetPlatformInfo(id, name, room, to, size))
            })
        };
        platform.name = c_text(&info(CL_PLATFORM_NAME)?);
        platform.version = c_text(&info(CL_PLATFORM_VERSION)?);
        // SAFETY: as above.
        let handles = list::<u64, u32>(|room, to, count| unsafe {
            call_driver!(self.0, clGetDeviceIDs(id, CL_DEVICE_TYPE_ALL, room, to, count))
        })?;
        for (index, handle) in (first_index..).zip(handles) {
            let device = Device { index, platform: platform.name.clone(), ..self.device(handle)? };
            platform.devices.push(Found { handle, device });
        }
        Ok(())
    }

    fn device(&self, id: u64) -> Result<Device, Error> {
        let info = |name: u32| {
            // SAFETY: as in `platforms`, and the driver gave this device.
            list::<u8, usize>(|room, to, size| unsafe {
                call_driver!(self.0, clGetDeviceInfo(id, name, room, to, size))
            })
        };
        let text = |name| info(name).map(|bytes| c_text(&bytes));
        let number = |name| info(name).map(|bytes| bytes.iter().rfold(0, |high, low| high << 8 | u64::from(*low)));
        // A driver may refuse the query for a feature that it lacks.
        let has = |name| number(name).is_ok_and(|value| value != 0);
        let type_bits = number(CL_DEVICE_TYPE)?;
        Ok(Device {
            api: Api::OpenCl.into(),
            device_type: TYPES.iter().find(|(bit, _)| type_bits & bit != 0).map_or("CUSTOM", |(_, name)| name).into(),
            name: text(CL_DEVICE_NAME)?,
            version: text(CL_DEVICE_VERSION)?,
            compute_units: number(CL_DEVICE_MAX_COMPUTE_UNITS)?,
            max_work_group_size: number(CL_DEVICE_MAX_WORK_GROUP_SIZE)?,
            local_memory_bytes: number(CL_DEVICE_LOCAL_MEM_SIZE)?,
            global_memory_bytes: number(CL_DEVICE_GLOBAL_MEM_SIZE)?,
            max_allocation_bytes: number(CL_DEVICE_MAX_MEM_ALLOC_SIZE)?,
            double_support: has(CL_DEVICE_DOUBLE_FP_CONFIG),
            unified_memory: has(CL_DEVICE_HOST_UNIFIED_MEMORY),
            driver_version: text(CL_DRIVER_VERSION)?,
            extensions: text(CL_DEVICE_EXTENSIONS)?.split_whitespace().map(str::to_owned).collect(),
            ..Device::default()
        })
    }
}
