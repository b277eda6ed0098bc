//! What a scan needs of a file, in any format.

use std::any::Any;
use std::fmt::{Debug, Display};
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::Fields;

use super::chosen::Chosen;
use super::place::Place;
use crate::Result;

/// One file, whose metadata has been read and checked. It is pruned and given its columns, and
/// then shared.
pub(crate) trait Input: Any + Debug + Send + Sync {
    fn name(&self) -> &Path;

    /// The columns that it stores.
    fn fields(&self) -> &Fields;

    /// For each part, the least and the greatest value at a place, if those are known. Dates count in
    /// days. The error is for a type that has no such values.
    fn extremes(&self, _place: &Place) -> Result<Vec<Option<[f64; 2]>>, String> {
        Ok(vec![None; self.parts()])
    }

    /// Drops each part that is `false` here.
    fn keep_parts(&mut self, kept: &[bool]);

    /// Fails if it cannot give these columns.
    fn choose(&mut self, columns: Vec<Chosen>) -> Result<()>;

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

/// Some rows of those wanted columns that the file stores, in its own types.
pub(crate) struct Rows {
    pub columns: Vec<ArrayRef>,
    pub len: usize,
}

/// Runs a step of a decoder, which panics on some kinds of damage instead of failing.
pub(crate) fn decoding<T, E: Display>(step: impl FnOnce() -> Result<T, E>) -> Result<T, String> {
    // The callers drop the decoder after any error, so its broken state is never seen.
    match panic::catch_unwind(AssertUnwindSafe(step)) {
        Ok(result) => result.map_err(|cause| cause.to_string()),
        Err(_) => Err("its bytes do not decode".into()),
    }
}
