//! What can be wrong with an input.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

/// The result of reading an input.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an input could not be read. Each message names the file, the cause and the fix.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The system could not open or list a path.
    #[error("cannot read {}: {cause}; check the path and its permissions", path.display())]
    #[non_exhaustive]
    Unreadable {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },

    /// The system could not make or write a file.
    #[error("cannot write {}: {cause}; check the path, its permissions and the free space", path.display())]
    #[non_exhaustive]
    Unwritable {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },

    /// Memory or the driver failed, or the arguments of a call do not fit together.
    #[error(transparent)]
    Core(#[from] prefetch_core::Error),

    /// A server refused a request, or did not answer it properly.
    #[error("cannot read {}: {problem}", path.display())]
    #[non_exhaustive]
    Remote {
        /// The URL, without any credentials in it.
        path: PathBuf,
        /// `NotFound`, `PermissionDenied`, `TimedOut`, `Unsupported` for ranges, or `Other`.
        kind: io::ErrorKind,
        /// What happened, and what to do.
        problem: String,
    },

    /// The file was replaced or written to after it was opened.
    #[error("{} changed while it was being read; read it again from the start", path.display())]
    #[non_exhaustive]
    Changed {
        /// The file or URL.
        path: PathBuf,
    },

    /// An environment variable has a value that means nothing.
    #[error("{variable}: {problem}")]
    #[non_exhaustive]
    Setting {
        /// The variable's name.
        variable: &'static str,
        /// What is wrong with it, and the accepted forms.
        problem: String,
    },

    /// The input is not of a kind that can be read, or its bytes are damaged.
    #[error("{} {problem}", path.display())]
    #[non_exhaustive]
    Invalid {
        /// The file or folder.
        path: PathBuf,
        /// What is wrong with it, and what to do.
        problem: String,
    },

    /// A column is missing, ambiguous or of the wrong type, or one of its values does not convert.
    #[error("column {column} of {} {problem}", path.display())]
    #[non_exhaustive]
    Column {
        /// The file.
        path: PathBuf,
        /// The name that was asked for.
        column: String,
        /// What is wrong with it, and what to do.
        problem: String,
    },

    /// An array or a batch is not valid, or does not have the type that was asked for.
    #[error("{0}")]
    Arrow(String),
}

impl From<arrow_schema::ArrowError> for Error {
    fn from(error: arrow_schema::ArrowError) -> Self {
        Self::Arrow(error.to_string())
    }
}

impl From<cudarc::driver::DriverError> for Error {
    fn from(cause: cudarc::driver::DriverError) -> Self {
        Self::Core(cause.into())
    }
}

impl Error {
    pub(crate) fn unreadable(path: &Path, cause: io::Error) -> Self {
        let path = path.to_owned();
        Self::Unreadable { path, cause }
    }

    pub(crate) fn invalid(path: &Path, problem: impl Into<String>) -> Self {
        Self::Invalid { path: path.to_owned(), problem: problem.into() }
    }

    pub(crate) fn argument(problem: String) -> Self {
        Self::Core(prefetch_core::Error::InvalidArgument(problem))
    }

    pub(crate) fn changed(path: &Path) -> Self {
        Self::Changed { path: path.to_owned() }
    }

    pub(crate) fn irregular(path: &Path) -> Self {
        Self::invalid(path, "is not a regular file, and is read by position; save it to a file")
    }

    pub(crate) fn past_the_end(path: &Path, len: u64, range: &Range<u64>) -> Self {
        let problem = format!(
            "has {len} bytes, but bytes {range:?} were asked for; it may be cut short or damaged"
        );
        Self::invalid(path, problem)
    }

    pub(crate) fn damaged(path: &Path, cause: impl std::fmt::Display) -> Self {
        let problem = format!("is damaged ({cause}); copy or write it again");
        Self::invalid(path, problem)
    }

    /// For a file that may well be sound. `what` follows "has".
    pub(crate) fn unsupported(path: &Path, what: impl std::fmt::Display, fix: &str) -> Self {
        Self::invalid(path, format!("has {what}, which is not supported; {fix}"))
    }

    pub(crate) fn too_much_metadata(path: &Path, bytes: u64, limit: u64) -> Self {
        let problem = format!(
            "declares {bytes} bytes of metadata, past the limit of {} MiB; it is damaged, or must \
             be split into several files",
            limit >> 20
        );
        Self::invalid(path, problem)
    }

    pub(crate) fn differs(path: &Path, model: &Path, difference: &str) -> Self {
        let problem = format!(
            "differs in schema from {}: {difference}; read them apart, or only the columns that agree",
            model.display()
        );
        Self::invalid(path, problem)
    }

    pub(crate) fn column(path: &Path, column: &str, problem: String) -> Self {
        Self::Column { path: path.to_owned(), column: column.to_owned(), problem }
    }
}
