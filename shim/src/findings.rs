//! Reports what went wrong, to the user as it happens and to the run. Repeats are counted.

use crate::session::{session, settings};
use crate::system::{Lock, PerProcess, now_ns};
use crate::{keep_last, stop};
use gputap_format::index::{Event, Finding, Stopped};
use gputap_format::settings::{Action, IgnoreRule};
use gputap_format::text::printable;
use std::collections::HashMap;

#[derive(Default)]
struct Findings {
    made: u32,
    by_key: HashMap<String, Repeats>,
}

struct Repeats {
    id: u32,
    count: u64,
    is_expected: bool,
    is_only_likely: bool,
    /// How many of these have turned out to be routine.
    excused: u64,
    /// What to say at exit, where the user saw only the first.
    hidden_message: Option<String>,
}

static FINDINGS: PerProcess<Lock<Findings>> = PerProcess::new();

/// Counts one more of the finding with this key, and says whether it is expected. `None` if there is none yet.
pub fn repeat(key: &str) -> Option<bool> {
    let mut findings = FINDINGS.lock();
    let repeats = findings.by_key.get_mut(key)?;
    repeats.count += 1;
    // A count that lagged behind the excused ones would make the finding pass for expected after a crash.
    if repeats.count.is_power_of_two() || repeats.count == repeats.excused + 1 {
        session().index(&[Event::Repeated { finding: repeats.id, count: repeats.count }]);
    }
    Some(repeats.is_expected)
}

/// Like [`repeat`], and false too where this would be the first time that the finding is proven.
pub fn repeats(key: &str, is_proven: bool) -> bool {
    let is_upgrade = is_proven && FINDINGS.lock().by_key.get(key).is_some_and(|known| known.is_only_likely);
    !is_upgrade && repeat(key).is_some()
}

/// Notes that `count` more of the times that this finding happened have turned out to be routine.
pub fn excuse(key: &str, count: u64, reason: &str) {
    keep_last::release(key);
    let mut findings = FINDINGS.lock();
    let Some(repeats) = findings.by_key.get_mut(key) else { return };
    repeats.excused += count;
    session().index(&[
        Event::Repeated { finding: repeats.id, count: repeats.count },
        Event::Excused { finding: repeats.id, count: repeats.excused, reason: reason.into() },
    ]);
}

/// Enters a finding in the run without printing it.
pub fn record(key: Option<String>, finding: Finding, hides_repeats: bool) {
    let mut findings = FINDINGS.lock();
    // A proven finding takes the place of the likely one with its key.
    let likely = key.as_ref().and_then(|key| findings.by_key.get(key)).filter(|it| it.is_only_likely);
    let (id, count) = likely.map_or((findings.made + 1, 1), |likely| (likely.id, likely.count + 1));
    findings.made = findings.made.max(id);
    if let Some(key) = key {
        let place = finding.site.as_ref().map_or_else(String::new, |site| format!(" at {site}"));
        let hidden_message = (hides_repeats && !finding.expected).then(|| format!("{}{place}", finding.message));
        let (is_expected, is_only_likely) = (finding.expected, finding.is_only_likely());
        findings.by_key.insert(key, Repeats { id, count, is_expected, is_only_likely, excused: 0, hidden_message });
    }
    let time_ns = if finding.time_ns == 0 { now_ns() } else { finding.time_ns };
    session().index(&[Event::Finding(Finding { id, time_ns, ..finding }.into())]);
}

/// Prints and records what a check found, whose evidence must be saved. A further finding with the same key is only counted.
/// False if the user ignores it, or it is only likely.
pub fn raise(key: Option<String>, finding: Finding) -> bool {
    let (message, launch) = (finding.message.clone(), finding.launch);
    let counts = raise_pending(key, finding);
    if counts {
        act(&message, launch);
    }
    counts
}

/// Like [`raise`], but the caller is to [`act`]. Until then `GPUTAP_KEEP_LAST` holds on to the dumps that lead up to it.
pub fn raise_pending(key: Option<String>, mut finding: Finding) -> bool {
    if is_ignored(&finding) {
        mark_ignored(&mut finding);
        // A search that goes on can meet the same thing in every step.
        let Finding { kind, function, kernel, arg, site, .. } = &finding;
        let key = format!("ignored {:?}", (key, kind, function, kernel, arg, site));
        if repeat(&key).is_none() {
            record(Some(key), finding, true);
        }
        return false;
    }
    let counts = !finding.is_only_likely();
    if let Some(launch) = finding.launch.filter(|_| counts) {
        keep_last::hold(key.as_deref().unwrap_or_default(), launch);
    }
    if !key.as_deref().is_some_and(|key| repeats(key, counts)) {
        let (heading, message) = (finding.heading(), printable(&finding.message));
        session().log.announce(&format!("[gputap] {heading}: {message}\n{}", finding.details()));
        record(key, finding, true);
    }
    counts
}

/// Takes a finding that is recorded, has its evidence saved and cannot turn out expected, and does what
/// `GPUTAP_ON_FINDING` asks. `message` and `launch` are the finding's. It may not return, so hold no lock of a lower layer.
pub fn act(message: &str, launch: Option<u64>) {
    keep_last::found(launch);
    let action = settings().on_finding;
    if action == Action::Continue {
        return;
    }
    session().index(&[Event::Stopped(Stopped { action: action.name().into(), message: message.into() })]);
    session().log.announce(&format!("[gputap] --on-finding {}: {}\n", action.name(), printable(message)));
    stop::perform(action);
    session().index(&[Event::Resumed]);
}

/// Whether [`act`] would stop the program.
pub fn would_stop() -> bool {
    settings().on_finding != Action::Continue
}

/// Whether one of the user's rules matches it. It must have its call site.
pub fn is_ignored(finding: &Finding) -> bool {
    session().settings.ignore.iter().any(|rule| rule.matches(finding))
}

/// Marks it as expected if one of the user's rules matches it.
pub fn mark_ignored(finding: &mut Finding) {
    IgnoreRule::apply(&settings().ignore, finding);
}

/// At exit: the final counts.
pub fn conclude() {
    let findings = FINDINGS.lock();
    let mut repeated: Vec<_> = findings.by_key.values().filter(|repeats| repeats.count > 1).collect();
    repeated.sort_by_key(|repeats| repeats.id);
    for Repeats { id, count, excused, hidden_message, .. } in repeated {
        session().index(&[Event::Repeated { finding: *id, count: *count }]);
        if let Some(message) = hidden_message
            && excused < count
        {
            session().log.write(&format!("[gputap] {count} times in all: {}\n", printable(message)));
        }
    }
}
