//! Which types have a least, a greatest and a sum, and how those are written.

use arrow_array::{Int32Array, Int64Array};
use arrow_cast::cast;
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::DataType;
use prefetch_kernels::stats::{Figure, Number, Summary};

use crate::Value;

/// How values of this type are stored, if they are numbers, dates or times.
pub(super) fn number_of(data_type: &DataType) -> Option<Number> {
    use DataType::*;
    Some(match data_type {
        Int8 => Number::I8,
        Int16 => Number::I16,
        Int32 | Decimal32(..) | Date32 | Time32(_) => Number::I32,
        Int64 | Decimal64(..) | Date64 | Time64(_) | Timestamp(..) | Duration(_) => Number::I64,
        Decimal128(..) => Number::I128,
        Decimal256(..) => Number::I256,
        UInt8 => Number::U8,
        UInt16 => Number::U16,
        UInt32 => Number::U32,
        UInt64 => Number::U64,
        Float16 => Number::F16,
        Float32 => Number::F32,
        Float64 => Number::F64,
        _ => return None,
    })
}

/// The least and the greatest, and then the sum if they are no dates or times.
pub(super) fn of(summary: Summary, data_type: &DataType) -> Vec<Value> {
    use DataType::{Decimal32, Decimal64, Decimal128, Decimal256};
    let scale = match *data_type {
        Decimal32(_, scale) | Decimal64(_, scale) => scale,
        Decimal128(_, scale) | Decimal256(_, scale) => scale,
        _ => 0,
    };
    let value = |figure| match figure {
        Some(Figure::Integer(ticks)) if data_type.is_temporal() => {
            let ticks = ticks.to_string();
            Value::Text(in_iso_form(&ticks, data_type).unwrap_or(format!("{ticks} as {data_type}")))
        }
        Some(Figure::Integer(units)) => Value::Decimal(scaled(&units.to_string(), scale)),
        Some(Figure::Float(number)) => Value::Float(number),
        _ => Value::Null,
    };
    let sum = (!data_type.is_temporal()).then_some(summary.sum);
    [summary.min, summary.max].into_iter().chain(sum).map(value).collect()
}

/// There is none for a time beyond the calendar. One that has a zone is written in UTC.
fn in_iso_form(ticks: &str, data_type: &DataType) -> Option<String> {
    const DAY_MILLISECONDS: i64 = 86_400_000;
    let (ticks, shown) = match (ticks.parse::<i64>().ok()?, data_type) {
        (ticks, DataType::Date64) if ticks % DAY_MILLISECONDS == 0 => {
            (ticks / DAY_MILLISECONDS, DataType::Date32)
        }
        (ticks, &DataType::Timestamp(unit, Some(_))) => {
            (ticks, DataType::Timestamp(unit, Some("+00:00".into())))
        }
        (ticks, own) => (ticks, own.clone()),
    };
    let time = match shown.primitive_width()? {
        4 => cast(&Int32Array::from(vec![i32::try_from(ticks).ok()?]), &shown),
        _ => cast(&Int64Array::from(vec![ticks]), &shown),
    };
    let time = time.ok()?;
    let text = ArrayFormatter::try_new(&time, &FormatOptions::new()).ok()?.value(0).try_to_string();
    // For a duration, Arrow writes this instead of failing.
    text.ok().filter(|text| text != "<invalid>")
}

/// `units` of 10^-`scale`, written out.
fn scaled(units: &str, scale: i8) -> String {
    let places = usize::from(scale.unsigned_abs());
    let (sign, digits) = units.split_at(usize::from(units.starts_with('-')));
    match scale {
        1.. => {
            let digits = format!("{digits:0>width$}", width = places + 1);
            let (whole, fraction) = digits.split_at(digits.len() - places);
            format!("{sign}{whole}.{fraction}")
        }
        _ if units == "0" => units.into(),
        _ => format!("{units}{}", "0".repeat(places)),
    }
}
