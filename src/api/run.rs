//! A recorded run, as other programs read it.

use super::{Answer, Dump, io_error};
use crate::analysis::{diff, nan};
use crate::data::Integrity;
use crate::run::{self, Item, Launch, Process, RunBuffer};
use gputap_format::index::{Buffer, Place};
use std::io;
use std::path::Path;
use std::sync::Arc;

/// A run's folder. It needs no GPU, and may be cut short or still growing.
///
/// ```no_run
/// let run = gputap::Run::open("good-run")?;
/// for call in run.calls()?.filter(|call| call.failed()) {
///     println!("{}({}) gave {:?}", call.function(), call.args_json(), call.result());
/// }
/// for entry in run.dumps().filter(|entry| entry.element_type().as_deref() == Some("f32")) {
///     let sum: f32 = entry.read()?.values(f32::from_ne_bytes).sum();
///     println!("launch {} of {}, argument {}: {sum}", entry.launch(), entry.kernel(), entry.arg());
/// }
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct Run(run::Run);

impl Run {
    /// Reads the run's indexes. Calls and dumps are read when they are asked for.
    ///
    /// ```
    /// let error = gputap::Run::open("no/such/run").err().unwrap();
    /// assert_eq!(error.kind(), std::io::ErrorKind::NotFound);
    /// ```
    pub fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        run::Run::open(path.as_ref()).map(Self).map_err(io_error)
    }

    /// Process by process, the calls in the order in which they returned, then those that never did.
    pub fn calls(&self) -> io::Result<impl Iterator<Item = Call<'_>>> {
        let journals: anyhow::Result<Vec<_>> = self.0.processes.iter().map(Process::journal).collect();
        Ok(self.0.processes.iter().zip(journals.map_err(io_error)?).flat_map(|(process, journal)| {
            journal
                .filter_map(move |item| if let Item::Call(call) = item { Some(Call { process, call }) } else { None })
        }))
    }

    /// Searches for a NaN, as `gputap nan` does.
    pub fn nan(&self) -> io::Result<Answer> {
        let hunt = nan::hunt(&self.0, &nan::Options::default()).map_err(io_error)?;
        Ok(Answer { verdict: hunt.verdict(), json: serde_json::to_string(&hunt.answer())?, missed: hunt.missed })
    }

    /// Compares it with another run, as `gputap diff` does without a tolerance.
    pub fn diff(&self, other: &Run) -> io::Result<Answer> {
        let diff = diff::runs(&self.0, &other.0, &diff::Options::default()).map_err(io_error)?;
        let json = serde_json::to_string(&diff.answer([&self.0, &other.0]))?;
        Ok(Answer { verdict: diff.verdict(), json, missed: diff.missed })
    }

    /// The dumps, and those that were skipped, by process, launch and argument.
    pub fn dumps(&self) -> impl Iterator<Item = DumpEntry<'_>> {
        self.0.dumps().map(|RunBuffer { process, launch, buffer }| DumpEntry { run: &self.0, process, launch, buffer })
    }
}

/// One recorded call. Its methods give the fields of `gputap log --json`.
pub struct Call<'a> {
    process: &'a Process,
    call: run::Call<'a>,
}

impl Call<'_> {
    /// The process's number, from 1.
    pub fn process(&self) -> u32 {
        self.process.number
    }

    /// The thread's number in its process.
    pub fn thread(&self) -> u32 {
        self.call.thread
    }

    /// The function's exported name, such as `cuMemAlloc_v2`.
    pub fn function(&self) -> &str {
        &self.call.function.name
    }

    /// The arguments as a JSON object, by parameter name.
    pub fn args_json(&self) -> String {
        serde_json::to_string(&self.call.args(self.process)).unwrap_or_default()
    }

    /// The result's name, such as `CL_SUCCESS`. `None` if the call never returned.
    pub fn result(&self) -> Option<String> {
        self.call.result().map(String::from)
    }

    /// Whether it returned an error. A poll's "not ready" is none.
    pub fn failed(&self) -> bool {
        self.call.is_error()
    }
}

/// One buffer of one launch at one moment. Its methods give the fields of `gputap dumps --json`.
pub struct DumpEntry<'a> {
    run: &'a run::Run,
    process: &'a Process,
    launch: Arc<Launch>,
    buffer: Arc<Buffer>,
}

impl DumpEntry<'_> {
    /// The process's number, from 1.
    pub fn process(&self) -> u32 {
        self.process.number
    }

    /// The launch's number in its process, from 1.
    pub fn launch(&self) -> u64 {
        self.launch.info.number
    }

    /// The kernel's name.
    pub fn kernel(&self) -> &str {
        self.process.kernel_name(self.launch.info.kernel)
    }

    /// The launch's step, from 0. Like the other labels, it is `None` where it is not known.
    pub fn step(&self) -> Option<u64> {
        self.process.labels_of(self.launch.info.tag).step
    }

    /// `forward`, `backward` or `optimizer`.
    pub fn phase(&self) -> Option<&str> {
        Some(self.place()?.phase?.name())
    }

    /// The module's path.
    pub fn module(&self) -> Option<&str> {
        self.place()?.module.as_deref()
    }

    /// The framework's operator, such as `aten::mm`.
    pub fn operator(&self) -> Option<&str> {
        self.place()?.operator.as_deref()
    }

    /// The program's line, as `file:line`.
    pub fn source(&self) -> Option<&str> {
        self.place()?.source.as_deref()
    }

    fn place(&self) -> Option<&Place> {
        self.process.places.get(&self.launch.info.tag.place).map(Arc::as_ref)
    }

    /// The program's name for the tensor.
    pub fn tensor(&self) -> Option<&str> {
        self.buffer.tensor.as_deref()
    }

    /// The tensor's shape.
    pub fn shape(&self) -> Option<&[u64]> {
        Some(&self.buffer.sound_layout()?.shape)
    }

    /// The tensor's strides, in elements of the dump that [`Self::read`] gives.
    pub fn strides(&self) -> Option<Vec<u64>> {
        Some(self.buffer.sound_layout()?.all_strides())
    }

    /// `read`, `written`, `both` or `unknown`.
    pub fn role(&self) -> &str {
        self.buffer.best_role().name()
    }

    /// The argument's index, from 0.
    pub fn arg(&self) -> u32 {
        self.buffer.arg
    }

    /// Where the pointer stands, for one inside a struct.
    pub fn arg_offset(&self) -> Option<u32> {
        self.buffer.arg_offset
    }

    /// `before` or `after`.
    pub fn when(&self) -> &str {
        self.buffer.when.name()
    }

    /// The elements' type where it is known, such as `f32`.
    pub fn element_type(&self) -> Option<String> {
        self.buffer.element.map(|element| element.to_string())
    }

    /// Why there is no file.
    pub fn skipped(&self) -> Option<&str> {
        self.buffer.skipped.as_deref()
    }

    /// Reads the dump, joining its parts. A skipped or damaged one is an error.
    pub fn read(&self) -> io::Result<Dump> {
        Integrity::of(self.run).check(self.process, &self.buffer).map_err(io_error)?;
        Dump::load(crate::data::Dump::of_buffer(self.process, &self.buffer))
    }
}
