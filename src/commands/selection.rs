//! Which dumps `show` and `export` work on, and how they and `diff` read a file.

use crate::analysis::{Place, Scope, Typing, is_meant};
use crate::data::{Dump, Integrity};
use crate::run::{Has, LaunchLabels, Process, Run, RunArgs, RunBuffer};
use anyhow::{Context, Result, bail, ensure};
use gputap_format::index::{Buffer, Role, TypeSource, When};
use gputap_format::layout;
use gputap_format::settings::{ArgSelector, Globs, nearest};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[derive(clap::Args)]
pub struct Reading {
    /// The file has no header
    #[arg(long)]
    pub raw: bool,
    /// Read the elements as rows of this width
    #[arg(long, value_name = "WxH", value_parser = parse_shape)]
    pub shape: Option<(u64, u64)>,
}

fn parse_shape(text: &str) -> Result<(u64, u64), &'static str> {
    let (width, height) = text.split_once(['x', 'X']).unwrap_or((text, "1"));
    width.trim().parse().ok().zip(height.trim().parse().ok()).ok_or("it must be a width and a height, such as 640x480")
}

impl Reading {
    /// A file that belongs to a run has the type from the run's index. It may be left with none.
    pub fn open(&self, path: &Path, typing: &Typing) -> Result<Dump> {
        let dump = if self.raw { Dump::open_raw(path)? } else { Dump::open(path)? };
        let listed = if self.raw { None } else { listed_buffer(path) };
        self.apply(listed.as_deref().into_iter().fold(dump, Dump::described_by), typing)
    }

    fn apply(&self, dump: Dump, typing: &Typing) -> Result<Dump> {
        let dump = typing.element.into_iter().try_fold(dump, Dump::with_type)?;
        let Some((width, height)) = self.shape else { return Ok(dump) };
        dump.or_guessed()?.with_shape(width, height)
    }
}

fn listed_buffer(path: &Path) -> Option<Arc<Buffer>> {
    let path = path.canonicalize().ok()?;
    let folder = path.parent().filter(|dumps| dumps.ends_with(layout::DUMPS))?.parent()?;
    let name = path.strip_prefix(folder).ok()?.to_str()?;
    let process = Process::open(folder).ok()?;
    let buffers = process.launches.having(Has::Dump).flat_map(|launch| launch.buffers);
    let transfers = process.read_transfers().flatten().map(|transfer| Arc::new(transfer.buffer()));
    buffers.chain(transfers).find(|buffer| buffer.parts.iter().any(|part| part == name))
}

#[derive(clap::Args)]
pub struct Selection {
    /// A dump, or a run's folder [default: the latest run]
    #[arg(value_name = "FILE|RUN")]
    path: Option<PathBuf>,
    #[command(flatten)]
    scope: Scope,
    /// In a run: this argument, by index or name; 2+16 is the pointer at byte 16 of argument 2
    #[arg(long, value_parser = ArgSelector::parse)]
    arg: Option<ArgSelector>,
    /// In a run: the tensors with these names, such as encoder.embed.weight.grad; ! excludes
    #[arg(long, visible_alias = "tensors", value_name = "GLOBS", value_parser = Globs::parse)]
    tensor: Option<Globs>,
    /// In a run: the dump from before or after the launch [default: after, if there is one]
    #[arg(long, value_parser = ["before", "after"], ignore_case = true)]
    when: Option<String>,
    /// In a run: this upload or read-back, by its number in `gputap dumps`
    #[arg(long, value_name = "N", conflicts_with_all = ["arg", "tensor", "when", "raw", "rules"])]
    #[arg(conflicts_with_all = Scope::FLAGS)]
    transfer: Option<u64>,
    /// In a run: this process, by its number or as `rank0`
    #[arg(long, value_name = "N|rankN")]
    process: Option<String>,
    #[command(flatten)]
    typing: Typing,
    #[command(flatten)]
    reading: Reading,
}

pub enum Subject {
    File(Dump),
    Run(Run),
}

/// One of a run's buffers.
#[derive(Clone)]
pub struct Chosen<'a> {
    pub run: &'a Run,
    pub process: &'a Process,
    pub kernel: &'a str,
    pub labels: LaunchLabels,
    pub buffer: Arc<Buffer>,
}

impl Selection {
    pub fn subject(&self) -> Result<Subject> {
        let Some(file) = self.path.as_ref().filter(|path| !path.is_dir()) else {
            ensure!(!self.reading.raw, "--raw is for a file, not for a run");
            let run = RunArgs { run: self.path.clone(), process: self.process.clone() }.open()?;
            return match self.transfer {
                Some(number) => self.open_transfer(&run, number).map(Subject::File),
                None => Ok(Subject::Run(run)),
            };
        };
        let dump = self.reading.open(file, &self.typing)?.or_guessed()?.without_gaps();
        let for_runs = self.is_narrowed()
            || self.when.is_some()
            || self.transfer.is_some()
            || self.process.is_some()
            || self.typing.rules.is_some();
        ensure!(
            !for_runs,
            "{} is a file; --launch, --kernel, --step, --module, --arg, --tensor, --when, --transfer, --process and \
             --types are for a run",
            dump.name
        );
        Ok(Subject::File(dump))
    }

    fn open_transfer(&self, run: &Run, number: u64) -> Result<Dump> {
        let is_dropped = run.processes.iter().any(|process| process.transfers.is_dropped(number));
        ensure!(
            !is_dropped,
            "--keep-last dropped the dump of transfer {number}; `gputap dumps` lists those that it kept"
        );
        let mut found = run.processes.iter().filter_map(|process| Some((process, process.transfer(number)?)));
        let (process, transfer) = found.next().with_context(|| {
            format!("{} has no transfer {number}; `gputap dumps --transfers` lists them", run.path.display())
        })?;
        ensure!(found.next().is_none(), "several processes have a transfer {number}; choose one with --process");
        let transfer = transfer?;
        let buffer = transfer.buffer();
        ensure!(
            buffer.skipped.is_some() || !buffer.parts.is_empty(),
            "transfer {number} was only hashed; `gputap run --transfers` dumps it"
        );
        let open = || Integrity::of(run).check(process, &buffer).and_then(|()| Dump::of_buffer(process, &buffer));
        let mut dump = open().with_context(|| format!("transfer {number}"))?;
        let (direction, after) = (transfer.direction.name(), transfer.after_launch);
        dump.name = format!("transfer {number} ({direction} of {}, after launch {after})", transfer.memory);
        // With no kernel to give its elements a size, only the content can tell.
        if dump.type_source.is_none()
            && let Some(number) = dump.guess_within(0..dump.bytes())?
        {
            dump = dump.clone().typed(number.into(), TypeSource::Content).unwrap_or(dump);
        }
        self.reading.apply(dump, &self.typing)?.or_guessed()
    }

    pub fn is_narrowed(&self) -> bool {
        !self.scope.is_all() || self.arg.is_some() || self.tensor.is_some()
    }

    /// At least one. Without `--when`, `both` says whether a dump from before the launch comes with the one from after.
    pub fn choose<'a>(&'a self, run: &'a Run, both: bool) -> Result<impl Iterator<Item = Chosen<'a>> + Clone> {
        self.scope.say_unmatched(run);
        self.typing.say_unmatched(run);
        let in_scope = run.buffers(|process, number, kernel| self.scope.includes(process, number, kernel));
        let chosen = in_scope.clone().filter(move |found| self.is_chosen(found, both));
        if chosen.clone().next().is_none() {
            ensure!(
                in_scope.clone().next().is_some() || !run.has_dropped(&self.scope),
                "--keep-last dropped the dumps of {}; `gputap dumps` lists those that it kept",
                self.scope.text()
            );
            if let Some(gap) = self.scope.why_empty(run).filter(|_| !self.scope.is_all()) {
                bail!("{} has no such dump: {}; {}", run.path.display(), gap.message, gap.remedy.unwrap_or_default());
            }
            self.check_tensor_names(in_scope.clone())?;
            let title = |RunBuffer { process, launch, buffer }| {
                format!("{} {}", Place::in_launch(process, &launch.info, &buffer), buffer.when.name())
            };
            let (others, shown) = (Vec::from_iter(in_scope.take(8).map(title)), run.path.display());
            ensure!(others.is_empty(), "{shown} has no such dump, but it has: {}", others.join(", "));
            let has_transfers = run.processes.iter().any(|process| process.transfers.dumps > 0);
            ensure!(
                !has_transfers,
                "{shown} has no such dump of a launch; --transfer N picks an upload or a read-back"
            );
            bail!("{shown} has no such dump; `gputap dumps` lists them, and `gputap run --dump '*'` makes them");
        }
        Ok(chosen.map(move |RunBuffer { process, launch, buffer }| Chosen {
            run,
            process,
            kernel: process.kernel_name(launch.info.kernel),
            labels: process.labels_of(launch.info.tag),
            buffer,
        }))
    }

    /// An error if a glob of `--tensor` matches none of these buffers.
    fn check_tensor_names<'a>(&self, buffers: impl Iterator<Item = RunBuffer<'a>>) -> Result<()> {
        let Some(globs) = &self.tensor else { return Ok(()) };
        let names: BTreeSet<_> = buffers.filter_map(|found| found.buffer.tensor.clone()).collect();
        let names: Vec<_> = names.iter().map(String::as_str).collect();
        let Some(glob) = globs.unmatched(&names).into_iter().next() else { return Ok(()) };
        match nearest(glob.trim_matches('*'), names.into_iter()) {
            "" => {
                bail!("--tensor {glob} matched no tensor: no dump in scope has a name; --arg picks one by its number")
            }
            near => bail!("--tensor {glob} matched no tensor; the nearest is {near}"),
        }
    }

    fn is_chosen(&self, RunBuffer { launch, buffer, .. }: &RunBuffer, both: bool) -> bool {
        let is_replaced = |other: &Arc<Buffer>| {
            (other.arg, other.arg_offset, other.when) == (buffer.arg, buffer.arg_offset, When::After)
                && !other.parts.is_empty()
        };
        let in_time = match &self.when {
            Some(when) if when.eq_ignore_ascii_case(buffer.when.name()) => true,
            // What a launch only reads is as it was before.
            Some(_) => {
                let is_twin = |other: &&Arc<Buffer>| (other.arg, other.arg_offset) == (buffer.arg, buffer.arg_offset);
                buffer.when == When::After
                    && buffer.best_role() == Role::Read
                    && launch.buffers.iter().filter(is_twin).count() == 1
            }
            None => both || buffer.when == When::After || !launch.buffers.iter().any(is_replaced),
        };
        let tensor = buffer.tensor.as_deref();
        let is_argument = match &self.arg {
            Some(arg) => is_meant(arg, &launch.info, buffer),
            // There is nothing to show of scratch memory, and that is no error.
            None => !buffer.excused || !buffer.parts.is_empty(),
        };
        in_time && is_argument && self.tensor.as_ref().is_none_or(|globs| globs.matches(tensor.as_slice()))
    }

    /// `--type` and `--shape` are binding for an argument that the user has named.
    pub fn open(&self, chosen: &Chosen) -> Result<Dump> {
        Integrity::of(chosen.run).check(chosen.process, &chosen.buffer).with_context(|| chosen.title())?;
        let dump = self.typing.open(chosen.process, &chosen.buffer).with_context(|| chosen.title())?;
        let named = if self.arg.is_some() || self.tensor.is_some() { &self.typing } else { &Typing::default() };
        self.reading.apply(dump, named)?.or_guessed()
    }
}

impl Chosen<'_> {
    /// `argument 2 "out" (mem3) after launch 7 (blur)`.
    pub fn title(&self) -> String {
        let (place, when) = (Place::of(self.process, &self.buffer), self.buffer.when.name());
        let graph = if self.buffer.after_graph { "the whole graph of " } else { "" };
        let Buffer { first_element, whole_elements, width, .. } = *self.buffer;
        let last = first_element.saturating_add(width).saturating_sub(1);
        let part = if whole_elements > 0 {
            format!("elements {first_element} to {last} of the {whole_elements} in ")
        } else {
            String::new()
        };
        format!("{part}{place} {when} {graph}{}", self.labels.title(self.buffer.launch, self.kernel))
    }
}
