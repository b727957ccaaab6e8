//! The launches that the user has chosen: for the command that reads a run, or when the run was recorded.

use super::periods::Period;
use super::unmatched::unmatched_line;
use super::{Item, Process, Run};
use gputap_format::index::{Concern, Finding, Gap, Kernel, Tag, Transfer};
use gputap_format::journal::Launched;
use gputap_format::settings::{self, Globs, Ranges, nearest};
use gputap_format::text::{printable, shell_word};
use std::collections::BTreeSet;
use std::sync::LazyLock;

const COUNT_STEPS: &str = "record with --step-at KERNEL, or call gputap_step() where a step ends";
const RECORD_LABELS: &str = "record with --dump, --hash, --check or --time, which label the launches";

#[derive(Clone, Default, clap::Args)]
pub struct Scope {
    /// Only these launches of a run: 7,10-20,100-
    #[arg(long, visible_alias = "launch", value_name = "RANGES", value_parser = ranges)]
    launches: Option<Given<Ranges>>,
    /// Only these kernels; ! excludes
    #[arg(long, visible_alias = "kernel", value_name = "GLOBS", value_parser = globs)]
    kernels: Option<Given<Globs>>,
    /// Only these steps, which count from 0; 0-:50 is every 50th
    #[arg(long, visible_alias = "step", value_name = "RANGES", value_parser = ranges)]
    steps: Option<Given<Ranges>>,
    /// Only these modules and those inside them; ! excludes
    #[arg(long, visible_alias = "module", value_name = "GLOBS", value_parser = globs)]
    modules: Option<Given<Globs>>,
    /// Only the launches inside the program's `gputap.watch()` blocks.
    #[arg(skip)]
    only_watched: bool,
    /// In place of the flags, where `gputap set` has changed the settings: each scope with its first launch.
    #[arg(skip)]
    periods: Vec<(u64, Option<Scope>)>,
}

/// A flag's value, and how the user wrote it.
#[derive(Clone)]
struct Given<T> {
    value: T,
    text: String,
}

fn ranges(text: &str) -> Result<Given<Ranges>, String> {
    Ok(Given { value: Ranges::parse(text)?, text: text.trim().into() })
}

fn globs(text: &str) -> Result<Given<Globs>, String> {
    Ok(Given { value: Globs::parse(text)?, text: text.trim().into() })
}

impl Scope {
    /// The ids of its flags, for those that conflict with them.
    pub const FLAGS: [&str; 4] = ["launches", "kernels", "steps", "modules"];

    /// The one that a process was recorded with.
    pub fn recorded(process: &Process) -> Self {
        let of_period =
            |period: &Period| (period.launch, period.settings.watches_memory().then(|| Self::of_period(period)));
        let scope = match &process.periods[..] {
            [] => Self::default(),
            [only] => Self::of_period(only),
            several => Self { periods: several.iter().map(of_period).collect(), ..Self::default() },
        };
        Self { only_watched: process.is_watched(), ..scope }
    }

    /// The part of that which the user chose, and not the program, as far as it never changed.
    pub(super) fn recorded_flags(process: &Process) -> Self {
        let mut all = process
            .periods
            .iter()
            .filter(|it| it.settings.watches_memory() || !process.was_changed())
            .map(Self::of_period);
        all.next().filter(|first| all.all(|later| later.text() == first.text())).unwrap_or_default()
    }

    pub(super) fn of_period(period: &Period) -> Self {
        fn given<T>(period: &Period, variable: &str, value: Option<T>) -> Option<Given<T>> {
            Some(Given { value: value?, text: period.variables.get(variable)?.trim().into() })
        }
        let settings = period.settings.clone();
        let narrowed = |ranges: Ranges| (ranges != Ranges::all()).then_some(ranges);
        Self {
            launches: given(period, "GPUTAP_LAUNCHES", narrowed(settings.launches)),
            kernels: given(period, "GPUTAP_KERNELS", settings.kernels),
            steps: given(period, "GPUTAP_STEPS", narrowed(settings.steps)),
            modules: given(period, "GPUTAP_MODULES", settings.modules),
            ..Self::default()
        }
    }

    /// The one that holds for this launch. `None` where nothing looked at memory.
    fn of_launch(&self, launch: u64) -> Option<&Self> {
        self.periods.iter().rfind(|period| period.0 <= launch).map_or(Some(self), |period| period.1.as_ref())
    }

    pub fn is_all(&self) -> bool {
        self.launches.is_none() && self.is_by_number()
    }

    /// Whether nothing but a launch's number decides.
    pub fn is_by_number(&self) -> bool {
        self.kernels.is_none()
            && self.steps.is_none()
            && self.modules.is_none()
            && !self.only_watched
            && self.periods.is_empty()
    }

    /// The launch, if the user has named just one.
    pub fn only_launch(&self) -> Option<u64> {
        self.launches.as_ref()?.text.parse().ok()
    }

    /// `--steps 3 --modules 'encoder.*'`.
    pub fn text(&self) -> String {
        let Self { launches, kernels, steps, modules, .. } = self;
        let texts = [
            launches.as_ref().map(|given| &given.text),
            kernels.as_ref().map(|given| &given.text),
            steps.as_ref().map(|given| &given.text),
            modules.as_ref().map(|given| &given.text),
        ];
        let mut words = Vec::new();
        for (flag, text) in Self::FLAGS.into_iter().zip(texts) {
            words.extend(text.map(|text| format!("--{flag} {}", shell_word(text))));
        }
        words.join(" ")
    }

    /// `kernel` is an id.
    pub fn includes(&self, process: &Process, launch: u64, kernel: u32) -> bool {
        let Some(flags) = self.of_launch(launch) else { return false };
        let needs_tag = flags.steps.is_some() || flags.modules.is_some() || self.only_watched;
        let tag = if needs_tag { process.tag_of(launch).unwrap_or_default() } else { Tag::default() };
        self.includes_tagged(process, launch, kernel, tag)
    }

    pub fn includes_launched(&self, process: &Process, launched: &Launched) -> bool {
        self.includes_tagged(process, launched.number, launched.kernel, launched.tag)
    }

    fn includes_tagged(&self, process: &Process, launch: u64, kernel: u32, tag: Tag) -> bool {
        if self.is_all() {
            return true;
        }
        if self.only_watched && tag.is_unwatched {
            return false;
        }
        let (labels, unknown) = (process.labels_of(tag), Kernel::default());
        let kernel = process.kernels.get(&kernel).unwrap_or(&unknown);
        let step = labels.step.unwrap_or(0);
        self.of_launch(launch).is_some_and(|flags| flags.values().includes(launch, kernel, step, Some(labels.place())))
    }

    /// A finding without a launch has only the step and module of its call, if those.
    pub fn includes_finding(&self, process: &Process, finding: &Finding) -> bool {
        if self.is_all() {
            return true;
        }
        let (labels, is_of_launch) = (&finding.labels, finding.launch.is_some());
        let lacks_number = self.launches.is_some() && !is_of_launch;
        let lacks_step = self.steps.is_some() && process.counts_steps && labels.step.is_none();
        if lacks_number || lacks_step {
            return false;
        }
        let (launch, step, values) = (finding.launch.unwrap_or(0), labels.step.unwrap_or(0), self.values());
        let includes = |kernel| values.includes(launch, kernel, step, Some(&labels.place));
        // Kernels that differ only in their parameters share a name.
        let mut named =
            process.kernels.values().filter(|kernel| Some(&kernel.name) == finding.kernel.as_ref()).peekable();
        let unknown = Kernel::default();
        if named.peek().is_some() { named.any(includes) } else { includes(&unknown) }
    }

    /// A transfer has no kernel and no module. It goes with the launch ahead of which, or behind which, it was made.
    pub fn includes_transfer(&self, process: &Process, transfer: &Transfer) -> bool {
        self.kernels.is_none() && self.modules.is_none() && self.includes(process, transfer.launch(), 0)
    }

    fn values(&self) -> settings::Scope<'_> {
        static ALL: LazyLock<Ranges> = LazyLock::new(Ranges::all);
        settings::Scope {
            launches: self.launches.as_ref().map_or(&ALL, |given| &given.value),
            kernels: self.kernels.as_ref().map(|given| &given.value),
            steps: self.steps.as_ref().map_or(&ALL, |given| &given.value),
            modules: self.modules.as_ref().map(|given| &given.value),
        }
    }
}

/// What to say of a scope that misses its aim.
impl Scope {
    /// One line for each glob that matches nothing in the run, and one if there are no steps to choose among.
    pub fn unmatched(&self, run: &Run) -> Vec<String> {
        [self.unmatched_kernels_and_steps(run), self.unmatched_modules(run)].concat()
    }

    pub(super) fn unmatched_kernels_and_steps(&self, run: &Run) -> Vec<String> {
        let mut lines = Vec::new();
        if let Some(kernels) = &self.kernels {
            lines.extend(run.unmatched_globs(kernels_flag(), &kernels.value));
        }
        if let Some(steps) = self.steps.as_ref().filter(|_| !run.counts_steps()) {
            let steps = shell_word(&steps.text);
            lines.push(format!("--steps {steps}: the run counts no steps, so all of it is step 0; {COUNT_STEPS}"));
        }
        lines
    }

    fn unmatched_modules(&self, run: &Run) -> Vec<String> {
        let mut lines = Vec::new();
        if let Some(modules) = &self.modules {
            let paths = run.module_paths();
            for glob in modules.value.unmatched(&paths) {
                let line = unmatched_line("--modules", &glob, "module", paths.iter().copied());
                lines.push(if paths.is_empty() { format!("{line}; {}", run.why_no_modules()) } else { line });
            }
        }
        lines
    }

    /// Says those lines on standard error.
    pub fn say_unmatched(&self, run: &Run) {
        self.unmatched(run).iter().for_each(|line| crate::output::say(&printable(line)));
    }

    /// The same for a command without a verdict. If it `is_empty` for lack of a launch in scope, that is said too.
    pub fn say_what_is_missed(&self, run: &Run, is_empty: bool) {
        self.say_unmatched(run);
        if is_empty
            && !self.is_all()
            && self.unmatched(run).is_empty()
            && let Some(gap) = self.why_empty(run)
        {
            crate::output::say(&printable(&gap.message));
        }
    }

    /// The gap of an answer that looked at nothing, if that is because the run has no launch in scope.
    pub fn why_empty(&self, run: &Run) -> Option<Gap> {
        if self.matches_any(run) {
            return None;
        }
        let Some(last) = run.all_launches().map(|(_, launch, _)| launch).max() else {
            let remedy = "`gputap log` lists the calls that it made";
            return Some(Gap::new("the program launched no kernel", Concern::MEMORY, remedy));
        };
        let (why, remedy) = self.what_there_is(run, last);
        Some(Gap::new(format!("no launch matches {}: {why}", self.text()), Concern::MEMORY, remedy))
    }

    fn matches_any(&self, run: &Run) -> bool {
        run.all_launches().any(|(process, launch, kernel)| self.includes(process, launch, kernel))
    }

    /// What the run has in place of the first flag that matches nothing even alone, and what to do about it.
    fn what_there_is(&self, run: &Run, last_launch: u64) -> (String, &'static str) {
        const LIST: &str = "`gputap log --launches 1-` lists the launches";
        let misses = |alone: Self| !alone.is_all() && !alone.matches_any(run);
        let near = |given: &Option<Given<Globs>>, names: Vec<&str>| {
            nearest(given.as_ref().map_or("", |given| given.text.trim_matches('*')), names.into_iter()).to_owned()
        };
        if misses(Self { launches: self.launches.clone(), ..Self::default() }) {
            (format!("the run has launches 1 to {last_launch}"), LIST)
        } else if misses(Self { kernels: self.kernels.clone(), ..Self::default() }) {
            (format!("the nearest kernel is {}", near(&self.kernels, Vec::from_iter(run.kernel_names()))), LIST)
        } else if misses(Self { steps: self.steps.clone(), ..Self::default() }) {
            let steps = run.all_launches().filter_map(|(process, launch, _)| Some(process.tag_of(launch)?.step));
            match steps.max().filter(|_| run.counts_steps()) {
                Some(last) => (format!("the run has steps 0 to {last}"), "`gputap stats --by step` lists them"),
                None => ("the run counts no steps".into(), COUNT_STEPS),
            }
        } else if misses(Self { modules: self.modules.clone(), ..Self::default() }) {
            match near(&self.modules, run.module_paths()) {
                nothing if nothing.is_empty() => ("the run has no modules".into(), run.why_no_modules()),
                path => (format!("the nearest module is {path}"), "`gputap stats --by module` lists them"),
            }
        } else {
            ("each flag matches some, but none matches all".into(), LIST)
        }
    }
}

/// A message spells the flag as the user did.
fn kernels_flag() -> &'static str {
    let is_singular = std::env::args_os().any(|word| word.to_string_lossy().split('=').next() == Some("--kernel"));
    if is_singular { "--kernel" } else { "--kernels" }
}

impl Run {
    /// Each launch with its number and its kernel's id, in no order. One that the index has may come twice.
    pub fn all_launches(&self) -> impl Iterator<Item = (&Process, u64, u32)> {
        self.processes.iter().flat_map(|process| {
            let launches = |item| if let Item::Call(call) = item { call.launches } else { Vec::new() };
            let journalled = process.journal().into_iter().flatten().flat_map(launches);
            let all = process.launches.kernels().chain(journalled.map(|launch| (launch.number, launch.kernel)));
            all.map(move |(launch, kernel)| (process, launch, kernel))
        })
    }

    pub fn counts_steps(&self) -> bool {
        self.processes.iter().any(|process| process.counts_steps)
    }

    /// The modules of its launches, and those that they are inside.
    pub(super) fn module_paths(&self) -> Vec<&str> {
        let places = self.processes.iter().flat_map(|process| process.places.values());
        let paths: BTreeSet<_> = places.flat_map(|place| place.module_names()).collect();
        paths.into_iter().filter(|path| !path.is_empty()).collect()
    }

    /// How a run that has no module, operator or phase would get them.
    pub fn why_no_modules(&self) -> &'static str {
        if self.processes.iter().any(|process| process.settings().needs_labels()) {
            "PyTorch and JAX give modules and operators, and NVTX ranges count as modules"
        } else {
            RECORD_LABELS
        }
    }

    /// The same for steps.
    pub fn why_no_steps(&self) -> &'static str {
        if self.processes.iter().any(|process| process.settings().needs_labels()) { COUNT_STEPS } else { RECORD_LABELS }
    }
}
