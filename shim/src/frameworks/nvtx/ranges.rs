//! The NVTX ranges that a thread is inside.

use crate::labels::steps;
use crate::origin::Label;
use gputap_format::index::Finding;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::CStr;
use std::sync::Arc;

/// A program that never pops must not fill the memory.
const DEEPEST: usize = 64;
/// XLA's domain, and how the names of other libraries' begin. Their ranges are no parts of the user's program.
const XLA: &str = "TSL";
const LIBRARIES: [&str; 6] = [XLA, "NCCL", "NVSHMEM", "CCCL", "cuBLAS", "cuDNN"];

/// Each domain has a stack of its own. Our handle of one is the address of its name; the default domain's is 0.
pub type Domain = usize;

/// The addresses of registered strings, or 0: an HLO instruction, its source lines, and the computation that it calls.
#[derive(Clone, Copy, Default, Hash)]
pub struct Details([usize; 3]);

/// The open ranges of all domains form one list, in the order of their pushes.
pub struct Range {
    pub name: String,
    pub details: Details,
    domain: Domain,
    /// It is named like `frame 17`, and the step says the same.
    is_step_number: bool,
    /// The length of the list up to here.
    depth: usize,
    outer: Option<Arc<Range>>,
}

#[derive(Default)]
struct Open {
    innermost: Option<Arc<Range>>,
    /// How many of a domain's innermost ranges are not in the list.
    left_out: BTreeMap<Domain, usize>,
}

thread_local!(static OPEN: Cell<Open> = Cell::default());

fn registered(address: usize) -> &'static str {
    // SAFETY: handles are the addresses of strings that we keep for good.
    if address == 0 { "" } else { unsafe { CStr::from_ptr(address as _) }.to_str().unwrap_or_default() }
}

impl Details {
    /// # Safety
    /// Each is 0 or the handle of a registered string.
    pub unsafe fn new(handles: [usize; 3]) -> Self {
        Self(handles)
    }

    pub fn texts(self) -> [&'static str; 3] {
        self.0.map(registered)
    }
}

pub fn innermost() -> Option<Arc<Range>> {
    let mut innermost = None;
    change(|open| innermost.clone_from(&open.innermost));
    innermost
}

pub fn label() -> Option<Arc<dyn Label>> {
    Some(innermost()?)
}

impl Label for Range {
    /// XLA's ranges are in the labels, in a better form.
    fn describe(self: Arc<Self>, finding: &mut Finding) {
        let shown = self.outwards().filter(|range| !range.name.is_empty() && !range.is_xla());
        finding.nvtx = shown.map(|range| range.name.clone()).collect();
        finding.nvtx.reverse();
    }
}

impl Range {
    fn new(domain: Domain, name: String, details: Details) -> Self {
        Self { name, details, domain, is_step_number: false, depth: 0, outer: None }
    }

    /// Itself, and then those that it is inside.
    pub fn outwards(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |range| range.outer.as_deref())
    }

    pub fn is_xla(&self) -> bool {
        registered(self.domain) == XLA
    }

    /// The value behind `key=` in a name like `Thunk:#name=a/b,hlo_op=add.1#`.
    pub fn field(&self, key: &str) -> Option<&str> {
        let (start, _) = self.name.match_indices(key).find(|found| self.name[..found.0].ends_with(['#', ',']))?;
        let value = self.name[start + key.len()..].strip_prefix('=')?.trim_end_matches('#');
        let next_keys = [",hlo_op=", ",hlo_module=", ",program_id=", ",unique_hlo_op_id="];
        Some(&value[..next_keys.iter().filter_map(|next| value.find(next)).min().unwrap_or(value.len())])
    }

    /// The program's own ranges as a module's path: `solver.pressure`.
    pub fn module_path(&self) -> Option<String> {
        let is_own = |range: &&Self| {
            // PyTorch's `emit_nvtx` makes a numbered range of each operator.
            let is_unfit = range.name.is_empty() || range.is_step_number || range.name.contains("op_id = ");
            !is_unfit && !LIBRARIES.iter().any(|library| registered(range.domain).starts_with(library))
        };
        let mut names: Vec<_> = self.outwards().filter(is_own).map(|range| range.name.as_str()).collect();
        names.reverse();
        (!names.is_empty()).then(|| names.join("."))
    }

    /// Begins a step, if `--step-at` names it. Says whether it does.
    fn pass(&self) -> bool {
        if !self.is_xla() {
            return steps::pass(&[&self.name]);
        }
        let Some(program) = self.field("hlo_module").filter(|_| self.name.starts_with("XlaModule")) else {
            return false;
        };
        let function = program.strip_prefix("jit_").unwrap_or(program);
        steps::pass(&[program, function, &format!("jit({function})")])
    }

    fn inside(self, outer: Option<Arc<Self>>) -> Arc<Self> {
        Arc::new(Self { depth: outer.as_ref().map_or(0, |outer| outer.depth) + 1, outer, ..self })
    }

    /// The list without the innermost range of a domain. Findings share the old list, so the ranges inside are made anew.
    fn without(&self, domain: Domain) -> Option<Arc<Self>> {
        if self.domain == domain {
            return self.outer.clone();
        }
        let outer = self.outer.as_ref().and_then(|outer| outer.without(domain));
        Some(Self { name: self.name.clone(), outer: None, ..*self }.inside(outer))
    }
}

fn change(change: impl FnOnce(&mut Open)) {
    let _ = OPEN.try_with(|place| {
        let mut open = place.take();
        change(&mut open);
        place.set(open);
    });
}

/// A range that any thread may end, in any order. It can begin a step, but encloses nothing.
pub fn start(domain: Domain, name: String) {
    Range::new(domain, name, Details::default()).pass();
}

pub fn push(domain: Domain, name: String, details: Details) {
    let mut range = Range::new(domain, name, details);
    // A number that counts steps is one that the glob leaves open, as `frame*` does and `layer1` does not.
    range.is_step_number = range.pass()
        && range.name.ends_with(|character: char| character.is_ascii_digit())
        && steps::begin_at(&[&format!("{}0", range.name)]);
    change(|open| {
        if open.left_out.contains_key(&domain) || open.innermost.as_ref().is_some_and(|range| range.depth == DEEPEST) {
            *open.left_out.entry(domain).or_default() += 1;
        } else {
            open.innermost = Some(range.inside(open.innermost.take()));
        }
    });
}

pub fn pop(domain: Domain) {
    change(|open| match open.left_out.remove(&domain) {
        Some(1) => {}
        Some(count) => _ = open.left_out.insert(domain, count - 1),
        None => open.innermost = open.innermost.take().and_then(|range| range.without(domain)),
    });
}
