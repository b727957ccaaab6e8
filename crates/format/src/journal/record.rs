//! The journal's records. Times are nanoseconds on the monotonic clock.

use super::collective::{self, Collective};
use super::cursor::{Cursor, put_counted};
use super::{Name, Repeats};
use crate::index::Tag;

/// The size of the word that starts a record.
pub const RECORD_HEAD: usize = 4;
/// The length field has 24 bits.
pub const LARGEST_RECORD: usize = (1 << 24) - 4;

pub const ENTER: u8 = 1;
pub const LEAVE: u8 = 2;
const LAUNCHED: u8 = 3;
const FINISHED: u8 = 4;
const COPIED: u8 = 5;
const TIMED: u8 = 6;
const MEMORY: u8 = 7;
const MARK: u8 = 8;
pub const LOST: u8 = 9;
/// A [`LAUNCHED`] with a tag in front.
const TAGGED: u8 = 10;
pub const REPEATS: u8 = 12;
const LAUNCHING: u8 = 13;
const PASSED: u8 = 14;
const STANDING: u8 = 15;
const AWAITING: u8 = 25;

#[derive(Clone, Debug, PartialEq)]
pub enum Record<'a> {
    /// A call begins. `words` has eight bytes for each parameter. Calls from callbacks nest.
    Enter {
        function: u32,
        time_ns: u64,
        words: &'a [u8],
    },
    /// The innermost call returns. `details` is what [`super::Details`] wrote.
    Leave {
        result: i32,
        time_ns: u64,
        details: &'a [u8],
    },
    Repeats(Repeats),
    /// Inside a call: it is about to launch a kernel that may bring the process down before the call returns.
    Launching(Launching),
    /// Inside a call: it launched a kernel.
    Launched(Launched),
    /// Inside a call: it copied this many bytes.
    Copied {
        bytes: u64,
    },
    Note(Note),
    /// Ends a chunk whose successor could not be made. Calls that are open here may well have returned.
    Lost,
    /// Written by a later version.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Launched {
    pub number: u64,
    /// The id of a kernel in the index.
    pub kernel: u32,
    pub queue: Name,
    /// A user event that was not set yet and that the launch cannot start without.
    pub held_by: Option<Name>,
    pub tag: Tag,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Launching {
    /// Its number is the one that it expects.
    pub launch: Launched,
    /// Its queue is in order, and notes its end before the next launch starts.
    pub tells_end: bool,
    /// Its sizes and arguments, a line each.
    pub facts: String,
}

/// The launches at which a queue has stood for a while.
#[derive(Clone, Debug, PartialEq)]
pub struct Standing {
    pub queue: Name,
    pub first: u64,
    pub last: u64,
    pub since_ns: u64,
    pub stage: Stage,
    /// The sizes and arguments of the first, a line each.
    pub facts: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// The queue waits for something that comes before them.
    Waiting,
    Running,
    /// They have started, and nothing stands behind them that would tell of their end.
    Started,
}

/// A record that stands for itself.
#[derive(Clone, Debug, PartialEq)]
pub enum Note {
    /// A wait showed that the launches on `queue` with numbers in `first..=last` are done.
    Finished {
        queue: Name,
        first: u64,
        last: u64,
    },
    /// A counter or an event showed the same. Unlike a wait, that does not say that we have checked them.
    Passed {
        queue: Name,
        first: u64,
        last: u64,
    },
    Standing(Standing),
    Timed(Timed),
    Collective(Collective),
    /// Inside a call that blocks: the queue and the events that it is about to wait for.
    Awaiting(Vec<Name>),
    /// The bytes of device memory that the program holds now, and the most that it has held.
    Memory {
        time_ns: u64,
        live: u64,
        peak: u64,
    },
    /// The program called `gputap_mark`.
    Mark {
        time_ns: u64,
        name: String,
    },
}

/// The device's time for a kernel or a copy.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Timed {
    pub work: Work,
    pub queue: Name,
    /// The thread that enqueued it, and a moment during that call.
    pub thread: u32,
    pub enqueued_ns: u64,
    /// Moved from the device's clock to the host's, so less exact than the duration.
    pub start_ns: u64,
    pub duration_ns: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Work {
    Kernel { kernel: u32, launch: u64 },
    Copy { function: u32, bytes: u64 },
}

/// The word that starts a record with this much after it.
#[inline]
pub const fn record_head(kind: u8, body_bytes: usize) -> u32 {
    (record_size(body_bytes) as u32) << 8 | kind as u32
}

#[inline]
pub const fn record_size(body_bytes: usize) -> usize {
    RECORD_HEAD + body_bytes.next_multiple_of(4)
}

pub const CALL_PREFIX: usize = 12;

/// Starts an [`ENTER`] or [`LEAVE`] body with the function's id or the result, then the time. Returns the room that is left.
#[inline]
pub fn start_call(body: &mut [u8], function_or_result: u32, time_ns: u64) -> &mut [u8] {
    let (prefix, rest) = body.split_at_mut(CALL_PREFIX);
    prefix[..4].copy_from_slice(&function_or_result.to_le_bytes());
    prefix[4..].copy_from_slice(&time_ns.to_le_bytes());
    rest
}

fn call_prefix(function_or_result: u32, time_ns: u64) -> [u8; CALL_PREFIX] {
    let mut prefix = [0; CALL_PREFIX];
    start_call(&mut prefix, function_or_result, time_ns);
    prefix
}

fn put(out: &mut Vec<u8>, numbers: &[u64]) {
    numbers.iter().for_each(|number| out.extend_from_slice(&number.to_le_bytes()));
}

impl<'a> Record<'a> {
    /// Appends the record's body to `out`, and returns its kind.
    pub fn encode(&self, out: &mut Vec<u8>) -> u8 {
        match *self {
            Record::Enter { function, time_ns, words } => {
                out.extend(call_prefix(function, time_ns).iter().chain(words));
                ENTER
            }
            Record::Leave { result, time_ns, details } => {
                out.extend(call_prefix(result as u32, time_ns).iter().chain(details));
                LEAVE
            }
            Record::Launched(launch) => {
                let is_tagged = launch.tag != Tag::default();
                launch.encode(is_tagged, out);
                if is_tagged { TAGGED } else { LAUNCHED }
            }
            Record::Launching(Launching { launch, tells_end, ref facts }) => {
                out.push(tells_end.into());
                put_counted(out, facts.as_bytes());
                launch.encode(true, out);
                LAUNCHING
            }
            Record::Repeats(repeats) => {
                out.extend(repeats.words().map(u32::to_le_bytes).as_flattened());
                REPEATS
            }
            Record::Copied { bytes } => {
                put(out, &[bytes]);
                COPIED
            }
            Record::Note(ref note) => note.encode(out),
            Record::Lost => LOST,
            Record::Unknown => u8::MAX,
        }
    }

    /// Takes the next record off the front of `bytes`. `None` at the end of a chunk, and where one is cut or damaged.
    pub fn take(bytes: &mut &'a [u8]) -> Option<Self> {
        let head = Cursor(bytes).u32()?;
        let (whole, rest) = bytes.split_at_checked((head >> 8) as usize)?;
        let mut body = Cursor(whole.get(RECORD_HEAD..)?);
        let record = match head as u8 {
            ENTER => Record::Enter { function: body.u32()?, time_ns: body.u64()?, words: body.0 },
            LEAVE => Record::Leave { result: body.u32()? as i32, time_ns: body.u64()?, details: body.0 },
            kind @ (LAUNCHED | TAGGED) => Record::Launched(Launched::decode(kind == TAGGED, body)?),
            LAUNCHING => Record::Launching(Launching {
                tells_end: body.u8()? != 0,
                facts: body.text()?,
                launch: Launched::decode(true, body)?,
            }),
            REPEATS => Record::Repeats(Repeats::decode(body)?),
            PASSED => Record::Note(Note::Passed { first: body.u64()?, last: body.u64()?, queue: body.name()? }),
            STANDING => Record::Note(Note::Standing(Standing {
                first: body.u64()?,
                last: body.u64()?,
                since_ns: body.u64()?,
                queue: body.name()?,
                stage: [Stage::Waiting, Stage::Running].get(usize::from(body.u8()?)).copied().unwrap_or(Stage::Started),
                facts: body.text()?,
            })),
            COPIED => Record::Copied { bytes: body.u64()? },
            FINISHED => Record::Note(Note::Finished { first: body.u64()?, last: body.u64()?, queue: body.name()? }),
            TIMED => Record::Note(Note::Timed(Timed::decode(body)?)),
            MEMORY => Record::Note(Note::Memory { time_ns: body.u64()?, live: body.u64()?, peak: body.u64()? }),
            MARK => Record::Note(Note::Mark { time_ns: body.u64()?, name: body.text()? }),
            LOST => Record::Lost,
            AWAITING => Record::Note(Note::Awaiting((0..body.u16()?).map(|_| body.name()).collect::<Option<_>>()?)),
            kind if collective::KINDS.contains(&kind) => {
                Record::Note(Note::Collective(Collective::decode(kind, body)?))
            }
            _ => Record::Unknown,
        };
        *bytes = rest;
        Some(record)
    }
}

impl Launched {
    fn encode(&self, is_tagged: bool, out: &mut Vec<u8>) {
        let Self { number, kernel, queue, held_by, tag } = *self;
        if is_tagged {
            put(out, &[tag.step, u64::from(tag.is_unwatched) << 32 | u64::from(tag.place)]);
        }
        put(out, &[number, kernel.into()]);
        queue.encode(out);
        held_by.inspect(|event| event.encode(out));
    }

    fn decode(is_tagged: bool, mut body: Cursor) -> Option<Self> {
        let tag = match is_tagged {
            true => Tag { step: body.u64()?, place: body.u32()?, is_unwatched: body.u32()? & 1 != 0 },
            false => Tag::default(),
        };
        Some(Self { tag, number: body.u64()?, kernel: body.u64()? as u32, queue: body.name()?, held_by: body.name() })
    }
}

impl Note {
    fn encode(&self, out: &mut Vec<u8>) -> u8 {
        match *self {
            Note::Finished { queue, first, last } | Note::Passed { queue, first, last } => {
                put(out, &[first, last]);
                queue.encode(out);
                if matches!(self, Note::Passed { .. }) { PASSED } else { FINISHED }
            }
            Note::Standing(Standing { queue, first, last, since_ns, stage, ref facts }) => {
                put(out, &[first, last, since_ns]);
                queue.encode(out);
                out.push(stage as u8);
                put_counted(out, facts.as_bytes());
                STANDING
            }
            Note::Timed(Timed { work, queue, thread, enqueued_ns, start_ns, duration_ns }) => {
                let (is_copy, id, amount) = match work {
                    Work::Kernel { kernel, launch } => (false, kernel, launch),
                    Work::Copy { function, bytes } => (true, function, bytes),
                };
                put(out, &[amount, enqueued_ns, start_ns, duration_ns, u64::from(thread) << 32 | u64::from(id)]);
                queue.encode(out);
                out.push(is_copy.into());
                TIMED
            }
            Note::Collective(ref record) => record.encode(out),
            Note::Awaiting(ref names) => {
                let count = names.len().min(u16::MAX.into());
                out.extend_from_slice(&(count as u16).to_le_bytes());
                names[..count].iter().for_each(|name| name.encode(out));
                AWAITING
            }
            Note::Memory { time_ns, live, peak } => {
                put(out, &[time_ns, live, peak]);
                MEMORY
            }
            Note::Mark { time_ns, ref name } => {
                put(out, &[time_ns]);
                put_counted(out, name.as_bytes());
                MARK
            }
        }
    }
}

impl Timed {
    fn decode(mut body: Cursor) -> Option<Self> {
        let (amount, enqueued_ns, start_ns, duration_ns) = (body.u64()?, body.u64()?, body.u64()?, body.u64()?);
        let (id, thread, queue) = (body.u32()?, body.u32()?, body.name()?);
        let work = match body.u8()? {
            0 => Work::Kernel { kernel: id, launch: amount },
            _ => Work::Copy { function: id, bytes: amount },
        };
        Some(Self { work, queue, thread, enqueued_ns, start_ns, duration_ns })
    }
}
