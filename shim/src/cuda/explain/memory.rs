//! Ranges that leave their allocation, addresses that are in none, and memory that has run out.

use crate::call::Call;
use crate::cuda::copies::Transfer;
use crate::cuda::driver::{ask, cuMemGetInfo_v2};
use crate::track::allocations::{self, Space};
use crate::track::{names, usage};
use gputap_format::text::size;
use gputap_specs::{Scalar, Shape};

/// The size that an allocating call asks for.
pub fn wanted(call: &Call) -> Option<u64> {
    match call.row().base {
        "cuMemAllocPitch_v2" => Some(call.arg("WidthInBytes").saturating_mul(call.arg("Height"))),
        "cuMemCreate" => call.named("size"),
        name if name.starts_with("cuMemAlloc") || name == "cuMemHostAlloc" => call.named("bytesize"),
        _ => None,
    }
}

pub fn exhausted(call: &Call) -> Vec<String> {
    let mut reasons = Vec::from_iter(wanted(call).map(|bytes| format!("it asks for {} ({bytes} bytes)", size(bytes))));
    if call.row().base.contains("Host") {
        return reasons;
    }
    // SAFETY: the pointers are places for the answers.
    let device = ask(|(free, total): &mut (u64, u64)| unsafe { cuMemGetInfo_v2(free, total) });
    reasons.extend(device.map(|(free, total)| format!("the device has {} free of {}", size(free), size(total))));
    reasons.push(usage::summary());
    if crate::cuda::holdings::short_device(call).is_some() {
        reasons.extend(crate::holders::reasons());
    }
    reasons
}

/// For an invalid value.
pub fn misuse(call: &Call) -> Vec<String> {
    match call.row().base {
        "cuMemFree_v2" | "cuMemFreeAsync" | "cuMemFreeHost" | "cuMemHostUnregister" => {
            bad_free(call).into_iter().collect()
        }
        _ if wanted(call) == Some(0) => vec!["it asks for 0 bytes".into()],
        name if crate::cuda::copies::is_transfer(name) => {
            let sides =
                Transfer::all_of(call).into_iter().flat_map(|it| ["destination", "source"].into_iter().zip(it.spans()));
            sides.filter_map(|(side, (address, bytes))| overrun(side, address, bytes)).chain(strays(call)).collect()
        }
        name if name.starts_with("cuPointerGet") => Vec::new(),
        _ => strays(call).collect(),
    }
}

fn overrun(side: &str, address: u64, bytes: u64) -> Option<String> {
    // Mappings may adjoin, and a copy may cross from one to the next.
    let allocation = allocations::at(address).filter(|allocation| allocation.space != Space::Mapped)?;
    let (name, offset) = (names::labelled(allocation.name), address - allocation.base);
    (bytes > allocation.size - offset).then(|| {
        format!("the {side} is {name}: offset {offset} + {bytes} bytes is past its size of {}", allocation.size)
    })
}

/// The device addresses that lead nowhere. Those of `cuMemcpy` may also be ordinary host memory.
fn strays<'a>(call: &'a Call) -> impl Iterator<Item = String> + 'a {
    let addresses = call.arguments().filter(|(param, _)| matches!(param.shape, Shape::Value(Scalar::Address)));
    addresses.filter_map(|(param, address)| {
        let is_wrong = param.name.ends_with("Device") || allocations::freed_at(address).is_some();
        (is_wrong && allocations::at(address).is_none())
            .then(|| format!("{}: {}", param.name, allocations::explain_stray(address)))
    })
}

fn bad_free(call: &Call) -> Option<String> {
    let address = call.first();
    let Some(allocation) = allocations::at(address) else { return Some(allocations::explain_stray(address)) };
    let name = names::labelled(allocation.name);
    if address != allocation.base {
        return Some(format!(
            "the address is {} bytes into {name}, and only its start can be freed",
            address - allocation.base
        ));
    }
    let what = match (allocation.space, call.row().base.contains("Host")) {
        (Space::Host, false) => "host memory, which cuMemFreeHost or cuMemHostUnregister gives back",
        (Space::Device | Space::Shared, true) => "device memory, which cuMemFree gives back",
        (Space::Mapped, _) => "a mapping, which cuMemUnmap gives back",
        (Space::Borrowed, _) => "a module's variable or imported memory",
        _ => return None,
    };
    Some(format!("{name} is {what}"))
}
