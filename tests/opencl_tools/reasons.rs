//! The indented lines under an error.

use crate::support::Output;
use crate::{as_gpu, bug_and_twin};
use std::process::Command;

/// The reasons of the case's one error, which the live log has too.
fn reasons(case: &str, prepare: fn(&mut Command)) -> (Vec<String>, Output) {
    let (_, output, findings) = bug_and_twin("reasons", case, &[], prepare);
    assert!(findings.len() == 1 && findings[0]["kind"] == "error", "{findings:?}\n{output}");
    let reasons: Vec<String> = serde_json::from_value(findings[0]["reasons"].clone()).unwrap();
    reasons.iter().for_each(|reason| _ = output.says(&format!("\n    {reason}\n")));
    (reasons, output)
}

/// Each case has exactly these reasons. `LIMIT` is the number that the program printed as its own query's answer.
macro_rules! exactly {
    ($($case:ident: $($reason:literal),+;)*) => {$(
        #[test]
        fn $case() {
            let (reasons, output) = reasons(stringify!($case), |_| {});
            let limit = output.stderr.lines().find_map(|line| line.strip_prefix("limit ")?.parse().ok()).unwrap_or(0u64);
            let filled = |reason: &str| {
                let numbers = [("LIMIT/4+1", limit / 4 + 1), ("LIMIT+4", limit + 4), ("LIMIT+1", limit + 1), ("LIMIT", limit)];
                numbers.iter().fold(reason.to_owned(), |reason, (name, number)| reason.replace(name, &number.to_string()))
            };
            assert_eq!(reasons, [$(filled($reason)),+]);
        }
    )*};
}

exactly! {
    unset_arguments: "argument 0 (float* data) of kernel2 (scale) is not set",
        "argument 2 (int count) of kernel2 (scale) is not set",
        "kernel1 (scale) is another object, which has all its arguments";
    uneven_groups: "global 64 is no multiple of local 7; the next is 70",
        "the last good launch of scale was launch 1: global 64, local 8";
    large_group: "local LIMIT/4+1 x 4 = LIMIT+4 is over this kernel's limit of LIMIT (the device's is LIMIT)";
    long_group: "local 1 x LIMIT+1 = LIMIT+1 is over this kernel's limit of LIMIT (the device's is LIMIT)",
        "local LIMIT+1 is over the device's limit of LIMIT in dimension 1";
    required_group: "kernel1 (tiled) requires local 8 x 1 x 1, but it is 16";
    dimensions: "work_dim is 4, but the device takes 1 to 3";
    read_range: "offset 200 + size 804 = 1004 is past the end of mem1, which has 1000 bytes";
    copy_range: "dst_offset 100 + size 500 = 600 is past the end of mem2, which has 500 bytes";
    copy_overlap: "bytes 0..400 and 100..500 of mem1 overlap";
    rectangle_range:
        "region 100 x 4 x 1 at [0, 7, 0] with pitches 100 and 400 ends at 1100, past the end of mem1, which has 1000 bytes";
    image_range: "origin 2 + region 8 in dimension 1 is outside mem1, which is 16 x 8 x 1";
    sub_buffer_range: "origin 2048 + size 2052 = 4100 is past the end of mem1, which has 4096 bytes";
    sub_buffer_alignment: "origin 4 is no multiple of the device's alignment, LIMIT bytes";
    scalar_size: "argument 1 (float factor) of kernel1 (scale) takes 4 bytes, but arg_size is 8";
    pointer_size: "argument 0 (float* data) of kernel1 (scale) takes 8 bytes, but arg_size is 4";
    argument_index: "kernel1 (scale) has 3 arguments, so there is no index 3";
    local_value: "argument 0 (float* tile) of kernel1 (tiled) is local memory, so arg_value must be NULL";
    null_handle: "buffer is NULL";
    wrong_kind: "buffer is event1, which is no mem handle";
    other_context: "mem1 belongs to context1, but queue2 to context2";
    wait_list: "event_wait_list[0] is NULL";
    kernel_name: "program1 has no kernel \"Scale\"; it has scale, tiled";
    not_built: "program1 has not been built";
    built_again: "program1 still has kernel1 (scale)";
    short_answer: "the answer takes 8 bytes, but param_value_size is 4";
    host_access: "mem1 was made with CL_MEM_HOST_WRITE_ONLY, so the host cannot read it";
    host_pointer: "host_ptr is given, but the flags have neither CL_MEM_USE_HOST_PTR nor CL_MEM_COPY_HOST_PTR";
    no_profiling: "event1 is on queue2, which was made without CL_QUEUE_PROFILING_ENABLE";
}

#[test]
fn unknown_handle() {
    let (reasons, _) = reasons("unknown_handle", |_| {});
    assert!(
        reasons.len() == 1 && reasons[0].starts_with("buffer is 0x") && reasons[0].contains("unknown"),
        "{reasons:?}"
    );
}

#[test]
fn released_handle() {
    let spoil_freed_memory = |command: &mut Command| {
        command.env("MALLOC_PERTURB_", "165").env("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0");
    };
    assert_eq!(
        reasons("released_handle", spoil_freed_memory).0,
        ["buffer is mem1, which clReleaseMemObject has released"]
    );
}

#[test]
fn the_build_log_comes_unasked() {
    let (reasons, _) = reasons("build_log", |_| {});
    assert_eq!(reasons[0], "options: -DANSWR=42");
    assert!(reasons[1].starts_with("build log of program1 for "), "{reasons:?}");
    assert!(reasons[2].contains("undeclared identifier 'ANSWER'"), "{reasons:?}");
}

#[test]
fn a_lack_of_memory_lists_the_largest_holders() {
    let holders = "this process holds 4 MiB in 2 allocations; the largest: mem2 (3 MiB), mem1 (1 MiB)";
    let (too_large, _) = reasons("too_large", |_| {});
    assert!(too_large[0].starts_with("size 1125899906842624 (1 PiB) is over the device's largest"), "{too_large:?}");
    let (exhausted, _) = reasons("out_of_memory", as_gpu);
    assert!(exhausted[0].starts_with("it asked for 7 MiB of the device's "), "{exhausted:?}");
    assert_eq!([&too_large[1], &exhausted[1]], [holders; 2]);
}
