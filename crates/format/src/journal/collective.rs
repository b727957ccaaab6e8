//! The journal's records about NCCL: who is in a communicator, what each rank has called, and where it stands.

use super::cursor::{Cursor, put_counted};
use std::ops::RangeInclusive;

pub(super) const KINDS: RangeInclusive<u8> = MEMBER..=PULSE;
const MEMBER: u8 = 20;
const CALLED: u8 = 21;
const REFUSED: u8 = 22;
const STATE: u8 = 23;
const PULSE: u8 = 24;

/// Stands for a number that is absent.
const NONE: u64 = u64::MAX;

#[derive(Clone, Debug, PartialEq)]
pub enum Collective {
    Member(Member),
    Called(Called),
    /// NCCL has refused this call, so the next one takes its number.
    Refused {
        lane: Lane,
        number: u64,
    },
    State(State),
    /// A process with communicators is still alive. `line` is where its Python thread is, or empty.
    Pulse {
        time_ns: u64,
        line: String,
    },
}

/// One rank of one communicator.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Seat {
    /// A hash that is the same on all its ranks.
    pub communicator: u64,
    pub rank: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Member {
    pub seat: Seat,
    pub size: u32,
    /// All ranks were in its set-up at some moment between these two.
    pub begun_ns: u64,
    pub ready_ns: Option<u64>,
    pub is_destroyed: bool,
    pub is_aborted: bool,
    /// NCCL has reported that a peer is gone.
    pub has_lost_peer: bool,
}

/// Calls that NCCL matches in their order: a rank's collectives, or its transfers in one direction with one peer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Lane {
    pub seat: Seat,
    /// The sender and the receiver.
    pub pair: Option<(u32, u32)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Called {
    pub lane: Lane,
    /// From 1.
    pub number: u64,
    /// How many of the lane's calls had gone into graphs before. Those have no number.
    pub captured: u64,
    pub time_ns: u64,
    pub shape: Shape,
    /// The id of a place in the index, or 0.
    pub place: u32,
}

/// How far a lane has come.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct State {
    pub lane: Lane,
    pub called: u64,
    pub captured: u64,
    /// Its first call that has not finished. The communicator's set-up is 0.
    pub open: Option<u64>,
    /// That call's last launch.
    pub launch: Option<u64>,
    /// It has not moved since `since_ns`, which is long ago. Another record will follow when it does.
    pub is_stalled: bool,
    pub since_ns: u64,
    pub time_ns: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Shape {
    pub operation: Operation,
    pub count: u64,
    /// An `ncclDataType_t`, and an `ncclRedOp_t`. These and `root` are 0 where the operation has none.
    pub element: u8,
    pub reduction: u8,
    pub root: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Operation {
    AllReduce,
    Reduce,
    ReduceScatter,
    Broadcast,
    AllGather,
    AllToAll,
    Gather,
    Scatter,
    Send,
    Receive,
    /// Recorded by a later version.
    #[default]
    Other,
}

impl Operation {
    const NAMES: [(Self, &str); 10] = [
        (Self::AllReduce, "all-reduce"),
        (Self::Reduce, "reduce"),
        (Self::ReduceScatter, "reduce-scatter"),
        (Self::Broadcast, "broadcast"),
        (Self::AllGather, "all-gather"),
        (Self::AllToAll, "all-to-all"),
        (Self::Gather, "gather"),
        (Self::Scatter, "scatter"),
        (Self::Send, "send"),
        (Self::Receive, "receive"),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES.get(self as usize).map_or("collective", |named| named.1)
    }

    pub fn reduces(self) -> bool {
        matches!(self, Self::AllReduce | Self::Reduce | Self::ReduceScatter)
    }

    pub fn has_root(self) -> bool {
        matches!(self, Self::Reduce | Self::Broadcast | Self::Gather | Self::Scatter)
    }

    pub fn has_peer(self) -> bool {
        matches!(self, Self::Send | Self::Receive)
    }
}

impl Collective {
    /// Appends the record's body, and returns its kind.
    pub(super) fn encode(&self, out: &mut Vec<u8>) -> u8 {
        let mut put = |words: &[u64]| words.iter().for_each(|word| out.extend_from_slice(&word.to_le_bytes()));
        match *self {
            Self::Member(Member { seat, size, begun_ns, ready_ns, is_destroyed, is_aborted, has_lost_peer }) => {
                let flags = u64::from(is_destroyed) | u64::from(is_aborted) << 1 | u64::from(has_lost_peer) << 2;
                put(&[seat.communicator, halves(seat.rank, size), begun_ns, ready_ns.unwrap_or(NONE), flags]);
                MEMBER
            }
            Self::Called(Called { lane, number, captured, time_ns, shape, place }) => {
                let codes = u32::from_le_bytes([shape.operation as u8, shape.element, shape.reduction, 0]);
                put(&lane.words(place));
                put(&[number, captured, time_ns, shape.count, halves(shape.root, codes)]);
                CALLED
            }
            Self::Refused { lane, number } => {
                put(&lane.words(0));
                put(&[number]);
                REFUSED
            }
            Self::State(State { lane, called, captured, open, launch, is_stalled, since_ns, time_ns }) => {
                put(&lane.words(is_stalled.into()));
                put(&[called, captured, open.unwrap_or(NONE), launch.unwrap_or(NONE), since_ns, time_ns]);
                STATE
            }
            Self::Pulse { time_ns, ref line } => {
                put(&[time_ns]);
                put_counted(out, line.as_bytes());
                PULSE
            }
        }
    }

    pub(super) fn decode(kind: u8, mut body: Cursor) -> Option<Self> {
        let given = |word: u64| (word != NONE).then_some(word);
        if kind == PULSE {
            return Some(Self::Pulse { time_ns: body.u64()?, line: body.text()? });
        }
        let (seat, extra) = (Seat { communicator: body.u64()?, rank: body.u32()? }, body.u32()?);
        if kind == MEMBER {
            let (begun_ns, ready_ns, flags) = (body.u64()?, given(body.u64()?), body.u64()?);
            let [is_destroyed, is_aborted, has_lost_peer] = [1, 2, 4].map(|bit| flags & bit != 0);
            let member = Member { seat, size: extra, begun_ns, ready_ns, is_destroyed, is_aborted, has_lost_peer };
            return Some(Self::Member(member));
        }
        let lane = Lane { seat, pair: given(body.u64()?).map(|pair| (pair as u32, (pair >> 32) as u32)) };
        Some(match kind {
            CALLED => {
                let (number, captured, time_ns) = (body.u64()?, body.u64()?, body.u64()?);
                let (count, root, [operation, element, reduction, _]) =
                    (body.u64()?, body.u32()?, body.u32()?.to_le_bytes());
                let operation = Operation::NAMES.get(usize::from(operation)).map_or(Operation::Other, |it| it.0);
                let shape = Shape { operation, count, element, reduction, root };
                Self::Called(Called { lane, number, captured, time_ns, shape, place: extra })
            }
            REFUSED => Self::Refused { lane, number: body.u64()? },
            _ => Self::State(State {
                lane,
                is_stalled: extra & 1 != 0,
                called: body.u64()?,
                captured: body.u64()?,
                open: given(body.u64()?),
                launch: given(body.u64()?),
                since_ns: body.u64()?,
                time_ns: body.u64()?,
            }),
        })
    }
}

impl Lane {
    /// There is room for one more field between the rank and the pair.
    fn words(self, extra: u32) -> [u64; 3] {
        [self.seat.communicator, halves(self.seat.rank, extra), self.pair.map_or(NONE, |(from, to)| halves(from, to))]
    }
}

fn halves(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}
