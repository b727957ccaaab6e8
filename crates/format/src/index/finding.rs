//! Events that say what went wrong.

use super::{Concern, Fused, Labels, Phase, Place, is_default, unknown};
use crate::python::folded_stack;
use crate::text::printable;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FindingKind {
    #[default]
    Error,
    Fault,
    Unfinished,
    Leak,
    Nan,
    Inf,
    Range,
    Bounds,
    Uninit,
    Order,
    Usage,
    Collective,
    /// Recorded by a later version, under this name.
    Other(&'static str),
}

impl FindingKind {
    pub const ALL: [Self; 12] = [
        Self::Error,
        Self::Fault,
        Self::Unfinished,
        Self::Leak,
        Self::Nan,
        Self::Inf,
        Self::Range,
        Self::Bounds,
        Self::Uninit,
        Self::Order,
        Self::Usage,
        Self::Collective,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Fault => "fault",
            Self::Unfinished => "unfinished",
            Self::Leak => "leak",
            Self::Nan => "nan",
            Self::Inf => "inf",
            Self::Range => "range",
            Self::Bounds => "bounds",
            Self::Uninit => "uninit",
            Self::Order => "order",
            Self::Usage => "usage",
            Self::Collective => "collective",
            Self::Other(name) => name,
        }
    }

    /// The kind that a user has typed. The check and the log level are spelled `leaks` and `errors`, so a plural counts.
    pub fn typed(word: &str) -> Option<Self> {
        let lower = word.to_ascii_lowercase();
        let singular = lower.strip_suffix('s').unwrap_or(&lower);
        Self::ALL.into_iter().find(|kind| kind.name() == lower || kind.name() == singular)
    }

    /// What must be free of gaps before we can say that there is no such finding.
    pub fn concerns(self) -> &'static [Concern] {
        match self {
            Self::Error | Self::Fault | Self::Unfinished | Self::Collective => &[Concern::Calls],
            Self::Leak => &[Concern::Calls, Concern::Leaks],
            Self::Nan | Self::Inf | Self::Range => &[Concern::Values],
            Self::Bounds => &[Concern::Bounds],
            Self::Uninit => &[Concern::Uninit],
            Self::Order | Self::Usage => &[Concern::Order],
            Self::Other(_) => Concern::ALL,
        }
    }
}

impl Serialize for FindingKind {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(self.name())
    }
}

impl<'de> Deserialize<'de> for FindingKind {
    fn deserialize<D: Deserializer<'de>>(field: D) -> Result<Self, D::Error> {
        let name = String::deserialize(field)?;
        let known = Self::ALL.into_iter().find(|kind| kind.name() == name);
        Ok(known.unwrap_or_else(|| Self::Other(unknown::keep_name(&name))))
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Finding {
    pub id: u32,
    pub kind: FindingKind,
    pub time_ns: u64,
    /// One line.
    pub message: String,
    /// A routine probe, or ignored by the user. It changes no status, and its first reason says why.
    pub expected: bool,
    /// Further lines: reasons, a build log, what to do next.
    #[serde(skip_serializing_if = "is_default")]
    pub reasons: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub function: Option<String>,
    /// The name of the result code.
    #[serde(skip_serializing_if = "is_default")]
    pub result: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub launch: Option<u64>,
    /// The kernel's short name.
    #[serde(skip_serializing_if = "is_default")]
    pub kernel: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub arg: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub arg_offset: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub element: Option<u64>,
    /// For `bounds`: the first damaged byte, counted from the buffer's start.
    #[serde(skip_serializing_if = "is_default")]
    pub offset: Option<i64>,
    /// For `leak`.
    #[serde(skip_serializing_if = "is_default")]
    pub bytes: Option<u64>,
    /// For `nan` and `inf`: `born` or `inherited`.
    #[serde(skip_serializing_if = "is_default")]
    pub origin: Option<String>,
    /// For `nan`, `inf` and `range`. Readers add it from the chains.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "unknown::or_default")]
    pub fate: Option<crate::chains::Fate>,
    /// Where the program made the call: `file:line in function`, or `function in library`.
    #[serde(skip_serializing_if = "is_default")]
    pub site: Option<String>,
    /// The Python frames, innermost first: `file:line in function`.
    #[serde(skip_serializing_if = "is_default")]
    pub python: Vec<String>,
    /// The enclosing NVTX ranges, outermost first.
    #[serde(skip_serializing_if = "is_default")]
    pub nvtx: Vec<String>,
    /// For `nan` and `inf` in a tensor: the index of `element`, and the tensor's shape, name and role.
    #[serde(skip_serializing_if = "is_default")]
    pub index: Option<Vec<u64>>,
    #[serde(skip_serializing_if = "is_default")]
    pub shape: Option<Vec<u64>>,
    #[serde(skip_serializing_if = "is_default")]
    pub tensor: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub role: super::Role,
    /// For `order` and `usage`. One that is only likely changes no status.
    #[serde(skip_serializing_if = "is_default")]
    pub proven: Option<bool>,
    /// For `order` and `usage`: the memory's name, the command's queue, and a moment during its call.
    #[serde(skip_serializing_if = "is_default")]
    pub memory: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub queue: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub call_ns: Option<u64>,
    /// The same for the second party, which came first. It is a launch, or else a call of this function.
    #[serde(skip_serializing_if = "is_default")]
    pub other_launch: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub other_kernel: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub other_function: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub other_queue: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub other_site: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub other_call_ns: Option<u64>,
    /// For `fault`. Readers add it from the driver's core file.
    #[serde(skip_serializing_if = "is_default")]
    pub core: Option<Box<Core>>,
    /// Of its launch, or of the call that failed.
    #[serde(skip_serializing_if = "is_default")]
    pub labels: Labels,
    /// The fields of a later version.
    #[serde(flatten)]
    pub other_fields: BTreeMap<String, serde_json::Value>,
}

/// Where in its kernel a fault happened.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Core {
    pub exception: String,
    pub block: Option<[u32; 3]>,
    /// Of those that the device stopped together.
    pub first_thread: Option<[u32; 3]>,
    /// `file:line` in the kernel's source.
    pub line: Option<String>,
}

/// Why gputap ended a process.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Stopped {
    /// `exit`, `abort` or `trap`.
    pub action: String,
    /// That of the finding.
    pub message: String,
}

impl Finding {
    /// It is suspect, but we could not prove it wrong.
    pub fn is_only_likely(&self) -> bool {
        self.proven == Some(false)
    }

    /// What stands before the message: `order`, `order (likely)`, `error (expected)`.
    pub fn heading(&self) -> String {
        match self.kind.name() {
            kind if self.expected => format!("{kind} (expected)"),
            kind if self.is_only_likely() => format!("{kind} (likely)"),
            kind => kind.into(),
        }
    }

    pub fn mark_expected(&mut self, why: &str) {
        self.expected = true;
        self.reasons.insert(0, format!("expected: {why}"));
    }

    /// The indented lines that follow the message, safe for a terminal and each with its newline.
    pub fn details(&self) -> String {
        let reasons = self.reasons.iter().flat_map(|reason| reason.lines()).map(|line| line.replace('\t', "    "));
        let site = self.site.iter().map(|site| format!("at {site}"));
        let python = folded_stack(&self.python).into_iter().map(|frame| format!("python: {frame}"));
        let nvtx = (!self.nvtx.is_empty()).then(|| format!("NVTX range: {}", self.nvtx.join(" > ")));
        let others = self.other_fields.iter().map(|(name, value)| format!("{name}: {value}"));
        reasons
            .chain(self.fate.map(|fate| format!("fate: {}", fate.name())))
            .chain(others)
            .chain(self.label_lines())
            .chain(site)
            .chain(python)
            .chain(nvtx)
            .map(|line| format!("    {}\n", printable(&line)))
            .collect()
    }

    /// The labels that neither the message nor the site has given.
    fn label_lines(&self) -> Vec<String> {
        let (terms, place) = (self.labels.to_string(), &self.labels.place);
        let mut lines = Vec::new();
        if !self.message.contains(&terms) {
            lines.push(format!("in {terms}"));
        }
        lines.extend(place.inner_lines());
        if let Some(source) = &place.source
            && !self.site.as_ref().is_some_and(|site| site.starts_with(source))
            && !(self.kind == FindingKind::Fault && self.reasons.iter().any(|reason| reason.ends_with(source)))
        {
            let is_backward = place.phase == Some(Phase::Backward);
            lines.push(format!("{} {source}", if is_backward { "its forward operator is at" } else { "from" }));
        }
        lines
    }
}

impl Place {
    /// What the operator is made of, a line each.
    pub fn inner_lines(&self) -> Vec<String> {
        const SHOWN_LINES: usize = 6;
        let mut by_source: Vec<(&Option<String>, Vec<&str>)> = Vec::new();
        for Fused { operator, source } in &self.fused {
            match by_source.iter_mut().find(|group| group.0 == source) {
                Some(group) => group.1.push(operator),
                None => by_source.push((source, vec![operator])),
            }
        }
        let mut lines = Vec::from_iter(self.inner_operator.iter().map(|operator| format!("it ran {operator}")));
        for (source, operators) in by_source.iter().take(SHOWN_LINES) {
            let source = source.as_ref().map(|source| format!(" from {source}"));
            lines.push(format!("it fuses {}{}", operators.join(", "), source.unwrap_or_default()));
        }
        if by_source.len() > SHOWN_LINES {
            lines.push(format!("it fuses those of {} more lines", by_source.len() - SHOWN_LINES));
        }
        lines
    }
}
