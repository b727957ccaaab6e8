//! Which drivers `info` gets, and what it says of the others.

use crate::support::{Finish, Scratch, compile, driver_prefix, pocl7};

#[test]
fn info_uses_the_loader_that_comes_with_a_named_driver() {
    let Some(_) = pocl7() else { return };
    let library = driver_prefix("pocl7").join("lib/libpocl.so.2");
    let mut info = Scratch::new().gputap(&["info"]);
    info.current_dir("/").env_remove("OCL_ICD_VENDORS").env("OCL_ICD_FILENAMES", library);
    assert!(!info.succeeds().prints("PoCL 7.").stdout.contains("PoCL 3."));
}

#[test]
fn a_driver_that_the_loader_leaves_out_cannot_end_info() {
    let scratch = Scratch::new();
    for (flag, line) in [("-DAT=destructor", "ignores OCL_ICD_FILENAMES"), ("-DAT=constructor", "crashes or hangs")] {
        let driver = compile("tests/opencl/programs/aborting.c", &["-shared", "-fPIC", flag]);
        scratch.gputap(&["info"]).env("OCL_ICD_FILENAMES", driver).succeeds().says(line).prints("OpenCL platform");
    }
}

/// As in Intel's wheels. This loader has no functions, which shows once it is open.
#[test]
fn a_loader_gets_the_libraries_beside_it() {
    let scratch = Scratch::new();
    let library = ["-shared", "-xc", "/dev/null", "-L.", "-Wl,--no-as-needed", "-o"];
    scratch.bare("cc").args(library).args(["libfar.so", "-Wl,-soname,libfar.so"]).succeeds();
    scratch.bare("cc").args(library).args(["libnear.so", "-Wl,-soname,libnear.so", "-lfar"]).succeeds();
    scratch.bare("cc").args(library).args(["libOpenCL.so.1", "-lnear"]).succeeds();
    let info = || scratch.gputap(&["info"]).env("OCL_ICD_FILENAMES", scratch.join("driver.so")).finish();
    info().says("the driver has no clGetPlatformIDs");
    std::fs::remove_file(scratch.join("libfar.so")).unwrap();
    info().says("libfar.so: cannot open");
}
