//! Moving in a picture, and slicing a tensor.

use crate::support::browser::Browser;
use crate::{NAN_PIXELS, browse, dumped, ramp};
use gputap_format::index::Layout;

const READOUT: &str = ".picture .readout";

fn go_to(browser: &mut Browser, field: &str, value: &str) {
    browser.enter(&format!("[name='{field}']"), value);
    browser.press("Enter");
}

/// The side of a cell in pixels, while all of a picture of this height is in sight.
fn cell(browser: &mut Browser, rows: u32) -> f64 {
    browser.eval("document.querySelector('.panes canvas').clientHeight").as_f64().unwrap() / f64::from(rows)
}

#[test]
fn a_click_chooses_the_pixel_that_plus_zooms_on_and_a_link_and_another_dump_keep_both() {
    let scratch = dumped(15, &[ramp(135), ramp(135).iter().map(|it| it + 0.5).collect()], |_| {});
    let mut browser = browse(&scratch, &[], "dumps/0");
    let cell = cell(&mut browser, 9);
    browser.click_at(".panes canvas", [4.0 * cell, -2.0 * cell]);
    browser.click("[title^='Zoom in']");
    let is_zoomed_on_it = |browser: &mut Browser, fraction: &str| {
        browser.point("header", [0.0; 2]);
        browser.sees(READOUT, &format!("element 41 (x 11, y 2) = 41{fraction}"));
        assert_eq!(browser.eval("['x', 'y'].map((it) => document.getElementsByName(it)[0].value).join()"), "11,2");
        // Cells are twice as large, and the chosen one is in the middle.
        browser.point(".panes canvas", [-4.0 * cell, 0.0]);
        browser.sees(READOUT, "element 39 (x 9, y 2)");
    };
    is_zoomed_on_it(&mut browser, "");
    browser.reload();
    is_zoomed_on_it(&mut browser, "");
    browser.click("#dumps-1");
    browser.sees(".details h2", "launch 2");
    is_zoomed_on_it(&mut browser, ".5");
    browser.tab_to(".plot");
    browser.press("Home Enter");
    browser.sees(".details h2", "launch 1");
    is_zoomed_on_it(&mut browser, "");

    go_to(&mut browser, "x", "3");
    go_to(&mut browser, "y", "99");
    browser.sees(READOUT, "element 123 (x 3, y 8) = 123");
}

#[test]
fn arrows_stop_at_the_edges_and_n_works_under_the_pointer() {
    let mut values = ramp(135);
    (values[5], values[74], values[130]) = (f32::NAN, f32::INFINITY, f32::NAN);
    let scratch = dumped(15, &[values], |_| {});
    let mut browser = browse(&scratch, &[], "dumps/0");
    browser.point(".panes canvas", [0.0; 2]);
    assert_eq!(browser.eval("document.activeElement.matches('.list')"), true);
    for (place, edge) in
        [("5 (x 5, y 0) = NaN", "Up"), ("74 (x 14, y 4) = Infinity", "Right"), ("130 (x 10, y 8) = NaN", "Down")]
    {
        browser.press("n");
        assert_eq!(browser.text(READOUT), format!("element {place}"));
        browser.tab_to(".panes");
        browser.press(&format!("Arrow{edge}"));
        assert_eq!(browser.text(READOUT), format!("element {place}"));
    }
}

#[test]
fn a_tensor_of_four_axes_is_sliced_along_any_two() {
    let mut values = ramp(2 * 3 * 4 * 5);
    (values[60 + 40 + 5 + 3], values[119]) = (f32::NAN, f32::NAN);
    values[27] = f32::NAN;
    let scratch = dumped(5, &[values], |buffer| buffer.layout = Some(Layout::new(&[2, 3, 4, 5], &[])));
    let mut browser = browse(&scratch, &[], "dumps/0");
    browser.wait(&format!("{NAN_PIXELS} > 0"));
    browser.press("n");
    browser.sees(READOUT, "element [0, 1, 1, 2] = NaN");
    browser.press("n");
    browser.sees(READOUT, "element [1, 2, 1, 3] = NaN");
    go_to(&mut browser, "axis 1", "0");
    browser.sees(READOUT, "element [1, 0, 1, 3] = 68");
    assert_eq!(browser.eval(NAN_PIXELS), 0);

    browser.eval(
        "((it) => (it.value = 1, it.dispatchEvent(new Event('change'))))(document.querySelector('[aria-label=rows]'))",
    );
    browser.reload();
    browser.tab_to(".panes");
    browser.press("ArrowDown ArrowLeft");
    browser.sees(READOUT, "element [1, 1, 1, 2] = 87");
}

#[test]
fn a_view_follows_its_strides_and_hides_its_gaps() {
    // The transposed left half of two rows of six.
    let scratch = dumped(9, &[ramp(9)], |buffer| buffer.layout = Some(Layout::new(&[3, 2], &[1, 6])));
    let mut browser = browse(&scratch, &[], "dumps/0");
    browser.tab_to(".panes");
    browser.press("ArrowRight ArrowRight ArrowRight");
    browser.sees(READOUT, "element [0, 1] = 6");
    browser.press("ArrowDown ArrowDown ArrowDown");
    browser.sees(READOUT, "element [2, 1] = 8");
}

#[test]
fn a_shrunk_tensor_opens_on_the_slice_of_its_nan_and_every_value_is_real() {
    let mut values = ramp(4 * 400 * 400);
    values[2 * 160_000 + 123 * 400 + 321] = f32::NAN;
    let scratch = dumped(400, &[values], |buffer| buffer.layout = Some(Layout::new(&[4, 400, 400], &[])));
    let mut browser = browse(&scratch, &["--size", "2MB"], "dumps/0");
    browser.sees(".picture", "Shrunk");
    browser.wait(&format!("{NAN_PIXELS} > 0"));
    browser.press("n");
    browser.sees(READOUT, "element [2, 123, 321] = NaN");
    go_to(&mut browser, "axis 0", "3");
    let text = browser.text(READOUT);
    let numbers: Vec<u32> = text.split(|it: char| !it.is_ascii_digit()).filter_map(|it| it.parse().ok()).collect();
    let &[3, y @ 120..=123, x @ 318..=321, value] = &numbers[..] else { panic!("{text}") };
    assert_eq!(value, 3 * 160_000 + y * 400 + x);
}

#[test]
fn a_buffer_without_a_shape_keeps_the_row_that_it_is_folded_to() {
    let scratch = dumped(100, &[ramp(100)], |_| {});
    let mut browser = browse(&scratch, &[], "dumps/0");
    go_to(&mut browser, "row", "7");
    go_to(&mut browser, "element", "20");
    browser.reload();
    browser.tab_to(".panes");
    browser.press("ArrowDown ArrowRight");
    browser.sees(READOUT, "element 28 = 28");
}

#[test]
fn four_lanes_are_a_colour_and_a_link_keeps_the_lane() {
    let orange = f32::from_ne_bytes([255, 128, 0, 0]);
    let scratch = dumped(2, &[vec![orange; 4]], |buffer| buffer.element = "u8x4".parse().ok());
    let mut browser = browse(&scratch, &[], "dumps/0");
    let middle = "((it) => it.getContext('2d').getImageData(it.width / 2 + 40, 40, 1, 1).data.join())\
        (document.querySelector('.panes canvas'))";
    assert_eq!(browser.eval(middle), "255,128,0,255");
    browser.eval(
        "((it) => (it.value = 2, it.dispatchEvent(new Event('change'))))(document.querySelector('.picture select'))",
    );
    browser.reload();
    assert_eq!(browser.eval("document.querySelector('.picture select').value"), "2");
    assert_ne!(browser.eval(middle), "255,128,0,255");
}

#[test]
fn an_edited_link_falls_back_to_the_whole_picture() {
    let scratch = dumped(15, &[ramp(135)], |_| {});
    let mut browser = browse(&scratch, &[], "dumps/0?shape=15x9&at=15,-1&zoom=x,1,1&lane=9&axes=7,7&row=0&first=-4");
    browser.sees(READOUT, "Point at a value.");
    browser.point(".panes canvas", [0.0; 2]);
    browser.sees(READOUT, "element 67 (x 7, y 4) = 67");
}

#[test]
fn a_history_shows_how_the_nans_grow() {
    let with_nans = |count| (0..100).map(|at| if at < count { f32::NAN } else { 1.0 }).collect();
    let scratch = dumped(10, &[1, 9, 37, 69].map(with_nans), |_| {});
    let mut browser = browse(&scratch, &[], "dumps/0");
    // Beside the middle of each of the four places, how many pixels have the colour of a NaN.
    let heights = browser.eval(
        "((it) => [0.5, 1.5, 2.5, 3.5].map((at) => new Uint32Array(it.getContext('2d')
            .getImageData(66 + at * (it.width - 62) / 4, 0, 1, it.height).data.buffer)
            .filter((pixel) => pixel === 0xff9f12b3).length))(document.querySelector('.plot'))",
    );
    let heights: Vec<f64> = serde_json::from_value(heights).unwrap();
    assert!(heights[0] > 0.0 && heights.is_sorted_by(|a, b| a < b), "{heights:?}");
    assert!((heights[2] / heights[3] - 37.0 / 69.0).abs() < 0.05, "{heights:?}");
}
