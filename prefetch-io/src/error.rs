//! What can be wrong with an input.

use std::io;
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

    /// The input is not something that holds Parquet, or its bytes are damaged.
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
}

impl Error {
    pub(crate) fn unreadable(path: &Path, cause: io::Error) -> Self {
        let path = path.to_owned();
        Self::Unreadable { path, cause }
    }

    pub(crate) fn invalid(path: &Path, problem: impl Into<String>) -> Self {
        Self::Invalid { path: path.to_owned(), problem: problem.into() }
    }

    pub(crate) fn damaged(path: &Path, cause: impl std::fmt::Display) -> Self {
        let problem = format!("is a damaged Parquet file ({cause}); copy or write it again");
        Self::invalid(path, problem)
    }

    pub(crate) fn column(path: &Path, column: &str, problem: String) -> Self {
        Self::Column { path: path.to_owned(), column: column.to_owned(), problem }
    }
}
