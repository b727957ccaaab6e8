//! Picks the one place on a stack that is the program's own.

use super::library::{Role, Source};
use super::stack::Code;
use std::fmt;

/// Parts of the paths of sources that come with a compiler, a toolkit or a package manager.
const FOREIGN_SOURCES: &str = "/usr/include/ /include/c++/ /usr/lib/gcc/ /rustc/ /.cargo/registry/ /include/CL/ \
    /include/cuda_runtime /include/crt/ /include/cccl/ /include/cub/ /include/thrust/ .cudafe1.";
/// How the names in a statically linked CUDA runtime begin, besides those of its API.
const STATIC_RUNTIME: [&str; 3] = ["libcudart_static_", "__cuda", "cudart::"];
const C_RUNTIME: [&str; 2] = ["_start", "__do_global_dtors_aux"];
/// nvcc turns `kernel<<<...>>>` into a host function with the kernel's name, which calls a stub named after it.
const STUB: &str = "__device_stub_";

pub struct Site {
    /// The innermost line of the program's own source.
    own: Option<Source>,
    /// The code that made the call, where that has no source line: `function in library`, and its address.
    nearest: Option<(String, usize)>,
}

impl Site {
    /// `interpreted` is the program's own line in a language that the native stack does not show.
    pub fn choose(native: &[&'static Code], interpreted: Option<Source>) -> Self {
        let mut nearest: Option<(&Code, &Source)> = None;
        let (mut own, mut stub) = (None, None);
        'frames: for code in native.iter().filter(|code| code.has_role(Role::Program)) {
            // In a stripped library, the exported function that was entered says more than an offset.
            let names_nearest =
                nearest.is_none_or(|(first, source)| source.function.is_none() && same_library(first, code));
            if !names_nearest && !code.library.is_some_and(|library| library.has_debug_info()) {
                continue;
            }
            for source in code.sources() {
                let function = source.function.as_deref().unwrap_or_default();
                if C_RUNTIME.contains(&function) {
                    continue;
                } else if function.contains(STUB) {
                    stub = stub.or(Some(function));
                } else if stub.take().is_some_and(|stub| is_stub_of(stub, function)) {
                    continue;
                } else if let Some((file, _)) = &source.line {
                    if !FOREIGN_SOURCES.split(' ').any(|part| file.contains(part)) {
                        own = Some(source.clone());
                        break 'frames;
                    }
                } else if is_static_runtime(function) {
                    nearest = None;
                } else if names_nearest && (nearest.is_none() || source.function.is_some()) {
                    nearest = Some((code, source));
                }
            }
        }
        let own = own.or(interpreted);
        let unknown = Source::default();
        let nearest = nearest.or_else(|| Some((*native.first().filter(|_| own.is_none())?, &unknown)));
        Self { own, nearest: nearest.map(|(code, source)| (in_library(code, source), code.address)) }
    }

    /// Copies of one line, which inlining and unrolling make, are one site.
    pub fn key(&self) -> Result<&(String, u32), Option<usize>> {
        self.own.as_ref().and_then(|own| own.line.as_ref()).ok_or(self.nearest.as_ref().map(|nearest| nearest.1))
    }

    pub fn place(&self) -> String {
        self.own_line().unwrap_or_else(|| self.to_string())
    }

    pub fn own_line(&self) -> Option<String> {
        self.key().ok().map(|(file, line)| format!("{file}:{line}"))
    }
}

impl fmt::Display for Site {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match (&self.own, &self.nearest) {
            (Some(own), Some((nearest, _))) => write!(out, "{own}, through {nearest}"),
            (Some(own), None) => own.fmt(out),
            (None, Some((nearest, _))) => out.write_str(nearest),
            (None, None) => out.write_str("an unknown place"),
        }
    }
}

fn same_library(one: &Code, other: &Code) -> bool {
    one.library.map(|library| library.bias) == other.library.map(|library| library.bias)
}

fn in_library(code: &Code, source: &Source) -> String {
    match (code.library, &source.function) {
        (Some(library), Some(function)) => format!("{function} in {}", library.name),
        (Some(library), None) => format!("{}+{:#x}", library.name, code.address - library.bias),
        (None, _) => format!("{:#x}", code.address),
    }
}

pub fn is_cuda_runtime(code: &Code) -> bool {
    code.library.is_some_and(|library| library.name.starts_with("libcudart"))
        || code
            .sources()
            .iter()
            .any(|source| source.line.is_none() && source.function.as_deref().is_some_and(is_static_runtime))
}

fn is_static_runtime(function: &str) -> bool {
    let is_api = function.strip_prefix("cuda").is_some_and(|rest| rest.starts_with(char::is_uppercase));
    is_api || STATIC_RUNTIME.iter().any(|start| function.starts_with(start))
}

fn is_stub_of(stub: &str, function: &str) -> bool {
    let path = function.split('<').next().unwrap_or(function);
    let name = path.rsplit("::").next().unwrap_or(path);
    stub.contains(&format!("{}{name}", name.len())) || stub.ends_with(&format!("{STUB}{name}"))
}
