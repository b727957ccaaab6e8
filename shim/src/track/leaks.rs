//! The `leaks` check: what the program made and never released, grouped by the place that made it.

use super::{names, names::Identity, usage};
use crate::findings;
use crate::origin::{CallSite, Origin};
use crate::session::settings;
use crate::system::{Lock, PerProcess};
use gputap_format::index::{Finding, FindingKind};
use gputap_format::journal::Name;
use gputap_format::settings::Check;
use gputap_format::text::{counted, size};
use gputap_specs::Kind;
use std::collections::{BTreeMap, HashMap};

const MOST_NAMED: usize = 8;

struct Made {
    name: Name,
    function: &'static str,
    origin: Origin,
    holding: Holding,
}

enum Holding {
    Object(&'static Identity),
    Memory { bytes: u64 },
}

#[derive(PartialEq, Eq, Hash)]
enum Key {
    /// A handle's value. Its next object takes the entry over, so the table stays as small as that of the names.
    Handle(Kind, u64),
    Allocation(Name),
}

static MADE: PerProcess<Lock<HashMap<Key, Made>>> = PerProcess::new();

#[inline]
fn is_on() -> bool {
    settings().checks(Check::Leaks)
}

fn note(call: &impl CallSite, key: Key, name: Name, holding: Holding) {
    let made = Made { name, function: call.function(), origin: Origin::of(call), holding };
    MADE.lock().insert(key, made);
}

#[inline]
pub fn created(call: &impl CallSite, handle: u64, identity: &'static Identity) {
    if is_on() {
        let name = identity.name();
        note(call, Key::Handle(name.kind, handle), name, Holding::Object(identity));
    }
}

pub fn allocated(call: &impl CallSite, name: Name, bytes: u64) {
    if is_on() {
        note(call, Key::Allocation(name), name, Holding::Memory { bytes });
    }
}

/// Memory that only goes down with its context, as all does when the CUDA runtime exits, was never freed.
pub fn freed(name: Name, function: &str) {
    if is_on() && !function.contains("Ctx") {
        MADE.lock().remove(&Key::Allocation(name));
    }
}

impl Made {
    fn is_leaked(&self) -> bool {
        if self.is_sycls_own() {
            return false;
        }
        let Holding::Object(identity) = self.holding else { return true };
        // The CUDA runtime loads the program's kernels for itself, and the program has no way to unload them.
        let is_runtimes = || matches!(self.name.kind, Kind::Module | Kind::Library) && self.origin.is_through_runtime();
        identity.is_live() && identity.name() == self.name && !is_runtimes()
    }

    /// SYCL's runtime caches contexts, queues and code beyond the program's reach, and one byte with each of its queues.
    fn is_sycls_own(&self) -> bool {
        let is_cached = match self.holding {
            Holding::Object(_) => self.name.kind != Kind::Mem,
            Holding::Memory { bytes } => bytes == 1 && self.function == "clHostMemAllocINTEL",
        };
        is_cached && self.origin.is_through_sycl()
    }

    fn bytes(&self) -> u64 {
        match self.holding {
            Holding::Memory { bytes } => bytes,
            Holding::Object(_) => usage::of(self.name).unwrap_or(0),
        }
    }

    fn references(&self) -> u32 {
        match self.holding {
            Holding::Memory { .. } => 1,
            Holding::Object(identity) => identity.references().unwrap_or(1),
        }
    }
}

/// At exit: one finding for each function and site, the largest first. Returns the message of the first that is not ignored.
pub fn conclude() -> Option<String> {
    let made = std::mem::take(&mut *MADE.lock());
    let mut sites: BTreeMap<_, Vec<Made>> = BTreeMap::new();
    for leak in made.into_values().filter(Made::is_leaked) {
        sites.entry((leak.function, leak.origin.key())).or_default().push(leak);
    }
    let mut groups: Vec<_> = sites.into_values().collect();
    groups.iter_mut().for_each(|group| group.sort_by_key(|leak| leak.name));
    groups.sort_by_cached_key(|group| (std::cmp::Reverse(total_bytes(group)), group[0].name));
    let mut first = None;
    for leak in groups.iter().map(|group| finding(group)) {
        let message = leak.message.clone();
        if findings::raise_pending(None, leak) {
            first.get_or_insert(message);
        }
    }
    first
}

fn total_bytes(group: &[Made]) -> u64 {
    group.iter().map(Made::bytes).sum()
}

fn finding(group: &[Made]) -> Finding {
    let (first, bytes) = (&group[0], total_bytes(group));
    let (noun, fate) = match first.holding {
        Holding::Memory { .. } => ("allocation", "freed"),
        Holding::Object(_) => ("object", "released"),
    };
    let amount = if bytes == 0 { String::new() } else { format!(" ({})", size(bytes)) };
    let title = |leak: &Made| match leak.references() {
        1 => names::labelled(leak.name),
        references => format!("{} ({references} references)", names::labelled(leak.name)),
    };
    let mut listed = group.iter().take(MOST_NAMED).map(title).collect::<Vec<_>>().join(", ");
    if group.len() > MOST_NAMED {
        listed += &format!(" and {} more", group.len() - MOST_NAMED);
    }
    let mut finding = Finding {
        kind: FindingKind::Leak,
        message: format!("{}{amount} from {} never {fate}", counted(group.len() as u64, noun), first.function),
        reasons: vec![listed],
        function: Some(first.function.into()),
        bytes: Some(bytes),
        ..Finding::default()
    };
    first.origin.describe(&mut finding);
    finding
}
