//! Copies arrays between the host and a manager.

use std::sync::Arc;
use std::vec;

use arrow_array::{Array, ArrayRef, make_array};
use arrow_buffer::Buffer;
use arrow_data::ArrayData;
use arrow_schema::DataType;
use cudarc::driver::CudaStream;
use prefetch_core::{Column, Manager};

use super::{ArrayParts, DeviceArray, Dictionaries, offset_width, trim};
use crate::{Error, Result};

/// Makes a column of each of some buffers.
type Upload<'a> = &'a dyn Fn(&[&[u8]]) -> Result<Vec<Column<u8>>>;

impl DeviceArray {
    /// A copy of `array`. Of a slice, only its own rows are copied. Each buffer is allocated as
    /// [`Column::from_slice`] does it: loaded at once if there is room, and otherwise when needed.
    ///
    /// # Errors
    /// If memory runs out, or the driver fails.
    pub fn from_arrow(
        manager: &Manager,
        stream: &Arc<CudaStream>,
        array: &dyn Array,
    ) -> Result<Self> {
        let upload = |buffers: &[&[u8]]| Ok(Column::from_slices(manager, stream, buffers)?);
        Ok(Self::copies_of(&[array], &upload)?.remove(0))
    }

    pub(super) fn copies_of(arrays: &[&dyn Array], upload: Upload<'_>) -> Result<Vec<Self>> {
        let trimmed = arrays.iter().map(|&array| trim(array, Dictionaries::Whole));
        let trimmed = trimmed.collect::<Result<Vec<_>, _>>()?;
        let mut columns = upload(&Vec::from_iter(trimmed.iter().flat_map(buffers_of)))?.into_iter();
        Ok(trimmed.iter().map(|data| Self::from_trimmed(data, &mut columns)).collect())
    }

    /// Takes its buffers from `columns`, in the order of [`buffers_of`].
    fn from_trimmed(data: &ArrayData, columns: &mut vec::IntoIter<Column<u8>>) -> Self {
        let parts = ArrayParts {
            data_type: data.data_type().clone(),
            len: data.len(),
            offset: 0,
            null_count: data.null_count(),
            validity: data.nulls().and_then(|_| columns.next()),
            buffers: columns.take(data.buffers().len()).collect(),
            children: data
                .child_data()
                .iter()
                .map(|child| Self::from_trimmed(child, columns))
                .collect(),
        };
        let host_offsets = offset_width(data.data_type()).map(|_| data.buffers()[0].clone());
        Self { parts, host_offsets }
    }

    /// A copy on the host, once every queued write has finished. It is checked as Arrow checks any
    /// array.
    ///
    /// # Errors
    /// If the array is not valid, or the driver fails.
    pub fn to_arrow(&self, stream: &Arc<CudaStream>) -> Result<ArrayRef> {
        self.to_data(stream).map(make_array)
    }

    /// Checks its offsets, keys and strings, on a copy in host memory. Only an array that was made
    /// of parts, imported, or read from device memory can fail this.
    ///
    /// # Errors
    /// As for [`to_arrow`](Self::to_arrow).
    pub fn validate(&self, stream: &Arc<CudaStream>) -> Result<()> {
        self.to_data(stream).map(drop)
    }

    fn to_data(&self, stream: &Arc<CudaStream>) -> Result<ArrayData> {
        let download = |bytes: &Column<u8>| Ok(Buffer::from_vec(bytes.to_vec(stream)?));
        let children = self.children().iter().map(|child| child.to_data(stream));
        let builder = ArrayData::builder(self.data_type().clone())
            .len(self.len())
            .offset(self.offset())
            .null_bit_buffer(self.validity().map(download).transpose()?)
            .buffers(self.buffers().iter().map(download).collect::<Result<_>>()?)
            .child_data(children.collect::<Result<_>>()?);
        Ok(builder.align_buffers(true).build()?)
    }

    /// A column starts at the start of its buffers, so an array that does not is copied.
    pub(super) fn without_offset(self, stream: &Arc<CudaStream>) -> Result<Self> {
        match self.manager() {
            Some(manager) if self.has_offset() => {
                Self::from_arrow(manager, stream, &self.to_arrow(stream)?)
            }
            _ => Ok(self),
        }
    }

    fn has_offset(&self) -> bool {
        self.offset() > 0 || self.children().iter().any(Self::has_offset)
    }

    fn manager(&self) -> Option<&Manager> {
        let own = self.buffers().first().map(Column::manager);
        own.or_else(|| self.children().iter().find_map(Self::manager))
    }

    /// The offsets of a string or list array that has no offset of its own, in 32 bits.
    pub(super) fn offsets(&self, stream: &Arc<CudaStream>) -> Result<Vec<i32>> {
        let too_many = |_| {
            let advice = "a column's offsets have 32 bits, so slice it or use smaller batches";
            Error::Arrow(format!("{} has 2^31 items or more; {advice}", self.data_type()))
        };
        if let DataType::FixedSizeList(_, width) = *self.data_type() {
            let offsets = (0..=self.len()).map(|row| i32::try_from(row * width as usize));
            return offsets.map(|offset| offset.map_err(too_many)).collect();
        }
        let bytes = match &self.host_offsets {
            _ if self.is_empty() => return Ok(vec![0]),
            Some(bytes) => bytes.clone(),
            None => Buffer::from_vec(self.buffers()[0].to_vec(stream)?),
        };
        let count = self.len() + 1;
        if offset_width(self.data_type()) == Some(4) {
            return Ok(bytes.as_chunks().0[..count]
                .iter()
                .map(|&o| i32::from_le_bytes(o))
                .collect());
        }
        let offsets = bytes.as_chunks().0[..count].iter().map(|&o| i64::from_le_bytes(o));
        offsets.map(|offset| i32::try_from(offset).map_err(too_many)).collect()
    }
}

fn buffers_of(trimmed: &ArrayData) -> Vec<&[u8]> {
    let validity = trimmed.nulls().map(|nulls| &nulls.validity()[..trimmed.len().div_ceil(8)]);
    let own = validity.into_iter().chain(trimmed.buffers().iter().map(Buffer::as_slice));
    own.chain(trimmed.child_data().iter().flat_map(buffers_of)).collect()
}
