//! Reads a Python program's stack and objects, without running any of its code.

mod api;
mod context;
mod frame;
mod line;
mod object;
mod stack;
pub mod whereabouts;

pub use api::{Api, ThreadState};
pub use context::{Context, KernelCall, Module, Parameter, released, set_released};
pub use frame::{Frame, FrameKind, frames, walk};
pub use line::{Line, line_of_backward_pass, read_line, released_line, set_released_line};
pub use object::{Held, Kept, Object};
pub use stack::{follow_lock, label, read_now};
