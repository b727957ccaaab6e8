//! What we learn from the libraries above the driver: labels for launches, and their tensors. Nothing here knows a driver.

pub mod attach;
mod caller;
mod cupy;
mod dispatcher;
mod inductor;
mod known;
pub mod lines;
pub mod nvtx;
pub mod owners;
mod pointee;
pub mod pools;
pub mod python;
mod stand_ins;
pub mod tensor;
pub mod torch;
mod triton;
mod xla;

pub use dispatcher::{end_replayed_step, follow_scope};
pub use known::{Known, Launching, arrive, is_compilers_replay, operator_call, place_at_hand};
pub use pointee::Pointee;
