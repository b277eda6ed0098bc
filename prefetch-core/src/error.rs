//! What can go wrong. Each message says what was asked, what was there, and what to change.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::Duration;

use cudarc::driver::DriverError;

use crate::kind::Kind;
use crate::{Bytes, Finding, ParseError};

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. No error loses data: every column still holds what it held, unless
/// [`Damaged`](Self::Damaged) says otherwise. A call that was given a column by value drops it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A CUDA call failed.
    #[error("the CUDA driver failed: {0}")]
    Driver(#[from] DriverError),

    /// There is no GPU to use.
    #[error("no usable GPU: {0}")]
    NoDevice(String),

    /// This device, or its settings, rule out what was asked.
    #[error("{0}")]
    Unsupported(String),

    /// An environment variable has a value that means nothing.
    #[error("{variable}: {cause}")]
    #[non_exhaustive]
    Setting {
        /// The variable's name.
        variable: &'static str,
        /// Its value, and the accepted forms.
        cause: ParseError,
    },

    /// One launch or guard needs more than the whole budget. With `managed` memory it runs instead.
    #[error(
        "`{site}` needs {} at once, but the budget is {}{}{columns}; split the columns into chunks, \
         or raise the budget (CUDF_SPILL_DEVICE_LIMIT)",
        Bytes(*.needed), Bytes(*.budget), if .columns.is_empty() { "" } else { ": it takes " }
    )]
    #[non_exhaustive]
    OverBudget {
        /// The launch site.
        site: &'static str,
        /// The bytes that it needs.
        needed: usize,
        /// The budget.
        budget: usize,
        /// The largest of its columns, with their sizes. It is empty for a call that takes none.
        columns: String,
    },

    /// Guards and the like pin the room that a launch needs, and waiting will not free it.
    #[error(
        "`{site}` needs {}, but {} of the {} budget is pinned by {holders}; drop those \
         first, take all the columns in one `data_prefetch`, or split the work",
        Bytes(*.needed), Bytes(*.pinned), Bytes(*.budget)
    )]
    #[non_exhaustive]
    Pinned {
        /// The launch site.
        site: &'static str,
        /// The bytes that it needs.
        needed: usize,
        /// The bytes that are pinned.
        pinned: usize,
        /// The budget.
        budget: usize,
        /// Who holds what.
        holders: String,
    },

    /// A reservation's time ran out while others held the room, or were ahead of it.
    #[error(
        "no room could be reserved in {waited:?}, while it was held by {}; wait longer, or split the work",
        if .holders.is_empty() { "other launches" } else { .holders }
    )]
    #[non_exhaustive]
    Timeout {
        /// The time that it was given.
        waited: Duration,
        /// Who holds what.
        holders: String,
    },

    /// Data could not be spilled to the disk. It is still where it was.
    #[error(
        "cannot spill to the disk at {}: {cause}; {}",
        .folder.display(),
        disk_advice(.cause)
    )]
    #[non_exhaustive]
    Disk {
        /// The folder of the spill file.
        folder: PathBuf,
        /// What the system said. Its kind is `QuotaExceeded` for the disk limit.
        cause: std::io::Error,
    },

    /// The only copy of some values is on the disk, and does not read back as it was written. They
    /// are lost, unless the cause passes. Other values, and other columns, are not affected.
    #[error(
        "values of {column} cannot be read back from the spill file in {}: {cause}; make the \
         column again",
        .folder.display()
    )]
    #[non_exhaustive]
    Damaged {
        /// The column's name, or a description if it has none.
        column: String,
        /// The folder of the spill file.
        folder: PathBuf,
        /// What the system said, or that the checksum failed.
        cause: std::io::Error,
    },

    /// An allocation failed.
    #[error("out of {memory} memory for {}; {advice}", Bytes(*.needed))]
    #[non_exhaustive]
    OutOfMemory {
        /// The kind of memory that ran out.
        memory: Kind,
        /// The bytes that were asked for.
        needed: usize,
        /// What to change.
        advice: String,
    },

    /// A [resource](crate::ManagerBuilder::resource) of yours panicked while it allocated.
    #[error("the manager's resource for {memory} memory panicked: {message}")]
    #[non_exhaustive]
    ResourcePanicked {
        /// Its kind.
        memory: Kind,
        /// What the panic said.
        message: String,
    },

    /// The arguments of a call do not fit together.
    #[error("{0}")]
    InvalidArgument(String),

    /// The audit has found that a kernel changed a column that it was given by `&`, or rows outside its view.
    #[error("{0}")]
    Audit(Finding),

    /// A file could not be read or written.
    #[error("{}: {cause}", .path.display())]
    #[non_exhaustive]
    File {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: std::io::Error,
    },
}

fn disk_advice(cause: &std::io::Error) -> &'static str {
    match (cause.kind(), cause.raw_os_error()) {
        (ErrorKind::QuotaExceeded, None) => "raise PREFETCH_DISK_LIMIT or PREFETCH_HOST_LIMIT",
        (ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::PermissionDenied, _) => {
            "set PREFETCH_SPILL_DIR to a folder that you can write to"
        }
        _ => {
            "make room there, or set PREFETCH_SPILL_DIR to another folder, or raise PREFETCH_HOST_LIMIT"
        }
    }
}
