//! A process's index: one JSON event a line, only ever appended. It holds all that must outlive the journal's size limit.
//! Readers skip events and fields that they do not know, and a last line without its newline.

mod buffer;
mod coverage;
mod evidence;
mod finding;
mod gap;
mod labels;
mod launch;
mod measured;
mod process;
mod program;
mod quick;
mod tensor;
mod transfer;
mod unknown;

pub use buffer::*;
pub use coverage::*;
pub use evidence::*;
pub use finding::*;
pub use gap::*;
pub use labels::*;
pub use launch::*;
pub use measured::*;
pub use process::*;
pub use program::*;
pub use tensor::*;
pub use transfer::*;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    /// Always first.
    Process(Process),
    Changed(Changed),
    /// Comes before the journal's first use of its id.
    Function(Function),
    /// Comes before any use of its id.
    Kernel(Kernel),
    /// Comes before any [`Tag`] with its id, which counts from 1.
    Place {
        id: u32,
        place: Place,
    },
    /// The process has steps to count. That holds for its earlier launches too.
    StepsCounted,
    Device(Device),
    /// Only for launches whose buffers were asked for; the journal lists them all. It comes before its buffers.
    Launch(Launch),
    Buffer(Buffer),
    /// Comes before the first [`Measured`] with its id.
    Form(Box<Form>),
    /// Under `GPUTAP_VALUES`: a launch with all its buffers. They come as their figures arrive, so not always in order.
    Measured(Measured),
    /// Under `GPUTAP_HASH` or `GPUTAP_TRANSFERS`, or as evidence. They come as their bytes arrive, so not always in order.
    /// One with a dump takes the place of one with its number and none.
    Transfer(Transfer),
    /// Follows the buffers, uploads and program that it speaks of.
    Evidence(Evidence),
    /// `GPUTAP_KEEP_LAST` is about to delete the dumps that this launch has so far, which have this many bytes.
    Dropped {
        launch: u64,
        bytes: u64,
    },
    /// The same for the transfer with this number.
    DroppedTransfer {
        transfer: u64,
    },
    Program(Program),
    /// Comes before the first launch with its id.
    Code(Code),
    /// Under `GPUTAP_SOURCE_DIR`: a source that could be replaced, by the name that it would be kept under. Without a
    /// name, some program was made from a binary, and so had no source.
    Source {
        name: Option<String>,
    },
    Finding(Box<Finding>),
    /// The finding with this id has now happened `count` times. Written at powers of two and at exit.
    Repeated {
        finding: u32,
        count: u64,
    },
    /// This many of the times that a finding happened have turned out to be routine. It is expected if all have.
    Excused {
        finding: u32,
        count: u64,
        reason: String,
    },
    /// How much of the launches' memory the NaN and infinity checks have covered so far.
    Coverage(Coverage),
    /// How many pairs of commands the `order` check has left undecided so far. Written at powers of two and at exit.
    Undecided {
        pairs: u64,
    },
    /// The program gave an object a name of its own.
    Label {
        object: String,
        label: String,
    },
    Gap(Gap),
    /// An item of a setting, such as one type rule, applied for the first time. What no process lists has matched nothing.
    Matched {
        /// The variable: `GPUTAP_TYPES`.
        setting: String,
        item: String,
    },
    /// The program made a launch while it had the dumps switched off with `gputap_dump_enable`. Written once.
    DumpsSwitchedOff,
    /// An item of a setting that has not applied so far came close: with this text, it would have.
    NearMatch {
        setting: String,
        item: String,
        candidate: String,
    },
    /// `GPUTAP_ON_FINDING` is about to end the process. That holds unless `Resumed` follows.
    Stopped(Stopped),
    /// A debugger took the trap, and let the process go on.
    Resumed,
    /// The process reached its exit handlers.
    Exited,
    /// Written by a later version.
    #[serde(other)]
    Unknown,
}

impl Event {
    /// `None` for a damaged line.
    pub fn from_line(line: &[u8]) -> Option<Self> {
        let line = str::from_utf8(line).ok()?;
        quick::event(line).or_else(|| serde_json::from_str(line).ok())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Api {
    #[default]
    OpenCl,
    Cuda,
    /// Recorded by a later version, under this name.
    Other(&'static str),
}

impl From<gputap_specs::Api> for Api {
    fn from(api: gputap_specs::Api) -> Self {
        if api == gputap_specs::Api::Cuda { Self::Cuda } else { Self::OpenCl }
    }
}

impl Api {
    pub fn name(self) -> &'static str {
        match self {
            Self::OpenCl => "OpenCL",
            Self::Cuda => "CUDA",
            Self::Other(name) => name,
        }
    }

    /// The API as our tables know it.
    pub fn known(self) -> Option<gputap_specs::Api> {
        match self {
            Self::OpenCl => Some(gputap_specs::Api::OpenCl),
            Self::Cuda => Some(gputap_specs::Api::Cuda),
            Self::Other(_) => None,
        }
    }
}

impl Serialize for Api {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(self.name())
    }
}

impl<'de> Deserialize<'de> for Api {
    fn deserialize<D: Deserializer<'de>>(field: D) -> Result<Self, D::Error> {
        let name = String::deserialize(field)?;
        let known = [Self::OpenCl, Self::Cuda].into_iter().find(|api| api.name() == name);
        Ok(known.unwrap_or_else(|| Self::Other(unknown::keep_name(&name))))
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
