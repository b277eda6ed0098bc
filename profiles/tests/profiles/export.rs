//! Builds a database as nsys would export it. Times are in microseconds.

use prefetch_profiles::Report;
use rusqlite::{Connection, Params, params};

use crate::report_on;

pub const PROCESS: i64 = (1 << 48) + (77 << 24);

/// `copyKind`, `srcKind`, `dstKind` and `migrationCause`.
pub type Kind = (i64, i64, i64, Option<i64>);
pub const PINNED_IN: Kind = (1, 1, 2, None);
pub const PINNED_OUT: Kind = (2, 2, 1, None);
pub const PAGEABLE_IN: Kind = (1, 0, 2, None);
pub const PAGEABLE_OUT: Kind = (2, 2, 0, None);
pub const ON_DEVICE: Kind = (8, 2, 2, None);
pub const PREFETCHED: Kind = (11, 7, 7, Some(1));
pub const FAULTED: Kind = (11, 7, 7, Some(2));

pub struct Export(Connection);

impl Export {
    pub fn new() -> Self {
        let database = Connection::open_in_memory().unwrap();
        database.execute_batch(include_str!("schema.sql")).unwrap();
        Self(database)
    }

    pub fn run(&self, sql: &str, values: impl Params) {
        self.0.execute(sql, values).unwrap();
    }

    /// Returns its correlation id.
    pub fn kernel(&self, name: &str, start: i64, end: i64) -> i64 {
        self.run("INSERT INTO StringIds (value) VALUES (?)", [name]);
        let id = self.0.last_insert_rowid();
        let sql = "INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL VALUES (?, ?, 0, ?, ?, ?)";
        self.run(sql, [start * 1000, end * 1000, id, PROCESS, id]);
        id
    }

    pub fn copy(&self, (kind, from, to, cause): Kind, bytes: i64, start: i64, end: i64) {
        let sql = "INSERT INTO CUPTI_ACTIVITY_KIND_MEMCPY VALUES (?, ?, ?, ?, ?, ?, ?)";
        self.run(sql, params![start * 1000, end * 1000, bytes, kind, from, to, cause]);
    }

    pub fn faults(&self, count: i64, start: i64, end: i64) {
        let sql = "INSERT INTO CUDA_UM_GPU_PAGE_FAULT_EVENTS VALUES (?, ?, ?)";
        self.run(sql, [start * 1000, end * 1000, count]);
    }

    /// Like nsys, it leaves out the tables that have no rows.
    pub fn bytes(self) -> Vec<u8> {
        let tables = include_str!("schema.sql").split("CREATE TABLE ").skip(2);
        for table in tables.filter_map(|rest| rest.split(' ').next()) {
            if !self.0.prepare(&format!("SELECT 1 FROM {table}")).unwrap().exists([]).unwrap() {
                self.run(&format!("DROP TABLE {table}"), []);
            }
        }
        let file = tempfile::NamedTempFile::new().unwrap();
        self.run("VACUUM INTO ?", [file.path().to_str()]);
        std::fs::read(file).unwrap()
    }

    pub fn report(self) -> Report {
        report_on("capture.sqlite", self.bytes()).unwrap()
    }
}
