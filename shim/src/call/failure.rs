//! What happens when a call fails: its reasons and call site go to the log and the run, and the settings act.

use super::{Call, Explanation, FrontEnd, polls, retry};
use crate::observe::worker;
use crate::origin::Origin;
use crate::session::session;
use crate::system::peek_text;
use crate::{findings, stop};
use gputap_format::index::{Finding, FindingKind};
use gputap_format::line::code_name;
use gputap_format::routine::{Condition, Failure, Routine};
use gputap_format::settings::{Action, IgnoreRule, LogLevel};

/// `line` is the call's line, if the log is to have it. `returned_ns` is the call's end in the journal, by which a
/// reader finds the call of a finding.
#[cold]
pub(super) fn report(call: &Call, line: Option<String>, returned_ns: u64) {
    let (session, row) = (session(), call.row());
    let may_stop = session.settings.on_error != Action::Continue || findings::would_stop();
    if line.is_none() && session.recording.is_none() && !may_stop {
        return;
    }
    (FrontEnd::of(row.api).note_failure)(call);
    let origin = Origin::of(call);
    let result = code_name(row.api, call.code);
    let mut routine = find_routine(call, &origin);
    let if_retried = routine.take_if(|routine| routine.condition == Condition::Retried);
    let if_answered = routine.take_if(|routine| routine.condition == Condition::Answered);
    // All that can make one failure expected and another not is in the key.
    let rules: Vec<_> = session.settings.ignore.iter().map(|rule| &rule.text).collect();
    let key = format!("{} {result} {} {:?} {} {rules:?}", row.name, origin.key(), call.kernel, routine.is_some());
    let repeat = findings::repeat(&key);
    let shows_every_call = line.is_some() && session.settings.log > LogLevel::Errors;
    let mut is_expected = repeat == Some(true);
    if repeat.is_none() || shows_every_call {
        let finding = describe(call, &origin, routine, returned_ns);
        is_expected = finding.expected;
        let line = line.filter(|_| shows_every_call || !is_expected);
        if let Some(line) = &line {
            session.log.write(&format!("{line}{}", finding.details()));
        }
        if repeat.is_none() {
            findings::record(Some(key.clone()), finding, line.is_some() && !shows_every_call);
        }
    }
    if_answered.inspect(|routine| polls::await_answer(call, key.clone(), routine.reason));
    if let Some(routine) = if_retried {
        retry::await_retry(call, key, routine.reason);
    } else if !is_expected {
        act_on_finding(call, &result);
    }
    if !is_expected {
        act_on_error(&origin, &result);
    }
}

fn find_routine(call: &Call, origin: &Origin) -> Option<&'static Routine> {
    const LONGEST_NAME: usize = 4096;
    let row = call.row();
    let wanted_kernel = call.named("name").and_then(|name| peek_text(name, LONGEST_NAME)).unwrap_or_default();
    let failure = Failure {
        api: row.api.into(),
        function: row.name,
        code: call.code,
        words: std::array::from_fn(|slot| call.word(slot as u8)),
        caller: origin.library().unwrap_or_default(),
        wanted_kernel: &String::from_utf8_lossy(&wanted_kernel),
    };
    failure.routine()
}

fn describe(call: &Call, origin: &Origin, routine: Option<&Routine>, returned_ns: u64) -> Finding {
    let row = call.row();
    let result = code_name(row.api, call.code);
    // Advice on how to mend a routine probe would mislead.
    let explanation = if routine.is_some() { Explanation::default() } else { (FrontEnd::of(row.api).explain)(call) };
    let mut finding = Finding {
        kind: if explanation.is_fault { FindingKind::Fault } else { FindingKind::Error },
        time_ns: returned_ns,
        message: message(call, &result),
        reasons: explanation.reasons,
        function: Some(row.name.into()),
        result: Some(result.to_string()),
        kernel: call.kernel.and_then(crate::launch::kernels::by_id).map(|kernel| kernel.name.clone()),
        ..Finding::default()
    };
    origin.describe(&mut finding);
    if let Some(culprit) = explanation.culprit {
        finding.message = format!("{} faulted with {result}, which {} reported", culprit.title(), row.name);
        (finding.launch, finding.kernel) = (Some(culprit.number), Some(culprit.kernel.name.clone()));
        finding.labels = culprit.position.labels();
    }
    if let Some(routine) = routine {
        finding.mark_expected(routine.reason);
    }
    IgnoreRule::apply(&session().settings.ignore, &mut finding);
    finding
}

fn act_on_error(origin: &Origin, result: &str) {
    let action = session().settings.on_error;
    if action != Action::Continue {
        worker::settle();
        session().log.announce(&format!("{} error: {result}\n", gputap_format::text::printable(&origin.place())));
        stop::perform(action);
    }
}

/// `GPUTAP_ON_ERROR` is the more specific setting, so it has the last word on failed calls.
fn act_on_finding(call: &Call, result: &str) {
    if session().settings.on_error == Action::Continue {
        if findings::would_stop() {
            worker::settle();
        }
        findings::act(&message(call, result), None);
    }
}

fn message(call: &Call, result: &str) -> String {
    format!("{} failed with {result}", call.row().name)
}
