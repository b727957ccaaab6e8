//! The copies that cross between the host and the device, for `--hash`, `--transfers` and a check's evidence.

use super::copies::Transfer as Copy;
use super::driver::OwnCalls;
use super::in_flight::Hold;
use super::marker::InStream;
use super::streams::Stream;
use super::{access, peers, targets};
use crate::frameworks::torch;
use crate::observe::{Rectangle, unsettled, uploads};
use crate::pipeline::transfer::{self, Taken, Transfer};
use crate::system::peek;
use crate::track::allocations::{self, Allocation, Space};
use crate::track::ledger;
use gputap_format::element::ElementType;
use gputap_format::index::{Direction, TypeSource};
use gputap_ledger::{Access, Role};
use std::sync::Arc;

/// The uploads and read-backs of one call.
#[derive(Default)]
pub struct Crossings(Vec<(Crossing, Option<Taken>)>);

struct Crossing {
    function: &'static str,
    direction: Direction,
    host: Side,
    device: Side,
    /// `None` for an array, and for memory that came through the driver's private tables.
    allocation: Option<Arc<Allocation>>,
}

#[derive(Clone, Copy)]
struct Side {
    address: u64,
    rows: Rectangle,
}

impl Crossings {
    pub fn of(function: &'static str, copies: &[Copy]) -> Self {
        if !transfer::are_numbered() || !function.starts_with("cuMemcpy") {
            return Self::default();
        }
        Self(copies.iter().filter_map(|copy| Some((Crossing::of(function, copy)?, None))).collect())
    }

    /// What the read-backs read, where we are going to read it too.
    pub fn reads(&self) -> impl Iterator<Item = Access> {
        let read_backs = self.0.iter().map(|it| &it.0).filter(|crossing| crossing.direction == Direction::ReadBack);
        let accesses = read_backs
            .filter(|_| transfer::is_on())
            .filter_map(|it| targets::written(it.device.address, it.device.length()));
        accesses.map(|access| Access { role: Role::Read, ..access })
    }

    /// Before a call that does not promise to wait. It may still do so, and any stream may then write the memory. So our
    /// look at a read-back goes ahead of it.
    pub fn look_ahead(&mut self, stream: &Arc<Stream>) {
        for (crossing, taken) in self.0.iter_mut().filter(|it| it.0.direction == Direction::ReadBack) {
            *taken = Some(crossing.take(stream, false));
        }
    }

    /// `is_done` if the call returns only when it needs the host's memory no more.
    pub fn accepted(self, stream: &Arc<Stream>, is_done: bool) {
        for (crossing, taken) in self.0 {
            taken.unwrap_or_else(|| crossing.take(stream, is_done)).publish(|| crossing.copy(is_done));
        }
    }
}

impl Side {
    fn length(&self) -> u64 {
        self.rows.span().map_or(0, |span| span.end)
    }

    fn is_on_host(&self) -> bool {
        match allocations::at(self.address) {
            Some(allocation) => allocation.space == Space::Host,
            None => self.address != 0 && peek::<u8>(self.address).is_some(),
        }
    }
}

impl Crossing {
    fn of(function: &'static str, copy: &Copy) -> Option<Self> {
        let [to, from] = copy.rows.unwrap_or([Rectangle::line(0, copy.bytes); 2]);
        let (to, from) = (Side { address: copy.to, rows: to }, Side { address: copy.from, rows: from });
        let (direction, host, device) = match (from.is_on_host(), to.is_on_host()) {
            (true, false) => (Direction::Upload, from, to),
            (false, true) => (Direction::ReadBack, to, from),
            _ => return None,
        };
        (copy.bytes > 0).then(|| Self {
            function,
            direction,
            host,
            device,
            allocation: allocations::at(device.address),
        })
    }

    fn take(&self, stream: &Arc<Stream>, is_done: bool) -> Taken {
        let place = self.allocation.as_ref().map(|it| (it.name.to_string(), self.device.address - it.base));
        let transfer = Transfer::new(self.direction, self.function, place, self.device.rows.bytes(), self.element());
        let on_host = is_done.then_some((self.host.address, self.host.rows));
        // SAFETY: the driver has just read or written these rows, and they are the caller's until we return.
        unsafe { transfer.take(on_host, |transfer| self.on_device(transfer, stream)) }
    }

    /// The host's bytes of an accepted upload. The driver has staged pageable memory by now, but reads pinned memory only
    /// when the stream gets there.
    fn copy(&self, is_done: bool) -> uploads::Copy {
        let Side { address, rows } = self.host;
        let may_be_filled_later = || allocations::at(address).is_some() && peers::has_waited_for_host();
        if !is_done && (unsettled::touches(address, self.host.length()) || may_be_filled_later()) {
            return Err(unsettled::REASON);
        }
        uploads::copy(address, rows)
    }

    /// That of its tensor, or what a kernel has written there.
    fn element(&self) -> Option<(ElementType, TypeSource)> {
        let (address, block) = (self.device.address, torch::block_at(self.device.address));
        let written_as = || {
            let life = targets::life(
                self.allocation.as_ref().filter(|_| self.direction == Direction::ReadBack)?,
                block.as_deref(),
            )
            .0;
            ledger::read().writes.number(life, &(address..address.saturating_add(self.device.length())))
        };
        let of_tensor = block.as_ref().and_then(|block| Some((block.tensor?.element?, TypeSource::Framework)));
        of_tensor.or_else(|| Some((written_as()?.into(), TypeSource::Signature)))
    }

    /// The copy's arguments may still be wrong.
    fn on_device(&self, transfer: Transfer, stream: &Arc<Stream>) -> Taken {
        let Side { address, rows } = self.device;
        let (bytes, length) = (rows.bytes(), self.device.length());
        let is_readable = |allocation: &&Arc<Allocation>| {
            (bytes..=allocation.end() - address).contains(&length) && access::is_within_reach(allocation, stream)
        };
        let Some(allocation) = self.allocation.as_ref().filter(is_readable) else {
            return transfer.skipped("it is in an array, or in memory that gputap cannot read as one piece");
        };
        let (hold, claimed) = Hold::finding(stream, |finder| finder.claim(allocation, address..address + length));
        if claimed < length || !allocation.is_live() {
            return transfer.skipped("its memory was being freed");
        }
        let (_reading, _own) = (hold.while_enqueuing(), OwnCalls::enter(stream.context.handle));
        stream.context.prepare();
        transfer.on_device(stream.lane(), &mut InStream { address, stream }, rows)
    }
}
