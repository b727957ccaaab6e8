//! The languages of the settings, by example and by seeded properties.

use gputap_format::settings::{
    Action, ArgSelector, Check, DumpWhen, Globs, LogLevel, Ranges, Settings, TABLE, TypeRule, split_list,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

fn parse(name: &str, value: impl Into<OsString>) -> (Settings, Vec<String>) {
    Settings::parse([(name.into(), value.into())])
}

#[track_caller]
fn accepted(name: &str, value: &str) -> Settings {
    let (settings, complaints) = parse(name, value);
    assert_eq!(complaints, [""; 0]);
    settings
}

fn is_default(settings: &Settings) -> bool {
    format!("{settings:?}") == format!("{:?}", Settings::default())
}

#[test]
fn each_flag_is_spelled_after_its_variable() {
    for setting in TABLE {
        assert_eq!(format!("GPUTAP_{}", setting.flag.to_uppercase().replace('-', "_")), setting.variable);
    }
}

#[test]
fn keywords_ignore_case_and_spaces() {
    assert_eq!(accepted("GPUTAP_LOG", " ARGS\t").log, LogLevel::Args);
    assert_eq!(accepted("GPUTAP_DUMP_WHEN", "Both").dump_when, DumpWhen::Both);
    assert_eq!(accepted("GPUTAP_ON_ERROR", "trap ").on_error, Action::Trap);
    assert_eq!(accepted("GPUTAP_CHECK", "NaN, leaks,").check, [Check::Nan, Check::Leaks]);
    assert_eq!(
        accepted("GPUTAP_CHECK", "All").check,
        accepted("GPUTAP_CHECK", "nan inf leaks bounds uninit order usage").check
    );
    for (on, off) in [("1", "0"), ("ON", "off"), ("true", "False"), (" yes", "no ")] {
        assert!(accepted("GPUTAP_SYNC", on).sync && !accepted("GPUTAP_SYNC", off).sync);
    }
}

#[test]
fn blank_values_and_other_variables_change_nothing() {
    assert!(TABLE.iter().all(|setting| is_default(&accepted(setting.variable, "  "))));
    assert!(is_default(&accepted("GPUTAPE", "1")) && is_default(&accepted("GPUTAP_UNKNOWN", "")));
}

#[test]
fn a_mistake_names_the_nearest_valid_spelling_and_leaves_the_default() {
    let mistakes = [
        ("GPUTAP_LOG", "error", "errors"),
        ("GPUTAP_LOG", "arg", "args"),
        ("GPUTAP_CHECK", "nan,leak", "leaks"),
        ("GPUTAP_CHECK", "uninitialized", "uninit"),
        ("GPUTAP_HASH", "ture", "true"),
        ("GPUTAP_LAUNCHES", "20-10", "10-20"),
        ("GPUTAP_TYPES", "k:0=flaot32", "float32"),
        ("GPUTAP_LOGFILE", "x", "GPUTAP_LOG_FILE"),
        ("GPUTAP_CHECKS", "nan", "GPUTAP_CHECK"),
        ("GPUTAP_dump", "*", "GPUTAP_DUMP"),
        ("GPUTAP_LAUNCH", "1", "GPUTAP_LAUNCHES"),
        ("GPUTAP_TIMING", "1", "GPUTAP_TIME"),
    ];
    for (name, value, nearest) in mistakes {
        let (settings, complaints) = parse(name, value);
        let [line] = &complaints[..] else { panic!("{name}={value}: {complaints:?}") };
        let suggested = line.split_once("nearest").and_then(|(_, rest)| rest.split_once("is ")?.1.split(' ').next());
        assert!(line.starts_with(name) && suggested == Some(nearest) && is_default(&settings), "{line}");
    }
}

#[test]
fn values_that_mean_nothing_are_refused() {
    let refused = [
        ("GPUTAP_DUMP_LIMIT", &["M", "-1", "1.2.3G", "5X", "1e9", "inf", "99999999999T", "1 0"][..]),
        ("GPUTAP_LAUNCHES", &["-", "-5", "1-2-3", "a", "1.5", "18446744073709551616", ","]),
        ("GPUTAP_DUMP", &["!", ",", "a,! ", "''"]),
        ("GPUTAP_IGNORE", &["leak", "leak:", "clFinish", "lek:*", "error:!x", "error:a nan:b"]),
        ("GPUTAP_TYPES", &["k:0=f32 k:1=f32"]),
        (
            "GPUTAP_TYPES",
            &["f32", "k:0", "k=f32", ":0=f32", "k:=f32", "k:1+=f32", "k:0=f32[0x2]", "k:0=f32[2x", "k:0=f32[1x2x3]"],
        ),
    ];
    for (name, values) in refused {
        for value in values {
            assert_eq!(parse(name, value).1.len(), 1, "{name}={value}");
        }
    }
}

#[test]
fn lists_do_not_split_inside_a_cpp_name() {
    assert_eq!(split_list("a<int, b<c,d>>(x, y) , !e,,f"), ["a<int, b<c,d>>(x, y)", "!e", "f"]);
    assert_eq!(split_list("\"a; 'b<c;d>'\ne\""), ["a", "b<c;d>", "e"]);
    assert_eq!(split_list("operator>,next"), ["operator>", "next"]);
}

#[test]
fn globs_include_then_exclude_by_any_spelling() {
    let globs = Globs::parse("blur?, add[4]*, !*_slow").unwrap();
    assert!(globs.matches(&["blur2"]) && globs.matches(&["_Z3add", "add[4]<{lambda}>"]));
    assert!(!globs.matches(&["blur"]) && !globs.matches(&["add4"]) && !globs.matches(&["blur2", "blur_slow"]));
    assert!(Globs::parse("!a").unwrap().matches(&["b"]));
}

#[test]
fn a_type_rule_splits_at_its_last_colon() {
    let rules = TypeRule::parse_list("ns::k<a, b>*:2+16=BF16[640x480], *: out = u8x4, k:*=f64[9]").unwrap();
    assert!(rules[0].kernels.matches(&["ns::k<a, b>(float*)"]));
    let read: Vec<_> = rules.into_iter().map(|rule| (rule.arg, rule.element.to_string(), rule.shape)).collect();
    let expected = [
        (ArgSelector::Index { arg: 2, offset: Some(16) }, "bf16".to_owned(), Some((640, 480))),
        (ArgSelector::Name("out".into()), "u8x4".to_owned(), None),
        (ArgSelector::Any, "f64".to_owned(), Some((9, 1))),
    ];
    assert_eq!(read, expected);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_value_is_taken_or_gets_one_harmless_line(
        value in prop_oneof![
            any::<Vec<u8>>(),
            "([-,:=!*?<>()+. x\\[\\]\x1b\né]|[0-9]{1,21}|f32|nan|on|GiB){0,10}".prop_map(String::into_bytes),
        ],
        unknown in "GPUTAP_[a-z\x1b\né]{0,8}",
    ) {
        for name in TABLE.iter().map(|setting| setting.variable).chain([unknown.as_str()]) {
            let (settings, complaints) = parse(name, OsString::from_vec(value.clone()));
            prop_assert!(complaints.len() <= 1);
            for line in complaints {
                prop_assert!(line.starts_with("GPUTAP_") && !line.contains(char::is_control) && is_default(&settings));
            }
        }
    }

    #[test]
    fn sizes_scale_by_their_unit(number in 0..4096u64, power in 1..=4u32, suffix in "(|iB|IB|B|b)", space in " ?") {
        let base: u64 = if suffix.len() == 1 { 1000 } else { 1024 };
        let text = format!("{number}{space}{}{suffix}", ["k", "M", "g", "T"][power as usize - 1]);
        prop_assert_eq!(accepted("GPUTAP_DUMP_LIMIT", &text).dump_limit, number * base.pow(power));
        let half = text.replacen(&number.to_string(), &format!("{number}.5"), 1);
        prop_assert_eq!(accepted("GPUTAP_JOURNAL_LIMIT", &half).journal_limit, (2 * number + 1) * base.pow(power) / 2);
    }

    #[test]
    fn ranges_hold_what_they_list(items in prop::collection::vec((0..40u64, prop::option::of(0..5u64)), 1..5)) {
        let written = items.iter().map(|&(first, more)| match more {
            Some(0) => first.to_string(),
            Some(more) => format!("{first} - {}", first + more),
            None => format!("{first}-"),
        });
        let ranges = Ranges::parse(&written.collect::<Vec<_>>().join(", ")).unwrap();
        for number in (0..50).chain([u64::MAX]) {
            let listed = items.iter().any(|&(first, more)| number >= first && more.is_none_or(|more| number - first <= more));
            prop_assert_eq!(ranges.contains(number), listed);
        }
    }

    #[test]
    fn a_list_of_names_selects_exactly_those(names in prop::collection::vec("[a-c]{1,2}(<[a-c], [a-c]>)?(\\(a, b\\))?", 2..6)) {
        let (other, listed) = names.split_first().unwrap();
        let globs = Globs::parse(&listed.join(",")).unwrap();
        prop_assert!(listed.iter().all(|name| globs.matches(&[name])));
        prop_assert_eq!(globs.matches(&[other]), listed.contains(other));
    }
}
