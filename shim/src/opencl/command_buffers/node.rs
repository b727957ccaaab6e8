//! A recorded command, as the `clEnqueue*` call that does the same.

use crate::call::Call;
use crate::opencl::driver::{self, Owned};
use crate::opencl::kernel::{Kernel, Value};
use crate::opencl::table::{is_live, is_still};
use crate::system::peek_bytes;
use crate::track::names;
use gputap_format::index;
use gputap_format::journal::Name;
use gputap_specs::{FUNCTIONS, Function, Kind};

crate::linkage::driver_functions! {
    fn clCloneKernel(kernel: u64, code: *mut i32) -> u64, else 0;
}

/// The parameters that end each `clEnqueue*` function: the wait list's length, the list and the event.
const EVENT_PARAMETERS: usize = 3;
/// More bytes behind a pointer are taken for a bad argument.
const MOST_BYTES: u64 = 1 << 24;

pub struct Node {
    pub row: &'static Function,
    /// Those between the queue and the wait list.
    pub arguments: Vec<u64>,
    pub kernel: Option<&'static index::Kernel>,
    pub is_barrier: bool,
    pub waits: Vec<u32>,
    pub sync_point: Option<u32>,
    /// What `arguments` point to.
    copies: Vec<Vec<u64>>,
    /// The kernel with the values that it had when it was recorded.
    twin: Option<Owned>,
    /// The program's own kernel, and those values.
    original: Option<(u64, Vec<Value>)>,
    /// Each object's handle and name. The command buffer keeps them alive, but we can only follow what the program holds.
    objects: Vec<(Kind, u64, Name)>,
}

pub fn row_of(name: &str) -> Option<&'static Function> {
    FUNCTIONS.iter().find(|row| row.name == name)
}

/// The bytes behind a pointer, in words to keep them aligned.
fn copy_of(address: u64, bytes: u64) -> Option<Vec<u64>> {
    let mut words = vec![0u64; Some(bytes).filter(|&bytes| bytes <= MOST_BYTES)?.div_ceil(8) as usize];
    (bytes == 0 || peek_bytes(address, &mut bytemuck::cast_slice_mut(&mut words)[..bytes as usize])).then_some(words)
}

impl Node {
    /// The driver has accepted the call. `None` for a command that we do not know.
    pub fn of(call: &Call, has_properties: bool) -> Option<Self> {
        let verb = call.row().name.strip_prefix("clCommand")?.strip_suffix("KHR")?;
        let is_barrier = verb == "BarrierWithWaitList";
        // A barrier holds up only the buffer's own commands.
        let row = row_of(&format!("clEnqueue{}", if is_barrier { "MarkerWithWaitList" } else { verb }))?;
        let own = row.params.get(1..row.params.len().checked_sub(EVENT_PARAMETERS)?)?;
        // The command buffer and the queue come first.
        let mut words = call.words().iter().copied().skip(2 + usize::from(has_properties || verb == "NDRangeKernel"));
        let given = own.iter().map(|param| if param.name.starts_with("blocking") { Some(0) } else { words.next() });
        let arguments: Vec<_> = given.collect::<Option<_>>()?;
        let (count, list, place) = (words.next()? as u32, words.next()?, words.next()?);
        let points = |address, count: u32| {
            copy_of(address, u64::from(count) * 4).map(|it| bytemuck::cast_slice(&it)[..count as usize].to_vec())
        };
        let mut node = Self {
            row,
            arguments,
            kernel: None,
            is_barrier,
            waits: points(list, count)?,
            sync_point: if place == 0 { None } else { points(place, 1)?.pop() },
            copies: Vec::new(),
            twin: None,
            original: None,
            objects: Vec::new(),
        };
        node.secure(&own.iter().map(|param| param.name).collect::<Vec<_>>())?;
        Some(node)
    }

    /// Takes copies of all that the program may change from now on.
    fn secure(&mut self, names: &[&str]) -> Option<()> {
        let given = self.arguments.clone();
        let named = |name| Some(given[names.iter().position(|it| *it == name)?]);
        for (index, (&name, &value)) in names.iter().zip(&given).enumerate().filter(|(_, (_, value))| **value != 0) {
            let bytes = match name {
                "global_work_offset" | "global_work_size" | "local_work_size" => {
                    8 * u64::from(named("work_dim")? as u32)
                }
                "origin" | "src_origin" | "dst_origin" | "region" => 3 * 8,
                "pattern" => named("pattern_size")?,
                "fill_color" => 4 * 4,
                "kernel" => {
                    self.arguments[index] = self.secure_kernel(value)?;
                    continue;
                }
                _ => {
                    if name.ends_with("buffer") || name.ends_with("image") {
                        self.note_object(value);
                    }
                    continue;
                }
            };
            self.copies.push(copy_of(value, bytes)?);
            self.arguments[index] = self.copies.last()?.as_ptr() as u64;
        }
        Some(())
    }

    /// Returns the twin's handle, or 0 if the driver makes none.
    fn secure_kernel(&mut self, handle: u64) -> Option<u64> {
        let kernel = Kernel::find(handle)?;
        (self.kernel, self.original) = (Some(kernel.names), Some((handle, kernel.values.clone())));
        for value in &kernel.values {
            if let Value::Bytes(bytes) = value {
                bytes[..].try_into().into_iter().for_each(|word| self.note_object(u64::from_ne_bytes(word)));
            }
        }
        // SAFETY: the driver has just accepted the kernel.
        let clone = |code| unsafe { clCloneKernel(handle, code) };
        self.twin = Owned::create("clCloneKernel", driver::clReleaseKernel, clone).ok();
        Some(self.twin.as_ref().map_or(0, |twin| kernel.adopt_twin(twin.handle)))
    }

    fn note_object(&mut self, handle: u64) {
        for kind in [Kind::Mem, Kind::Sampler].into_iter().filter(|&kind| is_live(kind, handle)) {
            self.objects.push((kind, handle, names::name(kind, handle)));
        }
    }

    /// Whether the program has set other arguments for its kernel since.
    pub fn has_later_arguments(&self) -> bool {
        self.original
            .as_ref()
            .is_some_and(|(handle, values)| Kernel::find(*handle).is_none_or(|now| now.values != *values))
    }

    /// What keeps it from running outside its command buffer now.
    pub fn obstacle(&self) -> Option<String> {
        if self.kernel.is_some() && self.twin.is_none() {
            return Some("the driver cannot clone a kernel".into());
        }
        let is_gone = |&&(kind, handle, name): &&_| !is_still(kind, handle, name);
        self.objects.iter().find(is_gone).map(|(.., name)| format!("it uses {name}, which the program has released"))
    }
}
