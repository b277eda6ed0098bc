//! The part of a trace that a replay needs, with each line checked against those before it.

use std::collections::HashMap;
use std::fmt;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::error::{Cause, TraceError};
use super::format::{Entry, Launch, Line, Moved, Side, Unwritten};
use super::lines::Lines;
use super::sizes::Sizes;
use crate::planner::{Access, Span};

/// A program's allocations and launches, checked and ready to [`replay`](Self::replay).
#[derive(Clone)]
pub struct Trace {
    pub(super) path: Option<PathBuf>,
    /// The size of each buffer, in the order of allocation. Events name a buffer by its index here.
    pub(super) sizes: Vec<usize>,
    pub(super) events: Vec<Event>,
    /// The operands of all launches, end to end.
    pub(super) operands: Vec<Operand>,
    pub(super) compressed: Sizes,
    peak_live_bytes: u64,
}

#[derive(Clone)]
pub(super) enum Event {
    Alloc { buffer: usize, start: Start },
    Launch { line: u64, operands: Range<usize> },
    Discard { buffer: usize, span: Span },
    Free { buffer: usize },
}

/// Where a new buffer's contents are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Start {
    Device,
    Host,
    /// They are zeros, which are stored nowhere.
    Zeros,
    /// It has none.
    Empty,
}

/// One access of a launch, never empty.
#[derive(Clone, Copy)]
pub(super) struct Operand {
    pub(super) buffer: usize,
    pub(super) span: Span,
    pub(super) access: Access,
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
        Self::from_lines(
            Lines::new(reader).only(&["trace", "alloc", "launch", "discard", "free", "measure"]),
        )
    }

    /// As [`read`](Self::read), from [`Lines`] that may have been edited on the way.
    ///
    /// # Errors
    ///
    /// As `read`.
    pub fn from_lines(
        lines: impl Iterator<Item = Result<(u64, Line), TraceError>>,
    ) -> Result<Self, TraceError> {
        let mut lines = lines.peekable();
        lines.peek().ok_or_else(|| TraceError::new(None, Cause::Empty))?;
        let (sizes, events, operands, compressed) = Default::default();
        let trace = Self { path: None, sizes, events, operands, compressed, peak_live_bytes: 0 };
        let mut builder = Builder { trace, buffers: HashMap::new(), live_bytes: 0 };
        for line in lines {
            let (number, line) = line?;
            let added = match line {
                Line::Alloc { id, bytes, on, unwritten } => {
                    let start = match (unwritten, on) {
                        (Some(Unwritten::Zeros), _) => Start::Zeros,
                        (Some(Unwritten::Unspecified), _) => Start::Empty,
                        (None, Some(Side::Host)) => Start::Host,
                        (None, _) => Start::Device,
                    };
                    builder.alloc(id, bytes, start)
                }
                Line::Launch(launch) => builder.launch(launch, number),
                Line::Discard(dead) => builder.discard(dead),
                Line::Free { id } => builder.free(id),
                Line::Measure(page) => builder.measure(page),
                _ => Ok(()),
            };
            added.map_err(|cause| TraceError::new(Some(number), cause))?;
        }
        Ok(builder.trace)
    }

    /// The same program, as if nothing had compressed.
    #[must_use]
    pub fn without_compression(self) -> Self {
        Self { compressed: Sizes::default(), ..self }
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

struct Builder {
    trace: Trace,
    /// The buffer of each id so far, or `None` once it is freed.
    buffers: HashMap<u64, Option<usize>>,
    live_bytes: u128,
}

impl Builder {
    fn alloc(&mut self, id: u64, bytes: u64, start: Start) -> Result<(), Cause> {
        let buffer = self.trace.sizes.len();
        if self.buffers.insert(id, Some(buffer)).is_some() {
            return Err(Cause::RepeatedId(id));
        }
        self.trace.sizes.push(bytes as usize);
        self.trace.events.push(Event::Alloc { buffer, start });
        self.live_bytes += u128::from(bytes);
        let live_bytes = u64::try_from(self.live_bytes).unwrap_or(u64::MAX);
        self.trace.peak_live_bytes = self.trace.peak_live_bytes.max(live_bytes);
        Ok(())
    }

    fn launch(&mut self, launch: Launch, line: u64) -> Result<(), Cause> {
        let (start, Launch { read, write, overwrite, .. }) = (self.trace.operands.len(), launch);
        for (entries, access) in
            [(read, Access::Read), (write, Access::Write), (overwrite, Access::Overwrite)]
        {
            for entry in entries {
                let (buffer, span) = self.resolve(entry)?;
                if span.len() > 0 {
                    self.trace.operands.push(Operand { buffer, span, access });
                }
            }
        }
        let operands = start..self.trace.operands.len();
        if !operands.is_empty() {
            self.trace.events.push(Event::Launch { line, operands });
        }
        Ok(())
    }

    fn measure(&mut self, Moved { id, offset, bytes, size, .. }: Moved) -> Result<(), Cause> {
        // Another thread may evict a new buffer before its `alloc` is written.
        if !self.buffers.contains_key(&id) {
            return Ok(());
        }
        let (offset, bytes) = (Some(offset as usize), Some(bytes as usize));
        let (buffer, page) = self.resolve(Entry::Part { id, offset, bytes })?;
        let size = size.ok_or_else(|| Cause::Missing("`size`".into()))?;
        if page.len() > 0 {
            self.trace.compressed.insert(buffer, page, size);
        }
        Ok(())
    }

    fn discard(&mut self, Moved { id, offset, bytes, .. }: Moved) -> Result<(), Cause> {
        let (offset, bytes) = (Some(offset as usize), Some(bytes as usize));
        let (buffer, span) = self.resolve(Entry::Part { id, offset, bytes })?;
        if span.len() > 0 {
            self.trace.events.push(Event::Discard { buffer, span });
        }
        Ok(())
    }

    fn free(&mut self, id: u64) -> Result<(), Cause> {
        let buffer = self.buffer(id)?;
        self.buffers.insert(id, None);
        self.live_bytes -= self.trace.sizes[buffer] as u128;
        self.trace.events.push(Event::Free { buffer });
        Ok(())
    }

    fn resolve(&self, entry: Entry) -> Result<(usize, Span), Cause> {
        let buffer = self.buffer(entry.id())?;
        let size = self.trace.sizes[buffer];
        let Entry::Part { id, offset, bytes } = entry else {
            return Ok((buffer, Span::from(0..size)));
        };
        let offset = offset.unwrap_or(0);
        let bytes = bytes.unwrap_or(size.saturating_sub(offset));
        match offset.checked_add(bytes) {
            Some(end) if end <= size => Ok((buffer, Span::from(offset..end))),
            _ => Err(Cause::OutOfRange { id, offset, bytes, size }),
        }
    }

    fn buffer(&self, id: u64) -> Result<usize, Cause> {
        self.buffers.get(&id).ok_or(Cause::UnknownId(id))?.ok_or(Cause::FreedId(id))
    }
}
