//! The arguments that the driver takes as they are, and that the kernel cannot use.

use crate::cuda::launch::Job;
use crate::cuda::targets::{self, Word};
use crate::cuda::unread::Obstacle;
use crate::order::{self, Parameter, Party, scalars};
use crate::system::peek;
use crate::track::allocations;
use gputap_format::element::Number;

/// For an accepted launch of one of the program's own kernels.
pub fn check(job: &Job, party: &Party) {
    let has_floats = job.targets.iter().any(|it| it.buffer.element.is_some_and(|element| element.number.is_float()));
    for (arg, (_, bytes)) in job.invocation.args().enumerate() {
        let number = match job.declaration(arg).0 {
            Some("float") => Number::F32,
            Some("double") => Number::F64,
            Some("int") => Number::I32,
            _ => continue,
        };
        scalars::check(party, || job.parameter(arg as u32, None), number, bytes, has_floats);
    }
    for word in targets::words(&job.invocation) {
        let offset = (word.param.place.len() != 8).then_some(word.offset as u32);
        let is_this = |buffer: &gputap_format::index::Buffer| (buffer.arg, buffer.arg_offset) == (word.arg, offset);
        let obstacle = match job.unread.iter().find(|unread| is_this(&unread.buffer)) {
            Some(unread) => unread.obstacle,
            None if is_in_plain_struct(&word) && is_stray(word.value) => Obstacle::at_stray(word.value, &job.stream),
            None => continue,
        };
        check_pointer(party, &job.parameter(word.arg, offset), word.value, obstacle);
    }
}

/// The classes of C++ libraries carry pointers that are meant for the host alone.
fn is_in_plain_struct(word: &Word) -> bool {
    let declared = word.param.declared.as_ref().filter(|_| word.param.place.len() > 8);
    declared.is_some_and(|declared| !declared.text.contains(['<', ':', '{']))
}

fn is_stray(address: u64) -> bool {
    allocations::at(address).is_none() && (peek::<u8>(address).is_some() || allocations::freed_at(address).is_some())
}

fn check_pointer(party: &Party, parameter: &Parameter, address: u64, obstacle: Obstacle) {
    let is_on_host = || allocations::at(address - 1).is_none() && peek::<u8>(address).is_some();
    let (what, remedy) = match obstacle {
        // `order` says more of it.
        Obstacle::Freed if order::checks_order() && parameter.offset.is_none() => return,
        Obstacle::Freed => {
            (format!("is stale: {}", allocations::explain_stray(address)), "free it after its last launch")
        }
        Obstacle::NoAccess => {
            ("points to memory that this device has no access to".into(), "grant that with cuMemSetAccess")
        }
        Obstacle::Nothing if is_on_host() => (
            "points to the host's own memory, which this device cannot reach".into(),
            "copy it to the device, or take it from cuMemAllocHost",
        ),
        _ => return,
    };
    let reason = match parameter.offset {
        Some(_) => format!("not proven: it is harmless if the kernel never follows it; to mend it, {remedy}"),
        None => format!("to mend it, {remedy}"),
    };
    scalars::report(party, parameter, "unreachable", parameter.offset.is_none(), || [what, reason]);
}
