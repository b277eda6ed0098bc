//! Takes columns apart, and gives their bytes another type. Nothing here copies or moves data.

use bytemuck::{AnyBitPattern, NoUninit};

use super::{Array, Boolean, Column, DataType, Element, List, Nullable, Utf8};
use crate::manager::Allocation;
use crate::{Error, Result};

impl<T: DataType> Column<T> {
    /// The same buffer as `len` rows of another type, which is laid out as `layout` says.
    fn retyped<U: DataType>(
        self,
        len: usize,
        layout: impl FnOnce(Allocation) -> Array,
    ) -> Column<U> {
        let (Array::Values { buffer, .. } | Array::Bits { buffer, .. }) = self.array else {
            unreachable!("only a column of one buffer is retyped")
        };
        Column { name: self.name, ..Column::new(layout(buffer), len) }
    }
}

impl<T: Element + NoUninit> Column<T> {
    /// The bytes of its values.
    pub fn into_bytes(self) -> Column<u8> {
        let len = self.len * size_of::<T>();
        self.retyped(len, |buffer| Array::Values { buffer, width: 1 })
    }
}

impl Column<Boolean> {
    /// The bytes of its bitmap.
    pub fn into_bytes(self) -> Column<u8> {
        let len = self.len.div_ceil(8);
        self.retyped(len, |buffer| Array::Values { buffer, width: 1 })
    }
}

impl Column<u8> {
    /// Its first bytes as `len` values.
    ///
    /// # Errors
    /// If it has too few bytes.
    pub fn into_values<T: Element + AnyBitPattern>(self, len: usize) -> Result<Column<T>> {
        let width = size_of::<T>();
        self.check_holds(len, len.saturating_mul(width))?;
        Ok(self.retyped(len, |buffer| Array::Values { buffer, width }))
    }

    /// Its first `len` bits, the least significant first.
    ///
    /// # Errors
    /// If it has too few bytes.
    pub fn into_bits(self, len: usize) -> Result<Column<Boolean>> {
        self.check_holds(len, len.div_ceil(8))?;
        Ok(self.retyped(len, |buffer| Array::Bits { buffer, len }))
    }

    fn check_holds(&self, rows: usize, bytes: usize) -> Result<()> {
        if bytes <= self.len {
            return Ok(());
        }
        Err(Error::InvalidArgument(format!("{rows} rows need {bytes} bytes, not {}", self.len)))
    }
}

impl<T: DataType> Column<Nullable<T>> {
    /// Its values, nulls' slots included, and its validity.
    pub fn into_parts(self) -> (Column<T>, Column<Boolean>) {
        let Array::Nullable { values, validity } = self.array else { unreachable!("nullable") };
        let values = Column { name: self.name, ..Column::new(*values, self.len) };
        (values, Column::new(*validity, self.len))
    }
}

impl<T: DataType> Column<List<T>> {
    /// Its `len + 1` offsets, and its child up to the last of them.
    pub fn into_parts(self) -> (Column<i32>, Column<T>) {
        let Array::List { offsets, bounds, child } = self.array else { unreachable!("a list") };
        let child = Column { name: self.name, ..Column::new(*child, bounds[self.len] as usize) };
        (Column::new(*offsets, self.len + 1), child)
    }
}

impl Column<Utf8> {
    /// Its `len + 1` offsets, and its bytes up to the last of them.
    pub fn into_parts(self) -> (Column<i32>, Column<u8>) {
        Column::<List<u8>> { name: self.name, ..Column::new(self.array, self.len) }.into_parts()
    }
}
