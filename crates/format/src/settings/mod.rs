//! The `GPUTAP_` variables, and the flags of `gputap run` that set them.

pub mod changes;
mod globs;
mod ignore;
mod scope;
mod type_rules;
mod values;

pub use globs::Globs;
pub use ignore::{IgnoreRule, ignorable_names};
pub use scope::{MATCHED_SCOPE, MATCHED_WATCH, Scope};
pub use type_rules::{ArgSelector, TypeRule};
pub use values::{Ranges, nearest, size, split_list, split_words};

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use tracing_subscriber::filter::Targets;
use values::{keyword, switch, unquote};

/// Not a setting: `gputap run --exact-extents` tells the library with it that CuPy's allocations are no pools.
pub const CUPY_POOL_OFF: &str = "_GPUTAP_CUPY_POOL_OFF";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LogLevel {
    Off,
    Errors,
    Calls,
    Args,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DumpWhen {
    After,
    Before,
    Both,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check {
    Nan,
    Inf,
    Leaks,
    Bounds,
    Uninit,
    Order,
    Usage,
}

/// What to do at a failed call or a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Continue,
    Exit,
    Abort,
    Trap,
}

impl Action {
    pub fn name(self) -> &'static str {
        match self {
            Self::Continue => "continue",
            Self::Exit => "exit",
            Self::Abort => "abort",
            Self::Trap => "trap",
        }
    }
}

/// One row of the table of settings.
pub struct Setting {
    pub variable: &'static str,
    /// The long flag, without its dashes.
    pub flag: &'static str,
    /// What to call the value in help; a switch has none.
    pub value_name: Option<&'static str>,
    pub help: &'static str,
    apply: fn(&mut Settings, &OsStr) -> Result<(), String>,
}

macro_rules! settings {
    ($($field:ident: $type:ty = $default:expr, $variable:literal, $flag:literal, $value_name:expr, $parse:expr, $help:literal;)*) => {
        #[derive(Clone, Debug)]
        pub struct Settings {
            $(#[doc = $help] pub $field: $type,)*
            /// `gputap set` has switched off all that looked at memory, which is still followed.
            pub is_resting: bool,
        }

        impl Default for Settings {
            fn default() -> Self {
                Self { $($field: $default,)* is_resting: false }
            }
        }

        pub static TABLE: &[Setting] = &[$(Setting {
            variable: $variable,
            flag: $flag,
            value_name: $value_name,
            help: $help,
            apply: |settings, value| {
                settings.$field = $parse(value)?;
                Ok(())
            },
        },)*];
    };
}

settings! {
    log: LogLevel = LogLevel::Calls, "GPUTAP_LOG", "log", Some("LEVEL"), text(log_level),
        "What the text log shows: off, errors, calls or args";
    log_file: Option<PathBuf> = None, "GPUTAP_LOG_FILE", "log-file", Some("PATH"), path,
        "Append the log to this file instead of stderr; %p is the pid, %r the rank";
    filter: Option<Globs> = None, "GPUTAP_FILTER", "filter", Some("GLOBS"), text(globs),
        "Log only these functions; ! excludes";
    dir: Option<PathBuf> = None, "GPUTAP_DIR", "dir", Some("DIR"), path,
        "Record the run in this folder";
    dump: Option<Globs> = None, "GPUTAP_DUMP", "dump", Some("GLOBS"), text(globs),
        "Dump the buffers of these kernels; ! excludes";
    dump_when: DumpWhen = DumpWhen::After, "GPUTAP_DUMP_WHEN", "dump-when", Some("WHEN"), text(dump_when),
        "Dump after the launch (the default), before it, or both";
    launches: Ranges = Ranges::all(), "GPUTAP_LAUNCHES", "launches", Some("RANGES"), text(launches),
        "Dump, hash, capture and check only these launches: 7,10-20,100-";
    kernels: Option<Globs> = None, "GPUTAP_KERNELS", "kernels", Some("GLOBS"), text(globs),
        "The same for these kernels; ! excludes";
    steps: Ranges = Ranges::all(), "GPUTAP_STEPS", "steps", Some("RANGES"), text(Ranges::parse),
        "The same for these steps, which count from 0: 7,10-20,100-; 0-:50 is every 50th";
    modules: Option<Globs> = None, "GPUTAP_MODULES", "modules", Some("GLOBS"), text(globs),
        "The same for these modules and those inside them; ! excludes";
    step_at: Option<Globs> = None, "GPUTAP_STEP_AT", "step-at", Some("GLOBS"), text(globs),
        "Begin a step at each such kernel, NVTX range, module class or XLA program (default: an optimizer's step ends one)";
    dump_limit: u64 = 10 << 30, "GPUTAP_DUMP_LIMIT", "dump-limit", Some("SIZE"), text(size),
        "Most bytes of dumps for each process (default 10GiB)";
    keep_last: Option<u64> = None, "GPUTAP_KEEP_LAST", "keep-last", Some("N"), text(launch_count),
        "Keep the dumps of only this many latest launches, and of as many up to the first finding";
    journal_limit: u64 = 1 << 30, "GPUTAP_JOURNAL_LIMIT", "journal-limit", Some("SIZE"), text(size),
        "Most bytes of recorded calls for each process; the newest are kept (default 1GiB)";
    ranks: Ranges = Ranges::all(), "GPUTAP_RANKS", "ranks", Some("RANGES"), text(Ranges::parse),
        "Dump only in these ranks of a job: 0, 0-3";
    types: Vec<TypeRule> = Vec::new(), "GPUTAP_TYPES", "types", Some("RULES"), text(TypeRule::parse_list),
        "Element types and shapes: kernel-glob:arg=f32[WxH]";
    hash: bool = false, "GPUTAP_HASH", "hash", None, text(switch),
        "Record a hash of each buffer after each launch, and of each upload and read-back";
    values: bool = false, "GPUTAP_VALUES", "values", None, text(switch),
        "Record statistics and a sketch of all that launches write, without the bytes";
    transfers: bool = false, "GPUTAP_TRANSFERS", "transfers", None, text(switch),
        "Dump uploads and read-backs";
    check: Vec<Check> = Vec::new(), "GPUTAP_CHECK", "check", Some("CHECKS"), text(checks),
        "Check as the program runs: nan, inf, leaks, bounds, uninit, order, usage, or all";
    max_abs: Option<f64> = None, "GPUTAP_MAX_ABS", "max-abs", Some("NUMBER"), text(magnitude),
        "Report the launches that write a finite value of a larger magnitude, integers too";
    ignore: Vec<IgnoreRule> = Vec::new(), "GPUTAP_IGNORE", "ignore", Some("KIND:GLOB"), text(IgnoreRule::parse_list),
        "Treat these findings as expected; the glob matches a function, result, kernel, module, operator, library or source file";
    sync: bool = false, "GPUTAP_SYNC", "sync", None, text(switch),
        "Wait after each launch, to pin a late fault on its kernel";
    progress: bool = false, "GPUTAP_PROGRESS", "progress", Some("on|off"), text(switch),
        "Follow how far each queue has come, to name the kernel that faults or hangs (default on)";
    gpu_core: bool = false, "GPUTAP_GPU_CORE", "gpu-core", None, text(switch),
        "Have the CUDA driver write a small core file at a fault, for its thread and line; it may then swallow a fault";
    on_error: Action = Action::Continue, "GPUTAP_ON_ERROR", "on-error", Some("ACTION"), text(action),
        "What to do when a call fails: continue, exit, abort or trap";
    on_finding: Action = Action::Continue, "GPUTAP_ON_FINDING", "on-finding", Some("ACTION"), text(action),
        "What to do at a finding, once its evidence is saved: continue, exit, abort or trap";
    time: bool = false, "GPUTAP_TIME", "time", None, text(switch),
        "Take device times of kernels and copies";
    programs: bool = false, "GPUTAP_PROGRAMS", "programs", None, text(switch),
        "Keep sources, options, build logs and binaries";
    source_dir: Option<PathBuf> = None, "GPUTAP_SOURCE_DIR", "source-dir", Some("DIR"), path,
        "Build the edited OpenCL sources in this folder instead of the originals";
    capture: Option<Globs> = None, "GPUTAP_CAPTURE", "capture", Some("GLOBS"), text(globs),
        "Keep all that `gputap replay` needs for these kernels";
    info: bool = false, "GPUTAP_INFO", "info", None, text(switch),
        "Print the devices at first use";
    debug: Option<Targets> = None, "GPUTAP_DEBUG", "debug", Some("FILTER"), text(tracing_filter),
        "Print gputap's own diagnostics: a tracing filter such as `debug`";
}

pub const PREFIX: &str = "GPUTAP_";

impl Settings {
    /// Reads the `GPUTAP_` variables among `variables`. Each complaint is one line, and leaves that setting at its default.
    pub fn parse(variables: impl IntoIterator<Item = (OsString, OsString)>) -> (Self, Vec<String>) {
        let mut settings = Self::default();
        let mut complaints = Vec::new();
        for (name, value) in variables {
            let name = name.to_string_lossy();
            if !name.starts_with(PREFIX) || value.as_encoded_bytes().trim_ascii().is_empty() {
                continue;
            }
            let outcome = match TABLE.iter().find(|setting| setting.variable == name) {
                Some(setting) => (setting.apply)(&mut settings, &value).map_err(|why| format!("{name}: {why}")),
                None => {
                    let nearest = nearest(&name, TABLE.iter().map(|setting| setting.variable));
                    Err(format!("{name} is not a setting; the nearest is {nearest}"))
                }
            };
            complaints.extend(outcome.err().map(|line| crate::text::printable(&line).into_owned()));
        }
        (settings, complaints)
    }

    pub fn checks(&self, check: Check) -> bool {
        self.check.contains(&check)
    }

    /// Which kinds of bad value are findings, in the order of [`crate::chains::Bad::ALL`].
    pub fn sought(&self) -> [bool; 3] {
        [self.checks(Check::Nan), self.checks(Check::Inf), self.max_abs.is_some()]
    }

    /// Whether bad values are findings, whose launches' buffers are kept.
    pub fn keeps_evidence(&self) -> bool {
        self.sought().contains(&true)
    }

    /// Which kinds are followed from launch to launch, for `gputap nan`.
    pub fn followed(&self) -> [bool; 3] {
        let [nan, inf, range] = self.sought();
        [nan || self.values, inf || self.values, range]
    }

    pub fn scope(&self) -> Scope<'_> {
        let Self { launches, kernels, steps, modules, .. } = self;
        Scope { launches, kernels: kernels.as_ref(), steps, modules: modules.as_ref() }
    }

    /// Whether any setting makes us look at memory around launches.
    pub fn watches_memory(&self) -> bool {
        self.is_resting || self.needs_last_writes() || self.check.iter().any(|&check| check != Check::Leaks)
    }

    /// Whether any setting asks which command last wrote some memory. `order` and `usage` keep a record of their own.
    pub fn needs_last_writes(&self) -> bool {
        let checks = self.check.iter().any(|check| !matches!(check, Check::Leaks | Check::Order | Check::Usage));
        self.lists_buffers() || self.transfers || self.sync || checks || self.max_abs.is_some()
    }

    /// Whether the index gets every launch in scope, with its buffers.
    pub fn lists_buffers(&self) -> bool {
        self.dump.is_some() || self.capture.is_some() || self.hash || self.values
    }

    /// Whether launches are labelled. That takes time, so it is left out where nothing would show or use the labels.
    pub fn needs_labels(&self) -> bool {
        self.watches_memory() || self.time || self.step_at.is_some() || self.modules.is_some() || !self.steps.is_all()
    }

    /// Whether a run is recorded: a folder was named, or something was asked for that only a run can hold.
    pub fn records(&self) -> bool {
        let dumps = self.dump.is_some() || self.capture.is_some() || self.transfers;
        self.dir.is_some() || dumps || self.hash || self.values || self.time || self.programs
    }
}

fn text<T>(parse: fn(&str) -> Result<T, String>) -> impl Fn(&OsStr) -> Result<T, String> {
    move |value| parse(unquote(&value.to_string_lossy()))
}

fn path(value: &OsStr) -> Result<Option<PathBuf>, String> {
    Ok(Some(value.into()))
}

fn globs(list: &str) -> Result<Option<Globs>, String> {
    Globs::parse(list).map(Some)
}

fn launches(list: &str) -> Result<Ranges, String> {
    let ranges = Ranges::parse(list)?;
    if ranges.is_only_zero() {
        return Err(format!("{list:?} selects nothing, since launches count from 1; the nearest is 1"));
    }
    Ok(ranges)
}

fn launch_count(text: &str) -> Result<Option<u64>, String> {
    match text.parse() {
        Ok(count @ 1..) => Ok(Some(count)),
        _ => Err(format!("{text:?} is not a number of launches from 1 up, such as 20")),
    }
}

fn magnitude(text: &str) -> Result<Option<f64>, String> {
    match text.replace('_', "").parse::<f64>() {
        Ok(number) if number.is_finite() && number >= 0.0 => Ok(Some(number)),
        Ok(_) => {
            Err(format!("{text:?} is no magnitude, which is finite and not negative; --check inf finds infinities"))
        }
        Err(_) => Err(format!("{text:?} is not a number such as 1000, 0.5 or 1e6")),
    }
}

fn tracing_filter(filter: &str) -> Result<Option<Targets>, String> {
    filter.parse().map(Some).map_err(|_| format!("{filter:?} is not a filter such as debug or gputap_shim=trace"))
}

fn log_level(word: &str) -> Result<LogLevel, String> {
    use LogLevel::*;
    keyword(word, &[("off", Off), ("errors", Errors), ("calls", Calls), ("args", Args)])
}

fn dump_when(word: &str) -> Result<DumpWhen, String> {
    keyword(word, &[("after", DumpWhen::After), ("before", DumpWhen::Before), ("both", DumpWhen::Both)])
}

fn action(word: &str) -> Result<Action, String> {
    use Action::*;
    keyword(word, &[Continue, Exit, Abort, Trap].map(|action| (action.name(), action)))
}

fn checks(list: &str) -> Result<Vec<Check>, String> {
    static ALL: [Check; 7] =
        [Check::Nan, Check::Inf, Check::Leaks, Check::Bounds, Check::Uninit, Check::Order, Check::Usage];
    let each = ALL.iter().map(|check| (check.name(), std::slice::from_ref(check)));
    let names: Vec<_> = each.chain([("all", &ALL[..])]).collect();
    let named: Result<Vec<_>, _> = split_words(list).into_iter().map(|word| keyword(word, &names)).collect();
    Ok(named?.concat())
}
