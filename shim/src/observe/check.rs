//! Judges the devices' scans for NaNs and infinities, and reports the first launch that makes one.

use super::coverage::{self, Unchecked};
use crate::findings;
use crate::origin::Origin;
use crate::session::{session, settings};
use crate::system::PerProcess;
use gputap_format::index::{Buffer, Finding, FindingKind, Kernel, bracketed};
use gputap_format::settings::Check;
use gputap_format::text::{counted, shell_word};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// One kind of bad value in one buffer.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    /// How many the buffer held before the launch.
    pub before: u64,
    /// How many the launch put where there was none, or one with other bits.
    pub fresh: u64,
    /// The byte offset of the first of those.
    pub first: u64,
}

/// What a launch did to one buffer. Buffers that are not floats are listed too, with empty tallies, for the coverage.
#[derive(Default)]
pub struct Scanned {
    /// Its position among the launch's operands.
    pub operand: usize,
    pub buffer: Buffer,
    pub arg_name: Option<String>,
    /// The launch wrote it, or may have.
    pub written: bool,
    /// Its bad values all stayed in place, or it is not written at all. Inputs are often not declared `const`.
    pub is_input: bool,
    pub nan: Tally,
    pub inf: Tally,
    /// Why a bad value may have been missed.
    pub doubt: Option<Unchecked>,
}

/// A NaN in the place of the same bits looks like one that was never touched. That is a doubt where the buffer seems to be
/// an output that was filled with NaNs. All of these count elements.
pub struct StayingNans {
    /// The buffer holds nothing else.
    pub fill_it: bool,
    pub first: u64,
    /// How many others the launch has replaced.
    pub replaced: u64,
    pub threads: u64,
}

impl StayingNans {
    /// The untouched end of an output is no doubt, and neither are the missing values of an input.
    pub fn may_be_new(&self) -> bool {
        self.fill_it || (self.replaced > 0 && self.first < self.threads.max(self.replaced))
    }
}

/// The launch that scans belong to.
pub struct Suspect<'a> {
    pub number: u64,
    pub kernel: &'a Kernel,
    pub origin: &'a Origin,
}

/// What is searched for.
struct Sought {
    check: Check,
    kind: FindingKind,
    noun: &'static str,
    tally: fn(&Scanned) -> Tally,
}

const SOUGHT: [Sought; 2] = [
    Sought { check: Check::Nan, kind: FindingKind::Nan, noun: "NaN", tally: |scan| scan.nan },
    Sought { check: Check::Inf, kind: FindingKind::Inf, noun: "infinite value", tally: |scan| scan.inf },
];

/// In the order of [`SOUGHT`].
static FOUND: PerProcess<[AtomicBool; 2]> = PerProcess::new();

/// The user ignores a NaN that some launch has written.
static HAS_IGNORED: PerProcess<AtomicBool> = PerProcess::new();

pub fn is_on() -> bool {
    SOUGHT.iter().any(|sought| settings().checks(sought.check))
}

fn still_sought() -> impl Iterator<Item = (&'static Sought, &'static AtomicBool)> {
    SOUGHT.iter().zip(FOUND.iter()).filter(|(sought, found)| settings().checks(sought.check) && !found.load(Relaxed))
}

/// Whether launches still have to be scanned. Only the first of each kind is reported: the rest is its spread.
pub fn is_looking() -> bool {
    still_sought().next().is_some()
}

pub fn is_looking_for_nans() -> bool {
    still_sought().any(|(sought, _)| sought.check == Check::Nan)
}

/// Whether any NaN in device memory is still news.
pub fn has_met_no_nan() -> bool {
    is_looking_for_nans() && !HAS_IGNORED.load(Relaxed)
}

/// Takes one launch's scans. If the launch is guilty, `keep` dumps its buffers where they are still intact, and says
/// whether the one that it is given is on disk.
pub fn judge(suspect: &Suspect, scans: &[Scanned], keep: impl FnOnce(&Scanned) -> bool) {
    let mut keep = Some(keep);
    let (mut kept, mut is_reported) = (false, false);
    for (sought, found) in still_sought() {
        for guilty in scans.iter().filter(|scan| (sought.tally)(scan).fresh > 0) {
            let mut finding = sought.accuse(suspect, guilty, scans);
            let key = Some(format!("{} {} {}", sought.noun, suspect.kernel.id, guilty.buffer.arg_text()));
            if findings::is_ignored(&finding) {
                HAS_IGNORED.fetch_or(sought.check == Check::Nan, Relaxed);
                findings::raise(key, finding);
                continue;
            }
            kept |= session().recording.is_some() && keep.take().is_some_and(|keep| keep(guilty));
            finding.reasons.push(next_step(suspect.number, &guilty.buffer, kept));
            found.store(true, Relaxed);
            findings::raise(key, finding);
            is_reported = true;
            break;
        }
    }
    coverage::add(suspect.number, suspect.kernel, scans);
    if is_reported {
        coverage::write();
    }
}

impl Sought {
    fn accuse(&self, suspect: &Suspect, guilty: &Scanned, scans: &[Scanned]) -> Finding {
        let (buffer, tally, noun) = (&guilty.buffer, (self.tally)(guilty), self.noun);
        // What the guilty buffer itself held may be left over from the memory's last use, and so may a pool's neighbours.
        let is_carrier =
            |scan: &&Scanned| (self.tally)(scan).before > 0 && !std::ptr::eq(*scan, guilty) && scan.is_input;
        let carriers: Vec<_> = scans.iter().filter(is_carrier).collect();
        let held = |scan: &Scanned| {
            format!("{} held {} before the launch", scan.title(), counted((self.tally)(scan).before, noun))
        };
        let mut reasons: Vec<_> = carriers.iter().map(|scan| held(scan)).collect();
        let mut origin = if carriers.iter().any(|scan| !scan.buffer.inexact) { "inherited" } else { "born" };
        if buffer.after_graph {
            origin = "unknown";
            reasons = vec![
                "it was looked at after its whole graph, so another node or an earlier launch may be to blame".into(),
            ];
        } else if carriers.is_empty() && tally.before > 0 && !buffer.inexact {
            reasons.push(format!("{}, which the kernel may have read; no other argument held any", held(guilty)));
        } else if carriers.is_empty() {
            reasons.push(format!("no input held any {noun} before the launch"));
        }
        let (element, field) = locate(buffer, tally.first);
        let field = field.map_or_else(String::new, |name| format!(", in field {name}"));
        let (launch, name) = (suspect.number, &suspect.kernel.name);
        let (amount, place) = (counted(tally.fresh, noun), guilty.title());
        let index = buffer.layout.as_ref().and_then(|layout| layout.index_of(element));
        let first = index.as_deref().map_or_else(|| format!("element {element}{field}"), bracketed);
        let title = suspect.origin.position.title(launch, suspect.kernel);
        let mut finding = Finding {
            kind: self.kind,
            message: format!("{title} wrote {amount} to {place}, the first at {first}"),
            index,
            shape: buffer.layout.as_ref().map(|layout| layout.shape.clone()),
            tensor: buffer.tensor.clone(),
            role: buffer.best_role(),
            reasons,
            launch: Some(launch),
            kernel: Some(name.clone()),
            arg: Some(buffer.arg),
            arg_offset: buffer.arg_offset,
            element: Some(element),
            origin: Some(origin.into()),
            ..Finding::default()
        };
        suspect.origin.describe(&mut finding);
        finding
    }
}

/// The element that a byte lies in, and its field if that is a struct.
fn locate(buffer: &Buffer, byte: u64) -> (u64, Option<&str>) {
    let Some(structure) = &buffer.structure else {
        return (byte / buffer.element.map_or(1, |element| element.size() as u64), None);
    };
    let size = u64::from(structure.bytes);
    let field = structure.floats.iter().rfind(|field| u64::from(field.offset) <= byte % size);
    (byte / size, field.map(|field| field.name.as_str()))
}

impl Scanned {
    /// `embed.weight f32[50, 8]` for a tensor, and else `argument 2 "out" (mem3, f32)`.
    pub(super) fn title(&self) -> String {
        let buffer = &self.buffer;
        if let Some((element, layout)) = buffer.element.zip(buffer.layout.as_ref()) {
            let name = buffer.tensor.as_ref().map_or_else(String::new, |name| format!("{name} "));
            return format!("{name}{element}{}", bracketed(&layout.shape));
        }
        let name = self.arg_name.as_ref().map_or_else(String::new, |name| format!(" {name:?}"));
        let element = buffer.element.map_or_else(String::new, |element| format!(", {element}"));
        let guessed = if buffer.type_source.is_some_and(|source| source.is_guess()) { " by a guess" } else { "" };
        let memory = buffer.label.as_ref().unwrap_or(&buffer.memory);
        format!("argument {}{name} ({memory}{element}{guessed})", buffer.arg_text())
    }

    /// A buffer that the launch may have written, and that could not be scanned.
    pub fn unread(buffer: Buffer, reason: impl Into<String>) -> Self {
        Self { buffer, written: true, doubt: Some(Unchecked::Unread(reason.into())), ..Self::default() }
    }
}

fn next_step(launch: u64, guilty: &Buffer, is_kept: bool) -> String {
    if is_kept {
        return format!(
            "its buffers are kept: gputap show --launch {launch} --arg {} {}",
            guilty.arg_text(),
            session().as_arguments()
        );
    }
    let program: Vec<_> = std::env::args_os().map(|word| shell_word(&word.to_string_lossy())).collect();
    format!("to dump its buffers: gputap run --dump '*' --dump-when both --launches {launch} -- {}", program.join(" "))
}
