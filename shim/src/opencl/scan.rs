//! The `nan` and `inf` checks: which buffers to scan before and after a launch, and what their counts mean.

use super::arguments::Operand;
use super::chain::Chain;
use super::driver::Owned;
use super::probe::{self, Answer, Answers, Marks, Pointer, Question};
use super::{events, read};
use crate::observe::check::{self, Scanned, Tally};
use crate::observe::worker;
use crate::system::PerProcess;
use gputap_format::{element::ElementType, index::LastWrite};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

/// The device memory that marks and copies of images may take at one time.
const BUDGET: u64 = 192 << 20;

static SPENT: PerProcess<AtomicU64> = PerProcess::new();

/// How many NaNs and infinities a buffer held, once the device has said.
type Counts = Arc<OnceLock<[u64; 2]>>;

/// What the last scan of a memory object showed. It spares the next launch its scan beforehand.
#[derive(Clone)]
pub struct Examined {
    /// Offset, bytes and type.
    view: (u64, u64, ElementType),
    version: u64,
    latest: Counts,
    /// An earlier scan, since which only scanned launches have written. If it found nothing there is still nothing, or
    /// else one of those launches has been reported and the search is over.
    root: Counts,
}

/// The scans of one launch.
pub struct Scan {
    /// One for each operand. `None` where it holds no floats, or is out of reach.
    subjects: Vec<Option<Subject>>,
    inputs: Option<Arc<Answers>>,
    marks: Option<Owned>,
    _reserved: Option<Reserved>,
}

struct Subject {
    element: ElementType,
    /// The memory's version before the launch.
    version: u64,
    before: Counts,
    after: Counts,
    root: Counts,
    /// Its position among the questions before the launch.
    asked_before: Option<usize>,
    marks: Option<u64>,
}

struct Reserved(u64);

impl Reserved {
    fn take(bytes: u64) -> Option<Self> {
        let fits = |spent| Some(spent + bytes).filter(|&spent| spent <= BUDGET);
        let mut is_taken = false;
        worker::wait_until(|| {
            is_taken = SPENT.fetch_update(Relaxed, Relaxed, fits).is_ok();
            is_taken || bytes > BUDGET || events::in_callback() || !worker::is_busy()
        });
        is_taken.then(|| Self(bytes))
    }
}

impl Drop for Reserved {
    fn drop(&mut self) {
        SPENT.fetch_sub(self.0, Relaxed);
    }
}

fn is_clean(counts: &Counts) -> Option<bool> {
    counts.get().map(|counts| *counts == [0, 0])
}

/// An image is scanned in a copy.
fn pointer(chain: &mut Chain, operand: &Operand) -> Option<Pointer> {
    Pointer::to(&operand.region).or_else(|| {
        chain.keep(Reserved::take(operand.buffer.bytes)?);
        let copy = read::copy_on_device(chain, &operand.region, 0..operand.buffer.bytes).ok()?;
        Some(Pointer::Buffer(copy))
    })
}

fn question(operand: &Operand, pointer: Pointer, element: ElementType, marks: Marks) -> Question {
    let (bytes, was_unwritten) = (operand.buffer.bytes, operand.buffer.last_write == LastWrite::Nothing);
    Question { pointer, bytes, hash: false, scan: Some(element), marks, was_unwritten }
}

impl Scan {
    /// Call it before the launch changes the versions of its memory.
    pub fn before(chain: &mut Chain, operands: &[Operand]) -> Self {
        let (mut questions, mut marks_size) = (Vec::new(), 0);
        let subject = |operand: &Operand| {
            let (memory, buffer) = (&operand.region.memory, &operand.buffer);
            let element = buffer.element.filter(|element| element.number.is_float() && buffer.bytes > 0)?;
            let (view, version) = ((operand.region.offset, buffer.bytes, element), memory.contents.version());
            let is_current = |examined: &Examined| (examined.view, examined.version) == (view, version);
            let is_reliable = memory.contents.is_tracked() && !chain.is_held();
            let examined = memory.examined.lock().clone().filter(|examined| is_reliable && is_current(examined));
            let (before, after) = (Counts::default(), Counts::default());
            let mut subject =
                Subject { element, version, root: before.clone(), before, after, asked_before: None, marks: None };
            if let Some(Examined { latest, root, .. }) = examined {
                subject.root = if is_clean(&root) == Some(false) { latest.clone() } else { root };
                if is_clean(&subject.root) == Some(true) {
                    return Some(Subject { before: subject.root.clone(), ..subject });
                }
                if buffer.read_only {
                    return Some(Subject { before: latest, ..subject });
                }
            }
            let pointer = pointer(chain, operand)?;
            let marks_end = marks_size + probe::marks_size(buffer.bytes);
            if !buffer.read_only && marks_end <= BUDGET * 2 / 3 {
                subject.marks = Some(std::mem::replace(&mut marks_size, marks_end));
            }
            let marks = subject.marks.map_or(Marks::None, Marks::Remember);
            subject.asked_before = Some(questions.len());
            questions.push(question(operand, pointer, element, marks));
            Some(subject)
        };
        let mut subjects: Vec<_> = operands.iter().map(subject).collect();
        let reserved = (marks_size > 0).then(|| Reserved::take(marks_size)).flatten();
        let marks = reserved.as_ref().and_then(|_| Owned::scratch(chain.queue.context, marks_size).ok());
        if marks.is_none() {
            questions.iter_mut().for_each(|question| question.marks = Marks::None);
            subjects.iter_mut().flatten().for_each(|subject| subject.marks = None);
        }
        let inputs = probe::ask(chain, &questions, marks.as_ref());
        Self { subjects, inputs, marks, _reserved: reserved }
    }

    /// Call it once the launch has changed the versions of what it writes.
    pub fn remember(&self, operands: &[Operand]) {
        for (operand, subject) in operands.iter().zip(&self.subjects) {
            let (memory, Some(subject)) = (&operand.region.memory, subject) else { continue };
            let (version, latest) = match operand.buffer.read_only {
                true => (subject.version, subject.before.clone()),
                false => (memory.contents.version(), subject.after.clone()),
            };
            let view = (operand.region.offset, operand.buffer.bytes, subject.element);
            *memory.examined.lock() = Some(Examined { view, version, latest, root: subject.root.clone() });
        }
    }

    pub fn marks(&self) -> Option<&Owned> {
        self.marks.as_ref()
    }

    /// What to ask about this operand after the launch.
    pub fn question(&self, chain: &mut Chain, index: usize, operand: &Operand) -> Option<Question> {
        let subject = self.subjects[index].as_ref().filter(|_| !operand.buffer.read_only)?;
        let marks = subject.marks.filter(|_| self.inputs.is_some()).map_or(Marks::None, Marks::Compare);
        Some(question(operand, pointer(chain, operand)?, subject.element, marks))
    }

    /// `outputs` has the answer, if there is one, for each operand.
    pub fn tally(&self, operands: &[Operand], outputs: &[Option<&Answer>]) -> Vec<Scanned> {
        let inputs = self.inputs.as_ref().and_then(|inputs| inputs.get());
        let counts = |answer: &Answer| answer.found.map(|found| found.count);
        let scanned = |((operand, subject), output): ((&Operand, &Option<Subject>), &Option<&Answer>)| {
            let (buffer, arg_name) = (operand.buffer.clone(), operand.arg_name.clone());
            let [nan, inf] = [Tally::default(); 2];
            let mut scanned = Scanned { written: !buffer.read_only, buffer, arg_name, nan, inf };
            if !scanned.buffer.element.is_some_and(|element| element.number.is_float()) {
                return Some(scanned);
            }
            let before = subject.as_ref().and_then(|subject| {
                subject
                    .asked_before
                    .zip(inputs.as_ref())
                    .inspect(|(at, inputs)| _ = subject.before.set(counts(&inputs[*at])));
                subject.before.get()
            });
            if !scanned.written {
                [scanned.nan.before, scanned.inf.before] = *before?;
                return Some(scanned);
            }
            let Some(((subject, before), output)) = subject.as_ref().zip(before).zip(*output) else {
                check::passed_over(scanned.buffer.bytes);
                return None;
            };
            let _ = subject.after.set(counts(output));
            [scanned.nan, scanned.inf] = [0, 1].map(|kind| {
                let (before, found) = (before[kind], output.found[kind]);
                // Without marks only a growth is sure to be the launch's doing.
                let fresh = if subject.marks.is_some() { found.fresh } else { found.count.saturating_sub(before) };
                Tally { before, fresh, first: found.first.unwrap_or(0) }
            });
            // Inputs are often not declared `const`. One whose bad values all stayed in place counts as an input.
            let is_untouched = counts(output) == *before && scanned.nan.fresh + scanned.inf.fresh == 0;
            scanned.written = *before == [0, 0] || !is_untouched;
            Some(scanned)
        };
        operands.iter().zip(&self.subjects).zip(outputs).filter_map(scanned).collect()
    }
}
