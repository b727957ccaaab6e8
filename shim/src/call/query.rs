//! Small queries that get the same answer again and again. PyTorch asks for the current device about twenty times for each
//! launch, and describing the answer anew costs several times as much as the rest of its record.

use crate::system::forks;
use crate::track::names;
use gputap_format::processor::Frame;
use gputap_specs::{Count, Function, Kind, Scalar, Shape};
use std::cell::Cell;

const MOST_PARAMS: usize = 3;
const MOST_DETAILS: usize = 64;
const REMEMBERED: usize = 4;

/// A function whose details follow from a few 32-bit numbers that go in or come out, and from contexts' names.
pub struct Query([Part; MOST_PARAMS]);

#[derive(Clone, Copy)]
enum Part {
    Absent,
    Number,
    Context,
    Output,
}

/// All that a successful call's details depend on.
#[derive(Clone, Copy, PartialEq)]
pub struct Exchange {
    function: u32,
    /// Changes whenever a context's handle may have got another name.
    naming: (u32, u32),
    values: [u64; MOST_PARAMS],
}

struct Answer {
    exchange: Cell<Option<Exchange>>,
    details: Cell<(usize, [u8; MOST_DETAILS])>,
}

thread_local! {
    static ANSWERS: [Answer; REMEMBERED] =
        const { [const { Answer { exchange: Cell::new(None), details: Cell::new((0, [0; MOST_DETAILS])) } }; REMEMBERED] };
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

    /// # Safety
    /// The call in `frame` has just succeeded.
    #[inline(always)]
    pub unsafe fn exchange(&self, function: u32, frame: &Frame) -> Exchange {
        let values = std::array::from_fn(|slot| match (self.0[slot], frame.words[slot]) {
            (Part::Absent, _) => 0,
            (Part::Number, word) => (word as u32).into(),
            (Part::Context, word) => word,
            (Part::Output, 0) => u64::MAX,
            // SAFETY: the driver has just written there.
            (Part::Output, address) => unsafe { (address as *const u32).read_unaligned() }.into(),
        });
        Exchange { function, naming: (forks(), names::given(Kind::Context)), values }
    }
}

impl Exchange {
    /// Lends the details that this thread remembers for the same exchange. False if there are none.
    #[inline(always)]
    pub fn recall(self, lend: impl FnOnce(&[u8])) -> bool {
        let known = ANSWERS
            .with(|answers| Some(answers.iter().find(|answer| answer.exchange.get() == Some(self))?.details.get()));
        known.map(|(length, details)| lend(&details[..length])).is_some()
    }

    pub fn remember(self, details: &[u8]) {
        let mut kept = [0; MOST_DETAILS];
        let Some(room) = kept.get_mut(..details.len()) else { return };
        room.copy_from_slice(details);
        let oldest = OLDEST.replace((OLDEST.get() + 1) % REMEMBERED);
        ANSWERS.with(|answers| {
            answers[oldest].details.set((details.len(), kept));
            answers[oldest].exchange.set(Some(self));
        });
    }
}
