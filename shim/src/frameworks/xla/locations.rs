//! The Python stacks of the operations in an instruction. XLA prints them as a tree, with a dash for each level:
//!
//! ```text
//! - /home/me/train.py:25:19[step]
//! -- /home/me/train.py:18:13[energy] jvp()/tanh
//! ```

use crate::origin::{Label, Source, is_python_package};
use gputap_format::index::Finding;
use std::sync::Arc;

pub struct Operation {
    /// With its name stack.
    pub name: String,
    pub stack: Arc<Stack>,
}

/// Outermost first.
pub struct Stack(Vec<Source>);

impl Stack {
    fn own(&self) -> Option<&Source> {
        let is_own = |source: &&Source| source.line.as_ref().is_some_and(|line| !is_python_package(&line.0));
        self.0.iter().rfind(is_own).or(self.0.last())
    }

    /// The innermost line of the user's code.
    pub fn place(&self) -> Option<String> {
        self.own()?.line.as_ref().map(|(file, line)| format!("{file}:{line}"))
    }
}

impl Label for Stack {
    fn describe(self: Arc<Self>, finding: &mut Finding) {
        finding.python = self.0.iter().rev().map(Source::to_string).collect();
    }

    fn own_source(self: Arc<Self>) -> Option<Source> {
        self.own().cloned()
    }
}

/// `common` has the outer frames that the whole program shares, and `prefix` the start of all the operations' names.
pub fn parse(common: &str, tree: &str, prefix: &str) -> Vec<Operation> {
    let mut stack: Vec<_> = common.lines().filter_map(frame).map(|frame| frame.0).collect();
    let shared = stack.len();
    let lines: Vec<_> =
        tree.lines().filter_map(|line| line.split_once(' ')).map(|(dashes, rest)| (dashes.len(), rest)).collect();
    let mut operations = Vec::new();
    for (at, &(depth, text)) in lines.iter().enumerate() {
        let Some((source, suffix)) = frame(text) else { continue };
        stack.truncate((shared + depth).saturating_sub(1));
        stack.push(source);
        if !suffix.is_empty() || lines.get(at + 1).is_none_or(|next| next.0 <= depth) {
            let name = [prefix, &suffix].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/");
            operations.push(Operation { name, stack: Stack(stack.clone()).into() });
        }
    }
    // An instruction with one operation may have no frames but the shared ones.
    if operations.is_empty() && shared > 0 {
        operations.push(Operation { name: prefix.into(), stack: Stack(stack).into() });
    }
    operations
}

/// `file:line:column[function] name`, of which the last three can be missing.
fn frame(text: &str) -> Option<(Source, String)> {
    let starts_number = |found: &(usize, &str)| text[found.0 + 1..].starts_with(|first: char| first.is_ascii_digit());
    let (file, rest) = text.split_at(text.match_indices(':').find(starts_number)?.0);
    let (numbers, rest) = rest.split_at(rest.find(['[', ' ']).unwrap_or(rest.len()));
    let (function, name) = rest
        .strip_prefix('[')
        .and_then(|rest| rest.split_once(']'))
        .map_or((None, rest), |parts| (Some(parts.0), parts.1));
    let line = Some((unescape(file), numbers.split(':').nth(1)?.parse().ok()?));
    Some((Source { function: function.map(unescape), line }, unescape(name.trim())))
}

fn unescape(text: &str) -> String {
    let entities = [("&lt;", "<"), ("&gt;", ">"), ("&quot;", "\""), ("&apos;", "'"), ("&amp;", "&")];
    entities.iter().fold(text.into(), |text, (entity, character)| text.replace(entity, character))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_leaf_is_an_operation_at_the_users_innermost_line() {
        let tree = "\n- /a b/m.py:5:2[f]\n-- /x/site-packages/n.py:9:1[g] norm/sqrt\n-- /a b/m.py:3[&lt;lambda&gt;]\n- /a b/m.py:6:2[f] add\n";
        let operations = parse("\n/a b/m.py:30:1[&lt;module&gt;]\n", tree, "jit(f)");
        let found: Vec<_> =
            operations.iter().map(|it| (it.name.as_str(), it.stack.place().unwrap(), it.stack.0.len())).collect();
        let place = |line| format!("/a b/m.py:{line}");
        assert_eq!(found, [("jit(f)/norm/sqrt", place(5), 3), ("jit(f)", place(3), 3), ("jit(f)/add", place(6), 2)]);
    }
}
