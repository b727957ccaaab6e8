use crate::support::{Finish, Scratch};

fn names(code: &str) -> Vec<String> {
    Scratch::new().json(&["error", code]).iter().map(|row| row["name"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn numbers_and_names_in_any_spelling_are_understood() {
    for code in ["-54", "-0x36", "0xFFFFFFCA", "4294967242", "cl_invalid_work_group_size", " Invalid Work Group Size"] {
        assert_eq!(names(code), ["CL_INVALID_WORK_GROUP_SIZE"], "{code}");
    }
    for code in ["2", "cudaErrorMemoryAllocation", "CUDAERRORMEMORYALLOCATION", "out_of_memory"] {
        assert_eq!(names(code), ["CUDA_ERROR_OUT_OF_MEMORY"], "{code}");
    }
    assert_eq!(names("9"), ["cudaErrorInvalidConfiguration"]);
    assert_eq!(names("0"), ["CL_SUCCESS", "CUDA_SUCCESS"]);
    assert_eq!(names("invalid_value"), ["CL_INVALID_VALUE", "CUDA_ERROR_INVALID_VALUE"]);
}

#[test]
fn the_text_has_both_names_the_number_and_causes() {
    let output = Scratch::new().gputap(&["error", "cudaErrorNoKernelImageForDevice"]).succeeds();
    output.prints(
        "CUDA_ERROR_NO_BINARY_FOR_GPU = 209 (CUDA driver; cudaErrorNoKernelImageForDevice in the runtime)\n  - ",
    );
    Scratch::new().gputap(&["error", "--json", "-5"]).succeeds().prints("CL_OUT_OF_RESOURCES");
}

#[test]
fn an_unknown_code_exits_2_with_a_hint() {
    let scratch = Scratch::new();
    scratch.gputap(&["error", "54"]).exits(2).says("-54 is CL_INVALID_WORK_GROUP_SIZE");
    scratch.gputap(&["error", "CL_INVALID_KERNL_ARGS"]).exits(2).says("the nearest is CL_INVALID_KERNEL_ARGS");
    for nonsense in ["", "12345", "99999999999999999999", "-9223372036854775808", "0x", "\x1b[31m"] {
        let output = scratch.gputap(&["error", nonsense]).exits(2);
        assert!(output.stdout.is_empty() && !output.stderr.contains('\x1b'), "{output}");
    }
}
