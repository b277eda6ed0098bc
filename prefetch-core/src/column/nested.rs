//! Boolean, nullable, string and list columns from their parts, and views of those parts.

use std::sync::Arc;

use cudarc::driver::CudaStream;

use super::mode::Mode;
use super::{Array, Boolean, Column, DataType, List, Nullable, Uses, Utf8, View};
use crate::{Error, Manager, Result};

impl Array {
    pub(super) fn bits(
        manager: &Manager,
        stream: &Arc<CudaStream>,
        bytes: &[u8],
        len: usize,
    ) -> Result<Self> {
        let Some(bytes) = bytes.get(..len.div_ceil(8)) else {
            let message = format!("{len} rows need {} bytes, not {}", len.div_ceil(8), bytes.len());
            return Err(Error::InvalidArgument(message));
        };
        let Self::Values { buffer, .. } = Self::from_slice(manager, stream, bytes)? else {
            unreachable!("a slice gives values")
        };
        Ok(Self::Bits { buffer, len })
    }

    pub(super) fn list(stream: &Arc<CudaStream>, bounds: Box<[i32]>, child: Self) -> Result<Self> {
        let offsets = Self::from_slice(child.manager(), stream, &bounds)?.into();
        Ok(Self::List { offsets, bounds, child: child.into() })
    }
}

impl Column<Boolean> {
    /// A column of the first `len` bits of `bytes`, the least significant first.
    ///
    /// # Errors
    /// If there are too few bytes, memory runs out, or the driver fails.
    pub fn from_bits(
        manager: &Manager,
        stream: &Arc<CudaStream>,
        bytes: &[u8],
        len: usize,
    ) -> Result<Self> {
        Ok(Self::new(Array::bits(manager, stream, bytes, len)?, len))
    }
}

impl<T: DataType> Column<Nullable<T>> {
    /// A column of `values` that is null wherever `validity` is false. Nothing is copied.
    ///
    /// # Errors
    /// If the two differ in length or in manager.
    pub fn nullable(values: Column<T>, validity: Column<Boolean>) -> Result<Self> {
        Uses::check_same("nullable", values.manager(), validity.manager())?;
        if values.len != validity.len {
            let message = format!("{} values have {} validity bits", values.len, validity.len);
            return Err(Error::InvalidArgument(message));
        }
        let array =
            Array::Nullable { values: values.array.into(), validity: validity.array.into() };
        Ok(Self { name: values.name, ..Self::new(array, values.len) })
    }
}

impl<T: DataType> Column<List<T>> {
    /// A column whose row `i` is the rows `offsets[i]..offsets[i + 1]` of `child`.
    ///
    /// # Errors
    /// If the offsets are none, fall, or leave the child; or memory runs out, or the driver fails.
    pub fn list(stream: &Arc<CudaStream>, offsets: &[i32], child: Column<T>) -> Result<Self> {
        check_offsets(offsets, child.len)?;
        Ok(Self::new(Array::list(stream, offsets.into(), child.array)?, offsets.len() - 1))
    }
}

impl Column<Utf8> {
    /// A column whose row `i` is the bytes `offsets[i]..offsets[i + 1]` of `chars`.
    ///
    /// # Errors
    /// As for [`Column::list`].
    pub fn strings(stream: &Arc<CudaStream>, offsets: &[i32], chars: Column<u8>) -> Result<Self> {
        Column::list(stream, offsets, chars).map(|list| Self::new(list.array, list.len))
    }
}

fn check_offsets(offsets: &[i32], items: usize) -> Result<()> {
    let outside = |&offset: &i32| !usize::try_from(offset).is_ok_and(|offset| offset <= items);
    let message = if offsets.is_empty() {
        "there are no offsets, but even a column of no rows has one".into()
    } else if let Some(index) = offsets.iter().position(outside) {
        format!("offset {index} is {}, outside the child's {items} rows", offsets[index])
    } else if let Some(index) = offsets.windows(2).position(|row| row[0] > row[1]) {
        format!("offset {} is less than the one before it", index + 1)
    } else {
        return Ok(());
    };
    Err(Error::InvalidArgument(message))
}

impl<M: Mode> View<'_, Boolean, M> {
    /// Where its first row is in the byte that its pointer points to: 0 to 7.
    pub fn bit_offset(&self) -> u32 {
        (self.region.start % 8) as u32
    }
}

impl<'a, T: DataType, M: Mode> View<'a, Nullable<T>, M> {
    /// Its values, nulls' slots included, and its validity, so that a kernel can write both.
    pub fn into_parts(self) -> (View<'a, T, M>, View<'a, Boolean, M>) {
        let (values, validity) = self.region.nullable();
        (View::new(values), View::new(validity))
    }

    /// Its values, nulls' slots included.
    pub fn values(self) -> View<'a, T, M> {
        self.into_parts().0
    }

    /// Its validity: a null is false.
    pub fn validity(self) -> View<'a, Boolean, M> {
        self.into_parts().1
    }
}

impl<'a, T: DataType, M: Mode> View<'a, List<T>, M> {
    /// Its `len + 1` offsets, which count from the start of the whole column's child. So does the
    /// pointer that a kernel gets for the list itself.
    pub fn offsets(&self) -> View<'a, i32> {
        View::new(self.region.list().0)
    }

    /// The offset of its first row.
    pub fn first_offset(&self) -> usize {
        self.region.list().2.start
    }

    /// The rows of its child that it covers, from [`first_offset`](Self::first_offset) on.
    ///
    /// # Examples
    /// ```
    /// use prefetch_core::{Column, List};
    ///
    /// # let sim = prefetch_sim::Simulator::new().unwrap();
    /// # let (ctx, stream) = (sim.context(), sim.context().new_stream()?);
    /// # let manager = prefetch_core::Manager::builder(&ctx).budget(1 << 20).build()?;
    /// let lists = Column::<List<u8>>::from_values(&manager, &stream, &[vec![1, 2], vec![3]])?;
    /// let second = lists.slice(1..);
    /// assert_eq!((second.first_offset(), second.child().to_vec(&stream)?), (2, vec![3]));
    /// # Ok::<(), prefetch_core::Error>(())
    /// ```
    pub fn child(self) -> View<'a, T, M> {
        View::new(self.region.list().2)
    }
}

impl<'a, M: Mode> View<'a, Utf8, M> {
    /// The same strings, as lists of bytes.
    pub fn bytes(self) -> View<'a, List<u8>, M> {
        View::new(self.region)
    }

    /// Its `len + 1` offsets, which count from the pointer that a kernel gets for the strings.
    pub fn offsets(&self) -> View<'a, i32> {
        View::new(self.region.list().0)
    }
}
