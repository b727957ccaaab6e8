//! Searches the dumps of one process.

use super::{Carrier, Hit, Hunt, Input, Options, Origin, Seen, Spread};
use crate::analysis::cache::Cache;
use crate::analysis::history::{self, Prior, Role, Step, Use};
use crate::analysis::{Place, Tally, arguments, sequence};
use crate::data::{Dump, Identity, Invalid, Matches, find_invalid};
use crate::run::Process;
use anyhow::Result;
use gputap_format::index::{Api, Buffer, Finding, FindingKind, LastWrite, When};
use rayon::prelude::*;

/// PyTorch fills new tensors with NaN in its deterministic mode, and masks with infinities.
const FILL: &str = "FillFunctor";

pub(super) fn search(process: &Process, options: &Options, hunt: &mut Hunt) -> Result<()> {
    let what = if options.inf { Invalid::NanOrInf } else { Invalid::Nan };
    Hunter { process, what, options, scans: Cache::default() }.search(hunt)
}

struct Hunter<'a> {
    process: &'a Process,
    what: Invalid,
    options: &'a Options,
    scans: Cache<Option<Identity>, Matches>,
}

/// A dump with some.
struct Suspect<'a> {
    used: &'a Use<'a>,
    buffer: &'a Buffer,
    dump: Dump,
    matches: Matches,
}

impl<'a> Hunter<'a> {
    fn search(&self, hunt: &mut Hunt) -> Result<()> {
        let process = self.process;
        let launches = sequence::launches(process)?;
        let unrecorded = (launches.len() - process.launches.len()) as u64;
        hunt.tally.pass_over(unrecorded.saturating_add(sequence::forgotten(&launches)), Tally::NOT_RECORDED);
        let (steps, left_out): (Vec<_>, Vec<_>) = history::steps_with_fills(process, |kernel| kernel.contains(FILL))
            .into_iter()
            .partition(|step| self.options.scope.includes(process, step.launch.info.number, step.launch.info.kernel));
        hunt.tally.pass_over(left_out.iter().map(|step| step.uses.len() as u64).sum(), Tally::LEFT_OUT);
        let counts: Vec<Vec<_>> =
            steps.par_iter().map(|step| step.uses.iter().map(|used| self.count(used.latest)).collect()).collect();
        let (mut first, mut spread) = (None, Vec::new());
        for (step, counts) in steps.iter().zip(&counts) {
            hunt.tally.pass_over(step.missing(), Tally::MISSING);
            for count in counts {
                match count {
                    Ok(_) => hunt.tally.examined += 1,
                    Err(reason) => hunt.tally.pass_over(1, reason),
                }
            }
            if first.is_none() {
                first = self.suspect(step, counts, &mut hunt.stale)?.map(|it| self.describe(step, it)).transpose()?;
            }
            spread.extend(first.as_ref().and_then(|_| self.spread(step, counts)));
        }
        let Some(mut hit) = self.with_check(first) else { return Ok(()) };
        spread.retain(|spread| spread.launch > hit.launch);
        for carrier in &mut hit.inherited_from {
            let at = carrier.launch.and_then(|number| launches.binary_search_by_key(&number, |it| it.0).ok());
            carrier.kernel = at.map(|at| process.kernel_name(launches[at].1).into());
        }
        hunt.hits.push(Hit { spread, process: process.number, rank: process.info.rank, ..hit });
        Ok(())
    }

    /// The dump, if it can be judged.
    fn open(&self, buffer: &Buffer) -> Result<Dump, String> {
        if buffer.parts.is_empty() {
            return Err(buffer.skipped.as_ref().map_or("only hashed".into(), |why| format!("skipped: {why}")));
        }
        let dump = self.options.typing.open(self.process, buffer).map_err(|error| format!("{error:#}"))?;
        match dump.type_source {
            None => Err("of unknown type; name one with --type or --types".into()),
            Some(_) if dump.is_guess() && !dump.element.number.is_float() => Err("integers, by a guess".into()),
            Some(_) => Ok(dump),
        }
    }

    /// How many elements are bad, leftovers included, and how many there are.
    fn count(&self, buffer: &Buffer) -> Result<(u64, u64), String> {
        let dump = self.open(buffer)?;
        let matches = self.scan(&dump).map_err(|error| format!("{error:#}"))?;
        Ok((matches.count, dump.elements()))
    }

    fn scan(&self, dump: &Dump) -> Result<Matches> {
        self.scans.get(dump.identity(), || find_invalid(dump, self.what, None))
    }

    /// The same without the leftovers.
    fn scan_live(&self, used: &Use, dump: &Dump) -> Result<Matches> {
        match self.scan(dump)? {
            all if all.count == 0 || !used.has_leftovers() => Ok(all),
            _ => find_invalid(dump, self.what, Some(&used.leftovers(self.process, dump))),
        }
    }

    /// Dumps from after the launch come first, among those the written ones, and then the lowest argument.
    fn suspect<'s>(&self, step: &'s Step, counts: &Counts, stale: &mut u64) -> Result<Option<Suspect<'s>>> {
        let latest = step.uses.iter().zip(counts).filter(|(_, count)| matches!(count, Ok((1.., _))));
        let mut candidates: Vec<_> = latest.map(|(used, _)| (used, used.latest)).collect();
        candidates.sort_by_key(|(used, _)| used.role);
        let overwritten = step.uses.iter().filter(|used| used.role != Role::Read);
        candidates.extend(overwritten.filter_map(|used| Some((used, used.before?))));
        for (used, buffer) in candidates {
            let Ok(dump) = self.open(buffer) else { continue };
            let matches = self.scan_live(used, &dump)?;
            if matches.count > 0 {
                return Ok(Some(Suspect { used, buffer, dump, matches }));
            }
            *stale += u64::from(std::ptr::eq(buffer, used.latest));
        }
        Ok(None)
    }

    fn describe(&self, step: &Step, suspect: Suspect) -> Result<Hit> {
        let (process, info) = (self.process, &step.launch.info);
        let Suspect { used: guilty, buffer, dump, matches } = suspect;
        let element = matches.first.unwrap_or_default();
        let (x, y) = dump.shape.position(element).unzip();
        let block = if info.api == Api::Cuda { &info.local[..] } else { &[] };
        let threads = info.global.iter().chain(block).fold(1, |product, side| side.saturating_mul(product));
        let mut hit = Hit {
            launch: info.number,
            kernel: process.kernel_name(info.kernel).into(),
            place: Place::of(process, buffer),
            element,
            scalars: arguments::scalars(info).collect(),
            unix_ns: self.unix_ns(info.time_ns),
            seen: Some(Seen {
                when: buffer.when,
                role: guilty.role,
                shape: dump.shape,
                x,
                y,
                element_type: dump.element.to_string(),
                guessed: dump.is_guess(),
                exact: !buffer.inexact,
                after_graph: buffer.after_graph,
                may_be_unwritten: matches!(guilty.prior, Prior::Fresh) && guilty.before.is_none() && element >= threads,
                count: matches.count,
                value: dump.element_at(element)?,
            }),
            ..Hit::default()
        };
        for used in &step.uses {
            let place = Place::of(process, used.latest);
            let now = self.open(used.latest).ok();
            let earlier = match used.prior {
                Prior::Fresh => continue,
                Prior::Known(prior) => self.open_as(prior, now.as_ref()),
                Prior::Unknown => None,
            };
            match &earlier {
                Some(earlier) => hit.inherited_from.extend(self.carrier(used, earlier, std::ptr::eq(used, guilty))?),
                None if now.as_ref().is_some_and(|now| !now.element.number.is_float()) => {}
                None => hit.unknown_before.push(place.clone()),
            }
            let when = if earlier.is_some() { When::Before } else { When::After };
            let is_overwritten = (used.latest.owner(), used.latest.offset) == (buffer.owner(), buffer.offset);
            let shown = earlier.or(now.filter(|_| !is_overwritten));
            let value = shown.and_then(|dump| dump.element_at(element).ok());
            hit.inputs.extend(value.map(|value| Input { place, when, value }));
        }
        hit.origin = match &hit.inherited_from[..] {
            carriers if carriers.iter().any(|carrier| carrier.certain) => Origin::Inherited,
            [] if hit.unknown_before.is_empty() && !buffer.after_graph => Origin::Born,
            _ => Origin::Unknown,
        };
        Ok(hit)
    }

    /// An earlier dump of the same bytes, read as this launch reads them.
    fn open_as(&self, prior: &Buffer, now: Option<&Dump>) -> Option<Dump> {
        let Some(now) = now else { return self.open(prior).ok() };
        Dump::of_buffer(self.process, prior).ok()?.flattened().truncated(now.bytes()).with_type(now.element).ok()
    }

    fn carrier(&self, used: &Use, earlier: &Dump, is_guilty: bool) -> Result<Option<Carrier>> {
        let live = self.scan_live(used, earlier)?;
        // Leftovers in an output are overwritten, but those in an input may have been read.
        let may_be_read = !is_guilty && used.role != Role::Written;
        let matches = if live.count == 0 && may_be_read { self.scan(earlier)? } else { live };
        let (launch, function) = match &used.before.unwrap_or(used.latest).last_write {
            LastWrite::Launch(number) => (Some(*number), None),
            LastWrite::Call(function) => (None, Some(function.clone())),
            LastWrite::Nothing | LastWrite::Unknown => (None, None),
        };
        let (place, count, certain) =
            (Place::of(self.process, used.latest), matches.count, live.count > 0 && !used.latest.inexact);
        Ok(matches.first.map(|element| Carrier { place, count, element, certain, launch, kernel: None, function }))
    }

    /// The output of this launch that holds the most.
    fn spread(&self, step: &Step, counts: &Counts) -> Option<Spread> {
        let counted = step.uses.iter().zip(counts).filter_map(|(used, count)| Some((used, *count.as_ref().ok()?)));
        let outputs = counted.filter(|(used, (count, _))| used.role != Role::Read && *count > 0);
        let (used, (count, elements)) = outputs.min_by_key(|(used, (count, _))| (used.role, !*count))?;
        let (launch, kernel) = (step.launch.info.number, self.process.kernel_name(step.launch.info.kernel).into());
        Some(Spread { launch, kernel, place: Place::of(self.process, used.latest), count, elements })
    }

    /// `--check nan` saw every launch, and each buffer both before and after, so it may know better than the dumps.
    fn with_check(&self, dumped: Option<Hit>) -> Option<Hit> {
        let is_wanted = |finding: &&Finding| {
            finding.kind == FindingKind::Nan || (finding.kind == FindingKind::Inf && self.what == Invalid::NanOrInf)
        };
        let findings = self.process.findings.values().map(|counted| &counted.finding).filter(is_wanted);
        let in_scope = |hit: &Hit| {
            let mut kernels = self.process.kernels.values().filter(|kernel| kernel.name == hit.kernel);
            self.options.scope.is_all()
                || kernels.any(|kernel| self.options.scope.includes(self.process, hit.launch, kernel.id))
        };
        let checked = findings.filter_map(|finding| self.hit_of(finding)).filter(in_scope).min_by_key(|hit| hit.launch);
        let spot = |hit: &Hit| (hit.launch, hit.place.arg_text(), hit.element);
        match (dumped, checked) {
            (Some(hit), Some(checked)) if spot(&hit) == spot(&checked) && hit.origin == Origin::Unknown => {
                Some(Hit { origin: checked.origin, unknown_before: Vec::new(), ..hit })
            }
            (Some(hit), Some(checked)) if hit.launch < checked.launch => Some(hit),
            (Some(hit), Some(checked)) if hit.launch == checked.launch && hit.origin != Origin::Unknown => Some(hit),
            (dumped, checked) => checked.or(dumped),
        }
    }

    fn hit_of(&self, finding: &Finding) -> Option<Hit> {
        Some(Hit {
            launch: finding.launch?,
            kernel: finding.kernel.clone()?,
            place: Place { arg: finding.arg?, arg_offset: finding.arg_offset, ..Place::default() },
            element: finding.element?,
            origin: match finding.origin.as_deref() {
                Some("born") => Origin::Born,
                Some("inherited") => Origin::Inherited,
                _ => Origin::Unknown,
            },
            unix_ns: self.unix_ns(finding.time_ns),
            ..Hit::default()
        })
    }

    fn unix_ns(&self, time_ns: u64) -> u64 {
        let info = &self.process.info;
        info.started_unix_ns.saturating_add(time_ns.saturating_sub(info.started_ns))
    }
}

/// What [`Hunter::count`] gave for each buffer of a launch.
type Counts = [Result<(u64, u64), String>];
