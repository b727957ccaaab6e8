//! What a probe's counts say of one launch: which NaNs are its own, among a pool's leftovers and neighbours.

use super::launch::Job;
use super::probe::{Region, Seen};
use super::sight;
use super::targets::Target;
use super::unread::Obstacle;
use super::view::View;
use crate::frameworks::pools::{self, Owner};
use crate::labels::scope;
use crate::observe::coverage;
use crate::observe::scanned::{NO_TYPE, Scanned, StayingNans, Unchecked};
use crate::session::settings;
use gputap_format::element::Number;
use gputap_format::guess::{guess, may_be_largest_integers};
use gputap_format::index::{Buffer, LastWrite, Role, TypeSource};
use gputap_ledger::{Past, Reading, Sight, Tally};
use gputap_specs::Kind;

struct Scanning<'a> {
    job: &'a Job,
    /// The first are those of the job's targets.
    views: &'a [Option<View>],
    /// Something has been found, so the buffers need their names.
    has_any: bool,
}

/// On our own thread. `regions` are empty if the launch was seen too late. `seen` has the reason if the probe gave no answer.
pub fn interpret(job: &Job, regions: &[Option<Region>], seen: Result<&Seen, &str>) -> Vec<Scanned> {
    let count = job.targets.len();
    let views: Vec<_> = (0..regions.len().max(count)).map(|region| seen.ok()?.view(region)).collect();
    let scanning = Scanning { job, views: &views, has_any: views.iter().flatten().any(View::has_any) };
    let scan = |(operand, target): (usize, &Target)| {
        let (mut scan, sight) = (scanning.blank(target), regions.get(operand).copied().flatten().map(|it| it.sight));
        let is_output = target.buffer.best_role() != Role::Read;
        if let Some(view) = &views[operand] {
            scanning.read(&mut scan, target, sight, view, views.get(count + operand).and_then(Option::as_ref));
        } else if sight == Some(Sight::Unseen) {
            // Integers, which take the place of any floats.
            if is_output {
                (scan.written, scan.reading.sight) = (target.buffer.bytes, Sight::After);
            }
        // A module's variables are targets only of a capture.
        } else if is_output
            && target.buffer.bytes > 0
            && [Kind::Mem, Kind::Array].contains(&target.allocation.name.kind)
        {
            let reason = seen.err().filter(|_| target.is_within_reach).unwrap_or(Obstacle::NoAccess.reason());
            return Scanned::unread(target.named_buffer(), scan.reading, reason);
        }
        scan
    };
    job.targets.iter().enumerate().map(scan).collect()
}

impl Scanning<'_> {
    /// For a target that was not looked at.
    fn blank(&self, target: &Target) -> Scanned {
        let buffer = if self.has_any { target.named_buffer() } else { target.buffer.clone() };
        let arg_name = self.has_any.then(|| self.job.declaration(buffer.arg as usize).1).flatten().map(String::from);
        let past = match buffer.last_write {
            _ if buffer.inexact || buffer.role == Role::Written || target.is_retyped => Past::New,
            LastWrite::Nothing => Past::New,
            LastWrite::Call(_) => Past::Host,
            LastWrite::Launch(_) | LastWrite::Unknown => Past::Unseen,
        };
        let reading = Reading { past, ..Reading::new(target.followed(), buffer.best_role()) };
        Scanned { buffer, arg_name, written: 0, reading, doubt: None }
    }

    fn read(&self, scan: &mut Scanned, target: &Target, sight: Option<Sight>, view: &View, range: Option<&View>) {
        let Scanned { buffer, reading, .. } = scan;
        let is_late = sight.is_none() && !buffer.after_graph;
        scan.written = match sight {
            Some(Sight::Compared) => view.changed_bytes,
            _ if reading.role == Role::Read => 0,
            _ => buffer.bytes,
        };
        if buffer.element.is_none() && (scan.written > 0 || view.has_any()) {
            // Without a type the probe looks for no 8-bit floats.
            let is_checked = |(number, _): &(Number, _)| number.size() > 1 || !number.is_float();
            let guessed = guess(&view.sample, &self.job.invocation.function.hints).filter(is_checked);
            (buffer.element, buffer.type_source) = guessed.map(|(number, source)| (number.into(), source)).unzip();
        }
        let is_unclear = self.may_be_integer_fill(target, buffer, view);
        if is_unclear {
            buffer.element = None;
        }
        let [nan, inf] = match target.buffer.element {
            Some(_) => view.tallies(None),
            None => buffer.element.map(|guessed| view.tallies(Some(guessed.number))).unwrap_or_default(),
        };
        reading.tallies = [nan, inf, range.map(|range| range.tallies(None)[0]).unwrap_or_default()];
        (reading.sight, reading.has_lost_nans) = (sight.unwrap_or(Sight::Compared), view.has_lost_nans);
        reading.has_usual_nans = view.old_made_blocks > 0;
        if reading.role == Role::Read && sight != Some(Sight::Compared) {
            reading.tallies.iter_mut().for_each(|tally| *tally = Tally { before: tally.after, fresh: 0, ..*tally });
        }
        if sight == Some(Sight::Compared) {
            sight::learn(self.job, target, view.changed_bytes, view.changed_end);
            scan.doubt = self.doubt(target, buffer, view, nan);
        }
        if is_unclear {
            scan.doubt = Some(Unchecked::UnknownType);
        }
        reading.is_likely_rewritten = matches!(scan.doubt, Some(Unchecked::OverOlder));
        if matches!(scan.doubt, Some(Unchecked::UnknownType)) {
            (buffer.element, buffer.type_source) = (None, None);
        }
        if is_late && reading.tallies.iter().zip(settings().followed()).any(|(it, is_sought)| is_sought && it.fresh > 0)
        {
            scan.doubt = Some(Unchecked::Unread("its launch was seen too late to tell old NaNs from new ones".into()));
        } else if settings().max_abs.is_some() && range.is_none() && scan.written > 0 {
            scan.doubt.get_or_insert(Unchecked::Unread(NO_TYPE.into()));
        }
        if is_late {
            (reading.sight, reading.tallies) = Default::default();
        }
        if scan.doubt.is_some() && !buffer.read_only {
            scan.written = buffer.bytes;
        }
        self.set_neighbours_apart(scan, target, view);
    }

    /// The device's NaN has the bits of the largest `int`. Those alone are floats only where the kernel's name says so, or it
    /// has something to compute them from.
    fn may_be_integer_fill(&self, target: &Target, buffer: &Buffer, view: &View) -> bool {
        view.fresh_made_blocks > 0
            && buffer.type_source == Some(TypeSource::Content)
            && buffer.element.is_some_and(|element| element.number.is_float())
            && may_be_largest_integers(&view.sample)
            && pools::owner(&target.allocation) == Owner::Program
            && !self.job.targets.iter().zip(self.views).any(|(input, view)| may_be_float_input(input, view.as_ref()))
    }

    /// Narrows the reading to the target's own array, where its end is not known.
    fn set_neighbours_apart(&self, Scanned { buffer, reading, .. }: &mut Scanned, target: &Target, view: &View) {
        let Reading { tallies, access, role, .. } = reading;
        for tally in tallies.iter_mut().filter(|tally| self.is_in_later_array(target, tally)) {
            *tally = Tally::default();
        }
        // A kernel can cast `const` away, or have the same memory as another argument.
        let is_written_too = |other: &Target| other.followed().overwrites(access);
        if *role == Role::Read && tallies.iter().any(|it| it.fresh > 0) {
            match self.job.targets.iter().any(is_written_too) {
                true => tallies.iter_mut().for_each(|it| (it.after, it.fresh) = (it.before, 0)),
                false => *role = Role::Unknown,
            }
        }
        if target.tensor.is_some() || target.block.is_some() {
            if target.block.is_none() && *role != Role::Read && pools::owner(&target.allocation) == Owner::Framework {
                pools::changed(target.address, buffer.bytes);
            }
            return;
        }
        let later = self.job.targets.iter().map(|other| other.address).filter(|&address| address > target.address);
        let mut extent = later.min().map_or(buffer.bytes, |address| address - target.address);
        if target.is_open_ended {
            let (stream, launch) = (self.job.stream.name, self.job.number);
            let is_foreign =
                |offset| pools::is_in_concurrent_copy(target.address, target.address + offset, stream, launch);
            for tally in tallies.iter_mut().filter(|tally| tally.fresh > 0 && is_foreign(tally.first)) {
                *tally = Tally::default();
            }
            if view.changed_end > 0 && !is_foreign(view.changed_end - 1) {
                pools::changed(target.address, view.changed_end);
            }
            let sure = pools::sure_extent(target.address);
            for tally in tallies.iter_mut().filter(|it| it.fresh > 0 || sure.is_some_and(|extent| it.first >= extent)) {
                (tally.before, tally.after) = (0, tally.fresh);
            }
            (buffer.inexact, extent) = (sure.is_none(), sure.unwrap_or(1));
        }
        let reach = tallies.iter().filter(|tally| tally.after > 0).map(|tally| tally.first + 1).max();
        access.bytes.end = access.bytes.end.min(target.address + extent.max(reach.unwrap_or(0)));
    }

    /// Why `buffer`, which has the type that it is judged by, may hold a new NaN although `nan` shows none. A framework's
    /// memory is left out: its scratch holds anything.
    fn doubt(&self, target: &Target, buffer: &Buffer, view: &View, nan: Tally) -> Option<Unchecked> {
        if view.old_made_blocks + view.fresh_made_blocks + nan.before == 0 {
            return None;
        }
        let is_own = target.tensor.is_some() || pools::owner(&target.allocation) == Owner::Program;
        let is_output = buffer.best_role() != Role::Read && buffer.element.is_some_and(|it| it.number.is_float());
        if view.old_made_blocks > 0 && nan.fresh == 0 && is_own && is_output && scope::has_left_out() {
            return Some(Unchecked::FromOutsideScope);
        }
        // Arithmetic writes no NaN but the device's own, so others raise a doubt only where there is nothing else.
        let is_full = target.buffer.element.is_some_and(|it| nan.before * it.number.size() as u64 == buffer.bytes);
        let has_old_nans = view.old_made_blocks > 0 || is_full;
        if !(has_old_nans || view.fresh_made_blocks > 0)
            || nan.fresh > 0
            || buffer.read_only
            || pools::owner(&target.allocation) != Owner::Program
        {
            return None;
        }
        let number = buffer.element.map(|element| element.number);
        if target.buffer.element.is_none() && view.fresh_made_blocks > 0 {
            // The largest integer has those bits too, but a struct can have integers beside its floats.
            let is_integers = number.is_some_and(|number| !number.is_float()) && !self.points_to_struct(target);
            return (!is_integers).then_some(Unchecked::UnknownType);
        }
        let size = number.filter(|number| number.is_float())?.size() as u64;
        let threads = self.job.invocation.shape.threads().into_iter().fold(1, u64::saturating_mul);
        let (fill_it, first, replaced) =
            (nan.before * size == buffer.bytes, nan.first / size, view.changed_bytes / size);
        let staying = StayingNans { fill_it, first, replaced, threads };
        (has_old_nans && staying.may_be_new()).then_some(Unchecked::OverOlder)
    }

    fn points_to_struct(&self, target: &Target) -> bool {
        let param = self.job.invocation.args().nth(target.buffer.arg as usize).map(|(param, _)| param);
        let declared = param.and_then(|param| param.declared.as_ref());
        declared.is_some_and(|declared| declared.text.ends_with('*') && !declared.text.contains("void"))
    }

    /// A program may carve its arrays from one allocation. A buffer then runs on over the later ones, in which -1 is no NaN
    /// and which are judged by themselves.
    fn is_in_later_array(&self, target: &Target, tally: &Tally) -> bool {
        if tally.after == 0 || target.block.is_some() || target.tensor.is_some() {
            return false;
        }
        let address = target.address + tally.first;
        let holds_it = |other: &&Target| (other.address..other.address + other.buffer.bytes).contains(&address);
        let later = self.job.targets.iter().filter(|other| other.address > target.address).filter(holds_it);
        later.filter(|other| other.buffer.element.is_some()).any(|other| match tally.fresh {
            0 => other.buffer.element != target.buffer.element,
            _ => !other.buffer.read_only,
        })
    }
}

/// Whether the launch has left it as something earlier had written it, and it is not plainly integers.
fn may_be_float_input(target: &Target, view: Option<&View>) -> bool {
    let Some(View { changed_bytes: 0, sample, .. }) = view else { return false };
    let may_be_floats = match target.buffer.element {
        Some(element) => element.number.is_float(),
        // Only zeros.
        None if sample.is_empty() => true,
        None if may_be_largest_integers(sample) => !coverage::has_met_no_nan(),
        None => guess(sample, &[]).is_none_or(|(number, _)| number.is_float()),
    };
    may_be_floats && target.buffer.last_write != LastWrite::Nothing
}
