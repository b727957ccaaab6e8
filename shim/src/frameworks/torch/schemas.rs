//! Which of their arguments PyTorch's own operators write, by their schemas.

use crate::frameworks::python::Held;
use foldhash::{HashMap, HashMapExt};
use gputap_format::index::Role;
use std::sync::OnceLock;

/// They update running statistics or noise, and their schemas do not say so.
const UNDECLARED_WRITERS: [&str; 3] = ["batch_norm", "instance_norm", "rrelu"];
/// They replace all of their first argument.
const OVERWRITERS: [&str; 9] =
    ["copy_", "fill_", "zero_", "uniform_", "normal_", "random_", "bernoulli_", "_foreach_copy_", "_foreach_zero_"];

/// By an operator's name: for each count of arguments that an overload has, their roles. `None` for what is no tensor.
type Roles = HashMap<String, Vec<Vec<Option<Role>>>>;

static ROLES: OnceLock<Roles> = OnceLock::new();

/// Does nothing once it has succeeded.
pub fn load(python: Held) {
    if ROLES.get().is_none()
        && let Some(all) = python.module(c"torch._C").and_then(|module| module.field(c"_jit_get_all_schemas")?.call())
    {
        let mut roles = Roles::new();
        for schema in all.elements().iter().filter_map(|schema| schema.printed()) {
            add(&mut roles, schema.text().unwrap_or_default());
        }
        let _ = ROLES.set(roles);
    }
}

/// Empty for an operator that is not known. A record does not tell the overload, only how many arguments there are.
pub fn roles(operator: &str, count: usize) -> &'static [Option<Role>] {
    let overloads = ROLES.get().and_then(|roles| roles.get(operator));
    overloads.and_then(|all| all.iter().find(|roles| roles.len() == count)).map_or(&[], Vec::as_slice)
}

/// `aten::add.out(Tensor self, Tensor other, *, Scalar alpha=1, Tensor(a!) out) -> Tensor(a!)`.
fn add(all: &mut Roles, schema: &str) -> Option<()> {
    let (name, rest) = schema.split_once('(')?;
    let name = name.split('.').next()?;
    let plain_name = name.strip_prefix("aten::")?;
    let (mut roles, mut is_keyword) = (Vec::new(), false);
    for argument in split_arguments(rest) {
        if argument == "*" {
            is_keyword = true;
            continue;
        }
        let is_mutable = argument.split(' ').next()?.contains('!');
        roles.push(argument.starts_with("Tensor").then(|| match is_mutable {
            true if is_keyword || (roles.is_empty() && OVERWRITERS.contains(&plain_name)) => Role::Written,
            true => Role::Both,
            false if !roles.is_empty() && UNDECLARED_WRITERS.iter().any(|part| name.contains(part)) => Role::Unknown,
            false => Role::Read,
        }));
    }
    let overloads = all.entry(name.into()).or_default();
    match overloads.iter_mut().find(|known| known.len() == roles.len()) {
        Some(known) => known.iter_mut().zip(roles).for_each(|(known, role)| *known = agree(*known, role)),
        None => overloads.push(roles),
    }
    Some(())
}

fn agree(one: Option<Role>, other: Option<Role>) -> Option<Role> {
    if one.zip(other).is_some_and(|(one, other)| one != other) { Some(Role::Unknown) } else { one.or(other) }
}

/// `text` starts behind the opening parenthesis.
fn split_arguments(text: &str) -> Vec<&str> {
    let (mut arguments, mut start, mut depth) = (Vec::new(), 0, 0);
    for (at, character) in text.char_indices() {
        depth += i32::from("([".contains(character)) - i32::from(")]".contains(character));
        if depth < 0 || (depth == 0 && character == ',') {
            arguments.push(text[start..at].trim());
            start = at + 1;
        }
        if depth < 0 {
            break;
        }
    }
    arguments.retain(|argument| !argument.is_empty());
    arguments
}

#[cfg(test)]
mod tests {
    use super::*;
    use Role::*;

    #[test]
    fn overloads_with_as_many_arguments_must_agree() {
        let mut all = Roles::new();
        for schema in [
            "aten::f.out(Tensor self, int[2] size=[1, 1], *, Tensor(a!) out) -> Tensor(a!)",
            "aten::f.mask(Tensor self, Tensor? mask, Tensor other) -> (Tensor, Tensor)",
            "aten::f(Tensor(a!)[] self, Tensor(b -> *) other) -> ()",
            "aten::copy_(Tensor(a!) self, Tensor src) -> Tensor(a!)",
            "aten::native_batch_norm(Tensor input, Tensor? running_mean) -> Tensor",
            "mine::f(Tensor self) -> Tensor",
        ] {
            add(&mut all, schema);
        }
        assert_eq!(all["aten::f"], [vec![Some(Read), Some(Read), Some(Unknown)], vec![Some(Both), Some(Read)]]);
        assert_eq!(all["aten::copy_"], [[Some(Written), Some(Read)]]);
        assert_eq!(all["aten::native_batch_norm"], [[Some(Read), Some(Unknown)]]);
        assert_eq!(all.len(), 3);
    }
}
