//! The program's memory that is the storage of a memory object. A device may have its own copy of that, so the program
//! must not change it outside a mapping.

use super::common::meet;
use crate::order::sample::{Change, Sample};
use gputap_format::journal::Name;
use std::ops::Range;

const MOST_LOANS: usize = 256;

struct Loan {
    range: Range<u64>,
    memory: Name,
    /// `None` while a command or a mapping may change it.
    sample: Option<Sample>,
    mappings: i32,
}

#[derive(Default)]
pub struct Loans(Vec<Loan>);

impl Loans {
    pub fn add(&mut self, range: Range<u64>, memory: Name) {
        let mappings = self.0.iter().filter(|other| meet(&other.range, &range)).map(|other| other.mappings).sum();
        if self.0.len() < MOST_LOANS {
            self.0.push(Loan { range, memory, sample: None, mappings });
        }
    }

    pub fn remove(&mut self, memory: Name) {
        self.0.retain(|loan| loan.memory != memory);
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn count_mapping(&mut self, range: &Range<u64>, count: i32) {
        for loan in self.0.iter_mut().filter(|loan| meet(&loan.range, range)) {
            (loan.mappings, loan.sample) = (loan.mappings + count, None);
        }
    }

    pub fn forget_samples(&mut self, range: &Range<u64>) {
        self.count_mapping(range, 0);
    }

    pub fn take_samples(&mut self, is_being_written: impl Fn(&Range<u64>) -> bool) {
        for loan in self.0.iter_mut().filter(|loan| loan.sample.is_none() && loan.mappings <= 0) {
            loan.sample = (!is_being_written(&loan.range)).then(|| Sample::take(loan.range.clone())).flatten();
        }
    }

    pub fn find_change(&mut self, memory: Name, within: &Range<u64>) -> Option<u64> {
        let loan = self.0.iter_mut().find(|loan| loan.memory == memory)?;
        let Change::At(offset) = loan.sample.as_ref()?.change(within)? else { return None };
        loan.sample = Sample::take(loan.range.clone());
        Some(offset)
    }
}
