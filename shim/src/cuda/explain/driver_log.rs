//! The driver's own words on a failure, which it keeps since CUDA 12.9.

use crate::call::Call;
use crate::cuda::driver::{ask, cuda_functions};
use std::cell::Cell;

cuda_functions! {
    fn cuLogsCurrent(position: *mut u32, flags: u32);
    fn cuLogsDumpToMemory(position: *mut u32, text: *mut u8, length: *mut usize, flags: u32);
}

/// The size of the driver's ring of messages.
const LOG_BYTES: usize = 25600;
const MOST_LINES: usize = 8;
/// How the last message of a failed call starts.
const RETURNING: &str = "Returning ";

thread_local! {
    /// How far this thread has read. Reading takes nothing away from other readers.
    static POSITION: Cell<Option<u32>> = const { Cell::new(None) };
}

/// Call it before any query of our own, which may add messages.
pub fn reasons(call: &Call) -> Vec<String> {
    let (mut log, mut length, mut position) = (vec![0u8; LOG_BYTES], LOG_BYTES, POSITION.get());
    let from = position.as_mut().map_or(std::ptr::null_mut(), std::ptr::from_mut);
    // SAFETY: the room is as large as it is said to be, and the other calls have no preconditions.
    let threads = unsafe {
        if cuLogsDumpToMemory(from, log.as_mut_ptr(), &mut length, 0) != 0 {
            return Vec::new();
        }
        POSITION.set(ask(|out| cuLogsCurrent(out, 0)));
        [libc::pthread_self().to_string(), libc::syscall(libc::SYS_gettid).to_string()]
    };
    log.truncate(length);
    let (log, stem) = (String::from_utf8_lossy(&log), call.row().base.split('_').next().unwrap_or_default());
    last_messages(&log, &threads, stem).into_iter().map(|message| format!("the driver says: {message}")).collect()
}

/// A line is `[time][thread][source][level] message`, maybe with the function as one more tag.
fn split(mut line: &str) -> (Vec<&str>, &str) {
    let mut tags = Vec::new();
    while let Some((tag, rest)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        tags.push(tag);
        line = rest;
    }
    (tags, line.trim())
}

/// The thread's newest messages, if they are about `function`.
fn last_messages<'a>(log: &'a str, threads: &[String], function: &str) -> Vec<&'a str> {
    let is_ours = |tags: &[&str]| tags.get(1).is_some_and(|thread| threads.iter().any(|ours| ours == thread));
    let mut lines = log.lines().rev().map(split).filter(|line| is_ours(&line.0)).peekable();
    let closed = lines.next_if(|line| line.1.starts_with(RETURNING) && line.1.contains(function)).is_some();
    let belongs = |(tags, message): &(Vec<&str>, &str)| {
        !message.starts_with(RETURNING) && tags.get(4).map_or(closed, |tag| tag.starts_with(function))
    };
    let mut messages: Vec<_> = lines.take_while(belongs).take(MOST_LINES).map(|line| line.1).collect();
    messages.reverse();
    messages.dedup();
    messages
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_threads_messages_on_this_call_count() {
        let log = "[1:02][7][CUDA][E] older\n[1:02][7][CUDA][E] Returning 1 (CUDA_ERROR_INVALID_VALUE) from cuMemFree_v2\n\
                   [1:03][7][CUDA][E] first\n[1:03][8][CUDA][E][cuInit] other\n[1:03][7][CUDA][E] first\n[1:03][7][CUDA][E] second\n\
                   [1:03][7][CUDA][E] Returning 1 (CUDA_ERROR_INVALID_VALUE) from cuLaunchKernel\n";
        assert_eq!(last_messages(log, &["7".into()], "cuLaunchKernel"), ["first", "second"]);
        assert_eq!(last_messages(log, &["8".into()], "cuInit"), ["other"]);
        assert!(last_messages(log, &["7".into()], "cuMemFree").is_empty());
        assert!(last_messages(log, &["8".into()], "cuLaunchKernel").is_empty());
    }
}
