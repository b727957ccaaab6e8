//! A function's row, with the slot of each of its arguments.

use crate::bindings::{Signature, Type};
use crate::conventions::{self, Class, by_convention};
use crate::types::Types;

/// Equal to `gputap_specs::FIRST_FLOAT_SLOT`, as the generated code asserts.
pub const FIRST_FLOAT_SLOT: usize = 22;
pub const OPAQUE: &str = "Value(Pointer)";

/// The fields of a `gputap_specs::Function`, as source.
#[derive(Clone)]
pub struct Row {
    pub name: String,
    pub base: String,
    pub api: &'static str,
    pub params: Vec<String>,
    /// Each parameter as `slot name: Type`, for the `signature!` macro.
    pub typed_params: Vec<String>,
    pub returns: String,
    pub words: String,
    pub lifetime: &'static str,
    pub exported: bool,
}

impl Row {
    /// The row of a function that returns a result code and whose parameters are unknown.
    pub fn by_name(api: &'static str, name: &str) -> Self {
        Self {
            name: name.to_owned(),
            base: name.trim_end_matches("_ptsz").trim_end_matches("_ptds").to_owned(),
            api,
            params: Vec::new(),
            typed_params: Vec::new(),
            returns: "Code".into(),
            words: FIRST_FLOAT_SLOT.to_string(),
            lifetime: "Finds",
            exported: true,
        }
    }
}

pub struct Argument<'a> {
    pub name: &'a str,
    pub ty: &'a Type,
    /// By System V. The conventions agree unless the function takes a structure of more than one word.
    pub slot: usize,
    aapcs64_slot: usize,
    size: usize,
}

impl Argument<'_> {
    /// The source of the `Count` that this argument holds.
    pub fn as_count(&self) -> String {
        format!("Slot{}({})", self.size * 8, self.slot_source())
    }

    fn slot_source(&self) -> String {
        by_convention([self.slot, self.aapcs64_slot])
    }

    pub fn is_pointer(&self) -> bool {
        matches!(self.ty, Type::Pointer { .. })
    }
}

/// One function's arguments in their slots.
pub struct Call<'a> {
    pub name: &'a str,
    pub types: Types<'a>,
    pub arguments: Vec<Argument<'a>>,
    words: [usize; 2],
}

impl<'a> Call<'a> {
    /// Structures of up to 16 bytes count as integers: none that a driver takes by value holds a float.
    pub fn new(name: &'a str, signature: &'a Signature, types: Types<'a>) -> Self {
        let class = |ty| match types.scalar(ty).as_deref() {
            Some("F32") => Class::Float,
            _ => Class::Words(types.layout(ty).size.div_ceil(8)),
        };
        let classes: Vec<_> = signature.params.iter().map(|param| class(&param.ty)).collect();
        let (system_v, aapcs64) = (conventions::system_v(&classes), conventions::aapcs64(&classes));
        let floats = classes.iter().filter(|class| matches!(class, Class::Float)).count();
        let words = [system_v.words, aapcs64.words];
        assert!(
            words[0].max(words[1]) <= FIRST_FLOAT_SLOT && floats <= 2,
            "{name} has more arguments than there are slots"
        );
        let arguments = signature.params.iter().enumerate().map(|(at, param)| Argument {
            name: &param.name,
            ty: &param.ty,
            slot: system_v.slots[at],
            aapcs64_slot: aapcs64.slots[at],
            size: types.layout(&param.ty).size,
        });
        Self { name, types, arguments: arguments.collect(), words }
    }

    pub fn find(&self, name: &str) -> Option<&Argument<'a>> {
        self.arguments.iter().find(|argument| argument.name == name)
    }

    /// The shape of an argument whose word is all there is to show.
    pub fn value(&self, argument: &Argument) -> String {
        self.types.scalar(argument.ty).map_or(OPAQUE.into(), |scalar| format!("Value({scalar})"))
    }

    fn typed(&self, argument: &Argument) -> String {
        let is_keyword = syn::parse_str::<syn::Ident>(argument.name).is_err();
        let name = format!("{}{}", argument.name, if is_keyword { "_" } else { "" });
        format!("{} {name}: {}", argument.slot, self.types.rust(argument.ty))
    }

    /// `lifetime` holds only where there is a handle for it to be about.
    pub fn row(&self, api: &'static str, shapes: &[String], returns: String, lifetime: &'static str) -> Row {
        let applies = match lifetime {
            "Creates" => returns.contains("Handle") || shapes.iter().any(|shape| shape.starts_with("Out(Handle")),
            _ => shapes.first().is_some_and(|shape| shape.starts_with("Value(Handle")),
        };
        let params = self.arguments.iter().zip(shapes);
        // A signature's slots are literals, and OpenCL's shapes name other parameters by `slot`.
        let is_same_on_both = self.arguments.iter().all(|argument| argument.slot == argument.aapcs64_slot);
        assert!(is_same_on_both || api != "OpenCl", "the slots of {} depend on the processor", self.name);
        let typed = self.arguments.iter().filter(|_| is_same_on_both).map(|argument| self.typed(argument));
        Row {
            name: self.name.to_owned(),
            base: self.name.to_owned(),
            api,
            params: params
                .map(|(argument, shape)| format!("param({:?}, {}, {shape})", argument.name, argument.slot_source()))
                .collect(),
            typed_params: typed.collect(),
            returns,
            words: by_convention(self.words),
            lifetime: if applies { lifetime } else { "Finds" },
            exported: true,
        }
    }
}

/// Whether a list of words, separated by spaces, has this one.
pub fn listed(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|entry| entry == word)
}
