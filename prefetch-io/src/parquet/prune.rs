//! Rules out row groups by their statistics.
//!
//! The comparison is in floats. Rounding keeps the order of numbers, so with both ends of a range
//! taken as inside it, a row group that has a value in the range is never ruled out.

use std::ops::RangeInclusive;

use arrow_schema::{DataType, Field};
use parquet::basic::{ConvertedType, SortOrder};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;

/// Refuses a column that is not one leaf of numbers.
pub(super) fn check(field: &Field) -> Result<(), String> {
    fn is_numbers(data_type: &DataType) -> bool {
        use DataType::{Dictionary, FixedSizeList, LargeList, List};
        match data_type {
            List(item) | LargeList(item) | FixedSizeList(item, _) => is_numbers(item.data_type()),
            Dictionary(_, values) => is_numbers(values),
            other => other.is_primitive(),
        }
    }
    if is_numbers(field.data_type()) {
        return Ok(());
    }
    Err(format!("has the type {}; prune by numbers, dates or times", field.data_type()))
}

pub(super) fn may_hold(chunk: &ColumnChunkMetaData, range: &RangeInclusive<f64>) -> bool {
    // Written so that a NaN, which some writers leave in statistics, rules nothing out.
    !extremes(chunk).is_some_and(|[min, max]| min > *range.end() || max < *range.start())
}

fn extremes(chunk: &ColumnChunkMetaData) -> Option<[f64; 2]> {
    let (statistics, column) = (chunk.statistics()?, chunk.column_descr());
    let unsigned = column.sort_order() == SortOrder::UNSIGNED;
    let decimal = column.converted_type() == ConvertedType::DECIMAL;
    // Old writers compared everything as signed, and decimals byte by byte.
    if statistics.is_min_max_deprecated() && (unsigned || decimal) {
        return None;
    }
    macro_rules! both {
        ($typed:ident, $to_float:expr) => {
            [$typed.min_opt()?, $typed.max_opt()?].map($to_float)
        };
    }
    let [min, max] = match statistics {
        Statistics::Int32(s) if unsigned => both!(s, |v| v.cast_unsigned().into()),
        Statistics::Int64(s) if unsigned => both!(s, |v| v.cast_unsigned() as f64),
        Statistics::Int32(s) => both!(s, |&v| v.into()),
        Statistics::Int64(s) => both!(s, |&v| v as f64),
        Statistics::Float(s) => both!(s, |&v| v.into()),
        Statistics::Double(s) => both!(s, |&v| v),
        Statistics::FixedLenByteArray(s) if decimal => both!(s, |v| big_endian(v.data())),
        _ => return None,
    };
    if !decimal {
        return Some([min, max]);
    }
    // Scaling rounds several times, so the result is widened by more than those can lose.
    let (unit, slack) = (10_f64.powi(column.type_scale()), 1e-13);
    Some([(min - min.abs() * slack) / unit, (max + max.abs() * slack) / unit])
}

/// An integer in two's complement, the most significant byte first.
fn big_endian(bytes: &[u8]) -> f64 {
    let sign = if bytes.first().is_some_and(|&first| first >= 0x80) { -1.0 } else { 0.0 };
    bytes.iter().fold(sign, |value, &byte| value * 256.0 + f64::from(byte))
}
