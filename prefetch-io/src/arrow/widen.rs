//! Gives an array the type that [`common`](super::common) found for it and others.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, make_array};
use arrow_cast::cast;
use arrow_cast::display::array_value_to_string;
use arrow_data::ArrayData;
use arrow_schema::{ArrowError, DataType, Field, FieldRef};
use arrow_select::take::take;

use super::by_name::by_name;
use super::layout::{child_fields, child_types, offset_width, with_item};
use super::trim::{Dictionaries, trim};

type Result<T> = std::result::Result<T, ArrowError>;

/// The same rows as a trimmed array, and trimmed too. A value that would change is a
/// [`CastError`](ArrowError::CastError), which says what it is.
pub(crate) fn widen(data: ArrayData, to: &DataType) -> Result<ArrayData> {
    use DataType::*;
    let from = &data.data_type().clone();
    let children = match (from, to) {
        _ if from == to => return Ok(data),
        (Null, _) => return Ok(ArrayData::new_null(to, data.len())),
        (Struct(_), Struct(fields)) => {
            let union = by_name(&[child_fields(to), child_fields(from)]);
            let child = |(field, places): (&FieldRef, Vec<(usize, usize)>)| {
                let own = places.get(1).map(|&(_, place)| data.child_data()[place].clone());
                let own = own.unwrap_or_else(|| ArrayData::new_null(&Null, data.len()));
                widen(own, field.data_type())
            };
            fields.iter().zip(union).map(child).collect::<Result<_>>()?
        }
        (Map(..), Map(entry, _)) => {
            let entries = &data.child_data()[0];
            let pair = widen_children(entries, entry.data_type())?;
            vec![rebuild(entries.clone(), entry.data_type(), pair)?]
        }
        (Dictionary(own, _), Dictionary(keys, _)) if own == keys => widen_children(&data, to)?,
        (Dictionary(..), _) => {
            let array = make_array(data);
            let coded = array.as_any_dictionary();
            return widen(trimmed(&take(coded.values(), coded.keys(), None)?)?, to);
        }
        _ if from.is_list() => {
            let (items, own) =
                (widen_children(&data, to)?, with_item(from, child_fields(to)[0].clone()));
            let lists = rebuild(data, &own, items)?;
            return if own == *to { Ok(lists) } else { trimmed(&cast(&make_array(lists), to)?) };
        }
        _ if is_laid_out_as(from, to) => Vec::new(),
        _ => return trimmed(&cast_exactly(&make_array(data), to)?),
    };
    rebuild(data, to, children)
}

/// Whether an array's buffers are, as they stand, those that [`widen`] would make of it.
pub(crate) fn is_laid_out_as(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    let are_alike = |from: &DataType, to: &DataType| {
        child_types(from).into_iter().zip(child_types(to)).all(|(a, b)| is_laid_out_as(a, b))
    };
    match (from, to) {
        (List(_), List(_)) | (LargeList(_), LargeList(_)) => are_alike(from, to),
        (Map(a, _), Map(b, _)) => are_alike(a.data_type(), b.data_type()),
        (Struct(a), Struct(b)) => {
            let [a, b] = [a, b].map(|fields| fields.iter().map(AsRef::as_ref).map(Field::name));
            a.eq(b) && are_alike(from, to)
        }
        (Timestamp(a, _), Timestamp(b, _)) => a == b,
        (Decimal32(_, a), Decimal32(_, b)) | (Decimal64(_, a), Decimal64(_, b)) => a == b,
        (Decimal128(_, a), Decimal128(_, b)) | (Decimal256(_, a), Decimal256(_, b)) => a == b,
        _ => from == to,
    }
}

fn widen_children(data: &ArrayData, to: &DataType) -> Result<Vec<ArrayData>> {
    let children = data.child_data().iter().zip(child_types(to));
    children.map(|(child, to)| widen(child.clone(), to)).collect()
}

fn rebuild(data: ArrayData, to: &DataType, children: Vec<ArrayData>) -> Result<ArrayData> {
    data.into_builder().data_type(to.clone()).child_data(children).build()
}

fn trimmed(array: &dyn Array) -> Result<ArrayData> {
    trim(array, Dictionaries::Whole)
}

/// A cast makes a null of what overflows, but rounds a long integer to a float in silence.
fn cast_exactly(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let (from, wide) = (array.data_type(), cast(array, to)?);
    let changed = if to.is_floating() && matches!(from, DataType::Int64 | DataType::UInt64) {
        let back = cast(&wide, from)?;
        let differs = |&row: &usize| *back.slice(row, 1) != *array.slice(row, 1);
        (*back != **array).then(|| (0..array.len()).find(differs))
    } else {
        let is_lost = |&row: &usize| wide.is_null(row) && array.is_valid(row);
        (wide.null_count() > array.null_count()).then(|| (0..array.len()).find(is_lost))
    };
    let Some(row) = changed.flatten() else { return Ok(wide) };
    // A time may lie beyond the calendar, or in a zone of which only a database knows.
    let shown = if from.is_temporal() { &cast(array, &DataType::Int64)? } else { array };
    let value = array_value_to_string(shown, row)?;
    Err(ArrowError::CastError(format!("{value} as {from}, which would change as {to}")))
}

/// About what a row that is null, or the same as every other, takes in this type.
pub(crate) fn fixed_bytes(to: &DataType) -> usize {
    match to {
        DataType::FixedSizeBinary(width) => *width as usize,
        DataType::FixedSizeList(item, len) => {
            fixed_bytes(item.data_type()).saturating_mul(*len as usize)
        }
        DataType::Struct(_) => {
            child_types(to).into_iter().map(fixed_bytes).fold(0, usize::saturating_add)
        }
        DataType::Dictionary(keys, _) => fixed_bytes(keys),
        other => other.primitive_width().or(offset_width(other)).unwrap_or(0),
    }
}
