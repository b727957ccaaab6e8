//! Runs the program so that whoever started gputap can treat gputap as the program.

use libc::{SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU, c_int, sigset_t};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{io, mem, ptr};

/// What users and job schedulers send to a program, and the news of its end.
const AWAITED: [c_int; 9] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU, SIGCHLD];

/// What SIGPIPE did when we started. Rust ignores that signal before `main`, and resets it in a child.
static ON_PIPE: AtomicUsize = AtomicUsize::new(libc::SIG_DFL);

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = note_on_pipe;

extern "C" fn note_on_pipe() {
    // SAFETY: zeros are a valid `sigaction`, and with no new action the call only fills it.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(libc::SIGPIPE, ptr::null(), &mut action);
        ON_PIPE.store(action.sa_sigaction, Relaxed);
    }
}

/// Runs it in our process group and on our terminal, passing signals on, until it ends. Needs a process with one thread.
pub fn run(mut command: Command) -> io::Result<ExitStatus> {
    let awaited = set_of(&AWAITED);
    let mask = change_mask(libc::SIG_BLOCK, &awaited);
    // SAFETY: the hook makes only async-signal-safe calls, and no handler is installed.
    unsafe {
        // Where SIGCHLD is ignored, the kernel discards the exit status.
        let on_child = libc::signal(SIGCHLD, libc::SIG_DFL);
        command.pre_exec(move || {
            libc::signal(SIGCHLD, on_child);
            libc::signal(libc::SIGPIPE, ON_PIPE.load(Relaxed));
            // SIGKILL cannot be passed on, so the kernel does it.
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
            change_mask(libc::SIG_SETMASK, &mask);
            Ok(())
        });
    }
    let status = command.spawn().and_then(|mut child| {
        loop {
            if let Some(status) = child.try_wait()? {
                return Ok(status);
            }
            forward_one(&awaited, child.id() as libc::pid_t);
        }
    });
    change_mask(libc::SIG_SETMASK, &mask);
    status
}

fn forward_one(awaited: &sigset_t, child: libc::pid_t) {
    // SAFETY: zeros are a valid `siginfo_t`, and the child has not been reaped, so its pid is still its own.
    unsafe {
        let mut info: libc::siginfo_t = mem::zeroed();
        let signal = libc::sigwaitinfo(awaited, &mut info);
        // The terminal's keys reach the whole process group, so the program has that signal already.
        let typed = info.si_code == libc::SI_KERNEL && matches!(signal, SIGINT | SIGQUIT);
        if signal > 0 && signal != SIGCHLD && !typed && info.si_pid() != child {
            libc::kill(child, signal);
        }
    }
}

/// Ends as the program did. Returns only if that was not by a signal.
pub fn pass_on(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else { return ExitCode::from(status.code().unwrap_or(0) as u8) };
    change_mask(libc::SIG_UNBLOCK, &set_of(&[signal]));
    // SAFETY: these calls take no pointers.
    unsafe {
        // Our core would replace the program's.
        libc::prctl(libc::PR_SET_DUMPABLE, 0 as libc::c_ulong);
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
    // The first process of a container cannot signal itself.
    ExitCode::from(128 + signal as u8)
}

fn set_of(signals: &[c_int]) -> sigset_t {
    // SAFETY: zeros are the empty set, and the pointer is to a live one.
    unsafe {
        let mut set = mem::zeroed();
        for &signal in signals {
            libc::sigaddset(&mut set, signal);
        }
        set
    }
}

/// Returns the mask as it was.
fn change_mask(how: c_int, set: &sigset_t) -> sigset_t {
    let mut before = set_of(&[]);
    // SAFETY: both pointers are to live sets.
    unsafe { libc::sigprocmask(how, ptr::from_ref(set), &mut before) };
    before
}
