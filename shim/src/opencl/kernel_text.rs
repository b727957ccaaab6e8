//! What a kernel's own text shows of how it uses its parameters. We run no preprocessor, so a macro leaves all open.

use super::footprint::{self, Macros, Use};
use super::kernel_reach::{Body, Reach};
use super::layouts::tokens;
use std::ops::Range;

#[derive(Clone, Debug, Default)]
pub struct Usage {
    /// The kernel never speaks of it.
    pub is_unused: bool,
    /// The `read_image` and `write_image` functions that get it, unless a macro or another function may get it too.
    pub image_functions: Vec<String>,
    /// The kernel, or a function that it may call, uses atomics, fences, pipes or volatile memory that others can see.
    pub has_atomics: bool,
    /// The kernel takes its bits as another type, with `as_int` or its like.
    pub is_reinterpreted: bool,
    pub reach: Reach,
    /// Each use as a formula, or `None` where it is too hard for one.
    pub uses: Vec<Option<Use>>,
}

pub struct ProgramText<'a> {
    tokens: Vec<&'a str>,
    /// Each kernel's name, and its body among the tokens.
    kernels: Vec<(&'a str, Range<usize>)>,
    /// The tokens of the directives and the build options.
    of_macros: Vec<&'a str>,
    macros: Macros<'a>,
    has_atomics_outside: bool,
}

/// Whether the token at this place may be part of a signal between kernels.
fn is_signal(tokens: &[&str], at: usize) -> bool {
    let token = tokens[at];
    let is_global = || tokens[at.saturating_sub(2)..].iter().take(5).any(|it| ["global", "__global"].contains(it));
    token.starts_with("atom_")
        || token.starts_with("atomic_")
        || token.ends_with("mem_fence")
        || token.ends_with("_pipe")
        || (token == "volatile" && is_global())
}

fn has_signal(tokens: &[&str]) -> bool {
    (0..tokens.len()).any(|at| is_signal(tokens, at))
}

impl<'a> ProgramText<'a> {
    pub fn read(source: &'a str, options: &'a str) -> Self {
        let all = tokens(source);
        let directives = all.iter().filter_map(|token| token.strip_prefix('#'));
        let of_macros: Vec<_> = directives.chain([options]).flat_map(tokens).collect();
        let (mut kernels, mut has_atomics_outside) = (Vec::new(), has_signal(&of_macros));
        let mut at = 0;
        while at < all.len() {
            has_atomics_outside |= is_signal(&all, at);
            match ["kernel", "__kernel"].contains(&all[at]).then(|| definition(&all, at)).flatten() {
                Some((name, body)) => {
                    at = body.end;
                    kernels.push((name, body));
                }
                None => at += 1,
            }
        }
        Self { macros: Macros::read(&all, options), tokens: all, kernels, of_macros, has_atomics_outside }
    }

    pub fn usage(&self, kernel: &str, parameter: &str) -> Usage {
        let mut definitions = self.kernels.iter().filter(|(name, _)| *name == kernel);
        let (Some((_, body)), None) = (definitions.next(), definitions.next()) else {
            return Usage { has_atomics: self.has_atomics_outside || has_signal(&self.tokens), ..Usage::default() };
        };
        let body = &self.tokens[body.clone()];
        let is_pasted = self.of_macros.iter().any(|it| it.starts_with('#'));
        let is_plain = !parameter.is_empty()
            && !is_pasted
            && !self.of_macros.contains(&parameter)
            && !body.iter().any(|it| it.contains("include"));
        let mentions = body.iter().filter(|&&token| token == parameter).count();
        let callers = body.windows(3).filter(|call| call[1..] == ["(", parameter]).map(|call| call[0]);
        let (accesses, others): (Vec<_>, Vec<_>) =
            callers.partition(|it| it.starts_with("read_image") || it.starts_with("write_image"));
        let is_reinterpreted = others.iter().any(|function| function.starts_with("as_"));
        let queries = others.iter().filter(|function| function.starts_with("get_image_")).count();
        let has_all =
            is_plain && mentions == accesses.len() + queries && !accesses.iter().any(|it| self.of_macros.contains(it));
        let (reach, uses) = if is_plain { self.reach(body, parameter) } else { Default::default() };
        Usage {
            is_unused: is_plain && mentions == 0,
            image_functions: accesses.into_iter().filter(|_| has_all).map(String::from).collect(),
            has_atomics: self.has_atomics_outside || has_signal(body),
            is_reinterpreted,
            reach,
            uses,
        }
    }

    fn reach(&self, body: &[&str], parameter: &str) -> (Reach, Vec<Option<Use>>) {
        let read = Body::read(body);
        let mut reach = read.reach(parameter);
        // A macro may hide a condition, or assign to its argument.
        let macros = &self.of_macros;
        let may_branch = macros.iter().any(|token| ["return", "goto", "for", "while"].contains(token))
            || macros.windows(2).any(|it| it == ["if", "("]);
        reach.is_stored &= !may_branch;
        let is_called = |name: &str| body.windows(2).any(|call| call == [name, "("]);
        // In the build options, `-D` is joined to the name.
        let is_used = |it: &[&str]| match *it {
            ["define", name, "("] | ["-", name, "("] | ["D", name, "("] => {
                is_called(name) || name.strip_prefix('D').is_some_and(is_called)
            }
            _ => false,
        };
        let may_assign = macros.windows(3).any(is_used);
        reach.is_only_loaded &= !may_assign;
        (reach, if may_branch || may_assign { Vec::new() } else { footprint::uses(&read, &self.macros, parameter) })
    }
}

/// The name and the body of the kernel whose keyword stands at `start`.
fn definition<'a>(tokens: &[&'a str], start: usize) -> Option<(&'a str, Range<usize>)> {
    let open = start + tokens[start..].iter().position(|&token| token == "{" || token == ";")?;
    let head = &tokens[start..open];
    let name = head.windows(3).find(|it| it[0] == "void" && it[2] == "(").filter(|_| tokens[open] == "{")?[1];
    let mut depth = 0;
    let length = tokens[open..].iter().position(|&token| {
        depth += i32::from(token == "{") - i32::from(token == "}");
        depth == 0
    })?;
    // The branches of an `#if` may each open or close a block, so that the count is off.
    let has_branches = tokens[open..open + length].iter().any(|token| token.starts_with('#') && token.contains("el"));
    (!has_branches).then_some((name, open..open + length))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SOURCE: &str = "#define FIRST hidden[0]
        kernel void one(global int *used, global int *unused, global int *hidden) { /* unused */ *used = FIRST; }
        kernel void two(global int *unused) { atomic_inc(unused); }
        kernel void three(read_only image2d_t in, write_only image2d_t out) {
            write_imagef(out, 0, read_imagef(in, get_image_dim(in)) + helper(out));
        }";

    #[test]
    fn a_parameter_is_unused_only_if_nothing_can_name_it() {
        let text = ProgramText::read(SOURCE, "");
        let unused = ["used", "unused", "hidden"].map(|name| text.usage("one", name).is_unused);
        assert_eq!(unused, [false, true, false]);
        assert!(!text.usage("two", "unused").is_unused && !text.usage("other", "unused").is_unused);
        assert!(!ProgramText::read(SOURCE, "-DNAME=unused").usage("one", "unused").is_unused);
    }

    #[test]
    fn atomics_and_image_functions_belong_to_their_kernels() {
        let text = ProgramText::read(SOURCE, "");
        assert!(text.usage("two", "unused").has_atomics && !text.usage("one", "used").has_atomics);
        assert_eq!(text.usage("three", "in").image_functions, ["read_imagef"]);
        assert!(text.usage("three", "out").image_functions.is_empty());
    }
}
