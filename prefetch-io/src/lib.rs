//! Gets Parquet, Arrow and the bytes of files and object stores to the GPU, under a budget.
//!
//! A [`Scan`] streams files of any size as [`DeviceBatch`]es. It sizes them by what they decode to,
//! and loads the next ones while your kernels run.
//!
//! ```no_run
//! use prefetch_core::{List, Manager};
//! use prefetch_io::Scan;
//!
//! # let context = cudarc::driver::CudaContext::new(0)?;
//! let (manager, stream) = (Manager::builder(&context).build()?, context.new_stream()?);
//! let scan = Scan::builder("s3://bucket/events").columns(["weight", "jet_pt"]).open()?;
//! for batch in scan.batches(&manager)? {
//!     let mut batch = batch?;
//!     let weight = batch.take::<f64>("weight", &stream)?;
//!     let jet_pt = batch.take::<List<f32>>("jet_pt", &stream)?;
//!     // Pass them to a `#[prefetch]` launch site, like any other columns.
//! }
//! # Ok::<(), prefetch_io::Error>(())
//! ```

mod arrow;
mod convert;
pub mod device;
mod error;
pub mod export;
mod files;
pub mod ipc;
mod parquet;
#[cfg(feature = "remote")]
mod remote;
mod scan;
mod settings;
mod source;
mod transfer;

pub use arrow::{ArrayParts, ArrowType, DeviceArray, DeviceBatch, Loader, TableSchema};
pub use convert::ColumnType;
pub use error::{Error, Result};
pub use files::{CuFile, File, Files, FilesBuilder, Pending};
/// The version of `object_store` whose stores [`Location::in_store`] takes.
#[cfg(feature = "remote")]
pub use object_store;
#[cfg(feature = "remote")]
pub use remote::RemoteOptions;
pub use scan::{Batches, Scan, ScanBuilder};
pub use settings::{check_settings, describe_settings};
pub use source::{Location, Source};
pub use transfer::{Contents, Target};
