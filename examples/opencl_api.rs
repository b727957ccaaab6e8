//! Calls gputap from inside an `opencl3` program: `cargo run --example opencl_api`.
//!
//! It doubles a grid three times and exports the result to `grid.dump`. Under `gputap run --dump '*'`, only the last
//! step is dumped, and the buffer is called `grid`.

use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::device::{CL_DEVICE_TYPE_ALL, Device, get_all_devices};
use opencl3::kernel::{ExecuteKernel, Kernel};
use opencl3::memory::{Buffer, CL_MEM_COPY_HOST_PTR, ClMem};
use opencl3::program::Program;

const SOURCE: &str = "kernel void twice(global float *grid) { grid[get_global_id(0)] *= 2; }";
const WIDTH: usize = 4;
const HEIGHT: usize = 3;
const STEPS: usize = 3;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let device = *get_all_devices(CL_DEVICE_TYPE_ALL)?.first().ok_or("no OpenCL device")?;
    let context = Context::from_device(&Device::new(device))?;
    let queue = CommandQueue::create_default(&context, 0)?;
    let program = Program::create_and_build_from_source(&context, SOURCE, "")?;
    let kernel = Kernel::create(&program, "twice")?;

    let mut start: Vec<f32> = (0..WIDTH * HEIGHT).map(|index| index as f32).collect();
    gputap::export_host(&start, WIDTH, HEIGHT, size_of::<f32>(), "start.dump")?;
    // SAFETY: the driver copies as many values as `start` has.
    let grid =
        unsafe { Buffer::<f32>::create(&context, CL_MEM_COPY_HOST_PTR, start.len(), start.as_mut_ptr().cast())? };
    gputap::name(grid.get() as u64, "grid");

    for step in 1..=STEPS {
        gputap::mark("step");
        gputap::dump_enable(step == STEPS);
        // SAFETY: the kernel takes one buffer, and each work item touches one of its values.
        unsafe {
            ExecuteKernel::new(&kernel).set_arg(&grid).set_global_work_size(start.len()).enqueue_nd_range(&queue)?
        };
    }
    // SAFETY: the queue and the buffer are alive.
    unsafe { gputap::export_cl(queue.get(), grid.get(), WIDTH, HEIGHT, size_of::<f32>(), "grid.dump")? };
    Ok(())
}
