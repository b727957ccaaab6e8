//! Reads a core file of the CUDA driver: which thread met which exception, and at which line of its kernel.

mod code;
mod tables;

use anyhow::{Context, Result, ensure};
use std::fs::File;
use std::path::Path;
use tables::Tables;

pub struct Crash {
    pub exception: u32,
    /// `None` if the warp had ended by the time that the device stopped.
    pub block: Option<[u32; 3]>,
    /// The first and the last of those that have it. The device stops a whole warp.
    pub threads: Option<[[u32; 3]; 2]>,
    /// How many more warps have an exception.
    pub other_warps: u64,
    /// The symbol of the function that the instruction is in.
    pub function: Option<String>,
    /// `file:line`.
    pub line: Option<String>,
    /// The device has told the very instruction, and not only where the thread had come to.
    pub is_exact: bool,
}

/// `None` for a core file in which nothing has an exception.
pub fn read(path: &Path) -> Result<Option<Crash>> {
    let file = File::open(path)?;
    ensure!(file.metadata()?.len() > 0, "it is empty");
    // SAFETY: the driver only ever adds to the file, and all its bytes are treated as untrusted.
    let bytes = unsafe { memmap2::Mmap::map(&file) }.context("it cannot be read")?;
    let tables = Tables::parse(&bytes)?;
    let Some((mut crash, address)) = tables.first_exception() else { return Ok(None) };
    if let Some((image, function)) =
        tables.images().find_map(|image| Some((image, code::function_at(image, address?)?)))
    {
        (crash.function, crash.line) = (Some(function), address.and_then(|address| code::line_at(image, address)));
    }
    Ok(Some(crash))
}

impl Crash {
    /// By its number in `CUDBGException_t`.
    pub fn exception_text(&self) -> String {
        let text = match self.exception {
            1 | 10 | 14 => "an illegal address",
            2 | 3 | 9 => "a stack overflow",
            4 => "an illegal instruction",
            5 => "an address outside its local or shared memory",
            6 | 11 => "a misaligned address",
            7 => "an address in the wrong kind of memory",
            8 => "a jump to an illegal address",
            12 => "a failed assertion",
            13 => "a failed system call",
            15 | 16 => "an illegal system-wide atomic",
            17 => "an address outside its cluster's shared memory",
            18 => "an access to a block that is not in its cluster",
            19 => "an overwritten stack",
            20 => "an illegal access to tensor memory",
            21 => "tensor memory that was not freed",
            number => return format!("exception {number}"),
        };
        text.into()
    }
}
