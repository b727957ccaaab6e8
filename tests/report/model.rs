//! The Model view, and the verdict's picture of a chain.

use crate::browse;
use crate::support::Scratch;
use crate::support::model::Model;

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
}

#[test]
fn a_chain_is_drawn_from_its_birth_and_leads_to_its_launches() {
    let scratch = crate::pond();
    let mut browser = browse(&scratch, &[], "");
    // The third round's `wave_speed` takes the root of a negative depth.
    browser.sees(".chain li:first-child", "wave_speed launch 8 1 NaN of");
    browser.eval("document.querySelector('.chain a').click()");
    browser.wait("location.hash.startsWith('#launch/1/8')");
}
