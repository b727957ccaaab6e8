//! The user's patterns and rules that matched nothing in a run, each with the nearest thing that would have.

use super::{Process, Run, Scope};
use gputap_format::index::{Concern, Gap};
use gputap_format::settings::{Check, Globs, MATCHED_SCOPE, TypeRule, nearest};
use gputap_format::text::shell_word;
use std::collections::BTreeSet;

const MOST_KERNELS: usize = 5;

/// `--dump scael matched no kernel; the nearest is scale`.
pub(super) fn unmatched_line<'a>(
    flag: &str,
    item: &str,
    noun: &str,
    candidates: impl Iterator<Item = &'a str>,
) -> String {
    let line = format!("{flag} {} matched no {noun}", shell_word(item));
    let nearest = nearest(item.trim_matches(['!', '*']), candidates);
    if nearest.is_empty() {
        line
    } else if item.contains(' ') && !item.contains(['<', '(']) {
        format!("{line}; the nearest is {nearest}, and a list needs commas")
    } else {
        format!("{line}; the nearest is {nearest}")
    }
}

impl Run {
    /// The values that a variable had in the processes.
    fn values_of(&self, variable: &str) -> BTreeSet<&str> {
        let periods = self.processes.iter().flat_map(|process| &process.periods);
        let values = periods.filter_map(|period| period.variables.get(variable));
        values.map(|value| value.trim()).filter(|value| !value.is_empty()).collect()
    }

    pub(super) fn kernel_names(&self) -> BTreeSet<&str> {
        self.processes.iter().flat_map(|process| process.kernels.values()).map(|kernel| kernel.name.as_str()).collect()
    }

    fn kernel_spellings(&self) -> Vec<&str> {
        self.processes.iter().flat_map(|process| process.kernels.values()).flat_map(|it| it.spellings()).collect()
    }

    /// The flags of the scope that the processes were recorded with.
    fn recorded_scope(&self) -> Scope {
        self.processes.iter().map(Scope::recorded_flags).find(|scope| !scope.is_all()).unwrap_or_default()
    }

    /// The gap of a run that had no launch in scope. Where only numbers decide, the findings tell that from the journal.
    pub(super) fn empty_scope(&self) -> Option<Gap> {
        let (scope, is_watched) = (self.recorded_scope(), self.processes.iter().any(Process::is_watched));
        let has_matched = self.processes.iter().any(|process| process.has_matched(MATCHED_SCOPE));
        let was_changed = self.processes.iter().any(Process::was_changed);
        if has_matched || was_changed || (scope.is_by_number() && !is_watched) || !self.has_ended() {
            return None;
        }
        let unwatched = || {
            let remedy = "put the work inside the block, or take the block out";
            Gap::new("no launch in scope was made inside gputap.watch()", Concern::MEMORY, remedy)
        };
        scope.why_empty(self).or_else(|| is_watched.then(unwatched))
    }

    /// The line for checks of memory that did not look at every launch.
    pub fn narrowed_checks(&self) -> Option<String> {
        let checks_memory = |process: &&Process| {
            let settings = process.settings();
            settings.max_abs.is_some() || settings.check.iter().any(|&check| check != Check::Leaks)
        };
        self.processes.iter().filter(checks_memory).find_map(|process| {
            if let Some(launches) = process.changed_checks() {
                let whose =
                    if self.processes.len() > 1 { format!(", in process {}", process.number) } else { String::new() };
                return Some(format!("the checks were narrowed to {launches}{whose}"));
            }
            let scope = Scope::recorded_flags(process);
            let launches = match (scope.is_all(), process.is_watched()) {
                (true, false) => return None,
                (true, true) => "inside gputap.watch()".into(),
                (false, false) => format!("of {}", scope.text()),
                (false, true) => format!("of {} inside gputap.watch()", scope.text()),
            };
            Some(format!("the checks were narrowed to the launches {launches}"))
        })
    }

    fn unmatched_step_at(&self) -> Option<String> {
        const VARIABLE: &str = "GPUTAP_STEP_AT";
        let globs = self.values_of(VARIABLE).pop_first()?;
        if self.processes.iter().any(|process| process.has_matched(VARIABLE)) {
            return None;
        }
        let places = self.processes.iter().flat_map(|process| process.places.values());
        let models = places.filter_map(|place| place.model.as_deref());
        let names = self.kernel_names().into_iter().chain(self.module_paths()).chain(models);
        Some(unmatched_line("--step-at", globs, "kernel, NVTX range, module class or XLA program", names))
    }

    /// The gap of a run that was asked for dumps, and chose no launch for them.
    pub(super) fn empty_selection(&self) -> Option<Gap> {
        let globs =
            self.values_of("GPUTAP_DUMP").pop_first().or_else(|| self.values_of("GPUTAP_CAPTURE").pop_first())?;
        let kernels = self.kernel_names();
        let has_other_cause = !self.values_of("GPUTAP_RANKS").is_empty()
            || self.processes.iter().flat_map(|process| &process.gaps).any(|gap| gap.touches(&[Concern::Buffers]));
        let was_switched_off = self.processes.iter().any(|process| process.switched_dumps_off || process.is_watched());
        let has_launches =
            self.processes.iter().any(|process| !process.launches.is_empty() || process.launches.dropped_count() > 0);
        if has_launches || has_other_cause || was_switched_off || kernels.is_empty() || !self.has_ended() {
            return None;
        }
        let scope = self.recorded_scope();
        let among = match self.values_of("GPUTAP_LAUNCHES").first() {
            _ if !scope.is_by_number() => format!(" among {}", scope.text()),
            Some(launches) => format!(" among {launches}"),
            None => String::new(),
        };
        let listed = Vec::from_iter(kernels.iter().copied().take(MOST_KERNELS)).join(", ");
        let more = if kernels.len() > MOST_KERNELS { ", ..." } else { "" };
        let mut message =
            format!("no launch{among} was selected by {}; the kernels are {listed}{more}", shell_word(globs));
        if kernels.len() > 1 && among.is_empty() {
            message += &format!("; the nearest is {}", nearest(globs.trim_matches('*'), kernels.iter().copied()));
        }
        Some(Gap::new(message, &[Concern::Buffers], "record again with `gputap run --dump '*'`"))
    }

    /// One line for each item of the recorded settings that was of no use. Ignore rules are left to the findings.
    pub fn unmatched_settings(&self) -> Vec<String> {
        if !self.has_ended() {
            return Vec::new();
        }
        let mut lines = Vec::from_iter(self.unmatched_step_at());
        let (scope, empty_scope) = (self.recorded_scope(), self.empty_scope());
        match &empty_scope {
            // Only launches in the chosen steps have modules, so the gap knows better whether those are to blame.
            Some(gap) => match scope.unmatched_kernels_and_steps(self) {
                causes if causes.is_empty() => lines.push(gap.message.clone()),
                causes => lines.extend(causes),
            },
            None => lines.extend(scope.unmatched(self)),
        }
        lines.extend(self.empty_periods().into_iter().map(|gap| gap.message));
        match self.empty_selection().filter(|_| empty_scope.is_none()) {
            Some(gap) => lines.push(gap.message),
            None => {
                lines.extend(self.unmatched_kernels("--dump", "GPUTAP_DUMP"));
                lines.extend(self.unmatched_kernels("--capture", "GPUTAP_CAPTURE"));
            }
        }
        for globs in self.values_of("GPUTAP_FILTER").into_iter().flat_map(Globs::parse) {
            lines.extend(self.unmatched_functions(&globs));
        }
        for rule in self.values_of("GPUTAP_TYPES").into_iter().flat_map(TypeRule::parse_list).flatten() {
            lines.extend(self.unmatched_type_rule(&rule));
        }
        // Where each rank has a launcher of its own, the rank that is meant may not have begun yet.
        let has_rank = |process: &Process| process.settings().ranks.contains(process.info.rank.unwrap_or(0).into());
        if let Some(ranks) = self.values_of("GPUTAP_RANKS").first()
            && self.manifest.job.is_none()
            && !self.processes.iter().any(has_rank)
        {
            let present: Vec<_> = self.processes.iter().map(|it| it.info.rank.unwrap_or(0).to_string()).collect();
            lines.push(unmatched_line("--ranks", ranks, "process", present.iter().map(String::as_str)));
        }
        lines
    }

    fn unmatched_kernels(&self, flag: &str, variable: &str) -> Vec<String> {
        let all = self.values_of(variable).into_iter().flat_map(Globs::parse);
        all.flat_map(|globs| self.unmatched_globs(flag, &globs)).collect()
    }

    /// The lines for a flag's globs of kernels.
    pub fn unmatched_globs(&self, flag: &str, globs: &Globs) -> Vec<String> {
        let unmatched = globs.unmatched(&self.kernel_spellings());
        let line = |glob: &String| unmatched_line(flag, glob, "kernel", self.kernel_names().into_iter());
        unmatched.iter().filter(|glob| *glob != "*").map(line).collect()
    }

    /// The lines for the globs of a `--filter`.
    pub fn unmatched_functions(&self, globs: &Globs) -> Vec<String> {
        let mut names = BTreeSet::new();
        for function in self.processes.iter().flat_map(|process| process.functions.values()) {
            names.insert(function.name.as_str());
            names.extend(gputap_specs::function_index(&function.name).map(|at| gputap_specs::FUNCTIONS[at].base));
        }
        let names = Vec::from_iter(names);
        let line = |glob: &String| unmatched_line("--filter", glob, "call", names.iter().copied());
        globs.unmatched(&names).iter().map(line).collect()
    }

    fn unmatched_type_rule(&self, rule: &TypeRule) -> Option<String> {
        let key = ("GPUTAP_TYPES".to_owned(), rule.text.clone());
        // A process without a status file is of a version that did not list its matches.
        if self.processes.iter().any(|process| process.matched.contains(&key) || process.status_file.is_none()) {
            return None;
        }
        let arguments = self.processes.iter().filter_map(|process| process.near_matches.get(&key)).flatten();
        self.type_rule_line(rule, arguments.map(String::as_str))
    }

    /// The line for a type rule that is given when the run is read, if no buffer in the run matches it.
    pub fn unmatched_reading_rule(&self, rule: &TypeRule) -> Option<String> {
        let mut arguments = BTreeSet::new();
        for process in &self.processes {
            let is_named = |_, id| process.kernels.get(&id).is_some_and(|it| rule.kernels.matches(&it.spellings()));
            for launch in process.launches.matching(is_named) {
                let kernel = process.kernel_name(launch.info.kernel);
                for buffer in &launch.buffers {
                    let name = launch.info.args.get(buffer.arg as usize).and_then(|arg| arg.name.as_deref());
                    if rule.arg.matches(buffer.arg, buffer.arg_offset, name) {
                        return None;
                    }
                    arguments.insert(format!("{kernel}:{}", name.map_or_else(|| buffer.arg_text(), String::from)));
                }
            }
        }
        self.type_rule_line(rule, arguments.iter().map(String::as_str))
    }

    /// `arguments` are those of the rule's kernels, each as `kernel:argument`.
    fn type_rule_line<'a>(&self, rule: &TypeRule, arguments: impl Iterator<Item = &'a str>) -> Option<String> {
        let (target, element) = rule.text.rsplit_once('=')?;
        let (kernel, arg) = target.rsplit_once(':')?;
        let start = format!("the type rule {} matched no", shell_word(&rule.text));
        let argument = nearest(target, arguments);
        if !argument.is_empty() {
            return Some(format!("{start} buffer; the nearest is {argument}={element}"));
        }
        let mut kernels = self.processes.iter().flat_map(|process| process.kernels.values());
        if kernels.any(|it| rule.kernels.matches(&it.spellings())) {
            return Some(format!("{start} buffer, since none of that kernel was dumped, hashed or checked"));
        }
        Some(match nearest(kernel.trim_matches('*'), self.kernel_names().into_iter()) {
            "" => format!("{start} kernel, since none was launched"),
            near => format!("{start} kernel; the nearest is {near}:{arg}={element}"),
        })
    }
}
