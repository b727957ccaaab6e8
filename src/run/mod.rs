//! The one reader of runs. It trusts nothing in a run, and reads one that is cut or still growing as far as it goes.

mod chains;
mod damage;
mod dropped;
mod gzip;
mod index_file;
mod journal;
mod labels;
mod launches;
mod locate;
mod measured;
mod memory;
mod pack;
mod periods;
mod process;
mod scope;
mod transfers;
mod unmatched;

pub use dropped::DroppedMeanwhile;
pub use journal::{Call, Item, Journal};
pub use labels::LaunchLabels;
pub use launches::{Has, Launch};
pub use locate::{RunArgs, remember};
pub use pack::{Packed, pack};
pub use process::Process;
pub use scope::Scope;

use anyhow::{Context, Result, bail, ensure};
use gputap_format::index::{self, Buffer, Concern, Gap};
use gputap_format::layout::{self, Ending, Manifest};
use gputap_format::{status, text::printable};
use index_file::IndexFile;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufReader, Read};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

/// The most that a manifest or one line of an index may take.
const LARGEST_JSON: u64 = 64 << 20;

const NO_CALL: &str = "the run holds no GPU call";

pub struct Run {
    pub path: PathBuf,
    pub manifest: Manifest,
    /// How the program ended, if `gputap run` saw it.
    pub ending: Option<Ending>,
    /// In order of start.
    pub processes: Vec<Process>,
    /// What is missing from the run as a whole. [`Run::missed`] has the processes' gaps too.
    pub gaps: Vec<Gap>,
    /// It has further processes, which were not wanted.
    pub is_partial: bool,
}

/// A buffer, with what it belongs to.
#[derive(Clone)]
pub struct RunBuffer<'a> {
    pub process: &'a Process,
    pub launch: Arc<Launch>,
    pub buffer: Arc<Buffer>,
}

impl RunBuffer<'_> {
    pub fn is_dump_or_skip(&self) -> bool {
        !self.buffer.parts.is_empty() || self.buffer.skipped.is_some()
    }
}

impl Run {
    pub fn open(path: &Path) -> Result<Self> {
        Self::open_where(path, |_| true)
    }

    /// Reads only the wanted processes. They keep the numbers that they have in the whole run.
    pub fn open_where(path: &Path, wanted: impl Fn(&index::Process) -> bool) -> Result<Self> {
        let shown = path.display();
        // This comes first: a process that starts while we read must not count as one of a run that has ended.
        let has_ending = path.join(layout::ENDING).exists();
        let ending: Option<Ending> = read_json(path, layout::ENDING).ok();
        let folders = process_folders(path).with_context(|| format!("cannot open the run {shown}"))?;
        let (manifest, _) = read_manifest(path)?;
        let (mut processes, mut unreadable) = (Vec::new(), Vec::new());
        for (folder, Listed { status_file, claim }) in folders {
            let status = status_file.as_deref().and_then(damage::read_status);
            let is_folder = folder.symlink_metadata().is_ok_and(|found| found.is_dir());
            if is_folder
                && IndexFile::exists_in(&folder)
                && let Some(process) = Process::read(folder.clone(), status_file, status.as_ref(), &wanted)?
            {
                processes.push(process);
            } else if wanted(&index::Process { claim, ..Default::default() }) {
                unreadable.push((folder, status));
            }
        }
        processes.sort_by(|a, b| (a.info.started_unix_ns, &a.path).cmp(&(b.info.started_unix_ns, &b.path)));
        processes.iter_mut().zip(1..).for_each(|(process, number)| process.number = number);
        let is_partial = processes.iter().any(|process| !wanted(&process.info));
        processes.retain(|process| wanted(&process.info));
        let mut run = Self { path: path.to_owned(), manifest, ending, processes, gaps: Vec::new(), is_partial };
        for (folder, status) in unreadable {
            run.gaps.extend(damage::without_index(&folder, status.as_ref(), run.has_ended()));
        }
        if run.processes.is_empty() && run.gaps.is_empty() {
            let remedy = "`gputap run -- PROGRAM`, without -q, lists the likely causes";
            run.gaps.push(Gap::new(NO_CALL, Concern::ALL, remedy));
        }
        if has_ending && run.ending.is_none() {
            let message = format!("{} is damaged, so it is not known how the program ended", layout::ENDING);
            run.gaps.push(Gap::new(message, &[Concern::Calls], "record the run again"));
        }
        run.gaps.extend(run.empty_scope().or_else(|| run.empty_selection()));
        run.gaps.extend(run.empty_periods());
        Ok(run)
    }

    /// The path of a regular file in the run's own folder.
    pub fn file(&self, name: &str) -> Result<PathBuf> {
        file_inside(&self.path, name)
    }

    /// Whether no process made a GPU call, as opposed to one whose record is lost.
    pub fn holds_no_call(&self) -> bool {
        self.gaps.first().is_some_and(|gap| gap.message == NO_CALL)
    }

    /// Whether its program has ended, or every process that it has so far.
    pub fn has_ended(&self) -> bool {
        self.ending.is_some() || self.processes.iter().all(Process::ended_on_purpose)
    }

    /// The gaps of the run and of its processes that keep an answer which rests on `needed` from being "clean". Damage
    /// inside a journal's files is among them once that journal has been read.
    pub fn missed(&self, needed: &[Concern]) -> Vec<Gap> {
        let mut gaps: Vec<_> = self.gaps.iter().filter(|gap| gap.touches(needed)).cloned().collect();
        for process in &self.processes {
            for gap in process.all_gaps().filter(|gap| gap.touches(needed)) {
                gaps.push(Gap { message: format!("process {}: {}", process.number, gap.message), ..gap.clone() });
            }
        }
        gaps
    }

    /// Reads the buffers of the wanted launches, by process, launch and argument. `wanted` gets a launch's number and its
    /// kernel's id.
    pub fn buffers(
        &self,
        wanted: impl Fn(&Process, u64, u32) -> bool + Copy,
    ) -> impl Iterator<Item = RunBuffer<'_>> + Clone {
        self.processes.iter().flat_map(move |process| {
            let launches = process.launches.matching(move |number, kernel| wanted(process, number, kernel));
            launches.map(Arc::new).flat_map(move |launch| {
                let buffers = launch.buffers.clone().into_iter();
                buffers.map(move |buffer| RunBuffer { process, launch: launch.clone(), buffer })
            })
        })
    }

    /// Reads the buffers that were dumped or skipped.
    pub fn dumps(&self) -> impl Iterator<Item = RunBuffer<'_>> {
        self.buffers(|process, number, _| process.launches.has(number, Has::DumpOrSkip))
            .filter(RunBuffer::is_dump_or_skip)
    }

    /// Says on standard error what is missing from the record.
    pub fn say_gaps(&self) {
        self.gaps.iter().for_each(|gap| crate::output::say(&printable(&gap.message)));
        self.processes.iter().for_each(Process::say_gaps);
    }
}

/// What the run's own folder says of a process.
#[derive(Default)]
struct Listed {
    status_file: Option<PathBuf>,
    claim: Option<String>,
}

/// The processes' folders, with those that only a status file tells of.
fn process_folders(run: &Path) -> std::io::Result<BTreeMap<PathBuf, Listed>> {
    let mut folders = BTreeMap::<_, Listed>::new();
    for entry in fs::read_dir(run)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if let Some((folder, claim)) = status::owner(&name) {
            folders
                .insert(run.join(folder), Listed { status_file: Some(entry.path()), claim: claim.map(String::from) });
        } else if entry.file_type()?.is_dir()
            && (layout::is_process_folder(&name) || IndexFile::exists_in(&entry.path()))
        {
            folders.entry(entry.path()).or_default();
        }
    }
    Ok(folders)
}

/// The manifest, and all its fields as they are stored.
fn read_manifest(path: &Path) -> Result<(Manifest, serde_json::Value)> {
    let shown = path.display();
    ensure!(path.join(layout::MANIFEST).exists(), "{shown} is not a run: it has no {}", layout::MANIFEST);
    let fields: serde_json::Value = read_json(path, layout::MANIFEST)?;
    if let Some(format) = fields["format"].as_u64().filter(|&format| format > layout::FORMAT_VERSION.into()) {
        let known = layout::FORMAT_VERSION;
        bail!(
            "{shown} was made by a newer version of gputap: its format is {format}, and this one reads up to {known}"
        );
    }
    let manifest =
        serde_json::from_value(fields.clone()).with_context(|| format!("{shown}/{} is damaged", layout::MANIFEST))?;
    ensure!(fields.is_object(), "{shown}/{} is damaged", layout::MANIFEST);
    Ok((manifest, fields))
}

fn read_json<T: serde::de::DeserializeOwned>(folder: &Path, name: &str) -> Result<T> {
    let path = file_inside(folder, name)?;
    let file = File::open(&path).with_context(|| format!("cannot read {}", path.display()))?;
    serde_json::from_reader(BufReader::new(file.take(LARGEST_JSON)))
        .with_context(|| format!("{} is damaged", path.display()))
}

/// The path of a regular file that a run names, refused if it or a link on the way leads out of `folder`.
fn file_inside(folder: &Path, name: &str) -> Result<PathBuf> {
    let path = folder.join(name);
    let escapes = || format!("the run names {name:?}, which is outside {}", folder.display());
    ensure!(Path::new(name).components().all(|part| matches!(part, Component::Normal(_))), escapes());
    let real = path.canonicalize().with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(real.starts_with(folder.canonicalize()?), escapes());
    ensure!(real.is_file(), "{} is not a regular file", path.display());
    Ok(path)
}
