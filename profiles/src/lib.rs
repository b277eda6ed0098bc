//! Says where a GPU job's time and memory went, and what to change.
//!
//! It reads a [trace](prefetch_core::trace), or an nsys capture of any CUDA program.
//! `docs/profiling.md` defines each figure.
//!
//! ```
//! # let capture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/profiles/h100_q1.sqlite");
//! let report = prefetch_profiles::Report::open(capture)?; // such as "job.sqlite"
//! for finding in &report.findings {
//!     println!("{}\n{}", finding.message, finding.fix);
//! }
//! assert!(report.to_html().contains("scan_q1"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod buffers;
mod capture;
mod error;
mod findings;
mod floor;
mod html;
mod input;
mod link;
mod nsys;
mod parts;
mod report;
mod run;
mod series;
mod tables;
mod text;
mod time;
mod trace;

pub use self::buffers::Buffers;
pub use self::error::Error;
pub use self::findings::Finding;
pub use self::floor::AboveFloor;
pub use self::report::{Report, Site};
pub use self::run::{Compressed, Run};
pub use self::tables::Table;
