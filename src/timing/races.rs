//! Finds where the timeline draws the parties of each `order` finding.

use super::spots::{Drawn, Spot};
use crate::run::{Call, Process};
use gputap_format::index::{Finding, FindingKind};
use gputap_format::journal::Value;
use std::collections::BTreeMap;

pub struct Race<'a> {
    pub finding: &'a Finding,
    /// Each with its launch, the earlier one first. The host is no party, and neither is a command that is not drawn.
    pub parties: Vec<(Option<u64>, Spot)>,
}

impl Race<'_> {
    pub fn name(&self) -> &'static str {
        if self.finding.is_only_likely() { "race (likely)" } else { "race" }
    }
}

pub struct Races<'a> {
    races: Vec<Race<'a>>,
    /// The parties still to be found, with their race's position: launches by number, others by a moment of their call.
    launches: BTreeMap<u64, Vec<usize>>,
    calls: BTreeMap<u64, Vec<Party<'a>>>,
}

struct Party<'a> {
    race: usize,
    function: &'a str,
    queue: Option<&'a str>,
}

impl Party<'_> {
    /// Other threads can be inside their own calls at that moment.
    fn is(&self, call: &Call, process: &Process) -> bool {
        let args = call.args(process);
        let is_on_its_queue = match (args.get("command_queue").or_else(|| args.get("hStream")), self.queue) {
            (Some(Value::Name(name)), Some(queue)) => name.to_string() == queue,
            _ => true,
        };
        is_on_its_queue && call.function.name.starts_with(self.function)
    }
}

impl<'a> Races<'a> {
    pub fn new(process: &'a Process) -> Self {
        let mut all = Self { races: Vec::new(), launches: BTreeMap::new(), calls: BTreeMap::new() };
        let findings = process.findings.values().map(|counted| &counted.finding);
        for (race, finding) in findings.filter(|finding| finding.kind == FindingKind::Order).enumerate() {
            all.races.push(Race { finding, parties: Vec::new() });
            for (launch, call_ns, function, queue) in [
                (finding.launch, finding.call_ns, &finding.function, &finding.queue),
                (finding.other_launch, finding.other_call_ns, &finding.other_function, &finding.other_queue),
            ] {
                if let Some(launch) = launch {
                    all.launches.entry(launch).or_default().push(race);
                } else if let Some((call_ns, function)) = call_ns.zip(function.as_deref()) {
                    all.calls.entry(call_ns).or_default().push(Party { race, function, queue: queue.as_deref() });
                }
            }
        }
        all
    }

    pub fn see(&mut self, call: &Call, process: &Process, drawn: &Drawn) {
        for &launch in &drawn.launches {
            for race in self.launches.remove(&launch).unwrap_or_default() {
                self.races[race].parties.push((Some(launch), drawn.spot_of(Some(launch))));
            }
        }
        for (_, parties) in self.calls.range_mut(drawn.call.start_ns..=drawn.call.end_ns) {
            for party in parties.extract_if(.., |party| party.is(call, process)) {
                self.races[party.race].parties.push((None, drawn.spot_of(None)));
            }
        }
    }

    /// Those with a party that is drawn.
    pub fn found(self) -> Vec<Race<'a>> {
        let mut races = self.races;
        races.retain(|race| !race.parties.is_empty());
        races.iter_mut().for_each(|race| race.parties.sort_by_key(|(_, spot)| spot.middle_ns()));
        races
    }
}
