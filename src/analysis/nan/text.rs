//! Tells what a hunt found.

use super::{Found, Hit, Hunt, kept, ranks};
use crate::analysis::dump_command;
use crate::document::{Document, Line};
use crate::run::{Has, LaunchLabels, Process, Run};
use gputap_format::chains::{Bad, Birth, Chain, Fate, Link, Origin};
use gputap_format::index::{Labels, LastWrite, Place};
use gputap_format::text::{counted, shell_word};

/// How many of a chain's later links are shown at its start. Its last one always is.
const SHOWN_LINKS: usize = 6;

impl Hunt {
    pub fn tell(&self, run: &Run) -> Document {
        let mut text = Text { document: Document::default(), run, hunt: self };
        text.outcome();
        if self.handled > 0 {
            let findings = counted(self.handled, "finding");
            text.document.line(format!("A loss scaler handled {findings}; `gputap findings --all` lists them."));
        }
        text.document.list("Left out or ignored, though --check found it:", self.left_out.clone());
        text.scope();
        text.document
    }
}

struct Text<'a> {
    document: Document,
    run: &'a Run,
    hunt: &'a Hunt,
}

/// `step 12, forward, decoder.ffn, aten::mm (launch 7), at model.py:88`.
fn title(link: &Link) -> String {
    LaunchLabels::from(&link.labels).title(link.launch, &link.kernel)
}

fn plural(kind: Bad) -> &'static str {
    ["NaNs", "infinities", "large values"][kind as usize]
}

impl<'a> Text<'a> {
    fn outcome(&mut self) {
        let (hunt, document) = (self.hunt, &mut self.document);
        let noun = if hunt.with_inf { "NaN or infinity" } else { "NaN" };
        match hunt.hits.first().zip(hunt.chains.split_first()) {
            Some((hit, (main, others))) => {
                self.chain(main, hit);
                self.document.lines(self.advice(main).unwrap_or_default());
                self.others(main, others);
            }
            None if hunt.is_found() => document.list(format!("--check found a {noun}:"), hunt.unplaced.clone()),
            None if !hunt.missed.is_empty() => {
                document.line(format!("Cannot tell: no {noun} was seen, but not everything could be examined."))
            }
            None if hunt.tally.passed_over > 0 => document.line(format!("No {noun} in what is in scope.")),
            None if hunt.only_held => document.line(format!("No launch made a {noun}.")),
            None => document.line(format!("No {noun}.")),
        }
    }

    fn scope(&mut self) {
        let hunt = self.hunt;
        self.document.lines(self.run.narrowed_checks().map(|line| format!("Note that {line}.")));
        if hunt.only_held {
            self.document
                .line("Not counted: values that were in a dump's memory already, and that no launch passed on.");
        }
        if hunt.checked > 0 {
            let coverages = self.run.processes.iter().filter_map(|process| process.coverage);
            let coverage = coverages.reduce(|sum, more| sum + more).map(|sum| format!(": {sum}")).unwrap_or_default();
            let launches = counted(hunt.checked, "launch");
            self.document.line(format!("--check looked at {launches} as the program ran{coverage}."));
            if hunt.tally.passed_over == 0 {
                return;
            }
        }
        self.document.lines(crate::analysis::stale_line(hunt.stale));
        hunt.tally.tell(&mut self.document, "Examined", "passed over");
    }

    fn process(&self, found: &Found) -> Option<&'a Process> {
        self.run.processes.iter().find(|process| process.number == found.process)
    }

    /// `, on rank 3`, where the run has several processes.
    fn whose(&self, found: &Found) -> String {
        match (found.rank, self.process(found)) {
            _ if self.run.processes.len() == 1 && found.rank.is_none() => String::new(),
            (Some(rank), _) => format!(", on rank {rank}"),
            (None, process) => format!(", in {}", process.map(Process::title).unwrap_or_default()),
        }
    }

    fn headline(&self, main: &Found) -> String {
        let Chain { birth, cause, read_back, fate, .. } = &main.chain;
        let outcome = match (read_back, fate) {
            (Some(read), _) => {
                format!("reached the host{}", read.step.map(|it| format!(" in step {it}")).unwrap_or_default())
            }
            (None, Fate::Lasted) if self.receivers(main) > 0 => "reached other ranks".into(),
            (None, Fate::Lasted) => "lasted to the end".into(),
            (None, Fate::Absorbed | Fate::Handled) => "died out".into(),
            (None, Fate::Unknown) => "were seen".into(),
        };
        let beginning = match (cause, birth.origin) {
            (Some(_), _) => "began as infinities".into(),
            (None, Origin::Born) => format!("began in {}", title(&birth.link)),
            (None, _) => format!("first show in {}", title(&birth.link)),
        };
        format!("The {} that {outcome} {beginning}{}:", plural(birth.link.kind), self.whose(main))
    }

    /// How many other processes got bad values from a collective.
    fn receivers(&self, main: &Found) -> usize {
        let brought =
            self.hunt.chains.iter().filter(|it| it.process != main.process && ranks::brought_by(&it.chain).is_some());
        brought.map(|found| found.process).collect::<std::collections::BTreeSet<_>>().len()
    }

    fn chain(&mut self, main: &Found, hit: &Hit) {
        let (chain, receivers, headline) = (&main.chain, self.receivers(main), self.headline(main));
        let body = self.document.section(Line::about(main.process, headline));
        let of = |birth: &Birth| Some(hit).filter(|hit| hit.launch == birth.link.launch);
        match &chain.cause {
            Some(cause) => {
                tell_birth(body.section(title(&cause.link)), cause, false, of(cause));
                tell_birth(body.section(title(&chain.birth.link)), &chain.birth, true, of(&chain.birth));
            }
            None => tell_birth(body, &chain.birth, false, of(&chain.birth)),
        }
        body.lines(chain.doubt_line());
        if (1..chain.birth.link.launch).contains(&chain.finding) {
            body.line(format!("That place had made such values before, first in launch {}", chain.finding));
        }
        let links = &chain.spread;
        let is_shown = |at: usize| at < SHOWN_LINKS || at + 1 == links.len();
        let hidden = chain.omitted + links.len().saturating_sub(SHOWN_LINKS + 1) as u64;
        if !links.is_empty() {
            let list = body
                .section(format!("They spread to {}:", counted(links.len() as u64 + chain.omitted, "later launch")));
            for (at, link) in links.iter().enumerate().filter(|(at, _)| is_shown(*at)) {
                list.lines((at >= SHOWN_LINKS && hidden > 0).then(|| format!("... {hidden} more ...")));
                list.line(spread_line(link));
            }
        }
        if let Some(sent) = chain.sent.as_ref().filter(|_| receivers > 0) {
            let others = counted(receivers as u64, "other rank");
            body.line(format!("{} took them to {others}", collective_title(sent)));
        }
        body.lines(match (&chain.read_back, chain.fate) {
            (Some(read), _) => Some(format!("{} brought them to the host", read.function)),
            (None, Fate::Absorbed) => {
                Some("They were overwritten or freed, but a max or an argmax can hide a real bug".into())
            }
            (None, Fate::Unknown) => Some("What became of them is not known".into()),
            _ => None,
        });
        body.attribute_to(main.process);
    }

    fn others(&mut self, main: &Found, others: &[Found]) {
        let others: Vec<_> = others.iter().filter(|other| other.is_apart_from(main)).collect();
        let line = |found: &&Found| {
            let fate = match found.chain.fate {
                Fate::Lasted => "lasted",
                Fate::Absorbed | Fate::Handled => "died out",
                Fate::Unknown => "were not followed to their end",
            };
            let Chain { birth, cause, .. } = &found.chain;
            let first = cause.as_ref().unwrap_or(birth);
            let (values, whose) = (plural(birth.link.kind), self.whose(found));
            Line::about(found.process, format!("{values} from {}{whose}: they {fate}", title(&first.link)))
        };
        let mut lines: Vec<_> = others.iter().map(line).collect();
        lines.extend((self.hunt.omitted > 0).then(|| format!("and {} more", self.hunt.omitted).into()));
        let count = others.len() as u64 + self.hunt.omitted;
        self.document.list(format!("{}:", counted(count, "other chain")), lines);
    }

    fn advice(&self, main: &Found) -> Option<Vec<String>> {
        let (process, chain) = (self.process(main)?, &main.chain);
        let birth = chain.cause.as_ref().filter(|cause| cause.is_kept).unwrap_or(&chain.birth);
        let undumped = birth.held.iter().find_map(|held| match held.last_write {
            LastWrite::Launch(launch) if !held.is_left_over && !process.launches.contains(launch) => Some(launch),
            _ => None,
        });
        let has_dumps = |launch| process.launches.has(launch, Has::Dump);
        let launch =
            [birth.link.launch, chain.finding].into_iter().find(|&it| has_dumps(it)).unwrap_or(birth.link.launch);
        let chosen = if self.run.processes.len() > 1 { format!(" --process {}", main.process) } else { String::new() };
        let run = format!("{}{chosen}", shell_word(&self.run.path.to_string_lossy()));
        let next = match undumped.filter(|_| birth.origin == Origin::Inherited) {
            Some(launch) => format!("To follow it back: {}", dump_command(self.run, process, launch, None)),
            None if birth.origin == Origin::Unknown || !has_dumps(launch) => {
                format!("To learn more: {}", dump_command(self.run, process, launch, None))
            }
            None if launch != birth.link.launch => {
                format!("To see the buffers of that first time: gputap show {run} --launch {launch}")
            }
            None => format!("To see its buffers: gputap show {run} --launch {launch}"),
        };
        Some([vec![next], kept::lines(process, launch, &run)].concat())
    }
}

fn tell_birth(body: &mut Document, birth: &Birth, is_turned: bool, hit: Option<&Hit>) {
    let link = &birth.link;
    let verb = match birth.origin {
        _ if is_turned => "it turned them into",
        Origin::Born => "it made",
        Origin::Inherited | Origin::Unknown => "it wrote",
    };
    // Runs of version 0.1.0 have no count.
    let amount = if link.count > 0 { link.amount() } else { plural(link.kind).into() };
    let seen = hit.and_then(|hit| hit.seen.as_ref());
    let position = seen.filter(|_| link.index.is_none()).and_then(|seen| seen.x.zip(seen.y));
    let position = position.map(|(x, y)| format!(" (x {x}, y {y})")).unwrap_or_default();
    body.line(format!("{verb} {amount} in {}{}{position}", link.operand, link.first_text()));
    body.lines(birth.explanation());
    if let Some(hit) = hit {
        let unknown = hit.unknown_before.iter().filter(|_| birth.origin == Origin::Unknown);
        body.lines(unknown.map(|place| format!("no dump shows what {place} held beforehand")));
        let is_told = birth.held.iter().any(|held| held.is_of_birth);
        for carrier in hit.inherited_from.iter().filter(|carrier| carrier.certain && !is_told) {
            let writer = carrier.launch.zip(carrier.kernel.as_ref());
            body.lines(
                writer.map(|(launch, kernel)| format!("they came from {}", carrier.labels.title(launch, kernel))),
            );
        }
        body.lines(hit.scalar_lines.iter().take(SHOWN_LINKS));
    }
    if let Some(seen) = seen {
        let notes = [
            (!seen.exact, "the buffer's end is an estimate, so the element may be a neighbour's; see --exact-extents"),
            (seen.may_be_unwritten, "it was new memory; --check nan would show whether the kernel wrote that element"),
        ];
        body.lines(notes.iter().filter(|note| note.0).map(|note| note.1));
    }
    body.lines(LaunchLabels::from(&link.labels).details(&link.kernel));
}

/// `step 12, backward, all-reduce 40 (launch 8400)`.
fn collective_title(link: &Link) -> String {
    const NAMES: [(&str, &str); 5] = [
        ("AllReduce", "all-reduce"),
        ("AllGather", "all-gather"),
        ("ReduceScatter", "reduce-scatter"),
        ("Broadcast", "broadcast"),
        ("SendRecv", "exchange"),
    ];
    let name = NAMES.iter().find(|name| link.kernel.contains(name.0)).map_or("collective", |name| name.1);
    let operator = Some(format!("{name} {}", link.collective.unwrap_or(0)));
    let place = Place { phase: link.labels.place.phase, operator, ..Place::default() };
    Labels { step: link.labels.step, place }.launch_title(link.launch, &link.kernel)
}

fn spread_line(link: &Link) -> String {
    let through = link.copied_by.as_ref().map(|function| format!(", through {function}")).unwrap_or_default();
    let doubt = if link.is_doubtful {
        "; they have the bits that they had, so it may have left them or made them anew"
    } else {
        ""
    };
    format!("{}{through}: {} in {}{doubt}", title(link), link.amount(), link.operand)
}
