//! What the preload reads of CuPy and Triton, on look-alikes. tests/gpu has the real ones, and tests/torch has PyTorch.

use super::support::{Finish, ROOT, Scratch, stand_in_driver};
use super::{column, rows};
use serde_json::{Value, json};

fn buffers_of(framework: &str) -> Vec<Value> {
    let (scratch, program) = (Scratch::new(), format!("{ROOT}/tests/terms/programs/look_alikes.py"));
    let mut run = scratch.gputap(&["run", "-o", "run", "--hash", "--", "/usr/bin/python3", "-B", &program, framework]);
    run.env("LD_LIBRARY_PATH", stand_in_driver()).succeeds();
    rows(&scratch, "dumps --hashes run")
}

#[test]
fn a_buffer_is_the_cupy_array_that_is_alive_there() {
    let buffers = buffers_of("cupy");
    assert_eq!(column(&buffers, "type"), json!(["f64", "f16", "i32", "i32"]));
    assert_eq!(column(&buffers, "shape"), json!([[30, 7], [2, 3], [5], null]));
    assert_eq!(column(&buffers, "bytes"), json!([30 * 7 * 8, 40 + 2 * 4 + 2, 20, 12]));
}

#[test]
fn tritons_names_count_only_for_a_kernel_with_those_parameters() {
    let buffers = buffers_of("triton");
    assert_eq!(column(&buffers, "arg_name"), json!(["x", "y", null, null]));
    assert_eq!(column(&buffers, "operator"), json!(["scale", "scale", null, null]));
}

#[test]
fn no_getter_of_the_program_is_run_but_a_cached_value_is_read() {
    assert_eq!(column(&buffers_of("getters"), "arg_name"), json!(["x", "y", null, null]));
}

/// Before Python 3.12, a look at one variable copies all of them into the dictionary that `locals()` gave.
#[test]
fn a_checkpointed_function_keeps_its_variables_to_itself() {
    assert_eq!(buffers_of("checkpoint").len(), 1);
}
