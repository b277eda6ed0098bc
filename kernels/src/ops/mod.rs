//! Filter, gather, hash join and hash group-by, over columns of any size.
//!
//! Inputs, scratch space and outputs are all columns of one [`Manager`], so together they keep to
//! its budget, and any of them may be larger. Inputs need not be chunked alike.
//!
//! ```
//! use prefetch_core::{ChunkedColumn, Manager};
//! use prefetch_kernels::ops::{GroupBy, Ops};
//!
//! # let sim = prefetch_sim::Simulator::new()?;
//! # prefetch_kernels::register(&sim);
//! # let ctx = sim.context();
//! let (manager, stream) = (Manager::builder(&ctx).build()?, ctx.new_stream()?);
//! let column = |values: &[i64]| ChunkedColumn::from_slice(&manager, &stream, values);
//! let (sale_shop, sale_amount) = (column(&[7, 8, 7, 9])?, column(&[10, 20, 30, 40])?);
//! let (shop, shop_city) = (column(&[7, 8])?, column(&[1, 1])?);
//!
//! // SELECT city, sum(amount) FROM sale JOIN shop USING (shop) GROUP BY city
//! let ops = Ops::new(&manager)?;
//! let pairs = ops.inner_join(&stream, &sale_shop, &shop)?;
//! let amount = ops.gather(&stream, &sale_amount, &pairs.left)?;
//! let city = ops.gather(&stream, &shop_city, &pairs.right)?;
//! let cities = ops.group_by(&stream, GroupBy::new("city", &city).sum("total", &amount))?;
//! assert_eq!(cities.column::<i128>("total")?.to_vec(&stream)?, [60]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod aggregate;
mod filter;
mod gather;
mod group;
mod input;
mod job;
mod join;
mod mask;
mod output;
mod pairs;
mod partition;
mod record;
mod relation;
mod scalar;
mod table;

use std::sync::Arc;

use cudarc::driver::CudaStream;
use prefetch_core::{Key, Manager};

pub use self::aggregate::GroupBy;
pub use self::input::Input;
use self::job::{Job, Kernels};
pub use self::join::Keys;
pub use self::pairs::Pairs;
pub use self::scalar::{MaybeNull, Narrow, Scalar, Summable};
use crate::Result;

/// The operations, ready to run on the columns of one manager. Threads may share it.
///
/// An operation may return while its last kernels are queued; later uses of its result are ordered
/// after them. It changes no input. Besides its own errors, it fails if an input belongs to another
/// manager, the budget is too small for one launch, memory runs out, or the device fails.
#[derive(Debug)]
pub struct Ops {
    manager: Manager,
    kernels: Kernels,
}

impl Ops {
    /// Loads the kernels.
    ///
    /// # Errors
    ///
    /// If the driver refuses one.
    pub fn new(manager: &Manager) -> Result<Self> {
        Ok(Self { manager: manager.clone(), kernels: Kernels::load(manager.context())? })
    }

    fn job<'a>(&'a self, stream: &'a Arc<CudaStream>, key: Key) -> Job<'a> {
        let Self { manager, kernels } = self;
        Job { manager, budget: manager.budget(), kernels, stream, key }
    }
}

/// Fails unless the columns that `operation` reads side by side have the same number of rows.
fn check_lengths(operation: &str, lengths: &[usize]) -> Result<()> {
    if lengths.iter().all(|&len| len == lengths[0]) {
        return Ok(());
    }
    Err(invalid(format!("`{operation}` needs columns of one length, but got {lengths:?} rows")))
}

fn invalid(message: String) -> crate::Error {
    prefetch_core::Error::InvalidArgument(message).into()
}
