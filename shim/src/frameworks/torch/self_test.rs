//! Finds where PyTorch keeps what we read, by making tensors with telling sizes and watching one operator on them. The
//! places depend on its version and on how it was built, so none is taken on trust.

use super::abi::{
    ABI, Abi, Callback, Functions, INLINE_RANK, Reading, Record, RecordPlaces, Scope, TensorPlaces, Value, word,
};
use crate::symbols::{demangle, short_name};
use crate::system::{peek, spawn_unsignalled};
use gputap_format::index::Layout;
use std::cell::Cell;
use std::ffi::CStr;
use std::sync::mpsc;
use std::time::Duration;

const FLOAT64: i32 = 7;
const VIEW: ([u64; 2], [u64; 2], u64) = ([3, 5], [17, 2], 19);
/// It has too many axes to keep them inline.
const WHOLE: ([u64; 6], [u64; 6]) = ([2, 1, 3, 1, 2, 4], [200, 7, 40, 9, 10, 2]);
/// No other word of a record is likely to have it.
const SEQUENCE_NUMBER: u64 = 4321;
/// How many words of a structure are searched.
const SEARCHED: usize = 96;

thread_local! {
    /// What the test's callback needs, and what it has found.
    static WATCHING: Cell<Option<(*const Functions, [usize; 2])>> = const { Cell::new(None) };
    static FOUND: Cell<Option<RecordPlaces>> = const { Cell::new(None) };
}

/// Fails with what was not as expected. It runs on a thread of its own, which has none of the program's modes and profilers.
pub fn discover() -> Result<&'static Abi, String> {
    let functions = Functions::find()
        .map_err(|symbol| format!("it has no {}", demangle(symbol).map_or(symbol.into(), |name| short_name(&name))))?;
    let (sender, receiver) = mpsc::channel();
    // SAFETY: the thread is new, and the functions are PyTorch's.
    spawn_unsignalled("gputap-test", move || _ = sender.send(unsafe { test(functions) }))
        .map_err(|error| error.to_string())?;
    let abi = receiver.recv_timeout(Duration::from_secs(10)).map_err(|_| "a test operator did not return")??;
    Ok(ABI.get_or_init(|| abi))
}

/// # Safety
/// The calling thread ends right after.
unsafe fn test(functions: Functions) -> Result<Abi, &'static str> {
    let [mut whole, mut view, mut undefined] = [std::ptr::null(); 3];
    let mut data = 0;
    // SAFETY: the arguments are as the functions' declarations ask, and each handle is an `at::Tensor*`.
    unsafe {
        let is_made = (functions.make)(WHOLE.0.len(), WHOLE.0.as_ptr(), WHOLE.1.as_ptr(), FLOAT64, 0, -1, &mut whole)
            == 0
            && (functions.make_view)(whole, VIEW.0.len(), VIEW.0.as_ptr(), VIEW.1.as_ptr(), VIEW.2, &mut view) == 0
            && (functions.make_undefined)(&mut undefined) == 0
            && (functions.data)(whole, &mut data) == 0;
        is_made.then_some(()).ok_or("a test tensor could not be made")?;
        let tensors = find_tensor_places(*whole, *view, *undefined, data);
        let records = find_record_places(&functions, [*whole, *view]);
        [whole, view, undefined].into_iter().for_each(|handle| _ = (functions.delete)(handle));
        Ok(Abi {
            functions,
            tensors: tensors.ok_or("its tensors have another layout")?,
            records: records.ok_or("its operators' records have another layout")?,
        })
    }
}

/// Reads that may be wrong guesses.
fn try_word(address: usize, place: usize) -> Option<usize> {
    peek((address as u64).wrapping_add(8 * place as u64))
}

/// # Safety
/// The first three are live `TensorImpl`s.
unsafe fn find_tensor_places(whole: usize, view: usize, undefined: usize, data: usize) -> Option<TensorPlaces> {
    let has = |place: usize, values: &[u64]| {
        (place..).zip(values).all(|(at, &value)| try_word(view, at) == Some(value as usize))
    };
    let rank = (0..SEARCHED).find(|&at| has(at, &[2, VIEW.0[0], VIEW.0[1]]) && has(at + 1 + INLINE_RANK, &VIEW.1))?;
    has(rank + 1 + 2 * INLINE_RANK, &[VIEW.2, VIEW.0[0] * VIEW.0[1]]).then_some(())?;
    let mut pairs = (1..rank).flat_map(|storage| (1..8).map(move |data| (storage, data)));
    let (storage, data_place) =
        pairs.find(|pair| try_word(view, pair.0).and_then(|it| try_word(it, pair.1)) == Some(data))?;
    (try_word(try_word(whole, rank + 1)?, WHOLE.0.len()) == Some(WHOLE.1[0] as usize)).then_some(())?;
    let places = TensorPlaces { vtable: try_word(view, 0)?, undefined, storage, data: data_place, rank };
    let reads_as = |tensor, offset: u64, shape, strides| {
        // SAFETY: the caller's promise, and each pointer that this follows has been followed above.
        let Reading::Strided(found) = (unsafe { places.read(tensor) }) else { return false };
        let is_double = found.element.is_some_and(|element| element.size() == 8) && found.has_floats();
        is_double && found.address == data as u64 + 8 * offset && found.layout() == Some(Layout::new(shape, strides))
    };
    (reads_as(view, VIEW.2, &VIEW.0, &VIEW.1) && reads_as(whole, 0, &WHOLE.0, &WHOLE.1)).then_some(places)
}

/// # Safety
/// Both are live `TensorImpl`s, which may be overwritten. The callback stays until the thread ends.
unsafe fn find_record_places(functions: &Functions, tensors: [usize; 2]) -> Option<RecordPlaces> {
    unsafe extern "C" fn start(result: *mut usize, record: Record) -> *mut usize {
        // SAFETY: PyTorch calls this during `zero_all`, with a live record and a place for a pointer.
        unsafe {
            if let Some((functions, tensors)) = WATCHING.take()
                && CStr::from_ptr(((*functions).name)(record)) == c"aten::_foreach_zero_"
            {
                FOUND.set(search_record(record.0, tensors));
            }
            *result = 0;
        }
        result
    }
    gputap_format::define_object_function!(on_start, start);
    WATCHING.set(Some((functions, tensors)));
    // SAFETY: the caller's promise. A list of tensors is one of pointers to their `TensorImpl`s.
    unsafe {
        while (functions.next_sequence_number)() < SEQUENCE_NUMBER {
            (functions.take_sequence_number)();
        }
        (functions.add_callback_for_thread)(Callback::new(Scope::Operator, on_start, None, true));
        (functions.zero_all)(tensors.as_ptr(), tensors.len());
    }
    FOUND.get()
}

/// The record is that of an operator whose one argument is the list of `tensors`.
fn search_record(record: usize, tensors: [usize; 2]) -> Option<RecordPlaces> {
    let at = |place| try_word(record, place);
    let sequence_number =
        (0..SEARCHED).find(|&place| at(place) == Some(SEQUENCE_NUMBER as usize) && at(place + 2) == Some(1))?;
    let value = |address: usize| Some(Value { payload: try_word(address, 0)?, tag: try_word(address, 1)? as u32 });
    let list = value(at(sequence_number + 1)?)?;
    let length = |place| Some(try_word(list.payload, place + 1)?.wrapping_sub(try_word(list.payload, place)?));
    let elements = (1..8).find(|&place| length(place) == Some(2 * size_of::<Value>()))?;
    // SAFETY: `length` has read that word.
    let start = unsafe { word(list.payload, elements) };
    let (first, second) = (value(start)?, value(start + size_of::<Value>())?);
    ([first.payload, second.payload] == tensors && first.tag != list.tag).then_some(())?;
    // The forward thread is 0 here, and so cannot be searched for. A handle, a flag and a debug handle of -1 follow it.
    // Were this wrong, no node would name a thread that we know, and none would get a module.
    let forward_thread =
        (sequence_number + 3..sequence_number + 32).find(|&place| at(place + 3) == Some(usize::MAX))?;
    (at(forward_thread) == Some(0)).then_some(())?;
    Some(RecordPlaces { sequence_number, forward_thread, tensor_tag: first.tag, list_tag: list.tag, elements })
}
