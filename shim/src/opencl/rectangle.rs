//! One side of a `clEnqueue*BufferRect` call.

use crate::call::Call;
pub use crate::observe::Rectangle;
use crate::system::peek;

impl Rectangle {
    /// `side` starts the parameters' names: `buffer`, `host`, `src` or `dst`.
    pub fn of(call: &Call, side: &str) -> Option<Self> {
        let word = |name: &str| call.slot(&format!("{side}_{name}")).map(|slot| call.word(slot));
        let region: [u64; 3] = peek(call.word(call.slot("region")?))?;
        let row_pitch = Some(word("row_pitch")?).filter(|&pitch| pitch != 0).unwrap_or(region[0]);
        let slice_pitch = Some(word("slice_pitch")?).filter(|&pitch| pitch != 0).or(row_pitch.checked_mul(region[1]))?;
        Some(Self { origin: peek(word("origin")?)?, region, row_pitch, slice_pitch })
    }
}
