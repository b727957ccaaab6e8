//! Puts the troubles into findings: causes first, and those that only follow from them in one line.

use super::job::{Communicator, ELEMENTS, Example, Job, Party, REDUCTIONS, Side};
use super::judge::{Culprit, Fate, Hang, Trouble, What, is_stuck};
use crate::findings::Found;
use crate::ranges::list_text;
use crate::run::Run;
use crate::timing::duration_text;
use gputap_format::index::{Finding, FindingKind};
use gputap_format::journal::collective::Shape;
use gputap_format::text::counted;
use std::collections::{BTreeMap, BTreeSet, HashMap};

const MOST_FINDINGS: usize = 8;
/// How many groups of ranks a message has. The reasons have that many more.
const MOST_GROUPS: usize = 3;

/// How a communicator's ranks are named: as in the job, where each has a rank of its own there.
pub(super) struct Names<'a> {
    job: &'a Job,
    communicator: &'a Communicator,
    are_of_job: bool,
    /// Each has the same rank in both.
    is_world: bool,
}

impl<'a> Names<'a> {
    pub fn new(job: &'a Job, communicator: &'a Communicator) -> Self {
        let in_job = || communicator.members.iter().map(|(&rank, member)| (rank, job.parties[member.1].rank));
        let are_of_job = in_job().filter_map(|it| it.1).collect::<BTreeSet<_>>().len() == communicator.members.len();
        let is_world = !are_of_job || in_job().all(|(rank, in_job)| in_job == Some(rank));
        Self { job, communicator, are_of_job, is_world }
    }

    fn party(&self, rank: u32) -> (usize, &'a Party) {
        let position = self.communicator.members[&rank].1;
        (position, &self.job.parties[position])
    }

    fn numbers(&self, ranks: impl IntoIterator<Item = u32>) -> Vec<u32> {
        let number = |rank| self.party(rank).1.rank.filter(|_| self.are_of_job).unwrap_or(rank);
        ranks.into_iter().map(number).collect::<BTreeSet<_>>().into_iter().collect()
    }

    fn text(&self, ranks: impl IntoIterator<Item = u32>) -> String {
        list_text("rank", &self.numbers(ranks))
    }

    /// Their ranks in the job are not recorded either.
    pub fn missing_text(&self, ranks: &[u32]) -> String {
        format!("{}{}", if self.is_world { "" } else { "the communicator's " }, list_text("rank", ranks))
    }

    pub fn title(&self, identity: u64) -> String {
        let (size, recorded) = (self.communicator.size, self.communicator.members.keys().copied());
        let members = if self.is_world { String::new() } else { format!(", with the job's {}", self.text(recorded)) };
        format!("communicator {:08x} of {}{members}", identity >> 32, counted(size.into(), "rank"))
    }
}

/// `all-reduce of 1024 f32 (sum)`.
fn shape_text(shape: Shape) -> String {
    let element = ELEMENTS.get(usize::from(shape.element)).map_or("elements", |element| element.0);
    let reduction = REDUCTIONS.get(usize::from(shape.reduction)).unwrap_or(&"scaled sum");
    let mut text = format!("{} of {} {element}", shape.operation.name(), shape.count);
    text.extend(shape.operation.reduces().then(|| format!(" ({reduction})")));
    text.extend(shape.operation.has_root().then(|| format!(" with root {}", shape.root)));
    text
}

fn at(line: Option<&String>) -> String {
    line.map(|line| format!(" at {line}")).unwrap_or_default()
}

fn verb(ranks: usize, one: &'static str, several: &'static str) -> &'static str {
    if ranks == 1 { one } else { several }
}

struct Writer<'a> {
    job: &'a Job,
    is_partial: bool,
    /// By the position of a party: the call in which it is stuck itself.
    stuck_in: HashMap<usize, String>,
}

impl Job {
    pub fn findings(&self, run: &Run) -> Vec<Found> {
        let mut troubles = self.troubles();
        self.drop_outdated(run, &mut troubles);
        let mut writer = Writer { job: self, is_partial: run.is_partial, stuck_in: HashMap::new() };
        troubles.iter().for_each(|trouble| writer.note_stuck(trouble));
        troubles.sort_by_cached_key(|trouble| writer.remoteness(trouble));
        let causes = troubles.iter().take_while(|trouble| writer.remoteness(trouble) < 2).count();
        let (shown, rest) = troubles.split_at(if causes > 0 { causes } else { troubles.len() }.min(MOST_FINDINGS));
        let mut found: Vec<_> = shown.iter().map(|trouble| writer.finding(trouble)).collect();
        if let Some(last) = found.last_mut().filter(|_| !rest.is_empty()) {
            let ranks = rest.iter().flat_map(|it| Names::new(self, it.communicator).numbers(involved(it)));
            let ranks = list_text("rank", &Vec::from_iter(ranks.collect::<BTreeSet<_>>()));
            last.finding
                .reasons
                .push(format!("held up as well: {ranks}, in {}", counted(rest.len() as u64, "other call")));
        }
        found
    }
}

/// The ranks that it holds up.
fn involved(trouble: &Trouble) -> Vec<u32> {
    match &trouble.what {
        What::Disagreement(versions) => versions.iter().flat_map(|version| version.1.clone()).collect(),
        What::Hang(hang) => hang.sides.iter().map(|side| side.rank).collect(),
    }
}

impl Writer<'_> {
    fn note_stuck(&mut self, trouble: &Trouble) {
        for side in &trouble.lane.sides {
            let (member, party) = trouble.communicator.members[&side.rank];
            if is_stuck(side, &member) && side.state.open == Some(trouble.number) {
                let call = format!("{} of communicator {:08x}", self.call_name(trouble, side), trouble.identity >> 32);
                self.stuck_in.entry(party).or_insert(call);
            }
        }
    }

    /// 0 for a cause, 1 where only ranks without a record can explain it, 2 where those that it waits for are stuck too.
    fn remoteness(&self, trouble: &Trouble) -> u8 {
        let is_held_up = |culprit: &Culprit| {
            culprit.fate == Fate::Unknown && self.stuck_in.contains_key(&trouble.communicator.members[&culprit.rank].1)
        };
        match &trouble.what {
            What::Hang(hang) if hang.culprits.is_empty() => 1,
            What::Hang(hang) if hang.culprits.iter().all(is_held_up) => 2,
            _ => 0,
        }
    }

    fn example(&self, trouble: &Trouble, side: &Side) -> Option<&Example> {
        let own = side.open.filter(|_| side.state.open == Some(trouble.number));
        own.or(trouble.lane.example(trouble.number)).map(|example| &self.job.examples[example])
    }

    fn call_name(&self, trouble: &Trouble, side: &Side) -> String {
        let operation = self.example(trouble, side).map(|example| example.shape.operation).unwrap_or_default();
        match trouble.number {
            0 => "the set-up".into(),
            number => format!("{} {number}", operation.name()),
        }
    }

    fn finding(&self, trouble: &Trouble) -> Found {
        let names = Names::new(self.job, trouble.communicator);
        let mut finding = Finding { kind: FindingKind::Collective, ..Finding::default() };
        let culprits = match &trouble.what {
            What::Disagreement(versions) => {
                let version = |(example, ranks): &(&Example, Vec<u32>)| {
                    let calls = verb(ranks.len(), "calls", "call");
                    format!("{} {calls} {}", names.text(ranks.iter().copied()), shape_text(example.shape))
                };
                let call = if versions[0].0.shape.operation.has_peer() { "transfer" } else { "collective" };
                let start = format!("the ranks disagree on {call} {}: ", trouble.number);
                set_message(&mut finding, start, versions.iter().map(version).collect());
                for (example, _) in versions.iter().take(2 * MOST_GROUPS).filter(|version| version.0.line.is_some()) {
                    finding.reasons.push(format!(
                        "{} called it{}",
                        names.text([example.rank]),
                        at(example.line.as_ref())
                    ));
                }
                finding.reasons.push("a rank that has left out an earlier call looks the same".into());
                versions[1..].iter().flat_map(|version| version.1.clone()).collect()
            }
            What::Hang(hang) => {
                self.describe_hang(trouble, hang, &names, &mut finding);
                Vec::from_iter(hang.culprits.iter().map(|culprit| culprit.rank))
            }
        };
        finding.reasons.push(format!("in {}", names.title(trouble.identity)));
        let (blamed_ranks, ranks) = (names.numbers(culprits), names.numbers(involved(trouble)));
        Found {
            finding,
            count: 1,
            process: None,
            rank: blamed_ranks.first().copied(),
            thread: None,
            ranks,
            blamed_ranks,
        }
    }

    fn describe_hang(&self, trouble: &Trouble, hang: &Hang, names: &Names, finding: &mut Finding) {
        let (first, ranks) = (hang.sides[0], names.text(involved(trouble)));
        let action = if hang.are_waiting { verb(hang.sides.len(), "waits in", "wait in") } else { "called" };
        let mut groups = BTreeMap::<_, Vec<u32>>::new();
        for culprit in &hang.culprits {
            groups.entry([1, 2].map(|count| self.state(culprit, names, count))).or_default().push(culprit.rank);
        }
        let group = |([one, several], ranks): ([String; 2], Vec<u32>)| {
            format!("{} {}", names.text(ranks.iter().copied()), if ranks.len() == 1 { one } else { several })
        };
        let mut parts: Vec<_> = groups.into_iter().map(group).collect();
        if self.is_partial && !hang.missing.is_empty() {
            parts.push("`gputap findings` on the whole run tells for whom".into());
        } else if !hang.missing.is_empty() {
            let has = verb(hang.missing.len(), "has", "have");
            parts.push(format!("{} {has} no record of it in this run", names.missing_text(&hang.missing)));
        }
        set_message(finding, format!("{ranks} {action} {}; ", self.call_name(trouble, first)), parts);
        finding.proven = hang.culprits.is_empty().then_some(false);

        if let Some(example) = self.example(trouble, first) {
            let launch = first.state.launch.filter(|_| hang.are_waiting && example.rank == first.rank);
            let launch = launch.map(|launch| format!(", as launch {launch}")).unwrap_or_default();
            let (caller, shape) = (names.text([example.rank]), shape_text(example.shape));
            finding.reasons.push(format!("{caller} called {shape}{}{launch}", at(example.line.as_ref())));
        }
        let (member, party) = (trouble.communicator.members[&first.rank].0, names.party(first.rank).1);
        if member.has_lost_peer {
            finding.reasons.push(format!("NCCL has told {} that a peer is gone", names.text([first.rank])));
        } else if hang.are_waiting {
            let is_closed = member.is_aborted || member.is_destroyed;
            let end_ns = if is_closed { first.state.time_ns } else { party.last_ns.max(first.state.time_ns) };
            let time = duration_text(end_ns.saturating_sub(first.state.since_ns) as f64);
            finding.reasons.push(format!("{} has waited for at least {time}", names.text([first.rank])));
        }
    }

    /// It follows the names of so many ranks.
    fn state(&self, culprit: &Culprit, names: &Names, ranks: usize) -> String {
        let (position, party) = names.party(culprit.rank);
        let (is, was) = (verb(ranks, "is", "are"), verb(ranks, "was", "were"));
        let last_line = party.line.as_ref().or(party.last_line.as_ref());
        let after = last_line.map(|line| format!(" after {line}")).unwrap_or_default();
        let fate = match (culprit.fate, self.stuck_in.get(&position), &party.line) {
            (Fate::Died, ..) => format!(", and died or {was} stopped{after}"),
            (Fate::Exited, ..) => format!(", and exited{after}"),
            (Fate::Destroyed, ..) => ", and destroyed the communicator".into(),
            (Fate::Aborted, ..) => ", and aborted the communicator".into(),
            (Fate::Unknown, Some(call), _) => format!(", and {} in {call}", verb(ranks, "waits", "wait")),
            (Fate::Unknown, None, Some(line)) => format!(", and {is} at {line}"),
            (Fate::Unknown, None, None) => {
                last_line.map(|line| format!(", and {was} last at {line}")).unwrap_or_default()
            }
        };
        format!("{}{fate}", if culprit.has_called { "called it" } else { "never reached it" })
    }
}

/// The parts that do not fit go among the reasons.
fn set_message(finding: &mut Finding, start: String, mut parts: Vec<String>) {
    let mut rest = parts.split_off(parts.len().min(MOST_GROUPS));
    let unlisted = rest.split_off(rest.len().min(MOST_GROUPS)).len() as u64;
    finding.message = start + &parts.join("; ");
    finding.reasons.extend(rest);
    finding.reasons.extend((unlisted > 0).then(|| format!("and {} of ranks", counted(unlisted, "more group"))));
}
