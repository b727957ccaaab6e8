//! The process's communicators, each with an identity that all its ranks arrive at by themselves.

use super::batch;
use super::functions::Request;
use super::lane::{Calls, tell};
use crate::linkage::objects;
use crate::system::{Lock, PerProcess, now_ns, peek};
use gputap_format::journal::collective::{Collective, Lane, Member, Operation, Seat};
use std::collections::{BTreeMap, HashMap};
use std::ffi::c_int;
use std::hash::{DefaultHasher, Hash, Hasher};

/// So many that are gone still outlive the journal's size limit.
const MOST_CLOSED: usize = 16;

#[derive(Default)]
pub struct Communicators {
    /// Oldest first.
    pub all: Vec<Communicator>,
    /// How many have been made from the same source.
    made: HashMap<u64, u64>,
}

pub static COMMUNICATORS: PerProcess<Lock<Communicators>> = PerProcess::new();

pub struct Communicator {
    /// Its size is 0 until that and its rank are known.
    member: Member,
    handle: Option<u64>,
    /// Where NCCL puts the handle, and whether the call that was told so has returned.
    out: u64,
    is_due: bool,
    /// An address in its copy of NCCL.
    library: usize,
    lanes: BTreeMap<Option<(u32, u32)>, Calls>,
}

/// Equal in all processes. A unique id lets anybody join the job, so only this goes into the run.
pub fn hash_of(source: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    source.hash(&mut hasher);
    hasher.finish()
}

impl Communicators {
    /// 1 for the first communicator that is made from this source.
    pub fn count(&mut self, source: impl Hash) -> u64 {
        let count = self.made.entry(hash_of(source)).or_default();
        *count += 1;
        *count
    }

    /// Before the call that makes it.
    pub fn begin(&mut self, seat: Seat, size: u32, out: u64, library: usize) {
        self.all.retain(|earlier| earlier.handle.is_some() || earlier.is_closed() || earlier.out != out);
        let member = Member { seat, size, begun_ns: now_ns(), ..Member::default() };
        let mut new = Communicator { member, handle: None, out, is_due: false, library, lanes: BTreeMap::new() };
        new.introduce();
        self.all.push(new);
    }

    /// The call that makes it has returned.
    pub fn returned(&mut self, out: u64, has_failed: bool) {
        let is_meant = |it: &Communicator| it.out == out && !it.is_due;
        self.all.iter_mut().filter(|it| is_meant(it)).for_each(|it| {
            it.is_due = true;
            if has_failed {
                it.close(true);
            }
        });
    }

    /// A group or a non-blocking split stores its handles after the call has returned.
    pub fn collect_handles(&mut self) {
        for new in self.all.iter_mut().filter(|it| it.is_due && it.handle.is_none() && !it.is_closed()) {
            new.handle = peek(new.out).filter(|&handle| handle != 0);
        }
    }

    pub fn find(&mut self, handle: u64) -> Option<&mut Communicator> {
        let position = |all: &Self| all.all.iter().rposition(|it| it.handle == Some(handle));
        let at = position(self).or_else(|| {
            self.collect_handles();
            position(self)
        })?;
        Some(&mut self.all[at])
    }

    pub fn handle_at(&self, out: u64) -> Option<u64> {
        self.all.iter().rfind(|it| it.out == out)?.handle
    }

    fn forget_oldest_closed(&mut self) {
        if self.all.iter().filter(|it| it.is_closed()).count() > MOST_CLOSED
            && let Some(oldest) = self.all.iter().position(Communicator::is_closed)
        {
            self.all.remove(oldest);
        }
    }
}

/// Its set-up has succeeded, so NCCL can be asked about it.
pub fn note_ready(handle: u64) {
    let unready = |it: &mut Communicator| it.member.ready_ns.is_none().then_some((it.member, it.library));
    let Some((mut member, library)) = COMMUNICATORS.lock().find(handle).and_then(unready) else { return };
    if member.size == 0
        && let (Some(rank), Some(size)) =
            (ask(library, "ncclCommUserRank", handle), ask(library, "ncclCommCount", handle))
    {
        (member.seat.rank, member.size) = (rank, size);
    }
    if let Some(communicator) = COMMUNICATORS.lock().find(handle) {
        communicator.member = Member { ready_ns: Some(now_ns()), ..member };
        communicator.introduce();
    }
}

fn ask(library: usize, function: &str, handle: u64) -> Option<u32> {
    type Query = unsafe extern "C" fn(u64, &mut c_int) -> c_int;
    let (address, mut answer) = (objects::containing(library, |object| object.function(function))??, 0);
    // SAFETY: both queries have this signature, and the communicator is a live one of that library.
    let result = unsafe { std::mem::transmute::<usize, Query>(address)(handle, &mut answer) };
    u32::try_from(answer).ok().filter(|_| result == 0)
}

/// The last word on it. An abort ends its kernels, so that must be told before the call.
pub fn close(handle: u64, is_aborted: bool) {
    batch::refresh();
    let mut communicators = COMMUNICATORS.lock();
    if let Some(communicator) = communicators.find(handle) {
        communicator.close(is_aborted);
    }
    communicators.forget_oldest_closed();
    drop(communicators);
    batch::end(|batch| batch.has_communicator(handle));
}

/// The program is likely to end now, before the stall would be told.
pub fn note_lost_peer(handle: u64) {
    batch::refresh();
    if let Some(communicator) = COMMUNICATORS.lock().find(handle).filter(|it| !it.member.has_lost_peer) {
        communicator.member.has_lost_peer = true;
        communicator.look(now_ns());
        communicator.tell_all(now_ns());
    }
}

impl Communicator {
    pub fn seat(&self) -> Seat {
        self.member.seat
    }

    pub fn is_ready(&self) -> bool {
        self.member.ready_ns.is_some()
    }

    fn is_closed(&self) -> bool {
        self.member.is_destroyed || self.member.is_aborted
    }

    /// A rank that is alone waits for nobody.
    pub fn has_peers(&self) -> bool {
        self.member.size > 1
    }

    fn introduce(&mut self) {
        if self.has_peers() {
            self.lane(None);
            tell(Collective::Member(self.member));
        }
    }

    fn lane(&mut self, pair: Option<(u32, u32)>) -> &mut Calls {
        let seat = self.member.seat;
        self.lanes.entry(pair).or_insert_with(|| Calls::new(Lane { seat, pair }, now_ns()))
    }

    /// `None` if no other rank has a part in it.
    pub fn lane_of(&mut self, request: &Request) -> Option<&mut Calls> {
        let rank = self.member.seat.rank;
        let pair = match request.shape.operation {
            Operation::Send => Some((rank, request.peer)),
            Operation::Receive => Some((request.peer, rank)),
            _ => None,
        };
        (self.has_peers() && pair != Some((rank, rank))).then(|| self.lane(pair))
    }

    pub fn look(&mut self, now_ns: u64) {
        let is_setting_up = !self.is_ready();
        if !self.is_closed() {
            self.lanes.values_mut().for_each(|lane| lane.look(is_setting_up, now_ns));
        }
    }

    /// The member comes first, so a journal that still has it has the lanes too.
    pub fn tell_all(&self, now_ns: u64) {
        if self.has_peers() {
            tell(Collective::Member(self.member));
            self.lanes.values().for_each(|lane| lane.tell_all(now_ns));
        }
    }

    fn close(&mut self, is_aborted: bool) {
        self.look(now_ns());
        (self.handle, self.member.is_destroyed, self.member.is_aborted) = (None, !is_aborted, is_aborted);
        self.tell_all(now_ns());
    }
}
