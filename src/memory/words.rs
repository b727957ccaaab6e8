//! Says who held a device's memory.

use super::view::{At, Held, View};
use crate::document::{Align, Document, Table};
use crate::run::{Process, Run};
use gputap_format::memory::{Device, Failure, Growth, Holder, Kind, Moment, Site};
use gputap_format::text::{counted, printable, size};

/// For each owner.
const MOST_LINES: usize = 8;
/// All ranks of a job may run out at once.
const MOST_CLOSING_LINES: usize = 3;
/// These allocate for pools of their own, and do not tell what is in use there.
const CLOSED_POOLS: [&str; 3] = ["JAX", "TensorFlow", "CuPy"];
const UNACCOUNTED: &str =
    "no allocation of this run: contexts, kernels' code, the driver's own, and any other programs";

pub fn tell(run: &Run, process: &Process, held: &Held, at: Option<At>) -> Document {
    let (mut document, title) = (Document::default(), process.title());
    match held {
        Held::Nothing => document.line(format!("{title} has no allocation of device memory on record.")),
        Held::Peak(bytes) => {
            let body = document.section(format!("{title} held {} at its peak, on all devices together:", size(*bytes)));
            body.line("it has no record of who held that");
            body.line("an older gputap has recorded it, or its memory.json is lost or could not be written");
            body.line("record it again with `gputap run -- PROGRAM`");
        }
        Held::Accounts(accounts) => {
            for account in accounts {
                match View::of(process, account, at) {
                    Some(view) => tell_view(run, &view, document.section(headline(&view))),
                    None => document.line(format!("{title} did not run out on {}.", device_title(&account.device))),
                }
            }
        }
    }
    document
}

fn device_title(Device { api, index, name, .. }: &Device) -> String {
    match index {
        Some(index) => format!("{} device {index} ({name})", api.name()),
        None => format!("the devices of its {} contexts", api.name()),
    }
}

fn headline(view: &View) -> String {
    let (title, device) = (view.process.title(), device_title(&view.account.device));
    let (held, when) = (with_share(view, view.snapshot.bytes()), when(view.process, view.snapshot.moment));
    match view.at {
        At::Failure => format!("{title} ran out of memory on {device}, {when}:"),
        At::Peak => format!("{title} held {held} on {device} at its peak, {when}:"),
        At::End if view.process.exited => format!("{title} still held {held} on {device} at its exit:"),
        At::End => format!("{title} held {held} on {device} when it last wrote, {when}:"),
    }
}

fn when(process: &Process, moment: Moment) -> String {
    let seconds = moment.time_ns.saturating_sub(process.info.started_ns) as f64 / 1e9;
    let step = moment.step.map(|step| format!("in step {step}, ")).unwrap_or_default();
    format!("{step}after {seconds:.1} s and {}", counted(moment.launches, "launch"))
}

fn share(view: &View, bytes: u64) -> Option<String> {
    view.device_bytes().map(|total| format!("{:.0}%", 100.0 * bytes as f64 / total as f64))
}

fn with_share(view: &View, bytes: u64) -> String {
    match share(view, bytes) {
        Some(share) => format!("{} ({share})", size(bytes)),
        None => size(bytes),
    }
}

fn at_source(site: &Site) -> String {
    site.source.as_ref().map(|source| format!(" at {source}")).unwrap_or_default()
}

/// `PyTorch asked for 8 GiB at train.py:41`.
pub fn request(Failure { site, wanted_bytes, .. }: &Failure) -> String {
    format!("{} asked for {}{}", site.owner, wanted_bytes.map_or("more".into(), size), at_source(site))
}

fn tell_view(run: &Run, view: &View, body: &mut Document) {
    if let Some(failure) = view.failure {
        body.line(request(failure));
        body.line(match (&failure.function, &failure.result) {
            (Some(function), Some(result)) => format!("{function} failed with {result}"),
            _ => "no call of the driver failed: the pool refused by itself, as it does under a memory fraction".into(),
        });
        body.lines(failure.room.map(|room| format!("the device had {} free of {}", size(room.free), size(room.total))));
        body.line(format!("this process held {}", with_share(view, view.snapshot.bytes())));
        body.lines(launches_since(view, failure).map(|count| format!("it went on for {count}")));
    }
    body.table(holders(run, view));
    body.lines(remarks(view));
    let growth = view.account.growth.iter().map(growth_line);
    body.list("the least that these hold has kept rising:", growth);
    if !view.account.is_growth_judged {
        body.line("there are too few launches to tell whether anything grows");
    } else if view.account.growth.is_empty() {
        body.line("nothing grows steadily");
    }
}

fn launches_since(view: &View, failure: &Failure) -> Option<String> {
    let launches = view.account.latest.moment.launches.saturating_sub(failure.held.moment.launches);
    (launches > 0).then(|| counted(launches, "more launch"))
}

fn holders(run: &Run, view: &View) -> Table {
    let mut table = Table::new([("", Align::Right), ("", Align::Right), ("", Align::Left)]);
    for (owner, bytes) in view.snapshot.owners() {
        table.row([size(bytes), share(view, bytes).unwrap_or_default(), owner.into()]);
        let own = view.snapshot.holders.iter().filter(|holder| holder.site.owner == owner);
        let (cached, used): (Vec<_>, Vec<_>) = own.partition(|holder| holder.site.kind == Kind::Cached);
        let (shown, rest) = used.split_at(used.len().min(MOST_LINES));
        let mut part =
            |bytes, text: String| table.row([String::new(), String::new(), format!("  {} {text}", size(bytes))]);
        for Holder { site, bytes, count } in shown {
            part(*bytes, format!("in {}{}", counted(*count, site.kind.noun()), at_source(site)));
        }
        if !rest.is_empty() {
            let bytes = rest.iter().fold(0u64, |sum, holder| sum.saturating_add(holder.bytes));
            part(bytes, format!("at {}; --json lists them all", counted(rest.len() as u64, "more line")));
        }
        cached.iter().for_each(|holder| part(holder.bytes, "cached but free".into()));
    }
    for (bytes, who) in others(Some(run), view) {
        table.row([size(bytes), share(view, bytes).unwrap_or_default(), who]);
    }
    table
}

/// The rest of the device at a failure. With a run, its processes get their titles.
fn others(run: Option<&Run>, view: &View) -> Vec<(u64, String)> {
    let mut others = Vec::new();
    for neighbour in view.failure.iter().flat_map(|failure| &failure.neighbours) {
        let process = run.and_then(|run| run.processes.iter().find(|it| it.path.ends_with(&neighbour.folder)));
        let title = process.map_or_else(|| format!("pid {}", neighbour.pid), Process::title);
        others.push((neighbour.bytes, format!("{title} of this run")));
    }
    others.extend(view.unaccounted().map(|bytes| (bytes, UNACCOUNTED.into())));
    others
}

fn remarks(view: &View) -> Vec<String> {
    let (mut remarks, owners) = (Vec::new(), view.snapshot.owners());
    for (owner, _) in owners.iter().filter(|(owner, _)| CLOSED_POOLS.contains(owner)) {
        remarks.push(format!("{owner} does not tell how much of its memory is in use, and how much is cached"));
    }
    let has_half =
        |&(owner, bytes): &(&str, u64)| owner == "JAX" && view.device_bytes().is_some_and(|all| bytes > all / 2);
    if view.failure.is_some_and(|failure| failure.site.owner != "JAX") && owners.iter().any(has_half) {
        remarks.push("by default JAX takes 75% at its start; XLA_PYTHON_CLIENT_PREALLOCATE=false stops that".into());
    }
    let has = |kind| view.snapshot.holders.iter().any(|holder| holder.site.kind == kind);
    if has(Kind::Pool) {
        remarks
            .push("which of PyTorch's memory is in use is not known here; its lines are those that allocated".into());
    }
    if has(Kind::Managed) {
        remarks.push("managed memory counts in full, though the driver may keep some of it on the host".into());
    }
    remarks
}

fn growth_line(Growth { site, from, to, from_bytes, to_bytes }: &Growth) -> String {
    let gain = to_bytes.saturating_sub(*from_bytes);
    let first_step = from.step.unwrap_or(0);
    let pace = match to.step.filter(|&last| last > first_step) {
        Some(last) => format!("from step {first_step} to {last}, about {} a step", size(gain / (last - first_step))),
        None => {
            let seconds = to.time_ns.saturating_sub(from.time_ns) as f64 / 1e9;
            format!("from launch {} to {}, in {seconds:.1} s", from.launches, to.launches)
        }
    };
    format!("{}{}: {} to {}, {pace}", site.owner, at_source(site), size(*from_bytes), size(*to_bytes))
}

/// For the end of `gputap run`: a line for each process that ran out of memory.
pub fn closing_lines(run: &Run) -> Vec<String> {
    let mut lines = Vec::new();
    for process in &run.processes {
        let Some(Ok(memory)) = process.memory() else { continue };
        let views = memory.accounts.iter().filter_map(|account| View::of(process, account, Some(At::Failure)));
        lines.extend(views.filter_map(|view| closing_line(run, &view)));
        if lines.len() >= MOST_CLOSING_LINES {
            break;
        }
    }
    lines
}

fn closing_line(run: &Run, view: &View) -> Option<String> {
    let failure = view.failure?;
    let which = if run.processes.len() > 1 { format!(" in process {}", view.process.number) } else { String::new() };
    let mut line = format!("out of memory{which}: {}", request(failure));
    let owners = view.snapshot.owners().into_iter().map(|(owner, bytes)| (bytes, owner.to_owned()));
    match owners.chain(others(None, view)).max_by_key(|holder| holder.0) {
        Some((bytes, who)) if who == UNACCOUNTED => {
            line += &format!("; {} was used by no allocation of this run", with_share(view, bytes));
        }
        Some((bytes, who)) => line += &format!("; {who} held {}", with_share(view, bytes)),
        None => {}
    }
    if let Some(growth) = view.account.growth.first() {
        line += &format!("; what {} holds{} kept growing", growth.site.owner, at_source(&growth.site));
    }
    line.extend(launches_since(view, failure).map(|count| format!("; it went on for {count}")));
    Some(printable(&line).into_owned())
}
