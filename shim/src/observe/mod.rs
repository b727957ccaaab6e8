//! Looks at memory around launches, for either API: dumps, hashes and checks. The API's side orders copies and scans
//! behind the kernel on the device, and our own thread takes the results when they are there.

pub mod ahead;
mod argument;
pub mod check;
pub mod claims;
pub mod coverage;
mod files;
pub mod guards;
pub mod measured;
pub mod poison;
mod rectangle;
pub mod reserve;
pub mod scanned;
pub mod shape;
mod sink;
mod snapshot;
pub mod staging;
mod store;
pub mod ticker;
mod type_rules;
pub mod unsettled;
pub mod uploads;
pub mod waits;
pub mod worker;

pub use argument::Argument;
pub use rectangle::Rectangle;
pub use sink::Sink;
pub use snapshot::{Receipt, Snapshot};
pub use staging::Source;
