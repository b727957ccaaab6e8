//! The user's rules for findings that are expected: `KIND:GLOB`.

use super::values::unquote;
use super::{nearest, split_list};
use crate::index::{Finding, FindingKind, Labels};
use wildmatch::WildMatch;

#[derive(Clone, Debug)]
pub struct IgnoreRule {
    /// As the user wrote it.
    pub text: String,
    /// `None` stands for every kind.
    kind: Option<FindingKind>,
    glob: WildMatch,
}

impl IgnoreRule {
    /// Reads a list of rules, as `GPUTAP_IGNORE` holds them.
    pub fn parse_list(list: &str) -> Result<Vec<Self>, String> {
        split_list(list).into_iter().map(Self::parse).collect()
    }

    fn parse(text: &str) -> Result<Self, String> {
        let (kind, glob) = text.split_once(':').unwrap_or((text, ""));
        let (kind, glob) = (unquote(kind), unquote(glob));
        if glob.is_empty() {
            let example = if parse_kind(kind).is_ok() { format!("{kind}:*") } else { format!("any:{kind}") };
            return Err(format!("{text:?} is not a rule of the form KIND:GLOB; the nearest is {example}"));
        }
        if glob.starts_with('!') {
            return Err(format!("{text:?} has a \"!\", but a rule can only name what is to be ignored"));
        }
        let starts_a_rule = |word: &str| word.split_once(':').is_some_and(|(kind, _)| parse_kind(kind).is_ok());
        if glob.split_whitespace().skip(1).any(starts_a_rule) {
            return Err(format!("{text:?} looks like several rules; put a comma between them"));
        }
        Ok(Self { text: text.into(), kind: parse_kind(kind)?, glob: WildMatch::new(glob) })
    }

    pub fn matches(&self, finding: &Finding) -> bool {
        self.covers(finding.kind) && ignorable_names(finding).iter().any(|name| self.glob.matches(name))
    }

    /// Whether it matches every finding of a kind in a launch of this kernel with these labels.
    pub fn matches_launch(&self, kind: FindingKind, kernel: &str, labels: Labels) -> bool {
        self.matches(&Finding { kind, kernel: Some(kernel.into()), labels, ..Finding::default() })
    }

    /// Whether it matches every finding of a kind.
    pub fn matches_all(&self, kind: FindingKind) -> bool {
        self.covers(kind) && self.glob.matches("")
    }

    fn covers(&self, kind: FindingKind) -> bool {
        self.kind.is_none_or(|own| own == kind)
    }

    /// Marks a finding as expected if a rule matches it, and says whether it is expected now.
    pub fn apply(rules: &[Self], finding: &mut Finding) -> bool {
        if !finding.expected
            && let Some(rule) = rules.iter().find(|rule| rule.matches(finding))
        {
            finding.mark_expected(&format!("it matches --ignore {}", crate::text::shell_word(&rule.text)));
        }
        finding.expected
    }
}

fn parse_kind(word: &str) -> Result<Option<FindingKind>, String> {
    if ["*", "any", "all"].iter().any(|every| every.eq_ignore_ascii_case(word)) {
        return Ok(None);
    }
    let names = FindingKind::ALL.map(FindingKind::name);
    match FindingKind::typed(word) {
        Some(kind) => Ok(Some(kind)),
        None => {
            let nearest = nearest(word, names.into_iter());
            Err(format!("{word:?} is not one of {}, any; the nearest is {nearest}", names.join(", ")))
        }
    }
}

/// All that a rule's glob is tried on. The empty name lets `*` match a finding that has no other.
pub fn ignorable_names(finding: &Finding) -> Vec<&str> {
    let mut names = vec![""];
    names.extend(finding.function.as_deref());
    names.extend(finding.result.as_deref());
    if let Some(kernel) = &finding.kernel {
        names.push(kernel);
        names.extend(kernel.split_once('<').map(|(plain, _)| plain));
    }
    let labelled = &finding.labels.place;
    names.extend(labelled.module_names().into_iter().chain(labelled.operator.as_deref()));
    if let Some(source) = &labelled.source {
        let file = source.rsplit_once(':').map_or(source.as_str(), |(file, _)| file);
        names.extend([file, source].into_iter().flat_map(path_endings));
    }
    // A site is `file:line in function`, `function in library` or `library+offset`, or two of these.
    for place in finding.site.iter().flat_map(|site| site.split(", through ")) {
        let (first, second) = place.split_once(" in ").unwrap_or((place, ""));
        match first.rsplit_once(':').filter(|(_, line)| line.parse::<u32>().is_ok()) {
            Some((file, _)) => names.extend([file, first].into_iter().flat_map(path_endings)),
            None => names.push(first.split("+0x").next().unwrap_or(first)),
        }
        names.push(second);
    }
    names
}

/// `/a/b.c`, `a/b.c` and `b.c`.
fn path_endings(path: &str) -> impl Iterator<Item = &str> {
    std::iter::once(path).chain(path.match_indices('/').map(move |(at, _)| &path[at + 1..]))
}
