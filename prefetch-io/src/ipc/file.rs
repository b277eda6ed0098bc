//! One IPC file or stream: its schema, and where its messages are.

use std::path::Path;
use std::sync::Arc;

use arrow_ipc::Block;
use arrow_schema::{Schema, SchemaRef};

use super::message::{self, MOST_METADATA_BYTES, Message};
use super::reader::{Messages, Reader};
use crate::scan::{Chosen, Decoder, Input, Selection, find_column};
use crate::{Error, Result, Source};

/// Small batches are gathered into parts of at least this size.
const LEAST_PART_BYTES: i64 = 1 << 20;

#[derive(Debug)]
pub(crate) struct IpcFile {
    pub(super) source: Source,
    pub(super) schema: SchemaRef,
    pub(super) columns: Vec<Chosen>,
    parts: Vec<Messages>,
}

impl IpcFile {
    /// Opens the file format, whose footer lists its batches.
    pub fn open(source: Source, selection: &Selection) -> Result<Self> {
        let (path, end) = (source.name(), source.len().saturating_sub(10));
        let [a, b, c, d, b'A', b'R', b'R', b'O', b'W', b'1'] = source.read(end..source.len())?[..]
        else {
            return Err(message::cut_short(path, "its Arrow footer is missing"));
        };
        let bytes = u64::from(u32::from_le_bytes([a, b, c, d]));
        if bytes > MOST_METADATA_BYTES {
            return Err(Error::too_much_metadata(path, bytes, MOST_METADATA_BYTES));
        }
        let too_long = || Error::damaged(path, "its footer is longer than the file");
        let footer = source.read(end.checked_sub(bytes).ok_or_else(too_long)?..end)?;
        let footer = arrow_ipc::root_as_footer(&footer);
        let footer = footer.map_err(|cause| message::malformed(path, &cause.to_string()))?;

        let dictionaries: Vec<_> = footer.dictionaries().into_iter().flatten().collect();
        let parts = parts(&dictionaries, footer.recordBatches().into_iter().flatten());
        let schema = message::schema(path, footer.schema())?;
        Self::new(source, schema, parts, selection)
    }

    /// Opens the stream format, in which a batch can be found only by reading those before it.
    pub fn stream(source: Source, selection: &Selection) -> Result<Self> {
        let first = Message::at(&source, 0)?;
        let header = first.as_ref().and_then(|first| first.header().header_as_schema());
        let schema = message::schema(source.name(), header)?;
        let rest = first.iter().map(|first| Messages::From(first.body.end)).collect();
        Self::new(source, schema, rest, selection)
    }

    fn new(
        source: Source,
        schema: Schema,
        parts: Vec<Messages>,
        selection: &Selection,
    ) -> Result<Self> {
        let (path, columns) = (source.name(), selection.choose(source.name(), &schema)?);
        if columns.iter().any(|column| column.conversion.is_some()) {
            let problem = "is Arrow IPC, whose columns are not converted; write it as Parquet";
            return Err(Error::invalid(path, problem));
        }
        // Nothing can be pruned, but a misspelt name is as wrong here as in Parquet.
        selection
            .ranges
            .iter()
            .try_for_each(|(name, _)| find_column(path, &schema, name).map(drop))?;
        Ok(Self { source, schema: schema.into(), columns, parts })
    }
}

/// Each part reads all the dictionaries first, so it is made long enough to be worth that.
fn parts<'a>(dictionaries: &[&Block], batches: impl Iterator<Item = &'a Block>) -> Vec<Messages> {
    let start = |block: &Block| block.offset().cast_unsigned();
    let cost = dictionaries.iter().map(|block| block.bodyLength()).fold(0, i64::saturating_add);
    let least = cost.saturating_mul(8).max(LEAST_PART_BYTES);
    let (mut parts, mut batches) = (Vec::new(), batches.peekable());
    while batches.peek().is_some() {
        let (mut starts, mut bytes): (Vec<_>, i64) =
            (dictionaries.iter().map(|b| start(b)).collect(), 0);
        while let Some(batch) = batches.next_if(|_| bytes < least) {
            starts.push(start(batch));
            bytes = bytes.saturating_add(batch.bodyLength());
        }
        parts.push(Messages::At(starts.into()));
    }
    parts
}

impl Input for IpcFile {
    fn name(&self) -> &Path {
        self.source.name()
    }

    fn columns(&self) -> &[Chosen] {
        &self.columns
    }

    fn parts(&self) -> usize {
        self.parts.len()
    }

    fn decode(
        self: Arc<Self>,
        part: usize,
        batch_bytes: usize,
        _alone: bool,
    ) -> Result<Box<dyn Decoder>> {
        let messages = self.parts[part].clone();
        Ok(Box::new(Reader::new(self, messages, batch_bytes)))
    }
}
