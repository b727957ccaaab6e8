//! Where the circumstances of two processes differ: devices, command lines and settings.

use crate::analysis::arguments::Change;
use crate::run::Process;
use gputap_format::index::Device;
use gputap_format::text::shell_word;
use serde_json::Value;
use std::collections::BTreeSet;

/// Two runs cannot share it.
const FOLDER: &str = "GPUTAP_DIR";

pub fn changes(a: &Process, b: &Process) -> Vec<Change> {
    let both = |what: &str, text: &dyn Fn(&Process) -> String| Change::of(what, text(a), text(b));
    let command =
        |process: &Process| Vec::from_iter(process.info.command.iter().map(|word| shell_word(word))).join(" ");
    let mut changes = Vec::from_iter(both("command", &command));
    changes.extend(both("directory", &|process| process.info.directory.clone()));
    changes.extend(both("host", &|process| process.info.host.clone()));
    let names: BTreeSet<_> = a.info.settings.keys().chain(b.info.settings.keys()).collect();
    for name in names.into_iter().filter(|name| *name != FOLDER && !name.starts_with('_')) {
        changes
            .extend(both(name, &|process| process.info.settings.get(name).map_or("unset".into(), |it| shell_word(it))));
    }
    let count = a.devices.len().max(b.devices.len());
    for at in 0..count {
        let title = if count > 1 { format!("device {at}") } else { "device".into() };
        match a.devices.get(at).zip(b.devices.get(at)) {
            Some((a, b)) => changes.extend(device_changes(&title, a, b)),
            None => changes.extend(both(&title, &|it| it.devices.get(at).map_or("none".into(), |it| it.name.clone()))),
        }
    }
    changes
}

/// Whether the two ran on the same kind of device, with the same driver.
pub fn has_same_devices(sides: [&Process; 2]) -> bool {
    let [ours, theirs] = sides.map(|side| {
        BTreeSet::from_iter(side.devices.iter().map(|it| (&it.name, &it.driver_version, it.compute_units)))
    });
    ours == theirs
}

fn device_changes(title: &str, a: &Device, b: &Device) -> Vec<Change> {
    let [ours, theirs] = [a, b].map(|device| serde_json::to_value(device).unwrap_or_default());
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let fields = ours.as_object().into_iter().flatten().filter(|(_, value)| !value.is_array());
    let fields = fields.map(|(name, value)| {
        Change::of(format!("{title} {}", name.replace('_', " ")), text(value), text(&theirs[name]))
    });
    let only = |ours: &Device, theirs: &Device| {
        let names = ours.extensions.iter().filter(|name| !theirs.extensions.contains(name)).map(String::as_str);
        Some(Vec::from_iter(names).join(" ")).filter(|names| !names.is_empty()).unwrap_or("none".into())
    };
    fields.chain([Change::of(format!("{title} extensions of its own"), only(a, b), only(b, a))]).flatten().collect()
}
