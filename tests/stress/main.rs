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
