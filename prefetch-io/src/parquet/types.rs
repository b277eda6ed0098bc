//! The Arrow types in which a file's columns are decoded.

use arrow_schema::{DataType, Field, FieldRef, Schema};
use parquet::arrow::parquet_to_arrow_schema;
use parquet::file::metadata::FileMetaData;

use crate::scan::decoding;

/// The types that the writer noted, as far as they can be had, or else Parquet's own.
pub(super) fn of(file: &FileMetaData) -> Result<Schema, String> {
    let schema = |notes| decoding(|| parquet_to_arrow_schema(file.schema_descr(), notes));
    let schema = schema(file.key_value_metadata()).or_else(|_| schema(None))?;
    Ok(Schema::new(schema.fields().iter().map(decodable).collect::<Vec<_>>()))
}

/// The decoder fails on dictionaries of some types, and when a batch has more values than narrow
/// keys can count. So only strings stay dictionaries, with keys of 32 bits.
fn decodable(field: &FieldRef) -> FieldRef {
    use DataType::*;
    let data_type = match field.data_type() {
        Dictionary(_, values) if matches!(**values, Utf8 | LargeUtf8 | Binary | LargeBinary) => {
            Dictionary(Box::new(Int32), values.clone())
        }
        Dictionary(_, values) => DataType::clone(values),
        List(item) => List(decodable(item)),
        LargeList(item) => LargeList(decodable(item)),
        ListView(item) => ListView(decodable(item)),
        LargeListView(item) => LargeListView(decodable(item)),
        FixedSizeList(item, len) => FixedSizeList(decodable(item), *len),
        Map(entries, sorted) => Map(decodable(entries), *sorted),
        Struct(fields) => Struct(fields.iter().map(decodable).collect()),
        _ => return field.clone(),
    };
    Field::clone(field).with_data_type(data_type).into()
}
