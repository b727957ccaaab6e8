//! What commands print.

use serde::Serialize;
use std::io::{self, BufWriter, Write};

/// Buffered standard output. A closed pipe comes back as an error, which ends the command quietly.
pub fn stdout() -> impl Write {
    BufWriter::new(io::stdout().lock())
}

pub fn json_line(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    writeln!(out)
}

/// One of gputap's own messages, on standard error.
pub fn say(message: &str) {
    let _ = io::stderr().write_all(format!("[gputap] {message}\n").as_bytes());
}
