//! What the chains are told of a launch, and what they tell in return.

use super::ChainId;
use crate::Access;
use gputap_format::chains::{Bad, Birth, Held, Link};
use gputap_format::index::{Kernel, Phase, Role};

/// One kind of bad value in one buffer.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    /// It held at least this many before the launch.
    pub before: u64,
    pub after: u64,
    /// How many of those the launch put where there was none, or one with other bits.
    pub fresh: u64,
    /// The byte offset of the first fresh one, or else of the first that it held.
    pub first: u64,
}

/// How a buffer's tallies came about.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sight {
    /// It was not looked at, so it is as the ledger knows it. Nothing else suits a buffer that is only read.
    #[default]
    Unseen,
    /// The fresh values were told from the others.
    Compared,
    /// It was looked at only afterwards, and the launch replaces each element. What it held is as the ledger knows it.
    After,
}

/// Where bad values come from that a buffer holds although no launch was seen to put them there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Past {
    /// Nothing had written it as this type.
    New,
    Host,
    #[default]
    Unseen,
}

/// What a scan has shown of one of a launch's buffers.
#[derive(Clone, Debug)]
pub struct Reading {
    pub access: Access,
    /// Finer than the access's.
    pub role: Role,
    pub sight: Sight,
    pub past: Past,
    /// In the order of [`Bad::ALL`].
    pub tallies: [Tally; 3],
    /// Some element that was a NaN is none now.
    pub has_lost_nans: bool,
    /// Some NaNs that stayed have the bits that arithmetic makes, so the launch could have written them again.
    pub has_usual_nans: bool,
    /// Those lie where the launch is likely to have written.
    pub is_likely_rewritten: bool,
}

impl Reading {
    /// Of a buffer that was not looked at.
    pub fn new(access: Access, role: Role) -> Self {
        let (sight, past, tallies) = Default::default();
        Self {
            access,
            role,
            sight,
            past,
            tallies,
            has_lost_nans: false,
            has_usual_nans: false,
            is_likely_rewritten: false,
        }
    }
}

/// What a kernel is there for, where that bears on its bad values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Purpose {
    #[default]
    Computing,
    /// It writes one constant. Programs mark memory as unset with NaNs, so those count only once they are used.
    Filling,
    /// It writes a constant in chosen places.
    Masking,
    /// It exchanges values with other ranks.
    Collective,
    /// A loss scaler searches the gradients.
    Unscaling,
    /// A loss scaler ends its step.
    Rescaling,
}

impl Purpose {
    pub fn of(kernel: &Kernel) -> Self {
        /// PyTorch's kernels that write a constant in chosen places, by parts of their symbols.
        const MASKING: [&str; 4] = ["masked_fill", "where_kernel", "index_fill", "triu_tril"];
        let has = |part: &str| kernel.symbol.contains(part) || kernel.name.contains(part);
        match () {
            () if kernel.name.starts_with("nccl") => Self::Collective,
            () if has("FillFunctor") => Self::Filling,
            () if has("non_finite_check_and_unscale") => Self::Unscaling,
            () if has("amp_update_scale") => Self::Rescaling,
            () if MASKING.into_iter().any(has) => Self::Masking,
            () => Self::Computing,
        }
    }
}

/// A launch whose scans have arrived.
pub struct Judged<'a> {
    /// Equal for launches from the same place in the program.
    pub site: u64,
    pub step: u64,
    pub phase: Option<Phase>,
    pub purpose: Purpose,
    pub readings: &'a [Reading],
    /// Its operator's other inputs. Their values can reach it through working memory, which is not looked at.
    pub hidden: &'a [Access],
}

/// What the evidence shows of an input's infinities.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blame {
    Proven,
    Open,
    Cleared,
}

/// Knows the launch that is being entered. Operands go by their positions among its readings.
pub trait Witness<Note> {
    fn link(&self, operand: usize, kind: Bad) -> Link;
    fn held(&self, operand: usize, count: u64) -> Held;
    /// Adds what the buffers prove. The note is kept with the chain.
    fn examine(&mut self, operand: usize, birth: &mut Birth) -> Note;
    /// Whether the buffers prove that the launch made this operand's NaNs itself, though these inputs held some.
    fn is_own_work(&mut self, operand: usize, carriers: &[usize]) -> bool;
    /// After [`Witness::examine`] of NaNs.
    fn blame(&self, input: usize) -> Blame;
    fn is_ignored(&self, birth: &Birth) -> bool;
}

/// What the user has to hear of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum News {
    /// `is_first` of its finding. With `is_pending`, a loss scaler may yet handle it.
    Born {
        chain: ChainId,
        finding: usize,
        is_first: bool,
        is_pending: bool,
    },
    /// No loss scaler is going to handle a birth of this finding.
    Confirmed {
        finding: usize,
    },
    Handled {
        finding: usize,
    },
    ReachedHost {
        chain: ChainId,
    },
}
