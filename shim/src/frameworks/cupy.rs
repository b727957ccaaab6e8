//! CuPy's live arrays. Its kernels are launched from Cython, so no frame shows their arguments. We see each array being
//! made and freed instead, through two slots of its class.

use super::python::{Held, Object};
use super::tensor::{Meaning, Pointer, Tensor};
use crate::gaps;
use crate::guard::guarded;
use crate::system::{Lock, PerProcess};
use foldhash::HashMap;
use gputap_format::element::{ElementType, Lanes, Number};
use gputap_format::index::Role;
use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// `Py_tp_alloc` and `Py_tp_free`, and their places in a type object, in words.
const ALLOCATE: (i32, usize) = (47, 38);
const FREE: (i32, usize) = (74, 40);
/// How many arrays that start earlier are tried for one that holds an address.
const NEIGHBOURS: usize = 64;

#[derive(Default)]
struct Arrays {
    /// The objects that have not been read yet.
    new: Vec<usize>,
    /// By start, and by order of making.
    by_start: BTreeMap<(u64, u64), Tensor>,
    keys: HashMap<usize, (u64, u64)>,
    made: u64,
}

static ARRAYS: PerProcess<Lock<Arrays>> = PerProcess::new();
static REAL_ALLOCATE: AtomicUsize = AtomicUsize::new(0);
static REAL_FREE: AtomicUsize = AtomicUsize::new(0);

/// Does nothing until CuPy has been imported, and after that only once.
pub fn install(python: Held) {
    static INSTALLED: OnceLock<()> = OnceLock::new();
    let class = || python.module(c"cupy")?.field(c"ndarray").filter(Object::is_class);
    let Some(class) = (INSTALLED.get().is_none() && !python.is_shared()).then(class).flatten() else { return };
    let _ = INSTALLED.set(());
    // SAFETY: a type object is longer than that, and only holders of the lock use its slots.
    let place = |slot: (i32, usize)| unsafe { AtomicUsize::from_ptr((class.address() as *mut usize).add(slot.1)) };
    if [ALLOCATE, FREE].into_iter().any(|slot| class.slot(slot.0) != Some(place(slot).load(Relaxed))) {
        return gaps::remark(|| {
            "gputap does not understand this Python's classes, so CuPy's extents are estimates".into()
        });
    }
    REAL_ALLOCATE.store(place(ALLOCATE).swap(allocate as *const () as usize, Relaxed), Relaxed);
    REAL_FREE.store(place(FREE).swap(free as *const () as usize, Relaxed), Relaxed);
    let existing = python.all_objects().into_iter().filter(|object| object.class().address() == class.address());
    let existing: Vec<_> = existing.map(|array| array.address()).collect();
    ARRAYS.lock().new.extend(existing);
}

unsafe extern "C" fn allocate(class: usize, count: isize) -> usize {
    // SAFETY: this is the function that was in the slot.
    let object = unsafe {
        std::mem::transmute::<usize, unsafe extern "C" fn(usize, isize) -> usize>(REAL_ALLOCATE.load(Relaxed))(
            class, count,
        )
    };
    // A forked child has no table.
    if let Some(arrays) = ARRAYS.existing().filter(|_| object != 0) {
        guarded(|| arrays.lock().new.push(object));
    }
    object
}

unsafe extern "C" fn free(object: usize) {
    guarded(|| {
        let Some(mut arrays) = ARRAYS.existing().map(Lock::lock) else { return };
        if let Some(key) = arrays.keys.remove(&object) {
            arrays.by_start.remove(&key);
        } else if let Some(at) = arrays.new.iter().rposition(|&new| new == object) {
            arrays.new.remove(at);
        }
    });
    // SAFETY: this is the function that was in the slot.
    unsafe { std::mem::transmute::<usize, unsafe extern "C" fn(usize)>(REAL_FREE.load(Relaxed))(object) }
}

/// An array that is still waiting for its memory stays new.
pub fn read_new_arrays(python: Held) {
    let Some(arrays) = ARRAYS.existing() else { return };
    let new = std::mem::take(&mut arrays.lock().new);
    for address in new {
        // One that is being destroyed has no references left, and must get none. Freeing its memory lets go of the lock.
        // SAFETY: `free` has not been called for it, and an object starts with its count.
        let is_dying = unsafe { *(address as *const u32) } == 0;
        // SAFETY: it is a live object.
        let Some(array) = (!is_dying).then(|| unsafe { python.borrow(address) }).flatten() else { continue };
        let Some(start) = array.field(c"data").and_then(|data| data.field(c"ptr")?.number()) else {
            arrays.lock().new.push(address);
            continue;
        };
        if let Some(tensor) = read(&array, start).filter(|tensor| tensor.bytes > 0) {
            let mut arrays = arrays.lock();
            arrays.made += 1;
            let key = (start, arrays.made);
            arrays.by_start.insert(key, tensor);
            arrays.keys.insert(address, key);
        }
    }
}

/// `None` for a view that runs backwards, or cuts across elements. Its base describes its memory.
fn read(array: &Object, start: u64) -> Option<Tensor> {
    let numbers = |name| array.field(name)?.elements().iter().map(Object::number).collect::<Option<Vec<_>>>();
    let element = element_type(&array.field(c"dtype")?)?;
    let in_elements = |bytes: u64| bytes.is_multiple_of(element.size() as u64).then(|| bytes / element.size() as u64);
    let strides: Option<Vec<_>> = numbers(c"strides")?.into_iter().map(in_elements).collect();
    Tensor::new(start, element, &numbers(c"shape")?, &strides?)
}

fn element_type(dtype: &Object) -> Option<ElementType> {
    use Number::*;
    let code = dtype.field(c"str")?;
    let (number, lanes) = match code.text()?.get(1..)? {
        "c8" => (F32, Lanes::Complex),
        "c16" => (F64, Lanes::Complex),
        "V2" if dtype.field(c"type")?.field(c"__name__")?.text()? == "bfloat16" => (Bf16, Lanes::Packed(1)),
        plain => {
            let codes =
                [("b1", U8), ("u1", U8), ("u2", U16), ("u4", U32), ("u8", U64), ("i1", I8), ("i2", I16), ("i4", I32)];
            let mut codes = codes.into_iter().chain([("i8", I64), ("f2", F16), ("f4", F32), ("f8", F64)]);
            (codes.find(|known| known.0 == plain)?.1, Lanes::Packed(1))
        }
    };
    Some(ElementType { number, lanes })
}

/// Arrays can share a start. CuPy's own kernels get a struct in which the count of elements follows the pointer, which
/// tells most apart. Of the rest the longest is taken, so that nothing is missed.
pub fn meaning(pointer: Pointer) -> Meaning {
    let Some(arrays) = ARRAYS.existing().map(Lock::lock) else { return Meaning::Unknown };
    let earlier = arrays.by_start.range(..=(pointer.value, u64::MAX)).rev().take(NEIGHBOURS).map(|entry| entry.1);
    let mut candidates: Vec<_> = earlier.filter(|tensor| tensor.holds(pointer.value)).collect();
    let starts_here = |tensor: &&Tensor| tensor.address == pointer.value;
    let is_counted = |tensor: &&Tensor| starts_here(tensor) && tensor.shape().iter().product::<u64>() == pointer.next;
    if candidates.iter().any(is_counted) {
        candidates.retain(is_counted);
    } else if candidates.iter().any(starts_here) {
        candidates.retain(starts_here);
    }
    // Of equals this takes the oldest, which has the user's shape: CuPy flattens arrays for its kernels.
    let Some(&longest) = candidates.iter().max_by_key(|tensor| tensor.end()) else { return Meaning::Unknown };
    let mut tensor = longest.clone();
    // Programs hand their own kernels bf16 as `uint16`.
    let may_be_floats = pointer.is_whole && tensor.element == Some(Number::U16.into());
    if may_be_floats || candidates.iter().any(|other| other.element != longest.element) {
        tensor.element = None;
    }
    Meaning::Tensor { tensor, role: Role::Unknown, name: None }
}
