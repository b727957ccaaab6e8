//! The settings that hold at this moment. `gputap set` replaces them as a whole, and the old ones stay valid.

use gputap_format::settings::Settings;
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering};

pub struct Current {
    settings: AtomicPtr<Settings>,
    changes: AtomicU32,
}

impl Current {
    pub(super) fn new(settings: Settings) -> Self {
        Self { settings: AtomicPtr::new(Box::leak(settings.into())), changes: AtomicU32::new(0) }
    }

    pub fn replace(&self, settings: Settings) {
        self.settings.store(Box::leak(settings.into()), Ordering::Release);
        self.changes.fetch_add(1, Ordering::Release);
    }

    /// How often they have been replaced. The settings that are read afterwards are at least that new.
    #[inline]
    pub fn changes(&self) -> u32 {
        self.changes.load(Ordering::Acquire)
    }
}

impl std::ops::Deref for Current {
    type Target = Settings;

    #[inline]
    fn deref(&self) -> &Settings {
        // SAFETY: it points to a leaked box, which nothing changes.
        unsafe { &*self.settings.load(Ordering::Acquire) }
    }
}
