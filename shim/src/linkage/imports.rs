//! Changes where one loaded object's calls of an imported function lead.

use super::objects::{DT_GNU_HASH, DT_HASH, DT_STRTAB, DT_SYMTAB, Object};
use libc::Elf64_Sym;
use std::ffi::CStr;
use std::sync::atomic::{AtomicUsize, Ordering};

/// The tags of the address and the size of each table of relocations: `DT_JMPREL` and `DT_RELA`.
const RELOCATIONS: [(u64, u64); 2] = [(23, 2), (7, 8)];

#[repr(C)]
struct Relocation {
    offset: usize,
    info: u64,
    _addend: i64,
}

pub struct Import<'a> {
    pub name: &'a CStr,
    /// The address of the word.
    pub slot: usize,
    /// The object does not define the symbol itself.
    pub is_foreign: bool,
}

/// # Safety
/// These are a loaded object's tables of symbols and of strings, and the first has this index.
unsafe fn symbol<'a>((symbols, strings): (usize, usize), index: usize) -> (&'a Elf64_Sym, &'a CStr) {
    // SAFETY: the caller's promise, and a symbol's name is in the string table.
    unsafe {
        let symbol = &*(symbols as *const Elf64_Sym).add(index);
        (symbol, CStr::from_ptr((strings + symbol.st_name as usize) as _))
    }
}

impl Object<'_> {
    /// Whether the object imports the function, and now calls `replacement`. Its code must have run already, so that the
    /// dynamic linker is done with it.
    pub fn redirect(&self, function: &CStr, replacement: usize) -> bool {
        let imports = self.imports().filter(|import| import.name == function);
        imports.map(|import| self.overwrite(import.slot, replacement)).reduce(|all, this| all && this) == Some(true)
    }

    /// The words that the dynamic linker fills with the addresses of symbols.
    pub fn imports(&self) -> impl Iterator<Item = Import<'_>> {
        let tables = self.table(DT_SYMTAB).zip(self.table(DT_STRTAB));
        let table = |(address, size)| {
            let count = self.dynamic_entry(size)? / size_of::<Relocation>();
            // SAFETY: the dynamic linker has read this very table.
            Some(unsafe { std::slice::from_raw_parts(self.table(address)? as *const Relocation, count) })
        };
        RELOCATIONS.into_iter().filter_map(table).flatten().filter_map(move |relocation| {
            // SAFETY: a relocation's symbol is in the symbol table.
            let (symbol, name) = unsafe { symbol(tables?, (relocation.info >> 32) as usize) };
            let (slot, is_foreign) = (self.bias + relocation.offset, symbol.st_shndx == 0);
            (symbol.st_name != 0).then_some(Import { name, slot, is_foreign })
        })
    }

    /// Whether it may need a symbol from elsewhere whose name `is_meant` accepts. That is far quicker than [`Self::imports`].
    pub fn may_need(&self, is_meant: impl Fn(&CStr) -> bool) -> bool {
        let Some(tables) = self.table(DT_SYMTAB).zip(self.table(DT_STRTAB)) else { return false };
        let Some(hashes) = self.table(DT_GNU_HASH).or(self.table(DT_HASH)) else { return false };
        // SAFETY: the second word of either table counts symbols, and those from elsewhere are among so many first ones.
        unsafe {
            let count = *(hashes as *const u32).add(1);
            let mut symbols = (0..count).map(|index| symbol(tables, index as usize));
            // The table of an object that exports nothing has a 1 there, whatever it needs.
            count <= 1 || symbols.any(|(symbol, name)| symbol.st_shndx == 0 && is_meant(name))
        }
    }

    /// `address` is the slot of one of its imports.
    pub fn overwrite(&self, address: usize, value: usize) -> bool {
        // SAFETY: it has no preconditions.
        let size = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let page = address / size * size;
        let is_sealed = self
            .segment(libc::PT_GNU_RELRO)
            .is_some_and(|part| (part.start / size..part.end / size).contains(&(page / size)));
        // SAFETY: the address is an aligned word that the dynamic linker wrote, and the page gets its access back.
        unsafe {
            if is_sealed && libc::mprotect(page as _, size, libc::PROT_READ | libc::PROT_WRITE) != 0 {
                return false;
            }
            AtomicUsize::from_ptr(address as _).store(value, Ordering::Release);
            if is_sealed {
                libc::mprotect(page as _, size, libc::PROT_READ);
            }
        }
        true
    }
}
