//! Q3's ORDER BY and LIMIT.
//!
//! Reading every group would take the host about as long as the rest of the query. Any ten groups
//! give a revenue that the best ten reach too, so the device drops all that fall short of that.

use std::cmp::Reverse;
use std::sync::Arc;

use cudarc::driver::CudaStream;
use prefetch_core::{Boolean, ChunkedColumn, Nullable, Table};

use super::{Q3Row, REVENUE, Revenue};
use crate::Result;
use crate::ops::{Ops, Scalar};
use crate::tpch::column::{LINE_ORDER, ORDER_DATE, SHIP_PRIORITY};

const LIMIT: usize = 10;
/// The groups from which those ten are the best.
const SAMPLE: usize = 4096;

pub(super) fn top(ops: &Ops, stream: &Arc<CudaStream>, groups: &Table) -> Result<Vec<Q3Row>> {
    let revenue = groups.column::<Nullable<Revenue>>(REVENUE)?;
    let Some(first) = revenue.chunks().first() else { return Ok(Vec::new()) };
    let mut sample = first.slice(..first.len().min(SAMPLE)).to_vec(stream)?;
    sample.sort_by_key(|&revenue| Reverse(revenue));
    let mask = match sample.get(LIMIT - 1) {
        Some(&Some(least)) => ops.between(stream, revenue, least..)?,
        _ => ops.between(stream, groups.column::<Nullable<i64>>(LINE_ORDER)?, ..)?,
    };

    let keys = read(ops, stream, groups.column(LINE_ORDER)?, &mask)?;
    let revenues = read(ops, stream, revenue, &mask)?;
    let dates = read(ops, stream, groups.column(ORDER_DATE)?, &mask)?;
    let priorities = read(ops, stream, groups.column(SHIP_PRIORITY)?, &mask)?;
    let row = |i: usize| {
        let (revenue, shippriority) = (revenues[i], priorities[i]);
        // The joins and the predicates have left no NULL key or date.
        Some(Q3Row { orderkey: keys[i]?, revenue, orderdate: dates[i]?, shippriority })
    };
    let mut rows: Vec<_> = (0..keys.len()).filter_map(row).collect();
    rows.sort_by_key(|&Q3Row { orderkey, revenue, orderdate, shippriority }| {
        (Reverse(revenue), orderdate, orderkey, shippriority.is_none(), shippriority)
    });
    rows.truncate(LIMIT);
    Ok(rows)
}

fn read<T: Scalar<Value = T>>(
    ops: &Ops,
    stream: &Arc<CudaStream>,
    column: &ChunkedColumn<Nullable<T>>,
    mask: &ChunkedColumn<Boolean>,
) -> Result<Vec<Option<T>>> {
    Ok(ops.filter(stream, column, mask)?.to_vec(stream)?)
}
