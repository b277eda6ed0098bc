//! GPU columns that are on the device when a kernel needs them, even when they outgrow it.
//!
//! Make [`Column`]s with a [`Manager`], which has a budget of device memory. Then put
//! [`#[prefetch]`](prefetch) on an ordinary cudarc launch site, or take a [`Guard`] for a library
//! such as cuBLAS. A [`ChunkedColumn`] can be larger than the GPU.
//!
//! ```
//! use std::sync::Arc;
//!
//! use cudarc::driver::{CudaFunction, CudaStream, LaunchConfig};
//! use prefetch_core::{Column, Manager, Result, prefetch};
//!
//! #[prefetch(x, y)]
//! fn saxpy(
//!     stream: &Arc<CudaStream>,
//!     f: &CudaFunction,
//!     a: f32,
//!     x: &Column<f32>,
//!     y: &mut Column<f32>,
//! ) -> Result<()> {
//!     let n = u32::try_from(x.len()).expect("one launch takes under 2^32 rows");
//!     let config = LaunchConfig::for_num_elems(n);
//!     unsafe { stream.launch_builder(f).arg(&a).arg(x).arg(y).arg(&n).launch(config) }?;
//!     Ok(())
//! }
//!
//! # let sim = prefetch_sim::Simulator::new().unwrap();
//! # sim.register("saxpy", |_: prefetch_sim::Grid, (a, x, y, n): (f32, *const f32, *mut f32, u32)| {
//! #     (0..n as usize).for_each(|i| unsafe { *y.add(i) += a * *x.add(i) })
//! # });
//! # let ctx = sim.context();
//! # let f = ctx.load_module(cudarc::nvrtc::Ptx::from_src(""))?.load_function("saxpy")?;
//! let stream = ctx.new_stream()?;
//! let manager = Manager::builder(&ctx).budget(4 << 30).build()?;
//! let x = Column::from_slice(&manager, &stream, &[1.0, 2.0, 3.0])?;
//! let mut y = Column::zeros(&manager, &stream, 3)?;
//!
//! saxpy(&stream, &f, 2.0, &x, &mut y)?;
//! assert_eq!(y.to_vec(&stream)?, [2.0, 4.0, 6.0]);
//! # Ok::<(), prefetch_core::Error>(())
//! ```

mod backend;
pub mod buffer;
mod choice;
mod chunked;
mod column;
mod control;
mod driver;
mod error;
mod file_range;
mod finding;
pub mod hint;
mod kind;
mod label;
mod launch;
mod manager;
mod order;
mod owner;
mod parse;
mod planner;
pub mod resource;
mod settings;
mod size;
mod stats;
mod sync;
mod system;
mod telemetry;
pub mod trace;

/// Lists the columns that a function's launches take, as in `#[prefetch(x, self.weights, batches)]`.
///
/// Each `stream.launch_builder(f)` in the body becomes a [`Launch`], which takes columns and views
/// as well as what cudarc's builder takes. Nothing is pinned outside the call of `launch`, so loops,
/// closures, stored builders and `async` all work.
///
/// An argument is listed if it is an entry, or is reached from one by fields, indexing or method
/// calls. So is a `let`, `for`, `match` or closure binding that is made from one, and an entry may
/// name a local. A column that is not listed does not compile; nor does an entry that the body
/// never mentions, or a function with no launch. If this crate is renamed, add `crate = path`.
///
/// With `key = expression`, the function's launches answer to that [`Key`] in place of `launch`.
///
/// [`PrefetchLaunch`] is the same launch without the attribute.
///
pub use prefetch_macros::prefetch;

pub use self::backend::Tier;
pub use self::buffer::mode;
pub use self::chunked::{
    Chunked, ChunkedColumn, InStep, LastUse, Overwritten, Table, WithHalo, in_step,
};
pub use self::column::{
    AdoptError, Array, Boolean, Buffer, Column, DataPrefetch, DataType, Date32, Decimal64,
    Decimal128, DeviceVec, Element, FlatGuard, FromValues, Guard, GuardMut, List, Nullable,
    Operand, Operands, Type, Utf8, View, ViewMut,
};
pub use self::control::{Declaration, Plan};
pub use self::driver::{Device, PoolUsage};
pub use self::error::{Error, Result};
pub use self::finding::{Finding, FindingKind};
pub use self::launch::{KernelArg, Launch, Pointers, PointersGuard, PrefetchLaunch};
pub use self::manager::{BufferInfo, Graph, Manager, ManagerBuilder, Reservation, SpillLock};
pub use self::parse::ParseError;
pub use self::planner::policy::Policy;
pub use self::planner::{Compression, WriteBack};
pub use self::settings::{CustomKey, Key, Memory, Settings, StatsLevel, Switch};
pub use self::size::{Bytes, Size};
pub use self::stats::{Exposure, Stats};

#[cfg(doctest)]
#[doc = include_str!("../../docs/getting-started.md")]
struct GettingStarted;

/// What `#[prefetch]` expands to, and what the other crates of this workspace share. Not part of the API.
#[doc(hidden)]
pub mod __private {
    pub use crate::choice::choice;
    pub use crate::chunked::nearest_names;
    pub use crate::launch::arg::unlisted;
    pub use crate::manager::count_upload;
    pub use crate::settings::environment;
    pub use crate::system::free_host_bytes;
}
