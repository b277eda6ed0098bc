//! Turns the JSON of each line into an event, and checks it against the lines before.

use std::collections::HashMap;

use serde_json::Value;

use super::{Cause, Event, Operand, Trace};
use crate::planner::{Access, Span};

/// The version of the format that is written, and the newest that can be read.
pub(super) const VERSION: u64 = 1;

const LISTS: [(&str, Access); 3] =
    [("read", Access::Read), ("write", Access::Write), ("overwrite", Access::Overwrite)];

pub(super) struct Parser {
    trace: Trace,
    /// The buffer of each id so far, or `None` once it is freed.
    buffers: HashMap<u64, Option<usize>>,
    live_bytes: u128,
    is_empty: bool,
}

impl Parser {
    pub fn new() -> Self {
        let (sizes, events, operands) = Default::default();
        let trace = Trace { path: None, sizes, events, operands, peak_live_bytes: 0 };
        Self { trace, buffers: HashMap::new(), live_bytes: 0, is_empty: true }
    }

    pub fn take(&mut self, record: &Value, line: u64) -> Result<(), Cause> {
        self.is_empty = false;
        if !record.is_object() {
            return Err(mistyped("a line", "an object", record));
        }
        let op = field(record, "op").ok_or(Cause::Missing("op"))?;
        match op.as_str().ok_or_else(|| mistyped("`op`", "a string", op))? {
            "trace" => match required(record, "version")? {
                VERSION => Ok(()),
                other => Err(Cause::Version(other)),
            },
            "alloc" => self.alloc(record),
            "launch" => self.launch(record, line),
            "free" => self.free(record),
            _ => Ok(()),
        }
    }

    pub fn finish(self) -> Result<Trace, Cause> {
        if self.is_empty { Err(Cause::Empty) } else { Ok(self.trace) }
    }

    fn alloc(&mut self, record: &Value) -> Result<(), Cause> {
        let (id, bytes) = (required(record, "id")?, required(record, "bytes")?);
        let on_host = match field(record, "on") {
            None => false,
            Some(on) if on == "device" => false,
            Some(on) if on == "host" => true,
            Some(on) => return Err(mistyped("`on`", r#""host" or "device""#, on)),
        };
        let buffer = self.trace.sizes.len();
        if self.buffers.insert(id, Some(buffer)).is_some() {
            return Err(Cause::RepeatedId(id));
        }
        self.trace.sizes.push(bytes);
        self.trace.events.push(Event::Alloc { buffer, on_host });
        self.live_bytes += bytes as u128;
        let live_bytes = u64::try_from(self.live_bytes).unwrap_or(u64::MAX);
        self.trace.peak_live_bytes = self.trace.peak_live_bytes.max(live_bytes);
        Ok(())
    }

    fn launch(&mut self, record: &Value, line: u64) -> Result<(), Cause> {
        let start = self.trace.operands.len();
        for (name, access) in LISTS {
            let Some(list) = field(record, name) else { continue };
            let not_a_list = || mistyped(format!("`{name}`"), "a list", list);
            for entry in list.as_array().ok_or_else(not_a_list)? {
                let (buffer, span) = self.resolve(entry, name)?;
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

    fn free(&mut self, record: &Value) -> Result<(), Cause> {
        let id = required(record, "id")?;
        let buffer = self.buffer(id)?;
        self.buffers.insert(id, None);
        self.live_bytes -= self.trace.sizes[buffer] as u128;
        self.trace.events.push(Event::Free { buffer });
        Ok(())
    }

    /// The bytes that an entry of a launch's `list` stands for.
    fn resolve(&self, entry: &Value, list: &str) -> Result<(usize, Span), Cause> {
        let neither = || mistyped(format!("an entry of `{list}`"), "an id or a range", entry);
        let id = match entry {
            Value::Object(_) => required(entry, "id")?,
            _ => entry.as_u64().ok_or_else(neither)?,
        };
        let buffer = self.buffer(id)?;
        let size = self.trace.sizes[buffer];
        let offset = optional(entry, "offset")?.unwrap_or(0);
        let bytes = optional(entry, "bytes")?.unwrap_or(size.saturating_sub(offset));
        match offset.checked_add(bytes) {
            Some(end) if end <= size => Ok((buffer, Span::from(offset..end))),
            _ => Err(Cause::OutOfRange { id, offset, bytes, size }),
        }
    }

    fn buffer(&self, id: u64) -> Result<usize, Cause> {
        self.buffers.get(&id).ok_or(Cause::UnknownId(id))?.ok_or(Cause::FreedId(id))
    }
}

fn field<'a>(record: &'a Value, name: &str) -> Option<&'a Value> {
    record.get(name).filter(|value| !value.is_null())
}

fn optional<T: TryFrom<u64>>(record: &Value, name: &str) -> Result<Option<T>, Cause> {
    let Some(value) = field(record, name) else { return Ok(None) };
    match value.as_u64().and_then(|number| number.try_into().ok()) {
        Some(number) => Ok(Some(number)),
        None => Err(mistyped(format!("`{name}`"), "a whole number from 0 to 2^64 - 1", value)),
    }
}

fn required<T: TryFrom<u64>>(record: &Value, name: &'static str) -> Result<T, Cause> {
    optional(record, name)?.ok_or(Cause::Missing(name))
}

fn mistyped(what: impl Into<String>, expected: &'static str, value: &Value) -> Cause {
    /// The most characters of a value that a message quotes.
    const QUOTED: usize = 40;
    let mut found = value.to_string();
    if let Some((end, _)) = found.char_indices().nth(QUOTED) {
        found.replace_range(end.., "...");
    }
    Cause::Mistyped { what: what.into(), expected, found }
}
