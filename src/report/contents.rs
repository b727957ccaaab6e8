//! What the page shows of a dump's bytes: statistics, a histogram, and a picture as fine as its share of the room.

use super::blobs::{Blob, FRAME_BYTES};
use super::sample::{Grid, sample};
use crate::analysis::Typing;
use crate::data::{Dump, Histogram, Shape, Statistics, picture};
use crate::run::Process;
use anyhow::Result;
use gputap_format::element::{ElementType, Lanes};
use gputap_format::index::{Buffer, Layout};
use serde::Serialize;

const BINS: u8 = 40;
/// A picture of 1920 x 1080 stays whole, and is painted in an instant.
const MOST_CELLS: u64 = 1 << 21;
/// Fewer show nothing.
const FEWEST_CELLS: u64 = 16;
/// A picture's frame, its line in the catalog, and what deflate adds to data that does not compress.
const PICTURE_OVERHEAD: u64 = FRAME_BYTES + 32;
/// A dump that a verdict is about gets this many shares of the room.
const FOCUS_SHARES: u64 = 512;

/// A dump and, where it differs, its counterpart in the other run. Files are only open while they are read.
pub struct Source<'a> {
    pub sides: Vec<(&'a Process, &'a Buffer)>,
    pub typing: &'a Typing,
    pub in_focus: bool,
}

impl Source<'_> {
    /// Both sides have the first one's type, and the length of the shorter.
    fn open(&self) -> Result<Vec<Dump>> {
        let first = self.typing.open(self.sides[0].0, self.sides[0].1)?.or_guessed()?;
        let Some(&(process, buffer)) = self.sides.get(1) else { return Ok(vec![first]) };
        let first = first.truncated(buffer.bytes);
        let other = Dump::of_buffer(process, buffer)?.flattened().truncated(first.bytes()).with_type(first.element)?;
        Ok(vec![first, other])
    }

    fn allowance(&self, share: u64) -> u64 {
        share.saturating_mul(if self.in_focus { FOCUS_SHARES } else { 1 })
    }
}

#[derive(Serialize)]
struct Side {
    statistics: Statistics,
    histogram: Vec<u64>,
    /// The histogram's outer edges.
    span: Option<[f64; 2]>,
}

#[derive(Serialize)]
struct Picture {
    #[serde(flatten)]
    grid: Grid,
    searched: bool,
}

#[derive(Serialize)]
pub struct Content {
    #[serde(rename = "type")]
    element: ElementType,
    guess: bool,
    lane_type: &'static str,
    lanes: usize,
    used_lanes: usize,
    complex: bool,
    color_lanes: Option<[usize; 3]>,
    width: u64,
    height: u64,
    /// A tensor's, with all its strides.
    #[serde(skip_serializing_if = "Option::is_none")]
    layout: Option<Layout>,
    bytes: u64,
    sides: Vec<Side>,
    picture: Option<Picture>,
}

impl Content {
    pub fn measure(source: &Source) -> Result<Self> {
        let side = |dump| {
            let statistics = Statistics::of(dump)?;
            let Histogram { edges, counts } = Histogram::of(dump, &statistics, BINS)?;
            let span = edges.first().zip(edges.last()).map(|(&low, &high)| [low, high]);
            Ok(Side { statistics, histogram: counts, span })
        };
        let dumps = source.open()?;
        let (dump, element) = (&dumps[0], dumps[0].element);
        Ok(Self {
            element,
            guess: dump.is_guess(),
            lane_type: element.number.name(),
            lanes: element.stored_lanes(),
            used_lanes: element.used_lanes(),
            complex: element.lanes == Lanes::Complex,
            color_lanes: matches!(element.used_lanes(), 3 | 4).then(|| picture::color_lanes(dump)),
            width: dump.shape.width,
            height: dump.shape.height,
            layout: dump.layout().map(|layout| Layout { shape: layout.shape.clone(), strides: layout.all_strides() }),
            bytes: dump.bytes(),
            sides: dumps.iter().map(side).collect::<Result<_>>()?,
            picture: None,
        })
    }

    /// Whether shrinking must look for the elements to keep.
    fn needs_search(&self) -> bool {
        self.sides.len() > 1 || self.sides[0].statistics.nan + self.sides[0].statistics.inf > 0
    }

    fn cell_bytes(&self) -> u64 {
        (self.element.size() * self.sides.len()) as u64 + if self.needs_search() { 4 } else { 0 }
    }

    /// The finest grid within `bytes`, before compression.
    fn grid(&self, bytes: u64) -> Option<Grid> {
        let shape = Shape { width: self.width, height: self.height, elemsize: self.element.size() as u32 };
        let cells = (bytes / self.cell_bytes()).min(MOST_CELLS);
        (self.bytes > 0 && cells >= FEWEST_CELLS).then(|| Grid::fitting(shape, cells))
    }

    /// `share` comes from [`share_of`].
    pub fn paint(&mut self, source: &Source, share: u64) -> Result<Option<Blob>> {
        let Some(grid) = self.grid(source.allowance(share)) else { return Ok(None) };
        let searched = grid.factor > 1 && self.needs_search();
        let blob = Blob::of_bytes(&sample(&source.open()?, grid, searched)?)?;
        self.picture = Some(Picture { grid, searched });
        Ok(Some(blob))
    }

    pub fn is_shrunk(&self) -> bool {
        self.picture.as_ref().is_some_and(|picture| picture.grid.factor > 1)
    }

    pub fn lacks_picture(&self) -> bool {
        self.picture.is_none() && self.bytes > 0
    }
}

/// The most bytes that each picture may take so that all fit in `room`. What small ones do not need goes to the rest.
pub fn share_of(room: u64, pictures: &[(&Source, &Content)]) -> u64 {
    let cost = |share, &(source, content): &(&Source, &Content)| {
        let bytes = content.grid(source.allowance(share)).map(|grid| grid.cells() * content.cell_bytes());
        // Base64 makes four bytes of three.
        bytes.map_or(0, |bytes| (bytes + bytes / 1000) * 4 / 3 + PICTURE_OVERHEAD)
    };
    let fits = |share| pictures.iter().map(|picture| cost(share, picture)).sum::<u64>() <= room;
    (0..32).rev().fold(0, |share, bit| if fits(share | 1 << bit) { share | 1 << bit } else { share })
}
