//! Matches a launch's pointers with the tensors that its operator was given or has made.

use crate::frameworks::pools::{self, Owner};
use crate::frameworks::tensor::{Meaning, Pointer, Tensor};
use crate::frameworks::torch::abi::{Abi, Reading};
use crate::frameworks::torch::{self, Block, names, schemas};
use crate::gaps;
use crate::track::allocations::{self, Space};
use gputap_format::index::{Concern, Role};
use gputap_ledger::Memory;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// The tensors among an operator's arguments.
#[derive(Default)]
pub struct Arguments {
    /// By address.
    tensors: Vec<(Arc<Tensor>, Role)>,
    /// Their addresses as they were passed, a list for each argument.
    lists: Vec<Vec<u64>>,
    has_opaque: bool,
    has_floats: bool,
}

/// A tensor that an operator has made or resized: a result, or something to work in.
pub struct Made {
    tensor: Arc<Tensor>,
    /// It may have been freed since, and its memory handed out again.
    memory: Option<Memory>,
    /// A launch has had it.
    is_used: bool,
}

/// All that the innermost operator can reach.
pub struct Operands<'a> {
    pub arguments: &'a Arguments,
    pub made: &'a [Made],
    /// It is one of PyTorch's own, which keep no tensors between calls, and has launched the kernel itself.
    pub is_builtin: bool,
    /// It works through lists of tensors, a part with each launch.
    pub is_foreach: bool,
    /// The serial number of the first block that it can have allocated.
    pub first_block: u64,
}

impl Arguments {
    /// `inputs` has the position and the `TensorImpl` of each, of `count` arguments in all.
    ///
    /// # Safety
    /// They are live.
    pub unsafe fn read(abi: &Abi, operator: &str, count: usize, inputs: &[(usize, usize)]) -> Self {
        let (mut all, roles) = (Self::default(), schemas::roles(operator, count));
        for &(position, input) in inputs {
            // SAFETY: the caller's promise.
            match unsafe { abi.read(input) } {
                Reading::Strided(tensor) => {
                    all.has_floats |= tensor.has_floats();
                    all.lists.resize(all.lists.len().max(position + 1), Vec::new());
                    all.lists[position].push(tensor.address);
                    all.tensors.push((tensor.into(), roles.get(position).copied().flatten().unwrap_or_default()));
                }
                Reading::Empty => {}
                Reading::Opaque => all.has_opaque = true,
            }
        }
        all.tensors.sort_by_key(|argument| argument.0.address);
        all
    }

    /// Those that start at the address, or else those that hold it, as one: the longest, with all their roles.
    fn at(&self, address: u64) -> Option<(Arc<Tensor>, Role)> {
        let earlier = &self.tensors[..self.tensors.partition_point(|argument| argument.0.address <= address)];
        let starting = &earlier[earlier.partition_point(|argument| argument.0.address < address)..];
        let found = if starting.is_empty() { earlier } else { starting }.iter().filter(|it| it.0.holds(address));
        found.cloned().reduce(|(one, role), (other, other_role)| {
            let role = match (role, other_role) {
                _ if role == other_role => role,
                (Role::Unknown, _) | (_, Role::Unknown) => Role::Unknown,
                _ => Role::Both,
            };
            (if other.end() > one.end() { other } else { one }, role)
        })
    }
}

impl Made {
    /// # Safety
    /// It is a live `TensorImpl`.
    pub unsafe fn read(abi: &Abi, tensor: usize) -> Option<Self> {
        // SAFETY: the caller's promise.
        let Reading::Strided(tensor) = (unsafe { abi.read(tensor) }) else { return None };
        Some(Self { memory: torch::memory_at(tensor.address), tensor: tensor.into(), is_used: false })
    }

    pub fn note_use(&mut self, address: u64) {
        self.is_used |= self.tensor.holds(address);
    }
}

impl Operands<'_> {
    /// Each pointer comes with the allocator's block that it is in.
    pub fn meanings(&self, pointers: &[Pointer], blocks: &[Option<Arc<Block>>]) -> Vec<Meaning> {
        let left_out = self.is_foreach.then(|| self.left_out(pointers)).flatten().unwrap_or_default();
        let meaning = |(at, (pointer, block)): (usize, (&Pointer, &Option<Arc<Block>>))| {
            let is_twin = |earlier: &Pointer| (earlier.arg, earlier.value) == (pointer.arg, pointer.value);
            let is_repeat = block.is_some() && self.is_builtin && pointers[..at].iter().any(is_twin);
            let is_left_out = pointer.arg == 0 && left_out.binary_search(&pointer.value).is_ok();
            if is_repeat || is_left_out { Meaning::Stale } else { self.meaning(*pointer, block.as_deref()) }
        };
        pointers.iter().zip(blocks).enumerate().map(meaning).collect()
    }

    /// The addresses, in order, of the listed tensors that this launch does not work on. The kernel's first struct starts
    /// with its part of one list. The slots behind that still hold what earlier launches had there.
    fn left_out(&self, pointers: &[Pointer]) -> Option<Vec<u64>> {
        let slots = (0..).zip(pointers).take_while(|(slot, pointer)| pointer.arg == 0 && pointer.offset == 8 * slot);
        let first = slots.clone().next()?.1.value;
        let leading = self.arguments.lists.iter().find(|list| list.contains(&first))?;
        let start = leading.iter().position(|&address| address == first)?;
        let length =
            slots.zip(&leading[start..]).take_while(|((_, pointer), address)| pointer.value == **address).count();
        (!leading[start + 1..].contains(&first)).then_some(())?;
        let results: Vec<_> = self.made.iter().map(|made| made.tensor.address).collect();
        let (mut outside, mut inside) = (Vec::new(), Vec::new());
        for list in self.arguments.lists.iter().chain([&results]) {
            for (at, &address) in list.iter().enumerate() {
                let is_outside = list.len() == leading.len() && !(start..start + length).contains(&at);
                if is_outside { &mut outside } else { &mut inside }.push(address);
            }
        }
        inside.sort_unstable();
        outside.retain(|address| inside.binary_search(address).is_err());
        outside.sort_unstable();
        Some(outside)
    }

    fn meaning(&self, pointer: Pointer, block: Option<&Block>) -> Meaning {
        if let Some((tensor, role)) = self.arguments.at(pointer.value) {
            if block.is_some_and(|block| block.is_scratch.swap(false, Relaxed)) && tensor.has_floats() {
                gaps::report(Concern::MEMORY, gaps::NO_REMEDY, || {
                    "memory that was taken for an operator's scratch, and so not looked at, has turned out to be a tensor".into()
                });
            }
            return Meaning::Tensor { name: names::of(&tensor), tensor, role };
        }
        let memory = || block.map(|block| block.life.0).or_else(|| torch::memory_at(pointer.value));
        if let Some(made) = self.made.iter().rfind(|made| made.tensor.holds(pointer.value) && made.memory == memory()) {
            if self.is_builtin && self.arguments.has_floats && made.tensor.is_raw() {
                return Meaning::Scratch;
            }
            // An earlier launch may have filled it for this one to read, or to add to.
            let role = if made.is_used || !self.is_builtin { Role::Unknown } else { Role::Written };
            return Meaning::Tensor { tensor: made.tensor.clone(), role, name: None };
        }
        if !self.is_builtin || self.arguments.has_opaque {
            return Meaning::Unknown;
        }
        // What is left is no tensor of this operator's: a workspace, a library's own memory, or nothing at all.
        match block {
            Some(block) if block.serial >= self.first_block && block.tensor.is_none() => {
                block.is_scratch.store(true, Relaxed);
                Meaning::Scratch
            }
            Some(block) if block.serial >= self.first_block || (pointer.is_whole && block.tensor.is_some()) => {
                Meaning::Unknown
            }
            None if !is_library_memory(pointer.value) => Meaning::Unknown,
            _ if pointer.is_whole => Meaning::Scratch,
            _ => Meaning::Stale,
        }
    }
}

/// Whether it is in device memory that does not come from PyTorch's allocator.
fn is_library_memory(address: u64) -> bool {
    allocations::at(address)
        .is_some_and(|found| found.space == Space::Device && pools::owner(&found) == Owner::MaybeTorch)
}
