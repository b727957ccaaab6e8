//! The list of a run's dumps, each with what is known of its content.

use super::blobs::{Blob, Blobs};
use super::contents::{Content, Source, share_of};
use super::{LONGEST_NAME, LeftOut, short};
use crate::analysis::{Scope, Typing};
use crate::data::Progress;
use crate::run::{Process, Run, RunBuffer};
use anyhow::Result;
use gputap_format::index::{Buffer, When};
use gputap_format::text::counted;
use rayon::prelude::*;
use serde::Serialize;
use std::collections::{HashMap, HashSet};

/// A dump takes about a third of this in the list, which leaves the rest to calls and pictures.
const ROOM_FOR_A_DUMP: u64 = 900;

/// Names a buffer of a launch, within one run.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct DumpId {
    pub process: u32,
    pub launch: u64,
    pub arg: u32,
    pub arg_offset: Option<u32>,
    pub when: When,
}

impl DumpId {
    pub fn of(process: &Process, buffer: &Buffer) -> Self {
        let &Buffer { launch, arg, arg_offset, when, .. } = buffer;
        Self { process: process.number, launch, arg, arg_offset, when }
    }
}

/// What the other run has in a buffer's place.
#[derive(Clone, Serialize)]
pub struct Counterpart<'a> {
    pub differs: bool,
    pub text: String,
    /// Where both have bytes, and those differ.
    #[serde(skip)]
    pub dump: Option<(&'a Process, &'a Buffer)>,
}

#[derive(Serialize)]
struct Entry<'a> {
    process: u32,
    launch: u64,
    kernel: String,
    /// Its labels and its tensor, in words.
    #[serde(skip_serializing_if = "Option::is_none")]
    terms: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tensor: Option<String>,
    arg: String,
    name: Option<String>,
    when: &'static str,
    memory: String,
    label: Option<String>,
    inexact: bool,
    path: Option<String>,
    skipped: Option<String>,
    /// Its position among the contents.
    content: Option<usize>,
    against: Option<&'a Counterpart<'a>>,
}

impl<'a> Entry<'a> {
    fn of(RunBuffer { process, launch, buffer }: &RunBuffer) -> Self {
        let short = |text: &str| short(text, LONGEST_NAME);
        let folder = process.path.file_name().unwrap_or_default().display();
        let is_inside = buffer.offset > 0 && buffer.parent.is_none();
        let joined = |parts: &[Option<String>]| {
            let parts: Vec<_> = parts.iter().flatten().filter(|part| !part.is_empty()).map(String::as_str).collect();
            (!parts.is_empty()).then(|| short(&parts.join(", ")))
        };
        let labels = process.labels_of(launch.info.tag);
        Entry {
            terms: joined(&[Some(labels.terms()), labels.short_source().map(|source| format!("at {source}"))]),
            tensor: joined(&[buffer.tensor.clone(), buffer.tensor_type()]),
            process: process.number,
            launch: buffer.launch,
            kernel: short(process.kernel_name(launch.info.kernel)),
            arg: buffer.arg_text(),
            name: launch.info.args.get(buffer.arg as usize).and_then(|arg| arg.name.as_deref()).map(short),
            when: if buffer.after_graph { "after the graph of" } else { buffer.when.name() },
            memory: short(&if is_inside {
                format!("{}+{}", buffer.memory, buffer.offset)
            } else {
                buffer.memory.clone()
            }),
            label: buffer.label.as_deref().or(process.labels.get(&buffer.memory).map(String::as_str)).map(short),
            inexact: buffer.inexact,
            path: buffer.parts.first().map(|part| short(&format!("{folder}/{part}"))),
            skipped: buffer.skipped.as_deref().map(short),
            content: None,
            against: None,
        }
    }
}

pub struct Catalog<'a> {
    listed: Vec<RunBuffer<'a>>,
    positions: HashMap<DumpId, usize>,
    /// The processes and launches that a verdict is about.
    focus: HashSet<(u32, u64)>,
    /// In the whole run.
    pub dumps: u64,
}

impl<'a> Catalog<'a> {
    /// Lists the wanted launches' dumps. Where a page of `page_bytes` cannot hold them, those in the middle go.
    pub fn choose(
        run: &'a Run,
        scope: &Scope,
        focus: HashSet<(u32, u64)>,
        page_bytes: u64,
        left_out: &mut LeftOut,
    ) -> Self {
        let hashed: u64 = run.processes.iter().map(|process| process.launches.hashes()).sum();
        left_out.count("hashed", hashed as usize, "buffer", "with a hash but no dump");

        let is_wanted = |it: &RunBuffer| scope.includes(it.process, it.buffer.launch, it.launch.info.kernel);
        let (mut dumps, mut wanted, mut unwanted) = (0, 0usize, 0);
        for found in run.dumps() {
            dumps += u64::from(!found.buffer.parts.is_empty());
            *(if is_wanted(&found) { &mut wanted } else { &mut unwanted }) += 1;
        }
        left_out.count("unwanted", unwanted, "dump", &format!("outside {}", scope.text()));

        let most = (page_bytes / ROOM_FOR_A_DUMP) as usize;
        let (middle, mut positions, mut spare) = (most / 2..wanted.saturating_sub(most / 2), 0.., 0..most / 8);
        let fits = |it: &RunBuffer| {
            let is_in_focus = focus.contains(&(it.process.number, it.buffer.launch));
            positions.next().is_some_and(|at| !middle.contains(&at)) || (is_in_focus && spare.next().is_some())
        };
        let listed: Vec<_> = run.dumps().filter(is_wanted).filter(fits).collect();
        let advice = "from the middle of the run; --launches, --kernel or a larger --size brings them in";
        left_out.count("dumps", wanted.saturating_sub(listed.len()), "dump", advice);
        Self {
            positions: listed.iter().map(|it| DumpId::of(it.process, &it.buffer)).zip(0..).collect(),
            listed,
            focus,
            dumps,
        }
    }

    /// About what the list will take, without pictures.
    pub fn list_bytes(&self) -> u64 {
        self.listed.len() as u64 * ROOM_FOR_A_DUMP / 3
    }

    pub fn position(&self, id: DumpId) -> Option<usize> {
        self.positions.get(&id).copied()
    }

    /// Adds the list, and pictures up to `room`.
    pub fn pack(
        &'a self,
        counterparts: &'a HashMap<DumpId, Counterpart<'a>>,
        typing: &'a Typing,
        room: u64,
        blobs: &mut Blobs,
        left_out: &mut LeftOut,
    ) -> Result<()> {
        let (mut entries, sources) = self.entries(counterparts, typing);
        let bytes = sources.iter().flat_map(|source| &source.sides).map(|(_, buffer)| buffer.bytes);
        let _progress = Progress::start("reading dumps", bytes.fold(0, u64::saturating_add).saturating_mul(2));
        let measured: Vec<_> = sources.par_iter().map(Content::measure).collect();
        let mut unreadable = 0;
        for entry in &mut entries {
            if let Some(Err(error)) = entry.content.map(|at| &measured[at]) {
                (entry.content, entry.skipped) = (None, Some(format!("{error:#}")));
                unreadable += 1;
            }
        }
        left_out.count("unreadable", unreadable, "dump", "that cannot be read; the list of dumps says why");
        let mut contents: Vec<_> = measured.into_iter().map(Result::ok).collect();

        let room = room.saturating_sub(Blob::of_json(&(&entries, &contents))?.bytes());
        let readable = sources.iter().zip(&contents).filter_map(|(source, content)| Some((source, content.as_ref()?)));
        let share = share_of(room, &readable.collect::<Vec<_>>());
        let paint = |(source, content): (_, &mut Option<Content>)| {
            content.as_mut().map_or(Ok(None), |it| it.paint(source, share))
        };
        let pictures: Vec<_> = sources.par_iter().zip(&mut contents).map(paint).collect::<Result<_>>()?;
        for (number, picture) in pictures.into_iter().enumerate() {
            picture.into_iter().for_each(|blob| blobs.add(format!("picture{number}"), blob));
        }
        blobs.add("catalog".into(), Blob::of_json(&(&entries, &contents))?);

        let count = |test: fn(&Content) -> bool| {
            entries.iter().filter_map(|entry| contents[entry.content?].as_ref()).filter(|it| test(it)).count()
        };
        left_out.count("pictures", count(Content::lacks_picture), "picture", "for which there was no room");
        if let shrunk @ 1.. = count(Content::is_shrunk) {
            let text = format!(
                "Detail in {}, shrunk to fit. A shrunk picture keeps its NaNs, and statistics cover every element. \
                 --launches, --kernel or a larger --size gives finer ones.",
                counted(shrunk as u64, "picture")
            );
            left_out.say("detail", text);
        }
        Ok(())
    }

    /// Equal dumps share one source.
    fn entries(
        &'a self,
        counterparts: &'a HashMap<DumpId, Counterpart<'a>>,
        typing: &'a Typing,
    ) -> (Vec<Entry<'a>>, Vec<Source<'a>>) {
        let (mut entries, mut sources, mut known) = (Vec::new(), Vec::new(), HashMap::new());
        for listed in &self.listed {
            let against = counterparts.get(&DumpId::of(listed.process, &listed.buffer));
            let mut entry = Entry { against, ..Entry::of(listed) };
            if !listed.buffer.parts.is_empty() {
                let other = entry.against.and_then(|counterpart| counterpart.dump);
                let sides: Vec<_> = [(listed.process, &*listed.buffer)].into_iter().chain(other).collect();
                let identity = |&(process, it): &(&Process, &Buffer)| {
                    let bytes = it.hash.map(|hash| hash.0).ok_or_else(|| DumpId::of(process, it));
                    let order = it.image.as_ref().map(|image| image.channel_order);
                    let shape = (it.width, it.height, it.layout.clone().map(|layout| (layout.shape, layout.strides)));
                    (bytes, it.element, it.type_source.map(|source| source.is_guess()), shape, order)
                };
                // A rule gives equal bytes another type under another kernel or argument.
                let rule = typing.rules.is_some().then(|| (entry.kernel.clone(), entry.arg.clone()));
                let at = *known.entry((sides.iter().map(identity).collect::<Vec<_>>(), rule)).or_insert(sources.len());
                if at == sources.len() {
                    sources.push(Source { sides, typing, in_focus: false });
                }
                sources[at].in_focus |= self.focus.contains(&(entry.process, entry.launch));
                entry.content = Some(at);
            }
            entries.push(entry);
        }
        (entries, sources)
    }
}
