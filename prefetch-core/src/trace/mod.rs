//! Traces: a record of a program's allocations and launches, and what it would move under a budget.
//!
//! A trace is JSON Lines; `docs/traces.md` has the format. Replaying one needs no GPU.
//!
//! ```
//! use prefetch_core::Policy;
//! use prefetch_core::trace::Trace;
//!
//! let text = r#"{"op":"trace","version":1}
//! {"op":"alloc","id":1,"bytes":600,"on":"host"}
//! {"op":"alloc","id":2,"bytes":600}
//! {"op":"launch","site":"sum","read":[1]}"#;
//!
//! let replay = Trace::read(text.as_bytes())?.replay(1000, Policy::Auto)?;
//! assert_eq!((replay.to_device_bytes, replay.to_host_bytes), (600, 600));
//! # Ok::<(), prefetch_core::trace::TraceError>(())
//! ```

mod clock;
mod error;
mod file;
pub mod format;
mod lines;
mod program;
mod record;
mod replay;
mod sizes;

pub(crate) use self::clock::Started;
pub use self::error::TraceError;
pub(crate) use self::file::TraceFile;
pub(crate) use self::format::Setup;
pub use self::lines::Lines;
pub(crate) use self::program::Start;
pub use self::program::Trace;
pub(crate) use self::record::Recorder;
pub use self::replay::Replay;
