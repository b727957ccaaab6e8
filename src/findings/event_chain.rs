//! For an OpenCL wait that has not returned: the events and commands that it depends on, down to what holds them all up.

use super::progress::Progress;
use crate::run::{Call, Item, Process};
use crate::timing::{Command, Commands, Queue, Role};
use gputap_format::journal::{Launched, Name, Note, Value};
use gputap_format::text::counted;
use gputap_specs::Kind;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

/// Of the commands that nothing has shown to be done. The oldest go first.
const MOST_REMEMBERED: usize = 1 << 16;
const MOST_LINES: usize = 40;
const DEEPEST_INDENT: usize = 12;

struct Node<'a> {
    what: What<'a>,
    event: Option<Name>,
    /// The nodes in its wait list, and those that its queue puts before it.
    listed: Vec<u64>,
    behind: Vec<u64>,
}

enum What<'a> {
    UserEvent,
    Launch(Launched),
    Other { function: &'a str, queue: Name, role: Role },
}

#[derive(Default)]
struct QueueState {
    is_out_of_order: bool,
    /// What every later command comes after, and the commands since then.
    barrier: Option<u64>,
    loose: Vec<u64>,
}

pub(super) struct EventChains<'a> {
    process: &'a Process,
    progress: &'a Progress,
    has_ended: bool,
    /// In the order of their calls, so each depends only on earlier ones. One that is done is removed.
    nodes: BTreeMap<u64, Node<'a>>,
    made: u64,
    events: HashMap<Name, u64>,
    queues: HashMap<Name, QueueState>,
    /// By thread, for its current call: the nodes that it has named, and those of its queue.
    waits: HashMap<u32, (Vec<u64>, Vec<u64>)>,
}

#[derive(Default)]
pub(super) struct Stuck {
    /// For each call that has not returned, by its thread and its start.
    pub lines: HashMap<(u32, u64), Vec<String>>,
    /// The launches that cannot have started, since one that they come after has not ended.
    pub waiting: HashSet<u64>,
}

impl<'a> EventChains<'a> {
    /// It reads the journal once more. `may_have_crashed` unless the process was ended from outside.
    pub fn of(process: &'a Process, progress: &'a Progress, has_ended: bool, may_have_crashed: bool) -> Stuck {
        let (nodes, events, queues, waits) = Default::default();
        let mut chains = Self { process, progress, has_ended, nodes, made: 0, events, queues, waits };
        let (mut commands, mut named, mut stuck) = (Commands::default(), HashMap::new(), Vec::new());
        for item in process.journal().into_iter().flatten() {
            match item {
                Item::Note { thread, note: Note::Awaiting(names) } => {
                    chains.begin_wait(thread, &names);
                    named.insert(thread, names);
                }
                Item::Call(call) if call.end_ns.is_none() => {
                    let names = named.remove(&call.thread);
                    stuck.extend(names.map(|names| (chains.awaited_by(&call, &names), (call.thread, call.start_ns))));
                }
                Item::Call(call) => {
                    chains.see(&call, commands.read(&call, process));
                    if is_wait(&call) {
                        named.remove(&call.thread);
                    }
                }
                Item::Note { .. } => {}
            }
        }
        let held = chains.held();
        let lines = stuck.into_iter().map(|(awaited, key)| (key, chains.lines(awaited, &held))).collect();
        Stuck { lines, waiting: chains.waiting_launches(may_have_crashed) }
    }

    fn waiting_launches(&self, may_have_crashed: bool) -> HashSet<u64> {
        let (mut not_ended, mut not_started, mut waiting) = (HashSet::new(), HashSet::new(), HashSet::new());
        for (&number, node) in &self.nodes {
            // An end is noted before the same queue goes on. Another queue can be quicker, and crash first.
            let sure_to_hold = if may_have_crashed { &not_started } else { &not_ended };
            let waits = node.behind.iter().any(|earlier| not_ended.contains(earlier))
                || node.listed.iter().any(|earlier| sure_to_hold.contains(earlier));
            let launch = if let What::Launch(launch) = node.what { Some(launch) } else { None };
            if waits || launch.is_some_and(|launch| self.progress.tells_end(&launch)) {
                not_ended.insert(number);
            }
            not_started.extend(waits.then_some(number));
            waiting.extend(launch.filter(|_| waits).map(|launch| launch.number));
        }
        waiting
    }

    fn begin_wait(&mut self, thread: u32, names: &[Name]) {
        let queues = names.iter().filter_map(|name| self.queues.get(name));
        let of_queue = queues.flat_map(|queue| queue.barrier.iter().chain(&queue.loose)).copied().collect();
        self.waits.insert(thread, (self.nodes_of(names), of_queue));
    }

    fn nodes_of(&self, events: &[Name]) -> Vec<u64> {
        events.iter().filter_map(|event| self.events.get(event)).copied().collect()
    }

    /// A blocking command of an out-of-order queue comes after the barrier alone.
    fn awaited_by(&mut self, call: &Call, names: &[Name]) -> Vec<u64> {
        let (listed, mut of_queue) = self.waits.remove(&call.thread).unwrap_or_default();
        let queue = names.iter().find(|name| name.kind == Kind::Queue).and_then(|name| self.queues.get(name));
        if let Some(queue) = queue.filter(|queue| queue.is_out_of_order && call.function.name != "clFinish") {
            of_queue.retain(|&node| Some(node) == queue.barrier);
        }
        [listed, of_queue].concat()
    }

    fn see(&mut self, call: &Call<'a>, command: Option<Command>) {
        let object = |field| match call.args(self.process).get(field) {
            Some(&Value::Name(name)) if !call.is_error() => Some(name),
            _ => None,
        };
        match (call.function.name.as_str(), command) {
            ("clCreateUserEvent", _) => {
                let event = object("returns");
                self.add(Node { what: What::UserEvent, event, listed: Vec::new(), behind: Vec::new() });
            }
            ("clSetUserEventStatus", _) => self.complete(self.nodes_of(object("event").as_slice())),
            ("clFinish", _) if !call.is_error() => {
                let (_, of_queue) = self.waits.remove(&call.thread).unwrap_or_default();
                self.complete(of_queue);
            }
            (_, Some(Command::HostWait(events))) => self.complete(self.nodes_of(&events)),
            (_, Some(Command::MakeOutOfOrder(Queue::Named(queue)))) => {
                self.queues.entry(queue).or_default().is_out_of_order = true;
            }
            (_, Some(Command::Enqueue { queue: Queue::Named(queue), role, awaited, event })) => {
                self.enqueue(call, queue, role, &awaited, event);
            }
            _ => {}
        }
    }

    fn enqueue(&mut self, call: &Call<'a>, queue: Name, role: Role, awaited: &[Name], event: Option<Name>) {
        let (number, listed) = (self.made, self.nodes_of(awaited));
        let state = self.queues.entry(queue).or_default();
        let mut behind = Vec::from_iter(state.barrier);
        if role != Role::Work && awaited.is_empty() {
            behind.append(&mut state.loose);
        }
        if role == Role::Barrier || !state.is_out_of_order {
            state.barrier = Some(number);
        } else {
            state.loose.push(number);
        }
        if state.loose.len().is_power_of_two() {
            state.loose.retain(|earlier| *earlier == number || self.nodes.contains_key(earlier));
        }
        let launch = call.launches.first().copied();
        let what = launch.map_or(What::Other { function: &call.function.name, queue, role }, What::Launch);
        self.add(Node { what, event, listed, behind });
        if is_wait(call) || launch.is_some_and(|launch| self.progress.has_passed(&launch)) {
            self.complete(vec![number]);
        }
    }

    fn add(&mut self, node: Node<'a>) {
        self.events.extend(node.event.map(|event| (event, self.made)));
        self.nodes.insert(self.made, node);
        self.made += 1;
        if self.nodes.len() > MOST_REMEMBERED {
            self.nodes.pop_first().and_then(|(_, oldest)| self.events.remove(&oldest.event?));
        }
    }

    /// These are done, and so is all that they depend on.
    fn complete(&mut self, mut done: Vec<u64>) {
        while let Some(number) = done.pop() {
            let Some(node) = self.nodes.remove(&number) else { continue };
            node.event.and_then(|event| self.events.remove(&event));
            done.extend(node.listed.into_iter().chain(node.behind));
        }
    }

    /// The unset user events and the open launches, and all that comes after one. A copy is most likely long done otherwise.
    fn held(&self) -> BTreeSet<u64> {
        let mut held = BTreeSet::new();
        for (&number, node) in &self.nodes {
            let is_held = node.listed.iter().chain(&node.behind).any(|earlier| held.contains(earlier));
            if is_held || !matches!(node.what, What::Other { .. }) {
                held.insert(number);
            }
        }
        held
    }

    fn lines(&self, awaited: Vec<u64>, held: &BTreeSet<u64>) -> Vec<String> {
        let only_held = |numbers: &[u64]| Vec::from_iter(numbers.iter().copied().filter(|it| held.contains(it)));
        let mut first = only_held(&awaited);
        // What another of them is queued behind shows there.
        let implied: BTreeSet<_> = first.iter().flat_map(|number| &self.nodes[number].behind).collect();
        first.retain(|number| !implied.contains(number));
        if first.is_empty() {
            let is_work = |node: &Node| matches!(node.what, What::Other { role: Role::Work, .. });
            first.extend(awaited.iter().filter(|number| self.nodes.get(number).is_some_and(is_work)));
        }
        let mut stack: Vec<_> = first.into_iter().rev().map(|number| (number, 0, "it waits for".to_owned())).collect();
        let (mut lines, mut ends, mut shown) = (Vec::new(), Vec::new(), BTreeSet::new());
        while let Some((number, depth, relation)) = stack.pop() {
            let (node, indent) = (&self.nodes[&number], "  ".repeat(depth.min(DEEPEST_INDENT)));
            if !shown.insert(number) {
                lines.push(format!("{indent}{relation} {}, as above", self.title(node)));
                continue;
            }
            let (listed, mut behind) = (only_held(&node.listed), only_held(&node.behind));
            behind.retain(|earlier| !listed.contains(earlier));
            let is_end = listed.is_empty() && behind.is_empty();
            let state = if is_end { format!(", which {}", self.state(node)) } else { String::new() };
            ends.extend(is_end.then(|| (lines.len(), format!("in the end it waits for {}{state}", self.title(node)))));
            lines.push(format!("{indent}{relation} {}{state}", self.title(node)));
            for earlier in behind.into_iter().rev() {
                let (earlier, skipped) = self.skip_plain_run(earlier, held);
                let others = (skipped > 0).then(|| format!(" {}, and those behind", counted(skipped, "command")));
                stack.push((earlier, depth + 1, format!("which is queued behind{}", others.unwrap_or_default())));
            }
            stack.extend(listed.into_iter().rev().map(|earlier| (earlier, depth + 1, "which waits for".into())));
        }
        if lines.len() > MOST_LINES {
            let more = lines.split_off(MOST_LINES).len() as u64;
            lines.push(format!("and {}", counted(more, "more link")));
            lines.extend(ends.into_iter().filter(|end| end.0 >= MOST_LINES).take(MOST_LINES / 4).map(|end| end.1));
        }
        lines
    }

    /// Passes over a long row of commands that only stand behind each other, and counts them.
    fn skip_plain_run(&self, start: u64, held: &BTreeSet<u64>) -> (u64, u64) {
        const LEAST_SKIPPED: u64 = 3;
        let (mut number, mut skipped) = (start, 0);
        while let Node { listed, behind, .. } = &self.nodes[&number]
            && let &[earlier] = &behind[..]
            && held.contains(&earlier)
            && listed.iter().all(|other| *other == earlier || !held.contains(other))
        {
            (number, skipped) = (earlier, skipped + 1);
        }
        if skipped >= LEAST_SKIPPED { (number, skipped) } else { (start, 0) }
    }

    fn title(&self, node: &Node) -> String {
        let (process, event) = (self.process, node.event.map(|event| self.process.object_title(event)));
        let (command, queue) = match node.what {
            What::UserEvent => return format!("user event {}", event.unwrap_or_default()),
            What::Launch(launch) => {
                (process.labels_of(launch.tag).name(launch.number, process.kernel_name(launch.kernel)), launch.queue)
            }
            What::Other { function, queue, .. } => (function.into(), queue),
        };
        let event = event.map(|event| format!("{event} of ")).unwrap_or_default();
        format!("{event}{command} on {}", process.object_title(queue))
    }

    fn state(&self, node: &Node) -> &'static str {
        match &node.what {
            What::UserEvent => "nothing has set",
            What::Launch(launch) => self.progress.state(launch, self.has_ended),
            What::Other { .. } => "is not known to have finished",
        }
    }
}

/// Whether it is one that returns only when its commands are done.
pub(super) fn is_wait(call: &Call) -> bool {
    let blocking = call.function.params.iter().position(|param| param.name.starts_with("blocking"));
    matches!(&*call.function.name, "clFinish" | "clWaitForEvents")
        || blocking.is_some_and(|at| call.word(at) as u32 != 0)
}
