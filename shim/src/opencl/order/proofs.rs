//! Hashes operands before and after a launch, to prove that it writes them.

use crate::observe::reserve::Triggers;
use crate::observe::{claims, worker};
use crate::opencl::answers::Answers;
use crate::opencl::arguments::Operand;
use crate::opencl::chain::Chain;
use crate::opencl::probe;
use crate::opencl::task::Question;
use crate::order::{Entered, Looks};
use std::sync::Arc;

pub struct Proof {
    looks: Looks,
    questions: Vec<Question>,
    before: Arc<Answers>,
}

impl Proof {
    pub fn before(entered: &Entered, chain: &mut Chain, operands: &[Operand]) -> Option<Self> {
        let looks = entered.begin_looks()?;
        let question =
            |at: usize| Question { hash: true, ..Question::about(&operands[at].region, operands[at].region.bytes) };
        let questions: Vec<_> = looks.operands().map(question).collect();
        let before = probe::ask(chain, &questions, None, Triggers::default())?;
        Some(Self { looks, questions, before })
    }

    pub fn after(self, chain: &mut Chain) {
        let Self { looks, questions, before } = self;
        let after = probe::ask(chain, &questions, None, Triggers::default());
        let Some(after) = after.filter(|_| claims::check().is_ok()) else { return };
        worker::after(chain.lane, Some(chain.fence()), move |ran| {
            if let (Ok(()), Some(before), Some(after)) = (ran, before.get(), after.get()) {
                looks.arrive(before.iter().zip(&after).map(|(before, after)| (before.hash, after.hash)));
            }
        });
    }
}
