//! The sites that ask the driver for memory, each described once.

use crate::system::{HandleMap, PerProcess};
use gputap_format::memory::Site;
use std::sync::OnceLock;

/// It has one address for good, by which an account finds its total.
pub struct KnownSite(pub Site);

static SITES: PerProcess<HandleMap<OnceLock<KnownSite>>> = PerProcess::new();

/// `key` is a hash of all that `describe` looks at.
pub fn site(key: u64, describe: impl FnOnce() -> Site) -> &'static KnownSite {
    SITES.get_or_default(key).get_or_init(|| KnownSite(describe()))
}
