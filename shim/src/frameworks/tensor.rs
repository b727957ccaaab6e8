//! A framework's array, and what it means to a launch.

use gputap_format::element::{ElementType, Number};
use gputap_format::index::{Layout, Role};
use smallvec::SmallVec;
use std::sync::Arc;

#[derive(Clone)]
pub struct Tensor {
    /// Of its first element.
    pub address: u64,
    /// To the end of its last.
    pub bytes: u64,
    pub element: Option<ElementType>,
    /// Its sizes, and then its strides. Most tensors are never listed, so they need no more than this copy.
    axes: SmallVec<[u64; 8]>,
}

/// A word of a launch's parameters that may be an address.
#[derive(Clone, Copy)]
pub struct Pointer {
    pub arg: u32,
    /// In that argument.
    pub offset: usize,
    pub value: u64,
    /// It is a whole parameter, and no part of a struct.
    pub is_whole: bool,
    /// The word behind it in a struct, or 0.
    pub next: u64,
}

/// What a [`Pointer`] leads to.
#[derive(Clone, Default)]
pub enum Meaning {
    #[default]
    Unknown,
    /// It is the start of the tensor, or lies inside it.
    Tensor { tensor: Tensor, role: Role, name: Option<Name> },
    /// Working memory, which holds no values.
    Scratch,
}

/// `blocks.0.weight`, and what of that parameter's it is: `grad`, `exp_avg`.
#[derive(Clone, PartialEq)]
pub struct Name(pub Arc<str>, pub Option<Arc<str>>);

impl std::fmt::Display for Name {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(&self.0)?;
        self.1.iter().try_for_each(|part| write!(out, ".{part}"))
    }
}

impl Tensor {
    /// `strides` count elements. `None` if its extent is absurd.
    pub fn new(address: u64, element: ElementType, shape: &[u64], strides: &[u64]) -> Option<Self> {
        let bytes = gputap_format::index::span(shape, strides)?.checked_mul(element.size() as u64)?;
        address.checked_add(bytes)?;
        let mut axes = SmallVec::from_slice(shape);
        axes.extend_from_slice(strides);
        Some(Self { address, bytes, element: Some(element), axes })
    }

    pub fn shape(&self) -> &[u64] {
        &self.axes[..self.axes.len() / 2]
    }

    /// It means nothing without a type.
    pub fn layout(&self) -> Option<Layout> {
        self.element.map(|_| Layout::new(self.shape(), &self.axes[self.axes.len() / 2..]))
    }

    /// Whether its last index runs fastest, with no gaps.
    pub fn is_plain(&self) -> bool {
        let (shape, strides) = self.axes.split_at(self.axes.len() / 2);
        let follows = |next: u64, (&size, &stride): (&u64, &u64)| (size < 2 || stride == next).then(|| next * size);
        shape.iter().zip(strides).rev().try_fold(1, follows).is_some()
    }

    /// Whether it has every byte from its first to its last, in any order.
    pub fn is_dense(&self) -> bool {
        if self.is_plain() {
            return true;
        }
        let (shape, strides) = self.axes.split_at(self.axes.len() / 2);
        let mut axes: SmallVec<[_; 8]> =
            strides.iter().zip(shape).filter(|&(&stride, &size)| stride > 0 && size > 1).collect();
        axes.sort_unstable();
        let reach = |reach: u64, (&stride, &size): (&u64, &u64)| (stride <= reach).then(|| reach + stride * (size - 1));
        axes.into_iter().try_fold(1, reach).is_some()
    }

    pub fn end(&self) -> u64 {
        self.address + self.bytes
    }

    pub fn holds(&self, address: u64) -> bool {
        (self.address..self.end()).contains(&address)
    }

    pub fn has_floats(&self) -> bool {
        self.element.is_some_and(|element| element.number.is_float())
    }

    /// A row of plain bytes, as libraries ask for to work in.
    pub fn is_raw(&self) -> bool {
        self.element == Some(Number::U8.into()) && self.shape().len() == 1
    }
}
