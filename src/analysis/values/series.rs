//! Follows each output of each place in the program over time, to point out those that leave their type's range.

use super::{Figures, Row};
use crate::data::smallest_normal;
use gputap_format::element::Number;
use gputap_format::index::Labels;
use std::collections::HashMap;

/// A trend needs this many points, and a change by this factor.
const LEAST_POINTS: usize = 4;
const LEAST_FACTOR: f64 = 16.0;
/// Its rate comes from this many of the latest points.
const RECENT: usize = 16;
/// It is pointed out if it reaches the limit within this many times as long as it has been watched.
const HORIZON: f64 = 4.0;

/// One output of one place.
pub struct Series {
    pub process: u32,
    pub title: String,
    pub number: Number,
    /// Each point is a step, or else a launch.
    pub has_steps: bool,
    pub points: Vec<Point>,
}

#[derive(Clone, Copy)]
pub struct Point {
    /// The step or the launch.
    pub time: u64,
    pub figures: Figures,
}

/// `left` is how many more steps or launches of the run it takes at the latest rate, and 0 where it has happened.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trend {
    Grows { from: f64, to: f64, limit: f64, left: u64 },
    Vanishes { from: f64, to: f64, limit: f64, left: u64 },
}

#[derive(Default)]
pub struct Watch {
    /// In the order of their first rows.
    pub series: Vec<Series>,
    positions: HashMap<(u32, Number, String, Option<String>), usize>,
}

impl Watch {
    /// Only floats of a known type and extent: in others, a trend would prove nothing.
    pub fn add(&mut self, row: &Row) {
        let (number, place) = (row.element.number, row.labels.place());
        if !number.is_float() || row.guessed || !row.exact {
            return;
        }
        let terms = Labels { step: None, place: place.clone() }.to_string();
        let name = row.place.tensor.as_ref().or(row.place.arg_name.as_ref());
        let output = name.cloned().unwrap_or_else(|| format!("argument {}", row.place.arg_text()));
        let title = format!("{}: {output}", if terms.is_empty() { row.kernel } else { &terms });
        let key = (row.process, number, title.clone(), place.source.clone());
        let at = *self.positions.entry(key).or_insert(self.series.len());
        if at == self.series.len() {
            let has_steps = row.labels.step.is_some();
            self.series.push(Series { process: row.process, title, number, has_steps, points: Vec::new() });
        }
        let (points, time) = (&mut self.series[at].points, row.labels.step.unwrap_or(row.launch));
        match points.last_mut().filter(|last| last.time == time) {
            Some(last) => last.figures = last.figures.merge(row.figures),
            None => points.push(Point { time, figures: row.figures }),
        }
    }
}

impl Series {
    /// The largest magnitude at each point. It is infinite where any value is no finite number.
    pub fn peaks(&self) -> impl Iterator<Item = f64> {
        self.points.iter().map(|Point { figures, .. }| match figures.nan + figures.inf {
            0 => figures.peak().unwrap_or(0.0),
            _ => f64::INFINITY,
        })
    }

    pub fn trend(&self) -> Option<Trend> {
        // From its first value to where it has overflowed, or has become all zeros for good.
        let all = self.points.iter().map(|point| point.time as f64).zip(self.peaks());
        let course: Vec<_> = all.skip_while(|point| point.1 == 0.0).collect();
        let overflow = course.iter().position(|point| point.1.is_infinite());
        let end = overflow.unwrap_or(course.iter().rposition(|point| point.1 > 0.0)? + 1);
        let (has_ended, course) = (end < course.len(), &course[..end]);
        (course.len() >= LEAST_POINTS).then_some(())?;

        let recent = &course[course.len().saturating_sub(RECENT)..];
        let ((began, from), (now, to), (then, earlier)) = (course[0], course[end - 1], recent[0]);
        let grows = to > from;
        let steady =
            recent.windows(2).filter(|pair| pair[0].1 != pair[1].1 && (pair[1].1 > pair[0].1) == grows).count();
        let is_trend = (to / from).max(from / to) >= LEAST_FACTOR && 4 * steady >= 3 * (recent.len() - 1);
        let limit = if grows { self.number.largest() } else { smallest_normal(self.number) };
        let rate = (to.ln() - earlier.ln()) / (now - then);
        let left = (limit.ln() - to.ln()) / rate;
        let is_near = (rate > 0.0) == grows && rate.is_finite() && left <= HORIZON * (now - began);
        let left = if has_ended && overflow.is_some() == grows { 0 } else { left.ceil() as u64 };
        let trend =
            if grows { Trend::Grows { from, to, limit, left } } else { Trend::Vanishes { from, to, limit, left } };
        (is_trend && is_near).then_some(trend)
    }
}
