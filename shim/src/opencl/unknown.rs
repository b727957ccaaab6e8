//! Extension functions that we know only by name.

use super::memory::{OBJECTS, SVM};
use crate::call::Call;
use crate::launch::watches_memory;
use crate::session::settings;
use crate::track::ledger;
use crate::{gaps, order};
use gputap_format::index::Concern;
use gputap_format::settings::Check;
use gputap_ledger::Command;

/// Khronos's names for these mean the same in every extension.
pub fn is_harmless(name: &str) -> bool {
    ["clGet", "clRetain", "clRelease", "clIcd"].iter().any(|start| name.starts_with(start))
}

/// Neither its arguments nor its result can be read, so it may have done anything.
pub fn forward(call: &mut Call) {
    call.forward();
    let name = call.row().name;
    if watches_memory() {
        OBJECTS.all().chain(SVM.all()).for_each(|memory| memory.contents.touch());
        ledger::enter(Command::Unseen, &[]);
        order::miss_command();
        gaps::report_kind(name, Concern::MEMORY, gaps::NO_REMEDY, || {
            format!("gputap does not know {name}; what it does to memory is not dumped or checked")
        });
    }
    if settings().checks(Check::Leaks) && ["Alloc", "Create", "Free"].iter().any(|word| name.contains(word)) {
        gaps::report_kind(name, &[Concern::Leaks], gaps::NO_REMEDY, || {
            format!("gputap does not know {name}; what it makes or frees is not counted")
        });
    }
}
