//! Searches the dumps of one process.

use super::account::Account;
use super::checked::Checked;
use super::view::{View, Viewer};
use super::{Carrier, Hit, Hunt, Input, Options, Origin, Seen, Spread};
use crate::analysis::history::{self, Followed, Prior, Role, Step, Use};
use crate::analysis::recording::Recording;
use crate::analysis::{Place, Reason, arguments, dump_command, sequence};
use crate::data::{Dump, Integrity, Invalid, Matches, Search};
use crate::run::{Process, Run};
use anyhow::Result;
use gputap_format::element::Number;
use gputap_format::guess::is_usual_nan;
use gputap_format::index::{self, Api, Buffer, FindingKind, LastWrite, When};
use gputap_format::settings::IgnoreRule;
use rayon::prelude::*;

/// PyTorch fills new tensors with NaN in its deterministic mode, and masks with infinities.
const FILL: &str = "FillFunctor";

/// For each buffer of a launch: how many elements are bad, leftovers included, and how many there are.
pub(super) type Counts = [Result<(u64, u64), Reason>];

pub(super) struct Hunter<'a> {
    run: &'a Run,
    process: &'a Process,
    what: Invalid,
    options: &'a Options,
    viewer: Viewer<'a>,
    /// Some kernel is a framework's fill.
    has_fills: bool,
}

/// A dump with some.
struct Suspect<'a> {
    used: &'a Use,
    buffer: &'a Buffer,
    view: View<'a>,
    matches: Matches,
}

impl<'a> Hunter<'a> {
    pub fn new(run: &'a Run, process: &'a Process, options: &'a Options, integrity: &'a Integrity) -> Self {
        let what = if options.inf { Invalid::NanOrInf } else { Invalid::Nan };
        let has_fills = process.kernels.values().any(|kernel| kernel.name.contains(FILL));
        Self { run, process, what, options, viewer: Viewer::new(process, &options.typing, integrity, what), has_fills }
    }

    pub fn search(&self, hunt: &mut Hunt) -> Result<()> {
        let (process, options) = (self.process, self.options);
        let recording = Recording::of(self.run, process);
        let checked = Checked::of(&recording, options)?;
        let account = Account { recording: &recording, checked: &checked, options, followed: Followed::dumps(process) };
        let is_wanted = |number, kernel| {
            options.scope.includes(process, number, kernel)
                && !self.is_ignored(&recording.settings.ignore, number, kernel)
        };
        let left_out = process.launches.matching(|number, kernel| !is_wanted(number, kernel));
        let left_out = left_out.map(|launch| history::listed_buffers(&launch)).sum();
        hunt.tally.pass_over(left_out, &Reason::left_out(), String::new);
        let steps = history::steps_with_fills(process, |kernel| kernel.contains(FILL));
        let mut steps = steps.filter(|step| is_wanted(step.launch.info.number, step.launch.info.kernel)).peekable();
        let (mut first, mut spread, checked_before) = (None, Vec::new(), hunt.checked);
        while steps.peek().is_some() {
            let batch: Vec<_> = steps.by_ref().take(history::BATCH).collect();
            let counts: Vec<Vec<_>> =
                batch.par_iter().map(|step| step.uses.iter().map(|used| self.count(used)).collect()).collect();
            for (step, mut counts) in batch.iter().zip(counts) {
                if first.is_none() {
                    let suspect = self.suspect(step, &mut counts, &mut hunt.stale)?;
                    first = suspect.map(|suspect| self.describe(step, suspect)).transpose()?;
                }
                spread.extend(first.as_ref().and_then(|_| self.spread(step, &counts)));
                account.step(step, &counts, hunt);
            }
        }
        let launches = sequence::launches(process)?;
        account.unrecorded(&launches, hunt);
        if hunt.checked > checked_before {
            hunt.missed.extend(checked.blindness(process));
        }
        hunt.unplaced.extend(checked.unplaced(process));
        hunt.left_out.extend(checked.left_out.iter().map(|finding| finding.message.clone()));
        let Some(mut hit) = checked.or_dumped(process, first) else { return Ok(()) };
        spread.retain(|spread| spread.launch > hit.launch);
        for carrier in &mut hit.inherited_from {
            let at = carrier.launch.and_then(|number| launches.binary_search_by_key(&number, |it| it.0).ok());
            carrier.kernel = at.map(|at| process.kernel_name(launches[at].1).into());
        }
        hunt.hits.push(Hit { spread, process: process.number, rank: process.info.rank, ..hit });
        Ok(())
    }

    /// Whether the run's `--ignore` rules name this kernel for all that we look for.
    fn is_ignored(&self, rules: &[IgnoreRule], launch: u64, kernel: u32) -> bool {
        let (name, labels) = (self.process.kernel_name(kernel), || self.process.labels_at(launch).to_labels());
        let has_rule = |kind| rules.iter().any(|rule| rule.matches_launch(kind, name, labels()));
        has_rule(FindingKind::Nan) && (!self.options.inf || has_rule(FindingKind::Inf))
    }

    fn count(&self, used: &Use) -> Result<(u64, u64), Reason> {
        let view = self.viewer.open(used.dumped(), used.may_hold_garbage)?;
        let matches = self.viewer.search(&view).map_err(|error| Reason::unreadable(&error))?;
        Ok((matches.count, view.elements()))
    }

    fn leftovers(&self, used: &Use, view: &View) -> Option<Dump> {
        used.has_leftovers().then(|| used.leftovers(self.process, &view.dump))
    }

    /// The matches that are no leftovers.
    fn search_live(&self, used: &Use, view: &View) -> Result<Matches> {
        let all = self.viewer.search(view)?;
        if all.count == 0 || !used.has_leftovers() {
            return Ok(all);
        }
        view.search(self.what.into(), self.leftovers(used, view).as_ref())
    }

    /// Dumps from after the launch come first, among those the written ones, and then the lowest argument. A buffer that
    /// leaves doubt has its count replaced by the reason.
    fn suspect<'s>(&self, step: &'s Step, counts: &mut Counts, stale: &mut u64) -> Result<Option<Suspect<'s>>> {
        let with_some = (0..step.uses.len()).filter(|&at| matches!(counts[at], Ok((1.., _))));
        let mut candidates: Vec<_> = with_some.map(|at| (at, step.uses[at].dumped())).collect();
        candidates.sort_by_key(|&(at, _)| step.uses[at].role);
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
            let matches = self.search_live(used, &view)?;
            if matches.count > 0 {
                return Ok(Some(Suspect { used, buffer, view, matches }));
            }
            if std::ptr::eq(buffer, used.dumped()) {
                *stale += 1;
                if self.may_be_written_again(step, buffer, &view)? {
                    counts[at] = Err(self.written_again(buffer));
                }
            }
        }
        Ok(None)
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

    fn describe(&self, step: &Step, suspect: Suspect) -> Result<Hit> {
        let (process, info) = (self.process, &step.launch.info);
        let Suspect { used: guilty, buffer, view, matches } = suspect;
        let element = matches.first.unwrap_or_default();
        let (x, y) = view.shape().position(element).unzip();
        let (field, value) = view.found_at(element, self.what, self.leftovers(guilty, &view).as_ref())?;
        let block = if info.api == Api::Cuda { &info.local[..] } else { &[] };
        let threads = info.global.iter().chain(block).fold(1, |product, side| side.saturating_mul(product));
        let mut hit = Hit {
            launch: info.number,
            kernel: process.kernel_name(info.kernel).into(),
            labels: process.labels_of(info.tag),
            place: Place::in_launch(process, info, buffer).seen_as(buffer, guilty.role),
            element,
            index: view.dump.index_of(element),
            scalar_lines: arguments::scalar_lines(info),
            scalars: arguments::scalars(info).collect(),
            unix_ns: super::unix_ns(process, info.time_ns),
            seen: Some(Seen {
                when: buffer.when,
                role: guilty.role,
                shape: view.shape(),
                x,
                y,
                field,
                element_type: view.type_text(),
                guessed: view.dump.is_guess(),
                exact: !buffer.inexact,
                after_graph: buffer.after_graph,
                may_be_unwritten: matches!(guilty.prior, Prior::Fresh) && guilty.before.is_none() && element >= threads,
                count: matches.count,
                elements: view.elements(),
                value,
            }),
            ..Hit::default()
        };
        for used in step.uses.iter().filter(|used| used.latest.role != index::Role::Written) {
            let place = Place::in_launch(process, info, &used.latest);
            let is_guilty = std::ptr::eq(used, guilty);
            let now = if is_guilty {
                Some(view.clone())
            } else {
                self.viewer.open(used.dumped(), used.may_hold_garbage).ok()
            };
            let earlier = match &used.prior {
                Prior::Fresh => continue,
                Prior::Known(prior) => self.open_as(prior, now.as_ref()),
                Prior::Unknown => None,
            };
            match &earlier {
                Some(earlier) => {
                    let is_replaced = is_guilty && is_replaced(earlier, &view, element);
                    let carrier = self.carrier(used, earlier, is_guilty)?;
                    hit.inherited_from.extend(carrier.map(|it| Carrier { certain: it.certain && !is_replaced, ..it }));
                }
                None if now.as_ref().is_some_and(|now| !now.has_floats()) => {}
                None => hit.unknown_before.push(place.clone()),
            }
            let when = if earlier.is_some() { When::Before } else { When::After };
            let is_overwritten = (used.latest.owner(), used.latest.offset) == (buffer.owner(), buffer.offset);
            if let Some(shown) = earlier.or(now.filter(|_| !is_overwritten))
                && let Some(element) = shown.counterpart(&view, element)
            {
                let input = |(field, value)| Input { place: place.clone(), when, field, value };
                hit.inputs.extend(shown.values_at(element).into_iter().map(input));
            }
        }
        hit.origin = match &hit.inherited_from[..] {
            carriers if carriers.iter().any(|carrier| carrier.certain) => Origin::Inherited,
            [] if hit.unknown_before.is_empty() && !buffer.after_graph => Origin::Born,
            _ => Origin::Unknown,
        };
        Ok(hit)
    }

    /// An earlier dump of the same bytes, read as this launch reads them.
    fn open_as<'v>(&self, prior: &'v Buffer, now: Option<&View<'v>>) -> Option<View<'v>> {
        let Some(now) = now else { return self.viewer.open(prior, false).ok() };
        now.with_bytes_of(self.viewer.bytes_of(prior).ok()?).ok()
    }

    fn carrier(&self, used: &Use, earlier: &View, is_guilty: bool) -> Result<Option<Carrier>> {
        let live = self.search_live(used, earlier)?;
        // Leftovers in an output are overwritten, but those in an input may have been read.
        let may_be_read = !is_guilty && used.role != Role::Written;
        let matches = if live.count == 0 && may_be_read { self.viewer.search(earlier)? } else { live };
        let (launch, function) = match used.last_write() {
            LastWrite::Launch(number) => (Some(*number), None),
            LastWrite::Call(function) => (None, Some(function.clone())),
            LastWrite::Nothing | LastWrite::Unknown => (None, None),
        };
        let (place, count, certain) =
            (Place::of(self.process, &used.latest), matches.count, live.count > 0 && !used.latest.inexact);
        let Some(element) = matches.first else { return Ok(None) };
        let (index, labels) = (earlier.dump.index_of(element), launch.map(|number| self.process.labels_at(number)));
        let labels = labels.unwrap_or_default();
        Ok(Some(Carrier { place, count, element, index, certain, launch, kernel: None, labels, function }))
    }

    /// The output of this launch that holds the most.
    fn spread(&self, step: &Step, counts: &Counts) -> Option<Spread> {
        let counted = step.uses.iter().zip(counts).filter_map(|(used, count)| Some((used, *count.as_ref().ok()?)));
        let outputs = counted.filter(|(used, (count, _))| used.role != Role::Read && *count > 0);
        let (used, (count, elements)) = outputs.min_by_key(|(used, (count, _))| (used.role, !*count))?;
        let (launch, kernel) = (step.launch.info.number, self.process.kernel_name(step.launch.info.kernel).into());
        let place = Place::in_launch(self.process, &step.launch.info, &used.latest);
        Some(Spread { launch, kernel, labels: self.process.labels_of(step.launch.info.tag), place, count, elements })
    }
}

/// Whether the launch put a NaN with other bits in place of one. It need not have read the old one.
fn is_replaced(earlier: &View, now: &View, element: u64) -> bool {
    let size = u64::from(now.shape().elemsize);
    let bits = |view: &View| {
        let mut bytes = vec![0; size as usize];
        view.dump.read_at(element * size, &mut bytes).ok().map(|()| bytes)
    };
    let was_nan = earlier.values_at(element).iter().any(|(_, value)| value.0.iter().any(|lane| lane.to_f64().is_nan()));
    was_nan && bits(earlier) != bits(now)
}
