//! Who held device memory, from each process's snapshots: as rows that add up, and in words.

mod rows;
mod view;
mod words;

pub use rows::rows;
pub use view::{At, Held};
pub use words::{closing_lines, request, tell};
