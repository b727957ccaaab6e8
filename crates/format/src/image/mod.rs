//! CUDA module images: fatbins, cubins and PTX text. No length in an image is trusted.

mod elf;
mod fatbin;
mod ptx;
#[cfg(test)]
mod tests;

use std::fmt;
use std::ops::Range;

/// What the runtime passes in place of a fatbin: this word, a version, and the fatbin's address.
const WRAPPER_MAGIC: u32 = 0x4662_43b1;
/// The most that an image, or one decompressed entry, may take.
const LARGEST: u64 = 4 << 30;
const PAGE: u64 = crate::processor::SMALLEST_PAGE;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Fatbin,
    Cubin,
    Ptx,
}

impl Kind {
    pub fn of(image: &[u8]) -> Option<Self> {
        Self::by_magic(image).or_else(|| ptx::target(image).map(|_| Self::Ptx))
    }

    fn by_magic(image: &[u8]) -> Option<Self> {
        match *image.first_chunk()? {
            fatbin::MAGIC => Some(Self::Fatbin),
            elf::MAGIC => Some(Self::Cubin),
            _ => None,
        }
    }

    pub fn extension(self) -> &'static str {
        match self {
            Self::Fatbin => "fatbin",
            Self::Cubin => "cubin",
            Self::Ptx => "ptx",
        }
    }
}

/// What one piece of code was compiled for. Shown as nvcc spells it: `sm_90a`, `compute_80`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Architecture {
    /// PTX, which the driver compiles, instead of machine code.
    pub ptx: bool,
    /// Ten times the major compute capability, plus the minor.
    pub number: u32,
    /// `a` for this very device, `f` for its family.
    pub suffix: Option<char>,
}

impl Architecture {
    /// Whether a device of this compute capability (90 for 9.0) can run the code.
    pub fn runs_on(self, device: u32) -> bool {
        match (self.ptx, self.suffix) {
            (_, Some('a')) => device == self.number,
            (true, None) => device >= self.number,
            _ => device >= self.number && device / 10 == self.number / 10,
        }
    }
}

impl fmt::Display for Architecture {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}_{}", if self.ptx { "compute" } else { "sm" }, self.number)?;
        self.suffix.map_or(Ok(()), |suffix| write!(out, "{suffix}"))
    }
}

/// The addresses of the image that a program handed to the driver at `address`, without PTX's closing NUL.
/// `read` fills a buffer from the program's memory, or says that it cannot. Only headers and PTX text are read.
pub fn locate(address: u64, read: impl Fn(u64, &mut [u8]) -> bool) -> Option<Range<u64>> {
    let number = |at: u64, size: usize| {
        let mut bytes = [0; 8];
        read(at, &mut bytes[..size]).then(|| u64::from_le_bytes(bytes))
    };
    let mut start = address;
    if number(start, 4)? == u64::from(WRAPPER_MAGIC) {
        // Version 2 also lists the fatbins that were linked into this one.
        number(start.checked_add(4)?, 4).filter(|version| matches!(version, 1 | 2))?;
        start = number(start.checked_add(8)?, 8)?;
    }
    let field = |offset: u64, size: usize| number(start.checked_add(offset)?, size);
    let length = match Kind::by_magic(&field(0, 4)?.to_le_bytes()) {
        Some(Kind::Fatbin) => fatbin::length(field),
        Some(_) => elf::length(field),
        None => text_length(start, &read),
    };
    Some(start..start.checked_add(length.filter(|length| (1..=LARGEST).contains(length))?)?)
}

/// The bytes of the image at `address`, if all of them can be read. See [`locate`].
pub fn copy(address: u64, read: impl Fn(u64, &mut [u8]) -> bool) -> Option<Vec<u8>> {
    const STEP: u64 = 1 << 20;
    let range = locate(address, &read)?;
    let mut image = Vec::new();
    // In steps, so that a false length fails at the end of the memory and allocates no more than that.
    for at in range.clone().step_by(STEP as usize) {
        let done = image.len();
        image.resize(done + STEP.min(range.end - at) as usize, 0);
        read(at, &mut image[done..]).then_some(())?;
    }
    Some(image)
}

/// Reads up to a page's end at a time, since the text may end right before unmapped memory.
fn text_length(start: u64, read: impl Fn(u64, &mut [u8]) -> bool) -> Option<u64> {
    let (mut page, mut length) = ([0; PAGE as usize], 0);
    while length < LARGEST {
        let at = start.checked_add(length)?;
        let piece = &mut page[(at % PAGE) as usize..];
        read(at, piece).then_some(())?;
        match piece.iter().position(|&byte| byte == 0) {
            Some(end) => return Some(length + end as u64),
            None => length += piece.len() as u64,
        }
    }
    None
}

/// Machine code first, then PTX, each in rising order. Nothing is decompressed.
pub fn architectures(image: &[u8]) -> Vec<Architecture> {
    let mut found: Vec<_> = match Kind::by_magic(image) {
        Some(Kind::Fatbin) => fatbin::entries(image).map(|entry| entry.architecture).collect(),
        Some(_) => elf::architecture(image).into_iter().collect(),
        None => ptx::target(image).into_iter().collect(),
    };
    found.sort();
    found.dedup();
    found
}

/// The sorted symbols of the `__device__`, `__constant__` and `__managed__` variables, in the code that a device of
/// this compute capability (90 for 9.0) would load. `None` if there is no such code or it cannot be read.
pub fn variables(image: &[u8], device: u32) -> Option<Vec<String>> {
    let mut names = Vec::new();
    if Kind::by_magic(image) == Some(Kind::Fatbin) {
        let usable = fatbin::entries(image).map(|entry| entry.architecture).filter(|code| code.runs_on(device));
        let best = usable.max_by_key(|code| (!code.ptx, code.number, code.suffix.is_some()))?;
        for entry in fatbin::entries(image).filter(|entry| entry.architecture == best) {
            names.extend(code_variables(&entry.code()?)?);
        }
    } else {
        names = code_variables(image)?;
    }
    // The compiler's own strings and tables never change.
    names.retain(|name| !name.is_empty() && !name.starts_with(['$', '.']) && !name.starts_with("__cudart_"));
    names.sort();
    names.dedup();
    Some(names)
}

fn code_variables(code: &[u8]) -> Option<Vec<String>> {
    match Kind::of(code)? {
        Kind::Cubin => elf::variables(code),
        Kind::Ptx => Some(ptx::variables(code)),
        Kind::Fatbin => None,
    }
}

fn slice(bytes: &[u8], offset: u64, length: u64) -> Option<&[u8]> {
    bytes.get(usize::try_from(offset).ok()?..)?.get(..usize::try_from(length).ok()?)
}

/// A little-endian number of `size` bytes.
fn field(bytes: &[u8], offset: u64, size: u64) -> Option<u64> {
    Some(slice(bytes, offset, size)?.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
}
