//! The command line: one module a command, each with its `Args` and a `run`.

use clap::Parser;
use gputap_format::text::printable;
use std::io::ErrorKind;
use std::process::ExitCode;

/// The exit status of a command that could not do its job.
const FAILED: u8 = 2;

mod completions;
pub(crate) mod diff;
mod dumps;
mod error;
mod export;
mod findings;
mod info;
mod lib;
mod log;
mod man;
mod memory;
mod nan;
mod pack;
mod replay;
mod report;
mod run;
mod selection;
mod set;
mod show;
mod stats;
mod timeline;
mod values;

/// Traces OpenCL and CUDA programs, dumps their buffers and explains what went wrong.
#[derive(Parser)]
#[command(name = "gputap", version)]
enum Command {
    Run(run::Args),
    Set(set::Args),
    Lib(lib::Args),
    Info(info::Args),
    Error(error::Args),
    Log(log::Args),
    Stats(stats::Args),
    Timeline(timeline::Args),
    Report(report::Args),
    Findings(findings::Args),
    Memory(memory::Args),
    Dumps(dumps::Args),
    Show(show::Args),
    Export(export::Args),
    Values(values::Args),
    Nan(nan::Args),
    Diff(diff::Args),
    Replay(replay::Args),
    Pack(pack::Args),
    Completions(completions::Args),
    Man(man::Args),
}

impl Command {
    fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Command::Run(args) => run::run(args),
            Command::Set(args) => set::run(args),
            Command::Lib(args) => lib::run(args),
            Command::Info(args) => info::run(args),
            Command::Error(args) => error::run(args),
            Command::Log(args) => log::run(args),
            Command::Stats(args) => stats::run(args),
            Command::Timeline(args) => timeline::run(args),
            Command::Report(args) => report::run(args),
            Command::Findings(args) => findings::run(args),
            Command::Memory(args) => memory::run(args),
            Command::Dumps(args) => dumps::run(args),
            Command::Show(args) => show::run(args),
            Command::Export(args) => export::run(args),
            Command::Values(args) => values::run(args),
            Command::Nan(args) => nan::run(args),
            Command::Diff(args) => diff::run(args),
            Command::Replay(args) => replay::run(args),
            Command::Pack(args) => pack::run(args),
            Command::Completions(args) => completions::run(args),
            Command::Man(args) => man::run(args),
        }
    }
}

pub fn main() -> ExitCode {
    Command::parse().run().unwrap_or_else(|error| {
        let closed_pipe = |cause: &std::io::Error| cause.kind() == ErrorKind::BrokenPipe;
        if error.chain().filter_map(|cause| cause.downcast_ref()).any(closed_pipe) {
            return ExitCode::SUCCESS;
        }
        crate::output::say(&printable(&format!("{error:#}")));
        ExitCode::from(FAILED)
    })
}
