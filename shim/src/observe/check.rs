//! Judges the devices' scans for NaNs and infinities, and reports the first launch that makes one.

use crate::origin::Origin;
use crate::session::{session, settings};
use crate::system::{Lock, PerProcess, now_ns};
use crate::{findings, lifecycle};
use gputap_format::index::{Buffer, Coverage, Event, Finding, FindingKind, Kernel};
use gputap_format::layout;
use gputap_format::settings::Check;
use gputap_format::text::{counted, shell_word};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// How often the running coverage is written to the index, so that a crash leaves a recent one.
const COVERAGE_INTERVAL_NS: u64 = 500_000_000;

/// One kind of bad value in one buffer.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    /// How many the buffer held before the launch.
    pub before: u64,
    /// How many the launch put where there was none.
    pub fresh: u64,
    /// The byte offset of the first of those.
    pub first: u64,
}

/// What a launch did to one buffer. Buffers that are not floats are listed too, with empty tallies, for the coverage.
pub struct Scanned {
    pub buffer: Buffer,
    pub arg_name: Option<String>,
    /// The launch wrote it, or may have.
    pub written: bool,
    pub nan: Tally,
    pub inf: Tally,
}

#[derive(Default)]
struct Checks {
    found_nan: AtomicBool,
    found_inf: AtomicBool,
    /// With the time at which it was last written.
    coverage: Lock<(Coverage, u64)>,
}

static CHECKS: PerProcess<Checks> = PerProcess::new();

/// Whether launches still have to be scanned. Only the first of each kind is reported: the rest is its spread.
pub fn is_looking() -> bool {
    let wants = |check, found: &AtomicBool| settings().checks(check) && !found.load(Relaxed);
    wants(Check::Nan, &CHECKS.found_nan) || wants(Check::Inf, &CHECKS.found_inf)
}

/// Counts a buffer that could not be scanned.
pub fn passed_over(bytes: u64) {
    CHECKS.coverage.lock().0.unchecked_bytes += bytes;
}

/// Takes one launch's scans. If the launch is guilty, `keep` dumps its buffers where they are still intact, and says
/// whether the one that it is given is among them.
pub fn judge(launch: u64, kernel: &Kernel, origin: &Origin, scans: &[Scanned], keep: impl FnOnce(&Scanned) -> bool) {
    cover(scans);
    let mut keep = Some(keep);
    let mut kept = false;
    type Pick = fn(&Scanned) -> Tally;
    let kinds: [(_, _, _, _, Pick); 2] = [
        (Check::Nan, FindingKind::Nan, "NaN", &CHECKS.found_nan, |scan| scan.nan),
        (Check::Inf, FindingKind::Inf, "infinite value", &CHECKS.found_inf, |scan| scan.inf),
    ];
    for (check, kind, noun, found, tally) in kinds {
        let Some(guilty) = scans.iter().find(|scan| tally(scan).fresh > 0) else { continue };
        if !settings().checks(check) || found.swap(true, Relaxed) {
            continue;
        }
        let buffer = &guilty.buffer;
        let element = tally(guilty).first / buffer.element.map_or(1, |element| element.size() as u64);
        // What the guilty buffer itself held may be left over from the memory's last use, and so may a pool's neighbours.
        let is_carrier = |scan: &&Scanned| tally(scan).before > 0 && !std::ptr::eq(*scan, guilty) && !scan.written;
        let carriers: Vec<_> = scans.iter().filter(is_carrier).collect();
        let is_inherited = carriers.iter().any(|scan| !scan.buffer.inexact);
        let mut reasons: Vec<_> = carriers
            .iter()
            .map(|scan| format!("{} held {} before the launch", scan.title(), counted(tally(scan).before, noun)))
            .collect();
        if buffer.after_graph {
            reasons = vec![
                "it was looked at after its whole graph, so another node or an earlier launch may be to blame".into(),
            ];
        } else if carriers.is_empty() {
            reasons.push(format!("no input held any {noun} before the launch"));
        }
        kept |= session().recording.is_some() && keep.take().is_some_and(|keep| keep(guilty));
        reasons.push(match kept {
            true => format!("its buffers are kept: gputap show --launch {launch} --arg {}", buffer.arg_text()),
            false => format!("to dump its buffers: {}", dump_command(launch)),
        });
        let (amount, place) = (counted(tally(guilty).fresh, noun), guilty.title());
        let mut finding = Finding {
            kind,
            message: format!(
                "launch {launch} ({}) wrote {amount} to {place}, the first at element {element}",
                kernel.name
            ),
            reasons,
            launch: Some(launch),
            kernel: Some(kernel.name.clone()),
            arg: Some(buffer.arg),
            arg_offset: buffer.arg_offset,
            element: Some(element),
            origin: Some(
                if buffer.after_graph {
                    "unknown"
                } else if is_inherited {
                    "inherited"
                } else {
                    "born"
                }
                .into(),
            ),
            ..Finding::default()
        };
        origin.describe(&mut finding);
        findings::raise(None, finding);
        session().index(&[Event::Coverage(CHECKS.coverage.lock().0)]);
    }
}

impl Scanned {
    /// `argument 2 "out" (mem3, f32)`.
    fn title(&self) -> String {
        let buffer = &self.buffer;
        let name = self.arg_name.as_ref().map_or_else(String::new, |name| format!(" {name:?}"));
        let element = buffer.element.map_or_else(String::new, |element| format!(", {element}"));
        let guessed = if buffer.type_source.is_some_and(|source| source.is_guess()) { " by a guess" } else { "" };
        let memory = buffer.label.as_ref().unwrap_or(&buffer.memory);
        format!("argument {}{name} ({memory}{element}{guessed})", buffer.arg_text())
    }
}

fn dump_command(launch: u64) -> String {
    let program: Vec<_> = std::env::args_os().map(|word| shell_word(&word.to_string_lossy())).collect();
    format!("gputap run --dump '*' --dump-when both --launches {launch} -- {}", program.join(" "))
}

fn cover(scans: &[Scanned]) {
    let (coverage, written_ns) = &mut *CHECKS.coverage.lock();
    for Scanned { buffer, .. } in scans.iter().filter(|scan| scan.written) {
        *match buffer.element {
            Some(element) if element.number.is_float() => &mut coverage.checked_bytes,
            Some(_) => &mut coverage.integer_bytes,
            None => &mut coverage.unchecked_bytes,
        } += buffer.bytes;
    }
    if now_ns() - *written_ns > COVERAGE_INTERVAL_NS {
        *written_ns = now_ns();
        session().index(&[Event::Coverage(*coverage)]);
    }
}

/// At exit: says how much was checked.
pub fn conclude() {
    let coverage = CHECKS.coverage.lock().0;
    if coverage != Coverage::default() {
        session().index(&[Event::Coverage(coverage)]);
        // `gputap run` sums it over all processes.
        if !lifecycle::inheritance().variables.iter().any(|variable| variable.0 == layout::CLAIM_VARIABLE) {
            session().log.say(&format!("check coverage: {coverage}"));
        }
    }
}
