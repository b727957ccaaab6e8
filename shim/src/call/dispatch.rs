//! The path of every call: journal it, forward it, journal its result, log it.

use super::binding::{self, Binding};
use super::{Call, FrontEnd, describe::describe, failure, query::Model, query::Query};
use crate::gaps;
use crate::guard::guarded;
use crate::launch::kernels;
use crate::record::journal::{Writer, with_writer};
use crate::session::{Session, session};
use crate::system::{HeldCancellation, KeptErrno, without_cancellation};
use gputap_format::journal::Fields;
use gputap_format::line::{self, Outcome};
use gputap_format::processor::{self, Frame};
use gputap_format::{index, settings::LogLevel};
use gputap_specs::{Function, Returns};

/// # Safety
/// Only the entry code calls this, with the frame that it has just filled.
pub unsafe extern "C-unwind" fn dispatch(entry: u32, frame: &mut Frame) -> u64 {
    // Most calls need no hook, names or line. They have two short ways.
    if let Some(binding) = binding::bound(entry as usize)
        && binding.is_plain
        && binding.hook.is_none()
        && let Some(session) = crate::session::existing()
        && session.is_silent(binding.id)
        && (session.recording.is_none() || binding.query.is_some())
        && !binding.forwarded(&frame.words).is_echo()
    {
        // SAFETY: the caller's promise.
        unsafe { frame.load(binding.row.words.into()) };
        return match &binding.query {
            Some(query) if session.recording.is_some() => record_query(session, binding, query, frame),
            _ => pass_on(session, binding, frame),
        };
    }
    // SAFETY: the caller's promise.
    unsafe { attend(entry, frame) }
}

/// Forwards a call, and concludes it only if it fails.
#[inline(always)]
fn pass_on(session: &Session, binding: &'static Binding, frame: &Frame) -> u64 {
    let value = forward(binding, frame);
    if value as i32 != 0 {
        conclude_late(session, binding, frame, value as i32);
    } else if let Some(sequel) = binding.sequel {
        guarded(|| sequel(frame));
    }
    value
}

#[inline(always)]
fn forward(binding: &'static Binding, frame: &Frame) -> u64 {
    // SAFETY: this is the function that was called, with its arguments.
    let forward = || unsafe { processor::forward(binding.real, &frame.words, binding.row.words.into()) };
    binding.forwarded(&frame.words).during(forward)
}

#[inline(always)]
fn record_query(session: &Session, binding: &'static Binding, query: &Query, frame: &Frame) -> u64 {
    let question = query.question(binding.id, frame);
    let Some((slot, model)) = Model::of(question) else { return record_model(session, binding, query, frame, None) };
    let (value, mut is_counted) = (forward(binding, frame), false);
    // SAFETY: the call has succeeded.
    if value as i32 == 0 && unsafe { query.answer(frame) } == model.answer {
        guarded(|| is_counted = with_writer(|writer| writer.repeat(slot, model.record)));
    }
    if is_counted { value } else { record_model(session, binding, query, frame, Some(value)) }
}

/// Records a query in full, so that its repeats can be counted. With `answered`, the driver has had it already.
#[inline(never)]
fn record_model(
    session: &Session,
    binding: &'static Binding,
    query: &Query,
    frame: &Frame,
    answered: Option<u64>,
) -> u64 {
    let mut entered = None;
    guarded(|| entered = Some(with_writer(|writer| writer.enter(binding.id, words(binding, frame)))));
    let value = answered.unwrap_or_else(|| forward(binding, frame));
    let record = entered.filter(|&call| value as i32 == 0 && with_writer(|writer| writer.is_latest(call)));
    conclude_late(session, binding, frame, value as i32);
    if let Some(record) = record {
        // SAFETY: the call has succeeded.
        Model { question: query.question(binding.id, frame), answer: unsafe { query.answer(frame) }, record }
            .remember();
    }
    value
}

#[cold]
fn conclude_late(session: &Session, binding: &'static Binding, frame: &Frame, code: i32) {
    let mut call = Call::new(binding, frame, KeptErrno::new());
    call.answer(code);
    let failed = call.outcome().is_error(binding.row.api, binding.row.name);
    if failed || session.recording.is_some() {
        guarded(|| conclude(session, &call, session.introduce(binding.id, binding.row), failed));
    }
}

/// # Safety
/// As for [`dispatch`].
#[inline(never)]
unsafe fn attend(entry: u32, frame: &mut Frame) -> u64 {
    let errno = KeptErrno::new();
    let binding = match binding::binding(entry as usize) {
        Ok(binding) => binding,
        // SAFETY: the caller's promise.
        Err(row) => return unsafe { answer_without_driver(row, frame) },
    };
    // SAFETY: the caller's promise.
    unsafe { frame.load(binding.row.words.into()) };
    if binding.forwarded(&frame.words).is_echo() {
        drop(errno);
        // SAFETY: the function that was called, with the arguments that it was called with.
        return unsafe { processor::forward(binding.real, &frame.words, binding.row.words.into()) };
    }
    let session = session();
    let mut in_log = false;
    guarded(|| in_log = session.introduce(binding.id, binding.row));
    let recorded = session.recording.is_some();
    if recorded {
        guarded(|| with_writer(|writer| _ = writer.enter(binding.id, words(binding, frame))));
    }
    let mut call = Call::new(binding, frame, errno);
    if let Some(hook) = binding.hook {
        call.thread.cancellation = Some(HeldCancellation::new());
        guarded(|| hook(&mut call));
    }
    call.forward_once();
    if let Some(sequel) = binding.sequel.filter(|_| call.code == 0) {
        guarded(|| sequel(call.frame));
    }
    let failed = call.outcome().is_error(binding.row.api, binding.row.name);
    if recorded || failed || (in_log && session.settings.log >= LogLevel::Calls) {
        guarded(|| conclude(session, &call, in_log, failed));
    }
    let (value, unwinding) = (call.value, call.thread.unwinding);
    drop(call);
    if let Some(unwinding) = unwinding {
        // SAFETY: this thread caught it, and neither this frame nor `dispatch` has anything left to drop.
        unsafe { unwinding.resume() }
    }
    value
}

/// The call's raw arguments in the order of its parameters.
#[inline(always)]
fn words(binding: &Binding, frame: &Frame) -> impl ExactSizeIterator<Item = [u8; 8]> {
    binding.outline.slots().iter().map(|&slot| frame.words[usize::from(slot)].to_le_bytes())
}

#[inline]
fn conclude(session: &Session, call: &Call, in_log: bool, failed: bool) {
    let level = session.settings.log;
    let logged = in_log && (failed || level >= LogLevel::Calls);
    let mut returned_ns = 0;
    let error_line = with_writer(|writer| {
        let with_args = logged && level == LogLevel::Args;
        if session.recording.is_some() || with_args {
            returned_ns = writer.clock.now_ns();
            let mut details = std::mem::take(&mut writer.details);
            describe(call, &mut details);
            if session.recording.is_some() {
                writer.leave(call.code, returned_ns, &details.0);
            }
            writer.details = details;
        }
        if !logged {
            return None;
        }
        compose_line(writer, call, with_args);
        if failed {
            return Some(writer.line.clone());
        }
        session.log.write(&writer.line);
        None
    });
    if failed {
        without_cancellation(|| failure::report(call, error_line, returned_ns));
    } else {
        super::retry::see_success(call);
        super::polls::see_success(call);
    }
}

fn compose_line(writer: &mut Writer, call: &Call, with_args: bool) {
    let row = call.row();
    let args = with_args.then(|| {
        let kernel_name = |id| kernels::by_id(id).map(|kernel| kernel.demangled.clone());
        let words: Vec<_> = words(call.binding, call.frame).flatten().collect();
        Fields::of_call(&index::Function::describe(call.id(), row), &words, &writer.details.0, &kernel_name)
    });
    writer.line.clear();
    line::write_call(&mut writer.line, row.api, row.name, args.as_ref(), call.outcome());
}

/// A weak reference finds our export even when no driver is loaded. It gets the error of a missing driver.
#[cold]
unsafe fn answer_without_driver(row: &Function, frame: &mut Frame) -> u64 {
    let code = FrontEnd::of(row.api).no_driver_code;
    gaps::remark(|| format!("{} was called, but no {} driver that has it is loaded", row.name, row.api.name()));
    if session().settings.log > LogLevel::Off {
        let mut text = String::new();
        line::write_call(&mut text, row.api, row.name, None, Outcome::Code(code));
        session().log.write(&text);
    }
    let Returns::Value { errcode_slot, .. } = row.returns else { return code as u32 as u64 };
    // SAFETY: the frame is that of a running call, whose `errcode_ret` is null or a place for the code.
    unsafe {
        frame.load(row.words.into());
        if let Some(place) = errcode_slot.and_then(|slot| (frame.words[usize::from(slot)] as *mut i32).as_mut()) {
            *place = code;
        }
    }
    0
}
