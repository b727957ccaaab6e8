//! What a kernel's body shows of which elements it takes through a pointer, and whether it follows that at all.

use crate::system::key_of;
use std::collections::HashSet;
use std::ops::Range;

/// The operators whose results leave out some numbers.
const UNEVEN: [&str; 6] = ["%", "/", ">", "&", "|", "?"];

/// The default says that nothing is known.
#[derive(Clone, Debug, Default)]
pub struct Reach {
    /// Each use stands under a condition other than a bound on the work-item's index.
    pub is_conditional: bool,
    /// Each use takes only some elements or members, however many work-items there are.
    pub is_selective: bool,
    /// The names that bound the work-item's index at its uses.
    pub bounds: Vec<String>,
    /// The names in the heads of the loops around its uses.
    pub counts: Vec<String>,
    /// A work-item takes only a few elements.
    pub has_no_loop: bool,
    /// Tells subscripts with different sums in them apart. 0 if any has none.
    pub shift: u64,
    /// Each work-item within the bounds stores through it.
    pub is_stored: bool,
    pub is_only_stored: bool,
    pub is_only_loaded: bool,
    /// All work-items take the same few elements, as of a block of parameters.
    pub is_fixed: bool,
}

pub struct Body<'a> {
    pub tokens: &'a [&'a str],
    /// The names that are computed from the work-item's index, or count a loop.
    indexes: HashSet<&'a str>,
    /// Those of them that may pass over some numbers, as a remainder does.
    uneven: HashSet<&'a str>,
    branches: Vec<Branch<'a>>,
}

struct Branch<'a> {
    /// Where its keyword stands.
    start: usize,
    test: Test<'a>,
    /// The tokens that may not run.
    governed: Range<usize>,
}

enum Test<'a> {
    /// `i < n`, with the names beside the index.
    Bound(Vec<&'a str>),
    /// `i < n / 2`.
    Share,
    Loop(Vec<&'a str>),
    Other,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Load,
    Store,
    /// `+=`.
    Update,
    Unknown,
}

impl<'a> Body<'a> {
    pub fn read(tokens: &'a [&'a str]) -> Self {
        let (indexes, uneven) = indexes(tokens);
        let mut body = Self { tokens, indexes, uneven, branches: Vec::new() };
        for at in 0..tokens.len() {
            let branch = body.branch_at(at);
            body.branches.extend(branch);
        }
        body
    }

    /// Where it names this parameter.
    pub fn uses(&self, parameter: &str) -> Vec<usize> {
        let tokens = self.tokens;
        let is_use = |&at: &usize| tokens[at] == parameter && !matches!(tokens[..at], [.., "."] | [.., "-", ">"]);
        (0..tokens.len()).filter(is_use).collect()
    }

    /// The keywords of the branches that decide whether this token runs, outermost first.
    pub fn branches_over(&self, at: usize) -> impl Iterator<Item = usize> {
        self.branches.iter().filter(move |branch| branch.governed.contains(&at)).map(|branch| branch.start)
    }

    /// For a parameter that no macro names.
    pub fn reach(&self, parameter: &str) -> Reach {
        let uses = self.uses(parameter);
        if uses.is_empty() {
            return Reach::default();
        }
        let mut reach = Reach {
            is_conditional: true,
            is_selective: true,
            has_no_loop: !self.branches.iter().any(|branch| matches!(branch.test, Test::Loop(_))),
            is_only_stored: uses.iter().all(|&at| self.action(at) == Action::Store),
            is_only_loaded: uses.iter().all(|&at| self.action(at) == Action::Load),
            is_fixed: uses.iter().all(|&at| self.is_fixed(at)),
            ..Reach::default()
        };
        let sums = uses.iter().map(|&at| self.subscript(at).filter(|it| it.contains(&"+") || it.contains(&"-")));
        reach.shift = sums.collect::<Option<Vec<_>>>().map_or(0, |sums| key_of(sums[0]));
        for at in uses {
            let tests: Vec<_> =
                self.branches.iter().filter(|it| it.governed.contains(&at)).map(|it| &it.test).collect();
            if tests.iter().any(|test| matches!(test, Test::Other)) {
                continue;
            }
            reach.is_conditional = false;
            reach.is_selective &= self.selects(at) || tests.iter().any(|test| matches!(test, Test::Share));
            reach.is_stored |= matches!(self.action(at), Action::Store | Action::Update)
                && tests.iter().all(|test| matches!(test, Test::Bound(_)));
            for test in tests {
                match test {
                    Test::Bound(names) => add_names(&mut reach.bounds, names),
                    Test::Loop(names) => add_names(&mut reach.counts, names),
                    _ => {}
                }
            }
        }
        reach
    }

    fn subscript(&self, at: usize) -> Option<&'a [&'a str]> {
        enclosed(self.tokens, at + 1, "[", "]")
    }

    fn is_fixed(&self, at: usize) -> bool {
        match self.subscript(at) {
            Some(subscript) => !subscript.iter().any(|token| is_name(token)),
            None => self.tokens[..at].ends_with(&["*"]) || self.tokens[at + 1..].starts_with(&["-", ">"]),
        }
    }

    /// Whether the use at this token takes a member, one element, or those that some data or a remainder choose.
    fn selects(&self, at: usize) -> bool {
        // Another pointer to its element may be there to take a member.
        let has_arrows = || self.tokens.windows(2).any(|pair| pair == ["-", ">"]);
        let Some(subscript) = self.subscript(at) else { return self.is_fixed(at) || has_arrows() };
        let indexes: Vec<_> = subscript.iter().filter(|token| self.indexes.contains(*token)).collect();
        self.tokens.get(at + subscript.len() + 3) == Some(&".")
            || (self.tokens[..at].ends_with(&["&"]) && has_arrows())
            || subscript.iter().any(|token| UNEVEN.contains(token) || *token == "[")
            // A quotient and its remainder make up a whole index again.
            || matches!(indexes[..], [only] if self.uneven.contains(only))
            || indexes.is_empty()
    }

    pub fn action(&self, at: usize) -> Action {
        let Some(subscript) = self.subscript(at) else { return Action::Unknown };
        let (before, mut after) = (&self.tokens[..at], &self.tokens[at + subscript.len() + 3..]);
        let starts_statement = matches!(before, [.., ";" | "{" | "}" | ")" | "else"]);
        let has_member = after.starts_with(&["."]);
        while let [".", _, rest @ ..] | [")", rest @ ..] = after {
            after = rest;
        }
        let change = match after {
            ["=", "=", ..] => None,
            ["=", ..] => Some(Action::Store),
            ["+" | "-" | "*" | "/" | "%" | "&" | "|" | "^", "=", ..] => Some(Action::Update),
            ["<", "<", "=", ..] | [">", ">", "=", ..] | ["+", "+", ..] | ["-", "-", ..] => Some(Action::Update),
            _ => None,
        };
        let prefix = &before[..before.len() - before.iter().rev().take_while(|&&token| token == "(").count()];
        let may_escape = has_member
            || matches!(after, ["[", ..] | ["-", ">", ..])
            || matches!(prefix, [.., "&"] | [.., "+", "+"] | [.., "-", "-"]);
        match change {
            Some(change) if starts_statement => change,
            None if !may_escape => Action::Load,
            _ => Action::Unknown,
        }
    }

    fn branch_at(&self, at: usize) -> Option<Branch<'a>> {
        let tokens = self.tokens;
        let head = enclosed(tokens, at + 1, "(", ")").unwrap_or_default();
        let statement = || at + head.len() + 3..statement_end(tokens, at + 1);
        let (test, mut governed) = match tokens[at] {
            "for" | "while" => {
                return Some(Branch { start: at, test: Test::Loop(self.names(head)), governed: statement() });
            }
            "if" => {
                // All behind an `&&` or `||` may not run either.
                let first_clause = head.iter().take_while(|token| !["&", "|"].contains(token)).count();
                (self.test(head), at + 2 + first_clause..statement().end)
            }
            "switch" => (Test::Other, statement()),
            "?" => (Test::Other, at..statement_end(tokens, at)),
            token if is_directive(token, "if") => (Test::Other, at..directive_end(tokens, at)),
            _ => return None,
        };
        let has_any = |words: [&str; 2]| tokens[at..governed.end].iter().any(|token| words.contains(token));
        if has_any(["return", "goto"]) {
            governed.end = tokens.len();
        } else if has_any(["break", "continue"]) {
            let around = |it: &&Branch| matches!(it.test, Test::Loop(_)) && it.governed.contains(&at);
            governed.end = self.branches.iter().rfind(around).map_or(governed.end, |it| it.governed.end);
        }
        Some(Branch { start: at, test, governed })
    }

    fn test(&self, condition: &[&'a str]) -> Test<'a> {
        let is_bound = |clause: &[&str]| {
            clause.iter().any(|token| ["<", ">"].contains(token))
                && clause.iter().any(|token| self.indexes.contains(token))
                && !clause.contains(&"[")
        };
        let mut clauses = condition.split(|token| ["&", "|"].contains(token)).filter(|clause| !clause.is_empty());
        let is_plain = |(at, token): (usize, &&str)| {
            is_name(token) || "<>=&|()".contains(token) || condition[..at].ends_with(&["get_global_id", "("])
        };
        let names = self.names(condition);
        // `y < x` leaves a triangle.
        let has_two_indexes = |clause: &[&str]| clause.iter().filter(|token| self.indexes.contains(*token)).count() > 1;
        match clauses.clone().all(is_bound) {
            false => Test::Other,
            true if clauses.any(has_two_indexes) => Test::Share,
            true if !names.is_empty() && condition.iter().enumerate().all(is_plain) => Test::Bound(names),
            true => Test::Share,
        }
    }

    fn names(&self, tokens: &[&'a str]) -> Vec<&'a str> {
        tokens.iter().copied().filter(|token| is_name(token) && !self.indexes.contains(token)).collect()
    }
}

pub fn is_name(token: &str) -> bool {
    token.starts_with(|first: char| first.is_alphabetic() || first == '_')
}

fn is_directive(token: &str, start: &str) -> bool {
    token.strip_prefix('#').is_some_and(|directive| directive.trim_start().starts_with(start))
}

fn add_names(all: &mut Vec<String>, names: &[&str]) {
    for name in names {
        if !all.iter().any(|known| known == name) {
            all.push(name.to_string());
        }
    }
}

/// [`Body::indexes`] and [`Body::uneven`].
fn indexes<'a>(tokens: &[&'a str]) -> (HashSet<&'a str>, HashSet<&'a str>) {
    let mut uneven = HashSet::new();
    let mut indexes = HashSet::from(["get_global_id", "get_global_linear_id", "get_group_id"]);
    for at in 1..tokens.len() {
        let [name, "=", rest @ ..] = &tokens[at - 1..] else { continue };
        let value = rest.split(|token| [";", ","].contains(token)).next().unwrap_or_default();
        let is_counter = tokens[at.saturating_sub(5)..at].contains(&"for");
        let is_computed = value.iter().any(|token| indexes.contains(token)) && !value.starts_with(&["="]);
        if is_name(name) && (is_counter || is_computed) && !value.contains(&"[") {
            let sources: Vec<_> = value.iter().filter(|token| indexes.contains(*token)).collect();
            if value.iter().any(|token| UNEVEN.contains(token))
                || matches!(sources[..], [only] if uneven.contains(only))
            {
                uneven.insert(*name);
            }
            indexes.insert(name);
        }
    }
    (indexes, uneven)
}

/// What lies between the bracket at `at` and its partner.
pub fn enclosed<'a>(tokens: &'a [&'a str], at: usize, open: &str, close: &str) -> Option<&'a [&'a str]> {
    (*tokens.get(at)? == open).then_some(())?;
    let mut depth = 0;
    let length = tokens[at..].iter().position(|&token| {
        depth += i32::from(token == open) - i32::from(token == close);
        depth == 0
    })?;
    Some(&tokens[at + 1..at + length])
}

/// The end of the statement that goes on at `start`, with its `else`.
pub fn statement_end(tokens: &[&str], start: usize) -> usize {
    let mut depth = 0;
    let end = (start..tokens.len()).find(|&at| {
        depth += i32::from(["(", "{"].contains(&tokens[at])) - i32::from([")", "}"].contains(&tokens[at]));
        depth <= 0 && [";", "}"].contains(&tokens[at]) && tokens.get(at + 1) != Some(&"else")
    });
    end.unwrap_or(tokens.len())
}

/// The `#endif` of the `#if` at `start`.
fn directive_end(tokens: &[&str], start: usize) -> usize {
    let mut depth = 0;
    let end = (start..tokens.len()).find(|&at| {
        depth += i32::from(is_directive(tokens[at], "if")) - i32::from(is_directive(tokens[at], "endif"));
        depth == 0
    });
    end.unwrap_or(tokens.len())
}

#[cfg(test)]
mod tests {
    use super::super::layouts::tokens;
    use super::*;

    fn reach(statements: &str) -> Reach {
        let text = format!("{{ int i = get_global_id(0); {statements}\n");
        Body::read(&tokens(&text)).reach("v")
    }

    #[test]
    fn a_store_is_sure_only_under_plain_bounds() {
        for sure in ["v[i] = 1;", "if (i < n) v[i] += 1;", "if (i >= n) return; v[i].x = 1;", "if (a) b(); v[i]++;"] {
            assert!(reach(sure).is_stored, "{sure}");
        }
        let unsure = [
            "if (flag) v[i] = 1;",
            "if (!flag) return; v[i] = 1;",
            "if (flag) b(); else { v[i] = 1; }",
            "float x = w[i]; if (x > limit) v[i] = x;",
            "for (int j = 0; j < n; j++) v[j] = 1;",
            "\n#ifdef A\n b(); v[i] = 1;\n#endif",
            "w[i] = v[i] == 1;",
            "s.v[i] = 1;",
        ];
        for unsure in unsure {
            assert!(!reach(unsure).is_stored, "{unsure}");
        }
    }

    #[test]
    fn whatever_may_write_is_no_load() {
        assert!(reach("w[i] = sqrt(v[i]) + v[i + 1];").is_only_loaded);
        for other in ["f(&v[i]);", "f(&(v[i]));", "f(v);", "++v[i];", "(v[i]) = 1;", "w[i] = v[i] <<= 1;", "f(v[i].a);"]
        {
            assert!(!reach(other).is_only_loaded, "{other}");
        }
    }

    #[test]
    fn members_gathers_and_shares_are_selective() {
        for some in ["v[i].x = 1;", "x = v[w[i]];", "v[0] = 1;", "if (i % 2) v[i] = 1;", "if (i < n / 2) v[i] = 1;"] {
            assert!(reach(some).is_selective, "{some}");
        }
        let through_others = ["int j = i % n; x = v[j];", "P *p = &v[i]; p->x = 1;", "P *p = v + i; p->x = 1;"];
        for some in
            through_others.into_iter().chain(["int j = get_global_id(1); if (i < n && j < i) v[j * n + i] = 1;"])
        {
            assert!(reach(some).is_selective, "{some}");
        }
        assert!(!reach("int x = i % n, y = i / n; v[y * n + x] = 1;").is_selective);
        for all in ["if (i < n) v[i] = 1;", "x = v[0] + v[i];", "for (int j = 0; j < n; j++) v[j] = 1;"] {
            assert!(!reach(all).is_selective, "{all}");
        }
    }

    #[test]
    fn text_that_is_cut_short_proves_no_store() {
        for cut in ["if", "if (", "v[", "for (;;", "x ? v", "v[i] .", "if (a) v[i] ="] {
            assert!(!reach(cut).is_stored, "{cut}");
        }
    }
}
