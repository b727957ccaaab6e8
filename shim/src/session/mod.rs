//! This process's settings, log and recording. It begins with the first GPU call.

mod current;
mod index;
mod log;
mod recording;
mod status;

use crate::inherited::{self, stderr};
use crate::system::{Lock, PerProcess, without_cancellation};
use current::Current;
use gputap_format::index::{Event, Function as Described};
use gputap_format::layout;
use gputap_format::settings::{LogLevel, Settings};
use gputap_specs::Function;
use log::Log;
pub use recording::Recording;
use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::io::{self, Write};
use std::panic::catch_unwind;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU8, Ordering};
use tracing_subscriber::{layer::SubscriberExt, util::SubscriberInitExt};

/// A function's id is its row's position. The ids behind those are for functions that have no row.
pub const FUNCTION_IDS: usize = gputap_specs::FUNCTION_COUNT + 2048;

static SESSION: PerProcess<OnceLock<Session>> = PerProcess::new();

pub struct Session {
    pub settings: Current,
    pub rank: Option<u32>,
    pub log: Log,
    pub recording: Option<Recording>,
    /// By function id: `INTRODUCED`, `IN_LOG` and `SILENT`.
    functions: Box<[AtomicU8]>,
    introducing: Lock<()>,
    said: Lock<HashSet<&'static str>>,
}

const INTRODUCED: u8 = 1;
const IN_LOG: u8 = 2;
const SILENT: u8 = 4;

#[inline]
pub fn session() -> &'static Session {
    SESSION.get_or_init(|| without_cancellation(|| catch_unwind(Session::begin).unwrap_or_else(|_| Session::idle())))
}

#[inline]
pub fn settings() -> &'static Settings {
    &session().settings
}

/// The session, if this process has made a GPU call.
#[inline]
pub fn existing() -> Option<&'static Session> {
    SESSION.existing()?.get()
}

impl Session {
    #[cold]
    fn begin() -> Self {
        // Variables that the program has set since its start count too: a script may set them before it imports a library.
        let inherited = inherited::inheritance().variables.iter().cloned();
        let mut variables: BTreeMap<OsString, OsString> = inherited.chain(std::env::vars_os()).collect();
        // SAFETY: `getauxval` has no preconditions.
        if unsafe { libc::getauxval(libc::AT_SECURE) } != 0 {
            // A setuid program must not write where, or show what, its caller chooses.
            variables = [("GPUTAP_LOG".into(), "off".into())].into();
        }
        let rank = layout::rank(|name| variables.get(&OsString::from(name))?.to_str().map(String::from));
        let (settings, complaints) = Settings::parse(variables.clone());
        start_diagnostics(&settings);
        let log = Log::open(settings.log_file.as_deref(), rank);
        complaints.iter().for_each(|complaint| log.say(&format!("{complaint}; going on with the default")));
        let recording = settings.records().then(|| Recording::begin(&settings, &variables, rank, &log)).flatten();
        tracing::debug!(?settings, "session begins");
        Self::new(settings, rank, log, recording)
    }

    /// What is left when the beginning has failed: calls are only forwarded.
    #[cold]
    fn idle() -> Self {
        let log = Log::open(None, None);
        log.say("gputap failed inside (see above); the program runs on unrecorded");
        Self::new(Settings { log: LogLevel::Off, ..Settings::default() }, None, log, None)
    }

    fn new(settings: Settings, rank: Option<u32>, log: Log, recording: Option<Recording>) -> Self {
        let functions = (0..FUNCTION_IDS).map(|_| AtomicU8::new(0)).collect();
        let settings = Current::new(settings);
        Self { settings, rank, log, recording, functions, introducing: Lock::default(), said: Lock::default() }
    }

    /// Whether the log's filter lets this function through. The first time, it also describes the function in the index.
    #[inline]
    pub fn introduce(&self, id: u32, row: &Function) -> bool {
        match self.functions[id as usize].load(Ordering::Acquire) {
            0 => self.introduce_first(id, row),
            state => state & IN_LOG != 0,
        }
    }

    /// Whether the function has been introduced, and its calls that succeed are not logged.
    #[inline]
    pub fn is_silent(&self, id: u32) -> bool {
        self.functions[id as usize].load(Ordering::Acquire) & SILENT != 0
    }

    #[cold]
    fn introduce_first(&self, id: u32, row: &Function) -> bool {
        let filter = self.settings.filter.as_ref();
        let in_log =
            self.settings.log > LogLevel::Off && filter.is_none_or(|globs| globs.matches(&[row.name, row.base]));
        let _alone = self.introducing.lock();
        let state = &self.functions[id as usize];
        if state.load(Ordering::Acquire) == 0 {
            self.index(&[Event::Function(Described::describe(id, row))]);
            let silent = !(in_log && self.settings.log >= LogLevel::Calls);
            state.store(
                INTRODUCED | if in_log { IN_LOG } else { 0 } | if silent { SILENT } else { 0 },
                Ordering::Release,
            );
        }
        in_log
    }

    /// Appends events to the index, if a run is recorded.
    pub fn index(&self, events: &[Event]) {
        if let Some(Err(error)) = self.recording.as_ref().map(|recording| recording.index.append(events))
            && self.first_time("index")
        {
            self.log.say(&format!("cannot write the run's index: {error}; the run will have gaps"));
        }
    }

    /// The words that make a command read this process's record. It need not be the latest run by then.
    pub fn as_arguments(&self) -> String {
        let run = self.recording.as_ref().and_then(|recording| recording.folder.parent());
        let rank = self.rank.map_or_else(String::new, |rank| format!("--process rank{rank} "));
        rank + &gputap_format::text::shell_word(&run.unwrap_or(".".as_ref()).to_string_lossy())
    }

    pub fn first_time(&self, topic: &'static str) -> bool {
        self.said.lock().insert(topic)
    }
}

fn start_diagnostics(settings: &Settings) {
    let Some(targets) = settings.debug.clone() else { return };
    let lines = tracing_subscriber::fmt::layer().with_writer(|| -> Box<dyn Write> {
        if !stderr::is_intact() {
            return Box::new(io::sink());
        }
        let _ = io::stderr().write_all(b"[gputap] ");
        Box::new(io::stderr())
    });
    // A forked child keeps its parent's subscriber.
    let _ = tracing_subscriber::registry().with(lines).with(targets).try_init();
}
