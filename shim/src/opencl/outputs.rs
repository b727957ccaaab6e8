//! Dumps, hashes and scans a launch's buffers after it, with one run of our kernel for all of them.

use super::arguments::Operand;
use super::chain::Chain;
use super::driver::{self, Owned};
use super::events;
use super::holds::Holds;
use super::memory::Form;
use super::probe::{self, Answer, Answers, Marks, Pointer, Question};
use super::queue::Queue;
use super::read::Reader;
use super::scan::Scan;
use crate::launch::{self, Plan};
use crate::observe::{Snapshot, check, worker};
use crate::origin::Origin;
use crate::session::session;
use gputap_format::hash::Hash;
use gputap_format::index::{Buffer, Event, Kernel, Launch};
use std::sync::Arc;
use std::time::Duration;

/// Copying a smaller buffer costs less than waiting for its hash.
const WORTH_HASHING: u64 = 1 << 20;
/// Beside a launch that takes longer, copies hardly matter.
const HASH_PATIENCE: Duration = Duration::from_millis(200);
/// The guilty launch's buffers have to fit in the staging memory together.
const MOST_KEPT: u64 = 192 << 20;
const KEEP_PATIENCE: Duration = Duration::from_secs(2);

/// The hash that a memory object had at its last dump, and for how many dumps in a row that has been a new one.
#[derive(Default)]
pub struct Repetition {
    hash: Option<Hash>,
    changes: u32,
}

pub struct Outputs {
    pub launch: Launch,
    pub kernel: &'static Kernel,
    pub plan: Plan,
    pub operands: Vec<Operand>,
    pub scan: Option<(Scan, Origin)>,
}

/// What the device was asked, and for each operand the position of its question.
struct Asked {
    answers: Option<Arc<Answers>>,
    positions: Vec<Option<usize>>,
    hashed: Vec<bool>,
}

impl Asked {
    fn by_operand<'a>(&self, answers: &'a Option<Vec<Answer>>) -> Vec<Option<&'a Answer>> {
        self.positions.iter().map(|&position| answers.as_ref()?.get(position?)).collect()
    }

    fn get(&self) -> Option<Vec<Answer>> {
        self.answers.as_ref()?.get()
    }
}

impl Outputs {
    pub fn take(self, chain: &mut Chain) {
        let asked = self.ask(chain);
        if self.plan.dump_after {
            self.dump(chain, &asked);
        } else if self.plan.hash {
            for (operand, _) in self.operands.iter().zip(&asked.hashed).filter(|(_, hashed)| !**hashed) {
                let snapshot = Snapshot::hash(chain.lane, operand.buffer.clone(), &mut operand.reader(chain));
                snapshot.publish(self.launch.number, self.kernel);
            }
        }
        if self.scan.is_some() || (!self.plan.dump_after && asked.hashed.contains(&true)) {
            let evidence = (self.scan.is_some() && !self.plan.dump_after && session().recording.is_some())
                .then(|| Evidence::secure(chain, &self.operands));
            worker::after(chain.lane, Some(chain.fence()), move |ran| self.conclude(ran, &asked, evidence));
        }
    }

    fn ask(&self, chain: &mut Chain) -> Asked {
        let may_wait = !chain.is_held() && !events::in_callback() && !chain.queue.is_simulated();
        let (mut questions, mut positions, mut hashed) = (Vec::new(), Vec::new(), Vec::new());
        for (index, operand) in self.operands.iter().enumerate() {
            let (bytes, is_wanted) = match self.plan.dump_after {
                true => (operand.buffer.bytes, may_wait && may_repeat(operand)),
                false => (operand.buffer.bytes, self.plan.hash),
            };
            let hash = Pointer::to(&operand.region).filter(|_| is_wanted && bytes > 0);
            let plain = hash.map(|pointer| Question {
                pointer,
                bytes,
                hash: true,
                scan: None,
                marks: Marks::None,
                was_unwritten: false,
            });
            let question = self.scan.as_ref().and_then(|(scan, _)| scan.question(chain, index, operand)).or(plain);
            positions.push(question.as_ref().map(|_| questions.len()));
            hashed.push(hash.is_some());
            questions.extend(question.map(|question| Question { hash: hash.is_some(), ..question }));
        }
        let answers = probe::ask(chain, &questions, self.scan.as_ref().and_then(|(scan, _)| scan.marks()));
        if answers.is_none() {
            hashed.fill(false);
        }
        Asked { answers, positions, hashed }
    }

    /// A buffer whose hash is on disk is not copied.
    fn dump(&self, chain: &mut Chain, asked: &Asked) {
        let is_hashed = asked.hashed.contains(&true) && chain.completes_within(HASH_PATIENCE);
        let answers = is_hashed.then(|| asked.get()).flatten();
        for (operand, answer) in self.operands.iter().zip(asked.by_operand(&answers)) {
            let hash = answer.and_then(|answer| answer.hash);
            if hash.is_some() {
                let last = &mut *operand.region.memory.repetition.lock();
                *last = Repetition { hash, changes: if last.hash == hash { 0 } else { last.changes } };
            }
            let snapshot =
                Snapshot::dump(chain.lane, Buffer { hash, ..operand.buffer.clone() }, &mut operand.reader(chain));
            snapshot.publish(self.launch.number, self.kernel);
        }
    }

    /// On our own thread, once the answers are there.
    fn conclude(self, ran: Result<(), String>, asked: &Asked, evidence: Option<Evidence>) {
        let answers = ran.is_ok().then(|| asked.get()).flatten();
        let answers = asked.by_operand(&answers);
        let mut kept = vec![false; self.operands.len()];
        if let Some((scan, origin)) = &self.scan {
            check::judge(self.launch.number, self.kernel, origin, &scan.tally(&self.operands, &answers), |guilty| {
                let is_guilty =
                    |buffer: &Buffer| (buffer.arg, buffer.arg_offset) == (guilty.buffer.arg, guilty.buffer.arg_offset);
                let guilty = self.operands.iter().position(|operand| is_guilty(&operand.buffer)).unwrap_or(0);
                if let Some(evidence) = evidence {
                    kept = evidence.keep(&self, guilty);
                }
                self.plan.dump_after || kept[guilty]
            });
        }
        let hashes = (0..kept.len()).filter(|&index| asked.hashed[index] && !kept[index] && !self.plan.dump_after);
        let event = |index: usize| {
            let hash = answers[index].and_then(|answer| answer.hash);
            let skipped = hash.is_none().then(|| ran.clone().err().unwrap_or_else(|| "its hash did not arrive".into()));
            Event::Buffer(Buffer { launch: self.launch.number, hash, skipped, ..self.operands[index].buffer.clone() })
        };
        let events: Vec<_> = hashes.map(event).collect();
        if !events.is_empty() {
            session().index(&events);
        }
    }
}

/// Whether to hash it on the device first. One that keeps changing gets another chance now and then.
fn may_repeat(operand: &Operand) -> bool {
    let last = &mut *operand.region.memory.repetition.lock();
    last.changes += 1;
    operand.buffer.bytes >= WORTH_HASHING && (last.changes <= 3 || last.changes.is_multiple_of(16))
}

/// Lets a launch's buffers be dumped later, if it turns out to be guilty and nothing has written them since.
struct Evidence {
    queue: Arc<Queue>,
    versions: Vec<u64>,
    _references: Vec<Owned>,
}

impl Evidence {
    fn secure(chain: &Chain, operands: &[Operand]) -> Self {
        let memories = || operands.iter().map(|operand| &operand.region.memory);
        // SAFETY: the launch has just had these objects as arguments.
        let retain = |handle| unsafe { Owned::retain(handle, driver::clRetainMemObject, driver::clReleaseMemObject) };
        Self {
            queue: chain.queue.clone(),
            versions: memories().map(|memory| memory.contents.version()).collect(),
            _references: memories()
                .filter(|memory| !matches!(memory.form, Form::Svm))
                .map(|memory| retain(memory.handle))
                .collect(),
        }
    }

    /// Says which operands were dumped. It uses a queue of our own: the program's may be busy or gone.
    fn keep(self, outputs: &Outputs, guilty: usize) -> Vec<bool> {
        let (operands, Queue { context, device, .. }) = (&outputs.operands, &*self.queue);
        let mut kept = vec![false; operands.len()];
        let is_intact = |index: usize| operands[index].region.memory.contents.version() == self.versions[index];
        // SAFETY: the launch's event, which the running job's fence holds, keeps the context alive.
        let create = |code| unsafe { driver::clCreateCommandQueue(*context, *device, 0, code) };
        let Ok(own) = Owned::create("clCreateCommandQueue", driver::clReleaseCommandQueue, create) else { return kept };
        let queue = Queue { handle: own.handle, in_order: false, held: Default::default(), ..*self.queue };
        let mut chain = Chain::new(Arc::new(queue), Holds::default(), Vec::new());
        let (mut snapshots, mut bytes) = (Vec::new(), 0);
        for index in [guilty].into_iter().chain((0..operands.len()).filter(|&index| index != guilty)) {
            let operand = &operands[index];
            // An image that is hashed has its entry already.
            let is_listed = outputs.plan.hash && operand.buffer.image.is_some();
            if is_intact(index) && !is_listed && bytes + operand.buffer.bytes <= MOST_KEPT {
                bytes += operand.buffer.bytes;
                snapshots
                    .push((index, Snapshot::dump(chain.lane, operand.buffer.clone(), &mut operand.reader(&mut chain))));
            }
        }
        let arrived = chain.completes_within(KEEP_PATIENCE);
        snapshots.retain(|(index, snapshot)| arrived && is_intact(*index) && !snapshot.is_skipped());
        if !snapshots.is_empty() && !outputs.plan.is_recorded() {
            launch::record(outputs.launch.clone());
        }
        for (index, snapshot) in snapshots {
            kept[index] = true;
            snapshot.publish(outputs.launch.number, outputs.kernel);
        }
        worker::after(chain.lane, None, move |_| drop(own));
        kept
    }
}

impl Operand {
    pub fn reader<'a>(&'a self, chain: &'a mut Chain) -> Reader<'a> {
        Reader { chain, region: &self.region }
    }
}
