//! An answer in words, before it is laid out. The terminal shows it as text, and the report's page as elements.

mod line;
mod table;

pub use line::Line;
pub use table::{Align, Layout, Table};

use gputap_format::text::printable;
use serde::Serialize;
use std::fmt;

/// The most lines under one heading of [`Document::list`].
const LISTED: usize = 10;
const INDENT: usize = 2;

/// Its text may come straight from a run: each way to show it does its own escaping.
#[derive(Clone, Default, Serialize)]
pub struct Document(Vec<Block>);

#[derive(Clone, Serialize)]
#[serde(rename_all = "snake_case")]
enum Block {
    Line(Line),
    Section {
        head: Line,
        body: Document,
    },
    Table(Table),
    /// A line in the terminal's colours. It must hold no text from a run.
    Coloured(String),
}

impl Document {
    pub fn line(&mut self, text: impl Into<Line>) {
        self.0.push(Block::Line(text.into()));
    }

    pub fn lines(&mut self, lines: impl IntoIterator<Item = impl Into<Line>>) {
        lines.into_iter().for_each(|line| self.line(line));
    }

    /// Returns the place for what stands under the heading.
    pub fn section(&mut self, head: impl Into<Line>) -> &mut Self {
        self.0.push(Block::Section { head: head.into(), body: Self::default() });
        let Some(Block::Section { body, .. }) = self.0.last_mut() else { unreachable!() };
        body
    }

    /// A heading with the first few of its lines under it, or nothing if there are none.
    pub fn list(&mut self, head: impl Into<Line>, lines: impl IntoIterator<Item = impl Into<Line>>) {
        let mut lines = lines.into_iter().peekable();
        if lines.peek().is_some() {
            let body = self.section(head);
            body.lines(lines.by_ref().take(LISTED));
            body.lines(
                Some(lines.count())
                    .filter(|&more| more > 0)
                    .map(|more| format!("and {more} more; --json lists them all")),
            );
        }
    }

    pub fn table(&mut self, table: Table) {
        self.0.push(Block::Table(table));
    }

    pub fn coloured(&mut self, lines: impl IntoIterator<Item = String>) {
        self.0.extend(lines.into_iter().map(Block::Coloured));
    }

    /// Says that every launch that it names so far is of this process.
    pub fn attribute_to(&mut self, process: u32) {
        for block in &mut self.0 {
            match block {
                Block::Line(line) => line.process = Some(process),
                Block::Section { head, body } => {
                    head.process = Some(process);
                    body.attribute_to(process);
                }
                Block::Table(_) | Block::Coloured(_) => {}
            }
        }
    }

    /// Takes out the first line or heading. What stood under it comes first then.
    pub fn take_headline(&mut self) -> Line {
        match self.0.first_mut() {
            Some(Block::Line(text)) => {
                let headline = std::mem::take(text);
                self.0.remove(0);
                headline
            }
            Some(Block::Section { head, body }) => {
                let (headline, body) = (std::mem::take(head).without_colon(), std::mem::take(body));
                self.0.splice(..1, body.0);
                headline
            }
            _ => Line::default(),
        }
    }

    /// Lets `change` rewrite each line, heading and cell.
    pub fn rewrite(&mut self, change: &impl Fn(&mut String)) {
        for block in &mut self.0 {
            match block {
                Block::Line(line) => line.rewrite(change),
                Block::Section { head, body } => {
                    head.rewrite(change);
                    body.rewrite(change);
                }
                Block::Table(table) => table.rows.iter_mut().flatten().for_each(change),
                Block::Coloured(_) => {}
            }
        }
    }

    fn write(&self, out: &mut fmt::Formatter, indent: usize) -> fmt::Result {
        let margin = " ".repeat(indent);
        self.0.iter().try_for_each(|block| match block {
            Block::Line(line) => writeln!(out, "{margin}{}", printable(&line.to_string())),
            Block::Section { head, body } => {
                writeln!(out, "{margin}{}", printable(&head.to_string()))?;
                body.write(out, indent + INDENT)
            }
            Block::Table(table) => table.lines().try_for_each(|line| writeln!(out, "{margin}{line}")),
            Block::Coloured(text) => writeln!(out, "{margin}{text}"),
        })
    }
}

/// The terminal's text.
impl fmt::Display for Document {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.write(out, 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn example() -> Document {
        let mut document = Document::default();
        let body = document.section("It is in k\x1b[2J:");
        body.line("two\nlines");
        let mut table = Table::new([("name", Align::Left), ("count", Align::Right), ("note", Align::Left)]);
        table.rows = vec![vec!["é".into(), "7".into(), "".into()], vec!["a long remark".into()]];
        body.table(table);
        document.list("Nothing:", [""; 0]);
        document.list("Many:", (1..=12).map(|number| number.to_string()));
        document
    }

    #[test]
    fn the_terminal_gets_indented_columns_and_no_control_character() {
        let many: String = (1..=10).map(|number| format!("  {number}\n")).collect();
        let first = "It is in k\\u{1b}[2J:\n  two\\nlines\n  name  count  note\n  é         7\n  a long remark\n";
        assert_eq!(example().to_string(), format!("{first}Many:\n{many}  and 2 more; --json lists them all\n"));
    }

    #[test]
    fn the_page_gets_the_headline_apart_and_the_text_as_it_is() {
        let mut document = example();
        assert_eq!(document.take_headline().to_string(), "It is in k\x1b[2J");
        document.rewrite(&|text| *text = text.replace('7', "*"));
        let blocks = json!(document);
        assert_eq!(blocks[0], json!({"line": {"text": "two\nlines"}}));
        assert_eq!([&blocks[1]["table"]["rows"][0][1], &blocks[2]["section"]["body"][6]["line"]["text"]], ["*", "*"]);
    }
}
