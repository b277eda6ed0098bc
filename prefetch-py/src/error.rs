//! Turns errors into exceptions of the usual kinds.

use std::cell::Cell;
use std::io;
use std::time::Instant;

use cudarc::driver::DriverError;
use pyo3::exceptions::{PyMemoryError, PyOSError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

pyo3::create_exception!(
    cuda_prefetch,
    OutOfMemoryError,
    PyMemoryError,
    "The budget, or a tier, has no room for what was asked. Every array keeps its values."
);

thread_local! {
    /// What a signal's handler raised during this thread's wait for room.
    static INTERRUPTION: Cell<Option<PyErr>> = const { Cell::new(None) };
    /// When that wait is to end early.
    static DEADLINE: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Runs the handlers of pending signals. What one raises takes the place of the wait's own error.
pub fn is_interrupted() -> bool {
    let raised = Python::try_attach(|py| py.check_signals()).and_then(PyResult::err);
    raised.map(|error| INTERRUPTION.set(Some(error))).is_some()
        || DEADLINE.get().is_some_and(|deadline| Instant::now() >= deadline)
}

/// Runs `work`, whose wait for room fails at `deadline`.
pub fn waiting_until<T>(deadline: Instant, work: impl FnOnce() -> T) -> T {
    let outer = DEADLINE.replace(Some(deadline));
    let outcome = work();
    DEADLINE.set(outer);
    outcome
}

pub type Result<T> = std::result::Result<T, Error>;

/// An exception, made from any of the library's errors.
pub struct Error(PyErr);

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        error.0
    }
}

impl From<PyErr> for Error {
    fn from(error: PyErr) -> Self {
        Self(error)
    }
}

impl From<prefetch_core::Error> for Error {
    fn from(error: prefetch_core::Error) -> Self {
        use prefetch_core::Error::*;
        let message = error.to_string();
        Self(INTERRUPTION.take().unwrap_or_else(|| match error {
            OverBudget { .. } => OutOfMemoryError::new_err(format!(
                "{message}. `pf.in_step` gives views of arrays that fit together"
            )),
            Pinned { .. } | Timeout { .. } | OutOfMemory { .. } => {
                OutOfMemoryError::new_err(message)
            }
            InvalidArgument(_) | Setting { .. } => PyValueError::new_err(message),
            File { cause, .. } => io::Error::new(cause.kind(), message).into(),
            Disk { .. } | Damaged { .. } => PyOSError::new_err(message),
            _ => PyRuntimeError::new_err(message),
        }))
    }
}

impl From<prefetch_io::Error> for Error {
    fn from(error: prefetch_io::Error) -> Self {
        use prefetch_io::Error::*;
        let message = error.to_string();
        Self(match error {
            Core(error) => return error.into(),
            Unreadable { cause, .. } | Unwritable { cause, .. } => {
                io::Error::new(cause.kind(), message).into()
            }
            Remote { kind, .. } => io::Error::new(kind, message).into(),
            Changed { .. } => PyOSError::new_err(message),
            _ => PyValueError::new_err(message),
        })
    }
}

impl From<DriverError> for Error {
    fn from(error: DriverError) -> Self {
        prefetch_core::Error::from(error).into()
    }
}

impl From<arrow_schema::ArrowError> for Error {
    fn from(error: arrow_schema::ArrowError) -> Self {
        prefetch_io::Error::from(error).into()
    }
}

/// Reads the value of the setting or argument `name`.
pub fn parse<T: std::str::FromStr<Err: std::fmt::Display>>(name: &str, text: &str) -> PyResult<T> {
    text.parse().map_err(|cause| PyValueError::new_err(format!("{name}: {cause}")))
}
