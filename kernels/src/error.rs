//! What can go wrong in a query, an operation or a factorisation.

use cudarc::driver::DriverError;

/// The result of loading or running kernels.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a query, an operation or a factorisation failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Memory or the device failed, or the table lacks a column.
    #[error(transparent)]
    Core(#[from] prefetch_core::Error),

    /// The driver refused a kernel.
    #[error(
        "the driver cannot load the kernel `{kernel}`: {cause}; it needs compute capability 7.0 \
         and driver 525, or later"
    )]
    #[non_exhaustive]
    Load {
        /// The kernel's name.
        kernel: &'static str,
        /// What the driver said.
        cause: DriverError,
    },

    /// An exact result is too large for its type.
    #[error(
        "{aggregate} overflows a 128-bit decimal; check that the prices, discounts and taxes are \
         in the right units"
    )]
    #[non_exhaustive]
    Overflow {
        /// The result's name in the query.
        aggregate: &'static str,
    },

    /// A group's exact sum is too large for its type.
    #[error(
        "the sum {name:?} of some group overflows 128 bits; sum it as floats, or scale it down"
    )]
    #[non_exhaustive]
    SumOverflow {
        /// The sum's name in the group-by.
        name: String,
    },

    /// A gather asks for a row that its source does not have.
    #[error("`gather` asks for row {row} of a column of {rows} rows; rows count from 0")]
    #[non_exhaustive]
    RowOutOfRange {
        /// One such row.
        row: u64,
        /// The source's length.
        rows: usize,
    },

    /// A join's keys repeat so often, on both sides, that no memory could hold the result.
    #[error("the join has 2^40 pairs of rows or more; check its keys, or group one side first")]
    TooManyPairs,

    /// A matrix has no Cholesky factor.
    #[error(
        "the matrix is not positive definite: pivot {pivot} (counting from 0) is not positive, so \
         the leading minor of order {} fails; if it is only nearly singular, add to its diagonal",
        .pivot + 1
    )]
    #[non_exhaustive]
    NotPositiveDefinite {
        /// The row, from 0, of the first pivot that is zero, negative or NaN.
        pivot: usize,
    },

    /// A matrix holds NaN or an infinity.
    #[error(
        "the matrix holds {value} at row {row}, column {column} (counting from 0); every element \
         must be finite"
    )]
    #[non_exhaustive]
    NotFinite {
        /// The element's row, from 0.
        row: usize,
        /// The element's column, from 0.
        column: usize,
        /// The element.
        value: f64,
    },

    /// cuBLAS or cuSOLVER failed.
    #[error(
        "`{call}` failed with status {status}; check that the library suits the driver, and that \
         the budget leaves it some device memory"
    )]
    #[non_exhaustive]
    Library {
        /// The library's function.
        call: &'static str,
        /// What it returned.
        status: i32,
    },
}

impl From<DriverError> for Error {
    fn from(error: DriverError) -> Self {
        Self::Core(error.into())
    }
}
