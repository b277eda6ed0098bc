//! One IPC file or stream: its schema, and where its messages are.

use std::collections::{BTreeSet, VecDeque};

use arrow_ipc::Block;
use arrow_schema::SchemaRef;

use super::footer::Footer;
use super::message::{self, Message};
use crate::format::Chosen;
use crate::{Result, Source};

/// Small batches are gathered into parts of at least this size.
const LEAST_PART_BYTES: i64 = 1 << 20;

#[derive(Debug)]
pub(crate) struct IpcFile {
    pub(super) source: Source,
    pub(super) schema: SchemaRef,
    pub(super) columns: Vec<Chosen>,
    pub(super) parts: Vec<Messages>,
}

impl IpcFile {
    /// Opens the file format, whose footer lists its batches.
    pub fn open(source: Source) -> Result<Self> {
        let Footer { schema, dictionaries, batches } = Footer::read(&source)?;
        let parts = parts(&dictionaries, batches.iter());
        Ok(Self { source, schema: schema.into(), columns: Vec::new(), parts })
    }

    /// Opens the stream format, in which a batch can be found only by reading those before it.
    pub fn stream(source: Source) -> Result<Self> {
        let first = Message::at(&source, 0)?;
        let header = first.as_ref().and_then(|first| first.header().header_as_schema());
        let schema = message::schema(source.name(), header)?;
        let parts = first.iter().map(|first| Messages::From(first.body.end)).collect();
        Ok(Self { source, schema: schema.into(), columns: Vec::new(), parts })
    }

    /// The columns of the file that the wanted ones are in, in order.
    pub(super) fn read_columns(&self) -> Vec<usize> {
        let places = self.columns.iter().filter_map(Chosen::place);
        BTreeSet::from_iter(places.map(|place| place.column)).into_iter().collect()
    }
}

/// Which messages to read.
#[derive(Clone, Debug)]
pub(super) enum Messages {
    /// Those that start at these bytes.
    At(VecDeque<u64>),
    /// All from this byte on.
    From(u64),
}

/// Each part reads all the dictionaries first, so it is made long enough to be worth that.
fn parts<'a>(dictionaries: &[Block], batches: impl Iterator<Item = &'a Block>) -> Vec<Messages> {
    let start = |block: &Block| block.offset().cast_unsigned();
    let cost = dictionaries.iter().map(Block::bodyLength).fold(0, i64::saturating_add);
    let least = cost.saturating_mul(8).max(LEAST_PART_BYTES);
    let (mut parts, mut batches) = (Vec::new(), batches.peekable());
    while batches.peek().is_some() {
        let (mut starts, mut bytes): (Vec<_>, i64) = (dictionaries.iter().map(start).collect(), 0);
        while let Some(batch) = batches.next_if(|_| bytes < least) {
            starts.push(start(batch));
            bytes = bytes.saturating_add(batch.bodyLength());
        }
        parts.push(Messages::At(starts.into()));
    }
    parts
}
