//! Searches one process: accounts for its launches, and takes its chains from the check or from its dumps.

use super::account::Account;
use super::checked::Checked;
use super::view::{View, Viewer};
use super::{Found, Hunt, Options, dumped};
use crate::analysis::history::{self, Followed, Prior, Role, Step, Steps, Use};
use crate::analysis::recording::Recording;
use crate::analysis::{Reason, dump_command, sequence};
use crate::data::{Integrity, Invalid, Search};
use crate::run::{Process, Run};
use anyhow::Result;
use gputap_format::chains::{Bad, Chain};
use gputap_format::element::Number;
use gputap_format::guess::is_usual_nan;
use gputap_format::index::{Buffer, When};
use gputap_format::settings::IgnoreRule;
use rayon::prelude::*;

/// PyTorch fills new tensors with NaN in its deterministic mode, and masks with infinities.
const FILL: &str = "FillFunctor";

/// For each buffer of a launch: how many elements are bad, leftovers included, and how many there are.
pub(super) type Counts = [Result<(u64, u64), Reason>];

pub(super) struct Hunter<'a> {
    run: &'a Run,
    pub process: &'a Process,
    what: Invalid,
    pub options: &'a Options,
    pub viewer: Viewer<'a>,
    pub ignore: Vec<IgnoreRule>,
    /// All that are known, each with its kernel.
    pub launches: Vec<(u64, u32)>,
    /// Some kernel is a framework's fill.
    has_fills: bool,
}

impl<'a> Hunter<'a> {
    pub fn new(run: &'a Run, process: &'a Process, options: &'a Options, integrity: &'a Integrity) -> Result<Self> {
        let what = if options.inf { Invalid::NanOrInf } else { Invalid::Nan };
        let has_fills = process.kernels.values().any(|kernel| kernel.name.contains(FILL));
        let (viewer, ignore) = (Viewer::new(process, &options.typing, integrity, what), process.settings().ignore);
        Ok(Self { run, process, what, options, viewer, ignore, launches: sequence::launches(process)?, has_fills })
    }

    pub fn all_steps(&self) -> Steps<'a> {
        history::steps_with_fills(self.process, |kernel| kernel.contains(FILL))
    }

    /// The recorded launches in the command's scope.
    pub fn steps(&self) -> impl Iterator<Item = Step> {
        self.all_steps().filter(|step| self.is_wanted(step.launch.info.number, step.launch.info.kernel))
    }

    fn is_wanted(&self, launch: u64, kernel: u32) -> bool {
        self.options.scope.includes(self.process, launch, kernel)
    }

    pub fn search(&self, hunt: &mut Hunt) -> Result<()> {
        let (process, options) = (self.process, self.options);
        let recording = Recording::of(self.run, process);
        let checked = Checked::of(&recording, options)?;
        let account = Account { recording: &recording, checked: &checked, options, followed: Followed::dumps(process) };
        let left_out = process.launches.matching(|number, kernel| !self.is_wanted(number, kernel));
        let left_out = left_out.map(|launch| history::listed_buffers(&launch)).sum();
        hunt.tally.pass_over(left_out, &Reason::left_out(), String::new);
        let (mut steps, mut dumps_have_any, checked_before) = (self.steps().peekable(), false, hunt.checked);
        while steps.peek().is_some() {
            let batch: Vec<_> = steps.by_ref().take(history::BATCH).collect();
            let counts: Vec<Vec<_>> =
                batch.par_iter().map(|step| step.uses.iter().map(|used| self.count(used)).collect()).collect();
            for (step, mut counts) in batch.iter().zip(counts) {
                let is_open = || {
                    counts.iter().any(|it| matches!(it, Ok((1.., _)))) && !checked.knows_better(step.launch.info.number)
                };
                if !dumps_have_any && is_open() {
                    dumps_have_any = self.has_any(step, &mut counts, &mut hunt.stale)?;
                }
                account.step(step, &counts, hunt);
            }
        }
        account.unrecorded(&self.launches, hunt);
        if hunt.checked > checked_before {
            hunt.missed.extend(checked.blindness());
        }
        hunt.unplaced.extend(checked.unplaced());
        hunt.left_out.extend(checked.left_out());
        hunt.handled += checked.handled();

        let is_sought =
            |chain: &Chain| chain.birth.link.kind == Bad::Nan || (options.inf && chain.birth.link.kind == Bad::Inf);
        let (mut chains, mut is_checked) = (checked.chains(), true);
        if chains.iter().any(is_sought) {
            hunt.omitted += process.chains.omitted;
        } else if dumps_have_any {
            (chains, is_checked) = (dumped::chains(self)?, false);
            hunt.only_held |= chains.is_empty();
        } else {
            hunt.missed.extend(checked.unlisted().filter(|_| !options.scope.is_all()));
        }
        chains.sort_by_key(Chain::rank);
        let info = &process.info;
        hunt.chains.extend(chains.into_iter().map(|chain| {
            let unix_ns = info.started_unix_ns.saturating_add(chain.birth.link.time_ns.saturating_sub(info.started_ns));
            Found { process: process.number, rank: info.rank, chain, is_checked, unix_ns }
        }));
        Ok(())
    }

    fn count(&self, used: &Use) -> Result<(u64, u64), Reason> {
        let view = self.viewer.open(used.dumped(), used.may_hold_garbage)?;
        let matches = self.viewer.search(&view).map_err(|error| Reason::unreadable(&error))?;
        Ok((matches.count, view.elements()))
    }

    /// Whether it has matches that are no leftovers.
    fn has_live(&self, used: &Use, view: &View) -> Result<bool> {
        let has_any = self.viewer.search(view)?.count > 0;
        if !has_any || !used.has_leftovers() {
            return Ok(has_any);
        }
        Ok(view.search(self.what.into(), Some(&used.leftovers(self.process, &view.dump)))?.count > 0)
    }

    /// Whether some dump of the launch has such matches. A buffer that leaves doubt has its count replaced by the reason.
    fn has_any(&self, step: &Step, counts: &mut Counts, stale: &mut u64) -> Result<bool> {
        let with_some = (0..step.uses.len()).filter(|&at| matches!(counts[at], Ok((1.., _))));
        let mut candidates: Vec<_> = with_some.map(|at| (at, step.uses[at].dumped())).collect();
        let overwritten = step.uses.iter().enumerate().filter(|(_, used)| used.role != Role::Read);
        candidates.extend(overwritten.filter_map(|(at, used)| Some((at, used.before.as_deref()?))));
        for (at, buffer) in candidates {
            let used = &step.uses[at];
            let view = match self.viewer.open(buffer, used.may_hold_garbage) {
                Ok(view) => view,
                Err(reason) => {
                    // New memory holds anything beforehand.
                    if reason.is_gap() && counts[at].is_ok() && !matches!(used.prior, Prior::Fresh) {
                        counts[at] = Err(reason);
                    }
                    continue;
                }
            };
            if self.has_live(used, &view)? {
                return Ok(true);
            }
            if std::ptr::eq(buffer, used.dumped()) {
                *stale += 1;
                if self.may_be_written_again(step, buffer, &view)? {
                    counts[at] = Err(self.written_again(buffer));
                }
            }
        }
        Ok(false)
    }

    /// Whether the launch could have made the very NaNs that the memory held beforehand. Arithmetic makes only a few of
    /// their patterns, and on a GPU not that with which a framework fills new tensors.
    fn may_be_written_again(&self, step: &Step, buffer: &Buffer, view: &View) -> Result<bool> {
        let is_fill = self.process.kernel_name(step.launch.info.kernel).contains(FILL);
        if is_fill || buffer.read_only || buffer.inexact || buffer.when == When::Before {
            return Ok(false);
        }
        let is_not_a_fill = |number: Number, bits: u64| {
            let is_negative = bits >> (8 * number.size() - 1) == 1;
            is_usual_nan(number, bits) && (is_negative || bits & 1 == 1)
        };
        let only = if self.has_fills { is_not_a_fill } else { is_usual_nan };
        Ok(view.search(Search { what: Invalid::Nan, only: Some(only) }, None)?.count > 0)
    }

    fn written_again(&self, buffer: &Buffer) -> Reason {
        let command = dump_command(self.run, self.process, buffer.launch, None);
        let command = command.replacen("gputap run", "gputap run --check uninit", 1);
        let remedy = format!("to start from memory without NaNs: {command}");
        Reason::gap("its memory held the same NaNs beforehand, so new ones would not show", remedy)
    }
}
