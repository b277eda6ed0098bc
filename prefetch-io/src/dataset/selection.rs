//! What the user asked of a dataset.

use std::ops::RangeInclusive;

use crate::ColumnType;

#[derive(Clone, Debug, Default)]
pub(crate) struct Selection {
    /// With none, every column is wanted.
    pub columns: Vec<(String, Option<ColumnType>)>,
    /// A row group is read only if it may have a value in each of these.
    pub ranges: Vec<(String, RangeInclusive<f64>)>,
    pub int96_as_microseconds: bool,
}

impl Selection {
    /// Those that it reads, and those that it prunes by.
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        let read = self.columns.iter().map(|(name, _)| &**name);
        read.chain(self.ranges.iter().map(|(name, _)| &**name))
    }

    pub(super) fn reads_as_date(&self, column: &str) -> bool {
        let mut dates = self.columns.iter().filter(|(_, to)| *to == Some(ColumnType::Date));
        dates.any(|(name, _)| name.eq_ignore_ascii_case(column))
    }
}
