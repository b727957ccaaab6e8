//! Tells where two runs or two files part.

use super::answer::{OfFiles, commands};
use super::jump::{Jump, Kind, distance_text, share, tell_course};
use super::{Change, CodeComparison, Detail, Diff, Difference, Growth, Pair, Parting, State};
use crate::analysis::{Role, stale_line};
use crate::data::picture::Painter;
use crate::data::{Accuracy, Comparison, Tolerance, rounded, terminal};
use crate::document::{Align, Document, Line, Table};
use crate::run::{Has, Process, Run};
use crate::verdict::Verdict;
use anyhow::Result;
use gputap_format::figures::RESOLUTION;
use gputap_format::text::counted;

/// The most rows of the table of later launches.
const LISTED: u64 = 10;
/// Longer values are cut; JSON has them whole.
const WIDEST_VALUE: usize = 100;
const WIDEST_LINE: usize = 300;
const WIDEST_KERNEL: usize = 48;

#[derive(Clone, Copy)]
pub struct Telling {
    pub tolerance: Tolerance,
    /// The output is a terminal that can show a picture.
    pub draws: bool,
}

impl OfFiles<'_> {
    pub fn tell(&self, telling: Telling) -> Result<Document> {
        let (mut document, Self { comparison, detail, .. }) = (Document::default(), self);
        let elements = counted(comparison.elements, "element");
        if self.is_same() {
            let headline = format!("The files agree in all {elements} of {}.", detail.dumps[0].type_text());
            document.section(headline).lines(agreement(comparison));
            return Ok(document);
        }
        let body = document.section("The files differ:");
        if detail.shape != self.shape_b {
            let [a, b] = [detail.shape, self.shape_b]
                .map(|shape| format!("{} x {} elements of {} B", shape.width, shape.height, shape.elemsize));
            let common = if comparison.count == 0 { "which agree" } else { "of which" };
            body.lines([format!("A has {a}, B has {b}"), format!("they have {elements} in common, {common}")]);
        }
        telling.elements(body, comparison, detail)?;
        body.lines(
            self.relative
                .filter(|_| comparison.max_ulp > 0)
                .map(|it| format!("the relative distance is {}", share(it))),
        );
        Ok(document)
    }
}

impl Diff<'_> {
    pub fn tell(&self, runs: [&Run; 2], telling: Telling) -> Result<Document> {
        let mut document = Document::default();
        match self.pairs.first().and_then(|pair| Some((pair, pair.parting.as_ref()?))) {
            Some((pair, parting)) => telling.parting(&mut document, pair, parting, &which(runs, pair))?,
            None if self.is_found() => {}
            None => {
                let headline = match self.verdict() {
                    Verdict::Incomplete => "Cannot tell: no difference was seen, but not everything could be compared.",
                    _ if self.tally.passed_over > 0 => "No difference in the buffers that could be compared.",
                    _ => "No difference in any buffer.",
                };
                let errors = self.pairs.iter().map(|pair| pair.tolerated).reduce(|a, b| a.merge(b));
                let distance = self.pairs.iter().map(|pair| pair.tolerated_distance).fold(0.0, f64::max);
                let distance =
                    (distance > 0.0).then(|| format!("the largest relative distance is {}", share(distance)));
                document.section(headline).lines(errors.as_ref().and_then(agreement).into_iter().chain(distance));
            }
        }
        if let Some((pair, read_back)) = self.pairs.first().and_then(|pair| Some((pair, pair.read_back.as_ref()?))) {
            let head = format!("All launches are equal, but a read-back brought other bytes{}:", which(runs, pair));
            document.list(head, read_back.lines(pair.sides[0].number));
        }
        if let Some(ending) = &self.ending {
            let which = ending.pair.map(|at| which(runs, &self.pairs[at])).unwrap_or_default();
            document.list(format!("The runs end differently{which}:"), ending.lines());
        }
        if let [pair, others @ ..] = &self.pairs[..] {
            let others = others.iter().filter_map(|pair| Some((pair, &pair.parting.as_ref()?.first)));
            let others = others.map(|(pair, first)| {
                title(&format!("{}: ", sides(pair)), pair, first).then(&format!(", {}", first.place))
            });
            document.list("Other processes part too:", others);
            if !pair.is_unrelated {
                circumstances(&mut document, pair);
            }
            let is_measured = pair.sides.iter().all(|side| side.launches.any_has(Has::Figures));
            let head =
                if is_measured { "To see the elements:" } else { "Only hashes were recorded. To see the values:" };
            document.list(head, commands(runs, pair));
        }
        self.tally.tell(&mut document, "Compared", "not compared");
        Ok(document)
    }
}

impl Telling {
    fn parting(self, document: &mut Document, pair: &Pair, parting: &Parting, which: &str) -> Result<()> {
        let (first, jump, process) = (&parting.first, pair.jump.as_ref(), pair.sides[0].number);
        // What the user is after comes first.
        let is_first = |jump: &Jump| {
            jump.kind == Kind::Unexplained && jump.spot.launch == first.launch && jump.seen_at.launch == first.launch
        };
        jump.filter(|jump| jump.is_proven() && !is_first(jump)).inspect(|jump| jump.tell(document, process, which));
        let body = document.section(title("The first difference is in ", pair, first).then(&format!("{which}:")));
        let role = match (first.role, parting.growth.count) {
            (Role::Read, 0) => ", an input; no output is known to differ",
            (Role::Read, _) => ", an input",
            _ => "",
        };
        body.line(format!("{}{role}", first.place));
        if let [Some(a), Some(b)] = &first.forms
            && a != b
        {
            let rows = if first.is_cropped { ", and was compared on the rows that both have" } else { "" };
            body.line(format!("it is {a} in A and {b} in B{rows}"));
        } else if first.bytes != first.bytes_b {
            body.line(format!("it has {} bytes in A and {} in B", first.bytes, first.bytes_b));
        }
        match first.comparison.as_ref().zip(parting.detail.as_ref()) {
            Some((comparison, detail)) => self.elements(body, comparison, detail)?,
            None if first.relative.is_some() && self.tolerance.of_elements() != Tolerance::default() => {
                body.line("--atol, --rtol and --ulp need dumps; the tolerance for --values is --distance")
            }
            None if first.relative.is_some() => {}
            None if self.tolerance == Tolerance::default() => body.line("its hashes differ"),
            None => body.line("its hashes differ, and no tolerance applies to hashes"),
        }
        if let Some((relative, accuracy)) = first.relative.zip(first.accuracy) {
            let beyond = if jump.is_some_and(is_first) { ", which is more than rounding explains" } else { "" };
            body.line(match accuracy {
                Accuracy::Estimate if relative < RESOLUTION => {
                    format!("its hashes differ, but its finite values by less than {RESOLUTION:e}")
                }
                _ => format!("the relative distance is {}{beyond}", distance_text(relative, accuracy)),
            });
        }
        let notes = [
            (!first.exact, "its end is an estimate, so the difference may be a neighbour's; see --exact-extents"),
            (first.after_graph, "it was taken after the whole graph, so a later node may have made the difference"),
            (
                parting.is_partly_unwritten() && first.comparison.is_some(),
                "it was new memory; --dump-when both would rule out elements that the kernel never wrote",
            ),
        ];
        body.lines(notes.iter().filter(|note| note.0).map(|note| note.1));
        body.lines(
            parting
                .operator_b
                .iter()
                .map(|operator| format!("the runs reach it in different ways: in B it is the result of {operator}")),
        );
        body.lines(first.labels.details(&first.kernel));
        let (cause, doubts) = parting.cause_text();
        document.section(cause).lines(doubts);
        inputs(document, process, parting);
        match &parting.changes[..] {
            [] if !parting.is_one_kernel => {}
            [] => document.line("Its work sizes and scalar arguments are equal."),
            changes => document.list("It was launched differently:", changes.iter().map(change)),
        }
        code(document, &parting.code);
        document.list("Its structs differ, perhaps only in padding:", parting.struct_changes.iter().map(change));
        match jump {
            Some(jump) if !jump.is_proven() => jump.tell(document, process, ""),
            None if pair.largest > 0.0 && !pair.has_unknown_errors => document.line(format!(
                "The error never jumps: rounding explains each step of it, up to {}.",
                share(pair.largest)
            )),
            None if pair.largest > 0.0 => {
                document.line("No jump of the error was seen, but it could not be followed everywhere.")
            }
            _ => {}
        }
        let focus = jump.map_or(&first.labels, |jump| &jump.seen_at.labels);
        if !tell_course(document, [first].into_iter().chain(&parting.growth.kept), focus, jump)
            || first.comparison.is_some()
        {
            growth(document, process, &parting.growth);
        }
        Ok(())
    }

    fn elements(self, body: &mut Document, comparison: &Comparison, detail: &Detail) -> Result<()> {
        let (Some(first), Some(a), Some(b)) = (comparison.first, &detail.value, &detail.value_b) else { return Ok(()) };
        let (Comparison { count, elements, not_finite, .. }, dump) = (*comparison, &detail.dumps[0]);
        let verb = if count == 1 { "differs" } else { "differ" };
        let beyond = if self.tolerance.of_elements() == Tolerance::default() { "" } else { " beyond the tolerance" };
        body.line(format!("{count} of {elements} elements of {} {verb}{beyond}", dump.type_text()));
        body.line(format!("the first is {}: {a} in A, {b} in B", dump.place(first)));
        if comparison.max_ulp > 0 {
            body.line(format!("worst errors: {}", comparison.worst()));
        }
        if not_finite > 0 {
            body.line(format!("values with a NaN or an infinity on one side: {not_finite}"));
        }
        if dump.shape.height > 1 && self.draws {
            body.line("black where they agree, bright where the error is large:");
            let painter = Painter::difference(dump, &detail.dumps[1], self.tolerance, comparison.max_abs);
            body.coloured(terminal::draw(&painter)?);
        }
        Ok(())
    }
}

fn agreement(errors: &Comparison) -> Option<String> {
    (errors.max_ulp > 0).then(|| format!("worst errors within the tolerance: {}", errors.worst()))
}

/// Names the processes, where there are several.
fn which(runs: [&Run; 2], pair: &Pair) -> String {
    let is_many = runs.iter().any(|run| run.processes.len() > 1) || runs[0].path == runs[1].path;
    if is_many { format!(", with {}", sides(pair)) } else { String::new() }
}

fn inputs(document: &mut Document, process: u32, parting: &Parting) {
    let lines = parting.inputs.iter().filter_map(|input| {
        let [ours, theirs] = [(0, &input.written_by), (1, &input.written_by_b)]
            .map(|(side, plain)| input.writers[side].as_ref().or(plain.as_ref()));
        let writer = ours.map(|writer| format!("; last written by {writer}")).unwrap_or_default();
        let other = theirs.filter(|_| theirs != ours);
        let other = other.map(|writer| format!("; in B by {writer}")).unwrap_or_default();
        let text = match input.state {
            State::Differs => {
                let amount =
                    input.relative.filter(|it| *it > 0.0).map(|it| format!(", by {}", share(it))).unwrap_or_default();
                Some(format!("{} differed beforehand{amount}{writer}", input.place))
            }
            State::Unknown => Some(format!("what {} held beforehand is unknown{writer}", input.place)),
            _ if !input.causes.is_empty() => Some(format!("{} differed within the tolerance{writer}", input.place)),
            State::Equal | State::EqualAfterwards => None,
        };
        Some(Line::about(process, text?).then(&other))
    });
    let lines: Vec<_> = lines.collect();
    match parting.inputs_equal {
        Some(true) if parting.inputs.is_empty() => document.line("It has no input buffers."),
        Some(true) if lines.is_empty() => document.line("Its inputs were still equal."),
        Some(true) => document.list("Its inputs still agreed, but:", lines),
        Some(false) => document.list("Its inputs were not equal:", lines),
        None if lines.is_empty() && !parting.is_one_kernel => {}
        None if lines.is_empty() => document.line("Some of its inputs were not recorded; the others were equal."),
        None => document.list("No input is known to have differed, but:", lines),
    }
}

fn code(document: &mut Document, code: &CodeComparison) {
    let is_unkept = code.has_other_text() && code.lines.is_empty();
    let hint = is_unkept.then(|| "to see the lines, record both runs with --programs".into());
    let lines = code.lines.iter().map(|line| line.chars().take(WIDEST_LINE).collect());
    document.list("Its code differs:", code.changes.iter().map(change).chain(lines).chain(hint));
}

/// The next few launches, and then some at even steps up to the last.
fn growth(document: &mut Document, process: u32, growth: &Growth) {
    const NEXT: u64 = 4;
    let Some(last) = growth.count.checked_sub(1) else { return };
    let position = |row: u64| match row.checked_sub(NEXT) {
        Some(step) if growth.count > LISTED => NEXT + (last - NEXT) * step / (LISTED - NEXT - 1),
        _ => row,
    };
    let heads = ["launch", "kernel", "arg", "distance", "elements", "absolute", "relative", "ULP"];
    let columns = match () {
        () if growth.kept.iter().any(|later| later.comparison.is_some()) => heads.len(),
        () => 3 + usize::from(growth.kept.iter().any(|later| later.relative.is_some())),
    };
    let has_terms = growth.kept.iter().any(|later| !later.labels.terms().is_empty());
    let heads = has_terms.then_some(&"where").into_iter().chain(&heads[..columns]);
    let mut table = Table::new(heads.map(|&head| (head, Align::Left)));
    table.process = Some(process);
    for later in (0..growth.count.min(LISTED)).map(|row| growth.near(position(row))) {
        let figures = later.comparison.map_or(["?"; 4].map(String::from), |errors| {
            let infinite = if errors.not_finite > 0 { " and NaN or Inf" } else { "" };
            [
                format!("{} of {}", errors.count, errors.elements),
                rounded(errors.max_abs) + infinite,
                rounded(errors.max_rel),
                errors.max_ulp.to_string(),
            ]
        });
        let mut kernel = later.kernel.clone();
        if let Some((end, _)) = kernel.char_indices().nth(WIDEST_KERNEL) {
            kernel.replace_range(end.., "...");
        }
        let arg = later.place.tensor.clone().unwrap_or_else(|| later.place.arg_text());
        let cells = [later.launch.to_string(), kernel, arg, later.relative.map_or("?".into(), share)]
            .into_iter()
            .chain(figures)
            .take(columns);
        table.row(has_terms.then(|| later.labels.terms()).into_iter().chain(cells));
    }
    let some = if growth.count > LISTED { ", such as" } else { "" };
    document.section(format!("Outputs differ in {}{some}:", counted(growth.count, "later launch"))).table(table);
}

fn circumstances(document: &mut Document, pair: &Pair) {
    let of_a = |text: String| Line::about(pair.sides[0].number, text);
    if let Some(input) = &pair.harmless_input {
        let rest = format!(" had an input that differed, {}, and equal outputs.", input.place);
        document.line(title("Earlier, ", pair, input).then(&rest));
    }
    if let Some((launch, kernel, changes)) = &pair.harmless_changes {
        let launch = pair.sides[0].labels_at(*launch).name(*launch, kernel);
        let head = format!("With no difference in its buffers, {launch} was launched differently:");
        document.list(of_a(head), changes.iter().map(change));
    }
    if let Some((launch, kernel, changes)) = &pair.harmless_code {
        let launch = pair.sides[0].labels_at(*launch).name(*launch, kernel);
        let head = format!("With no difference in its buffers, {launch} had other code:");
        document.list(of_a(head), changes.iter().map(change));
    }
    for (side, process, launches) in [0, 1].map(|at| (["A", "B"][at], pair.sides[at], &pair.unpaired[at])) {
        if launches.is_empty() {
            continue;
        }
        let name = |&(launch, kernel): &(u64, &str)| process.labels_at(launch).name(launch, kernel);
        let some: Vec<_> = launches.iter().take(3).map(name).collect();
        let more = if launches.len() > some.len() {
            format!(" and {} more", launches.len() - some.len())
        } else {
            String::new()
        };
        let separator = if some.iter().any(|name| name.contains(',')) { "; " } else { ", " };
        let line = format!("Only {side} has {}{more}.", some.join(separator));
        document.line(if side == "A" { of_a(line) } else { line.into() });
    }
    document.lines(stale_line(pair.stale));
    if pair.cropped > 0 {
        document.line(format!(
            "The sizes differ, so {} compared on the rows that both runs have.",
            counted(pair.cropped, "buffer") + if pair.cropped == 1 { " was" } else { " were" }
        ));
    }
    if !pair.setup.is_empty() {
        document.section("The set-ups differ:").lines(pair.setup.iter().map(change));
    }
}

/// The launch's title behind `start`, with its number in B if that is another.
fn title(start: &str, pair: &Pair, difference: &Difference) -> Line {
    let title = difference.labels.title(difference.launch, &difference.kernel);
    let title = Line::about(pair.sides[0].number, format!("{start}{title}"));
    if difference.launch == difference.launch_b {
        title
    } else {
        title.then(&format!(", which is launch {} in B", difference.launch_b))
    }
}

fn sides(pair: &Pair) -> String {
    let name = |process: &Process| {
        process.info.rank.map_or(format!("process {}", process.number), |rank| format!("rank {rank}"))
    };
    format!("{} as A and {} as B", name(pair.sides[0]), name(pair.sides[1]))
}

/// Long values are shown from a little ahead of where they part.
pub(super) fn change(Change { what, a, b, type_name, .. }: &Change) -> String {
    let common = a.chars().zip(b.chars()).take_while(|(a, b)| a == b).count();
    let start = if common > WIDEST_VALUE / 2 { common - WIDEST_VALUE / 4 } else { 0 };
    let [a, b] = [a, b].map(|text| {
        let part: String = text.chars().skip(start).take(WIDEST_VALUE).collect();
        let dots = |is_cut| if is_cut { "..." } else { "" };
        format!("{}{part}{}", dots(start > 0), dots(text.chars().count() > start + WIDEST_VALUE))
    });
    let declared = type_name.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
    format!("{what}: {a} in A, {b} in B{declared}")
}
