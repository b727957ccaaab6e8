//! The error of a run that can be read, but lacks what the replay needs. It makes the verdict incomplete.

use gputap_format::index::{Concern, Gap};

/// For a launch of which only a part was saved.
pub const CAPTURE_AGAIN: &str = "capture it again, with --launches to save fewer or a larger --dump-limit";

#[derive(Debug, thiserror::Error)]
#[error("{what}")]
pub struct Lacking {
    what: String,
    remedy: String,
}

impl Lacking {
    pub fn new(what: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { what: what.into(), remedy: remedy.into() }
    }

    /// Gives an error of this kind another remedy.
    pub fn with_remedy(mut error: anyhow::Error, remedy: &str) -> anyhow::Error {
        if let Some(lacking) = error.downcast_mut::<Self>() {
            lacking.remedy = remedy.into();
        }
        error
    }

    /// The gap that an error amounts to, if it is of this kind.
    pub fn gap_of(error: &anyhow::Error) -> Option<Gap> {
        let lacking = error.downcast_ref::<Self>()?;
        Some(gap(format!("{error:#}"), &lacking.remedy))
    }
}

pub fn gap(message: String, remedy: &str) -> Gap {
    Gap::new(message, &[Concern::Replay], remedy)
}
