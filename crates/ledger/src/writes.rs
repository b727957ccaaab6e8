//! Which command was last to write some bytes, and as what type.

use crate::{Access, Command, Entry, Memory, Past, Role};
use foldhash::HashMap;
use gputap_format::element::Number;
use gputap_format::index::LastWrite;
use std::ops::Range;

/// How many stretches of one memory are told apart. Past that, all but the newest write are forgotten.
const MOST_STRETCHES: usize = 1024;

#[derive(Default)]
pub struct Writes {
    memories: HashMap<Memory, History>,
    /// Counts the writes, so that the newer of two can be told.
    count: u64,
    has_unseen: bool,
    /// How many launches may have written anything.
    blind_launches: u64,
}

#[derive(Default)]
struct History {
    /// In order. They do not overlap, and nothing has written what lies between them.
    stretches: Vec<Stretch>,
    /// The count of blind launches that it has taken in. If there have been more, nothing is known.
    blind_launches: u64,
    newest: Option<Writer>,
    is_tracked: bool,
    /// The addresses at which it is mapped for writing.
    mappings: Vec<u64>,
}

#[derive(Clone, Copy)]
struct Stretch {
    start: u64,
    end: u64,
    order: u64,
    writer: Writer,
    number: Option<Number>,
    /// Our kernel has been sent to read the bytes as this type since.
    scanned_as: Option<Number>,
}

#[derive(Clone, Copy)]
enum Writer {
    Launch(u64),
    Function(&'static str),
    Forgotten,
}

impl Writes {
    pub fn enter(&mut self, entry: &Entry) {
        self.has_unseen |= matches!(entry.command, Command::Unseen);
        for access in entry.accesses {
            match entry.command {
                Command::Allocate { is_tracked } => {
                    self.memories.insert(
                        access.memory,
                        History { is_tracked, blind_launches: self.blind_launches, ..History::default() },
                    );
                }
                Command::Free => _ = self.memories.remove(&access.memory),
                Command::Launch { .. } if access.memory == Memory::ANY => self.blind_launches += 1,
                Command::Launch { launch, .. } => {
                    self.write(access, Writer::Launch(launch.number), launch.held_by.is_some())
                }
                Command::Transfer { function, is_held } => self.write(access, Writer::Function(function), is_held),
                Command::Map { address } => self.change(access, |history| history.mappings.push(address)),
                Command::Unmap { address } => self.change(access, |history| history.unmap(address)),
                Command::Wait { .. } | Command::Unseen => {}
            }
        }
    }

    fn change(&mut self, access: &Access, change: impl FnOnce(&mut History)) {
        self.memories.get_mut(&access.memory).map(change);
    }

    /// A command that a user event holds back may run after later ones, so from then on the order is not known.
    fn write(&mut self, access: &Access, writer: Writer, is_held: bool) {
        if access.role == Role::Written && !access.bytes.is_empty() {
            self.count += 1;
            let (Range { start, end }, blind_launches) = (access.bytes.clone(), self.blind_launches);
            let stretch = Stretch { start, end, order: self.count, writer, number: access.number, scanned_as: None };
            self.change(access, |history| {
                history.is_tracked &= !is_held;
                if std::mem::replace(&mut history.blind_launches, blind_launches) != blind_launches {
                    history.forget();
                }
                history.lay(stretch);
            });
        }
    }

    fn tracked(&self, memory: Memory) -> Option<&History> {
        let history = self.memories.get(&memory)?;
        (history.is_tracked && history.mappings.is_empty() && !self.has_unseen).then_some(history)
    }

    /// Whether the memory changes only by the entries, and in their order.
    pub fn is_tracked(&self, memory: Memory) -> bool {
        self.tracked(memory).is_some()
    }

    /// The latest command that may have changed any of these bytes.
    pub fn last(&self, memory: Memory, bytes: &Range<u64>) -> LastWrite {
        let Some(history) = self.tracked(memory) else { return LastWrite::Unknown };
        if history.blind_launches != self.blind_launches && !bytes.is_empty() {
            return LastWrite::Unknown;
        }
        let newest = match *bytes == Access::WHOLE {
            true => history.newest,
            false => history.within(bytes).max_by_key(|stretch| stretch.order).map(|stretch| stretch.writer),
        };
        match newest {
            None => LastWrite::Nothing,
            Some(Writer::Launch(number)) => LastWrite::Launch(number),
            Some(Writer::Function(function)) => LastWrite::Call(function.into()),
            Some(Writer::Forgotten) => LastWrite::Unknown,
        }
    }

    /// The type that the bytes were last written as, where all that were written agree on one.
    pub fn number(&self, memory: Memory, bytes: &Range<u64>) -> Option<Number> {
        let history = self.tracked(memory).filter(|history| history.blind_launches == self.blind_launches)?;
        let mut numbers = history.within(bytes).map(|stretch| stretch.number);
        let first = numbers.next()?;
        first.filter(|_| numbers.all(|number| number == first))
    }

    /// Where bad values in these bytes would come from, if no launch was seen to write them.
    pub fn past(&self, access: &Access) -> Past {
        let is_other = |(old, new): (Number, Number)| old != new && old.size() > 1 && new.size() > 1;
        match self.last(access.memory, &access.bytes) {
            LastWrite::Nothing => Past::New,
            LastWrite::Call(_) => Past::Host,
            _ if self.number(access.memory, &access.bytes).zip(access.number).is_some_and(is_other) => Past::New,
            _ => Past::Unseen,
        }
    }

    /// Notes that the chains will learn what these bytes hold now. Only whole stretches count.
    pub fn note_scan(&mut self, access: &Access) {
        let Range { start, end } = access.bytes;
        self.change(access, |history| {
            let met = history.overlapping(start, end);
            for stretch in history.stretches[met].iter_mut().filter(|it| start <= it.start && it.end <= end) {
                stretch.scanned_as = access.number;
            }
        });
    }

    /// Whether all these bytes have been scanned as this type since they were last written.
    pub fn is_scanned(&self, access: &Access) -> bool {
        let Some(history) = self.tracked(access.memory).filter(|it| it.blind_launches == self.blind_launches) else {
            return false;
        };
        let follows = |end: u64, stretch: &Stretch| {
            (stretch.start <= end && stretch.scanned_as == access.number).then_some(stretch.end)
        };
        access.number.is_some()
            && history.within(&access.bytes).try_fold(access.bytes.start, follows) >= Some(access.bytes.end)
    }
}

impl History {
    /// The positions of the stretches that have any of these bytes.
    fn overlapping(&self, start: u64, end: u64) -> Range<usize> {
        let first = self.stretches.partition_point(|stretch| stretch.end <= start);
        first..if start < end { self.stretches.partition_point(|stretch| stretch.start < end) } else { first }
    }

    fn within(&self, bytes: &Range<u64>) -> impl Iterator<Item = &Stretch> {
        self.stretches[self.overlapping(bytes.start, bytes.end)].iter()
    }

    fn forget(&mut self) {
        self.stretches = vec![Stretch {
            start: 0,
            end: u64::MAX,
            order: 0,
            writer: Writer::Forgotten,
            number: None,
            scanned_as: None,
        }];
    }

    /// Puts a stretch over whatever lies there.
    fn lay(&mut self, new: Stretch) {
        if self.stretches.len() >= MOST_STRETCHES {
            self.forget();
        }
        let covered = self.overlapping(new.start, new.end);
        let older = &self.stretches[covered.clone()];
        let before = older.first().filter(|old| old.start < new.start).map(|&old| Stretch { end: new.start, ..old });
        let behind = older.last().filter(|old| old.end > new.end).map(|&old| Stretch { start: new.end, ..old });
        self.stretches.splice(covered, before.into_iter().chain([new]).chain(behind));
        self.newest = Some(new.writer);
    }

    fn unmap(&mut self, address: u64) {
        if let Some(at) = self.mappings.iter().position(|&mapped| mapped == address) {
            self.mappings.swap_remove(at);
        }
    }
}
