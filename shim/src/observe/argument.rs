//! The argument of a launch that a check blames.

use crate::origin::Origin;
use crate::track::names;
use gputap_format::index::{Finding, FindingKind, Kernel};
use gputap_format::journal::Name;

#[derive(Clone)]
pub struct Argument {
    pub launch: u64,
    pub kernel: &'static Kernel,
    pub origin: Origin,
    pub index: u32,
    /// Where the pointer stands in a struct that is passed by value.
    pub offset: Option<u32>,
    pub name: Option<String>,
    pub memory: Name,
    pub is_in_scope: bool,
    /// It is looked at only once its whole graph has run.
    pub is_after_graph: bool,
}

impl Argument {
    /// `argument 2 "out" (mem3)`.
    pub fn title(&self) -> String {
        let offset = self.offset.map_or_else(String::new, |offset| format!("+{offset}"));
        let name = self.name.as_ref().map_or_else(String::new, |name| format!(" {name:?}"));
        format!("argument {}{offset}{name} ({})", self.index, names::labelled(self.memory))
    }

    /// Equal for the same fault in other launches of the kernel.
    pub fn key(&self, fault: &str) -> Option<String> {
        Some(format!("{fault} {} {} {:?}", self.kernel.id, self.index, self.offset))
    }

    /// `deed` continues `launch 3 (blur)`.
    pub fn finding(&self, kind: FindingKind, deed: &str, reasons: Vec<String>) -> Finding {
        let mut finding = Finding {
            kind,
            message: format!("{} {deed}", self.origin.position.title(self.launch, self.kernel)),
            reasons,
            launch: Some(self.launch),
            kernel: Some(self.kernel.name.clone()),
            arg: Some(self.index),
            arg_offset: self.offset,
            ..Finding::default()
        };
        self.origin.describe(&mut finding);
        finding
    }
}
