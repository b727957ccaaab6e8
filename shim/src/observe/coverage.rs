//! How much the `nan` and `inf` checks have looked at, and the gaps where they could not tell.

use super::check::{self, Scanned};
use crate::session::session;
use crate::system::{Lock, PerProcess, now_ns};
use crate::{gaps, inherited};
use gputap_format::index::{Buffer, Concern, Coverage, Event, Kernel};
use gputap_format::layout;
use gputap_format::text::shell_word;

/// How often the running coverage is written to the index, so that a crash leaves a recent one.
const INTERVAL_NS: u64 = 500_000_000;

/// With the time at which it was last written.
static COVERAGE: PerProcess<Lock<(Coverage, u64)>> = PerProcess::new();

/// Why a buffer in which nothing was found is not known to be clean.
pub enum Unchecked {
    /// It could not be read, for this reason.
    Unread(String),
    /// The launch wrote the bits of a NaN or an infinity into memory that may hold other things than floats.
    UnknownType,
    /// It held NaNs before, and the same bits after. The launch may have computed them anew.
    OverOlder,
    /// The same after launches out of scope, which may have made them.
    FromOutsideScope,
}

/// Counts what a launch wrote, and reports what could not be told of it.
pub fn add(launch: u64, kernel: &Kernel, scans: &[Scanned]) {
    let written = || scans.iter().filter(|scan| scan.written);
    for scan in written().filter(|_| check::is_looking()) {
        report_doubt(launch, kernel, scan);
    }
    update(|coverage| {
        for scan in written() {
            let tally = match scan.doubt {
                Some(_) => &mut coverage.unchecked_bytes,
                None if holds_integers(&scan.buffer) => &mut coverage.integer_bytes,
                None => &mut coverage.checked_bytes,
            };
            *tally += scan.buffer.bytes;
        }
    });
}

fn holds_integers(buffer: &Buffer) -> bool {
    match &buffer.structure {
        Some(structure) => structure.floats.is_empty(),
        None => buffer.built_for.or(buffer.element).is_some_and(|element| !element.number.is_float()),
    }
}

fn report_doubt(launch: u64, kernel: &Kernel, scan: &Scanned) {
    let name = &kernel.name;
    match &scan.doubt {
        Some(Unchecked::Unread(reason)) => gaps::report(&[Concern::Values], gaps::NO_REMEDY, || {
            format!("{} of launch {launch} ({name}) was not checked for NaNs: {reason}", scan.title())
        }),
        Some(Unchecked::UnknownType) => {
            let rule = shell_word(&format!("{name}:{}=f32", scan.buffer.arg_text()));
            gaps::report(&[Concern::Values], &format!("name its type, as in --types {rule}"), || {
                let place = scan.title();
                format!(
                    "launch {launch} ({name}) wrote bits that may be a NaN or an infinity to {place}, whose type is not known"
                )
            });
        }
        Some(Unchecked::OverOlder) if check::has_met_no_nan() => {
            let remedy = "fill it with anything but NaNs first, or accept this with --allow-gaps";
            gaps::report(&[Concern::Values], remedy, || {
                let place = scan.title();
                format!(
                    "{place} held the same NaNs before and after launch {launch} ({name}), which may have computed them anew"
                )
            });
        }
        Some(Unchecked::FromOutsideScope) if check::has_met_no_nan() => {
            gaps::report(&[Concern::Values], "widen the scope to the launches before it", || {
                let place = scan.title();
                format!(
                    "{place} held NaNs before and after launch {launch} ({name}); a launch out of scope may have made them"
                )
            });
        }
        _ => {}
    }
}

/// Counts the buffers of a launch that came after the search had ended with a finding.
pub fn add_unsearched<'a>(buffers: impl Iterator<Item = &'a Buffer>) {
    if check::is_on() {
        update(|coverage| {
            for buffer in buffers.filter(|buffer| !buffer.read_only) {
                let tally =
                    if holds_integers(buffer) { &mut coverage.integer_bytes } else { &mut coverage.unchecked_bytes };
                *tally += buffer.bytes;
            }
        });
    }
}

/// Counts a launch whose memory is not known. The caller reports the gap.
pub fn add_unseen_launch() {
    if check::is_on() {
        update(|coverage| coverage.unseen_launches += 1);
    }
}

/// Counts a buffer that holds no results.
pub fn add_excused_buffer() {
    if check::is_on() {
        update(|coverage| coverage.excused_buffers += 1);
    }
}

fn update(change: impl FnOnce(&mut Coverage)) {
    let (coverage, written_ns) = &mut *COVERAGE.lock();
    change(coverage);
    if now_ns() - *written_ns > INTERVAL_NS {
        *written_ns = now_ns();
        session().index(&[Event::Coverage(*coverage)]);
    }
}

pub fn write() {
    session().index(&[Event::Coverage(COVERAGE.lock().0)]);
}

/// At exit: says how much was checked.
pub fn conclude() {
    let coverage = COVERAGE.lock().0;
    if coverage != Coverage::default() {
        write();
        // `gputap run` sums it over all processes.
        if !inherited::inheritance().variables.iter().any(|variable| variable.0 == layout::CLAIM_VARIABLE) {
            session().log.say(&format!("check coverage: {coverage}"));
        }
    }
}
