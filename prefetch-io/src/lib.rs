//! Reads Parquet into the types that kernels take, whoever wrote it.
//!
//! Writers disagree on how to store a decimal, a date or a string, and the files of one table may
//! disagree with each other. A [`ParquetScan`] is told which columns are wanted and as what
//! [`ColumnType`], and yields Arrow batches of exactly that. A value that does not convert exactly
//! is an error, never a rounded number.
//!
//! ```no_run
//! use prefetch_io::{ColumnType, ParquetScan};
//!
//! let columns = [("l_shipdate", ColumnType::Date), ("l_tax", ColumnType::Decimal { scale: 2 })];
//! let scan = ParquetScan::open("tpch/lineitem", &columns)?;
//! // Row groups are independent, so each can go to its own thread.
//! for row_group in 0..scan.row_groups() {
//!     for batch in scan.read(row_group)? {
//!         println!("{} rows", batch?.num_rows());
//!     }
//! }
//! # Ok::<(), prefetch_io::Error>(())
//! ```

mod arrow;
mod convert;
pub mod device;
mod error;
pub mod export;
mod file;
mod files;
mod listing;
#[cfg(feature = "remote")]
mod remote;
mod scan;
mod settings;
mod source;
mod transfer;

pub use arrow::{ArrayParts, ArrowType, DeviceArray, DeviceBatch, TableSchema};
pub use convert::ColumnType;
pub use error::{Error, Result};
pub use files::{CuFile, File, Files, FilesBuilder, Pending};
/// The version of `object_store` whose stores [`Location::in_store`] takes.
#[cfg(feature = "remote")]
pub use object_store;
#[cfg(feature = "remote")]
pub use remote::RemoteOptions;
pub use scan::{Batches, ParquetScan};
pub use source::{Location, Source};
pub use transfer::{Contents, Target};
