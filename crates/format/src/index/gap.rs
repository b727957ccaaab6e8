//! The event that says what was not looked at.

use serde::{Deserialize, Serialize};

/// Something was not recorded or checked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gap {
    /// What, and why. One line.
    pub message: String,
    /// The answers that can no longer be "clean". With none, the gap is only a remark. A gap that does not say
    /// concerns them all.
    #[serde(default = "Concern::all")]
    pub concerns: Vec<Concern>,
    /// What the user can do about it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remedy: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Concern {
    /// Calls are missing, and with them their errors, faults and leaks.
    Calls,
    /// The `leaks` check, beyond the calls.
    Leaks,
    /// The `nan` and `inf` checks.
    Values,
    Bounds,
    Uninit,
    /// The `order` and `usage` checks.
    Order,
    /// Dumps or hashes are missing, and are not even listed as skipped.
    Buffers,
    /// A captured launch lacks something that it needs.
    Replay,
    /// Named by a later version, so it may be any of these.
    #[serde(other)]
    Unknown,
}

impl Concern {
    pub const ALL: &[Self] =
        &[Self::Calls, Self::Leaks, Self::Values, Self::Bounds, Self::Uninit, Self::Order, Self::Buffers, Self::Replay];
    /// All that is lost with a launch whose memory was not seen.
    pub const MEMORY: &[Self] = &[Self::Values, Self::Bounds, Self::Uninit, Self::Order, Self::Buffers];

    fn all() -> Vec<Self> {
        Self::ALL.into()
    }
}

impl Gap {
    pub fn new(message: impl Into<String>, concerns: &[Concern], remedy: &str) -> Self {
        Self { message: message.into(), concerns: concerns.into(), remedy: Some(remedy.into()) }
    }

    /// A gap that is worth stating, and makes no verdict incomplete.
    pub fn remark(message: impl Into<String>) -> Self {
        Self { message: message.into(), concerns: Vec::new(), remedy: None }
    }

    /// Whether it keeps an answer that rests on any of these from being "clean".
    pub fn touches(&self, needed: &[Concern]) -> bool {
        self.concerns.iter().any(|concern| *concern == Concern::Unknown || needed.contains(concern))
    }
}
