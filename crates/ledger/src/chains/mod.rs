//! Follows each bad value from its birth, through launches and copies, to its fate.
//!
//! Entries must come in an order that the device could have run them in. [`crate::InOrder`] sees to that.

mod cause;
mod flow;
mod launch;
mod reading;
mod scaler;
mod stains;
mod table;

pub use reading::{Blame, Judged, News, Past, Purpose, Reading, Sight, Tally, Witness};

use crate::{Access, Memory, Role};
use gputap_format::chains::{self, Bad, Chain, ReadBack};
use scaler::Scaler;
use stains::{Source, Stain, Stains};
use table::Table;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ChainId(u64);

/// The caller keeps a `Note` of its own with each chain.
pub struct Chains<Note> {
    /// Which kinds are findings, in the order of [`Bad::ALL`]. Other infinities are followed only as causes.
    pub reported: [bool; 3],
    stains: [Stains; 3],
    table: Table<Note>,
    scaler: Scaler,
    /// The latest stain of each kind that the host got, counted from the start of what it read.
    on_host: [Option<Stain>; 3],
    collectives: u64,
    news: Vec<News>,
}

impl<Note> Default for Chains<Note> {
    fn default() -> Self {
        let (stains, table, scaler, on_host, news) = Default::default();
        Self { reported: [true; 3], stains, table, scaler, on_host, collectives: 0, news }
    }
}

impl<Note> Chains<Note> {
    /// An upload, a fill or a free: what these bytes held is gone.
    pub fn erase(&mut self, access: &Access) {
        self.stains.iter_mut().for_each(|stains| stains.clear(access.memory, &access.bytes));
        self.count_stains();
    }

    /// With `is_linear`, each byte keeps its place among the others.
    pub fn copy(&mut self, from: &Access, to: &Access, is_linear: bool, function: &'static str) {
        for kind in Bad::ALL {
            let copied = self.stains[kind as usize].within(from.memory, &from.bytes);
            let copied: Vec<_> = copied.map(|stain| stain.part(&from.bytes)).collect();
            if is_linear {
                self.stains[kind as usize].clear(to.memory, &to.bytes);
            }
            for stain in copied {
                let moved = |byte: u64| to.bytes.start + (byte - from.bytes.start);
                let bytes = if is_linear { moved(stain.bytes.start)..moved(stain.bytes.end) } else { to.bytes.clone() };
                if let Source::Chain(id) = stain.source {
                    self.table.touch(id);
                }
                self.stains[kind as usize].lay(to.memory, Stain { bytes, copied_by: Some(function), ..stain });
            }
        }
        self.count_stains();
    }

    pub fn read_back(&mut self, access: &Access, function: &str, step: Option<u64>) {
        for kind in Bad::ALL {
            for stain in self.stains[kind as usize].within(access.memory, &access.bytes) {
                let Source::Chain(id) = stain.source else { continue };
                let Some(followed) = self.table.get_mut(id).filter(|followed| followed.finding.is_some()) else {
                    continue;
                };
                let stain = stain.part(&access.bytes);
                if stain.may_be_empty {
                    followed.may_have_reached_host = true;
                } else if followed.chain.read_back.is_none() {
                    followed.chain.read_back = Some(ReadBack { function: function.into(), step });
                    self.news.push(News::ReachedHost { chain: id });
                }
                self.table.touch(id);
                let bytes = stain.bytes.start - access.bytes.start..stain.bytes.end - access.bytes.start;
                self.on_host[kind as usize] = Some(Stain { bytes, ..stain });
            }
        }
    }

    /// A launch that is not looked at. It may take bad values anywhere, and may replace those that it can write.
    pub fn unseen_launch(&mut self, accesses: &[Access]) {
        for stains in self.stains.iter_mut().filter(|stains| !stains.is_empty()) {
            for access in accesses {
                let met: Vec<_> = match access.memory {
                    Memory::ANY => stains.all().map(|stain| stain.source).collect(),
                    memory => stains.within(memory, &access.bytes).map(|stain| stain.source).collect(),
                };
                for source in met {
                    if let Source::Chain(id) = source {
                        self.table.leave_scope(id);
                    }
                }
                match (access.memory, access.role) {
                    (Memory::ANY, _) => stains.clear_all(),
                    (memory, Role::Written) => stains.clear(memory, &access.bytes),
                    (_, Role::Read) => {}
                }
            }
        }
        self.count_stains();
        self.table.bury();
    }

    fn count_stains(&mut self) {
        for stains in &mut self.stains {
            stains.changes.drain(..).for_each(|(id, change)| self.table.count_stain(id, change));
        }
    }

    /// What has happened since the last call.
    pub fn take_news(&mut self) -> Vec<News> {
        std::mem::take(&mut self.news)
    }

    /// Whether [`Chains::summary`] may have changed since the last call.
    pub fn take_change(&mut self) -> bool {
        std::mem::take(&mut self.table.has_changed)
    }

    pub fn get_mut(&mut self, id: ChainId) -> Option<(&mut Chain, &Note)> {
        self.table.get_mut(id).map(|followed| (&mut followed.chain, &followed.note))
    }

    /// The main chain of a kind, if the process ended now.
    pub fn main(&self, kind: Bad) -> Option<(ChainId, Chain)> {
        self.table.ranked().into_iter().find(|(_, chain)| chain.birth.link.kind == kind)
    }

    /// The chains that matter most, with the fates that they would have if the process ended now.
    pub fn summary(&self) -> chains::Chains {
        self.table.summary()
    }
}
