//! What joins the commands on a process's timeline, for the trace and the report alike.

use super::races::{Race, Races};
use super::spots::Spots;
use super::waits::{Arrow, Waits};
use crate::run::{Call, Process, Scope};
use anyhow::Result;

pub struct Links<'a> {
    process: &'a Process,
    spots: Spots<'a>,
    waits: Waits,
    races: Races<'a>,
}

impl<'a> Links<'a> {
    pub fn new(process: &'a Process, scope: &'a Scope) -> Result<Self> {
        Ok(Self { process, spots: Spots::new(process, scope)?, waits: Waits::default(), races: Races::new(process) })
    }

    /// Takes every call in the journal's order, and returns the waits that end at it or at its work.
    pub fn see(&mut self, call: &Call) -> Vec<Arrow> {
        let drawn = self.spots.of(call);
        if let Some(drawn) = &drawn {
            self.races.see(call, self.process, drawn);
        }
        self.waits.see(call, self.process, drawn.as_ref())
    }

    pub fn into_races(self) -> Vec<Race<'a>> {
        self.races.found()
    }
}
