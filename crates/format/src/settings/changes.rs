//! What `gputap set` asks of a running program. Each request is one line of JSON in the run's file of changes.

use super::{Check, Settings};
use std::collections::BTreeMap;

/// Settings by the names of their variables. In a request, an empty value stands for the default.
pub type Variables = BTreeMap<String, String>;

const CHECK: &str = "GPUTAP_CHECK";

/// The other settings take effect where memory, queues or programs are made, or when the session begins.
pub const CHANGEABLE: &[&str] = &[
    "GPUTAP_LAUNCHES",
    "GPUTAP_KERNELS",
    "GPUTAP_STEPS",
    "GPUTAP_MODULES",
    "GPUTAP_RANKS",
    "GPUTAP_DUMP",
    "GPUTAP_DUMP_WHEN",
    "GPUTAP_DUMP_LIMIT",
    "GPUTAP_KEEP_LAST",
    "GPUTAP_TRANSFERS",
    "GPUTAP_HASH",
    "GPUTAP_VALUES",
    CHECK,
    "GPUTAP_MAX_ABS",
    "GPUTAP_IGNORE",
    "GPUTAP_ON_FINDING",
    "GPUTAP_ON_ERROR",
];

impl Check {
    pub fn name(self) -> &'static str {
        match self {
            Self::Nan => "nan",
            Self::Inf => "inf",
            Self::Leaks => "leaks",
            Self::Bounds => "bounds",
            Self::Uninit => "uninit",
            Self::Order => "order",
            Self::Usage => "usage",
        }
    }

    /// The others must have seen every allocation or wait.
    pub fn is_changeable(self) -> bool {
        matches!(self, Self::Nan | Self::Inf)
    }
}

impl Settings {
    /// A bad value leaves its setting at the default.
    pub fn of(variables: &Variables) -> Self {
        Self::parse(variables.iter().map(|(name, value)| (name.into(), value.into()))).0
    }
}

/// The requests in a file of changes, without a last line that is still being written. A damaged one asks for nothing.
pub fn requests(file: &[u8]) -> Vec<Variables> {
    let lines = file.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n"));
    lines.map(|line| serde_json::from_slice(line).unwrap_or_default()).collect()
}

/// Applies a request. Whatever cannot change stays as it is.
pub fn apply(variables: &mut Variables, request: &Variables) {
    for (name, value) in request.iter().filter(|(name, _)| CHANGEABLE.contains(&name.as_str())) {
        let value = if name == CHECK { joined_checks(variables, request) } else { value.trim().into() };
        match value.is_empty() {
            true => variables.remove(name),
            false => variables.insert(name.clone(), value),
        };
    }
}

fn joined_checks(present: &Variables, request: &Variables) -> String {
    let wanted = Settings::of(request).check.into_iter().filter(|check| check.is_changeable());
    let fixed = Settings::of(present).check.into_iter().filter(|check| !check.is_changeable());
    wanted.chain(fixed).map(Check::name).collect::<Vec<_>>().join(",")
}

/// `--check nan --hash --dump off`.
pub fn as_flags(request: &Variables) -> String {
    let flag = |setting: &super::Setting| {
        let value = request.get(setting.variable)?;
        Some(match (setting.value_name, value.as_str()) {
            (None, "") => format!("--{}=off", setting.flag),
            (None, _) => format!("--{}", setting.flag),
            (_, "") => format!("--{} off", setting.flag),
            _ => format!("--{} {}", setting.flag, crate::text::shell_word(value)),
        })
    };
    super::TABLE.iter().filter_map(flag).collect::<Vec<_>>().join(" ")
}

/// The request that leads from one set of variables to another.
pub fn between(old: &Variables, new: &Variables) -> Variables {
    let differing = old.keys().chain(new.keys()).filter(|name| old.get(*name) != new.get(*name));
    differing.map(|name| (name.clone(), new.get(name).cloned().unwrap_or_default())).collect()
}
