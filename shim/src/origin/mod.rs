//! Where in the program a call came from.

mod library;
mod site;
mod stack;

pub use library::{Library, Role, Source, is_python_package};
pub use stack::Code;

use crate::FRAMEWORKS;
use crate::labels::{Entered, Position};
use crate::system::{HandleMap, PerProcess, key_of};
use gputap_format::index::Finding;
use gputap_format::processor::Caller;
use site::Site;
use std::sync::{Arc, OnceLock};

/// A call that is running on this thread.
pub trait CallSite {
    /// The name of the driver's function.
    fn function(&self) -> &'static str;
    fn caller(&self) -> Caller;
    fn has_failed(&self) -> bool;
}

/// `at_once` says that the answer will be read before the call returns.
type Interpreted = fn(native: &[&'static Code], at_once: bool) -> Option<Arc<dyn Label>>;

/// Each describes the call that this thread is in.
pub struct Frameworks {
    pub interpreted: Interpreted,
    pub ranges: fn() -> Option<Arc<dyn Label>>,
    pub place: fn() -> Option<&'static Entered>,
}

/// What a framework knows about where a call came from.
pub trait Label: Send + Sync {
    fn describe(self: Arc<Self>, finding: &mut Finding);

    /// The line of the program's own source, for where the native stack has none.
    fn own_source(self: Arc<Self>) -> Option<Source> {
        None
    }
}

/// The stacks of a launch, as far as its labels have needed them.
#[derive(Clone, Default)]
pub struct Stacks {
    pub native: Option<Arc<[&'static Code]>>,
    /// That of the line which made the launch, or its forward operator.
    pub interpreted: Option<Arc<dyn Label>>,
}

/// Taken during a call, and turned into text only if something goes wrong, maybe later and on another thread.
#[derive(Clone)]
pub struct Origin {
    /// Innermost first.
    native: Arc<[&'static Code]>,
    interpreted: Option<Arc<dyn Label>>,
    ranges: Option<Arc<dyn Label>>,
    pub position: Position,
}

pub fn native_stack(call: &impl CallSite) -> Arc<[&'static Code]> {
    stack::capture(call.caller(), stack::DEEPEST)
}

/// `file:line` of the program's own source on a native stack, if it has debug info.
pub fn own_line(native: &[&'static Code]) -> Option<&'static str> {
    static LINES: PerProcess<HandleMap<OnceLock<Option<String>>>> = PerProcess::new();
    let has_lines = |code: &&Code| code.has_role(Role::Program) && code.library.is_some_and(Library::has_debug_info);
    let codes = || native.iter().copied().filter(has_lines);
    let key = codes().fold(0, |key, code| key_of((key, code.address)));
    LINES.get_or_default(key).get_or_init(|| Site::choose(&codes().collect::<Vec<_>>(), None).own_line()).as_deref()
}

impl Origin {
    /// Cheap enough for every launch, unless the call has failed. The other methods read files, and may wait for Python.
    pub fn of(call: &impl CallSite) -> Self {
        let place = call.has_failed().then(FRAMEWORKS.place).flatten();
        Self::of_launch(call, &Stacks::default(), Position::now(place))
    }

    pub fn of_launch(call: &impl CallSite, stacks: &Stacks, position: Position) -> Self {
        // Where the program's line is known already, the stack has only to name the library that launched.
        const NEAREST: usize = 8;
        let depth = if stacks.interpreted.is_some() { NEAREST } else { stack::DEEPEST };
        let native = stacks.native.clone().unwrap_or_else(|| stack::capture(call.caller(), depth));
        let interpreted = stacks.interpreted.clone().or_else(|| (FRAMEWORKS.interpreted)(&native, call.has_failed()));
        Self { native, interpreted, ranges: (FRAMEWORKS.ranges)(), position }
    }

    /// Equal for calls from the same place.
    pub fn key(&self) -> u64 {
        key_of(self.site().key())
    }

    /// `file:line`, or the best that is known.
    pub fn place(&self) -> String {
        self.site().place()
    }

    pub fn describe(&self, finding: &mut Finding) {
        let site = self.site();
        (finding.site, finding.labels) = (Some(site.to_string()), self.position.labels());
        finding.labels.place.source = finding.labels.place.source.take().or_else(|| site.own_line());
        self.interpreted.iter().chain(&self.ranges).for_each(|label| label.clone().describe(finding));
    }

    /// The file name of the library or program that made the call, the runtimes aside.
    pub fn library(&self) -> Option<&'static str> {
        let code = self.native.iter().find(|code| code.has_role(Role::Program))?;
        Some(&code.library?.name)
    }

    /// Whether the CUDA runtime made the call.
    pub fn is_through_runtime(&self) -> bool {
        self.native.first().is_some_and(|code| site::is_cuda_runtime(code))
    }

    /// Whether SYCL's runtime made the call, or the adapter that it loads.
    pub fn is_through_sycl(&self) -> bool {
        let library = self.native.first().and_then(|code| code.library);
        library.is_some_and(|library| ["libsycl", "libur_adapter"].iter().any(|name| library.name.starts_with(name)))
    }

    fn site(&self) -> Site {
        Site::choose(&self.native, self.interpreted.clone().and_then(Label::own_source))
    }
}
