//! Python's C API, from 3.10 on. No structure's layout is relied on.

use crate::linkage::objects;
use std::ffi::{c_char, c_int, c_void};
use std::sync::OnceLock;

pub type PyObject = *mut c_void;

#[derive(Clone, Copy, PartialEq)]
#[repr(transparent)]
pub struct ThreadState(pub(super) usize);

macro_rules! api {
    ($(fn $name:ident($($param:ty),*) $(-> $result:ty)? $(, formerly $former:ident)?;)*) => {
        #[allow(non_snake_case)]
        pub struct Api {
            $(pub $name: unsafe extern "C-unwind" fn($($param),*) $(-> $result)?,)*
            /// Built without the lock, so that holding it keeps no other thread out.
            pub is_free_threaded: bool,
            /// From 3.12 on.
            pub PyFrame_GetVar: Option<unsafe extern "C-unwind" fn(PyObject, PyObject) -> PyObject>,
        }

        impl Api {
            fn of(interpreter: &objects::Object) -> Option<Self> {
                Some(Self {$($name: {
                    let address = interpreter.function(stringify!($name))$(.or(interpreter.function(stringify!($former))))??;
                    // SAFETY: that is the function's documented signature.
                    unsafe { std::mem::transmute::<usize, unsafe extern "C-unwind" fn($($param),*) $(-> $result)?>(address) }
                },)*
                PyFrame_GetVar: interpreter.function("PyFrame_GetVar").map(|address| {
                    // SAFETY: that is the function's documented signature.
                    unsafe { std::mem::transmute::<usize, unsafe extern "C-unwind" fn(PyObject, PyObject) -> PyObject>(address) }
                }),
                // Only such a build counts references that threads share.
                is_free_threaded: interpreter.function("_Py_DecRefShared").is_some() })
            }
        }
    };
}

api! {
    fn Py_IsInitialized() -> c_int;
    fn Py_IncRef(PyObject);
    fn Py_DecRef(PyObject);
    fn PyDict_GetItem(PyObject, PyObject) -> PyObject;
    fn PyDict_GetItemString(PyObject, *const c_char) -> PyObject;
    fn PyDict_Next(PyObject, &mut isize, &mut PyObject, &mut PyObject) -> c_int;
    fn PyErr_Clear();
    fn PyErr_Fetch(&mut PyObject, &mut PyObject, &mut PyObject);
    fn PyErr_Restore(PyObject, PyObject, PyObject);
    fn PyEval_AcquireThread(ThreadState);
    fn PyEval_RestoreThread(ThreadState);
    fn PyEval_SaveThread() -> ThreadState;
    fn PyFrame_GetBack(PyObject) -> PyObject;
    fn PyFrame_GetCode(PyObject) -> PyObject;
    // Before 3.11 the line stands in for the instruction, which serves as well to tell places apart.
    fn PyFrame_GetLasti(PyObject) -> c_int, formerly PyFrame_GetLineNumber;
    fn PyFrame_GetLineNumber(PyObject) -> c_int;
    fn PyGC_Disable() -> c_int;
    fn PyGC_Enable() -> c_int;
    fn PyGILState_Ensure() -> c_int;
    fn PyGILState_GetThisThreadState() -> ThreadState;
    fn PyGILState_Release(c_int);
    fn PyImport_GetModuleDict() -> PyObject;
    fn PyImport_ImportModule(*const c_char) -> PyObject;
    fn PyInterpreterState_Main() -> *mut c_void;
    fn PyInterpreterState_ThreadHead(*mut c_void) -> ThreadState;
    fn PyList_GetItem(PyObject, isize) -> PyObject;
    fn PyList_Size(PyObject) -> isize;
    fn PyLong_AsLongLong(PyObject) -> i64;
    fn PyObject_CallNoArgs(PyObject) -> PyObject;
    fn PyObject_GenericGetAttr(PyObject, PyObject) -> PyObject;
    fn PyObject_GenericGetDict(PyObject, *mut c_void) -> PyObject;
    fn PyObject_IsTrue(PyObject) -> c_int;
    fn PyObject_SetAttr(PyObject, PyObject, PyObject) -> c_int;
    fn PyObject_Str(PyObject) -> PyObject;
    fn PyObject_Type(PyObject) -> PyObject;
    fn PyBool_FromLong(i64) -> PyObject;
    fn PyThreadState_GetFrame(ThreadState) -> PyObject;
    fn PyThreadState_GetUnchecked() -> ThreadState, formerly _PyThreadState_UncheckedGet;
    fn PyThreadState_Next(ThreadState) -> ThreadState;
    fn PyTuple_GetItem(PyObject, isize) -> PyObject;
    fn PyTuple_Size(PyObject) -> isize;
    fn PyType_GetFlags(PyObject) -> u64;
    fn PyType_GetSlot(PyObject, c_int) -> usize;
    fn PyType_IsSubtype(PyObject, PyObject) -> c_int;
    fn PyUnicode_AsUTF8AndSize(PyObject, &mut isize) -> *const c_char;
    fn PyUnicode_InternFromString(*const c_char) -> PyObject;
    fn PyWeakref_NewRef(PyObject, PyObject) -> PyObject;
    fn _PyType_Lookup(PyObject, PyObject) -> PyObject;
}

static API: OnceLock<Api> = OnceLock::new();

impl Api {
    /// `None` until an interpreter is loaded.
    pub fn get() -> Option<&'static Self> {
        API.get().or_else(|| {
            let found = objects::walk(Self::of)?;
            objects::depend_on(found.Py_IsInitialized as usize);
            Some(API.get_or_init(|| found))
        })
    }

    /// The same, if it has been found already.
    pub fn known() -> Option<&'static Self> {
        API.get()
    }

    /// False before Python has started, and once it shuts down.
    pub fn is_alive(&self) -> bool {
        // SAFETY: it may be called at any time.
        unsafe { (self.Py_IsInitialized)() != 0 }
    }

    pub fn this_thread(&self) -> Option<ThreadState> {
        // SAFETY: it needs a live interpreter, but not its lock.
        self.is_alive().then(|| unsafe { (self.PyGILState_GetThisThreadState)() }).filter(|thread| thread.0 != 0)
    }

    /// Whether the calling thread, which is `thread`, holds the lock. `PyGILState_Check` says yes to every thread once
    /// there has been a second interpreter.
    pub fn is_running(&self, thread: ThreadState) -> bool {
        // SAFETY: it needs no lock.
        unsafe { (self.PyThreadState_GetUnchecked)() == thread }
    }
}
