//! `gputap set`: changes the settings of a program that is running.

mod reply;
mod request;

use crate::analysis::End;
use crate::output::{json_line, say, stdout};
use crate::run::{Process, Run, RunArgs};
use anyhow::{Result, ensure};
use gputap_format::settings::Settings;
use gputap_format::settings::changes::{self, Variables};
use gputap_format::text::printable;
use reply::Reply;
use serde_json::json;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

/// Change the scope, dumps and checks of a program that is running
///
/// A flag replaces that setting in all of the run's processes, and the value `off` puts it back to its default:
/// --dump off, --check off, --hash=off. Of the checks, nan and inf can change.
#[derive(clap::Args)]
pub struct Args {
    /// The run's folder [default: the latest run]
    run: Option<PathBuf>,
    /// How long to wait for each process's next launch, at which the change takes effect
    #[arg(long, value_name = "SECONDS", default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    wait: u32,
    /// One JSON object for each process
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    flags: request::Flags,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let request = args.flags.request()?;
    let run = RunArgs { run: args.run, process: None }.open()?;
    let running: Vec<_> = run.processes.iter().filter(|process| may_be_running(&run, process)).collect();
    let is_starting = run.processes.is_empty() && run.ending.is_none();
    ensure!(is_starting || !running.is_empty(), "{} has ended, so there is nothing to change", run.path.display());
    request::ensure_checks_can_begin(&request, &running)?;

    let number = request::send(&run.path, &request)?;
    let mut replies: Vec<_> = running.into_iter().map(Reply::awaited_from).collect();
    let deadline = Instant::now() + Duration::from_secs(args.wait.into());
    while !replies.iter().all(Reply::is_in) && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(20));
        for reply in replies.iter_mut().filter(|reply| !reply.is_in()) {
            let is_gone = !may_be_running(&run, reply.process);
            reply.look_for(number);
            reply.has_ended |= is_gone;
        }
    }
    let is_too_late = !is_starting && replies.iter().all(|reply| reply.changed.is_none() && reply.has_ended);
    ensure!(!is_too_late, "{} has ended before its next launch, so nothing changed", run.path.display());

    let (mut out, flags) = (stdout(), changes::as_flags(&request));
    if is_starting {
        say(&printable(&format!("the program has made no GPU call yet; from its first launch on: {flags}")));
    }
    for reply in &replies {
        match args.json {
            true => json_line(&mut out, &row(reply))?,
            false => writeln!(out, "{}", printable(&line(reply, &flags, args.wait)))?,
        }
    }
    out.flush()?;
    remarks(&run, &request, &replies).iter().for_each(|line| say(&printable(line)));
    Ok(ExitCode::SUCCESS)
}

fn may_be_running(run: &Run, process: &Process) -> bool {
    matches!(End::of(run, process), End::Running | End::Unknown)
}

fn line(reply: &Reply, flags: &str, waited: u32) -> String {
    let title = reply.process.title();
    match &reply.changed {
        Some(changed) => {
            let step = changed.step.map(|step| format!(" (step {step})")).unwrap_or_default();
            format!("{title}, from launch {}{step} on: {flags}", changed.launch)
        }
        None if reply.has_ended => format!("{title} ended before its next launch"),
        None => format!("{title} has launched nothing in {waited} s; from its next launch on: {flags}"),
    }
}

fn row(Reply { process, changed, has_ended, .. }: &Reply) -> serde_json::Value {
    let state = match changed {
        Some(_) => "changed",
        None if *has_ended => "ended",
        None => "pending",
    };
    let changed = changed.as_ref();
    json!({
        "process": process.number, "rank": process.info.rank, "state": state, "launch": changed.map(|it| it.launch),
        "step": changed.and_then(|it| it.step), "settings": changed.map(|it| &it.settings),
    })
}

/// What may keep the change from having the effect that the user means.
fn remarks(run: &Run, request: &Variables, replies: &[Reply]) -> Vec<String> {
    let (asked, mut lines) = (Settings::of(request), Vec::new());
    for (flag, globs) in [("--dump", &asked.dump), ("--kernels", &asked.kernels)] {
        let unmatched = globs.iter().filter(|_| !replies.is_empty()).flat_map(|globs| run.unmatched_globs(flag, globs));
        lines.extend(unmatched.map(|line| format!("so far, {line}")));
    }
    let Some(changed) = replies.iter().filter_map(|reply| reply.changed.as_ref()).min_by_key(|it| it.launch) else {
        return lines;
    };
    let now = Settings::of(&changed.settings);
    if now.launches.last() < changed.launch {
        lines.push(format!(
            "--launches ends at {}, and the program is at launch {}",
            now.launches.last(),
            changed.launch
        ));
    }
    match changed.step {
        Some(step) if now.steps.last() < step => {
            lines.push(format!("--steps ends at {}, and the program is at step {step}", now.steps.last()));
        }
        None if !asked.steps.is_all() => lines.push("no steps have been counted so far, so this is step 0".into()),
        _ => {}
    }
    if now.keep_last.is_some()
        && now.dump.is_none()
        && now.capture.is_none()
        && !now.transfers
        && asked.keep_last.is_some()
    {
        lines.push("nothing is dumped, so --keep-last has nothing to keep; add --dump '*'".into());
    }
    lines
}
