//! What a replay showed, as text and as JSON.

use super::Recipe;
use super::assumed::Assumed;
use super::lacking::{CAPTURE_AGAIN, gap};
use super::memory::Buffer;
use crate::data::{Comparison, Dump, Element, Tolerance, compare};
use crate::document::Document;
use crate::run::LaunchLabels;
use crate::timing::duration_text;
use crate::verdict::Verdict;
use anyhow::Result;
use gputap_format::index::{Gap, Role};
use gputap_format::text::counted;
use serde::Serialize;
use std::time::Duration;

#[derive(Clone)]
pub struct Outcome {
    pub(super) process: u32,
    pub(super) launch: u64,
    pub(super) kernel: String,
    pub(super) labels: LaunchLabels,
    pub(super) device: String,
    /// The recorded launch left no output.
    pub(super) unfinished: bool,
    /// The driver's result or the signal.
    pub(super) fault: Option<String>,
    /// Of each round that finished.
    pub(super) times: Vec<Result<Duration, String>>,
    pub(super) outputs: Vec<Output>,
    /// What was known to be missing before it ran.
    pub(super) gaps: Vec<Gap>,
    pub(super) assumed: Option<Assumed>,
}

/// An outcome as `--json` prints it.
#[derive(Serialize)]
pub struct Answer<'a> {
    verdict: Verdict,
    matches: Option<bool>,
    identical: bool,
    fault: &'a Option<String>,
    varies: bool,
    assumed: &'a [String],
    process: u32,
    launch: u64,
    kernel: &'a str,
    #[serde(flatten)]
    labels: &'a LaunchLabels,
    device: &'a str,
    /// Up to `max_abs`, these are of the first buffer that differs.
    arg: Option<u32>,
    arg_offset: Option<u32>,
    shape: Option<&'a [u64]>,
    role: Option<Role>,
    tensor: Option<&'a str>,
    element: Option<u64>,
    index: Option<&'a [u64]>,
    count: u64,
    max_abs: Option<f64>,
    examined: usize,
    passed_over: usize,
    repeats: usize,
    min_ns: Option<u64>,
    median_ns: Option<u64>,
    max_ns: Option<u64>,
    buffers: &'a [Output],
}

/// One buffer after the first round.
#[derive(Clone, Serialize)]
pub(super) struct Output {
    #[serde(rename = "name")]
    title: String,
    arg: u32,
    arg_offset: Option<u32>,
    shape: Option<Vec<u64>>,
    role: Role,
    tensor: Option<String>,
    bytes: u64,
    read_only: bool,
    inexact: bool,
    /// Why it was not compared with the run.
    passed_over: Option<String>,
    pub identical: bool,
    pub difference: Option<Difference>,
    /// How many later rounds differed from the first, and how the earliest of those did.
    varied_in: u32,
    variation: Option<Difference>,
}

#[derive(Clone, Serialize)]
pub(super) struct Difference {
    #[serde(flatten)]
    comparison: Comparison,
    #[serde(rename = "type")]
    element_type: String,
    /// The first element that differs.
    expected: Element,
    found: Element,
    index: Option<Vec<u64>>,
    #[serde(skip)]
    place: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Conclusion {
    Faults,
    Differs,
    Varies,
    Matches,
    /// It ends, which the recorded launch did not.
    Finishes,
    /// Nothing differs, but the run lacks something that could.
    Incomplete,
}

impl Difference {
    pub fn between(expected: &Dump, found: &Dump, tolerance: Tolerance) -> Result<Option<Self>> {
        let expected = expected.clone().or_guessed()?;
        let comparison = compare(&expected, found, tolerance)?;
        let Some(first) = comparison.first else { return Ok(None) };
        let mut bytes = vec![0; expected.element.size()];
        found.read_at(first * bytes.len() as u64, &mut bytes)?;
        Ok(Some(Self {
            comparison,
            element_type: expected.element.to_string(),
            expected: expected.element_at(first)?,
            found: Element::read(expected.element, &bytes),
            index: expected.index_of(first),
            place: expected.place(first),
        }))
    }

    /// Adds a section whose heading begins with `start`.
    fn tell<'a>(&self, document: &'a mut Document, start: &str, [expected, found]: [&str; 2]) -> &'a mut Document {
        let Comparison { count, elements, not_finite, .. } = self.comparison;
        let body =
            document.section(format!("{start} {count} of {} ({})", counted(elements, "element"), self.element_type));
        let place = &self.place;
        body.line(format!("first at {place}: {expected} {}, {found} {}", self.expected, self.found));
        let infinite =
            (not_finite > 0).then(|| format!("; {} where one side is not finite", counted(not_finite, "value")));
        body.line(format!("worst error: {}{}", self.comparison.worst(), infinite.unwrap_or_default()));
        body
    }
}

impl Output {
    pub fn new(buffer: &Buffer) -> Self {
        Self {
            title: buffer.title.clone(),
            arg: buffer.info.arg,
            arg_offset: buffer.info.arg_offset,
            shape: buffer.info.sound_layout().map(|layout| layout.shape.clone()),
            role: buffer.info.best_role(),
            tensor: buffer.info.tensor.clone(),
            bytes: buffer.info.bytes,
            read_only: buffer.info.read_only,
            inexact: buffer.info.inexact,
            passed_over: buffer.after.as_ref().err().cloned(),
            identical: false,
            difference: None,
            varied_in: 0,
            variation: None,
        }
    }

    pub fn varied(&mut self, difference: Difference) {
        self.varied_in += 1;
        self.variation.get_or_insert(difference);
    }
}

impl Outcome {
    pub(super) fn new(recipe: &Recipe, device: &str) -> Self {
        Self {
            process: recipe.process,
            launch: recipe.launch.number,
            kernel: recipe.kernel.into(),
            labels: recipe.labels.clone(),
            device: device.into(),
            unfinished: recipe.unfinished,
            fault: None,
            times: Vec::new(),
            outputs: Vec::new(),
            gaps: recipe.gaps.clone(),
            assumed: recipe.assumed.clone(),
        }
    }

    fn conclusion(&self) -> Conclusion {
        match () {
            _ if self.fault.is_some() => Conclusion::Faults,
            _ if self.first_difference().is_some() => Conclusion::Differs,
            _ if self.varies() => Conclusion::Varies,
            _ if !self.missed().is_empty() => Conclusion::Incomplete,
            _ if self.unfinished => Conclusion::Finishes,
            _ => Conclusion::Matches,
        }
    }

    /// Whatever goes wrong from a made-up start may be that start's fault.
    pub fn is_found(&self) -> bool {
        self.goes_wrong() && self.assumed.is_none()
    }

    fn goes_wrong(&self) -> bool {
        self.fault.is_some() || self.first_difference().is_some() || self.varies()
    }

    fn doubt(&self) -> Option<Gap> {
        let assumed = self.assumed.as_ref()?;
        let message = match () {
            () if assumed.is_other_code => {
                "other code cannot be judged without what the launch's memory held beforehand"
            }
            () if self.goes_wrong() => {
                "the launch may have read what it overwrote, or memory that the check did not keep"
            }
            () => return None,
        };
        Some(gap(message.into(), &assumed.remedy))
    }

    /// What keeps a replay in which nothing differs from being clean.
    pub fn missed(&self) -> Vec<Gap> {
        let mut missed = Vec::from_iter(self.doubt());
        // A launch that did not finish had no output to lose.
        if !self.unfinished {
            let nothing_examined = self.examined().next().is_none();
            for output in self.outputs.iter().filter(|output| !output.read_only || nothing_examined) {
                if let Some(why) = &output.passed_over {
                    missed.push(gap(format!("the run lacks the output in {}: {why}", output.title), CAPTURE_AGAIN));
                }
            }
        }
        missed.extend(self.gaps.iter().cloned());
        if self.outputs.is_empty() {
            missed.push(gap("the launch has no memory to compare".into(), "--allow-gaps accepts that"));
        }
        missed
    }

    fn examined(&self) -> impl Iterator<Item = &Output> {
        self.outputs.iter().filter(|output| output.passed_over.is_none())
    }

    fn first_difference(&self) -> Option<(&Output, Comparison)> {
        self.outputs.iter().find_map(|output| Some((output, output.difference.as_ref()?.comparison)))
    }

    fn varies(&self) -> bool {
        self.outputs.iter().any(|output| output.varied_in > 0)
    }

    fn is_identical(&self) -> bool {
        self.conclusion() == Conclusion::Matches && self.examined().all(|output| output.identical)
    }

    /// The shortest, the median and the longest time, in nanoseconds.
    fn spread(&self) -> Option<[u64; 3]> {
        let mut times: Vec<_> =
            self.times.iter().map(|time| Some(time.as_ref().ok()?.as_nanos() as u64)).collect::<Option<_>>()?;
        times.sort_unstable();
        Some([*times.first()?, times[(times.len() - 1) / 2].midpoint(times[times.len() / 2]), *times.last()?])
    }

    pub fn answer(&self) -> Answer<'_> {
        let matches = match self.conclusion() {
            Conclusion::Finishes | Conclusion::Incomplete => None,
            _ if self.doubt().is_some() => None,
            conclusion => Some(conclusion == Conclusion::Matches),
        };
        let (first, spread, examined) = (self.first_difference(), self.spread(), self.examined().count());
        Answer {
            verdict: Verdict::of(self.is_found(), &self.missed()),
            matches,
            identical: self.is_identical(),
            fault: &self.fault,
            varies: self.varies(),
            assumed: self.assumed.as_ref().map_or(&[], |assumed| &assumed.lines),
            process: self.process,
            launch: self.launch,
            kernel: &self.kernel,
            labels: &self.labels,
            device: &self.device,
            arg: first.map(|(output, _)| output.arg),
            arg_offset: first.and_then(|(output, _)| output.arg_offset),
            shape: first.and_then(|(output, _)| output.shape.as_deref()),
            role: first.map(|(output, _)| output.role),
            tensor: first.and_then(|(output, _)| output.tensor.as_deref()),
            index: first.and_then(|(output, _)| output.difference.as_ref()?.index.as_deref()),
            element: first.and_then(|(_, comparison)| comparison.first),
            count: first.map_or(0, |(_, comparison)| comparison.count),
            max_abs: first.map(|(_, comparison)| comparison.max_abs),
            examined,
            passed_over: self.outputs.len() - examined,
            repeats: self.times.len(),
            min_ns: spread.map(|times| times[0]),
            median_ns: spread.map(|times| times[1]),
            max_ns: spread.map(|times| times[2]),
            buffers: &self.outputs,
        }
    }

    pub fn tell(&self) -> Document {
        let mut document = Document::default();
        let mut title = self.labels.title(self.launch, &self.kernel);
        if title.starts_with("launch ") || title.starts_with("step ") {
            title[..1].make_ascii_uppercase();
        }
        let body = document.section(format!("{title} on {}", self.device));
        if let Some(assumed) = &self.assumed {
            body.list("it was not captured, so this is assumed:", assumed.lines.clone());
        }
        self.outputs.iter().for_each(|output| self.tell_output(body, output));
        match (self.spread().map(|times| times.map(|ns| duration_text(ns as f64))), self.times.len()) {
            (None, _) => {
                if let Some(why) = self.times.iter().find_map(|time| time.as_ref().err()) {
                    body.line(format!("it was not timed: {why}"));
                }
            }
            (Some([time, ..]), 1) => body.line(format!("time: {time}")),
            (Some([min, median, max]), runs) => {
                body.line(format!("time of {runs} runs: median {median}, shortest {min}, longest {max}"));
            }
        }
        let is_in_doubt = self.goes_wrong() && !self.is_found();
        document.line(self.last_line() + if is_in_doubt { " That may be due to what was assumed." } else { "" });
        document
    }

    fn tell_output(&self, body: &mut Document, output: &Output) {
        let title = &output.title;
        if let Some(why) = output.passed_over.as_ref().filter(|_| !self.unfinished) {
            body.line(format!("{title} was not compared: {why}"));
        }
        if let Some(difference) = &output.difference {
            let details = difference.tell(body, &format!("{title} differs in"), ["recorded", "replayed"]);
            if output.inexact {
                details.line("its end in a pool is an estimate, so other work may have written these bytes");
            }
        }
        if let Some(variation) = &output.variation {
            let (varied, later) = (output.varied_in, self.times.len() - 1);
            let start = format!("{title} varies: {varied} of {later} later runs differ from the first, one in");
            variation.tell(body, &start, ["first", "later"]);
        }
    }

    fn last_line(&self) -> String {
        let buffers = counted(self.examined().count() as u64, "buffer");
        let fault = self.fault.as_deref().unwrap_or_default();
        match self.conclusion() {
            Conclusion::Faults if self.unfinished => {
                format!("The kernel faults: {fault}. The recorded launch did not finish either.")
            }
            Conclusion::Faults => format!("The kernel faults: {fault}."),
            Conclusion::Differs => {
                let differing = self.outputs.iter().filter(|output| output.difference.is_some()).count();
                format!("The replay differs from the run in {differing} of {buffers}.")
            }
            Conclusion::Varies => "The output varies between runs from the same inputs.".into(),
            Conclusion::Matches if self.is_identical() => format!("The replay matches bit for bit in {buffers}."),
            Conclusion::Matches => format!("The replay matches in {buffers}, though not bit for bit."),
            Conclusion::Finishes => {
                "The kernel finishes. The recorded launch did not, so there is no output to compare.".into()
            }
            Conclusion::Incomplete => {
                format!("The kernel finishes and nothing differs in {buffers}, but not all could be compared.")
            }
        }
    }
}
