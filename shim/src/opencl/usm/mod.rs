//! Intel's unified shared memory. An allocation is a [`Form::Svm`](super::memory::Form) with other functions.

pub mod allocation;
pub mod read_backs;
