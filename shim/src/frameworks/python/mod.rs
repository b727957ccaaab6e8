//! Reads a Python program's stack and objects, without running any of its code.

mod api;
mod context;
mod frame;
mod object;
mod stack;
pub mod whereabouts;

pub use api::{Api, ThreadState};
pub use context::{
    Context, KernelCall, Line, Module, Parameter, released, released_line, set_released, set_released_line,
};
pub use frame::{Frame, FrameKind, frames, walk};
pub use object::{Held, Kept, Object};
pub use stack::{follow_lock, label, read_now};
