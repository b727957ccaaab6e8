//! Finds the first NaN of a run, where it came from and where it went.

mod hunter;
mod text;

use super::{Place, Role, Scope, Tally, Typing};
use crate::data::{Element, Progress, Shape};
use crate::run::Run;
use anyhow::Result;
use gputap_format::index::When;
use serde::Serialize;

#[derive(Default, clap::Args)]
pub struct Options {
    /// Count infinities too
    #[arg(long)]
    pub inf: bool,
    #[command(flatten)]
    pub typing: Typing,
    #[command(flatten)]
    pub scope: Scope,
}

#[derive(Default)]
pub struct Hunt {
    /// The first of each process that has one, earliest first.
    pub hits: Vec<Hit>,
    pub tally: Tally,
    /// The buffers whose only NaNs were there before the memory was put to its use.
    pub stale: u64,
    with_inf: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Born,
    Inherited,
    #[default]
    Unknown,
}

#[derive(Default, Serialize)]
pub struct Hit {
    pub process: u32,
    pub rank: Option<u32>,
    pub launch: u64,
    pub kernel: String,
    #[serde(flatten)]
    pub place: Place,
    pub element: u64,
    pub origin: Origin,
    /// `None` where only the check at run time saw it.
    #[serde(flatten)]
    pub seen: Option<Seen>,
    /// The buffers that held some beforehand.
    pub inherited_from: Vec<Carrier>,
    /// The buffers whose earlier contents are not known.
    pub unknown_before: Vec<Place>,
    pub inputs: Vec<Input>,
    pub scalars: Vec<(String, String)>,
    pub spread: Vec<Spread>,
    #[serde(skip)]
    unix_ns: u64,
}

/// The dump that holds it.
#[derive(Serialize)]
pub struct Seen {
    pub when: When,
    pub role: Role,
    #[serde(flatten)]
    pub shape: Shape,
    pub x: Option<u64>,
    pub y: Option<u64>,
    #[serde(rename = "type")]
    pub element_type: String,
    pub guessed: bool,
    pub exact: bool,
    pub after_graph: bool,
    /// Nothing had written the buffer, no dump shows what it held, and the element is past the launch's last thread.
    pub may_be_unwritten: bool,
    pub count: u64,
    pub value: Element,
}

#[derive(Serialize)]
pub struct Carrier {
    #[serde(flatten)]
    pub place: Place,
    pub count: u64,
    pub element: u64,
    /// They are not leftovers, which the kernel may never read.
    pub certain: bool,
    /// What last wrote it: a launch, or a call such as an upload.
    pub launch: Option<u64>,
    pub kernel: Option<String>,
    pub function: Option<String>,
}

/// A buffer's value at the NaN's element.
#[derive(Serialize)]
pub struct Input {
    #[serde(flatten)]
    pub place: Place,
    /// `after` where the value from before the launch is not known.
    pub when: When,
    pub value: Element,
}

#[derive(Serialize)]
pub struct Spread {
    pub launch: u64,
    pub kernel: String,
    #[serde(flatten)]
    pub place: Place,
    pub count: u64,
    pub elements: u64,
}

pub fn hunt(run: &Run, options: &Options) -> Result<Hunt> {
    let launches = run.processes.iter().flat_map(|process| process.launches.values());
    let dumped = launches.flat_map(|launch| &launch.buffers).filter(|buffer| !buffer.parts.is_empty());
    let _progress = Progress::start("searching", dumped.fold(0, |sum, buffer| buffer.bytes.saturating_add(sum)));
    let mut hunt = Hunt { with_inf: options.inf, ..Hunt::default() };
    for process in &run.processes {
        hunter::search(process, options, &mut hunt)?;
    }
    hunt.hits.sort_by_key(|hit| hit.unix_ns);
    Ok(hunt)
}
