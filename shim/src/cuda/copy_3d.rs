//! The driver's description of a copy in two or three dimensions.

use super::driver::cuda_functions;

cuda_functions! { fn cuMemcpy3DAsync_v2(copy: *const Copy3D, stream: u64); }

// The values of `CUmemorytype`.
const HOST: u32 = 1;
const DEVICE: u32 = 2;
const ARRAY: u32 = 3;
const UNIFIED: u32 = 4;

/// `CUDA_MEMCPY3D`, which `CUDA_MEMCPY3D_PEER` matches but for a context in place of the reserved word.
#[repr(C)]
#[derive(Clone, Copy, Default, bytemuck::AnyBitPattern)]
pub struct Copy3D {
    pub from: Side,
    pub to: Side,
    pub size: [u64; 3],
}

#[repr(C)]
#[derive(Clone, Copy, Default, bytemuck::AnyBitPattern)]
pub struct Side {
    start: [u64; 3],
    level: u64,
    memory_type: u32,
    host: u64,
    device: u64,
    array: u64,
    reserved: u64,
    pub pitch: u64,
    pub height: u64,
}

impl Side {
    /// From the seven words of a `CUDA_MEMCPY2D`.
    pub fn flat([x, y, memory_type, host, device, array, pitch]: [u64; 7]) -> Self {
        Self { start: [x, y, 0], memory_type: memory_type as u32, host, device, array, pitch, ..Self::default() }
    }

    pub fn address(&self) -> u64 {
        let [x, y, z] = self.start;
        let offset = z.wrapping_mul(self.height).wrapping_add(y).wrapping_mul(self.pitch).wrapping_add(x);
        match self.memory_type {
            HOST => self.host.wrapping_add(offset),
            DEVICE | UNIFIED => self.device.wrapping_add(offset),
            _ => 0,
        }
    }

    /// The array's handle and the start in it, if it is one.
    pub fn array(&self) -> Option<(u64, [u64; 3])> {
        (self.memory_type == ARRAY).then_some((self.array, self.start))
    }
}

impl Copy3D {
    /// All of an array, to rows that follow each other. The first size is in bytes.
    pub fn out_of_array(array: u64, to: u64, size: [u64; 3]) -> Self {
        let from = Side { memory_type: ARRAY, array, ..Side::default() };
        Self {
            from,
            to: Side { memory_type: DEVICE, device: to, pitch: size[0], height: size[1], ..Side::default() },
            size,
        }
    }
}
