//! The event that says how much the NaN and infinity checks have looked at.

use crate::text::{counted, size};
use serde::{Deserialize, Serialize};

/// Bytes in the buffers that launches may have written. Running totals.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Coverage {
    /// Floats and memory of unknown type, which were checked.
    pub checked_bytes: u64,
    /// Known not to be floats.
    pub integer_bytes: u64,
    /// Out of reach, or in doubt.
    pub unchecked_bytes: u64,
    /// Launches whose memory is not known, so that no byte of it is counted.
    #[serde(skip_serializing_if = "super::is_default")]
    pub unseen_launches: u64,
    /// Buffers that were left unread because they hold no results, as scratch memory does.
    #[serde(skip_serializing_if = "super::is_default")]
    pub excused_buffers: u64,
}

impl std::fmt::Display for Coverage {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let candidates = self.checked_bytes.saturating_add(self.unchecked_bytes);
        if self.unseen_launches > 0 {
            let (unseen, checked) = (counted(self.unseen_launches, "launch"), size(self.checked_bytes));
            write!(
                out,
                "the memory of {unseen} was not seen; of the {} that others wrote, {checked} was checked",
                size(candidates)
            )?;
        } else if candidates == 0 {
            write!(out, "no floats to check")?;
        } else {
            let share = (self.checked_bytes as f64 / candidates as f64 * 1000.0).floor() / 10.0;
            write!(out, "{share} % of the {} that kernels wrote was checked", size(candidates))?;
        }
        write!(out, " ({} of integers aside)", size(self.integer_bytes))?;
        if self.excused_buffers > 0 {
            write!(out, "; not followed: {} to scratch memory or the like", counted(self.excused_buffers, "pointer"))?;
        }
        Ok(())
    }
}

impl std::ops::Add for Coverage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            checked_bytes: self.checked_bytes.saturating_add(other.checked_bytes),
            integer_bytes: self.integer_bytes.saturating_add(other.integer_bytes),
            unchecked_bytes: self.unchecked_bytes.saturating_add(other.unchecked_bytes),
            unseen_launches: self.unseen_launches.saturating_add(other.unseen_launches),
            excused_buffers: self.excused_buffers.saturating_add(other.excused_buffers),
        }
    }
}
