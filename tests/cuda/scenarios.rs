//! One test for each variant of each scenario. `scenario_check.py` holds gputap to what the scenario announces.

use crate::{OnStandIn, program, support::*};
use std::collections::BTreeSet;

/// Lines of name, variant and flags.
fn listing() -> String {
    Scratch::new().bare(program()).on_stand_in().succeeds().stdout
}

fn check(name: &str, variant: &str) {
    let scratch = Scratch::new();
    let mut checker = scratch.bare("/usr/bin/python3");
    checker.arg("-S").arg(format!("{ROOT}/tests/cuda/scenario_check.py")).arg(GPUTAP).arg(program());
    checker.args([name, variant]).on_stand_in().succeeds();
}

macro_rules! scenarios {
    ($([$first:ident, $second:ident]: $($name:ident)*;)*) => {
        $($(mod $name {
            #[test]
            fn $first() {
                super::check(stringify!($name), stringify!($first));
            }

            #[test]
            fn $second() {
                super::check(stringify!($name), stringify!($second));
            }
        })*)*

        #[test]
        fn every_scenario_has_its_tests() {
            let listing = listing();
            let listed: BTreeSet<_> = listing.lines().filter_map(|line| line.split(' ').next()).collect();
            assert_eq!(listed, BTreeSet::from([$($(stringify!($name),)*)*]));
        }
    };
}

scenarios! {
    [dumps, checks]:
        entry_points lookups pointers types
        allocations stream_ordered_allocations virtual_memory freed_at_once contexts
        overwritten_later threads kernel_waits_for_host killed_after_wait exits_without_waiting
        capture_modes launch_beside_capture forked_capture built_and_updated child_graph graph_with_allocation
        allocation_outlives_graph whole_graph_waits_for_host graph_in_other_context branch_changed_after_update
        reported_blocks reported_tensors tensors_of_older_pytorch tensors_of_unknown_pytorch tensor_map
        memory_of_another_context mapped_without_access multicast_memory adjoining_reservations pointers_into_nothing
        pageable_memory external_memory textures_and_surfaces texture_of_linear_memory conditional_bodies
        body_overwrites_earlier_node;
    [plain, checks]: times times_in_graph programs_and_devices capture capture_of_reachable_memory capture_in_graph shared_with_child
        graph_owns_object pool_extents silent_allocator odd_regions transfers freed_in_another_stream unmapped_beside_waiting_kernel
        number_like_a_handle body_that_does_not_run;
    [sync, checks]: sync_with_collective sync_with_signalled_kernel sync_behind_wait_for_value branches_wait_for_each_other;
    [dumps, checks]: threads_share_stream;
    [bug, fixed]: nan_over_marks nan_over_equal_nan nan_in_struct nan_behind_table nan_in_padding nan_kept_beside_hashes;
    [bug, fixed]: index_beside_a_large_result killed_while_another_stream_waits;
    [bug, fixed]: fill_of_largest_int fill_with_a_type_rule only_nans_of_unknown_type;
    [bug, fixed]: nan_in_surface nan_copied_into_array nan_in_conditional_body fault_in_conditional_body
        overrun_in_conditional_body nan_in_rows_that_are_read nan_beside_number_like_a_handle;
    [bug, fixed]:
        launch_limits memory_errors handles_and_modules broken_capture stale_handles missing_device_and_fork libraries_and_ptx
        late_fault wild_pointer freed_pointer sync_during_capture captured_fault hang
        nan_born nan_uploaded nan_in_graph nan_beside_stale_ones infinity leaks bounds unwritten_input unwritten_result
        bounds_of_other_kinds bounds_keep_errors unwritten_async_result written_unseen unwritten_rows
        nan_in_arena nan_in_pool nan_after_late_start nan_beside_upload unwritten_in_batch launch_after_fault
        nan_in_managed_memory nan_in_peer_memory nan_in_green_context nan_in_pool_of_peer
        unmapped_during_launch access_revoked_during_launch freed_during_launch;
    [bug, fixed]:
        two_streams two_streams_beside_waits event_recorded_too_soon legacy_stream threads_with_own_streams kernel_and_copy
        overlapping_fills branches_of_graph graph_and_stream freed_under_another_stream graph_outlives_memory
        source_changed read_not_awaited read_awaited_late int_for_float freed_in_struct
        block_handed_out_again graph_outlives_tensor overrun_in_block overrun_into_next_tensor;
    [bug, fixed]:
        fault_among_thousands fault_beside_other_streams fault_before_dependent fault_beside_blocking_streams fault_in_graph null_in_struct
        freed_in_struct_faults index_past_2_31 index_outside_table killed_in_a_long_queue;
    [alone, beside]: waits_of_the_host orders_that_are_not_modelled sharing_without_race waits_through_memory
        slices_under_a_whole_grid synchronous_memory source_written_through_table end_pointer_before_freed_memory;
}

/// So a scenario that fails under gputap is gputap's fault.
#[test]
fn every_scenario_passes_its_own_checks_on_the_bare_driver() {
    for line in listing().lines().filter(|line| !line.contains(" checks ")) {
        let output = Scratch::new().bare(program()).args(line.split(' ').take(2)).on_stand_in().finish();
        let killed = output.json().iter().any(|line| line["signal"] == 9);
        assert!(if killed { output.signal() == Some(9) } else { output.code() == Some(0) }, "{line}: {output}");
    }
}
