//! `--fail-on`: the findings that turn success into failure.

use super::Environment;
use crate::findings::Findings;
use crate::output::say;
use gputap_format::index::FindingKind;
use gputap_format::settings::{Check, nearest, split_list};
use gputap_format::text::{counted, printable};

#[derive(Clone, Default)]
pub struct FailOn {
    kinds: Vec<FindingKind>,
    any: bool,
}

impl FailOn {
    pub fn parse(list: &str) -> Result<Self, String> {
        let names = FindingKind::ALL.map(FindingKind::name);
        let mut fail_on = Self::default();
        for word in split_list(list) {
            let lower = word.to_ascii_lowercase();
            // The check and the log level are spelled `leaks` and `errors`.
            let singular = lower.strip_suffix('s').unwrap_or(&lower);
            match FindingKind::ALL.into_iter().find(|kind| [&lower, singular].contains(&kind.name())) {
                Some(kind) => fail_on.kinds.push(kind),
                None if lower == "any" || lower == "all" => fail_on.any = true,
                None => {
                    let nearest = nearest(word, names.into_iter());
                    return Err(format!("{word:?} is not one of {}, any; the nearest is {nearest}", names.join(", ")));
                }
            }
        }
        Ok(fail_on)
    }

    pub fn is_empty(&self) -> bool {
        self.kinds.is_empty() && !self.any
    }

    /// Without its check a kind is never found, and the job would pass for no reason.
    pub fn turn_on_checks(&self, environment: &mut Environment) {
        for kind in &self.kinds {
            let (check, name) = match kind {
                FindingKind::Leak => (Check::Leaks, "leaks"),
                FindingKind::Nan => (Check::Nan, "nan"),
                FindingKind::Inf => (Check::Inf, "inf"),
                FindingKind::Bounds => (Check::Bounds, "bounds"),
                FindingKind::Uninit => (Check::Uninit, "uninit"),
                FindingKind::Error | FindingKind::Fault | FindingKind::Unfinished => continue,
            };
            if !environment.settings.checks(check) {
                environment.settings.check.push(check);
                environment.prepend("GPUTAP_CHECK", name, ",");
            }
        }
    }

    /// Says so if the findings fail the job.
    pub fn reports(&self, findings: &Findings) -> bool {
        let all = findings.found.iter().map(|found| &found.finding);
        let failing: Vec<_> = all.filter(|finding| self.any || self.kinds.contains(&finding.kind)).collect();
        let Some(first) = failing.first() else { return false };
        let (count, kind) = (counted(failing.len() as u64, "finding"), first.kind.name());
        say(&format!("--fail-on: failing for {count}, starting with {kind}: {}", printable(&first.message)));
        true
    }
}

impl<'a> FromIterator<&'a FailOn> for FailOn {
    fn from_iter<Flags: IntoIterator<Item = &'a FailOn>>(flags: Flags) -> Self {
        flags.into_iter().fold(Self::default(), |mut all, flag| {
            all.kinds.extend(&flag.kinds);
            all.any |= flag.any;
            all
        })
    }
}
