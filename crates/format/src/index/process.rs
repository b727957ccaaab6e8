//! Events that describe the process, its devices and the functions that it called.

use super::{Api, is_default};
use gputap_specs::{Returns, Scalar, Shape};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Process {
    pub host: String,
    pub pid: u32,
    pub rank: Option<u32>,
    /// Which `gputap run` started it, where each rank of a job has its own.
    pub claim: Option<String>,
    pub started_unix_ns: u64,
    /// The same instant on the monotonic clock, which all other times in the run use.
    pub started_ns: u64,
    pub command: Vec<String>,
    pub directory: String,
    /// The `GPUTAP_` variables.
    pub settings: BTreeMap<String, String>,
}

/// The process has taken up what `gputap set` asked for. It comes before anything of its first launch.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Changed {
    /// How many lines of the run's file of changes it has taken up in all.
    pub requests: u64,
    /// The first launch that has these settings, and the step at that moment.
    pub launch: u64,
    pub step: Option<u64>,
    /// All the `GPUTAP_` variables as they are now.
    pub settings: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Device {
    pub api: Api,
    /// The device's position among its API's devices, from 0.
    pub index: u32,
    pub platform: String,
    /// `CPU`, `GPU`, `ACCELERATOR` or `CUSTOM`.
    #[serde(rename = "type")]
    pub device_type: String,
    pub name: String,
    pub version: String,
    pub compute_units: u64,
    pub max_work_group_size: u64,
    pub local_memory_bytes: u64,
    pub global_memory_bytes: u64,
    pub max_allocation_bytes: u64,
    pub double_support: bool,
    pub unified_memory: bool,
    pub driver_version: String,
    pub extensions: Vec<String>,
}

/// What a reader needs to know about a function to decode its calls.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Function {
    pub id: u32,
    pub api: Api,
    pub name: String,
    pub params: Vec<Param>,
    /// The function has no known signature, so its result is unknown too.
    #[serde(skip_serializing_if = "is_default")]
    pub opaque: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Param {
    pub name: String,
    /// How to read the raw word, where the call's details have nothing better.
    #[serde(deserialize_with = "super::unknown::or_default")]
    pub raw: Raw,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Raw {
    /// With its size in bytes.
    Unsigned(u8),
    Signed(u8),
    Float,
    #[default]
    Pointer,
    /// With the name of the family of constants.
    Enum(String),
    Flags32(String),
    Flags64(String),
}

impl From<Scalar> for Raw {
    fn from(scalar: Scalar) -> Self {
        match scalar {
            Scalar::U8 | Scalar::U16 | Scalar::U32 | Scalar::U64 => Raw::Unsigned(scalar.size() as u8),
            Scalar::I32 | Scalar::I64 => Raw::Signed(scalar.size() as u8),
            Scalar::F32 => Raw::Float,
            Scalar::Pointer | Scalar::Address | Scalar::Handle(_) => Raw::Pointer,
            Scalar::Enum(family) => Raw::Enum(family.into()),
            Scalar::Flags32(family) => Raw::Flags32(family.into()),
            Scalar::Flags64(family) => Raw::Flags64(family.into()),
        }
    }
}

impl Function {
    pub fn describe(id: u32, row: &gputap_specs::Function) -> Self {
        let param = |param: &gputap_specs::Param| Param {
            name: param.name.into(),
            raw: if let Shape::Value(scalar) = param.shape { scalar.into() } else { Raw::Pointer },
        };
        let params = row.params.iter().map(param).collect();
        Self { id, api: row.api.into(), name: row.name.into(), params, opaque: row.returns == Returns::Unknown }
    }
}
