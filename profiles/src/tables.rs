//! The report's figures as text, which the page and the terminal both show.

use crate::text::{name, percent, size, size_at_least, time};
use crate::{Finding, Report};

/// The most sites in a table. The JSON has them all.
const SITES: usize = 20;

/// A part of a report, in cells of text.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Table {
    /// What it shows.
    pub title: String,
    /// The names of its columns, of which all but the first hold numbers. With none, each row is a
    /// label and its value.
    pub header: Vec<&'static str>,
    /// Its rows.
    pub rows: Vec<Vec<String>>,
}

impl Report {
    /// The run, the sites and the largest buffers, leaving out a table that has no rows.
    pub fn tables(&self) -> Vec<Table> {
        let tables = [self.run_table(), self.site_table(), self.buffer_table()];
        tables.into_iter().filter(|table| !table.rows.is_empty()).collect()
    }

    /// What a finding's fix would save, as in "about 1.20ms, 40% of the active time (modelled)".
    pub fn cost_of(&self, finding: &Finding) -> String {
        if finding.lost_seconds < 1e-9 {
            return format!("no gain expected{}", self.caveat());
        }
        let share = match finding.id {
            "idle" => format!(", {} of the run", percent(finding.lost_seconds / self.run.seconds)),
            _ => self.share(finding.lost_seconds),
        };
        format!("about {}{share}{}", time(finding.lost_seconds), self.caveat())
    }

    pub(crate) fn caveat(&self) -> &'static str {
        if self.modelled { " (modelled)" } else { "" }
    }

    fn share(&self, seconds: f64) -> String {
        let active = Some(self.run.active_seconds).filter(|&active| active > 0.0);
        active.map_or_else(String::new, |it| {
            format!(", {} of the active time", percent(seconds / it))
        })
    }

    /// The budget, and the one at which the job would stop spilling.
    fn budget_verdict(&self) -> Option<String> {
        let Some((budget, enough)) = self.run.budget_bytes.zip(self.run.resident_budget_bytes)
        else {
            let advice =
                "not in a capture; a trace (PREFETCH_TRACE) says at which one spilling stops";
            return (self.source == "nsys").then(|| advice.into());
        };
        let verdict = if enough > budget { "would stop spilling at" } else { "needs only" };
        Some(format!("{}; the job {verdict} {}", size(budget), size_at_least(enough)))
    }

    fn compressed(&self) -> Option<String> {
        let it = self.run.compression.as_ref()?;
        let places = [
            (it.compressed_bytes, it.compressed_size_bytes, "on"),
            (it.spilled_compressed_bytes, it.spilled_compressed_size_bytes, "off"),
        ];
        let parts = places.into_iter().filter(|&(_, to, _)| to > 0).map(|(from, to, side)| {
            let ratio = from as f64 / to as f64;
            format!("{} to {} {side} the device ({ratio:.1} times)", size(from), size(to))
        });
        parts.reduce(|list, part| format!("{list}, {part}"))
    }

    fn saved(&self) -> Option<String> {
        let it = self.run.compression.as_ref()?;
        let (saved, decompressed) = (size(it.saved_link_bytes?), size(it.decompressed_bytes));
        Some(format!(
            "{saved} on the link against the best raw plan, by decompressing {decompressed}"
        ))
    }

    fn run_table(&self) -> Table {
        let run = &self.run;
        let parts = |parts: &[(Option<u64>, &str)]| {
            let known =
                parts.iter().filter_map(|(it, place)| Some(format!("{} {place}", size((*it)?))));
            known.reduce(|list, part| format!("{list}, {part}"))
        };
        let some = |bytes: Option<u64>| bytes.filter(|&bytes| bytes > 0);
        let rows = [
            ("device", self.device.as_deref().map(name)),
            (
                "time",
                Some(format!(
                    "{}, of which {} active",
                    time(run.seconds),
                    time(run.active_seconds)
                )),
            ),
            ("kernels", Some(time(run.kernel_seconds) + &self.share(run.kernel_seconds))),
            (
                "link",
                run.link_bytes_per_second.map(|rate| {
                    let share = self.share(run.link_seconds);
                    let both = run.both_ways_bytes_per_second.map_or_else(String::new, |both| {
                        format!("; it carries {:.1} GB/s both ways at once", both / 1e9)
                    });
                    let busy = time(run.link_seconds);
                    format!("busy for {busy}{share}, at {:.1} GB/s{both}", rate / 1e9)
                }),
            ),
            (
                "overlap",
                (run.link_seconds > 0.0 && run.kernel_seconds > 0.0).then(|| {
                    let of = |seconds| percent(run.overlap_seconds / seconds);
                    let (link, kernels) = (of(run.link_seconds), of(run.kernel_seconds));
                    format!("{link} of the link's time, {kernels} of the kernels'")
                }),
            ),
            (
                "floor",
                (run.floor_seconds > 0.0).then(|| {
                    let ratio = run.active_seconds / run.floor_seconds;
                    format!("{}; the active time is {ratio:.2} times that", time(run.floor_seconds))
                }),
            ),
            ("above it", run.above_floor.describe().into_iter().reduce(|all, it| all + ", " + &it)),
            (
                "moved",
                parts(&[
                    (Some(run.to_device_bytes), "to the device"),
                    (Some(run.to_host_bytes), "to the host"),
                    (some(run.to_disk_bytes), "to the disk"),
                    (some(run.from_disk_bytes), "from the disk"),
                ]),
            ),
            (
                "peak",
                parts(&[
                    (run.peak_device_bytes, "on the device"),
                    (run.peak_host_bytes, "on the host"),
                    (some(run.peak_disk_bytes), "on the disk"),
                ]),
            ),
            ("compressed", self.compressed()),
            ("saved", self.saved()),
            ("budget", self.budget_verdict()),
        ];
        let rows = rows.into_iter().filter_map(|(label, value)| Some(vec![label.into(), value?]));
        Table {
            title: format!("The run{}", self.caveat()),
            header: Vec::new(),
            rows: rows.collect(),
        }
    }

    fn site_table(&self) -> Table {
        let mut header = vec!["site", "launches", "kernel", "stalled", "to device", "to host"];
        let has_faults =
            self.sites.iter().any(|it| it.faults.is_some() || it.faulted_bytes > Some(0));
        header.extend(["faults", "faulted"].into_iter().filter(|_| has_faults));
        let rows = self.sites.iter().take(SITES).map(|site| {
            let cells = [
                name(&site.site),
                site.launches.to_string(),
                time(site.kernel_seconds),
                time(site.stall_seconds),
                size(site.to_device_bytes),
                size(site.to_host_bytes),
                site.faults.map_or("-".into(), |faults| faults.to_string()),
                site.faulted_bytes.map_or("-".into(), size),
            ];
            cells.into_iter().take(header.len()).collect()
        });
        let title = match self.sites.len() {
            ..=SITES => format!("Launch sites{}", self.caveat()),
            all => format!("The first {SITES} of {all} launch sites{}", self.caveat()),
        };
        Table { title, rows: rows.collect(), header }
    }

    fn buffer_table(&self) -> Table {
        let rows = self
            .buffers
            .iter()
            .map(|it| vec![name(&it.name), it.count.to_string(), size(it.bytes)]);
        Table {
            title: "The largest buffers at the peak".into(),
            header: vec!["name", "buffers", "size"],
            rows: rows.collect(),
        }
    }
}
