//! One use of a pointer, with all local variables replaced by their values.

#[derive(Clone, Debug)]
pub struct Use {
    pub is_store: bool,
    /// Outermost first.
    pub guards: Vec<Guard>,
    pub subscript: Term,
}

/// What has to hold for a work-item to come to the use.
#[derive(Clone, Debug)]
pub enum Guard {
    Holds(Term, Comparison, Term),
    /// `for (int counter = start; counter < end; counter += step)`.
    Loop {
        start: Term,
        end: Term,
        step: Term,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Comparison {
    Less,
    AtMost,
    Equal,
    Unequal,
    AtLeast,
    Greater,
}

#[derive(Clone, Debug)]
pub enum Term {
    Number(i64),
    Parameter(String),
    GlobalId(usize),
    GlobalSize(usize),
    /// That of the loop with so many others around it.
    Counter(usize),
    /// With one of `+-*/`.
    Operation(char, Box<[Term; 2]>),
}

impl Comparison {
    pub fn opposite(self) -> Self {
        match self {
            Self::Less => Self::AtLeast,
            Self::AtMost => Self::Greater,
            Self::Equal => Self::Unequal,
            Self::Unequal => Self::Equal,
            Self::AtLeast => Self::Less,
            Self::Greater => Self::AtMost,
        }
    }
}
