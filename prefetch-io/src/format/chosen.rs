//! One column of a scan, as one file gives it.

use std::path::Path;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, NullArray, UInt32Array};
use arrow_data::ArrayData;
use arrow_schema::{ArrowError, Field, FieldRef};
use arrow_select::take::take;

use super::convert::ColumnType;
use super::place::Place;
use crate::arrow::{common, fixed_bytes, widen};
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub(crate) struct Chosen {
    /// What the batches call it, and its type there.
    pub field: FieldRef,
    pub origin: Origin,
    pub conversion: Option<ColumnType>,
    /// The types that were joined to make that one, each with a file that has it.
    pub variants: Arc<[(Field, Arc<Path>)]>,
}

#[derive(Clone, Debug)]
pub(crate) enum Origin {
    Stored(Place),
    /// Every row is the one of this array: a value from a folder's name, or null.
    Constant(ArrayRef),
}

impl Origin {
    pub fn null() -> Self {
        Self::Constant(Arc::new(NullArray::new(1)))
    }
}

impl Chosen {
    pub fn place(&self) -> Option<&Place> {
        match &self.origin {
            Origin::Stored(place) => Some(place),
            Origin::Constant(_) => None,
        }
    }

    /// Whether the file has no value for it.
    pub fn is_lacking(&self) -> bool {
        match &self.origin {
            Origin::Stored(place) => place.is_lacking,
            Origin::Constant(value) => value.data_type().is_null(),
        }
    }

    /// About what a row takes, if the file does not store it.
    pub fn constant_bytes(&self) -> usize {
        let Origin::Constant(value) = &self.origin else { return 0 };
        let text = value.data_type().is_string().then(|| value.to_data().buffers()[1].len());
        fixed_bytes(self.field.data_type()) + text.unwrap_or(0)
    }

    /// Some of its rows, which were trimmed, in the scan's type. They come from `file`.
    pub fn widen(&self, rows: ArrayData, file: &Path) -> Result<ArrayData> {
        let value = match widen(rows.clone(), self.field.data_type()) {
            Ok(rows) => return Ok(rows),
            Err(ArrowError::CastError(value)) => value,
            Err(cause) => return Err(Error::damaged(file, cause)),
        };
        let own = Field::new("", rows.data_type().clone(), true);
        let is_cause = |other: &Field| {
            common(&[&own, other])
                .is_some_and(|both| widen(rows.clone(), both.data_type()).is_err())
        };
        let others = self.variants.iter().filter(|(_, other)| **other != *file);
        let cause = others.clone().find(|(field, _)| is_cause(field)).or(others.clone().next());
        let problem = format!(
            "holds {value}, the type that it shares with {}; give both files one type, or read them apart",
            cause.map_or(file, |(_, other)| other).display()
        );
        Err(Error::column(file, self.field.name(), problem))
    }
}

/// The one row of `value`, so many times.
pub(crate) fn repeat(value: &dyn Array, rows: usize) -> Result<ArrayRef, ArrowError> {
    take(value, &UInt32Array::from_value(0, rows), None)
}
