//! Where in the program a call came from.

use crate::call::Call;
use crate::interpose::objects;
use gputap_format::index::Finding;

/// Taken during a call, and turned into text only if something goes wrong, maybe later and on another thread.
#[derive(Clone)]
pub struct Origin {
    return_address: usize,
}

impl Origin {
    pub fn of(call: &Call) -> Self {
        Self { return_address: call.return_address() }
    }

    /// Equal for calls from the same place.
    pub fn key(&self) -> u64 {
        self.return_address as u64
    }

    /// `file:line`, or the best that is known.
    pub fn place(&self) -> String {
        let within = |object: &objects::Object| {
            format!("{}+{:#x}", String::from_utf8_lossy(object.file_name()), self.return_address - object.bias)
        };
        objects::containing(self.return_address, within).unwrap_or_else(|| "unknown".into())
    }

    pub fn describe(&self, finding: &mut Finding) {
        finding.site = Some(self.place());
    }
}
