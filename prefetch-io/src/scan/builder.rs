//! Describes a scan, and opens its files.

use std::collections::HashSet;
use std::num::NonZero;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use rayon::ThreadPoolBuilder;
use rayon::prelude::*;

use super::{Scan, Selection, Shared, input, select};
use crate::{ColumnType, Error, Location, Result, Source};

/// What the files of a folder are called.
const PARQUET: &[&str] = &["parquet", "parq", "pq"];
const IPC: &[&str] = &["arrow", "arrows", "feather", "ipc"];
/// Hive and Trino give files no extension, and users of pandas put the codec last. But such a file
/// may as well be a `README`, or an archive of another.
const PERHAPS_PARQUET: &[&str] = &[
    "",
    "parquet.br",
    "parquet.brotli",
    "parquet.gz",
    "parquet.gzip",
    "parquet.lz4",
    "parquet.snappy",
    "parquet.zst",
    "parquet.zstd",
];

/// A thread waits for each of its requests, so a server needs this many however few the cores.
const REMOTE_THREADS: usize = 16;

/// The decoder recurses on nested types. Pages that are not touched cost nothing.
const STACK_BYTES: usize = 16 << 20;

/// Describes a [`Scan`]. Nothing is read before [`open`](Self::open).
#[derive(Clone, Debug)]
#[must_use]
pub struct ScanBuilder {
    location: Location,
    selection: Selection,
    threads: Option<NonZero<usize>>,
    batch_bytes: Option<usize>,
    in_order: bool,
}

impl ScanBuilder {
    pub(super) fn new(location: Location) -> Self {
        let selection = Selection::default();
        Self { location, selection, threads: None, batch_bytes: None, in_order: false }
    }

    /// Adds top-level columns, in this order. If none is ever added, the scan has them all. A name
    /// that no column has exactly matches in any letter case.
    pub fn columns(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.selection.columns.extend(names.into_iter().map(|name| (name.into(), None)));
        self
    }

    /// Adds a column of Parquet files, converted exactly from however each file stores it. Its name
    /// matches in any letter case.
    pub fn column_as(mut self, name: impl Into<String>, wanted: ColumnType) -> Self {
        self.selection.columns.push((name.into(), Some(wanted)));
        self
    }

    /// Skips the row groups whose statistics show that `column` has no value in `range`. Those
    /// that are read are read whole, so the rows still need a filter.
    ///
    /// The column holds numbers, or lists of them, and need not be among the scan's. Dates count
    /// in days, and times in their own unit. A row group must pass every call of this. Arrow IPC
    /// has no statistics, so all of it is read.
    pub fn prune(mut self, column: impl Into<String>, range: impl RangeBounds<f64>) -> Self {
        let or = |bound: Bound<&f64>, unbounded| match bound {
            Bound::Included(&limit) | Bound::Excluded(&limit) => limit,
            Bound::Unbounded => unbounded,
        };
        let range =
            or(range.start_bound(), f64::NEG_INFINITY)..=or(range.end_bound(), f64::INFINITY);
        self.selection.ranges.push((column.into(), range));
        self
    }

    /// Yields the rows in the order of the files. Otherwise the batches of several row groups take
    /// turns, which keeps more threads busy; that order too is the same on every run with the same
    /// threads and budget.
    pub fn in_order(self) -> Self {
        Self { in_order: true, ..self }
    }

    /// The threads that read and decode. By default there is one for each core, and for remote
    /// files at least 16.
    pub fn threads(self, threads: NonZero<usize>) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// The most decoded bytes in a batch, where the budget allows so many. By default it is 2 MiB
    /// for each column, but from 4 to 64 MiB.
    pub fn batch_bytes(self, bytes: usize) -> Self {
        Self { batch_bytes: Some(bytes), ..self }
    }

    /// Lists the files, and reads and checks the metadata of each.
    ///
    /// # Errors
    /// If a file is out of reach, cut short, past a limit, or neither Parquet nor Arrow IPC; if a
    /// column is missing, ambiguous or does not convert; or if two files disagree on a column.
    pub fn open(self) -> Result<Scan> {
        let converts = self.selection.columns.iter().any(|(_, wanted)| wanted.is_some());
        let extensions = [PARQUET, if converts { &[] } else { IPC }, PERHAPS_PARQUET].concat();
        let sources = self.location.list(&extensions)?;
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let threads = if sources[0].is_remote() { cores.max(REMOTE_THREADS) } else { cores };
        let pool = ThreadPoolBuilder::new()
            .num_threads(self.threads.map_or(threads, NonZero::get))
            .thread_name(|index| format!("prefetch-scan-{index}"))
            .stack_size(STACK_BYTES)
            .build()
            .map_err(|cause| Error::unreadable(sources[0].name(), std::io::Error::other(cause)))?;

        let sources = pool.install(|| without_notes(sources))?;
        // The first file says which columns the others must have.
        let first = pool.install(|| input::open(&sources[0], &self.selection))?;
        let selection = self.selection.like(&*first);
        let rest = sources[1..].par_iter().map(|source| input::open(source, &selection));
        let mut inputs = pool.install(|| rest.collect::<Result<Vec<_>>>())?;
        inputs.insert(0, first);

        let parts = inputs.iter().enumerate();
        let parts = parts.flat_map(|(index, input)| (0..input.parts()).map(move |p| (index, p)));
        Ok(Scan(Arc::new(Shared {
            schema: select::common_schema(&inputs)?,
            parts: parts.collect(),
            inputs,
            pool,
            batch_bytes: self.batch_bytes,
            in_order: self.in_order,
        })))
    }
}

/// Drops the files whose names leave a doubt, unless they start as Parquet does and are not links
/// to others.
fn without_notes(mut sources: Vec<Source>) -> Result<Vec<Source>> {
    if sources.len() == 1 || sources.iter().all(|source| source.name().extension().is_none()) {
        return Ok(sources);
    }
    let is_sure = |source: &Source| {
        let extension = source.name().extension().unwrap_or_default();
        PARQUET.iter().chain(IPC).any(|usual| extension.eq_ignore_ascii_case(usual))
    };
    let is_data = |source: &Source| {
        Ok(is_sure(source) || (source.len() >= 4 && source.read(0..4)? == b"PAR1"[..]))
    };
    let are_data = sources.par_iter().map(is_data).collect::<Result<Vec<_>>>()?;
    // With nothing left, opening the first says what is wrong with it.
    if are_data.contains(&true) {
        sources =
            sources.into_iter().zip(are_data).filter(|kept| kept.1).map(|kept| kept.0).collect();
    }
    if !sources.iter().all(is_sure) {
        let target =
            |source: &Source| source.name().canonicalize().ok().filter(|_| !source.is_remote());
        let mut seen: HashSet<_> =
            sources.iter().filter(|it| is_sure(it)).filter_map(target).collect();
        sources.retain(|source| {
            is_sure(source) || target(source).is_none_or(|path| seen.insert(path))
        });
    }
    Ok(sources)
}
