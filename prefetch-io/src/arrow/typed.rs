//! Which Arrow types each type of column stands for, and the ways between them.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, make_array};
use arrow_buffer::Buffer;
use arrow_data::ArrayData;
use arrow_schema::{DataType as Type, Field};
use cudarc::driver::CudaStream;
use prefetch_core::{Boolean, Column, Date32, Decimal64, Decimal128, View};

use super::{ArrayParts, DeviceArray};
use crate::Result;

pub(super) type Stream = Arc<CudaStream>;

/// A type of column that Arrow has too. It cannot be implemented elsewhere.
///
/// | column | is, in Arrow | is also made from |
/// | --- | --- | --- |
/// | integers, `f32`, `f64` | the same | for `i32` and `i64`: dates, times and durations |
/// | `Date32`, `Decimal64<S>`, `Decimal128<S>` | the same | any precision at that scale |
/// | `Boolean` | `Boolean` | |
/// | `Utf8` | `Utf8` | `LargeUtf8` |
/// | `List<T>` | `List` | `LargeList`, `FixedSizeList` |
/// | `Nullable<T>` | a nullable field | an array with no nulls |
///
/// Only `Nullable` takes an array that has nulls.
pub trait ArrowType: prefetch_core::DataType + Sealed + Sized {
    /// A field of this type.
    fn field(name: &str) -> Field;

    /// A copy of `rows` on the host, once every queued write has finished.
    ///
    /// # Errors
    /// If the driver fails, or a kernel has left a string that is not UTF-8.
    fn to_arrow(rows: View<'_, Self>, stream: &Arc<CudaStream>) -> Result<ArrayRef>;

    /// Whether `array` fits this type, given whether its own nulls are provided for.
    #[doc(hidden)]
    fn holds(array: &DeviceArray, nullable: bool) -> bool {
        (nullable || array.null_count() == 0) && Self::has_type_of(array)
    }

    #[doc(hidden)]
    fn has_type_of(array: &DeviceArray) -> bool;

    /// `array` has no offset, and this type holds it.
    #[doc(hidden)]
    fn from_array(array: DeviceArray, stream: &Stream) -> Result<Column<Self>>;

    #[doc(hidden)]
    fn into_array(column: Column<Self>, stream: &Stream) -> Result<DeviceArray>;
}

pub trait Sealed {}

pub(super) fn array_of<T: ArrowType>(len: usize, buffers: Vec<Column<u8>>) -> DeviceArray {
    DeviceArray::new(ArrayParts::plain(T::field("").data_type().clone(), len, buffers))
}

macro_rules! values {
    ($([$($scale:ident)?] $element:ty => $arrow:expr, $accepted:pat $(if $guard:expr)?,)+) => {$(
        impl<$(const $scale: u32)?> Sealed for $element {}

        impl<$(const $scale: u32)?> ArrowType for $element {
            fn field(name: &str) -> Field {
                Field::new(name, $arrow, false)
            }

            fn to_arrow(rows: View<'_, Self>, stream: &Stream) -> Result<ArrayRef> {
                values_to_arrow($arrow, rows.len(), bytemuck::cast_slice(&rows.to_vec(stream)?))
            }

            fn has_type_of(array: &DeviceArray) -> bool {
                matches!(*array.data_type(), $accepted $(if $guard)?)
            }

            fn from_array(mut array: DeviceArray, _: &Stream) -> Result<Column<Self>> {
                Ok(array.parts.buffers.remove(0).into_values(array.len())?)
            }

            fn into_array(column: Column<Self>, _: &Stream) -> Result<DeviceArray> {
                Ok(array_of::<Self>(column.len(), vec![column.into_bytes()]))
            }
        }
    )+};
}

values! {
    [] i8 => Type::Int8, Type::Int8,
    [] i16 => Type::Int16, Type::Int16,
    [] i32 => Type::Int32, Type::Int32 | Type::Date32 | Type::Time32(_),
    [] i64 => Type::Int64,
        Type::Int64 | Type::Date64 | Type::Time64(_) | Type::Timestamp(..) | Type::Duration(_),
    [] u8 => Type::UInt8, Type::UInt8,
    [] u16 => Type::UInt16, Type::UInt16,
    [] u32 => Type::UInt32, Type::UInt32,
    [] u64 => Type::UInt64, Type::UInt64,
    [] f32 => Type::Float32, Type::Float32,
    [] f64 => Type::Float64, Type::Float64,
    [] Date32 => Type::Date32, Type::Date32,
    [S] Decimal64<S> => Type::Decimal64(18, S as i8), Type::Decimal64(_, s) if s == S as i8,
    [S] Decimal128<S> => Type::Decimal128(38, S as i8), Type::Decimal128(_, s) if s == S as i8,
}

fn values_to_arrow(data_type: Type, len: usize, bytes: &[u8]) -> Result<ArrayRef> {
    let builder = ArrayData::builder(data_type).len(len).add_buffer(Buffer::from_slice_ref(bytes));
    Ok(make_array(builder.align_buffers(true).build()?))
}

impl Sealed for Boolean {}

impl ArrowType for Boolean {
    fn field(name: &str) -> Field {
        Field::new(name, Type::Boolean, false)
    }

    fn to_arrow(rows: View<'_, Self>, stream: &Stream) -> Result<ArrayRef> {
        Ok(Arc::new(BooleanArray::from(rows.to_vec(stream)?)))
    }

    fn has_type_of(array: &DeviceArray) -> bool {
        *array.data_type() == Type::Boolean
    }

    fn from_array(mut array: DeviceArray, _: &Stream) -> Result<Column<Self>> {
        Ok(array.parts.buffers.remove(0).into_bits(array.len())?)
    }

    fn into_array(column: Column<Self>, _: &Stream) -> Result<DeviceArray> {
        Ok(array_of::<Self>(column.len(), vec![column.into_bytes()]))
    }
}
