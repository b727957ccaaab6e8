//! NVTX's side of a tool. It loads the one tool that `NVTX_INJECTION64_PATH` names, and `gputap run` names us
//! only where no profiler has taken the place.

use super::ranges::{self, Details, Domain};
use crate::guard::guarded;
use crate::system::{Lock, PerProcess};
use std::collections::HashSet;
use std::ffi::{CStr, CString, c_char, c_int, c_uint};

/// What a push or a pop returns when no tool is loaded.
const UNTRACKED: c_int = -2;

const CALLBACK_TABLES: u32 = 1;
const CORE: u32 = 1;
const DOMAINS: u32 = 5;

/// The ids below this are those that programs choose themselves.
const FIRST_SCHEMA: u64 = 1 << 32;
/// Of XLA's payloads: where each has the strings of its [`Details`].
static SCHEMAS: PerProcess<Lock<Vec<[Option<usize>; 3]>>> = PerProcess::new();

fn push(domain: Domain, name: String) -> c_int {
    push_with(domain, name, Details::default())
}

fn push_with(domain: Domain, name: String, details: Details) -> c_int {
    guarded(|| ranges::push(domain, name, details));
    UNTRACKED
}

/// Also `nvtxRangePopPayload`, whose further parameters only add to the range that ends.
extern "C" fn pop_in_domain(domain: Domain) -> c_int {
    guarded(|| ranges::pop(domain));
    UNTRACKED
}

extern "C" fn pop() -> c_int {
    pop_in_domain(0)
}

/// `nvtxEventAttributes_t`.
#[repr(C)]
struct Attributes {
    _version: u16,
    size: u16,
    _appearance: [u32; 3],
    payload_type: u32,
    payload_count: u32,
    payload: usize,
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
    push(0, unsafe { narrow(name) })
}

unsafe extern "C" fn push_wide(name: *const u32) -> c_int {
    // SAFETY: NVTX asks that of the program.
    push(0, unsafe { wide(name) })
}

/// An older structure is too short to have a message.
fn whole(attributes: Option<&Attributes>) -> Option<&Attributes> {
    attributes.filter(|attributes| usize::from(attributes.size) >= size_of::<Attributes>())
}

/// # Safety
/// The message is what its type says.
unsafe fn message(attributes: Option<&Attributes>) -> String {
    const NARROW: i32 = 1;
    const WIDE: i32 = 2;
    const REGISTERED: i32 = 3;
    // SAFETY: the caller's promise, and our handle of a registered string is the string.
    unsafe {
        match whole(attributes) {
            Some(&Attributes { message_type: NARROW | REGISTERED, message, .. }) => narrow(message as _),
            Some(&Attributes { message_type: WIDE, message, .. }) => wide(message as _),
            _ => String::new(),
        }
    }
}

unsafe extern "C" fn push_in_domain(domain: Domain, attributes: Option<&Attributes>) -> c_int {
    // SAFETY: NVTX asks of the program that the message and the payload are what their types say.
    unsafe { push_with(domain, message(attributes), whole(attributes).and_then(|it| details(it)).unwrap_or_default()) }
}

/// Returns the id that a range gets when no tool is loaded.
fn start(domain: Domain, name: String) -> u64 {
    guarded(|| ranges::start(domain, name));
    0
}

unsafe extern "C" fn start_narrow(name: *const c_char) -> u64 {
    // SAFETY: NVTX asks that of the program.
    start(0, unsafe { narrow(name) })
}

unsafe extern "C" fn start_wide(name: *const u32) -> u64 {
    // SAFETY: NVTX asks that of the program.
    start(0, unsafe { wide(name) })
}

unsafe extern "C" fn start_in_domain(domain: Domain, attributes: Option<&Attributes>) -> u64 {
    // SAFETY: NVTX asks that of the program.
    start(domain, unsafe { message(attributes) })
}

unsafe extern "C" fn start_event(attributes: Option<&Attributes>) -> u64 {
    // SAFETY: the same promise.
    unsafe { start_in_domain(0, attributes) }
}

/// `nvtxPayloadData_t`.
#[repr(C)]
struct Payload {
    schema: u64,
    _size: usize,
    bytes: *const u8,
}

/// # Safety
/// The payload is what its type and its schema say.
unsafe fn details(attributes: &Attributes) -> Option<Details> {
    const WITH_SCHEMA: u32 = 0xDFBD_0009;
    (attributes.payload_type == WITH_SCHEMA && attributes.payload_count > 0).then_some(())?;
    // SAFETY: the caller's promise. The fields are handles of registered strings, which we keep for good.
    unsafe {
        let payload = (attributes.payload as *const Payload).as_ref()?;
        let offsets = *SCHEMAS.existing()?.lock().get(payload.schema.checked_sub(FIRST_SCHEMA)? as usize)?;
        let [instruction, locations, called] =
            offsets.map(|at| Some(payload.bytes.add(at?).cast::<usize>().read_unaligned()));
        Some(Details::new([instruction, locations, called].map(Option::unwrap_or_default)))
    }
}

/// The start of `nvtxPayloadSchemaAttr_t`.
#[repr(C)]
struct Schema {
    fields: u64,
    name: *const c_char,
    _kind: [u64; 2],
    entries: *const Entry,
    count: usize,
}

/// `nvtxPayloadSchemaEntry_t`.
#[repr(C)]
struct Entry {
    _flags: u64,
    kind: u64,
    name: *const c_char,
    _description: [usize; 2],
    offset: usize,
    _rest: [usize; 2],
}

/// Any but XLA's get the 0 that they would get with no tool.
unsafe extern "C" fn register_schema(_domain: Domain, schema: &Schema) -> u64 {
    const NAME_AND_ENTRIES: u64 = 0b11_0010;
    const REGISTERED_STRING: u64 = 80;
    // SAFETY: NVTX asks of the program that the fields which it marks are valid.
    unsafe {
        if schema.fields & NAME_AND_ENTRIES != NAME_AND_ENTRIES || !narrow(schema.name).starts_with("Xla") {
            return 0;
        }
        let entries = std::slice::from_raw_parts(schema.entries, schema.count);
        let offset = |names: &[&str]| {
            let is_named = |entry: &&Entry| entry.kind == REGISTERED_STRING && names.contains(&&*narrow(entry.name));
            Some(entries.iter().find(is_named)?.offset)
        };
        let mut schemas = SCHEMAS.lock();
        schemas.push([
            offset(&["HLO"]),
            offset(&["Source locations", "Common source locations"]),
            offset(&["Called HLO"]),
        ]);
        FIRST_SCHEMA + schemas.len() as u64 - 1
    }
}

unsafe extern "C" fn push_event(attributes: Option<&Attributes>) -> c_int {
    // SAFETY: the same promise.
    unsafe { push_in_domain(0, attributes) }
}

/// Such a range has its name in a payload of the program's own layout, so it goes by its domain's.
unsafe extern "C" fn push_payload(domain: Domain) -> c_int {
    // SAFETY: the handle is null or one of ours.
    push(domain, unsafe { narrow(domain as _) })
}

fn register(text: String) -> *const c_char {
    static REGISTERED: PerProcess<Lock<HashSet<CString>>> = PerProcess::new();
    let (text, mut registered) = (CString::new(text).unwrap_or_default(), REGISTERED.lock());
    if let Some(kept) = registered.get(&text) {
        return kept.as_ptr();
    }
    let kept = text.as_ptr();
    registered.insert(text);
    kept
}

unsafe extern "C" fn register_narrow(_domain: usize, text: *const c_char) -> *const c_char {
    // SAFETY: NVTX asks that of the program.
    register(unsafe { narrow(text) })
}

unsafe extern "C" fn register_wide(_domain: usize, text: *const u32) -> *const c_char {
    // SAFETY: NVTX asks that of the program.
    register(unsafe { wide(text) })
}

unsafe extern "C" fn create_domain_narrow(name: *const c_char) -> Domain {
    // SAFETY: NVTX asks that of the program.
    register(unsafe { narrow(name) }) as Domain
}

unsafe extern "C" fn create_domain_wide(name: *const u32) -> Domain {
    // SAFETY: NVTX asks that of the program.
    register(unsafe { wide(name) }) as Domain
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
        (CORE, 4, start_event as *const ()),
        (CORE, 5, start_narrow as _),
        (CORE, 6, start_wide as _),
        (CORE, 8, push_event as _),
        (CORE, 9, push_narrow as _),
        (CORE, 10, push_wide as _),
        (CORE, 11, pop as _),
        (DOMAINS, 2, start_in_domain as _),
        (DOMAINS, 4, push_in_domain as _),
        (DOMAINS, 5, pop_in_domain as _),
        (DOMAINS, 10, register_narrow as _),
        (DOMAINS, 11, register_wide as _),
        (DOMAINS, 12, create_domain_narrow as _),
        (DOMAINS, 13, create_domain_wide as _),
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

/// The start of `nvtxExtModuleInfo_t`.
#[repr(C)]
struct Extension {
    _version: u16,
    _size: u16,
    id: u16,
    _compatibility: u16,
    segment_count: usize,
    segments: *const Segment,
}

/// `nvtxExtModuleSegment_t`.
#[repr(C)]
struct Segment {
    _id: usize,
    length: usize,
    functions: *mut *const (),
}

/// Each library calls this once for each extension that it uses. NCCL pushes through the core, and pops through payloads.
///
/// # Safety
/// `extension` is NVTX's.
#[unsafe(no_mangle)]
unsafe extern "C" fn InitializeInjectionNvtxExtension(extension: &Extension) -> c_int {
    const PAYLOADS: u16 = 2;
    if extension.id == PAYLOADS && extension.segment_count > 0 {
        for (index, callback) in [(0, register_schema as *const ()), (3, push_payload as _), (4, pop_in_domain as _)] {
            // SAFETY: the segment has `length` places for functions, in an order that NVTX never changes.
            unsafe {
                let segment = &*extension.segments;
                if index < segment.length {
                    *segment.functions.add(index) = callback;
                }
            }
        }
    }
    1
}
