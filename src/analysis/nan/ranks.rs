//! Finds a job's main chain among those of its processes. Hosts' clocks differ, so collectives decide before they do.

use super::Found;
use gputap_format::chains::{Bad, Chain, Fate};

/// The collective that brought the chain, or its infinities, from another rank.
pub fn brought_by(chain: &Chain) -> Option<u64> {
    chain.cause.as_ref().unwrap_or(&chain.birth).link.collective
}

/// Puts the main chain first. `all` has each process's chains in their order, and `kinds` are those that are sought.
pub fn choose_main(all: &mut [Found], kinds: &[Bad]) {
    let sought: Vec<_> = (0..all.len()).filter(|&at| kinds.contains(&all[at].chain.birth.link.kind)).collect();
    let mains = sought.chunk_by(|&one, &other| all[one].process == all[other].process).map(|group| group[0]);
    let order = |&at: &usize| {
        let Found { chain, unix_ns, .. } = &all[at];
        let collective = brought_by(chain).or(chain.sent.as_ref().and_then(|link| link.collective));
        let is_brought = brought_by(chain).is_some();
        (chain.fate != Fate::Lasted, collective.unwrap_or(u64::MAX), is_brought, chain.birth.link.labels.step, *unix_ns)
    };
    let Some(mut main) = mains.min_by_key(order) else { return };
    if let Some(collective) = brought_by(&all[main].chain)
        && let Some(source) = source(all, &sought, main, collective)
    {
        all[source].chain.fate = all[source].chain.fate.max(all[main].chain.fate);
        main = source;
    }
    all[..=main].rotate_right(1);
}

/// The chain of another process that went into the collective. Ranks that are in different groups count those differently.
fn source(all: &[Found], sought: &[usize], receiver: usize, collective: u64) -> Option<usize> {
    let step = all[receiver].chain.birth.link.labels.step;
    let closeness = |&at: &usize| {
        let chain = &all[at].chain;
        (all[at].process != all[receiver].process && brought_by(chain).is_none()).then_some(())?;
        // The infinities that led to NaNs may be what was sent.
        let sent = chain.sent.as_ref().filter(|sent| sent.labels.step <= step);
        let distance = sent.and_then(|sent| sent.collective).map(|number| number.abs_diff(collective));
        let is_candidate = distance.is_some() || (chain.cause.is_some() && chain.fate == Fate::Lasted);
        is_candidate.then_some((distance.unwrap_or(u64::MAX), at))
    };
    sought.iter().filter_map(closeness).min().map(|(_, at)| at)
}
