//! One table of programs, of which gputap must say exactly the same on PoCL and on the stand-in CUDA driver.

#[path = "../support/mod.rs"]
mod support;

#[macro_use]
mod api;
mod causes;
mod guilty;
mod long_runs;
mod values;

use api::Api;
use std::process::Command;
use support::{Feature, Finish, GPUTAP, ROOT, Scratch};

const PROGRAM: &str = "tests/both/programs/steps.c";

const NEEDS: [(&str, Feature); 2] = [("nan_born_in_doubles", Feature::Doubles), ("pointer_into_nothing", Feature::Svm)];

fn checker(scratch: &Scratch) -> Command {
    let mut python = scratch.bare("/usr/bin/python3");
    python.arg("-S").arg(format!("{ROOT}/tests/both/check.py"));
    python
}

fn check(api: Api, row: &str) {
    if NEEDS.iter().any(|&(name, feature)| name == row && !api.has(feature)) {
        return;
    }
    api.with_driver(checker(&Scratch::new()).arg(GPUTAP).arg(api.program(PROGRAM)).arg(row)).succeeds();
}

macro_rules! rows {
    ($($row:ident)*) => {
        $(mod $row {
            #[test]
            fn opencl() {
                super::check(super::Api::OpenCl, stringify!($row));
            }

            #[test]
            fn cuda() {
                super::check(super::Api::Cuda, stringify!($row));
            }
        })*

        #[test]
        fn every_row_has_its_tests() {
            let listing = checker(&Scratch::new()).succeeds().stdout;
            assert_eq!(Vec::from_iter(listing.lines()), [$(stringify!($row)),*]);
        }
    };
}

// As in `table.py`.
rows! {
    nan_born nan_born_in_place nan_born_in_doubles nan_inherited nan_inherited_through_a_copy
    nan_far_from_an_older_one made_nan_over_one_with_other_bits made_nan_over_the_same_bits nan_in_a_padded_vector
    nan_next_to_an_older_one nan_over_one_with_the_same_bits nan_beside_padding nan_ignored nan_behind_an_ignored_one
    inf_born inf_by_overflow inf_inherited inf_then_nan chain_from_an_overflow chain_beside_a_mask chain_from_a_mask
    chain_through_a_copy chain_absorbed chain_read_back_and_overwritten chain_not_read_back chain_behind_a_self_test
    chain_before_one_that_dies chain_born_twice_at_one_site chain_over_an_older_one
    chain_over_an_older_infinity inf_over_an_older_one chain_from_an_overflow_after_an_unused_mask
    chain_in_a_buffer_that_is_used_again chain_out_of_scope range
    range_is_no_infinity range_of_integers bounds_behind bounds_before bounds_repeated uninit_input uninit_read_back
    uninit_sum leaks all_checks_at_once evidence evidence_with_its_input evidence_that_is_overwritten
    evidence_beside_hashes evidence_beside_other_dumps two_threads_with_a_buffer_each two_threads_with_one_buffer
    pointer_into_nothing
}
