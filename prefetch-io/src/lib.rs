//! Gets Parquet, Arrow and the bytes of files and object stores to the GPU, under a budget.
//!
//! A [`Scan`] streams files of any size as [`DeviceBatch`]es. It sizes them by what they decode to,
//! and loads the next ones while your kernels run.
//!
//! ```
//! use prefetch_core::List;
//! use prefetch_io::Scan;
//!
//! # use std::sync::Arc;
//! # use arrow_array::{ArrayRef, Float64Array, ListArray, RecordBatch, types::Float32Type};
//! # let sim = prefetch_sim::Simulator::new().unwrap();
//! # let (ctx, stream) = (sim.context(), sim.context().new_stream()?);
//! # let manager = prefetch_core::Manager::builder(&ctx).budget(1 << 20).build()?;
//! # let weight: ArrayRef = Arc::new(Float64Array::from(vec![0.5]));
//! # let jet_pt = ListArray::from_iter_primitive::<Float32Type, _, _>([Some([Some(41.0), Some(27.0)])]);
//! # let rows = RecordBatch::try_from_iter([("weight", weight), ("jet_pt", Arc::new(jet_pt) as _)])?;
//! # let folder = tempfile::tempdir()?;
//! # let file = std::fs::File::create(folder.path().join("0.parquet"))?;
//! # let mut writer = parquet::arrow::ArrowWriter::try_new(file, rows.schema(), None)?;
//! # writer.write(&rows).and_then(|()| writer.close())?;
//! let events = folder.path(); // or a file, or "s3://bucket/events"
//! let scan = Scan::builder(events).columns(["weight", "jet_pt"]).open()?;
//! # assert_eq!(scan.rows(), Some(1));
//! for batch in scan.batches(&manager)? {
//!     let mut batch = batch?;
//!     let weight = batch.take::<f64>("weight", &stream)?;
//!     let jet_pt = batch.take::<List<f32>>("jet_pt", &stream)?;
//!     // Pass them to a `#[prefetch]` launch site, like any other columns.
//!     # assert_eq!((weight.to_vec(&stream)?, jet_pt.to_vec(&stream)?), (vec![0.5], vec![vec![41.0, 27.0]]));
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod arrow;
mod dataset;
pub mod device;
mod error;
pub mod export;
mod files;
mod format;
mod gpu;
mod scan;
mod settings;
mod source;
mod transfer;

pub use arrow::{ArrayParts, ArrowType, DeviceArray, DeviceBatch, Loader, TableSchema};
pub use error::{Error, Result};
pub use files::{CuFile, File, Files, FilesBuilder, Pending};
pub use format::{ColumnType, ipc};
#[cfg(feature = "sim")]
pub use gpu::register;
/// The version of `object_store` whose stores [`Location::in_store`] takes.
#[cfg(feature = "remote")]
pub use object_store;
pub use scan::{Batches, DecodedArray, DecodedBatch, DecodedBytes, Scan, ScanBuilder};
pub use settings::{Decode, check_settings, describe_settings};
#[cfg(feature = "remote")]
pub use source::RemoteOptions;
pub use source::{Location, Source};
pub use transfer::{Contents, Target};
