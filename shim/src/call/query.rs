//! Small queries that get the same answer again and again. PyTorch asks for the current device about twenty times for each
//! launch, so the journal only counts such repeats.

use crate::record::journal::Begun;
use crate::track::names;
use gputap_format::journal::Repeats;
use gputap_format::processor::Frame;
use gputap_specs::{Count, Function, Kind, Scalar, Shape};
use std::cell::Cell;

const MOST_PARAMS: usize = 3;
const REMEMBERED: usize = Repeats::MODELS;
/// A place for an answer that is no farther above our own frame is a caller's variable, and so no wild pointer.
const NEARBY: u64 = 4096;

/// A function whose details follow from a few 32-bit numbers that go in or come out, and from contexts' names.
pub struct Query([Part; MOST_PARAMS]);

#[derive(Clone, Copy)]
enum Part {
    Absent,
    Number,
    Context,
    Output,
}

/// All that a call's record depends on before it is answered.
#[derive(Clone, Copy, PartialEq)]
pub struct Question {
    function: u32,
    /// Changes whenever a context's handle may have got another name.
    naming: u32,
    values: [u64; MOST_PARAMS],
}

pub type Answer = [u32; MOST_PARAMS];

/// A call that is in the journal in full.
#[derive(Clone, Copy)]
pub struct Model {
    pub question: Question,
    pub answer: Answer,
    pub record: Begun,
}

thread_local! {
    static MODELS: [Cell<Option<Model>>; REMEMBERED] = const { [const { Cell::new(None) }; REMEMBERED] };
    static OLDEST: Cell<usize> = const { Cell::new(0) };
}

impl Query {
    pub fn of(row: &Function) -> Option<Self> {
        let is_number = |scalar| matches!(scalar, Scalar::I32 | Scalar::U32 | Scalar::Enum(_) | Scalar::Flags32(_));
        let mut parts = [Part::Absent; MOST_PARAMS];
        for param in row.params {
            *parts.get_mut(usize::from(param.slot))? = match param.shape {
                Shape::Value(Scalar::Handle(Kind::Context)) => Part::Context,
                Shape::Value(scalar) if is_number(scalar) => Part::Number,
                Shape::Out(scalar, Count::Fixed(1)) if is_number(scalar) => Part::Output,
                _ => return None,
            };
        }
        // A function without a signature has no parameters, but many words.
        (usize::from(row.words) == row.params.len()).then_some(Self(parts))
    }

    #[inline(always)]
    pub fn question(&self, function: u32, frame: &Frame) -> Question {
        let values = std::array::from_fn(|slot| match (self.0[slot], frame.words[slot]) {
            (Part::Absent, _) => 0,
            (Part::Number, word) => (word as u32).into(),
            (Part::Output, address) if address.wrapping_sub(std::ptr::from_ref(frame) as u64) < NEARBY => u64::MAX,
            (Part::Context | Part::Output, word) => word,
        });
        Question { function, naming: names::given(Kind::Context), values }
    }

    /// # Safety
    /// The call in `frame` has just succeeded.
    #[inline(always)]
    pub unsafe fn answer(&self, frame: &Frame) -> Answer {
        std::array::from_fn(|slot| match (self.0[slot], frame.words[slot]) {
            // SAFETY: the driver has just written there.
            (Part::Output, address @ 1..) => unsafe { (address as *const u32).read_unaligned() },
            _ => 0,
        })
    }
}

impl Model {
    /// With its place among the thread's models.
    #[inline(always)]
    pub fn of(question: Question) -> Option<(usize, Self)> {
        let matching = |(slot, model): (usize, &Cell<Option<Self>>)| {
            Some((slot, model.get().filter(|it| it.question == question)?))
        };
        MODELS.with(|models| models.iter().enumerate().find_map(matching))
    }

    pub fn remember(self) {
        MODELS.with(|models| {
            let same = models.iter().position(|model| model.get().is_some_and(|old| old.question == self.question));
            models[same.unwrap_or_else(|| OLDEST.replace((OLDEST.get() + 1) % REMEMBERED))].set(Some(self));
        });
    }
}
