//! The line that the text log has for a call, live and from a recording.

use crate::journal::Fields;
use gputap_specs::Api;
use std::borrow::Cow;
use std::fmt::Write;

const CUDA_ERROR_NOT_READY: i32 = 600;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// A call that returns nothing has code 0.
    Code(i32),
    /// It returned, but its signature is unknown.
    Unknown,
    NeverReturned,
}

impl Outcome {
    /// A poll's "not ready" is an answer, not an error.
    #[inline]
    pub fn is_error(self, api: Api) -> bool {
        matches!(self, Outcome::Code(code) if code != 0 && (api, code) != (Api::Cuda, CUDA_ERROR_NOT_READY))
    }

    /// The `result` field of JSON output.
    pub fn name(self, api: Api) -> Option<Cow<'static, str>> {
        match self {
            Outcome::Code(code) => Some(code_name(api, code)),
            Outcome::Unknown => Some("UNKNOWN".into()),
            Outcome::NeverReturned => None,
        }
    }
}

/// A code's name, or its number where it has none.
pub fn code_name(api: Api, code: i32) -> Cow<'static, str> {
    gputap_specs::result_name(api, code).map_or_else(|| code.to_string().into(), Cow::from)
}

/// Appends the line, with its newline.
pub fn write_call(out: &mut String, api: Api, function: &str, args: Option<&Fields>, outcome: Outcome) {
    out.extend(["[", api.name(), "] ", function]);
    if let Some(args) = args {
        let _ = write!(out, "({args})");
    }
    match outcome {
        Outcome::Code(0) => out.push_str(" SUCCESS.\n"),
        Outcome::Code(code) if outcome.is_error(api) => {
            let label = if api == Api::Cuda { " CUDA error: " } else { " CL error: " };
            out.extend([label, &code_name(api, code), "\n"]);
        }
        Outcome::Code(_) => out.push_str(" NOT READY.\n"),
        Outcome::Unknown => out.push_str(" CALLED.\n"),
        Outcome::NeverReturned => out.push_str(" NEVER RETURNED.\n"),
    }
}
