//! The calls that launch a kernel, and what happens around every launch, a graph's nodes included.

use super::counter::{self, What};
use super::driver::{Attribute, LaunchConfig, OwnCalls, Shape};
use super::functions::{self, Function};
use super::in_flight::Hold;
use super::invocation::Invocation;
use super::order::kernels;
use super::order::seat::{self, Seat};
use super::streams::Stream;
use super::targets::{self, Found, Target};
use super::timing::Timer;
use super::unread::Unread;
use super::watch::Watched;
use super::{args, empty_tensors, graph};
use crate::call::Call;
use crate::changes;
use crate::frameworks::{self, Known, Launching};
use crate::gaps;
use crate::labels::{Position, scope, steps};
use crate::launch::{self, watches_memory};
use crate::observe::claims::{Claim, Intent};
use crate::observe::{Argument, check, coverage, guards};
use crate::order::{Parameter, Point};
use crate::origin::Origin;
use crate::pipeline::Watch;
use crate::session::settings;
use crate::system::{peek, peek_list};
use gputap_format::element::Number;
use gputap_format::index::{Api, Arg, ArgValue, Concern, Launch};
use gputap_format::journal::{Name, Work};
use gputap_ledger::Access;
use std::sync::{Arc, LazyLock};

/// A launch call's arguments, none of them checked yet.
pub struct Request {
    pub function: u64,
    pub config: LaunchConfig,
    params: u64,
    extra: u64,
    is_cooperative: bool,
}

impl Request {
    pub fn of(call: &Call) -> Option<Self> {
        let flat = |extra, is_cooperative| {
            // `cuLaunchKernel` only adds `extra` to these.
            let given: args::cuLaunchCooperativeKernel = call.args();
            let grid = [given.gridDimX, given.gridDimY, given.gridDimZ];
            let block = [given.blockDimX, given.blockDimY, given.blockDimZ];
            let shape = Shape { grid, block, shared_bytes: given.sharedMemBytes };
            let config = LaunchConfig { shape, stream: given.hStream, ..Default::default() };
            Self { function: given.f, config, params: given.kernelParams as u64, extra, is_cooperative }
        };
        Some(match call.row().base {
            "cuLaunchKernel" => flat(call.get(args::cuLaunchKernel::extra) as u64, false),
            "cuLaunchCooperativeKernel" => flat(0, true),
            "cuLaunchKernelEx" => {
                let args::cuLaunchKernelEx { config, f: function, kernelParams, extra } = call.args();
                let (params, extra) = (kernelParams as u64, extra as u64);
                Self { function, config: peek(config)?, params, extra, is_cooperative: false }
            }
            _ => return None,
        })
    }

    /// Whether it may overlap the launch before it in its stream.
    fn is_dependent(&self) -> bool {
        const MOST_ATTRIBUTES: u32 = 64;
        let mut attributes =
            peek_list(self.config.attributes as *const Attribute, self.config.attribute_count.min(MOST_ATTRIBUTES));
        attributes.any(|attribute| attribute.id == Attribute::DEPENDENT && attribute.value[..4] != [0; 4])
    }

    pub fn invocation(&self, function: Arc<Function>) -> Invocation {
        let mut invocation = Invocation::new(function, self.config.shape, self.params, self.extra);
        // Only a replay needs the attributes.
        if invocation.bytes.is_some() && (settings().capture.is_some() || settings().keeps_evidence()) {
            invocation.read_attributes(self.config.attributes, self.config.attribute_count);
            let yes = std::array::from_fn(|at| u8::from(at == 0));
            invocation.attributes.extend(self.is_cooperative.then_some(Attribute {
                id: Attribute::COOPERATIVE,
                padding: 0,
                value: yes,
            }));
        }
        invocation
    }
}

pub fn kernel(call: &mut Call) {
    let _settings = changes::before_launch();
    let Some(request) = Request::of(call) else { return };
    let (stream, function) = (Stream::of(call, request.config.stream), Function::if_safe(request.function));
    call.kernel = function.as_ref().map(|function| function.kernel.id);
    let Some(stream) = stream else { return forward_unseen(call) };
    let is_captured = stream.is_captured();
    let counted = (counter::is_on() && !is_captured).then(|| counter::before(&stream, request.is_dependent()));
    // A handle that is new to us is looked at only when the driver has taken it.
    let is_late = function.is_none();
    if is_late {
        prepare(&stream);
    }
    let Some(function) = function.or_else(|| call.forward().then(|| Function::of(request.function))) else { return };
    call.kernel = Some(function.kernel.id);
    if is_captured {
        return graph::note_captured(call, &request.invocation(function), &stream, is_late);
    }
    frameworks::arrive(function.kernel);
    let Some(position) = launch_directly(call, &request, &function, &stream, is_late) else { return };
    if let Some((begun, number)) = counted.zip(call.launch) {
        function.named.get_or_init(|| match function.kernel.symbol.starts_with("_Z") {
            true => Vec::new(),
            false => frameworks::lines::triton_parameters(call, &function.sizes),
        });
        let is_collective = function.always_waits;
        let what = What::Kernel { function, shape: request.config.shape, position };
        let arguments = counter::Arguments { params: request.params, extra: request.extra };
        counter::after(&stream, begun, counter::Launched { first: number, last: number, what }, arguments);
        if is_collective {
            counter::collective::note_launch(&stream, number);
        }
    }
}

/// `None` if the driver refuses it. With `is_late` it has taken it already.
fn launch_directly(
    call: &mut Call,
    request: &Request,
    function: &Arc<Function>,
    stream: &Arc<Stream>,
    is_late: bool,
) -> Option<Position> {
    let shape = request.config.shape;
    // A plain run needs no job.
    if !settings().needs_labels() {
        (is_late || call.forward()).then_some(())?;
        let position = Position::now(counter::is_on().then(|| frameworks::lines::place(call)).flatten());
        call.launch = Some(accept(function, shape, position, stream, None, &[]));
        return Some(position);
    }
    let invocation = match is_followed(steps::current()) {
        true => request.invocation(function.clone()),
        false => Invocation { function: function.clone(), shape, attributes: Vec::new(), bytes: None },
    };
    let job = Job::direct(call, invocation.into(), stream.clone());
    let position = job.position;
    call.launch = if is_late { Some(job.follow(call, false)) } else { job.run(call, Call::forward) };
    call.launch.map(|_| position)
}

/// Before a launch that is looked at only afterwards.
pub fn prepare(stream: &Stream) {
    if watches_memory() && !stream.is_captured() {
        let _own = OwnCalls::enter(stream.context.handle);
        stream.context.prepare();
    }
}

/// For a launch whose stream or graph we do not know. The driver will most likely refuse it.
pub fn forward_unseen(call: &mut Call) {
    if call.forward() {
        let name = call.row().name;
        coverage::add_unseen_launch();
        frameworks::torch::unwritten::remove_all();
        if seat::is_on() {
            crate::order::doubt();
        }
        gaps::report(Concern::MEMORY, gaps::NO_REMEDY, || {
            format!("{name} took a handle that gputap does not know; such launches are not counted")
        });
    }
}

/// A launch that is about to run.
pub struct Job {
    pub invocation: Arc<Invocation>,
    pub stream: Arc<Stream>,
    /// The executable graph that it is a node of.
    pub graph: Option<Name>,
    pub known: Arc<Known>,
    pub position: Position,
    /// The memory that its parameters point to. Empty unless [`is_followed`].
    pub targets: Vec<Target>,
    /// What else they point to, which must not be read.
    pub unread: Vec<Unread>,
    /// Keeps the targets from being freed under our reads.
    pub hold: Option<Hold>,
    /// A parameter holds the handle of a texture or surface.
    pub has_objects: bool,
    /// Its place in the order, until [`Watched`] takes that.
    pub ordered: Option<kernels::Launch>,
    /// We can look only once its whole graph has run.
    pub is_after_graph: bool,
    /// It is in the body of a conditional node, and so may not run.
    pub is_conditional: bool,
    /// These are 0 until the driver has taken it.
    pub number: u64,
    pub time_ns: u64,
}

impl Job {
    /// For a launch that `call` makes, outside any graph.
    fn direct(call: &Call, invocation: Arc<Invocation>, stream: Arc<Stream>) -> Self {
        let known = ask_frameworks(call, &invocation, false);
        let mut job = Self::new(invocation, stream, None, known);
        if seat::is_on() {
            job.enter_in_order(call, &Seat::in_stream(&job.stream));
        }
        job
    }

    pub fn enter_in_order(&mut self, call: &Call, seat: &Seat) -> Point {
        let (point, ordered) = kernels::enter(call, self, seat);
        self.ordered = ordered;
        point
    }

    /// Whether it has memory that may hold further pointers.
    pub fn may_follow_tables(&self) -> bool {
        let may_hold_pointers = |number| matches!(number, Number::I64 | Number::U64 | Number::U8);
        self.targets.iter().any(|target| target.buffer.element.is_none_or(|element| may_hold_pointers(element.number)))
    }

    pub fn parameter(&self, index: u32, offset: Option<u32>) -> Parameter {
        Parameter { index, offset, name: self.declaration(index as usize).1.map(String::from) }
    }

    pub fn new(invocation: Arc<Invocation>, stream: Arc<Stream>, graph: Option<Name>, known: Arc<Known>) -> Self {
        let position = Position::now(known.place);
        if invocation.function.params.is_none() && is_followed(position.step) {
            functions::report_old_driver();
        }
        let Found { targets, unread, hold, has_objects } =
            if is_followed(position.step) { targets::find(&invocation, &stream, &known) } else { Found::default() };
        Self {
            invocation,
            stream,
            graph,
            known,
            position,
            targets,
            unread,
            hold,
            has_objects,
            ordered: None,
            is_after_graph: false,
            is_conditional: false,
            number: 0,
            time_ns: 0,
        }
    }

    pub fn accesses(&self) -> Vec<Access> {
        match is_followed(self.position.step) {
            true => self.targets.iter().map(Target::access).collect(),
            false => Vec::from_iter(watches_memory().then_some(Access::ANYTHING)),
        }
    }

    /// The same for the ledger of writes. Where nothing asks that, it only has to learn that it knows no more.
    pub fn writes(&self) -> Vec<Access> {
        if settings().needs_last_writes() { self.accesses() } else { vec![Access::ANYTHING] }
    }

    /// `submit` hands the launch to the driver. Returns its number if the driver took it.
    pub fn run<'a>(self, call: &mut Call<'a>, submit: impl FnOnce(&mut Call<'a>) -> bool) -> Option<u64> {
        let (invocation, stream, position) = (self.invocation.clone(), self.stream.clone(), self.position);
        let launch = |call: &mut Call<'a>, accesses: &[Access]| {
            let timer = Timer::start(&stream);
            submit(call).then(|| accept(&invocation.function, invocation.shape, position, &stream, timer, accesses))
        };
        if !watches_memory() {
            return launch(call, &[]);
        }
        if !is_followed(position.step) && !invocation.function.always_waits {
            let _claim = Claim::take(stream.lane(), self.accesses(), Intent::Enqueue);
            check::unseen_launch(|| vec![Access::ANYTHING]);
            empty_tensors::note_writes(&self);
            return launch(call, &[Access::ANYTHING]);
        }
        let _reading = self.hold.as_ref().map(Hold::while_enqueuing);
        let (own, watched) = (OwnCalls::enter(stream.context.handle), &mut Watched::new(self));
        let watch = Watch::before(watched);
        // The program's own call meets the thread as it left it.
        drop(own);
        let number = launch(call, &watched.writes())?;
        let _own = OwnCalls::enter(stream.context.handle);
        watch.after(watched, number, call);
        Some(number)
    }

    /// For a launch that the driver has already, alone or in a whole graph.
    pub fn follow(mut self, call: &Call, after_graph: bool) -> u64 {
        let number = accept(
            &self.invocation.function,
            self.invocation.shape,
            self.position,
            &self.stream,
            None,
            &self.accesses(),
        );
        if watches_memory() {
            let (_reading, _own) =
                (self.hold.as_ref().map(Hold::while_enqueuing), OwnCalls::enter(self.stream.context.handle));
            self.is_after_graph = after_graph;
            self.targets.iter_mut().for_each(|target| target.buffer.after_graph = after_graph);
            let reason =
                if after_graph { "its graph could only be launched whole" } else { "its launch was seen too late" };
            Watch::too_late(reason).after(&mut Watched::new(self), number, call);
        }
        number
    }

    pub fn describe(&self) -> Launch {
        let invocation = &self.invocation;
        let arg = |(at, (_, bytes)): (usize, (_, &[u8]))| {
            let (type_name, name) = self.declaration(at);
            // The name of a template's instance can fill a screen.
            let type_name = type_name.map(|text| match text.len() {
                ..64 => text.into(),
                _ => format!("{:.48}<...>", text.split(['<', '(']).next().unwrap_or_default()),
            });
            Arg {
                name: name.map(String::from),
                type_name,
                value: ArgValue::Bytes { hex: bytes.into(), pointers: Vec::new() },
            }
        };
        let mut args: Vec<_> = invocation.args().enumerate().map(arg).collect();
        for word in
            targets::words(invocation).filter(|word| self.targets.iter().any(|target| target.address == word.value))
        {
            if let ArgValue::Bytes { pointers, .. } = &mut args[word.arg as usize].value {
                pointers.push(word.offset as u32);
            }
        }
        Launch {
            number: self.number,
            api: Api::Cuda,
            kernel: invocation.function.kernel.id,
            queue: self.stream.name.to_string(),
            time_ns: self.time_ns,
            tag: self.position.tag(),
            global: invocation.shape.grid.map(u64::from).into(),
            local: invocation.shape.block.map(u64::from).into(),
            shared_bytes: invocation.shape.shared_bytes.into(),
            args,
            graph: self.graph.map(|graph| graph.to_string()),
            ..Launch::default()
        }
    }

    /// An argument's type and name, from its framework or its kernel's symbol.
    pub fn declaration(&self, arg: usize) -> (Option<&str>, Option<&str>) {
        self.invocation.declaration(self.known.parameters(), arg)
    }

    /// The number for a target that is no argument.
    pub fn next_spare_arg(&self) -> u32 {
        self.targets.iter().map(|target| target.buffer.arg + 1).fold(self.invocation.args().count() as u32, u32::max)
    }

    /// A target as a finding names it.
    pub fn argument(&self, target: &Target, origin: &Origin) -> Argument {
        let (kernel, origin, memory) = (self.invocation.function.kernel, origin.clone(), target.allocation.name);
        Argument {
            launch: self.number,
            kernel,
            origin,
            index: target.buffer.arg,
            offset: target.buffer.arg_offset,
            name: self.declaration(target.buffer.arg as usize).1.map(String::from),
            memory,
            is_in_scope: scope::includes(self.number, kernel, self.position),
            is_after_graph: self.is_after_graph,
        }
    }
}

/// Whether we find out which memory a launch in this step has. Steps that the user has left out should cost little.
fn is_followed(step: u64) -> bool {
    let settings = settings();
    watches_memory() && (settings.steps.contains(step) || settings.sync || guards::is_on())
}

/// What the frameworks say of the launch that `call` makes, or adds to a graph.
pub fn ask_frameworks(call: &Call, invocation: &Invocation, is_for_graph: bool) -> Arc<Known> {
    static NOTHING: LazyLock<Arc<Known>> = LazyLock::new(Arc::default);
    // `gputap set` may ask for the memory of a graph's nodes long after they were made.
    let with_memory = is_for_graph || is_followed(steps::current());
    let with_labels = if is_for_graph { settings().needs_labels() } else { scope::wants_labels() };
    if !with_memory && !with_labels && !counter::is_on() {
        return NOTHING.clone();
    }
    let pointers = if with_memory { targets::pointers(invocation) } else { Vec::new() };
    let Function { kernel, sizes, .. } = &*invocation.function;
    Known::of(call, &Launching { kernel, sizes, pointers: &pointers, is_for_graph: is_for_graph && with_labels }).into()
}

/// Numbers a launch that the driver has taken.
fn accept(
    function: &Function,
    shape: Shape,
    position: Position,
    stream: &Stream,
    timer: Option<Timer>,
    accesses: &[Access],
) -> u64 {
    let kernel = function.kernel;
    let number = launch::accept(kernel, position, stream.name, None, accesses);
    if let Some(timer) = timer {
        timer.stop(Work::Kernel { kernel: kernel.id, launch: number });
    }
    function.last_good.with(|last| *last = Some((number, shape)));
    number
}

/// The launch calls from before CUDA 4, whose parameters were set by other calls, and the one for several devices.
/// They are looked at only afterwards.
pub fn obsolete(call: &mut Call) {
    /// `CUDA_LAUNCH_PARAMS`.
    #[repr(C)]
    #[derive(Clone, Copy, bytemuck::AnyBitPattern)]
    struct Listed {
        function: u64,
        shape: Shape,
        stream: u64,
        params: u64,
    }
    let _settings = changes::before_launch();
    if !call.forward() {
        return;
    }
    let launches: Vec<_> = match call.row().base {
        "cuLaunchCooperativeKernelMultiDevice" => {
            peek_list(call.arg("launchParamsList") as *const Listed, call.arg("numDevices"))
                .map(|listed| (listed.function, listed.stream, listed.shape, listed.params))
                .collect()
        }
        _ => vec![(call.arg("f"), call.named("hStream").unwrap_or(0), Shape::default(), 0)],
    };
    for (function, stream, shape, params) in launches {
        let Some(stream) = Stream::of(call, stream) else { continue };
        let invocation = Arc::new(Invocation::new(Function::of(function), shape, params, 0));
        call.kernel = Some(invocation.function.kernel.id);
        frameworks::arrive(invocation.function.kernel);
        call.launch = Some(Job::direct(call, invocation, stream).follow(call, false));
    }
}
