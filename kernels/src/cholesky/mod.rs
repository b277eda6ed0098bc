//! Cholesky factorisation of a matrix that need not fit on the device.
//!
//! ```
//! use prefetch_core::{Manager, Memory, Policy};
//! use prefetch_kernels::cholesky::{Cholesky, TiledMatrix, Tiling};
//!
//! # let sim = prefetch_sim::Simulator::new()?;
//! # prefetch_kernels::register(&sim);
//! # let ctx = sim.context();
//! let tiling = Tiling::new(200, 32)?;
//! let builder = Manager::builder(&ctx).memory(Memory::Spill).policy(Policy::Planned);
//! let manager = builder.budget(tiling.size_bytes() / 2).build()?;
//! let stream = ctx.new_stream()?;
//!
//! let mut matrix = TiledMatrix::from_fn(&manager, &stream, tiling, |i, j| (i.min(j) + 1) as f64)?;
//! Cholesky::new(&ctx)?.factor(&mut matrix)?;
//! // The factor of that matrix is a triangle of ones.
//! assert_eq!(matrix.tile(5, 2).to_vec(&stream)?, [1.0; 32 * 32]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod bindings;
mod factor;
mod handle;
mod libraries;
mod matrix;
mod order;
mod plain;
mod step;
mod tiling;

pub use factor::Cholesky;
pub use matrix::TiledMatrix;
pub use tiling::Tiling;
