//! A query's result, as SQL would give it.

use std::fmt::Display;

use prefetch_core::Decimal128;
use prefetch_kernels::tpch::column::{LINE_ORDER, ORDER_DATE, SHIP_PRIORITY};
use prefetch_kernels::tpch::{Q1Row, Q3Row};

use super::groups::Flags;
use super::query::{LINE_STATUS, RETURN_FLAG};
use crate::{Answer, Value};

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
        Self::new(Q1_COLUMNS, rows.iter().map(values).collect())
    }

    pub(super) fn of_q3(rows: &[Q3Row]) -> Self {
        let values = |row: &Q3Row| {
            vec![
                Value::Integer(row.orderkey),
                decimal(row.revenue),
                Value::Text(row.orderdate.to_string()),
                row.shippriority.map_or(Value::Null, Value::Integer),
            ]
        };
        let columns = &[LINE_ORDER, "revenue", ORDER_DATE, SHIP_PRIORITY];
        Self::new(columns, rows.iter().map(values).collect())
    }

    pub(super) fn of_q6(revenue: Option<Decimal128<4>>) -> Self {
        Self::new(&["revenue"], vec![vec![decimal(revenue)]])
    }
}

fn decimal(number: Option<impl Display>) -> Value {
    number.map_or(Value::Null, |number| Value::Decimal(number.to_string()))
}
