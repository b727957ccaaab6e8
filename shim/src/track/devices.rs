//! Notes the devices that the program uses.

use crate::session::session;
use crate::system::{Lock, PerProcess};
use gputap_format::index::Api;
use std::collections::HashSet;

static USED: PerProcess<Lock<HashSet<(Api, u64)>>> = PerProcess::new();

/// Whether this is the first use of a device, known by handle or ordinal, and anyone wants to know about it.
pub fn is_news(api: Api, device: u64) -> bool {
    (session().recording.is_some() || session().settings.info) && USED.lock().insert((api, device))
}
