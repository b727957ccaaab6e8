//! The analyses on generated histories, against a model that tracks every byte and every launch.

use gputap_format::element::Number;
use gputap_format::index::LastWrite;
use gputap_format::journal::{Launched, Name};
use gputap_ledger::{Access, Command, Entry, Memory, OpenLaunches, Role, Writes};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::collections::HashMap;
use std::ops::Range;

const BYTES: u64 = 24;

fn queue(serial: u32) -> Name {
    Name { serial, ..Name::DEFAULT_STREAM }
}

fn launch(number: u64, serial: u32, is_held: bool) -> Command {
    let launch = Launched {
        number,
        kernel: 0,
        queue: queue(serial),
        held_by: is_held.then(|| queue(9)),
        tag: Default::default(),
    };
    Command::Launch { launch, time_ns: 0 }
}

fn bytes() -> impl Strategy<Value = Range<u64>> {
    (0..=BYTES, 0..=BYTES).prop_map(|(one, other)| one.min(other)..one.max(other))
}

fn access() -> impl Strategy<Value = Access> {
    let role = prop::sample::select(&[Role::Read, Role::Written, Role::Written][..]);
    let number = prop::sample::select(&[None, Some(Number::F32), Some(Number::I32)][..]);
    (0..3u64, bytes(), role, number).prop_map(|(id, bytes, role, number)| Access {
        memory: Memory(id),
        bytes,
        role,
        number,
    })
}

/// Launches get their numbers later.
fn command() -> impl Strategy<Value = Command> {
    let rarely = || prop::bool::weighted(0.03);
    prop_oneof![
        40 => rarely().prop_map(|is_foreign| Command::Allocate { is_tracked: !is_foreign }),
        10 => Just(Command::Free),
        200 => rarely().prop_map(|is_held| launch(0, 1, is_held)),
        80 => rarely().prop_map(|is_held| Command::Transfer { function: "copy", is_held }),
        10 => (0..2u64).prop_map(|address| Command::Map { address }),
        40 => (0..2u64).prop_map(|address| Command::Unmap { address }),
        1 => Just(Command::Unseen),
    ]
}

#[derive(Clone)]
struct Byte {
    order: usize,
    writer: LastWrite,
    number: Option<Number>,
}

struct Allocation {
    bytes: Vec<Option<Byte>>,
    is_tracked: bool,
    mappings: [u32; 2],
}

#[derive(Default)]
struct Model {
    allocations: HashMap<Memory, Allocation>,
    writes: usize,
    has_unseen: bool,
}

impl Model {
    fn enter(&mut self, command: &Command, access: &Access) {
        if let Command::Allocate { is_tracked } = *command {
            // Only a launch that may write anything reaches the last byte.
            let fresh = Allocation { bytes: vec![None; BYTES as usize + 1], is_tracked, mappings: [0; 2] };
            self.allocations.insert(access.memory, fresh);
        }
        if let (Command::Launch { .. }, Memory::ANY) = (command, access.memory) {
            self.writes += 1;
            let unknown = Byte { order: self.writes, writer: LastWrite::Unknown, number: None };
            self.allocations.values_mut().for_each(|allocation| allocation.bytes.fill(Some(unknown.clone())));
        }
        let Some(allocation) = self.allocations.get_mut(&access.memory) else { return };
        let (writer, is_held) = match *command {
            Command::Launch { launch, .. } => (LastWrite::Launch(launch.number), launch.held_by.is_some()),
            Command::Transfer { function, is_held } => (LastWrite::Call(function.into()), is_held),
            Command::Free => return drop(self.allocations.remove(&access.memory)),
            Command::Map { address } => return allocation.mappings[address as usize] += 1,
            Command::Unmap { address } => {
                let count = &mut allocation.mappings[address as usize];
                return *count = count.saturating_sub(1);
            }
            _ => return,
        };
        self.writes += 1;
        for at in access.bytes.clone().filter(|_| access.role == Role::Written) {
            allocation.bytes[at as usize] =
                Some(Byte { order: self.writes, writer: writer.clone(), number: access.number });
            allocation.is_tracked &= !is_held;
        }
    }

    /// `None` where nothing can be known.
    fn written(&self, memory: Memory, bytes: &Range<u64>) -> Option<Vec<Byte>> {
        let allocation = self.allocations.get(&memory)?;
        let is_known = allocation.is_tracked && allocation.mappings == [0; 2] && !self.has_unseen;
        let within = allocation.bytes.iter().zip(0..).filter(|(_, at)| bytes.contains(at));
        is_known.then(|| within.filter_map(|(byte, _)| byte.clone()).collect())
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(12), cases: 200, ..ProptestConfig::default() })]

    #[test]
    fn the_last_write_and_its_type_are_those_of_the_bytes(
        history in prop::collection::vec((command(), prop::collection::vec(access(), 1..4), bytes()), 1..60),
    ) {
        let (mut writes, mut model) = (Writes::default(), Model::default());
        for ((mut command, mut accesses, asked), number) in history.into_iter().zip(1..) {
            if let Command::Launch { launch, .. } = &mut command {
                launch.number = number;
                // Now and then nobody has looked for a launch's memory.
                if asked.start == 3 {
                    accesses = vec![Access::ANYTHING];
                }
            }
            model.has_unseen |= matches!(command, Command::Unseen);
            accesses.iter().for_each(|access| model.enter(&command, access));
            writes.enter(&Entry { command, accesses: &accesses });
            for (memory, bytes) in (0..3).flat_map(|id| [(Memory(id), asked.clone()), (Memory(id), Access::WHOLE)]) {
                let written = model.written(memory, &bytes);
                let newest = |bytes: &Vec<Byte>| bytes.iter().max_by_key(|byte| byte.order).map(|byte| byte.writer.clone());
                let last = written.as_ref().map_or(LastWrite::Unknown, |bytes| newest(bytes).unwrap_or(LastWrite::Nothing));
                prop_assert_eq!(writes.last(memory, &bytes), last);
                prop_assert_eq!(writes.is_tracked(memory), written.is_some());
                let numbers: Vec<_> = written.into_iter().flatten().map(|byte| byte.number).collect();
                let agreed = numbers.first().copied().flatten().filter(|&first| numbers.iter().all(|&it| it == Some(first)));
                prop_assert_eq!(writes.number(memory, &bytes), agreed);
            }
        }
    }

    #[test]
    fn a_launch_is_open_until_a_later_wait_on_its_queue_covers_it(
        history in prop::collection::vec((0..2u32, prop::option::weighted(0.3, (1..40u64, 0..20u64, any::<bool>()))), 1..60),
        remembered in 1..50usize,
    ) {
        let (mut open, mut bounded, mut model) = (OpenLaunches::default(), OpenLaunches::remembering(remembered), Vec::new());
        for ((serial, wait), number) in history.into_iter().zip(1..) {
            let command = match wait {
                Some((first, more, from_start)) => {
                    let launches = if from_start { 1 } else { first }..=first + more;
                    model.retain(|(on, number)| *on != serial || !launches.contains(number));
                    Command::Wait { queue: queue(serial), launches }
                }
                None => {
                    model.push((serial, number));
                    launch(number, serial, false)
                }
            };
            let entry = Entry { command, accesses: &[] };
            open.enter(&entry);
            bounded.enter(&entry);
            let numbers = |open: &OpenLaunches| open.on(queue(serial)).map(|it| it.launch.number).collect::<Vec<_>>();
            let expected: Vec<_> = model.iter().filter(|launch| launch.0 == serial).map(|launch| launch.1).collect();
            prop_assert_eq!(&numbers(&open), &expected);
            // With little room it names the latest ones, and never counts too few.
            let named = numbers(&bounded);
            prop_assert!(expected.ends_with(&named) && named.len() <= remembered);
            prop_assert!(named.len() as u64 + bounded.forgotten(queue(serial)) >= expected.len() as u64);
        }
    }
}

#[test]
fn many_small_writes_are_forgotten_rather_than_mistaken() {
    let (mut writes, memory) = (Writes::default(), Memory(1));
    writes
        .enter(&Entry { command: Command::Allocate { is_tracked: true }, accesses: &[Access::written(memory, 0..0)] });
    for number in 1..5000 {
        writes.enter(&Entry {
            command: launch(number, 1, false),
            accesses: &[Access::written(memory, number..number + 1)],
        });
    }
    assert_eq!(writes.last(memory, &(1..2)), LastWrite::Unknown);
    assert_eq!(writes.last(memory, &(4990..4992)), LastWrite::Launch(4991));
}
