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
mod lines;
mod parse;
mod record;
mod replay;

use std::fmt;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::path::{Path, PathBuf};

pub(crate) use self::clock::Started;
use self::error::Cause;
pub use self::error::TraceError;
pub(crate) use self::file::{Setup, TraceFile};
use self::lines::Lines;
use self::parse::Parser;
pub(crate) use self::record::Recorder;
pub use self::replay::Replay;
use crate::planner::{Access, Span};

/// A program's allocations and launches, checked and ready to [`replay`](Self::replay).
#[derive(Clone)]
pub struct Trace {
    path: Option<PathBuf>,
    /// The size of each buffer, in the order of allocation. Events name a buffer by its index here.
    sizes: Vec<usize>,
    events: Vec<Event>,
    /// The operands of all launches, end to end.
    operands: Vec<Operand>,
    peak_live_bytes: u64,
}

#[derive(Clone)]
enum Event {
    Alloc { buffer: usize, on_host: bool },
    Launch { line: u64, operands: Range<usize> },
    Free { buffer: usize },
}

/// One access of a launch, never empty.
#[derive(Clone, Copy)]
struct Operand {
    buffer: usize,
    span: Span,
    access: Access,
}

impl Trace {
    /// Reads the trace in a file.
    ///
    /// # Errors
    ///
    /// As [`read`](Self::read). These errors, and those of [`replay`](Self::replay), name the file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, TraceError> {
        let path = path.as_ref();
        let file = File::open(path).map_err(|error| TraceError::new(None, Cause::Io(error)));
        match file.and_then(|file| Self::read(BufReader::new(file))) {
            Ok(trace) => Ok(Self { path: Some(path.to_owned()), ..trace }),
            Err(error) => Err(error.in_file(Some(path))),
        }
    }

    /// Reads a trace to its end. A last line that a crash has cut short is left out.
    ///
    /// # Errors
    ///
    /// If reading fails, there is no line, or one is malformed, is longer than 16 MiB, nests deeper than 127
    /// levels, has an unknown or repeated id or a range outside its buffer, or gives a newer version.
    pub fn read(reader: impl BufRead) -> Result<Self, TraceError> {
        let (mut lines, mut parser) = (Lines::new(reader), Parser::new());
        loop {
            let outcome = match lines.next_value() {
                Ok(Some(value)) => parser.take(&value, lines.number()),
                Ok(None) => return parser.finish().map_err(|cause| TraceError::new(None, cause)),
                Err(cause) => Err(cause),
            };
            outcome.map_err(|cause| TraceError::new(Some(lines.number()), cause))?;
        }
    }

    /// The most bytes that were allocated at once: the budget under which nothing is evicted.
    pub fn peak_live_bytes(&self) -> u64 {
        self.peak_live_bytes
    }
}

impl fmt::Debug for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Trace")
            .field("path", &self.path)
            .field("buffers", &self.sizes.len())
            .field("events", &self.events.len())
            .finish_non_exhaustive()
    }
}
