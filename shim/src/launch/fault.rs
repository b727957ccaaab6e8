//! The finding for a launch whose fault `GPUTAP_SYNC` has caught.

use super::Plan;
use crate::call::Call;
use crate::findings;
use crate::origin::Origin;
use gputap_format::index::{Finding, FindingKind, Kernel};
use gputap_format::line::code_name;

/// `reasons` describe the launch's arguments. `open` is what [`super::progress::suspects`] says of its context.
pub fn raise(call: &Call, number: u64, kernel: &Kernel, code: i32, mut reasons: Vec<String>, open: Vec<String>) {
    // One line heads the list, and one is this launch.
    if open.len() > 2 {
        reasons.push("other launches were not waited for, so the fault may be theirs:".into());
        reasons.extend(open);
    }
    reasons.push(match Plan::of(kernel, number).dump_before {
        true => format!("its inputs are saved: gputap dumps --launches {number}"),
        false => format!("to save its inputs, add --dump '*' --launches {number}"),
    });
    let result = code_name(call.row().api, code).to_string();
    let mut finding = Finding {
        kind: FindingKind::Fault,
        message: format!("launch {number} ({}) faulted with {result}", kernel.name),
        reasons,
        function: Some(call.row().name.into()),
        result: Some(result),
        launch: Some(number),
        kernel: Some(kernel.name.clone()),
        ..Finding::default()
    };
    Origin::of(call).describe(&mut finding);
    findings::raise(None, finding);
}
