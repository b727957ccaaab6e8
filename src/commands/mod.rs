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
mod examples;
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
    #[command(after_help = examples(&[
        "gputap run -- ./program",
        "gputap run --check nan -- python train.py",
        "gputap run --dump 'blur*' --launches 10-20 -o good -- ./program",
    ]))]
    Run(run::Args),
    #[command(after_help = examples(&[
        "gputap set --check nan --dump '*' --keep-last 20",
        "gputap set --check off --dump off",
    ]))]
    Set(set::Args),
    #[command(after_help = examples(&[
        "LD_PRELOAD=$(gputap lib) ./program",
        r#"cc program.c -I"$(gputap lib --include)" "$(gputap lib --api)" -lOpenCL"#,
    ]))]
    Lib(lib::Args),
    #[command(after_help = examples(&["gputap info", "gputap info --device gpu --json"]))]
    Info(info::Args),
    #[command(after_help = examples(&["gputap error -54", "gputap error cudaErrorMemoryAllocation"]))]
    Error(error::Args),
    #[command(after_help = examples(&["gputap log --errors", "gputap log --tail 20 --times"]))]
    Log(log::Args),
    #[command(after_help = examples(&["gputap stats", "gputap stats --by module --steps 10-"]))]
    Stats(stats::Args),
    #[command(after_help = examples(&["gputap timeline -o trace.json"]))]
    Timeline(timeline::Args),
    #[command(after_help = examples(&[
        "gputap report -o report.html",
        "gputap report bad --against good -o difference.html",
    ]))]
    Report(report::Args),
    #[command(after_help = examples(&["gputap findings", "gputap findings --ignore 'leak:vendor/*.c' --json"]))]
    Findings(findings::Args),
    #[command(after_help = examples(&["gputap memory", "gputap memory --at peak"]))]
    Memory(memory::Args),
    #[command(after_help = examples(&["gputap dumps --kernels 'blur*' --launches 10-20"]))]
    Dumps(dumps::Args),
    #[command(after_help = examples(&[
        "gputap show --launch 8 --arg speed",
        "gputap show --tensor embed.weight.grad --step 12 --slice 2,0:8",
    ]))]
    Show(show::Args),
    #[command(after_help = examples(&["gputap export --launch 8 --arg speed -o speed.npy"]))]
    Export(export::Args),
    #[command(after_help = examples(&["gputap values --by step", "gputap values --tensor '*.grad' -o gradients.csv"]))]
    Values(values::Args),
    #[command(after_help = examples(&["gputap nan", "gputap nan --inf --steps 100-"]))]
    Nan(nan::Args),
    #[command(after_help = examples(&[
        "gputap diff good bad",
        "gputap diff a.dump b.dump --type f32 --rtol 1e-5",
        "gputap diff job --between-ranks",
    ]))]
    Diff(diff::Args),
    #[command(after_help = examples(&["gputap replay --launch 8", "gputap replay --launch 8 --source edited.cl"]))]
    Replay(replay::Args),
    #[command(after_help = examples(&["gputap pack gputap-runs/0001-program"]))]
    Pack(pack::Args),
    #[command(after_help = examples(&["gputap examples", "gputap examples -o ~/gputap-examples"]))]
    Examples(examples::Args),
    #[command(after_help = examples(&["source <(gputap completions bash)"]))]
    Completions(completions::Args),
    #[command(after_help = examples(&["gputap man -o ~/.local/share/man/man1"]))]
    Man(man::Args),
}

/// The end of a command's help. The help wraps long lines, so keep each within 78 columns.
fn examples(lines: &[&str]) -> String {
    format!("Examples:\n  {}", lines.join("\n  "))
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
            Command::Examples(args) => examples::run(args),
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
