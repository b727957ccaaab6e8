//! Writes the run of a job with many ranks, which hangs because one has not come to its last all-reduce.

use super::written::{Written, queue};
use gputap_format::index::{self, Event};
use gputap_format::journal::Note;
use gputap_format::journal::collective::{Called, Collective, Lane, Member, Operation, Seat, Shape, State};
use std::path::Path;

const SECOND: u64 = 1_000_000_000;
const RANKS_PER_HOST: u32 = 8;

/// Each step has an all-reduce among the ranks of a host, and then one among those that have the same place in theirs.
#[derive(Clone, Copy)]
pub struct HungJob {
    pub ranks: u32,
    pub steps: u64,
    /// It is at `train.py:97`, before the last step. So its host waits for it, and all others for that host.
    pub absent: u32,
    /// It has no folder.
    pub missing: Option<u32>,
    /// How far the first host's calendar is ahead.
    pub clock_error_ns: u64,
}

impl HungJob {
    pub fn write(self, run: &Path) {
        (0..self.ranks).filter(|&rank| Some(rank) != self.missing).for_each(|rank| self.write_rank(run, rank));
    }

    fn write_rank(self, run: &Path, rank: u32) {
        let (host, place) = (rank / RANKS_PER_HOST, rank % RANKS_PER_HOST);
        // Each host was booted at another time.
        let started_ns = u64::from(host) * 1000 * SECOND;
        let started_unix_ns = SECOND + u64::from(rank) + if host == 0 { self.clock_error_ns } else { 0 };
        let info = index::Process { host: format!("node{host}"), pid: rank, rank: Some(rank), ..Default::default() };
        let mut out = Written::with(run, index::Process { started_ns, started_unix_ns, ..info });
        out.event(Event::Place {
            id: 1,
            place: index::Place { source: Some("train.py:60".into()), ..Default::default() },
        });
        let tell = |out: &mut Written, record| out.note(Note::Collective(record));
        let seats = [(1 + host, place, RANKS_PER_HOST), (100_000 + place, host, self.ranks / RANKS_PER_HOST)];
        let lanes = seats.map(|(identity, rank, size)| {
            let seat = Seat { communicator: u64::from(identity) << 32, rank };
            let member = Member { seat, size, begun_ns: started_ns, ready_ns: Some(started_ns), ..Member::default() };
            tell(&mut out, Collective::Member(member));
            Lane { seat, pair: None }
        });
        let is_absent = rank == self.absent;
        let steps = self.steps - u64::from(is_absent);
        for number in 1..=steps {
            // The ranks on the absent one's host block before the second all-reduce.
            let is_blocked = number == self.steps && host == self.absent / RANKS_PER_HOST;
            for &lane in &lanes[..2 - usize::from(is_blocked)] {
                out.launch(&format!("layer{}", number % 50), queue(1), None);
                let shape = Shape { operation: Operation::AllReduce, count: 1024, element: 7, ..Shape::default() };
                let call = Called { lane, number, captured: 0, time_ns: out.now, shape, place: 1 };
                tell(&mut out, Collective::Called(call));
                let last = out.launch("ncclDevKernel_AllReduce", queue(1), None).number - 1;
                out.note(Note::Passed { queue: queue(1), first: 1, last: last + u64::from(number < self.steps) });
            }
        }
        let (since_ns, time_ns) = (out.now, out.now + 10 * SECOND);
        if !is_absent {
            let lane = lanes[usize::from(host != self.absent / RANKS_PER_HOST)];
            let state = State { lane, called: steps, open: Some(steps), since_ns, time_ns, ..State::default() };
            tell(&mut out, Collective::State(State { is_stalled: true, ..state }));
        }
        tell(&mut out, Collective::Pulse { time_ns, line: format!("train.py:{}", if is_absent { 97 } else { 61 }) });
        if !is_absent {
            out.enter("cuCtxSynchronize");
        }
    }
}
