//! Checks the tables against the installed OpenCL loader and headers, and against the ABI.

use std::collections::BTreeSet;
use std::io::Write;
use std::process::{Command, Stdio};

use gputap_specs::*;

fn row(name: &str) -> &'static Function {
    &FUNCTIONS[function_index(name).unwrap_or_else(|| panic!("{name} has no row"))]
}

fn output(program: &str, arguments: &[&str], input: &str) -> String {
    let mut child = Command::new(program).args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{program} {arguments:?} failed");
    String::from_utf8(output.stdout).unwrap()
}

fn with_opencl_headers(mode: &str, source: &str) -> String {
    output("cc", &[mode, "-P", "-DCL_TARGET_OPENCL_VERSION=300", "-include", "CL/cl_icd.h", "-xc", "-"], source)
}

#[test]
fn everything_that_the_loader_exports_is_exported() {
    let loader = output("cc", &["-print-file-name=libOpenCL.so.1"], "");
    let symbols = output("nm", &["-D", "--defined-only", "--without-symbol-versions", "-j", loader.trim()], "");
    let names: Vec<_> = symbols.lines().filter(|name| name.starts_with("cl")).collect();
    assert!(names.len() > 100);
    for name in names {
        assert!(function_index(name).is_some_and(is_exported), "{name}");
    }
    assert!(!is_exported(function_index("clCreateCommandBufferKHR").unwrap()));
}

#[test]
fn the_export_list_agrees_with_the_rows() {
    macro_rules! pairs {
        ($($index:literal $name:ident)*) => { [$(($index, stringify!($name))),*] };
    }
    let exported = (0..FUNCTION_COUNT).filter(|index| is_exported(*index)).map(|index| (index, FUNCTIONS[index].name));
    assert!(exported.eq(for_each_export!(pairs)));
    assert_eq!(FUNCTIONS.len(), FUNCTION_COUNT);
    assert!(FUNCTIONS.is_sorted_by(|a, b| a.name < b.name));
}

#[test]
fn core_parameters_have_the_names_in_the_header() {
    let header = with_opencl_headers("-E", "");
    let identifier = |text: &str| text.rsplit(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap().to_owned();
    let mut compared = 0;
    for declaration in header.split(';').filter(|text| text.trim_start().starts_with("extern ")) {
        let Some((start, params)) = declaration.split_once('(') else { continue };
        let name = identifier(start.trim_end());
        // Extensions change between revisions of the header, and it has a slip of the pen in `clGetKernelArgInfo`.
        if !function_index(&name).is_some_and(is_exported) || name == "clGetKernelArgInfo" {
            continue;
        }
        let mut words = params.split(|c: char| !c.is_alphanumeric() && c != '_');
        for param in row(&name).params {
            assert!(words.any(|word| word == param.name), "{name} has no {} there", param.name);
        }
        compared += 1;
    }
    assert!(compared > 100, "{compared}");
}

#[test]
fn offsets_and_constants_agree_with_the_c_compiler() {
    let mut checks = String::new();
    let mut check = |condition: String| checks += &format!("_Static_assert({condition}, \"\");\n");
    for (index, member) in
        ICD_DISPATCH.iter().enumerate().take_while(|(_, name)| **name != "clCreateImageWithProperties")
    {
        check(format!("offsetof(cl_icd_dispatch, {member}) == {}", index * 8));
    }
    let structures = [
        ("clCreateImage", 2, "cl_image_format"),
        ("clCreateImage", 3, "cl_image_desc"),
        ("clCreateSubBuffer", 3, "cl_buffer_region"),
    ];
    for (function, index, structure) in structures {
        let Shape::Struct(fields) = row(function).params[index].shape else { panic!("{structure}") };
        for Field { name, offset, scalar } in fields {
            check(format!("offsetof({structure}, {name}) == {offset}"));
            check(format!("sizeof((({structure} *)0)->{name}) == {}", scalar.size()));
        }
    }
    let results = results(Api::OpenCl).iter().map(|&(code, name)| (code.into(), name));
    let constants = ["cl_mem_flags", "cl_device_info", "cl_channel_order"].into_iter().flat_map(family).copied();
    for (value, name) in results.chain(constants) {
        checks += &format!("#ifdef {name}\n_Static_assert({name} == {value}, \"\");\n#endif\n");
    }
    with_opencl_headers("-fsyntax-only", &checks);
}

#[test]
fn slots_follow_the_calling_convention() {
    let slots = |name| (row(name).params.iter().map(|param| param.slot).collect::<Vec<_>>(), row(name).words);
    assert_eq!(slots("cuLaunchKernel_ptsz"), ((0..11).collect(), 11));
    // A 64-byte structure goes by its address, or on the stack while the integer after it takes the next register.
    let large = if cfg!(target_arch = "aarch64") { (vec![0, 1, 2], 3) } else { (vec![0, 6, 1], 14) };
    assert_eq!(slots("cuIpcOpenMemHandle_v2"), large);
    // An 8-byte structure takes a register.
    assert_eq!(slots("cuMemPrefetchAsync_v2"), (vec![0, 1, 2, 3, 4], 5));
    assert_eq!(slots("cuTexRefSetMipmapLevelClamp"), (vec![0, 22, 23], 1));
    assert_eq!(slots("cuGLInit"), (vec![], 22));
    assert_eq!(slots("clCommandCopyBufferKHR"), (vec![], 22));
}

#[test]
fn counts_are_integers_of_the_stated_width_and_families_exist() {
    for function in FUNCTIONS {
        let names: BTreeSet<_> = function.params.iter().map(|param| param.name).collect();
        assert_eq!(names.len(), function.params.len(), "{}", function.name);
        let shape_at = |slot| function.params.iter().find(|param| param.slot == slot).unwrap().shape;
        for param in function.params {
            let (scalar, count) = match param.shape {
                Shape::In(scalar, count) | Shape::Out(scalar, count) => (scalar, count),
                Shape::Bytes(count) | Shape::TextOut(count) | Shape::Sources { count, .. } => (Scalar::U8, count),
                Shape::Value(scalar) => (scalar, Count::Fixed(1)),
                Shape::Properties(keys) => (Scalar::Enum(keys), Count::Fixed(1)),
                _ => continue,
            };
            if let Scalar::Enum(name) | Scalar::Flags32(name) | Scalar::Flags64(name) = scalar {
                assert!(!family(name).is_empty(), "{name}");
            }
            let sound = match count {
                Count::Fixed(_) => true,
                Count::Slot32(slot) => matches!(shape_at(slot), Shape::Value(Scalar::U32 | Scalar::I32)),
                Count::Slot64(slot) => matches!(shape_at(slot), Shape::Value(Scalar::U64)),
                Count::Filled { room_slot, filled_slot } => {
                    matches!(
                        (shape_at(room_slot), shape_at(filled_slot)),
                        (Shape::Value(Scalar::U32), Shape::Out(Scalar::U32, _))
                    )
                }
            };
            assert!(sound, "{} {}", function.name, param.name);
        }
    }
}

#[test]
fn codes_constants_and_answers_are_found() {
    assert_eq!(result_name(Api::OpenCl, -1001), Some("CL_PLATFORM_NOT_FOUND_KHR"));
    assert_eq!(result_name(Api::Cuda, 700), Some("CUDA_ERROR_ILLEGAL_ADDRESS"));
    assert_eq!(result_name(Api::Cuda, -1), None);
    assert_eq!(constant_name("cl_build_status", 0xffff_fffe), Some("CL_BUILD_ERROR"));
    assert_eq!(constant_name("CUdevice_attribute", 16), Some("CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT"));
    assert_eq!(answer(0x102b), Some(Answer::Text));
    assert_eq!(property_value(0x1084), Scalar::Handle(Kind::Platform));
    assert!(family("cl_command_queue_properties").iter().all(|(flag, _)| flag.count_ones() == 1));
}
