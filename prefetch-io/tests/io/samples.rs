//! A batch with a column of each of Arrow's layouts.

use std::sync::Arc;

use arrow_array::builder::{Int32Builder, MapBuilder, StringBuilder};
use arrow_array::types::{Float32Type, Int32Type};
use arrow_array::*;
use arrow_schema::{DataType, Field, UnionFields};

/// The columns that Parquet has too.
pub fn parquet_types(rows: usize) -> RecordBatch {
    let all = every_type(rows);
    all.project(&(0..all.num_columns() - 3).collect::<Vec<_>>()).unwrap()
}

pub fn every_type(rows: usize) -> RecordBatch {
    let some = || (0..rows).map(|row| (row % 7 != 3).then_some(row));
    let texts = || some().map(|row| row.map(|row| "ab".repeat(row % 9)));
    let items = |row, len| (0..len).map(move |item| (item != 1).then_some((row + item) as f32));
    let ragged = || some().map(|row| row.map(|row| items(row, row % 5)));
    let integers = Int64Array::from_iter(some().map(|row| row.map(|row| row as i64 - 9)));
    let strings = StringArray::from_iter(texts());
    let field = |name, array: &dyn Array| Field::new(name, array.data_type().clone(), true);
    let fields = vec![field("a", &integers), field("b", &strings)];
    let members: Vec<ArrayRef> = vec![Arc::new(integers.clone()), Arc::new(strings.clone())];
    let mut map = MapBuilder::new(None, StringBuilder::new(), Int32Builder::new());
    for row in some() {
        for entry in 0..row.unwrap_or(0) % 3 {
            map.keys().append_value(entry.to_string());
            map.values().append_value(entry as i32);
        }
        map.append(row.is_some()).unwrap();
    }
    let pairs = some().map(|row| row.map(|row| items(row, 2)));
    let decimals = some().map(|row| row.map(|row| (row as i128) << 70));
    let union = UnionArray::try_new(
        UnionFields::try_new([0, 1], fields.clone()).unwrap(),
        (0..rows).map(|row| (row % 2) as i8).collect(),
        Some((0..rows as i32).collect()),
        members.clone(),
    );
    let runs = (0..rows).map(|row| ["x", "y", "z"][row / 6 % 3]);
    let list = ListArray::from_iter_primitive::<Float32Type, _, _>(ragged());
    let columns: [(_, ArrayRef); _] = [
        ("boolean", Arc::new(BooleanArray::from_iter(some().map(|row| Some(row? % 3 == 0))))),
        ("decimal", Arc::new(Decimal128Array::from_iter(decimals))),
        ("large", Arc::new(LargeStringArray::from_iter(texts()))),
        ("view", Arc::new(StringViewArray::from_iter(texts()))),
        ("pairs", Arc::new(FixedSizeListArray::from_iter_primitive::<Float32Type, _, _>(pairs, 2))),
        ("struct", Arc::new(StructArray::new(fields.into(), members, integers.nulls().cloned()))),
        ("dictionary", Arc::new(DictionaryArray::<Int32Type>::from_iter(&strings))),
        ("map", Arc::new(map.finish())),
        ("null", new_null_array(&DataType::Null, rows)),
        ("integer", Arc::new(integers)),
        ("string", Arc::new(strings)),
        ("list", Arc::new(list.clone())),
        ("list view", Arc::new(ListViewArray::from(list))),
        ("union", Arc::new(union.unwrap())),
        ("runs", Arc::new(RunArray::<Int32Type>::from_iter(runs))),
    ];
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, array)| (name, array, true)))
        .unwrap()
}
