//! Pictures of dumps, and of the difference between two. They are made pixel by pixel, so their size costs no memory.

use super::compare::Judge;
use super::scan::blocks;
use super::{Dump, Shape, Statistics, Tolerance, decode};
use anyhow::{Result, ensure};
use gputap_format::element::{Lanes, Number};
use gputap_format::text::counted;
use std::io::Write;
use std::sync::LazyLock;

pub type Rgb = [u8; 3];

/// Neither is on the colour map.
pub const NAN_COLOR: Rgb = [255, 0, 255];
pub const INF_COLOR: Rgb = [255, 0, 0];
/// Common readers refuse a PNG with a longer side.
const LONGEST_PNG_SIDE: u64 = 1_000_000;

/// Viridis, from low to high.
pub static COLOR_MAP: LazyLock<[Rgb; 256]> =
    LazyLock::new(|| std::array::from_fn(|step| colorous::VIRIDIS.eval_rational(step, 256).into_array()));

/// How values become colours. By default three or four lanes are red, green and blue; a complex number shows its
/// magnitude, and anything else its first lane, on the colour map.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Style {
    /// The values at the two ends of the colour scale [default: the least and the greatest]
    #[arg(long, value_name = "LOW:HIGH", value_parser = parse_range, allow_hyphen_values = true)]
    pub range: Option<(f64, f64)>,
    /// Paint only this lane of each element, counted from 0
    #[arg(long, value_name = "N")]
    pub channel: Option<usize>,
    /// Paint in shades of grey instead of the colour map
    #[arg(long, alias = "grey")]
    pub gray: bool,
}

fn parse_range(text: &str) -> Result<(f64, f64), &'static str> {
    let number = |text: &str| text.trim().parse().ok().filter(|value: &f64| value.is_finite());
    let range = text.split_once([':', ',']).and_then(|(low, high)| number(low).zip(number(high)));
    range.filter(|(low, high)| low < high).ok_or("it must be two rising numbers, such as -1:1")
}

#[derive(Clone, Copy)]
struct Pixel {
    color: Rgb,
    /// When pixels merge into one, the first of the greatest weight wins: a lone NaN stays visible.
    weight: u16,
}

impl Pixel {
    const NAN: Self = Self { color: NAN_COLOR, weight: 1000 };
    const INF: Self = Self { color: INF_COLOR, weight: 999 };
}

enum Subject<'a> {
    Lane { lane: usize, gray: bool },
    Magnitude { gray: bool },
    Channels([usize; 3]),
    Difference { other: &'a Dump, tolerance: Tolerance },
}

pub struct Painter<'a> {
    dump: &'a Dump,
    subject: Subject<'a>,
    /// The values at the two ends of the scale.
    pub range: (f64, f64),
}

/// Rows of pixels from the top.
pub struct Thumbnail {
    pub width: usize,
    pub height: usize,
    pub pixels: Vec<Rgb>,
}

impl<'a> Painter<'a> {
    pub fn new(dump: &'a Dump, statistics: &Statistics, style: &Style) -> Result<Self> {
        let (element, gray) = (dump.element, style.gray);
        let lanes = element.used_lanes();
        let (low, high) = statistics.range().unwrap_or((0.0, 1.0));
        let bytes_range = if element.number == Number::U8 { (0.0, 255.0) } else { (low, high) };
        let (subject, range) = match style.channel {
            Some(lane) => {
                ensure!(lane < lanes, "there is no channel {lane}: {element} has {}", counted(lanes as u64, "lane"));
                (Subject::Lane { lane, gray }, if gray { bytes_range } else { (low, high) })
            }
            None if element.lanes == Lanes::Complex => {
                (Subject::Magnitude { gray }, (0.0, (low.abs().max(high.abs()) * 2f64.sqrt()).min(f64::MAX)))
            }
            None if gray => (Subject::Lane { lane: 0, gray }, bytes_range),
            None if matches!(lanes, 3 | 4) => (Subject::Channels(color_lanes(dump)), bytes_range),
            None => (Subject::Lane { lane: 0, gray }, (low, high)),
        };
        Ok(Self { dump, subject, range: style.range.unwrap_or(range) })
    }

    /// Black where the dumps agree, else the absolute error on the colour map's brighter part, up to `max_abs`.
    pub fn difference(dump: &'a Dump, other: &'a Dump, tolerance: Tolerance, max_abs: f64) -> Self {
        Self { dump, subject: Subject::Difference { other, tolerance }, range: (0.0, max_abs) }
    }

    /// Whether a pixel stands for one value on a scale, and not for three.
    pub fn has_scale(&self) -> bool {
        !matches!(self.subject, Subject::Channels(_))
    }

    fn level(&self, value: f64) -> u8 {
        let (low, high) = self.range;
        ((value / 2.0 - low / 2.0) / (high / 2.0 - low / 2.0) * 255.0 + 0.5) as u8
    }

    fn pixel(&self, lanes: &[f64]) -> Pixel {
        let shade = |value, gray| if gray { [self.level(value); 3] } else { COLOR_MAP[usize::from(self.level(value))] };
        let (color, shown) = match self.subject {
            Subject::Lane { lane, gray } if lanes.len() > 2 => (shade(lanes[lane], gray), &lanes[lane..=lane]),
            Subject::Lane { lane, gray } => (shade(lanes[lane], gray), lanes),
            Subject::Magnitude { gray } => (shade(lanes[0].hypot(lanes[1]), gray), lanes),
            Subject::Channels(order) => (order.map(|lane| self.level(lanes[lane])), lanes),
            Subject::Difference { .. } => {
                let level = 96 + u16::from(self.level(lanes[0])) * 159 / 255;
                let pixel = Pixel { color: COLOR_MAP[usize::from(level)], weight: level };
                return if lanes[0].is_finite() { pixel } else { Pixel::NAN };
            }
        };
        match shown {
            _ if shown.iter().any(|value| value.is_nan()) => Pixel::NAN,
            _ if shown.iter().any(|value| value.is_infinite()) => Pixel::INF,
            _ => Pixel { color, weight: 0 },
        }
    }

    /// Calls `step` with all the pixels in order, some at a time.
    fn paint(&self, mut step: impl FnMut(&[Pixel]) -> Result<()>) -> Result<()> {
        let (number, lanes) = (self.dump.element.number, self.dump.element.used_lanes());
        let (mut values, mut pixels) = (Vec::new(), Vec::new());
        let Subject::Difference { other, tolerance } = self.subject else {
            return self.dump.for_each_block(|block| {
                decode(number, block, &mut values);
                pixels.clear();
                pixels.extend(values.chunks(lanes).map(|element| self.pixel(element)));
                step(&pixels)
            });
        };
        let mut judge = Judge::new(self.dump, tolerance);
        blocks([self.dump, other], 0..self.dump.elements(), |_, [a, b]| {
            judge.block(a, b);
            let error = |at: usize| (judge.values[0][at] - judge.values[1][at]).abs();
            pixels.clear();
            pixels.extend((0..judge.differs.len()).step_by(lanes).map(|first| {
                let worst = (first..first + lanes).filter(|&at| judge.differs[at]).map(error).max_by(f64::total_cmp);
                worst.map_or(Pixel { color: [0; 3], weight: 0 }, |error| self.pixel(&[error]))
            }));
            step(&pixels)
        })
    }

    /// The picture, shrunk by a whole factor until it fits.
    pub fn thumbnail(&self, most_width: usize, most_height: usize) -> Result<Thumbnail> {
        let Shape { width: columns, height: rows, .. } = self.dump.shape;
        let factor = columns.div_ceil(most_width as u64).max(rows.div_ceil(most_height as u64)).max(1);
        let (width, height) = (columns.div_ceil(factor) as usize, rows.div_ceil(factor) as usize);
        let mut cells: Vec<Option<Pixel>> = vec![None; width * height];
        let (mut x, mut y) = (0, 0);
        self.paint(|mut pixels| {
            while !pixels.is_empty() {
                let length = (factor - x % factor).min(columns - x).min(pixels.len() as u64);
                let (span, rest) = pixels.split_at(length as usize);
                if let Some(cell) = cells.get_mut((y / factor) as usize * width + (x / factor) as usize) {
                    *cell = cell.iter().chain(span).rev().max_by_key(|pixel| pixel.weight).copied();
                }
                (x, y) = if x + length == columns { (0, y + 1) } else { (x + length, y) };
                pixels = rest;
            }
            Ok(())
        })?;
        Ok(Thumbnail { width, height, pixels: cells.iter().map(|cell| cell.map_or([0; 3], |p| p.color)).collect() })
    }

    /// One pixel for each element.
    pub fn write_png(&self, out: impl Write) -> Result<()> {
        let Shape { width, height, .. } = self.dump.shape;
        let fits = [width, height].iter().all(|side| (1..=LONGEST_PNG_SIDE).contains(side));
        ensure!(fits, "a picture's sides take 1 to {LONGEST_PNG_SIDE} pixels, not {width} x {height}; see --shape");
        let mut encoder = png::Encoder::new(out, width as u32, height as u32);
        encoder.set_color(png::ColorType::Rgb);
        let mut writer = encoder.write_header()?;
        let mut stream = writer.stream_writer()?;
        self.paint(|pixels| Ok(stream.write_all(&pixels.iter().flat_map(|pixel| pixel.color).collect::<Vec<_>>())?))?;
        stream.finish()?;
        Ok(writer.finish()?)
    }
}

/// The lanes that hold red, green and blue.
pub fn color_lanes(dump: &Dump) -> [usize; 3] {
    let image = dump.image.as_ref().filter(|_| dump.element.used_lanes() == 4);
    match image.and_then(|image| gputap_specs::constant_name("cl_channel_order", image.channel_order.into())) {
        Some("CL_BGRA" | "CL_sBGRA") => [2, 1, 0],
        Some("CL_ARGB") => [1, 2, 3],
        Some("CL_ABGR") => [3, 2, 1],
        _ => [0, 1, 2],
    }
}
