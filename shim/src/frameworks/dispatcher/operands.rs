//! Matches a launch's pointers with the tensors that its operator was given or has made.

use crate::frameworks::pointee::Pointee;
use crate::frameworks::pools::{self, Owner};
use crate::frameworks::tensor::{Meaning, Pointer, Tensor};
use crate::frameworks::torch::abi::{Abi, Reading};
use crate::frameworks::torch::{self, Block, names, schemas};
use crate::gaps;
use crate::session::settings;
use crate::track::allocations::{self, Space};
use gputap_format::index::{Concern, Role};
use gputap_ledger::{Access, Memory};
use smallvec::SmallVec;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// The tensors among an operator's arguments.
#[derive(Default)]
pub struct Arguments {
    /// By address.
    tensors: SmallVec<[(Tensor, Role); 4]>,
    /// Of a `foreach` operator: their addresses as they were passed, a list for each argument.
    lists: Vec<Vec<u64>>,
    has_opaque: bool,
    has_floats: bool,
}

/// A tensor that an operator has made or resized: a result, or something to work in.
pub struct Made {
    tensor: Tensor,
    block: Option<Arc<Block>>,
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
        let has_lists = operator.starts_with("aten::_foreach_") || operator.starts_with("aten::_fused_");
        for &(position, input) in inputs {
            // SAFETY: the caller's promise.
            match unsafe { abi.read(input) } {
                Reading::Strided(tensor) => {
                    all.has_floats |= tensor.has_floats();
                    if has_lists {
                        all.lists.resize(all.lists.len().max(position + 1), Vec::new());
                        all.lists[position].push(tensor.address);
                    }
                    all.tensors.push((tensor, roles.get(position).copied().flatten().unwrap_or_default()));
                }
                Reading::Empty => {}
                Reading::Opaque => all.has_opaque = true,
            }
        }
        all.tensors.sort_by_key(|argument| argument.0.address);
        all
    }

    /// All that the operator may write.
    pub fn outputs(&self) -> Vec<std::ops::Range<u64>> {
        let written = self.tensors.iter().filter(|(_, role)| *role != Role::Read);
        written.map(|(tensor, _)| tensor.address..tensor.end()).collect()
    }

    /// Those that start at the address, or else those that hold it, as one: the longest, with all their roles.
    fn at(&self, address: u64) -> Option<(&Tensor, Role)> {
        let earlier = &self.tensors[..self.tensors.partition_point(|argument| argument.0.address <= address)];
        let starting = &earlier[earlier.partition_point(|argument| argument.0.address < address)..];
        let found = if starting.is_empty() { earlier } else { starting }.iter().filter(|it| it.0.holds(address));
        found.map(|(tensor, role)| (tensor, *role)).reduce(|(one, role), (other, other_role)| {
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
        let block = torch::block_at(tensor.address);
        Some(Self { memory: torch::memory_of(block.as_deref(), tensor.address), tensor, block, is_used: false })
    }

    /// `line` has made it with `torch.empty`.
    pub fn note_unwritten(&self, line: Option<&'static str>) {
        if let Some(block) = self.block.as_ref().filter(|_| self.tensor.is_dense()) {
            torch::unwritten::add(self.tensor.address..self.tensor.end(), block.allocation.name, line);
        }
    }

    pub fn address(&self) -> u64 {
        self.tensor.address
    }

    pub fn note_use(&mut self, address: u64) {
        self.is_used |= self.tensor.holds(address);
    }
}

impl Operands<'_> {
    /// Without the words that were left in a struct's unused fields, or that repeat an earlier one there. A replay needs
    /// all that a kernel may touch, so under `--capture` those stay.
    pub fn pointees(&self, pointers: &[Pointer]) -> Vec<Pointee> {
        let left_out = self.is_foreach.then(|| self.left_out(pointers)).flatten().unwrap_or_default();
        let has_other_blocks = torch::blocks_made() - self.first_block != self.made.len() as u64;
        let (mut pointees, keeps_all) =
            (Vec::<Pointee>::with_capacity(pointers.len().min(8)), settings().capture.is_some());
        for &pointer in pointers {
            let is_left_out = pointer.arg == 0 && left_out.binary_search(&pointer.value).is_ok();
            let is_twin =
                |earlier: &Pointee| (earlier.pointer.arg, earlier.pointer.value) == (pointer.arg, pointer.value);
            let found = (!is_left_out).then(|| self.pointee(pointer, has_other_blocks)).flatten();
            match found.filter(|found| found.block.is_none() || !self.is_builtin || !pointees.iter().any(is_twin)) {
                Some(found) => pointees.push(found),
                None if keeps_all => pointees.push(Pointee::new(pointer, Meaning::Unknown)),
                None => {}
            }
        }
        pointees
    }

    /// The floats that the operator reads, and that none of these pointers leads into.
    pub fn other_inputs(&self, pointees: &[Pointee]) -> Vec<Access> {
        let is_pointed_to = |tensor: &Tensor| pointees.iter().any(|pointee| tensor.holds(pointee.pointer.value));
        let inputs =
            self.arguments.tensors.iter().filter(|(tensor, role)| *role != Role::Written && tensor.has_floats());
        let inputs =
            inputs.take_while(|_| self.arguments.lists.is_empty()).filter(|(tensor, _)| !is_pointed_to(tensor));
        inputs
            .map(|(tensor, _)| Access { role: gputap_ledger::Role::Read, ..Access::at(tensor.address, tensor.bytes) })
            .collect()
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

    /// `has_other_blocks` unless every block since the operator began is one of `made`.
    fn pointee(&self, pointer: Pointer, has_other_blocks: bool) -> Option<Pointee> {
        let address = pointer.value;
        if let Some((tensor, role)) = self.arguments.at(address) {
            let block = torch::block_at(address);
            if block.as_ref().is_some_and(|block| block.is_scratch.load(Relaxed)) && tensor.has_floats() {
                gaps::report(Concern::MEMORY, gaps::NO_REMEDY, || {
                    "memory that was taken for an operator's scratch, and so not looked at, has turned out to be a tensor".into()
                });
            }
            let meaning = Meaning::Tensor { name: names::of(tensor, block.clone()), tensor: tensor.clone(), role };
            return Some(Pointee { pointer, block, meaning });
        }
        let is_alive = |made: &Made| {
            !has_other_blocks || made.memory == torch::memory_of(torch::block_at(address).as_deref(), address)
        };
        if let Some(made) = self.made.iter().rfind(|made| made.tensor.holds(address) && is_alive(made)) {
            // An earlier launch may have filled it for this one to read, or to add to.
            let role = if made.is_used || !self.is_builtin { Role::Unknown } else { Role::Written };
            let meaning = match self.is_builtin && self.arguments.has_floats && made.tensor.is_raw() {
                true => Meaning::Scratch,
                false => Meaning::Tensor { tensor: made.tensor.clone(), role, name: None },
            };
            return Some(Pointee { pointer, block: made.block.clone(), meaning });
        }
        if !self.is_builtin || self.arguments.has_opaque || !pools::torch_reports() {
            return Some(Pointee::new(pointer, Meaning::Unknown));
        }
        // What is left is no tensor of this operator's: a workspace, a library's own memory, or nothing at all.
        let block = (pointer.is_whole || has_other_blocks).then(|| torch::block_at(address)).flatten();
        let is_new = block.as_ref().is_some_and(|block| block.serial >= self.first_block);
        let meaning = match &block {
            _ if !is_new && !pointer.is_whole => return None,
            Some(block) if block.tensor.is_none() => {
                block.is_scratch.fetch_or(is_new, Relaxed);
                Meaning::Scratch
            }
            None if is_library_memory(address) => Meaning::Scratch,
            _ => Meaning::Unknown,
        };
        Some(Pointee { pointer, block, meaning })
    }
}

/// Whether it is in device memory that does not come from PyTorch's allocator.
fn is_library_memory(address: u64) -> bool {
    allocations::at(address)
        .is_some_and(|found| found.space == Space::Device && pools::owner(&found) == Owner::MaybeTorch)
}
