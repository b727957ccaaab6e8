//! The monotonic clock for a thread that reads it twice in every call. The processor's counter costs less than half as much,
//! so the system's clock is asked only now and then, and the counter carries on from there for as long as the two agree.

use gputap_format::processor::ticks;

/// How far the counter is followed: about 100 µs.
const SPAN: u64 = 1 << 18;
/// A reading of the system's clock that takes more ticks was interrupted.
const SLOWEST_READING: u64 = 1 << 10;

/// Nanoseconds on the monotonic clock.
#[inline]
pub fn now_ns() -> u64 {
    read(libc::CLOCK_MONOTONIC)
}

/// The same to within some milliseconds, for a fraction of the cost.
#[inline]
pub fn coarse_now_ns() -> u64 {
    read(libc::CLOCK_MONOTONIC_COARSE)
}

#[inline]
fn read(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is a valid place for the answer.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

#[derive(Clone, Copy, Default)]
struct Reading {
    ticks: u64,
    ns: u64,
}

#[derive(Default)]
pub struct Clock {
    /// The rate is measured from `first` to `latest`.
    first: Reading,
    latest: Reading,
    /// Nanoseconds for 2^32 ticks.
    rate: u64,
    /// `SPAN`, or 0 while the counter is not trusted.
    reach: u64,
    given_ns: u64,
}

impl Clock {
    #[inline]
    pub fn now_ns(&mut self) -> u64 {
        let now = ticks();
        let elapsed = now.wrapping_sub(self.latest.ticks);
        let ns =
            if elapsed < self.reach { self.latest.ns + ((elapsed * self.rate) >> 32) } else { self.ask_system(now) };
        self.given_ns = self.given_ns.max(ns);
        self.given_ns
    }

    #[cold]
    fn ask_system(&mut self, before: u64) -> u64 {
        let reading = Reading { ns: now_ns(), ticks: ticks() };
        if reading.ticks.wrapping_sub(before) < SLOWEST_READING && before.wrapping_sub(self.latest.ticks) >= SPAN {
            self.adjust(reading);
        }
        reading.ns
    }

    fn adjust(&mut self, reading: Reading) {
        let rate_since = |start: Reading| {
            let (ns, ticks) = (reading.ns.wrapping_sub(start.ns), reading.ticks.wrapping_sub(start.ticks));
            (ns as f64 / ticks as f64 * 2f64.powi(32)).min(u64::MAX as f64 / (2 * SPAN) as f64) as u64
        };
        // They part where the machine slept, or where its cores' counters differ.
        let agree = rate_since(self.latest).abs_diff(self.rate) < self.rate / 256;
        if !agree {
            self.first = self.latest;
        }
        (self.rate, self.reach, self.latest) = (rate_since(self.first), if agree { SPAN } else { 0 }, reading);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_counter_is_followed_only_while_it_agrees_with_the_system() {
        let mut clock = Clock::default();
        let mut read = |step: u64, jump: u64| {
            clock.adjust(Reading { ticks: step * 4_000_000 + jump, ns: 7_000_000_000 + step * 1_000_000 });
            (clock.reach > 0).then_some(clock.rate)
        };
        let quarter = Some(1 << 30);
        assert_eq!([1, 2, 3, 4].map(|step| read(step, 0)), [None, None, quarter, quarter]);
        assert_eq!([5, 6, 7].map(|step| read(step, 900_000)), [None, None, quarter]);
    }
}
