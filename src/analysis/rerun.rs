//! The command that runs a program again and dumps or captures one launch.

use crate::run::{Process, Run};
use gputap_format::text::shell_word;
use std::path::Path;

/// The settings that decide what is dumped, how it is labelled, or what the kernels do.
const KEPT: [(&str, &str); 3] =
    [("GPUTAP_STEP_AT", "--step-at"), ("GPUTAP_TYPES", "--types"), ("GPUTAP_SOURCE_DIR", "--source-dir")];

/// Ready for a shell in the current directory. Without a `folder`, the new run becomes the latest.
pub fn dump_command(run: &Run, process: &Process, launch: u64, folder: Option<&Path>) -> String {
    command(run, process, launch, &["--dump", "*", "--dump-when", "both"], folder)
}

pub fn capture_command(run: &Run, process: &Process, launch: u64, kernel: &str) -> String {
    command(run, process, launch, &["--capture", kernel], None)
}

fn command(run: &Run, process: &Process, launch: u64, flags: &[&str], folder: Option<&Path>) -> String {
    let info = &process.info;
    let elsewhere =
        !info.directory.is_empty() && std::env::current_dir().is_ok_and(|it| it != Path::new(&info.directory));
    let mut words: Vec<_> = ["gputap", "run"].iter().chain(flags).map(ToString::to_string).collect();
    words.extend(["--launches".into(), launch.to_string()]);
    words.extend(info.rank.into_iter().flat_map(|rank| ["--ranks".into(), rank.to_string()]));
    for (variable, flag) in KEPT {
        words.extend(info.settings.get(variable).into_iter().flat_map(|value| [flag.into(), value.clone()]));
    }
    if let Some(folder) = folder {
        let absolute = std::path::absolute(folder).ok().filter(|_| elsewhere);
        words.extend(["-o".into(), absolute.as_deref().unwrap_or(folder).to_string_lossy().into_owned()]);
    }
    words.push("--".into());
    words.extend_from_slice(if run.manifest.command.is_empty() { &info.command } else { &run.manifest.command });
    let command = words.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" ");
    if elsewhere { format!("(cd {} && {command})", shell_word(&info.directory)) } else { command }
}
