//! Streams Parquet and Arrow IPC files to the device, in batches that suit the budget.

mod batches;
mod builder;
mod cpu_columns;
mod cursor;
mod decoded;
mod gpu_cursor;
mod gpu_gain;
mod gpu_plan;

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, SchemaRef};
use prefetch_core::{Manager, Memory};
use rayon::ThreadPool;
use rayon::prelude::*;

pub use self::batches::Batches;
use self::batches::Work;
pub use self::builder::ScanBuilder;
use self::cursor::Cursor;
use self::decoded::Counters;
pub use self::decoded::{DecodedArray, DecodedBatch, DecodedBytes};
use self::gpu_cursor::GpuCursor;
use self::gpu_plan::GpuPlan;
use crate::arrow::child_types;
use crate::format::{self, Input};
use crate::gpu::{Gpu, Nvcomp};
use crate::{CuFile, Decode, DeviceBatch, Error, Loader, Location, Result};

/// Each open column holds a page or two, so a wide table has fewer row groups open at once.
const OPEN_COLUMNS: usize = 512;

/// A batch has about this much for each column: with less, the driver's calls set the pace.
const COLUMN_BYTES: usize = 2 << 20;

/// No more parts are open at once than can each have this much.
const PART_BYTES: usize = 512 << 10;

/// Chosen columns of Parquet or Arrow IPC files, whose metadata has been read and checked.
///
/// It can be read any number of times, and a clone is another handle to it.
#[derive(Clone, Debug)]
pub struct Scan(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    schema: SchemaRef,
    inputs: Vec<Arc<dyn Input>>,
    /// What can be decoded on its own, as an input and its part, in the order of the files.
    parts: Vec<(usize, usize)>,
    is_share: bool,
    pool: ThreadPool,
    batch_bytes: Option<usize>,
    in_order: bool,
    decode: Decode,
    nvcomp: Option<&'static Nvcomp>,
    cufile: Option<CuFile>,
    decoded: Counters,
}

impl Scan {
    /// Opens every column of a file, or of the files that a folder holds or a pattern matches.
    ///
    /// # Errors
    /// As for [`ScanBuilder::open`].
    pub fn open(location: impl Into<Location>) -> Result<Self> {
        Self::builder(location).open()
    }

    /// Starts to describe a scan of a file, a folder, or a pattern with `*`, `?` and `**`.
    pub fn builder(location: impl Into<Location>) -> ScanBuilder {
        Self::files([location])
    }

    /// Starts to describe a scan of a list of files, in that order: the live ones of a Delta Lake,
    /// Iceberg or Hudi table, for example. A folder or a pattern in the list stands for its files.
    pub fn files(locations: impl IntoIterator<Item: Into<Location>>) -> ScanBuilder {
        ScanBuilder::new(locations.into_iter().map(Into::into).collect())
    }

    /// The columns of its batches.
    pub fn schema(&self) -> &SchemaRef {
        &self.0.schema
    }

    /// The rows that it will yield. Parquet declares those, and Arrow IPC does not. Nor are they
    /// known for a [share](ScanBuilder::share).
    pub fn rows(&self) -> Option<u64> {
        let mut counts = self.0.inputs.iter().map(|input| input.rows());
        counts
            .try_fold(0_u64, |sum, rows| Some(sum.saturating_add(rows?)))
            .filter(|_| !self.0.is_share)
    }

    /// Whether a file lacks this column of the scan, or Parquet's statistics count any null in it.
    /// They are optional, so a column can hold nulls without declaring them.
    pub fn declares_nulls(&self, column: &str) -> bool {
        let Ok(index) = self.schema().index_of(column) else { return false };
        let mut inputs = self.0.inputs.iter().filter(|input| input.parts() > 0);
        inputs.any(|input| input.columns()[index].is_lacking() || input.declares_nulls(index))
    }

    /// What it has decoded so far, over all the times that it was read.
    pub fn decoded_bytes(&self) -> DecodedBytes {
        self.0.decoded.read()
    }

    /// Starts to decode, and to load the batches while the caller's kernels run.
    ///
    /// Those on their way, with the GPU's scratch space for them, and two in the caller's hands take
    /// at most half of the budget together, unless one row, with its buffers padded, is about as large
    /// as a batch. Batches that the caller keeps are spilled like any other column.
    ///
    /// # Errors
    /// If the driver fails. A damaged file is an error among the batches, and their last item.
    pub fn batches(&self, manager: &Manager) -> Result<Batches> {
        let (loader, schema) = (Loader::new(manager)?, self.schema().clone());
        // A batch is loaded at once, unless there are too few parts to keep the threads busy.
        let has_spare_threads = self.0.parts.len() < self.0.pool.current_num_threads();
        let together = if has_spare_threads { 1 } else { usize::MAX };
        self.map_decoded(manager, manager.budget() / 2, move |batch| {
            let on_host = batch.columns.iter().filter_map(|column| match column {
                DecodedArray::OnHost(array) => Some(array.as_ref()),
                DecodedArray::OnDevice(_) => None,
            });
            let on_host: Vec<_> = on_host.collect();
            let groups = on_host.par_chunks(together).map(|arrays| loader.load_all(arrays));
            let mut loaded = groups.collect::<Result<Vec<_>>>()?.into_iter().flatten();
            let columns = batch.columns.into_iter().filter_map(|column| match column {
                DecodedArray::OnHost(_) => loaded.next(),
                DecodedArray::OnDevice(array) => Some(array),
            });
            DeviceBatch::try_new(schema.clone(), columns.collect(), batch.rows)
        })
    }

    /// Starts to decode on the CPU, and yields what `step` makes of each batch in host memory. It runs
    /// on the decoding threads, so it is the place to filter or convert rows before a [`Loader`] copies
    /// them.
    ///
    /// The batches on their way and two in the caller's hands are `room` bytes at most, unless one
    /// row is larger than a batch.
    pub fn map<T, E>(
        &self,
        room: usize,
        step: impl Fn(RecordBatch) -> Result<T, E> + Send + Sync + 'static,
    ) -> Batches<T, E>
    where
        T: Send + 'static,
        E: From<Error> + Send + 'static,
    {
        let (scan, step) = (self.0.clone(), Arc::new(step));
        let (open_parts, batch_bytes) = scan.divide(room);
        let start = move |part| {
            let step = step.clone();
            scan.work_on_cpu(part, batch_bytes, move |batch| step(batch))
        };
        Batches::new(self.0.clone(), [self.0.parts.len(), open_parts], batch_bytes, Box::new(start))
    }

    /// Whether [`map_decoded`](Self::map_decoded) would give the GPU any columns.
    pub fn decodes_on_gpu(&self, manager: &Manager, room: usize) -> bool {
        GpuPlan::new(&self.0, manager, room).is_some()
    }

    /// The same as [`map`](Self::map), but the GPU decodes what [`decode`](ScanBuilder::decode) gives
    /// it, and `step` finds those columns on the device. Its scratch space is part of `room`.
    ///
    /// # Errors
    /// If the driver fails, or cuFile is on and not installed.
    pub fn map_decoded<T, E>(
        &self,
        manager: &Manager,
        room: usize,
        step: impl Fn(DecodedBatch) -> Result<T, E> + Send + Sync + 'static,
    ) -> Result<Batches<T, E>>
    where
        T: Send + 'static,
        E: From<Error> + Send + 'static,
    {
        let Some(GpuPlan { limits, sizes, runs, open_runs }) = GpuPlan::new(&self.0, manager, room)
        else {
            return Ok(self.map(room, move |batch| step(batch.into())));
        };
        let (scan, step, counts) = (self.0.clone(), Arc::new(step), [runs.len(), open_runs]);
        let (threads, cufile) = (scan.pool.current_num_threads(), CuFile::resolve(scan.cufile)?);
        let gpu = Arc::new(Gpu::new(manager, limits, threads, scan.nvcomp, cufile)?);
        let start = move |run: usize| -> Work<T, E> {
            let (parts, step) = (runs[run].clone(), step.clone());
            if format::as_parquet(&scan.inputs[scan.parts[parts.start].0]).is_none() {
                return scan
                    .work_on_cpu(parts.start, sizes.on_cpu, move |batch| step(batch.into()));
            }
            let mut cursor = GpuCursor::new(scan.clone(), gpu.clone(), sizes, parts);
            Box::new(move |alone| {
                let made = cursor.next(alone)?.into_iter().map(&*step).collect::<Result<_, _>>()?;
                Ok((made, !cursor.is_done()))
            })
        };
        Ok(Batches::new(self.0.clone(), counts, sizes.most, Box::new(start)))
    }
}

impl Shared {
    fn work_on_cpu<T, E: From<Error>>(
        self: &Arc<Self>,
        part: usize,
        batch_bytes: usize,
        step: impl Fn(RecordBatch) -> Result<T, E> + Send + 'static,
    ) -> Work<T, E> {
        let (scan, (input, part)) = (self.clone(), self.parts[part]);
        let mut cursor =
            Cursor::new(self.inputs[input].clone(), part, self.schema.clone(), batch_bytes);
        Box::new(move |alone| {
            let Some((batch, bytes)) = cursor.next(alone)? else { return Ok((Vec::new(), false)) };
            scan.decoded.add(0, bytes);
            Ok((vec![step(batch)?], !cursor.is_done()))
        })
    }

    /// How many parts the CPU decodes at once, and the most bytes of a batch.
    fn divide(&self, room: usize) -> (usize, usize) {
        // Twice the threads, so that none idles while the caller waits for a slow batch.
        let open_parts = (2 * self.pool.current_num_threads()).min(OPEN_COLUMNS / self.leaves());
        let open_parts = open_parts.min(room / PART_BYTES).max(2).min(self.parts.len());
        let most = less_padding(room / (open_parts + 2), self.padding(Memory::Spill.granule()));
        (open_parts, self.cpu_batch_bytes().min(most))
    }

    /// Where there is the room.
    fn cpu_batch_bytes(&self) -> usize {
        self.batch_bytes.unwrap_or((self.leaves() * COLUMN_BYTES).clamp(4 << 20, 64 << 20))
    }

    /// At most what rounding each buffer up to `granule` adds to a batch.
    fn padding(&self, granule: usize) -> usize {
        granule * buffers(&DataType::Struct(self.schema.fields().clone()))
    }

    fn leaves(&self) -> usize {
        leaves(&DataType::Struct(self.schema.fields().clone()))
    }
}

/// What a batch may hold if it has `share`. Where padding leaves no room, a smaller batch would take
/// no less.
fn less_padding(share: usize, padding: usize) -> usize {
    share.saturating_sub(padding).max(share.min(padding / 4))
}

fn leaves(data_type: &DataType) -> usize {
    child_types(data_type).into_iter().map(leaves).sum::<usize>().max(1)
}

/// At most how many buffers an array of this type has, taking a view's bytes as one.
fn buffers(data_type: &DataType) -> usize {
    let own = match data_type {
        DataType::Struct(_) | DataType::FixedSizeList(..) => 1,
        DataType::List(_) | DataType::LargeList(_) => 2,
        _ => 2 + usize::from(!data_type.is_primitive()),
    };
    own + child_types(data_type).into_iter().map(buffers).sum::<usize>()
}
