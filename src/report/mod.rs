//! One HTML file to browse a run in. Each part has a share of the file's size, and says what did not fit.

mod against;
mod blobs;
mod catalog;
mod causes;
mod contents;
mod events;
mod figures;
mod launches;
mod model;
mod overview;
mod page;
mod sample;
mod script;
mod secrets;
mod sheets;

pub use secrets::Secrets;

use crate::analysis::diff::Diff;
use crate::analysis::nan::Hunt;
use crate::analysis::{Scope, Typing, values};
use crate::data::picture::{COLOR_MAP, INF_COLOR, NAN_COLOR};
use crate::document::Document;
use crate::findings::{self, Findings, Scan};
use crate::run::{Has, Process, Run};
use crate::timing::{Loops, Row, Table, Tally};
use crate::verdict::Verdict;
use anyhow::Result;
use blobs::{Blob, Blobs};
use catalog::{Catalog, DumpId};
use causes::Causes;
use events::{Events, Lister};
use figures::Figures;
use gputap_format::index::{Concern, FindingKind, Gap, When};
use gputap_format::text::{counted, printable};
use launches::Describer;
use model::Model;
use overview::{Overview, within};
use serde::Serialize;
use serde_json::{Value, json};
use sheets::Sheets;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::Write;

/// The most bytes of a name in a list.
const LONGEST_NAME: usize = 200;
/// The most rows of each kind in the table of times.
const MOST_TIMES: usize = 100;
/// The most gaps at the top of the page. Those of the run are all listed further down.
const MOST_GAPS: usize = 10;

/// An analysis, and what its own command prints of it.
pub struct Told<T> {
    pub result: T,
    pub words: Document,
}

pub struct Report<'a> {
    pub run: &'a Run,
    pub nan: Told<Hunt>,
    pub against: Option<(&'a Run, Told<Diff<'a>>)>,
    /// The launches whose dumps are shown.
    pub scope: &'a Scope,
    pub typing: &'a Typing,
    pub most_bytes: u64,
    pub secrets: &'a Secrets,
}

/// What the page lacks: one sentence a topic.
#[derive(Default, Serialize)]
pub struct LeftOut(pub BTreeMap<String, String>);

impl LeftOut {
    fn say(&mut self, topic: &str, sentence: String) {
        self.0.insert(topic.into(), sentence);
    }

    fn count(&mut self, topic: &str, count: usize, noun: &str, rest: &str) {
        if count > 0 {
            self.say(topic, format!("{} {rest}.", counted(count as u64, noun)));
        }
    }
}

impl Report<'_> {
    /// Returns the page's size, and what it lacks.
    pub fn write(&self, out: &mut impl Write) -> Result<(u64, LeftOut)> {
        let (mut blobs, mut left_out) = (Blobs::default(), LeftOut::default());
        let Journals { findings, times, events, launches, races, mut model, causes } =
            read_journals(self.run, self.secrets, self.most_bytes / 3)?;
        let (rows, sheets) = events.finish(&mut blobs, &mut left_out)?;

        let diff = self.against.as_ref().map(|(_, diff)| &diff.result);
        let figures = self.read_values(&mut model, diff)?;
        diff.inspect(|diff| model.compare(diff));
        let has_model = model.finish(self.secrets, &mut blobs, &mut left_out)?;
        let (first_nan, first_difference) = (self.first_nan(&findings), diff.and_then(against::first_difference));
        let blamed = findings.found.iter().filter_map(|found| found.process.zip(found.finding.launch));
        let focus = [first_nan, first_difference].into_iter().flatten().map(|id| (id.process, id.launch)).chain(blamed);
        let focus: HashSet<_> = focus.chain(diff.and_then(against::jump)).collect();
        let (launches, lost) = launches.finish("launches", &focus, self.most_bytes / 8, &mut blobs);
        left_out.count("arguments", lost, "launch", "without labels and arguments; a larger --size brings them in");
        let catalog = Catalog::choose(self.run, self.scope, focus.clone(), self.most_bytes, &mut left_out);
        let spare = self.most_bytes.saturating_sub(blobs.bytes() + catalog.list_bytes());
        let (figures, lost) = figures.finish("figures", &focus, spare / 2, &mut blobs);
        left_out.count("figures", lost, "launch", "without the figures of --values; gputap values has them");
        let position = |id: Option<DumpId>| catalog.position(id?);

        let list_room = self.most_bytes / 50;
        let mut runs = vec![Overview::of(self.run, &findings, Some(&catalog), self.secrets, list_room, &mut left_out)];
        let mut against = Value::Null;
        if let Some((other, Told { result: diff, words })) = &self.against {
            runs.push(Overview::of(other, &findings::collect(other)?, None, self.secrets, list_room, &mut left_out));
            blobs.add("growth".into(), Blob::of_json(&against::growth(diff, &catalog, &mut left_out))?);
            let setups = diff.pairs.iter().take(1).flat_map(|pair| &pair.setup).map(|change| json!(change));
            against = json!({
                "same": (diff.verdict() != Verdict::Incomplete).then_some(!diff.is_found()), "words": self.words(words),
                "dump": position(first_difference), "setups": within(setups.collect(), self.secrets, list_room).0,
            });
            left_out.say("other", "The calls and the timeline of B; gputap report has them for that run.".into());
        }
        let nan = (catalog.dumps > 0 || first_nan.is_some()).then(
            || json!({ "found": first_nan.is_some(), "words": self.words(&self.nan.words), "dump": position(first_nan) }),
        );
        let missed = self.missed(&findings);
        let is_found = findings.counting().next().is_some() || first_nan.is_some() || diff.is_some_and(Diff::is_found);
        let (all_races, races) = (races.len(), within(races, self.secrets, list_room).0);
        left_out.count("races", all_races - races.len(), "race", "on the timeline; gputap timeline marks them all");
        let mut summary = json!({
            "verdict": Verdict::of(is_found, &missed), "missed": self.gap_lines(&missed),
            "runs": runs, "nan": nan, "against": against, "dumps": catalog.dumps, "rows": rows, "sheets": sheets,
            "timed": times.iter().any(|row| row.kind.is_on_device() && row.timed > 0),
            "stats": longest_times(&times, &mut left_out), "races": races, "launches": launches, "figures": figures,
            "has_model": has_model,
            "causes": causes.finish(self.run, &findings, &self.nan.result, self.secrets, list_room),
            "colors": { "map": &COLOR_MAP[..], "nan": NAN_COLOR, "inf": INF_COLOR },
        });

        self.secrets.mask_all(&mut summary);
        if self.secrets.has_masked() {
            left_out.say("secrets", "Passwords, tokens and keys, shown as ***; --keep-secrets leaves them in.".into());
        }

        let room = self.most_bytes.saturating_sub(page::bytes(&summary, &blobs) + ROOM_FOR_LEFT_OUT);
        let counterparts = diff.map(against::counterparts).unwrap_or_default();
        catalog.pack(&counterparts, self.typing, room, &mut blobs, &mut left_out)?;
        summary["left_out"] = json!(left_out);
        page::write(out, &summary, &blobs)?;
        Ok((page::bytes(&summary, &blobs), left_out))
    }

    /// Gives the model the figures of its tensors, and returns those that `--values` has recorded.
    fn read_values(&self, model: &mut Model, diff: Option<&Diff>) -> Result<Sheets> {
        let mut figures = Figures::new(diff);
        let has_values =
            |it: &Process| it.launches.any_has(Has::Figures) || (model.covers(it) && it.launches.any_has(Has::Dump));
        if self.run.processes.iter().any(has_values) {
            let processes: HashMap<_, _> = self.run.processes.iter().map(|it| (it.number, it)).collect();
            let (scope, typing) = (Scope::default(), self.typing.clone());
            values::read(self.run, &values::Options { scope, arg: None, tensor: None, typing }, |row| {
                let process = processes[&row.process];
                model.add_tensor(process, &row);
                if process.launches.has(row.launch, Has::Figures) {
                    figures.add(&row, |name| self.secrets.mask(name))?;
                }
                Ok(())
            })?;
        }
        figures.into_sheets()
    }

    /// What keeps the page from saying that all is well.
    fn missed(&self, findings: &Findings) -> Vec<Gap> {
        let mut missed = findings.missed(self.run, Concern::ALL);
        // Of the search for NaNs, only what it passed over: a run need not have dumps.
        missed.extend(self.nan.result.tally.gaps());
        if let Some((_, diff)) = &self.against {
            missed.extend(diff.result.missed.iter().cloned());
        }
        missed
    }

    fn gap_lines(&self, gaps: &[Gap]) -> Vec<String> {
        let mut lines = Vec::new();
        for gap in gaps {
            let remedy = gap.remedy.as_ref().map_or_else(String::new, |remedy| format!("; {remedy}"));
            let mut line = format!("{}{remedy}", gap.message);
            self.make_fit(&mut line);
            if !lines.contains(&line) && lines.len() < MOST_GAPS {
                lines.push(line);
            }
        }
        lines
    }

    fn words(&self, document: &Document) -> Value {
        let mut blocks = document.clone();
        blocks.rewrite(&|text| self.make_fit(text));
        json!({ "headline": blocks.take_headline(), "blocks": blocks })
    }

    /// A secret that was cut short could no longer be told, so masking comes first.
    fn make_fit(&self, text: &mut String) {
        self.secrets.mask(text);
        *text = printable(text).into_owned();
        shorten(text, 1000);
    }

    /// A NaN that the user has declared expected is no problem in the dumps either.
    fn first_nan(&self, findings: &Findings) -> Option<DumpId> {
        let expected = findings.expected.iter().filter(|found| found.finding.kind == FindingKind::Nan);
        let expected: Vec<_> = expected.filter_map(|found| found.process.zip(found.finding.launch)).collect();
        let hit = self.nan.result.hits.iter().find(|hit| !expected.contains(&(hit.process, hit.launch)))?;
        let (arg, arg_offset, when) = (hit.place.arg, hit.place.arg_offset, hit.seen.as_ref().map(|seen| seen.when));
        Some(DumpId { process: hit.process, launch: hit.launch, arg, arg_offset, when: when.unwrap_or(When::After) })
    }
}

/// Its sentences are known last.
const ROOM_FOR_LEFT_OUT: u64 = 8000;

/// What one pass over the journals gives.
struct Journals {
    findings: Findings,
    times: Vec<Row>,
    events: Events,
    launches: Sheets,
    races: Vec<Value>,
    model: Model,
    causes: Causes,
}

fn read_journals(run: &Run, secrets: &Secrets, room: u64) -> Result<Journals> {
    let (mut findings, mut table, mut events) = (Findings::default(), Table::default(), Events::new(room));
    let (loops, whole_run, mut races) = (Loops::default(), Scope::default(), Vec::new());
    let mut launches = Sheets::default();
    let (mut model, mut causes) = (Model::new(run, room), Causes::default());
    for process in &run.processes {
        let mut describer = Describer::new(&mut launches, process, secrets);
        let (mut scan, mut tally) = (Scan::new(run, process), Tally::new(&mut table, process, &loops)?);
        let (mut lister, journal) =
            (Lister::new(&mut events, run, process, &whole_run, secrets)?, process.journal()?.with_each_repeat());
        let dropped_calls = journal.dropped_calls;
        for item in journal {
            scan.see(&item);
            tally.see(&item);
            lister.see(&item)?;
            describer.see(&item)?;
            model.see(process, &item);
            causes.see(process, &item);
        }
        describer.close_sheet()?;
        scan.finish(dropped_calls, &mut findings);
        tally.finish();
        races.extend(lister.finish());
    }
    causes.see_unfinished(&findings);
    findings.add_ending(run);
    Ok(Journals { findings, times: table.into_rows(), events, launches, races, model, causes })
}

fn longest_times(rows: &[Row], left_out: &mut LeftOut) -> Vec<Value> {
    let kept = rows.chunk_by(|a, b| a.kind == b.kind).flat_map(|kind| kind.iter().take(MOST_TIMES));
    let kept: Vec<_> = kept.map(|row| json!(Row { name: short(&row.name, LONGEST_NAME), ..row.clone() })).collect();
    left_out.count("times", rows.len() - kept.len(), "row", "with the least time; gputap stats has them");
    kept
}

/// As many as the page shows.
fn four_digits(value: f64) -> f64 {
    format!("{value:.3e}").parse().unwrap_or(value)
}

/// Cuts a text to about `most` bytes, and says whether it had to.
fn shorten(text: &mut String, most: usize) -> bool {
    let end = (most..text.len()).find(|&end| text.is_char_boundary(end));
    end.inspect(|&end| text.replace_range(end.., "…")).is_some()
}

fn short(text: &str, most: usize) -> String {
    let mut text = text.to_owned();
    shorten(&mut text, most);
    text
}
