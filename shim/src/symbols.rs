//! Demangles C++ names, and shortens them: a kernel's name in a template library runs to thousands of characters.

use std::ops::Range;

/// A name up to this length is kept whole, and a longer one is condensed to about twice this.
const READABLE: usize = 48;
/// Stands for a lambda, and for all that is inside it.
const LAMBDA: &str = "{lambda}";

/// Template arguments that stand in most kernels of a library and tell none apart.
const NOISE: &str = "array char const unsigned signed operator lambda true false void anonymous namespace tuple \
    integral_constant bool detail TrivialOffsetCalculator OffsetCalculator LoadWithoutCast StoreWithoutCast \
    gpu_kernel_impl gpu_kernel_impl_nocast TensorIteratorBase TensorIterator TensorListMetadata func_wrapper_t";

pub fn demangle(symbol: &str) -> Option<String> {
    // The demangler would also take a plain name such as `f` for a type.
    symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(symbol).ok()?.demangle(&Default::default()).ok())?
}

/// A function's name without its return type, parameters and qualifiers, and condensed if it is long.
pub fn short_name(demangled: &str) -> String {
    let text = without_marks(demangled);
    let outline = outline(&text);
    let range = name_range(&outline);
    let (name, outline) = (&text[range.clone()], &outline[range]);
    if name.len() <= READABLE || !name.contains(['<', ':']) {
        return name.into();
    }
    // A lambda or an operator is known only by what it is in, and so is a member of a template.
    let mut parts: Vec<&str> = Vec::new();
    let (mut start, mut arguments) = (0, String::new());
    for part in outline.split("::") {
        let plain = &name[start..start + part.find(['<', '(']).unwrap_or(part.len())];
        let is_nameless = plain.starts_with(['{', '$', '~']) || operator_length(plain).is_some();
        if !is_nameless && (arguments.is_empty() || parts.len() > 1) {
            parts.clear();
        }
        if let Some(open) = part.find('<') {
            arguments += &name[start + open..start + part.len()];
        }
        if !is_nameless || parts.last() != Some(&LAMBDA) {
            parts.push(if plain.starts_with('{') { LAMBDA } else { plain });
        }
        start += part.len() + "::".len();
    }
    let mut short = parts.join("::");
    let mut words: Vec<&str> = Vec::new();
    for word in telling_words(&arguments) {
        if !words.contains(&word)
            && (words.is_empty() || short.len() + words.join(", ").len() + word.len() < 2 * READABLE)
        {
            words.push(word);
        }
    }
    if !words.is_empty() {
        short += &format!("<{}>", words.join(", "));
    }
    short
}

/// Drops what a compiler adds to the name in the source.
fn without_marks(demangled: &str) -> String {
    // A thunk reads `{virtual override thunk({offset(-8)}, NAME)}`.
    let thunk = demangled.strip_prefix("{virtual override thunk(").and_then(|rest| rest.strip_suffix(")}"));
    let target = thunk.and_then(|inner| inner.rsplit_once(")}, ")).map_or(demangled, |(_, target)| target);
    let mut text = target.replace("(anonymous namespace)::", "");
    for mark in ["[abi:", " [clone "] {
        while let Some(start) = text.find(mark) {
            let end = text[start..].find(']').map_or(text.len(), |length| start + length + 1);
            text.replace_range(start..end, "");
        }
    }
    text
}

/// The text with `_` in place of each byte that is inside brackets or in an operator's name, so that the brackets,
/// spaces and colons that are left give its structure.
pub fn outline(text: &str) -> String {
    let (mut outline, mut open) = (String::with_capacity(text.len()), Vec::new());
    while let Some(&byte) = text.as_bytes().get(outline.len()) {
        let at = outline.len();
        let starts_word = at == 0 || !is_word_byte(text.as_bytes()[at - 1]);
        if let Some(length) = text.get(at..).filter(|_| starts_word).and_then(operator_length) {
            outline += &"_".repeat(length);
            continue;
        }
        // Inside other brackets, `<` and `>` may compare.
        let is_in_angles = open.last().is_none_or(|&bracket| bracket == b'<');
        let opens = b"([{".contains(&byte) || (byte == b'<' && is_in_angles);
        if b")]}".contains(&byte) || (byte == b'>' && is_in_angles) {
            open.pop();
        }
        outline.push(if open.is_empty() && byte.is_ascii() { byte.into() } else { '_' });
        if opens {
            open.push(byte);
        }
    }
    outline
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

/// The length of the operator's name that the text starts with: `operator()`, `operator<< `, `operator long`.
fn operator_length(text: &str) -> Option<usize> {
    const SIGNS: &str = "() [] <=> <<= >>= ->* << >> <= >= -> < >";
    let rest = text.strip_prefix("operator")?;
    let length = match SIGNS.split(' ').find(|sign| rest.starts_with(sign)) {
        // A space parts it from its template arguments.
        Some(sign) => sign.len() + usize::from(rest[sign.len()..].starts_with(" <")),
        None if rest.starts_with(' ') => rest.find(['<', '(']).unwrap_or(rest.len()),
        None if rest.bytes().next().is_none_or(is_word_byte) => return None,
        None => 0,
    };
    Some("operator".len() + length)
}

/// Where the name is, between the return type and the parameters.
fn name_range(outline: &str) -> Range<usize> {
    let is_qualifier = |word: &str| matches!(word.trim_end_matches('&'), "" | "const" | "volatile" | "restrict");
    let end = match outline.rfind(')') {
        Some(close) if outline[close + 1..].split(' ').all(is_qualifier) => outline.rfind('(').unwrap_or(close),
        _ => outline.len(),
    };
    // The function that a lambda is in has its qualifiers too: `run() const::{lambda()#1}`.
    let ends_type = |&at: &usize| !outline[at + 1..].split([' ', ':']).next().is_some_and(is_qualifier);
    let space = outline[..end].rmatch_indices(' ').map(|(at, _)| at).find(ends_type);
    space.map_or(0, |at| at + 1)..end
}

/// A function's name and the text between its last pair of parentheses.
pub fn split_parameters(text: &str) -> Option<(&str, &str)> {
    let inner = text.strip_suffix(')')?;
    let mut depth = 0;
    let open = inner.rfind(|character| {
        depth += i32::from(character == ')') - i32::from(character == '(');
        depth < 0
    })?;
    Some((&inner[..open], &inner[open + 1..]))
}

/// The identifiers that are no namespace and no noise.
pub fn telling_words(text: &str) -> impl Iterator<Item = &str> {
    let is_part = |character: char| character.is_alphanumeric() || character == '_';
    text.split_inclusive(move |character| !is_part(character)).filter_map(move |piece| {
        let word = piece.trim_end_matches(|character| !is_part(character));
        let is_name =
            word.len() > 1 && !word.starts_with(|first: char| first.is_ascii_digit()) && !piece.ends_with(':');
        (is_name && !NOISE.split_whitespace().any(|noise| noise == word)).then_some(word)
    })
}

#[cfg(test)]
mod tests {
    use super::short_name;

    #[test]
    fn members_and_operators_keep_their_names() {
        for (demangled, short) in [
            ("cudnn::Graph::execute(void*) const", "cudnn::Graph::execute"),
            ("at::Tensor::item() const &", "at::Tensor::item"),
            ("Plan::take() &&", "Plan::take"),
            ("Plan::name[abi:cxx11](int) const [clone .cold]", "Plan::name"),
            ("Launcher::operator()(dim3) const", "Launcher::operator()"),
            ("Handle::operator unsigned long() const", "Handle::operator unsigned long"),
            ("Stream& operator<< <float>(Stream&, float)", "operator<< <float>"),
            ("bool operator<(Key const&, Key const&)", "operator<"),
            ("Pool::operator new[](unsigned long)", "Pool::operator new[]"),
            ("Job::run() const::{lambda()#1}::operator()() const", "Job::run() const::{lambda()#1}::operator()"),
            ("{virtual override thunk({offset(-16)}, Stream::~Stream())}", "Stream::~Stream"),
            (
                "library::detail::Scheduler::enqueue_all(int) const::{lambda(int)#2}::operator()(int) const",
                "enqueue_all::{lambda}",
            ),
            (
                "cutlass::gemm::device::GemmUniversalAdapter<cutlass::half_t, 128>::run(CUstream_st*) const",
                "GemmUniversalAdapter::run<half_t>",
            ),
        ] {
            assert_eq!(short_name(demangled), short);
        }
    }

    #[test]
    fn short_names_stay_and_long_ones_keep_what_tells_them_apart() {
        for (demangled, short) in [
            ("saxpy", "saxpy"),
            ("saxpy(float, float const*, float*)", "saxpy"),
            ("void image::blur<float, 3>(float*, void (*)(int))", "image::blur<float, 3>"),
            ("(anonymous namespace)::fill(int*)", "fill"),
            (
                "void at::native::vectorized_elementwise_kernel<4, at::native::CUDAFunctor_add<c10::BFloat16>, \
                 std::array<char*, 3ul> >(int, at::native::CUDAFunctor_add<c10::BFloat16>, std::array<char*, 3ul>)",
                "vectorized_elementwise_kernel<CUDAFunctor_add, BFloat16>",
            ),
            (
                "void at::native::vectorized_elementwise_kernel<4, at::native::sqrt_kernel_cuda(at::TensorIteratorBase&)\
                 ::{lambda()#2}::operator()() const::{lambda(float)#1}, std::array<char*, 2ul> >(int)",
                "vectorized_elementwise_kernel<sqrt_kernel_cuda, float>",
            ),
        ] {
            assert_eq!(short_name(demangled), short);
        }
    }
}
