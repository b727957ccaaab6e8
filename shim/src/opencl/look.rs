//! One run of our kernel over a launch's operands, for their hashes and their scans.

use super::arguments::Operand;
use super::chain::Chain;
use super::events;
use super::evidence::Evidence;
use super::memory::Repetition;
use super::probe::{self, Answer, Answers, Marks, Question};
use super::scan::Scan;
use crate::launch;
use crate::observe::check::Scanned;
use crate::pipeline::{self, Wish};
use crate::session::session;
use gputap_format::hash::Hash;
use gputap_format::index::{Buffer, Launch, When};
use std::sync::Arc;

/// Copying a smaller buffer costs less than waiting for its hash.
const WORTH_HASHING: u64 = 1 << 20;

pub struct Look {
    when: When,
    operands: Vec<Operand>,
    answers: Option<Arc<Answers>>,
    /// For each operand whose hash the device makes, the position of that question.
    hashed: Vec<Option<usize>>,
    scan: Option<(Scan, Launch)>,
    evidence: Option<Evidence>,
}

impl Look {
    pub fn new(chain: &mut Chain, operands: Vec<Operand>, wish: Wish, scan: Option<(Scan, Launch)>) -> Self {
        let may_wait = !chain.is_held() && !events::in_callback() && !chain.queue.is_simulated();
        let may_spare_copy = wish.dump && wish.when == When::After && may_wait;
        let mut questions = scan.as_ref().map_or_else(Vec::new, |(scan, _)| scan.questions(&operands));
        let mut hashed = vec![None; operands.len()];
        for (index, operand) in operands.iter().enumerate() {
            let (region, bytes) = (&operand.region, operand.buffer.bytes);
            if !(wish.hash || (may_spare_copy && may_repeat(operand))) || bytes == 0 || region.memory.image().is_some()
            {
                continue;
            }
            let position = questions.iter().position(|question| question.0 == index).unwrap_or(questions.len());
            if position == questions.len() {
                let question = Question { region: region.clone(), bytes, hash: true, scan: None, marks: Marks::None };
                questions.push((index, question));
            }
            questions[position].1.hash = true;
            hashed[index] = Some(position);
        }
        let questions: Vec<_> = questions.into_iter().map(|question| question.1).collect();
        let answers = probe::ask(chain, &questions, scan.as_ref().and_then(|(scan, _)| scan.marks()));
        if answers.is_none() {
            hashed.fill(None);
        }
        let may_be_kept = scan.is_some() && !wish.dump && session().recording.is_some();
        let evidence = may_be_kept.then(|| Evidence::secure(chain, &operands));
        Self { when: wish.when, operands, answers, hashed, scan, evidence }
    }

    fn answers(&self) -> Option<Vec<Answer>> {
        self.answers.as_ref()?.get()
    }
}

impl pipeline::Look for Look {
    fn hashed(&self) -> Vec<bool> {
        self.hashed.iter().map(Option::is_some).collect()
    }

    fn buffer(&self, operand: usize, _: bool) -> Buffer {
        Buffer { when: self.when, ..self.operands[operand].buffer.clone() }
    }

    fn hashes(&self) -> Vec<Option<Hash>> {
        let answers = self.answers().unwrap_or_default();
        let hash_of = |(operand, position): (&Operand, &Option<usize>)| {
            let hash = answers.get((*position)?)?.hash;
            let last = &mut *operand.region.memory.repetition.lock();
            *last = Repetition { hash, changes: if last.hash == hash { 0 } else { last.changes } };
            hash
        };
        self.operands.iter().zip(&self.hashed).map(hash_of).collect()
    }

    fn scans(&self, arrival: Result<(), &str>) -> Vec<Scanned> {
        let Some((scan, launch)) = &self.scan else { return Vec::new() };
        let work_items = launch.global.iter().fold(1, |items: u64, &size| items.saturating_mul(size));
        let answers = arrival.map(|()| self.answers().unwrap_or_default());
        scan.tally(&self.operands, answers.as_deref().map_err(|reason| *reason), work_items)
    }

    fn record_launch(&self) {
        self.scan.iter().for_each(|(_, launch)| launch::record(launch.clone()));
    }

    fn read_intact(&self, wanted: &[usize], room: u64, keep: &mut dyn FnMut(usize, Buffer, &[u8])) {
        if let Some(evidence) = &self.evidence {
            evidence
                .read(&self.operands, wanted, room, |operand, bytes| keep(operand, self.buffer(operand, true), bytes));
        }
    }
}

/// Whether to hash it on the device first. One that keeps changing gets another chance now and then.
fn may_repeat(operand: &Operand) -> bool {
    let last = &mut *operand.region.memory.repetition.lock();
    last.changes += 1;
    operand.buffer.bytes >= WORTH_HASHING && (last.changes <= 3 || last.changes.is_multiple_of(16))
}
