//! What `--check nan` saw as the program ran.

use super::{Hit, Options, Origin};
use crate::analysis::recording::{End, Recording};
use crate::analysis::{Place, sequence};
use crate::run::Process;
use anyhow::Result;
use gputap_format::index::{Concern, Finding, FindingKind, Gap};
use gputap_format::settings::Check;
use std::collections::HashSet;

pub struct Checked<'a> {
    /// Its findings in scope, and those outside it or matched by `--ignore`.
    findings: Vec<&'a Finding>,
    pub left_out: Vec<&'a Finding>,
    process: &'a Process,
    wants_inf: bool,
    /// It stops at its first finding.
    pub stopped_at: Option<u64>,
    /// A process that died may not have judged these.
    unfinished: HashSet<u64>,
}

impl<'a> Checked<'a> {
    pub fn of(recording: &Recording<'a>, options: &Options) -> Result<Self> {
        let (process, settings) = (recording.process, &recording.settings);
        let is_wanted =
            |finding: &&Finding| finding.kind == FindingKind::Nan || (finding.kind == FindingKind::Inf && options.inf);
        let all: Vec<_> = process
            .findings
            .values()
            .chain(&process.expected)
            .map(|counted| &counted.finding)
            .filter(is_wanted)
            .collect();
        let stopped_at =
            all.iter().filter(|finding| !finding.expected).map(|finding| finding.launch.unwrap_or(0)).min();
        let (findings, left_out) =
            all.into_iter().partition(|finding| !finding.expected && is_in_scope(process, finding, options));
        let is_on = settings.checks(Check::Nan) && (settings.checks(Check::Inf) || !options.inf);
        let was_cut_short = is_on && matches!(recording.end, End::Died | End::Unknown);
        let unfinished = if was_cut_short { sequence::unfinished(process)? } else { HashSet::new() };
        Ok(Self { findings, left_out, process, wants_inf: options.inf, stopped_at, unfinished })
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
        let settings = self.process.settings_at(launch);
        settings.checks(Check::Nan) && (settings.checks(Check::Inf) || !self.wants_inf)
    }

    /// A check that could look at none of the memory has no result.
    pub fn blindness(&self, process: &Process) -> Option<Gap> {
        let coverage = process.coverage.filter(|_| self.stopped_at.is_none())?;
        let message = format!("--check could read none of the floats of process {}: {coverage}", process.number);
        let gap = Gap::new(message, &[Concern::Values], "record again with --dump '*'");
        (coverage.checked_bytes == 0 && coverage.unchecked_bytes > 0).then_some(gap)
    }

    /// The messages of findings that name no element of an argument.
    pub fn unplaced(&self, process: &Process) -> Vec<String> {
        let unplaced = self.findings.iter().filter(|finding| hit_of(process, finding).is_none());
        unplaced.map(|finding| finding.message.clone()).collect()
    }

    /// The check saw every launch, and each buffer both before and after, so it may know better than the dumps.
    pub fn or_dumped(&self, process: &Process, dumped: Option<Hit>) -> Option<Hit> {
        let hits = self.findings.iter().filter_map(|finding| hit_of(process, finding));
        let spot = |hit: &Hit| (hit.launch, hit.place.arg_text(), hit.element);
        match (dumped, hits.min_by_key(|hit| hit.launch)) {
            (Some(hit), Some(checked)) if spot(&hit) == spot(&checked) && hit.origin == Origin::Unknown => {
                Some(Hit { origin: checked.origin, is_origin_checked: true, unknown_before: Vec::new(), ..hit })
            }
            (Some(hit), Some(checked)) if hit.launch < checked.launch => Some(hit),
            (Some(hit), Some(checked)) if hit.launch == checked.launch && hit.origin != Origin::Unknown => Some(hit),
            (dumped, checked) => checked.or(dumped),
        }
    }
}

fn is_in_scope(process: &Process, finding: &Finding, options: &Options) -> bool {
    finding.launch.is_none() || finding.kernel.is_none() || options.scope.includes_finding(process, finding)
}

fn hit_of(process: &Process, finding: &Finding) -> Option<Hit> {
    Some(Hit {
        launch: finding.launch?,
        kernel: finding.kernel.clone()?,
        place: Place {
            arg: finding.arg?,
            arg_offset: finding.arg_offset,
            shape: finding.shape.clone(),
            role: finding.role,
            tensor: finding.tensor.clone(),
            ..Place::default()
        },
        labels: (&finding.labels).into(),
        index: finding.index.clone(),
        element: finding.element?,
        origin: match finding.origin.as_deref() {
            Some("born") => Origin::Born,
            Some("inherited") => Origin::Inherited,
            _ => Origin::Unknown,
        },
        is_origin_checked: true,
        unix_ns: super::unix_ns(process, finding.time_ns),
        ..Hit::default()
    })
}
