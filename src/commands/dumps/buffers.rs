//! The rows for the buffers of launches.

use super::table::{Bytes, Files, Listed};
use crate::run::{Launch, LaunchLabels, Process, RunBuffer};
use gputap_format::index::{Api, Buffer, Phase, Role, When};
use gputap_format::text::size;
use serde::Serialize;
use std::sync::Arc;

pub struct Row<'a> {
    process: &'a Process,
    launch: Arc<Launch>,
    buffer: Arc<Buffer>,
    files: Files,
}

#[derive(Serialize)]
struct Json<'a, Graph> {
    process: u32,
    rank: Option<u32>,
    api: Api,
    launch: u64,
    kernel: &'a str,
    #[serde(flatten)]
    labels: LaunchLabels,
    arg: u32,
    arg_offset: Option<u32>,
    arg_name: Option<&'a str>,
    when: When,
    #[serde(flatten)]
    bytes: Bytes<'a>,
    parent: &'a Option<String>,
    exact: bool,
    read_only: bool,
    graph: &'a Graph,
    after_graph: bool,
}

impl<'a> Row<'a> {
    pub fn new(RunBuffer { process, launch, buffer }: RunBuffer<'a>) -> Self {
        Self { files: Files::of(process, &buffer), process, launch, buffer }
    }

    fn arg_name(&self) -> Option<&str> {
        self.launch.info.args.get(self.buffer.arg as usize)?.name.as_deref()
    }

    fn label(&self) -> Option<&String> {
        self.buffer.label.as_ref().or_else(|| self.process.labels.get(&self.buffer.memory))
    }
}

impl Listed for Row<'_> {
    const HEAD: &'static [&'static str] = &[
        "process", "step", "phase", "module", "operator", "launch", "source", "kernel", "arg", "tensor", "role",
        "when", "memory", "elements", "size",
    ];

    fn files(&self) -> &Files {
        &self.files
    }

    fn json(&self) -> impl Serialize {
        let Self { process, launch, buffer, files } = self;
        Json {
            process: process.number,
            rank: process.info.rank,
            api: launch.info.api,
            launch: launch.info.number,
            kernel: process.kernel_name(launch.info.kernel),
            labels: process.labels_of(launch.info.tag),
            arg: buffer.arg,
            arg_offset: buffer.arg_offset,
            arg_name: self.arg_name(),
            when: buffer.when,
            bytes: files.json(buffer, self.label()),
            parent: &buffer.parent,
            exact: !buffer.inexact,
            read_only: buffer.read_only,
            graph: &launch.info.graph,
            after_graph: buffer.after_graph,
        }
    }

    fn cells(&self) -> Vec<String> {
        let buffer = &self.buffer;
        let beside = |text: String, name: Option<&str>| name.map_or(text.clone(), |name| format!("{text} {name}"));
        let guess = if buffer.type_source.is_some_and(|source| source.is_guess()) { "?" } else { "" };
        let element = buffer.element.map_or_else(|| "?".into(), |element| format!("{element}{guess}"));
        let height = if buffer.height > 1 { format!("x{}", buffer.height) } else { String::new() };
        let labels = self.process.labels_of(self.launch.info.tag);
        let place = labels.place();
        let has_terms = labels.step.is_some() || place.module.is_some() || place.operator.is_some();
        vec![
            self.process.number.to_string(),
            labels.step.map(|step| step.to_string()).unwrap_or_default(),
            place.phase.map_or("", Phase::name).to_owned(),
            place.module_title().unwrap_or_default().to_owned(),
            place.operator.clone().unwrap_or_default(),
            self.launch.info.number.to_string(),
            labels.short_source().filter(|_| has_terms).unwrap_or_default().to_owned(),
            self.process.kernel_name(self.launch.info.kernel).to_owned(),
            beside(buffer.arg_text(), self.arg_name()),
            buffer.tensor.clone().filter(|name| Some(name.as_str()) != self.arg_name()).unwrap_or_default(),
            if buffer.role == Role::Unknown { "" } else { buffer.best_role().name() }.to_owned(),
            if buffer.after_graph { "after graph" } else { buffer.when.name() }.to_owned(),
            beside(buffer.memory.clone(), self.label().map(String::as_str)),
            buffer.tensor_type().unwrap_or_else(|| format!("{element}[{}{height}]", buffer.width)),
            format!("{}{}", if buffer.inexact { "~" } else { "" }, size(buffer.bytes)),
        ]
    }
}
