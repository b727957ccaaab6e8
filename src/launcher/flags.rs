//! One flag for each row of the table of settings.

use clap::{Arg, ArgAction, ArgMatches, Command, ValueHint, value_parser};
use gputap_format::settings::{Setting, TABLE};
use std::ffi::{OsStr, OsString};

/// The settings that were given as flags, each with the value for its variable.
pub struct SettingFlags(pub Vec<(&'static Setting, OsString)>);

fn flag(setting: &Setting) -> Arg {
    let default = if setting.flag == "log" { " (default errors)" } else { "" };
    let arg = Arg::new(setting.flag)
        .long(setting.flag)
        .short((setting.flag == "dir").then_some('o'))
        .help(format!("{}{default} [{}]", setting.help, setting.variable))
        .help_heading("Settings")
        .value_parser(value_parser!(OsString))
        .action(ArgAction::Append);
    let arg = arg.aliases(match setting.flag {
        "launches" => Some("launch"),
        "kernels" | "steps" | "modules" => setting.flag.strip_suffix('s'),
        _ => None,
    });
    let hint = match setting.value_name {
        None => return arg.num_args(0).default_missing_value("on"),
        Some("DIR") => ValueHint::DirPath,
        Some("PATH") => ValueHint::FilePath,
        Some(_) => ValueHint::Other,
    };
    arg.value_name(setting.value_name).value_hint(hint).allow_negative_numbers(true)
}

/// A repeated flag adds to a list, and replaces any other value.
fn value(setting: &Setting, matches: &ArgMatches) -> Option<OsString> {
    let mut given: Vec<OsString> = matches.get_many(setting.flag)?.cloned().collect();
    match setting.value_name {
        Some("GLOBS" | "RANGES" | "RULES" | "CHECKS" | "KIND:GLOB") => Some(given.join(OsStr::new(","))),
        _ => given.pop(),
    }
}

impl clap::Args for SettingFlags {
    fn augment_args(command: Command) -> Command {
        command.args(TABLE.iter().map(flag))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for SettingFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(TABLE.iter().filter_map(|setting| Some((setting, value(setting, matches)?))).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}
