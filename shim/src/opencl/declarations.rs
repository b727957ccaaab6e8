//! The types and names of a kernel's parameters, as its source writes them. Unlike a signature, that takes no second build.

use super::kernel::Kernel;
use super::lineage::Lineage;
use crate::system::{Lock, PerProcess};
use gputap_format::journal::Name;
use std::collections::HashMap;
use std::sync::Arc;

/// Each parameter's type and name. Empty where the source does not tell.
pub type Declarations = Arc<[(String, String)]>;

/// Programs come and go, so the table begins anew at this size.
const MOST_KERNELS: usize = 1 << 14;
const QUALIFIERS: [&str; 10] = [
    "global",
    "local",
    "constant",
    "private",
    "const",
    "restrict",
    "volatile",
    "read_only",
    "write_only",
    "read_write",
];

static KNOWN: PerProcess<Lock<HashMap<(Name, u32), Declarations>>> = PerProcess::new();

/// The kernel must be live.
pub fn of(kernel: &Kernel) -> Declarations {
    let key = (kernel.program_name, kernel.names.id);
    if let Some(known) = KNOWN.lock().get(&key) {
        return known.clone();
    }
    let source = Lineage::of(kernel.program).text(kernel.program);
    let found: Declarations = find(&source, &kernel.names.symbol, kernel.values.len()).unwrap_or_default().into();
    let mut known = KNOWN.lock();
    if known.len() == MOST_KERNELS {
        known.clear();
    }
    known.insert(key, found.clone());
    found
}

/// `None` unless all the kernel's definitions that have `count` parameters agree.
fn find(source: &str, symbol: &str, count: usize) -> Option<Vec<(String, String)>> {
    let list_at = |(at, _): (usize, _)| {
        let list = source[at + symbol.len()..].trim_start().strip_prefix('(')?.split(')').next()?;
        let is_plain = source[..at].trim_end().ends_with("void") && !list.contains(['#', '(', '/']);
        is_plain.then(|| list.split(',').map(declaration).collect::<Option<Vec<_>>>())?
    };
    let mut lists = source.match_indices(symbol).filter_map(list_at).filter(|list| list.len() == count);
    let first = lists.next()?;
    lists.all(|other| other == first).then_some(first)
}

fn declaration(text: &str) -> Option<(String, String)> {
    let words = text.split(|it: char| it.is_whitespace() || it == '*').filter(|word| !word.is_empty());
    let mut words: Vec<_> = words.filter(|word| !QUALIFIERS.contains(&word.trim_start_matches('_'))).collect();
    let name = words.pop().filter(|_| !words.is_empty())?;
    Some((words.join(" ") + &"*".repeat(text.matches('*').count()), name.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_definition_that_leaves_no_doubt_counts() {
        let source = "kernel void blur2(int a, int b) {}\n__kernel void blur (__global const float *in, unsigned int n) { blur(1, 2); }";
        assert_eq!(
            find(source, "blur", 2).unwrap(),
            [("float*".into(), "in".into()), ("unsigned int".into(), "n".into())]
        );
        assert_eq!(find(source, "blur", 3), None);
        assert_eq!(find("kernel void f(int a) {} kernel void f(float a) {}", "f", 1), None);
    }
}
