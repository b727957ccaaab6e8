//! Reads the uses of a pointer from a kernel's tokens. It gives up on anything that it does not understand in full.

use super::formula::{Comparison, Guard, Term, Use};
use super::macros::{Macros, number};
use crate::opencl::kernel_reach::{Action, Body, enclosed, is_name, statement_end};
use std::cell::Cell;
use std::ops::Range;

/// Each launch solves them all.
const MOST_USES: usize = 64;
/// Of one use. Variables that are made of each other can double a formula with each step.
const MOST_TERMS: u32 = 256;
const INTEGERS: [&str; 7] = ["int", "uint", "long", "ulong", "size_t", "unsigned", "ptrdiff_t"];

/// Positions among the body's tokens.
type Span = Range<usize>;

struct Reader<'a> {
    body: &'a Body<'a>,
    tokens: &'a [&'a str],
    macros: &'a Macros<'a>,
    /// Where the counters of the loops around the use are declared, outermost first.
    counters: Vec<usize>,
    terms: Cell<u32>,
}

/// One for each use of the parameter, which is `None` if that is not understood.
pub fn uses(body: &Body, macros: &Macros, parameter: &str) -> Vec<Option<Use>> {
    let (tokens, places) = (body.tokens, body.uses(parameter));
    let reader = || Reader { body, tokens, macros, counters: Vec::new(), terms: Cell::new(0) };
    let is_plain = !tokens.iter().any(|token| ["goto", "do"].contains(token))
        && !macros.may_act_in(tokens)
        && INTEGERS.iter().all(|name| macros.value(name).is_none());
    if !is_plain || places.len() > MOST_USES || reader().changes(parameter, 0..tokens.len()).next().is_some() {
        return Vec::new();
    }
    places.into_iter().map(|at| reader().use_at(at)).collect()
}

impl Reader<'_> {
    fn use_at(mut self, at: usize) -> Option<Use> {
        let is_store = match self.body.action(at) {
            Action::Load => false,
            Action::Store | Action::Update => true,
            Action::Unknown => return None,
        };
        let subscript = self.inside(at + 1, "[", "]")?;
        let heads = self.body.branches_over(at).filter_map(|keyword| self.inside(keyword + 1, "(", ")"));
        let after_heads = heads.map(|head| head.end).fold(self.statement_start(at), usize::max);
        // A use in a head, or behind an `&&`, need not be reached.
        let before = self.tokens.get(after_heads..at)?;
        let may_be_skipped = before.windows(2).any(|pair| matches!(pair, ["&", "&"] | ["|", "|"] | ["sizeof", _]));
        if may_be_skipped || self.tokens.get(subscript.end + 1) == Some(&".") {
            return None;
        }
        (0..at).filter(|&earlier| self.tokens[earlier] == "return").all(|exit| self.is_guarded(exit)).then_some(())?;
        let mut guards = Vec::new();
        for keyword in self.body.branches_over(at) {
            match self.tokens[keyword] {
                _ if self.may_be_left_out(keyword) => return None,
                "if" => guards.extend(self.condition(keyword, at)?),
                "for" => guards.push(self.enter_loop(keyword)?),
                _ => return None,
            }
        }
        Some(Use { is_store, guards, subscript: self.term(subscript)? })
    }

    /// Whether a `return` is that of an `if` which lies in no loop.
    fn is_guarded(&self, exit: usize) -> bool {
        self.body.branches_over(exit).all(|keyword| self.tokens[keyword] == "if")
            && self
                .body
                .branches_over(exit)
                .last()
                .is_some_and(|keyword| statement_end(self.tokens, keyword + 1) > exit)
    }

    /// Whether it stands under an `#if`.
    fn may_be_left_out(&self, at: usize) -> bool {
        self.body.branches_over(at).any(|keyword| self.tokens[keyword].starts_with('#'))
    }

    /// What the `if` at `keyword` has found, where a work-item comes to `at`.
    fn condition(&self, keyword: usize, at: usize) -> Option<Vec<Guard>> {
        let head = self.inside(keyword + 1, "(", ")")?;
        let statement = head.end + 1..self.tokens.len().min(statement_end(self.tokens, keyword + 1) + 1);
        let text = self.tokens.get(statement.clone())?;
        let is_exit = matches!(text, ["return", ";"] | ["{", "return", ";", "}"]);
        let is_plain = !text.iter().any(|token| ["else", "return", "break", "continue"].contains(token));
        let holds = match () {
            () if is_exit && at >= statement.end => false,
            () if is_plain && statement.contains(&at) => true,
            () => return None,
        };
        // All of an `&&` that holds are true, and all of an `||` that does not are false.
        let joint = if holds { "&" } else { "|" };
        let (mut guards, mut rest) = (Vec::new(), self.bare(head));
        loop {
            let end = self.outermost(rest.clone()).find(|&at| self.tokens[at..].starts_with(&[joint, joint]));
            let (left, comparison, right) = self.comparison(rest.start..end.unwrap_or(rest.end))?;
            guards.push(Guard::Holds(left, if holds { comparison } else { comparison.opposite() }, right));
            let Some(end) = end else { return Some(guards) };
            rest.start = end + 2;
        }
    }

    fn comparison(&self, span: Span) -> Option<(Term, Comparison, Term)> {
        let span = self.bare(span);
        let at = self.outermost(span.clone()).find(|&at| ["<", ">", "=", "!"].contains(&self.tokens[at]))?;
        let (comparison, length) = match self.tokens[at..] {
            ["<", "=", ..] => (Comparison::AtMost, 2),
            [">", "=", ..] => (Comparison::AtLeast, 2),
            ["=", "=", ..] => (Comparison::Equal, 2),
            ["!", "=", ..] => (Comparison::Unequal, 2),
            ["<", ..] => (Comparison::Less, 1),
            [">", ..] => (Comparison::Greater, 1),
            _ => return None,
        };
        Some((self.term(span.start..at)?, comparison, self.term(at + length..span.end)?))
    }

    fn enter_loop(&mut self, keyword: usize) -> Option<Guard> {
        let head = self.inside(keyword + 1, "(", ")")?;
        let body = head.end..statement_end(self.tokens, keyword + 1);
        let [first, second] = Vec::from_iter(head.clone().filter(|&at| self.tokens[at] == ";"))[..] else {
            return None;
        };
        let declared = (head.start..first).find(|&at| !INTEGERS.contains(&self.tokens[at]))?;
        let name = self.tokens[declared];
        let is_plain = declared > head.start
            && self.tokens[declared + 1] == "="
            && self.tokens[first + 1..].starts_with(&[name, "<"])
            && self.changes(name, body.clone()).next().is_none()
            && !self.tokens.get(body)?.iter().any(|token| ["return", "break", "continue"].contains(token));
        is_plain.then_some(())?;
        let step = match self.tokens[second + 1..head.end] {
            [counter, "+", "+"] | ["+", "+", counter] if counter == name => Term::Number(1),
            [counter, "+", "=", ..] if counter == name => self.term(second + 4..head.end)?,
            _ => return None,
        };
        let (start, end) = (self.term(declared + 2..first)?, self.term(first + 3..second)?);
        self.counters.push(declared);
        Some(Guard::Loop { start, end, step })
    }

    fn term(&self, span: Span) -> Option<Term> {
        (self.terms.replace(self.terms.get() + 1) < MOST_TERMS).then_some(())?;
        let span = self.bare(span);
        for signs in [["+", "-"], ["*", "/"]] {
            if let Some(at) = self.outermost(span.clone()).filter(|&at| signs.contains(&self.tokens[at])).last() {
                let sides = [self.term(span.start..at)?, self.term(at + 1..span.end)?];
                return Some(Term::Operation(self.tokens[at].chars().next()?, sides.into()));
            }
        }
        let axis = |token| number(token).and_then(|axis| usize::try_from(axis).ok()).filter(|axis| *axis < 3);
        match *self.tokens.get(span.clone())? {
            ["get_global_id", "(", token, ")"] => axis(token).map(Term::GlobalId),
            ["get_global_size", "(", token, ")"] => axis(token).map(Term::GlobalSize),
            ["(", cast, ")", _, ..] if INTEGERS.contains(&cast) => self.term(span.start + 3..span.end),
            [name] if is_name(name) => self.variable(span.start),
            [digits] => number(digits).map(Term::Number),
            _ => None,
        }
    }

    /// The value of the name at `at`.
    fn variable(&self, at: usize) -> Option<Term> {
        let name = self.tokens[at];
        if let Some(value) = self.macros.value(name) {
            return value.map(Term::Number);
        }
        let is_counter = |&declared: &usize| self.tokens[declared] == name && declared < at;
        if let Some(depth) = self.counters.iter().rposition(is_counter) {
            return Some(Term::Counter(depth));
        }
        match Vec::from_iter(self.changes(name, 0..self.tokens.len()))[..] {
            [] => Some(Term::Parameter(name.into())),
            [declared] if declared < at && self.is_in_sight(declared, at) => self.first_value(declared),
            _ => None,
        }
    }

    /// For `const int other = 1, name = VALUE;`, with the name at `declared`.
    fn first_value(&self, declared: usize) -> Option<Term> {
        let before = &self.tokens[self.statement_start(declared)..declared];
        let mut words = before.iter().filter(|token| **token != "const");
        let kind = words.next()?;
        let is_narrow = words.next().is_some_and(|word| ["char", "short"].contains(word));
        let is_integer = INTEGERS.contains(kind) && !is_narrow && before.last() != Some(&"*");
        (is_integer && self.tokens[declared + 1] == "=").then_some(())?;
        let end = self.outermost(declared + 2..self.tokens.len()).find(|&at| [",", ";"].contains(&self.tokens[at]))?;
        self.term(declared + 2..end)
    }

    /// Where a variable is declared, is given a value, or has its address taken.
    fn changes(&self, name: &str, span: Span) -> impl Iterator<Item = usize> {
        span.filter(move |&at| self.tokens.get(at) == Some(&name)).filter(|&at| {
            let (mut before, mut after) = (&self.tokens[..at], &self.tokens[at + 1..]);
            let is_declared = before.last().is_some_and(|it| is_name(it) && !["return", "else", "case"].contains(it));
            while let ([outer @ .., "("], [")", rest @ ..]) = (before, after) {
                (before, after) = (outer, rest);
            }
            let is_stepped = matches!(before, [.., "+", "+"] | [.., "-", "-"]);
            let is_pointed_to = matches!(before, [.., "(" | "," | "=" | ")", "&"]);
            match after {
                _ if is_declared => true,
                ["[", ..] | ["=", "=", ..] => is_stepped && after[0] != "[",
                ["=", ..] | ["+", "+", ..] | ["-", "-", ..] | ["<", "<", "=", ..] | [">", ">", "=", ..] => true,
                ["+" | "-" | "*" | "/" | "%" | "&" | "|" | "^", "=", ..] => true,
                _ => is_stepped || is_pointed_to,
            }
        })
    }

    /// Whether the block that has `declared` is still open at `at`, and no `#if` can have left the declaration out.
    fn is_in_sight(&self, declared: usize, at: usize) -> bool {
        let mut depth = 0;
        let stays_open = self.tokens[declared..at].iter().all(|&token| {
            depth += i32::from(token == "{") - i32::from(token == "}");
            depth >= 0
        });
        stays_open && !self.may_be_left_out(declared)
    }

    fn statement_start(&self, at: usize) -> usize {
        self.tokens[..at].iter().rposition(|token| [";", "{", "}"].contains(token)).map_or(0, |end| end + 1)
    }

    fn inside(&self, at: usize, open: &str, close: &str) -> Option<Span> {
        Some(at + 1..at + 1 + enclosed(self.tokens, at, open, close)?.len())
    }

    /// Without the parentheses around all of it.
    fn bare(&self, mut span: Span) -> Span {
        while let Some(inner) = self.inside(span.start, "(", ")").filter(|inner| inner.end + 1 == span.end) {
            span = inner;
        }
        span
    }

    /// The positions that lie in no brackets.
    fn outermost(&self, span: Span) -> impl Iterator<Item = usize> {
        let mut depth = 0;
        span.filter(move |&at| {
            depth +=
                i32::from(["(", "["].contains(&self.tokens[at])) - i32::from([")", "]"].contains(&self.tokens[at]));
            depth == 0
        })
    }
}
