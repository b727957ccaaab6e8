//! The clocks and the shadow on generated programs, against the transitive closure of their edges.

use gputap_ledger::Memory;
use gputap_ledger::order::{
    Clocks, Deed, Discipline, Extent, Overlap, Point, Queue, Relation, Shadow, Step, Use, Work,
};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use std::collections::BTreeSet;
use std::ops::Range;

const QUEUES: [(u64, Discipline); 9] = [
    (1, Discipline::InOrder),
    (1, Discipline::InOrder),
    (1, Discipline::OutOfOrder),
    (1, Discipline::OutOfOrder),
    (1, Discipline::Blocking),
    (1, Discipline::Blocking),
    (1, Discipline::Legacy),
    (2, Discipline::Blocking),
    (2, Discipline::Legacy),
];

#[derive(Clone, Debug)]
enum Call {
    Enqueue { queue: usize, waits: Vec<Index>, step: Step, bytes: Range<u64>, writes: bool },
    Wait(Index),
    WaitForContext(u64),
}

fn calls(has_gates: bool) -> impl Strategy<Value = Vec<Call>> {
    let rarely = || prop::bool::weighted(0.15);
    let step = (rarely(), rarely(), prop::bool::weighted(0.05)).prop_map(move |(follows_all, blocks_all, gate)| Step {
        follows_all,
        blocks_all,
        is_gate: gate && has_gates,
    });
    let enqueue =
        (0..QUEUES.len(), prop::collection::vec(any::<Index>(), 0..3), step, 0..12u64, 1..5u64, any::<bool>())
            .prop_map(|(queue, waits, step, at, length, writes)| Call::Enqueue {
                queue,
                waits,
                step,
                bytes: at..at + length,
                writes,
            });
    let call = prop_oneof![20 => enqueue, 2 => any::<Index>().prop_map(Call::Wait), 1 => (1..3u64).prop_map(Call::WaitForContext)];
    prop::collection::vec(call, 1..32)
}

struct Command {
    queue: Queue,
    step: Step,
    bytes: Range<u64>,
    writes: bool,
    point: Point,
    /// All commands that come before it.
    past: BTreeSet<usize>,
}

/// The edges that the two APIs' specifications give a new command, apart from its wait list.
fn follows(earlier: &Command, queue: Queue, step: Step) -> bool {
    use Discipline::*;
    let is_legacy_pair =
        matches!((earlier.queue.discipline, queue.discipline), (Legacy, Blocking) | (Blocking, Legacy));
    match earlier.queue == queue {
        true => queue.discipline != OutOfOrder || step.follows_all || earlier.step.blocks_all,
        false => is_legacy_pair && earlier.queue.context == queue.context,
    }
}

/// Runs a program. `check` gets the commands, of which the last is new, how each stands to it, and its rivals.
fn run(calls: Vec<Call>, mut check: impl FnMut(&[Command], &[Relation], &[usize])) {
    let (mut clocks, mut shadow) = (Clocks::default(), Shadow::default());
    let (mut commands, mut done) = (Vec::<Command>::new(), BTreeSet::new());
    for call in calls {
        let closure = |direct: Vec<usize>| -> BTreeSet<_> {
            direct.into_iter().flat_map(|at| commands[at].past.iter().copied().chain([at])).collect()
        };
        let all = 0..commands.len();
        match call {
            Call::Wait(_) if commands.is_empty() => {}
            Call::Wait(index) => {
                done.extend(closure(vec![index.index(commands.len())]));
                clocks.complete(&index.get(&commands).point);
            }
            Call::WaitForContext(context) => {
                done.extend(closure(all.filter(|&at| commands[at].queue.context == context).collect()));
                let point = clocks.whole_context(context);
                clocks.complete(&point);
            }
            Call::Enqueue { queue: id, waits, step, bytes, writes } => {
                let queue = Queue { id: id as u64, context: QUEUES[id].0, discipline: QUEUES[id].1 };
                let waits: Vec<_> = waits.iter().filter(|_| !all.is_empty()).map(|it| it.index(all.end)).collect();
                let direct =
                    all.filter(|at| waits.contains(at) || done.contains(at) || follows(&commands[*at], queue, step));
                let past = closure(direct.collect());

                let moment = clocks.enqueue(queue, &Vec::from_iter(waits.iter().map(|&at| commands[at].point)), step);
                let relations: Vec<_> =
                    commands.iter().map(|earlier| clocks.relation(&earlier.point, &moment)).collect();
                let (deed, tag) = (if writes { Deed::Writes } else { Deed::Reads }, commands.len());
                let new = Use { memory: Memory(0), bytes: bytes.clone(), extent: Extent::Whole, deed, site: 0, tag };
                let rivals: Vec<_> = shadow.touch(&clocks, &moment, new).into_iter().map(|rival| rival.tag).collect();
                commands.push(Command { queue, step, bytes, writes, point: clocks.keep(moment), past });
                check(&commands, &relations, &rivals);
            }
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(16), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_clocks_are_the_closure_of_the_edges(calls in calls(false)) {
        run(calls, |commands, relations, _| {
            let past = &commands.last().unwrap().past;
            let expected = (0..relations.len()).map(|at| if past.contains(&at) { Relation::Ordered } else { Relation::Unordered });
            assert_eq!(relations, Vec::from_iter(expected));
        });
    }

    #[test]
    fn a_command_has_rivals_exactly_if_it_races(calls in calls(false)) {
        run(calls, |commands, _, rivals| {
            let (new, earlier) = commands.split_last().unwrap();
            let races = |at: &usize| {
                let old = &earlier[*at];
                !new.past.contains(at) && (old.writes || new.writes) && old.bytes.start < new.bytes.end && new.bytes.start < old.bytes.end
            };
            assert!(rivals.iter().all(races));
            assert_eq!(rivals.is_empty(), !(0..earlier.len()).any(|at| races(&at)));
        });
    }

    #[test]
    fn a_gate_that_may_be_shut_makes_no_race(calls in calls(true)) {
        run(calls, |commands, relations, _| {
            let new = commands.last().unwrap();
            for (at, &relation) in relations.iter().enumerate() {
                assert_eq!(relation == Relation::Ordered, new.past.contains(&at));
                // What was enqueued before a gate may be what opens it.
                let may_open = new.step.is_gate || new.past.iter().any(|&gate| commands[gate].step.is_gate && at < gate);
                assert!(!(may_open && relation == Relation::Unordered));
            }
        });
    }
}

fn stream(id: u64) -> Queue {
    Queue { id, context: 1, discipline: Discipline::InOrder }
}

#[test]
fn commands_after_a_passed_gate_are_judged_again() {
    let mut clocks = Clocks::default();
    let gate = clocks.enqueue(stream(1), &[], Step { is_gate: true, ..Step::default() });
    let gate = clocks.keep(gate);
    let opener = clocks.enqueue(stream(2), &[], Step::default());
    assert_eq!(clocks.relation(&gate, &opener), Relation::Undecided);
    clocks.complete(&gate);
    let one = clocks.enqueue(stream(1), &[], Step::default());
    assert_eq!(clocks.relation(&opener.point, &one), Relation::Undecided);
    let other = clocks.enqueue(stream(2), &[], Step::default());
    assert_eq!(clocks.relation(&one.point, &other), Relation::Unordered);
}

/// One long line of commands that write the same bytes, so that any rival which is called unordered is a false one.
fn hand_on(commands: u64, memories: u64, queue_of: impl Fn(u64) -> Queue) {
    let (mut clocks, mut shadow, mut latest) = (Clocks::default(), Shadow::default(), None);
    for serial in 0..commands {
        let moment = clocks.enqueue(queue_of(serial), Option::as_slice(&latest), Step::default());
        let (memory, deed) = (Memory(serial % memories), Deed::Writes);
        let rivals =
            shadow.touch(&clocks, &moment, Use { memory, bytes: 0..8, extent: Extent::Whole, deed, site: 0, tag: () });
        assert!(rivals.iter().all(|rival| rival.relation == Relation::Undecided));
        latest = Some(clocks.keep(moment));
    }
    assert!(clocks.size() < 1_500_000 && shadow.size() <= 1 << 16, "{} marks, {} uses", clocks.size(), shadow.size());
}

#[test]
fn ten_thousand_streams_stay_bounded() {
    hand_on(12_000, 100, |serial| stream(serial % 10_000));
}

#[test]
fn a_million_events_stay_bounded() {
    hand_on(1_000_000, 100_000, |serial| Queue { id: serial % 2, context: 1, discipline: Discipline::OutOfOrder });
}

#[test]
fn a_launch_takes_all_of_a_buffer_only_where_its_sizes_say_so() {
    let is_whole = |threads, integers| Work { threads, has_offset: false, integers }.extent(1000) == Extent::Whole;
    assert!(is_whole(1000, &[]) && is_whole(1024, &[1000]) && is_whole(128, &[1000]) && is_whole(1000, &[3]));
    // A half, a slice by offset and count, the first of several, and a reduction's many threads.
    assert!(
        !is_whole(500, &[]) && !is_whole(1024, &[500, 500]) && !is_whole(128, &[1000, 0]) && !is_whole(1 << 20, &[])
    );
}

#[test]
fn a_grid_for_the_whole_buffer_may_work_on_a_slice() {
    let may_be_slice =
        |elements, integers| Work { threads: elements, has_offset: false, integers }.may_take_slice(elements);
    // A quarter by its count, by offset and count, and by its ends; then the first and last of three unequal ones.
    for integers in [&[250][..], &[0, 250], &[750, 250], &[500, 750], &[750, 1000], &[0, 334], &[668, 332]] {
        assert!(may_be_slice(1000, integers), "{integers:?}");
    }
    // The whole count, a few rounds, a number that divides nothing, and a matrix.
    for integers in [&[][..], &[1000], &[1000, 1], &[3], &[20], &[700], &[250, 4]] {
        assert!(!may_be_slice(1000, integers), "{integers:?}");
    }
}

#[test]
fn a_part_meets_only_what_holds_all_of_it() {
    let part = Extent::Part { work: 7 };
    assert_eq!(Overlap::of((&(0..100), Extent::Whole), (&(50..100), part)), Overlap::Sure);
    assert_eq!(Overlap::of((&(0..60), Extent::Whole), (&(50..100), part)), Overlap::Unknown);
    assert_eq!(Overlap::of((&(0..100), part), (&(0..100), part)), Overlap::Likely);
    assert_eq!(Overlap::of((&(0..100), part), (&(0..100), Extent::Part { work: 8 })), Overlap::Unknown);
}
