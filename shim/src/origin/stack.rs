//! Walks the caller's stack. The system's unwinder decodes the tables anew for each frame, which costs too much for every
//! launch, so this remembers how to step out of each return address.

use super::library::{Library, Role, Source};
use crate::linkage::objects::{self, Object};
use crate::system::{HandleMap, PerProcess, live_stack, peek};
use addr2line::gimli::{self, CfaRule, Operation, RegisterRule, UnwindSection};
use gputap_format::processor::{
    Caller, DWARF_FRAME_POINTER, DWARF_STACK_POINTER, SIGNS_RETURN_ADDRESSES, return_address,
};
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Arc, OnceLock};

pub const DEEPEST: usize = 200;

/// A return address. What a walk reads comes first, to share a cache line.
#[repr(C)]
pub struct Code {
    /// `None` for code that was generated at run time.
    pub library: Option<&'static Library>,
    pub address: usize,
    /// `None` where the walk ends.
    step: Option<Step>,
    /// The caller that it had last time, which spares the next walk a look-up far outside the cache.
    last_outer: AtomicPtr<Code>,
    sources: OnceLock<Vec<Source>>,
}

/// How to find the top of a frame, and from there the caller's frame pointer and the return address.
#[derive(Clone, Copy)]
enum Step {
    Plain {
        from_frame_pointer: bool,
        size: isize,
        frame_pointer_at: Option<isize>,
        return_at: i32,
    },
    /// A frame that aligns its stack keeps its top at this distance from the frame pointer.
    Realigned {
        top_at: isize,
        return_at: i32,
    },
}

static CODE: PerProcess<HandleMap<OnceLock<Code>>> = PerProcess::new();

/// The return addresses from `caller` outwards, up to the first in a Python interpreter.
pub fn capture(mut caller: Caller, most: usize) -> Arc<[&'static Code]> {
    let (known, stack) = (&*CODE, live_stack());
    let read = |address: usize| {
        // A coroutine has a stack of its own, and the tables of hand-written code can be wrong.
        if stack.contains(&(address as u64)) && stack.end - address as u64 >= size_of::<usize>() as u64 {
            // SAFETY: the word lies in the part of this thread's stack that is in use.
            return Some(unsafe { (address as *const usize).read_unaligned() });
        }
        peek(address as u64)
    };
    let find = |address: usize| known.get_or_default(address as u64).get_or_init(|| Code::at(address));
    let mut code = find(caller.address);
    let mut frames = smallvec::SmallVec::<[_; 32]>::from_slice(&[code]);
    while frames.len() < most
        && let Some(outer) = code.step.and_then(|step| step.take(caller, read))
        && outer.address != 0
        && outer.stack_pointer > caller.stack_pointer
    {
        // SAFETY: the pointer is null or a `&'static Code`.
        let last = unsafe { code.last_outer.load(Ordering::Acquire).as_ref() };
        code = last.filter(|last| last.address == outer.address).unwrap_or_else(|| {
            let found = find(outer.address);
            code.last_outer.store(std::ptr::from_ref(found).cast_mut(), Ordering::Release);
            found
        });
        frames.push(code);
        caller = outer;
    }
    frames[..].into()
}

impl Code {
    #[cold]
    fn at(address: usize) -> Self {
        // The call is the instruction before, and may be the last of its function.
        let call = address.wrapping_sub(1);
        let found = objects::containing(call, |object| (Library::of(object), Step::find(object, call)));
        let step = found.filter(|(library, _)| library.role != Role::Python).and_then(|(_, step)| step);
        let (last_outer, sources) = Default::default();
        Self { library: found.map(|(library, _)| library), address, step, last_outer, sources }
    }

    pub fn has_role(&self, role: Role) -> bool {
        self.library.is_some_and(|library| library.role == role)
    }

    /// The function that made the call, then those that it was inlined into.
    pub fn sources(&self) -> &[Source] {
        self.sources.get_or_init(|| self.library.map(|library| library.sources(self.address - 1)).unwrap_or_default())
    }
}

impl Step {
    fn find(object: &Object, address: usize) -> Option<Self> {
        let header = object.bytes_from(object.segment(libc::PT_GNU_EH_FRAME)?.start)?;
        let bases = gimli::BaseAddresses::default().set_eh_frame_hdr(header.as_ptr() as u64);
        let header =
            gimli::EhFrameHdr::new(header, gimli::NativeEndian).parse(&bases, size_of::<usize>() as u8).ok()?;
        let start = header.eh_frame_ptr().direct().ok()?;
        let mut tables = gimli::EhFrame::new(object.bytes_from(start as usize)?, gimli::NativeEndian);
        if SIGNS_RETURN_ADDRESSES {
            tables.set_vendor(gimli::Vendor::AArch64);
        }
        let (bases, index) = (bases.set_eh_frame(start), header.table()?);
        let entry = index.fde_for_address(&tables, &bases, address as u64, gimli::EhFrame::cie_from_offset).ok()?;
        let mut context = gimli::UnwindContext::new();
        let row = entry.unwind_info_for_address(&tables, &bases, &mut context, address as u64).ok()?;
        // A function that makes a call has saved its link register, where the processor has one.
        let RegisterRule::Offset(return_at) = row.register(entry.cie().return_address_register()) else { return None };
        let return_at = return_at.try_into().ok()?;
        match row.cfa() {
            &CfaRule::RegisterAndOffset { register, offset } => {
                let frame_pointer_at = match row.register(gimli::Register(DWARF_FRAME_POINTER)) {
                    RegisterRule::Offset(offset) => Some(offset as isize),
                    _ => None,
                };
                let from_frame_pointer = register.0 == DWARF_FRAME_POINTER;
                let step = Self::Plain { from_frame_pointer, size: offset as isize, frame_pointer_at, return_at };
                (from_frame_pointer || register.0 == DWARF_STACK_POINTER).then_some(step)
            }
            CfaRule::Expression(expression) => {
                let mut operations = expression.get(&tables).ok()?.operations(entry.cie().encoding());
                match (operations.next().ok()??, operations.next().ok()??) {
                    (Operation::RegisterOffset { register, offset, .. }, Operation::Deref { .. }) => (register.0
                        == DWARF_FRAME_POINTER)
                        .then_some(Self::Realigned { top_at: offset as isize, return_at }),
                    _ => None,
                }
            }
        }
    }

    #[inline]
    fn take(self, from: Caller, read: impl Fn(usize) -> Option<usize>) -> Option<Caller> {
        let (top, frame_pointer) = match self {
            Self::Plain { from_frame_pointer, size, frame_pointer_at, .. } => {
                let top =
                    if from_frame_pointer { from.frame_pointer } else { from.stack_pointer }.wrapping_add_signed(size);
                (top, frame_pointer_at.map_or(Some(from.frame_pointer), |at| read(top.wrapping_add_signed(at)))?)
            }
            Self::Realigned { top_at, .. } => {
                (read(from.frame_pointer.wrapping_add_signed(top_at))?, read(from.frame_pointer)?)
            }
        };
        let (Self::Plain { return_at, .. } | Self::Realigned { return_at, .. }) = self;
        let address = return_address(read(top.wrapping_add_signed(return_at as isize))?);
        Some(Caller { address, stack_pointer: top, frame_pointer })
    }
}
