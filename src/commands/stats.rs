//! `gputap stats`: time for each function, kernel and copy.

use crate::document::{self, Align, Document};
use crate::output::{json_line, say, stdout};
use crate::run::{RunArgs, Scope};
use crate::timing::{Grouping, Loops, Row, RowKind, Table, duration_text};
use gputap_format::text::{counted, size};
use std::io::Write;
use std::process::ExitCode;

/// Sum up the time of each function, kernel and copy
///
/// Kernels and copies have times in a run that was recorded with --time. --launches, --kernels, --steps and
/// --modules keep only such launches, and the calls that made them.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    scope: Scope,
    /// Sum the device time of the launches by this. With any but kernel, the other tables are left out
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    by: Grouping,
    #[command(flatten)]
    loops: Loops,
    /// One JSON object a line
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let run = args.run.open()?;
    let table = Table::of(&run, &args.loops, &args.scope, args.by)?;
    run.say_gaps();
    if table.dropped_calls > 0 {
        say(&format!(
            "the journal reached its size limit: its oldest {} are not here",
            counted(table.dropped_calls, "call")
        ));
    }
    let mut rows = table.into_rows();
    args.scope.say_what_is_missed(&run, !rows.iter().any(|row| row.kind == args.by.kind()));
    if args.by != Grouping::Kernel {
        rows.retain(|row| row.kind == args.by.kind());
        if !rows.is_empty() && rows.iter().flat_map(|row| row.label.values()).all(|label| label.is_null()) {
            let remedy = if args.by == Grouping::Step { run.why_no_steps() } else { run.why_no_modules() };
            say(&format!("no launch is labelled with its {}; {remedy}", args.by.noun()));
        }
    }
    let mut out = stdout();
    if args.json {
        rows.iter().try_for_each(|row| json_line(&mut out, row))?;
    } else if rows.is_empty() {
        writeln!(out, "No calls to sum up.")?;
    } else {
        let sections: Vec<_> = rows.chunk_by(|a, b| a.kind == b.kind).map(|rows| section(rows).to_string()).collect();
        write!(out, "{}", sections.join("\n"))?;
    }
    out.flush()?;
    let untimed: u64 = rows.iter().filter(|row| row.kind == RowKind::Call).map(|row| row.count - row.timed).sum();
    if untimed > 0 && !args.json {
        say(&format!("the times leave out {} that only repeated a query or never returned", counted(untimed, "call")));
    }
    let on_device = || rows.iter().filter(|row| row.kind.is_on_device());
    let (count, timed) = on_device().fold((0, 0), |(count, timed), row| (count + row.count, timed + row.timed));
    if timed == 0 && count > 0 {
        say("the run has no device times; record them with `gputap run --time`");
    } else if timed < count {
        say(&format!(
            "{} of {count} kernels and copies have no device time; the times cover the others",
            count - timed
        ));
    }
    Ok(ExitCode::SUCCESS)
}

/// Rows of one kind as a table.
fn section(rows: &[Row]) -> Document {
    let mut document = Document::default();
    let title = match rows[0].kind {
        RowKind::Call => "function (host time)",
        RowKind::Kernel => "kernel (device time)",
        RowKind::Module => "module (device time)",
        RowKind::Step => "step (device time)",
        RowKind::Operator => "operator (device time)",
        RowKind::Phase => "phase (device time)",
        RowKind::Copy => "copy (device time)",
        RowKind::Loop => "loop (host time)",
        RowKind::Memory => {
            let line = |row: &Row| format!("peak device memory: {} in {}", size(row.bytes.unwrap_or(0)), row.name);
            document.lines(rows.iter().map(line));
            return document;
        }
    };
    type Column<'a> = (&'a str, fn(&Row) -> Option<String>);
    let columns: [Column; 10] = [
        (title, |row| Some(row.name.clone())),
        ("count", |row| Some(row.count.to_string())),
        ("total", |row| row.total_ns.map(|ns| duration_text(ns as f64))),
        ("mean", |row| row.mean_ns.map(duration_text)),
        ("median", |row| row.median_ns.map(duration_text)),
        ("min", |row| row.min_ns.map(|ns| duration_text(ns as f64))),
        ("max", |row| row.max_ns.map(|ns| duration_text(ns as f64))),
        ("bytes", |row| row.bytes.map(size)),
        ("GB/s", |row| row.gb_per_s.map(|rate| format!("{rate:.2}"))),
        ("first error", |row| row.first_error.as_deref().map(String::from)),
    ];
    let used: Vec<_> = columns.iter().filter(|(_, cell)| rows.iter().any(|row| cell(row).is_some())).collect();
    let align = |heading| if [title, "first error"].contains(&heading) { Align::Left } else { Align::Right };
    let mut table = document::Table::new(used.iter().map(|(heading, _)| (*heading, align(*heading))));
    rows.iter().for_each(|row| table.row(used.iter().map(|(_, cell)| cell(row).unwrap_or_default())));
    document.table(table);
    document
}
