//! Applies the user's ignore rules to the findings of a run.

use super::{Findings, Found};
use crate::run::Run;
use gputap_format::index::{Concern, FindingKind, Gap};
use gputap_format::settings::{IgnoreRule, ignorable_names, nearest};
use gputap_format::text::shell_word;

impl Findings {
    /// The rules that the program ran with also hold for what only the reader finds.
    pub(super) fn apply_recorded_rules(&mut self, run: &Run) {
        for process in &run.processes {
            let rules = process.settings().ignore;
            self.apply(&rules, |found| found.process.is_none_or(|number| number == process.number));
        }
    }

    /// Applies rules that the run was not recorded with.
    pub fn ignore(&mut self, rules: &[IgnoreRule]) {
        let searches = self
            .found
            .iter()
            .filter(|it| matches!(it.finding.kind, FindingKind::Nan | FindingKind::Inf) && it.finding.fate.is_none());
        for Found { finding, process, .. } in searches {
            let Some(rule) = rules.iter().find(|rule| rule.matches(finding)) else { continue };
            let last_launch = process.and_then(|number| self.launches.get(&number)).copied();
            // The search of version 0.1.0 stopped at this one, so a later one that the user cares about would have gone unseen.
            if finding.launch < last_launch && !rules.iter().any(|rule| rule.matches_all(finding.kind)) {
                let (kind, launch) = (finding.kind.name(), finding.launch.unwrap_or(0));
                let message = format!("the {kind} check ended at launch {launch}, which is now ignored");
                let remedy = format!("to look further, use `gputap run --ignore {}`", shell_word(&rule.text));
                self.unchecked.push(Gap::new(message, &[Concern::Values], &remedy));
            }
        }
        self.apply(rules, |_| true);
    }

    fn apply(&mut self, rules: &[IgnoreRule], is_in_reach: impl Fn(&Found) -> bool) {
        if rules.is_empty() {
            return;
        }
        let ignored = self.found.extract_if(.., |it| is_in_reach(it) && IgnoreRule::apply(rules, &mut it.finding));
        self.expected.extend(ignored);
        for rule in rules {
            if self.ignore_rules.iter().all(|known| known.text != rule.text) {
                self.ignore_rules.push(rule.clone());
            }
        }
    }

    pub(super) fn unmatched_rules(&self) -> Vec<String> {
        let all = || self.found.iter().chain(&self.expected).map(|found| &found.finding);
        let mut lines = Vec::new();
        for rule in self.ignore_rules.iter().filter(|rule| !all().any(|finding| rule.matches(finding))) {
            let mut candidates = Vec::new();
            for finding in all() {
                let names = ignorable_names(finding).into_iter().filter(|name| !name.is_empty());
                candidates.extend(names.map(|name| format!("{}:{name}", finding.kind.name())));
            }
            let line = format!("the ignore rule {} matched no finding", shell_word(&rule.text));
            lines.push(match nearest(&rule.text, candidates.iter().map(String::as_str)) {
                "" => line,
                near => format!("{line}; the nearest is {near}"),
            });
        }
        lines
    }
}
