//! Says once what many processes have in common, so that a large job's answer is not buried.

use super::Found;
use crate::ranges::list_text;
use gputap_format::index::FindingKind;
use std::collections::HashMap;

/// Fewer are listed one by one.
const LEAST_GROUPED: usize = 3;

/// Keeps one of the `unfinished` findings that several ranks have alike, and names the others in it.
pub(super) fn group_unfinished(all: &mut Vec<Found>) {
    let (mut groups, mut repeats) = (HashMap::<_, Vec<(u32, usize)>>::new(), HashMap::<_, usize>::new());
    for (position, Found { finding, rank, .. }) in all.iter().enumerate() {
        let Some(rank) = rank.filter(|_| finding.kind == FindingKind::Unfinished) else { continue };
        // Launches, queues and threads have other numbers on each rank.
        let words = finding.message.replace(|letter: char| letter.is_ascii_digit(), "");
        let likeness = (words, &finding.function, &finding.kernel, &finding.labels.place.source);
        let repeat = repeats.entry((rank, likeness.clone())).or_default();
        *repeat += 1;
        groups.entry((likeness, *repeat)).or_default().push((rank, position));
    }
    let groups: Vec<_> = groups.into_values().filter(|group| group.len() >= LEAST_GROUPED).collect();
    let mut is_kept = vec![true; all.len()];
    for mut group in groups {
        group.sort_unstable();
        group[1..].iter().for_each(|&(_, position)| is_kept[position] = false);
        let first = &mut all[group[0].1];
        first.ranks = group.iter().map(|member| member.0).collect();
        first.finding.message += &format!("; likewise on {}", list_text("rank", &first.ranks[1..]));
    }
    let mut is_kept = is_kept.into_iter();
    all.retain(|_| is_kept.next() == Some(true));
}

/// Puts the numbers of their processes before the lines, which come once where many have the same.
pub(super) fn process_lines(lines: &[(u32, String)]) -> Vec<String> {
    let mut owners = HashMap::<_, Vec<u32>>::new();
    lines.iter().for_each(|(process, line)| owners.entry(line).or_default().push(*process));
    let mut all = Vec::new();
    for (process, line) in lines {
        match owners.get_mut(line) {
            Some(processes) if processes.len() >= LEAST_GROUPED => {
                processes.sort_unstable();
                processes.dedup();
                all.push(format!("{}: {line}", list_text("process", processes)));
                owners.remove(line);
            }
            Some(_) => all.push(format!("process {process}: {line}")),
            None => {}
        }
    }
    all
}
