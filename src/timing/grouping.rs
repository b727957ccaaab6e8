//! What the device time of launches is summed by.

use super::RowKind;
use crate::run::LaunchLabels;
use gputap_format::index::Phase;
use serde_json::{Map, Value, json};

/// The name of the row for the launches that lack the label.
const UNLABELLED: &str = "(none)";

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Grouping {
    #[default]
    #[value(alias = "kernels")]
    Kernel,
    #[value(alias = "modules")]
    Module,
    #[value(alias = "steps")]
    Step,
    #[value(alias = "operators")]
    Operator,
    #[value(alias = "phases")]
    Phase,
}

impl Grouping {
    pub fn kind(self) -> RowKind {
        match self {
            Self::Kernel => RowKind::Kernel,
            Self::Module => RowKind::Module,
            Self::Step => RowKind::Step,
            Self::Operator => RowKind::Operator,
            Self::Phase => RowKind::Phase,
        }
    }

    pub fn noun(self) -> &'static str {
        ["kernel", "module", "step", "operator", "phase"][self as usize]
    }

    /// The name of a launch's row, and the row's field for the label.
    pub(super) fn row_of(self, labels: &LaunchLabels) -> (String, Map<String, Value>) {
        let place = labels.place();
        let (name, value) = match self {
            Self::Kernel => (None, Value::Null),
            Self::Module => (place.module_title().map(String::from), json!(place.module)),
            Self::Step => (labels.step.map(|step| step.to_string()), json!(labels.step)),
            Self::Operator => (place.operator.clone(), json!(place.operator)),
            Self::Phase => (place.phase.map(Phase::name).map(String::from), json!(place.phase)),
        };
        (name.unwrap_or_else(|| UNLABELLED.into()), Map::from_iter([(self.noun().into(), value)]))
    }
}
