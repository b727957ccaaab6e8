//! The functions of NCCL that we listen to, and where their arguments are.

use gputap_format::journal::collective::{Operation, Shape};
use gputap_specs::FIRST_FLOAT_SLOT;

/// An `ncclUniqueId` that is passed by value lies on the stack, behind the words of the six registers.
pub const ID_WORDS: std::ops::Range<usize> = 6..22;
const _: () = assert!(ID_WORDS.end <= FIRST_FLOAT_SLOT);

#[derive(Clone, Copy, PartialEq)]
pub enum Function {
    /// With the position of its count. Type, reduction, root or peer, communicator and stream follow that.
    Transfer(Operation, usize),
    InitRank,
    InitRankScalable,
    InitAll,
    Split,
    Shrink,
    Destroy,
    Abort,
    GetAsyncError,
    GroupStart,
    GroupEnd,
    GroupSimulateEnd,
}

pub const FUNCTIONS: [(&str, Function); 23] = [
    ("ncclAllReduce", Function::Transfer(Operation::AllReduce, 2)),
    ("ncclReduce", Function::Transfer(Operation::Reduce, 2)),
    ("ncclReduceScatter", Function::Transfer(Operation::ReduceScatter, 2)),
    ("ncclBroadcast", Function::Transfer(Operation::Broadcast, 2)),
    ("ncclBcast", Function::Transfer(Operation::Broadcast, 1)),
    ("ncclAllGather", Function::Transfer(Operation::AllGather, 2)),
    ("ncclAlltoAll", Function::Transfer(Operation::AllToAll, 2)),
    ("ncclGather", Function::Transfer(Operation::Gather, 2)),
    ("ncclScatter", Function::Transfer(Operation::Scatter, 2)),
    ("ncclSend", Function::Transfer(Operation::Send, 1)),
    ("ncclRecv", Function::Transfer(Operation::Receive, 1)),
    ("ncclCommInitRank", Function::InitRank),
    ("ncclCommInitRankConfig", Function::InitRank),
    ("ncclCommInitRankScalable", Function::InitRankScalable),
    ("ncclCommInitAll", Function::InitAll),
    ("ncclCommSplit", Function::Split),
    ("ncclCommShrink", Function::Shrink),
    ("ncclCommDestroy", Function::Destroy),
    ("ncclCommAbort", Function::Abort),
    ("ncclCommGetAsyncError", Function::GetAsyncError),
    ("ncclGroupStart", Function::GroupStart),
    ("ncclGroupEnd", Function::GroupEnd),
    ("ncclGroupSimulateEnd", Function::GroupSimulateEnd),
];

impl Function {
    /// How many words of arguments it has at most.
    pub fn words(self) -> usize {
        match self {
            Self::InitRank => ID_WORDS.end,
            Self::Transfer(..) => 8,
            _ => 6,
        }
    }
}

/// The arguments of a collective, a send or a receive.
#[derive(Clone, Copy)]
pub struct Request {
    pub handle: u64,
    pub stream: u64,
    pub shape: Shape,
    pub peer: u32,
    pub place: u32,
}

impl Request {
    /// `words` start with the count.
    pub fn of(operation: Operation, words: &[u64]) -> Self {
        let mut words = words.iter().copied();
        let mut take = |is_there: bool| if is_there { words.next().unwrap_or(0) } else { 0 };
        let code = |word: u64| u8::try_from(word as u32).unwrap_or(u8::MAX);
        let (count, element, reduction) = (take(true), code(take(true)), code(take(operation.reduces())));
        let (root, peer) = (take(operation.has_root()) as u32, take(operation.has_peer()) as u32);
        let shape = Shape { operation, count, element, reduction, root };
        Self { handle: take(true), stream: take(true), shape, peer, place: 0 }
    }
}
