//! The names under which the queries look for their columns.

use prefetch_core::{Boolean, ChunkedColumn, DataType, Decimal64, Result, Table, View};

/// A column of `Date32`.
pub const SHIP_DATE: &str = "l_shipdate";
/// A column of `Decimal64<2>`.
pub const QUANTITY: &str = "l_quantity";
/// A column of `Decimal64<2>`.
pub const PRICE: &str = "l_extendedprice";
/// A column of `Decimal64<2>`.
pub const DISCOUNT: &str = "l_discount";
/// A column of `Decimal64<2>`, for Q1 only.
pub const TAX: &str = "l_tax";
/// A column of `u16`, for Q1 only: a code for each pair of return flag and line status, NULLs
/// included. The codes count up from 0, and the first four are the fast ones.
pub const GROUP: &str = "l_group";
/// A column of `i64`, for Q3 only.
pub const LINE_ORDER: &str = "l_orderkey";

/// In `orders`, a column of `i64`.
pub const ORDER_KEY: &str = "o_orderkey";
/// In `orders`, a column of `i64`.
pub const ORDER_CUSTOMER: &str = "o_custkey";
/// In `orders`, a column of `Date32`.
pub const ORDER_DATE: &str = "o_orderdate";
/// In `orders`, a column of `i64`.
pub const SHIP_PRIORITY: &str = "o_shippriority";

/// In `customer`, a column of `i64`.
pub const CUSTOMER_KEY: &str = "c_custkey";
/// In `customer`, a column of `u8`: the segment's index in [`SEGMENTS`], or any other number if it
/// is none of them.
pub const SEGMENT: &str = "c_mktsegment";
/// TPC-H's market segments.
pub const SEGMENTS: [&str; 5] = ["AUTOMOBILE", "BUILDING", "FURNITURE", "HOUSEHOLD", "MACHINERY"];

/// The name of the `Boolean` column that is false where `column` is NULL. A column with no NULLs
/// needs none.
pub fn validity(column: &str) -> String {
    format!("{column}.validity")
}

pub(super) type Money = Decimal64<2>;

/// A column's values and, if it has NULLs, their validity, to be walked in step.
pub(super) fn with_validity<'a, T: DataType>(
    table: &'a Table,
    column: &str,
) -> Result<(&'a ChunkedColumn<T>, Option<&'a ChunkedColumn<Boolean>>)> {
    let bits = validity(column);
    let bits = table.names().find(|&name| name == bits).map(|name| table.column(name));
    Ok((table.column(column)?, bits.transpose()?))
}

/// One chunk of a column, as the three arguments of `Column` in `cuda/scan.cuh`.
pub(super) struct Input<'a, T> {
    pub(super) values: View<'a, T>,
    pub(super) validity: Option<View<'a, Boolean>>,
    pub(super) bit_offset: u64,
}

impl<'a, T> Input<'a, T> {
    pub(super) fn new((values, validity): (View<'a, T>, Option<View<'a, Boolean>>)) -> Self {
        Self { values, validity, bit_offset: validity.map_or(0, |bits| bits.bit_offset().into()) }
    }
}
