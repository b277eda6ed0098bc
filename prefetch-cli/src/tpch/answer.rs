//! A query's result, as SQL would give it.

use std::fmt::Display;

use prefetch_core::Decimal128;
use prefetch_kernels::tpch::Q1Row;
use serde::ser::{Serialize, Serializer};

use super::groups::Flags;
use super::query::{LINE_STATUS, RETURN_FLAG};

const Q1_COLUMNS: &[&str] = &[
    RETURN_FLAG,
    LINE_STATUS,
    "sum_qty",
    "sum_base_price",
    "sum_disc_price",
    "sum_charge",
    "avg_qty",
    "avg_price",
    "avg_disc",
    "count_order",
];

/// The rows that a query returns. It serialises as a list of objects, with their keys in order.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Answer {
    /// The names of the columns.
    pub columns: &'static [&'static str],
    /// The rows, each with a value for every column.
    pub rows: Vec<Vec<Value>>,
}

/// One cell of an [`Answer`].
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Value {
    /// SQL's NULL.
    Null,
    /// A string from the data.
    Text(String),
    /// An exact number, written out at its full scale.
    Decimal(String),
    /// A number of rows.
    Count(u64),
}

impl Answer {
    pub(super) fn of_q1(mut rows: Vec<Q1Row>, groups: &[Flags]) -> Self {
        let flags = |row: &Q1Row| &groups[usize::from(row.group)];
        // Strings sort by their bytes, and NULL comes last.
        rows.sort_by_key(|row| flags(row).each_ref().map(|flag| (flag.is_none(), flag)));
        let values = |row: &Q1Row| {
            let [flag, status] =
                flags(row).clone().map(|flag| flag.map_or(Value::Null, Value::Text));
            vec![
                flag,
                status,
                decimal(row.sum_qty),
                decimal(row.sum_base_price),
                decimal(row.sum_disc_price),
                decimal(row.sum_charge),
                decimal(row.avg_qty),
                decimal(row.avg_price),
                decimal(row.avg_disc),
                Value::Count(row.count_order),
            ]
        };
        Self { columns: Q1_COLUMNS, rows: rows.iter().map(values).collect() }
    }

    pub(super) fn of_q6(revenue: Option<Decimal128<4>>) -> Self {
        Self { columns: &["revenue"], rows: vec![vec![decimal(revenue)]] }
    }
}

fn decimal(number: Option<impl Display>) -> Value {
    number.map_or(Value::Null, |number| Value::Decimal(number.to_string()))
}

impl Serialize for Answer {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.rows.iter().map(|values| Row(self.columns, values)))
    }
}

struct Row<'a>(&'a [&'a str], &'a [Value]);

impl Serialize for Row<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().zip(self.1))
    }
}
