//! A process's `memory.json`: who holds each device's memory. It is replaced as a whole, so it does not grow with the run.

use crate::index::Api;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// When the process started, as `/proc/PID/stat` has it. It tells the process from a later one with its pid.
    pub start_ticks: u64,
    pub accounts: Vec<Account>,
}

/// What one process holds on one device.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Account {
    pub device: Device,
    pub peak: Snapshot,
    pub latest: Snapshot,
    /// The latest that no retry made good.
    pub failure: Option<Failure>,
    pub growth: Vec<Growth>,
    /// Whether there were enough launches to tell growth.
    pub is_growth_judged: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Device {
    pub api: Api,
    /// As the process counts them. `None` for an OpenCL context with several devices, where the driver places the memory.
    pub index: Option<u32>,
    pub name: String,
    /// The same in all processes, whichever devices each can see.
    pub uuid: Option<String>,
    pub bytes: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Moment {
    pub time_ns: u64,
    /// How many the process had made.
    pub launches: u64,
    pub step: Option<u64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Snapshot {
    pub moment: Moment,
    /// The largest first. No byte is in two of them.
    pub holders: Vec<Holder>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Holder {
    pub site: Site,
    pub bytes: u64,
    pub count: u64,
}

/// Who has asked for memory, and where.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Site {
    pub kind: Kind,
    /// `PyTorch`, `NCCL`, or the file name of a library or program.
    pub owner: String,
    /// `file:line`.
    pub source: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    #[default]
    Allocation,
    /// Managed memory and SVM, which the driver may keep on the host.
    Managed,
    /// An allocation of PyTorch's allocator. A snapshot has these only where it cannot have the blocks in them.
    Pool,
    /// What PyTorch has handed out of its pool.
    Block,
    /// The rest of that pool.
    Cached,
    /// Written by a later version.
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Failure {
    pub site: Site,
    pub wanted_bytes: Option<u64>,
    /// Both are `None` where PyTorch has refused, and no call of the driver has failed.
    pub function: Option<String>,
    pub result: Option<String>,
    pub room: Option<Room>,
    pub held: Snapshot,
    pub neighbours: Vec<Neighbour>,
}

/// What the driver says of a whole device.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Room {
    pub free: u64,
    pub total: u64,
}

/// Another live process of the run on the same device, as its own file had it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Neighbour {
    pub folder: String,
    pub pid: u32,
    pub bytes: u64,
}

/// The least that a site held has risen, stretch after stretch, up to the latest launches.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Growth {
    pub site: Site,
    pub from: Moment,
    pub to: Moment,
    pub from_bytes: u64,
    pub to_bytes: u64,
}

impl Snapshot {
    pub fn bytes(&self) -> u64 {
        self.holders.iter().fold(0, |sum, holder| sum.saturating_add(holder.bytes))
    }

    /// Each owner with its bytes, the largest first.
    pub fn owners(&self) -> Vec<(&str, u64)> {
        let mut sums = std::collections::BTreeMap::<&str, u64>::new();
        for holder in &self.holders {
            let sum = sums.entry(&holder.site.owner).or_default();
            *sum = sum.saturating_add(holder.bytes);
        }
        let mut owners = Vec::from_iter(sums);
        owners.sort_by_key(|owner| Reverse(owner.1));
        owners
    }
}

impl Holder {
    /// `3 GiB in 2 blocks of PyTorch, at train.py:41`.
    pub fn text(&self) -> String {
        use crate::text::{counted, size};
        let (bytes, owner) = (size(self.bytes), &self.site.owner);
        let place = self.site.source.as_ref().map(|source| format!(", at {source}")).unwrap_or_default();
        match self.site.kind {
            Kind::Cached => format!("{bytes} that {owner} has cached but does not use"),
            kind => format!("{bytes} in {} of {owner}{place}", counted(self.count, kind.noun())),
        }
    }
}

impl Kind {
    /// What a holder's count counts.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Block => "block",
            Self::Managed => "managed allocation",
            Self::Allocation | Self::Pool | Self::Cached | Self::Unknown => "allocation",
        }
    }
}
