//! A written run of a small model: three steps of three launches.

use crate::support::Scratch;
use crate::support::written::{Written, queue};
use gputap_format::index::{self, Event, Fused, Layout, Phase, Place, Role, Tag, TypeSource};
use gputap_format::journal::Launched;

/// The output is a transposed view of the first two columns of a matrix with three.
pub const SHAPE: [u64; 3] = [1, 2, 3];
const STRIDES: [u64; 3] = [9, 1, 3];
/// The third column is another tensor's.
const STORED: [f32; 8] = [1.0, 2.0, f32::NAN, 3.0, 4.0, 1e9, 5.0, 6.0];
/// The stored element at `[0, 1, 2]`.
pub const LAST: usize = 7;

fn places() -> [Place; 3] {
    let place = |phase, module: &str, operator: &str, line| Place {
        phase: Some(phase),
        module: Some(module.into()),
        operator: Some(operator.into()),
        source: Some(format!("/home/ada/model.py:{line}")),
        ..Place::default()
    };
    let fused = vec![Fused { operator: "aten::relu".into(), source: Some("/home/ada/model.py:7".into()) }];
    [
        place(Phase::Forward, "encoder.埋め込み", "aten::embedding", 12),
        Place { fused, ..place(Phase::Forward, "decoder.ffn", "aten::mm", 88) },
        Place { inner_operator: Some("aten::div".into()), ..place(Phase::Backward, "decoder", "SqrtBackward0", 52) },
    ]
}

/// A process with these variables, which has not launched anything yet.
pub fn process(scratch: &Scratch, name: &str, settings: &[(&str, &str)]) -> Written {
    let settings = settings.iter().map(|&(name, value)| (format!("GPUTAP_{name}"), value.into())).collect();
    let info = index::Process { host: "node".into(), command: vec!["train".into()], settings, ..Default::default() };
    let mut run = Written::with(&scratch.join(name), info);
    (1..).zip(places()).for_each(|(id, place)| run.event(Event::Place { id, place }));
    run.event(Event::StepsCounted);
    run
}

/// Launch N takes N microseconds. `after` is called behind each.
pub fn train(run: &mut Written, after: impl FnMut(&mut Written, Launched)) {
    train_watching(run, None, after);
}

/// The same, for a program that may have `gputap.watch()` around one step.
pub fn train_watching(run: &mut Written, watched: Option<u64>, mut after: impl FnMut(&mut Written, Launched)) {
    for step in 0..3 {
        for (place, kernel) in (1..).zip(["gather", "gemm", "divide"]) {
            run.tag = Tag { step, place, is_unwatched: watched.is_some_and(|watched| watched != step) };
            let launched = run.timed_launch(kernel, queue(1), 1000 * (3 * step + u64::from(place)));
            after(run, launched);
        }
    }
}

/// A weight of `[3]`, and the output, whose stored values `change` may alter.
pub fn dump(run: &mut Written, launched: Launched, change: impl Fn(&mut [f32])) {
    let mut output = STORED;
    change(&mut output);
    run.dump_with(launched, 1, &[&[10.0, 20.0, 30.0], &output], |buffer| {
        (buffer.width, buffer.height, buffer.type_source) = (buffer.bytes / 4, 1, Some(TypeSource::Framework));
        if buffer.arg == 0 {
            (buffer.layout, buffer.role, buffer.read_only) = (Some(Layout::new(&[3], &[1])), Role::Read, true);
            buffer.tensor = Some("0.weight".into());
        } else {
            (buffer.layout, buffer.role) = (Some(Layout::new(&SHAPE, &STRIDES)), Role::Written);
        }
    });
}

/// With every launch dumped. From launch 5 on, which is `aten::mm` in step 1, `change` alters the output.
pub fn dumped(scratch: &Scratch, name: &str, change: impl Fn(&mut [f32])) {
    let mut run = process(scratch, name, &[("DUMP", "*")]);
    train(&mut run, |run, launched| {
        dump(run, launched, |output| {
            if launched.number >= 5 {
                change(output);
            }
        })
    });
    run.exit();
}
