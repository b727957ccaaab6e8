//! CUDA launches on the stand-in driver. tests/gpu/test_replay.py has those on a real one.

use crate::support::{Dump, Finish, Scratch, stand_in_driver};
use crate::{Replay, assert_holds, assert_identical, reproducer, verdict};
use serde_json::Value;
use std::fs;
use std::process::Command;

/// How many variables the scenarios' module has.
const VARIABLES: u64 = 1;

fn on_stand_in(command: &mut Command) -> &mut Command {
    command.env("LD_LIBRARY_PATH", stand_in_driver())
}

/// `pointers` launches `scale_pair` with a struct, `add` inside an allocation, and `scale` with one pointer twice.
fn captured(scenario: [&str; 2]) -> Scratch {
    let scratch = Scratch::new();
    let mut run = scratch.run(&["-o", "run", "--capture", "*"], stand_in_driver().join("scenarios"));
    on_stand_in(&mut run).args(scenario).succeeds();
    scratch
}

/// One argument of each call of `function` that a replay makes.
fn traced(scratch: &Scratch, flags: &[&str], function: &str, argument: &str) -> Vec<Value> {
    let mut traced = scratch.run(&[], crate::support::GPUTAP);
    on_stand_in(&mut traced).args(["replay", "run", "--launch", "1"]).args(flags).succeeds();
    let calls = scratch.json(&["log"]).into_iter().filter(|call| call["function"] == function);
    calls.map(|call| call["args"][argument].clone()).collect()
}

#[test]
fn pointers_in_structs_and_inside_allocations_match_with_and_without_their_addresses() {
    let scratch = captured(["pointers", "dumps"]);
    for flags in [&["--repeat", "3"][..], &["--relocate"]] {
        for launch in 1..=3 {
            assert_identical(on_stand_in(scratch.replay(launch, flags).args(["--save", "saved"])), 2 + VARIABLES);
        }
        let expected: Vec<_> = (0..1000).map(|i| (5 + i) as f32 * 3.0).collect();
        assert_eq!(Dump::read(scratch.join("saved/000001-scale_pair-arg0+24-replay.dump")).f32s(), expected);
    }
}

#[test]
fn memory_is_at_the_recorded_addresses() {
    let scratch = captured(["pointers", "dumps"]);
    let first = std::cell::OnceCell::new();
    move_addresses(&scratch, |address| {
        address.wrapping_sub(*first.get_or_init(|| address)).wrapping_add(0x10_0000_0100) % (1 << 56)
    });
    assert_eq!(traced(&scratch, &[], "cuMemAddressReserve", "ptr"), ["0x1000000000"]);
    assert_eq!(traced(&scratch, &[], "cuMemcpyHtoD_v2", "dstDevice")[..2], ["mem1+256", "mem1+4352"]);
    assert_eq!(traced(&scratch, &["--relocate"], "cuMemAlloc_v2", "bytesize"), [4000, 4000]);
    assert!(!on_stand_in(&mut reproducer(&scratch, 1, &[])).succeeds().stdout.contains("moved"));
}

#[test]
fn where_an_address_is_refused_the_parameters_are_patched() {
    let scratch = captured(["pointers", "dumps"]);
    move_addresses(&scratch, |address| address + (1 << 60));
    let output = on_stand_in(&mut scratch.replay(1, &[])).succeeds();
    assert_holds(&output.stderr, &["refused the address", "patched"]);
    assert_holds(&output.stdout, &["bit for bit"]);
    assert_holds(&on_stand_in(&mut reproducer(&scratch, 1, &[])).succeeds().stdout, &["has moved", "bit for bit"]);
}

/// Makes the run look as if its memory had been elsewhere.
fn move_addresses(scratch: &Scratch, moved: impl Fn(u64) -> u64) {
    scratch.edit_index(|event| {
        if let Some(address) = event["address"].as_u64() {
            event["address"] = moved(address).into();
        }
        for arg in event.get_mut("args").and_then(Value::as_array_mut).into_iter().flatten() {
            let value = &mut arg["value"]["bytes"];
            let mut hex = value["hex"].as_str().unwrap().to_owned();
            for offset in value["pointers"].as_array().into_iter().flatten() {
                let digits = 2 * offset.as_u64().unwrap() as usize..2 * offset.as_u64().unwrap() as usize + 16;
                let address = u64::from_str_radix(&hex[digits.clone()], 16).unwrap().swap_bytes();
                hex.replace_range(digits, &format!("{:016x}", moved(address).swap_bytes()));
            }
            value["hex"] = hex.into();
        }
    });
}

#[test]
fn memory_below_a_pointer_is_there() {
    let scratch = captured(["pointers", "dumps"]);
    on_stand_in(&mut scratch.replay(2, &["--save", "."])).succeeds();
    // The pointer was at element 100 of a ramp from 5, and the kernel added 2.
    assert_eq!(Dump::read(scratch.join("000002-add-arg4-replay.dump")).f32s()[98..102], [103.0, 104.0, 107.0, 108.0]);
}

#[test]
fn a_variable_and_a_function_attribute_are_restored() {
    // Launch 3 adds the variable to its data, and needs more shared memory than a kernel has without the attribute.
    let scratch = captured(["capture", "plain"]);
    assert_identical(on_stand_in(&mut scratch.replay(3, &["--save", "."])), 1 + VARIABLES);
    assert_eq!(Dump::read(scratch.join("000003-add_bias-arg0-replay.dump")).f32s()[..2], [11.0, 12.0]);
    on_stand_in(&mut reproducer(&scratch, 3, &[])).succeeds();
}

#[test]
fn a_node_of_a_graph_starts_from_what_the_node_before_it_left() {
    let scratch = captured(["capture_in_graph", "plain"]);
    assert_identical(on_stand_in(&mut scratch.replay(2, &["--save", "."])), 1 + VARIABLES);
    assert_eq!(Dump::read(scratch.join("000002-add_bias-arg0-replay.dump")).f32s()[..2], [8.0, 9.0]);
}

#[test]
fn in_a_pool_the_estimate_of_an_end_may_differ_before_and_after() {
    for shorter in ["before", "after"] {
        // One dump of launch 2's 900 floats gets 100 zeros more.
        let scratch = captured(["pointers", "dumps"]);
        let folder = fs::read_dir(scratch.join("run")).unwrap().flatten().find(|it| it.path().join("dumps").exists());
        let folder = folder.unwrap().path();
        scratch.edit_index(|event| {
            if event["event"] == "buffer" && event["launch"] == 2 && event["arg"] == 0 && event["when"] != shorter {
                let mut bytes = fs::read(folder.join(event["parts"][0].as_str().unwrap())).unwrap();
                bytes.splice(..4, 1000_u32.to_ne_bytes());
                bytes.extend([0; 400]);
                fs::write(folder.join("longer.dump"), bytes).unwrap();
                (event["parts"][0], event["bytes"]) = ("longer.dump".into(), 4000.into());
                (event["width"], event["inexact"]) = (1000.into(), true.into());
            }
        });
        let row = assert_identical(on_stand_in(&mut scratch.replay(2, &[])), 2 + VARIABLES);
        assert_eq!(row["buffers"][0]["bytes"], 4000);
    }
}

#[test]
fn a_good_replay_makes_no_call_that_fails() {
    // compute-sanitizer would report each.
    let scratch = captured(["pointers", "dumps"]);
    let mut traced = scratch.run(&["--fail-on", "error"], crate::support::GPUTAP);
    on_stand_in(&mut traced).args(["replay", "run", "--launch", "1"]).succeeds();
}

#[test]
fn every_way_to_launch_replays() {
    let scratch = captured(["entry_points", "dumps"]);
    for launch in 1..=10 {
        assert_identical(on_stand_in(&mut scratch.replay(launch, &[])), 1 + VARIABLES);
    }
}

#[test]
fn a_changed_parameter_differs_and_a_wild_one_faults() {
    let scratch = captured(["pointers", "dumps"]);
    let set_parameter = |arg: usize, hex: &str| {
        scratch.edit_index(|event| {
            if event["event"] == "launch" && event["number"] == 2 {
                event["args"][arg]["value"]["bytes"]["hex"] = hex.into();
            }
        });
    };
    // It added 2 to 900 floats, and now adds 3.
    set_parameter(1, "00004040");
    let row = verdict(on_stand_in(&mut scratch.replay(2, &[])), 1);
    assert!(row["matches"] == false && row["count"] == 900 && row["max_abs"] == 1.0, "{row}");
    assert_holds(&on_stand_in(&mut reproducer(&scratch, 2, &[])).exits(1).stdout, &["differs in 900 of 900"]);

    set_parameter(0, "0001000000000000");
    assert_eq!(verdict(on_stand_in(&mut scratch.replay(2, &[])), 1)["fault"], "CUDA_ERROR_ILLEGAL_ADDRESS");
    set_parameter(0, "00");
    assert_holds(&on_stand_in(&mut scratch.replay(2, &[])).exits(2).stderr, &["[8, 4, 4] bytes", "[1, 4, 4]"]);
}

#[test]
fn a_module_that_does_not_fit_is_named() {
    let scratch = captured(["pointers", "dumps"]);
    let cases: [(&[u8], &str); 4] = [
        (b"__global__ void add() {}", "no PTX, cubin or fatbin"),
        (b"\x50\xed\x55\xba\x01\0\x10\0\0\x10\0\0\0\0\0\0", "cut short"),
        (b".version 8.6\n.target sm_100\n", "is for compute_100"),
        (b".version 7.0\n.target sm_52\n.entry other()", "cannot get the kernel _Z3addPffi"),
    ];
    for (module, complaint) in cases {
        fs::write(scratch.join("module"), module).unwrap();
        assert_holds(&on_stand_in(&mut scratch.replay(2, &["--source", "module"])).exits(2).stderr, &[complaint]);
    }
    assert_holds(&scratch.replay(2, &["--options", "-O3"]).exits(2).stderr, &["for OpenCL"]);
}
