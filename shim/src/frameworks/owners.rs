//! Who asks for device memory: the library behind the runtimes, and the program's line.

use super::{attach, lines, python};
use crate::call::{Call, FrontEnd};
use crate::holders::{self, DeviceId, KnownSite, Request};
use crate::origin::{self, CallSite, Code, Library, Role};
use crate::system::key_of;
use gputap_format::line::code_name;
use gputap_format::memory::{Kind, Site};
use gputap_specs::Api;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

const TORCH: &str = "PyTorch";
const CUPY: &str = "CuPy";
/// Where no line is at hand, another thread can visit Python's frames. That is slow, so only so many allocations get it.
const MOST_VISITS: u32 = 64;
const MOST_VISITS_IF_LARGE: u32 = 256;
const LARGE: u64 = 64 << 20;

/// How a library's file name begins, and whose it is.
const BY_FILE: [(&str, &str); 14] = [
    ("libc10", TORCH),
    ("libtorch", TORCH),
    ("xla_cuda_plugin", "JAX"),
    ("libtensorflow", "TensorFlow"),
    ("libnccl", "NCCL"),
    ("libnvshmem", "NVSHMEM"),
    ("libcublas", "cuBLAS"),
    ("libcudnn", "cuDNN"),
    ("libcufft", "cuFFT"),
    ("libcurand", "cuRAND"),
    ("libcusolver", "cuSOLVER"),
    ("libcusparse", "cuSPARSE"),
    ("libnvinfer", "TensorRT"),
    ("libonnxruntime", "ONNX Runtime"),
];

/// The same for the Python package that it is in.
const BY_PACKAGE: [(&str, &str); 3] = [("jax", "JAX"), ("cupy", CUPY), ("tensorflow", "TensorFlow")];

fn owner(library: &Library) -> &str {
    let known =
        |table: &[(&str, &'static str)], name: &str| table.iter().find(|it| name.starts_with(it.0)).map(|it| it.1);
    let package = || library.package().map(|package| known(&BY_PACKAGE, package).unwrap_or(package));
    known(&BY_FILE, &library.name).or_else(package).unwrap_or(&library.name)
}

fn libraries(native: &[&'static Code]) -> impl Iterator<Item = &'static Library> {
    native.iter().filter_map(|code| code.library)
}

/// Never waits for Python's lock on a stack with PyTorch in it, whose allocator may hold its own.
fn python_line(native: &[&'static Code], bytes: u64) -> Option<&'static str> {
    static VISITS: AtomicU32 = AtomicU32::new(0);
    // Nothing may have looked for the interpreter yet.
    let is_from_python = native.last().is_some_and(|code| code.has_role(Role::Python)) && python::Api::get().is_some();
    if let Some(line) = line_at_hand() {
        return Some(line);
    }
    let most_visits = if bytes < LARGE { MOST_VISITS } else { MOST_VISITS_IF_LARGE };
    if !is_from_python || VISITS.load(Relaxed) >= most_visits || libraries(native).any(|it| owner(it) == TORCH) {
        return None;
    }
    VISITS.fetch_add(1, Relaxed);
    // CuPy allocates through a library that never launches, and so would never come to tell its lines.
    libraries(native).filter(|library| owner(library) == CUPY).for_each(attach::follow);
    let context = python::read_now(|python, thread| python::Context::of(python::walk(python, thread, |_, _| ())))?;
    Some(&context.best_frame()?.place)
}

/// The site of a call that allocates `bytes`.
pub fn site(call: &impl CallSite, kind: Kind, bytes: u64) -> &'static KnownSite {
    let native = origin::native_stack(call);
    let python_line = python_line(&native, bytes);
    let key = native.iter().fold(key_of((kind, python_line.map(str::as_ptr))), |key, code| key_of((key, code.address)));
    holders::site(key, || {
        let source = python_line.or_else(|| origin::own_line(&native)).map(String::from);
        // A pool of the program's making may have another library allocate for PyTorch.
        if libraries(&native).any(|library| library.name.starts_with("libc10_cuda")) {
            return Site { kind: Kind::Pool, owner: TORCH.into(), source };
        }
        // `ctypes` only passes on what the script asks for.
        let asks = |library: &&Library| library.role != Role::Runtime && !library.name.starts_with("_ctypes");
        Site { kind, owner: libraries(&native).find(asks).map_or("an unknown library", owner).into(), source }
    })
}

/// A call has failed for lack of memory on this device.
pub fn note_shortage(call: &Call, device: u64, bytes: Option<u64>) {
    let (row, site) = (call.row(), site(call, Kind::Allocation, bytes.unwrap_or(0)).0.clone());
    let failed = Some((row.name, code_name(row.api, call.code).to_string()));
    let request = Request { site, bytes, call: failed, is_retry: call.is_retry() };
    holders::fail(&FrontEnd::of(row.api).devices, device, request);
}

fn line_at_hand() -> Option<&'static str> {
    lines::python_frame().map(|frame| frame.place.as_str())
}

/// PyTorch's allocator has handed out a block, or with a negative size taken it back.
#[inline]
pub(super) fn note_torch_block(device: u8, base: u64, size: i64) {
    let device = DeviceId(Api::Cuda, device.into());
    match u64::try_from(size) {
        Ok(bytes @ 1..) => holders::hand_out(device, base, bytes, TORCH, line_at_hand()),
        _ => holders::take_back(device, base),
    }
}

/// PyTorch's allocator is about to throw.
pub(super) fn note_torch_shortage(device: u8, bytes: u64) {
    let site = Site { kind: Kind::Block, owner: TORCH.into(), source: line_at_hand().map(String::from) };
    let request = Request { site, bytes: Some(bytes), call: None, is_retry: false };
    holders::fail(&FrontEnd::of(Api::Cuda).devices, device.into(), request);
}
