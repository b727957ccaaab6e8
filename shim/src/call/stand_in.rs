//! Calls that a hook makes in place of the program's.

use super::{Call, binding};
use crate::session::session;
use crate::system::KeptErrno;
use gputap_specs::{FUNCTIONS, Function, SLOTS};

impl Call<'_> {
    /// The raw arguments, for a function whose parameters depend on the driver.
    pub fn words(&self) -> &[u64; SLOTS] {
        &self.frame.words
    }

    /// Calls an exported function through its hook, as if the program had called it from here, but without a line in the log.
    /// Returns its code, or `None` if no driver has it.
    ///
    /// # Safety
    /// The arguments, one for each parameter, are sound for that function.
    pub unsafe fn make(&mut self, row: &'static Function, arguments: &[u64]) -> Option<i32> {
        let binding = binding::binding(FUNCTIONS.iter().position(|it| it.name == row.name)?).ok()?;
        session().introduce(binding.id, binding.row);
        let mut frame = self.frame.clone();
        for (param, &argument) in row.params.iter().zip(arguments) {
            frame.words[usize::from(param.slot)] = argument;
        }
        let mut call = Call::new(binding, &frame, KeptErrno::new());
        call.part_of = self.part_of;
        binding.hook.inspect(|hook| hook(&mut call));
        call.forward_once();
        self.thread.unwinding = self.thread.unwinding.or(call.thread.unwinding);
        Some(call.code)
    }
}
