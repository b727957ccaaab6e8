//! The names, types and tensors of a Triton kernel's arguments, from the frame that launches it.

use super::python::{FrameKind, Held, KernelCall, Object, Parameter};
use super::tensor::{Meaning, Name, Pointer};
use super::torch::abi::Abi;
use super::torch::names;
use gputap_format::index::Role;

/// Triton's name for a type, C's, and its size.
const TYPES: [(&str, &str, usize); 16] = [
    ("i1", "bool", 1),
    ("u1", "bool", 1),
    ("i8", "signed char", 1),
    ("u8", "unsigned char", 1),
    ("i16", "short", 2),
    ("u16", "unsigned short", 2),
    ("i32", "int", 4),
    ("u32", "unsigned int", 4),
    ("i64", "long", 8),
    ("u64", "unsigned long", 8),
    ("fp8e4nv", "__nv_fp8_e4m3", 1),
    ("fp8e5", "__nv_fp8_e5m2", 1),
    ("fp16", "__half", 2),
    ("bf16", "__nv_bfloat16", 2),
    ("fp32", "float", 4),
    ("fp64", "double", 8),
];
/// Triton adds up to this many pointers to working memory of its own.
const MOST_ADDED: usize = 2;

pub fn read(python: Held, kind: FrameKind, frame: &Object) -> Option<KernelCall> {
    let (signature, constants, names, values) = if kind == FrameKind::InductorLaunch {
        let launcher = frame.local(c"self")?;
        let meta = launcher.field(c"triton_meta")?;
        let names = launcher.field(c"fn").and_then(|function| function.field(c"arg_names"));
        (meta.item(c"signature")?, meta.item(c"constants"), names, frame.local(c"args")?.elements())
    } else {
        let (kernel, values) = match kind {
            FrameKind::TritonRunner => (frame.local(c"self")?, frame.local(c"args")?.elements()),
            _ => (frame.local(c"kernel")?, frame.local(c"bound_args")?.entries().map(|entry| entry.1).collect()),
        };
        let source = kernel.field(c"src")?;
        let names = source.field(c"fn").and_then(|function| function.field(c"arg_names"));
        (source.field(c"signature")?, source.field(c"constants"), names, values)
    };
    // Triton 3.0 and 3.1 go by positions, and leave constants in the signature.
    let names = names.map(|names| names.elements()).unwrap_or_default();
    let name_of = |key: &Object| Some(key.number().map_or(Some(key), |at| names.get(at as usize))?.text()?.to_owned());
    let constants: Vec<_> = constants.iter().flat_map(Object::entries).filter_map(|entry| name_of(&entry.0)).collect();
    let reader = Abi::get().and_then(|abi| abi.in_python(python));
    let mut tensors = values.iter().filter(|value| reader.as_ref().is_some_and(|reader| reader.is_tensor(value)));
    let mut parameters = Vec::new();
    for (key, declared) in signature.entries() {
        let (name, declared) = (name_of(&key)?, declared.text()?);
        if declared == "constexpr" || constants.contains(&name) {
            continue;
        }
        let pointee = declared.strip_prefix('*').map(|rest| rest.strip_prefix('k').unwrap_or(rest));
        let known = TYPES.iter().find(|known| known.0 == pointee.unwrap_or(declared));
        parameters.push(if pointee.is_some() {
            let tensor = tensors.next().zip(reader.as_ref()).and_then(|(value, reader)| reader.read(value));
            Parameter { name, type_name: format!("{}*", known.map_or("void", |known| known.1)), bytes: 8, tensor }
        } else {
            Parameter { name, type_name: known?.1.into(), bytes: known?.2, tensor: None }
        });
    }
    Some(KernelCall { parameters, is_generated: kind == FrameKind::InductorLaunch })
}

/// Whether the kernel that the driver got has these parameters. The frame may also launch others, as when it tunes.
pub fn fits(call: &KernelCall, sizes: &[usize]) -> bool {
    let Some((own, added)) = sizes.split_at_checked(call.parameters.len()) else { return false };
    own.iter().eq(call.parameters.iter().map(|parameter| &parameter.bytes)) && added.len() <= MOST_ADDED
}

pub fn meaning(call: &KernelCall, pointer: Pointer) -> Meaning {
    let Some(parameter) = call.parameters.get(pointer.arg as usize) else { return Meaning::Scratch };
    let Some(tensor) = parameter.tensor.clone().filter(|tensor| tensor.address == pointer.value) else {
        return Meaning::Unknown;
    };
    let role = match parameter.name.trim_end_matches(|character: char| character.is_ascii_digit()) {
        "in_ptr" if call.is_generated => Role::Read,
        "out_ptr" if call.is_generated => Role::Written,
        "in_out_ptr" if call.is_generated => Role::Both,
        "ws_ptr" if call.is_generated => return Meaning::Scratch,
        _ => Role::Unknown,
    };
    let own_name = (!call.is_generated).then(|| Name(parameter.name.as_str().into(), None));
    Meaning::Tensor { role, name: own_name.or_else(|| names::of(&tensor, None)), tensor }
}
