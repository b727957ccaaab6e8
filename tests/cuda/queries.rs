//! Repeated queries take a short way into the journal.

use crate::OnStandIn;
use crate::support::{Finish, Scratch, compile, stand_in_driver};
use serde_json::json;

#[test]
fn each_has_the_answer_that_the_program_got() {
    let driver = stand_in_driver().join("libcuda.so.1");
    let (scratch, program) = (Scratch::new(), compile("tests/cuda/queries.c", &[driver.to_str().unwrap()]));
    let printed = scratch.run(&[], program).on_stand_in().succeeds().json();
    let answer = |call: &serde_json::Value| {
        let output = match call["function"].as_str()? {
            "cuDevicePrimaryCtxGetState" => &call["args"]["active"],
            "cuDeviceGetAttribute" => &call["args"]["pi"],
            _ => return None,
        };
        Some(json!((call["result"] == "CUDA_SUCCESS").then_some(output)))
    };
    assert!([json!(0), json!(1), json!(1024), json!(null)].iter().all(|answer| printed.contains(answer)));
    assert_eq!(scratch.json(&["log"]).iter().filter_map(answer).collect::<Vec<_>>(), printed);
}
