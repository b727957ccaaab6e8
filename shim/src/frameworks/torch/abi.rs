//! PyTorch's C++ functions and structures, as the self-test has found them in this process.

use super::scalar_types::element_type;
use crate::frameworks::python::{Held, Object};
use crate::frameworks::tensor::Tensor;
use crate::linkage::objects;
use crate::system::peek;
use std::ffi::{CStr, c_char};
use std::sync::OnceLock;

/// A tensor of a higher rank keeps its sizes and strides apart.
pub(super) const INLINE_RANK: usize = 5;

/// An `at::RecordFunction`: one call of an operator, a backward node or a named range.
#[derive(Clone, Copy, PartialEq)]
#[repr(transparent)]
pub struct Record(pub(super) usize);

/// It takes a [`Record`], and its result is a `std::unique_ptr`.
pub type Start = gputap_format::processor::ObjectFunction;
pub type End = unsafe extern "C" fn(record: Record, context: usize);

/// `at::RecordScope`.
#[derive(Clone, Copy)]
pub enum Scope {
    Operator = 0,
    BackwardNode = 1,
    Range = 7,
}

/// `at::RecordFunctionCallback`.
#[repr(C)]
pub struct Callback {
    start: Start,
    end: Option<End>,
    sampling: f64,
    scopes: [bool; 10],
    /// Inputs, outputs and ids.
    needs: [bool; 3],
}

impl Callback {
    pub fn new(scope: Scope, start: Start, end: Option<End>, needs_inputs: bool) -> Self {
        let scopes = std::array::from_fn(|at| at == scope as usize);
        Self { start, end, sampling: 1.0, scopes, needs: [needs_inputs, false, false] }
    }
}

macro_rules! functions {
    ($($name:ident: $symbol:literal, fn($($param:ty),*) $(-> $result:ty)?;)*) => {
        pub struct Functions {
            $(pub $name: unsafe extern "C" fn($($param),*) $(-> $result)?,)*
        }

        impl Functions {
            /// Fails with a symbol that is missing.
            pub(super) fn find() -> Result<Self, &'static str> {
                Ok(Self {$($name: {
                    let address = objects::walk(|object| object.function($symbol)).ok_or($symbol)?;
                    objects::depend_on(address);
                    // SAFETY: the parameters are part of a mangled name, and PyTorch keeps its C functions as they are.
                    unsafe { std::mem::transmute::<usize, unsafe extern "C" fn($($param),*) $(-> $result)?>(address) }
                },)*})
            }
        }
    };
}

functions! {
    add_callback: "_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE", fn(Callback) -> u64;
    add_callback_for_thread: "_ZN2at22addThreadLocalCallbackENS_22RecordFunctionCallbackE", fn(Callback) -> u64;
    disable_callback: "_ZN2at15disableCallbackEm", fn(u64);
    enable_callback: "_ZN2at16reenableCallbackEm", fn(u64);
    name: "_ZNK2at14RecordFunction4nameEv", fn(Record) -> *const c_char;
    thread_id: "_ZN2at14RecordFunction15currentThreadIdEv", fn() -> u64;
    next_sequence_number: "_ZN2at15sequence_number4peekEv", fn() -> u64;
    take_sequence_number: "_ZN2at15sequence_number17get_and_incrementEv", fn() -> u64;
    gradient: "_ZNK3c1010TensorImpl4gradEv", fn(usize) -> *const usize;
    zero_all: "_ZN2at4_ops14_foreach_zero_4callEN3c108ArrayRefINS_6TensorEEE", fn(*const usize, usize);
    make: "aoti_torch_empty_strided", fn(usize, *const u64, *const u64, i32, i32, i32, &mut *const usize) -> i32;
    make_view: "aoti_torch__reinterpret_tensor", fn(*const usize, usize, *const u64, *const u64, u64, &mut *const usize) -> i32;
    make_undefined: "aoti_torch_new_uninitialized_tensor", fn(&mut *const usize) -> i32;
    data: "aoti_torch_get_data_ptr", fn(*const usize, &mut usize) -> i32;
    delete: "aoti_torch_delete_tensor_object", fn(*const usize) -> i32;
}

/// Where the parts of a `c10::TensorImpl` are. Like all places here, they count words.
#[derive(Clone, Copy)]
pub(super) struct TensorPlaces {
    /// That of a plain, strided tensor.
    pub vtable: usize,
    /// The one object that stands for every undefined tensor.
    pub undefined: usize,
    pub storage: usize,
    /// In the storage.
    pub data: usize,
    /// The sizes and the strides follow, then the offset in the storage, the count of elements and the type.
    pub rank: usize,
}

#[derive(Clone, Copy)]
pub(super) struct RecordPlaces {
    /// The address and the count of the inputs follow.
    pub sequence_number: usize,
    pub forward_thread: usize,
    /// The tags of a `c10::IValue`.
    pub tensor_tag: u32,
    pub list_tag: u32,
    /// Where a list keeps the start and the end of its elements.
    pub elements: usize,
}

pub struct Abi {
    pub functions: Functions,
    pub(super) tensors: TensorPlaces,
    pub(super) records: RecordPlaces,
}

pub(super) static ABI: OnceLock<Abi> = OnceLock::new();

/// A `c10::IValue`.
#[repr(C)]
pub(super) struct Value {
    pub payload: usize,
    pub tag: u32,
}

/// What can be told of a tensor.
pub enum Reading {
    Strided(Tensor),
    /// It has no elements, or is undefined.
    Empty,
    /// Sparse, nested, wrapped or of a type that we do not know. It may own any memory.
    Opaque,
}

/// # Safety
/// The word at this place behind `address` can be read.
pub(super) unsafe fn word(address: usize, place: usize) -> usize {
    // SAFETY: the caller's promise.
    unsafe { *(address as *const usize).add(place) }
}

impl TensorPlaces {
    /// # Safety
    /// `tensor` is a live `TensorImpl`.
    pub(super) unsafe fn read(&self, tensor: usize) -> Reading {
        if tensor == self.undefined {
            return Reading::Empty;
        }
        // SAFETY: the caller's promise. The self-test has found these places in a tensor with this very vtable.
        unsafe {
            let (rank, storage) = (word(tensor, self.rank), word(tensor, self.storage));
            let [offset, count, scalar_type] = [1, 2, 3].map(|at| word(tensor, self.rank + 2 * INLINE_RANK + at));
            let element = u8::try_from(scalar_type as u16).ok().and_then(element_type);
            let Some(element) = element.filter(|_| word(tensor, 0) == self.vtable && storage != 0) else {
                return Reading::Opaque;
            };
            let data = word(storage, self.data);
            if count == 0 || data == 0 {
                return if count == 0 { Reading::Empty } else { Reading::Opaque };
            }
            let sizes = if rank > INLINE_RANK { word(tensor, self.rank + 1) } else { tensor + 8 * (self.rank + 1) }
                as *const u64;
            let [shape, strides] =
                [sizes, sizes.add(rank.max(INLINE_RANK))].map(|at| std::slice::from_raw_parts(at, rank));
            let address = data.wrapping_add(offset.wrapping_mul(element.size())) as u64;
            Tensor::new(address, element, shape, strides).map_or(Reading::Opaque, Reading::Strided)
        }
    }
}

impl Abi {
    /// `None` until the self-test has passed.
    #[inline]
    pub fn get() -> Option<&'static Self> {
        ABI.get()
    }

    /// # Safety
    /// `tensor` is a live `TensorImpl`.
    pub unsafe fn read(&self, tensor: usize) -> Reading {
        // SAFETY: the caller's promise.
        unsafe { self.tensors.read(tensor) }
    }

    /// # Safety
    /// The record is live while the answer is used.
    pub unsafe fn name<'a>(&self, record: Record) -> &'a [u8] {
        // SAFETY: the caller's promise; it keeps its name.
        unsafe { CStr::from_ptr((self.functions.name)(record)) }.to_bytes()
    }

    /// For a backward node: the thread that made it, and its sequence number there.
    ///
    /// # Safety
    /// The record is live.
    pub unsafe fn maker(&self, record: Record) -> (u64, u64) {
        // SAFETY: the caller's promise.
        unsafe {
            (word(record.0, self.records.forward_thread) as u64, word(record.0, self.records.sequence_number) as u64)
        }
    }

    /// Shows `visit` each `TensorImpl` among an operator's arguments, with the argument's position. Returns how many
    /// arguments there are.
    ///
    /// # Safety
    /// This is the record's start callback, which has asked for inputs.
    #[inline]
    pub unsafe fn inputs(&self, record: Record, mut visit: impl FnMut(usize, usize)) -> usize {
        let RecordPlaces { sequence_number, tensor_tag, list_tag, elements, .. } = self.records;
        // SAFETY: the caller's promise. The self-test has read a list and a tensor in this way.
        unsafe {
            let (inputs, count) =
                (word(record.0, sequence_number + 1) as *const Value, word(record.0, sequence_number + 2));
            for (position, input) in (0..count).map(|at| (at, &*inputs.add(at))) {
                if input.tag == tensor_tag {
                    visit(position, input.payload);
                } else if input.tag == list_tag {
                    let (start, end) = (word(input.payload, elements), word(input.payload, elements + 1));
                    let listed = (start..end).step_by(size_of::<Value>()).map(|at| &*(at as *const Value));
                    listed.filter(|value| value.tag == tensor_tag).for_each(|value| visit(position, value.payload));
                }
            }
            count
        }
    }

    /// A reader of Python's tensors.
    pub fn in_python<'a>(&'static self, python: Held<'a>) -> Option<PythonTensors<'a>> {
        Some(PythonTensors { abi: self, class: python.module(c"torch._C")?.field(c"TensorBase")? })
    }
}

pub struct PythonTensors<'a> {
    abi: &'static Abi,
    class: Object<'a>,
}

impl PythonTensors<'_> {
    pub fn is_tensor(&self, object: &Object) -> bool {
        object.is_a(&self.class)
    }

    /// The `TensorImpl`. `_cdata` would tell it too, but asks the program's function modes first.
    fn inner(&self, object: &Object) -> Option<usize> {
        static PLACE: OnceLock<usize> = OnceLock::new();
        self.is_tensor(object).then_some(())?;
        // SAFETY: a tensor's object is longer than any of these places.
        let at = |place| unsafe { word(object.address(), place) };
        if PLACE.get().is_none() {
            let _ = PLACE.set((2..4).find(|&place| peek(at(place) as u64) == Some(self.abi.tensors.vtable))?);
        }
        Some(at(*PLACE.get()?)).filter(|&inner| inner != 0)
    }

    /// # Safety
    /// `inner` is a live `TensorImpl`.
    unsafe fn strided(&self, inner: usize) -> Option<Tensor> {
        // SAFETY: the caller's promise.
        if let Reading::Strided(tensor) = unsafe { self.abi.read(inner) } { Some(tensor) } else { None }
    }

    /// Of a distributed tensor, this rank's part.
    pub fn read(&self, object: &Object) -> Option<Tensor> {
        // SAFETY: each object keeps its tensor alive.
        unsafe {
            self.strided(self.inner(object)?).or_else(|| self.strided(self.inner(&object.field(c"_local_tensor")?)?))
        }
    }

    pub fn read_gradient(&self, object: &Object) -> Option<Tensor> {
        // SAFETY: the object keeps its tensor alive, and that its gradient.
        match unsafe { self.abi.read(*(self.abi.functions.gradient)(self.inner(object)?)) } {
            Reading::Strided(gradient) => Some(gradient),
            Reading::Opaque if object.field(c"_local_tensor").is_some() => self.read(&object.field(c"grad")?),
            _ => None,
        }
    }
}
