//! Which commands are copies, and how much they move.

use super::memory::{Form, Memory};
use crate::call::Call;

/// The function's name without `clEnqueue` and a vendor's suffix. Those of unified shared memory go by SVM's.
pub fn verb(call: &Call) -> &'static str {
    match call.row().name.trim_start_matches("clEnqueue").trim_end_matches("ARM") {
        "MemcpyINTEL" => "SVMMemcpy",
        "MemFillINTEL" | "MemsetINTEL" => "SVMMemFill",
        verb => verb,
    }
}

/// The parameter with the address that an `SVMMemFill` fills.
pub fn filled(call: &Call) -> &'static str {
    if call.named("svm_ptr").is_some() { "svm_ptr" } else { "dst_ptr" }
}

pub fn is_copy(call: &Call) -> bool {
    ["Read", "Write", "Copy", "SVMMemcpy"].iter().any(|start| verb(call).starts_with(start))
}

/// How many bytes an accepted command moves, if it is a copy.
pub fn copied_bytes(call: &Call) -> Option<u64> {
    if !is_copy(call) {
        return None;
    }
    call.named("size").or_else(|| {
        let region = call.named("region").filter(|&region| region != 0)?;
        // SAFETY: the driver has just read the region.
        let sides = unsafe { (region as *const [u64; 3]).read_unaligned() };
        let image = call.any_named(&["image", "src_image", "dst_image"]).and_then(Memory::find);
        let unit =
            if let Some(Form::Image { pixel, .. }) = image.as_ref().map(|image| &image.form) { *pixel } else { 1 };
        Some(sides.iter().fold(unit, |bytes, &side| bytes.saturating_mul(side)))
    })
}
