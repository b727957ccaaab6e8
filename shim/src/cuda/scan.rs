//! What a probe's counts say of one launch: which NaNs are its own, among a pool's leftovers and neighbours.

use super::launch::Job;
use super::probe::{Seen, View};
use super::targets::Target;
use super::unread::Obstacle;
use crate::frameworks::pools::{self, Owner};
use crate::labels::scope;
use crate::observe::check::{Scanned, StayingNans, Tally};
use crate::observe::coverage::Unchecked;
use gputap_format::element::Number;
use gputap_format::guess::guess;
use gputap_format::index::{Buffer, Role};
use gputap_specs::Kind;

struct Scanning<'a> {
    job: &'a Job,
    /// Its memory was looked at before it, too.
    is_compared: bool,
}

/// On our own thread. `seen` has the reason if the probe gave no answer.
pub fn interpret(job: &Job, is_compared: bool, seen: Result<&Seen, &str>) -> Vec<Scanned> {
    let scanning = Scanning { job, is_compared };
    let scan = |(operand, target): (usize, &Target)| {
        if let Some(view) = seen.ok().and_then(|seen| seen.view(operand)) {
            return Some(Scanned { operand, ..scanning.scan(target, &view)? });
        }
        // A module's variables are targets only of a capture.
        let is_lost = !target.buffer.read_only && target.buffer.bytes > 0 && target.allocation.name.kind == Kind::Mem;
        let reason = seen.err().filter(|_| target.is_within_reach).unwrap_or(Obstacle::NoAccess.reason());
        is_lost.then(|| Scanned::unread(target.named_buffer(), reason))
    };
    let mut scans: Vec<_> = job.targets.iter().enumerate().filter_map(scan).collect();
    // A read-only view of a tensor can overlap the part that another argument writes.
    scans.sort_by_key(|scan| scan.buffer.read_only);
    // PyTorch fills new tensors with NaN in its deterministic mode. A constant is data, like an upload.
    if job.invocation.function.kernel.name.contains("FillFunctor") {
        scans.iter_mut().for_each(|scan| (scan.nan, scan.inf) = Default::default());
    }
    scans
}

impl Scanning<'_> {
    fn scan(&self, target: &Target, view: &View) -> Option<Scanned> {
        let is_late = !self.is_compared && !target.buffer.after_graph;
        let written = view.changed_bytes > 0 || target.buffer.after_graph || (is_late && !target.buffer.read_only);
        let mut buffer = match (view.has_any(), written) {
            (true, _) => target.named_buffer(),
            (false, true) => target.buffer.clone(),
            (false, false) => return None,
        };
        let [mut nan, mut inf] = match buffer.element {
            Some(_) => view.tallies(None),
            None => {
                // Without a type the probe looks for no 8-bit floats.
                let is_checked = |(number, _): &(Number, _)| number.size() > 1 || !number.is_float();
                let guessed = guess(&view.sample, &self.job.invocation.function.hints).filter(is_checked);
                (buffer.element, buffer.type_source) = guessed.map(|(number, source)| (number.into(), source)).unzip();
                guessed.map_or_else(Default::default, |guessed| view.tallies(Some(guessed.0)))
            }
        };
        let mut doubt = self.doubt(target, &buffer, view, nan);
        if matches!(doubt, Some(Unchecked::UnknownType)) {
            (buffer.element, buffer.type_source) = (None, None);
        }
        if is_late && std::mem::take(&mut nan).fresh + std::mem::take(&mut inf).fresh > 0 {
            doubt = Some(Unchecked::Unread("its launch was seen too late to tell old NaNs from new ones".into()));
        }
        for tally in [&mut nan, &mut inf].into_iter().filter(|tally| self.is_in_later_array(target, tally)) {
            *tally = Tally::default();
        }
        if target.is_open_ended {
            let is_foreign = |offset| {
                pools::is_in_concurrent_copy(
                    target.address,
                    target.address + offset,
                    self.job.stream.name,
                    self.job.number,
                )
            };
            for tally in [&mut nan, &mut inf].into_iter().filter(|tally| tally.fresh > 0 && is_foreign(tally.first)) {
                *tally = Tally::default();
            }
            if view.changed_end > 0 && !is_foreign(view.changed_end - 1) {
                pools::changed(target.address, view.changed_end);
            }
            // What lies past the tensor is its neighbours' business.
            if let Some(extent) = pools::sure_extent(target.address) {
                let is_beside = |tally: &&mut Tally| tally.fresh == 0 && tally.first >= extent;
                [&mut nan, &mut inf].into_iter().filter(is_beside).for_each(|tally| tally.before = 0);
                buffer.inexact = false;
            }
        }
        if self.is_compared && doubt.is_none() {
            buffer.bytes = view.changed_bytes;
        }
        let written = written || (doubt.is_some() && !buffer.read_only);
        Some(Scanned { buffer, written, is_input: !written, nan, inf, doubt, ..Scanned::default() })
    }

    /// Why `buffer`, which has the type that it is judged by, may hold a new NaN although `nan` shows none. A framework's
    /// memory is left out: its scratch holds anything.
    fn doubt(&self, target: &Target, buffer: &Buffer, view: &View, nan: Tally) -> Option<Unchecked> {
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
        if tally.before + tally.fresh == 0 || target.block.is_some() {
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
