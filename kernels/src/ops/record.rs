//! Records: rows as 64-bit words, which is the form in which they are hashed and partitioned.
//!
//! Only packing and unpacking know a column's type, so all that lies between is written once, for
//! keys of any number and type. `cuda/ops/record.cuh` has the layout.

use std::ops::Range;

use cudarc::driver::DeviceRepr;
use prefetch_core::{Boolean, Column, View, ViewMut, prefetch};

use super::job::Job;
use super::output::Output;
use super::scalar::Type;
use super::{Input, MaybeNull, Scalar};
use crate::Result;

/// A tag has a NULL bit for this many fields.
pub(super) const MOST_FIELDS: usize = 16;
const FIRST_NULL_BIT: usize = 64 - MOST_FIELDS;
/// In a tag: the record has been fetched, matched, or merged into another.
pub(super) const DONE: u64 = 1 << (FIRST_NULL_BIT - 1);

/// What a field is for, which decides its form.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub(super) enum Role {
    Key,
    /// A key with room for 16 bytes, for the value that a gather puts in its place.
    Wide,
    Count,
    Sum,
    FloatSum,
    Min,
    Max,
    UnsignedMin,
    UnsignedMax,
}

/// Where a field is in its record, and what it holds.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(super) struct Field {
    pub(super) index: u32,
    pub(super) word: u32,
    pub(super) role: Role,
    pub(super) of_type: Type,
}

/// A record's length, and how many of its fields, from the first, are keys.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(super) struct Shape {
    pub(super) words: u32,
    pub(super) keys: u32,
}

// SAFETY: it is `repr(C)`, and holds only integers.
unsafe impl DeviceRepr for Field {}
// SAFETY: as above.
unsafe impl DeviceRepr for Shape {}

impl Role {
    pub(super) fn words(self) -> u32 {
        match self {
            Self::Sum => 3,
            Self::Wide => 2,
            _ => 1,
        }
    }
}

impl Shape {
    pub(super) fn bytes(self) -> usize {
        self.words as usize * size_of::<u64>()
    }

    /// The bits of a tag that say that a key is NULL.
    pub(super) fn null_keys(self) -> u64 {
        ((1 << self.keys) - 1) << FIRST_NULL_BIT
    }

    fn words_of(self, rows: Range<usize>) -> Range<usize> {
        rows.start * self.words as usize..rows.end * self.words as usize
    }
}

/// Records side by side in one buffer.
pub(super) struct Records {
    pub(super) words: Column<u64>,
    pub(super) shape: Shape,
}

impl Records {
    pub(super) fn uninit(job: Job<'_>, shape: Shape, rows: usize) -> Result<Self> {
        Ok(Self { words: job.uninit(shape.words_of(0..rows).end)?.with_name("records"), shape })
    }

    /// The same records, resident until they are dropped.
    pub(super) fn kept(self, job: Job<'_>) -> Result<Self> {
        Ok(Self { words: job.keep(self.words)?, ..self })
    }

    pub(super) fn len(&self) -> usize {
        self.words.len() / self.shape.words as usize
    }

    pub(super) fn slice(&self, rows: Range<usize>) -> View<'_, u64> {
        self.words.slice(self.shape.words_of(rows))
    }

    pub(super) fn slice_mut(&mut self, rows: Range<usize>) -> ViewMut<'_, u64> {
        self.words.slice_mut(self.shape.words_of(rows))
    }

    /// Makes a column of one field of some records. With `first_row`, those are the rows from that
    /// one on, in any order. A field's word in `overflowed` is set if one of its sums is too large.
    #[prefetch(self, out, overflowed, key = job.key)]
    pub(super) fn unpack<F: MaybeNull>(
        &self,
        job: Job<'_>,
        records: Range<usize>,
        field: Field,
        first_row: Option<usize>,
        overflowed: Option<&mut Column<u32>>,
    ) -> Result<Column<F>> {
        let mut out = Output::<F>::new(job, records.len())?;
        let field = Field {
            of_type: Type { width: size_of::<F::Scalar>() as u32, ..field.of_type },
            ..field
        };
        let (by_row, first_row) = (u32::from(first_row.is_some()), first_row.unwrap_or(0) as u64);
        let (kernel, rows) = (&job.kernels.record_unpack, records.len() as u32);

        let mut launch = job.stream.launch_builder(&kernel.function);
        launch.arg(self.slice(records)).arg(&self.shape).arg(&rows).arg(&field);
        launch.arg(&by_row).arg(&first_row);
        launch.arg(out.values.overwrite()).arg(out.validity.as_mut()).arg(overflowed);
        // SAFETY: these are the kernel's parameters. The output has a row of the field's width for
        // each record, and a group-by, which alone has sums, passes a word for each field.
        unsafe { launch.launch(kernel.config(rows as usize)) }?;
        out.finish(job)
    }
}

/// Something that fills a field.
pub(super) trait Pack {
    fn rows(&self) -> usize;

    /// Writes `field` of all of `records`, from the rows that start at `first`.
    fn pack(&self, job: Job<'_>, first: usize, records: &mut Records, field: Field) -> Result<()>;
}

impl<F: MaybeNull> Pack for Input<'_, F> {
    fn rows(&self) -> usize {
        self.len()
    }

    fn pack(&self, job: Job<'_>, first: usize, records: &mut Records, field: Field) -> Result<()> {
        let most = job.batch_rows(size_of::<F::Scalar>());
        self.pieces(first..first + records.len(), most).try_for_each(|piece| {
            let values = (field.role != Role::Count).then_some(piece.values);
            let within = piece.start - first..piece.end() - first;
            let column = (values, piece.validity, piece.bit_offset());
            record_pack(job, column, piece.start, records, within, field)
        })
    }
}

/// So many rows, none of them NULL, for counting.
pub(super) struct Blank(pub(super) usize);

impl Pack for Blank {
    fn rows(&self) -> usize {
        self.0
    }

    fn pack(&self, job: Job<'_>, first: usize, records: &mut Records, field: Field) -> Result<()> {
        let all = 0..records.len();
        record_pack::<u64>(job, (None, None, 0), first, records, all, field)
    }
}

#[prefetch(values, validity, records, key = job.key)]
fn record_pack<T: Scalar>(
    job: Job<'_>,
    (values, validity, bit_offset): (Option<View<'_, T>>, Option<View<'_, Boolean>>, u32),
    first_row: usize,
    records: &mut Records,
    within: Range<usize>,
    field: Field,
) -> Result<()> {
    let (shape, rows, first_row) = (records.shape, within.len() as u32, first_row as u64);

    let kernel = &job.kernels.record_pack;
    let mut launch = job.stream.launch_builder(&kernel.function);
    launch.arg(values).arg(validity).arg(&bit_offset).arg(&rows).arg(&first_row);
    launch.arg(records.slice_mut(within)).arg(&shape).arg(&field);
    // SAFETY: these are the kernel's parameters. There is a record for each row, the field lies in
    // it and has the type of the values, and a count reads no values.
    unsafe { launch.launch(kernel.config(rows as usize)) }?;
    Ok(())
}
