//! A dump's picture as real elements, so that the page can give exact values. A dump that is too large is cut into
//! square cells, and each cell is stood for by its most notable element.

use crate::data::{Dump, Shape, decode};
use anyhow::Result;
use serde::Serialize;

/// Browsers refuse a much larger canvas.
const LONGEST_SIDE: u64 = 8192;

/// How a dump's elements lie in its picture.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Grid {
    /// The elements in a row. A line of elements, or a sliver, is folded into a square.
    pub columns: u64,
    /// The side of a cell, in elements.
    pub factor: u64,
    /// In cells.
    pub width: u64,
    pub height: u64,
}

impl Grid {
    /// The finest grid of at most this many cells, which must be at least one.
    pub fn fitting(Shape { width, height, .. }: Shape, most_cells: u64) -> Self {
        let (elements, long) = (width * height, width.max(height));
        let root = elements.isqrt().max(1);
        let columns = match height == 1 || (long > 2048 && long / 64 > width.min(height)) {
            true if root * root == elements => root,
            true => root.next_power_of_two(),
            false => width.max(1),
        };
        let rows = elements.div_ceil(columns);
        let grid = |factor| Self { columns, factor, width: columns.div_ceil(factor), height: rows.div_ceil(factor) };
        let mut factor = (elements / most_cells).isqrt().max(columns.max(rows).div_ceil(LONGEST_SIDE));
        while grid(factor).cells() > most_cells {
            factor += 1;
        }
        grid(factor)
    }

    pub fn cells(self) -> u64 {
        self.width * self.height
    }
}

/// With `search`: for each cell, as a `u32`, where its element lies in it (row x factor + column). Then each dump's
/// elements, by cell. Without `search`, or with nothing to find, a cell's first element stands for it.
pub fn sample(dumps: &[Dump], grid: Grid, search: bool) -> Result<Vec<u8>> {
    let (element, elements) = (dumps[0].element, dumps[0].elements());
    let (size, cells, factor) = (element.size(), grid.cells() as usize, grid.factor as usize);
    let (mut weights, mut places) = (vec![-1.0; cells], vec![0u32; cells]);
    let mut picked = vec![vec![0; cells * size]; dumps.len()];
    let (mut rows, mut values) = (vec![Vec::new(); dumps.len()], vec![Vec::new(); dumps.len()]);
    let stride = if search { 1 } else { factor };
    for (y, first) in (0..elements).step_by(grid.columns as usize).enumerate().step_by(stride) {
        let length = grid.columns.min(elements - first) as usize;
        for ((dump, row), values) in dumps.iter().zip(&mut rows).zip(&mut values) {
            row.resize(length * size, 0);
            dump.read_at(first * size as u64, row)?;
            if search {
                decode(element.number, row, values);
            }
        }
        for x in (0..length).step_by(stride) {
            let cell = y / factor * grid.width as usize + x / factor;
            let lanes = (x * element.stored_lanes()..).take(if search { element.used_lanes() } else { 0 });
            let weight = lanes.map(|at| weight(values[0][at], values[dumps.len() - 1][at])).fold(0.0, f64::max);
            if weight > weights[cell] {
                (weights[cell], places[cell]) = (weight, (y % factor * factor + x % factor) as u32);
                for (picked, row) in picked.iter_mut().zip(&rows) {
                    picked[cell * size..][..size].copy_from_slice(&row[x * size..][..size]);
                }
            }
        }
    }
    let places = places.iter().filter(|_| search).flat_map(|place| place.to_le_bytes());
    Ok(places.chain(picked.into_iter().flatten()).collect())
}

/// A NaN outweighs an infinity, and that any difference. For a single dump, `a` is `b`.
fn weight(a: f64, b: f64) -> f64 {
    match (a, b) {
        _ if a.is_nan() || b.is_nan() => f64::INFINITY,
        _ if a.is_infinite() || b.is_infinite() => f64::MAX,
        _ => (a - b).abs().min(f64::MAX / 2.0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    fn dump(values: &[f32], width: u64, height: u64) -> Dump {
        let bytes = values.iter().flat_map(|value| value.to_ne_bytes()).collect();
        Dump::from_bytes("", bytes).with_type("f32".parse().unwrap()).unwrap().with_shape(width, height).unwrap()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..ProptestConfig::default() })]
        #[test]
        fn each_cell_holds_the_element_that_it_names_and_a_lone_nan_is_kept(
            width in 1..90u64, height in 1..40u64, most_cells in 1..4000u64, nan: prop::sample::Index,
        ) {
            let mut values: Vec<_> = (0..width * height).map(|at| at as f32).collect();
            *nan.get_mut(&mut values) = f32::NAN;
            let dump = dump(&values, width, height);
            let grid = Grid::fitting(dump.shape, most_cells);
            prop_assert!(grid.cells() <= most_cells);
            let bytes = sample(&[dump], grid, true).unwrap();
            let (places, picked) = bytes.as_chunks::<4>().0.split_at(grid.cells() as usize);
            for ((place, picked), cell) in places.iter().zip(picked).zip(0..) {
                let (place, factor) = (u64::from(u32::from_le_bytes(*place)), grid.factor);
                let (x, y) = (cell % grid.width * factor + place % factor, cell / grid.width * factor + place / factor);
                if let Some(value) = values.get((y * grid.columns + x) as usize) {
                    prop_assert_eq!(value.to_ne_bytes(), *picked);
                }
            }
            prop_assert!(picked.contains(&f32::NAN.to_ne_bytes()));
        }
    }

    #[test]
    fn of_two_dumps_a_cell_holds_the_largest_difference() {
        let pair = [dump(&[1.0, 2.0, 3.0, 4.0], 2, 2), dump(&[1.0, 2.5, 5.0, 4.0], 2, 2)];
        let bytes = sample(&pair, Grid::fitting(pair[0].shape, 1), true).unwrap();
        assert_eq!(bytes, [2u32.to_le_bytes(), 3f32.to_ne_bytes(), 5f32.to_ne_bytes()].concat());
    }
}
