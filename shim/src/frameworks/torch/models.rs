//! A program's models: the path of each module in them, and the names of their tensors.

use super::abi::{Abi, PythonTensors};
use super::names;
use crate::frameworks::python::{Frame, Held, Kept, Module, Object};
use crate::frameworks::tensor::Name;
use crate::labels::steps;
use foldhash::{HashMap, HashMapExt, HashSet, HashSetExt};
use std::ffi::CString;
use std::sync::Arc;

/// The names under which wrappers keep the module that the user wrote. Paths leave them out, so that they stay the same
/// when a model is compiled, sharded or checkpointed.
const WRAPPED: [&str; 3] = ["_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module"];
/// These keep it under `module`.
const WRAPPERS: [&str; 2] = ["DistributedDataParallel", "DataParallel"];
const DEEPEST: usize = 256;

/// Use it only under the interpreter's lock.
#[derive(Default)]
pub struct Models {
    /// The latest comes last.
    models: Vec<Model>,
    /// The calls of modules that were part of no other, and of those that were no part of the model which called them.
    stray_roots: Strays,
    stray_parts: Strays,
    /// The module whose tensors were named last.
    latest: usize,
    /// The step in which a module's path was last found to hold, and that module.
    verified: (u64, usize),
}

/// Calls for which a search was in vain, by their place and class, and how often each has come since. Some programs make a
/// module for each call, and a search takes long.
#[derive(Default)]
struct Strays(HashMap<(usize, String), u64>);

struct Model {
    /// In the order of `named_modules()`.
    members: Vec<Member>,
    /// Their positions, by address.
    positions: HashMap<usize, usize>,
    /// The step in which all its tensors were last named.
    named_in: Option<u64>,
    /// The search for a module around it has been put off.
    may_be_a_part: bool,
}

struct Member {
    address: usize,
    object: Kept,
    /// The position of the module that holds it, and its key there.
    parent: Option<(usize, CString)>,
    module: Arc<Module>,
    /// The full names of its own parameters and buffers, as far as they have been needed.
    names: Vec<Arc<str>>,
}

/// A module that is being called, and the place that calls it.
pub struct Call<'a> {
    pub module: Object<'a>,
    pub caller: Option<&'static Frame>,
}

pub fn module_class(python: Held) -> Option<Object> {
    python.module(c"torch.nn.modules.module")?.field(c"Module")
}

impl Models {
    /// The innermost of `calls` that is a part of the same model as the outermost, which comes last.
    pub fn locate(&mut self, python: Held, calls: &[Call]) -> Option<Arc<Module>> {
        let (mut at, mut position) = self.find(python, calls)?;
        // A program can move modules, as in `del model.blocks[0]`. One that it calls directly may have no other in between.
        let now = (steps::current(), self.models[at].members[position].address);
        let is_due = std::mem::replace(&mut self.verified, now) != now || calls.len() == 1;
        if is_due && !self.models[at].has_in_place(python, position) {
            self.list_again(python, at);
            names::forget_all();
            self.models.iter_mut().for_each(|model| model.named_in = None);
            (at, position) = self.find(python, calls)?;
        }
        let model = &mut self.models[at];
        if let Some(abi) = Abi::get() {
            let is_new_step = model.named_in.replace(steps::current()) != Some(steps::current());
            // Sharded parameters get their memory just before their module is called.
            let is_new_module = std::mem::replace(&mut self.latest, model.members[position].address) != self.latest;
            match (is_new_step || is_new_module).then(|| abi.in_python(python)).flatten() {
                Some(tensors) if is_new_step => model.name_tensors(python, &tensors),
                Some(tensors) => model.members[position].name_tensors(python, &tensors),
                None => {}
            }
        }
        Some(model.members[position].module.clone())
    }

    /// After a backward pass, which has made gradients.
    pub fn name_all_tensors(&mut self, python: Held, tensors: &PythonTensors) {
        self.models.iter_mut().rev().for_each(|model| model.name_tensors(python, tensors));
    }

    /// The positions of the model and of the member, as they were listed.
    fn find(&mut self, python: Held, calls: &[Call]) -> Option<(usize, usize)> {
        let mut at = self.model_of(python, calls.last()?)?;
        let innermost = calls.first()?;
        // The model may have grown since it was listed.
        if self.models[at].member(python, &innermost.module).is_none() && self.stray_parts.is_due(innermost) {
            at = self.list_again(python, at)?;
            self.stray_parts.note(innermost, self.models[at].member(python, &innermost.module).is_some());
        }
        Some((at, calls.iter().find_map(|call| self.models[at].member(python, &call.module))?))
    }

    /// Returns its new position, unless it has died.
    fn list_again(&mut self, python: Held, at: usize) -> Option<usize> {
        let old = self.models.remove(at);
        let new = old.root(python).and_then(|root| Model::list(&root));
        let new = new.map(|new| Model { may_be_a_part: old.may_be_a_part, ..new });
        old.release(python);
        Some(self.add(python, new?))
    }

    fn model_of(&mut self, python: Held, call: &Call) -> Option<usize> {
        let known = self.models.iter().rposition(|model| model.member(python, &call.module).is_some());
        if known.is_some_and(|at| !self.models[at].may_be_a_part) {
            return known;
        }
        if !self.stray_roots.is_due(call) {
            let alone = || Some(Model { may_be_a_part: has_state(&call.module), ..Model::list(&call.module)? });
            return known.or_else(|| Some(self.add(python, alone()?)));
        }
        if let Some(at) = known {
            self.models.remove(at).release(python);
        }
        let around = largest_around(python, &call.module);
        self.stray_roots.note(call, around.is_some());
        Some(self.add(python, around.or_else(|| Model::list(&call.module))?))
    }

    /// Drops the models that have died, and an earlier listing of this one. Returns its position.
    fn add(&mut self, python: Held, model: Model) -> usize {
        let is_gone = |old: &mut Model| old.root(python).is_none_or(|root| root.address() == model.members[0].address);
        self.models.extract_if(.., is_gone).for_each(|old| old.release(python));
        self.models.push(model);
        self.models.len() - 1
    }
}

impl Strays {
    /// Whether to search for this call's module. One with state is hardly made for a single call, so it gets further
    /// searches, at doubling intervals.
    fn is_due(&mut self, call: &Call) -> bool {
        self.0.get_mut(&call.key()).is_none_or(|count| {
            has_state(&call.module) && {
                *count += 1;
                count.is_power_of_two()
            }
        })
    }

    fn note(&mut self, call: &Call, was_found: bool) {
        if was_found {
            self.0.remove(&call.key());
        } else {
            self.0.entry(call.key()).or_insert(1);
        }
    }
}

fn has_state(module: &Object) -> bool {
    let has_any = |name| module.field(name).is_some_and(|all| all.entries().next().is_some());
    [c"_parameters", c"_buffers", c"_modules"].into_iter().any(has_any)
}

impl Call<'_> {
    fn key(&self) -> (usize, String) {
        (self.caller.map_or(0, |frame| std::ptr::from_ref(frame) as usize), self.module.class_name())
    }
}

/// A module does not know what it is a part of, and programs call parts directly, as in `model.encoder(x)`. So this
/// searches all objects.
fn largest_around(python: Held, module: &Object) -> Option<Model> {
    let class = module_class(python)?;
    let optimizer = python.module(c"torch.optim.optimizer").and_then(|module| module.field(c"Optimizer"));
    let mut parents = HashMap::<usize, Vec<Object>>::new();
    for object in python.all_objects() {
        if object.is_a(&class) {
            children(&object).for_each(|(_, child)| parents.entry(child.address()).or_default().push(object.clone()));
        } else if optimizer.as_ref().is_some_and(|optimizer| object.is_a(optimizer)) {
            steps::expect_optimizer();
        }
    }
    let (mut models, mut seen, mut open) = (Vec::new(), HashSet::new(), parents.get(&module.address())?.clone());
    while let Some(outer) = open.pop() {
        match parents.get(&outer.address()) {
            _ if !seen.insert(outer.address()) => {}
            Some(further) => open.extend(further.iter().cloned()),
            None => models.extend(Model::list(&outer)),
        }
    }
    models.sort_by_key(|model| model.members.len());
    let largest = models.pop();
    models.into_iter().for_each(|model| model.release(python));
    largest
}

fn children<'a>(module: &Object<'a>) -> impl Iterator<Item = (Object<'a>, Object<'a>)> + use<'a> {
    module.field(c"_modules").into_iter().flat_map(|children| children.entries())
}

fn is_wrapped(parent: &Object, name: &str) -> bool {
    WRAPPED.contains(&name) || (name == "module" && WRAPPERS.contains(&&*parent.class_name()))
}

impl Model {
    fn list(root: &Object) -> Option<Self> {
        let mut inner = root.clone();
        for _ in 0..DEEPEST {
            let wrapped = children(&inner).find(|(name, _)| is_wrapped(&inner, name.text().unwrap_or_default()));
            let Some((_, wrapped)) = wrapped else { break };
            inner = wrapped;
        }
        let mut model = Self { members: Vec::new(), positions: HashMap::new(), named_in: None, may_be_a_part: false };
        model.add(root, None, String::new(), &inner.class_name().into(), 0);
        Some(model).filter(|model| !model.members.is_empty())
    }

    fn add(&mut self, module: &Object, parent: Option<(usize, CString)>, path: String, class: &Arc<str>, depth: usize) {
        let address = module.address();
        // A child can be `None`, which cannot be watched.
        let is_new = !self.positions.contains_key(&address) && depth < DEEPEST;
        let Some(object) = is_new.then(|| module.watch()).flatten() else { return };
        let position = self.members.len();
        self.positions.insert(address, position);
        let label = Arc::new(Module { path, model: class.clone() });
        self.members.push(Member { address, object, parent, module: label.clone(), names: Vec::new() });
        for (name, child) in children(module) {
            let name = name.text().unwrap_or_default();
            let path = if is_wrapped(module, name) { label.path.clone() } else { join(&label.path, name) };
            self.add(&child, Some((position, CString::new(name).unwrap_or_default())), path, class, depth + 1);
        }
    }

    fn member(&self, python: Held, module: &Object) -> Option<usize> {
        let position = *self.positions.get(&module.address())?;
        self.members[position].object.watches(python, module.address()).then_some(position)
    }

    /// Whether a member's path still leads to it.
    fn has_in_place(&self, python: Held, position: usize) -> bool {
        let mut member = &self.members[position];
        while let Some((parent, key)) = &member.parent {
            let children = self.members[*parent].live(python).and_then(|parent| parent.field(c"_modules"));
            if !children.is_some_and(|children| children.holds(key, member.address)) {
                return false;
            }
            member = &self.members[*parent];
        }
        true
    }

    fn root<'a>(&self, python: Held<'a>) -> Option<Object<'a>> {
        self.members[0].live(python)
    }

    fn name_tensors(&mut self, python: Held, tensors: &PythonTensors) {
        self.members.iter_mut().for_each(|member| member.name_tensors(python, tensors));
    }

    fn release(self, python: Held) {
        self.members.into_iter().for_each(|member| member.object.release(python));
    }
}

fn join(path: &str, name: &str) -> String {
    if path.is_empty() { name.into() } else { format!("{path}.{name}") }
}

impl Member {
    fn live<'a>(&self, python: Held<'a>) -> Option<Object<'a>> {
        self.object.target(python).filter(|object| object.address() == self.address)
    }

    fn name_tensors(&mut self, python: Held, tensors: &PythonTensors) {
        static GRADIENT: std::sync::LazyLock<Arc<str>> = std::sync::LazyLock::new(|| "grad".into());
        let Some(module) = self.live(python) else { return };
        for (key, value) in
            [c"_parameters", c"_buffers"].into_iter().filter_map(|all| module.field(all)).flat_map(|all| all.entries())
        {
            let Some(key) = key.text() else { continue };
            if let Some(tensor) = tensors.read(&value) {
                names::give(&tensor, || Name(self.full_name(key), None));
            }
            if let Some(gradient) = tensors.read_gradient(&value) {
                names::give(&gradient, || Name(self.full_name(key), Some(GRADIENT.clone())));
            }
        }
    }

    fn full_name(&mut self, key: &str) -> Arc<str> {
        if let Some(known) = self.names.iter().find(|name| name.rsplit('.').next() == Some(key)) {
            return known.clone();
        }
        let name: Arc<str> = join(&self.module.path, key).into();
        self.names.push(name.clone());
        name
    }
}

/// Names what an optimizer keeps for each parameter that has a name itself.
pub fn name_state(optimizer: &Object, tensors: &PythonTensors) {
    for (parameter, state) in optimizer.field(c"state").iter().flat_map(Object::entries) {
        let Some(Name(owner, _)) = tensors.read(&parameter).and_then(|parameter| names::of(&parameter, None)) else {
            continue;
        };
        for (key, value) in state.entries() {
            if let (Some(key), Some(tensor)) = (key.text(), tensors.read(&value)) {
                names::give(&tensor, || Name(owner.clone(), Some(key.into())));
            }
        }
    }
}
