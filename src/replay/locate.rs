//! Finds the launch that the user means, or says how to capture it.

use super::Lacking;
use crate::analysis::capture_command;
use crate::run::{Item, Launch, Process, Run, Scope};
use anyhow::{Context, Result, bail, ensure};
use gputap_format::text::counted;

const MOST_LISTED: usize = 8;

/// The scope must hold just one captured launch or, failing any, one whose evidence a check has kept.
pub fn locate<'a>(run: &'a Run, scope: &Scope) -> Result<(&'a Process, Launch)> {
    let number = scope.only_launch();
    ensure!(number != Some(0), "there is no launch 0: launches count from 1");
    let all = run.processes.iter().flat_map(|process| process.launches.captured().map(move |launch| (process, launch)));
    let is_wanted = |&(process, launch): &(&Process, u64)| {
        scope.includes(process, launch, process.launches.kernel_of(launch).unwrap_or(0))
    };
    let mut captured: Vec<_> = all.filter(is_wanted).collect();
    let verb = if captured.is_empty() { "kept" } else { "captured" };
    if captured.is_empty() {
        let guilty =
            run.processes.iter().flat_map(|process| process.evidence.keys().map(move |&launch| (process, launch)));
        captured = guilty.filter(|(process, launch)| process.launches.contains(*launch)).filter(is_wanted).collect();
    }
    if captured.is_empty() && !scope.is_all() && !(number.is_some() && scope.is_by_number()) {
        let flags = scope.text();
        let uncaptured =
            || Lacking::new(format!("no launch of {flags} was captured"), format!("record with --capture '*' {flags}"));
        bail!(
            scope
                .why_empty(run)
                .map_or_else(uncaptured, |gap| Lacking::new(gap.message, gap.remedy.unwrap_or_default()))
        );
    }
    match (&captured[..], number) {
        (&[(process, only)], _) => Ok((process, process.launches.get(only).context("the index lacks the launch")?)),
        ([], Some(number)) => bail!(not_captured(run, number)?),
        ([], None) => {
            bail!(Lacking::new("the run has no captured launch", "--launch N prints the command that captures one"))
        }
        (_, Some(number)) => {
            let titles = listed(captured.iter().map(|(process, _)| process.title()));
            bail!("several processes {verb} a launch {number}; choose one with --process: {titles}")
        }
        (_, None) => {
            let title = |&(process, launch): &(&Process, u64)| {
                let kernel = process.kernel_name(process.launches.kernel_of(launch).unwrap_or(0));
                match process.labels_at(launch).terms() {
                    terms if terms.is_empty() => format!("{launch} ({kernel})"),
                    terms => format!("{launch} ({terms}, {kernel})"),
                }
            };
            bail!("several launches were {verb}; choose one with --launch: {}", listed(captured.iter().map(title)))
        }
    }
}

fn listed(items: impl ExactSizeIterator<Item = String>) -> String {
    let more = items.len().saturating_sub(MOST_LISTED);
    let list = items.take(MOST_LISTED).collect::<Vec<_>>().join(", ");
    if more == 0 { list } else { format!("{list} and {more} more") }
}

fn not_captured(run: &Run, number: u64) -> Result<Lacking> {
    let mut most = 0;
    for process in &run.processes {
        if process.launches.is_dropped(number) {
            let remedy = "`gputap dumps` lists those that it kept";
            return Ok(Lacking::new(format!("--keep-last dropped the dumps of launch {number}"), remedy));
        }
        let (last, kernel) = look_up(process, number)?;
        // The journal's limit may have dropped the launch, and with it the kernel's name.
        if last >= number {
            let kernel = kernel.map(|id| process.kernel_name(id));
            let title = kernel.map_or_else(String::new, |name| format!(" ({name})"));
            let command = capture_command(run, process, number, kernel.unwrap_or("*"));
            return Ok(Lacking::new(
                format!("launch {number}{title} was not captured"),
                format!("this captures it: {command}"),
            ));
        }
        most = most.max(last);
    }
    Ok(Lacking::new(
        format!("there is no launch {number}: the run has {}", counted(most, "launch")),
        "`gputap log` lists them",
    ))
}

/// The highest launch number seen on the way to this one, and this one's kernel.
fn look_up(process: &Process, number: u64) -> Result<(u64, Option<u32>)> {
    if let Some(kernel) = process.launches.kernel_of(number) {
        return Ok((number, Some(kernel)));
    }
    let mut last = 0;
    for item in process.journal()? {
        let Item::Call(call) = item else { continue };
        for launched in call.launches {
            if launched.number == number {
                return Ok((number, Some(launched.kernel)));
            }
            last = last.max(launched.number);
        }
    }
    Ok((last, None))
}
