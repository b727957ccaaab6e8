//! Short names for SYCL's kernels. Such a kernel is named after a type: a class of the user's choice, or a lambda's.

use crate::symbols::{outline, short_name, telling_words};

const TYPE_NAME: &str = "typeinfo name for ";
/// Of a kernel that is a plain function.
const FUNCTION: &str = "__sycl_kernel_";
/// The runtime's wrappers, with which it rounds a range up. The kernel is their last argument.
const WRAPPERS: [&str; 3] = ["__pf_kernel_wrapper", "RoundedRangeKernel", "RoundedRangeKernelWithKH"];
const MOST_WORDS: usize = 3;

/// The demangled name without the compiler's words, and the short one. `None` for any other kernel.
pub fn names(demangled: &str) -> Option<(String, String)> {
    if let Some(function) = demangled.strip_prefix(FUNCTION) {
        return Some((function.into(), short_name(function)));
    }
    let type_name = demangled.strip_prefix(TYPE_NAME)?;
    Some((type_name.into(), of_type(type_name)))
}

fn of_type(text: &str) -> String {
    let scopes = split(text, "::");
    let (name, arguments) = name_and_arguments(scopes[scopes.len() - 1]);
    if WRAPPERS.contains(&name) {
        return split(arguments, ",").pop().map_or_else(String::new, |kernel| of_type(kernel.trim()));
    }
    if !name.starts_with('{') {
        return with_words(name, arguments);
    }
    // A lambda is known by the function that it is in, and by its numbers there.
    let is_named = |scope: &&str| !scope.starts_with('{') && !scope.starts_with("operator()");
    let outer = scopes.iter().rposition(is_named).unwrap_or(0);
    let numbers = scopes[outer..].iter().filter_map(|scope| scope.strip_suffix('}')?.rsplit_once('#'));
    let numbers: Vec<_> = numbers.map(|(_, number)| number).collect();
    let (function, arguments) = name_and_arguments(scopes[outer]);
    let function = function.rsplit(' ').next().unwrap_or(function);
    format!("{}::{{lambda#{}}}", with_words(function, arguments), numbers.join("."))
}

/// At each separator that is outside brackets. There is always one part.
fn split<'a>(text: &'a str, separator: &str) -> Vec<&'a str> {
    let (mut parts, mut start) = (Vec::new(), 0);
    for (at, _) in outline(text).match_indices(separator) {
        parts.push(&text[start..at]);
        start = at + separator.len();
    }
    parts.push(&text[start..]);
    parts
}

/// Of `name<arguments>(parameters)`.
fn name_and_arguments(scope: &str) -> (&str, &str) {
    let outline = outline(scope);
    let name = &scope[..outline.find(['<', '(']).unwrap_or(scope.len())];
    let arguments = outline.find('<').zip(outline.find('>')).and_then(|(open, close)| scope.get(open + 1..close));
    (name, arguments.unwrap_or_default())
}

/// The first few words of the template's arguments. dpnp has an indexer or two in every kernel.
fn with_words(name: &str, arguments: &str) -> String {
    let mut words = Vec::new();
    for word in telling_words(arguments).filter(|word| !word.ends_with("Indexer")) {
        if !words.contains(&word) && words.len() < MOST_WORDS {
            words.push(word);
        }
    }
    if words.is_empty() { name.into() } else { format!("{name}<{}>", words.join(", ")) }
}

#[cfg(test)]
mod tests {
    use super::names;
    use crate::symbols::demangle;

    #[test]
    fn a_kernel_is_called_by_its_class_or_by_its_lambdas_place() {
        for (symbol, short) in [
            ("_ZTS9VectorAdd", "VectorAdd"),
            ("_ZTSZZ4mainENKUlRN4sycl3_V17handlerEE_clES2_E10vector_add", "vector_add"),
            ("_ZTSZZ4mainENKUlRN4sycl3_V17handlerEE0_clES2_EUlNS0_2idILi1EEEE_", "main::{lambda#2.1}"),
            ("_ZTSN4sycl3_V16detail19__pf_kernel_wrapperI9VectorAddEE", "VectorAdd"),
            (
                "_ZTSN4dpnp6tensor7kernels8multiply23multiply_strided_kernelIfffNS0_12offset_utils27\
                 ThreeOffsets_StridedIndexerEEE",
                "multiply_strided_kernel<float>",
            ),
            ("_Z18__sycl_kernel_iotafPf", "iota"),
        ] {
            assert_eq!(names(&demangle(symbol).unwrap()).unwrap().1, short);
        }
        assert_eq!(names("saxpy(float, float*)"), None);
    }
}
