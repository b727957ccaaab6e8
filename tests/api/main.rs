//! The library that programs link, the Rust library, and the commands `info` and `error`.

mod error;
mod info;
mod linked;
mod rust;
#[path = "../support/mod.rs"]
mod support;
