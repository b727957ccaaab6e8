//! The Python stack of a thread that is inside a driver call.
//!
//! Reading it takes the interpreter's lock (the GIL). Frameworks release that around a launch and hold locks of their own,
//! so taking it there could deadlock. But the stack cannot change until the thread has the lock back. So it is read then,
//! or, where it is needed sooner, by another thread, for which we wait only so long. In a free-threaded Python no thread
//! may read another's stack, so only the first way is open.

use super::api::{Api, ThreadState};
use super::context::{self, Context};
use super::frame::walk;
use super::object::Held;
use crate::gaps;
use crate::guard::guarded;
use crate::linkage::objects;
use crate::origin::{Code, Label, Library, Role, Source};
use crate::system::unsignalled;
use gputap_format::index::Finding;
use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

/// A busy thread gives the lock up within 5 ms. One that keeps it for this long is probably waiting for us.
const PATIENCE: Duration = Duration::from_millis(500);
const MOST_TIMEOUTS: u32 = 3;

/// Reads a thread that runs no Python meanwhile.
pub type Reader = fn(Held, ThreadState) -> Context;

pub fn label(native: &[&'static Code], at_once: bool) -> Option<Arc<dyn Label>> {
    if let Some(context) = context::released().filter(|context| context.idle_at.is_none()) {
        return Some(context);
    }
    Some(if at_once { Stack::now(frames_alone)? } else { Stack::soon(native)? })
}

/// What `reader` makes of this thread, whether or not that holds the lock.
pub fn read_now(reader: Reader) -> Option<Arc<Context>> {
    Some(Stack::now(reader)?.context().clone())
}

fn frames_alone(python: Held, thread: ThreadState) -> Context {
    Context::of(walk(python, thread, |_, _| ()))
}

struct Stack {
    api: &'static Api,
    /// Valid while `context` is unset: the thread does not run Python before it is set.
    thread: ThreadState,
    reader: Reader,
    context: OnceLock<Arc<Context>>,
}

/// A stack that is to be read when its thread has the lock back.
struct Awaited(Arc<Stack>);

thread_local!(static AWAITED: Cell<Option<Awaited>> = const { Cell::new(None) });

impl Drop for Awaited {
    fn drop(&mut self) {
        self.0.give_up();
    }
}

impl Label for Stack {
    fn describe(self: Arc<Self>, finding: &mut Finding) {
        self.context().clone().describe(finding);
    }

    fn own_source(self: Arc<Self>) -> Option<Source> {
        self.context().clone().own_source()
    }
}

impl Stack {
    /// This thread's stack, read before this returns.
    fn now(reader: Reader) -> Option<Arc<Self>> {
        let stack = Self::unread(reader)?;
        if stack.api.is_running(stack.thread) {
            // SAFETY: this thread holds the lock.
            unsafe { stack.read() };
        } else if stack.api.is_free_threaded {
            stack.miss_free_threaded();
        }
        stack.context();
        Some(stack)
    }

    /// This thread's stack, read at the cheapest moment. `native` is the thread's other stack.
    fn soon(native: &[&'static Code]) -> Option<Arc<Self>> {
        native.last().filter(|code| code.has_role(Role::Python))?;
        let stack = Self::unread(frames_alone)?;
        // Whoever released the lock is on the stack.
        let reporting =
            || native.iter().filter_map(|code| code.library).filter(|&library| follow_lock(library)).count();
        if stack.api.is_running(stack.thread) || reporting() == 0 {
            return Self::now(frames_alone);
        }
        let awaited = AWAITED.try_with(|place| {
            let awaited = place.take().unwrap_or(Awaited(stack));
            let stack = awaited.0.clone();
            place.set(Some(awaited));
            stack
        });
        awaited.ok()
    }

    fn unread(reader: Reader) -> Option<Arc<Self>> {
        let api = Api::get()?;
        Some(Arc::new(Self { api, thread: api.this_thread()?, reader, context: OnceLock::new() }))
    }

    fn context(self: &Arc<Self>) -> &Arc<Context> {
        static TIMEOUTS: AtomicU32 = AtomicU32::new(0);
        let worth_asking =
            self.context.get().is_none() && self.api.is_alive() && TIMEOUTS.load(Relaxed) < MOST_TIMEOUTS;
        if worth_asking && self.api.is_free_threaded {
            self.wait_for_its_thread();
        } else if worth_asking && !self.read_elsewhere() {
            TIMEOUTS.fetch_add(1, Relaxed);
            gaps::remark(|| {
                "another thread keeps Python's lock, so some findings and labels lack their Python stack".into()
            });
        }
        self.give_up()
    }

    /// It is usually on its way back from the call.
    fn wait_for_its_thread(&self) {
        let start = Instant::now();
        while self.context.get().is_none() {
            if start.elapsed() > PATIENCE / 10 {
                return self.miss_free_threaded();
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    fn miss_free_threaded(&self) {
        self.give_up();
        gaps::remark(|| {
            "a free-threaded Python's stack cannot be read while its thread is detached, so some findings lack it"
                .into()
        });
    }

    fn give_up(&self) -> &Arc<Context> {
        self.context.get_or_init(Arc::default)
    }

    /// # Safety
    /// The calling thread holds the lock.
    unsafe fn read(&self) {
        // SAFETY: the caller's promise, and see `thread`.
        self.context
            .get_or_init(|| unsafe { Held::during(self.api, |python| (self.reader)(python, self.thread)) }.into());
    }

    /// False if that took too long. It is no Rust thread, because Python ends a thread that asks for the lock during its
    /// shutdown by unwinding it.
    fn read_elsewhere(self: &Arc<Self>) -> bool {
        type Start<T> = unsafe extern "C-unwind" fn(*const T) -> *mut c_void;
        unsafe extern "C-unwind" fn run(stack: *const Stack) -> *mut c_void {
            // SAFETY: the pointer is from `Arc::into_raw`, and `read` runs with the lock.
            unsafe {
                let held = ((*stack).api.PyGILState_Ensure)();
                guarded(|| (*stack).read());
                ((*stack).api.PyGILState_Release)(held);
                drop(Arc::from_raw(stack));
            }
            std::ptr::null_mut()
        }
        let end = (SystemTime::now() + PATIENCE).duration_since(UNIX_EPOCH).unwrap_or_default();
        let end = libc::timespec { tv_sec: end.as_secs() as _, tv_nsec: end.subsec_nanos().into() };
        // SAFETY: `run` has the layout of a thread's start, and the thread is either joined or detached.
        unsafe {
            let start = std::mem::transmute::<Start<Self>, extern "C" fn(*mut c_void) -> *mut c_void>(run);
            let (mut thread, stack) = (0, Arc::into_raw(self.clone()));
            if unsignalled(|| libc::pthread_create(&mut thread, std::ptr::null(), start, stack as _)) != 0 {
                return false;
            }
            let joined = libc::pthread_timedjoin_np(thread, std::ptr::null_mut(), &end) == 0;
            if !joined {
                libc::pthread_detach(thread);
            }
            joined
        }
    }
}

/// Makes a library take the lock back through us, if it ever does that. Exporting the function would not work: the usual
/// interpreter is an executable, whose own symbols come before a preload's.
pub fn follow_lock(library: &Library) -> bool {
    let ways_back = [
        (c"PyEval_RestoreThread", restore as *const ()),
        (c"PyEval_AcquireThread", acquire as _),
        (c"PyGILState_Ensure", ensure as _),
    ];
    let redirect = |object: &objects::Object| {
        (object.bias == library.bias).then(|| ways_back.map(|(name, ours)| object.redirect(name, ours as usize)))
    };
    // The last is for callbacks. It is no sign that the library ever releases the lock.
    let redirect_all = || objects::walk(redirect).is_some_and(|[restores, acquires, _]| restores || acquires);
    library.role == Role::Program && *library.reports_to_us.get_or_init(redirect_all)
}

unsafe extern "C-unwind" fn restore(thread: ThreadState) {
    // SAFETY: this is the call that the library made.
    resume(|api| unsafe { (api.PyEval_RestoreThread)(thread) });
}

unsafe extern "C-unwind" fn acquire(thread: ThreadState) {
    // SAFETY: this is the call that the library made.
    resume(|api| unsafe { (api.PyEval_AcquireThread)(thread) });
}

unsafe extern "C-unwind" fn ensure() -> c_int {
    // SAFETY: this is the call that the library made.
    resume(|api| unsafe { (api.PyGILState_Ensure)() })
}

/// Reads the awaited stack once `take_lock` has returned, before the thread runs any Python.
fn resume<T: Default>(take_lock: impl FnOnce(&Api) -> T) -> T {
    let Some(api) = Api::get() else { return T::default() };
    context::set_released(None);
    super::line::set_released_line(None);
    let result = take_lock(api);
    if let Ok(Some(awaited)) = AWAITED.try_with(Cell::take) {
        let _errno = crate::system::KeptErrno::new();
        // SAFETY: the thread has just got the lock.
        guarded(|| unsafe { awaited.0.read() });
    }
    result
}
