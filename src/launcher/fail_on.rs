//! `--fail-on`: the findings that turn success into failure.

use super::{Environment, Summary};
use crate::findings::{Findings, concerns_of};
use crate::output::say;
use crate::verdict::VerdictFlags;
use gputap_format::index::FindingKind;
use gputap_format::settings::{Check, nearest, split_words};
use gputap_format::text::{counted, printable};
use std::process::ExitCode;

#[derive(Clone, Default)]
pub struct FailOn {
    kinds: Vec<FindingKind>,
    any: bool,
}

impl FailOn {
    pub fn parse(list: &str) -> Result<Self, String> {
        let names = FindingKind::ALL.map(FindingKind::name);
        let mut fail_on = Self::default();
        for word in split_words(list) {
            match FindingKind::typed(word) {
                Some(kind) => fail_on.kinds.push(kind),
                None if word.eq_ignore_ascii_case("any") || word.eq_ignore_ascii_case("all") => fail_on.any = true,
                None => {
                    let nearest = nearest(word, names.into_iter());
                    return Err(format!("{word:?} is not one of {}, any; the nearest is {nearest}", names.join(", ")));
                }
            }
        }
        if fail_on.is_empty() {
            return Err(format!("it names no kind; the kinds are {}, any", names.join(", ")));
        }
        Ok(fail_on)
    }

    pub fn is_empty(&self) -> bool {
        self.kinds.is_empty() && !self.any
    }

    /// Without its check a kind is never found, and the job would pass for no reason.
    pub fn turn_on_checks(&self, environment: &mut Environment) -> Result<(), &'static str> {
        for kind in &self.kinds {
            let check = match kind {
                FindingKind::Leak => Check::Leaks,
                FindingKind::Nan => Check::Nan,
                FindingKind::Inf => Check::Inf,
                FindingKind::Bounds => Check::Bounds,
                FindingKind::Uninit => Check::Uninit,
                FindingKind::Order => Check::Order,
                FindingKind::Usage => Check::Usage,
                FindingKind::Range if environment.settings.max_abs.is_none() => {
                    return Err("--fail-on range needs a limit, such as --max-abs 1e6");
                }
                FindingKind::Range
                | FindingKind::Error
                | FindingKind::Fault
                | FindingKind::Unfinished
                | FindingKind::Collective
                | FindingKind::Other(_) => continue,
            };
            if !environment.settings.checks(check) {
                environment.settings.check.push(check);
                environment.prepend("GPUTAP_CHECK", check.name(), ",");
            }
        }
        Ok(())
    }

    /// The status for a program that has succeeded.
    pub fn judge(&self, summary: &Summary, verdict: VerdictFlags) -> ExitCode {
        let mut needed: Vec<_> = self.kinds.iter().flat_map(|kind| kind.concerns()).copied().collect();
        if self.any {
            needed.extend(concerns_of(&summary.run));
        }
        verdict.conclude(self.reports(&summary.findings), &summary.findings.missed(&summary.run, &needed))
    }

    /// Says so if the findings fail the job.
    fn reports(&self, findings: &Findings) -> bool {
        let failing: Vec<_> =
            findings.counting().filter(|finding| self.any || self.kinds.contains(&finding.kind)).collect();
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
