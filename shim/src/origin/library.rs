//! The executable or library that a return address is in, and what its file says about the address.

use crate::linkage::objects::Object;
use crate::symbols::{demangle, short_name};
use crate::system::{Lock, PerProcess};
pub use gputap_format::python::is_python_package;
use object::{Object as _, ObjectSymbol as _};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{fmt, fs};

/// How the names of the libraries between a program and its driver, and of those that start its threads, begin.
const RUNTIMES: &str = "libOpenCL libcuda.so libcudart libnvidia- libcupti libpocl libc.so libc-2 libpthread libstdc++ \
    libgcc_s libasan libtsan libffi ld-linux";

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Program,
    Runtime,
    /// The interpreter.
    Python,
}

pub struct Library {
    pub name: String,
    pub bias: usize,
    pub role: Role,
    /// Whether it tells us when it takes Python's lock back.
    pub reports_to_us: OnceLock<bool>,
    /// Whether it also tells us when it lets go of that.
    pub lets_go_through_us: OnceLock<bool>,
    path: PathBuf,
    debug_info: OnceLock<Option<Lock<DebugInfo>>>,
}

struct DebugInfo(addr2line::Loader);
// SAFETY: the loader owns all that it points to, and none of that belongs to a thread.
unsafe impl Send for DebugInfo {}

/// A place in a source, as far as it is known.
#[derive(Clone, Default)]
pub struct Source {
    pub function: Option<String>,
    pub line: Option<(String, u32)>,
}

static LIBRARIES: PerProcess<Lock<Vec<&'static Library>>> = PerProcess::new();

impl Library {
    pub fn of(object: &Object) -> &'static Self {
        let path = match object.path.to_bytes() {
            // This works even when the file has been replaced.
            b"" => "/proc/self/exe".into(),
            path => crate::inherited::inheritance().directory.join(OsStr::from_bytes(path)),
        };
        let mut libraries = LIBRARIES.lock();
        if let Some(known) = libraries.iter().find(|known| known.bias == object.bias && known.path == path) {
            return known;
        }
        let named = if object.path.is_empty() { fs::read_link(&path).unwrap_or_default() } else { path.clone() };
        let name = named.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let role = match () {
            () if object.is_ours() || RUNTIMES.split(' ').any(|start| name.starts_with(start)) => Role::Runtime,
            () if object.function("Py_IsInitialized").is_some() => Role::Python,
            () => Role::Program,
        };
        let (reports_to_us, lets_go_through_us, debug_info) = Default::default();
        let library = Box::leak(Box::new(Self {
            name,
            bias: object.bias,
            role,
            reports_to_us,
            lets_go_through_us,
            path,
            debug_info,
        }));
        libraries.push(library);
        library
    }

    /// The Python package that it is installed with.
    pub fn package(&self) -> Option<&str> {
        let path = self.path.to_str()?;
        let (_, inside) = path.rsplit_once("/site-packages/").or_else(|| path.rsplit_once("/dist-packages/"))?;
        inside.split(['/', '.']).next()
    }

    pub fn has_debug_info(&self) -> bool {
        self.debug_info().is_some()
    }

    fn debug_info(&self) -> Option<&Lock<DebugInfo>> {
        let load = || {
            // The user's line of Python says more than a line of a package's generated C.
            if is_python_package(&self.path.to_string_lossy()) {
                return None;
            }
            let has_own = read_elf(&self.path, |elf| Some(elf.has_debug_symbols()))?;
            let path = if has_own { self.path.clone() } else { self.separate_debug_file()? };
            Some(Lock::new(DebugInfo(addr2line::Loader::new(path).ok()?)))
        };
        self.debug_info.get_or_init(load).as_ref()
    }

    /// The file that `objcopy --add-gnu-debuglink` named, if it lies beside the library and is from the same build.
    fn separate_debug_file(&self) -> Option<PathBuf> {
        read_elf(&self.path, |elf| {
            let path = self.path.canonicalize().ok()?.with_file_name(OsStr::from_bytes(elf.gnu_debuglink().ok()??.0));
            read_elf(&path, |debug| Some(debug.build_id().ok()? == elf.build_id().ok()?))?.then_some(path)
        })
    }

    /// The function at `address`, then those that it was inlined into. Never empty.
    pub fn sources(&self, address: usize) -> Vec<Source> {
        let offset = (address - self.bias) as u64;
        let mut sources = self.debug_info().and_then(|info| info.lock().sources(offset)).unwrap_or_default();
        if sources.is_empty() {
            sources.push(Source::default());
        }
        if let Some(outermost @ Source { function: None, .. }) = sources.last_mut() {
            outermost.function = read_elf(&self.path, |elf| {
                // The nearest symbol will not do: in a stripped library it is some other function.
                let mut symbols = elf.symbols().chain(elf.dynamic_symbols());
                let symbol = symbols.find(|symbol| offset.wrapping_sub(symbol.address()) < symbol.size())?;
                Some(readable(symbol.name().ok()?))
            });
        }
        sources
    }
}

impl DebugInfo {
    fn sources(&self, offset: u64) -> Option<Vec<Source>> {
        let (mut frames, mut sources) = (self.0.find_frames(offset).ok()?, Vec::new());
        while let Some(frame) = frames.next().ok()? {
            let function = frame.function.and_then(|function| Some(readable(&function.raw_name().ok()?)));
            let line = frame.location.and_then(|location| Some((location.file?.into(), location.line?)));
            sources.push(Source { function, line });
        }
        Some(sources)
    }
}

fn read_elf<T>(path: &Path, read: impl FnOnce(&object::File) -> Option<T>) -> Option<T> {
    // SAFETY: the file is a loaded object or its debug info, which nobody rewrites in place under a running program.
    let bytes = unsafe { memmap2::Mmap::map(&fs::File::open(path).ok()?) }.ok()?;
    read(&object::File::parse(&*bytes).ok()?)
}

fn readable(symbol: &str) -> String {
    // The compiler's copies of a function end in `.cold`, `.isra.0` and the like.
    let original = symbol.split('.').next().unwrap_or(symbol);
    match rustc_demangle::try_demangle(symbol) {
        Ok(name) => format!("{name:#}"),
        Err(_) => demangle(original).map_or_else(|| original.into(), |name| short_name(&name)),
    }
}

/// `file:line in function`, or as much of that as is known.
impl fmt::Display for Source {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let line = self.line.as_ref().map(|(file, line)| format!("{file}:{line}"));
        out.write_str(&line.into_iter().chain(self.function.clone()).collect::<Vec<_>>().join(" in "))
    }
}
