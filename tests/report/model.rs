//! The Model view.

use crate::support::Scratch;
use crate::support::model::Model;
use crate::{browse, fits_a_phone, is_in_sight};
use gputap_format::index::Phase;

/// In step s the input is all s + 1, and each of three layers doubles it. `spoil` may change a layer's result.
fn write(scratch: &Scratch, run: &str, spoil: impl Fn(u64, usize, &mut [f32])) {
    let mut model = Model::new(&scratch.join(run), None, false);
    for step in 0..6 {
        (model.written.tag.step, model.used_bytes) = (step, 0);
        let mut x = model.upload(None, &[64], vec![step as f32 + 1.0; 64]);
        for layer in 0..3 {
            model.module = format!("layers.{layer}.<b>");
            let mut values: Vec<_> = x.values.iter().map(|value| 2.0 * value).collect();
            spoil(step, layer, &mut values);
            x = model.launch("mul", &[&x], &[64], values);
        }
    }
    model.written.exit();
}

/// A script that tells whether a part of a canvas has a pixel in one of the theme's colours.
fn has_color(canvas: &str, name: &str, area: &str) -> String {
    format!(
        "new Uint32Array(document.querySelector('{canvas}').getContext('2d').getImageData({area}).data.buffer)
            .includes(parseInt('ff' + color('{name}').match(/\\w\\w/g).reverse().join(''), 16))"
    )
}

#[test]
fn the_model_leads_from_its_modules_to_a_tensor_and_keeps_its_place() {
    let scratch = Scratch::new();
    write(&scratch, "r", |_, _, _| {});
    let mut browser = browse(&scratch, &[], "model");
    // 12, 24 and 48 have the mean square 1008.
    browser.sees(".model .details", "forward, step 5");
    browser.sees(".model .details dl", "rms 31.75 largest value 48 NaNs 0");
    browser.tab_to(".tree");
    browser.press("ArrowDown ArrowDown ArrowDown ArrowDown ArrowDown Home ArrowRight");
    let chosen = "forward › layers › 0 › <b> › aten::mul › argument 1, f32, step 1";
    browser.sees(".model .details", chosen);
    browser.sees(".model .details dl", "rms 4 largest value 4 NaNs 0 see launch 4");
    browser.reload();
    browser.sees(".model .details", chosen);
    browser.tab_to(".tree");
    browser.press("Enter");
    browser.wait("location.hash.startsWith('#launch/1/4')");
}

#[test]
fn the_model_opens_on_the_first_nan() {
    let scratch = Scratch::new();
    write(&scratch, "r", |step, layer, values| {
        values[..5].iter_mut().filter(|_| (step, layer) == (4, 1)).for_each(|it| *it = f32::NAN)
    });
    let mut browser = browse(&scratch, &[], "model");
    browser.sees(".model .details", "layers › 1 › <b> › aten::mul › argument 1, f32, step 4");
    browser.sees(".model .details dl", "rms 20 largest value 20 NaNs 5 see launch 14");
}

#[test]
fn against_another_run_the_jump_is_marked() {
    let scratch = Scratch::new();
    write(&scratch, "r", |_, _, _| {});
    write(&scratch, "b", |step, layer, values| {
        values.iter_mut().filter(|_| (step, layer) == (2, 1)).for_each(|it| *it *= 1.5)
    });
    let mut browser = browse(&scratch, &["--against", "b"], "model");
    browser.sees(".model .details", "The error along the model, step 2");
    browser.sees(".model .details", "The jump: ");
    browser.sees(".model .details .title", "layers › 1 › <b> › aten::mul, step 2");
    // The line rises from the launch before, whose error is 0, at the left of the plot.
    assert_eq!(browser.eval(&has_color(".plot", "accent", "62, 110, 60, 30")), true);
    // That 0 has a colour of its own, and not that of the smallest error.
    assert_eq!(browser.eval(&has_color(".strip", "line", "2, 2, 1, 1")), true);

    browser.press("Enter");
    browser.sees(".launch-view .finding", "aten::mul (launch 8)");
    browser.sees(".values", "The largest relative distance from B's results is 0.");
    browser.press("6");
    browser.sees(
        "main",
        "Relative distance launch 8 (mul_kernel<float>): 1 of 2 buffers differ; the relative distance is",
    );
    fits_a_phone(&mut browser);
}

#[test]
fn in_a_deep_model_the_first_nan_and_its_figures_are_in_sight_and_a_link_keeps_the_place() {
    let scratch = Scratch::new();
    let mut model = Model::new(&scratch.join("r"), None, false);
    for (step, layer) in (0..3).flat_map(|step| (0..100).map(move |layer| (step, layer))) {
        (model.written.tag.step, model.module) = (step, format!("layers.{layer}"));
        model.launch("mul", &[], &[2], vec![1.0, if (step, layer) == (1, 80) { f32::NAN } else { 1.0 }]);
    }
    model.written.exit();
    let mut browser = browse(&scratch, &[], "model");
    browser.sees(".model .details .title", "layers › 80 › aten::mul › argument 0, f32, step 1");
    assert!(is_in_sight(&mut browser, "[aria-selected=true]") && is_in_sight(&mut browser, ".legend"));
    // The tree has the keyboard from the start, and a curve keeps it.
    browser.press("ArrowDown");
    browser.sees(".node[aria-selected=true]", "81");
    browser.tab_to(".plot");
    browser.press("ArrowRight Enter Home Enter");
    browser.sees(".model .details .title", "layers › 81, step 0");

    browser.eval("document.querySelector('.tree').scrollTop = 300");
    browser.wait("location.hash.includes('down=300')");
    browser.reload();
    assert_eq!(browser.eval("document.querySelector('.tree').scrollTop"), 300);

    fits_a_phone(&mut browser);
    browser.open(&scratch.join("page.html"), "model");
    assert!(is_in_sight(&mut browser, "[aria-selected=true]") && is_in_sight(&mut browser, ".details dl"));
}

#[test]
fn a_training_opens_on_its_modules_with_a_scale_for_each_phase_and_a_row_for_each_result() {
    let scratch = Scratch::new();
    let mut model = Model::new(&scratch.join("r"), None, false);
    for step in 0..2 {
        (model.written.tag.step, model.inner_operator) = (step, None);
        (model.phase, model.module) = (Phase::Optimizer, String::new());
        for operator in 0..50 {
            model.launch(&format!("foreach{operator}"), &[], &[1], vec![1e-12]);
        }
        for layer in 0..3 {
            (model.phase, model.module) = (Phase::Forward, format!("layers.{layer}.mlp"));
            model.launch("mm", &[], &[1], vec![(2 << layer) as f32]);
        }
        model.phase = Phase::Backward;
        for (inner, value) in [("aten::mm", 1e-3), ("aten::mm", 1e-4), ("aten::sum", 1e-5)] {
            model.inner_operator = Some(inner.into());
            model.launch("AddmmBackward0", &[], &[1], vec![value]);
        }
    }
    model.written.exit();
    let mut browser = browse(&scratch, &[], "model");
    browser.sees(".tree", "forward layers 0 mlp 1 mlp 2 mlp backward layers 2 mlp");
    browser.sees(".details .title", "forward, step 1");
    browser.sees(".legend", "forward: 2 8, log scale");
    browser.press(&["ArrowDown"; 11].join(" "));
    for _ in 0..2 {
        browser.click(".node[aria-selected=true] .name");
        browser.press("ArrowDown");
    }
    for (row, rms) in [("aten::mm", "0.001"), ("aten::mm (2)", "0.0001"), ("aten::sum", "1e-5")] {
        browser.sees(".details", &format!("› {row}: argument 0, f32, step 1 rms {rms} "));
        browser.press("ArrowDown");
    }
}
