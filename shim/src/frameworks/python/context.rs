//! What a thread's Python stack said when it called into native code.

use super::frame::{Frame, FrameKind};
use crate::frameworks::tensor::Tensor;
use crate::origin::{Label, Source};
use gputap_format::index::{Finding, Fused};
use std::cell::Cell;
use std::sync::Arc;

#[derive(Default)]
pub struct Context {
    /// Innermost first.
    pub frames: Vec<&'static Frame>,
    /// The innermost PyTorch module that is being called. Those outside a backward pass do not count inside it.
    pub module: Option<Arc<Module>>,
    /// A checkpoint is running its part of the forward pass again.
    pub is_recomputing: bool,
    pub is_tuning: bool,
    pub kernel_call: Option<KernelCall>,
    /// What Inductor says of the line of its code that is running.
    pub fused: &'static [Fused],
    /// Nothing was read, since calls from this place have never needed it.
    pub idle_at: Option<&'static Frame>,
}

pub struct Module {
    pub path: String,
    /// The class of the model that it is a part of.
    pub model: Arc<str>,
}

/// A launch of a Triton kernel.
pub struct KernelCall {
    pub parameters: Vec<Parameter>,
    /// Its names for parameters tell their roles.
    pub is_generated: bool,
}

#[derive(Clone)]
pub struct Parameter {
    pub name: String,
    /// As C would declare it.
    pub type_name: String,
    pub bytes: usize,
    pub tensor: Option<Tensor>,
}

thread_local!(static RELEASED: Cell<Option<Arc<Context>>> = const { Cell::new(None) });

/// This thread's context, if it was read as the thread let go of the lock, and the thread has not taken that back.
pub fn released() -> Option<Arc<Context>> {
    let copy = |place: &Cell<Option<Arc<Context>>>| {
        let context = place.take();
        place.set(context.clone());
        context
    };
    RELEASED.try_with(copy).ok()?
}

pub fn set_released(context: Option<Arc<Context>>) {
    let _ = RELEASED.try_with(|place| place.set(context));
}

impl Context {
    pub fn of(frames: Vec<&'static Frame>) -> Self {
        Self { frames, ..Self::default() }
    }

    /// The innermost line of the user's code.
    pub fn own_frame(&self) -> Option<&'static Frame> {
        let own = self.frames.iter().find(|frame| frame.kind == FrameKind::Own);
        own.or_else(|| self.frames.iter().rfind(|frame| ["<string>", "<stdin>"].contains(&&*frame.file))).copied()
    }

    /// The line of [`Context::best_frame`], or the innermost where no more was read.
    pub fn line(&self) -> Option<&'static str> {
        self.best_frame().or(self.idle_at).map(|frame| frame.place.as_str())
    }

    /// The user's innermost line, or where all is installed, the innermost line of any.
    pub fn best_frame(&self) -> Option<&'static Frame> {
        self.own_frame().or(self.frames.first().copied())
    }
}

impl Label for Context {
    fn describe(self: Arc<Self>, finding: &mut Finding) {
        finding.python = self.frames.iter().map(|frame| frame.source().to_string()).collect();
    }

    fn own_source(self: Arc<Self>) -> Option<Source> {
        Some(self.best_frame()?.source())
    }
}
