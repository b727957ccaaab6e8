//! One launch of one kernel, whichever call or graph node it comes from.

use super::driver::{Attribute, Shape};
use super::functions::{Function, Param};
use crate::frameworks::python::Parameter;
use crate::system::{peek, peek_bytes, peek_pieces};
use smallvec::{SmallVec, smallvec};
use std::sync::Arc;

/// A bad count must not cost memory.
const MOST_ATTRIBUTES: u32 = 64;

#[derive(Clone)]
pub struct Invocation {
    pub function: Arc<Function>,
    pub shape: Shape,
    pub attributes: Vec<Attribute>,
    /// The parameters, packed as the kernel gets them. `None` where they are not needed or cannot be read.
    pub bytes: Option<Vec<u8>>,
}

impl Invocation {
    /// `params` and `extra` are the two ways to pass parameters. Either may be wild.
    pub fn new(function: Arc<Function>, shape: Shape, params: u64, extra: u64) -> Self {
        let bytes = function.params.as_deref().and_then(|list| read_params(list, params, extra));
        Self { function, shape, attributes: Vec::new(), bytes }
    }

    pub fn read_attributes(&mut self, address: u64, count: u32) {
        let read = |index: u32| peek(address.wrapping_add(u64::from(index) * size_of::<Attribute>() as u64));
        self.attributes = (0..count.min(MOST_ATTRIBUTES)).filter_map(read).collect();
    }

    /// An argument's type and name, from what its framework has `named` or from its kernel's symbol.
    pub fn declaration<'a>(&'a self, named: &'a [Parameter], arg: usize) -> (Option<&'a str>, Option<&'a str>) {
        match named {
            [] => {}
            _ if arg < named.len() => return (Some(&named[arg].type_name), Some(&named[arg].name)),
            // Triton adds these.
            _ => return (Some("void*"), Some("scratch")),
        }
        let param = self.function.params.as_ref().and_then(|params| params.get(arg));
        (param.and_then(|param| param.declared.as_ref()).map(|declared| declared.text.as_str()), None)
    }

    /// Each parameter with its value. None where they are not known.
    pub fn args(&self) -> impl Iterator<Item = (&Param, &[u8])> {
        let known = self.function.params.as_ref().zip(self.bytes.as_ref());
        known.into_iter().flat_map(|(params, bytes)| params.iter().map(|param| (param, &bytes[param.place.clone()])))
    }
}

/// Packs the parameters of a launch that the driver has just taken into `bytes`. False if they are not known.
///
/// # Safety
/// The driver has just read `params`, as a list of pointers to the parameters of `list`, unless it is 0.
pub unsafe fn copy_accepted(list: &[Param], params: u64, extra: u64, bytes: &mut Vec<u8>) -> bool {
    bytes.clear();
    if params == 0 {
        return read_params(list, params, extra).map(|read| *bytes = read).is_some();
    }
    for (at, Param { place, .. }) in list.iter().enumerate() {
        bytes.resize(place.start, 0);
        // SAFETY: the caller's promise.
        bytes.extend_from_slice(unsafe {
            std::slice::from_raw_parts((params as *const *const u8).add(at).read_unaligned(), place.len())
        });
    }
    list.is_sorted_by_key(|param| param.place.start)
}

fn read_params(list: &[Param], params: u64, extra: u64) -> Option<Vec<u8>> {
    let mut bytes = vec![0; list.iter().map(|param| param.place.end).max().unwrap_or(0)];
    if params == 0 && !list.is_empty() {
        let (address, size) = packed(extra)?;
        let size = bytes.len().min(size);
        peek_bytes(address, &mut bytes[..size]).then_some(())?;
        // What lies between the parameters is whatever the program's buffer held.
        list.windows(2)
            .for_each(|pair| _ = bytes.get_mut(pair[0].place.end..pair[1].place.start).map(|gap| gap.fill(0)));
        return Some(bytes);
    }
    let mut addresses: SmallVec<[[u8; 8]; 32]> = smallvec![[0; 8]; list.len()];
    peek_bytes(params, addresses.as_flattened_mut()).then_some(())?;
    let pieces = list.iter().zip(addresses).map(|(param, address)| (u64::from_ne_bytes(address), param.place.clone()));
    peek_pieces(pieces, &mut bytes).then_some(bytes)
}

/// The buffer and its size, from the list of keys and values in `extra`.
fn packed(extra: u64) -> Option<(u64, usize)> {
    const END: u64 = 0;
    const BUFFER: u64 = 1;
    const SIZE: u64 = 2;
    let (mut address, mut size) = (None, None);
    for at in (0..8).map(|pair| extra.wrapping_add(pair * 16)) {
        match peek(at)? {
            END => break,
            BUFFER => address = peek(at + 8),
            SIZE => size = peek(peek(at + 8)?),
            _ => {}
        }
    }
    address.zip(size)
}
