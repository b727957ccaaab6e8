//! Reads the runs and dumps that gputap records, and lets a program talk to gputap while it runs.
//!
//! [`Run`] and [`Dump`] need no GPU. The functions are those of `gputap.h`, and work with and without the preloaded
//! library:
//!
//! ```
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("grid.dump");
//! let grid = [0.5_f32; 12];
//! gputap::mark("frame");
//! gputap::step();
//! gputap::export_host(&grid, 4, 3, size_of::<f32>(), &path)?;
//! assert_eq!(gputap::cl_error_name(-5), Some("CL_OUT_OF_RESOURCES"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod analysis;
mod api;
mod cache;
/// The command's own code. It is no part of the library's API and changes without notice.
#[doc(hidden)]
pub mod commands;
mod data;
mod document;
mod drivers;
mod findings;
mod gpu_core;
mod launcher;
mod memory;
mod output;
mod ranges;
mod replay;
mod report;
mod run;
mod timing;
mod verdict;

#[doc(hidden)]
pub use api::exit_unless_success;
pub use api::{Answer, Call, Dump, DumpEntry, Run};
#[doc(inline)]
pub use gputap_api::{
    ExportError, cl_error_name, cuda_error_name, dump_enable, export_cl, export_cuda, export_host, mark, name, step,
};
pub use verdict::Verdict;
