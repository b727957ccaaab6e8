//! Points to what the check has kept with a guilty launch's buffers.

use crate::run::{Has, Process};

/// `run` is the words that choose the run and the process.
pub fn lines(process: &Process, launch: u64, run: &str) -> Vec<String> {
    let Some(evidence) = process.evidence.get(&launch) else { return Vec::new() };
    let can_replay = evidence.capture.obstacle.is_none() && process.launches.has(launch, Has::Dump);
    let replay = can_replay.then(|| format!("To run it again alone: gputap replay {run} --launch {launch}"));
    uploads_line(process, &evidence.uploads, run).into_iter().chain(replay).collect()
}

fn uploads_line(process: &Process, uploads: &[u64], run: &str) -> Option<String> {
    let is_kept = |&&number: &&u64| process.transfer(number).is_some_and(|it| it.is_ok_and(|it| !it.parts.is_empty()));
    let kept: Vec<_> = uploads.iter().filter(is_kept).collect();
    let all = if uploads.len() == 1 { "upload".into() } else { format!("{} uploads", uploads.len()) };
    let all = format!("{all} before it{}", if process.counts_steps { " in that step" } else { "" });
    Some(match (uploads.len(), &kept[..]) {
        (0, _) => return None,
        (_, []) => format!("The last {all} could not be kept; this says why: gputap dumps {run} --transfers"),
        (1, [only]) => format!("The last {all} is kept: gputap show {run} --transfer {only}"),
        (count, [.., last]) if count == kept.len() => {
            format!("The last {all} are kept; the latest: gputap show {run} --transfer {last}")
        }
        (_, [.., last]) => {
            format!("Kept are {} of the last {all}; the latest: gputap show {run} --transfer {last}", kept.len())
        }
    })
}
