//! A process's chains: each is a bad value, and all that later commands made of it.
//!
//! A fate changes until the process ends, and a run can have millions of births. So this is no part of the index, which only
//! grows, but a small file that is replaced as a whole.

use crate::element::ElementType;
use crate::index::{FindingKind, Labels, LastWrite, Role, bracketed};
use crate::text::counted;
use serde::{Deserialize, Serialize};

/// A kind of bad value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Bad {
    #[default]
    Nan,
    Inf,
    /// A finite value beyond `GPUTAP_MAX_ABS`.
    Range,
}

/// What became of a chain, from the least to the most alarming.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    /// It was born in a backward pass whose step a loss scaler skipped, and the scaler applied a later one.
    Handled,
    Absorbed,
    /// It left the scope.
    #[default]
    Unknown,
    /// It reached the host, or was in memory at the last launch.
    Lasted,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Born,
    Inherited,
    #[default]
    Unknown,
}

/// One of a launch's buffers.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Operand {
    pub arg: u32,
    pub arg_offset: Option<u32>,
    pub arg_name: Option<String>,
    pub memory: String,
    pub label: Option<String>,
    #[serde(rename = "type")]
    pub element_type: Option<ElementType>,
    pub guessed: bool,
    pub shape: Option<Vec<u64>>,
    pub tensor: Option<String>,
    pub role: Role,
}

/// A launch that has left bad values in a buffer.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Link {
    pub kind: Bad,
    pub launch: u64,
    pub kernel: String,
    #[serde(flatten)]
    pub labels: Labels,
    #[serde(flatten)]
    pub operand: Operand,
    pub count: u64,
    /// How many elements the buffer has.
    pub elements: u64,
    /// The first of them, where that is known.
    pub element: Option<u64>,
    pub index: Option<Vec<u64>>,
    pub field: Option<String>,
    pub time_ns: u64,
    /// The function that had copied them into the launch's input.
    pub copied_by: Option<String>,
    /// For a collective: how many the process had launched with it.
    pub collective: Option<u64>,
    /// The buffer held the same bits before, so the launch may have left them alone or computed them anew.
    pub is_doubtful: bool,
}

/// A chain's first link.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Birth {
    pub link: Link,
    pub origin: Origin,
    /// The launch writes constants, as for a mask.
    pub is_deliberate: bool,
    /// The buffers that held such values beforehand, which no launch in scope had made.
    pub held: Vec<Held>,
    pub why: Why,
    /// It was looked at only after its whole graph.
    pub is_after_graph: bool,
    /// Its buffers are in the run.
    pub is_kept: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Held {
    pub operand: Operand,
    pub count: u64,
    /// They were left over from the memory's earlier use, so the launch may never have read them.
    pub is_left_over: bool,
    /// It is the buffer that the launch wrote.
    pub is_own: bool,
    /// It is the buffer in which the chain began, in a launch that the user has left out.
    pub is_of_birth: bool,
    pub last_write: LastWrite,
}

/// What a launch's buffers prove of how it made a bad value.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Why {
    pub reason: Option<Reason>,
    /// The inputs whose elements are known to correspond to the first bad one, with their values there.
    pub inputs: Vec<(Operand, String)>,
    /// For an infinity: the largest magnitude of each input that is finite and was kept whole.
    pub largest: Vec<f64>,
    /// The first bad value is below zero.
    pub is_negative: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    ZeroByZero,
    NegativeInput,
    InfMinusInf,
    InfTimesZero,
    InfiniteInput,
    ZeroInput,
    MaskedRow,
    Overflow,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Chain {
    pub birth: Birth,
    /// For NaNs: the birth of the infinities that led to them.
    pub cause: Option<Birth>,
    /// The birth of infinities that the launch had among its inputs, where nothing shows that they mattered.
    pub bystander: Option<Link>,
    /// The birth of other infinities that were mixed with the cause's, and may be to blame instead.
    pub rival: Option<Link>,
    /// The first and the latest of the later links, and how many between them are left out.
    pub spread: Vec<Link>,
    pub omitted: u64,
    pub fate: Fate,
    /// The first time that it reached the host.
    pub read_back: Option<ReadBack>,
    /// Greater for the chain of a process that was more recently written or read back.
    pub recency: u64,
    /// The first collective that had it as an input.
    pub sent: Option<Link>,
    /// The launch that its finding names. Births at one site share a finding.
    pub finding: u64,
    /// The user ignores it.
    pub is_ignored: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ReadBack {
    pub function: String,
    pub step: Option<u64>,
}

/// The file's content.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Chains {
    /// In the order of [`Chain::rank`].
    pub chains: Vec<Chain>,
    /// How many births are not among them.
    pub omitted: u64,
    /// For each finding, by its kind and launch: the most alarming fate of its births.
    pub fates: Vec<(Bad, u64, Fate)>,
}

impl Bad {
    pub const ALL: [Self; 3] = [Self::Nan, Self::Inf, Self::Range];

    pub fn finding_kind(self) -> FindingKind {
        [FindingKind::Nan, FindingKind::Inf, FindingKind::Range][self as usize]
    }

    pub fn noun(self) -> &'static str {
        ["NaN", "infinite value", "large value"][self as usize]
    }
}

impl Fate {
    pub fn name(self) -> &'static str {
        ["handled", "absorbed", "unknown", "lasted"][self as usize]
    }
}

impl Origin {
    pub fn name(self) -> &'static str {
        ["born", "inherited", "unknown"][self as usize]
    }
}

impl Chains {
    pub fn links_mut(&mut self) -> impl Iterator<Item = &mut Link> {
        self.chains.iter_mut().flat_map(|chain| {
            let births = [&mut chain.birth].into_iter().chain(&mut chain.cause).map(|birth| &mut birth.link);
            births.chain(&mut chain.spread).chain(&mut chain.sent).chain(&mut chain.bystander).chain(&mut chain.rival)
        })
    }
}

impl Chain {
    /// Least for the main chain: of those that lasted the most recent, and else the first.
    pub fn rank(&self) -> (bool, u64, u64) {
        self.rank_as(self.fate)
    }

    pub fn rank_as(&self, fate: Fate) -> (bool, u64, u64) {
        let staleness = if fate == Fate::Lasted { (u64::MAX - 1).saturating_sub(self.recency) } else { u64::MAX };
        (self.is_ignored || fate == Fate::Handled, staleness, self.birth.link.launch)
    }

    /// How its birth came about, a line for each fact.
    pub fn explanation(&self) -> Vec<String> {
        let mut lines = self.birth.explanation();
        if let Some(Birth { link, .. }) = &self.cause {
            lines.push(format!("they came from the {} that {} wrote to {}", link.amount(), link.title(), link.operand));
        }
        lines.extend(self.doubt_line());
        lines
    }

    /// What keeps its cause from being sure.
    pub fn doubt_line(&self) -> Option<String> {
        if let Some(rival) = &self.rival {
            return Some(format!(
                "infinities from {} were mixed with those, and may be to blame instead",
                rival.title()
            ));
        }
        let is_elsewhere = |link: &&Link| link.is_doubtful && link.kernel != self.birth.link.kernel;
        if let Some(link) = self.spread.iter().find(is_elsewhere) {
            return Some(format!("{} may have made them anew, and be to blame instead", link.title()));
        }
        let title = self.bystander.as_ref()?.title();
        Some(format!("an input held infinities from {title}, as from a mask; nothing shows that they mattered"))
    }

    pub fn is_expected(&self) -> bool {
        self.is_ignored || self.fate == Fate::Handled
    }
}

impl Operand {
    /// As `--arg` takes it: `2`, or `2+16`.
    pub fn arg_text(&self) -> String {
        self.arg_offset.map_or_else(|| self.arg.to_string(), |offset| format!("{}+{offset}", self.arg))
    }
}

/// `embed.weight f32[50, 8]` for a tensor, and else `argument 2 "out" (mem3, f32)`.
impl std::fmt::Display for Operand {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        if let Some((element, shape)) = self.element_type.zip(self.shape.as_deref()) {
            let name = self.tensor.as_ref().map_or_else(String::new, |name| format!("{name} "));
            return write!(out, "{name}{element}{}", bracketed(shape));
        }
        let name = self.arg_name.as_ref().map_or_else(String::new, |name| format!(" {name:?}"));
        let element = self.element_type.map_or_else(String::new, |element| format!(", {element}"));
        let guessed = if self.guessed { " by a guess" } else { "" };
        let memory = self.label.as_ref().unwrap_or(&self.memory);
        let details = if memory.is_empty() { String::new() } else { format!(" ({memory}{element}{guessed})") };
        write!(out, "argument {}{name}{details}", self.arg_text())
    }
}

impl Link {
    /// `launch 8 (blur)`, or the same in the program's terms.
    pub fn title(&self) -> String {
        self.labels.launch_title(self.launch, &self.kernel)
    }

    /// `3 NaNs`.
    pub fn amount(&self) -> String {
        counted(self.count, self.kind.noun())
    }

    /// `, the first at [2, 17, 0]`, where that is known.
    pub fn first_text(&self) -> String {
        let field = self.field.as_ref().map_or_else(String::new, |name| format!(", in field {name}"));
        match (&self.index, self.element) {
            (Some(index), _) if index.is_empty() => String::new(),
            (Some(index), _) => format!(", the first at {}", bracketed(index)),
            (None, Some(element)) => format!(", the first at element {element}{field}"),
            (None, None) => String::new(),
        }
    }
}

impl Birth {
    /// How the value came about, a line for each fact.
    pub fn explanation(&self) -> Vec<String> {
        let (link, why) = (&self.link, &self.why);
        let mut lines: Vec<_> = self.held.iter().map(|held| held.text(link.kind)).collect();
        if self.is_after_graph {
            lines.push(
                "it was looked at after its whole graph, so another node or an earlier launch may be to blame".into(),
            );
        } else if link.collective.is_some() {
            lines.push(
                "it is a collective, and none of this rank's inputs held any, so they likely came from another".into(),
            );
        } else if lines.is_empty() && self.origin == Origin::Born && why.reason.is_none() {
            lines.push(format!("no input held any {} before the launch", link.kind.noun()));
        }
        if link.is_doubtful {
            lines.push("its memory held the same bits before, so they may be older than this launch".into());
        }
        if let Some(reason) = why.reason {
            lines.push(reason.text(link));
        }
        for (at, (operand, value)) in why.inputs.iter().enumerate() {
            // An operator's tensors go by their types, which two of them can share.
            let is_alike = why.inputs[..at].iter().any(|(earlier, _)| earlier.to_string() == operand.to_string());
            lines.push(format!("there, {}{operand} held {value}", if is_alike { "another " } else { "" }));
        }
        if !why.largest.is_empty() {
            let largest: Vec<_> = why.largest.iter().map(|value| format!("{:?}", *value as f32)).collect();
            lines.push(format!("its inputs were finite (the largest: {})", largest.join(" and ")));
        }
        lines
    }
}

impl Held {
    fn text(&self, kind: Bad) -> String {
        let source = match &self.last_write {
            LastWrite::Launch(launch) if self.is_of_birth => {
                return format!(
                    "their chain began in launch {launch}, with {} in its {}",
                    counted(self.count, kind.noun()),
                    self.operand
                );
            }
            _ if self.is_left_over => ", left over from its memory's earlier use and perhaps never read".into(),
            _ if self.is_own => ", which the kernel may have read".into(),
            LastWrite::Launch(launch) => format!("; last written by launch {launch}"),
            LastWrite::Call(function) => format!("; last written by {function}"),
            LastWrite::Nothing | LastWrite::Unknown => String::new(),
        };
        format!("{} held {} before the launch{source}", self.operand, counted(self.count, kind.noun()))
    }
}

impl Reason {
    /// Whether finite inputs explain the NaN.
    pub fn needs_no_infinity(self) -> bool {
        matches!(self, Self::ZeroByZero | Self::NegativeInput)
    }

    fn text(self, link: &Link) -> String {
        match self {
            Self::ZeroByZero => "0 / 0: they are where two inputs are 0".into(),
            Self::NegativeInput => {
                "a negative number, as under a root or a logarithm: they are where an input is below 0".into()
            }
            Self::InfMinusInf => "inf - inf or inf / inf: they are where two inputs are infinite".into(),
            Self::InfTimesZero => "inf * 0: they are where one input is infinite and another is 0".into(),
            Self::InfiniteInput => "they are where an input is infinite".into(),
            Self::ZeroInput if link.kind == Bad::Nan => "0 / 0 or 0 * inf: they are where an input is 0".into(),
            Self::ZeroInput => "a division by 0 or its logarithm: they are where an input is 0".into(),
            Self::MaskedRow => "a row that is all -inf: they fill the rows where an input holds nothing else".into(),
            Self::Overflow => match link.operand.element_type {
                Some(element) => format!("an overflow of {}", element.number.name()),
                None => "an overflow".into(),
            },
        }
    }
}
