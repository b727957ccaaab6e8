//! Figures for each buffer that a launch wrote, and what they do over a run.

mod figures;
mod groups;
mod series;

pub use figures::Figures;
pub use groups::{Grouping, Groups};
pub use series::{Series, Trend, Watch};

use super::arguments::{buffer_spot, is_meant};
use super::history::{self, Role, Step, Use};
use super::recording::Recording;
use super::{Place, Reason, Scope, Tally, Typing};
use crate::data::{Integrity, Progress, Statistics};
use crate::run::{Has, LaunchLabels, Process, Run};
use anyhow::Result;
use gputap_format::element::{ElementType, Number};
use gputap_format::index::{self, Buffer};
use gputap_format::settings::{ArgSelector, Globs};
use serde::Serialize;
use std::collections::HashSet;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    pub scope: Scope,
    /// Only this argument, by index or name; 2+16 is the pointer at byte 16 of argument 2
    #[arg(long, value_parser = ArgSelector::parse)]
    pub arg: Option<ArgSelector>,
    /// Only the tensors with these names, such as encoder.embed.weight.grad; ! excludes
    #[arg(long, visible_alias = "tensors", value_name = "GLOBS", value_parser = Globs::parse)]
    pub tensor: Option<Globs>,
    #[command(flatten)]
    pub typing: Typing,
}

/// One buffer, as a launch left it.
#[derive(Serialize)]
pub struct Row<'a> {
    pub process: u32,
    pub rank: Option<u32>,
    pub launch: u64,
    pub kernel: &'a str,
    #[serde(flatten)]
    pub labels: LaunchLabels,
    #[serde(flatten)]
    pub place: Place,
    #[serde(rename = "type")]
    pub element: ElementType,
    pub guessed: bool,
    /// Otherwise its end is an estimate, and the figures may take in a neighbour's.
    pub exact: bool,
    #[serde(flatten)]
    pub figures: Figures,
}

/// Hands the rows to `take` in order, and returns what has none.
pub fn read<'a>(run: &'a Run, options: &Options, mut take: impl FnMut(Row<'a>) -> Result<()>) -> Result<Tally> {
    let (integrity, mut tally) = (Integrity::of(run), Tally::default());
    let bytes = run.processes.iter().map(|process| process.launches.dumped_bytes()).fold(0, u64::saturating_add);
    let _progress = Progress::start("reading", bytes.saturating_mul(2));
    for process in &run.processes {
        let reader = Reader { recording: Recording::of(run, process), integrity: &integrity, options };
        let is_in_scope =
            |step: &Step| options.scope.includes(process, step.launch.info.number, step.launch.info.kernel);
        let (is_tuning, mut outputs) = (process.tuning(), HashSet::new());
        for step in history::steps(process).filter(is_in_scope) {
            let info = &step.launch.info;
            if is_tuning(info.number, info.kernel) {
                tally.pass_over(1, &Reason::tuning(), String::new);
                continue;
            }
            // A kernel that has changed an argument before may well write the same values again.
            outputs.extend(
                step.uses.iter().filter(|used| used.role == Role::Written).map(|used| (info.kernel, used.key())),
            );
            let is_output = |used: &Use| {
                may_be_written(used)
                    || (used.latest.best_role() != index::Role::Read && outputs.contains(&(info.kernel, used.key())))
            };
            for used in step.uses.iter().filter(|used| is_output(used) && options.chooses(&step, &used.latest)) {
                match reader.row(process, &step, used) {
                    Ok(row) => {
                        tally.examined += 1;
                        take(row)?;
                    }
                    Err(reason) => tally.pass_over(1, &reason, || buffer_spot(process, &used.latest)),
                }
            }
        }
    }
    Ok(tally)
}

/// Where no operator tells, a buffer that is the same after its launch counts as an input.
fn may_be_written(used: &Use) -> bool {
    match used.latest.best_role() {
        index::Role::Read => false,
        index::Role::Unknown => used.role != Role::Read || used.after.is_none(),
        _ => true,
    }
}

impl Options {
    fn chooses(&self, step: &Step, buffer: &Buffer) -> bool {
        let tensor = buffer.tensor.as_deref();
        self.arg.as_ref().is_none_or(|arg| is_meant(arg, &step.launch.info, buffer))
            && self.tensor.as_ref().is_none_or(|globs| globs.matches(tensor.as_slice()))
    }
}

struct Reader<'a> {
    recording: Recording<'a>,
    integrity: &'a Integrity,
    options: &'a Options,
}

impl Reader<'_> {
    fn row<'a>(&self, process: &'a Process, step: &Step, used: &Use) -> Result<Row<'a>, Reason> {
        let buffer = used.after.as_ref().ok_or_else(|| step.why_no_result(used, &self.recording, "skipped"))?;
        let (figures, element, guessed) = match buffer.figures.as_deref().zip(buffer.element) {
            Some((figures, element)) if buffer.parts.is_empty() || buffer.whole_elements > 0 => {
                (Figures::measured(figures, element.number), element, buffer.type_source.is_none_or(|it| it.is_guess()))
            }
            _ => self.of_dump(process, buffer)?,
        };
        let info = &step.launch.info;
        Ok(Row {
            process: process.number,
            rank: process.info.rank,
            launch: info.number,
            kernel: process.kernel_name(info.kernel),
            labels: process.labels_of(info.tag),
            place: Place::in_launch(process, info, buffer).seen_as(buffer, used.role),
            element,
            guessed,
            exact: !buffer.inexact,
            figures,
        })
    }

    /// With its type, and whether that is a guess.
    fn of_dump(&self, process: &Process, buffer: &Buffer) -> Result<(Figures, ElementType, bool), Reason> {
        let untyped = || Reason::stated("structs, or of unknown type; --types names one");
        if buffer.parts.is_empty() {
            let is_measured = process.launches.has(buffer.launch, Has::Figures);
            return Err(match buffer.element.map(|element| element.number) {
                _ if !is_measured => Reason::stated("only hashed"),
                Some(Number::F64) => Reason::stated("doubles, which the device cannot measure; --dump keeps them"),
                _ => untyped(),
            });
        } else if buffer.whole_elements > 0 {
            return Err(Reason::stated("only a part was kept"));
        }
        let read = || {
            self.integrity.check(process, buffer)?;
            let dump = self.options.typing.open(process, buffer)?.or_guessed()?;
            let dump = if dump.is_dense() { dump } else { dump.in_index_order() };
            Ok((Statistics::of(&dump)?, dump))
        };
        let (statistics, dump) = read().map_err(|error| Reason::unreadable(&error))?;
        if dump.type_source.is_none() || (buffer.structure.is_some() && dump.is_guess()) {
            return Err(untyped());
        }
        Ok((statistics.into(), dump.element, dump.is_guess()))
    }
}
