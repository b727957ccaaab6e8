//! What a C type looks like in memory on both processors, and which `Scalar` shows it.

use crate::bindings::{Bindings, Definition, Member, Type};
use crate::constants::Families;

/// The `Kind` of each handle type that has one of its own.
const KINDS: &[(&str, &[&str])] = &[
    ("Platform", &["cl_platform_id"]),
    ("Device", &["cl_device_id"]),
    ("Context", &["cl_context", "CUcontext", "CUgreenCtx"]),
    ("Queue", &["cl_command_queue"]),
    ("Mem", &["cl_mem"]),
    ("Program", &["cl_program"]),
    ("Kernel", &["cl_kernel", "CUfunction", "CUkernel"]),
    ("Event", &["cl_event", "CUevent"]),
    ("Sampler", &["cl_sampler"]),
    ("Stream", &["CUstream"]),
    ("Module", &["CUmodule"]),
    ("Library", &["CUlibrary"]),
    ("Array", &["CUarray", "CUmipmappedArray"]),
    ("Graph", &["CUgraph"]),
    ("GraphExec", &["CUgraphExec"]),
    ("Node", &["CUgraphNode"]),
    ("Pool", &["CUmemoryPool"]),
    ("Linker", &["CUlinkState"]),
    ("CommandBuffer", &["cl_command_buffer_khr"]),
    ("Semaphore", &["cl_semaphore_khr", "CUexternalSemaphore"]),
    ("Resource", &["CUexternalMemory", "CUgraphicsResource"]),
    ("Object", &["cl_accelerator_intel", "cl_mutable_command_khr", "CUsurfref", "CUtexref", "CUuserObject"]),
];

#[derive(Clone, Copy)]
pub struct Layout {
    pub size: usize,
    align: usize,
}

#[derive(Clone, Copy)]
pub struct Types<'a> {
    pub bindings: &'a Bindings,
    pub families: &'a Families,
}

fn primitive(name: &str) -> Option<(&'static str, usize)> {
    Some(match name {
        "u8" | "i8" | "c_uchar" | "c_char" => ("U8", 1),
        "u16" | "c_ushort" => ("U16", 2),
        "u32" | "c_uint" | "uint32_t" => ("U32", 4),
        "i32" | "c_int" | "int32_t" => ("I32", 4),
        "f32" | "c_float" => ("F32", 4),
        "u64" | "usize" | "size_t" | "c_ulong" | "c_ulonglong" | "uint64_t" => ("U64", 8),
        "i64" | "isize" | "intptr_t" | "c_long" | "c_longlong" => ("I64", 8),
        _ => return None,
    })
}

impl<'a> Types<'a> {
    fn definition(self, name: &str) -> &'a Definition {
        self.bindings.definitions.get(name).unwrap_or_else(|| panic!("no definition of {name}"))
    }

    pub fn layout(self, ty: &Type) -> Layout {
        let name = match ty {
            Type::Pointer { .. } | Type::Callback => return Layout { size: 8, align: 8 },
            Type::Array(element, length) => {
                let element = self.layout(element);
                return Layout { size: element.size * length, ..element };
            }
            Type::Named(name) => name,
        };
        if let Some((_, size)) = primitive(name) {
            return Layout { size, align: size };
        }
        let (members, offsets) = match self.definition(name) {
            Definition::Alias(target) => return self.layout(target),
            Definition::Enum => return Layout { size: 4, align: 4 },
            Definition::Struct(members) => (members, self.offsets(members)),
            Definition::Union(members) => (members, vec![0; members.len()]),
        };
        let layouts = members.iter().map(|member| self.layout(&member.ty));
        let align = layouts.clone().map(|layout| layout.align).max().unwrap_or(1);
        let end = layouts.zip(offsets).map(|(layout, offset)| offset + layout.size).max().unwrap_or(0);
        Layout { size: end.next_multiple_of(align), align }
    }

    fn offsets(self, members: &[Member]) -> Vec<usize> {
        let mut end = 0_usize;
        let place = |member: &Member| {
            let layout = self.layout(&member.ty);
            let offset = end.next_multiple_of(layout.align);
            end = offset + layout.size;
            offset
        };
        members.iter().map(place).collect()
    }

    /// The source of the `Scalar` for a type; none for `void` and for aggregates.
    pub fn scalar(self, ty: &Type) -> Option<String> {
        let name = match ty {
            Type::Pointer { .. } | Type::Callback => return Some("Pointer".into()),
            Type::Array(..) => return None,
            Type::Named(name) => name.as_str(),
        };
        if let Some((kind, _)) = KINDS.iter().find(|(_, names)| names.contains(&name)) {
            return Some(format!("Handle({kind})"));
        }
        let family = name.trim_end_matches("_enum");
        match name {
            "c_void" => None,
            "CUdeviceptr" => Some("Address".into()),
            "CUmemGenericAllocationHandle" => Some("Pointer".into()),
            _ if self.families.contains_key(family) => Some(match self.layout(ty).size {
                8 => format!("Flags64({family:?})"),
                _ => format!("Enum({family:?})"),
            }),
            _ => primitive(name).map(|(scalar, _)| scalar.to_owned()).or_else(|| match self.definition(name) {
                Definition::Alias(target) => self.scalar(target),
                Definition::Enum => Some("U32".into()),
                Definition::Struct(_) | Definition::Union(_) => None,
            }),
        }
    }

    /// The Rust type that a hook sees. Handles are plain words, and so are pointers to anything but numbers and handles.
    pub fn rust(self, ty: &Type) -> String {
        if let Type::Pointer { to, mutable } = ty
            && self.scalar(to).is_some_and(|scalar| scalar != "U8")
        {
            return format!("*{} {}", if *mutable { "mut" } else { "const" }, self.rust(to));
        }
        match self.scalar(ty).as_deref() {
            Some(number @ ("I32" | "I64" | "F32")) => number.to_lowercase(),
            Some(_) => format!("u{}", self.layout(ty).size * 8),
            None => format!("[u8; {}]", self.layout(ty).size),
        }
    }

    /// The source of the `Shape` for a pointer to the named structure.
    pub fn structure(self, name: &str) -> String {
        format!("Struct(&[{}])", self.fields(name, "", 0).join(", "))
    }

    /// Leaves out reserved members, arrays and unions: nothing tells which of their bytes mean something.
    fn fields(self, name: &str, prefix: &str, start: usize) -> Vec<String> {
        let members = match self.bindings.definitions.get(name) {
            Some(Definition::Alias(target)) => return self.fields(target.name(), prefix, start),
            Some(Definition::Struct(members)) => members,
            // The union around a location's `id` came later, and its other members are views of the same number.
            Some(Definition::Union(members)) if name.starts_with("CUmemLocation") => &members[..1],
            _ => return Vec::new(),
        };
        let mut fields = Vec::new();
        for (member, offset) in members.iter().zip(self.offsets(members)) {
            let (path, offset) = (format!("{prefix}{}", member.name), start + offset);
            let inner = if member.name.starts_with("__bindgen_anon") { prefix.to_owned() } else { format!("{path}.") };
            match self.scalar(&member.ty) {
                _ if member.name.starts_with("reserved") => {}
                Some(scalar) => fields.push(format!("field({path:?}, {offset}, {scalar})")),
                None => fields.extend(self.fields(member.ty.name(), &inner, offset)),
            }
        }
        fields
    }
}
