//! The event that tells what else was kept with a guilty launch's buffers.

use super::{Capture, is_default};
use crate::{chains::Bad, element::ElementType};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Evidence {
    pub launch: u64,
    /// The numbers of the transfers that uploaded something in its step, ahead of it. Where no steps are counted, the latest few.
    pub uploads: Vec<u64>,
    /// What a replay needs, or its `obstacle`. Only the memory from after the launch is known.
    pub capture: Capture,
    pub made: Vec<Made>,
}

/// A kind of bad value that the launch put into a buffer.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Made {
    pub arg: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub arg_offset: Option<u32>,
    /// `None` for a kind of a later version.
    #[serde(deserialize_with = "super::unknown::or_default")]
    pub kind: Option<Bad>,
    /// What the check took the buffer for. `None` for structs, which the buffer describes.
    #[serde(rename = "type", skip_serializing_if = "is_default", deserialize_with = "super::unknown::or_default")]
    pub element: Option<ElementType>,
}
