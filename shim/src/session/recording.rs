//! Makes this process's folder in a run.

use super::{index::Index, log::Log, status::Status};
use crate::inherited;
use crate::system::{now_ns, without_write_signals};
use gputap_format::index::{Event, Process};
use gputap_format::layout::{self, Manifest};
use gputap_format::settings::{PREFIX, Settings};
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{SystemTime, UNIX_EPOCH};
use std::{fs, io};

/// This process's part of a run.
pub struct Recording {
    /// Absolute, since the program may change directory.
    pub folder: PathBuf,
    pub index: Index,
    pub status: Arc<Status>,
    /// The settings that the process began with.
    pub variables: BTreeMap<String, String>,
}

impl Recording {
    /// Says why not, where it cannot.
    pub fn begin(
        settings: &Settings,
        variables: &BTreeMap<OsString, OsString>,
        rank: Option<u32>,
        log: &Log,
    ) -> Option<Self> {
        let process = describe_process(variables, rank);
        let here = &inherited::inheritance().directory;
        let begun = without_write_signals(|| match &settings.dir {
            Some(run) => Self::create(&here.join(run), process),
            None => Self::create(unnamed_run(here, &process, log)?, process),
        });
        let run = here.join(settings.dir.as_deref().unwrap_or(Path::new(layout::RUNS)));
        let complain = |error: &io::Error| {
            log.say(&format!("cannot record in {}: {error}; the program runs on unrecorded", run.display()));
        };
        begun.inspect_err(complain).ok()
    }

    fn create(run: &Path, process: Process) -> io::Result<Self> {
        let name = layout::process_folder(&process.host, process.pid, process.started_unix_ns);
        Manifest::new(Vec::new(), None).establish(run, &name)?;
        // This comes first, so that the run knows of us even if nothing else can be written.
        let status_name = gputap_format::status::file_name(&name, process.claim.as_deref());
        let status = Arc::new(Status::create(run.join(status_name))?);
        let folder = run.join(name);
        layout::create_private_folder(&folder.join(layout::JOURNAL))?;
        let index = Index::new(folder.join(layout::INDEX), status.clone());
        let variables = process.settings.clone();
        index.append(&[Event::Process(process)])?;
        Ok(Self { folder, index, status, variables })
    }
}

/// A new run, which this process's forked children share.
fn unnamed_run(here: &Path, process: &Process, log: &Log) -> io::Result<&'static Path> {
    static RUN: OnceLock<PathBuf> = OnceLock::new();
    if let Some(run) = RUN.get() {
        return Ok(run);
    }
    let run = layout::create_numbered_run(here, process.command.first().map_or("", String::as_str))?;
    log.say(&format!("recording in {}", run.display()));
    Ok(RUN.get_or_init(|| run))
}

fn describe_process(variables: &BTreeMap<OsString, OsString>, rank: Option<u32>) -> Process {
    let text = |text: &OsStr| text.to_string_lossy().into_owned();
    let is_setting = |(name, _): &(&OsString, _)| name.as_encoded_bytes().starts_with(PREFIX.as_bytes());
    let started_ns = inherited::started_ns();
    let unix_ns = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64;
    Process {
        host: fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default().trim().into(),
        pid: std::process::id(),
        rank,
        claim: variables.get(OsStr::new(layout::CLAIM_VARIABLE)).map(|claim| text(claim)),
        started_unix_ns: unix_ns.saturating_sub(now_ns() - started_ns),
        started_ns,
        command: std::env::args_os().map(|word| text(&word)).collect(),
        directory: text(inherited::inheritance().directory.as_os_str()),
        settings: variables.iter().filter(is_setting).map(|(name, value)| (text(name), text(value))).collect(),
    }
}
