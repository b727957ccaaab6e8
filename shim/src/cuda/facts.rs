//! A launch's sizes and arguments in words, and what about them can explain a fault.

use super::invocation::Invocation;
use super::targets::{self, Target};
use crate::frameworks::python::Parameter;
use crate::system::peek;
use crate::track::{allocations, names};
use gputap_format::scalar;
use gputap_format::text::size;

/// A struct can hold hundreds of pointers.
const MOST_POINTERS: usize = 8;
/// In a larger struct, a word of zeros says nothing.
const LARGEST_PLAIN_STRUCT: usize = 128;

pub struct Facts<'a> {
    pub invocation: &'a Invocation,
    /// As a framework names them.
    pub parameters: &'a [Parameter],
    /// Empty unless its memory was followed.
    pub targets: &'a [Target],
    /// [`allocations::frees`] when it was launched.
    pub frees: u64,
}

/// A word of the parameters that leads to no memory of the device's.
struct Stray {
    arg: usize,
    /// Where it stands in a struct.
    offset: Option<usize>,
    address: u64,
}

impl Stray {
    fn is_on_host(&self) -> bool {
        allocations::freed_at(self.address).is_none() && peek::<u8>(self.address).is_some()
    }

    /// An `int`, and the rest of an old pointer in the padding behind it, can make an address of the host's.
    fn may_be_padding(&self) -> bool {
        self.offset.is_some() && self.is_on_host()
    }

    fn line(&self) -> String {
        let Self { arg, offset, address } = *self;
        let why = match () {
            () if self.may_be_padding() => format!("{address:#x} is the host's own memory, if it is a pointer"),
            () if self.is_on_host() => format!("{address:#x} is the host's own memory, and in no live allocation"),
            () => allocations::explain_stray(address),
        };
        format!("argument {arg}{}: {why}", offset.map(|offset| format!("+{offset}")).unwrap_or_default())
    }
}

impl Facts<'_> {
    pub fn lines(&self) -> Vec<String> {
        let arguments = self.invocation.args().enumerate().map(|(index, (_, bytes))| self.argument(index, bytes));
        std::iter::once(format!("it had {}", self.invocation.shape)).chain(arguments).collect()
    }

    pub fn with_oddities(&self) -> Vec<String> {
        let (mut lines, strays) = (self.lines(), self.strays());
        let is_explained = strays.iter().any(|stray| !stray.may_be_padding());
        lines.extend(strays.iter().map(Stray::line));
        lines.extend(self.zeros_in_structs().into_iter().filter(|_| !is_explained));
        lines.extend(self.large_size());
        lines
    }

    fn type_name(&self, arg: usize) -> &str {
        self.invocation.declaration(self.parameters, arg).0.unwrap_or_default()
    }

    /// `argument 2 float = 1.5`.
    fn argument(&self, index: usize, bytes: &[u8]) -> String {
        let (declared, name) = self.invocation.declaration(self.parameters, index);
        let place = |address: u64| {
            let target = self.targets.iter().find(|it| it.address == address && it.buffer.arg as usize == index);
            if let Some(buffer) = target.map(Target::named_buffer)
                && let Some(tensor_type) = buffer.tensor_type()
            {
                let own_name = buffer.tensor.filter(|tensor| Some(tensor.as_str()) != name);
                return Some(format!(
                    "{}{tensor_type}, {}",
                    own_name.map_or_else(String::new, |it| it + " "),
                    size(buffer.bytes)
                ));
            }
            let allocation = allocations::as_of(self.frees, address)?;
            let (name, offset) = (names::labelled(allocation.name), address - allocation.base);
            Some(format!("{name} + {offset} of {} bytes", allocation.size))
        };
        format!("{} = {}", scalar::declaration(index, declared, name), scalar::value_text(declared, bytes, place))
    }

    /// The pointers that lead nowhere. A word that is not declared as one counts only if it lies in freed memory, or in the
    /// host's and in a plain struct.
    fn strays(&self) -> Vec<Stray> {
        let is_pointer = |arg| self.type_name(arg).contains('*') && arg < self.own_count();
        let whole = self.invocation.args().enumerate().filter(|&(arg, _)| is_pointer(arg));
        let declared = whole.filter_map(|(arg, (_, bytes))| {
            Some(Stray { arg, offset: None, address: u64::from_ne_bytes(bytes.try_into().ok()?) })
        });
        let others = targets::words(self.invocation).filter_map(|word| {
            let (arg, is_whole) = (word.arg as usize, word.param.place.len() == 8);
            let is_on_host = || (is_whole || self.is_plain_struct(arg)) && peek::<u8>(word.value).is_some();
            let is_odd =
                !(is_whole && is_pointer(arg)) && (allocations::freed_at(word.value).is_some() || is_on_host());
            is_odd.then(|| Stray { arg, offset: (!is_whole).then_some(word.offset), address: word.value })
        });
        let strays = declared.chain(others).filter(|stray| allocations::as_of(self.frees, stray.address).is_none());
        strays.take(MOST_POINTERS).collect()
    }

    /// Triton adds pointers to scratch memory, which are NULL as a rule.
    fn own_count(&self) -> usize {
        if self.parameters.is_empty() { usize::MAX } else { self.parameters.len() }
    }

    /// The classes of C++ libraries carry pointers that are meant for the host alone.
    fn is_plain_struct(&self, arg: usize) -> bool {
        !self.type_name(arg).is_empty() && !self.type_name(arg).contains(['<', ':', '{'])
    }

    fn zeros_in_structs(&self) -> Vec<String> {
        let structs = self.invocation.args().enumerate().filter(|&(arg, (param, _))| {
            self.is_plain_struct(arg)
                && (16..=LARGEST_PLAIN_STRUCT).contains(&param.place.len())
                && param.place.start % 8 == 0
        });
        let describe = |(arg, (_, bytes)): (usize, (_, &[u8]))| {
            let zeros = (0..).step_by(8).zip(bytes.as_chunks::<8>().0).filter(|(_, word)| **word == [0; 8]);
            let places: Vec<_> =
                zeros.take(MOST_POINTERS).map(|(offset, _): (usize, _)| format!("{arg}+{offset}")).collect();
            (!places.is_empty()).then(|| format!("argument {}: 0, so NULL if it is a pointer", places.join(", ")))
        };
        structs.filter_map(describe).collect()
    }

    /// Kernels often count in 32 bits.
    fn large_size(&self) -> Option<String> {
        /// Larger numbers are seeds, masks or addresses.
        const LARGEST_SIZE: u64 = 1 << 40;
        let is_large = |number: u64| (1 << 31..LARGEST_SIZE).contains(&number);
        let of_argument = self.invocation.args().enumerate().find_map(|(arg, (_, bytes))| {
            let number = match (self.type_name(arg), bytes.len()) {
                ("unsigned int", 4) => u32::from_ne_bytes(bytes.try_into().ok()?).into(),
                (name, 8) if name.is_empty() || name.ends_with("long") => u64::from_ne_bytes(bytes.try_into().ok()?),
                _ => return None,
            };
            let is_size = is_large(number) && number != u64::from(u32::MAX) && allocations::at(number).is_none();
            is_size.then(|| format!("argument {arg} is {number}"))
        });
        let threads = self.invocation.shape.threads().into_iter().fold(1, u64::saturating_mul);
        let what = of_argument.or_else(|| (threads > 1 << 31).then(|| format!("it has {threads} threads")))?;
        Some(format!("{what}, which is past 2^31; an index or offset that the kernel computes in 32 bits wraps there"))
    }
}
