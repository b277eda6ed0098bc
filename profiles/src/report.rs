//! The report, and its figures.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;

use crate::capture::{Capture, Launch, Total};
use crate::floor::Timing;
use crate::series::Series;
use crate::time::sum;
use crate::{Buffers, Error, Finding, Run, findings, input};

/// Where a run's time and memory went. It serialises as `prefetch report --json` prints it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// `trace` or `nsys`.
    pub source: &'static str,
    /// The GPU's name, if the input has it.
    pub device: Option<String>,
    /// Whether it ran on the simulator, whose times come from a model and are no measurement.
    pub modelled: bool,
    /// What a reader should know about the input, such as that it is cut short.
    pub notes: Vec<String>,
    /// What to change, with the most time to gain first, and `above-floor` last. A healthy run has none.
    pub findings: Vec<Finding>,
    /// The run as a whole.
    pub run: Run,
    /// Each launch site, with the most kernel and stall time first.
    pub sites: Vec<Site>,
    /// The ten largest when the most was allocated.
    pub buffers: Vec<Buffers>,
    #[serde(skip)]
    pub(crate) series: Option<Series>,
}

/// The launches of one annotated function, or else of one kernel.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Site {
    /// The function's name, or the kernel's.
    pub site: String,
    /// How many they were.
    pub launches: u64,
    /// The sum of their kernels' times.
    pub kernel_seconds: f64,
    /// How long they waited for data.
    pub stall_seconds: f64,
    /// What was loaded for them.
    pub to_device_bytes: u64,
    /// What went to the host after they wrote it.
    pub to_host_bytes: u64,
    /// Their page faults, if the capture counted faults.
    pub faults: Option<u64>,
    /// The managed memory that their faults brought in, which only an nsys capture has.
    pub faulted_bytes: Option<u64>,
}

impl Report {
    /// Reads a trace, an nsys SQLite export, or a `.nsys-rep`, for which it runs `nsys`.
    ///
    /// # Errors
    /// If the file cannot be read, is none of those, is damaged, or is a capture with no CUDA
    /// kernels or copies; and for a `.nsys-rep`, if `nsys` fails, or is neither on the path nor
    /// named by `NSYS`.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let capture = input::read(path).map_err(|cause| Error::new(path, cause))?;
        let timing = Timing::of(&capture);
        Ok(Self {
            findings: findings::find(&capture, &timing),
            run: Run::of(&capture, &timing),
            sites: sites(&capture),
            buffers: capture.buffers.largest_at_peak(),
            series: Series::of(&capture),
            source: capture.source,
            device: capture.device,
            modelled: capture.modelled,
            notes: capture.notes.into_iter().chain(timing.assumptions()).collect(),
        })
    }
}

fn sites(capture: &Capture) -> Vec<Site> {
    let mut by_site = BTreeMap::<&str, Vec<&Launch>>::new();
    capture
        .launches
        .iter()
        .for_each(|launch| by_site.entry(&launch.site).or_default().push(launch));
    let summarise = |(site, launches): (&str, Vec<&Launch>)| {
        let total = |part: fn(&Launch) -> Total| {
            launches.iter().fold(Total::default(), |total, launch| total + part(launch)).0
        };
        Site {
            site: site.into(),
            launches: launches.len() as u64,
            kernel_seconds: sum(launches.iter().map(|launch| launch.kernel_seconds())),
            stall_seconds: sum(launches.iter().map(|launch| launch.stall_seconds)),
            to_device_bytes: total(|launch| launch.moved.to_device),
            to_host_bytes: total(|launch| launch.moved.to_host),
            faults: capture.sees_faults.then(|| total(|launch| launch.faults)),
            faulted_bytes: (capture.source == "nsys").then(|| total(|launch| launch.faulted_bytes)),
        }
    };
    let mut sites: Vec<_> = by_site.into_iter().map(summarise).collect();
    let seconds = |site: &Site| site.kernel_seconds + site.stall_seconds;
    sites.sort_by(|left, right| seconds(right).total_cmp(&seconds(left)));
    sites
}
