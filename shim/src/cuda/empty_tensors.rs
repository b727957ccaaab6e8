//! The `uninit` check inside PyTorch's pool: finds reads of what `torch.empty` has left unwritten.

use super::copies::Transfer;
use super::launch::Job;
use super::targets::Target;
use crate::call::Call;
use crate::frameworks::torch::unwritten::{self, Stretch};
use crate::frameworks::{self, torch};
use crate::labels::Position;
use crate::observe::ahead;
use crate::origin::{Origin, Stacks};
use gputap_format::index::{Finding, FindingKind, Role};
use gputap_format::text::counted;

/// They only move values, and programs move padding and fresh parameters too.
const MOVERS: [&str; 8] = ["copy", "clone", "cat", "stack", "contiguous", "pad", "where", "roll"];
/// They read the argument that they write. Most others that work in place replace some of its elements.
const UPDATERS: [&str; 10] =
    ["add_", "sub_", "mul_", "div_", "addcmul_", "addcdiv_", "lerp_", "scatter_add_", "index_add_", "clamp_"];

/// Reports a launch's reads. Call it before [`note_writes`].
pub fn check_inputs(job: &Job, origin: &Origin) {
    for target in job.targets.iter().filter(|target| unwritten::has_any() && is_read(job, target)) {
        let bytes = target.address..target.address + target.buffer.bytes;
        let Some(stretch) = unwritten::find(&bytes) else { continue };
        // Other kernels may rightly keep to the part that was written.
        let takes_all = job.known.operator_call.is_some()
            && ["elementwise_kernel", "reduce_kernel"]
                .iter()
                .any(|it| job.invocation.function.kernel.name.contains(it))
            && job.known.operator().is_some_and(|name| !name.contains("index") && !name.contains("gather"))
            && target.whole_tensor().is_some_and(|tensor| tensor.is_dense());
        let (argument, buffer) = (job.argument(target, origin), target.named_buffer());
        if argument.is_in_scope && (stretch.bytes == bytes || takes_all) {
            let tensor = buffer.tensor.clone().or(buffer.tensor_type()).unwrap_or_else(|| argument.title());
            let finding =
                argument.finding(FindingKind::Uninit, &format!("reads {}", amount(&stretch, &tensor)), Vec::new());
            raise(&stretch, Finding { tensor: buffer.tensor, ..finding });
        }
    }
}

fn is_read(job: &Job, target: &Target) -> bool {
    let Some(operator) = job.known.operator().filter(|_| job.known.operator_call.is_some()) else {
        // Programs pass an empty tensor of one element for an argument that is left out.
        return target.buffer.best_role() == Role::Read
            && target.buffer.arg_offset.is_none()
            && target.buffer.bytes > 8;
    };
    let name = operator.trim_start_matches("aten::").trim_start_matches("_foreach_");
    match target.buffer.role {
        Role::Read => !name.split('_').any(|word| MOVERS.contains(&word)),
        Role::Both => UPDATERS.contains(&name),
        Role::Written | Role::Unknown => false,
    }
}

/// For every launch.
pub fn note_writes(job: &Job) {
    let is_operators = job.known.operator_call.is_some();
    let is_seen = job.hold.is_some() && job.invocation.bytes.is_some() && job.graph.is_none();
    if !is_seen || job.invocation.function.always_waits || (!is_operators && job.may_follow_tables()) {
        return unwritten::remove_all();
    }
    // An operator's own writes are taken from its arguments, when it ends.
    let written = job.targets.iter().filter(|target| !is_operators && target.buffer.best_role() != Role::Read);
    for block in written.filter_map(|target| target.block.as_ref()) {
        unwritten::remove(&(block.base..block.base + block.bytes));
    }
}

/// For a copy or a fill that the driver has taken. True if it is reported.
pub fn note_copy(call: &Call, copy: &Transfer) -> bool {
    let [to, from] = copy.spans().map(|(address, bytes)| address..address.saturating_add(bytes));
    unwritten::remove(&to);
    let Some(stretch) = unwritten::find(&from).filter(|_| copy.is_linear && copy.ends_on_host()) else { return false };
    let function = call.row().name;
    let memory = torch::block_at(from.start).map(|block| block.allocation.name.to_string()).unwrap_or_default();
    let mut finding = Finding {
        kind: FindingKind::Uninit,
        message: format!("{function} copies to the host {}", amount(&stretch, &format!("a tensor in {memory}"))),
        function: Some(function.into()),
        ..Finding::default()
    };
    Origin::of_launch(call, &Stacks::default(), Position::now(frameworks::place_at_hand())).describe(&mut finding);
    raise(&stretch, finding);
    true
}

fn amount(stretch: &Stretch, tensor: &str) -> String {
    format!("{} of {tensor} that nothing has written", counted(stretch.bytes.end - stretch.bytes.start, "byte"))
}

/// One line that makes tensors is one finding.
fn raise(stretch: &Stretch, mut finding: Finding) {
    let (offset, line) = (stretch.bytes.start - stretch.base, stretch.line.map(|line| format!(" at {line}")));
    (finding.offset, finding.bytes) = (Some(offset as i64), Some(stretch.bytes.end - stretch.bytes.start));
    finding.reasons = vec![
        format!(
            "they start at byte {offset} of a tensor that torch.empty, or its like, made{}",
            line.unwrap_or_default()
        ),
        "to mend it, make the tensor with torch.zeros, or write all of it first".into(),
    ];
    finding.other_site = stretch.line.map(String::from);
    ahead::raise(Some(format!("empty {:?}", stretch.line.or(finding.site.as_deref()))), finding);
}
