//! What an API has to supply for its launches to be dumped, hashed, checked and waited for.

use crate::labels::Position;
use crate::launch::Plan;
use crate::observe::Source;
use crate::observe::claims::Claim;
use crate::observe::scanned::{Buffers, Scanned};
use crate::observe::waits::{Patience, Point, Waits};
use crate::observe::worker::{Fence, Lane};
use crate::origin::{Origin, Stacks};
use gputap_format::hash::Hash;
use gputap_format::index::{Buffer, Kernel, Launch, When};
use gputap_ledger::Access;

/// One launch's place in its queue or stream. Its operands, the buffers that can be read, go by their positions.
///
/// Whatever is enqueued comes after all that the launch waits for, and from [`Queue::accepted`] on after the launch.
pub trait Queue {
    type Look: Look;

    fn kernel(&self) -> &'static Kernel;
    fn position(&self) -> Position;
    fn stacks(&self) -> &Stacks;
    fn lane(&self) -> Lane;
    fn operands(&self) -> impl Iterator<Item = &Buffer>;
    /// The operands as the chains know them.
    fn followed(&self) -> Vec<Access>;
    /// What else its operator reads.
    fn hidden(&self) -> &[Access] {
        &[]
    }
    /// The operand with its names, for a listing.
    fn buffer(&self, operand: usize, when: When) -> Buffer;
    /// The arguments that lead to memory which cannot be read, each with its `skipped`, and `excused` if nothing is lost.
    fn unread(&self) -> Vec<Buffer>;

    /// Takes the claim on the operands, and gets ready to carry out the plan.
    fn begin(&mut self, plan: Plan) -> Claim;
    /// Has the copies so far arrive before the launch can fault. With `is_wanted` the user hunts for such a fault.
    fn secure_inputs(&mut self, is_wanted: bool);
    /// The last step before the launch: notes what its operands hold, as far as the plan needs that.
    fn mark(&mut self, plan: Plan);

    /// The driver has taken the launch.
    fn accepted(&mut self, number: u64);
    /// Enters the launch in the index, ahead of its buffers. `missed` says why nothing was prepared for a capture.
    fn record(&mut self, plan: Plan, missed: &str);
    /// The dumps from before the launch are with our thread.
    fn inputs_published(&mut self) {}
    /// Enqueues the `bounds` and `uninit` checks.
    fn check_memory(&mut self, origin: &Origin);
    /// Nothing more is enqueued.
    fn finish(&mut self) {}

    /// Enqueues our own kernel, where the wish needs it.
    fn look(&mut self, wish: Wish) -> Self::Look;
    /// Whether the answers are there before patience is at its end.
    fn arrives(&mut self, look: &Self::Look, patience: Patience) -> bool;
    /// Tells our thread when the answers are there.
    fn fence(&mut self, look: &Self::Look) -> Option<Fence>;
    fn source(&mut self, operand: usize) -> impl Source;

    /// The launch's end, and the waits on its queue. `None` where a wait is sure to be wrong.
    fn end(&self) -> Option<(Point, &Waits)>;
    /// Notes that the launch is done, whenever that is called.
    fn note_finished(&self) -> impl FnOnce() + Send + 'static;
    /// Once [`Queue::end`] is over.
    fn ending(&self) -> Ending;
}

/// What to find out about the operands at one moment.
#[derive(Clone, Copy, Default)]
pub struct Wish {
    pub when: When,
    /// They are to be dumped, so a hash is only worth having where it may spare a copy.
    pub dump: bool,
    pub hash: bool,
    /// Compare them with the marks.
    pub scan: bool,
}

/// The answers to a [`Wish`], on their way to the host.
pub trait Look: Buffers + 'static {
    /// For each operand, whether the device was asked for its hash.
    fn hashed(&self) -> Vec<bool>;
    /// The operand with the extent that was looked at. Once the answers have arrived it has a type that they suggest.
    fn buffer(&self, operand: usize, has_arrived: bool) -> Buffer;
    /// Once the answers have arrived.
    fn hashes(&self) -> Vec<Option<Hash>>;
    /// What the launch did to each operand, in their order. `arrival` has the reason if the answers never came.
    fn scans(&self, arrival: Result<(), &str>) -> Vec<Scanned>;
    /// Under `GPUTAP_VALUES`: the launch, and its operands with their figures. An input has none while its last ones hold.
    fn measured(&self, arrival: Result<(), &str>) -> (Launch, Vec<Buffer>);
}

pub enum Ending {
    Finished,
    /// It is the first to fault in its context.
    Fault {
        /// The name of the error.
        result: String,
        /// Its sizes and arguments.
        facts: Vec<String>,
        /// What `progress::suspects` says of its context.
        open: Vec<String>,
        /// An earlier launch of its own queue is not known to have finished.
        follows_open: bool,
    },
    /// It failed in the wake of another, or for a reason that the program's own calls will show.
    Failed,
}
