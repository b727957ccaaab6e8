//! The tables of a core file, as `cudacoredump.h` describes them. It is an ELF file with a section for each table, which
//! names its parent table and its entry in that.

use super::Crash;
use anyhow::{Context, Result, ensure};
use object::LittleEndian as LE;
use object::elf::{ET_CORE, FileHeader64, SectionHeader64};
use object::read::elf::{FileHeader, SectionHeader};

const CUDA: u16 = 190;

const RELOCATED_IMAGE: u32 = 0x8000_0007;
const PROCESSORS: u32 = 0x8000_000b;
const THREADS: u32 = 0x8000_000f;

type Section = SectionHeader64<LE>;

pub struct Tables<'a> {
    file: &'a [u8],
    sections: &'a [Section],
}

/// Later drivers add fields at the end, and earlier ones lack some.
#[derive(Clone, Copy)]
struct Entry<'a>(&'a [u8]);

impl Entry<'_> {
    fn word(self, at: usize) -> Option<u32> {
        Some(u32::from_le_bytes(*self.0.get(at..)?.first_chunk()?))
    }

    fn address(self, at: usize) -> Option<u64> {
        Some(u64::from_le_bytes(*self.0.get(at..)?.first_chunk()?))
    }

    fn three(self, at: usize) -> Option<[u32; 3]> {
        Some([self.word(at)?, self.word(at + 4)?, self.word(at + 8)?])
    }

    fn exception(self, at: usize) -> Option<u32> {
        self.word(at).filter(|&exception| exception != 0)
    }
}

/// The places of the fields that we read, by table.
mod at {
    pub const PROCESSOR_EXCEPTION: usize = 8;
    pub const PROCESSOR_HAS_ERROR_ADDRESS: usize = 12;
    pub const PROCESSOR_ERROR_ADDRESS: usize = 16;
    pub const BLOCK_INDEX: usize = 8;
    pub const WARP_ERROR_ADDRESS: usize = 0;
    pub const WARP_HAS_ERROR_ADDRESS: usize = 24;
    pub const THREAD_ADDRESS: usize = 0;
    pub const THREAD_INDEX: usize = 20;
    pub const THREAD_EXCEPTION: usize = 32;
}

impl<'a> Tables<'a> {
    pub fn parse(file: &'a [u8]) -> Result<Self> {
        const CUT: &str = "it is cut or damaged";
        ensure!(file.starts_with(b"\x7fELF"), "it is no core file of the CUDA driver");
        let header = FileHeader64::<LE>::parse(file).ok().context(CUT)?;
        ensure!((header.e_type(LE), header.e_machine(LE)) == (ET_CORE, CUDA), "it is no core file of the CUDA driver");
        let sections = header.section_headers(LE, file).ok().filter(|sections| !sections.is_empty()).context(CUT)?;
        let is_read = |section: &&Section| (RELOCATED_IMAGE..=THREADS).contains(&section.sh_type(LE));
        ensure!(sections.iter().filter(is_read).all(|section| section.data(LE, file).is_ok()), CUT);
        Ok(Self { file, sections })
    }

    fn of_type(&self, kind: u32) -> impl Iterator<Item = &'a Section> {
        self.sections.iter().filter(move |section| section.sh_type(LE) == kind)
    }

    fn entries(&self, table: &Section) -> impl Iterator<Item = Entry<'a>> + use<'a> {
        // No table has smaller entries.
        let size = usize::try_from(table.sh_entsize(LE)).unwrap_or(usize::MAX).max(8);
        table.data(LE, self.file).unwrap_or_default().chunks_exact(size).map(Entry)
    }

    /// The table that this one belongs to, and its entry there.
    fn parent(&self, table: &Section) -> Option<(&'a Section, Entry<'a>)> {
        let parent = self.sections.get(table.sh_link(LE) as usize)?;
        Some((parent, self.entries(parent).nth(table.sh_info(LE) as usize)?))
    }

    /// The modules' machine code, at the addresses that it had on the device.
    pub fn images(&self) -> impl Iterator<Item = &'a [u8]> {
        self.of_type(RELOCATED_IMAGE).filter_map(|section| section.data(LE, self.file).ok())
    }

    /// With the address of its instruction. Of several warps, the one with the lowest block and thread.
    pub fn first_exception(&self) -> Option<(Crash, Option<u64>)> {
        let mut count = 0;
        let of_warps = self.of_type(THREADS).filter_map(|threads| self.of_warp(threads)).inspect(|_| count += 1);
        let first = of_warps.min_by_key(|(crash, _)| (crash.block, crash.threads));
        first
            .map(|(crash, address)| (Crash { other_warps: count - 1, ..crash }, address))
            .or_else(|| self.of_processor())
    }

    fn of_warp(&self, threads: &Section) -> Option<(Crash, Option<u64>)> {
        let mut stopped = self.entries(threads).filter(|thread| thread.exception(at::THREAD_EXCEPTION).is_some());
        let first = stopped.next()?;
        let last = stopped.last().unwrap_or(first);
        let (warps, warp) = self.parent(threads)?;
        let is_exact = warp.word(at::WARP_HAS_ERROR_ADDRESS)? != 0;
        let crash = Crash {
            block: self.parent(warps)?.1.three(at::BLOCK_INDEX),
            threads: Some([first.three(at::THREAD_INDEX)?, last.three(at::THREAD_INDEX)?]),
            ..bare(first.exception(at::THREAD_EXCEPTION)?, is_exact)
        };
        Some((crash, if is_exact { warp.address(at::WARP_ERROR_ADDRESS) } else { first.address(at::THREAD_ADDRESS) }))
    }

    fn of_processor(&self) -> Option<(Crash, Option<u64>)> {
        self.of_type(PROCESSORS).flat_map(|table| self.entries(table)).find_map(|processor| {
            let is_exact = processor.word(at::PROCESSOR_HAS_ERROR_ADDRESS)? != 0;
            let address = processor.address(at::PROCESSOR_ERROR_ADDRESS).filter(|_| is_exact);
            Some((bare(processor.exception(at::PROCESSOR_EXCEPTION)?, is_exact), address))
        })
    }
}

fn bare(exception: u32, is_exact: bool) -> Crash {
    Crash { exception, block: None, threads: None, other_warps: 0, function: None, line: None, is_exact }
}
