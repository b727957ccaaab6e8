//! Makes up the start of a launch of which a check has kept only the end.
//!
//! A buffer that the kernel only reads is the same at both. Any other starts as the launch left it, with zeros for the bad
//! values that it made, so the replay has to make those again. That is right for a kernel that reads none of what it replaces.

use super::Lacking;
use super::memory::{Buffer, Memory};
use crate::data::Dump;
use anyhow::{Result, ensure};
use gputap_format::chains::Bad;
use gputap_format::element::{ElementType, Number};
use gputap_format::index::{Api, Evidence, Field, Role, Structure};
use gputap_format::text::counted;

/// What a replay from evidence rests on.
#[derive(Clone)]
pub struct Assumed {
    /// One for each assumption.
    pub lines: Vec<String>,
    /// The command that records the launch's real start.
    pub remedy: String,
    /// Code that writes less than the recorded code did would still match, since it starts from that one's output.
    pub is_other_code: bool,
}

/// Changes the inputs in `memory`, and says how. `limit` is that of `--max-abs`.
pub fn rewind(memory: &mut Memory, evidence: &Evidence, api: Api, limit: Option<f64>) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    for buffer in memory.buffers.iter_mut().filter(|buffer| !buffer.has_own_input) {
        let place = (buffer.info.arg, buffer.info.arg_offset);
        let mut cleared = Vec::new();
        for made in evidence.made.iter().filter(|made| (made.arg, made.arg_offset) == place) {
            let Some(kind) = made.kind else { anyhow::bail!("this launch's evidence needs a later version of gputap") };
            let count = clear(buffer, made.element, |value| is_bad(value, kind, limit))?;
            let noun = kind.noun();
            ensure!(count > 0, Lacking::new(format!("the dump of {} has no {noun}", buffer.title), ""));
            cleared.push(counted(count, noun));
        }
        let start = format!("{} starts as the launch left it", buffer.title);
        if !cleared.is_empty() {
            lines.push(format!("{start}, with 0 in place of {}", cleared.join(" and ")));
        } else if buffer.info.best_role() != Role::Read {
            lines.push(start);
        }
    }
    lines.extend((api == Api::Cuda).then(|| "any variables of the module have their initial values".into()));
    Ok(lines)
}

fn is_bad(value: f64, kind: Bad, limit: Option<f64>) -> bool {
    match kind {
        Bad::Nan => value.is_nan(),
        Bad::Inf => value.is_infinite(),
        Bad::Range => value.is_finite() && limit.is_some_and(|limit| value.abs() > limit),
    }
}

/// Zeroes the numbers in the buffer's input that are bad, and counts them.
fn clear(buffer: &mut Buffer, element: Option<ElementType>, is_bad: impl Fn(f64) -> bool) -> Result<u64> {
    let plain = |element: ElementType| Structure {
        bytes: element.size() as u32,
        floats: vec![Field { name: String::new(), offset: 0, element, count: 1 }],
    };
    let Some(structure) = buffer.info.structure.clone().or(element.map(plain)).filter(|it| it.bytes > 0) else {
        return Ok(0);
    };
    let (mut bytes, mut count) = (buffer.input()?, 0);
    for item in bytes.chunks_exact_mut(structure.bytes as usize) {
        let size = item.len();
        for (at, number) in structure.floats.iter().flat_map(|field| numbers(field, size)) {
            if let Some(value) = item.get_mut(at..at + number.size()).filter(|value| is_bad(number.value(value))) {
                value.fill(0);
                count += 1;
            }
        }
    }
    buffer.before = Dump::from_bytes(&buffer.before.name, bytes).described_by(&buffer.info);
    Ok(count)
}

/// The offset and the type of each number of a field, in an item of `size` bytes.
fn numbers(field: &Field, size: usize) -> impl Iterator<Item = (usize, Number)> {
    let ElementType { number, .. } = field.element;
    let starts = (field.offset as usize..size).step_by(field.element.size()).take(field.count as usize);
    starts
        .flat_map(move |start| (0..field.element.used_lanes()).map(move |lane| (start + lane * number.size(), number)))
}
