//! A column as an operation reads it: any range of rows, in pieces that one launch can take.

use std::ops::Range;

use prefetch_core::{Boolean, ChunkedColumn, Element, Nullable, View, in_step};

use super::job::cut;
use super::{MaybeNull, Scalar};
use crate::Result;

/// A borrowed column for an operation to read. Every `&ChunkedColumn` converts into one.
#[derive(Clone, Debug)]
pub struct Input<'a, F: MaybeNull> {
    pieces: Vec<Piece<'a, F::Scalar>>,
}

/// Rows that are side by side in memory.
#[derive(Clone, Copy, Debug)]
pub(super) struct Piece<'a, T> {
    /// The number of its first row.
    pub(super) start: usize,
    pub(super) values: View<'a, T>,
    pub(super) validity: Option<View<'a, Boolean>>,
}

impl<'a, T: Scalar + Element> Input<'a, Nullable<T>> {
    /// `values`, but NULL wherever `mask` is false. Nothing is copied.
    ///
    /// A NULL key matches nothing, so this filters one side of an inner join for free, and the
    /// join's result still has the rows' own numbers.
    ///
    /// # Errors
    ///
    /// If the two differ in length.
    pub fn masked(
        values: &'a ChunkedColumn<T>,
        mask: Option<&'a ChunkedColumn<Boolean>>,
    ) -> Result<Self> {
        let piece = |(start, (values, validity))| Piece { start, values, validity };
        Ok(Self { pieces: in_step((values, mask))?.map(piece).collect() })
    }
}

impl<'a, F: MaybeNull> From<&'a ChunkedColumn<F>> for Input<'a, F> {
    fn from(column: &'a ChunkedColumn<F>) -> Self {
        let mut end = 0;
        let pieces = column.chunks().iter().map(|chunk| {
            let (values, validity) = F::split(chunk.view());
            end += chunk.len();
            Piece { start: end - chunk.len(), values, validity }
        });
        Self { pieces: pieces.collect() }
    }
}

impl<'a, F: MaybeNull> Input<'a, F> {
    pub(super) fn len(&self) -> usize {
        self.pieces.last().map_or(0, Piece::end)
    }

    /// The pieces that make up `rows`, each with at least one row and at most `most`.
    pub(super) fn pieces(
        &self,
        rows: Range<usize>,
        most: usize,
    ) -> impl Iterator<Item = Piece<'a, F::Scalar>> {
        let Range { start, end } = rows;
        let from = &self.pieces[self.pieces.partition_point(|piece| piece.end() <= start)..];
        from.iter().take_while(move |piece| piece.start < end).flat_map(move |piece| {
            cut(start.max(piece.start)..end.min(piece.end()), most).map(|rows| piece.part(rows))
        })
    }
}

impl<T: Scalar> Piece<'_, T> {
    pub(super) fn len(&self) -> usize {
        self.values.len()
    }

    pub(super) fn end(&self) -> usize {
        self.start + self.len()
    }

    /// That of its validity, and of Boolean values. Only a column's own validity goes with those.
    pub(super) fn bit_offset(&self) -> u32 {
        self.validity.map_or(T::bit_offset(self.values), |bits| bits.bit_offset())
    }

    fn part(self, rows: Range<usize>) -> Self {
        let within = rows.start - self.start..rows.end - self.start;
        Self {
            start: rows.start,
            values: self.values.slice(within.clone()),
            validity: self.validity.map(|bits| bits.slice(within)),
        }
    }
}
