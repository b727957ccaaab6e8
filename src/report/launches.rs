//! Each launch's labels and arguments. They are apart from the calls, so that a launch has them when its call is left out.

use super::sheets::Sheets;
use super::{LONGEST_NAME, Secrets, short, within};
use crate::analysis::value_text;
use crate::run::{Call, Item, Launch, Process};
use anyhow::Result;
use gputap_format::index::{Api, Arg, ArgValue, Buffer, Role, bracketed};
use gputap_format::journal::{Fields, Launched, Name, Value as Field};
use gputap_format::text::size;
use serde::Serialize;
use serde_json::{Value, json};
use std::collections::{BTreeMap, HashMap};

const LAUNCHES_IN_A_SHEET: usize = 8192;
/// Launches that all differ close a sheet sooner.
const FORMS_IN_A_SHEET: usize = 2048;

#[derive(Default, PartialEq, Eq, Hash, Serialize)]
struct Argument {
    arg: String,
    name: Option<String>,
    #[serde(rename = "type")]
    type_name: Option<String>,
    value: String,
    role: Option<&'static str>,
}

/// What the launches of a loop have in common.
#[derive(PartialEq, Eq, Hash)]
struct Form {
    kernel: u32,
    queue: String,
    place: u32,
    sizes: Vec<(&'static str, String)>,
    args: Vec<Argument>,
}

/// Describes the launches of one process as its journal is read.
pub struct Describer<'a> {
    launches: &'a mut Sheets,
    process: &'a Process,
    secrets: &'a Secrets,
    /// What `clSetKernelArg` last gave each kernel, for the launches that the index lacks.
    set_args: HashMap<Name, BTreeMap<u64, String>>,
    forms: HashMap<Form, usize>,
    described: Vec<Value>,
    /// Each launch's number, step and form.
    rows: Vec<(u64, Option<u64>, usize)>,
}

impl<'a> Describer<'a> {
    pub fn new(launches: &'a mut Sheets, process: &'a Process, secrets: &'a Secrets) -> Self {
        let (set_args, forms, described, rows) = Default::default();
        Self { launches, process, secrets, set_args, forms, described, rows }
    }

    pub fn see(&mut self, item: &Item) -> Result<()> {
        let Item::Call(call) = item else { return Ok(()) };
        match call.function.name.as_str() {
            _ if call.is_error() => {}
            "clCloneKernel" => self.clone_args(&call.args(self.process)),
            name if name.starts_with("clSetKernelArg") => self.set_arg(&call.args(self.process)),
            _ => {}
        }
        for launched in &call.launches {
            let (sizes, args) = match self.process.launches.get(launched.number) {
                Some(launch) => (sizes(&launch), arguments(self.process, &launch)),
                None => (Vec::new(), self.args_as_set(call)),
            };
            let (kernel, place, queue) =
                (launched.kernel, launched.tag.place, self.process.object_title(launched.queue));
            self.push(launched, Form { kernel, queue, place, sizes, args })?;
        }
        Ok(())
    }

    fn set_arg(&mut self, fields: &Fields) {
        let [kernel, index, value] = ["kernel", "arg_index", "arg_value"].map(|name| fields.get(name));
        if let (Some(&Field::Name(kernel)), Some(&Field::Unsigned(index)), Some(value)) = (kernel, index, value) {
            self.set_args.entry(kernel).or_default().insert(index, value.to_string());
        }
    }

    fn clone_args(&mut self, fields: &Fields) {
        if let [Some(Field::Name(source)), Some(Field::Name(clone))] =
            ["source_kernel", "returns"].map(|it| fields.get(it))
        {
            self.set_args.insert(*clone, self.set_args.get(source).cloned().unwrap_or_default());
        }
    }

    fn args_as_set(&self, call: &Call) -> Vec<Argument> {
        if self.set_args.is_empty() {
            return Vec::new();
        }
        let Some(&Field::Name(kernel)) = call.args(self.process).get("kernel") else { return Vec::new() };
        let set = self.set_args.get(&kernel).into_iter().flatten();
        set.map(|(index, value)| Argument { arg: index.to_string(), value: value.clone(), ..Argument::default() })
            .collect()
    }

    fn push(&mut self, launched: &Launched, form: Form) -> Result<()> {
        let labels = self.process.labels_of(launched.tag);
        let form = *self.forms.entry(form).or_insert_with_key(|form| {
            let place = labels.place();
            let described = json!({
                "kernel": self.process.kernel_name(form.kernel), "queue": form.queue, "sizes": form.sizes,
                "args": form.args, "phase": place.phase, "module": place.module_title(), "operator": place.operator,
                "source": place.source, "inner": place.inner_lines().into_iter().collect::<Vec<_>>(),
            });
            self.described.append(&mut within(vec![described], self.secrets, u64::MAX).0);
            self.described.len() - 1
        });
        self.rows.push((launched.number, labels.step, form));
        if self.rows.len() == LAUNCHES_IN_A_SHEET || self.described.len() == FORMS_IN_A_SHEET {
            self.close_sheet()?;
        }
        Ok(())
    }

    /// To be called once more at the journal's end.
    pub fn close_sheet(&mut self) -> Result<()> {
        self.rows.sort_unstable();
        let (numbers, steps, forms): (Vec<_>, Vec<_>, Vec<_>) = self.rows.drain(..).collect();
        self.forms.clear();
        self.launches.add(self.process.number, &numbers, (steps, forms, std::mem::take(&mut self.described)))
    }
}

fn sizes(Launch { info, .. }: &Launch) -> Vec<(&'static str, String)> {
    let [global, local] = if info.api == Api::Cuda { ["Grid", "Block"] } else { ["Global size", "Local size"] };
    let lists = [(global, &info.global), (local, &info.local), ("Offset", &info.global_offset)];
    let known = lists.into_iter().filter(|(_, list)| list.iter().any(|&side| side > 0));
    let shared = (info.shared_bytes > 0).then(|| ("Shared memory", size(info.shared_bytes)));
    let graph = info.graph.clone().map(|graph| ("Graph", graph));
    known.map(|(name, list)| (name, bracketed(list))).chain(shared).chain(graph).collect()
}

/// The kernel's own, each followed by the buffers that it points to as a struct, and then any that are no argument.
fn arguments(process: &Process, Launch { info, buffers }: &Launch) -> Vec<Argument> {
    let mut all = BTreeMap::new();
    for (arg, index) in info.args.iter().zip(0..) {
        let Arg { name, type_name, value } = arg;
        let value = if let ArgValue::Memory(memory) = value { memory.clone() } else { value_text(arg) };
        let [name, type_name] = [name, type_name].map(|text| text.as_deref().map(|text| short(text, LONGEST_NAME)));
        let value = short(&value, LONGEST_NAME);
        all.insert((index, None), Argument { arg: index.to_string(), name, type_name, value, role: None });
    }
    for buffer in buffers {
        let argument = all.entry((buffer.arg, buffer.arg_offset)).or_default();
        (argument.arg, argument.value) = (buffer.arg_text(), buffer_text(process, buffer));
        argument.role = Some(buffer.best_role()).filter(|role| *role != Role::Unknown).map(Role::name);
        argument.name = argument.name.take().or_else(|| buffer.tensor.clone());
        argument.type_name = buffer.tensor_type().or(argument.type_name.take());
    }
    all.into_values().collect()
}

/// `mem3+512 "weights", 4 KiB`.
fn buffer_text(process: &Process, buffer: &Buffer) -> String {
    let offset = (buffer.offset > 0 && buffer.parent.is_none()).then(|| format!("+{}", buffer.offset));
    let label = buffer.label.as_ref().or(process.labels.get(&buffer.memory)).map(|label| format!(" {label:?}"));
    format!("{}{}{}, {}", buffer.memory, offset.unwrap_or_default(), label.unwrap_or_default(), size(buffer.bytes))
}
