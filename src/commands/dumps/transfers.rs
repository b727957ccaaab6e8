//! The rows for uploads and read-backs.

use super::table::{Bytes, Files, Listed};
use crate::run::{LaunchLabels, Process};
use gputap_format::index::{Direction, Transfer};
use gputap_format::text::size;
use serde::Serialize;

pub struct Row<'a> {
    pub process: &'a Process,
    pub transfer: Transfer,
    files: Files,
}

#[derive(Serialize)]
struct Json<'a> {
    process: u32,
    rank: Option<u32>,
    transfer: u64,
    direction: Direction,
    function: &'a str,
    after_launch: u64,
    /// Null, for scripts that expect a launch's buffer.
    launch: (),
    kernel: (),
    #[serde(flatten)]
    labels: LaunchLabels,
    arg: (),
    when: (),
    #[serde(flatten)]
    bytes: Bytes<'a>,
}

impl<'a> Row<'a> {
    pub fn new(process: &'a Process, read: anyhow::Result<Transfer>) -> Self {
        let unread = |error| Transfer { skipped: Some(format!("{error:#}")), ..Transfer::default() };
        let transfer = read.unwrap_or_else(unread);
        Self { files: Files::of(process, &transfer.buffer()), process, transfer }
    }
}

impl Listed for Row<'_> {
    const HEAD: &'static [&'static str] =
        &["process", "transfer", "direction", "after launch", "function", "memory", "elements", "size"];

    fn files(&self) -> &Files {
        &self.files
    }

    fn json(&self) -> impl Serialize {
        let Self { process, transfer, files } = self;
        Json {
            process: process.number,
            rank: process.info.rank,
            transfer: transfer.number,
            direction: transfer.direction,
            function: &transfer.function,
            after_launch: transfer.after_launch,
            launch: (),
            kernel: (),
            labels: LaunchLabels::default(),
            arg: (),
            when: (),
            bytes: files.json(&transfer.buffer(), process.labels.get(&transfer.memory)),
        }
    }

    fn cells(&self) -> Vec<String> {
        let (transfer, buffer) = (&self.transfer, self.transfer.buffer());
        let offset = if buffer.offset > 0 { format!("+{}", buffer.offset) } else { String::new() };
        let label = self.process.labels.get(&buffer.memory).map(|label| format!(" {label}")).unwrap_or_default();
        let element = buffer.element.map_or_else(|| "?".into(), |element| element.to_string());
        vec![
            self.process.number.to_string(),
            transfer.number.to_string(),
            transfer.direction.name().into(),
            transfer.after_launch.to_string(),
            transfer.function.clone(),
            format!("{}{offset}{label}", buffer.memory),
            format!("{element}[{}]", buffer.width),
            size(buffer.bytes),
        ]
    }
}
