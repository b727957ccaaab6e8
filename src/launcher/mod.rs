//! The parts of `gputap run`.

pub mod child;
mod environment;
mod flags;
pub mod folder;
mod job;

pub use environment::Environment;
pub use flags::SettingFlags;
