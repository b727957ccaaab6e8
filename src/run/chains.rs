//! Reads a process's chains, and gives its findings their fates.

use super::{Process, damage, read_json};
use gputap_format::chains::{Chains, Fate};
use gputap_format::index::{Concern, Gap};
use gputap_format::layout;

impl Process {
    pub(super) fn read_chains(&mut self) {
        if self.path.join(layout::CHAINS).symlink_metadata().is_err() {
            return;
        }
        match read_json::<Chains>(&self.path, layout::CHAINS) {
            Ok(chains) => self.chains = chains,
            Err(error) => return self.gaps.push(Gap::new(format!("{error:#}"), &[Concern::Values], damage::RESTORE)),
        }
        // A launch from before the first step ended could not know that there are steps.
        for link in self.chains.links_mut().filter(|_| self.counts_steps) {
            link.labels.step.get_or_insert(0);
        }
        for finding in self.findings.values_mut().map(|counted| &mut counted.finding) {
            let is_own = |kind: gputap_format::chains::Bad, launch| {
                (kind.finding_kind(), Some(launch)) == (finding.kind, finding.launch)
            };
            let fate = self.chains.fates.iter().find(|it| is_own(it.0, it.1)).map(|it| it.2);
            let worst = self.chains.chains.iter().find(|chain| is_own(chain.birth.link.kind, chain.finding));
            if let Some(link) = worst
                .filter(|it| it.fate == Fate::Lasted && it.finding != it.birth.link.launch)
                .map(|it| &it.birth.link)
            {
                finding.reasons.push(format!("the latest of its births that lasted is {}", link.title()));
            }
            finding.fate = fate;
        }
    }
}
