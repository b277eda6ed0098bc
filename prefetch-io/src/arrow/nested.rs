//! Strings, lists and nullable values between typed columns and Arrow.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, ListArray, StringArray, make_array};
use arrow_buffer::{Buffer, NullBuffer, OffsetBuffer};
use arrow_schema::{DataType as Type, Field};
use prefetch_core::{Column, List, Nullable, Utf8, View};

use super::typed::{Sealed, Stream, array_of};
use super::{ArrowType, DeviceArray};
use crate::{Error, Result};

impl Sealed for Utf8 {}
impl<T> Sealed for List<T> {}
impl<T> Sealed for Nullable<T> {}

impl ArrowType for Utf8 {
    fn field(name: &str) -> Field {
        Field::new(name, Type::Utf8, false)
    }

    fn to_arrow(rows: View<'_, Self>, stream: &Stream) -> Result<ArrayRef> {
        let bytes = Buffer::from_vec(rows.bytes().child().to_vec(stream)?);
        Ok(Arc::new(StringArray::try_new(from_zero(rows.offsets(), stream)?, bytes, None)?))
    }

    fn has_type_of(array: &DeviceArray) -> bool {
        matches!(array.data_type(), Type::Utf8 | Type::LargeUtf8)
    }

    fn from_array(mut array: DeviceArray, stream: &Stream) -> Result<Column<Self>> {
        Ok(Column::strings(stream, &array.offsets(stream)?, array.parts.buffers.remove(1))?)
    }

    fn into_array(column: Column<Self>, _: &Stream) -> Result<DeviceArray> {
        let (len, (offsets, bytes)) = (column.len(), column.into_parts());
        Ok(array_of::<Self>(len, vec![offsets.into_bytes(), bytes]))
    }
}

impl<T: ArrowType> ArrowType for List<T> {
    fn field(name: &str) -> Field {
        Field::new_list(name, T::field(Field::LIST_FIELD_DEFAULT_NAME), false)
    }

    fn to_arrow(rows: View<'_, Self>, stream: &Stream) -> Result<ArrayRef> {
        let item = T::field(Field::LIST_FIELD_DEFAULT_NAME).into();
        let (offsets, items) = (from_zero(rows.offsets(), stream)?, rows.child());
        Ok(Arc::new(ListArray::try_new(item, offsets, T::to_arrow(items, stream)?, None)?))
    }

    fn has_type_of(array: &DeviceArray) -> bool {
        matches!(array.data_type(), Type::List(_) | Type::LargeList(_) | Type::FixedSizeList(..))
            && array.children()[0].is::<T>()
    }

    fn from_array(mut array: DeviceArray, stream: &Stream) -> Result<Column<Self>> {
        let offsets = array.offsets(stream)?;
        Ok(Column::list(stream, &offsets, T::from_array(array.parts.children.remove(0), stream)?)?)
    }

    fn into_array(column: Column<Self>, stream: &Stream) -> Result<DeviceArray> {
        let (len, (offsets, items)) = (column.len(), column.into_parts());
        let mut array = array_of::<Self>(len, vec![offsets.into_bytes()]);
        array.parts.children.push(T::into_array(items, stream)?);
        Ok(array)
    }
}

impl<T: ArrowType> ArrowType for Nullable<T> {
    fn field(name: &str) -> Field {
        T::field(name).with_nullable(true)
    }

    fn to_arrow(rows: View<'_, Self>, stream: &Stream) -> Result<ArrayRef> {
        let values = T::to_arrow(rows.values(), stream)?;
        let nulls = NullBuffer::from(rows.validity().to_vec(stream)?);
        let nulls = NullBuffer::union(Some(&nulls), values.nulls());
        Ok(make_array(values.into_data().into_builder().nulls(nulls).build()?))
    }

    fn holds(array: &DeviceArray, _: bool) -> bool {
        T::holds(array, true)
    }

    fn has_type_of(array: &DeviceArray) -> bool {
        T::has_type_of(array)
    }

    fn from_array(mut array: DeviceArray, stream: &Stream) -> Result<Column<Self>> {
        let (len, validity) = (array.len(), array.parts.validity.take());
        let values = T::from_array(array, stream)?;
        let validity = match validity {
            Some(bytes) => bytes.into_bits(len)?,
            None => Column::from_bits(values.manager(), stream, &vec![!0; len.div_ceil(8)], len)?,
        };
        Ok(Column::nullable(values, validity)?)
    }

    fn into_array(column: Column<Self>, stream: &Stream) -> Result<DeviceArray> {
        let (values, validity) = column.into_parts();
        let (mut array, validity) = (T::into_array(values, stream)?, validity.into_bytes());
        if array.validity().is_some() {
            let problem = "an Arrow array has one validity, so `Nullable` cannot hold `Nullable`";
            return Err(Error::Arrow(problem.into()));
        }
        let valid =
            Buffer::from_vec(validity.to_vec(stream)?).count_set_bits_offset(0, array.len());
        array.parts.null_count = array.len() - valid;
        array.parts.validity = Some(validity);
        Ok(array)
    }
}

/// A view's offsets count from the start of its column, and a copy's from its own.
fn from_zero(offsets: View<'_, i32>, stream: &Stream) -> Result<OffsetBuffer<i32>> {
    let offsets = offsets.to_vec(stream)?;
    Ok(OffsetBuffer::new(offsets.iter().map(|offset| offset - offsets[0]).collect()))
}
