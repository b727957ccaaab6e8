//! What a launch is called in its program's own terms.

use super::{Item, Process};
use gputap_format::index::{Finding, Labels, Place, Tag};
use gputap_format::text::printable;
use serde::{Serialize, Serializer};
use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

/// [`Labels`] that share their place with the other launches from there. They serialize as those do.
#[derive(Clone, Debug, Default)]
pub struct LaunchLabels {
    pub step: Option<u64>,
    place: Option<Arc<Place>>,
}

/// A launch of the journal, in half the room of its number and its [`Tag`].
pub(super) struct Tagged {
    number: u64,
    step: u32,
    /// With [`UNWATCHED`], which no id reaches.
    place: u32,
}

const UNWATCHED: u32 = 1 << 31;

/// They fill, time and check the candidates of XLA's autotuner.
const XLA_TUNING_KERNELS: [&str; 5] = [
    "stream_executor::gpu::Redzone",
    "stream_executor::gpu::DelayKernel",
    "stream_executor::gpu::RepeatBuffer",
    "stream_executor::gpu::xla_fp_comparison",
    "stream_executor::gpu::xla_int_comparison",
];

/// XLA makes each candidate a program of its own, and names that after the instruction.
fn is_tuning(place: &Place) -> bool {
    const INSTRUCTIONS: [&str; 7] = ["fusion", "custom-call", "cublas", "cudnn", "wrapped_", "dot", "conv"];
    let is_candidate = |program: &str| {
        !program.contains("jit")
            && !program.contains(char::is_uppercase)
            && (program.contains("_fusion") || INSTRUCTIONS.iter().any(|start| program.starts_with(start)))
    };
    let is_of_xla = place.operator.as_ref().is_some_and(|operator| !operator.contains("::"));
    place.is_tuning || (is_of_xla && place.source.is_none() && place.model.as_deref().is_some_and(is_candidate))
}

impl LaunchLabels {
    pub fn place(&self) -> &Place {
        static NOWHERE: LazyLock<Place> = LazyLock::new(Place::default);
        self.place.as_deref().unwrap_or(&NOWHERE)
    }

    pub fn to_labels(&self) -> Labels {
        Labels { step: self.step, place: self.place().clone() }
    }

    /// `step 12, forward, decoder.ffn, aten::mm`, or nothing if none of that is known.
    pub fn terms(&self) -> String {
        if self.step.is_none() && self.place.is_none() { String::new() } else { self.to_labels().to_string() }
    }

    pub fn name(&self, launch: u64, kernel: &str) -> String {
        printable(&self.to_labels().launch_title(launch, kernel)).into_owned()
    }

    /// The same with `, at model.py:88` behind it, unless there are no terms.
    pub fn title(&self, launch: u64, kernel: &str) -> String {
        match self.short_source() {
            Some(source) if !self.terms().is_empty() => {
                format!("{}, at {}", self.name(launch, kernel), printable(source))
            }
            _ => self.name(launch, kernel),
        }
    }

    /// The line without its file's folder.
    pub fn short_source(&self) -> Option<&str> {
        self.place().source.as_deref()?.rsplit('/').next()
    }

    /// What the title leaves out, a line each.
    pub fn details(&self, kernel: &str) -> Vec<String> {
        let place = self.place();
        let mut lines = Vec::new();
        if place.operator.as_ref().is_some_and(|operator| operator != kernel) {
            lines.push(format!("its kernel is {kernel}"));
        }
        lines.extend(place.inner_lines());
        if let Some(source) = &place.source
            && self.terms().is_empty()
        {
            lines.push(format!("it was launched at {source}"));
        }
        lines
    }
}

impl From<&Labels> for LaunchLabels {
    fn from(labels: &Labels) -> Self {
        Self { step: labels.step, place: Some(labels.place.clone().into()) }
    }
}

impl Serialize for LaunchLabels {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Fields<'a> {
            step: Option<u64>,
            #[serde(flatten)]
            place: &'a Place,
        }
        Fields { step: self.step, place: self.place() }.serialize(out)
    }
}

impl Process {
    /// What a launch's tag stands for.
    pub fn labels_of(&self, tag: Tag) -> LaunchLabels {
        LaunchLabels { step: self.counts_steps.then_some(tag.step), place: self.places.get(&tag.place).cloned() }
    }

    pub fn has_operator(&self, tag: Tag) -> bool {
        self.places.get(&tag.place).is_some_and(|place| place.operator.is_some())
    }

    /// Tells the launches that a compiler or an autotuner made for itself, by number and kernel's id.
    pub fn tuning(&self) -> impl Fn(u64, u32) -> bool {
        let places: HashSet<_> = self.places.iter().filter(|(_, place)| is_tuning(place)).map(|(id, _)| *id).collect();
        let is_helper = |name: &str| XLA_TUNING_KERNELS.iter().any(|start| name.starts_with(start));
        let kernels: HashSet<_> = self.kernels.values().filter(|it| is_helper(&it.name)).map(|it| it.id).collect();
        move |launch, kernel| {
            kernels.contains(&kernel)
                || (!places.is_empty() && self.tag_of(launch).is_some_and(|tag| places.contains(&tag.place)))
        }
    }

    pub fn has_labels(&self) -> bool {
        self.counts_steps || !self.places.is_empty()
    }

    /// The labels of one launch. Only for one that the index lacks is the journal read.
    pub fn labels_at(&self, launch: u64) -> LaunchLabels {
        if !self.has_labels() {
            return LaunchLabels::default();
        }
        let tag = self.launches.info(launch).map(|info| info.tag).or_else(|| self.tag_of(launch));
        tag.map(|tag| self.labels_of(tag)).unwrap_or_default()
    }

    /// For one of many launches: the first call reads the journal. `None` if the launch is in neither that nor the index.
    pub fn tag_of(&self, launch: u64) -> Option<Tag> {
        if !self.has_labels() && !self.is_watched() {
            return Some(Tag::default());
        }
        let all = self.tags.get_or_init(|| self.read_tags());
        match all.binary_search_by_key(&launch, |tagged| tagged.number) {
            Ok(at) => {
                let Tagged { step, place, .. } = all[at];
                Some(Tag { step: step.into(), place: place & !UNWATCHED, is_unwatched: place & UNWATCHED != 0 })
            }
            Err(_) => self.launches.info(launch).map(|info| info.tag),
        }
    }

    fn read_tags(&self) -> Vec<Tagged> {
        let mut all = Vec::new();
        for item in self.journal().into_iter().flatten() {
            let Item::Call(call) = item else { continue };
            for launch in call.launches {
                let step = launch.tag.step.try_into().unwrap_or(u32::MAX);
                let place = launch.tag.place | if launch.tag.is_unwatched { UNWATCHED } else { 0 };
                all.push(Tagged { number: launch.number, step, place });
            }
        }
        all.sort_unstable_by_key(|tagged| tagged.number);
        all
    }

    /// A finding from before the first step ended could not know that there are steps.
    pub(super) fn complete_labels(&self, finding: &mut Finding) {
        let Some(launch) = finding.launch else { return };
        let terms = finding.labels.to_string();
        if finding.labels == Labels::default() {
            finding.labels = self.labels_at(launch).to_labels();
        }
        if self.counts_steps && finding.labels.step.is_none() {
            finding.labels.step = Some(0);
            if !terms.is_empty() {
                finding.message = finding.message.replacen(&terms, &finding.labels.to_string(), 1);
            }
        }
    }
}
