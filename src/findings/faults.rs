//! What the run's files add to a fault: the driver's core file, and the launch's saved inputs.

use super::indices;
use super::{Findings, Found};
use crate::gpu_core::{self, Crash};
use crate::run::{Process, Run};
use gputap_format::index::{Finding, FindingKind, Gap};
use gputap_format::layout;
use gputap_format::text::counted;

pub(super) fn explain(run: &Run, findings: &mut Findings) {
    for process in &run.processes {
        let is_its_fault =
            |found: &Found| found.process == Some(process.number) && found.finding.kind == FindingKind::Fault;
        let mut fault = findings.found.iter().position(is_its_fault);
        if let Some(finding) = fault.map(|at| &mut findings.found[at].finding) {
            finding.reasons.extend(indices::outside_their_tables(process, finding));
        }
        match read_core(run, process) {
            Ok(Some(crash)) => {
                let at = *fault.get_or_insert_with(|| {
                    let message = "a kernel faulted, and no call has reported that".into();
                    findings.found.push(Found::in_process(
                        process,
                        Finding { kind: FindingKind::Fault, message, ..Finding::default() },
                        1,
                    ));
                    findings.found.len() - 1
                });
                describe(process, crash, &mut findings.found[at].finding);
            }
            Ok(None) if fault.is_some() && process.settings().gpu_core => {
                findings.gaps.push((process.number, Gap::remark("the driver has left no core file with an exception")));
            }
            Ok(None) => {}
            Err(why) => findings.gaps.push((process.number, Gap::remark(why))),
        }
    }
}

fn read_core(run: &Run, process: &Process) -> Result<Option<Crash>, String> {
    let name = format!("{}.{}.{}", layout::GPU_CORE, process.info.host, process.info.pid);
    let Ok(path) = run.file(&name) else { return Ok(None) };
    gpu_core::read(&path).map_err(|why| format!("the core file {name} is not used: {why}"))
}

fn describe(process: &Process, crash: Crash, finding: &mut Finding) {
    let who = match (crash.block, crash.threads) {
        (Some(block), Some([first, last])) if first == last => format!("thread {first:?} of block {block:?}"),
        (Some(block), Some([first, last])) => format!("one of the threads {first:?} to {last:?} of block {block:?}"),
        _ => "a warp that had ended by then".into(),
    };
    let kernel = crash.function.as_deref().map(|symbol| {
        let known = process.kernels.values().find(|kernel| kernel.symbol == symbol);
        format!(" in {}", known.map_or(symbol, |kernel| &kernel.name))
    });
    let others = (crash.other_warps > 0).then(|| format!(", as did {}", counted(crash.other_warps, "more warp")));
    let exception = crash.exception_text();
    finding.reasons.push(format!(
        "by the core file, {who} met {exception}{}{}",
        kernel.unwrap_or_default(),
        others.unwrap_or_default()
    ));
    finding.reasons.extend(match (&crash.line, crash.is_exact) {
        (Some(line), true) => Some(format!("the instruction is at {line}")),
        (Some(line), false) => {
            Some(format!("the thread had come to {line}; the guilty instruction may be an earlier one"))
        }
        (None, _) => crash.function.is_some().then(|| "for the line, compile that kernel with -lineinfo".into()),
    });
    if let Some(launch) = finding.launch {
        finding.reasons.push(format!(
            "under --gpu-core a queue can go on after a fault, so the guilty launch may be one before launch {launch}"
        ));
    }
    let (block, first_thread) = (crash.block, crash.threads.map(|[first, _]| first));
    finding.core = Some(gputap_format::index::Core { exception, block, first_thread, line: crash.line }.into());
}
