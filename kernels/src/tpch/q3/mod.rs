//! TPC-H Q3, the shipping priority query, written with the column operations.
//!
//! No large column is copied. The predicates become masks on the keys of the joins, and the other
//! columns are gathered afterwards, for just the rows that are left.

mod plan;
mod top;

use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use cudarc::driver::CudaStream;
use prefetch_core::{
    Boolean, ChunkedColumn, DataType, Date32, Decimal128, DeviceVec, Element, Manager, Nullable,
    Table, in_step, prefetch,
};

use crate::Result;
use crate::ops::{GroupBy, Input, Ops, Pairs, Scalar};
use crate::scan::ScanKernel;
use crate::tpch::column::{
    CUSTOMER_KEY, DISCOUNT, LINE_ORDER, Money, ORDER_CUSTOMER, ORDER_DATE, ORDER_KEY, PRICE,
    SEGMENT, SEGMENTS, SHIP_DATE, SHIP_PRIORITY, with_validity,
};

/// 1995-03-15.
const DAY: Date32 = Date32(9204);
const BUILDING: u8 = 1;
const _: () = assert!(matches!(SEGMENTS[BUILDING as usize].as_bytes(), b"BUILDING"));
const REVENUE: &str = "revenue";

type Revenue = Decimal128<4>;

/// TPC-H Q3, ready to run any number of times.
///
/// ```sql
/// SELECT l_orderkey, sum(l_extendedprice * (1 - l_discount)) AS revenue,
///        o_orderdate, o_shippriority
/// FROM customer, orders, lineitem
/// WHERE c_mktsegment = 'BUILDING' AND c_custkey = o_custkey AND l_orderkey = o_orderkey
///   AND o_orderdate < DATE '1995-03-15' AND l_shipdate > DATE '1995-03-15'
/// GROUP BY l_orderkey, o_orderdate, o_shippriority
/// ORDER BY revenue DESC NULLS LAST, o_orderdate LIMIT 10
/// ```
///
/// Ties go to the lower key, and then to the lower priority, with NULL last.
#[derive(Debug)]
pub struct Q3 {
    manager: Manager,
    ops: Ops,
    revenue: ScanKernel,
}

/// One row of Q3's answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Q3Row {
    /// The order's key.
    pub orderkey: i64,
    /// Its revenue, which is NULL if no line has both a price and a discount.
    pub revenue: Option<Decimal128<4>>,
    /// Its date.
    pub orderdate: Date32,
    /// Its priority.
    pub shippriority: Option<i64>,
}

impl Q3 {
    /// Loads the kernels.
    ///
    /// # Errors
    ///
    /// If the driver refuses one.
    pub fn new(manager: &Manager) -> Result<Self> {
        let ptx = include_str!("../../../ptx/tpch/q3.ptx");
        let revenue = ScanKernel::load(manager.context(), ptx, "tpch_q3_revenue", 4)?;
        Ok(Self { manager: manager.clone(), ops: Ops::new(manager)?, revenue })
    }

    /// Waits for the ten orders with the most revenue still to be shipped.
    ///
    /// # Errors
    ///
    /// If a table lacks a [column](crate::tpch::column), or an [operation](Ops) fails.
    pub fn run(
        &self,
        stream: &Arc<CudaStream>,
        customer: &Table,
        orders: &Table,
        lineitem: &Table,
    ) -> Result<Vec<Q3Row>> {
        let _plan = self.manager.declare(&plan::plan(customer, orders, lineitem)?)?;
        let ops = &self.ops;
        // The row numbers of the early orders by customers in the segment.
        let open_orders = {
            let building =
                ops.between(stream, input::<u8>(customer, SEGMENT)?, BUILDING..=BUILDING)?;
            let buyers = ops.filter(stream, input::<i64>(customer, CUSTOMER_KEY)?, &building)?;
            let buyers = self.kept(buyers)?;
            let early = (ORDER_DATE, ..DAY);
            self.kept(self.join_where(stream, orders, early, ORDER_CUSTOMER, &buyers)?.left)?
        };
        let keys =
            self.kept(ops.gather(stream, input::<i64>(orders, ORDER_KEY)?, &open_orders)?)?;

        // Their late lines, each with its order's place among those.
        let later = (SHIP_DATE, (Bound::Excluded(DAY), Bound::Unbounded));
        let Pairs { left: lines, right: of_line } =
            self.join_where(stream, lineitem, later, LINE_ORDER, &keys)?;
        let (lines, of_line) = (self.kept(lines)?, self.kept(of_line)?);

        // Scratch space takes room from the tables, so each piece is dropped when it has served.
        let key = self.kept(ops.gather(stream, &keys, &of_line)?)?;
        let order = self.kept(ops.gather(stream, &open_orders, &of_line)?)?;
        drop((keys, open_orders, of_line));
        let date =
            self.kept(ops.gather(stream, input::<Date32>(orders, ORDER_DATE)?, &order)?)?;
        let priority =
            self.kept(ops.gather(stream, input::<i64>(orders, SHIP_PRIORITY)?, &order)?)?;
        let (revenue, has_revenue) = self.revenues(stream, lineitem, &lines)?;
        drop((order, lines));

        let by_order = GroupBy::new(LINE_ORDER, &key)
            .key(ORDER_DATE, &date)
            .key(SHIP_PRIORITY, &priority)
            .sum(REVENUE, Input::masked(&revenue, Some(&has_revenue))?);
        top::top(ops, stream, &ops.group_by(stream, by_order)?)
    }

    /// Has the tables give up their room before a small result does. They have copies on the host,
    /// and their loads are foreseen; a result would be written back, and then be waited for.
    fn kept<T: DataType>(&self, result: ChunkedColumn<T>) -> Result<ChunkedColumn<T>> {
        if result.size_bytes() <= self.manager.budget() / 16 {
            self.manager.keep_resident(&result)?;
        }
        Ok(result)
    }

    /// Joins the rows of `table` whose date is in a range, by their `key`, to `others`.
    fn join_where(
        &self,
        stream: &Arc<CudaStream>,
        table: &Table,
        (date, range): (&str, impl RangeBounds<Date32>),
        key: &str,
        others: &ChunkedColumn<Nullable<i64>>,
    ) -> Result<Pairs> {
        let mut mask = self.ops.between(stream, input::<Date32>(table, date)?, range)?;
        let (keys, has_key) = with_validity::<i64>(table, key)?;
        if let Some(has_key) = has_key {
            mask = self.ops.and(stream, &mask, has_key)?;
        }
        let mask = self.kept(mask)?;
        self.ops.inner_join(stream, Input::masked(keys, Some(&mask))?, others)
    }

    /// The revenue of each of `lines`, and whether it has one.
    #[prefetch(prices, discounts, revenue)]
    fn revenues(
        &self,
        stream: &Arc<CudaStream>,
        lineitem: &Table,
        lines: &ChunkedColumn<u64>,
    ) -> Result<(ChunkedColumn<Revenue>, ChunkedColumn<Boolean>)> {
        let ops = &self.ops;
        let prices = self.kept(ops.gather(stream, input::<Money>(lineitem, PRICE)?, lines)?)?;
        let discounts = ops.gather(stream, input::<Money>(lineitem, DISCOUNT)?, lines)?;

        let mut revenues = ChunkedColumn::new();
        for (_, (prices, discounts)) in in_step((&prices, &discounts))? {
            let mut revenue = DeviceVec::<Revenue>::uninit(&self.manager, stream, prices.len())?;
            let rows = prices.len() as u32;
            let mut launch = stream.launch_builder(&self.revenue.function);
            launch.arg(prices.values()).arg(discounts.values()).arg(&rows).arg(revenue.overwrite());
            // SAFETY: these are the kernel's parameters, and all three columns have `rows` rows.
            unsafe { launch.launch(self.revenue.config(prices.len())) }?;
            revenues.push(revenue.into());
        }
        let (priced, discounted) =
            (ops.between(stream, &prices, ..)?, ops.between(stream, &discounts, ..)?);
        Ok((revenues, ops.and(stream, &priced, &discounted)?))
    }
}

fn input<'a, T: Scalar + Element>(table: &'a Table, name: &str) -> Result<Input<'a, Nullable<T>>> {
    let (values, validity) = with_validity(table, name)?;
    Input::masked(values, validity)
}
