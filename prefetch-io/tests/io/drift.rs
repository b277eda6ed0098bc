//! Files whose schemas differ are joined by name, in types that change no value.

use std::sync::Arc;

use arrow_array::types::Int32Type;
use arrow_array::*;
use arrow_schema::DataType::*;
use arrow_schema::TimeUnit::*;
use arrow_schema::{DataType, Field};
use prefetch_io::{Result, Scan};

use crate::files::{assert_fails_with, integers, shown, write};

/// Scans the files `0.parquet`, `1.parquet` and so on, which each have one of these as `x`.
fn join(columns: &[ArrayRef]) -> Result<(DataType, Vec<String>)> {
    let folder = tempfile::tempdir().unwrap();
    for (index, column) in columns.iter().enumerate() {
        write(&folder.path().join(format!("{index}.parquet")), &[("x", column.clone())]);
    }
    let data_type = Scan::open(&folder)?.schema().field(0).data_type().clone();
    Ok((data_type, shown(Scan::builder(&folder))?))
}

fn structs(fields: &[(&str, ArrayRef)]) -> ArrayRef {
    Arc::new(StructArray::try_from(fields.to_vec()).unwrap())
}

#[test]
fn a_column_that_a_file_lacks_is_null_there() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name| folder.path().join(name);
    write(&at("a.parquet"), &[("x", integers([1, 2]))]);
    write(&at("b.parquet"), &[("y", integers([10])), ("X", integers([3]))]);
    let scan = || Scan::builder(&folder);
    assert_eq!(shown(scan()).unwrap(), ["1|null", "2|null", "3|10"]);
    assert_eq!(shown(scan().columns(["y"])).unwrap(), ["null", "null", "10"]);
    assert_eq!(shown(scan().columns(["x"]).prune("y", ..)).unwrap(), ["3"]);
    let opened = scan().open().unwrap();
    assert_eq!((opened.declares_nulls("x"), opened.declares_nulls("y")), (false, true));
    assert_fails_with(scan().columns(["z"]).open(), &["column z", "every file", "\"y\""]);
}

#[test]
fn letter_case_counts_for_a_name_that_one_file_has_in_two_spellings() {
    let folder = tempfile::tempdir().unwrap();
    write(&folder.path().join("a.parquet"), &[("E", integers([1]))]);
    write(&folder.path().join("b.parquet"), &[("e", integers([2])), ("E", integers([3]))]);
    assert_eq!(shown(Scan::builder(&folder)).unwrap(), ["1|null", "3|2"]);
    assert_eq!(shown(Scan::builder(&folder).columns(["E", "e"])).unwrap(), ["1|null", "3|2"]);
}

#[test]
fn types_widen_to_the_same_one_in_any_order() {
    let utc = |unit| Timestamp(unit, Some("+00:00".into()));
    for (mut types, widest) in [
        (vec![Int32, Int64], Int64),
        (vec![UInt8, Int8], Int16),
        (vec![UInt8, UInt32], UInt32),
        (vec![UInt64, Int8], Decimal128(20, 0)),
        (vec![UInt64, Int8, Float32], Float64),
        (vec![Int16, Float32, Float16], Float32),
        (vec![Int32, Float32], Float64),
        (vec![Decimal128(9, 2), Decimal128(6, 4), Int8], Decimal128(11, 4)),
        (vec![Decimal128(38, 0), Decimal64(4, 2)], Decimal256(40, 2)),
        (vec![Date32, Date64], Date64),
        (vec![Date32, Timestamp(Microsecond, None)], Timestamp(Microsecond, None)),
        (vec![utc(Millisecond), utc(Nanosecond), Null], utc(Nanosecond)),
        (vec![Time32(Millisecond), Time64(Microsecond)], Time64(Microsecond)),
        (vec![Utf8, Binary], Binary),
    ] {
        for _ in 0..types.len() {
            types.rotate_left(1);
            let columns: Vec<_> = types.iter().map(|it| new_null_array(it, 1)).collect();
            assert_eq!(join(&columns).unwrap().0, widest, "{types:?}");
        }
    }
}

#[test]
fn the_ends_of_each_type_keep_their_values() {
    let rows = |columns: &[ArrayRef]| join(columns).unwrap().1;
    assert_eq!(
        rows(&[Arc::new(Int32Array::from(vec![1, 2])), integers([1 << 40])]),
        ["1", "2", "1099511627776"]
    );
    assert_eq!(
        rows(&[Arc::new(UInt64Array::from(vec![u64::MAX])), integers([i64::MIN])]),
        [u64::MAX.to_string(), i64::MIN.to_string()]
    );
    let half = Arc::new(Float32Array::from(vec![0.5]));
    assert_eq!(rows(&[integers([-1 << 53]), half]), ["-9007199254740992.0", "0.5"]);
}

#[test]
fn a_value_that_would_change_names_its_file_and_the_one_that_has_the_other_type() {
    let (float, small) =
        (Arc::new(Float64Array::from(vec![0.5])), Arc::new(Int8Array::from(vec![1])));
    for long in [(1 << 53) + 1, i64::MAX] {
        let columns = [small.clone() as ArrayRef, float.clone(), integers([1, long])];
        let phrases = ["column x of", "2.parquet holds", &long.to_string(), "1.parquet"];
        assert_fails_with(join(&columns), &phrases);
        assert_fails_with(join(&columns.map(|it| structs(&[("a", it)]))), &phrases);
    }
    let late =
        TimestampMillisecondArray::from(vec![253_402_214_400_000]).with_timezone("Europe/Zurich");
    let fine = TimestampNanosecondArray::from(vec![1]).with_timezone("Europe/Zurich");
    assert_fails_with(
        join(&[Arc::new(late), Arc::new(fine)]),
        &["0.parquet holds 253402214400000", "1.parquet"],
    );
}

#[test]
fn types_with_no_common_one_name_both_files() {
    let inside = |it| Struct(vec![Field::new("a", it, true)].into());
    for [a, b] in [
        [Int64, Utf8],
        [Boolean, Int8],
        [Float64, Decimal128(9, 2)],
        [Date32, Int32],
        [Timestamp(Microsecond, None), Timestamp(Microsecond, Some("UTC".into()))],
        [Int32, DataType::new_list(Int32, true)],
        [inside(Int64), inside(Utf8)],
    ] {
        let columns = [&Null, &a, &Null, &b].map(|it| new_null_array(it, 1));
        assert_fails_with(
            join(&columns),
            &["3.parquet differs", "1.parquet", "\"x\"", "no type holds both"],
        );
    }
}

#[test]
fn fixed_lists_of_two_lengths_are_lists_and_maps_widen_by_place() {
    let fixed = |len| -> ArrayRef {
        Arc::new(FixedSizeListArray::from_iter_primitive::<Int32Type, _, _>(
            [Some(vec![Some(7); len])],
            len as i32,
        ))
    };
    assert_eq!(join(&[fixed(1), fixed(2)]).unwrap().1, ["[7]", "[7, 7]"]);
    let map = |values: ArrayRef| -> ArrayRef {
        Arc::new(MapArray::new_from_strings(["k"].into_iter(), &values, &[0, 1]).unwrap())
    };
    let maps = [map(Arc::new(Int8Array::from(vec![1]))), map(integers([1 << 40]))];
    assert_eq!(join(&maps).unwrap().1, ["{k: 1}", "{k: 1099511627776}"]);
}

#[test]
fn a_field_is_chosen_by_its_path_unless_a_column_has_that_name() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let event = structs(&[("run", integers([7])), ("met", structs(&[("p.t", integers([8]))]))]);
    write(file.path(), &[("a", event.clone()), ("a.run", integers([9])), ("b", event)]);
    let scan = || Scan::builder(&file);
    assert_eq!(
        shown(scan().columns(["a.run", "B.Run", "b.met.p.t", "b.met"])).unwrap(),
        ["9|7|8|{p.t: 8}"]
    );
    let money = scan().columns(["b"]).column_as("b.run", crate::files::MONEY);
    assert_eq!(shown(money).unwrap(), ["{run: 7, met: {p.t: 8}}|7.00"]);
    let rows = |range| scan().prune("b.met.p.t", range).open().unwrap().rows();
    assert_eq!([rows(8.0..), rows(9.0..)], [Some(1), Some(0)]);
    assert_fails_with(scan().columns(["b.rn"]).open(), &["column b.rn", "missing", "\"b.run\""]);
}

#[test]
fn a_range_counts_in_the_unit_of_the_scans_column() {
    let folder = tempfile::tempdir().unwrap();
    let (milli, micro) =
        (TimestampMillisecondArray::from(vec![7]), TimestampMicrosecondArray::from(vec![7]));
    write(&folder.path().join("a.parquet"), &[("x", Arc::new(milli))]);
    write(&folder.path().join("b.parquet"), &[("x", Arc::new(micro))]);
    let kept = |time: f64| shown(Scan::builder(&folder).prune("x", time..=time)).unwrap();
    assert_eq!(kept(7000.0), ["1970-01-01T00:00:00.007"]);
    assert_eq!(kept(7.0), ["1970-01-01T00:00:00.000007"]);
}
