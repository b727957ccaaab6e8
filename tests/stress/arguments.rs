//! NULL and wild arguments: the program gets what the bare driver gives, with everything turned on.

use crate::api::Api;
use crate::support::{Finish, Scratch, compile, library};
use gputap_specs::{FUNCTIONS, Function, Returns, Scalar, Shape};

on_both_apis!(every_function_answers_as_it_does_bare, bad_arguments_beside_good_objects_change_nothing);

const EVERYTHING: [(&str, &str); 8] = [
    ("GPUTAP_DIR", "r"),
    ("GPUTAP_LOG", "args"),
    ("GPUTAP_LOG_FILE", "log"),
    ("GPUTAP_DUMP", "*"),
    ("GPUTAP_CAPTURE", "*"),
    ("GPUTAP_CHECK", "nan,inf,leaks,bounds,uninit"),
    ("GPUTAP_TIME", "on"),
    ("GPUTAP_PROGRAMS", "on"),
];

fn assert_same(scratch: &Scratch, bare: &str, tapped: &str) {
    let differing: Vec<_> = bare.lines().zip(tapped.lines()).filter(|(bare, tapped)| bare != tapped).collect();
    assert!(differing.is_empty() && bare.len() == tapped.len(), "bare, and under gputap: {differing:#?}");
    let log = std::fs::read_to_string(scratch.join("log")).unwrap();
    assert!(log.contains(" error: ") && !log.contains("failed inside") && !log.contains('\x1b'));
}

/// The line that `wild.c` reads.
fn describe(function: &Function) -> String {
    let result = match function.returns {
        Returns::Code => 'c',
        Returns::Value { .. } => 'h',
        _ => 'v',
    };
    let kinds = function.params.iter().map(|param| match param.shape {
        Shape::Value(Scalar::Pointer | Scalar::Address | Scalar::Handle(_)) => 'p',
        Shape::Value(_) => 'n',
        _ => 'p',
    });
    format!("{} {result}{}\n", function.name, kinds.collect::<String>())
}

fn every_function_answers_as_it_does_bare(api: Api) {
    let (scratch, program) = (Scratch::new(), compile("tests/stress/programs/wild.c", &[]));
    let wanted = if api == Api::Cuda { gputap_specs::Api::Cuda } else { gputap_specs::Api::OpenCl };
    let functions = FUNCTIONS.iter().filter(|function| function.api == wanted && function.params.len() <= 16);
    // These use their pointer later on another thread, so whether the child dies of it is a race.
    let functions = functions.filter(|function| !["Value", "HostFunc"].iter().any(|part| function.name.contains(part)));
    std::fs::write(scratch.join("calls"), functions.map(describe).collect::<String>()).unwrap();
    let answers = |preload: &str| {
        let mut command = scratch.bare("sh");
        command.args(["-c", "LD_PRELOAD=$0 $1 $2 1 <calls", preload]).arg(&program).arg(api.library());
        command.envs(EVERYTHING).succeeds().stdout
    };
    let bare = answers("");
    assert!(bare.lines().filter(|line| !line.ends_with("died")).count() > 150, "{bare}");
    assert_same(&scratch, &bare, &answers(library().to_str().unwrap()));
}

fn bad_arguments_beside_good_objects_change_nothing(api: Api) {
    let (scratch, program) = (Scratch::new(), api.compile("bad_launches.c", &[]));
    let bare = scratch.bare(&program).succeeds().stdout;
    // PoCL lets some launches with a bad list of events through.
    assert!(bare.ends_with(&format!("\n{}\n", 1 + bare.matches(": 0\n").count())), "{bare}");
    assert_same(&scratch, &bare, &scratch.preloaded(&program).envs(EVERYTHING).succeeds().stdout);
}
