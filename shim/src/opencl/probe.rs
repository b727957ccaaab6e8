//! Runs our own kernel, which hashes, scans and measures buffers where they are.

use super::allocator::Allocator;
use super::answers::{Answers, GroupSums};
use super::args;
use super::chain::{Chain, enqueue};
use super::driver::{self, Owned, ask, check};
use super::memory::{Form, Region};
use super::queue::Queue;
use super::read;
use super::reserve::{Reserve, Reserves};
use super::scratch::Scratch;
use super::signature;
use super::table::is_live;
use super::task::{KEEP_FOR_NANS, KEEP_FOR_OTHERS, Question, Task};
use crate::call::Call;
use crate::gaps;
use crate::observe::reserve::{self, Triggers};
use crate::observe::worker;
use crate::session::settings;
use crate::system::{Lock, PerProcess};
use gputap_format::element::Number;
use gputap_format::index::Concern;
use gputap_specs::Kind;
use opencl_sys::*;
use std::collections::HashMap;
use std::ptr::null;
use std::sync::Arc;

const SOURCE: &str = concat!(
    "#define DEVICE static inline __attribute__((always_inline))\n",
    include_str!("../../kernels/hash.h"),
    include_str!("../../kernels/keep.h"),
    "#ifdef MEASURES\n#define FLOAT_OF_BITS as_float\n",
    "#if MEASURES == 64\n#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n#define DOUBLE_OF_BITS as_double\n#endif\n",
    include_str!("../../kernels/measure.h"),
    "#endif\n",
    include_str!("../../kernels/probe.cl")
);
const BUFFERS_A_LAUNCH: usize = 16;
const LARGEST_TASK: u64 = 1 << 31;
/// Memory that our kernel may not read is copied, this much at a time: whole blocks, and whole pixels of any size.
const LARGEST_COPY: u64 = 48 << 20;
/// Until there are enough groups to keep the device busy.
const BYTES_A_GROUP: u64 = 64 << 10;
/// Each group that measures has its sums read back.
const MOST_MEASURING_GROUPS: u64 = 256;

/// What a kernel argument is set to.
#[derive(Clone, Copy)]
enum Pointer {
    Buffer(u64),
    Svm(Allocator, u64),
}

/// One launch of our kernel, for the tasks that follow those of the step before.
#[derive(Default)]
struct Step {
    tasks: usize,
    largest: u64,
    /// `None` stands for the copy.
    pointers: Vec<Option<Pointer>>,
    /// The question and the bytes to copy first.
    copy: Option<(usize, std::ops::Range<u64>)>,
}

struct Probe {
    /// Setting arguments is not thread-safe, so each launch takes one for itself.
    idle_kernels: Lock<Vec<Owned>>,
    program: Owned,
    group: u64,
    most_groups: u64,
    has_doubles: bool,
    reserves: Reserves,
}

/// By context, device and whether it measures. `None` where it cannot be built.
type Probes = HashMap<(u64, u64, bool), Option<Arc<Probe>>>;

static PROBES: PerProcess<Lock<Probes>> = PerProcess::new();

impl Pointer {
    /// `None` for an image, and for a buffer that kernels may only write. A CPU has no way to tell reads apart.
    fn to(region: &Region, queue: &Queue) -> Option<Self> {
        let memory = &region.memory;
        match memory.form {
            Form::Buffer if memory.flags & CL_MEM_WRITE_ONLY != 0 && !queue.is_cpu() => None,
            Form::Buffer => Some(Self::Buffer(memory.handle)),
            Form::Svm(allocator) => Some(Self::Svm(allocator, memory.handle + region.offset)),
            _ => None,
        }
    }
}

/// Builds the kernel now, if it is not built yet.
pub fn prepare(queue: &Queue) {
    Probe::of(queue);
}

/// Enqueues the questions. Later jobs of the chain's lane find the answers there.
pub fn ask(
    chain: &mut Chain,
    questions: &[Question],
    marks: Option<&Scratch>,
    triggers: Triggers,
) -> Option<Arc<Answers>> {
    let probe = (!questions.is_empty()).then(|| Probe::of(&chain.queue)).flatten()?;
    let asked = probe.enqueue(chain, questions, marks, triggers).map(Arc::new);
    let complain = |why: &String| {
        gaps::report(&[Concern::Values], gaps::NO_REMEDY, || format!("gputap's own OpenCL kernel cannot run: {why}"))
    };
    let answers = asked.inspect_err(complain).ok();
    let in_flight = answers.clone();
    worker::after(chain.lane, Some(chain.fence()), move |_| drop(in_flight));
    answers
}

/// Our program would keep the context alive.
pub fn release_context(call: &mut Call) {
    let args::clReleaseContext { context } = call.args();
    if call.forward()
        && !is_live(Kind::Context, context)
        && let Some(probes) = PROBES.existing()
    {
        let _released: Vec<_> = probes.lock().extract_if(|key, _| key.0 == context).collect();
    }
}

impl Probe {
    fn of(queue: &Queue) -> Option<Arc<Self>> {
        let key = (queue.context, queue.device, settings().values);
        if let Some(known) = PROBES.lock().get(&key) {
            return known.clone();
        }
        let complain = |why: &String| {
            gaps::report(&[Concern::Values], gaps::NO_REMEDY, || {
                format!("gputap's own OpenCL kernel does not build: {why}")
            })
        };
        let probe = Self::build(queue).inspect_err(complain).ok().map(Arc::new);
        let _replaced = PROBES.lock().insert(key, probe.clone());
        probe
    }

    fn build(queue: &Queue) -> Result<Self, String> {
        let number = |name| ask!(answer, clGetDeviceInfo(queue.device, name)).unwrap_or(1u64);
        let units = u64::from(ask!(answer, clGetDeviceInfo(queue.device, CL_DEVICE_MAX_COMPUTE_UNITS)).unwrap_or(1u32));
        // Mesa's CPU driver silently ends all loops once a work-item has made 65,535 rounds in them. With a GPU's groups, one
        // for each `BYTES_A_GROUP`, none comes near that.
        let cuts_loops =
            ask!(text, clGetDeviceInfo(queue.device, CL_DEVICE_NAME)).is_some_and(|name| name.starts_with("llvmpipe"));
        let (mut options, group) = if queue.is_cpu() && !cuts_loops {
            ("-w -DCONTIGUOUS".into(), 1)
        } else {
            let group = 1 << number(CL_DEVICE_MAX_WORK_GROUP_SIZE).clamp(1, 256).ilog2();
            (format!("-w -DGROUP={group}"), group)
        };
        // Intel's own driver otherwise lets a GPU reach only the first 4 GiB of a buffer.
        let extensions = ask!(text, clGetDeviceInfo(queue.device, CL_DEVICE_EXTENSIONS)).unwrap_or_default();
        if queue.device_type == CL_DEVICE_TYPE_GPU && extensions.contains("cl_intel_device_attribute_query") {
            options += " -cl-intel-greater-than-4GB-buffer-required";
        }
        let has_doubles = extensions.contains("cl_khr_fp64");
        let mut most_groups = units * 8;
        if settings().values {
            options += if has_doubles { " -DMEASURES=64" } else { " -DMEASURES=32" };
            most_groups = most_groups.min(MOST_MEASURING_GROUPS);
        }
        let program = signature::from_source(queue.context, SOURCE)?;
        signature::build(&program, queue.device, &options).map_err(|why| {
            let log = ask!(text, clGetProgramBuildInfo(program.handle, queue.device, CL_PROGRAM_BUILD_LOG));
            format!(
                "{why}: {}",
                log.unwrap_or_default().lines().find(|line| line.contains("error")).unwrap_or_default()
            )
        })?;
        Ok(Self {
            idle_kernels: Lock::default(),
            program,
            group,
            most_groups: if cuts_loops { u64::MAX } else { most_groups },
            has_doubles,
            reserves: Reserves::default(),
        })
    }

    fn enqueue(
        &self,
        chain: &mut Chain,
        questions: &[Question],
        marks: Option<&Scratch>,
        triggers: Triggers,
    ) -> Result<Answers, String> {
        let (mut tasks, owners, steps) = divide(questions, &chain.queue);
        let is_at_once = steps.len() == 1 && steps[0].copy.is_none() && tasks.len() == questions.len();
        let reserve = (is_at_once && triggers.any()).then(|| self.reserves.of(chain)).flatten();
        if let Some(reserve) = &reserve {
            plan_keeping(&mut tasks, questions, triggers, reserve);
        }
        let sums = self.number_sums(&mut tasks, &steps);
        let sums_size = size_of_val(&*sums.words) as u64;
        let device_sums = (sums_size > 0).then(|| Owned::scratch(chain.queue.context, sums_size)).transpose()?;
        let device_sums = device_sums.map_or(0, |buffer| chain.keep_buffer(buffer));
        let (tasks, flags) = (tasks.into_boxed_slice(), CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR);
        let (place, size) = (tasks.as_ptr().cast::<u8>(), size_of_val(&*tasks) as u64);
        // SAFETY: the context is that of a live queue, and the driver copies that many bytes.
        let table = unsafe { Owned::buffer(chain.queue.context, flags, size, place) }?;
        let table = chain.keep_buffer(table);
        let longest_copy = steps.iter().filter(|step| step.copy.is_some()).map(|step| step.largest).max();
        let copy = longest_copy.map(|bytes| Scratch::take(chain, bytes)).transpose()?;
        let copy = copy.map_or(0, |copy| {
            let handle = copy.buffer.handle;
            chain.keep(copy);
            handle
        });
        questions.iter().for_each(|question| chain.will_read(&question.region.memory));

        let idle = self.idle_kernels.lock().pop();
        let kernel = idle.map_or_else(|| signature::kernel_of(&self.program, "gputap_probe"), Ok)?;
        set_pointer(&kernel, 0, Pointer::Buffer(table))?;
        set_pointer(&kernel, 2, Pointer::Buffer(marks.map_or(0, |marks| marks.buffer.handle)))?;
        set_pointer(&kernel, 3, Pointer::Buffer(reserve.as_ref().map_or(0, |reserve| reserve.handle())))?;
        set_pointer(&kernel, 4, Pointer::Buffer(device_sums))?;
        let mut first_task = 0;
        for step in &steps {
            if let Some((question, bytes)) = &step.copy {
                read::copy_on_device(chain, &questions[*question].region, bytes.clone(), copy)?;
            }
            set_value(&kernel, 1, &(first_task as u32))?;
            first_task += step.tasks;
            for slot in 0..BUFFERS_A_LAUNCH {
                let pointer =
                    step.pointers.get(slot).map_or(Pointer::Buffer(0), |it| it.unwrap_or(Pointer::Buffer(copy)));
                set_pointer(&kernel, 5 + slot as u32, pointer)?;
            }
            let (global, local) = ([self.groups(step) * self.group, step.tasks as u64], [self.group, 1]);
            let (global, local) = (global.as_ptr(), local.as_ptr());
            // SAFETY: every argument is set, and both sizes have two dimensions.
            unsafe { enqueue!(chain, clEnqueueNDRangeKernel(kernel.handle, 2, null(), global, local)) }?;
        }
        self.idle_kernels.lock().push(kernel);

        // SAFETY: `Answers` keeps the tasks until the read is over.
        unsafe { enqueue!(chain, clEnqueueReadBuffer(table, CL_FALSE, 0, size, place.cast_mut())) }?;
        let place = sums.words.as_ptr().cast::<u8>().cast_mut();
        // SAFETY: the same holds for the sums. The tasks' read is under way, so a failure must not free them.
        let mut read = || unsafe { enqueue!(chain, clEnqueueReadBuffer(device_sums, CL_FALSE, 0, sums_size, place)) };
        let sums = if sums_size > 0 && read().is_ok() { sums } else { GroupSums::default() };
        Ok(Answers { tasks, questions: owners, sums, read: chain.last().cloned().ok_or("no event")?, reserve })
    }

    fn groups(&self, step: &Step) -> u64 {
        step.largest.div_ceil(BYTES_A_GROUP).clamp(1, self.most_groups)
    }

    /// Gives each group that measures a place for its sums. A device without doubles may hold some, but cannot measure them.
    fn number_sums(&self, tasks: &mut [Task], steps: &[Step]) -> GroupSums {
        let mut count = 0;
        for (task, step) in tasks.iter_mut().zip(steps.iter().flat_map(|step| std::iter::repeat_n(step, step.tasks))) {
            if task.measured == Number::F64 as u32 + 1 && !self.has_doubles {
                task.measured = 0;
            }
            task.first_sums = count;
            count += if task.measured == 0 { 0 } else { self.groups(step) as u32 };
        }
        GroupSums::new(count as usize, self.has_doubles)
    }
}

/// Whether one more question, about this region, leaves them all to one launch of our kernel.
pub fn has_room(questions: usize, region: &Region, queue: &Queue) -> bool {
    questions < BUFFERS_A_LAUNCH && region.bytes <= LARGEST_TASK && Pointer::to(region, queue).is_some()
}

/// There is one task for each question.
fn plan_keeping(tasks: &mut [Task], questions: &[Question], triggers: Triggers, reserve: &Reserve) {
    let mut shares: Vec<_> = questions.iter().map(|it| if it.is_evidence { it.bytes } else { 0 }).collect();
    reserve::share_out(&mut shares);
    let flags = if triggers.nans { KEEP_FOR_NANS } else { 0 } | if triggers.others { KEEP_FOR_OTHERS } else { 0 };
    for (task, share) in tasks.iter_mut().zip(shares) {
        (task.flags, task.kept_units) = (task.flags | flags, share as u32);
    }
    tasks[0].tail = reserve.tail();
}

/// The tasks, the question of each, and the launches that carry them out.
fn divide(questions: &[Question], queue: &Queue) -> (Vec<Task>, Vec<usize>, Vec<Step>) {
    let (mut tasks, mut owners, mut steps) = (Vec::new(), Vec::new(), Vec::<Step>::new());
    for (index, question) in questions.iter().enumerate() {
        let pointer = Pointer::to(&question.region, queue);
        let longest = if pointer.is_some() { LARGEST_TASK } else { LARGEST_COPY };
        for start in (0..question.bytes).step_by(longest as usize) {
            let bytes = start..question.bytes.min(start + longest);
            let has_room =
                steps.last().is_some_and(|step| step.copy.is_none() && step.pointers.len() < BUFFERS_A_LAUNCH);
            if pointer.is_none() || !has_room {
                steps.push(Step { copy: pointer.is_none().then(|| (index, bytes.clone())), ..Step::default() });
            }
            let Some(step) = steps.last_mut() else { continue };
            let (skip, buffer) = (if pointer.is_some() { start } else { 0 }, step.pointers.len() as u32);
            let mut task = Task::new(question, &bytes);
            (task.skip, task.buffer) = (skip, buffer);
            tasks.push(task);
            owners.push(index);
            step.pointers.push(pointer);
            (step.tasks, step.largest) = (step.tasks + 1, step.largest.max(bytes.end - start));
        }
    }
    (tasks, owners, steps)
}

fn set_value<T>(kernel: &Owned, index: u32, value: &T) -> Result<(), String> {
    let place = std::ptr::from_ref(value).cast();
    // SAFETY: the kernel is ours, and the value has that size.
    check("clSetKernelArg", unsafe { driver::clSetKernelArg(kernel.handle, index, size_of::<T>(), place) })
}

fn set_pointer(kernel: &Owned, index: u32, pointer: Pointer) -> Result<(), String> {
    match pointer {
        Pointer::Buffer(handle) => set_value(kernel, index, &handle),
        // SAFETY: the kernel is ours, and the address is in a live allocation.
        Pointer::Svm(allocator, address) => unsafe { allocator.set_argument(kernel.handle, index, address) },
    }
}
