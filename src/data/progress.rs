//! A bar on the terminal for work that turns out to be long. The readers of dumps advance it.

use indicatif::{ProgressBar, ProgressStyle};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// Quick work should not flicker.
const PATIENCE: Duration = Duration::from_millis(300);

/// The bar, and the bytes done.
static CURRENT: Mutex<Option<(ProgressBar, u64)>> = Mutex::new(None);

fn current() -> MutexGuard<'static, Option<(ProgressBar, u64)>> {
    CURRENT.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The bar goes when this is dropped.
pub struct Progress(());

impl Progress {
    /// `bytes` is how much data the work may pass over.
    pub fn start(doing: &str, bytes: u64) -> Self {
        let template = format!("{doing} {{wide_bar}} {{bytes}} of {{total_bytes}}");
        let style = ProgressStyle::with_template(&template).unwrap_or_else(|_| ProgressStyle::default_bar());
        *current() = Some((ProgressBar::new(bytes).with_style(style), 0));
        Self(())
    }

    pub fn advance(bytes: u64) {
        if let Some((bar, done)) = &mut *current() {
            *done = done.saturating_add(bytes);
            if bar.elapsed() > PATIENCE {
                bar.set_position(bar.length().map_or(*done, |length| length.min(*done)));
            }
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some((bar, _)) = current().take().filter(|(bar, _)| bar.position() > 0) {
            bar.finish_and_clear();
        }
    }
}
