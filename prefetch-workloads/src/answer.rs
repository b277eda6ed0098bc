//! A workload's result: rows of named values.

use std::iter;

use serde::ser::{Serialize, SerializeMap, Serializer};

/// The rows that a workload returns. It serialises as a list of objects, with their keys in order.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Answer {
    /// The names of the columns.
    pub columns: &'static [&'static str],
    /// The rows. One that is short has no values for the last columns.
    pub rows: Vec<Vec<Value>>,
    /// For each of the first rows, more rows that belong to it. Where there are any, they serialise as
    /// its `leaves`.
    pub leaves: Vec<Vec<Vec<Value>>>,
}

/// One cell of an [`Answer`].
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Value {
    /// SQL's NULL.
    Null,
    /// A string from the data, or an ISO date or time.
    Text(String),
    /// An exact number, written out at its full scale.
    Decimal(String),
    /// An integer from the data.
    Integer(i64),
    /// A number of rows.
    Count(u64),
    /// An inexact number. Those that JSON lacks serialise as `"inf"`, `"-inf"` and `"NaN"`.
    Float(#[serde(serialize_with = "serialize_float")] f64),
}

impl Answer {
    /// No row may have more values than there are columns.
    pub fn new(columns: &'static [&'static str], rows: Vec<Vec<Value>>) -> Self {
        Self { columns, rows, leaves: Vec::new() }
    }

    /// Each row, with its leaves.
    pub fn with_leaves(&self) -> impl Iterator<Item = (&[Value], &[Vec<Value>])> {
        let leaves = self.leaves.iter().map(Vec::as_slice).chain(iter::repeat(&[][..]));
        self.rows.iter().map(Vec::as_slice).zip(leaves)
    }
}

impl Serialize for Answer {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(
            self.with_leaves().map(|(values, leaves)| Row(self.columns, values, leaves)),
        )
    }
}

struct Row<'a>(&'a [&'a str], &'a [Value], &'a [Vec<Value>]);

impl Serialize for Row<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (Self(columns, values, leaves), mut map) = (self, serializer.serialize_map(None)?);
        columns.iter().zip(*values).try_for_each(|(key, value)| map.serialize_entry(key, value))?;
        if !leaves.is_empty() {
            map.serialize_entry(
                "leaves",
                &Vec::from_iter(leaves.iter().map(|it| Row(columns, it, &[]))),
            )?;
        }
        map.end()
    }
}

fn serialize_float<S: Serializer>(number: &f64, serializer: S) -> Result<S::Ok, S::Error> {
    if number.is_finite() {
        serializer.serialize_f64(*number)
    } else {
        serializer.collect_str(number)
    }
}
