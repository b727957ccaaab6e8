//! The places of a dump's extremes, and a list of its NaNs and infinities.

use crate::data::{Dump, Element, Places, Statistics};
use crate::document::Document;
use anyhow::Result;
use gputap_format::index::Layout;
use serde::Serialize;

#[derive(Serialize)]
pub struct Spots {
    pub min_at: Option<Spot>,
    pub max_at: Option<Spot>,
    /// How many elements have a NaN or an infinity, and the first of them.
    bad_count: u64,
    bad: Vec<Spot>,
}

#[derive(Serialize)]
pub struct Spot {
    /// Its number in the buffer.
    element: u64,
    /// In a tensor.
    index: Option<Vec<u64>>,
    /// In other data that has rows.
    x: Option<u64>,
    y: Option<u64>,
    value: Element,
    #[serde(skip)]
    pub text: String,
}

impl Spots {
    /// `counted` is what the `statistics` are of: the dump, or its tensor's elements in the order of their indexes.
    pub fn of(dump: &Dump, counted: &Dump, statistics: &Statistics, most_bad: usize) -> Result<Self> {
        let Places { min, max, bad, bad_count } = Places::of(counted, statistics, most_bad)?;
        let spot = |number| Spot::of(dump, counted, number);
        let bad = bad.into_iter().map(spot).collect::<Result<_>>()?;
        Ok(Self { min_at: min.map(spot).transpose()?, max_at: max.map(spot).transpose()?, bad_count, bad })
    }

    pub fn tell_bad(&self, document: &mut Document) {
        let (all, listed) = (self.bad_count, self.bad.len() as u64);
        let Some(width) = self.bad.iter().map(|spot| spot.text.len()).max() else { return };
        let part = if listed < all { format!("; the first {listed}, and --bad N lists more") } else { String::new() };
        let body = document.section(format!("bad elements: {all}{part}"));
        body.lines(self.bad.iter().map(|Spot { text, value, .. }| format!("{text:width$}  {value}")));
    }
}

impl Spot {
    fn of(dump: &Dump, counted: &Dump, number: u64) -> Result<Self> {
        let mut bytes = vec![0; counted.element.size()];
        counted.read_at(number * bytes.len() as u64, &mut bytes)?;
        let index = counted.index_of(number);
        let element = match index.as_ref().zip(dump.layout().map(Layout::all_strides)) {
            Some((index, strides)) => index.iter().zip(strides).map(|(at, stride)| at * stride).sum(),
            None => number,
        };
        let (x, y) = dump.shape.position(number).filter(|_| index.is_none()).unzip();
        Ok(Self { element, index, x, y, value: Element::read(counted.element, &bytes), text: counted.place(number) })
    }
}
