//! All that one launch needs, read from the run and checked. No driver is involved yet.

use super::assumed::{self, Assumed};
use super::code::{Code, Edits};
use super::lacking::{CAPTURE_AGAIN, Lacking};
use super::memory::Memory;
use super::remark;
use crate::analysis::capture_command;
use crate::run::{Launch, LaunchLabels, Process, Run};
use anyhow::{Context, Result, bail, ensure};
use gputap_format::index::{self, Api, ArgValue, Capture, Concern, FindingKind, Gap, LaunchAttribute, When};
use std::ffi::CString;

/// The `CUlaunchAttributeID`s that are empty or name the program's events, graph nodes or cache window. None of them
/// changes what a kernel computes.
const UNREPLAYABLE_ATTRIBUTES: [u32; 5] = [0, 1, 7, 12, 13];
/// The size of `CUlaunchAttributeValue`.
pub const ATTRIBUTE_BYTES: usize = 64;

pub struct Recipe<'a> {
    pub(super) process: u32,
    pub(super) launch: &'a index::Launch,
    pub(super) capture: &'a Capture,
    pub(super) kernel: &'a str,
    pub labels: LaunchLabels,
    pub(super) symbol: CString,
    pub(super) code: Code,
    pub(super) memory: Memory,
    /// The run has no output of it, because it faulted or the program died first.
    pub(super) unfinished: bool,
    /// What the run lacks, though the launch can be set up.
    pub(super) gaps: Vec<Gap>,
    /// For a launch that was not captured, and runs from a check's evidence.
    pub(super) assumed: Option<Assumed>,
}

impl<'a> Recipe<'a> {
    pub fn new(run: &Run, process: &'a Process, launch: &'a Launch, edits: &Edits) -> Result<Self> {
        let (number, kernel) = (launch.info.number, process.kernel_name(launch.info.kernel));
        if let Some(capture) = &launch.info.capture {
            return Self::read(run, process, launch, capture, edits)
                .with_context(|| format!("launch {number} ({kernel}) cannot be replayed"));
        }
        let remedy = format!("this captures it: {}", capture_command(run, process, number, kernel));
        Self::from_evidence(run, process, launch, edits, &remedy)
            .map_err(|error| Lacking::with_remedy(error, &remedy))
            .with_context(|| format!("launch {number} ({kernel}) cannot be replayed from what the check kept"))
    }

    fn from_evidence(run: &Run, process: &'a Process, launch: &'a Launch, edits: &Edits, remedy: &str) -> Result<Self> {
        let index::Launch { number, api, .. } = launch.info;
        let evidence = process.evidence.get(&number).context("it kept nothing")?;
        if let Some(obstacle) = &evidence.capture.obstacle {
            bail!(Lacking::new(obstacle, remedy));
        }
        let mut recipe = Self::read(run, process, launch, &evidence.capture, edits)?;
        let lines = assumed::rewind(&mut recipe.memory, evidence, api, process.settings_at(number).max_abs)?;
        recipe.assumed = Some(Assumed { lines, remedy: remedy.into(), is_other_code: edits.changes_code() });
        Ok(recipe)
    }

    fn read(run: &Run, process: &'a Process, launch: &'a Launch, capture: &'a Capture, edits: &Edits) -> Result<Self> {
        // The obstacle may be the lack of the very code that the user now brings.
        match &capture.obstacle {
            Some(_) if capture.program.is_none() && edits.brings_code() => {}
            Some(obstacle) => bail!(Lacking::new(obstacle, "`gputap dumps` lists what was saved of it")),
            None => {}
        }
        let kernel = process.kernels.get(&launch.info.kernel).context("the run does not name its kernel")?;
        let memory = Memory::of(process, launch, capture)?;
        let faulted = process.findings.values().any(|counted| counted.finding.kind == FindingKind::Fault);
        // An output that was saved once, and is gone now, shows that the launch did finish.
        let outputs: Vec<_> = launch.buffers.iter().filter(|buffer| buffer.when == When::After).collect();
        let unfinished = !memory.buffers.is_empty()
            && outputs.iter().all(|buffer| buffer.parts.is_empty())
            && (faulted || (outputs.is_empty() && !process.exited));
        let recorded_gaps = run.gaps.iter().chain(process.all_gaps()).filter(|gap| gap.touches(&[Concern::Replay]));
        let gaps = memory.gaps.iter().chain(recorded_gaps).cloned().collect();
        let recipe = Self {
            process: process.number,
            launch: &launch.info,
            capture,
            kernel: &kernel.name,
            labels: process.labels_of(launch.info.tag),
            symbol: CString::new(&*kernel.symbol).context("its kernel's name is damaged")?,
            code: Code::of(process, launch.info.api, capture, edits)?,
            memory,
            unfinished,
            gaps,
            assumed: None,
        };
        recipe.check_sizes()?;
        recipe.check_arguments()?;
        Ok(recipe)
    }

    fn check_sizes(&self) -> Result<()> {
        let index::Launch { api, global, local, global_offset, shared_bytes, .. } = self.launch;
        let agree = [local, global_offset].iter().all(|sizes| sizes.is_empty() || sizes.len() == global.len());
        let narrow = global.iter().chain(local).chain([shared_bytes]).all(|size| u32::try_from(*size).is_ok());
        ensure!((1..=3).contains(&global.len()) && agree && (narrow || *api == Api::OpenCl), "its sizes are damaged");
        let fits = |attribute: &LaunchAttribute| attribute.value.len() <= ATTRIBUTE_BYTES;
        ensure!(self.capture.launch_attributes.iter().all(fits), "its attributes are damaged");
        Ok(())
    }

    fn check_arguments(&self) -> Result<()> {
        for (arg, value) in self.arguments().enumerate() {
            match value {
                ArgValue::Bytes { hex, pointers } if !hex.is_empty() => {
                    let word = |at: u32| Some(u64::from_ne_bytes(*hex.get(at as usize..)?.first_chunk()?));
                    let saved = |address| self.memory.regions.iter().any(|it| (it.start..=it.end()).contains(&address));
                    for at in pointers.iter().filter(|&&at| !word(at).is_some_and(saved)) {
                        remark(&format!("the memory that argument {arg}+{at} points to was not saved"));
                    }
                }
                ArgValue::Memory(_) if self.launch.api == Api::OpenCl => ensure!(
                    self.memory.of_argument(arg).is_some(),
                    Lacking::new(
                        format!("the input in argument {arg} is missing: the program ended before it was saved"),
                        CAPTURE_AGAIN
                    )
                ),
                ArgValue::Null | ArgValue::Local(_) | ArgValue::Sampler { .. } if self.launch.api == Api::OpenCl => {}
                _ => bail!("the run has no value for argument {arg}"),
            }
        }
        Ok(())
    }

    pub(super) fn arguments(&self) -> impl Iterator<Item = &'a ArgValue> + use<'a> {
        self.launch.args.iter().map(|arg| &arg.value)
    }

    pub(super) fn launch_attributes(&self) -> impl Iterator<Item = &'a LaunchAttribute> + use<'a> {
        self.capture.launch_attributes.iter().filter(|attribute| !UNREPLAYABLE_ATTRIBUTES.contains(&attribute.id))
    }

    pub fn number(&self) -> u64 {
        self.launch.number
    }

    /// `launch 7 (blur)`, or the like with labels.
    pub fn title(&self) -> String {
        self.labels.name(self.launch.number, self.kernel)
    }
}
