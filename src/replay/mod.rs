//! Runs one captured or guilty launch again, alone: here, or in a C program of its own.

mod assumed;
mod code;
mod crash;
mod cuda;
mod emit;
mod headers;
mod lacking;
mod locate;
mod memory;
mod opencl;
mod outcome;
mod recipe;
mod relocation;
mod trial;

pub use code::Edits;
pub use emit::emit;
pub use lacking::Lacking;
pub use locate::locate;
pub use outcome::Outcome;
pub use recipe::Recipe;
pub use trial::Trial;

use crate::data::Dump;
use crate::output::say;
use anyhow::Result;
use gputap_format::text::printable;
use relocation::Relocation;
use std::io::Write;
use std::ops::Range;
use std::time::Duration;

/// A launch that is set up on a device. Buffers go by their position in the recipe.
trait Stage {
    /// Where memory with an address now is.
    fn relocation(&self) -> &Relocation;
    /// `bytes` has the buffer's length, here and in `read`.
    fn write(&self, buffer: usize, bytes: &[u8]) -> Result<()>;
    fn read(&self, buffer: usize, bytes: &mut [u8]) -> Result<()>;
    /// Runs the kernel to its end. A launch that the driver refuses is an error.
    fn launch(&self) -> Result<Ending>;
}

enum Ending {
    /// With its time on the device, or why that is not known.
    Finished(Result<Duration, String>),
    /// With the name of the driver's result.
    Faulted(String),
}

/// Tells the user how the replay departs from the recorded launch.
fn remark(message: &str) {
    say(&printable(message));
}

fn copy_bytes(dump: &Dump, range: Range<u64>, out: &mut impl Write) -> Result<()> {
    const STEP: u64 = 1 << 20;
    let mut piece = Vec::new();
    for at in range.clone().step_by(STEP as usize) {
        piece.resize(STEP.min(range.end - at) as usize, 0);
        dump.read_at(at, &mut piece)?;
        out.write_all(&piece)?;
    }
    Ok(())
}

/// Stricter than a comparison of values, to which all NaNs are equal, and so are 0 and -0.
fn same_bytes(a: &Dump, b: &Dump) -> Result<bool> {
    const STEP: u64 = 1 << 18;
    let (mut left, mut right) = (Vec::new(), Vec::new());
    for at in (0..a.bytes()).step_by(STEP as usize) {
        for (dump, piece) in [(a, &mut left), (b, &mut right)] {
            piece.resize(STEP.min(a.bytes() - at) as usize, 0);
            dump.read_at(at, piece)?;
        }
        if left != right {
            return Ok(false);
        }
    }
    Ok(true)
}
