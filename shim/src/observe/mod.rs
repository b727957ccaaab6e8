//! Looks at memory around launches, for either API: dumps, hashes and checks. The API's side orders copies and scans
//! behind the kernel on the device, and our own thread takes the results when they are there.

pub mod check;
pub mod shape;
mod snapshot;
pub mod staging;
mod store;
pub mod worker;

pub use snapshot::{Snapshot, Source};
