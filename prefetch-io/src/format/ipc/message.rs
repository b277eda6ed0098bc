//! Finds a message's metadata and its body, wherever the bytes are.

use std::ops::Range;
use std::path::Path;

use arrow_schema::Schema;
use bytes::Bytes;

use crate::format::decoding;
use crate::{Error, Result, Source};

/// The most for a footer, or for one message. A million columns take about 100 MiB.
pub(super) const MOST_METADATA_BYTES: u64 = 256 << 20;

/// What comes before a message's length since Arrow 0.15.
const MARKER: i32 = -1;

/// Bytes that hold IPC messages.
pub(super) trait Store {
    fn name(&self) -> &Path;
    fn len(&self) -> u64;
    /// `range` is inside them.
    fn read(&self, range: Range<u64>) -> Result<Bytes>;
}

impl Store for Source {
    fn name(&self) -> &Path {
        self.name()
    }

    fn len(&self) -> u64 {
        self.len()
    }

    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        self.read(range)
    }
}

/// A message whose metadata is well formed, and whose body is inside its store.
pub(super) struct Message {
    metadata: Bytes,
    pub body: Range<u64>,
}

impl Message {
    /// The message at `start`, or none if the stream ends there.
    pub fn at(store: &dyn Store, start: u64) -> Result<Option<Self>> {
        if start == store.len() {
            return Ok(None);
        }
        let within = |start: u64, len: u64| match start.checked_add(len) {
            Some(end) if end <= store.len() => Ok(start..end),
            _ => Err(cut_short(store.name(), "a message runs past its end")),
        };
        let word = |bytes: &[u8]| i32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]);
        let prefix = store.read(within(start, store.len().saturating_sub(start).clamp(4, 8))?)?;
        let (start, len) = match word(&prefix) {
            MARKER => (within(start, 8)?.end, word(&prefix[4..])),
            len => (start + 4, len),
        };
        let len = match len.cast_unsigned().into() {
            0 => return Ok(None),
            len @ ..=MOST_METADATA_BYTES => len,
            len => return Err(Error::too_much_metadata(store.name(), len, MOST_METADATA_BYTES)),
        };
        let metadata = store.read(within(start, len)?)?;
        let header = arrow_ipc::root_as_message(&metadata);
        let header = header.map_err(|cause| malformed(store.name(), &cause.to_string()))?;
        Ok(Some(Self { body: within(start + len, header.bodyLength().cast_unsigned())?, metadata }))
    }

    /// The message that a footer says is at `start`.
    pub fn listed(store: &dyn Store, start: u64) -> Result<Self> {
        let missing = || Error::damaged(store.name(), "a listed message is not there");
        Self::at(store, start)?.ok_or_else(missing)
    }

    pub fn header(&self) -> arrow_ipc::Message<'_> {
        // SAFETY: `at` has verified these bytes.
        unsafe { arrow_ipc::root_as_message_unchecked(&self.metadata) }
    }
}

pub(super) fn schema(path: &Path, stored: Option<arrow_ipc::Schema<'_>>) -> Result<Schema> {
    let stored = stored.ok_or_else(|| Error::damaged(path, "it has no schema"))?;
    if !stored.endianness().equals_to_target_endianness() {
        let problem = "has the other byte order, which is not supported; write it on this machine";
        return Err(Error::invalid(path, problem));
    }
    decoding(|| arrow_ipc::convert::try_fb_to_schema(stored)).map_err(|cause| {
        match stored.fields().into_iter().flatten().find(has_long_integers) {
            Some(column) => {
                let what = format!("128-bit integers in column {:?}", column.name().unwrap_or(""));
                Error::unsupported(path, what, "cast them to a decimal of 38 digits")
            }
            None if cause.contains("not supported") => {
                Error::unsupported(path, format!("a type of its writer's own ({cause})"), "cast it")
            }
            None => Error::damaged(path, cause),
        }
    })
}

/// Polars has those, and Arrow does not.
fn has_long_integers(field: &arrow_ipc::Field<'_>) -> bool {
    field.type_as_int().is_some_and(|integer| integer.bitWidth() == 128)
        || field.children().into_iter().flatten().any(|child| has_long_integers(&child))
}

pub(super) fn cut_short(path: &Path, sign: &str) -> Error {
    Error::invalid(path, format!("is cut short: {sign}; copy or write it again"))
}

/// The error for metadata that FlatBuffers' verifier refused, which also bounds its depth.
pub(super) fn malformed(path: &Path, cause: &str) -> Error {
    if cause.contains("depth limit") {
        return Error::invalid(path, "has a schema nested past the limit of 60 levels; flatten it");
    }
    Error::damaged(path, format!("its metadata: {}", cause.lines().next().unwrap_or_default()))
}
