//! The model's tree against the steps: phases, modules, operators and tensors, with what each did in each step.

use super::blobs::{Blob, Blobs};
use super::{LONGEST_NAME, LeftOut, Secrets, four_digits, short};
use crate::analysis::diff::Diff;
use crate::analysis::values::Row;
use crate::run::{Item, LaunchLabels, Process, Run};
use anyhow::Result;
use gputap_format::index::Phase;
use gputap_format::journal::{Note, Work};
use serde_json::{Value, json};
use std::collections::{HashMap, HashSet};

const MOST_NODES: usize = 20_000;
const MOST_TURNS: u32 = 8;
/// More would slow the page down, whatever its size.
const MOST_CELLS: u64 = 400_000;
/// What a cell takes in the page, at most.
const CELL_BYTES: u64 = 24;

/// What a node's launches did in the steps of one column.
#[derive(Clone, Copy, Default)]
struct Cell {
    column: u64,
    /// The first with a NaN or an infinity; else the one with the largest value, error or time.
    launch: u64,
    finite: f64,
    rms: f64,
    peak: f64,
    nan: u64,
    inf: u64,
    time_ns: u64,
    error: Option<f64>,
}

struct Node {
    parent: Option<usize>,
    name: String,
    process: u32,
    /// Neither an operator nor a tensor: a process, a phase or a module.
    is_module: bool,
    /// By column. The page adds up those of a node's descendants.
    cells: Vec<Cell>,
}

pub struct Model {
    nodes: Vec<Node>,
    by_name: HashMap<(Option<usize>, String), usize>,
    /// The processes that have steps, modules or operators.
    models: HashSet<u32>,
    steps_in_column: u64,
    cells: u64,
    most_cells: u64,
    /// Figures whose node did not fit.
    unplaced: usize,
    jump: Value,
    /// The latest backward node with its step, and how often it has written each of its tensors' places since it began.
    running: Option<(usize, Option<u64>)>,
    turns: HashMap<String, u32>,
}

impl Cell {
    fn merge(&mut self, other: Self) {
        let weight = |cell: &Self| (cell.peak, cell.error, cell.time_ns);
        if self.nan + self.inf == 0 && (other.nan + other.inf > 0 || weight(&other) > weight(self)) {
            self.launch = other.launch;
        }
        let finite = self.finite + other.finite;
        let part = |cell: &Self| cell.rms * (cell.finite / finite.max(1.0)).sqrt();
        (self.rms, self.finite, self.peak) = (part(self).hypot(part(&other)), finite, self.peak.max(other.peak));
        (self.nan, self.inf) = (self.nan + other.nan, self.inf + other.inf);
        self.time_ns += other.time_ns;
        self.error = [self.error, other.error].into_iter().flatten().reduce(f64::max);
    }
}

impl Model {
    pub fn new(run: &Run, room: u64) -> Self {
        Self {
            nodes: Vec::new(),
            by_name: HashMap::new(),
            models: run.processes.iter().filter(|it| is_model(it)).map(|it| it.number).collect(),
            steps_in_column: 1,
            cells: 0,
            most_cells: (room / CELL_BYTES).min(MOST_CELLS),
            unplaced: 0,
            jump: Value::Null,
            running: None,
            turns: HashMap::new(),
        }
    }

    /// Takes the device times from a journal.
    pub fn see(&mut self, process: &Process, item: &Item) {
        if let Item::Note { note: Note::Timed(timed), .. } = item
            && let Work::Kernel { launch, kernel } = timed.work
        {
            self.add_to_operator(process, kernel, Cell { launch, time_ns: timed.duration_ns, ..Cell::default() });
        }
    }

    pub fn covers(&self, process: &Process) -> bool {
        self.models.contains(&process.number)
    }

    /// Takes the errors of the pair of processes that parts first.
    pub fn compare(&mut self, diff: &Diff) {
        let Some(pair) = diff.pairs.first() else { return };
        let process = pair.sides[0];
        let kernel = |launch| process.launches.kernel_of(launch).unwrap_or(0);
        for compared in pair.trace.launches.iter().filter(|compared| compared.distance.is_some()) {
            let cell = Cell { launch: compared.launch, error: compared.distance, ..Cell::default() };
            self.add_to_operator(process, kernel(compared.launch), cell);
        }
        if let Some(jump) = pair.jump.as_ref().filter(|jump| jump.is_proven()) {
            let launch = jump.seen_at.launch;
            let cell = Cell { launch, error: Some(jump.relative), ..Cell::default() };
            let node = self.add_to_operator(process, kernel(launch), cell);
            self.jump =
                json!(node.map(|node| json!({ "node": node, "step": jump.seen_at.labels.step, "launch": launch })));
        }
    }

    pub fn add_tensor(&mut self, process: &Process, row: &Row) {
        // A guess must not colour the whole model.
        if !row.element.number.is_float() || row.guessed || !row.exact || !self.covers(process) {
            return;
        }
        let figures = row.figures;
        let cell = Cell {
            launch: row.launch,
            finite: (figures.count - figures.nan - figures.inf) as f64,
            rms: figures.rms.unwrap_or(0.0),
            peak: figures.peak().unwrap_or(0.0),
            nan: figures.nan,
            inf: figures.inf,
            ..Cell::default()
        };
        let node = self.operator(process, &row.labels, row.kernel).and_then(|operator| {
            let name = self.tensor_name(operator, row);
            self.node(Some(operator), name, process, false)
        });
        self.add(node, row.labels.step, cell);
    }

    /// It has no shape, since that may change from step to step.
    fn tensor_name(&mut self, operator: usize, row: &Row) -> String {
        let Row { place, element, labels, .. } = row;
        if let Some(tensor) = &place.tensor {
            return format!("{tensor}, {element}");
        }
        let name = format!("argument {}, {element}", place.arg_text());
        // A backward node runs several operators, whose results have nothing in common but their place.
        let Some(inner) = &labels.place().inner_operator else { return name };
        if self.running.replace((operator, labels.step)) != Some((operator, labels.step)) {
            self.turns.clear();
        }
        let turn = self.turns.entry(format!("{inner} {name}")).or_default();
        *turn += 1;
        match *turn {
            1 => format!("{inner}: {name}"),
            2..MOST_TURNS => format!("{inner} ({turn}): {name}"),
            _ => format!("{inner} ({MOST_TURNS} and later): {name}"),
        }
    }

    fn add_to_operator(&mut self, process: &Process, kernel: u32, cell: Cell) -> Option<usize> {
        let labels = process.labels_of(self.covers(process).then(|| process.tag_of(cell.launch))??);
        let node = self.operator(process, &labels, process.kernel_name(kernel));
        self.add(node, labels.step, cell);
        node
    }

    fn operator(&mut self, process: &Process, labels: &LaunchLabels, kernel: &str) -> Option<usize> {
        let place = labels.place();
        let rank = process.info.rank.map(|rank| format!(" (rank {rank})")).unwrap_or_default();
        let top = (self.models.len() > 1).then(|| format!("process {}{rank}", process.number));
        let phase = place.phase.map_or("no phase", Phase::name).to_owned();
        let modules = place.module.iter().flat_map(|path| path.split(['.', '/'])).filter(|part| !part.is_empty());
        let line = labels.short_source().map(|line| format!(" at {line}")).unwrap_or_default();
        let operator = short(place.operator.as_deref().unwrap_or(kernel), LONGEST_NAME) + &line;
        let mut path = top.into_iter().chain([phase]).chain(modules.map(String::from));
        let module = path.try_fold(None, |parent, name| self.node(parent, name, process, true).map(Some))?;
        self.node(module, operator, process, false)
    }

    fn node(&mut self, parent: Option<usize>, name: String, process: &Process, is_module: bool) -> Option<usize> {
        let key = (parent, name);
        if let Some(&known) = self.by_name.get(&key) {
            return Some(known);
        }
        // Even with one column, each node has a cell.
        let number = Some(self.nodes.len()).filter(|&number| number < MOST_NODES.min(self.most_cells as usize / 8))?;
        self.nodes.push(Node { parent, name: key.1.clone(), process: process.number, is_module, cells: Vec::new() });
        self.by_name.insert(key, number);
        Some(number)
    }

    fn add(&mut self, node: Option<usize>, step: Option<u64>, cell: Cell) {
        let Some(cells) = node.map(|node| &mut self.nodes[node].cells) else { return self.unplaced += 1 };
        let cell = Cell { column: step.unwrap_or(0) / self.steps_in_column, ..cell };
        match cells.binary_search_by_key(&cell.column, |known| known.column) {
            Ok(at) => cells[at].merge(cell),
            Err(at) => {
                cells.insert(at, cell);
                self.cells += 1;
            }
        }
        while self.cells > self.most_cells {
            self.widen_columns();
        }
    }

    fn widen_columns(&mut self) {
        self.steps_in_column = self.steps_in_column.saturating_mul(2);
        for Node { cells, .. } in &mut self.nodes {
            cells.iter_mut().for_each(|cell| cell.column /= 2);
            cells.dedup_by(|later, kept| (later.column == kept.column).then(|| kept.merge(*later)).is_some());
        }
        self.cells = self.nodes.iter().map(|node| node.cells.len() as u64).sum();
    }

    /// Returns whether there is anything to show. `model-tree.js` reads the blob.
    pub fn finish(self, secrets: &Secrets, blobs: &mut Blobs, left_out: &mut LeftOut) -> Result<bool> {
        if self.nodes.is_empty() {
            return Ok(false);
        }
        left_out.count(
            "model",
            self.unplaced,
            "figure",
            "of the model's later parts; --process or gputap values has them",
        );
        let node = |Node { parent, name, process, is_module, cells }: &Node| {
            let mut name = name.clone();
            secrets.mask(&mut name);
            // Differences and short numbers compress well.
            let counts = |of: fn(&Cell) -> u64| cells.iter().map(of).collect::<Vec<_>>();
            let rise = |last: &mut u64, now: u64| Some(now.wrapping_sub(std::mem::replace(last, now)) as i64);
            let rises = |of| counts(of).into_iter().scan(0, rise).collect::<Vec<_>>();
            let floats =
                |of: fn(&Cell) -> Option<f64>| cells.iter().map(|cell| of(cell).map(four_digits)).collect::<Vec<_>>();
            (
                (*parent, short(&name, 2 * LONGEST_NAME), *process, *is_module),
                [rises(|cell| cell.column), rises(|cell| cell.launch)],
                [counts(|it| it.finite as u64), counts(|it| it.nan), counts(|it| it.inf), counts(|it| it.time_ns)],
                [floats(|cell| Some(cell.rms)), floats(|cell| Some(cell.peak)), floats(|cell| cell.error)],
            )
        };
        let nodes: Vec<_> = self.nodes.iter().map(node).collect();
        blobs.add("model".into(), Blob::of_json(&(self.steps_in_column, &self.jump, nodes))?);
        Ok(true)
    }
}

fn is_model(process: &Process) -> bool {
    process.counts_steps || process.places.values().any(|place| place.module.is_some() || place.operator.is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merged_cells_have_the_figures_of_all_their_values() {
        // [3, 3, 3] and [7]: the mean square is (27 + 49) / 4.
        let mut cell = Cell { launch: 1, finite: 3.0, rms: 3.0, peak: 3.0, ..Cell::default() };
        cell.merge(Cell { launch: 2, finite: 1.0, rms: 7.0, peak: 7.0, ..Cell::default() });
        assert!((cell.rms - 19f64.sqrt()).abs() < 1e-12 && (cell.peak, cell.launch) == (7.0, 2));
        for launch in [3, 4] {
            cell.merge(Cell { launch, nan: 2, ..Cell::default() });
        }
        assert!((cell.rms - 19f64.sqrt()).abs() < 1e-12 && (cell.nan, cell.launch) == (4, 3));
    }
}
