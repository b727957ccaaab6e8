//! A dump's picture, figures and history.

use crate::support::Scratch;
use crate::support::written::{Written, queue};
use crate::{NAN_PIXELS, browse};

#[test]
fn the_picture_zooms_and_gives_the_value_under_the_cursor() {
    let scratch = Scratch::new();
    let mut process = Written::new(&scratch.join("r"));
    for step in 1..=3 {
        let mut values: Vec<_> = (0..15 * 9).map(|at| (at * step) as f32 + 0.1).collect();
        if step == 3 {
            (values[67], values[70]) = (f32::NAN, f32::NEG_INFINITY);
        }
        let launched = process.launch("step", queue(1), None);
        process.dump(launched, 15, &[&values, &[7.0; 15]]);
    }
    process.exit();
    let mut browser = browse(&scratch, &[], "dumps/0");
    browser.sees(".figures", "minimum 0.1 maximum 134.1 mean 67.1");
    assert_eq!(browser.eval(NAN_PIXELS), 0);
    // 135 evenly spread values in 40 bins.
    let label = browser.eval("document.querySelector('.histogram').ariaLabel");
    assert_eq!(label, "Histogram from 0.1 to 134.1; the fullest bin holds 4");

    let cell = browser.eval("document.querySelector('.panes canvas').clientHeight / 9").as_f64().unwrap();
    browser.point(".panes canvas", [2.0 * cell, -cell]);
    browser.sees(".picture", "element 54 (x 9, y 3) = 54.1");
    browser.tab_to(".panes");
    browser.press("ArrowDown ArrowLeft");
    browser.sees(".picture", "element 68 (x 8, y 4) = 68.1");

    browser.sees(".details", "History of mem1: range and mean in 3 dumps");
    browser.tab_to(".plot");
    browser.press("ArrowRight");
    browser.sees(".details", "after launch 2 (step): 0.1 to 268.1, mean 134.1, 0 NaN");
    browser.press("End Enter");
    browser.sees(".figures", "finite 133 NaN 1 infinite 1");
    let small = browser.eval(NAN_PIXELS).as_f64().unwrap();
    // The frame around its neighbour, which is still chosen, covers its edge.
    assert!((small / (cell * cell) - 1.0).abs() < 0.15, "{small} pixels for a cell of {cell}");
    browser.wheel(".panes canvas", -100);
    browser.wait(&format!("{NAN_PIXELS} > 1.5 * {small}"));
    browser.tab_to(".panes");
    browser.press("+ + n");
    browser.sees(".picture", "element 70 (x 10, y 4) = -Infinity");

    browser.press("/ m e m 2 Enter End");
    browser.sees(".details", "launch 3 (step), argument 1");
    assert_eq!(browser.text("[role=status]"), "3");
}

/// The bits and their values are those of IEEE 754 and of OCP's 8-bit formats.
#[test]
fn every_type_is_read_exactly() {
    let cases: [(&str, u64, &[&str]); 11] = [
        ("f16", 0x7e00_0001_7bff_c100, &["-2.5", "65504", "5.9604645e-8", "NaN"]),
        ("bf16", 0x7fc0_8000_ff80_4049, &["3.140625", "-Infinity", "-0", "NaN"]),
        ("e4m3", 0x7f01_b87e, &["448", "-1", "0.001953125", "NaN"]),
        ("e5m2", 0x7e7c_bc7b, &["57344", "-1", "Infinity", "NaN"]),
        ("f64", 0.1f64.to_bits(), &["0.1"]),
        ("i64", i64::MIN as u64 + 1, &["-9223372036854775807"]),
        ("u64", u64::MAX, &["18446744073709551615"]),
        ("i8", 0x7f80, &["-128", "127"]),
        ("u16", 0xffff, &["65535"]),
        ("u8x4", 0x0403_0201, &["(1, 2, 3, 4)"]),
        ("c64", 0xc080_0000_4040_0000, &["(3, -4)"]),
    ];
    let scratch = Scratch::new();
    let mut process = Written::new(&scratch.join("r"));
    for (element, bits, _) in cases {
        let launched = process.launch(element, queue(1), None);
        process.dump(launched, 2, &[&[bits as u32, (bits >> 32) as u32].map(f32::from_bits)]);
    }
    process.exit();
    let rules = cases.map(|(element, ..)| format!("{element}:0={element}")).join(",");
    let mut browser = browse(&scratch, &["--types", &rules], "");
    for (number, (element, _, values)) in cases.into_iter().enumerate() {
        browser.eval(&format!("location.hash = 'dumps/{number}'"));
        browser.sees(".details h2", &format!("({element})"));
        browser.tab_to(".panes");
        for (at, value) in values.iter().enumerate() {
            browser.press("ArrowRight");
            assert_eq!(browser.text(".picture .readout"), format!("element {at} = {value}"), "{element}");
        }
    }
}

#[test]
fn a_damaged_dump_is_named_and_the_others_are_shown() {
    let scratch = Scratch::new();
    let mut process = Written::new(&scratch.join("r"));
    let launched = process.launch("step", queue(1), None);
    process.dump(launched, 2, &[&[1.0, 2.0], &[3.0, 4.0]]);
    process.exit();
    let rows = scratch.json(&["dumps", "r"]);
    std::fs::write(scratch.join("r").join(rows[0]["path"].as_str().unwrap()), "cut").unwrap();
    let mut browser = browse(&scratch, &[], "");
    browser.sees("main", "1 dump that cannot be read");
    browser.press("5");
    browser.sees(".details", "is cut short");
    browser.press("ArrowDown");
    browser.sees(".figures", "mean 3.5");
}
