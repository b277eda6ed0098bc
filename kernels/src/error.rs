//! What can go wrong in a query.

use cudarc::driver::DriverError;

/// The result of preparing or running a query.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a query failed.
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
}

impl From<DriverError> for Error {
    fn from(error: DriverError) -> Self {
        Self::Core(error.into())
    }
}
