//! The chains on generated histories, against a model that knows whose NaNs each buffer holds.

use gputap_format::chains::{Bad, Birth, Fate, Held, Link};
use gputap_format::element::Number;
use gputap_format::index::{Phase, Role};
use gputap_ledger::{Access, Blame, Chains, InOrder, Judged, Memory, News, Purpose, Reading, Sight, Tally, Witness};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::collections::BTreeMap;

const BUFFERS: u64 = 4;

struct Numbered(u64);

impl Witness<()> for Numbered {
    fn link(&self, _: usize, kind: Bad) -> Link {
        Link { kind, launch: self.0, kernel: format!("kernel{}", self.0), ..Link::default() }
    }

    fn held(&self, _: usize, count: u64) -> Held {
        Held { count, ..Held::default() }
    }

    fn examine(&mut self, _: usize, _: &mut Birth) {}

    fn is_own_work(&mut self, _: usize, _: &[usize]) -> bool {
        false
    }

    fn blame(&self, _: usize) -> Blame {
        Blame::Open
    }

    fn is_ignored(&self, _: &Birth) -> bool {
        false
    }
}

/// They lie side by side, as in a pool.
fn buffer(number: u64) -> Access {
    Access { number: Some(Number::F16), ..Access::at(256 * number, 256) }
}

fn input(number: u64) -> Reading {
    Reading::new(buffer(number), Role::Read)
}

fn output(number: u64, kind: Bad, count: u64) -> Reading {
    let mut reading = Reading { sight: Sight::After, ..Reading::new(buffer(number), Role::Written) };
    reading.tallies[kind as usize] = Tally { before: 0, after: count, fresh: count, first: 8 };
    reading
}

fn plain(site: u64, readings: &[Reading]) -> Judged<'_> {
    Judged { site, step: 0, phase: None, purpose: Purpose::Computing, readings, hidden: &[] }
}

#[derive(Clone, Debug)]
enum Command {
    /// It passes NaNs on unless it `absorbs` them, and with `spoils` it has one in any case.
    Launch {
        from: u64,
        to: u64,
        spoils: bool,
        absorbs: bool,
    },
    Copy {
        from: u64,
        to: u64,
    },
    Erase(u64),
    ReadBack(u64),
}

fn command() -> impl Strategy<Value = Command> {
    let two = || (0..BUFFERS, 1..BUFFERS).prop_map(|(from, ahead)| (from, (from + ahead) % BUFFERS));
    let rarely = || prop::bool::weighted(0.2);
    prop_oneof![
        6 => (two(), rarely(), rarely()).prop_map(|((from, to), spoils, absorbs)| Command::Launch { from, to, spoils, absorbs }),
        2 => two().prop_map(|(from, to)| Command::Copy { from, to }),
        1 => (0..BUFFERS).prop_map(Command::Erase),
        1 => (0..BUFFERS).prop_map(Command::ReadBack),
    ]
}

#[derive(Default)]
struct Story {
    launches: Vec<u64>,
    was_read_back: bool,
    last_touch: usize,
}

fn config() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(14), failure_persistence: None, ..ProptestConfig::with_cases(512) }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn each_birth_has_its_links_its_fate_and_its_rank(commands in prop::collection::vec(command(), 1..40)) {
        let (mut chains, mut launches) = (Chains::default(), 0);
        // By the launch of their birth.
        let mut stories = BTreeMap::<u64, Story>::new();
        let (mut owners, mut at_last_launch) = ([None; BUFFERS as usize], [None; BUFFERS as usize]);
        for (time, command) in commands.into_iter().enumerate() {
            let touched = match command {
                Command::Launch { from, to, spoils, absorbs } => {
                    launches += 1;
                    let inherited = owners[from as usize];
                    owners[to as usize] = inherited.filter(|_| spoils || !absorbs).or(spoils.then_some(launches));
                    let readings = [input(from), output(to, Bad::Nan, 3 * u64::from(owners[to as usize].is_some()))];
                    chains.launch(&plain(launches, &readings), &mut Numbered(launches));
                    at_last_launch = owners;
                    owners[to as usize].inspect(|&birth| stories.entry(birth).or_default().launches.push(launches))
                }
                Command::Copy { from, to } => {
                    chains.copy(&buffer(from), &buffer(to), true, "copy");
                    owners[to as usize] = owners[from as usize];
                    owners[to as usize]
                }
                Command::Erase(number) => {
                    chains.erase(&buffer(number));
                    owners[number as usize] = None;
                    None
                }
                Command::ReadBack(number) => {
                    chains.read_back(&buffer(number), "read", None);
                    owners[number as usize].inspect(|birth| stories.get_mut(birth).unwrap().was_read_back = true)
                }
            };
            touched.inspect(|birth| stories.get_mut(birth).unwrap().last_touch = time);
        }
        let has_lasted = |birth: &u64| stories[birth].was_read_back || at_last_launch.contains(&Some(*birth));
        let (mut lasting, absorbed): (Vec<_>, Vec<_>) = stories.keys().copied().partition(has_lasted);
        lasting.sort_by_key(|birth| std::cmp::Reverse(stories[birth].last_touch));
        let with = |births: Vec<u64>, fate| births.into_iter().map(move |birth| (birth, fate));
        let expected: Vec<_> = with(lasting, Fate::Lasted).chain(with(absorbed, Fate::Absorbed)).collect();
        let listed = chains.summary().chains;
        prop_assert_eq!(listed.iter().map(|chain| (chain.birth.link.launch, chain.fate)).collect::<Vec<_>>(), expected);
        if let Some(main) = listed.first() {
            let later: Vec<_> = main.spread.iter().map(|link| link.launch).collect();
            prop_assert_eq!(&later[..], &stories[&main.birth.link.launch].launches[1..]);
        }
    }

    #[test]
    fn a_result_waits_for_just_the_earlier_commands_that_share_memory_with_it(
        uses in prop::collection::vec((0..BUFFERS, any::<bool>()), 12),
        arrivals in Just(Vec::from_iter(0..12usize)).prop_shuffle(),
    ) {
        let (mut order, mut has_arrived, mut is_out) = (InOrder::default(), [false; 12], [false; 12]);
        let role = |writes| if writes { gputap_ledger::Role::Written } else { gputap_ledger::Role::Read };
        let access = |&(number, writes): &(u64, bool)| Access { role: role(writes), ..buffer(number) };
        let tickets: Vec<_> = uses.iter().map(|used| order.push(vec![access(used)])).collect();
        let is_blocked = |at: usize, is_out: &[bool]| {
            (0..at).any(|other| !is_out[other] && uses[other].0 == uses[at].0 && (uses[other].1 || uses[at].1))
        };
        for arrival in arrivals {
            order.arrive(tickets[arrival], arrival, true);
            has_arrived[arrival] = true;
            for at in order.take_ready() {
                prop_assert!(!is_out[at] && !is_blocked(at, &is_out));
                is_out[at] = true;
            }
            prop_assert!((0..12).all(|at| is_out[at] || !has_arrived[at] || is_blocked(at, &is_out)));
        }
        prop_assert!(order.is_empty());
    }
}

/// In each step a gradient overflows or not, and then a NaN is made of it. Returns the fates of the NaNs.
fn fates_under_a_scaler(overflows: &[bool], phase: Phase) -> Vec<(u64, Fate)> {
    let mut chains = Chains::default();
    chains.reported = [true, false, false];
    for (step, &overflows) in (0..).zip(overflows) {
        let count = u64::from(overflows);
        let searched = Reading { role: Role::Both, ..output(1, Bad::Nan, count) };
        let launches = [
            (Some(phase), Purpose::Computing, vec![output(0, Bad::Inf, count)]),
            (Some(Phase::Backward), Purpose::Computing, vec![input(0), output(1, Bad::Nan, count)]),
            (None, Purpose::Unscaling, vec![searched]),
            (None, Purpose::Rescaling, Vec::new()),
        ];
        for (site, (phase, purpose, readings)) in (0..).zip(launches) {
            chains.launch(
                &Judged { site, step, phase, purpose, readings: &readings, hidden: &[] },
                &mut Numbered(4 * step + site),
            );
        }
    }
    chains.summary().fates.into_iter().map(|(_, launch, fate)| (launch / 4, fate)).collect()
}

#[test]
fn a_scaler_handles_what_it_skips_once_it_has_applied_a_later_step() {
    assert_eq!(fates_under_a_scaler(&[true, true, false], Phase::Backward), [(0, Fate::Handled)]);
    assert_eq!(fates_under_a_scaler(&[true, true], Phase::Backward), [(0, Fate::Lasted)]);
    assert_eq!(fates_under_a_scaler(&[true, false, true], Phase::Backward), [(0, Fate::Handled), (2, Fate::Lasted)]);
    // The loss was not finite.
    assert_eq!(fates_under_a_scaler(&[true, false], Phase::Forward), [(0, Fate::Absorbed)]);
}

#[test]
fn births_without_end_make_a_bounded_summary_that_has_the_last() {
    const LAUNCHES: u64 = 30_000;
    let (mut chains, mut findings) = (Chains::default(), 0);
    for launch in 1..=LAUNCHES {
        let mut reading = output(0, Bad::Nan, 1);
        reading.access.memory = Memory(launch);
        chains.launch(&plain(launch, &[reading]), &mut Numbered(launch));
        findings += chains.take_news().iter().filter(|news| matches!(news, News::Born { is_first: true, .. })).count();
    }
    let summary = chains.summary();
    assert_eq!(summary.chains[0].birth.link.launch, LAUNCHES);
    assert_eq!(summary.chains.len() as u64 + summary.omitted, LAUNCHES);
    assert!(summary.chains.len() <= 32 && findings <= 1025 && summary.fates.len() == findings);
}

#[test]
fn a_chain_goes_on_through_an_operators_working_memory() {
    let mut chains = Chains::default();
    chains.launch(&plain(1, &[output(0, Bad::Nan, 2)]), &mut Numbered(1));
    chains.launch(&Judged { hidden: &[buffer(0)], ..plain(2, &[output(1, Bad::Nan, 2)]) }, &mut Numbered(2));
    let listed = chains.summary().chains;
    assert_eq!((listed.len(), listed[0].birth.link.launch, listed[0].spread[0].launch), (1, 1, 2));
}

#[test]
fn a_fill_with_nans_counts_only_once_a_launch_makes_something_of_them() {
    let mut chains = Chains::default();
    chains.launch(&Judged { purpose: Purpose::Filling, ..plain(1, &[output(0, Bad::Nan, 64)]) }, &mut Numbered(1));
    let mut half_written =
        Reading { sight: Sight::Compared, has_usual_nans: true, ..Reading::new(buffer(0), Role::Both) };
    half_written.tallies[Bad::Nan as usize] = Tally { before: 32, after: 32, ..Tally::default() };
    chains.launch(&plain(2, &[half_written]), &mut Numbered(2));
    chains.launch(&plain(3, &[input(0), output(1, Bad::Nan, 0)]), &mut Numbered(3));
    assert!(chains.summary().chains.is_empty());
    chains.launch(&plain(4, &[input(0), output(1, Bad::Nan, 1)]), &mut Numbered(4));
    assert_eq!(chains.summary().chains[0].birth.link.launch, 1);
}

/// A launch with an input and an undeclared buffer, which held an infinity at byte 8 and now holds NaNs instead.
fn cause_of_nans_over_an_infinity(count: u64, first: u64) -> Option<u64> {
    let mut chains = Chains::default();
    chains.reported = [true, false, false];
    chains.launch(&plain(1, &[output(0, Bad::Inf, 1)]), &mut Numbered(1));
    let mut undeclared = Reading { sight: Sight::Compared, ..Reading::new(buffer(0), Role::Unknown) };
    undeclared.tallies[Bad::Nan as usize] = Tally { before: 0, after: count, fresh: count, first };
    chains.launch(&plain(2, &[input(1), undeclared]), &mut Numbered(2));
    chains.summary().chains[0].cause.as_ref().map(|cause| cause.link.launch)
}

#[test]
fn an_infinity_is_no_cause_where_a_number_has_taken_its_place() {
    assert_eq!(cause_of_nans_over_an_infinity(1, 8), Some(1));
    assert_eq!(cause_of_nans_over_an_infinity(16, 0), Some(1));
    assert_eq!(cause_of_nans_over_an_infinity(1, 0), None);
    assert_eq!(cause_of_nans_over_an_infinity(16, 10), None);
}

fn fates(chains: &Chains<()>) -> Vec<(u64, Fate)> {
    chains.summary().chains.iter().map(|chain| (chain.birth.link.launch, chain.fate)).collect()
}

#[test]
fn nothing_is_claimed_of_nans_that_a_partial_read_may_have_met() {
    let mut chains = Chains::default();
    chains.launch(&plain(1, &[output(0, Bad::Nan, 2)]), &mut Numbered(1));
    chains.read_back(&Access { number: Some(Number::F16), ..Access::at(128, 128) }, "read", None);
    chains.launch(&plain(2, &[output(0, Bad::Nan, 0)]), &mut Numbered(2));
    assert_eq!(fates(&chains), [(1, Fate::Unknown)]);
}

#[test]
fn nans_that_stay_beside_a_later_birth_have_not_died_out() {
    let mut chains = Chains::default();
    chains.launch(&plain(1, &[output(0, Bad::Nan, 1)]), &mut Numbered(1));
    let mut one_more = Reading { sight: Sight::Compared, ..Reading::new(buffer(0), Role::Written) };
    one_more.tallies[Bad::Nan as usize] = Tally { before: 1, after: 2, fresh: 1, first: 20 };
    chains.launch(&plain(2, &[one_more]), &mut Numbered(2));
    assert_eq!(fates(&chains), [(2, Fate::Lasted), (1, Fate::Unknown)]);
}

#[test]
fn a_launch_that_may_have_made_the_same_nans_anew_is_named_beside_the_birth() {
    let mut chains = Chains::default();
    chains.launch(&plain(1, &[output(0, Bad::Nan, 1)]), &mut Numbered(1));
    let mut same = Reading { sight: Sight::Compared, has_usual_nans: true, ..Reading::new(buffer(0), Role::Unknown) };
    same.tallies[Bad::Nan as usize] = Tally { before: 1, after: 1, fresh: 0, first: 8 };
    chains.launch(&plain(2, &[input(1), same]), &mut Numbered(2));
    let doubt = chains.summary().chains[0].doubt_line().unwrap();
    assert!(doubt.starts_with("launch 2 "), "{doubt}");
}

#[test]
fn an_overflow_is_blamed_before_the_mask_that_it_was_added_to() {
    let mut chains = Chains::default();
    chains.reported = [true, false, false];
    let mask = [output(0, Bad::Inf, 60)];
    chains.launch(&Judged { purpose: Purpose::Masking, ..plain(1, &mask) }, &mut Numbered(1));
    chains.launch(&plain(2, &[output(1, Bad::Inf, 1)]), &mut Numbered(2));
    chains.launch(&plain(3, &[input(0), input(1), output(2, Bad::Inf, 61)]), &mut Numbered(3));
    chains.launch(&plain(4, &[input(2), output(3, Bad::Nan, 16)]), &mut Numbered(4));
    assert_eq!(chains.summary().chains[0].cause.as_ref().map(|cause| cause.link.launch), Some(2));
}
