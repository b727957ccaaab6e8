//! A run's folder: the names in it, and the file that marks it as a run.

use serde::{Deserialize, Serialize};
use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// Raised only when an older reader would misread a run. New fields, events and records do not count: readers skip them.
pub const FORMAT_VERSION: u32 = 2;
/// What a run has until some of it is packed.
const RECORDED_FORMAT: u32 = 1;

/// Where runs go when the user names no folder.
pub const RUNS: &str = "gputap-runs";
/// In a run: its [`Manifest`].
pub const MANIFEST: &str = "run.json";
/// In a run: its [`Ending`], once `gputap run` has seen the program end.
pub const ENDING: &str = "ending.json";
/// In a run: what `gputap set` has asked for, a line each time.
pub const CHANGES: &str = "changes.jsonl";
/// In a run: a folder for each `gputap run` that writes to it.
pub const CLAIMS: &str = "claims";
/// How `gputap run` tells its processes which claim they belong to. It is no setting.
pub const CLAIM_VARIABLE: &str = "_GPUTAP_CLAIM";
/// In a run: how the names of the CUDA driver's core files start. A dot, the host, a dot and the pid follow.
pub const GPU_CORE: &str = "gpu-core";
/// What tells the driver where to put them.
pub const GPU_CORE_VARIABLE: &str = "CUDA_COREDUMP_FILE";
/// In a process's folder.
pub const INDEX: &str = "index.jsonl";
/// Takes the index's place once the process is packed.
pub const PACKED_INDEX: &str = "index.jsonl.gz";
/// An empty file that is there while the index lacks lines, which the index itself may have no room to say.
pub const INCOMPLETE: &str = "incomplete";
/// A [`crate::chains::Chains`], once a check has found a bad value.
pub const CHAINS: &str = "chains.json";
/// A [`crate::memory::Memory`], once the process has asked for device memory.
pub const MEMORY: &str = "memory.json";
pub const JOURNAL: &str = "journal";
pub const DUMPS: &str = "dumps";
pub const PROGRAMS: &str = "programs";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    /// The version of gputap that made the run.
    pub gputap: String,
    pub hash: String,
    /// What `gputap run` started; empty under a bare preload.
    #[serde(default)]
    pub command: Vec<String>,
    /// What the ranks of one job have in common.
    #[serde(default)]
    pub job: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ending {
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
}

impl Manifest {
    pub fn new(command: Vec<String>, job: Option<String>) -> Self {
        let gputap = env!("CARGO_PKG_VERSION").into();
        Self { format: RECORDED_FORMAT, gputap, hash: crate::hash::NAME.into(), command, job }
    }

    /// Makes `run` a run unless it is one. `unique` is a name that no other process uses at the same time.
    pub fn establish(&self, run: &Path, unique: &str) -> io::Result<()> {
        create_private_folder(run)?;
        if run.join(MANIFEST).exists() {
            return Ok(());
        }
        let draft = run.join(format!(".{unique}.tmp"));
        let text = serde_json::to_vec(self)?;
        // It holds the command line, and a folder with other files in it keeps its own permissions.
        let file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&draft);
        let placed =
            file.and_then(|mut file| file.write_all(&text)).and_then(|()| fs::rename(&draft, run.join(MANIFEST)));
        placed.inspect_err(|_| drop(fs::remove_file(&draft)))
    }
}

/// Creates a folder, and any missing parents, for the owner alone.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Creates the next free `gputap-runs/NNNN-program` under `parent`.
pub fn create_numbered_run(parent: &Path, program: &str) -> io::Result<PathBuf> {
    let runs = parent.join(RUNS);
    create_private_folder(&runs)?;
    let number_of = |entry: fs::DirEntry| entry.file_name().to_str()?.split('-').next()?.parse::<u32>().ok();
    let mut number = u64::from(fs::read_dir(&runs)?.flatten().filter_map(number_of).max().unwrap_or(0));
    let program = crate::text::file_name(program.rsplit('/').next().unwrap_or(program));
    loop {
        number += 1;
        let run = runs.join(format!("{number:04}-{program}"));
        match DirBuilder::new().mode(0o700).create(&run) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            created => return created.map(|()| run),
        }
    }
}

/// The start time keeps an exec, or a reused pid, apart from its predecessor.
pub fn process_folder(host: &str, pid: u32, started_unix_ns: u64) -> String {
    format!("{}-{pid}-{started_unix_ns:016x}", crate::text::file_name(host))
}

/// Whether a name has that form. A run's folder may hold files of the user's too.
pub fn is_process_folder(name: &str) -> bool {
    let mut parts = name.rsplitn(3, '-');
    let (Some(time), Some(pid), Some(_host)) = (parts.next(), parts.next(), parts.next()) else { return false };
    time.len() == 16 && u64::from_str_radix(time, 16).is_ok() && pid.parse::<u32>().is_ok()
}

/// This process's rank in a job of Open MPI, MPICH, Slurm or torchrun. torchrun comes first: it runs inside the others.
pub fn rank(variable: impl Fn(&str) -> Option<String>) -> Option<u32> {
    let names = ["RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"];
    names.into_iter().find_map(|name| variable(name)?.trim().parse().ok())
}
