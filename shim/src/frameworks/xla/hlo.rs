//! Reads HLO instructions as XLA prints them.

use crate::frameworks::tensor::{Name, Tensor};
use gputap_format::element::{ElementType, Lanes, Number};
use gputap_format::index::{Phase, Role};

#[derive(Debug, PartialEq)]
pub struct Shape {
    element: ElementType,
    sizes: Vec<u64>,
    strides: Vec<u64>,
}

pub type Argument = (Option<Shape>, Role, Option<Name>);

impl Shape {
    /// `f32[8,64]{1,0}`, which lists the axes from the fastest on. `None` for anything but a plain array.
    fn parse(text: &str) -> Option<Self> {
        let (name, rest) = text.split_once('[')?;
        let (sizes, order) = rest.split_once(']')?;
        let numbers = |list: &str| {
            list.split(',').filter(|it| !it.is_empty()).map(|it| it.parse().ok()).collect::<Option<Vec<u64>>>()
        };
        let (sizes, order) = (numbers(sizes)?, numbers(order.trim_matches(['{', '}']))?);
        (order.len() == sizes.len()).then_some(())?;
        let (mut strides, mut stride) = (vec![0; sizes.len()], 1u64);
        for axis in order {
            *strides.get_mut(axis as usize)? = stride;
            stride = stride.checked_mul(sizes[axis as usize])?;
        }
        Some(Self { element: element_type(name)?, sizes, strides })
    }

    pub fn at(&self, address: u64) -> Option<Tensor> {
        Tensor::new(address, self.element, &self.sizes, &self.strides)
    }
}

fn element_type(name: &str) -> Option<ElementType> {
    use Number::*;
    let integers = [
        ("pred", U8),
        ("s8", I8),
        ("s16", I16),
        ("s32", I32),
        ("s64", I64),
        ("u8", U8),
        ("u16", U16),
        ("u32", U32),
        ("u64", U64),
    ];
    let floats = [
        ("f8e4m3fn", F8E4M3),
        ("f8e5m2", F8E5M2),
        ("f16", F16),
        ("bf16", Bf16),
        ("f32", F32),
        ("f64", F64),
        ("c64", F32),
        ("c128", F64),
    ];
    let (_, number) = integers.into_iter().chain(floats).find(|known| known.0 == name)?;
    Some(ElementType { number, lanes: if name.starts_with('c') { Lanes::Complex } else { Lanes::Packed(1) } })
}

/// The words of a list, without the comments that number every fifth.
fn listed(text: &str) -> impl Iterator<Item = &str> {
    text.split(", ").map(|item| item.rsplit("*/").next().unwrap_or(item)).filter(|item| !item.is_empty())
}

/// `text` is `name = (f32[8]{0}, f32[]) fusion(a, b), ...`, and `called` has `x = f32[8]{0} parameter(0)` for each operand.
pub fn fusion_arguments(text: &str, called: &str) -> Option<Vec<Argument>> {
    let (results, rest) = text.split_once(" = ")?.1.split_once(" fusion(")?;
    let results = results.strip_prefix('(').and_then(|tuple| tuple.strip_suffix(')')).unwrap_or(results);
    if results.contains('(') {
        return None;
    }
    let mut arguments = Vec::new();
    for (position, operand) in listed(rest.split(')').next()?).enumerate() {
        let declaration = called.split_once(&format!(" parameter({position})"))?.0.rsplit_once(" = ")?.1;
        (!declaration.starts_with('(')).then_some(())?;
        arguments.push((Shape::parse(declaration), Role::Read, argument_name(operand)));
    }
    arguments.extend(listed(results).map(|result| (Shape::parse(result), Role::Written, None)));
    Some(arguments)
}

/// XLA names a leaf of an argument `params__Dense_0____kernel__.1`. Other values have names of its own making.
fn argument_name(operand: &str) -> Option<Name> {
    let parts =
        operand.split('.').next()?.split("__").map(|part| part.trim_matches('_')).filter(|part| !part.is_empty());
    operand.contains("__").then(|| Name(parts.collect::<Vec<_>>().join(".").into(), None))
}

/// The name stack and the primitive that JAX gave an instruction: `jit(step)/jvp(Net)/Dense_0/dot_general`.
pub fn op_name(text: &str) -> Option<String> {
    let quoted = text.split_once("op_name=\"")?.1;
    let end = quoted.match_indices('"').find(|found| !quoted[..found.0].ends_with('\\'))?.0;
    Some(quoted[..end].split(';').next()?.replace('\\', ""))
}

fn components(name: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    name.split(move |character| {
        depth += i32::from("([".contains(character)) - i32::from(")]".contains(character));
        depth == 0 && character == '/'
    })
}

/// Empty where the name ends in a transformation.
pub fn primitive(name: &str) -> &str {
    let last = components(name).last().filter(|last| !last.ends_with(')')).unwrap_or_default();
    last.split('[').next().unwrap_or(last)
}

/// The phase that its transformations show, and the stack without them and without the program's own name. So a module
/// has one path in both passes.
pub fn name_stack(name: &str) -> (Option<Phase>, String) {
    let mut parts: Vec<_> = components(name).collect();
    parts.pop_if(|last| !last.ends_with(')'));
    let (mut phase, mut path) = (None, Vec::new());
    for (at, mut part) in parts.into_iter().enumerate() {
        while let Some((transformation @ ("jvp" | "transpose"), inner)) =
            part.strip_suffix(')').and_then(|it| it.split_once('('))
        {
            phase = phase.max(Some(if transformation == "jvp" { Phase::Forward } else { Phase::Backward }));
            part = inner;
        }
        let is_program = part == "jit(main)" || (at == 0 && part.starts_with("jit("));
        path.extend((!part.is_empty() && !is_program).then_some(part));
    }
    (phase, path.join("/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_module_has_one_path_in_both_passes() {
        for (name, phase, path) in [
            ("jit(step)/jvp(Net)/block0/mul", Some(Phase::Forward), "Net/block0"),
            ("jit(step)/jit(main)/transpose(jvp(Net))/block0/dot_general", Some(Phase::Backward), "Net/block0"),
            ("jit(f)/transpose(jvp(jit(norm)))/div", Some(Phase::Backward), "jit(norm)"),
            ("jit(f)/vmap(a/b)/add", None, "vmap(a/b)"),
            ("params['a/b']", None, ""),
        ] {
            assert_eq!(name_stack(name), (phase, path.into()), "{name}");
        }
    }

    #[test]
    fn a_fusion_has_its_operands_and_then_its_results() {
        let text = "f.1 = (bf16[2,3]{0,1}, /*index=1*/s4[8]{0}) fusion(w__a____b__.1, x.2), kind=kLoop";
        let called = "g {\n  p1 = pred[] parameter(1)\n  p0 = c64[4]{0} parameter(0), metadata={}\n}";
        let told = |(shape, role, name): Argument| {
            let shape = shape.map(|shape| format!("{} {:?} {:?}", shape.element, shape.sizes, shape.strides));
            format!(
                "{} {} {}",
                shape.unwrap_or_default(),
                role.name(),
                name.map(|name| name.to_string()).unwrap_or_default()
            )
        };
        let found: Vec<_> = fusion_arguments(text, called).unwrap().into_iter().map(told).collect();
        assert_eq!(found, ["c64 [4] [1] read w.a.b", "u8 [] [] read ", "bf16 [2, 3] [1, 2] written ", " written "]);
    }
}
