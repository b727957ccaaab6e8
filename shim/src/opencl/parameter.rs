//! What is known of one parameter of a kernel.

use super::kernel_text::Usage;
use super::layouts::{self, Pointee};
use gputap_format::element::{ElementType, Number};
use opencl_sys::{CL_KERNEL_ARG_ADDRESS_CONSTANT, CL_KERNEL_ARG_ADDRESS_GLOBAL};
use std::sync::Arc;

#[derive(Clone, Debug, Default)]
pub struct Parameter {
    pub name: String,
    pub type_name: String,
    /// One of `CL_KERNEL_ARG_ADDRESS_*`.
    pub space: u32,
    pub read_only: bool,
    /// What a pointer points to.
    pub pointee: Pointee,
    /// For a pointer to bytes: what the build options say that they are.
    pub built_for: Option<Number>,
    /// The program's source or options speak of `half`.
    pub may_hold_halves: bool,
    /// An image that the kernel can only write.
    pub is_write_only: bool,
    /// This and the next two are worked out only for the `order` and `usage` checks.
    pub usage: Usage,
    /// It is a struct by value, with a pointer among its members.
    pub has_pointer: bool,
    /// What it is, if it is a number by value whose type has another name.
    pub defined_as: Option<ElementType>,
    /// The offset of each of those pointers and what it points to, where a SPIR-V module tells.
    pub pointers: Vec<(u32, Pointee)>,
}

/// Empty where the driver does not tell.
pub type Signature = Arc<[Parameter]>;

impl Parameter {
    /// The pointer at this offset of a struct, as if it were a parameter.
    pub fn member_at(&self, offset: u32) -> Option<Self> {
        let (_, pointee) = self.pointers.iter().find(|pointer| pointer.0 == offset)?;
        Some(Self { pointee: pointee.clone(), ..Self::default() })
    }

    /// Its type, if it is a number or a vector by value.
    pub fn value_type(&self) -> Option<ElementType> {
        layouts::built_in(&self.type_name).or(self.defined_as)
    }

    pub fn is_memory(&self) -> bool {
        let is_object = self.type_name.starts_with("image") || self.type_name.starts_with("pipe");
        matches!(self.space, CL_KERNEL_ARG_ADDRESS_GLOBAL | CL_KERNEL_ARG_ADDRESS_CONSTANT) || is_object
    }
}
