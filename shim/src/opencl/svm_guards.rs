//! Guards and poison for SVM and unified shared memory. The driver allocates the guards too, and the program hears
//! only of the part between.

use super::allocator::Allocator;
use super::driver::check;
use super::filling::Filling;
use super::table::Table;
use crate::call::Call;
use crate::observe::guards::{self, Guards};
use crate::observe::poison;
use crate::track::allocations;
use gputap_format::journal::Name;
use opencl_sys::CL_TRUE;
use std::ptr::{null, null_mut};
use std::sync::Arc;

const GUARD: u64 = guards::SIZE as u64;

/// By the program's address.
static GUARDED: Table<(Name, Arc<Guards>)> = Table::new();

/// Forwards an allocation, and returns its guards if it has any. They count once they are passed to [`adopt`].
pub fn allocate(call: &mut Call, allocator: Allocator) -> Option<Arc<Guards>> {
    let size = call.parameter::<u64>(&["size"])?;
    let (context, bytes, alignment) = (call.first(), call.get(size), call.arg("alignment"));
    let mut guards = None;
    if let Some(outer) = guards::outer_size(bytes).filter(|_| guards::is_on() && alignment <= GUARD) {
        call.replace(size, outer);
        guards = (call.forward() && call.value != 0).then(|| Guards::new(bytes));
    }
    if guards.is_none() {
        call.restore();
        call.forward();
    }
    if call.value != 0 && (guards.is_some() || poison::is_on()) {
        let copy = |queue, filling: &Filling| {
            let (to, from) = (call.value as *mut u8, filling.address);
            // SAFETY: the allocation is as large as the filling, and the program has not seen it yet.
            let code = unsafe { allocator.copy(queue, CL_TRUE, to, from, filling.bytes, 0, null(), null_mut()) };
            check(allocator.copy_function(), code)
        };
        let device = call.named("device").filter(|&device| device != 0);
        if !Filling::new(bytes, 0, guards.as_deref()).is_some_and(|filling| filling.upload(context, device, copy)) {
            guards.iter().for_each(|guards| guards.abandon());
        }
    }
    guards.inspect(|_| call.value += GUARD)
}

pub fn adopt(address: u64, name: Name, guards: Arc<Guards>) {
    GUARDED.insert(address, (name, guards));
}

/// The guards of the live allocation that starts at `address`.
pub fn of(address: u64) -> Option<Arc<Guards>> {
    let (name, guards) = &*guards::is_on().then(|| GUARDED.get(address))??;
    allocations::at(address).filter(|live| live.name == *name).map(|_| guards.clone())
}

/// Whether this address is in a guard of a live allocation.
pub fn holds(address: u64) -> bool {
    let near = allocations::near(address, GUARD);
    near.iter().any(|allocation| of(allocation.base).is_some()) && allocations::at(address).is_none()
}

/// What the driver knows an allocation by.
pub fn start(address: u64) -> u64 {
    if of(address).is_some() { address - GUARD } else { address }
}
