//! The description of one driver function.

use crate::Kind;

/// How many argument words a call can have. The first slots are the processor's integer registers, the stack follows,
/// and the last two are the first two floating-point registers.
pub const SLOTS: usize = 24;
/// The slot of a function's first floating-point parameter.
pub const FIRST_FLOAT_SLOT: usize = SLOTS - 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Api {
    OpenCl,
    Cuda,
}

impl Api {
    /// The name that users see.
    pub const fn name(self) -> &'static str {
        match self {
            Api::OpenCl => "OpenCL",
            Api::Cuda => "CUDA",
        }
    }
}

#[derive(Debug)]
pub struct Function {
    pub name: &'static str,
    /// `name` without `_ptsz` or `_ptds`.
    pub base: &'static str,
    pub api: Api,
    /// Empty when the signature is unknown.
    pub params: &'static [Param],
    pub returns: Returns,
    /// How many register and stack words to forward; `FIRST_FLOAT_SLOT` when the signature is unknown.
    pub words: u8,
    pub lifetime: Lifetime,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Returns {
    /// The result code.
    Code,
    Nothing,
    /// A handle or pointer. The result code goes through the `errcode_ret` in this slot, where there is one.
    Value {
        scalar: Scalar,
        errcode_slot: Option<u8>,
    },
    Unknown,
}

/// What a successful call does to the program's references.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifetime {
    /// Any handle that comes out belongs to an object that may exist already.
    Finds,
    /// The handles that come out are new objects, which the program has to release.
    Creates,
    /// Adds a reference to the handle in slot 0.
    Retains,
    /// Drops a reference to the handle in slot 0, or destroys it.
    Releases,
}

#[derive(Debug)]
pub struct Param {
    pub name: &'static str,
    pub slot: u8,
    pub shape: Shape,
}

impl Param {
    /// How many bytes of its word count.
    pub const fn size(&self) -> usize {
        if let Shape::Value(scalar) = self.shape { scalar.size() } else { 8 }
    }
}

/// A value of at most eight bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scalar {
    U8,
    U16,
    U32,
    U64,
    I32,
    I64,
    F32,
    /// A host address, or anything else that reads best in hexadecimal.
    Pointer,
    /// An address that may lie in a tracked allocation: `CUdeviceptr`, or an SVM pointer.
    Address,
    Handle(Kind),
    /// A 32-bit value from the named family of constants.
    Enum(&'static str),
    /// A 32-bit set of flags from the named family.
    Flags32(&'static str),
    /// A 64-bit set of flags from the named family.
    Flags64(&'static str),
}

impl Scalar {
    pub const fn size(self) -> usize {
        match self {
            Scalar::U8 => 1,
            Scalar::U16 => 2,
            Scalar::U32 | Scalar::I32 | Scalar::F32 | Scalar::Enum(_) | Scalar::Flags32(_) => 4,
            _ => 8,
        }
    }
}

/// How a parameter's word leads to its meaning.
#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Value(Scalar),
    /// Points to values that the driver reads.
    In(Scalar, Count),
    /// Points to values that the driver writes.
    Out(Scalar, Count),
    /// Points to text that the driver reads, up to its NUL.
    Text,
    /// Points to room for this many bytes, where the driver writes text.
    TextOut(Count),
    /// Points to a `const char *` that the driver sets.
    TextPointerOut,
    /// Points to source strings, whose lengths may be in the array at `lengths_slot`.
    Sources {
        count: Count,
        lengths_slot: u8,
    },
    /// Points to bytes that may hold a handle: a kernel argument, a fill pattern.
    Bytes(Count),
    /// Points to 64-bit key and value pairs that end with a zero key. Keys come from the named family.
    Properties(&'static str),
    /// Points to the answer of a `clGet*Info` call. `size_ret_slot` may point to the answer's size.
    Answer {
        name_slot: u8,
        size_slot: u8,
        size_ret_slot: u8,
    },
    /// Points to a structure that the driver reads.
    Struct(&'static [Field]),
    /// `errcode_ret`, which the result shows.
    ErrorCode,
}

/// How many values lie behind a pointer.
#[derive(Clone, Copy, Debug)]
pub enum Count {
    Fixed(u8),
    /// The 32-bit parameter in this slot.
    Slot32(u8),
    /// The 64-bit parameter in this slot.
    Slot64(u8),
    /// The smaller of the 32-bit parameter in `room_slot` and the 32-bit number that the driver wrote through
    /// `filled_slot`. Unknown where that pointer is NULL, unless there is room for just one.
    Filled {
        room_slot: u8,
        filled_slot: u8,
    },
}

/// A scalar member of a structure. Members of nested structures have dotted names.
#[derive(Debug)]
pub struct Field {
    pub name: &'static str,
    pub offset: u16,
    pub scalar: Scalar,
}

/// The type of the answer to a `clGet*Info` query.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Text,
    One(Scalar),
    Many(Scalar),
}
