//! Holds a finding's action back until the dumps that were asked for are in their files.

use super::worker;
use crate::findings;
use gputap_format::index::Finding;

/// [`findings::raise`] for a thread of the program's, which is ahead of the device and of our own thread.
pub fn raise(key: Option<String>, finding: Finding) {
    let (message, launch) = (finding.message.clone(), finding.launch);
    if findings::raise_pending(key, finding) {
        if findings::would_stop() {
            worker::drain();
        }
        findings::act(&message, launch);
    }
}
