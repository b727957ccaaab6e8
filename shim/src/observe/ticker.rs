//! A thread of ours that looks at things a hundred times a second, for what must be in the run before the process is killed.

use crate::guard::guarded;
use crate::system::{Lock, PerProcess, spawn_unsignalled};
use std::time::Duration;

const INTERVAL: Duration = Duration::from_millis(10);

type Look = fn();

static LOOKS: PerProcess<Lock<Vec<Look>>> = PerProcess::new();

/// Has `look` called from now on. It must not wait for anything.
pub fn add(look: Look) {
    let mut looks = LOOKS.lock();
    looks.push(look);
    if looks.len() == 1
        && let Err(error) = spawn_unsignalled("gputap-progress", tick)
    {
        drop(looks);
        crate::gaps::remark(|| {
            format!("gputap cannot start a thread ({error}), so a hang is not pinned on its launch")
        });
    }
}

fn tick() {
    loop {
        std::thread::sleep(INTERVAL);
        let looks = LOOKS.lock().clone();
        looks.into_iter().for_each(guarded);
    }
}
