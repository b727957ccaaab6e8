//! Reads a Python program's stack and objects, without running any of its code.

mod api;
mod context;
mod frame;
mod object;
mod stack;

pub use api::{Api, ThreadState};
pub use context::{Context, KernelCall, Module, Parameter, released, set_released};
pub use frame::{Frame, FrameKind, walk};
pub use object::{Held, Kept, Object};
pub use stack::{follow_lock, label, read_now};
