//! What the dumps of whole runs say: where a NaN came from, and where two runs part.

mod arguments;
mod cache;
pub mod diff;
mod history;
mod layers;
pub mod nan;
mod recording;
mod rerun;
mod sequence;
mod tally;
mod typing;
pub mod values;

pub use crate::run::Scope;
pub use arguments::{Place, Scalar, is_meant, value_text};
pub use history::Role;
pub use recording::End;
pub use rerun::{capture_command, dump_command};
pub use tally::{Reason, Tally};
pub use typing::Typing;

/// What to say of buffers whose NaNs or differences are no kernel's work.
pub fn stale_line(buffers: u64) -> Option<String> {
    let counted = (buffers > 0).then(|| gputap_format::text::counted(buffers, "buffer"))?;
    Some(format!("Not counted: values in {counted} that were left over from their memory's earlier use."))
}
