//! The mappings that are open, and the program's memory that memory objects have as their storage.

use crate::observe::ahead;
use crate::opencl::memory::Region;
use crate::order::{Deed, Entered, Tag, host};
use crate::system::{Lock, PerProcess};
use crate::track::names;
use gputap_format::index::{Finding, FindingKind};
use gputap_format::journal::Name;
use gputap_format::text::counted;
use std::collections::VecDeque;
use std::ops::Range;

const MOST_MAPPINGS: usize = 1024;

pub struct Mapping {
    pub region: Region,
    /// Where the program has it.
    pub on_host: Range<u64>,
    pub map: Tag,
    /// A command has used the memory meanwhile.
    was_used: bool,
    /// The map waits for something that we do not model, so later commands may run before it.
    is_gated: bool,
}

static OPEN: PerProcess<Lock<VecDeque<Mapping>>> = PerProcess::new();

impl Mapping {
    pub fn may_write(&self) -> bool {
        self.map.operand().deed != Deed::Reads
    }
}

pub fn open(region: Region, address: u64, map: &Entered) {
    let (on_host, is_gated) = (address..address.saturating_add(region.bytes), map.point.is_gated());
    let mapping = Mapping { on_host, region, map: map.tag(0), was_used: false, is_gated };
    if mapping.may_write() {
        host::count_mapping(mapping.on_host.clone(), 1);
    }
    let mut open = OPEN.lock();
    let _forgotten = (open.len() == MOST_MAPPINGS).then(|| open.pop_front());
    open.push_back(mapping);
}

/// Whether the program has a mapping through which it may write this memory.
pub fn may_write(memory: gputap_ledger::Memory) -> bool {
    OPEN.lock().iter().any(|it| it.may_write() && it.map.operand().memory == memory)
}

/// The latest mapping of this memory at this address.
pub fn close(memory: Name, address: u64) -> Option<Mapping> {
    let mut open = OPEN.lock();
    let at = open.iter().rposition(|it| (it.region.memory.name, it.on_host.start) == (memory, address))?;
    open.remove(at)
}

/// Holds a command against the mappings, and against what the program has done to the storage that it has lent.
/// `regions` has each operand's, and whether the command may read that. Returns the operands that the program has changed, with the first offsets.
pub fn meet<'a>(
    entered: &Entered,
    regions: impl Iterator<Item = (&'a Region, bool)>,
    is_kernel: bool,
) -> Vec<(usize, u64)> {
    // A rectangle or a kernel meets one mapping as it meets the next, so the latest few speak for all.
    for mapping in OPEN.lock().iter_mut().rev().filter(|it| entered.uses(it.map.operand().memory)).take(8) {
        mapping.was_used |= entered.meet_mapping(&mapping.map, mapping.is_gated);
    }
    let mut changes = Vec::new();
    for (at, ((region, is_input), operand)) in
        regions.zip(&entered.party.operands).enumerate().filter(|(_, it)| !it.1.bytes.is_empty())
    {
        let Some((owner, address)) = region.memory.lent else { continue };
        let is_read = is_input && !operand.may_be_skipped && region.memory.flags & opencl_sys::CL_MEM_WRITE_ONLY == 0;
        let on_host = |place: u64| address.saturating_add(place - operand.start);
        let reached = on_host(operand.bytes.start)..on_host(operand.bytes.end);
        changes
            .extend(is_read.then(|| host::find_change_of_loan(owner, &reached)).flatten().map(|offset| (at, offset)));
        // At a copy, a driver may bring the program's memory up to date.
        if operand.deed != Deed::Reads || !is_kernel {
            host::will_be_written(address..address + region.memory.size, entered.point, None);
        }
    }
    changes
}

/// For an accepted command, with what [`meet`] has returned.
pub fn report_changes(entered: &Entered, changes: &[(usize, u64)]) {
    for &(operand, offset) in changes {
        let (tag, party) = (entered.tag(operand), &entered.party);
        let message = format!(
            "{} uses {}, whose CL_MEM_USE_HOST_PTR memory the program has changed with no map, first at byte {offset}",
            party.title(),
            tag.operand().title()
        );
        let reasons = vec![
            "a device may work on its own copy of that memory, which does not have the change".into(),
            "to mend it, change it between clEnqueueMapBuffer and clEnqueueUnmapMemObject, or call clEnqueueWriteBuffer".into(),
        ];
        let finding =
            Finding { offset: i64::try_from(offset).ok(), ..tag.finding(FindingKind::Order, true, message, reasons) };
        ahead::raise(Some(format!("lent {}", party.site())), finding);
    }
}

/// The program has released a memory object for good.
pub fn release(memory: Name) {
    let mut open = OPEN.lock();
    let (left, others): (VecDeque<_>, _) =
        std::mem::take(&mut *open).into_iter().partition(|it| it.region.memory.name == memory);
    *open = others;
    drop(open);
    // Programs map a buffer once and for all to get pinned memory.
    let Some(first) = left.front().filter(|_| left.len() > 1 || left.iter().any(|it| it.was_used)) else { return };
    let message =
        format!("{} was released with {} open", names::labelled(memory), counted(left.len() as u64, "mapping"));
    let reason = "each map needs its own clEnqueueUnmapMemObject; the first was made here".into();
    let finding = first.map.finding(FindingKind::Order, false, message, vec![reason]);
    ahead::raise(Some(format!("left mapped {}", first.map.party.site())), finding);
}
