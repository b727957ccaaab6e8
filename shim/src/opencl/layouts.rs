//! Works out what a kernel's pointer points to, from the name of its type and the program's source.
//!
//! Argument info names a `typedef` or a struct, not its meaning. We run no preprocessor, so a name counts only where the
//! source and the options give it just one meaning, and a struct only where nothing in it could change its layout.

use gputap_format::c_types::{self, Language};
use gputap_format::element::{ElementType, Lanes};
use gputap_format::index::{Field, Structure};
use std::collections::HashMap;

/// Bounds the work on definitions that refer to each other, and on arrays of structs.
const DEEPEST: u32 = 8;
const MOST_FIELDS: usize = 256;
/// The one token that stands for `__attribute__((packed))`.
const PACKED: &str = "(packed)";
const QUALIFIERS: [&str; 2] = ["const", "volatile"];

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Pointee {
    #[default]
    Unknown,
    /// Also a struct whose members are all numbers of one type, as a vector of those.
    Element(ElementType),
    Structure(Structure),
}

type Tokens<'a> = Vec<&'a str>;

/// The meanings of each name. `None` for one that has several, or one that we do not understand.
type Meanings<'a> = HashMap<&'a str, Option<Tokens<'a>>>;

#[derive(Default)]
pub struct Definitions<'a> {
    macros: Meanings<'a>,
    typedefs: Meanings<'a>,
    /// The definition of each `struct TAG`.
    tags: Meanings<'a>,
    has_packing: bool,
}

#[derive(Clone)]
pub struct Layout {
    bytes: u32,
    alignment: u32,
    /// Integers too. A type that is no struct has one, with no name.
    fields: Vec<Field>,
    /// Each pointer's offset, and the SPIR-V id of what it points to.
    pub pointers: Vec<(u32, u32)>,
}

pub fn built_in(name: &str) -> Option<ElementType> {
    c_types::element(name, Language::OpenCl)
}

/// Words, and other characters one by one, without comments. A directive is one token.
pub fn tokens(mut text: &str) -> Tokens<'_> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let mut tokens = Vec::new();
    loop {
        text = text.trim_start();
        let Some(first) = text.chars().next() else { return tokens };
        let length = if let Some(comment) = text.strip_prefix("/*") {
            comment.find("*/").map(|end| end + 4)
        } else if text.starts_with("//") || first == '#' {
            text.match_indices('\n').map(|(end, _)| end).find(|&end| !text[..end].trim_end().ends_with('\\'))
        } else if is_word(first) {
            text.find(|c| !is_word(c))
        } else {
            Some(first.len_utf8())
        };
        let token;
        (token, text) = text.split_at(length.unwrap_or(text.len()));
        if !token.starts_with("/*") && !token.starts_with("//") {
            tokens.push(token);
        }
        if let [.., "__attribute__", "(", "(", "packed" | "__packed__", ")", ")"] = tokens[..] {
            tokens.splice(tokens.len() - 6.., [PACKED]);
        }
    }
}

/// The tokens before the first `end` that lies outside all braces.
fn until<'t, 'a>(tokens: &'t [&'a str], end: &str) -> Option<&'t [&'a str]> {
    let mut depth = 0;
    let length = tokens.iter().position(|&token| {
        let is_end = depth == 0 && token == end;
        depth += i32::from(token == "{") - i32::from(token == "}");
        is_end
    })?;
    Some(&tokens[..length])
}

fn define<'a>(meanings: &mut Meanings<'a>, name: &'a str, meaning: Option<&[&'a str]>) {
    let known = meanings.entry(name).or_insert_with(|| meaning.map(Vec::from));
    known.take_if(|known| Some(&known[..]) != meaning);
}

/// The names and values that build options define.
pub fn option_macros(options: &str) -> impl Iterator<Item = (&str, &str)> {
    let mut words = options.split_whitespace();
    let definition = move || words.next().map(|word| if word == "-D" { words.next() } else { word.strip_prefix("-D") });
    std::iter::from_fn(definition).filter_map(|definition| definition?.split_once('='))
}

impl<'a> Definitions<'a> {
    /// `source` has the text of its headers too. Unless it `is_whole`, a header that is missing may define any macro first.
    pub fn read(source: &'a str, options: &'a str, is_whole: bool) -> Self {
        let mut all = Self::default();
        for (name, value) in option_macros(options) {
            define(&mut all.macros, name, Some(&tokens(value)));
        }
        let source = tokens(source);
        for at in 0..source.len() {
            match source[at..] {
                [directive, ..] if directive.starts_with('#') => match &tokens(directive.trim_start_matches('#'))[..] {
                    ["define", name, value @ ..] => define(&mut all.macros, name, Some(value).filter(|_| is_whole)),
                    ["pragma", "pack", ..] => all.has_packing = true,
                    _ => {}
                },
                ["typedef", ref rest @ ..] => {
                    if let Some([meaning @ .., name]) = until(rest, ";") {
                        define(&mut all.typedefs, name, Some(meaning));
                    }
                }
                ["struct", tag, "{", ..] | ["struct", PACKED, tag, "{", ..] if tag != PACKED => {
                    let definition = until(&source[at..], ";").map(|whole| {
                        // Names may follow the members, and attributes of the struct come before those.
                        let members_end = whole.iter().rposition(|&token| token == "}").map_or(0, |last| last + 1);
                        let attributes =
                            whole[members_end..].iter().take_while(|token| [PACKED, "__attribute__"].contains(token));
                        &whole[..members_end + attributes.count()]
                    });
                    define(&mut all.tags, tag, definition);
                }
                _ => {}
            }
        }
        all
    }

    pub fn pointee(&self, type_name: &str) -> Pointee {
        self.layout(&tokens(type_name), 0).map_or(Pointee::Unknown, Layout::into_pointee)
    }

    /// Whether it is a struct that has a pointer among its own members.
    pub fn has_pointer(&self, type_name: &str) -> bool {
        let mut name = tokens(type_name);
        for _ in 0..DEEPEST {
            let meaning = match name[..] {
                ["struct", tag] => self.tags.get(tag),
                [plain] => self.typedefs.get(plain),
                // Behind a bracket, a star multiplies.
                _ => {
                    let is_pointer = |member: &[&str]| member.iter().take_while(|&&it| it != "[").any(|&it| it == "*");
                    return name.contains(&"{") && name.split(|token| [";", ","].contains(token)).any(is_pointer);
                }
            };
            name = meaning.cloned().flatten().unwrap_or_default();
        }
        false
    }

    /// With each macro replaced by its meaning.
    fn expand<'t>(&'t self, tokens: &[&'t str], depth: u32) -> Option<Tokens<'t>> {
        let mut expanded = Vec::new();
        for &token in tokens.iter().filter(|token| !QUALIFIERS.contains(token)) {
            match self.macros.get(token) {
                Some(meaning) if depth < DEEPEST => expanded.extend(self.expand(meaning.as_ref()?, depth + 1)?),
                Some(_) => return None,
                None => expanded.push(token),
            }
        }
        Some(expanded)
    }

    fn layout(&self, name: &[&str], depth: u32) -> Option<Layout> {
        if depth > DEEPEST {
            return None;
        }
        if let Some(element) = built_in(&name.join(" ")) {
            return Some(Layout::of_element(element));
        }
        match name {
            ["struct", PACKED, rest @ ..] | ["struct", rest @ .., PACKED] => self.structure(rest, true, depth),
            ["struct", tag] => self.layout(self.tags.get(tag)?.as_ref()?, depth + 1),
            ["struct", rest @ ..] => self.structure(rest, false, depth),
            [name] => self.layout(&self.expand(self.typedefs.get(name)?.as_ref()?, 0)?, depth + 1),
            _ => None,
        }
    }

    fn structure(&self, definition: &[&str], is_packed: bool, depth: u32) -> Option<Layout> {
        let (["{", members @ .., "}"] | [_, "{", members @ .., "}"]) = definition else { return None };
        let members = self.expand(members, 0).filter(|_| !self.has_packing)?;
        let mut whole = Layout::empty();
        let mut rest = &members[..];
        while !rest.is_empty() {
            let declaration = until(rest, ";")?;
            rest = &rest[declaration.len() + 1..];
            // In `float x[2], y`, the type ends before the name that the first bracket or comma follows.
            let first_name = ["[", ","].into_iter().filter_map(|end| until(declaration, end)).map(<[_]>::len).min();
            let (type_name, declarators) =
                declaration.split_at(first_name.unwrap_or(declaration.len()).checked_sub(1)?);
            let member = self.layout(type_name, depth + 1)?;
            let member = if is_packed { member.packed() } else { member };
            for declarator in declarators.split(|&token| token == ",") {
                let (name, sizes) = declarator.split_first()?;
                whole.append(name, &member, array_length(sizes)?)?;
            }
        }
        whole.padded()
    }
}

/// The product of `[2][3]`, which is 1 for no brackets.
fn array_length(sizes: &[&str]) -> Option<u32> {
    let plain: Tokens = sizes.iter().copied().filter(|token| !matches!(*token, "(" | ")")).collect();
    plain.chunks(3).try_fold(1u32, |length, size| match size {
        ["[", count, "]"] if !count.starts_with('0') => length.checked_mul(count.parse().ok()?),
        _ => None,
    })
}

impl Layout {
    pub fn empty() -> Self {
        Self { bytes: 0, alignment: 1, fields: Vec::new(), pointers: Vec::new() }
    }

    pub fn of_element(element: ElementType) -> Self {
        let (bytes, field) = (element.size() as u32, Field { name: String::new(), offset: 0, element, count: 1 });
        Self { bytes, alignment: bytes, fields: vec![field], ..Self::empty() }
    }

    pub fn of_pointer(to: u32) -> Self {
        Self { bytes: 8, alignment: 8, pointers: vec![(0, to)], ..Self::empty() }
    }

    /// As the member of a packed struct.
    pub fn packed(self) -> Self {
        Self { alignment: 1, ..self }
    }

    /// The same room, with nothing known of what is in it.
    pub fn opaque(self) -> Self {
        Self { fields: Vec::new(), pointers: Vec::new(), ..self }
    }

    /// A struct after its last member.
    pub fn padded(self) -> Option<Self> {
        let bytes = self.bytes.checked_next_multiple_of(self.alignment).filter(|&bytes| bytes > 0)?;
        Some(Self { bytes, ..self })
    }

    pub fn into_pointee(self) -> Pointee {
        let Self { bytes, fields, .. } = self;
        let Some(first) = fields.first() else { return Pointee::Unknown };
        if first.name.is_empty() {
            return Pointee::Element(first.element);
        }
        let number = first.element.number;
        let used = fields.iter().map(|field| field.count as usize * field.element.used_lanes()).sum::<usize>();
        let is_uniform =
            fields.iter().all(|field| field.element.number == number) && used * number.size() == bytes as usize;
        if let (true, Ok(lanes)) = (is_uniform, used.try_into()) {
            return Pointee::Element(ElementType { number, lanes: Lanes::Packed(lanes) });
        }
        let floats = fields.into_iter().filter(|field| field.element.number.is_float()).collect();
        Pointee::Structure(Structure { bytes, floats })
    }

    pub fn append(&mut self, name: &str, member: &Layout, count: u32) -> Option<()> {
        let start = self.bytes.checked_next_multiple_of(member.alignment)?;
        self.bytes = start.checked_add(member.bytes.checked_mul(count)?)?;
        self.alignment = self.alignment.max(member.alignment);
        if let [only] = &member.fields[..]
            && only.name.is_empty()
        {
            self.fields.push(Field { name: name.into(), offset: start, element: only.element, count });
            return Some(());
        }
        let has_parts = !member.fields.is_empty() || !member.pointers.is_empty();
        for index in (0..count).take_while(|_| has_parts) {
            let place = start + index * member.bytes;
            self.pointers.extend(member.pointers.iter().map(|&(offset, to)| (place + offset, to)));
            let outer = if count > 1 { format!("{name}[{index}]") } else { name.into() };
            for field in &member.fields {
                let offset = place + field.offset;
                self.fields.push(Field { name: format!("{outer}.{}", field.name), offset, ..*field });
            }
            (self.fields.len() + self.pointers.len() <= MOST_FIELDS).then_some(())?;
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SOURCE: &str =
        "typedef float real; typedef real sample;\n#if X\ntypedef int T;\n#else\ntypedef float T;\n#endif
        typedef struct { float x, y; } point; typedef unsigned short word; // typedef int real;
        #define SIDES (3) /* of a face */
        struct body { char tag; double mass; float3 speed; int id; WIDE spin[SIDES]; };
        typedef struct pair { point ends[2]; ushort a, b; } pair;
        typedef struct { float x; T y; } doubtful;
        typedef struct { char c; float x; } __attribute__((packed)) tight;
        struct __attribute__((packed)) also { short c; double x; };
        struct wide { char c; float x; } __attribute__((aligned(64))); typedef struct wide wide;
        typedef struct { int a : 3; float x; } bits;
        typedef struct { union { int i; float x; } either; } mixed;
        typedef struct { global float *next; float x; } linked;
        typedef struct { float x;\n#ifdef Y\nfloat y;\n#endif\n} optional;
        typedef looped looped;";

    fn pointee(name: &str) -> Pointee {
        Definitions::read(SOURCE, "-w -D WIDE=half", true).pointee(name)
    }

    #[test]
    fn type_names_and_unambiguous_typedefs_give_elements() {
        let expected = [
            ("float", "f32"),
            ("uchar16", "u8x16"),
            ("unsigned int", "u32"),
            ("double3", "f64x3p"),
            ("half", "f16"),
            ("sample", "f32"),
            ("word", "u16"),
            ("point", "f32x2"),
        ];
        for (name, element) in expected {
            assert_eq!(pointee(name), Pointee::Element(element.parse().unwrap()), "{name}");
        }
    }

    /// By OpenCL C's rule, each built-in type is aligned to its size, and a `float3` takes the room of a `float4`.
    #[test]
    fn mixed_structs_give_the_places_of_their_floats() {
        let places = |name| {
            let Pointee::Structure(Structure { bytes, floats }) = pointee(name) else { panic!("{name}") };
            let places = floats.iter().map(|it| format!("{} {} {}x{}", it.offset, it.name, it.count, it.element));
            format!("{bytes}: {}", places.collect::<Vec<_>>().join(", "))
        };
        assert_eq!([places("tight"), places("struct also")], ["5: 1 x 1xf32", "10: 2 x 1xf64"]);
        assert_eq!(places("struct body"), "48: 8 mass 1xf64, 16 speed 1xf32x3p, 36 spin 3xf16");
        assert_eq!(places("pair"), "20: 0 ends[0].x 1xf32, 4 ends[0].y 1xf32, 8 ends[1].x 1xf32, 12 ends[1].y 1xf32");
    }

    #[test]
    fn a_layout_that_is_not_certain_is_not_given() {
        assert_eq!(Definitions::read(SOURCE, "-D WIDE=half", false).pointee("struct body"), Pointee::Unknown);
        for name in ["T", "void", "doubtful", "wide", "bits", "mixed", "linked", "optional", "looped", "struct other"] {
            assert_eq!(pointee(name), Pointee::Unknown, "{name}");
        }
    }
}
