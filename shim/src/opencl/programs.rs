//! Follows how programs are made and built, and keeps them in the run.

use super::args;
use super::builds::{binaries, devices, log, status};
use super::driver::ask;
use super::edits;
use super::headers::Headers;
use super::lineage::{self, Code, Lineage, Step};
use super::specialization;
use super::table::is_live;
use crate::call::Call;
use crate::gaps;
use crate::launch::watches_memory;
use crate::record::programs::{self, keep_file};
use crate::session::{session, settings};
use crate::system::{Lock, PerProcess, peek_bytes, peek_item, peek_text};
use crate::track::{self, names};
use gputap_format::hash::Hash;
use gputap_format::index::{Api, Build, Event, Program};
use gputap_format::journal::Name;
use gputap_specs::Kind;
use opencl_sys::*;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

/// A longer source, binary or option string is taken for a bad argument.
const MOST_TEXT: usize = 1 << 28;
/// So is a longer list of devices or programs.
const MOST_LISTED: u32 = 1 << 16;

/// What each binary that the program has asked for was made from. One that comes back is from no earlier run's cache.
static HANDED_OUT: PerProcess<Lock<HashMap<Hash, Arc<Lineage>>>> = PerProcess::new();

/// The call's source strings, joined. The driver has not seen them yet.
fn source_of(call: &Call) -> Option<Vec<u8>> {
    let mut source = Vec::new();
    let args::clCreateProgramWithSource { count, strings, lengths, .. } = call.args();
    for index in 0..count {
        let address = peek_item(strings, index)?;
        let length = if lengths.is_null() { 0 } else { peek_item(lengths, index)? as usize };
        let mut text = match length {
            0 => peek_text(address, MOST_TEXT)?,
            1..MOST_TEXT => {
                Some(vec![0; length]).and_then(|mut text| peek_bytes(address, &mut text).then_some(text))?
            }
            _ => return None,
        };
        // Many programs count the NUL in.
        text.truncate(text.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1));
        source.append(&mut text);
    }
    Some(source).filter(|source| !source.is_empty())
}

/// The entries of a list argument that the driver has not seen yet.
fn listed(items: *const u64, count: u32) -> Option<Vec<u64>> {
    let count = Some(count).filter(|&count| count <= MOST_LISTED)?;
    (0..count).map(|index| peek_item(items, index)).collect()
}

/// The call's binaries, each with its device.
fn binaries_of(call: &Call) -> Option<Vec<(u64, Vec<u8>)>> {
    let args::clCreateProgramWithBinary { num_devices: count, device_list, lengths, binaries, .. } = call.args();
    let (devices, lengths, starts) = (listed(device_list, count)?, listed(lengths, count)?, listed(binaries, count)?);
    let mut binaries = Vec::new();
    for ((device, length), start) in devices.into_iter().zip(lengths).zip(starts) {
        let mut binary = vec![0; Some(length as usize).filter(|length| (1..MOST_TEXT).contains(length))?];
        peek_bytes(start, &mut binary).then_some(())?;
        binaries.push((device, binary));
    }
    Some(binaries)
}

fn text_at(address: u64) -> String {
    String::from_utf8_lossy(&peek_text(address, MOST_TEXT).unwrap_or_default()).into_owned()
}

/// The name of a source's first kernel, as far as that can be told without a preprocessor.
fn label(source: &[u8]) -> String {
    let text = String::from_utf8_lossy(source);
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty());
    let words: Vec<_> = words.collect();
    let first = words.windows(3).find(|words| matches!(words, ["kernel" | "__kernel", "void", _]));
    first.map_or("source", |words| words[2]).into()
}

fn keep_source(source: &[u8]) -> Option<String> {
    keep_file(&label(source), source, "cl")
}

fn may_keep() -> bool {
    let is_asked = settings().programs || settings().capture.is_some() || settings().keeps_evidence();
    (session().recording.is_some() && is_asked) || programs::wants_hashes()
}

fn may_edit() -> bool {
    settings().source_dir.is_some()
}

/// Whether the types of kernels' parameters may be asked for.
fn may_describe() -> bool {
    session().recording.is_some() || watches_memory()
}

fn follows_builds() -> bool {
    may_keep() || may_edit() || watches_memory()
}

pub fn create_with_il(call: &mut Call) {
    let args::clCreateProgramWithIL { il, length, .. } = call.args();
    if follows_builds() && call.forward() && length < MOST_TEXT as u64 {
        let mut module = vec![0; length as usize];
        if peek_bytes(il, &mut module) {
            Lineage::new(Code::Intermediate(module.into()), lineage::Build::default()).assign(call.value);
        }
    }
}

pub fn create_with_source(call: &mut Call) {
    let Some(given) = (may_keep() || may_edit()).then(|| source_of(call)).flatten() else { return };
    let edit = edits::of_source(&given);
    let (text, address);
    if let Some((_, content)) = &edit {
        text = [content, &[0][..]].concat();
        address = text.as_ptr() as u64;
        call.replace(args::clCreateProgramWithSource::count, 1);
        call.replace(args::clCreateProgramWithSource::strings, &raw const address);
        call.replace(args::clCreateProgramWithSource::lengths, std::ptr::null());
    }
    if !call.forward() {
        return;
    }
    if may_edit() {
        session().index(&[Event::Source { name: Some(programs::file_name(&label(&given), &given, "cl")) }]);
    }
    if let Some((path, _)) = &edit {
        let name = names::name(Kind::Program, call.value);
        session().log.say(&format!("{name} is made from {} in place of the program's own source", path.display()));
    }
    let code = Code::Source { given: given.into(), edit: edit.map(|(_, content)| content.into()) };
    let lineage = Lineage::new(code, lineage::Build::default());
    if let Some(source) = lineage.source().filter(|_| settings().programs) {
        // Now, in case the compiler crashes.
        keep_source(source);
    }
    lineage.assign(call.value);
}

pub fn create_with_binary(call: &mut Call) {
    let is_wanted = may_edit() || settings().programs || may_keep();
    let Some(mut given) = (is_wanted || may_describe()).then(|| binaries_of(call)).flatten() else { return };
    let edited: Vec<_> = given.iter().map(|(_, binary)| may_edit().then(|| edits::of_binary(binary))?).collect();
    let is_edited = edited.iter().any(Option::is_some);
    let chosen = given.iter().zip(&edited).map(|((_, given), edited)| edited.as_ref().unwrap_or(given));
    let (lengths, starts): (Vec<_>, Vec<_>) =
        chosen.map(|binary| (binary.len() as u64, binary.as_ptr() as u64)).unzip();
    if is_edited {
        call.replace(args::clCreateProgramWithBinary::lengths, lengths.as_ptr());
        call.replace(args::clCreateProgramWithBinary::binaries, starts.as_ptr());
    }
    if !call.forward() {
        return;
    }
    let origins: Vec<_> = given.iter().map(|(_, binary)| HANDED_OUT.lock().get(&Hash::of(binary)).cloned()).collect();
    let is_known = || is_edited || origins.iter().all(Option::is_some);
    if (may_edit() || settings().programs) && !is_known() && session().first_time("binary program") {
        session().index(&[Event::Source { name: None }]);
        session().log.say(
            "a program that is made from a binary has no source to keep or replace; if it comes from a kernel cache, \
             clear that or turn it off",
        );
    }
    let is_from =
        |origin: &Arc<Lineage>| origins.iter().all(|it| it.as_ref().is_some_and(|it| Arc::ptr_eq(it, origin)));
    let origin = origins.first().cloned().flatten().filter(is_from);
    given.retain(|_| is_wanted);
    Lineage::new(Code::Binaries { given: given.into(), is_edited, origin }, lineage::Build::default())
        .assign(call.value);
}

pub fn get_info(call: &mut Call) {
    if !may_edit() && !settings().programs && !may_describe() {
        return;
    }
    let args::clGetProgramInfo { program, param_name, param_value, .. } = call.args();
    let lineage = Lineage::of(program);
    // A released program lives on in its kernels, so only the driver knows whether this still is one.
    if lineage.is_edited() && !devices(program).is_empty() {
        edits::hide(call, &lineage);
    } else if param_name == CL_PROGRAM_BINARIES && param_value != 0 && call.forward() {
        let binaries = binaries(program).unwrap_or_default();
        let hashes: Vec<_> = binaries.iter().map(|binary| Hash::of(binary)).collect();
        let origin = match &lineage.code {
            Code::Other => learn_source(program).unwrap_or(lineage),
            Code::Binaries { origin: Some(origin), .. } => origin.clone(),
            _ => lineage,
        };
        HANDED_OUT.lock().extend(hashes.iter().map(|&hash| (hash, origin.clone())));
        super::fingerprint::note_binaries(&origin, hashes);
    }
}

/// Asks the driver how a program that we did not follow was built.
fn learn_source(program: u64) -> Option<Arc<Lineage>> {
    let source = ask!(text, clGetProgramInfo(program, CL_PROGRAM_SOURCE)).filter(|source| !source.is_empty())?;
    let device = *devices(program).first()?;
    let options = ask!(text, clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_OPTIONS))?;
    let build = lineage::Build { options, directory: std::env::current_dir().ok()?, ..lineage::Build::default() };
    Some(Lineage::new(Code::Source { given: source.into_bytes().into(), edit: None }, build))
}

/// `clBuildProgram`, `clCompileProgram` and `clLinkProgram`.
pub fn build(call: &mut Call) {
    if !follows_builds() {
        return;
    }
    let lineage = lineage_after(call);
    let program = if lineage.build.step == Step::Link {
        lineage.link(call);
        call.value
    } else {
        let program = call.arg("program");
        let earlier = Lineage::of(program);
        // Beforehand, since the build's callback may make kernels.
        lineage.assign(program);
        if !call.forward() && [CL_INVALID_OPERATION, CL_INVALID_VALUE, CL_INVALID_DEVICE].contains(&call.code) {
            earlier.assign(program);
        }
        program
    };
    // A build that goes on in the background is kept when its first kernel is made.
    let is_over = || devices(program).iter().all(|&device| status(program, device) != CL_BUILD_IN_PROGRESS);
    if settings().programs && is_live(Kind::Program, program) && is_over() {
        keep(program);
    }
}

/// What the program of a build, a compilation or a link will have been made from.
fn lineage_after(call: &Call) -> Arc<Lineage> {
    let list = |items, count| listed(call.arg(items) as _, call.arg(count) as u32).unwrap_or_default().into_iter();
    let mut build = lineage::Build {
        options: text_at(call.arg("options")),
        devices: list("device_list", "num_devices").collect(),
        directory: std::env::current_dir().unwrap_or_default(),
        ..lineage::Build::default()
    };
    match call.row().name {
        "clLinkProgram" => {
            let parts: Vec<_> = list("input_programs", "num_input_programs").map(Lineage::of).collect();
            build.step = Step::Link;
            parts.iter().for_each(|part| build.headers.add(&part.build.headers));
            return Lineage::new(Code::Linked(parts), build);
        }
        "clCompileProgram" => {
            build.step = Step::Compile;
            let names = list("header_include_names", "num_input_headers").map(text_at);
            build.inputs = names.zip(list("input_headers", "num_input_headers").map(Lineage::of)).collect();
        }
        _ => build.step = Step::Build,
    }
    let earlier = Lineage::of(call.arg("program"));
    if let Some(source) = earlier.source().filter(|_| may_keep()) {
        // Of several input headers with one name, the first counts.
        let mut given = BTreeMap::new();
        for (name, header) in build.inputs.iter().rev() {
            given.insert(name.clone(), header.source().cloned().unwrap_or_default());
        }
        build.headers = Headers::read(source, &build.options, &build.directory, &given);
    }
    Lineage::new(specialization::next_code(&earlier), build)
}

pub fn keep_if_asked(program: u64) {
    if settings().programs {
        keep(program);
    }
}

/// Keeps what the driver was given for a program that it may no longer hold. Returns its id in the run.
pub fn keep_as_given(name: Name, lineage: &Lineage, device: u64) -> Result<u32, &'static str> {
    const UNKEPT: &str = "its program could not be kept";
    if let Some(&id) = lineage.id.get() {
        return Ok(id);
    }
    let (whole, options) = lineage.as_one_build();
    let mut program = Program { api: Api::OpenCl, object: name.to_string(), options, ..Program::default() };
    match (whole.source(), &whole.code) {
        (Some(source), _) => {
            program.source = Some(keep_source(source).ok_or(UNKEPT)?);
            program.directory = whole.build.directory.to_string_lossy().into_owned();
            program.includes = Some(whole.build.headers.keep());
        }
        (_, Code::Intermediate(module)) => program.il = Some(keep_file(&program.object, module, "spv").ok_or(UNKEPT)?),
        (_, Code::Binaries { given, is_edited: false, .. }) => {
            let (_, binary) = given.iter().min_by_key(|binary| binary.0 != device).ok_or(UNKEPT)?;
            let binary = Some(keep_file(&program.object, binary, "bin").ok_or(UNKEPT)?);
            program.builds.push(Build { device: track::devices::name(Api::OpenCl, device), binary, log: None });
        }
        _ => return Err("its program was not seen being made from one source, module or binary"),
    }
    Ok(programs::record(program))
}

/// Keeps the latest build of a program that the driver holds, unless it is kept. Returns its id in the run.
pub fn keep(program: u64) -> Option<u32> {
    session().recording.as_ref()?;
    let name = names::name(Kind::Program, program);
    let lineage = Lineage::of(program);
    if let Some(&id) = lineage.id.get() {
        return Some(id);
    }
    let (whole, options) = lineage.as_one_build();
    let devices = devices(program);
    let is_built = devices.iter().any(|&device| status(program, device) == CL_BUILD_SUCCESS);
    let binaries = is_built.then(|| binaries(program)).transpose().unwrap_or_else(|why| {
        gaps::remark(|| format!("cannot keep the binaries of {name}: {why}"));
        None
    });
    let keep_unless_empty = |label: &str, content: &[u8], extension| {
        (!content.trim_ascii().is_empty()).then(|| keep_file(label, content, extension)).flatten()
    };
    let build = |(index, &device): (usize, &u64)| {
        let title = ask!(text, clGetDeviceInfo(device, CL_DEVICE_NAME)).unwrap_or_default();
        let label = format!("{name}-{title}");
        let binary = binaries.as_ref().and_then(|binaries| keep_unless_empty(&label, binaries.get(index)?, "bin"));
        Build { log: keep_unless_empty(&label, log(program, device).as_bytes(), "log"), binary, device: title }
    };
    let source = whole.source();
    let il = match &whole.code {
        Code::Intermediate(module) => module.to_vec(),
        Code::Other => ask!(list, clGetProgramInfo(program, CL_PROGRAM_IL)).unwrap_or_default(),
        _ => Vec::new(),
    };
    keep_unless_empty(&name.to_string(), options.as_bytes(), "options");
    let id = programs::record(Program {
        api: Api::OpenCl,
        object: name.to_string(),
        source: source.and_then(|source| keep_source(source)),
        il: (il.len() > 1).then(|| keep_file(&name.to_string(), &il, "spv")).flatten(),
        options,
        directory: whole.build.directory.to_string_lossy().into_owned(),
        includes: Some(whole.build.headers.keep()),
        builds: devices.iter().enumerate().map(build).collect(),
        ..Program::default()
    });
    Some(*lineage.id.get_or_init(|| id))
}
