//! `gputap log`: the recorded calls.

use crate::output::{json_line, stdout};
use crate::run::{Item, RunArgs};
use gputap_format::{line, text::printable};
use std::io::Write;
use std::process::ExitCode;

/// Print the recorded calls
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    run: RunArgs,
    /// One JSON object a line
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let run = args.run.open()?;
    let mut out = stdout();
    for process in &run.processes {
        for item in process.journal()? {
            let Item::Call(call) = item else { continue };
            let (function, fields) = (call.function, call.args(process));
            if args.json {
                let row = serde_json::json!({
                    "process": process.number, "thread": call.thread, "api": function.api, "function": function.name,
                    "args": fields, "result": call.outcome.name(function.api.into()),
                });
                json_line(&mut out, &row)?;
            } else {
                let mut text = String::new();
                line::write_call(
                    &mut text,
                    function.api.into(),
                    &printable(&function.name),
                    Some(&fields),
                    call.outcome,
                );
                out.write_all(text.as_bytes())?;
            }
        }
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}
