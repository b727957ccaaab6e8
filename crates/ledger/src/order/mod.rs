//! Finds commands that use the same bytes with nothing to order them.
//!
//! [`Clocks`] knows which command comes before which, from the program's queues, events and waits alone. [`Shadow`]
//! remembers who has used which bytes, and [`Overlap`] says whether two uses are sure to meet.

mod clock;
mod clocks;
mod extent;
mod shadow;

pub use clock::{Discipline, Queue};
pub use clocks::{Clocks, Moment, Point, Relation, Step};
pub use extent::{Extent, Overlap, Work};
pub use shadow::{Deed, Rival, Shadow, Use};
