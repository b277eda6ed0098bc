//! An nsys export, which has only the tables that its capture has rows for.

use std::borrow::Cow;
use std::path::Path;

use rusqlite::{Connection, OpenFlags, Result, Row};

use crate::error::Cause;
use crate::time::Span;

pub struct Export(Connection);

impl Export {
    pub fn open(path: &Path) -> Result<Self, Cause> {
        // Absolute, so that no name is taken for a URI.
        let path = std::path::absolute(path)?;
        let export = Self(Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?);
        if export.has("StringIds")? { Ok(export) } else { Err(Cause::NotNsys) }
    }

    pub fn has(&self, table: &str) -> Result<bool> {
        self.0
            .prepare("SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = ?")?
            .exists([table])
    }

    /// Visits the rows of `SELECT columns FROM table rest`, of which a missing table has none.
    pub fn for_each(
        &self,
        [columns, table, rest]: [&str; 3],
        mut visit: impl FnMut(&Row<'_>) -> Result<()>,
    ) -> Result<()> {
        if !self.has(table)? {
            return Ok(());
        }
        let mut statement = self.0.prepare(&format!("SELECT {columns} FROM {table} {rest}"))?;
        statement.query_map([], &mut visit)?.collect()
    }
}

/// A row's first two columns.
pub fn span(row: &Row<'_>) -> Result<Span> {
    Ok(Span::from_ns(row.get(0)?, row.get(1)?))
}

pub fn amount(row: &Row<'_>, column: usize) -> Result<u64> {
    row.get(column).map(|amount: i64| amount.max(0).unsigned_abs())
}

/// A program may give NVTX any bytes.
pub fn text<'a>(row: &'a Row<'_>, column: usize) -> Result<Option<Cow<'a, str>>> {
    Ok(row.get_ref(column)?.as_bytes().ok().map(String::from_utf8_lossy))
}
