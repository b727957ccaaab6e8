//! Programs that come from a SPIR-V module, or from a binary that the process has just built.

use crate::support::{Dump, Finish, ROOT, Scratch, opencl_program};
use crate::support::{driver_prefix, pocl7};
use crate::{command, events, record};
use serde_json::json;

fn with_module(name: &str) -> Scratch {
    let scratch = Scratch::new();
    let source = format!("{ROOT}/tests/opencl/programs/{name}.spvasm");
    let assembler = driver_prefix("pocl7").join("bin/spirv-as");
    scratch.bare(assembler).args(["--target-env", "spv1.1", &source, "-o", "module.spv"]).succeeds();
    scratch
}

#[test]
fn a_module_gives_names_types_and_roles_and_is_replayed() {
    let Some(driver) = pocl7() else { return };
    for situation in ["built", "linked"] {
        let scratch = with_module("widen");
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
    let scratch = with_module("widen");
    command(&scratch, &["--check", "nan"], "modules", "linked").envs(driver.clone()).finish();
    let birth = &scratch.gputap(&["nan", "run", "--json"]).exits(1).json()[0];
    assert_eq!(json!([&birth["launch"], &birth["arg"], &birth["element"]]), json!([1, 3, 5]));
    scratch.gputap(&["replay", "run", "--launch", "1"]).envs(driver).succeeds();
}

#[test]
fn a_replay_has_the_specialization_constants_of_the_build() {
    let Some(driver) = pocl7() else { return };
    let scratch = with_module("constants");
    command(&scratch, &["--capture", "*"], "modules", "specialized").envs(driver.clone()).succeeds();
    scratch
        .gputap(&["replay", "run", "--launch", "1", "--save", "saved"])
        .envs(driver)
        .succeeds()
        .prints("bit for bit");
    assert_eq!(Dump::read(scratch.join("saved/000001-fill-arg0-replay.dump")).u32s(), [6, 5, 7, 0, 4, 0]);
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
