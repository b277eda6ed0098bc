//! The order in which Q3 reads its tables, for the policy `planned`.
//!
//! Each operation sees only its own columns. With the whole query declared, room for scratch space
//! is not taken from a column that is still to come, and loads run ahead from one into the next.

use prefetch_core::{DataType, Date32, Plan, Result, Table};

use crate::tpch::column::{
    CUSTOMER_KEY, DISCOUNT, LINE_ORDER, Money, ORDER_CUSTOMER, ORDER_DATE, ORDER_KEY, PRICE,
    SEGMENT, SHIP_DATE, SHIP_PRIORITY,
};

pub(super) fn plan(customer: &Table, orders: &Table, lineitem: &Table) -> Result<Plan> {
    let mut plan = Plan::new();
    scan::<u8>(&mut plan, customer, SEGMENT)?;
    scan::<i64>(&mut plan, customer, CUSTOMER_KEY)?;
    scan::<Date32>(&mut plan, orders, ORDER_DATE)?;
    scan::<i64>(&mut plan, orders, ORDER_CUSTOMER)?;
    scan::<i64>(&mut plan, orders, ORDER_KEY)?;
    scan::<Date32>(&mut plan, lineitem, SHIP_DATE)?;
    scan::<i64>(&mut plan, lineitem, LINE_ORDER)?;
    scan::<Date32>(&mut plan, orders, ORDER_DATE)?;
    scan::<i64>(&mut plan, orders, SHIP_PRIORITY)?;
    scan::<Money>(&mut plan, lineitem, PRICE)?;
    scan::<Money>(&mut plan, lineitem, DISCOUNT)?;
    Ok(plan)
}

fn scan<T: DataType>(plan: &mut Plan, table: &Table, name: &str) -> Result<()> {
    table.column::<T>(name)?.chunks().iter().try_for_each(|chunk| plan.launch(chunk).map(drop))
}
