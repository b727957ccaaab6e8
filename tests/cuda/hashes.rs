//! The probe kernel's hash against the host's.

use crate::{OnStandIn, program, support::*};
use gputap_format::hash::Hash;

#[test]
fn the_kernel_hashes_regions_of_any_start_and_length_as_the_host_does() {
    let scratch = Scratch::new();
    scratch.run(&["--hash"], program()).args(["odd_regions", "plain"]).on_stand_in().succeeds();
    let hashes: Vec<_> = scratch.json(&["dumps", "--hashes"]).iter().map(|row| row["hash"].clone()).collect();
    let mut expected = Vec::new();
    for size in [17, 64, 4099, 16384, 65536 + 20, 1 << 20] {
        let bytes: Vec<_> = (0..size).map(|at: u32| (at * 7 + at / 251 + size) as u8).collect();
        expected.extend([0, 1, 4, 16].map(|start| Hash::of(&bytes[start..]).to_string()));
    }
    assert_eq!(hashes, expected);
}
