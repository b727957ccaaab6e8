//! Runs our own kernel, `kernels/probe.cu`, over a launch's buffers. Only its counts cross to the host.

use super::driver::{self, OwnCalls, ask, checked, cuDeviceGetAttribute, cuMemHostAlloc, cuModuleGetFunction};
use super::marker::Marker;
use super::marks::{self, Marks};
use super::reserve::Reserve;
use super::streams::Stream;
use crate::gaps;
use crate::observe::reserve::{self, Piece, Taken, Triggers};
use crate::observe::waits::Patience;
use crate::observe::worker::{self, Fence, Progress};
use crate::session::settings;
use crate::system::Lock;
use gputap_format::element::{ElementType, Lanes, Number};
use gputap_format::hash::{BLOCK, Hash, Sum};
use gputap_format::index::Concern;
use gputap_ledger::{Sight, Tally};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

const PTX: &str = concat!(include_str!("../../kernels/probe.ptx"), "\0");
const THREADS: u32 = 256;
const RECORDS: usize = 8192;
const SAMPLES: usize = 16;
const PIECE: u64 = 1 << 30;
/// The kernels, and the spans that each has room for.
const KERNELS: [(&std::ffi::CStr, usize); 2] = [(c"gputap_probe_few", 8), (c"gputap_probe_many", 124)];
/// What a group of threads takes at a time. Marks are kept for whole tiles.
const TILE: u64 = THREADS as u64 * 4 * BLOCK as u64;
/// A smaller share is not worth a group's report.
const LEAST_SHARE: u64 = 4 * TILE;
const GROUPS_PER_PROCESSOR: u64 = 8;

#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Span {
    address: u64,
    marks: u64,
    bytes: u32,
    end_group: u32,
    record: u16,
    piece: u16,
    format: u16,
    kept_units: u16,
}

#[repr(C)]
struct Table {
    reports: u64,
    reserve: u64,
    is_before: u32,
    count: u32,
    scanned_count: u32,
    limits: [u64; FLOATS.len() + 1],
    spans: [Span; KERNELS[1].1],
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Report {
    hash: [u32; 4],
    changed_blocks: u32,
    cured_blocks: u32,
    /// By view, NaN or infinity, old or fresh.
    tallies: [[[u32; 2]; 2]; 3],
    /// Old, then fresh.
    made_blocks: [u32; 2],
    changed_end: u32,
    firsts: [[u32; 2]; 3],
    sample_ranks: [u32; SAMPLES],
    samples: [[u8; BLOCK]; SAMPLES],
    kept_from: u32,
    heads: [u32; 2],
}

/// Their formats count from 2.
const FLOATS: [Number; 6] = [Number::F8E4M3, Number::F8E5M2, Number::F16, Number::Bf16, Number::F32, Number::F64];
/// The flags of a format.
const PADDED: u16 = 16;
const RANGE: u16 = 32;
const SIGNED: u16 = 64;
const HASHED: u16 = 128;
const KEEP_FOR_NANS: u16 = 256;
const KEEP_FOR_OTHERS: u16 = 512;
/// These are only the host's.
const OUTPUT: u16 = 1 << 13;
const COMPARED: u16 = 1 << 14;
const UNSEEN: u16 = 1 << 15;
const PREFERRED: u32 = 1 << 31;

/// The kernel as loaded into one context.
pub struct Prober {
    functions: [u64; 2],
    /// Pinned memory for `RECORDS` reports.
    reports: u64,
    free_records: Lock<Vec<u16>>,
    pool: Option<Arc<marks::Pool>>,
    most_groups: u64,
    reserve: OnceLock<Option<Reserve>>,
}

impl Prober {
    pub fn load(device: i32) -> Result<Self, String> {
        const PROCESSORS: u32 = 16;
        const MAPPED: u32 = 2;
        let (mut module, mut functions, mut reports) = (0, [0; 2], 0);
        // SAFETY: the texts end in NULs, and the other pointers are values or places of the right types.
        unsafe {
            checked(driver::cuModuleLoadData(&mut module, PTX.as_ptr().cast()), "loading it")?;
            for (function, (name, _)) in functions.iter_mut().zip(KERNELS) {
                checked(cuModuleGetFunction(function, module, name.as_ptr()), "finding it")?;
            }
            checked(cuMemHostAlloc(&mut reports, RECORDS * size_of::<Report>(), MAPPED), "getting pinned memory")?;
            let pool = marks::Pool::new(device);
            let processors = ask(|count| cuDeviceGetAttribute(count, PROCESSORS, device)).unwrap_or(1);
            let most_groups = processors.max(1) as u64 * GROUPS_PER_PROCESSOR;
            Ok(Self {
                functions,
                reports,
                free_records: Lock::new((0..RECORDS as u16).rev().collect()),
                pool,
                most_groups,
                reserve: OnceLock::new(),
            })
        }
    }

    /// It may wait for the device.
    pub fn prepare_reserve(&self) {
        self.reserve.get_or_init(Reserve::new);
    }

    fn reserve(&self) -> Option<&Reserve> {
        self.reserve.get()?.as_ref()
    }

    /// Holds the caller back while too many reports are outstanding.
    fn take_records(&self, count: usize) -> Option<Vec<u16>> {
        let mut records = None;
        worker::wait_until(|| {
            let mut free = self.free_records.lock();
            records = free.len().checked_sub(count).map(|keep| free.split_off(keep));
            records.is_some()
        });
        records
    }

    fn launch(&self, stream: &Stream, spans: &[Span], is_before: bool, reserve: u64) -> Result<(), String> {
        let mut limits = [0; _];
        if let Some(limit) = settings().max_abs {
            limits = std::array::from_fn(|at| {
                at.checked_sub(1).map_or(Number::U64, |at| FLOATS[at]).magnitude_within(limit)
            });
        }
        for spans in spans.chunks(KERNELS[1].1) {
            let mut table = Table {
                reports: self.reports,
                reserve,
                is_before: is_before.into(),
                count: spans.len() as u32,
                scanned_count: spans.iter().filter(|span| span.is_scanned()).count() as u32,
                limits,
                spans: [Span::default(); _],
            };
            let scanned_bytes: u64 =
                spans.iter().filter(|span| span.is_scanned()).map(|span| u64::from(span.bytes)).sum();
            let share = (scanned_bytes / self.most_groups).max(LEAST_SHARE);
            let mut groups = 0;
            for (entry, span) in table.spans.iter_mut().zip(spans) {
                groups += if span.is_scanned() { (u64::from(span.bytes) / share).max(1) as u32 } else { 0 };
                *entry = Span { end_group: groups, ..*span };
            }
            let (function, params) =
                (self.functions[usize::from(spans.len() > KERNELS[0].1)], [(&raw const table).cast()]);
            // SAFETY: the table is at least as long as either kernel's, and its spans are live memory within reach.
            let code = unsafe {
                driver::cuLaunchKernel(
                    function,
                    groups,
                    1,
                    1,
                    THREADS,
                    1,
                    1,
                    0,
                    stream.handle,
                    params.as_ptr(),
                    std::ptr::null(),
                )
            };
            checked(code, "launching gputap's kernel")?;
        }
        Ok(())
    }
}

/// Memory to look at.
#[derive(Clone, Copy, PartialEq)]
pub struct Region {
    pub address: u64,
    pub bytes: u64,
    pub element: Option<ElementType>,
    /// One that is unseen is only there to be kept.
    pub sight: Sight,
    pub is_hashed: bool,
    /// Its fresh values can have the launch's buffers kept.
    pub is_output: bool,
    /// It is searched for values beyond `GPUTAP_MAX_ABS`, which are tallied as NaNs.
    pub is_range: bool,
}

impl Span {
    fn is_scanned(&self) -> bool {
        self.format & UNSEEN == 0
    }
}

impl Region {
    /// To be hashed and searched, with a look before the launch if there is one.
    pub fn new(address: u64, bytes: u64, element: Option<ElementType>) -> Self {
        Self { address, bytes, element, sight: Sight::Compared, is_hashed: true, is_output: false, is_range: false }
    }

    fn spans(self) -> impl Iterator<Item = Span> {
        let number = self.element.map(|element| element.number);
        let format = number.map_or(1, |number| match FLOATS.iter().position(|&float| float == number) {
            Some(at) => 2 + at as u16,
            None if self.is_range => 8 + number.size().ilog2() as u16,
            None => 0,
        });
        let flags = [
            (PADDED, self.element.is_some_and(|element| element.lanes == Lanes::PaddedThree)),
            (RANGE, self.is_range),
            (SIGNED, number.is_some_and(Number::is_signed)),
            (HASHED, self.is_hashed),
            (OUTPUT, self.is_output),
            (COMPARED, self.sight == Sight::Compared),
            (UNSEEN, self.sight == Sight::Unseen),
        ];
        let format = flags.into_iter().filter(|flag| flag.1).fold(format, |format, flag| format | flag.0);
        (0..self.bytes.div_ceil(PIECE)).map(move |piece| {
            let (address, bytes) = (self.address + piece * PIECE, PIECE.min(self.bytes - piece * PIECE) as u32);
            Span { address, bytes, piece: piece as u16, format, ..Span::default() }
        })
    }
}

/// One look at some regions, or two that are compared. It runs inside `OwnCalls`.
pub struct Probe {
    stream: Arc<Stream>,
    spans: Vec<Span>,
    /// Each region's spans. Equal regions share theirs.
    regions: Vec<Range<usize>>,
    /// One for each span, then one for each of `counted`.
    records: Vec<u16>,
    /// The spans that were looked at before the launch with no room for marks.
    counted: Vec<usize>,
    may_keep: bool,
    marks: Option<Marks>,
    has_looked_before: bool,
    /// Behind the look that reports.
    marker: Option<Arc<Marker>>,
}

impl Probe {
    /// `None` stands for a region that is left out.
    pub fn new(stream: &Arc<Stream>, wanted: &[Option<Region>]) -> Option<Self> {
        stream.context.prober()?;
        let (mut spans, mut regions) = (Vec::new(), Vec::<Range<usize>>::with_capacity(wanted.len()));
        for (at, region) in wanted.iter().enumerate() {
            let start = spans.len();
            regions.push(wanted[..at].iter().position(|other| other == region).map_or_else(
                || {
                    spans.extend(region.iter().flat_map(|region| region.spans()));
                    start..spans.len()
                },
                |twin| regions[twin].clone(),
            ));
        }
        spans.iter().any(Span::is_scanned).then_some(())?;
        let mut probe = Self {
            stream: stream.clone(),
            spans,
            regions,
            records: Vec::new(),
            counted: Vec::new(),
            may_keep: false,
            marks: None,
            has_looked_before: false,
            marker: None,
        };
        probe.records = probe.prober().take_records(probe.spans.len())?;
        probe.spans.iter_mut().zip(&probe.records).for_each(|(span, &record)| span.record = record);
        Some(probe)
    }

    fn prober(&self) -> &Prober {
        self.stream.context.prober().expect("`new` has seen it")
    }

    /// Enqueues the look before the launch. Marks take a sixteenth of their spans; spans that get none are counted instead.
    pub fn look_before(mut self) -> Option<Self> {
        let compared: Vec<_> = (0..self.spans.len()).filter(|&at| self.spans[at].format & COMPARED != 0).collect();
        if compared.is_empty() {
            return Some(self);
        }
        let room = |at: usize| u64::from(self.spans[at].bytes).next_multiple_of(TILE) / BLOCK as u64;
        let mut total = 0;
        let fits =
            |&at| Some(total).filter(|total| total + room(at) <= marks::MOST_BYTES).inspect(|_| total += room(at));
        let offsets: Vec<_> = compared.iter().map(fits).collect();
        self.marks = self.prober().pool.as_ref().and_then(|pool| pool.take(&self.stream, total));
        for (&at, offset) in compared.iter().zip(offsets) {
            self.spans[at].marks = self.marks.as_ref().zip(offset).map_or(0, |(marks, offset)| marks.address + offset);
        }
        self.counted = compared.iter().copied().filter(|&at| self.spans[at].marks == 0).collect();
        let extra = self.prober().take_records(self.counted.len())?;
        let mut earlier: Vec<_> = compared.iter().map(|&at| self.spans[at]).collect();
        earlier.iter_mut().filter(|span| span.marks == 0).zip(&extra).for_each(|(span, &record)| span.record = record);
        self.records.extend(&extra);
        self.has_looked_before = true;
        self.prober().launch(&self.stream, &earlier, true, 0).ok().map(|()| self)
    }

    /// Has the look that reports keep the regions if it finds such values.
    pub fn keeping(mut self, triggers: Triggers) -> Self {
        self.may_keep = triggers.any() && self.spans.len() <= KERNELS[1].1 && self.prober().reserve().is_some();
        if self.may_keep {
            let size = |span: &Span| if span.format & RANGE == 0 { span.bytes.into() } else { 0 };
            let mut shares: Vec<_> = self.spans.iter().map(size).collect();
            reserve::share_out(&mut shares);
            let flags =
                if triggers.nans { KEEP_FOR_NANS } else { 0 } | if triggers.others { KEEP_FOR_OTHERS } else { 0 };
            for (span, share) in self.spans.iter_mut().zip(shares) {
                span.kept_units = share as u16;
                span.format |= if span.format & OUTPUT == 0 { 0 } else { flags };
            }
        }
        self
    }

    /// Once the look that reports has arrived.
    fn taken(&self) -> Option<(&Reserve, Taken)> {
        let has_arrived = self.may_keep && self.marker.as_ref()?.is_passed() && !self.stream.context.is_destroyed();
        let reserve = self.prober().reserve().filter(|_| has_arrived)?;
        Some((reserve, Taken::new(self.report(self.spans[0].record).heads)?))
    }

    /// Enqueues the look that reports.
    pub fn look(mut self) -> Option<Seen> {
        let reserve = self.prober().reserve().filter(|_| self.may_keep).map_or(0, |reserve| reserve.address);
        let scanned: Vec<_>;
        let spans = if self.may_keep {
            &self.spans
        } else {
            scanned = self.spans.iter().copied().filter(Span::is_scanned).collect();
            &scanned
        };
        let launched = self.prober().launch(&self.stream, spans, false, reserve);
        self.may_keep &= launched.is_ok();
        self.marks = None;
        let marker = Marker::record(&self.stream).map(Arc::new);
        self.marker = marker.clone().ok();
        let complain = |reason| {
            gaps::report(&[Concern::Values], gaps::NO_REMEDY, || {
                format!("a launch's buffers were not looked at: {reason}")
            })
        };
        launched.and(marker).map(|marker| Seen { probe: self, marker }).map_err(complain).ok()
    }

    fn report(&self, record: u16) -> Report {
        // SAFETY: the record is within the pinned memory, which lives as long as the context whose marker has been passed.
        unsafe { (self.prober().reports as *const Report).add(record.into()).read() }
    }

    fn view(&self, region: usize) -> Option<View> {
        let mut view = View::default();
        let mut best_rank = 0;
        for at in self.regions.get(region)?.clone().filter(|&at| self.spans[at].is_scanned()) {
            let (span, report) = (self.spans[at], self.report(self.spans[at].record));
            let earlier =
                self.counted.binary_search(&at).ok().map(|nth| self.report(self.records[self.spans.len() + nth]));
            view.add(&span, &report, earlier.as_ref());
            let rank = report.sample_ranks.into_iter().max().unwrap_or(0);
            if rank != 0 && (best_rank == 0 || (rank & PREFERRED) > (best_rank & PREFERRED)) {
                // Changed blocks tell what the launch wrote; the others may be left over from another tensor.
                let is_alike = |other: u32| other != 0 && other & PREFERRED == rank & PREFERRED;
                let taken = report.samples.iter().zip(report.sample_ranks).filter(|sample| is_alike(sample.1));
                (view.sample, best_rank) = (taken.flat_map(|sample| *sample.0).collect(), rank);
            }
        }
        Some(view).filter(|view| view.bytes > 0)
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        // The driver has refused the launch, and the look before it is still on its way.
        if self.has_looked_before && self.marker.is_none() {
            let _own = OwnCalls::enter(self.stream.context.handle);
            self.marker = Marker::record(&self.stream).ok().map(Arc::new);
        }
        if let Some((reserve, taken)) = self.taken() {
            reserve.give_back(taken);
        }
        let (context, records) = (self.stream.context.clone(), std::mem::take(&mut self.records));
        let free = move |_| _ = context.prober().inspect(|prober| prober.free_records.lock().extend(records));
        // Records must not be reused while the device may still write them.
        match self.marker.take().filter(|marker| !marker.is_passed()) {
            Some(marker) => worker::after(self.stream.lane(), Some(marker.fence()), free),
            None => free(Ok(())),
        }
    }
}

/// A probe that has been enqueued to report.
pub struct Seen {
    probe: Probe,
    marker: Arc<Marker>,
}

impl Seen {
    pub fn arrives(&self, patience: Patience) -> bool {
        self.marker.wait(patience) == Progress::Done
    }

    pub fn fence(&self) -> Fence {
        self.marker.clone().fence()
    }

    /// What was seen of a region, once this or a later look has arrived. `None` for one that was left out.
    pub fn view(&self, region: usize) -> Option<View> {
        self.probe.view(region)
    }

    pub fn has_kept(&self) -> bool {
        self.probe.taken().is_some()
    }

    /// What the device has put in the reserve of the first `count` regions.
    pub fn kept(&self, count: usize) -> Vec<Piece> {
        let probe = &self.probe;
        let Some((reserve, taken)) = probe.taken() else { return Vec::new() };
        let units = |spans: &[Span]| spans.iter().map(|span| u64::from(span.kept_units)).sum::<u64>();
        let piece = |operand: usize| {
            let reports = probe.regions[operand].clone().map(|at| (at, probe.report(probe.spans[at].record)));
            let has_fresh = |at: usize, report: &Report| {
                probe.spans[at].is_scanned() && report.tallies[0].iter().any(|it| it[1] > 0)
            };
            let (at, report) = reports.min_by_key(|(at, report)| !has_fresh(*at, report))?;
            let (span, start) = (probe.spans[at], u64::from(report.kept_from));
            let offset = taken.offset(units(&probe.spans)) + units(&probe.spans[..at]) * reserve::UNIT;
            let length = (units(&[span]) * reserve::UNIT).min(u64::from(span.bytes) - start);
            Some(Piece { operand, start: u64::from(span.piece) * PIECE + start, bytes: reserve.read(offset, length) })
        };
        (0..count).filter_map(piece).collect()
    }
}

#[derive(Default)]
pub struct View {
    bytes: u64,
    sum: Sum,
    /// About how many bytes the launch changed, and where the last of them ends.
    pub changed_bytes: u64,
    pub changed_end: u64,
    pub has_lost_nans: bool,
    /// How many blocks hold a NaN with the very bits that the device makes, and did or did not before.
    pub old_made_blocks: u64,
    pub fresh_made_blocks: u64,
    /// Whole blocks that are not all zeros, from a region of unknown type.
    pub sample: Vec<u8>,
    /// By view, then NaN or infinity.
    tallies: [[Tally; 2]; 3],
}

impl View {
    fn add(&mut self, span: &Span, report: &Report, earlier: Option<&Report>) {
        let start = u64::from(span.piece) * PIECE;
        self.bytes += u64::from(span.bytes);
        self.sum.merge(report.hash);
        let (changed_bytes, changed_end) = match earlier {
            Some(earlier) if earlier.hash != report.hash => (span.bytes, span.bytes),
            _ => (report.changed_blocks * BLOCK as u32, report.changed_end),
        };
        self.changed_bytes += u64::from(changed_bytes.min(span.bytes));
        if changed_end > 0 {
            self.changed_end = start + u64::from(changed_end.min(span.bytes));
        }
        self.has_lost_nans |= report.cured_blocks > 0;
        let [mut old, mut fresh] = report.made_blocks;
        if let Some(earlier) = earlier {
            old = fresh.min(earlier.made_blocks[1]);
            fresh -= old;
        }
        self.old_made_blocks += u64::from(old);
        self.fresh_made_blocks += u64::from(fresh);
        for (view, kind) in (0..3).flat_map(|view| [(view, 0), (view, 1)]) {
            let [mut before, mut fresh] = report.tallies[view][kind].map(u64::from);
            let after = before + fresh;
            if let Some(earlier) = earlier {
                before = earlier.tallies[view][kind][1].into();
                fresh = fresh.saturating_sub(before);
            }
            let tally = &mut self.tallies[view][kind];
            if tally.fresh == 0 && (fresh > 0 || tally.before == 0) {
                tally.first = start + PIECE - u64::from(report.firsts[view][kind] & !PREFERRED);
            }
            (tally.before, tally.after, tally.fresh) =
                (tally.before + before, tally.after + after, tally.fresh + fresh);
            self.has_lost_nans |= kind == 0 && after < before;
        }
    }

    pub fn hash(&self) -> Hash {
        self.sum.finish(self.bytes)
    }

    /// Whether any reading of the bytes finds a NaN or an infinity.
    pub fn has_any(&self) -> bool {
        self.tallies.as_flattened().iter().any(|tally| tally.before + tally.fresh > 0)
    }

    /// The NaNs and the infinities. `guessed` is the type of a region that was looked at without one.
    pub fn tallies(&self, guessed: Option<Number>) -> [Tally; 2] {
        match guessed {
            None | Some(Number::Bf16) => self.tallies[0],
            Some(Number::F16) => [self.tallies[0][0], Tally::default()],
            Some(Number::F32) => self.tallies[1],
            Some(Number::F64) => self.tallies[2],
            Some(_) => Default::default(),
        }
    }
}
