//! Calls gputap from inside a `cust` program: `cargo run` in this folder.
//!
//! It adds 10 to a grid three times and exports the result to `grid.dump`. Under `gputap run --dump '*'`, only the last
//! step is dumped, and the allocation is called `grid`.

use cust::prelude::*;

const WIDTH: usize = 4;
const HEIGHT: usize = 3;
const STEPS: usize = 3;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    cust::init(CudaFlags::empty())?;
    let _context = Context::new(Device::get_device(0)?)?;
    let module = Module::from_ptx(include_str!("add.ptx"), &[])?;
    let add = module.get_function("_Z3addPffi")?;
    let stream = Stream::new(StreamFlags::NON_BLOCKING, None)?;

    let start: Vec<f32> = (0..WIDTH * HEIGHT).map(|index| index as f32).collect();
    let grid = DeviceBuffer::from_slice(&start)?;
    // The upload must have ended before a non-blocking stream reads it.
    cust::context::CurrentContext::synchronize()?;
    let (address, count) = (grid.as_device_ptr(), start.len() as i32);
    gputap::name(address.as_raw(), "grid");

    for step in 1..=STEPS {
        gputap::mark("step");
        gputap::dump_enable(step == STEPS);
        // SAFETY: the kernel takes a pointer, an amount and a count, and stays below the count.
        unsafe { launch!(add<<<1, count as u32, 0, stream>>>(address, 10.0_f32, count))? };
    }
    gputap::export_cuda(address.as_raw(), WIDTH, HEIGHT, size_of::<f32>(), "grid.dump")?;
    Ok(())
}
