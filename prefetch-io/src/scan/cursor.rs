//! Cuts what a part decodes to into batches of a bounded size.
//!
//! A decoder can only estimate how many rows make a batch: a few long strings or lists can make
//! them any size. So each batch is measured here, before any of it goes to the device.

use std::path::Path;
use std::sync::Arc;

use arrow_array::{RecordBatch, make_array};
use arrow_data::ArrayData;
use arrow_schema::SchemaRef;

use crate::arrow::{Dictionaries, fixed_bytes, record_batch, trim, trimmed_bytes};
use crate::format::{Chosen, Decoder, Input, Origin, Rows, decoding, repeat};
use crate::{Error, Result};

/// No batch has more rows than it would if each took this much, though runs and nulls take less.
const LEAST_ROW_BYTES: usize = 2;

/// A place in one part of an input.
pub(super) struct Cursor {
    input: Arc<dyn Input>,
    part: usize,
    /// That of its batches.
    schema: SchemaRef,
    batch_bytes: usize,
    /// Absent until the first step, so that a part is opened by a thread of the pool.
    decoder: Option<Box<dyn Decoder>>,
    /// Decoded, and not yet yielded from `start` on.
    rest: Rows,
    start: usize,
    /// The rows to try for the next batch.
    guess: usize,
}

impl Cursor {
    pub fn new(input: Arc<dyn Input>, part: usize, schema: SchemaRef, batch_bytes: usize) -> Self {
        let rest = Rows { columns: Vec::new(), len: 0 };
        Self { input, part, schema, batch_bytes, decoder: None, rest, start: 0, guess: 0 }
    }

    pub fn file_name(&self) -> &Path {
        self.input.name()
    }

    pub fn is_done(&self) -> bool {
        self.start == self.rest.len && self.decoder.as_ref().is_some_and(|d| d.is_done())
    }

    /// The next batch, which has rows, and its bytes. With `alone`, it is decoded on this thread.
    pub fn next(&mut self, alone: bool) -> Result<Option<(RecordBatch, usize)>> {
        let (input, part) = (self.input.clone(), self.part);
        while self.start == self.rest.len {
            let decoder = match &mut self.decoder {
                Some(decoder) => decoder,
                // Aiming low saves cutting a few rows off most batches.
                unopened => {
                    unopened.insert(input.clone().decode(part, self.batch_bytes / 4 * 3, alone)?)
                }
            };
            let Some(rows) = decoder.next(alone)? else { return Ok(None) };
            (self.guess, self.start, self.rest) = (rows.len, 0, rows);
        }
        let batch = decoding(|| Ok::<_, Error>(self.cut()));
        let batch = batch.map_err(|cause| Error::damaged(input.name(), cause))??;
        if self.start == self.rest.len {
            self.rest.columns.clear();
        }
        Ok(Some(batch))
    }

    /// Searches for a number of rows that fill at least half of a batch. The first try is nearly
    /// always right, and the next is in proportion; only uneven rows need bisection.
    fn cut(&mut self) -> Result<(RecordBatch, usize)> {
        let limit = self.batch_bytes;
        let most = limit / self.unread_row_bytes().max(LEAST_ROW_BYTES);
        let most = (self.rest.len - self.start).min(most).max(1);
        let (mut too_few, mut too_many) = (0, most + 1);
        let (mut rows, mut dictionaries) = (self.guess.clamp(1, most), Dictionaries::Whole);
        loop {
            let columns = self.columns(rows, dictionaries)?;
            let bytes = columns.iter().map(trimmed_bytes).sum::<usize>();
            self.guess = (rows as f64 * limit as f64 / bytes.max(1) as f64 * 0.875) as usize;
            if bytes > limit && dictionaries == Dictionaries::Whole {
                // A dictionary can be larger than a batch, and then no number of rows would fit.
                dictionaries = Dictionaries::Used;
                continue;
            } else if bytes > limit && rows > too_few.max(1) {
                too_many = rows;
            } else if bytes < limit / 2 && rows + 1 < too_many {
                too_few = rows;
            } else {
                self.start += rows;
                let columns = columns.into_iter().map(make_array).collect();
                let batch = record_batch(self.schema.clone(), columns, rows);
                return Ok((batch.map_err(|it| Error::damaged(self.file_name(), it))?, bytes));
            }
            rows = match too_few > 0 && too_many <= most {
                true => too_few.midpoint(too_many),
                false => self.guess.clamp(too_few + 1, too_many - 1),
            };
        }
    }

    /// About what a row takes in the columns that have taken no memory so far.
    fn unread_row_bytes(&self) -> usize {
        let columns = self.input.columns().iter();
        let stored = columns.clone().filter(|column| column.place().is_some());
        let nulls = stored.zip(&self.rest.columns).filter(|(_, array)| array.data_type().is_null());
        let nulls = nulls.map(|(column, _)| fixed_bytes(column.field.data_type()));
        nulls.chain(columns.map(Chosen::constant_bytes)).fold(0, usize::saturating_add)
    }

    /// The next rows of each wanted column, in the scan's types.
    fn columns(&self, rows: usize, dictionaries: Dictionaries) -> Result<Vec<ArrayData>> {
        let (file, mut stored) = (self.file_name(), self.rest.columns.iter());
        let column = |column: &Chosen| {
            let array = match &column.origin {
                Origin::Stored(_) => {
                    Ok(stored.next().expect("it was read").slice(self.start, rows))
                }
                Origin::Constant(value) => repeat(value, rows),
            };
            let trimmed = array.and_then(|array| trim(&array, dictionaries));
            column.widen(trimmed.map_err(|cause| Error::damaged(file, cause))?, file)
        };
        self.input.columns().iter().map(column).collect()
    }
}
