//! The event that describes an upload or a read-back.

use super::{Buffer, TypeSource, is_default};
use crate::{element::ElementType, hash::Hash};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Transfer {
    /// From 1 in each process, in the order of the calls.
    pub number: u64,
    pub direction: Direction,
    pub function: String,
    /// The latest launch before it, or 0.
    pub after_launch: u64,
    /// The device's side, by its stable name. Empty for memory that has none, such as a CUDA array.
    pub memory: String,
    pub offset: u64,
    /// Of a rectangle, only its rows count.
    pub bytes: u64,
    #[serde(rename = "type", skip_serializing_if = "is_default", deserialize_with = "super::unknown::or_default")]
    pub element: Option<ElementType>,
    #[serde(skip_serializing_if = "is_default")]
    pub type_source: Option<TypeSource>,
    #[serde(skip_serializing_if = "is_default")]
    pub hash: Option<Hash>,
    /// The dump's files in order, from the process's folder.
    #[serde(skip_serializing_if = "is_default")]
    pub parts: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub skipped: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    #[default]
    Upload,
    ReadBack,
}

impl Transfer {
    /// Its bytes as one row of elements.
    pub fn buffer(&self) -> Buffer {
        let Self { memory, offset, bytes, element, type_source, hash, parts, skipped, .. } = self.clone();
        let elemsize = element.map_or(1, |element| element.size() as u32);
        let shaped = Buffer { width: bytes / u64::from(elemsize), height: 1, elemsize, ..Buffer::default() };
        Buffer { memory, offset, bytes, element, type_source, hash, parts, skipped, ..shaped }
    }

    /// The name of its dump, without the extension.
    pub fn file_stem(&self) -> String {
        format!("transfer{:06}-{}", self.number, self.direction.name())
    }

    /// An upload belongs with the launch that follows it, and a read-back with the one before.
    pub fn launch(&self) -> u64 {
        match self.direction {
            Direction::Upload => self.after_launch.saturating_add(1),
            Direction::ReadBack => self.after_launch.max(1),
        }
    }
}

impl Direction {
    pub fn name(self) -> &'static str {
        if self == Self::Upload { "upload" } else { "read-back" }
    }
}
