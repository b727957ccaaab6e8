//! Tells the chains of bad values where a command that is no launch takes them.

use super::copies::verb;
use super::crossings::Crossing;
use super::memory::{Memory, Region};
use crate::call::Call;
use crate::observe::check;
use gputap_format::index::Direction;
use gputap_ledger::Access;
use opencl_sys::CL_MAP_READ;

/// For an accepted command, which may change what is `written`.
pub fn follow(call: &Call, written: &[Access], crossing: Option<&Crossing>) {
    let (function, verb) = (call.row().name, verb(call));
    let is_read = |it: &&Crossing| {
        it.direction == Direction::ReadBack && it.map_flags.is_none_or(|flags| flags & CL_MAP_READ != 0)
    };
    if let Some(crossing) = crossing.filter(is_read) {
        check::read_back(crossing.region.access(), function);
    }
    // The host may mend what it has mapped. The next scan tells whether the same bad values are still there.
    if let Some(mapped) = crossing.filter(|it| it.map_flags.is_some_and(|flags| flags & !CL_MAP_READ != 0)) {
        return check::erase(mapped.region.access());
    } else if crossing.filter(is_read).is_some() {
        return;
    }
    let is_linear = matches!(verb, "CopyBuffer" | "SVMMemcpy");
    for to in written.iter().cloned() {
        match source(call, verb) {
            Some(from) => check::copy(from.access(), to, is_linear, function),
            None if matches!(verb, "WriteBuffer" | "FillBuffer" | "SVMMemcpy" | "SVMMemFill") => check::erase(to),
            // What other commands leave alone is not known. The next scan tells.
            None => {}
        }
    }
}

/// What a copy on the device reads.
fn source(call: &Call, verb: &str) -> Option<Region> {
    match verb {
        "CopyBuffer" => Some(Region {
            memory: Memory::live(call.arg("src_buffer"))?,
            offset: call.arg("src_offset"),
            bytes: call.arg("size"),
        }),
        "SVMMemcpy" => Some(Region { bytes: call.arg("size"), ..Region::at(call.arg("src_ptr"))? }),
        _ if verb.starts_with("Copy") => Memory::live(call.any_named(&["src_buffer", "src_image"])?).map(Region::whole),
        _ => None,
    }
}
