//! The line of the program that a call comes from, at a cost that a plain run can bear: no operator, module or tensor.

use super::python::{self, Api, Frame, Held, Line, Parameter};
use super::{attach, caller};
use crate::labels::{Entered, Terms};
use crate::linkage::objects::{self, Object};
use crate::origin::{self, CallSite, Role};
use std::cell::LazyCell;

/// The Python line of this thread, if that takes no wait for the interpreter's lock.
#[inline]
fn at_hand() -> Option<Line> {
    let line = python::released_line().or_else(|| {
        let api = Api::known()?;
        let thread = api.this_thread().filter(|&thread| api.is_running(thread))?;
        // SAFETY: this thread holds the lock.
        unsafe { Held::during(api, |python| python::read_line(python, thread, false)) }
    })?;
    line.innermost.note_need();
    Some(line)
}

fn of_backward_pass() -> Option<&'static Frame> {
    thread_local!(static IS_AUTOGRADS: LazyCell<bool> = LazyCell::new(|| {
        let mut name = [0u8; 16];
        // SAFETY: a thread's name has at most 16 bytes.
        unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
        name.starts_with(b"pt_autograd")
    }));
    IS_AUTOGRADS.with(|is_autograds| **is_autograds).then(python::line_of_backward_pass)?
}

/// The user's Python line that this thread works for, if that takes no wait. It is safe under a framework's own locks.
#[inline]
pub fn python_frame() -> Option<&'static Frame> {
    let line = at_hand().or_else(|| {
        let context = python::released()?;
        Some(Line {
            innermost: context.best_frame().or(context.idle_at)?,
            own: context.own_frame(),
            launches_triton: false,
        })
    });
    line.and_then(|line| line.own).or_else(of_backward_pass).or(line.map(|line| line.innermost))
}

/// A place that has only the line of `call`, in Python or in the program's own source.
pub fn place(call: &impl CallSite) -> Option<&'static Entered> {
    if let Some(frame) = python_frame() {
        return frame.entered();
    }
    let native = origin::native_stack(call);
    if let Some(line) = origin::own_line(&native) {
        return Terms { source: Some(line), ..Terms::default() }.enter();
    }
    native.last().filter(|code| code.has_role(Role::Python))?;
    // From now on these let go of the lock through us. Only a library's first call pays for another way to the frames.
    let is_new =
        |library: &&origin::Library| library.role == Role::Program && library.lets_go_through_us.get().is_none();
    let new: Vec<_> = native.iter().filter_map(|code| code.library).filter(is_new).collect();
    new.iter().copied().for_each(attach::follow);
    new.first()?;
    python::read_now(|python, thread| python::Context::of(python::walk(python, thread, |_, _| ())))?
        .best_frame()?
        .entered()
}

/// The names and types of the Triton kernel that this thread is launching. It is slow, so ask once for each kernel.
pub fn triton_parameters(call: &impl CallSite, sizes: &[usize]) -> Vec<Parameter> {
    // The first launch of a launcher comes before that lets go of the lock through us.
    let is_launcher = |object: &Object| {
        [&b"__triton_launcher"[..], b"cuda_utils"].iter().any(|it| object.file_name().starts_with(it))
    };
    let may_be_triton = match (python::released(), at_hand()) {
        (Some(context), _) => context.kernel_call.is_some(),
        (None, Some(line)) => line.launches_triton,
        (None, None) => objects::containing(call.caller().address, is_launcher) == Some(true),
    };
    let context = may_be_triton.then(|| python::read_now(caller::read_kernel_call)).flatten();
    let call = context.as_ref().and_then(|context| context.kernel_call.as_ref());
    call.filter(|call| super::triton::fits(call, sizes)).map(|call| call.parameters.clone()).unwrap_or_default()
}
