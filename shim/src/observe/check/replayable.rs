//! Decides whether a guilty launch can run again from what it left in its buffers.

use crate::observe::scanned::{Scanned, Setup};
use gputap_format::chains::Bad;
use gputap_format::index::{Buffer, Capture, Made, Role};
use gputap_ledger::Access;

pub struct Replayable {
    /// Or the obstacle.
    setup: Result<Setup, String>,
    made: Vec<Made>,
    /// The operands that must be on disk whole, each with its argument as users write it.
    needed: Vec<(usize, String)>,
}

impl Replayable {
    pub fn new(scans: &[Scanned], setup: Result<Setup, String>) -> Self {
        let needed = scans.iter().enumerate().filter(|(_, scan)| scan.buffer.bytes > 0);
        let needed = needed.map(|(operand, scan)| (operand, scan.buffer.arg_text())).collect();
        Self { setup: obstacle(scans).map_or(setup, Err), made: scans.iter().flat_map(made).collect(), needed }
    }

    /// Keeps the launch's code in the run, unless that is of no use. `is_whole` tells which operands are on disk.
    pub fn save(self, is_whole: impl Fn(usize) -> bool) -> (Capture, Vec<Made>) {
        let capture = self.setup.and_then(|Setup { capture, keep_code }| {
            if let Some((_, arg)) = self.needed.iter().find(|(operand, _)| !is_whole(*operand)) {
                return Err(format!("argument {arg} was not kept whole"));
            }
            Ok(Capture { program: Some(keep_code()?), ..capture })
        });
        (capture.unwrap_or_else(|obstacle| Capture { obstacle: Some(obstacle), ..Capture::default() }), self.made)
    }
}

fn made(scan: &Scanned) -> impl Iterator<Item = Made> {
    let Buffer { arg, arg_offset, element, .. } = scan.buffer;
    let kinds = Bad::ALL.into_iter().filter(|&kind| scan.reading.tallies[kind as usize].fresh > 0);
    kinds.map(move |kind| Made { arg, arg_offset, kind: Some(kind), element })
}

/// What is known of the launch that makes its inputs lost for good.
fn obstacle(scans: &[Scanned]) -> Option<String> {
    if let Some(scan) = scans.iter().find(|scan| scan.reading.role == Role::Both) {
        return Some(format!("it works in place on argument {}", scan.buffer.arg_text()));
    }
    let guilty: Vec<_> = scans.iter().filter(|scan| made(scan).next().is_some()).collect();
    for &scan in &guilty {
        let (arg, written) =
            (scan.buffer.arg_text(), Access { role: gputap_ledger::Role::Written, ..scan.reading.access.clone() });
        let overlaps = |other: &&Scanned| !std::ptr::eq(*other, scan) && written.overwrites(&other.reading.access);
        if let Some(other) = scans.iter().find(overlaps) {
            return Some(format!(
                "it wrote argument {arg}, which shares its memory with argument {}",
                other.buffer.arg_text()
            ));
        }
        if scan.buffer.element.is_none() && scan.buffer.structure.is_none() {
            return Some(format!("the type of argument {arg} is not known"));
        }
    }
    guilty.is_empty().then(|| "its bad values cannot be told from older ones".into())
}
