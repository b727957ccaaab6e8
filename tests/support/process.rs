//! Runs a command with a time limit.

use serde_json::Value;
use std::fmt;
use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

/// Only there to end a hang, so long enough for a busy machine with a cold kernel cache.
const TIMEOUT: Duration = Duration::from_secs(180);

pub trait Finish {
    /// Starts it in a process group of its own, with no input.
    fn start(&mut self) -> Running;

    /// Runs it to its end, whatever that is.
    fn finish(&mut self) -> Output {
        self.start().finish()
    }

    #[track_caller]
    fn exits(&mut self, code: i32) -> Output {
        let output = self.finish();
        assert_eq!(output.code(), Some(code), "{output}");
        output
    }

    #[track_caller]
    fn succeeds(&mut self) -> Output {
        self.exits(0)
    }
}

impl Finish for Command {
    fn start(&mut self) -> Running {
        // Files, because a pipe stays open for as long as any grandchild lives.
        let file = || tempfile::Builder::new().append(true).tempfile().unwrap().into_file();
        let (stdout, stderr) = (file(), file());
        self.stdin(Stdio::null()).stdout(stdout.try_clone().unwrap()).stderr(stderr.try_clone().unwrap());
        let child = self.process_group(0).spawn().unwrap_or_else(|error| panic!("cannot start {self:?}: {error}"));
        Running { child, stdout, stderr, deadline: Instant::now() + TIMEOUT }
    }
}

/// Dropping it kills its process group.
pub struct Running {
    child: Child,
    stdout: File,
    stderr: File,
    deadline: Instant,
}

impl Running {
    /// Signals the process itself, not its group.
    pub fn signal(&self, signal: i32) {
        // SAFETY: it takes no pointers, and the child has not been reaped.
        unsafe { libc::kill(self.child.id() as i32, signal) };
    }

    /// Waits until its standard output holds `text`, and returns all of that so far.
    pub fn wait_for(&mut self, text: &str) -> String {
        loop {
            let ended = self.child.try_wait().unwrap().is_some();
            let stdout = contents(&self.stdout);
            if stdout.contains(text) {
                return stdout;
            }
            assert!(!ended, "it ended without printing {text:?}:\n{stdout}{}", contents(&self.stderr));
            self.pause();
        }
    }

    pub fn finish(mut self) -> Output {
        loop {
            if let Some(status) = self.child.try_wait().unwrap() {
                return Output { status, stdout: contents(&self.stdout), stderr: contents(&self.stderr) };
            }
            self.pause();
        }
    }

    fn pause(&self) {
        assert!(Instant::now() < self.deadline, "timed out:\n{}{}", contents(&self.stdout), contents(&self.stderr));
        std::thread::sleep(Duration::from_millis(5));
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            // SAFETY: it takes no pointers, and the group's leader is our child and has not been reaped.
            unsafe { libc::killpg(self.child.id() as i32, libc::SIGKILL) };
            let _ = self.child.wait();
        }
    }
}

fn contents(mut file: &File) -> String {
    let mut bytes = Vec::new();
    file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

#[derive(Debug)]
pub struct Output {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub fn code(&self) -> Option<i32> {
        self.status.code()
    }

    pub fn signal(&self) -> Option<i32> {
        self.status.signal()
    }

    /// Standard output as JSON lines.
    pub fn json(&self) -> Vec<Value> {
        json_lines(&self.stdout)
    }

    /// Asserts that standard error holds `text`.
    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        assert!(self.stderr.contains(text), "no {text:?} on stderr: {self}");
        self
    }

    /// Asserts that standard output holds `text`.
    #[track_caller]
    pub fn prints(&self, text: &str) -> &Self {
        assert!(self.stdout.contains(text), "no {text:?} on stdout: {self}");
        self
    }
}

impl fmt::Display for Output {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}\n--- stdout\n{}--- stderr\n{}", self.status, self.stdout, self.stderr)
    }
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"))).collect()
}
