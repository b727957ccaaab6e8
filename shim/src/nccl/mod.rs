//! Records NCCL's calls, so that a reader can tell which rank keeps the others waiting. Nothing here waits for anything.

mod batch;
mod communicators;
mod functions;
mod lane;
mod listen;
mod pulse;
mod setup;

pub use batch::{Launch, is_launching, note_launch};
pub use functions::FUNCTIONS;
pub use listen::attend;
pub use pulse::conclude;
