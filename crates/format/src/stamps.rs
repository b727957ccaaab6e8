//! The times that an OpenCL driver gives a command.

/// The time between a command's stamps, if it can be true. The host saw at most `elapsed_ns` pass from its call to its end.
pub fn duration(start: u64, end: u64, elapsed_ns: u64) -> Result<u64, String> {
    // The two clocks run at slightly different rates, and a device's may tick coarsely.
    let most_ns = elapsed_ns + elapsed_ns / 10 + 1_000_000;
    let impossible = |why: String| Err(format!("the driver's times are impossible: {why}"));
    match end.checked_sub(start) {
        None => impossible("it ends before it starts".into()),
        // Drivers with no clock give zeros, or number the stamps as Mesa 22.3 does.
        Some(_) if end < 10 => {
            impossible(format!("it starts at {start} ns and ends at {end} ns of the device's clock"))
        }
        Some(ns) if ns > most_ns => {
            impossible(format!("it takes {ns} ns, yet was done {elapsed_ns} ns after its call"))
        }
        Some(ns) => Ok(ns),
    }
}

#[cfg(test)]
mod tests {
    use super::duration;

    #[test]
    fn a_command_cannot_take_longer_than_the_host_saw_pass() {
        assert_eq!([duration(100, 600, 700), duration(100, 100, 0), duration(0, 900, 0)], [Ok(500), Ok(0), Ok(900)]);
        for (start, end) in [(600, 100), (0, 0), (2, 3), (0, 1 << 60), (1, 3_000_000)] {
            assert!(duration(start, end, 1_000_000).is_err(), "{start} to {end}");
        }
    }
}
