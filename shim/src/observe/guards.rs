//! The `bounds` check. The API's side allocates [`SIZE`] more bytes on either side of a buffer and fills them; after a
//! launch they are copied back and judged here.

pub use crate::track::guards::{Guards, SIZE};

use super::argument::Argument;
use super::claims;
use super::staging::Piece;
use super::worker::{self, Fence, Lane};
use crate::findings;
use crate::gaps;
use crate::session::settings;
use crate::track::guards::Damage;
use gputap_format::index::Concern;
use gputap_format::index::{Finding, FindingKind};
use gputap_format::journal::Name;
use gputap_format::settings::Check;
use gputap_format::text::counted;
use std::sync::Arc;

#[inline]
pub fn is_on() -> bool {
    settings().checks(Check::Bounds)
}

/// The size to allocate for a buffer of `bytes`. `None` for a size that the driver must refuse as it is.
pub fn outer_size(bytes: u64) -> Option<u64> {
    bytes.checked_add(2 * SIZE as u64).filter(|_| bytes > 0)
}

/// Says, once for each `kind`, that memory of this kind (`managed allocations`) has no guards.
pub fn cannot_guard(kind: &'static str) {
    let remedy = if kind.contains("pool") { "add --exact-extents" } else { gaps::NO_REMEDY };
    gaps::report_kind(kind, &[Concern::Bounds], remedy, || {
        format!("bounds: {kind} cannot be guarded; stray writes around such memory go unseen")
    });
}

impl Guards {
    /// Judges the guards as a launch left them. `copy` enqueues, behind the launch, a copy of both to the `2 * SIZE` bytes
    /// that it is given, the first guard first. `owner` is the guarded memory, of which the argument may be a part.
    pub fn check(
        self: &Arc<Self>,
        lane: Lane,
        owner: Name,
        argument: Argument,
        copy: impl FnOnce(*mut u8) -> Result<Fence, String>,
    ) {
        let missed = |reason: String| {
            gaps::report(&[Concern::Bounds], "run again with --sync", || {
                format!("bounds: a launch was not checked: {reason}")
            })
        };
        if self.is_abandoned() {
            return;
        }
        if !worker::has_room() {
            return missed("too many checks wait for launches that do not finish".into());
        }
        let started = Piece::take(2 * SIZE).and_then(|piece| Ok((copy(piece.address())?, piece)));
        let (fence, piece) = match started {
            Ok(started) => started,
            Err(reason) => return missed(reason),
        };
        let guards = self.clone();
        worker::after(lane, Some(claims::vouch(fence)), move |copied| match copied {
            // They may have been given another use before the copy ran.
            Ok(()) if guards.is_abandoned() => {}
            // SAFETY: the fence says that the copy is done.
            Ok(()) => guards.judge(owner, &argument, unsafe { piece.bytes() }),
            Err(reason) => missed(reason),
        });
    }

    fn judge(&self, owner: Name, argument: &Argument, both: &[u8]) {
        for damage in self.fresh_damage(both).into_iter().filter(|_| argument.is_in_scope) {
            let Damage { first, last, .. } = damage;
            let side = if first < 0 { "before the start" } else { "past the end" };
            let whole = if owner == argument.memory { String::new() } else { format!("{owner}, which holds ") };
            let deed = format!("wrote {side} of {whole}{}, at byte offset {first}", argument.title());
            let changed = counted(damage.count, "guard byte");
            let mut reasons =
                vec![format!("{owner} has {} bytes; {changed} changed, at offsets {first} to {last}", self.bytes)];
            // The last element's outer bytes may happen to equal the fill.
            if first < 8 - SIZE as i64 || last >= self.back() as i64 - 8 {
                reasons.push(format!("the guard has only {SIZE} bytes, so other memory may be damaged too"));
            }
            if argument.is_after_graph {
                let doubt = "it was looked at after its whole graph, so a later node with that memory may be to blame";
                reasons.push(doubt.into());
            }
            let finding = Finding { offset: Some(first), ..argument.finding(FindingKind::Bounds, &deed, reasons) };
            findings::raise(argument.key(side), finding);
        }
    }
}
