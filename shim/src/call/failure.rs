//! What happens when a call fails: its reasons and call site go to the log and the run, and `GPUTAP_ON_ERROR` acts.

use super::Call;
use crate::origin::Origin;
use crate::session::session;
use crate::{cuda, findings, opencl};
use gputap_format::index::{Finding, FindingKind};
use gputap_format::line::code_name;
use gputap_format::settings::{LogLevel, OnError};
use gputap_specs::Api;

/// What an API's side knows about a failed call.
#[derive(Default)]
pub struct Explanation {
    /// Only what is known to be true.
    pub reasons: Vec<String>,
    /// The error is a kernel's fault, which surfaced here.
    pub is_fault: bool,
}

/// `line` is the call's line, if the log is to have it. `returned_ns` is the call's end in the journal, by which a
/// reader finds the call of a finding.
#[cold]
pub(super) fn report(call: &Call, line: Option<String>, returned_ns: u64) {
    let (session, row) = (session(), call.row());
    if line.is_none() && session.recording.is_none() && session.settings.on_error == OnError::Continue {
        return;
    }
    if row.api == Api::Cuda {
        cuda::note_failure(call);
    }
    let origin = Origin::of(call);
    let result = code_name(row.api, call.code);
    let key = format!("{} {result} {}", row.name, origin.key());
    let repeated = findings::repeat(&key);
    if repeated && (line.is_none() || session.settings.log == LogLevel::Errors) {
        return act(&origin, &result);
    }
    let explanation = if row.api == Api::Cuda { cuda::explain(call) } else { opencl::explain(call) };
    let mut finding = Finding {
        kind: if explanation.is_fault { FindingKind::Fault } else { FindingKind::Error },
        time_ns: returned_ns,
        message: format!("{} failed with {result}", row.name),
        reasons: explanation.reasons,
        function: Some(row.name.into()),
        result: Some(result.to_string()),
        kernel: call.kernel.and_then(crate::launch::kernels::by_id).map(|kernel| kernel.name.clone()),
        ..Finding::default()
    };
    origin.describe(&mut finding);
    let logged = line.is_some();
    if let Some(line) = line {
        session.log.write(&(line + &finding.details()));
    }
    if !repeated {
        findings::record(Some(key), finding, logged && session.settings.log == LogLevel::Errors);
    }
    act(&origin, &result);
}

fn act(origin: &Origin, result: &str) {
    let action = session().settings.on_error;
    if action == OnError::Continue {
        return;
    }
    crate::observe::worker::settle();
    session().log.announce(&format!("{} error: {result}\n", gputap_format::text::printable(&origin.place())));
    // SAFETY: these only flush the program's C streams, and end or stop the process as the user asked. Exit handlers are
    // left out: they would call a driver that is in the middle of failing, maybe under the program's locks.
    unsafe {
        libc::fflush(std::ptr::null_mut());
        match action {
            OnError::Exit => libc::_exit(libc::EXIT_FAILURE),
            OnError::Abort => libc::abort(),
            // Drivers that contain LLVM have a handler that would swallow the signal where there is no debugger.
            _ => {
                let mut before = std::mem::zeroed();
                libc::sigaction(libc::SIGTRAP, &std::mem::zeroed(), &mut before);
                libc::raise(libc::SIGTRAP);
                libc::sigaction(libc::SIGTRAP, &before, std::ptr::null_mut());
            }
        }
    }
}
