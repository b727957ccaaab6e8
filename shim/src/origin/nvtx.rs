//! Follows the program's NVTX ranges. NVTX loads the one tool that `NVTX_INJECTION64_PATH` names, and `gputap run` names us
//! only where no profiler has taken the place.

use crate::system::{Lock, PerProcess};
use std::cell::Cell;
use std::collections::HashSet;
use std::ffi::{CStr, CString, c_char, c_int, c_uint};
use std::sync::Arc;

/// What a push or a pop returns when no tool is loaded.
const UNTRACKED: c_int = -2;
/// A program that never pops must not fill the memory.
const DEEPEST: usize = 64;

const CALLBACK_TABLES: u32 = 1;
const CORE: u32 = 1;
const DOMAINS: u32 = 5;

pub struct Range {
    name: String,
    outer: Option<Arc<Range>>,
}

thread_local! {
    /// The innermost range that is kept, and how many are open.
    static OPEN: Cell<(Option<Arc<Range>>, usize)> = const { Cell::new((None, 0)) };
}

pub fn innermost() -> Option<Arc<Range>> {
    let mut found = None;
    change(|innermost, _| found.clone_from(innermost));
    found
}

impl Range {
    /// The names, outermost first.
    pub fn path(&self) -> Vec<String> {
        let mut path = self.outer.as_deref().map(Self::path).unwrap_or_default();
        path.push(self.name.clone());
        path
    }
}

fn change(change: impl FnOnce(&mut Option<Arc<Range>>, &mut usize)) -> c_int {
    let _ = OPEN.try_with(|place| {
        let (mut innermost, mut depth) = place.take();
        change(&mut innermost, &mut depth);
        place.set((innermost, depth));
    });
    UNTRACKED
}

fn push(name: String) -> c_int {
    change(|innermost, depth| {
        *depth += 1;
        if *depth <= DEEPEST {
            *innermost = Some(Arc::new(Range { name, outer: innermost.take() }));
        }
    })
}

extern "C" fn pop() -> c_int {
    change(|innermost, depth| {
        if *depth <= DEEPEST {
            *innermost = innermost.take().and_then(|range| range.outer.clone());
        }
        *depth = depth.saturating_sub(1);
    })
}

/// `nvtxEventAttributes_t`.
#[repr(C)]
struct Attributes {
    _version: u16,
    size: u16,
    _appearance: [u32; 7],
    message_type: i32,
    message: usize,
}

/// # Safety
/// `text` is null or ends in a NUL.
unsafe fn narrow(text: *const c_char) -> String {
    // SAFETY: the caller's promise.
    if text.is_null() { String::new() } else { unsafe { CStr::from_ptr(text) }.to_string_lossy().into() }
}

/// # Safety
/// As for [`narrow`].
unsafe fn wide(text: *const u32) -> String {
    // SAFETY: the caller's promise; nothing past the NUL is read.
    let units = (0..).map_while(|at| (!text.is_null()).then(|| unsafe { *text.add(at) }));
    units.take_while(|&unit| unit != 0).filter_map(char::from_u32).collect()
}

unsafe extern "C" fn push_narrow(name: *const c_char) -> c_int {
    // SAFETY: NVTX asks that of the program.
    push(unsafe { narrow(name) })
}

unsafe extern "C" fn push_wide(name: *const u32) -> c_int {
    // SAFETY: NVTX asks that of the program.
    push(unsafe { wide(name) })
}

unsafe extern "C" fn push_event(attributes: Option<&Attributes>) -> c_int {
    const NARROW: i32 = 1;
    const WIDE: i32 = 2;
    const REGISTERED: i32 = 3;
    // SAFETY: the message is what its type says, and our handle of a registered string is the string.
    push(unsafe {
        match attributes.filter(|attributes| usize::from(attributes.size) >= size_of::<Attributes>()) {
            Some(&Attributes { message_type: NARROW | REGISTERED, message, .. }) => narrow(message as _),
            Some(&Attributes { message_type: WIDE, message, .. }) => wide(message as _),
            _ => String::new(),
        }
    })
}

unsafe extern "C" fn push_in_domain(_domain: usize, attributes: Option<&Attributes>) -> c_int {
    // SAFETY: the same promise.
    unsafe { push_event(attributes) }
}

fn register(text: String) -> *const c_char {
    static REGISTERED: PerProcess<Lock<HashSet<CString>>> = PerProcess::new();
    let (text, mut registered) = (CString::new(text).unwrap_or_default(), REGISTERED.lock());
    registered.insert(text.clone());
    registered.get(&text).map_or(std::ptr::null(), |kept| kept.as_ptr())
}

unsafe extern "C" fn register_narrow(_domain: usize, text: *const c_char) -> *const c_char {
    // SAFETY: NVTX asks that of the program.
    register(unsafe { narrow(text) })
}

unsafe extern "C" fn register_wide(_domain: usize, text: *const u32) -> *const c_char {
    // SAFETY: NVTX asks that of the program.
    register(unsafe { wide(text) })
}

#[repr(C)]
struct CallbackTables {
    _size: usize,
    get: unsafe extern "C" fn(module: u32, table: &mut *const *mut *const (), length: &mut c_uint) -> c_int,
}

/// Each library that has NVTX compiled in calls this once.
///
/// # Safety
/// `export_table` is NVTX's.
#[unsafe(no_mangle)]
unsafe extern "C" fn InitializeInjectionNvtx2(export_table: extern "C" fn(u32) -> *const CallbackTables) -> c_int {
    let callbacks = [
        (CORE, 8, push_event as *const ()),
        (CORE, 9, push_narrow as _),
        (CORE, 10, push_wide as _),
        (CORE, 11, pop as _),
        (DOMAINS, 4, push_in_domain as _),
        (DOMAINS, 5, pop as _),
        (DOMAINS, 10, register_narrow as _),
        (DOMAINS, 11, register_wide as _),
    ];
    // SAFETY: each table has `length` places for functions, in an order that NVTX never changes.
    unsafe {
        let Some(tables) = export_table(CALLBACK_TABLES).as_ref() else { return 0 };
        for (module, index, callback) in callbacks {
            let (mut table, mut length) = (std::ptr::null(), 0);
            if (tables.get)(module, &mut table, &mut length) != 0 && index < length {
                **table.add(index as usize) = callback;
            }
        }
    }
    1
}
