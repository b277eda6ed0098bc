//! What a scan needs of a file, and which format provides it.

use std::fmt::{Debug, Display};
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::Arc;

use arrow_array::ArrayRef;

use super::{Chosen, Selection};
use crate::ipc::IpcFile;
use crate::parquet::ParquetFile;
use crate::{Error, Result, Source};

/// One file, whose metadata has been read and checked.
pub(crate) trait Input: Debug + Send + Sync {
    fn name(&self) -> &Path;

    /// The wanted columns, in the order of the batches.
    fn columns(&self) -> &[Chosen];

    /// The number of pieces that decode apart from each other.
    fn parts(&self) -> usize;

    /// Starts to decode a part, in steps that should come to about `batch_bytes`. With `alone`,
    /// it keeps to this thread.
    fn decode(
        self: Arc<Self>,
        part: usize,
        batch_bytes: usize,
        alone: bool,
    ) -> Result<Box<dyn Decoder>>;

    /// The rows of all parts, if the metadata has them.
    fn rows(&self) -> Option<u64> {
        None
    }

    /// Whether the metadata counts a null in the wanted column of this index.
    fn declares_nulls(&self, _column: usize) -> bool {
        false
    }
}

/// A part that is being decoded. It is dropped after an error.
pub(crate) trait Decoder: Send {
    fn is_done(&self) -> bool;

    /// The next rows, or none if it turns out to be done. With `alone`, it keeps to this thread.
    fn next(&mut self, alone: bool) -> Result<Option<Rows>>;
}

/// Some rows of the wanted columns.
pub(crate) struct Rows {
    pub columns: Vec<ArrayRef>,
    pub len: usize,
}

/// Opens a file by its first bytes, whatever its name.
pub(super) fn open(source: &Source, selection: &Selection) -> Result<Arc<dyn Input>> {
    if source.len() < 8 {
        let problem = "is too short to be a Parquet or Arrow IPC file; copy or write it again";
        return Err(Error::invalid(source.name(), problem));
    }
    let stream = || Ok(Arc::new(IpcFile::stream(source.clone(), selection)?) as _);
    let problem = match &source.read(0..4)?[..] {
        b"PAR1" => return Ok(Arc::new(ParquetFile::open(source.clone(), selection)?)),
        b"ARRO" => return Ok(Arc::new(IpcFile::open(source.clone(), selection)?)),
        [0xff, 0xff, 0xff, 0xff] => return stream(),
        b"PARE" => "is encrypted Parquet, which is not supported; decrypt it first",
        b"FEA1" => "is version 1 of Feather, which is not supported; write it as version 2",
        // Before Arrow 0.15, a stream had no mark: it started with the length of its schema.
        _ if IpcFile::stream(source.clone(), &Selection::default()).is_ok() => return stream(),
        _ => "is not a Parquet file, nor Arrow IPC: it starts as neither does; convert it to one",
    };
    Err(Error::invalid(source.name(), problem))
}

/// Runs a step of a decoder, which panics on some kinds of damage instead of failing.
pub(crate) fn decoding<T, E: Display>(step: impl FnOnce() -> Result<T, E>) -> Result<T, String> {
    // The callers drop the decoder after any error, so its broken state is never seen.
    match panic::catch_unwind(AssertUnwindSafe(step)) {
        Ok(result) => result.map_err(|cause| cause.to_string()),
        Err(_) => Err("its bytes do not decode".into()),
    }
}
