//! What gputap knows about OpenCL and the CUDA driver: one row a function, and the names of codes and constants.

mod kind;
mod row;

pub use kind::Kind;
pub use row::*;

/// Every function with a row, sorted by name.
pub static FUNCTIONS: &[Function] = &[];

/// The position of a function in [`FUNCTIONS`].
pub fn function_index(name: &str) -> Option<usize> {
    FUNCTIONS.binary_search_by(|function| function.name.cmp(name)).ok()
}

/// The name of a result code: `CL_SUCCESS`, `CUDA_ERROR_OUT_OF_MEMORY`.
pub fn result_name(_api: Api, _code: i32) -> Option<&'static str> {
    None
}

/// The constants of a family, by value.
pub fn family(_name: &str) -> &'static [(i64, &'static str)] {
    &[]
}

/// The name of one constant in a family.
pub fn constant_name(_family: &str, _value: i64) -> Option<&'static str> {
    None
}

/// The type of the answer to a `clGet*Info` query.
pub fn answer(_param_name: u32) -> Option<Answer> {
    None
}

/// The type of a value in an OpenCL property list.
pub fn property_value(_key: u64) -> Scalar {
    Scalar::Pointer
}
