//! How each program was made, as the host program asked for it. It outlives the programs that it names.

use super::driver::ask;
use super::headers::Headers;
use crate::call::Call;
use crate::system::{Lock, PerProcess};
use crate::track::names;
use gputap_format::hash::Hash;
use gputap_format::journal::Name;
use gputap_specs::Kind;
use opencl_sys::CL_PROGRAM_SOURCE;
use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

#[derive(Default)]
pub struct Lineage {
    pub code: Code,
    pub build: Build,
    /// The specialization constants that were set since that build.
    pub constants: Lock<HashMap<u32, u64>>,
    /// Its id in the run, once it is kept.
    pub id: OnceLock<u32>,
    /// See [`super::fingerprint::id`].
    pub code_id: OnceLock<u32>,
    /// Of the binaries that the host program has asked for.
    pub handed_out: OnceLock<Hash>,
    /// For each device, what the host program is given in place of an edited binary.
    pub stand_ins: OnceLock<Vec<Vec<u8>>>,
}

#[derive(Clone, Default)]
pub enum Code {
    /// Built-in kernels, or a program that we did not follow, such as one from before a fork.
    #[default]
    Other,
    /// What drivers hand back may differ from `given` in its separators, and so in its hash.
    Source {
        given: Arc<[u8]>,
        edit: Option<Arc<[u8]>>,
    },
    /// A SPIR-V module, or whatever the host program gave for one.
    Intermediate(Arc<[u8]>),
    Binaries {
        /// Each with its device. Empty unless programs are kept or edited.
        given: Arc<[(u64, Vec<u8>)]>,
        is_edited: bool,
        /// The program of this process that the binaries were taken from.
        origin: Option<Arc<Lineage>>,
    },
    Linked(Vec<Arc<Lineage>>),
}

/// The latest `clBuildProgram`, `clCompileProgram` or `clLinkProgram`.
#[derive(Default)]
pub struct Build {
    pub step: Step,
    pub options: String,
    /// Empty for all.
    pub devices: Vec<u64>,
    pub directory: PathBuf,
    /// The input headers of `clCompileProgram`, each with its name.
    pub inputs: Vec<(String, Arc<Lineage>)>,
    pub headers: Headers,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Step {
    #[default]
    None,
    Build,
    Compile,
    Link,
}

static LINEAGES: PerProcess<Lock<HashMap<Name, Arc<Lineage>>>> = PerProcess::new();

thread_local! {
    /// Of the link that this thread is in. Its callback can be given the program before the call has returned it.
    static LINKING: RefCell<Option<Arc<Lineage>>> = const { RefCell::new(None) };
}

impl Lineage {
    pub fn new(code: Code, build: Build) -> Arc<Self> {
        Arc::new(Self { code, build, ..Self::default() })
    }

    /// Any number will do for the handle.
    pub fn of(program: u64) -> Arc<Self> {
        let identity = names::find(Kind::Program, program);
        let known = identity.and_then(|identity| LINEAGES.lock().get(&identity.name()).cloned());
        // The new program may have the handle of one that was released.
        if (known.is_none() || !identity.is_some_and(|identity| identity.is_live()))
            && let Ok(Some(linking)) = LINKING.try_with(|linking| linking.borrow().clone())
        {
            return linking;
        }
        known.unwrap_or_else(|| {
            let unknown = Arc::<Self>::default();
            unknown.clone().assign(program);
            unknown
        })
    }

    /// Makes the call of `clLinkProgram`, whose program this describes.
    pub fn link(self: Arc<Self>, call: &mut Call) {
        let outer = LINKING.try_with(|linking| linking.replace(Some(self.clone())));
        call.forward();
        if let Ok(outer) = outer {
            LINKING.set(outer);
        }
        self.assign(call.value);
    }

    pub fn assign(self: Arc<Self>, program: u64) {
        if let Some(identity) = names::find(Kind::Program, program) {
            LINEAGES.lock().insert(identity.name(), self);
        }
    }

    /// The text that the driver has.
    pub fn source(&self) -> Option<&Arc<[u8]>> {
        match &self.code {
            Code::Source { given, edit } => Some(edit.as_ref().unwrap_or(given)),
            _ => None,
        }
    }

    pub fn origin(&self) -> Option<&Self> {
        match &self.code {
            Code::Binaries { origin, .. } => origin.as_deref(),
            _ => None,
        }
    }

    /// The one source or module that builds the program, and the options for that. Failing that, the program itself.
    pub fn as_one_build(&self) -> (&Self, String) {
        match &self.code {
            Code::Binaries { origin: Some(origin), .. } if origin.as_one_build().0.is_portable() => {
                origin.as_one_build()
            }
            Code::Linked(parts) if parts.len() == 1 && parts[0].is_portable() => {
                (&parts[0], format!("{} {}", parts[0].build.options, self.build.options).trim().to_owned())
            }
            _ => (self, self.build.options.clone()),
        }
    }

    fn is_portable(&self) -> bool {
        matches!(self.code, Code::Source { .. } | Code::Intermediate(_))
    }

    /// The source of the live program that this describes, or nothing.
    pub fn text(&self, program: u64) -> String {
        match self.as_one_build().0.source() {
            Some(source) => String::from_utf8_lossy(source).into_owned(),
            None => ask!(text, clGetProgramInfo(program, CL_PROGRAM_SOURCE)).unwrap_or_default(),
        }
    }

    /// The SPIR-V modules that went into it.
    pub fn modules(&self) -> Vec<&[u8]> {
        match &self.code {
            Code::Intermediate(module) => vec![module],
            Code::Linked(parts) => parts.iter().flat_map(|part| part.modules()).collect(),
            _ => self.origin().map(Self::modules).unwrap_or_default(),
        }
    }

    /// Whether any of the user's edits went into it.
    pub fn is_edited(&self) -> bool {
        let in_code = match &self.code {
            Code::Other | Code::Intermediate(_) => false,
            Code::Source { edit, .. } => edit.is_some(),
            Code::Binaries { is_edited, .. } => *is_edited,
            Code::Linked(parts) => parts.iter().any(|part| part.is_edited()),
        };
        in_code || self.build.inputs.iter().any(|(_, header)| header.is_edited())
    }
}
