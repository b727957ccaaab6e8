//! What `--check nan` or `--values` saw as the program ran.

use super::Options;
use crate::analysis::recording::{End, Recording};
use crate::analysis::sequence;
use crate::document::Line;
use crate::run::Process;
use anyhow::Result;
use gputap_format::chains::{Bad, Birth, Chain, Fate, Held, Link, Operand, Origin};
use gputap_format::index::{Concern, Finding, FindingKind, Gap, LastWrite};
use gputap_format::settings::Settings;
use std::collections::HashSet;

pub struct Checked<'a> {
    process: &'a Process,
    options: &'a Options,
    /// The findings that no chain tells of. A run of version 0.1.0 has only those.
    unchained: Vec<&'a Finding>,
    /// That version stopped at its first finding.
    pub stopped_at: Option<u64>,
    /// A process that died may not have judged these.
    unfinished: HashSet<u64>,
}

impl<'a> Checked<'a> {
    pub fn of(recording: &Recording<'a>, options: &'a Options) -> Result<Self> {
        let (process, settings) = (recording.process, &recording.settings);
        let unchained: Vec<_> = findings(process, options).filter(|finding| finding.fate.is_none()).collect();
        let stopped_at = unchained.iter().filter(|it| !it.expected).map(|finding| finding.launch.unwrap_or(0)).min();
        let was_cut_short = looks_for_all(settings, options) && matches!(recording.end, End::Died | End::Unknown);
        let unfinished = if was_cut_short { sequence::unfinished(process)? } else { HashSet::new() };
        Ok(Self { process, options, unchained, stopped_at, unfinished })
    }

    /// Whether it was to look at this launch.
    pub fn is_due(&self, launch: u64) -> bool {
        self.is_on(launch) && self.stopped_at.is_none_or(|last| launch <= last)
    }

    pub fn covers(&self, launch: u64) -> bool {
        self.is_due(launch) && !self.unfinished.contains(&launch)
    }

    /// Whether, at this launch, it looked for all that we look for.
    pub fn is_on(&self, launch: u64) -> bool {
        looks_for_all(self.process.settings_at(launch), self.options)
    }

    /// Whether it looked for any kind of bad value there, and so may have kept the launch's buffers.
    pub fn may_have_kept(&self, launch: u64) -> bool {
        self.process.settings_at(launch).sought().contains(&true)
    }

    /// Whether its word on this launch is better than that of dumps, which seldom show what memory held before.
    pub fn knows_better(&self, launch: u64) -> bool {
        let has_other_types = self.options.typing.element.is_some() || self.options.typing.rules.is_some();
        let has_gaps = self.process.all_gaps().any(|gap| gap.touches(&[Concern::Values]));
        self.covers(launch) && self.unchained.is_empty() && !has_other_types && !has_gaps
    }

    /// A check that could look at none of the memory has no result.
    pub fn blindness(&self) -> Option<Gap> {
        let coverage = self.process.coverage.filter(|_| self.stopped_at.is_none())?;
        let message = format!("--check could read none of the floats of process {}: {coverage}", self.process.number);
        let gap = Gap::new(message, &[Concern::Values], "record again with --dump '*'");
        (coverage.checked_bytes == 0 && coverage.unchecked_bytes > 0).then_some(gap)
    }

    /// Its chains of any kind that the command's scope holds a part of. The user expects none of them.
    pub fn chains(&self) -> Vec<Chain> {
        let from_findings = self.unchained.iter().filter(|finding| !finding.expected).filter_map(|it| chain_of(it));
        let all = self.process.chains.chains.iter().cloned().chain(from_findings);
        all.filter(|chain| !chain.is_expected()).filter_map(|chain| self.part_in_scope(chain)).collect()
    }

    /// The messages of findings that name no element of an argument.
    pub fn unplaced(&self) -> impl Iterator<Item = Line> {
        let unplaced = self.unchained.iter().filter(|finding| !finding.expected && chain_of(finding).is_none());
        unplaced.map(|finding| Line::about(self.process.number, &finding.message))
    }

    /// The messages of the findings that are expected, or outside the command's scope.
    pub fn left_out(&self) -> impl Iterator<Item = Line> {
        let is_outside = |it: &Finding| it.launch.is_some() && !self.options.scope.includes_finding(self.process, it);
        let left_out = findings(self.process, self.options).filter(move |it| it.expected || is_outside(it));
        let left_out = left_out.filter(|finding| finding.fate != Some(Fate::Handled));
        left_out.map(|finding| Line::about(self.process.number, &finding.message))
    }

    pub fn handled(&self) -> u64 {
        findings(self.process, self.options).filter(|finding| finding.fate == Some(Fate::Handled)).count() as u64
    }

    /// The run lists only so many births and links, so a selection may hold others.
    pub fn unlisted(&self) -> Option<Gap> {
        let chains = &self.process.chains;
        let is_cut = |chain: &Chain| chain.omitted > 0 && !chain.is_expected();
        let has_real_ones = findings(self.process, self.options).any(|finding| !finding.expected);
        let is_open = has_real_ones && (chains.omitted > 0 || chains.chains.iter().any(is_cut));
        let message = "--check met more launches with NaNs than the run lists, and some may be among those chosen";
        is_open.then(|| Gap::new(message, &[Concern::Values], "give `gputap run` the same choice of launches"))
    }

    fn is_in_scope(&self, link: &Link) -> bool {
        let (launch, kernel, labels) = (Some(link.launch), Some(link.kernel.clone()), link.labels.clone());
        self.options.scope.includes_finding(self.process, &Finding { launch, kernel, labels, ..Finding::default() })
    }

    /// A chain that was born outside the scope begins where it enters it.
    fn part_in_scope(&self, chain: Chain) -> Option<Chain> {
        if self.is_in_scope(&chain.birth.link) {
            return Some(chain);
        }
        let entry = chain.spread.iter().position(|link| self.is_in_scope(link))?;
        let mut links = chain.spread.into_iter().skip(entry);
        // Links do not say which earlier one they have read, so only the birth is a sure source.
        let (first, link) = (chain.birth.link, links.next()?);
        let held = Held {
            operand: first.operand,
            count: first.count,
            last_write: LastWrite::Launch(first.launch),
            is_of_birth: true,
            ..Held::default()
        };
        let finding = link.launch;
        let birth = Birth { link, origin: Origin::Inherited, held: vec![held], ..Birth::default() };
        Some(Chain { birth, finding, cause: None, bystander: None, rival: None, spread: links.collect(), ..chain })
    }
}

fn looks_for_all(settings: &Settings, options: &Options) -> bool {
    let [nan, inf, _] = settings.followed();
    nan && (inf || !options.inf)
}

fn findings<'a>(process: &'a Process, options: &Options) -> impl Iterator<Item = &'a Finding> + use<'a> {
    let kinds = [Some(FindingKind::Nan), options.inf.then_some(FindingKind::Inf)];
    let all = process.findings.values().chain(&process.expected).map(|counted| &counted.finding);
    all.filter(move |finding| kinds.contains(&Some(finding.kind)))
}

fn chain_of(finding: &Finding) -> Option<Chain> {
    let Finding { arg_offset, role, time_ns, .. } = *finding;
    let (shape, tensor) = (finding.shape.clone(), finding.tensor.clone());
    let link = Link {
        kind: if finding.kind == FindingKind::Inf { Bad::Inf } else { Bad::Nan },
        launch: finding.launch?,
        kernel: finding.kernel.clone()?,
        labels: finding.labels.clone(),
        operand: Operand { arg: finding.arg?, arg_offset, shape, tensor, role, ..Operand::default() },
        element: Some(finding.element?),
        index: finding.index.clone(),
        time_ns,
        ..Link::default()
    };
    let is_named = |origin: &Origin| finding.origin.as_deref() == Some(origin.name());
    let origin = [Origin::Born, Origin::Inherited].into_iter().find(is_named).unwrap_or_default();
    Some(Chain { birth: Birth { link, origin, ..Birth::default() }, ..Chain::default() })
}
