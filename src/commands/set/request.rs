//! The flags of `gputap set`, and the request that they make.

use crate::launcher::SettingFlags;
use crate::run::Process;
use anyhow::{Context, Result, bail, ensure};
use clap::{ArgMatches, Command};
use gputap_format::layout;
use gputap_format::settings::changes::{self, CHANGEABLE, Variables};
use gputap_format::settings::{Settings, TABLE};
use std::io::{Read, Write};
use std::os::{fd::AsRawFd, unix::fs::OpenOptionsExt};
use std::path::Path;

/// Those of `gputap run`. The ones that cannot change are taken too, to say why not.
pub struct Flags(SettingFlags);

impl clap::Args for Flags {
    fn augment_args(command: Command) -> Command {
        TABLE.iter().fold(SettingFlags::augment_args(command), |command, setting| {
            command.mut_arg(setting.flag, |arg| {
                let help = if setting.flag == "check" { "Check from now on: nan, inf" } else { setting.help };
                let arg = arg.help(help).hide(!CHANGEABLE.contains(&setting.variable));
                if setting.value_name.is_some() {
                    arg
                } else {
                    arg.num_args(0..=1).require_equals(true).value_name("off")
                }
            })
        })
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Flags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        SettingFlags::from_arg_matches(matches).map(Self)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0.update_from_arg_matches(matches)
    }
}

impl Flags {
    pub fn request(&self) -> Result<Variables> {
        let mut request = Variables::new();
        for (setting, value) in &self.0.0 {
            let (flag, value) = (setting.flag, value.to_string_lossy());
            ensure!(
                CHANGEABLE.contains(&setting.variable),
                "--{flag} cannot change while a program runs; give it to `gputap run`"
            );
            let is_default = ["off", "none"].iter().any(|word| value.trim().eq_ignore_ascii_case(word));
            let value = if is_default { "" } else { value.trim() };
            let (settings, complaints) = Settings::parse([(setting.variable.into(), value.into())]);
            if let Some(complaint) = complaints.first() {
                bail!(complaint.replacen(setting.variable, &format!("--{flag}"), 1));
            }
            // A switch has other spellings of its default.
            let is_off =
                setting.value_name.is_none() && format!("{settings:?}") == format!("{:?}", Settings::default());
            request.insert(setting.variable.into(), if is_off { "" } else { value }.into());
        }
        ensure!(!request.is_empty(), "nothing to set; give a flag such as --check nan, or see `gputap set --help`");
        Ok(request)
    }
}

/// A check that cannot begin later may be named only where it is on already.
pub fn ensure_checks_can_begin(request: &Variables, processes: &[&Process]) -> Result<()> {
    for check in Settings::of(request).check.into_iter().filter(|check| !check.is_changeable()) {
        ensure!(
            !processes.is_empty() && processes.iter().all(|process| process.settings().checks(check)),
            "--check {} cannot begin while a program runs, since it must see every allocation; give it to `gputap run`",
            check.name()
        );
    }
    Ok(())
}

/// Adds it to the run's file, and returns how many requests that then has.
pub fn send(run: &Path, request: &Variables) -> Result<u64> {
    let (path, line) = (run.join(layout::CHANGES), serde_json::to_string(request)? + "\n");
    let append = || {
        let mut options = std::fs::File::options();
        let mut file =
            options.read(true).append(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW).open(&path)?;
        // SAFETY: the file is open, and no memory is passed. Where locks fail, only two commands at once could miscount.
        unsafe { libc::flock(file.as_raw_fd(), libc::LOCK_EX) };
        let mut all = Vec::new();
        file.read_to_end(&mut all)?;
        // A full disk may have cut the last one short.
        let text = if all.last().is_some_and(|&last| last != b'\n') { format!("\n{line}") } else { line };
        file.write_all(text.as_bytes())?;
        all.extend(text.as_bytes());
        std::io::Result::Ok(changes::requests(&all).len() as u64)
    };
    append().with_context(|| format!("cannot write {}", path.display()))
}
