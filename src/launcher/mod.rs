//! The parts of `gputap run`.

mod cause;
pub mod child;
mod edits;
mod environment;
pub mod exact_extents;
mod fail_on;
mod flags;
pub mod folder;
pub mod gpu_core;
mod job;
pub mod program;
mod summary;

pub use environment::Environment;
pub use fail_on::FailOn;
pub use flags::SettingFlags;
pub use summary::Summary;
