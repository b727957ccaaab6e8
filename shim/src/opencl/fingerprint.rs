//! Hashes what a program was made from, so that `diff` can tell whether two launches ran the same code.

use super::lineage::{self, Lineage};
use crate::record::programs;
use gputap_format::hash::Hash;
use gputap_format::index::Code;

pub fn note_binaries(lineage: &Lineage, hashes: Vec<Hash>) {
    if let Some(hash) = joined(hashes) {
        lineage.handed_out.get_or_init(|| hash);
    }
}

/// The id of the program's code in the index, or 0 if we did not see what it was made from.
pub fn id(program: u64) -> u32 {
    let lineage = Lineage::of(program);
    *lineage.code_id.get_or_init(|| describe(&lineage).map_or(0, programs::record_code))
}

fn describe(lineage: &Lineage) -> Option<Code> {
    let build = &lineage.build;
    let mut code = Code {
        headers: build.headers.hash(),
        has_unseen_headers: build.headers.are_in_doubt(),
        options: options(build),
        // A later run may load it from a cache.
        binary: lineage.handed_out.get().copied(),
        ..Code::default()
    };
    match &lineage.code {
        _ if build.step == lineage::Step::None => return None,
        lineage::Code::Source { .. } => code.source = Some(Hash::of(lineage.source()?)),
        lineage::Code::Intermediate(module) => code.source = Some(Hash::of(module)),
        lineage::Code::Binaries { given, is_edited: false, origin } => {
            code.binary = Some(joined(given.iter().map(|(_, binary)| Hash::of(binary)).collect())?);
            // Two builds of one source can differ, so a program goes by the source that its binary came from.
            if let Some(origin) = origin.as_deref().and_then(describe).filter(|origin| origin.source.is_some()) {
                return Some(Code { binary: code.binary, ..origin });
            }
        }
        lineage::Code::Linked(parts) => {
            let parts: Vec<_> = parts.iter().map(|part| describe(part)).collect::<Option<_>>()?;
            code.source = joined(parts.iter().filter_map(|part| part.source.or(part.binary)).collect());
            let options = parts.iter().map(|part| part.options.as_str()).chain([code.options.as_str()]);
            code.options = Vec::from_iter(options.filter(|options| !options.is_empty())).join(" ");
        }
        lineage::Code::Binaries { .. } | lineage::Code::Other => return None,
    }
    Some(code)
}

fn options(build: &lineage::Build) -> String {
    let Some(words) = shlex::split(&build.options).filter(|_| !build.headers.are_in_doubt()) else {
        return build.options.clone();
    };
    let is_folder = |at: usize| words[at].starts_with("-I") || (at > 0 && words[at - 1] == "-I");
    Vec::from_iter((0..words.len()).filter(|&at| !is_folder(at)).map(|at| words[at].as_str())).join(" ")
}

/// A lone hash stays as it is, so that it names the file that its content is kept in.
fn joined(hashes: Vec<Hash>) -> Option<Hash> {
    match hashes[..] {
        [] => None,
        [only] => Some(only),
        _ => Some(Hash::of(&Vec::from_iter(hashes.iter().flat_map(|hash| hash.0)))),
    }
}
