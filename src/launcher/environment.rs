//! The environment that the program starts in.

use super::{SettingFlags, folder::Claim};
use anyhow::Result;
use gputap_format::layout;
use gputap_format::settings::Settings;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{self, Path};
use std::process::Command;

/// The settings that make the library record, even with no folder named.
const RECORDING: [&str; 6] =
    ["GPUTAP_DIR", "GPUTAP_DUMP", "GPUTAP_CAPTURE", "GPUTAP_HASH", "GPUTAP_TIME", "GPUTAP_PROGRAMS"];

const NVTX_TOOL: &str = "NVTX_INJECTION64_PATH";

pub struct Environment {
    pub settings: Settings,
    /// What differs from our own environment. `None` removes a variable.
    changes: BTreeMap<&'static str, Option<OsString>>,
}

impl Environment {
    /// A flag replaces its variable. Fails with one line for each bad setting.
    pub fn new(SettingFlags(flags): &SettingFlags) -> Result<Self, Vec<String>> {
        let inherited = std::env::vars_os().filter(|(name, _)| flags.iter().all(|flag| name != flag.0.variable));
        let given = flags.iter().map(|(setting, value)| (setting.variable.into(), value.clone()));
        let (settings, mut complaints) = Settings::parse(inherited.chain(given));
        for (setting, _) in flags {
            let start = format!("{}:", setting.variable);
            for line in complaints.iter_mut().filter(|line| line.starts_with(&start)) {
                *line = line.replacen(setting.variable, &format!("--{} ({})", setting.flag, setting.variable), 1);
            }
        }
        if let Some(folder) = settings.source_dir.as_ref().filter(|folder| !folder.is_dir()) {
            complaints.push(format!("--source-dir (GPUTAP_SOURCE_DIR): {folder:?} is not a folder"));
        }
        if !complaints.is_empty() {
            return Err(complaints);
        }
        let changes = flags.iter().map(|(setting, value)| (setting.variable, Some(value.clone()))).collect();
        let mut environment = Self { settings, changes };
        for (name, default) in [("GPUTAP_LOG", "errors"), ("GPUTAP_PROGRESS", "on")] {
            if environment.get(name).is_none() {
                environment.set(name, default);
            }
        }
        // The program's children may start in other directories.
        for name in ["GPUTAP_LOG_FILE", "GPUTAP_SOURCE_DIR"] {
            if let Some(path) = environment.get(name).and_then(|path| path::absolute(path).ok()) {
                environment.set(name, path);
            }
        }
        environment.turn_off_kernel_caches();
        Ok(environment)
    }

    /// A kernel cache would hide the sources. One that the user has set up stays as it is.
    fn turn_off_kernel_caches(&mut self) {
        let needs_every_source = self.settings.programs || self.settings.source_dir.is_some();
        let mut switches = Vec::new();
        if needs_every_source || self.settings.capture.is_some() {
            switches.extend([("PYOPENCL_NO_CACHE", "1"), ("OPENCV_OPENCL_CACHE_ENABLE", "0")]);
        }
        if needs_every_source {
            // tinygrad has two switches. Makefiles take `CCACHE` for a command, and `CACHELEVEL` also forgets what a
            // search for the fastest kernels has found.
            let searches = self.get("BEAM").or_else(|| self.get("JITBEAM")).is_some();
            switches.push((if searches { "CCACHE" } else { "CACHELEVEL" }, "0"));
        }
        for (name, value) in switches {
            if self.get(name).is_none() {
                self.set(name, value);
            }
        }
    }

    /// The value that the program will see, unless it is blank.
    pub fn get(&self, name: &str) -> Option<OsString> {
        let value = self.changes.get(name).cloned().unwrap_or_else(|| std::env::var_os(name));
        value.filter(|value| !value.as_bytes().trim_ascii().is_empty())
    }

    pub fn set(&mut self, name: &'static str, value: impl Into<OsString>) {
        self.changes.insert(name, Some(value.into()));
    }

    /// Puts `item` at the front of the list in a variable.
    pub fn prepend(&mut self, name: &'static str, item: impl Into<OsString>, separator: &str) {
        let items: Vec<OsString> = [item.into()].into_iter().chain(self.get(name)).collect();
        self.set(name, items.join(OsStr::new(separator)));
    }

    /// Ours goes first, so that it also sees the calls that another preload serves. A second gputap would log each call twice.
    pub fn preload(&mut self, library: &Path) {
        let present = self.get("LD_PRELOAD").unwrap_or_default();
        let others = present.as_bytes().split(|byte| b": ".contains(byte)).map(OsStr::from_bytes);
        let others = others.filter(|other| !other.is_empty() && Path::new(other).file_name() != library.file_name());
        let all: Vec<_> = [library.as_os_str()].into_iter().chain(others).collect();
        self.set("LD_PRELOAD", all.join(OsStr::new(":")));
        // A program built with AddressSanitizer otherwise refuses to start behind any preload.
        self.prepend("ASAN_OPTIONS", "verify_asan_link_order=0", ":");
        // NVTX serves one tool. Labels and findings name its ranges unless a profiler is that tool.
        if (self.settings.needs_labels() || self.get("GPUTAP_CHECK").is_some()) && self.get(NVTX_TOOL).is_none() {
            self.set(NVTX_TOOL, library);
        }
    }

    /// With no claim, nothing is recorded.
    pub fn record_in(&mut self, claim: Option<&Claim>) -> Result<()> {
        match claim {
            Some(claim) => {
                self.set("GPUTAP_DIR", path::absolute(&claim.run)?);
                self.set(layout::CLAIM_VARIABLE, &claim.name);
            }
            None => self.changes.extend(RECORDING.map(|name| (name, None))),
        }
        Ok(())
    }

    pub fn command(&self, words: &[OsString]) -> Command {
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]);
        for (name, value) in &self.changes {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command
    }
}
