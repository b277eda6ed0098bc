//! Describes a scan, and opens its files.

use std::num::NonZero;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use rayon::ThreadPoolBuilder;

use super::{Scan, Shared};
use crate::dataset::{Dataset, Selection};
use crate::gpu::Nvcomp;
use crate::{ColumnType, CuFile, Decode, Error, Location, Result, settings};

/// A thread waits for each of its requests, so a server needs this many however few the cores.
const REMOTE_THREADS: usize = 16;

/// The decoder recurses on nested types. Pages that are not touched cost nothing.
const STACK_BYTES: usize = 16 << 20;

/// Describes a [`Scan`]. Nothing is read before [`open`](Self::open).
#[derive(Clone, Debug)]
#[must_use]
pub struct ScanBuilder {
    locations: Vec<Location>,
    selection: Selection,
    threads: Option<NonZero<usize>>,
    batch_bytes: Option<usize>,
    in_order: bool,
    decode: Option<Decode>,
    nvcomp: Option<bool>,
    cufile: Option<CuFile>,
    share: Option<(usize, NonZero<usize>)>,
}

impl ScanBuilder {
    pub(super) fn new(locations: Vec<Location>) -> Self {
        let (selection, threads, batch_bytes, in_order, decode, nvcomp, cufile, share) =
            Default::default();
        Self { locations, selection, threads, batch_bytes, in_order, decode, nvcomp, cufile, share }
    }

    /// Adds columns, in this order. If none is ever added, the scan has them all. A name that no
    /// column has exactly matches in any letter case.
    ///
    /// A path such as `jets.pt` is a field inside structs. It is read without them, but in any lists
    /// that they are in: from a list of jets, it is a list of numbers.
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

    /// Reads the INT96 timestamps of Spark and Hive in microseconds, and drops any finer digits. In
    /// nanoseconds, which is the default, a time outside the years 1677 to 2262 is an error.
    pub fn int96_as_microseconds(mut self) -> Self {
        self.selection.int96_as_microseconds = true;
        self
    }

    /// Skips the folders whose names, and the row groups whose statistics, show that `column` has no
    /// value in `range`. Those that are read are read whole, so the rows still need a filter.
    ///
    /// The column holds numbers, or lists of them, and need not be among the scan's. Dates count
    /// in days, as does a column that is read [as](Self::column_as) dates, and times count in the
    /// unit of the scan's column. A row group must pass every call of this. Statistics that are in doubt rule nothing
    /// out, and Arrow IPC has none.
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

    /// Reads only run number `index`, from 0, of `count` even runs of the row groups. Scans of the same
    /// files with each index then read every row once.
    pub fn share(self, index: usize, count: NonZero<usize>) -> Self {
        Self { share: Some((index, count)), ..self }
    }

    /// The threads that read and decode. By default there is one for each core, and for remote
    /// files at least 16.
    pub fn threads(self, threads: NonZero<usize>) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// The most decoded bytes in a batch, where the budget allows so many. By default it is 2 MiB
    /// for each column, but from 4 to 64 MiB, and 256 MiB where the GPU decodes.
    pub fn batch_bytes(self, bytes: usize) -> Self {
        Self { batch_bytes: Some(bytes), ..self }
    }

    /// Where to decode Parquet. The default is `PREFETCH_DECODE`, or [`Decode::Auto`].
    pub fn decode(self, decode: Decode) -> Self {
        Self { decode: Some(decode), ..self }
    }

    /// Has NVIDIA's nvCOMP decompress Snappy, LZ4, gzip and Zstandard where the GPU decodes. The
    /// default is `PREFETCH_NVCOMP`, or off.
    ///
    /// **It is for trusted files only.** nvCOMP does not check its input, so a damaged page can change
    /// other device memory, or end the context.
    pub fn nvcomp(self, on: bool) -> Self {
        Self { nvcomp: Some(on), ..self }
    }

    /// With [`CuFile::On`], local pages that the GPU decodes go through cuFile, unless the host has to
    /// check or decompress them. The default is `PREFETCH_CUFILE`, and `Auto` does without.
    pub fn cufile(self, cufile: CuFile) -> Self {
        Self { cufile: Some(cufile), ..self }
    }

    /// Lists the files, and reads and checks the metadata of each.
    ///
    /// # Errors
    /// If a file is out of reach, cut short, past a limit, or neither Parquet nor Arrow IPC; if a
    /// column is in no file, is ambiguous or does not convert; if no type holds those of two files; if a
    /// folder is part of a Delta Lake, Iceberg or Hudi table, or holds one; for a bad variable; or if
    /// nvCOMP is on, and its version 6 is not installed.
    pub fn open(self) -> Result<Scan> {
        let decode = self.decode.unwrap_or(settings::DECODE.read()?);
        let has_nvcomp = self.nvcomp.unwrap_or(settings::NVCOMP.read()?) && decode != Decode::Cpu;
        let nvcomp = has_nvcomp.then(Nvcomp::get).transpose()?;
        let is_remote = self.locations.iter().any(|location| location.local_path().is_none());
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let threads = if is_remote { cores.max(REMOTE_THREADS) } else { cores };
        let pool = ThreadPoolBuilder::new()
            .num_threads(self.threads.map_or(threads, NonZero::get))
            .thread_name(|index| format!("prefetch-scan-{index}"))
            .stack_size(STACK_BYTES)
            .build()
            .map_err(|cause| {
                Error::argument(format!("the scan's threads cannot start: {cause}"))
            })?;

        let Dataset { schema, inputs } =
            pool.install(|| Dataset::open(&self.locations, &self.selection))?;
        let parts = inputs.iter().enumerate();
        let parts = parts.flat_map(|(index, input)| (0..input.parts()).map(move |p| (index, p)));
        let mut parts = Vec::from_iter(parts);
        if let Some((index, count)) = self.share {
            let end = |index: usize| index.min(count.get()).saturating_mul(parts.len()) / count;
            parts = parts[end(index)..end(index.saturating_add(1))].to_vec();
        }
        Ok(Scan(Arc::new(Shared {
            schema,
            parts,
            is_share: self.share.is_some(),
            inputs,
            pool,
            batch_bytes: self.batch_bytes,
            in_order: self.in_order,
            decode,
            nvcomp,
            cufile: self.cufile,
            decoded: Default::default(),
        })))
    }
}
