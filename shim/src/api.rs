//! What `libgputap_api.so` and the Rust library find in us through `dlsym`.

use crate::gaps;
use crate::guard::guarded;
use crate::labels::{steps, watch};
use crate::record::journal;
use crate::session::{self, session};
use crate::system::{HeldCancellation, KeptErrno, now_ns, peek_text};
use crate::track::{allocations, names};
use gputap_format::journal::Note;
use gputap_specs::Kind;
use std::ffi::{c_char, c_int};

fn text(address: *const c_char) -> String {
    String::from_utf8_lossy(&peek_text(address as u64, 1024).unwrap_or_default()).into()
}

/// The program sees nothing of what `work` does, and survives its failure.
fn unnoticed(work: impl FnOnce()) {
    let (_errno, _cancellation) = (KeptErrno::new(), HeldCancellation::new());
    guarded(work);
}

#[unsafe(no_mangle)]
extern "C" fn gputap_preload_mark(name: *const c_char) {
    unnoticed(|| {
        if session().recording.is_some() {
            journal::note(Note::Mark { time_ns: now_ns(), name: text(name) });
        }
    });
}

#[unsafe(no_mangle)]
extern "C" fn gputap_preload_name(object: u64, label: *const c_char) {
    if session::existing().is_none() {
        return;
    }
    unnoticed(|| {
        let by_handle =
            Kind::ALL.iter().filter_map(|&kind| names::find(kind, object)).find(|identity| identity.is_live());
        match by_handle.map(|identity| identity.name()).or_else(|| Some(allocations::name_at(object)?.0)) {
            Some(name) => names::set_label(name, text(label)),
            None => gaps::remark(|| format!("gputap_name: {object:#x} is no live object or allocation")),
        }
    });
}

#[unsafe(no_mangle)]
extern "C" fn gputap_preload_dump_enable(on: c_int) {
    crate::launch::enable_dumps(on != 0);
}

#[unsafe(no_mangle)]
extern "C" fn gputap_preload_step() {
    unnoticed(|| {
        steps::end_explicitly();
        crate::frameworks::follow_scope();
    });
}

/// The program will call `gputap_step`.
#[unsafe(no_mangle)]
extern "C" fn gputap_preload_expect_steps() {
    unnoticed(steps::expect_explicit);
}

/// 1 enters a block that is watched and -1 leaves it. 0 says that there will be such blocks.
#[unsafe(no_mangle)]
extern "C" fn gputap_preload_watch(change: c_int) {
    watch::change_depth(change);
}

#[unsafe(no_mangle)]
extern "C" fn gputap_preload_real(function: *const c_char) -> usize {
    let mut address = None;
    unnoticed(|| address = crate::linkage::real(&text(function)));
    address.unwrap_or(0)
}
