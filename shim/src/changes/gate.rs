//! Lets one thread do something while no other is in the middle of a launch.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::thread::sleep;
use std::time::{Duration, Instant};

const NAP: Duration = Duration::from_micros(100);
/// A launch may wait in the driver for one that is kept out.
const PATIENCE: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Gate {
    inside: AtomicU32,
    is_closed: AtomicBool,
}

pub struct Inside<'a>(&'a Gate);

pub struct Closed<'a>(&'a Gate);

impl Gate {
    #[inline]
    pub fn enter(&self) -> Inside<'_> {
        loop {
            self.inside.fetch_add(1, SeqCst);
            let inside = Inside(self);
            if !self.is_closed.load(SeqCst) {
                return inside;
            }
            drop(inside);
            while self.is_closed.load(SeqCst) {
                sleep(NAP);
            }
        }
    }

    /// `None` if those inside do not leave soon. One thread at a time may call this.
    pub fn close(&self) -> Option<Closed<'_>> {
        self.is_closed.store(true, SeqCst);
        let (closed, began) = (Closed(self), Instant::now());
        while self.inside.load(SeqCst) > 0 {
            (began.elapsed() < PATIENCE).then(|| sleep(NAP))?;
        }
        Some(closed)
    }
}

impl Drop for Inside<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.inside.fetch_sub(1, SeqCst);
    }
}

impl Drop for Closed<'_> {
    fn drop(&mut self) {
        self.0.is_closed.store(false, SeqCst);
    }
}
