//! Runs our own kernel, which hashes and scans buffers where they are.

use super::args;
use super::chain::{Chain, enqueue};
use super::driver::{self, Event, Owned, ask, check};
use super::memory::{Form, Region};
use super::queue::Queue;
use super::read;
use super::readings::{MOST_RUNS, Reading};
use super::reserve::{Reserve, Reserves};
use super::scratch::Scratch;
use super::signature;
use super::table::is_live;
use crate::call::Call;
use crate::gaps;
use crate::observe::reserve::{self, Taken, Triggers};
use crate::observe::worker;
use crate::system::{Lock, PerProcess};
use gputap_format::element::Number;
use gputap_format::hash::{Hash, Sum};
use gputap_format::index::Concern;
use gputap_specs::Kind;
use opencl_sys::*;
use std::collections::HashMap;
use std::ptr::null;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

const SOURCE: &str = concat!(
    "#define DEVICE static inline __attribute__((always_inline))\n",
    include_str!("../../kernels/hash.h"),
    include_str!("../../kernels/keep.h"),
    include_str!("../../kernels/probe.cl")
);
const BUFFERS_A_LAUNCH: usize = 16;
const LARGEST_TASK: u64 = 1 << 31;
/// Memory that our kernel may not read is copied, this much at a time: whole blocks, and whole pixels of any size.
const LARGEST_COPY: u64 = 48 << 20;
const SAMPLE_WORDS: usize = 64;

const HASH: u32 = 1;
const SCAN: u32 = 2;
const REMEMBER: u32 = 4;
const COMPARE: u32 = 8;
const RANGE: u32 = 16;
const INTEGERS: u32 = 32;
const SIGNED: u32 = 64;
const KEEP_FOR_NANS: u32 = 128;
const KEEP_FOR_OTHERS: u32 = 256;

/// See kernels/probe.cl.
#[repr(C)]
#[derive(Default)]
struct Task {
    start: u64,
    skip: u64,
    marks: u64,
    signs: u64,
    bad_carry: u64,
    tails: u64,
    infinity: u64,
    least_nan: u64,
    bytes: u32,
    buffer: u32,
    flags: u32,
    number_size: u32,
    period: u32,
    run_count: u32,
    runs: [[u32; 2]; MOST_RUNS],
    /// The answer, which the driver writes behind our back.
    sum: [AtomicU32; 4],
    tallies: [[AtomicU32; 3]; 2],
    first_stayed: AtomicU32,
    has_sample: AtomicU32,
    sample: [[AtomicU32; 4]; SAMPLE_WORDS / 4],
    kept_units: u32,
    kept_from: AtomicU32,
    tail: u32,
    finished_groups: u32,
    heads: [AtomicU32; 2],
}

/// What a kernel argument is set to.
#[derive(Clone, Copy)]
enum Pointer {
    Buffer(u64),
    Svm(u64),
}

#[derive(Clone, Copy)]
pub enum Marks {
    None,
    /// Notes which bad values are where, from this offset in the buffer of marks on.
    Remember(u64),
    /// Counts as fresh only what was not noted there.
    Compare(u64),
}

pub struct Question {
    pub region: Region,
    /// From the region's start. Never 0.
    pub bytes: u64,
    pub hash: bool,
    pub scan: Option<Reading>,
    pub marks: Marks,
    /// Its bytes go to the reserve if the launch turns out to be guilty.
    pub is_evidence: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Found {
    pub count: u64,
    pub fresh: u64,
    /// The byte offset of the first fresh one.
    pub first: Option<u64>,
}

#[derive(Default)]
pub struct Answer {
    pub hash: Option<Hash>,
    /// NaNs, then infinities.
    pub found: [Found; 2],
    /// The byte offset of the first NaN that has bits as arithmetic makes them, and had the same before.
    pub first_stayed: Option<u64>,
    /// Of a scan that found anything fresh: 16 bytes around one such value, then others that are not all zeros.
    pub sample: Vec<u8>,
}

/// Answers on their way to the host.
pub struct Answers {
    tasks: Box<[Task]>,
    /// For each task, the question that it is part of.
    questions: Vec<usize>,
    read: Event,
    reserve: Option<Arc<Reserve>>,
}

/// A question's bytes in the reserve.
pub struct Kept {
    pub question: usize,
    /// In the question's bytes, and in the reserve.
    pub start: u64,
    pub place: std::ops::Range<u64>,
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
    reserves: Reserves,
}

/// By context and device. `None` where it cannot be built.
type Probes = HashMap<(u64, u64), Option<Arc<Probe>>>;

static PROBES: PerProcess<Lock<Probes>> = PerProcess::new();

impl Pointer {
    /// `None` for an image, and for a buffer that kernels may only write. A CPU has no way to tell reads apart.
    fn to(region: &Region, queue: &Queue) -> Option<Self> {
        let memory = &region.memory;
        match memory.form {
            Form::Buffer if memory.flags & CL_MEM_WRITE_ONLY != 0 && !queue.is_cpu() => None,
            Form::Buffer => Some(Self::Buffer(memory.handle)),
            Form::Svm => Some(Self::Svm(memory.handle + region.offset)),
            _ => None,
        }
    }
}

/// How much of the buffer of marks a question about this many bytes takes.
pub fn marks_size(bytes: u64) -> u64 {
    bytes.div_ceil(16) * 2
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
        let key = (queue.context, queue.device);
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
        let (mut options, group) = if queue.is_cpu() {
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
            most_groups: units * 8,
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
                set_pointer(&kernel, 4 + slot as u32, pointer)?;
            }
            let groups = step.largest.div_ceil(64 << 10).clamp(1, self.most_groups);
            let (global, local) = ([groups * self.group, step.tasks as u64], [self.group, 1]);
            let (global, local) = (global.as_ptr(), local.as_ptr());
            // SAFETY: every argument is set, and both sizes have two dimensions.
            unsafe { enqueue!(chain, clEnqueueNDRangeKernel(kernel.handle, 2, null(), global, local)) }?;
        }
        self.idle_kernels.lock().push(kernel);

        // SAFETY: `Answers` keeps the tasks until the read is over.
        unsafe { enqueue!(chain, clEnqueueReadBuffer(table, CL_FALSE, 0, size, place.cast_mut())) }?;
        Ok(Answers { tasks, questions: owners, read: chain.last().cloned().ok_or("no event")?, reserve })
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
            tasks.push(Task { skip, buffer, ..Task::new(question, &bytes) });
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
        Pointer::Svm(address) => {
            // SAFETY: the kernel is ours, and the address is in a live allocation.
            check("clSetKernelArgSVMPointer", unsafe {
                driver::clSetKernelArgSVMPointer(kernel.handle, index, address)
            })
        }
    }
}

impl Task {
    fn new(question: &Question, bytes: &std::ops::Range<u64>) -> Self {
        let (marking, marks) = match question.marks {
            Marks::None => (0, 0),
            Marks::Remember(at) => (REMEMBER, at),
            Marks::Compare(at) => (COMPARE, at),
        };
        let tally = || [0, 0, u32::MAX].map(AtomicU32::new);
        let mut task = Self {
            start: bytes.start,
            marks: marks + marks_size(bytes.start),
            bytes: (bytes.end - bytes.start) as u32,
            flags: if question.hash { HASH } else { 0 },
            tallies: [tally(), tally()],
            first_stayed: u32::MAX.into(),
            ..Self::default()
        };
        if let Some(reading) = &question.scan {
            task.flags |= SCAN | marking;
            task.describe(reading);
        }
        task
    }

    fn describe(&mut self, reading: &Reading) {
        let size = reading.number.size() as u64;
        let in_each_number = |value: u64| (0..8 / size).fold(0, |word, lane| word | value << (lane * size * 8));
        let sign = 1 << (size * 8 - 1);
        // The least magnitude that is not finite.
        let infinity: u64 = match reading.number {
            Number::F64 => 0x7ff << 52,
            Number::F32 => 0xff << 23,
            Number::Bf16 => 0xff << 7,
            Number::F16 => 0x1f << 10,
            Number::F8E5M2 => 0x1f << 2,
            _ => 0x7f,
        };
        let nan = if reading.number == Number::F8E4M3 { infinity } else { infinity + 1 };
        let large = reading.limit.map(|within| within.saturating_add(1));
        (self.infinity, self.least_nan) = (infinity, large.unwrap_or(nan));
        self.bad_carry = in_each_number(sign - large.unwrap_or(infinity).min(sign));
        if large.is_some() {
            let integers = if reading.number.is_signed() { INTEGERS | SIGNED } else { INTEGERS };
            self.flags |= RANGE | if reading.number.is_float() { 0 } else { integers };
        }
        (self.signs, self.number_size) = (in_each_number(sign), size as u32);
        if reading.is_untyped {
            // The bits below those that a processor's NaN has set, as a half, or as a float or a double's upper word.
            self.tails = in_each_number(if reading.number == Number::F16 { 0x1ff } else { 0x7_ffff });
        }
        (self.period, self.run_count) = (reading.period, reading.runs.len() as u32);
        for (place, run) in self.runs.iter_mut().zip(&reading.runs) {
            *place = [run.start, run.end];
        }
    }

    /// Adds its answer to those of the tasks before it.
    fn add_to(&self, answer: &mut Answer, sum: &mut Sum) {
        sum.merge(self.sum.each_ref().map(|word| word.load(Relaxed)));
        for (found, tally) in answer.found.iter_mut().zip(&self.tallies) {
            let [count, fresh, first] = tally.each_ref().map(|word| u64::from(word.load(Relaxed)));
            (found.count, found.fresh) = (found.count + count, found.fresh + fresh);
            found.first = found.first.or((fresh > 0).then_some(self.start + first));
        }
        let stayed = Some(self.first_stayed.load(Relaxed)).filter(|&offset| offset != u32::MAX);
        answer.first_stayed = answer.first_stayed.or(stayed.map(|offset| self.start + u64::from(offset)));
        if answer.sample.is_empty() && self.has_sample.load(Relaxed) != 0 {
            let blocks = self.sample.iter().map(|block| block.each_ref().map(|word| word.load(Relaxed)));
            answer.sample = blocks.filter(|block| *block != [0; 4]).flatten().flat_map(u32::to_le_bytes).collect();
        }
    }
}

impl Answers {
    /// One for each question. `None` while they are not there, or if they never will be.
    pub fn get(&self) -> Option<Vec<Answer>> {
        (self.read.status() == CL_COMPLETE).then_some(())?;
        let mut tasks = &self.tasks[..];
        let answer = |owners: &[usize]| {
            let (mut answer, mut sum, mut bytes) = (Answer::default(), Sum::default(), 0);
            let is_hashed = tasks[0].flags & HASH != 0;
            for task in tasks.split_off(..owners.len()).unwrap_or_default() {
                task.add_to(&mut answer, &mut sum);
                bytes += u64::from(task.bytes);
            }
            Answer { hash: is_hashed.then(|| sum.finish(bytes)), ..answer }
        };
        Some(self.questions.chunk_by(|a, b| a == b).map(answer).collect())
    }
}

impl Answers {
    fn taken(&self) -> Option<(&Reserve, Taken)> {
        Some((self.reserve.as_ref()?, Taken::new(self.tasks[0].heads.each_ref().map(|head| head.load(Relaxed)))?))
    }

    /// The reserve's handle, and what the device has put there. Only once the answers have arrived.
    pub fn kept(&self) -> Option<(u64, Vec<Kept>)> {
        let (reserve, taken) = self.taken()?;
        let mut offset = taken.offset(self.tasks.iter().map(|task| u64::from(task.kept_units)).sum());
        let kept = |(question, task): (usize, &Task)| {
            let (start, room) = (u64::from(task.kept_from.load(Relaxed)), u64::from(task.kept_units) * reserve::UNIT);
            let place = offset..offset + room.min(u64::from(task.bytes) - start);
            offset += room;
            Kept { question, start, place }
        };
        Some((reserve.handle(), self.tasks.iter().enumerate().map(kept).filter(|it| !it.place.is_empty()).collect()))
    }
}

impl Drop for Answers {
    fn drop(&mut self) {
        if let Some((reserve, taken)) = self.taken() {
            reserve.give_back(taken);
        }
        // At exit we give up on commands that may yet run.
        if self.read.status() > CL_COMPLETE {
            std::mem::forget(std::mem::take(&mut self.tasks));
        }
    }
}
