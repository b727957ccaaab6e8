//! Reads a guilty launch's buffers: from the reserve, or from where they are if nothing has written them since.

use super::arguments::Operand;
use super::chain::{Chain, enqueue};
use super::driver::{self, Owned};
use super::events;
use super::holds::Holds;
use super::memory::Form;
use super::queue::Queue;
use crate::observe::Source;
use crate::observe::reserve::Piece;
use crate::observe::waits::Patience;
use crate::observe::worker::{self, Fence, Progress};
use opencl_sys::{CL_FALSE, CL_MEM_USE_HOST_PTR};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

/// A driver may run our copies only after the program's later launches, and the program may be waiting for us.
const PATIENCE: Patience = Patience::fixed(Duration::from_secs(2));

pub struct Evidence {
    queue: Arc<Queue>,
    versions: Vec<u64>,
    /// What keeps each operand's memory alive.
    _references: Vec<Box<dyn Send>>,
}

impl Evidence {
    pub fn secure(chain: &Chain, operands: &[Operand]) -> Self {
        let memories = || operands.iter().map(|operand| &operand.region.memory);
        let mut references = Vec::<Box<dyn Send>>::new();
        for memory in memories() {
            references.extend(memory.lease().map(|lease| Box::new(lease) as _));
            if !matches!(memory.form, Form::Svm(_)) {
                // SAFETY: the launch has just had this object as an argument.
                let retained =
                    unsafe { Owned::retain(memory.handle, driver::clRetainMemObject, driver::clReleaseMemObject) };
                references.push(Box::new(retained));
            }
        }
        let versions = memories().map(|memory| memory.contents.version()).collect();
        Self { queue: chain.queue.clone(), versions, _references: references }
    }

    /// The bytes of these places, up to the first that cannot be read.
    pub fn read_reserve(&self, reserve: u64, places: impl Iterator<Item = Range<u64>>) -> Vec<Vec<u8>> {
        let read = |chain: &mut Chain, Range { start, end }| {
            fetch(chain, end - start, |chain, to| {
                // SAFETY: the reserve holds these bytes, and `fetch` keeps room for them.
                unsafe { enqueue!(chain, clEnqueueReadBuffer(reserve, CL_FALSE, start, end - start, to)) }?;
                Ok(chain.fence())
            })
        };
        self.on_own_queue(|chain| places.map_while(|place| read(chain, place)).collect())
    }

    /// Each of the `wanted` operands that is still as the launch left it.
    pub fn read_intact(&self, operands: &[Operand], wanted: &[usize], mut room: u64) -> Vec<Piece> {
        if wanted.is_empty() {
            return Vec::new();
        }
        self.on_own_queue(|chain| {
            let mut pieces = Vec::new();
            for &index in wanted {
                let (operand, length) = (&operands[index], operands[index].buffer.bytes);
                let is_intact = || operand.region.memory.contents.version() == self.versions[index];
                // A callback may free the host memory as soon as the launch is done. A wait of the program's waits for us.
                let may_be_gone = operand.region.memory.flags & CL_MEM_USE_HOST_PTR != 0 && events::has_callbacks();
                if may_be_gone || !is_intact() || !(1..=room).contains(&length) {
                    continue;
                }
                room -= length;
                // SAFETY: `fetch` keeps room for the bytes.
                let read = |chain: &mut Chain, to| unsafe { operand.reader(chain).copy(0, length, to) };
                let Some(bytes) = fetch(chain, length, read) else { break };
                pieces.extend(is_intact().then_some(Piece { operand: index, start: 0, bytes }));
            }
            pieces
        })
    }

    /// The program's queue may be busy or gone.
    fn on_own_queue<T: Default>(&self, work: impl FnOnce(&mut Chain) -> T) -> T {
        let Queue { context, device, .. } = *self.queue;
        // SAFETY: the memory that we hold keeps the context alive.
        let create = |code| unsafe { driver::clCreateCommandQueue(context, device, 0, code) };
        let Ok(own) = Owned::create("clCreateCommandQueue", driver::clReleaseCommandQueue, create) else {
            return T::default();
        };
        let (held, waits) = Default::default();
        let queue = Queue { handle: own.handle, in_order: false, held, waits, entries: 0.into(), ..*self.queue };
        let mut chain = Chain::new(Arc::new(queue), Holds::default(), Vec::new());
        let result = work(&mut chain);
        worker::after(chain.lane, None, move |_| drop(own));
        result
    }
}

/// `read` gets room for `length` bytes, which is kept until its fence has spoken.
fn fetch(
    chain: &mut Chain,
    length: u64,
    read: impl FnOnce(&mut Chain, *mut u8) -> Result<Fence, String>,
) -> Option<Vec<u8>> {
    let mut bytes = vec![0; length as usize];
    let mut fence = read(chain, bytes.as_mut_ptr()).ok()?;
    let has_arrived = PATIENCE.wait(&mut fence) == Progress::Done;
    if has_arrived {
        return Some(bytes);
    }
    // At exit a job is run even if its copy is still to come.
    worker::after(chain.lane, Some(fence), move |copied| {
        if copied.is_err() {
            bytes.leak();
        }
    });
    None
}
