//! Reads an nsys SQLite export, of any CUDA program.
//!
//! An export does not say which kernel a copy is for. So one to the device counts for the next
//! kernel to start, one to the host for the last that started, and a fault for the one running.

mod export;
mod memory;
mod sites;

use std::collections::BTreeSet;
use std::path::Path;

use rusqlite::Result;

use self::export::Export;
use crate::capture::{Arrival, Capture, Launch, Names, Transfer};
use crate::error::Cause;
use crate::time::{Busy, Span};

/// `ENUM_CUDA_MEMCPY_OPER`: from or to device memory, an array, and managed memory.
const INBOUND: [i64; 3] = [1, 3, 11];
const OUTBOUND: [i64; 3] = [2, 4, 12];
/// `ENUM_CUDA_MEM_KIND`.
const PAGEABLE: Option<i64> = Some(0);
/// `ENUM_CUDA_UNIF_MEM_MIGRATION`: a fault, and the neighbours that the driver brings with it.
const FAULTED: [Option<i64>; 2] = [Some(2), Some(3)];
/// How the names of the library's checksum and codec kernels begin.
const CODEC: &str = "prefetch_codec_";
const FAULTS: &str = "CUDA_UM_GPU_PAGE_FAULT_EVENTS";

pub fn read(path: &Path) -> Result<Capture, Cause> {
    let export = Export::open(path)?;
    let mut capture = Capture { source: "nsys", ..Capture::default() };
    read_kernels(&export, &mut capture)?;
    let mut paging = read_copies(&export, &mut capture)?;
    if capture.launches.is_empty() && capture.transfers.is_empty() {
        return Err(Cause::NoCuda);
    }
    capture.sees_faults = export.has(FAULTS)?;
    export.for_each(["start, end, numberOfPageFaults", FAULTS, ""], |row| {
        let (span, faults) = (export::span(row)?, export::amount(row, 2)?);
        paging.push(span);
        if let Some(launch) = running_at(&mut capture.launches, span.start) {
            launch.faults += faults;
        }
        Ok(())
    })?;
    find_stalls(&mut capture, &paging.into_iter().collect());
    memory::read(&export, &mut capture)?;
    Ok(capture)
}

fn read_kernels(export: &Export, capture: &mut Capture) -> Result<()> {
    let (mut names, mut devices) = (Names::default(), BTreeSet::<i64>::new());
    let sites = sites::by_call(export, &mut names)?;
    let query = [
        "start, end, globalPid, correlationId, deviceId, value",
        "CUPTI_ACTIVITY_KIND_KERNEL",
        "LEFT JOIN StringIds ON id = shortName",
    ];
    export.for_each(query, |row| {
        let kernel = export::text(row, 5)?.unwrap_or("unnamed".into());
        // The library queues its own kernels within a launch's range too.
        let is_codec = kernel.starts_with(CODEC);
        let site = match sites.get(&(row.get(2)?, row.get(3)?)).filter(|_| !is_codec) {
            Some(site) => site.clone(),
            None => names.get(&kernel),
        };
        devices.insert(row.get(4)?);
        capture.launches.push(Launch {
            site,
            is_codec,
            kernel: Some(export::span(row)?),
            ..Launch::default()
        });
        Ok(())
    })?;
    // Without `--cuda-graph-trace node`, a graph has one row here, and its kernels have none.
    export.for_each(["start, end", "CUPTI_ACTIVITY_KIND_GRAPH_TRACE", ""], |row| {
        let (site, kernel) = (names.get("CUDA graph"), Some(export::span(row)?));
        capture.launches.push(Launch { site, kernel, ..Launch::default() });
        Ok(())
    })?;
    let start = |launch: &Launch| launch.kernel.map_or(0.0, |kernel| kernel.start);
    capture.launches.sort_by(|left, right| start(left).total_cmp(&start(right)));
    export.for_each(["id, name", "TARGET_INFO_GPU", ""], |row| {
        if devices.first() == Some(&row.get(0)?) {
            capture.device = export::text(row, 1)?.map(String::from);
        }
        Ok(())
    })?;
    if devices.len() > 1 {
        capture
            .notes
            .push(format!("The capture has {} GPUs, which are taken as one.", devices.len()));
    }
    Ok(())
}

/// Returns when pages were faulted in.
fn read_copies(export: &Export, capture: &mut Capture) -> Result<Vec<Span>> {
    let Capture { launches, transfers, moved, .. } = capture;
    let mut paging = Vec::new();
    let columns = "start, end, bytes, copyKind, srcKind, dstKind, migrationCause";
    export.for_each([columns, "CUPTI_ACTIVITY_KIND_MEMCPY", ""], |row| {
        let (span, bytes, kind) = (export::span(row)?, export::amount(row, 2)?, row.get(3)?);
        let is_inbound = INBOUND.contains(&kind);
        if is_inbound {
            moved.to_device += bytes;
            let is_fault = FAULTED.contains(&row.get(6)?);
            if let Some(launch) = running_at(launches, span.start).filter(|_| is_fault) {
                launch.moved.to_device += bytes;
                launch.faulted_bytes += bytes;
                paging.push(span);
            } else {
                let next = started_before(launches, span.end);
                if let Some(launch) = launches.get_mut(next) {
                    launch.moved.to_device += bytes;
                }
            }
        } else if OUTBOUND.contains(&kind) {
            moved.to_host += bytes;
            if let Some(last) = started_before(launches, span.start).checked_sub(1) {
                launches[last].moved.to_host += bytes;
            }
        } else {
            return Ok(());
        }
        let is_pageable = row.get::<_, Option<i64>>(if is_inbound { 4 } else { 5 })? == PAGEABLE;
        transfers.push(Transfer { span, bytes, is_inbound, is_pageable });
        Ok(())
    })?;
    Ok(paging)
}

/// A kernel is stalled while data comes in and no kernel runs before it, and while it faults.
fn find_stalls(capture: &mut Capture, paging: &Busy) {
    let inbound = capture.link(|transfer| transfer.is_inbound);
    let mut idle_from = f64::NEG_INFINITY;
    for (index, launch) in capture.launches.iter_mut().enumerate() {
        let Some(kernel) = launch.kernel else { continue };
        let waited = inbound.seconds_within(Span { start: idle_from, end: kernel.start });
        if launch.faults.0 > 0 || launch.faulted_bytes.0 > 0 {
            launch.fault_seconds = paging.seconds_within(kernel);
        }
        launch.stall_seconds = waited + launch.fault_seconds;
        // The first has no earlier kernel that its data could have arrived during.
        if waited > 0.0 && index > 0 {
            launch.arrival = Arrival::OnDemand;
        }
        idle_from = idle_from.max(kernel.end);
    }
}

fn started_before(launches: &[Launch], time: f64) -> usize {
    launches.partition_point(|launch| launch.kernel.is_some_and(|kernel| kernel.start < time))
}

fn running_at(launches: &mut [Launch], time: f64) -> Option<&mut Launch> {
    /// The most kernels that a GPU runs at once.
    const CONCURRENT: usize = 128;
    let started = started_before(launches, time.next_up());
    let mut recent = launches[..started].iter_mut().rev().take(CONCURRENT);
    recent.find(|launch| launch.kernel.is_some_and(|kernel| time <= kernel.end))
}
