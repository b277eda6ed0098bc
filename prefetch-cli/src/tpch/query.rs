//! The queries, and the columns that each one reads.

use prefetch_io::ColumnType;
use prefetch_kernels::tpch::column::{DISCOUNT, PRICE, QUANTITY, SHIP_DATE, TAX};

pub(super) const RETURN_FLAG: &str = "l_returnflag";
pub(super) const LINE_STATUS: &str = "l_linestatus";

/// A TPC-H query, with the parameters for which the answers are published.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Query {
    /// The pricing summary report: eight aggregates for each pair of flags.
    Q1,
    /// The forecast of revenue change: one filtered sum. Its columns are among Q1's.
    Q6,
}

impl Query {
    pub(super) fn decimals(self) -> &'static [&'static str] {
        match self {
            Self::Q1 => &[QUANTITY, PRICE, DISCOUNT, TAX],
            Self::Q6 => &[QUANTITY, PRICE, DISCOUNT],
        }
    }

    pub(super) fn is_grouped(self) -> bool {
        self == Self::Q1
    }

    /// The columns as a file has them.
    pub(super) fn columns(self) -> Vec<(&'static str, ColumnType)> {
        let money = ColumnType::Decimal { scale: 2 };
        let mut columns: Vec<_> = self.decimals().iter().map(|&name| (name, money)).collect();
        columns.push((SHIP_DATE, ColumnType::Date));
        if self.is_grouped() {
            columns.extend([(RETURN_FLAG, ColumnType::Text), (LINE_STATUS, ColumnType::Text)]);
        }
        columns
    }

    /// The size of a row on the device, without its validity bits.
    pub(super) fn row_bytes(self) -> usize {
        let group = if self.is_grouped() { size_of::<u16>() } else { 0 };
        size_of::<i32>() + self.decimals().len() * size_of::<i64>() + group
    }
}
