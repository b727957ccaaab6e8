//! One of the two processes that are compared. Its launches go by their position among all that it made.

use super::Source;
use super::align::Marks;
use crate::analysis::arguments::{self, launch_spot};
use crate::analysis::history::{self, Followed, Step, Steps};
use crate::analysis::recording::Recording;
use crate::analysis::{Reason, Scope, Tally, sequence};
use crate::run::Process;
use anyhow::Result;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

pub struct Side<'a> {
    /// `A` or `B`.
    pub name: &'static str,
    pub process: &'a Process,
    pub recording: Recording<'a>,
    pub followed: Followed,
    /// The number and the kernel's id of each.
    pub launches: Vec<(u64, u32)>,
}

impl<'a> Side<'a> {
    pub fn of(name: &'static str, source: &Source, process: &'a Process) -> Result<Self> {
        let (recording, followed) = (Recording::of(source.run, process), Followed::dumps(process));
        Ok(Self { name, process, recording, followed, launches: sequence::launches(process)? })
    }

    pub fn number(&self, at: usize) -> u64 {
        self.launches[at].0
    }

    /// Whether the index has this launch.
    pub fn is_recorded(&self, at: usize) -> bool {
        self.process.launches.contains(self.number(at))
    }

    /// Takes `steps` on to this launch.
    pub fn step(&self, steps: &mut Steps, at: usize) -> Option<Step> {
        steps.advance_to(self.number(at))
    }

    pub fn title(&self, at: usize) -> (u64, &'a str) {
        (self.number(at), self.process.kernel_name(self.launches[at].1))
    }

    pub fn kernel_names(&self) -> impl Iterator<Item = &str> {
        self.launches.iter().map(|&(_, kernel)| self.process.kernel_name(kernel))
    }

    pub fn is_in_scope(&self, at: usize, scope: &Scope) -> bool {
        scope.includes(self.process, self.number(at), self.launches[at].1)
    }

    /// Whether the index has this launch, or should have.
    pub fn is_promised(&self, at: usize) -> bool {
        self.is_recorded(at) || self.recording.promises_buffers(self.number(at), self.launches[at].1)
    }

    pub fn why_left_out(&self, at: usize) -> Reason {
        self.recording.why_left_out(self.number(at))
    }

    /// Counts a whole launch as not compared.
    pub fn pass_over(&self, at: usize, reason: &Reason, tally: &mut Tally) {
        let (number, kernel) = self.launches[at];
        let buffers = self.process.launches.get(number).map_or(1, |launch| history::all_buffers(&launch));
        let spot = || format!("{} in {}", launch_spot(self.process, number, kernel), self.name);
        tally.pass_over(buffers, reason, spot);
    }

    pub fn marks(&self) -> Vec<Marks> {
        fn digest(value: impl Hash) -> u64 {
            BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
        }
        let mut steps = history::steps(self.process);
        let marks = |at| {
            let kernel = digest(self.title(at).1);
            let Some(step) = self.step(&mut steps, at) else { return [None, None, None, Some(kernel)] };
            let info = &step.launch.info;
            let scalars = Vec::from_iter(arguments::scalars(info).map(|(_, value)| value));
            let shape = digest((kernel, &info.global, &info.local, scalars));
            let hashes = Vec::from_iter(step.uses.iter().map(|used| used.latest.hash));
            [digest((shape, hashes)), shape, kernel, kernel].map(Some)
        };
        (0..self.launches.len()).map(marks).collect()
    }
}
