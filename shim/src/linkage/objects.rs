//! Finds symbols by reading the loaded objects' own tables. Unlike `dlsym`, that sees a driver in a module's local scope,
//! and leaves the program's pending `dlerror` alone.

use gputap_specs::Api;
use libc::{Elf64_Phdr, Elf64_Sym, dl_phdr_info};
use std::ffi::{CStr, CString, c_int, c_void};
use std::ops::{ControlFlow, Range};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

pub(super) const DT_HASH: u64 = 4;
pub(super) const DT_STRTAB: u64 = 5;
pub(super) const DT_SYMTAB: u64 = 6;
pub(super) const DT_GNU_HASH: u64 = 0x6fff_fef5;
const STT_FUNC: u8 = 2;

/// A loaded executable or library. It stays loaded while [`walk`] lends it.
pub struct Object<'a> {
    /// Empty for the executable.
    pub path: &'a CStr,
    /// What was added to the addresses in its file.
    pub bias: usize,
    /// How many objects the process has ever loaded.
    pub loads: u64,
    segments: &'a [Elf64_Phdr],
}

/// Visits the loaded objects in order of loading, until `visit` has an answer.
pub fn walk<T>(mut visit: impl FnMut(&Object) -> Option<T>) -> Option<T> {
    type Visitor<'a> = &'a mut dyn FnMut(&Object) -> ControlFlow<()>;
    unsafe extern "C" fn step(info: *mut dl_phdr_info, _: usize, visitor: *mut c_void) -> c_int {
        // SAFETY: glibc describes a loaded object in `info`, and `visitor` is what `walk` passed.
        unsafe {
            let info = &*info;
            let segments = std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            let (path, bias) = (CStr::from_ptr(info.dlpi_name), info.dlpi_addr as usize);
            let object = Object { path, bias, loads: info.dlpi_adds, segments };
            (*visitor.cast::<Visitor>())(&object).is_break().into()
        }
    }
    let mut answer = None;
    let mut visitor: Visitor = &mut |object| {
        answer = visit(object);
        if answer.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    // SAFETY: `step` gets the pointer that it expects, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(step), (&raw mut visitor).cast()) };
    answer
}

pub fn containing<T>(address: usize, inspect: impl Fn(&Object) -> T) -> Option<T> {
    walk(|object| object.contains(address).then(|| inspect(object)))
}

pub fn is_ours(address: usize) -> bool {
    containing(address, |object| object.is_ours()) == Some(true)
}

/// The function that a call of `name` would have reached without us: the next one in order of loading. As a layer we
/// are loaded after the loader.
pub fn find_next(name: &str) -> Option<usize> {
    find_behind_us(name).or_else(|| walk(|object| object.driver_api().and_then(|_| object.function(name))))
}

/// The first function of this name in the objects that were loaded after us.
pub fn find_behind_us(name: &str) -> Option<usize> {
    let mut past_us = false;
    walk(|object| {
        let found = if past_us { object.function(name) } else { None };
        past_us |= object.is_ours();
        found
    })
}

impl Object<'_> {
    pub fn contains(&self, address: usize) -> bool {
        let offset = address.wrapping_sub(self.bias) as u64;
        self.segments
            .iter()
            .any(|part| part.p_type == libc::PT_LOAD && offset.wrapping_sub(part.p_vaddr) < part.p_memsz)
    }

    pub fn is_ours(&self) -> bool {
        self.contains(is_ours as *const () as usize)
    }

    pub fn file_name(&self) -> &[u8] {
        self.path.to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default()
    }

    /// Whether this is an OpenCL loader (a wheel's renamed copy too) or the CUDA driver. A vendor's OpenCL library is
    /// neither: only the loader calls it.
    pub fn driver_api(&self) -> Option<Api> {
        match self.file_name() {
            name if name.starts_with(b"libOpenCL") => Some(Api::OpenCl),
            name if name.starts_with(b"libcuda.so") => Some(Api::Cuda),
            _ => None,
        }
    }

    /// The address of a function that this object exports.
    pub fn function(&self, name: &str) -> Option<usize> {
        self.search(Some(name), |symbol_name, address| (symbol_name == name.as_bytes()).then_some(address))
    }

    /// The name under which this object exports the function at `address`. Of several, one that `prefer` accepts.
    pub fn function_name(&self, address: usize, prefer: impl Fn(&[u8]) -> bool) -> Option<String> {
        let named = |accept: &dyn Fn(&[u8]) -> bool| {
            self.search(None, |name, at| (at == address && accept(name)).then(|| String::from_utf8_lossy(name).into()))
        };
        named(&prefer).or_else(|| named(&|_| true))
    }

    /// The addresses of the first segment of this type.
    pub fn segment(&self, kind: u32) -> Option<Range<usize>> {
        self.segments_of(kind).next()
    }

    fn segments_of(&self, kind: u32) -> impl Iterator<Item = Range<usize>> {
        let start = |part: &Elf64_Phdr| self.bias.wrapping_add(part.p_vaddr as usize);
        self.segments
            .iter()
            .filter(move |part| part.p_type == kind)
            .map(move |part| start(part)..start(part) + part.p_memsz as usize)
    }

    /// The constant data from `address` to the end of its segment.
    pub fn bytes_from(&self, address: usize) -> Option<&[u8]> {
        let end = self.segments_of(libc::PT_LOAD).find(|part| part.contains(&address))?.end;
        // SAFETY: the segment is mapped while the object is lent.
        Some(unsafe { std::slice::from_raw_parts(address as *const u8, end - address) })
    }

    pub(super) fn dynamic_entry(&self, tag: u64) -> Option<usize> {
        let dynamic = self.segment(libc::PT_DYNAMIC)?;
        // SAFETY: the dynamic segment of a loaded object is mapped, and holds pairs of a tag and a value.
        let entries = unsafe { std::slice::from_raw_parts(dynamic.start as *const [u64; 2], dynamic.len() / 16) };
        Some(entries.iter().take_while(|entry| entry[0] != 0).find(|entry| entry[0] == tag)?[1] as usize)
    }

    pub(super) fn table(&self, tag: u64) -> Option<usize> {
        let address = self.dynamic_entry(tag)?;
        // The dynamic linker relocates these in place, except where the segment is read-only.
        Some(if self.contains(address) { address } else { address.wrapping_add(self.bias) })
    }

    /// Shows `visit` the exported functions: those that may be called `name`, or all.
    fn search<T>(&self, name: Option<&str>, visit: impl Fn(&[u8], usize) -> Option<T>) -> Option<T> {
        let (symbols, strings) = (self.table(DT_SYMTAB)? as *const Elf64_Sym, self.table(DT_STRTAB)?);
        let try_symbol = |index: u32| {
            // SAFETY: the index comes from the object's hash table, and the symbol's name is in its string table.
            let (symbol, name) = unsafe {
                let symbol = &*symbols.add(index as usize);
                (symbol, CStr::from_ptr((strings + symbol.st_name as usize) as _))
            };
            let is_defined_function = symbol.st_shndx != 0 && symbol.st_info & 0xf == STT_FUNC;
            is_defined_function.then(|| visit(name.to_bytes(), self.bias + symbol.st_value as usize))?
        };
        // SAFETY: only words inside a hash table that the dynamic linker itself relies on are read.
        let word = |table: usize, index: u32| unsafe { *(table as *const u32).add(index as usize) };
        let Some(table) = self.table(DT_GNU_HASH) else {
            return (0..word(self.table(DT_HASH)?, 1)).find_map(try_symbol);
        };
        let (buckets, first_symbol, first_bucket) = (word(table, 0), word(table, 1), 4 + 2 * word(table, 2));
        let try_bucket = |bucket: u32| {
            let start = word(table, first_bucket + bucket);
            let ends_chain = |index: &u32| word(table, first_bucket + buckets + index - first_symbol) & 1 == 1;
            let last = (start >= first_symbol).then(|| (start..u32::MAX).find(ends_chain))??;
            (start..=last).find_map(try_symbol)
        };
        let hash =
            |name: &str| name.bytes().fold(5381u32, |hash, byte| hash.wrapping_mul(33).wrapping_add(byte.into()));
        match name {
            Some(name) => try_bucket(hash(name).checked_rem(buckets)?),
            None => (0..buckets).find_map(try_bucket),
        }
    }
}

/// The biases of the libraries that we hold function pointers into.
static NEEDED: [AtomicUsize; 32] = [const { AtomicUsize::new(0) }; 32];
static NEEDED_GREW: AtomicBool = AtomicBool::new(false);

/// Keeps the library that holds `address` loaded for good.
pub fn depend_on(address: usize) {
    let Some(bias) = containing(address, |object| object.bias).filter(|&bias| bias != 0) else { return };
    for slot in &NEEDED {
        match slot.compare_exchange(0, bias, Ordering::AcqRel, Ordering::Acquire) {
            Ok(_) => return NEEDED_GREW.store(true, Ordering::Release),
            Err(held) if held == bias => return,
            Err(_) => {}
        }
    }
}

/// Pinning resets `dlerror`, so it waits until a `dlclose`, which does that anyway and is the first thing that could hurt.
pub fn pin_needed() {
    if !NEEDED_GREW.swap(false, Ordering::AcqRel) {
        return;
    }
    for bias in NEEDED.iter().map(|slot| slot.load(Ordering::Acquire)).take_while(|&bias| bias != 0) {
        if let Some(path) = walk(|object| (object.bias == bias).then(|| CString::from(object.path))) {
            // SAFETY: the library is loaded already, so no code of it runs.
            unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE) };
        }
    }
}
