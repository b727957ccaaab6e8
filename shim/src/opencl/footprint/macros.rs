//! The macros of a program, as far as they can be told without a preprocessor.

use crate::opencl::layouts::tokens;
use std::collections::{HashMap, HashSet};

#[derive(Default)]
pub struct Macros<'a> {
    /// Every macro, with its value if that is surely one plain number.
    values: HashMap<&'a str, Option<i64>>,
    /// Some macro changes a variable, or ends a statement or a block.
    has_effects: bool,
}

impl<'a> Macros<'a> {
    pub fn read(source: &[&'a str], options: &'a str) -> Self {
        let (mut macros, mut conditions, mut used) = (Self::default(), Vec::new(), HashSet::new());
        for &token in source {
            let Some(directive) = token.strip_prefix('#') else {
                used.insert(token);
                continue;
            };
            match tokens(directive)[..] {
                ["ifndef", name] => conditions.push(Some(name)),
                ["if" | "ifdef" | "ifndef", ..] => conditions.push(None),
                ["else" | "elif", ..] => conditions.last_mut().into_iter().for_each(|it| *it = None),
                ["endif", ..] => _ = conditions.pop(),
                ["define" | "undef", name, ref text @ ..] => {
                    // A default under its own `#ifndef` holds unless there is another definition.
                    let is_reached = conditions.iter().all(|it| *it == Some(name));
                    let goes_on = directive.matches("/*").count() > directive.matches("*/").count();
                    macros.add(name, text, is_reached && !goes_on && !used.contains(name));
                }
                _ => {}
            }
        }
        for option in options.split("-D").skip(1) {
            let is_quoted = option.contains(['"', '\'', '\\']);
            let text = if is_quoted { option } else { option.split_whitespace().next().unwrap_or_default() };
            if let [name, ref text @ ..] = tokens(text.trim_start_matches([' ', '"', '\'', '\\']))[..] {
                macros.add(name, text.strip_prefix(&["="]).unwrap_or(text), !is_quoted);
            }
        }
        macros
    }

    fn add(&mut self, name: &'a str, text: &[&str], is_sure: bool) {
        let value = match *text {
            [digits] | ["(", digits, ")"] if is_sure => number(digits),
            _ => None,
        };
        self.values.entry(name).and_modify(|earlier| *earlier = None).or_insert(value);
        self.has_effects |= text.iter().any(|token| ["=", ";", "{", "}"].contains(token))
            || text.windows(2).any(|pair| pair == ["+", "+"] || pair == ["-", "-"]);
    }

    /// `None` unless it is a macro.
    pub fn value(&self, name: &str) -> Option<Option<i64>> {
        self.values.get(name).copied()
    }

    /// Whether these tokens may do more than they show. One macro can lead to any other.
    pub fn may_act_in(&self, body: &[&str]) -> bool {
        self.has_effects && body.iter().any(|token| self.value(token) == Some(None))
    }
}

/// An integer as C spells it, unless that is in octal.
pub fn number(token: &str) -> Option<i64> {
    match token.trim_end_matches(['u', 'U', 'l', 'L']) {
        digits if digits.starts_with("0x") => i64::from_str_radix(&digits[2..], 16).ok(),
        digits if digits.len() > 1 && digits.starts_with('0') => None,
        digits => digits.parse().ok(),
    }
}
