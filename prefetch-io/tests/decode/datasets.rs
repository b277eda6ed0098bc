//! A table that is split into partitioned files, whose schemas have drifted, comes back whole.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int32Type};
use arrow_array::*;
use arrow_buffer::{Buffer, NullBuffer, OffsetBuffer};
use arrow_data::ArrayData;
use arrow_ipc::writer::FileWriter;
use arrow_schema::{DataType, Field, TimeUnit};
use fastrand::Rng;
use parquet::file::properties::WriterProperties;
use prefetch_core::{List, Nullable};
use prefetch_io::{Decode, Scan};

use crate::card::{Card, by_cpu, on_gpu, seeds};
use crate::files::{any_way, write};

/// What a row means, in whatever type it is stored. A struct leaves out its fields that are null.
#[derive(Clone, Debug, PartialEq)]
enum Value {
    Null,
    /// Whole units, or seconds.
    Number(i64),
    Text(String),
    List(Vec<Value>),
    Struct(BTreeMap<String, Value>),
}

/// What a column is, before each file chooses a type for it.
enum Kind {
    OneOf(Vec<DataType>),
    List(Box<Kind>),
    Struct(Vec<(String, Kind)>),
}

impl Kind {
    fn any(random: &mut Rng, depth: usize) -> Self {
        use DataType::*;
        use TimeUnit::*;
        let words = Dictionary(Int32.into(), Utf8.into());
        Self::OneOf(match random.u8(..10) {
            0 | 1 if depth > 0 => return Self::List(Self::any(random, depth - 1).into()),
            2 | 3 if depth > 0 => return Self::structs(random, depth - 1),
            0..=4 => vec![Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64],
            5 => vec![Int8, Int64, Float32, Float64],
            6 => vec![Int32, Decimal64(12, 1), Decimal128(9, 2), Decimal128(30, 9)],
            7 => [Millisecond, Microsecond, Nanosecond].map(|it| Timestamp(it, None)).into(),
            8 => vec![Duration(Second), Duration(Nanosecond)],
            _ => vec![Utf8, LargeUtf8, Utf8View, words],
        })
    }

    fn structs(random: &mut Rng, depth: usize) -> Self {
        Self::Struct(["a", "b", "c"].map(|name| (name.into(), Self::any(random, depth))).into())
    }

    fn in_one_file(&self, random: &mut Rng, name: &str) -> Field {
        let data_type = match self {
            Self::OneOf(_) if random.u8(..10) == 0 => {
                return Field::new(name, DataType::Null, true);
            }
            Self::OneOf(types) => random.choice(types).unwrap().clone(),
            Self::List(item) if random.bool() => {
                DataType::List(item.in_one_file(random, "item").into())
            }
            Self::List(item) => DataType::LargeList(item.in_one_file(random, "element").into()),
            Self::Struct(fields) => {
                let spelt =
                    |name: &str, is_upper| if is_upper { name.to_uppercase() } else { name.into() };
                let mut own = Vec::new();
                for (name, kind) in fields {
                    let name = spelt(name, random.u8(..8) == 0);
                    own.push(kind.in_one_file(random, &name));
                }
                if random.bool() {
                    random.shuffle(&mut own);
                    own.truncate(random.usize(1..=3));
                }
                DataType::Struct(own.into())
            }
        };
        Field::new(name, data_type, random.bool())
    }
}

impl Value {
    fn any(random: &mut Rng, field: &Field) -> Self {
        match field.data_type() {
            DataType::Null => Self::Null,
            _ if field.is_nullable() && random.u8(..5) == 0 => Self::Null,
            DataType::List(item) | DataType::LargeList(item) => {
                Self::List((0..random.u8(..4)).map(|_| Self::any(random, item)).collect())
            }
            DataType::Struct(fields) => {
                Self::of_fields(fields.iter().map(|it| (&**it.name(), Self::any(random, it))))
            }
            own if own.is_unsigned_integer() => Self::Number(random.i64(0..250)),
            own if own.is_primitive() => Self::Number(random.i64(-120..120)),
            _ => Self::Text("é".repeat(random.usize(..9))),
        }
    }

    fn of_fields<'a>(fields: impl Iterator<Item = (&'a str, Self)>) -> Self {
        let present = fields.filter(|(_, value)| *value != Self::Null);
        Self::Struct(present.map(|(name, value)| (name.to_lowercase(), value)).collect())
    }

    /// What a scan of this path gives.
    fn at(&self, path: &[String]) -> Self {
        match (self, path) {
            (Self::List(items), [_, ..]) => {
                Self::List(items.iter().map(|it| it.at(path)).collect())
            }
            (Self::Struct(fields), [name, rest @ ..]) => {
                fields.get(&name.to_lowercase()).map_or(Self::Null, |field| field.at(rest))
            }
            _ => self.clone(),
        }
    }

    fn read(array: &dyn Array, row: usize) -> Self {
        let items = |items: ArrayRef| {
            Self::List((0..items.len()).map(|it| Self::read(&items, it)).collect())
        };
        match array.data_type() {
            own if own.is_null() || array.is_null(row) => Self::Null,
            DataType::List(_) => items(array.as_list::<i32>().value(row)),
            DataType::LargeList(_) => items(array.as_list::<i64>().value(row)),
            DataType::Struct(fields) => {
                let columns = fields.iter().zip(array.as_struct().columns());
                Self::of_fields(columns.map(|(field, it)| (&**field.name(), Self::read(it, row))))
            }
            own if own.is_temporal() => {
                let ticks = array.to_data().buffer::<i64>(0)[row];
                assert_eq!(ticks % unit(own), 0);
                Self::Number(ticks / unit(own))
            }
            own if own.is_numeric() => {
                let float = arrow_cast::cast(&array.slice(row, 1), &DataType::Float64).unwrap();
                let float = float.as_primitive::<Float64Type>().value(0);
                assert_eq!(float.fract(), 0.0);
                Self::Number(float as i64)
            }
            _ => Self::Text(arrow_cast::display::array_value_to_string(array, row).unwrap()),
        }
    }
}

/// What 1 is stored as.
fn unit(data_type: &DataType) -> i64 {
    match *data_type {
        DataType::Decimal64(_, scale) | DataType::Decimal128(_, scale) => 10_i64.pow(scale as u32),
        DataType::Timestamp(unit, _) | DataType::Duration(unit) => 1000_i64.pow(unit as u32),
        _ => 1,
    }
}

fn array(data_type: &DataType, rows: &[Value]) -> ArrayRef {
    let nulls = Some(NullBuffer::from_iter(rows.iter().map(|row| *row != Value::Null)));
    let numbers = rows.iter().map(|row| if let &Value::Number(it) = row { it } else { 0 });
    let texts = rows.iter().map(|row| if let Value::Text(it) = row { Some(&**it) } else { None });
    let lists = rows.iter().map(|row| if let Value::List(it) = row { &it[..] } else { &[] });
    let items = |item: &Field| array(item.data_type(), &Vec::from_iter(lists.clone()).concat());
    let lengths = lists.clone().map(<[_]>::len);
    match data_type {
        DataType::Null => new_null_array(data_type, rows.len()),
        DataType::List(item) => Arc::new(ListArray::new(
            item.clone(),
            OffsetBuffer::from_lengths(lengths),
            items(item),
            nulls,
        )),
        DataType::LargeList(item) => {
            let offsets = OffsetBuffer::from_lengths(lengths);
            Arc::new(LargeListArray::new(item.clone(), offsets, items(item), nulls))
        }
        DataType::Struct(fields) => {
            let column = |field: &Arc<Field>| {
                let path = [field.name().clone()];
                array(field.data_type(), &Vec::from_iter(rows.iter().map(|row| row.at(&path))))
            };
            Arc::new(StructArray::new(fields.clone(), fields.iter().map(column).collect(), nulls))
        }
        DataType::Utf8 => Arc::new(StringArray::from_iter(texts)),
        DataType::LargeUtf8 => Arc::new(LargeStringArray::from_iter(texts)),
        DataType::Utf8View => Arc::new(StringViewArray::from_iter(texts)),
        DataType::Dictionary(..) => Arc::new(DictionaryArray::<Int32Type>::from_iter(texts)),
        DataType::Float32 => {
            Arc::new(Float32Array::new(numbers.map(|it| it as f32).collect(), nulls))
        }
        DataType::Float64 => {
            Arc::new(Float64Array::new(numbers.map(|it| it as f64).collect(), nulls))
        }
        integers => {
            let stored = numbers.map(|it| i128::from(it * unit(integers)).to_le_bytes());
            let bytes =
                stored.flat_map(|it| it.into_iter().take(integers.primitive_width().unwrap()));
            let data = ArrayData::builder(integers.clone()).len(rows.len()).nulls(nulls);
            make_array(
                data.add_buffer(Buffer::from_iter(bytes)).align_buffers(true).build().unwrap(),
            )
        }
    }
}

/// Writes a table in six files, and returns its rows with the path of a field that some file has.
fn write_dataset(random: &mut Rng, root: &Path) -> (Vec<Value>, Vec<String>) {
    let (kind, mut table, mut path) = (Kind::structs(random, 3), Vec::new(), Vec::new());
    for year in 2020..2026 {
        let field = kind.in_one_file(random, "").with_nullable(false);
        let rows: Vec<_> = (0..random.usize(..60)).map(|_| Value::any(random, &field)).collect();
        let batch = RecordBatch::from(array(field.data_type(), &rows).as_struct());
        let (spelt, site) = random
            .choice([
                ("CERN", Some("CERN")),
                ("a%2Fb%20%25", Some("a/b %")),
                ("__HIVE_DEFAULT_PARTITION__", None),
            ])
            .unwrap();
        let folder = root.join(format!("year={year}/site={spelt}"));
        fs::create_dir_all(&folder).unwrap();
        if random.u8(..5) == 0 {
            let file = File::create(folder.join("part.arrow")).unwrap();
            let mut writer = FileWriter::try_new(file, &batch.schema()).unwrap();
            writer.write(&batch).and(writer.finish()).unwrap();
        } else {
            let properties = any_way(random, &batch).set_max_row_group_row_count(Some(25));
            fs::copy(write(&batch, properties), folder.join("part.parquet")).unwrap();
        }
        for mut row in rows {
            let Value::Struct(fields) = &mut row else { unreachable!() };
            fields.insert("year".into(), Value::Number(year));
            fields.extend(site.map(|site| ("site".into(), Value::Text(site.into()))));
            table.push(row);
        }
        path = any_path(random, field.data_type());
    }
    (table, path)
}

fn any_path(random: &mut Rng, data_type: &DataType) -> Vec<String> {
    match data_type {
        DataType::List(item) | DataType::LargeList(item) => any_path(random, item.data_type()),
        DataType::Struct(fields) => {
            let field = random.choice(&fields[..]).unwrap();
            let rest =
                if random.u8(..5) == 0 { vec![] } else { any_path(random, field.data_type()) };
            [vec![field.name().clone()], rest].concat()
        }
        _ => Vec::new(),
    }
}

fn values(array: &dyn Array) -> Vec<Value> {
    (0..array.len()).map(|row| Value::read(array, row)).collect()
}

#[test]
fn a_table_comes_back_from_partitioned_files_whose_schemas_drifted() {
    let mut gpu_bytes = 0;
    for seed in seeds(20) {
        let (random, card) = (&mut Rng::with_seed(seed), Card::roomy(seed));
        let folder = tempfile::tempdir().unwrap();
        let (table, path) = write_dataset(random, folder.path());
        let is_late = |row: &&Value| matches!(row.at(&["year".into()]), Value::Number(2022..));
        let part: Vec<_> = table.iter().filter(is_late).map(|row| row.at(&path)).collect();
        for decode in [Decode::Cpu, Decode::Gpu] {
            let scan = Scan::builder(&folder).in_order().decode(decode);
            let scan = scan.batch_bytes(random.choice([2000, 1 << 20]).unwrap());
            let all = card.read(scan.clone()).unwrap_or_else(|error| panic!("{seed}: {error}"));
            assert_eq!(values(&StructArray::from(all.whole)), table, "seed {seed}, {decode}");
            let field = card.read(scan.columns([path.join(".")]).prune("year", 2022.0..)).unwrap();
            assert_eq!(values(field.whole.column(0)), part, "seed {seed}, {decode}, {path:?}");
            gpu_bytes += all.decoded.gpu.min(field.decoded.gpu);
        }
    }
    assert!(gpu_bytes > 0);
}

#[test]
fn fields_of_one_type_are_matched_by_name_and_not_by_place() {
    let (folder, card) = (tempfile::tempdir().unwrap(), Card::roomy(0));
    let of_fields = |fields: &[(&str, Value)]| Value::of_fields(fields.iter().cloned());
    let row = of_fields(&[("x", of_fields(&[("a", Value::Number(1)), ("b", Value::Number(2))]))]);
    for names in [["a", "b"], ["b", "a"]] {
        let fields = Vec::from(names.map(|name| Field::new(name, DataType::Int32, true)));
        let table = DataType::Struct(vec![Field::new_struct("x", fields, true)].into());
        let rows = RecordBatch::from(array(&table, std::slice::from_ref(&row)).as_struct());
        fs::copy(write(&rows, WriterProperties::builder()), folder.path().join(names[0])).unwrap();
    }
    let read = card.read(on_gpu(folder.path())).unwrap();
    assert_eq!(values(&StructArray::from(read.whole)), [row.clone(), row]);
}

#[test]
fn the_gpu_alone_decodes_a_field_of_any_depth() {
    for seed in seeds(30) {
        let (random, card) = (&mut Rng::with_seed(seed), Card::roomy(seed));
        let fields = vec![crate::arrays::nested_field(random, "a", 3)];
        let field = Field::new_struct("x", fields, random.bool());
        let path = any_path(random, &DataType::Struct(vec![field.clone()].into())).join(".");
        let rows = crate::arrays::batch(random, vec![field], 200);
        let file = write(&rows, any_way(random, &rows));
        let scan = on_gpu(&file).columns([&path]);
        card.assert_decodes(scan.clone(), &by_cpu(scan).unwrap(), &format!("{seed}: {path}"));
    }
}

#[test]
fn fields_of_a_list_of_structs_are_typed_columns_of_equal_lengths_even_where_a_file_lacks_one() {
    let folder = tempfile::tempdir().unwrap();
    for (file, names) in [("a.parquet", &["eta", "pt"][..]), ("b.parquet", &["pt"])] {
        let fields: Vec<_> =
            names.iter().map(|name| Field::new(*name, DataType::Float32, false)).collect();
        let jets = DataType::List(Field::new_struct("item", fields, false).into());
        let jet = |pt| {
            Value::of_fields([("eta", Value::Number(1)), ("pt", Value::Number(pt))].into_iter())
        };
        let jets = array(&jets, &[Value::List(vec![jet(41), jet(27)]), Value::List(vec![])]);
        let rows = RecordBatch::try_from_iter([("jets", jets)]).unwrap();
        fs::copy(write(&rows, WriterProperties::builder()), folder.path().join(file)).unwrap();
    }
    for decode in [Decode::Cpu, Decode::Gpu] {
        let scan = on_gpu(folder.path()).decode(decode).columns(["jets.pt", "jets.eta"]);
        let (scan, card, mut etas) = (scan.open().unwrap(), Card::roomy(0), Vec::new());
        for batch in scan.batches(&card.manager).unwrap() {
            let (mut batch, stream) = (batch.unwrap(), &card.stream);
            let pt = batch.take::<List<f32>>("jets.pt", stream).unwrap();
            assert_eq!(pt.to_vec(stream).unwrap(), [vec![41.0, 27.0], vec![]]);
            etas.extend(
                batch
                    .take::<List<Nullable<f32>>>("jets.eta", stream)
                    .unwrap()
                    .to_vec(stream)
                    .unwrap(),
            );
        }
        assert_eq!(etas, [vec![Some(1.0); 2], vec![], vec![None; 2], vec![]]);
    }
}
