//! Programs that come from a SPIR-V module, or from a binary that the process has just built.

use crate::support::{Finish, Scratch, opencl_program};
use crate::support::{driver_prefix, pocl7};
use crate::{command, events, record};
use serde_json::json;

fn with_module() -> Scratch {
    let scratch = Scratch::new();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/opencl/programs/widen.spvasm");
    let assembler = driver_prefix("pocl7").join("bin/spirv-as");
    scratch.bare(assembler).args(["--target-env", "spv1.0", source, "-o", "widen.spv"]).succeeds();
    scratch
}

#[test]
fn a_module_gives_names_types_and_roles_and_is_replayed() {
    let Some(driver) = pocl7() else { return };
    for situation in ["built", "linked"] {
        let scratch = with_module();
        command(&scratch, &["--capture", "*"], "modules", situation).envs(driver.clone()).succeeds();
        let args = events(&scratch, "launch")[0]["args"].as_array().unwrap().clone();
        let declared: Vec<_> = args.iter().map(|arg| [&arg["name"], &arg["type_name"]]).collect();
        let expected = json!([["in", "float*"], ["counts", "uint*"], ["factor", "float"], ["job", "struct Job"]]);
        assert_eq!(json!(declared), expected);
        let dumps = scratch.json(&["dumps", "run"]);
        let after: Vec<_> = dumps.iter().filter(|row| row["when"] == "after").collect();
        assert_eq!(json!(after.iter().map(|row| &row["type"]).collect::<Vec<_>>()), json!(["f32", "u32", "f64"]));
        assert_eq!(scratch.dump("run", after[1]).u32s(), [u32::MAX; 64]);
        scratch.gputap(&["replay", "run", "--launch", "1"]).envs(driver.clone()).succeeds().prints("bit for bit");
    }
}

#[test]
fn a_nan_behind_a_pointer_in_a_struct_is_found_and_its_launch_replayed() {
    let Some(driver) = pocl7() else { return };
    let scratch = with_module();
    command(&scratch, &["--check", "nan"], "modules", "linked").envs(driver.clone()).finish();
    let birth = &scratch.gputap(&["nan", "run", "--json"]).exits(1).json()[0];
    assert_eq!(json!([&birth["launch"], &birth["arg"], &birth["element"]]), json!([1, 3, 5]));
    scratch.gputap(&["replay", "run", "--launch", "1"]).envs(driver).succeeds();
}

#[test]
fn a_malformed_module_gets_the_drivers_own_answer() {
    let Some(driver) = pocl7() else { return };
    let scratch = Scratch::new();
    let program = opencl_program("tests/opencl/programs/modules.c");
    let bare = scratch.bare(program).arg("malformed").envs(driver.clone()).succeeds();
    assert_eq!(
        command(&scratch, &["--capture", "*"], "modules", "malformed").envs(driver).succeeds().stdout,
        bare.stdout
    );
}

#[test]
fn a_program_made_from_its_own_binary_keeps_its_source_and_types() {
    let scratch = Scratch::new();
    assert_eq!(record(&scratch, &["--capture", "*"], "modules", "own_binary").code(), Some(0));
    let dump = scratch.json(&["dumps", "run"]).pop().unwrap();
    assert_eq!((&dump["type"], scratch.dump("run", &dump).f32s()), (&json!("f32"), vec![1.0, 2.0, 3.0, 4.0]));
    // Options need a source.
    scratch.gputap(&["replay", "run", "--launch", "1", "--options", "-w"]).succeeds().prints("bit for bit");
}

#[test]
fn a_binary_is_not_given_to_another_device() {
    let Some((old, new)) = crate::support::driver("pocl3").zip(pocl7()) else { return };
    let scratch = Scratch::new();
    command(&scratch, &["--capture", "*"], "modules", "own_binary").envs(old).succeeds();
    let replay = |flags: &[&str]| {
        let mut replay = scratch.gputap(&["replay", "run", "--launch", "1", "--device", "cpu"]);
        replay.args(flags).envs(new.clone());
        replay
    };
    replay(&[]).succeeds();
    replay(&["--binary"]).exits(2).says("the binary is for");
}

#[test]
fn info_uses_the_loader_that_comes_with_a_named_driver() {
    let Some(_) = pocl7() else { return };
    let library = driver_prefix("pocl7").join("lib/libpocl.so.2");
    let mut info = Scratch::new().gputap(&["info"]);
    info.current_dir("/").env_remove("OCL_ICD_VENDORS").env("OCL_ICD_FILENAMES", library);
    assert!(!info.succeeds().prints("PoCL 7.").stdout.contains("PoCL 3."));
}
