//! Tells what a hunt found.

use super::{Carrier, Hit, Hunt, Origin, Seen};
use crate::analysis::{Role, dump_command};
use crate::document::Document;
use crate::run::{Process, Run};
use gputap_format::index::{When, bracketed};
use gputap_format::text::{counted, shell_word};

impl Hunt {
    pub fn tell(&self, run: &Run) -> Document {
        let noun = if self.with_inf { "NaN or infinity" } else { "NaN" };
        let mut text = Text { document: Document::default(), run, noun };
        text.outcome(self);
        text.document.list("Left out or ignored, though --check found it:", self.left_out.clone());
        text.scope(self);
        text.document
    }
}

struct Text<'a> {
    document: Document,
    run: &'a Run,
    noun: &'a str,
}

impl<'a> Text<'a> {
    fn outcome(&mut self, hunt: &Hunt) {
        let (noun, document) = (self.noun, &mut self.document);
        match &hunt.hits[..] {
            [] if hunt.is_found() => document.list(format!("--check found a {noun}:"), hunt.unplaced.clone()),
            [] if !hunt.missed.is_empty() => {
                document.line(format!("Cannot tell: no {noun} was seen, but not everything could be examined."))
            }
            [] if hunt.tally.passed_over > 0 => document.line(format!("No {noun} in what is in scope.")),
            [] => document.line(format!("No {noun}.")),
            [first, others @ ..] => {
                self.place(first);
                self.origin(first);
                self.inputs(first);
                self.spread(first);
                let line = |hit: &Hit| {
                    let process = self.process(hit).map(Process::title).unwrap_or_default();
                    format!(
                        "{process}: {}, {}, {}",
                        hit.labels.title(hit.launch, &hit.kernel),
                        hit.place,
                        hit.origin.name()
                    )
                };
                let others: Vec<_> = others.iter().map(line).collect();
                self.document.list("The first in other processes, later by their clocks:", others);
                self.document.lines(self.advice(first));
            }
        }
    }

    fn scope(&mut self, hunt: &Hunt) {
        self.document.lines(self.run.narrowed_checks().map(|line| format!("Note that {line}.")));
        if hunt.checked > 0 && !hunt.is_found() {
            let coverages = self.run.processes.iter().filter_map(|process| process.coverage);
            let coverage = coverages.reduce(|sum, more| sum + more).map(|sum| format!(": {sum}")).unwrap_or_default();
            let launches = counted(hunt.checked, "launch");
            self.document.line(format!("--check looked at {launches} as the program ran{coverage}."));
            if hunt.tally.examined == 0 && hunt.tally.passed_over == 0 {
                return;
            }
        }
        self.document.lines(crate::analysis::stale_line(hunt.stale));
        hunt.tally.tell(&mut self.document, "Examined", "passed over");
    }

    fn process(&self, hit: &Hit) -> Option<&'a Process> {
        self.run.processes.iter().find(|process| process.number == hit.process)
    }

    fn place(&mut self, hit: &Hit) {
        let process =
            self.process(hit).filter(|_| self.run.processes.len() > 1).map(|it| format!(" of {}", it.title()));
        let (noun, launch) = (self.noun, hit.labels.title(hit.launch, &hit.kernel));
        let body = self.document.section(format!("The first {noun} is in {launch}{}:", process.unwrap_or_default()));
        let (element, details) = (element_text(hit.element, hit.index.as_deref()), hit.labels.details(&hit.kernel));
        let Some(seen) = &hit.seen else {
            body.line(format!("{}, {element}, as --check saw it", hit.place));
            return body.lines(details);
        };
        let element = if hit.index.is_some() { element } else { seen.shape.place(hit.element) };
        let (elements, guess) = (seen.elements, if seen.guessed { " (a guess)" } else { "" });
        let kind =
            if seen.field.is_some() { "structs".into() } else { format!("elements of {}{guess}", seen.element_type) };
        let (field, verb) = (field_text(seen.field.as_deref()), if seen.count == 1 { "holds" } else { "hold" });
        body.line(format!("{}, {element}{field} = {}", hit.place, seen.value));
        body.line(format!("{} of its {elements} {kind} {verb} one", seen.count));
        let notes = [
            (seen.when == When::Before, "this is from before the launch"),
            (seen.when == When::After && seen.role == Role::Read, "the launch did not change this buffer"),
            (!seen.exact, "the buffer's end is an estimate, so the element may be a neighbour's; see --exact-extents"),
            (
                seen.may_be_unwritten,
                "it was new memory; --dump-when both would show whether the kernel wrote that element",
            ),
            (seen.after_graph, "the dump was taken after the whole graph, so a later node may have written it"),
        ];
        body.lines(notes.iter().filter(|note| note.0).map(|note| note.1));
        body.lines(details);
    }

    fn origin(&mut self, hit: &Hit) {
        let carrier =
            |Carrier { place, count, element, index, certain, launch, kernel, labels, function }: &Carrier| {
                let writer = match (launch, function) {
                    (Some(launch), _) => {
                        format!("last written by {}", labels.title(*launch, kernel.as_deref().unwrap_or("?")))
                    }
                    (_, Some(function)) => format!("last written by {function}"),
                    _ => "no launch or call is known to have written it".into(),
                };
                let doubt = if *certain { "" } else { ", perhaps never read" };
                let element = element_text(*element, index.as_deref());
                format!("{place} held {count} beforehand, the first at {element}{doubt}; {writer}")
            };
        let mut lines: Vec<_> = hit.inherited_from.iter().map(carrier).collect();
        let verdict = match hit.origin {
            Origin::Born if hit.is_origin_checked => {
                "It was born there: --check saw none in the launch's other buffers"
            }
            Origin::Born => "It was born there: the launch's buffers held none beforehand",
            Origin::Inherited => "It was inherited",
            Origin::Unknown => {
                lines.extend(
                    hit.unknown_before.iter().map(|place| format!("no dump shows what {place} held beforehand")),
                );
                "Whether it was born there is unknown"
            }
        };
        if lines.is_empty() {
            self.document.line(format!("{verdict}."))
        } else {
            self.document.list(format!("{verdict}:"), lines)
        }
    }

    fn inputs(&mut self, hit: &Hit) {
        let buffers = hit.inputs.iter().map(|input| {
            format!(
                "{}{} = {}{}",
                input.place,
                field_text(input.field.as_deref()),
                input.value,
                if input.when == When::After { " (after the launch)" } else { "" }
            )
        });
        self.document.list(format!("Its inputs at {}:", element_text(hit.element, hit.index.as_deref())), buffers);
        self.document.list("Its scalars:", hit.scalar_lines.clone());
    }

    fn spread(&mut self, hit: &Hit) {
        let lines = hit.spread.iter().map(|spread| {
            let launch = spread.labels.title(spread.launch, &spread.kernel);
            format!("{launch}: {} of {} elements of {}", spread.count, spread.elements, spread.place)
        });
        self.document.list(format!("It spread to {}:", counted(hit.spread.len() as u64, "later launch")), lines);
    }

    fn advice(&self, hit: &Hit) -> Option<String> {
        let process = self.process(hit)?;
        let undumped = hit.inherited_from.iter().find_map(|carrier| carrier.launch);
        let advice = match (hit.origin, undumped) {
            (Origin::Inherited, Some(launch)) if !process.launches.contains(launch) => {
                format!("To follow it back: {}", dump_command(self.run, process, launch, None))
            }
            _ if hit.seen.as_ref().is_none_or(|seen| hit.origin == Origin::Unknown && !has_all_inputs(hit, seen)) => {
                format!("To learn more: {}", dump_command(self.run, process, hit.launch, None))
            }
            _ => {
                let (run, arg) = (shell_word(&self.run.path.to_string_lossy()), hit.place.arg_text());
                let process =
                    if self.run.processes.len() > 1 { format!(" --process {}", hit.process) } else { String::new() };
                let before =
                    if hit.seen.as_ref().is_some_and(|seen| seen.when == When::Before) { " --when before" } else { "" };
                format!("To see the buffer: gputap show {run}{process} --launch {} --arg {arg}{before}", hit.launch)
            }
        };
        Some(advice)
    }
}

/// `element [2, 17, 0]` in a tensor, or else `element 70`.
fn element_text(element: u64, index: Option<&[u64]>) -> String {
    format!("element {}", index.map_or_else(|| element.to_string(), bracketed))
}

fn field_text(field: Option<&str>) -> String {
    field.map(|field| format!(", field {field}")).unwrap_or_default()
}

/// Whether dumps from both sides of the launch are there already.
fn has_all_inputs(hit: &Hit, seen: &Seen) -> bool {
    hit.unknown_before.is_empty() && !seen.after_graph && !hit.inherited_from.is_empty()
}
