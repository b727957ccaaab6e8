//! One call on its way through us.

mod arguments;
pub mod binding;
mod describe;
mod dispatch;
mod failure;
mod front_end;
mod memory;
mod polls;
mod query;
mod retry;
mod stand_in;

pub(crate) use arguments::views;
pub use arguments::{List, Parameter, View, Word};
pub use dispatch::dispatch;
pub use front_end::{Explanation, FrontEnd, Hook, Sequel};

use crate::origin::CallSite;
use crate::system::{HeldCancellation, KeptErrno, Unwinding};
use crate::track::{self, names};
use binding::Binding;
use gputap_format::journal::{Details, Record};
use gputap_format::line::{Outcome, UNWOUND};
use gputap_format::processor::{self, Frame};
use gputap_specs::{Function, Lifetime, Returns, SLOTS, Scalar, Shape};
use memory::Memory;

/// No driver reports this, so it tells that `errcode_ret` was not written.
const UNTOUCHED: i32 = i32::MIN;

pub struct Call<'a> {
    binding: &'static Binding,
    frame: &'a Frame,
    /// The arguments for the driver, where a hook has changed any.
    replaced: Option<Box<[u64; SLOTS]>>,
    thread: ThreadState,
    answered: bool,
    /// The result code.
    pub code: i32,
    /// What the program gets in its return register.
    pub value: u64,
    /// The id of the kernel that the call launches or tries to, and the launch's number. The log shows both.
    pub kernel: Option<u32>,
    pub launch: Option<u64>,
    /// The command buffer whose command this call carries out.
    pub part_of: Option<gputap_format::journal::Name>,
    /// Further values for the log's arguments.
    pub extra: Details,
}

/// What belongs to the program's thread, and is only lent to the driver's function that it called.
struct ThreadState {
    errno: KeptErrno,
    /// While a hook runs.
    cancellation: Option<HeldCancellation>,
    /// The driver's function did not return: the thread was cancelled in it, or a callback threw.
    unwinding: Option<Unwinding>,
}

impl<'a> Call<'a> {
    #[inline]
    fn new(binding: &'static Binding, frame: &'a Frame, errno: KeptErrno) -> Self {
        let (kernel, launch, part_of, extra) = Default::default();
        let thread = ThreadState { errno, cancellation: None, unwinding: None };
        Self {
            binding,
            frame,
            replaced: None,
            thread,
            answered: false,
            code: 0,
            value: 0,
            kernel,
            launch,
            part_of,
            extra,
        }
    }

    pub fn row(&self) -> &'static Function {
        self.binding.row
    }

    /// The function's id in the run.
    pub fn id(&self) -> u32 {
        self.binding.id
    }

    #[inline]
    pub fn outcome(&self) -> Outcome {
        match self.row().returns {
            Returns::Unknown if self.code == 0 => Outcome::Unknown,
            _ => Outcome::of(self.code),
        }
    }

    /// Calls the driver, names the objects that come out, and returns whether it succeeded.
    #[inline(always)]
    pub fn forward(&mut self) -> bool {
        if !self.binding.is_plain || self.replaced.is_some() {
            return self.forward_any();
        }
        let value = invoke(self.binding, &self.frame.words, &mut self.thread);
        (self.answered, self.value, self.code) = (true, value, value as i32);
        self.note_unwinding();
        self.code == 0
    }

    /// Like [`Call::forward`], unless the call has its answer already.
    pub fn forward_once(&mut self) -> bool {
        if !self.answered {
            self.restore();
            self.forward();
        }
        self.code == 0
    }

    #[inline(never)]
    fn forward_any(&mut self) -> bool {
        let row = self.row();
        // Before the call, because another thread can be given the same handle as soon as the driver has freed it.
        let dropped =
            (row.lifetime == Lifetime::Releases).then(|| names::release(self.subject()?, self.id())).flatten();
        self.answered = true;
        match row.returns {
            Returns::Value { errcode_slot: Some(slot), .. } => self.invoke_for_error_code(slot.into()),
            returns => {
                let words = self.replaced.as_deref().unwrap_or(&self.frame.words);
                self.value = invoke(self.binding, words, &mut self.thread);
                self.code = if returns == Returns::Code { self.value as i32 } else { 0 };
            }
        }
        self.note_unwinding();
        if let Some(identity) = dropped.filter(|_| self.code != 0) {
            identity.retain();
        }
        if !self.binding.is_plain {
            self.name_objects();
        }
        self.code == 0
    }

    /// To a hook, a call that did not return has failed.
    #[inline(always)]
    fn note_unwinding(&mut self) {
        if self.thread.unwinding.is_some() {
            self.code = UNWOUND;
        }
    }

    /// Answers a function that returns its code, in place of the driver.
    pub fn answer(&mut self, code: i32) {
        (self.answered, self.code, self.value) = (true, code, code as u32 as u64);
    }

    /// Answers a function that makes an object, with one that a hook has made in its place.
    pub fn answer_with(&mut self, handle: u64) {
        (self.answered, self.code, self.value) = (true, 0, handle);
        if let Returns::Value { errcode_slot: Some(slot), .. } = self.row().returns
            && self.word(slot) != 0
        {
            // SAFETY: the driver would have made this very write.
            unsafe { (self.word(slot) as *mut i32).write_unaligned(0) };
        }
        self.name_objects();
    }

    /// Notes the size of the copy that this call enqueued.
    pub fn copied(&self, bytes: u64) {
        crate::record::journal::record(&Record::Copied { bytes });
    }

    /// The driver always gets an `errcode_ret`, so that the result is known when the program passes NULL.
    fn invoke_for_error_code(&mut self, slot: usize) {
        let mut words = *self.replaced.as_deref().unwrap_or(&self.frame.words);
        let mut code = UNTOUCHED;
        let programs = std::mem::replace(&mut words[slot], &raw mut code as u64) as *mut i32;
        self.value = invoke(self.binding, &words, &mut self.thread);
        self.code = if code == UNTOUCHED { 0 } else { code };
        if code != UNTOUCHED && !programs.is_null() {
            // SAFETY: the driver would have made this very write.
            unsafe { programs.write_unaligned(code) };
        }
    }

    /// The object that a retain or release is about.
    fn subject(&self) -> Option<&'static names::Identity> {
        match self.row().params.first()?.shape {
            Shape::Value(Scalar::Handle(kind)) => names::find(kind, self.first()),
            _ => None,
        }
    }

    fn name_objects(&self) {
        let row = self.row();
        let adopt = |kind, handle| match row.lifetime {
            Lifetime::Creates => track::created(kind, handle, self),
            _ => names::meet(kind, handle),
        };
        // A failed link still returns a program, which holds the log. What else a failed call returns is no object.
        if let Returns::Value { scalar: Scalar::Handle(kind), .. } = row.returns
            && (self.code == 0 || row.name == "clLinkProgram")
        {
            adopt(kind, self.value);
        }
        if self.code != 0 {
            return;
        }
        if let Some(identity) = (row.lifetime == Lifetime::Retains).then(|| self.subject()).flatten() {
            identity.retain();
        }
        if self.binding.yields_handles {
            let memory = Memory::of(self);
            for param in row.params {
                if let Shape::Out(Scalar::Handle(kind), count) = param.shape {
                    let handles = memory.count(count).and_then(|count| memory.read(self.word(param.slot), count * 8));
                    for handle in handles.as_deref().unwrap_or_default().as_chunks().0 {
                        adopt(kind, u64::from_ne_bytes(*handle));
                    }
                }
            }
        }
    }
}

impl CallSite for Call<'_> {
    fn function(&self) -> &'static str {
        self.row().name
    }

    fn caller(&self) -> processor::Caller {
        self.frame.caller()
    }

    fn has_failed(&self) -> bool {
        self.code != 0
    }
}

#[inline(always)]
fn invoke(binding: &Binding, words: &[u64; SLOTS], thread: &mut ThreadState) -> u64 {
    let ThreadState { errno, cancellation, unwinding } = thread;
    // Some hooks try again after a failure.
    if unwinding.is_some() {
        return 0;
    }
    // SAFETY: this is the function that the program called, with its arguments or a hook's stand-ins for them.
    let call = || unsafe { processor::forward(binding.real, words, binding.row.words.into()) };
    let mut call = || binding.forwarded(words).during(|| errno.lend(|| Unwinding::catch(call)));
    let returned = match cancellation {
        Some(cancellation) => cancellation.lend(call),
        None => call(),
    };
    *unwinding = returned.err();
    returned.unwrap_or(0)
}
