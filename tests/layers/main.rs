//! The preload's modules use only those below them, and the files of a folder form no cycle.

mod paths;

use paths::Path;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;

/// From the top down. Modules of one layer must not use each other.
const LAYERS: &[&[&str]] = &[
    &["opencl", "cuda", "api", "lifecycle"],
    &["changes"],
    &["interpose"],
    &["nccl"],
    &["frameworks"],
    &["call"],
    &["pipeline", "order", "holders"],
    &["launch"],
    &["observe"],
    &["track"],
    &["record", "origin", "findings", "guard"],
    &["labels"],
    &["gaps", "keep_last", "stop"],
    &["session"],
    &["inherited"],
    &["linkage", "system", "symbols"],
];

/// The tables in `lib.rs`, each with the one module that may read it.
const REGISTRIES: [(&str, &str); 2] = [("front_end", "call"), ("FRAMEWORKS", "origin")];

/// The folders whose files may use each other in circles. Folders inside them may not.
const TANGLED: [&str; 2] = ["cuda", "call"];

/// The imports that may close a cycle in other folders.
const LOOPS: [&str; 7] = [
    "observe: coverage uses check",
    "opencl: bounds uses watch",
    "opencl: faults uses watch",
    "opencl: memory uses scan",
    "opencl: reasons uses launch",
    "opencl: uninit uses watch",
    "opencl: watch uses launch",
];

/// The source of each module but the root.
type Sources = BTreeMap<Path, String>;

fn preload() -> Sources {
    fn read(folder: &std::path::Path, module: &[String], sources: &mut Sources) {
        for entry in fs::read_dir(folder).unwrap() {
            let file = entry.unwrap().path();
            let name = file.file_stem().unwrap().to_str().unwrap();
            let inner = if name == "mod" { module.to_vec() } else { [module, &[name.into()]].concat() };
            if file.is_dir() {
                read(&file, &inner, sources);
            } else if inner != ["lib"] && file.extension().is_some_and(|extension| extension == "rs") {
                sources.insert(inner, fs::read_to_string(&file).unwrap());
            }
        }
    }
    let mut sources = Sources::new();
    read(concat!(env!("CARGO_MANIFEST_DIR"), "/shim/src").as_ref(), &[], &mut sources);
    sources
}

fn children(sources: &Sources, module: &[String]) -> Vec<String> {
    sources
        .keys()
        .filter_map(|path| path.split_last())
        .filter(|(_, parent)| *parent == module)
        .map(|(name, _)| name.clone())
        .collect()
}

/// Each module with a path that it uses.
fn uses(sources: &Sources) -> Vec<(&Path, Path)> {
    let mut uses = Vec::new();
    for (module, source) in sources {
        uses.extend(paths::used_by(source, module, &children(sources, module)).into_iter().map(|used| (module, used)));
    }
    uses
}

fn breaches_of_layers(sources: &Sources) -> BTreeSet<String> {
    let depth = |name: &str| LAYERS.iter().position(|layer| layer.contains(&name));
    let unlisted = sources.keys().filter(|module| depth(&module[0]).is_none());
    let mut breaches: BTreeSet<_> = unlisted.map(|module| format!("{} is in no layer", module[0])).collect();
    for (module, used) in uses(sources) {
        let (user, used) = (module[0].as_str(), used.first().map_or("the whole crate", String::as_str));
        if used != user && depth(used) <= depth(user) && !REGISTRIES.contains(&(used, user)) {
            breaches.insert(format!("{} uses {used}", module.join("::")));
        }
    }
    breaches
}

/// The imports among a folder's files that lie on a cycle. A folder inside it counts as one file.
fn cycles_in(folder: &[String], sources: &Sources, uses: &[(&Path, Path)]) -> Vec<String> {
    let files = children(sources, folder);
    let file_of = |path: &[String]| {
        let name = path.strip_prefix(folder)?.first();
        Some(files.iter().find(|&file| Some(file) == name).map_or("mod", String::as_str))
    };
    let mut imports: BTreeSet<_> = uses.iter().filter_map(|(user, used)| file_of(user).zip(file_of(used))).collect();
    let show = |(user, used): &(&str, &str)| format!("{}: {user} uses {used}", folder.join("::"));
    imports.retain(|import| import.0 != import.1 && !LOOPS.contains(&show(import).as_str()));
    loop {
        let before = imports.clone();
        let is_used = |file| before.iter().any(|import| import.1 == file);
        let is_user = |file| before.iter().any(|import| import.0 == file);
        imports.retain(|&(user, used)| is_used(user) && is_user(used));
        if imports == before {
            return imports.iter().map(show).collect();
        }
    }
}

fn cycles(sources: &Sources) -> Vec<String> {
    let uses = uses(sources);
    let folders = sources.keys().filter(|module| !TANGLED.contains(&module.join("::").as_str()));
    folders.flat_map(|folder| cycles_in(folder, sources, &uses)).collect()
}

/// The preload with a line added to one module. Only that module's part of it keeps its text, which is quicker.
fn planted(module: &str, line: &str) -> Sources {
    let (mut sources, module) = (preload(), Path::from_iter(module.split("::").map(String::from)));
    sources.iter_mut().filter(|(other, _)| other[0] != module[0]).for_each(|(_, source)| source.clear());
    sources.entry(module).or_default().push_str(line);
    sources
}

#[test]
fn modules_use_only_the_layers_below_them() {
    assert_eq!(breaches_of_layers(&preload()), BTreeSet::new());
}

#[test]
fn every_listed_module_exists() {
    let mut listed = LAYERS.concat();
    listed.sort();
    assert_eq!(listed, children(&preload(), &[]));
}

#[test]
fn the_files_of_a_folder_form_no_cycle() {
    assert_eq!(cycles(&preload()), [""; 0]);
}

#[test]
fn an_import_against_the_layers_is_found_however_it_is_written() {
    for (module, line, expected) in [
        ("track::names", "use crate::call::Call;", "track::names uses call"),
        ("track::names", "use crate::{gaps, system::{self, Lock}, cuda as gpu};", "track::names uses cuda"),
        ("track::names", "use super::{super::call::Call, usage};", "track::names uses call"),
        ("track", "fn f() { self::super::call::dispatch::<u8>(); }", "track uses call"),
        ("gaps", "mod tests { use super::super::guard::*; }", "gaps uses guard"),
        ("gaps", "macro_rules! m { () => { $crate::record::journal::conclude() } }", "gaps uses record"),
        ("gaps", "fn f() { format!(\"{}\", crate::launch::next_number()); }", "gaps uses launch"),
        ("gaps", "use crate::*;", "gaps uses the whole crate"),
        ("gaps", "use crate as root;", "gaps uses the whole crate"),
        ("gaps", "fn f() { crate::front_end(api); }", "gaps uses front_end"),
        ("cuda", "#[macro_use] mod args;", "cuda uses macro_use"),
        ("cuda::memory", "use crate::opencl::memory;", "cuda::memory uses opencl"),
        ("vulkan", "", "vulkan is in no layer"),
    ] {
        assert_eq!(Vec::from_iter(breaches_of_layers(&planted(module, line))), [expected], "{line}");
    }
}

#[test]
fn comments_strings_and_visibilities_are_no_imports() {
    let line = "/* crate::cuda */ pub(crate) const TEXT: &str = \"crate::call\"; mod tests { use super::*; }";
    assert_eq!(breaches_of_layers(&planted("gaps", line)), BTreeSet::new());
}

#[test]
fn a_planted_cycle_between_files_is_found() {
    let found = cycles(&planted("record::chunk", "use super::journal::Writer;"));
    assert_eq!(found, ["record: chunk uses journal", "record: journal uses chunk"]);
    let through_reexport = cycles(&planted("system::per_process", "use super::Lock;"));
    assert!(through_reexport.contains(&"system: per_process uses mod".into()), "{through_reexport:?}");
}
