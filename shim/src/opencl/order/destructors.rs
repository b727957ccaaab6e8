//! A destructor callback tells the program that an object's commands are done. We do not know which those are.

use crate::call::Call;
use crate::order;
use std::ffi::c_void;

/// The program's own may throw.
type Function = unsafe extern "C-unwind" fn(u64, *mut c_void);

struct Callback {
    function: Function,
    data: *mut c_void,
}

/// `clSetMemObjectDestructorCallback` and `clSetContextDestructorCallback`.
pub fn set_callback(call: &mut Call) {
    let (Some(notify), Some(data)) = (call.parameter::<u64>(&["pfn_notify"]), call.parameter::<u64>(&["user_data"]))
    else {
        return;
    };
    if call.get(notify) == 0 {
        return;
    }
    // SAFETY: that is the type of `pfn_notify`, which is not null.
    let function = unsafe { std::mem::transmute::<u64, Function>(call.get(notify)) };
    let callback = Box::into_raw(Box::new(Callback { function, data: call.get(data) as _ }));
    call.replace(notify, relay as *const () as u64);
    call.replace(data, callback as u64);
    if !call.forward() {
        // SAFETY: the driver did not keep it.
        drop(unsafe { Box::from_raw(callback) });
    }
}

unsafe extern "C-unwind" fn relay(object: u64, callback: *mut c_void) {
    // SAFETY: `set_callback` made this box for this one call.
    let Callback { function, data } = *unsafe { Box::from_raw(callback.cast::<Callback>()) };
    crate::guard::guarded(order::doubt);
    // SAFETY: the program's own callback, with the arguments that it expects.
    let returned = crate::system::Unwinding::catch(|| unsafe {
        function(object, data);
        0
    });
    if let Err(unwinding) = returned {
        // SAFETY: this thread caught it, and nothing is left to drop.
        unsafe { unwinding.resume() }
    }
}
