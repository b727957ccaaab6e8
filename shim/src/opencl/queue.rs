//! Command queues.

use super::driver::ask;
use super::endings::Telling;
use super::holds::Holds;
use super::table::{Table, is_live};
use crate::observe::waits::Waits;
use crate::order::{self, Discipline};
use crate::system::{Lock, key_of};
use crate::track::names;
use gputap_format::journal::Name;
use gputap_specs::Kind;
use opencl_sys::*;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

pub struct Queue {
    pub handle: u64,
    pub name: Name,
    pub context: u64,
    pub device: u64,
    pub device_type: u64,
    pub in_order: bool,
    /// Its driver's `clFinish` may wait only for the commands since the last flush, as that of Mesa 22.3 does.
    pub forgets_flushed: bool,
    /// If its device is a CPU.
    pub telling: Telling,
    pub held: Lock<Held>,
    pub waits: Waits,
    /// How many commands and waits the `order` check has entered on it.
    pub entries: AtomicU64,
}

/// The user events that the queue's commands wait for.
#[derive(Default)]
pub struct Held {
    /// Any of them.
    pub some: Holds,
    /// Every later one.
    pub later: Holds,
}

static QUEUES: Table<Queue> = Table::new();

impl Queue {
    /// Also a queue that has been released.
    pub fn find(handle: u64) -> Option<Arc<Self>> {
        QUEUES.get(handle)
    }

    pub fn live(handle: u64) -> Option<Arc<Self>> {
        Self::find(handle).filter(|_| is_live(Kind::Queue, handle))
    }

    pub fn names_in(context: u64) -> Vec<Name> {
        QUEUES.all().filter(|queue| queue.context == context).map(|queue| queue.name).collect()
    }

    pub fn entries(&self) -> u64 {
        self.entries.load(SeqCst)
    }

    /// Call it between entering a command or wait in the order and passing that to the driver.
    pub fn count_entry(&self) {
        self.entries.fetch_add(1, SeqCst);
    }

    pub fn for_order(&self) -> order::Queue {
        let discipline = if self.in_order { Discipline::InOrder } else { Discipline::OutOfOrder };
        order::Queue { id: key_of(self.name), context: self.context, discipline }
    }

    /// Oclgrind claims to be every type of device.
    pub fn is_simulated(&self) -> bool {
        self.device_type & CL_DEVICE_TYPE_CPU != 0 && self.device_type & CL_DEVICE_TYPE_GPU != 0
    }

    pub fn is_cpu(&self) -> bool {
        self.device_type & (CL_DEVICE_TYPE_CPU | CL_DEVICE_TYPE_GPU) == CL_DEVICE_TYPE_CPU
    }

    /// Asks about a queue that the driver has just made or accepted.
    pub fn learn(handle: u64) -> Arc<Self> {
        let number = |name| ask!(answer, clGetCommandQueueInfo(handle, name)).unwrap_or(0u64);
        let device = number(CL_QUEUE_DEVICE);
        let [platform, version] = [CL_PLATFORM_NAME, CL_PLATFORM_VERSION].map(|name| of_platform(device, name));
        let queue = Self {
            handle,
            name: names::name(Kind::Queue, handle),
            context: number(CL_QUEUE_CONTEXT),
            device,
            device_type: ask!(answer, clGetDeviceInfo(device, CL_DEVICE_TYPE)).unwrap_or(0),
            in_order: number(CL_QUEUE_PROPERTIES) & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0,
            forgets_flushed: platform == "rusticl",
            telling: Telling::of(&platform, &version),
            held: Lock::default(),
            waits: Waits::default(),
            entries: AtomicU64::new(0),
        };
        super::devices::note(queue.device);
        QUEUES.insert(handle, queue)
    }
}

fn of_platform(device: u64, name: u32) -> String {
    let platform: Option<u64> = ask!(answer, clGetDeviceInfo(device, CL_DEVICE_PLATFORM));
    platform.and_then(|platform| ask!(text, clGetPlatformInfo(platform, name))).unwrap_or_default()
}
