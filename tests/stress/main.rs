//! Programs that treat their process, their driver and their disk badly. Every test runs on PoCL and on the stand-in CUDA
//! driver.

#[path = "../support/mod.rs"]
mod support;

mod api;

/// Makes two tests of each function that takes an [`api::Api`].
macro_rules! on_both_apis {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn opencl() {
                super::$test(crate::api::Api::OpenCl)
            }

            #[test]
            fn cuda() {
                super::$test(crate::api::Api::Cuda)
            }
        }
    )*};
}

mod arguments;
mod lifetime;
mod resources;
mod size;

/// Written past the harness, which hides the output of a test that passes.
fn skip(why: &str) {
    use std::io::Write;
    let _ = writeln!(std::io::stderr(), "SKIPPED {}: {why}", std::thread::current().name().unwrap_or_default());
}
