//! The least and the greatest value of each row group, as far as its statistics can be trusted.

use arrow_schema::DataType;
use parquet::basic::{ColumnOrder, ConvertedType, SortOrder, Type};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use parquet::file::statistics::Statistics;

use crate::arrow::innermost;

/// Writers that have put decimals in the wrong order, where those are stored as bytes.
const MISORDER_DECIMALS: [&str; 3] = ["parquet-cpp version", "ClickHouse", "Polars"];

const DAY_MILLISECONDS: f64 = 86_400e3;

/// For each row group of the file. It refuses a type that is not one `leaf` of numbers.
pub(super) fn of(
    file: &ParquetMetaData,
    leaf: usize,
    data_type: &DataType,
) -> Result<Vec<Option<[f64; 2]>>, String> {
    let numbers = innermost(data_type);
    if !numbers.is_primitive() {
        return Err(format!("has the type {data_type}; prune by numbers, dates or times"));
    }
    let stored = file.file_metadata().schema_descr().column(leaf).physical_type();
    let chunks = file.row_groups().iter().map(|group| group.column(leaf));
    let extremes = chunks.map(|chunk| extremes(chunk).filter(|_| is_trusted(file, leaf, chunk)));
    let mut extremes: Vec<_> = extremes.collect();
    // One pair in the wrong order shows that the writer compared this column in another way.
    if extremes.iter().flatten().any(|[min, max]| min > max) {
        extremes.fill(None);
    }
    if (numbers, stored) == (&DataType::Date64, Type::INT64) {
        for [min, max] in extremes.iter_mut().flatten() {
            (*min, *max) = ((*min / DAY_MILLISECONDS).floor(), (*max / DAY_MILLISECONDS).ceil());
        }
    }
    Ok(extremes)
}

fn is_trusted(file: &ParquetMetaData, leaf: usize, chunk: &ColumnChunkMetaData) -> bool {
    let file = file.file_metadata();
    let is_by = |writer: &str| file.created_by().is_some_and(|name| name.starts_with(writer));
    let order = file.column_orders().and_then(|orders| orders.get(leaf));
    // fastparquet has dictionaries only for categories, and compares their codes, not their values.
    let is_by_code = is_by("fastparquet") && chunk.dictionary_page_offset().is_some();
    let is_bytes = chunk.column_type() == Type::FIXED_LEN_BYTE_ARRAY;
    let is_misordered = is_bytes && MISORDER_DECIMALS.into_iter().any(is_by);
    !(is_by_code || is_misordered || order == Some(&ColumnOrder::UNKNOWN))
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
        // A writer that met a NaN may have stopped comparing there.
        return (!min.is_nan() && !max.is_nan()).then_some([min, max]);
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
