//! Python's objects, for a thread that holds the interpreter's lock.
//!
//! Nothing here runs Python code. That would show in the program's profilers and debuggers, could take its signals, and
//! would be compiled by `torch.compile`.

use super::api::{Api, PyObject};
use crate::system::{HandleMap, PerProcess};
use std::ffi::CStr;
use std::marker::PhantomData;
use std::ptr::null_mut;
use std::sync::OnceLock;

/// Proof that this thread holds the lock, and has put its pending exception aside.
#[derive(Clone, Copy)]
pub struct Held<'a> {
    pub(super) api: &'static Api,
    lifetime: PhantomData<&'a *mut ()>,
}

/// A reference of our own, which is never null.
pub struct Object<'a> {
    pub(super) pointer: PyObject,
    python: Held<'a>,
}

/// A reference that outlasts the lock. It is let go only by [`Kept::release`].
pub struct Kept(usize);

/// The interned strings for our names, by the addresses of those.
static NAMES: PerProcess<HandleMap<OnceLock<Kept>>> = PerProcess::new();

impl<'a> Held<'a> {
    /// # Safety
    /// The calling thread holds the lock.
    pub unsafe fn during<T>(api: &'static Api, work: impl for<'b> FnOnce(Held<'b>) -> T) -> T {
        struct Aside(&'static Api, [PyObject; 3], bool);
        impl Drop for Aside {
            fn drop(&mut self) {
                let Self(api, [kind, value, traceback], was_collecting) = *self;
                // SAFETY: the lock is still held, and these are the references that were fetched.
                unsafe {
                    (api.PyErr_Restore)(kind, value, traceback);
                    if was_collecting {
                        (api.PyGC_Enable)();
                    }
                }
            }
        }
        let [mut kind, mut value, mut traceback] = [null_mut(); 3];
        // SAFETY: the caller's promise.
        let _aside = unsafe {
            // Making an object could start a collection, and with it any code of the program's. A free-threaded Python
            // collects only between instructions, and its other threads would see the switch.
            let was_collecting = !api.is_free_threaded && (api.PyGC_Disable)() != 0;
            (api.PyErr_Fetch)(&mut kind, &mut value, &mut traceback);
            Aside(api, [kind, value, traceback], was_collecting)
        };
        work(Held { api, lifetime: PhantomData })
    }

    /// Whether other threads may change the objects that we read.
    pub fn is_shared(self) -> bool {
        self.api.is_free_threaded
    }

    /// Takes over a new reference. Null stands for an error, which is dropped.
    ///
    /// # Safety
    /// It is null or a reference that the caller owns.
    pub(super) unsafe fn own(self, pointer: PyObject) -> Option<Object<'a>> {
        if pointer.is_null() {
            // SAFETY: the lock is held.
            unsafe { (self.api.PyErr_Clear)() };
            return None;
        }
        Some(Object { pointer, python: self })
    }

    /// # Safety
    /// The address is 0 or that of a live object.
    pub unsafe fn borrow(self, address: usize) -> Option<Object<'a>> {
        // SAFETY: the caller's promise, and `Py_IncRef` accepts null.
        unsafe {
            (self.api.Py_IncRef)(address as _);
            self.own(address as _)
        }
    }

    fn name(self, name: &'static CStr) -> PyObject {
        // SAFETY: the lock is held, and the name is a C string.
        let intern = || Kept(unsafe { (self.api.PyUnicode_InternFromString)(name.as_ptr()) } as usize);
        NAMES.get_or_default(name.as_ptr() as u64).get_or_init(intern).0 as _
    }

    /// A module that the program has imported.
    pub fn module(self, name: &'static CStr) -> Option<Object<'a>> {
        // SAFETY: the lock is held, and the interpreter keeps that dictionary.
        unsafe { self.borrow((self.api.PyImport_GetModuleDict)() as usize) }?.item(name)
    }

    /// All objects that can hold others.
    pub fn all_objects(self) -> Vec<Object<'a>> {
        // SAFETY: the lock is held. Frameworks have imported this built-in module long before.
        let import = || unsafe { self.own((self.api.PyImport_ImportModule)(c"gc".as_ptr())) };
        let list = self.module(c"gc").or_else(import).and_then(|gc| gc.field(c"get_objects")?.call());
        list.map(|list| list.elements()).unwrap_or_default()
    }
}

impl<'a> Object<'a> {
    pub fn address(&self) -> usize {
        self.pointer as usize
    }

    fn api(&self) -> &'static Api {
        self.python.api
    }

    /// An attribute that is stored, or computed in C. The class's `__getattr__` is not asked, nor are its properties.
    pub fn field(&self, name: &'static CStr) -> Option<Self> {
        const DESCRIPTOR_SET: i32 = 55;
        let (api, python, key) = (self.api(), self.python, self.python.name(name));
        // SAFETY: it gets a type and a string, and answers with null or a borrowed reference.
        let in_class = unsafe { python.borrow((api._PyType_Lookup)(self.class().pointer, key) as usize) };
        match in_class.filter(Self::may_run_python) {
            // SAFETY: both are live objects, and the answer is a new reference.
            None => unsafe { python.own((api.PyObject_GenericGetAttr)(self.pointer, key)) },
            // What is stored outranks a descriptor without a setter, such as a `cached_property`.
            Some(descriptor) if descriptor.class().slot(DESCRIPTOR_SET) == Some(0) => {
                // SAFETY: it is a live object, and the answer is a new reference.
                unsafe { python.own((api.PyObject_GenericGetDict)(self.pointer, null_mut())) }?.item(name)
            }
            Some(_) => None,
        }
    }

    /// For what a class holds: whether it is a descriptor whose getter can be written in Python.
    fn may_run_python(&self) -> bool {
        const DESCRIPTOR_GET: i32 = 54;
        const HEAP_TYPE: u64 = 1 << 9;
        static PROPERTY: OnceLock<Option<usize>> = OnceLock::new();
        let property = PROPERTY.get_or_init(|| {
            let builtins = self.python.module(c"builtins")?;
            // SAFETY: it is a live object, and the answer is a new reference.
            let names = unsafe { self.python.own((self.api().PyObject_GenericGetDict)(builtins.pointer, null_mut())) };
            Some(names?.item(c"property")?.address())
        });
        let class = self.class();
        *property == Some(class.address())
            || (self.class_flags() & HEAP_TYPE != 0 && class.slot(DESCRIPTOR_GET) != Some(0))
    }

    pub fn is_flag_set(&self, name: &'static CStr) -> bool {
        // SAFETY: it is a live object.
        self.field(name).is_some_and(|flag| unsafe { (self.api().PyObject_IsTrue)(flag.pointer) } == 1)
    }

    pub fn clear_flag(&self, name: &'static CStr) {
        // SAFETY: all are live objects, and `own` drops any error.
        unsafe {
            if let Some(no) = self.python.own((self.api().PyBool_FromLong)(0)) {
                (self.api().PyObject_SetAttr)(self.pointer, self.python.name(name), no.pointer);
                self.python.own(null_mut());
            }
        }
    }

    /// A frame's variable.
    pub fn local(&self, name: &'static CStr) -> Option<Self> {
        match self.api().PyFrame_GetVar {
            // SAFETY: it checks the types of its arguments, and the answer is a new reference.
            Some(variable) => unsafe { self.python.own(variable(self.pointer, self.python.name(name))) },
            None => self.field(c"f_locals")?.item(name),
        }
    }

    /// The same for a frame of the user's. Before 3.12 it has none: reading one fills `f_locals`, which keeps all of them alive.
    pub fn local_unnoticed(&self, name: &'static CStr) -> Option<Self> {
        self.api().PyFrame_GetVar.and_then(|_| self.local(name))
    }

    /// A dictionary's value.
    pub fn item(&self, key: &'static CStr) -> Option<Self> {
        // SAFETY: it answers null for what is no dictionary, and else a borrowed reference.
        unsafe { self.python.borrow((self.api().PyDict_GetItem)(self.pointer, self.python.name(key)) as usize) }
    }

    /// Whether a dictionary has this very object under a key.
    pub fn holds(&self, key: &CStr, address: usize) -> bool {
        // SAFETY: it answers null for what is no dictionary, sets no error, and its answer is only compared.
        unsafe { (self.api().PyDict_GetItemString)(self.pointer, key.as_ptr()) as usize == address }
    }

    /// A dictionary's keys and values. Anything else has none.
    pub fn entries(&self) -> impl Iterator<Item = (Self, Self)> + use<'a> {
        let (dictionary, mut position) = (self.clone(), 0);
        std::iter::from_fn(move || {
            let (python, mut key, mut value) = (dictionary.python, null_mut(), null_mut());
            // SAFETY: it checks the type, and lends both references.
            unsafe {
                ((python.api.PyDict_Next)(dictionary.pointer, &mut position, &mut key, &mut value) != 0)
                    .then_some(())?;
                python.borrow(key as usize).zip(python.borrow(value as usize))
            }
        })
    }

    /// What a list or a tuple holds. Anything else has nothing.
    pub fn elements(&self) -> Vec<Self> {
        const LIST: u64 = 1 << 25;
        const TUPLE: u64 = 1 << 26;
        let api = self.api();
        let (length, element) = match self.class_flags() {
            flags if flags & LIST != 0 => (api.PyList_Size, api.PyList_GetItem),
            flags if flags & TUPLE != 0 => (api.PyTuple_Size, api.PyTuple_GetItem),
            _ => return Vec::new(),
        };
        // SAFETY: the functions are those for its type, and lend their references.
        unsafe {
            (0..length(self.pointer)).filter_map(|at| self.python.borrow(element(self.pointer, at) as _)).collect()
        }
    }

    pub fn text(&self) -> Option<&str> {
        let mut length = 0;
        // SAFETY: it checks the type. The bytes are UTF-8, and live as long as the string.
        unsafe {
            let bytes = (self.api().PyUnicode_AsUTF8AndSize)(self.pointer, &mut length);
            if bytes.is_null() {
                self.python.own(null_mut());
                return None;
            }
            Some(str::from_utf8_unchecked(std::slice::from_raw_parts(bytes.cast(), length as usize)))
        }
    }

    /// An `int` that is not negative.
    pub fn number(&self) -> Option<u64> {
        const INTEGER: u64 = 1 << 24;
        (self.class_flags() & INTEGER != 0).then_some(())?;
        // SAFETY: it is an integer, and `own` drops the error for one that is too large.
        let number = unsafe { (self.api().PyLong_AsLongLong)(self.pointer) };
        // SAFETY: null is no reference.
        u64::try_from(number).inspect_err(|_| drop(unsafe { self.python.own(null_mut()) })).ok()
    }

    /// Only for functions that are written in C.
    pub fn call(&self) -> Option<Self> {
        // SAFETY: it is a live object, and the answer is a new reference.
        unsafe { self.python.own((self.api().PyObject_CallNoArgs)(self.pointer)) }
    }

    /// `str()`, only for classes that are written in C.
    pub fn printed(&self) -> Option<Self> {
        // SAFETY: it is a live object, and the answer is a new reference.
        unsafe { self.python.own((self.api().PyObject_Str)(self.pointer)) }
    }

    pub fn class(&self) -> Self {
        // SAFETY: every object has a type, and the answer is a new reference.
        Self { pointer: unsafe { (self.api().PyObject_Type)(self.pointer) }, python: self.python }
    }

    fn class_flags(&self) -> u64 {
        // SAFETY: it is a type.
        unsafe { (self.api().PyType_GetFlags)(self.class().pointer) }
    }

    pub fn is_class(&self) -> bool {
        const TYPE: u64 = 1 << 31;
        self.class_flags() & TYPE != 0
    }

    pub fn class_name(&self) -> String {
        self.class().field(c"__name__").as_ref().and_then(Self::text).unwrap_or_default().into()
    }

    /// Whether it is an instance of a class.
    pub fn is_a(&self, class: &Self) -> bool {
        // SAFETY: the first is a type, and the second is only compared with its bases.
        unsafe { (self.api().PyType_IsSubtype)(self.class().pointer, class.pointer) != 0 }
    }

    /// The function in one of a class's slots, by its number in `typeslots.h`.
    pub fn slot(&self, number: i32) -> Option<usize> {
        // SAFETY: it is a type, and the caller names a slot that exists.
        self.is_class().then(|| unsafe { (self.api().PyType_GetSlot)(self.pointer, number) })
    }

    /// A weak reference. An address alone would not do: another object can take it.
    pub fn watch(&self) -> Option<Kept> {
        // SAFETY: it is a live object, and the answer is a new reference.
        Some(unsafe { self.python.own((self.api().PyWeakref_NewRef)(self.pointer, null_mut())) }?.keep())
    }

    pub fn keep(self) -> Kept {
        Kept(std::mem::ManuallyDrop::new(self).address())
    }
}

impl Clone for Object<'_> {
    fn clone(&self) -> Self {
        // SAFETY: it is a live object, and the lock is held.
        unsafe { (self.api().Py_IncRef)(self.pointer) };
        Self { pointer: self.pointer, python: self.python }
    }
}

impl Drop for Object<'_> {
    fn drop(&mut self) {
        // SAFETY: the reference is ours, and the lock is held.
        unsafe { (self.api().Py_DecRef)(self.pointer) };
    }
}

impl Kept {
    /// For a weak reference: its object, or Python's `None` once that is gone.
    pub fn target<'a>(&self, python: Held<'a>) -> Option<Object<'a>> {
        // SAFETY: we own a reference to it.
        unsafe { python.borrow(self.0) }?.call()
    }

    /// For a weak reference: whether the object at this address is still its own.
    pub fn watches(&self, python: Held, address: usize) -> bool {
        self.target(python).is_some_and(|target| target.address() == address)
    }

    pub fn release(self, python: Held) {
        // SAFETY: the reference is ours, and is not used again.
        drop(unsafe { python.own(self.0 as _) });
    }
}
