//! Sums the rows up by module or by step.

use super::{Figures, Row};
use serde::Serialize;
use std::collections::HashMap;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Grouping {
    Launch,
    Module,
    Step,
}

/// All floats that one process wrote in a step, or in one phase of a module.
#[derive(Serialize)]
pub struct Group {
    pub process: u32,
    pub rank: Option<u32>,
    #[serde(flatten)]
    pub key: Key,
    pub buffers: u64,
    #[serde(flatten)]
    pub figures: Figures,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
#[serde(untagged)]
pub enum Key {
    Step {
        step: Option<u64>,
    },
    /// Activations and their gradients have nothing in common.
    Module {
        module: Option<String>,
        phase: Option<&'static str>,
    },
}

#[derive(Default)]
pub struct Groups {
    /// In the order of their first rows.
    pub all: Vec<Group>,
    positions: HashMap<(u32, Key), usize>,
}

impl Groups {
    /// Integers are left out: indices and random bits would drown the rest.
    pub fn add(&mut self, row: &Row, by: Grouping) {
        if !row.element.number.is_float() {
            return;
        }
        let place = row.labels.place();
        let key = match by {
            Grouping::Module => Key::Module { module: place.module.clone(), phase: place.phase.map(|it| it.name()) },
            _ => Key::Step { step: row.labels.step },
        };
        let at = *self.positions.entry((row.process, key.clone())).or_insert(self.all.len());
        if at == self.all.len() {
            self.all.push(Group { process: row.process, rank: row.rank, key, buffers: 0, figures: Figures::default() });
        }
        let group = &mut self.all[at];
        (group.buffers, group.figures) = (group.buffers + 1, group.figures.merge(row.figures));
    }
}

impl Group {
    pub fn is_labelled(&self) -> bool {
        !matches!(self.key, Key::Step { step: None } | Key::Module { module: None, .. })
    }
}
