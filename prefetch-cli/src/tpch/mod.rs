//! TPC-H: find or generate `lineitem`, load it once, and query it any number of times.
//!
//! A [`Source`] knows its size before it is loaded, so that a budget can be chosen from it.
//!
//! ```
//! use prefetch_cli::tpch::{Query, Source};
//! use prefetch_core::{Manager, Memory};
//!
//! # let sim = prefetch_sim::Simulator::new()?;
//! # prefetch_kernels::register(&sim);
//! # let ctx = sim.context();
//! let source = Source::generated(0.01, Query::Q1)?;
//! let budget = source.data_bytes() * 2 / 3;
//! let manager = Manager::builder(&ctx).memory(Memory::Spill).budget(budget).build()?;
//! let stream = ctx.new_stream()?;
//!
//! let lineitem = source.load(&manager, &stream, |_rows| ())?;
//! let mut q1 = lineitem.prepare(Query::Q1, &manager, &stream)?;
//! assert_eq!(q1.run(&stream)?.rows.len(), 4);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod answer;
mod chunks;
mod generate;
mod groups;
mod lineitem;
mod query;
mod source;

pub use generate::Generator;
pub use lineitem::{Lineitem, Prepared};
pub use query::Query;
pub use source::Source;

pub use crate::{Answer, Value};
