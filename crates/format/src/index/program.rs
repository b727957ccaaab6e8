//! The events that describe an OpenCL program or a CUDA module.

use super::{Api, is_default};
use crate::hash::Hash;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// What tells one program or module from another, whether or not it is kept.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Code {
    /// From 1 in each process.
    pub id: u32,
    /// Of OpenCL C or SPIR-V. That of a linked program covers all its parts.
    #[serde(skip_serializing_if = "is_default")]
    pub source: Option<Hash>,
    /// Of all that the source includes, if anything.
    #[serde(skip_serializing_if = "is_default")]
    pub headers: Option<Hash>,
    /// The build may have seen other headers.
    #[serde(skip_serializing_if = "is_default")]
    pub has_unseen_headers: bool,
    /// Of PTX, a cubin or a fatbin, or of the OpenCL binary that the host program gave or asked for.
    #[serde(skip_serializing_if = "is_default")]
    pub binary: Option<Hash>,
    /// Without the folders of `-I` where the headers are known, since those change with the installation.
    #[serde(skip_serializing_if = "is_default")]
    pub options: String,
}

impl Code {
    /// Of their contents alone, since equal headers may lie in other folders. `None` if there are none.
    pub fn hash_of_headers<'a>(contents: impl Iterator<Item = &'a [u8]>) -> Option<Hash> {
        let mut hashes: Vec<_> = contents.map(|content| Hash::of(content).0).collect();
        hashes.sort_unstable();
        (!hashes.is_empty()).then(|| Hash::of(hashes.as_flattened()))
    }
}

/// One build of a program, or one module. Paths start at the process's folder; equal contents share a file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Program {
    pub id: u32,
    pub api: Api,
    /// The stable name: `program1`, `module2`, `library3`.
    pub object: String,
    /// OpenCL C.
    pub source: Option<String>,
    /// SPIR-V or another intermediate language.
    pub il: Option<String>,
    /// PTX, a cubin or a fatbin.
    pub image: Option<String>,
    /// The program's own build options, as text.
    pub options: String,
    /// The working directory of the build.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub directory: String,
    /// `None` for CUDA, and in a run that kept no headers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub includes: Option<Includes>,
    pub builds: Vec<Build>,
}

/// The headers that a build saw.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Includes {
    /// For each name that the source includes, with its quotes or angle brackets, the key of its header.
    pub named: BTreeMap<String, String>,
    /// The key is a file's absolute path, or the name of an input header of `clCompileProgram`.
    pub headers: BTreeMap<String, Header>,
    /// Why the build may have seen others.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub doubt: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Header {
    pub file: String,
    /// What it includes in turn, as in [`Includes::named`].
    pub named: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Build {
    /// The device's name.
    pub device: String,
    pub log: Option<String>,
    pub binary: Option<String>,
}
