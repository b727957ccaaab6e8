//! What happens when the library is loaded and when the process exits.

use crate::guard::guarded;
use crate::inherited::inheritance;
use crate::{findings, observe, session, system};
use gputap_format::index::Event;

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

#[used]
#[unsafe(link_section = ".fini_array")]
static ON_EXIT: extern "C" fn() = on_exit;

extern "C" fn on_load() {
    let _errno = system::KeptErrno::new();
    guarded(|| _ = inheritance());
    guarded(crate::interpose::nccl::redirect_new_objects);
}

/// The destructors of the program's libraries run after ours, and may still release objects. A handler that is registered
/// now, for no library, runs after them all.
extern "C" fn on_exit() {
    unsafe extern "C" {
        fn __cxa_atexit(handler: extern "C" fn(), argument: usize, library: usize) -> i32;
    }
    // SAFETY: this library is never unloaded.
    if unsafe { __cxa_atexit(conclude, 0, 0) } != 0 {
        conclude();
    }
}

/// Only closing remarks are made here. The run is valid without them.
extern "C" fn conclude() {
    let Some(session) = session::existing() else { return };
    let _cancellation = system::HeldCancellation::new();
    let mut last_finding = None;
    guarded(|| {
        crate::labels::steps::announce();
        observe::worker::abandon();
        observe::check::conclude();
        observe::coverage::conclude();
        last_finding = crate::order::conclude();
        last_finding = crate::track::leaks::conclude().or(last_finding.take());
        crate::holders::conclude();
        findings::conclude();
        crate::nccl::conclude();
        crate::record::journal::conclude();
    });
    session.index(&[Event::Exited]);
    if let Some(message) = last_finding {
        guarded(|| findings::act(&message, None));
    }
}
