//! The chains that are remembered, and their findings. Their number is bounded however many births there are.

use super::ChainId;
use super::scaler::Scaled;
use foldhash::HashMap;
use gputap_format::chains::{self, Bad, Chain, Fate, Link};
use std::collections::BTreeMap;

/// Past this many, the older half of those that are not the first of their finding is forgotten.
const MOST_CHAINS: usize = 4096;
/// Births at further sites share one finding for each kind.
const MOST_FINDINGS: usize = 1024;
/// A chain keeps its first links and its latest.
const FIRST_LINKS: usize = 48;
const LATEST_LINKS: usize = 8;
/// A summary has this many chains of each kind. Only the first few have all their links.
const LISTED: usize = 32;
const LISTED_IN_FULL: usize = 4;

pub struct Followed<Note> {
    pub chain: Chain,
    pub note: Note,
    pub site: u64,
    /// `None` while nobody is told of it.
    pub finding: Option<usize>,
    /// It is no finding until a launch makes something of it.
    pub is_dormant: bool,
    pub scaled: Scaled,
    /// The chain that has taken it up, so that it shares its fate.
    pub joined: Option<ChainId>,
    /// Sites that have read it and written nothing bad.
    pub harmless_at: Vec<u64>,
    pub may_have_reached_host: bool,
    stains: i64,
    /// It had no stain left when a launch ended.
    is_dead: bool,
    has_left_scope: bool,
}

pub struct Finding {
    kind: Bad,
    launch: u64,
    first: ChainId,
    births: u64,
    pub handled: u64,
    /// Of the births that are forgotten.
    past: Option<Fate>,
    /// The latest of its dead chains that lasted.
    latest_lasting: Option<ChainId>,
}

pub struct Table<Note> {
    chains: BTreeMap<ChainId, Followed<Note>>,
    pub findings: Vec<Finding>,
    by_site: HashMap<(u64, Bad), usize>,
    /// They may have lost their last stain.
    dying: Vec<ChainId>,
    /// Counts births and touches.
    clock: u64,
    pub has_changed: bool,
}

impl<Note> Default for Table<Note> {
    fn default() -> Self {
        let (chains, findings, by_site, dying) = Default::default();
        Self { chains, findings, by_site, dying, clock: 0, has_changed: false }
    }
}

impl<Note> Followed<Note> {
    pub fn has_left_scope(&self) -> bool {
        self.has_left_scope
    }
}

impl<Note> Table<Note> {
    pub fn get(&self, id: ChainId) -> Option<&Followed<Note>> {
        self.chains.get(&id)
    }

    pub fn get_mut(&mut self, id: ChainId) -> Option<&mut Followed<Note>> {
        let followed = self.chains.get_mut(&id)?;
        self.has_changed |= followed.finding.is_some();
        Some(followed)
    }

    pub fn latest(&self, is_wanted: impl Fn(&Followed<Note>) -> bool) -> Option<ChainId> {
        let wanted = self.chains.iter().filter(|(_, followed)| is_wanted(followed));
        wanted.max_by_key(|(_, followed)| followed.chain.recency).map(|(&id, _)| id)
    }

    pub fn insert(&mut self, chain: Chain, note: Note, site: u64) -> ChainId {
        if self.chains.len() >= MOST_CHAINS {
            self.thin_out();
        }
        self.clock += 1;
        let followed = Followed {
            chain: Chain { recency: self.clock, ..chain },
            note,
            site,
            finding: None,
            is_dormant: false,
            scaled: Scaled::No,
            joined: None,
            harmless_at: Vec::new(),
            may_have_reached_host: false,
            stains: 0,
            is_dead: false,
            has_left_scope: false,
        };
        self.chains.insert(ChainId(self.clock), followed);
        ChainId(self.clock)
    }

    pub fn has_finding_at(&self, site: u64, kind: Bad) -> bool {
        self.by_site.contains_key(&(site, kind))
    }

    /// Counts the chain in the finding of its site. Returns that, and whether it is new.
    pub fn report(&mut self, id: ChainId) -> Option<(usize, bool)> {
        let followed = self.chains.get_mut(&id)?;
        let Link { kind, launch, .. } = followed.chain.birth.link;
        let has_room = self.findings.len() < MOST_FINDINGS;
        let site = if has_room || self.by_site.contains_key(&(followed.site, kind)) { followed.site } else { 0 };
        // A finding that has turned out to be expected must not stand for a real birth.
        let is_open = |&at: &usize| self.findings[at].handled < self.findings[at].births || !has_room;
        let at = self.by_site.get(&(site, kind)).copied().filter(is_open).unwrap_or(self.findings.len());
        let is_new = at == self.findings.len();
        if is_new {
            let (past, latest_lasting) = (None, None);
            self.findings.push(Finding { kind, launch, first: id, births: 0, handled: 0, past, latest_lasting });
            self.by_site.insert((site, kind), at);
        }
        self.findings[at].births += 1;
        (followed.finding, followed.chain.finding, self.has_changed) = (Some(at), self.findings[at].launch, true);
        Some((at, is_new))
    }

    /// It has been written or read back.
    pub fn touch(&mut self, id: ChainId) {
        self.clock += 1;
        let now = self.clock;
        if let Some(followed) = self.get_mut(id) {
            followed.chain.recency = now;
        }
    }

    pub fn extend(&mut self, id: ChainId, link: Link) {
        let Some(Followed { chain, .. }) = self.get_mut(id) else { return };
        if chain.spread.len() == FIRST_LINKS + LATEST_LINKS {
            chain.spread.remove(FIRST_LINKS);
            chain.omitted += 1;
        }
        chain.spread.push(link);
    }

    pub fn leave_scope(&mut self, id: ChainId) {
        if let Some(followed) = self.get_mut(id) {
            followed.has_left_scope = true;
        }
    }

    pub fn count_stain(&mut self, id: ChainId, change: i64) {
        let Some(followed) = self.chains.get_mut(&id) else { return };
        followed.stains += change;
        followed.is_dead &= followed.stains == 0;
        if followed.stains == 0 {
            self.dying.push(id);
        }
    }

    /// A launch has ended. What is freed after the last one has still lasted, so chains die only here.
    pub fn bury(&mut self) {
        for id in std::mem::take(&mut self.dying) {
            let Some(followed) = self.get_mut(id).filter(|it| it.stains == 0 && !it.is_dead) else { continue };
            followed.is_dead = true;
            let may_return =
                followed.chain.read_back.is_some() || followed.has_left_scope || followed.may_have_reached_host;
            match (followed.finding, followed.scaled.is_open()) {
                (None, _) => self.forget(id),
                (Some(at), false) if self.findings[at].first != id => {
                    let unneeded = if may_return { self.findings[at].latest_lasting.replace(id) } else { Some(id) };
                    let is_spare = |other: &ChainId| {
                        (*other != id || !may_return) && self.chains.get(other).is_some_and(|it| it.is_dead)
                    };
                    if let Some(spare) = unneeded.filter(is_spare) {
                        self.forget(spare);
                    }
                }
                _ => {}
            }
        }
    }

    fn forget(&mut self, id: ChainId) {
        let fate = self.fate(id);
        if let Some(at) = self.chains.remove(&id).and_then(|followed| followed.finding) {
            self.findings[at].past = self.findings[at].past.max(Some(fate));
        }
    }

    fn thin_out(&mut self) {
        let is_first = |id: ChainId, it: &Followed<Note>| it.finding.is_some_and(|at| self.findings[at].first == id);
        let others = self.chains.iter().filter(|&(&id, followed)| !is_first(id, followed));
        let mut others: Vec<_> = others.map(|(&id, followed)| (followed.chain.recency, id)).collect();
        others.sort_unstable();
        others.truncate(others.len() / 2);
        others.into_iter().for_each(|(_, id)| self.forget(id));
    }

    fn fate(&self, id: ChainId) -> Fate {
        let own = |followed: &Followed<Note>| match followed {
            Followed { scaled: Scaled::Handled, .. } => Fate::Handled,
            _ if !followed.is_dead || followed.chain.read_back.is_some() => Fate::Lasted,
            _ if followed.has_left_scope || followed.may_have_reached_host || followed.chain.sent.is_some() => {
                Fate::Unknown
            }
            _ => Fate::Absorbed,
        };
        // Two chains can have joined each other.
        const MOST_JOINS: usize = 8;
        let heirs = std::iter::successors(self.chains.get(&id), |followed| self.chains.get(&followed.joined?));
        let mut fates = heirs.take(MOST_JOINS).map(own).peekable();
        fates.next_if_eq(&Fate::Handled).or_else(|| fates.max()).unwrap_or_default()
    }

    /// The foremost of those that are findings, the main one first.
    pub fn ranked(&self) -> Vec<(ChainId, Chain)> {
        let reported = self.chains.iter().filter(|(_, followed)| followed.finding.is_some());
        let mut ranks: Vec<_> = reported.map(|(&id, it)| (it.chain.rank_as(self.fate(id)), id, &it.chain)).collect();
        ranks.sort_unstable_by_key(|&(rank, id, _)| (rank, id));
        let mut counts = [0; 3];
        ranks.retain(|(_, _, chain)| {
            counts[chain.birth.link.kind as usize] += 1;
            counts[chain.birth.link.kind as usize] <= LISTED
        });
        ranks.into_iter().map(|(_, id, chain)| (id, Chain { fate: self.fate(id), ..chain.clone() })).collect()
    }

    pub fn summary(&self) -> chains::Chains {
        let mut fates: Vec<_> = self.findings.iter().map(|finding| finding.past).collect();
        for (&id, at) in self.chains.iter().filter_map(|(id, followed)| Some((id, followed.finding?))) {
            fates[at] = fates[at].max(Some(self.fate(id)));
        }
        let (mut chains, mut counts) = (Vec::new(), [0; 3]);
        for (_, mut chain) in self.ranked() {
            counts[chain.birth.link.kind as usize] += 1;
            if counts[chain.birth.link.kind as usize] > LISTED_IN_FULL {
                chain.omitted += std::mem::take(&mut chain.spread).len() as u64;
            }
            chains.push(chain);
        }
        let births: u64 = self.findings.iter().map(|finding| finding.births).sum();
        let fates = self.findings.iter().zip(fates).map(|(it, fate)| (it.kind, it.launch, fate.unwrap_or_default()));
        chains::Chains { omitted: births - chains.len() as u64, chains, fates: fates.collect() }
    }
}
