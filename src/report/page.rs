//! The HTML around the data.

use super::blobs::{Blobs, FRAME_BYTES};
use super::script;
use serde_json::Value;
use std::io::{self, Write};
use std::sync::LazyLock;

macro_rules! files {
    ($($name:literal),*) => { concat!($(include_str!(concat!("page/", $name))),*) };
}

macro_rules! scripts {
    ($($name:literal),*) => { script::join(&[$(files!($name)),*]) };
}

/// The policy lets the browser itself refuse any request.
const HEAD: &str = concat!(
    r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'">
<title>gputap</title>
<style>
"#,
    files!("style.css", "model.css"),
    r#"</style>
<body>
<noscript>This page needs JavaScript.</noscript>
<p class="cut" role="alert">This file is cut short, or is still loading. Parts of it are missing.</p>
"#
);

/// Hides the message above. That takes no script, since the cut may lie in one.
const END: &str = "<div id=\"end\" hidden></div>\n";

static SCRIPT: LazyLock<String> = LazyLock::new(|| {
    let parts = [
        scripts!("dom.js", "words.js", "data.js", "address.js", "scroll.js"),
        scripts!("rows.js", "sheets.js", "launches.js", "figures.js", "search.js", "list.js", "plots.js", "links.js"),
        scripts!("paint.js", "plane.js", "pane.js", "choices.js", "picture.js"),
        scripts!("verdict.js", "devices.js", "timeline.js", "calls.js", "launch.js", "dumps.js", "difference.js"),
        scripts!("model-tree.js", "heat.js", "model.js", "causes.js", "main.js"),
    ];
    format!("<script>\n\"use strict\";\n{}</script>\n", parts.concat())
});

/// The page's size, at most.
pub fn bytes(summary: &Value, blobs: &Blobs) -> u64 {
    (HEAD.len() + SCRIPT.len() + END.len() + json_text(summary).len()) as u64 + FRAME_BYTES + blobs.bytes()
}

/// JSON in which no text can end the element around it.
pub fn json_text(value: &Value) -> String {
    value.to_string().replace('<', "\\u003c")
}

/// The verdict shows before the browser has read the blobs.
pub fn write(out: &mut impl Write, summary: &Value, blobs: &Blobs) -> io::Result<()> {
    writeln!(out, r#"{HEAD}<script type="application/json" id="summary">{}</script>"#, json_text(summary))?;
    out.write_all(SCRIPT.as_bytes())?;
    blobs.write(out)?;
    out.write_all(END.as_bytes())
}
