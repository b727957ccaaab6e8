//! The small value languages of settings: keywords, lists, sizes and ranges.

use std::ops::RangeInclusive;

/// The candidate that is spelled most like `given`.
pub fn nearest<'a>(given: &str, candidates: impl Iterator<Item = &'a str>) -> &'a str {
    let given: String = given.to_lowercase().chars().take(64).collect();
    // The first is good at long names with a common part, and the second at short ones with two letters swapped.
    let likeness = |candidate: &str| {
        let candidate: String = candidate.to_lowercase().chars().take(256).collect();
        strsim::jaro(&given, &candidate) + strsim::normalized_damerau_levenshtein(&given, &candidate)
    };
    candidates.min_by(|a, b| likeness(b).total_cmp(&likeness(a))).unwrap_or_default()
}

pub(super) fn keyword<T: Copy>(word: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let found = choices.iter().find(|choice| choice.0.eq_ignore_ascii_case(word));
    found.map(|choice| choice.1).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|choice| choice.0).collect();
        format!("{word:?} is not one of {}; the nearest is {}", names.join(", "), nearest(word, names.iter().copied()))
    })
}

pub(super) fn switch(word: &str) -> Result<bool, String> {
    let pairs = [("on", "off"), ("1", "0"), ("true", "false"), ("yes", "no")];
    keyword(word, pairs.map(|(on, off)| [(on, true), (off, false)]).as_flattened())
}

/// Drops the spaces round a value, and the quotes that a job file or a container's settings pass on as they are.
pub(super) fn unquote(text: &str) -> &str {
    text.trim_matches(|character: char| {
        character.is_whitespace() || "'\"\u{2018}\u{2019}\u{201c}\u{201d}".contains(character)
    })
}

/// Splits a list of keywords, where a space separates too.
pub fn split_words(list: &str) -> Vec<&str> {
    split_list(list).into_iter().flat_map(str::split_whitespace).map(unquote).collect()
}

/// Splits at commas, semicolons and newlines, but not inside the `< >` or `( )` of a C++ name. Items lose their spaces
/// and quotes, and empty ones are dropped.
pub fn split_list(list: &str) -> Vec<&str> {
    let mut depth = 0usize;
    let at_separator = |character| {
        match character {
            '<' | '(' => depth += 1,
            '>' | ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        matches!(character, ',' | ';' | '\n') && depth == 0
    };
    list.split(at_separator).map(unquote).filter(|item| !item.is_empty()).collect()
}

pub fn size(text: &str) -> Result<u64, String> {
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let unit = unit.trim().to_ascii_lowercase();
    let scale = match "kmgt".chars().zip(1..).find_map(|(letter, power)| Some((unit.strip_prefix(letter)?, power))) {
        Some(("" | "ib" | "i", power)) => Some(1024u64.pow(power)),
        Some(("b", power)) => Some(1000u64.pow(power)),
        None if unit.is_empty() || unit == "b" => Some(1),
        _ => None,
    };
    let bytes = scale.zip(number.parse::<f64>().ok()).map(|(scale, number)| (number * scale as f64).round());
    match bytes {
        Some(bytes) if bytes < u64::MAX as f64 => Ok(bytes as u64),
        _ => Err(format!("{text:?} is not a size such as 500M, 20GiB or 2GB")),
    }
}

/// A set of numbers, written `7,10-20,100-`. `0-:50` has every 50th.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ranges(Vec<Range>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Range {
    numbers: RangeInclusive<u64>,
    stride: u64,
}

impl Ranges {
    pub fn all() -> Self {
        Self(vec![Range { numbers: 0..=u64::MAX, stride: 1 }])
    }

    pub fn none() -> Self {
        Self(Vec::new())
    }

    /// No number that it holds is greater.
    pub fn last(&self) -> u64 {
        self.0.iter().map(|range| *range.numbers.end()).max().unwrap_or(0)
    }

    pub fn parse(list: &str) -> Result<Self, String> {
        let ranges: Vec<_> = split_list(list).into_iter().map(Range::parse).collect::<Result<_, _>>()?;
        if ranges.is_empty() {
            return Err(format!("{list:?} holds no number or range"));
        }
        Ok(Self(ranges))
    }

    pub fn is_all(&self) -> bool {
        self.0.iter().any(|range| range.numbers == (0..=u64::MAX) && range.stride == 1)
    }

    pub(super) fn is_only_zero(&self) -> bool {
        self.0.iter().all(|range| *range.numbers.end() == 0)
    }

    /// Whether it holds any of `1..=last`.
    pub fn reaches(&self, last: u64) -> bool {
        self.0.iter().any(|Range { numbers, stride }| {
            let first = if *numbers.start() == 0 { *stride } else { *numbers.start() };
            first <= last.min(*numbers.end())
        })
    }

    pub fn contains(&self, number: u64) -> bool {
        let holds = |Range { numbers, stride }: &Range| {
            numbers.contains(&number) && (*stride == 1 || (number - numbers.start()).is_multiple_of(*stride))
        };
        self.0.iter().any(holds)
    }
}

impl Range {
    fn parse(item: &str) -> Result<Self, String> {
        let bad = || format!("{item:?} is not a number or a range such as 7, 10-20, 100- or 0-:50");
        let number = |text: &str| text.trim().parse::<u64>().map_err(|_| bad());
        let (ends, stride) = item.split_once(':').unwrap_or((item, "1"));
        let (first, last) = match ends.split_once('-') {
            Some((first, last)) if last.trim().is_empty() => (number(first)?, u64::MAX),
            Some((first, last)) => (number(first)?, number(last)?),
            // Python's `10:20` must not pass for 10 alone.
            None if ends != item => return Err(bad()),
            None => (number(ends)?, number(ends)?),
        };
        if first > last {
            return Err(format!("{item:?} runs backwards; the nearest valid range is {last}-{first}"));
        }
        match number(stride)? {
            0 => Err(bad()),
            stride => Ok(Self { numbers: first..=last, stride }),
        }
    }
}
