//! The names, types and roles of a kernel's parameters, as its SPIR-V module has them. Drivers tell few of these.

use super::kernel_text::Usage;
use super::layouts::{self, Layout, Pointee};
use super::parameter::{Parameter, Signature};
use gputap_format::element::{ElementType, Lanes, Number};
use opencl_sys::*;
use rspirv::binary::{Consumer, ParseAction, parse_words};
use rspirv::dr::{Instruction, ModuleHeader, Operand};
use rspirv::spirv::{AccessQualifier, Decoration, Dim, FunctionParameterAttribute, MAGIC_NUMBER, Op, StorageClass};
use std::cell::RefCell;
use std::collections::HashMap;

const HEADER_WORDS: usize = 5;
/// Bounds the work on types that contain each other.
const DEEPEST: u32 = 16;

type Id = u32;

#[derive(Default)]
struct Module {
    /// Each kernel's name and function.
    kernels: Vec<(String, Id)>,
    /// Of each function, each parameter's id and type.
    parameters: HashMap<Id, Vec<(Id, Id)>>,
    open_function: Id,
    /// Types and constants.
    definitions: HashMap<Id, Instruction>,
    names: HashMap<Id, String>,
    member_names: HashMap<(Id, u32), String>,
    /// The decorations and attributes of each id.
    marks: HashMap<Id, Vec<Operand>>,
    /// LLVM's translator keeps what the source declared in texts such as `kernel_arg_type.blur.uint*,int,`.
    declared: HashMap<String, Vec<String>>,
    has_atomics: bool,
    /// Each struct is worked out once, as a module may nest them to take exponential time.
    structures: RefCell<HashMap<Id, Option<Layout>>>,
}

/// By the kernel's name. Empty for a malformed module.
pub fn signatures(bytes: &[u8]) -> HashMap<String, Signature> {
    let mut module = Module::default();
    if declarations(bytes, &mut module.has_atomics).is_none_or(|words| parse_words(words, &mut module).is_err()) {
        return HashMap::new();
    }
    let signature = |(name, function): &(String, Id)| {
        let parameters = module.parameters.get(function)?;
        let declared = |what, index: usize| {
            let list = module.declared.get(&format!("{what}.{name}")).filter(|list| list.len() == parameters.len());
            list.map(|list| list[index].as_str())
        };
        let parameter = |(index, &(id, type_id)): (usize, &(Id, Id))| {
            let qualifiers = declared("kernel_arg_type_qual", index).unwrap_or_default();
            module.parameter(id, type_id, declared("kernel_arg_type", index), qualifiers)
        };
        Some((name.clone(), parameters.iter().enumerate().map(parameter).collect::<Option<_>>()?))
    };
    module.kernels.iter().filter_map(signature).collect()
}

pub fn words_of(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().map(|word| u32::from_ne_bytes(*word)).collect()
}

/// All the words of each instruction whose operation is known. `None` for a malformed module.
pub fn instructions(module: &mut [u32]) -> Option<Vec<(Op, &mut [u32])>> {
    let (_, mut rest) = module.split_at_mut_checked(HEADER_WORDS).filter(|(header, _)| header[0] == MAGIC_NUMBER)?;
    let mut all = Vec::new();
    while let Some(&first) = rest.first() {
        let instruction;
        (instruction, rest) = rest.split_at_mut_checked((first >> 16) as usize).filter(|(it, _)| !it.is_empty())?;
        all.extend(Op::from_u32(first & 0xffff).map(|op| (op, instruction)));
    }
    Some(all)
}

/// The module with only the instructions that we read. The parser refuses a whole module for one thing that it does not know,
/// and vendors' compilers add their own.
fn declarations(bytes: &[u8], has_atomics: &mut bool) -> Option<Vec<u32>> {
    let mut words = words_of(bytes);
    let mut kept = words.get(..HEADER_WORDS)?.to_vec();
    for (op, instruction) in instructions(&mut words)? {
        *has_atomics |= (Op::AtomicLoad as u32..=Op::AtomicXor as u32).contains(&(op as u32))
            || matches!(op, Op::AtomicFAddEXT | Op::AtomicFMinEXT | Op::AtomicFMaxEXT | Op::AtomicFlagTestAndSet);
        let is_read = match op {
            Op::Decorate => matches!(
                Decoration::from_u32(*instruction.get(2)?),
                Some(Decoration::FuncParamAttr | Decoration::Volatile | Decoration::CPacked | Decoration::NonWritable)
            ),
            Op::EntryPoint | Op::Name | Op::MemberName | Op::String | Op::GroupDecorate | Op::Constant => true,
            Op::Function | Op::FunctionParameter => true,
            _ => (Op::TypeVoid as u32..=Op::TypePipe as u32).contains(&(op as u32)),
        };
        if is_read {
            kept.extend_from_slice(instruction);
        }
    }
    Some(kept)
}

impl Consumer for Module {
    fn initialize(&mut self) -> ParseAction {
        ParseAction::Continue
    }

    fn finalize(&mut self) -> ParseAction {
        ParseAction::Continue
    }

    fn consume_header(&mut self, _: ModuleHeader) -> ParseAction {
        ParseAction::Continue
    }

    fn consume_instruction(&mut self, instruction: Instruction) -> ParseAction {
        use Operand::{IdRef, LiteralBit32, LiteralString};
        let (id, type_id) = (instruction.result_id.unwrap_or(0), instruction.result_type.unwrap_or(0));
        match (instruction.class.opcode, &instruction.operands[..]) {
            (Op::EntryPoint, [_, IdRef(function), LiteralString(name), ..]) => {
                self.kernels.push((name.clone(), *function));
            }
            (Op::Name, [IdRef(id), LiteralString(name)]) => drop(self.names.insert(*id, name.clone())),
            (Op::MemberName, [IdRef(id), LiteralBit32(member), LiteralString(name)]) => {
                self.member_names.insert((*id, *member), name.clone());
            }
            (Op::String, [LiteralString(text)]) if text.starts_with("kernel_arg_type") => {
                if let [what, kernel, list] = text.splitn(3, '.').collect::<Vec<_>>()[..] {
                    let list = list.split_terminator(',').map(String::from).collect();
                    self.declared.insert(format!("{what}.{kernel}"), list);
                }
            }
            (Op::Decorate, [IdRef(id), .., mark]) => self.marks.entry(*id).or_default().push(mark.clone()),
            (Op::GroupDecorate, [IdRef(group), members @ ..]) => {
                let marks = self.marks.get(group).cloned().unwrap_or_default();
                for member in members.iter().filter_map(Operand::id_ref_any) {
                    let known = self.marks.entry(member).or_default();
                    known.extend(marks.iter().filter(|mark| !known.contains(mark)).cloned().collect::<Vec<_>>());
                }
            }
            (Op::Function, _) => {
                self.open_function = id;
                self.parameters.insert(id, Vec::new());
            }
            (Op::FunctionParameter, _) => self.parameters.entry(self.open_function).or_default().push((id, type_id)),
            _ => drop(self.definitions.insert(id, instruction)),
        }
        ParseAction::Continue
    }
}

impl Module {
    fn definition(&self, id: Id) -> Option<(Op, &[Operand])> {
        self.definitions.get(&id).map(|it| (it.class.opcode, &it.operands[..]))
    }

    fn has(&self, id: Id, mark: impl Into<Operand>) -> bool {
        self.marks.get(&id).is_some_and(|marks| marks.contains(&mark.into()))
    }

    /// `declared` and `qualifiers` are the source's words, where the module has kept them.
    fn parameter(&self, id: Id, type_id: Id, declared: Option<&str>, qualifiers: &str) -> Option<Parameter> {
        let is_volatile = self.has(id, Decoration::Volatile) || qualifiers.contains("volatile");
        let mut parameter = Parameter {
            name: self.names.get(&id).cloned().unwrap_or_default(),
            space: CL_KERNEL_ARG_ADDRESS_PRIVATE,
            usage: Usage { has_atomics: self.has_atomics || is_volatile, ..Usage::default() },
            ..Parameter::default()
        };
        match self.definition(type_id)? {
            (Op::TypePointer, [_, Operand::IdRef(value)]) if self.has(id, FunctionParameterAttribute::ByVal) => {
                parameter.type_name = self.type_name(*value, 0);
                let pointers = self.layout(*value, 0).map(|layout| layout.pointers).unwrap_or_default();
                parameter.pointers = pointers.into_iter().map(|(offset, to)| (offset, self.pointee(to))).collect();
                parameter.has_pointer = !parameter.pointers.is_empty();
            }
            (Op::TypePointer, [Operand::StorageClass(class), Operand::IdRef(to)]) => {
                parameter.space = match class {
                    StorageClass::Workgroup => CL_KERNEL_ARG_ADDRESS_LOCAL,
                    StorageClass::UniformConstant => CL_KERNEL_ARG_ADDRESS_CONSTANT,
                    _ => CL_KERNEL_ARG_ADDRESS_GLOBAL,
                };
                parameter.read_only = *class == StorageClass::UniformConstant
                    || self.has(id, FunctionParameterAttribute::NoWrite)
                    || self.has(id, Decoration::NonWritable)
                    || qualifiers.contains("const");
                parameter.type_name = self.type_name(type_id, 0);
                let built_in = declared.and_then(|name| layouts::built_in(name.strip_suffix('*')?.trim()));
                parameter.pointee = built_in.map_or_else(|| self.pointee(*to), Pointee::Element);
            }
            (Op::TypeImage, operands) => {
                parameter.space = CL_KERNEL_ARG_ADDRESS_GLOBAL;
                parameter.type_name = self.type_name(type_id, 0);
                parameter.read_only = operands.contains(&AccessQualifier::ReadOnly.into());
                parameter.is_write_only = operands.contains(&AccessQualifier::WriteOnly.into());
            }
            _ if self.has(id, FunctionParameterAttribute::Zext) => {
                parameter.type_name = format!("u{}", self.type_name(type_id, 0));
            }
            _ => parameter.type_name = self.type_name(type_id, 0),
        }
        // Other code knows an object by the name of its type, which a `typedef` would hide.
        let is_object = matches!(self.definition(type_id)?.0, Op::TypeImage | Op::TypeSampler | Op::TypePipe);
        if let Some(declared) = declared.filter(|_| !is_object) {
            parameter.type_name = declared.into();
        }
        Some(parameter)
    }

    /// In OpenCL C. A kernel's integers have no sign in SPIR-V, so they go by the signed names.
    fn type_name(&self, id: Id, depth: u32) -> String {
        use Operand::{IdRef, LiteralBit32};
        match self.definition(id).filter(|_| depth < DEEPEST) {
            Some((Op::TypeVector, [IdRef(lane), LiteralBit32(count)])) => {
                format!("{}{count}", self.type_name(*lane, depth + 1))
            }
            Some((Op::TypePointer, [_, IdRef(to)])) => self.type_name(*to, depth + 1) + "*",
            Some((Op::TypeImage, [_, Operand::Dim(dimensions), _, LiteralBit32(is_array), ..])) => {
                let shape = match dimensions {
                    Dim::Dim1D => "1d",
                    Dim::Dim3D => "3d",
                    Dim::DimBuffer => "1d_buffer",
                    _ => "2d",
                };
                format!("image{shape}{}_t", if *is_array == 1 { "_array" } else { "" })
            }
            Some((Op::TypeStruct | Op::TypeOpaque, _)) => {
                self.names.get(&id).map_or("struct".into(), |name| name.replacen('.', " ", 1))
            }
            Some((Op::TypeSampler, _)) => "sampler_t".into(),
            Some((Op::TypePipe, _)) => "pipe".into(),
            Some((Op::TypeBool, _)) => "bool".into(),
            _ => self.number(id).map_or("void", |(_, name)| name).into(),
        }
    }

    fn number(&self, id: Id) -> Option<(Number, &'static str)> {
        Some(match self.definition(id)? {
            (Op::TypeInt, [Operand::LiteralBit32(8), _]) => (Number::I8, "char"),
            (Op::TypeInt, [Operand::LiteralBit32(16), _]) => (Number::I16, "short"),
            (Op::TypeInt, [Operand::LiteralBit32(32), _]) => (Number::I32, "int"),
            (Op::TypeInt, [Operand::LiteralBit32(64), _]) => (Number::I64, "long"),
            (Op::TypeFloat, [Operand::LiteralBit32(16)]) => (Number::F16, "half"),
            (Op::TypeFloat, [Operand::LiteralBit32(32)]) => (Number::F32, "float"),
            (Op::TypeFloat, [Operand::LiteralBit32(64)]) => (Number::F64, "double"),
            _ => return None,
        })
    }

    fn pointee(&self, id: Id) -> Pointee {
        match self.number(id) {
            // LLVM's pointers have no types, and its translator writes this where it cannot infer one.
            Some((Number::I8, _)) => Pointee::Unknown,
            _ => self.layout(id, 0).map_or(Pointee::Unknown, Layout::into_pointee),
        }
    }

    fn layout(&self, id: Id, depth: u32) -> Option<Layout> {
        use Operand::{IdRef, LiteralBit32};
        match self.definition(id).filter(|_| depth < DEEPEST)? {
            (Op::TypeVector, [IdRef(lane), LiteralBit32(count @ 2..=16)]) => {
                let lanes = if *count == 3 { Lanes::PaddedThree } else { Lanes::Packed(*count as u8) };
                Some(Layout::of_element(ElementType { number: self.number(*lane)?.0, lanes }))
            }
            (Op::TypePointer, [_, IdRef(to)]) => Some(Layout::of_pointer(*to)),
            // LLVM writes a union as a struct of its widest member.
            (Op::TypeStruct, _) if self.names.get(&id).is_some_and(|name| name.starts_with("union.")) => {
                self.structure(id, depth).map(Layout::opaque)
            }
            (Op::TypeStruct, _) => self.structure(id, depth),
            _ => Some(Layout::of_element(self.number(id)?.0.into())),
        }
    }

    fn structure(&self, id: Id, depth: u32) -> Option<Layout> {
        let known = self.structures.borrow().get(&id).cloned();
        known.unwrap_or_else(|| {
            let layout = self.lay_out_members(id, depth);
            self.structures.borrow_mut().insert(id, layout.clone());
            layout
        })
    }

    fn lay_out_members(&self, id: Id, depth: u32) -> Option<Layout> {
        let mut whole = Layout::empty();
        for (index, member) in (0..).zip(self.definition(id)?.1) {
            let (element, count) = self.array(member.id_ref_any()?)?;
            let member = self.layout(element, depth + 1)?;
            let member = if self.has(id, Decoration::CPacked) { member.packed() } else { member };
            let name = self.member_names.get(&(id, index)).cloned().unwrap_or_else(|| format!("member{index}"));
            whole.append(&name, &member, count)?;
        }
        whole.padded()
    }

    /// The type of an array's innermost elements, and their number. Any other type is an array of one.
    fn array(&self, mut id: Id) -> Option<(Id, u32)> {
        let mut count = 1u32;
        for _ in 0..DEEPEST {
            let (Op::TypeArray, [Operand::IdRef(element), Operand::IdRef(length)]) = self.definition(id)? else {
                return Some((id, count));
            };
            count = count.checked_mul(match self.definition(*length)? {
                (Op::Constant, [Operand::LiteralBit32(length)]) => *length,
                (Op::Constant, [Operand::LiteralBit64(length)]) => (*length).try_into().ok()?,
                _ => return None,
            })?;
            id = *element;
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rspirv::binary::Assemble;
    use rspirv::spirv::{ExecutionModel, FunctionControl};

    /// `kernel void step(constant struct { char tag; double mass; } *bodies, local float3 *tile, ushort count)`
    fn module() -> Vec<u32> {
        let mut module = rspirv::dr::Builder::new();
        let (byte, short) = (module.type_int(8, 0), module.type_int(16, 0));
        let (float, double) = (module.type_float(32, None), module.type_float(64, None));
        let (body, float3) = (module.type_struct([byte, double]), module.type_vector(float, 3));
        module.member_name(body, 1, "mass");
        let bodies = module.type_pointer(None, StorageClass::UniformConstant, body);
        let types = [bodies, module.type_pointer(None, StorageClass::Workgroup, float3), short];
        let void = module.type_void();
        let signature = module.type_function(void, types);
        let kernel = module.begin_function(void, None, FunctionControl::NONE, signature).unwrap();
        let [.., count] = types.map(|it| module.function_parameter(it).unwrap());
        module.end_function().unwrap();
        module.decorate(count, Decoration::FuncParamAttr, [FunctionParameterAttribute::Zext.into()]);
        module.entry_point(ExecutionModel::Kernel, kernel, "step", []);
        module.module().assemble()
    }

    #[test]
    fn parameters_are_read_past_a_vendors_own_instructions() {
        let unknown = [2 << 16 | 0xfff0, 7, 3 << 16 | Op::Decorate as u32, 1, 0xfff0];
        let all = signatures(bytemuck::cast_slice(&[&module()[..], &unknown].concat()));
        let [bodies, tile, count] = &all["step"][..] else { panic!() };
        let Pointee::Structure(body) = &bodies.pointee else { panic!() };
        assert_eq!((body.bytes, body.floats[0].offset, &*body.floats[0].name, bodies.read_only), (16, 8, "mass", true));
        assert_eq!(
            (&*tile.type_name, tile.space, &*count.type_name),
            ("float3*", CL_KERNEL_ARG_ADDRESS_LOCAL, "ushort")
        );
    }

    #[test]
    fn no_damaged_module_panics() {
        let whole = module();
        assert!(signatures(bytemuck::cast_slice(&whole[1..])).is_empty());
        for at in 0..whole.len() {
            signatures(bytemuck::cast_slice(&whole[..at]));
            for word in (0..12).chain([u32::MAX, whole[at] ^ 1 << 16, whole[at] ^ 1]) {
                signatures(bytemuck::cast_slice(&[&whole[..at], &[word], &whole[at + 1..]].concat()));
            }
        }
    }
}
