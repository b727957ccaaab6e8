//! Hashes operands before and after a launch, to prove that it writes them. All of it runs inside `OwnCalls`.

use super::kernels::Launch;
use crate::cuda::probe::{Probe, Region, Seen};
use crate::cuda::streams::Stream;
use crate::observe::{claims, worker};
use crate::order::Looks;
use std::sync::Arc;

pub struct Proof {
    looks: Looks,
    regions: Vec<Option<Region>>,
    before: Seen,
}

impl Proof {
    pub fn before(launch: &Launch, stream: &Arc<Stream>) -> Option<Self> {
        let looks = launch.entered.begin_looks()?;
        let regions: Vec<_> = looks.operands().map(|at| launch.regions.get(at).copied()).collect();
        let before = Probe::new(stream, &regions)?.look()?;
        Some(Self { looks, regions, before })
    }

    pub fn after(self, stream: &Arc<Stream>) {
        let Self { looks, regions, before } = self;
        let Some(after) = Probe::new(stream, &regions).and_then(Probe::look) else { return };
        worker::after(stream.lane(), Some(claims::vouch(after.fence())), move |ran| {
            if ran.is_ok() {
                let hash = |seen: &Seen, at| Some(seen.view(at)?.hash());
                looks.arrive((0..regions.len()).map(|at| (hash(&before, at), hash(&after, at))));
            }
        });
    }
}
