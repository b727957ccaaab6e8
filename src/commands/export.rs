//! `gputap export`: a dump, or all of a run's, for other tools.

use super::selection::{Chosen, Selection, Subject};
use crate::data::export::Format;
use crate::data::picture::Style;
use crate::data::{Dump, Progress};
use crate::output::{say, write_file};
use crate::run::Run;
use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use gputap_format::text::{counted, file_name, printable};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Write a dump as .npy, .png or .csv, or a run's dumps into a folder
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// A file, whose extension gives the format; for a run, also a folder
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// The format, where no extension gives it [default for a folder: npy]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    #[command(flatten, next_help_heading = "Pictures")]
    style: Style,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let extension = args.output.extension().and_then(|it| Format::from_str(it.to_str()?, true).ok());
    let shown = args.output.display();
    let dump = match args.selection.subject()? {
        Subject::File(dump) => dump,
        Subject::Run(run) if extension.is_none() || args.output.is_dir() => return export_run(&args, &run),
        Subject::Run(run) => {
            let chosen = args.selection.choose(&run, false)?;
            let advice = "pick one with --launch, --arg or --tensor, and --process, or name a folder";
            match (chosen.clone().next(), chosen.count()) {
                (Some(only), 1) => args.selection.open(&only)?,
                (_, count) => anyhow::bail!("{shown} cannot hold {count} dumps: {advice}"),
            }
        }
    };
    let dump = dump.in_index_order();
    let format = args.format.or(extension).with_context(|| format!("{shown} must end in .npy, .png or .csv"))?;
    let is_source = args
        .output
        .canonicalize()
        .is_ok_and(|it| Path::new(&dump.name).canonicalize().is_ok_and(|source| it == source));
    ensure!(!is_source, "{shown} is the dump itself");
    if dump.is_guess() {
        say(&format!("the type {} is a guess; --type names another", dump.element));
    }
    let _progress = Progress::start("exporting", dump.bytes().saturating_mul(passes(format)));
    export(&dump, format, &args.style, &args.output)?;
    Ok(ExitCode::SUCCESS)
}

/// A picture needs the range of the values first.
fn passes(format: Format) -> u64 {
    if format == Format::Png { 2 } else { 1 }
}

fn export(dump: &Dump, format: Format, style: &Style, path: &Path) -> Result<()> {
    write_file(path, |out| format.write(dump, style, out))
}

fn export_run(args: &Args, run: &Run) -> Result<ExitCode> {
    let (chosen, format) = (args.selection.choose(run, true)?, args.format.unwrap_or(Format::Npy));
    let bytes = chosen.clone().fold(0, |sum, chosen| chosen.buffer.bytes.saturating_add(sum));
    let progress = Progress::start("exporting", bytes.saturating_mul(passes(format)));
    let (mut written, mut guessed, mut damaged, mut left_out) = (0, 0, false, BTreeMap::<String, u64>::new());
    for chosen in chosen {
        let dump = match &chosen.buffer.skipped {
            Some(why) => Err(format!("skipped when recording: {why}")),
            None if chosen.buffer.parts.is_empty() => Err("only hashed".into()),
            None => args.selection.open(&chosen).map_err(|error| format!("{error:#}")).inspect_err(|_| damaged = true),
        };
        match dump.map(Dump::in_index_order) {
            Err(reason) => *left_out.entry(reason).or_default() += 1,
            Ok(dump) if format == Format::Png && dump.shape.height < 2 => {
                *left_out.entry("not 2D".into()).or_default() += 1
            }
            Ok(dump) => {
                let folder = match run.processes.len() {
                    1 => args.output.clone(),
                    _ => args.output.join(format!("process-{}", chosen.process.number)),
                };
                std::fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
                export(&dump, format, &args.style, &folder.join(name(&chosen, format)))?;
                (written, guessed) = (written + 1, guessed + u64::from(dump.is_guess()));
            }
        }
    }
    drop(progress);
    left_out
        .iter()
        .for_each(|(reason, count)| say(&printable(&format!("left out {}: {reason}", counted(*count, "buffer")))));
    ensure!(written > 0, "nothing to export");
    let guesses = if guessed > 0 { format!(", {guessed} with a guessed type") } else { String::new() };
    say(&printable(&format!("wrote {} to {}{guesses}", counted(written, "file"), args.output.display())));
    Ok(if damaged { ExitCode::from(super::FAILED) } else { ExitCode::SUCCESS })
}

fn name(Chosen { kernel, buffer, .. }: &Chosen, format: Format) -> String {
    let (launch, arg, when) = (buffer.launch, buffer.arg_text(), buffer.when.name());
    format!("{launch:06}-{}-arg{arg}-{when}.{}", file_name(kernel), format.extension())
}
