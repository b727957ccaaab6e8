//! What the page knows of each launch, in sheets that it unpacks one by one. `sheets.js` reads them.

use super::blobs::{Blob, Blobs};
use super::events::MOST_COMPRESSION;
use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};
use std::collections::HashSet;

#[derive(Serialize)]
struct Sheet {
    process: u32,
    first: u64,
    last: u64,
    #[serde(skip)]
    count: usize,
    #[serde(skip)]
    blob: Blob,
    #[serde(skip)]
    cost: u64,
}

#[derive(Default)]
pub struct Sheets(Vec<Sheet>);

impl Sheets {
    /// `launches` has the launch of each row, in rising order.
    pub fn add(&mut self, process: u32, launches: &[u64], columns: impl Serialize) -> Result<()> {
        let (Some(&first), Some(&last)) = (launches.first(), launches.last()) else { return Ok(()) };
        let gaps: Vec<_> = launches.iter().scan(0, |before, &it| Some(it - std::mem::replace(before, it))).collect();
        let json = serde_json::to_vec(&(gaps, columns))?;
        let blob = Blob::of_bytes(&json)?;
        let cost = blob.bytes().max(json.len() as u64 / MOST_COMPRESSION);
        self.0.push(Sheet { process, first, last, count: launches.chunk_by(u64::eq).count(), blob, cost });
        Ok(())
    }

    /// Keeps the sheets with a launch in `focus`, then those nearest to the run's ends, as blobs whose names start with
    /// `name`. Returns what each one covers, and how many launches did not fit.
    pub fn finish(self, name: &str, focus: &HashSet<(u32, u64)>, room: u64, blobs: &mut Blobs) -> (Value, usize) {
        let count = self.0.len();
        let mut sheets: Vec<_> = self.0.into_iter().enumerate().collect();
        sheets.sort_by_cached_key(|(at, sheet)| {
            let holds =
                |&(process, launch): &_| sheet.process == process && (sheet.first..=sheet.last).contains(&launch);
            (!focus.iter().any(holds), (count - 1 - at).min(*at))
        });
        let (mut kept, mut cost, mut lost) = (Vec::new(), 0, 0);
        for (_, sheet) in sheets {
            if cost + sheet.cost > room {
                lost += sheet.count;
                continue;
            }
            cost += sheet.cost;
            kept.push(json!(sheet));
            blobs.add(format!("{name}{}", kept.len() - 1), sheet.blob);
        }
        (kept.into(), lost)
    }
}
