//! Columns whose values are in the names of folders, as in `year=2024/`.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use arrow_array::{
    ArrayRef, Date32Array, Float64Array, Int64Array, NullArray, StringArray,
    TimestampMicrosecondArray,
};
use arrow_schema::{DataType, Field, TimeUnit};
use chrono::{DateTime, NaiveDate, NaiveDateTime};
use percent_encoding::percent_decode_str;

use crate::ColumnType;

const HIVE_NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// The keys in the paths of `files`, in order of first sight. As in DuckDB, one holds integers, dates or
/// timestamps if all of its values are of that kind, and otherwise text.
pub(super) fn keys<'a>(files: impl Iterator<Item = &'a Path>) -> Vec<Field> {
    let (mut keys, mut known) = (Vec::new(), HashMap::new());
    for (name, value) in files.flat_map(pairs) {
        let index = *known.entry(name.to_ascii_lowercase()).or_insert(keys.len());
        if index == keys.len() {
            keys.push(Field::new(name, DataType::Null, true));
        }
        let (key, own) = (&mut keys[index], value.parse().data_type());
        if !own.is_null() && own != *key.data_type() {
            key.set_data_type(if key.data_type().is_null() { own } else { DataType::Utf8 });
        }
    }
    let is_untyped = |key: &&mut Field| key.data_type().is_null();
    keys.iter_mut().filter(is_untyped).for_each(|key| key.set_data_type(DataType::Utf8));
    keys
}

/// What the folders of `file` say of a key. The innermost has the last word.
pub(super) fn value<'a>(file: &'a Path, key: &str) -> Option<Value<'a>> {
    pairs(file).filter(|(name, _)| name.eq_ignore_ascii_case(key)).last().map(|(_, value)| value)
}

fn pairs(file: &Path) -> impl Iterator<Item = (Cow<'_, str>, Value<'_>)> {
    // What does not decode was not escaped, as in `50%fat`.
    let decode = |text| percent_decode_str(text).decode_utf8().unwrap_or(Cow::Borrowed(text));
    let pairs = file.parent().into_iter().flatten().filter_map(|it| it.to_str()?.split_once('='));
    pairs
        .filter(|(key, _)| !key.is_empty())
        .map(move |(key, text)| (decode(key), Value(decode(text))))
}

/// One folder's, with its escapes decoded.
pub(super) struct Value<'a>(pub Cow<'a, str>);

#[derive(Clone, Copy)]
pub(super) enum Parsed {
    Null,
    Integer(i64),
    Days(i32),
    Microseconds(i64),
    /// Text that reads as a number, such as `07` or `13.6`.
    Number(f64),
    Text,
}

impl Value<'_> {
    pub fn is_hive_null(&self) -> bool {
        self.0 == HIVE_NULL
    }

    /// The word `NULL` is one too, though not in a column of text.
    pub fn parse(&self) -> Parsed {
        let text = &*self.0;
        let integer = text.parse().ok().filter(|integer: &i64| integer.to_string() == text);
        match integer.map(Parsed::Integer).or_else(|| time(text)) {
            _ if self.is_hive_null() || text.eq_ignore_ascii_case("null") => Parsed::Null,
            Some(parsed) => parsed,
            None => text.parse().map_or(Parsed::Text, Parsed::Number),
        }
    }

    /// One row, of the key's `own` type or the one that is `wanted`. A null has the type `Null`.
    pub fn to_array(&self, own: &DataType, wanted: Option<ColumnType>) -> Result<ArrayRef, String> {
        let is_text = wanted.map_or(own.is_string(), |wanted| wanted == ColumnType::Text);
        let array: ArrayRef = match self.parse() {
            Parsed::Null if self.is_hive_null() || !is_text => {
                return Ok(Arc::new(NullArray::new(1)));
            }
            Parsed::Integer(integer) if !is_text => Arc::new(Int64Array::from(vec![integer])),
            Parsed::Days(days) if !is_text => Arc::new(Date32Array::from(vec![days])),
            Parsed::Microseconds(time) if !is_text => {
                Arc::new(TimestampMicrosecondArray::from(vec![time]))
            }
            Parsed::Number(number) if !is_text => Arc::new(Float64Array::from(vec![number])),
            _ => Arc::new(StringArray::from(vec![&*self.0])),
        };
        match wanted {
            None => Ok(array),
            Some(text @ ColumnType::Text) => {
                arrow_cast::cast(&array, &text.data_type()).map_err(|cause| cause.to_string())
            }
            Some(wanted) => wanted.convert(&array),
        }
    }
}

impl Parsed {
    pub fn data_type(self) -> DataType {
        match self {
            Self::Null => DataType::Null,
            Self::Integer(_) => DataType::Int64,
            Self::Days(_) => DataType::Date32,
            Self::Microseconds(_) => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::Number(_) | Self::Text => DataType::Utf8,
        }
    }

    pub fn number(self) -> Option<f64> {
        match self {
            Self::Integer(ticks) | Self::Microseconds(ticks) => Some(ticks as f64),
            Self::Days(days) => Some(days.into()),
            Self::Number(number) => Some(number),
            Self::Null | Self::Text => None,
        }
    }
}

/// A date or a timestamp in ISO's order, unless microseconds would round it.
fn time(text: &str) -> Option<Parsed> {
    text.split_once('-').filter(|(year, _)| year.len() == 4)?;
    if let Ok(date) = NaiveDate::parse_from_str(text, "%Y-%m-%d") {
        let days = (date - DateTime::UNIX_EPOCH.date_naive()).num_days();
        return Some(Parsed::Days(days as i32));
    }
    let text = text.strip_suffix('Z').unwrap_or(text).replacen('T', " ", 1);
    let formats = ["%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d %H:%M"];
    let time =
        formats.iter().find_map(|it| NaiveDateTime::parse_from_str(&text, it).ok())?.and_utc();
    let is_exact = time.timestamp_subsec_nanos().is_multiple_of(1000);
    is_exact.then(|| Parsed::Microseconds(time.timestamp_micros()))
}
