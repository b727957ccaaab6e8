//! Changes where one loaded object's calls of an imported function lead.

use super::objects::{DT_STRTAB, DT_SYMTAB, Object};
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

impl Object<'_> {
    /// Whether the object imports the function, and now calls `replacement`. Its code must have run already, so that the
    /// dynamic linker is done with it.
    pub fn redirect(&self, function: &CStr, replacement: usize) -> bool {
        let (Some(symbols), Some(strings)) = (self.table(DT_SYMTAB), self.table(DT_STRTAB)) else { return false };
        let table = |(address, size)| {
            let count = self.dynamic_entry(size)? / size_of::<Relocation>();
            // SAFETY: the dynamic linker has read this very table.
            Some(unsafe { std::slice::from_raw_parts(self.table(address)? as *const Relocation, count) })
        };
        // SAFETY: a relocation's symbol is in the symbol table, and its name in the string table.
        let imports_it = |relocation: &&Relocation| unsafe {
            let symbol = &*(symbols as *const Elf64_Sym).add((relocation.info >> 32) as usize);
            symbol.st_name != 0 && CStr::from_ptr((strings + symbol.st_name as usize) as _) == function
        };
        let imports = RELOCATIONS.into_iter().filter_map(table).flatten().filter(imports_it);
        imports.map(|import| self.overwrite(self.bias + import.offset, replacement)).reduce(|all, this| all && this)
            == Some(true)
    }

    fn overwrite(&self, address: usize, value: usize) -> bool {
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
