//! A line of an answer, and whose launches it names.

use serde::Serialize;
use std::fmt;

#[derive(Clone, Default, Serialize)]
pub struct Line {
    pub(super) text: String,
    /// Each `launch 7` in `text` is of this process, and the page links it. In a comparison, the process is one of A.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) process: Option<u32>,
    /// It follows `text`, and may name the launches of another run.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(super) tail: String,
}

impl Line {
    /// A text in which every launch is of this process.
    pub fn about(process: u32, text: impl Into<String>) -> Self {
        Self { process: Some(process), ..Self::from(text) }
    }

    /// Adds a text whose launches are not that process's.
    pub fn then(mut self, text: &str) -> Self {
        self.tail.push_str(text);
        self
    }

    pub(super) fn without_colon(mut self) -> Self {
        let end = if self.tail.is_empty() { &mut self.text } else { &mut self.tail };
        end.truncate(end.trim_end_matches(':').len());
        self
    }

    pub(super) fn rewrite(&mut self, change: &impl Fn(&mut String)) {
        change(&mut self.text);
        change(&mut self.tail);
    }
}

impl<Text: Into<String>> From<Text> for Line {
    fn from(text: Text) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

impl fmt::Display for Line {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}{}", self.text, self.tail)
    }
}
