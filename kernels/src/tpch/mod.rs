//! TPC-H Q1, Q3 and Q6 over [`Table`](prefetch_core::Table)s of any size, exact in decimal
//! arithmetic.
//!
//! Q3 is made of the [column operations](crate::ops).
//!
//! Q1 or Q6 is one launch for each chunk, adding to a few totals that stay on the device, and one
//! read of those at the end. Any 64-bit input gives the exact answer or [`Error::Overflow`], and
//! NULLs give SQL's. Rows like the benchmark's own are added in registers. Others, such as those
//! with a NULL or a negative value, take a slower way through atomics.
//!
//! [`Error::Overflow`]: crate::Error::Overflow

pub mod column;
mod q1;
mod q3;
mod q6;
#[doc(hidden)]
pub mod raw;

pub use q1::{Q1, Q1Row};
pub use q3::{Q3, Q3Row};
pub use q6::Q6;
