use crate::support::{Finish, Scratch};
use serde_json::{Value, json};
use std::process::Command;

/// PoCL derives its memory sizes from what is free, unless it is given a limit.
fn with_two_devices(mut command: Command) -> Command {
    command.env("POCL_DEVICES", "pthread basic").env("POCL_MEMORY_LIMIT", "1");
    command
}

/// What `clinfo` says of each device, in order.
fn clinfo(scratch: &Scratch, property: &str) -> Vec<String> {
    let output = with_two_devices(scratch.bare("clinfo")).args(["--raw", "--prop", property]).succeeds();
    let values = output.stdout.lines().filter_map(|line| line.split_once(&format!(" {property} ")));
    values.map(|(_, value)| value.trim().to_owned()).collect()
}

fn info(scratch: &Scratch, flags: &[&str]) -> Command {
    let mut command = with_two_devices(scratch.gputap(&["info"]));
    command.args(flags);
    command
}

#[test]
fn values_agree_with_clinfo() {
    let scratch = Scratch::new();
    let mut devices = info(&scratch, &["--json"]).succeeds().json();
    devices.retain(|device| device["api"] == "OpenCL");
    assert!(devices.len() >= 2);
    let agree = |field: &str, property: &str, convert: fn(&str) -> Value| {
        let expected: Vec<_> = clinfo(&scratch, property).iter().map(|text| convert(text)).collect();
        assert_eq!(devices.iter().map(|device| device[field].clone()).collect::<Vec<_>>(), expected, "{field}");
    };
    let text = |text: &str| json!(text);
    let number = |text: &str| json!(text.parse::<u64>().unwrap());
    agree("name", "CL_DEVICE_NAME", text);
    agree("version", "CL_DEVICE_VERSION", text);
    agree("driver_version", "CL_DRIVER_VERSION", text);
    agree("compute_units", "CL_DEVICE_MAX_COMPUTE_UNITS", number);
    agree("max_work_group_size", "CL_DEVICE_MAX_WORK_GROUP_SIZE", number);
    agree("local_memory_bytes", "CL_DEVICE_LOCAL_MEM_SIZE", number);
    agree("global_memory_bytes", "CL_DEVICE_GLOBAL_MEM_SIZE", number);
    agree("max_allocation_bytes", "CL_DEVICE_MAX_MEM_ALLOC_SIZE", number);
    agree("type", "CL_DEVICE_TYPE", |text| json!(text.rsplit('_').next()));
    agree("unified_memory", "CL_DEVICE_HOST_UNIFIED_MEMORY", |text| json!(text == "CL_TRUE"));
    agree("double_support", "CL_DEVICE_EXTENSIONS", |text| json!(text.contains("cl_khr_fp64")));
    agree("extensions", "CL_DEVICE_EXTENSIONS", |text| text.split_whitespace().collect());
    assert_eq!(devices[0]["platform"], clinfo(&scratch, "CL_PLATFORM_NAME")[0]);
}

#[test]
fn the_text_lists_all_devices_or_the_chosen_one() {
    let scratch = Scratch::new();
    let names = clinfo(&scratch, "CL_DEVICE_NAME");
    let all = info(&scratch, &[]).succeeds();
    all.prints("OpenCL platform: Portable Computing Language").prints(&names[0]).prints(&names[1]).prints("1 GiB\n");
    let one = info(&scratch, &["--device", "1"]).succeeds();
    assert!(one.stdout.contains(&names[1]) && !one.stdout.contains(&names[0]), "{one}");
    info(&scratch, &["--device", "99"]).exits(2).says("no device matches \"99\"").says(&names[0]);
}

#[test]
fn the_xml_parses_and_describes_the_current_device() {
    let scratch = Scratch::new();
    std::fs::write(scratch.join("info.xml"), info(&scratch, &["--xml", "--device", "1"]).succeeds().stdout).unwrap();
    let script = "import xml.etree.ElementTree as tree\n\
        for p in tree.parse('info.xml').findall('testsuite/properties/property'): print(p.get('name'), p.get('value'))";
    let parsed = scratch.bare("/usr/bin/python3").args(["-c", script]).succeeds();
    let (names, versions) = (clinfo(&scratch, "CL_DEVICE_NAME"), clinfo(&scratch, "CL_DEVICE_VERSION"));
    for (number, (name, version)) in names.iter().zip(&versions).enumerate() {
        parsed.prints(&format!("PU :{number}:{name}:{version}\n"));
    }
    parsed.prints(&format!("cv_ocl_deviceName {}\n", names[1]));
    parsed.prints(&format!("cv_ocl_maxMemAllocSize {}\n", clinfo(&scratch, "CL_DEVICE_MAX_MEM_ALLOC_SIZE")[1]));
    assert_eq!(parsed.stdout.lines().filter(|line| line.starts_with("cv_ocl_")).count(), 10);
}

#[test]
fn with_no_driver_it_says_what_is_missing() {
    let scratch = Scratch::new();
    let output = info(&scratch, &[]).env("OCL_ICD_VENDORS", scratch.path()).env("CUDA_VISIBLE_DEVICES", "").exits(2);
    output.says("no OpenCL: the loader finds no driver").says("no CUDA: ").says("no device was found");
}
