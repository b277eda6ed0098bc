//! Each way of storing a value gives the same value.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal64Type, Decimal256Type, Int8Type, Int32Type, UInt32Type,
};
use arrow_array::*;
use prefetch_io::ColumnType::{Date, Text};
use prefetch_io::Scan;

use crate::files::{MONEY, assert_fails_with, convert, on_host, write};

fn money(array: impl Array + 'static) -> Vec<Option<i64>> {
    let array = convert(array, MONEY).unwrap();
    array.as_primitive::<Decimal64Type>().iter().collect()
}

fn decimals(values: &[Option<i128>], digits: u8, scale: i8) -> Decimal128Array {
    let array = Decimal128Array::from(values.to_vec());
    array.with_precision_and_scale(digits, scale).unwrap()
}

#[test]
fn decimals_of_any_width_and_scale_convert_exactly() {
    // The writer stores these as INT32, INT64 and fixed-length bytes.
    for (digits, scale) in [(7, 1), (9, 2), (15, 2), (18, 6), (20, 2), (38, 30)] {
        let tenth = 10_i128.pow(scale as u32 - 1);
        let stored = decimals(&[Some(-125 * tenth), None, Some(0)], digits, scale);
        assert_eq!(money(stored), [Some(-1250), None, Some(0)], "({digits}, {scale})");
    }
    let narrow = Decimal32Array::from(vec![7]).with_precision_and_scale(5, 0);
    assert_eq!(money(narrow.unwrap()), [Some(700)]);

    type I256 = <Decimal256Type as ArrowPrimitiveType>::Native;
    let three = I256::from_i128(3) * I256::from_i128(10).wrapping_pow(50);
    let wide = Decimal256Array::from(vec![three]).with_precision_and_scale(76, 50);
    assert_eq!(money(wide.unwrap()), [Some(300)]);
}

#[test]
fn integers_become_whole_decimals() {
    assert_eq!(money(Int8Array::from(vec![Some(-3), None])), [Some(-300), None]);
    assert_eq!(money(UInt32Array::from(vec![u32::MAX])), [Some(429_496_729_500)]);
    let values = Arc::new(Int64Array::from(vec![5, 50]));
    let coded = DictionaryArray::new(Int8Array::from(vec![1, 0]), values);
    assert_eq!(money(coded), [Some(5000), Some(500)]);
}

#[test]
fn a_decimal_that_would_be_rounded_or_overflow_is_refused() {
    assert_fails_with(convert(decimals(&[Some(1005)], 10, 3), MONEY), &["1.005", "exactly"]);
    let huge = decimals(&[Some(10_i128.pow(20))], 38, 2);
    assert_fails_with(convert(huge, MONEY), &["1000000000000000000.00"]);
    assert_fails_with(convert(Int64Array::from(vec![i64::MAX]), MONEY), &["9223372036854775807"]);
}

#[test]
fn a_float_converts_only_if_it_stands_for_one_decimal() {
    let doubles = Float64Array::from(vec![0.07, -104_949.5, 9_999_999_999_999.99]);
    assert_eq!(money(doubles), [Some(7), Some(-10_494_950), Some(999_999_999_999_999)]);
    assert_eq!(money(Float32Array::from(vec![0.07, 104_949.51])), [Some(7), Some(10_494_951)]);

    for value in [0.1 + 0.2, 0.005, 1e15, 1e300, f64::NAN, f64::INFINITY] {
        assert_fails_with(convert(Float64Array::from(vec![value]), MONEY), &["the float"]);
    }
    assert_fails_with(convert(Float32Array::from(vec![1e6]), MONEY), &["the float"]);
}

#[test]
fn dates_and_midnight_timestamps_become_days() {
    let seconds = [-86_400, 10_471 * 86_400];
    let ticks = |per_second: i64| seconds.map(|second| second * per_second).to_vec();
    for converted in [
        convert(Date32Array::from(vec![-1, 10_471]), Date),
        convert(Date64Array::from(ticks(1_000)), Date),
        convert(TimestampSecondArray::from(ticks(1)), Date),
        convert(TimestampMillisecondArray::from(ticks(1_000)), Date),
        convert(TimestampMicrosecondArray::from(ticks(1_000_000)).with_timezone_utc(), Date),
        convert(TimestampNanosecondArray::from(ticks(1_000_000_000)), Date),
    ] {
        assert_eq!(converted.unwrap().as_primitive::<Date32Type>().values(), &[-1, 10_471]);
    }
    assert_fails_with(convert(TimestampSecondArray::from(vec![60]), Date), &["midnight"]);
}

#[test]
fn every_kind_of_string_becomes_a_dictionary() {
    let strings = vec![Some("é"), None, Some("ab"), Some("é")];
    let bytes: Vec<_> = strings.iter().map(|text| text.map(str::as_bytes)).collect();
    let fixed = FixedSizeBinaryArray::try_from_sparse_iter_with_size(bytes.iter().copied(), 2);
    for converted in [
        convert(StringArray::from(strings.clone()), Text),
        convert(LargeStringArray::from(strings.clone()), Text),
        convert(StringViewArray::from(strings.clone()), Text),
        convert(DictionaryArray::<Int8Type>::from_iter(strings.clone()), Text),
        convert(BinaryArray::from(bytes.clone()), Text),
        convert(LargeBinaryArray::from(bytes.clone()), Text),
        convert(BinaryViewArray::from(bytes.clone()), Text),
        convert(fixed.unwrap(), Text),
    ] {
        let converted = converted.unwrap();
        let typed = converted.as_dictionary::<Int32Type>().downcast_dict::<StringArray>();
        assert_eq!(typed.unwrap().into_iter().collect::<Vec<_>>(), strings);
    }
    assert_fails_with(convert(BinaryArray::from_vec(vec![b"\xff"]), Text), &["not UTF-8"]);
}

#[test]
fn a_column_of_no_type_is_all_null() {
    for wanted in [MONEY, Date, Text] {
        assert_eq!(convert(NullArray::new(3), wanted).unwrap().null_count(), 3);
    }
}

#[test]
fn a_column_of_another_type_is_refused_with_the_cast_that_fixes_it() {
    let text = || StringArray::from(vec!["1"]);
    assert_fails_with(convert(text(), MONEY), &["column x", "Utf8", "DECIMAL(18, 2)"]);
    assert_fails_with(convert(text(), Date), &["Utf8", "DATE"]);
    assert_fails_with(convert(Int32Array::from(vec![1]), Text), &["Int32", "VARCHAR"]);
    let list = ListArray::from_iter_primitive::<Int32Type, _, _>([Some([Some(1)])]);
    assert_fails_with(convert(list, MONEY), &["List"]);
}

/// DuckDB wrote the file, with `PARQUET_VERSION V2, DICTIONARY_SIZE_LIMIT 1`, from:
///
/// ```sql
/// SELECT x::UINTEGER AS unsigned, (x - 2**31)::INTEGER AS signed,
///        if(i % 3 = 0, NULL, signed) AS nullable, [signed, NULL, 7] AS list
/// FROM (SELECT i, i * 2654435761 % 4294967296 AS x FROM range(100) t(i))
/// ```
#[test]
fn integers_whose_deltas_duckdb_keeps_in_64_bits_are_read() {
    let scan = Scan::open(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/io/wide_deltas.parquet"));
    let [batch] = &on_host(&scan.unwrap(), 1 << 20).unwrap()[..] else { panic!("not one batch") };

    let unsigned: Vec<_> = (0..100_u32).map(|i| i.wrapping_mul(2_654_435_761)).collect();
    let signed = || unsigned.iter().map(|x| Some((x ^ 1 << 31).cast_signed()));
    let nullable = signed().enumerate().map(|(i, x)| x.filter(|_| i % 3 != 0));
    let items = batch["list"].as_list::<i32>().values();
    let values = |array: &ArrayRef| array.as_primitive::<Int32Type>().iter().collect::<Vec<_>>();
    assert_eq!(batch["unsigned"].as_primitive::<UInt32Type>().values()[..], unsigned);
    assert_eq!(values(&batch["signed"]), Vec::from_iter(signed()));
    assert_eq!(values(&batch["nullable"]), Vec::from_iter(nullable));
    assert_eq!(values(items), Vec::from_iter(signed().flat_map(|x| [x, None, Some(7)])));
}

#[test]
fn files_that_differ_only_in_layout_are_read_as_the_first() {
    let (strings, lists) = (["a", "b"], [Some([Some(1)]), None]);
    let small = ListArray::from_iter_primitive::<Int32Type, _, _>(lists);
    let large = LargeListArray::from_iter_primitive::<Int32Type, _, _>(lists);
    let files: [(ArrayRef, ArrayRef); 4] = [
        (Arc::new(StringArray::from_iter_values(strings)), Arc::new(small.clone())),
        (Arc::new(LargeStringArray::from_iter_values(strings)), Arc::new(large.clone())),
        (Arc::new(StringViewArray::from_iter_values(strings)), Arc::new(small)),
        (Arc::new(DictionaryArray::<Int8Type>::from_iter(strings)), Arc::new(large)),
    ];
    for first in 0..files.len() {
        let folder = tempfile::tempdir().unwrap();
        for (index, (text, list)) in files.iter().cycle().skip(first).take(4).enumerate() {
            let path = folder.path().join(format!("{index}.parquet"));
            write(&path, &[("text", text.clone()), ("list", list.clone())]);
        }
        let batches = on_host(&Scan::open(folder.path()).unwrap(), 1 << 20).unwrap();
        assert_eq!(batches, vec![batches[0].clone(); 4]);
        assert_eq!(&batches[0]["list"], &files[first].1);
    }
}
