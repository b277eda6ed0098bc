//! The Arrow types in which a file's columns are decoded.

use arrow_schema::{DataType, Field, FieldRef, Fields, TimeUnit};
use parquet::arrow::parquet_to_arrow_schema;
use parquet::basic::Type as PhysicalType;
use parquet::file::metadata::FileMetaData;

use crate::arrow::{child_fields, with_item};
use crate::format::decoding;

/// The types that the writer noted, as far as they can be had, or else Parquet's own.
pub(super) fn of(file: &FileMetaData, int96_as_microseconds: bool) -> Result<Fields, String> {
    let schema = |notes| decoding(|| parquet_to_arrow_schema(file.schema_descr(), notes));
    let schema = schema(file.key_value_metadata()).or_else(|_| schema(None))?;
    let mut stored = file.schema_descr().columns().iter().map(|leaf| leaf.physical_type());
    let mut coarser = |leaf: &DataType| match (stored.next(), leaf) {
        (Some(PhysicalType::INT96), DataType::Timestamp(TimeUnit::Nanosecond, zone))
            if int96_as_microseconds =>
        {
            DataType::Timestamp(TimeUnit::Microsecond, zone.clone())
        }
        _ => leaf.clone(),
    };
    Ok(schema.fields().iter().map(|own| map_leaves(&decodable(own), &mut coarser)).collect())
}

/// Where the `wanted` type differs only in layout, the decoder can as well make that one.
pub(super) fn laid_out_as(own: &FieldRef, wanted: &DataType) -> FieldRef {
    if own.data_type() == wanted || !stored_alike(own.data_type(), wanted) {
        return own.clone();
    }
    decodable(&Field::clone(own).with_data_type(wanted.clone()).into())
}

/// The same field, but for the type of its leaf of this number.
pub(super) fn with_leaf(field: &FieldRef, leaf: usize, data_type: &DataType) -> FieldRef {
    let mut numbers = 0..;
    map_leaves(field, &mut |own| if numbers.next() == Some(leaf) { data_type } else { own }.clone())
}

/// Whether Parquet stores the two types in one way.
fn stored_alike(a: &DataType, b: &DataType) -> bool {
    use DataType::*;
    match (a, b) {
        (Dictionary(_, values), other) | (other, Dictionary(_, values)) => {
            stored_alike(values, other)
        }
        (Utf8 | LargeUtf8 | Utf8View, Utf8 | LargeUtf8 | Utf8View) => true,
        (Binary | LargeBinary | BinaryView, Binary | LargeBinary | BinaryView) => true,
        (List(a) | LargeList(a), List(b) | LargeList(b)) => {
            a.is_nullable() == b.is_nullable() && stored_alike(a.data_type(), b.data_type())
        }
        _ => a == b,
    }
}

/// The decoder fails on dictionaries of some types, and when a batch has more values than narrow
/// keys can count. So only strings stay dictionaries, with keys of 32 bits.
fn decodable(field: &FieldRef) -> FieldRef {
    use DataType::*;
    map_leaves(field, &mut |leaf| match leaf {
        Dictionary(_, values) if matches!(**values, Utf8 | LargeUtf8 | Binary | LargeBinary) => {
            Dictionary(Box::new(Int32), values.clone())
        }
        Dictionary(_, values) => DataType::clone(values),
        _ => leaf.clone(),
    })
}

/// The types of a field's leaf columns, in the file's order.
pub(super) fn leaves(field: &FieldRef) -> Vec<DataType> {
    let mut leaves = Vec::new();
    map_leaves(field, &mut |leaf| leaves.push_mut(leaf.clone()).clone());
    leaves
}

fn map_leaves(field: &FieldRef, change: &mut dyn FnMut(&DataType) -> DataType) -> FieldRef {
    use DataType::*;
    let mut inner = |field| map_leaves(field, change);
    let data_type = match field.data_type() {
        list if list.is_list() => with_item(list, inner(child_fields(list)[0])),
        Map(entries, sorted) => Map(inner(entries), *sorted),
        Struct(fields) => Struct(fields.iter().map(inner).collect()),
        leaf => change(leaf),
    };
    Field::clone(field).with_data_type(data_type).into()
}
