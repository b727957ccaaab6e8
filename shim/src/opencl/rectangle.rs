//! One side of a `clEnqueue*BufferRect` call.

use crate::call::Call;
use crate::system::peek;
use std::ops::Range;

pub struct Rectangle {
    pub origin: [u64; 3],
    pub region: [u64; 3],
    pub row_pitch: u64,
    pub slice_pitch: u64,
}

impl Rectangle {
    /// `side` starts the parameters' names: `buffer`, `host`, `src` or `dst`.
    pub fn of(call: &Call, side: &str) -> Option<Self> {
        let word = |name: &str| call.slot(&format!("{side}_{name}")).map(|slot| call.word(slot));
        let region: [u64; 3] = peek(call.word(call.slot("region")?))?;
        let row_pitch = Some(word("row_pitch")?).filter(|&pitch| pitch != 0).unwrap_or(region[0]);
        let slice_pitch = Some(word("slice_pitch")?).filter(|&pitch| pitch != 0).or(row_pitch.checked_mul(region[1]))?;
        Some(Self { origin: peek(word("origin")?)?, region, row_pitch, slice_pitch })
    }

    fn offset(&self, y: u64, z: u64) -> u64 {
        let rows = self.origin[1].saturating_add(y).saturating_mul(self.row_pitch);
        let slices = self.origin[2].saturating_add(z).saturating_mul(self.slice_pitch);
        self.origin[0].saturating_add(rows).saturating_add(slices)
    }

    /// From its first byte to its last. `None` if it is empty.
    pub fn span(&self) -> Option<Range<u64>> {
        let last_row = self.offset(self.region[1].checked_sub(1)?, self.region[2].checked_sub(1)?);
        (self.region[0] > 0).then(|| self.offset(0, 0)..last_row.saturating_add(self.region[0]))
    }

    pub fn rows(&self) -> impl Iterator<Item = Range<u64>> {
        let starts = (0..self.region[2]).flat_map(move |z| (0..self.region[1]).map(move |y| self.offset(y, z)));
        starts.map(|start| start..start.saturating_add(self.region[0]))
    }
}
