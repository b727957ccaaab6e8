//! `gputap show`: what is in a dump.

mod slice;
mod spots;
mod summary;

use super::selection::{Chosen, Selection, Subject};
use crate::data::picture::Style;
use crate::data::{Dump, terminal};
use crate::output::{answer, say, stdout};
use anyhow::{Result, ensure};
use gputap_format::text::printable;
use slice::Slice;
use std::io::Write;
use std::process::ExitCode;
use summary::Summary;

/// Show a dump: shape, statistics, histogram, values and picture
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// The values to list: elements START:END, rows and columns Y0:Y1,X0:X1, or a tensor's index such as 2,17,0:8
    /// [default: the first few]
    #[arg(long, visible_alias = "index", allow_hyphen_values = true, value_parser = Slice::parse)]
    slice: Option<Slice>,
    /// The most bars of the histogram
    #[arg(long, default_value_t = 10, value_name = "N", value_parser = clap::value_parser!(u8).range(1..))]
    bins: u8,
    /// The most NaNs and infinities to list
    #[arg(long, default_value_t = 10, value_name = "N")]
    bad: u16,
    /// One JSON object a line
    #[arg(long)]
    json: bool,
    /// Draw 2D data even if the output is no terminal
    #[arg(long, help_heading = "Pictures")]
    picture: bool,
    #[command(flatten, next_help_heading = "Pictures")]
    style: Style,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut out = stdout();
    let mut status = ExitCode::SUCCESS;
    match args.selection.subject()? {
        Subject::File(dump) => show(&mut out, &dump, &dump.name, None, &args)?,
        Subject::Run(run) => {
            let shown = run.path.display();
            ensure!(
                args.selection.is_narrowed(),
                "{shown} is a run: pick a dump with --launch and --arg, --tensor or --transfer; `gputap dumps` lists them"
            );
            for (at, chosen) in args.selection.choose(&run, false)?.enumerate() {
                let process =
                    if run.processes.len() > 1 { format!(" of {}", chosen.process.title()) } else { String::new() };
                match args.selection.open(&chosen) {
                    Ok(dump) => {
                        write!(out, "{}", if at > 0 && !args.json { "\n" } else { "" })?;
                        show(&mut out, &dump, &(chosen.title() + &process), Some(&chosen), &args)?;
                    }
                    Err(error) => {
                        say(&printable(&format!("{error:#}")));
                        status = ExitCode::from(super::FAILED);
                    }
                }
                out.flush()?;
            }
        }
    }
    out.flush()?;
    Ok(status)
}

fn show(out: &mut impl Write, dump: &Dump, title: &str, chosen: Option<&Chosen>, args: &Args) -> Result<()> {
    let picture = (args.picture || terminal::has_color()).then_some(&args.style);
    let summary = Summary::of(dump, chosen, args.slice.as_ref(), args.bins, args.bad)?;
    answer(out, &summary, args.json, |summary| summary.tell(title, picture))
}
