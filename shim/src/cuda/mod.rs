//! The functions that need more than their row.

use crate::call::{Call, Explanation, Hook};
use gputap_specs::Function;

pub fn hook(_row: &Function) -> Option<Hook> {
    None
}

pub fn explain(_call: &Call) -> Explanation {
    Explanation::default()
}
