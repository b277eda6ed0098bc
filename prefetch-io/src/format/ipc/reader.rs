//! Decodes some of a file's messages on the host.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, make_array};
use arrow_buffer::Buffer;
use arrow_ipc::reader::{read_dictionary, read_record_batch};
use arrow_schema::Fields;
use rayon::prelude::*;

use super::file::{IpcFile, Messages};
use super::message::Message;
use super::node::Node;
use super::ranges::{self, Body};
use crate::format::{Chosen, Decoder, Input, Place, Rows, decoding};
use crate::{Error, Result};

impl Input for IpcFile {
    fn name(&self) -> &Path {
        self.source.name()
    }

    fn fields(&self) -> &Fields {
        self.schema.fields()
    }

    fn keep_parts(&mut self, kept: &[bool]) {
        let mut kept = kept.iter();
        self.parts.retain(|_| kept.next() == Some(&true));
    }

    fn choose(&mut self, columns: Vec<Chosen>) -> Result<()> {
        if columns.iter().any(|column| column.conversion.is_some()) {
            let problem = "is Arrow IPC, whose columns are not converted; write it as Parquet";
            return Err(Error::invalid(self.name(), problem));
        }
        self.columns = columns;
        Ok(())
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
        Ok(Box::new(Reader {
            read_columns: self.read_columns(),
            file: self,
            messages,
            batch_bytes,
            dictionaries: HashMap::new(),
            large: None,
        }))
    }
}

struct Reader {
    file: Arc<IpcFile>,
    read_columns: Vec<usize>,
    messages: Messages,
    batch_bytes: usize,
    dictionaries: HashMap<i64, ArrayRef>,
    large: Option<LargeBatch>,
}

/// A batch that is read a few rows at a time. Writers often put a whole table in one.
struct LargeBatch {
    columns: Vec<Node>,
    rows_left: Range<usize>,
    step: usize,
}

impl Reader {
    fn next_message(&mut self) -> Result<Option<Message>> {
        let source = &self.file.source;
        match &mut self.messages {
            Messages::At(starts) => {
                starts.pop_front().map(|start| Message::listed(source, start)).transpose()
            }
            Messages::From(start) => {
                let message = Message::at(source, *start)?;
                *start = message.as_ref().map_or(source.len(), |message| message.body.end);
                Ok(message)
            }
        }
    }

    /// Gives a small batch's rows, and keeps any other message for later.
    fn read(&mut self, message: &Message) -> Result<Option<Rows>> {
        let IpcFile { source, schema, .. } = &*self.file;
        let (header, damaged) = (message.header(), |cause| Error::damaged(source.name(), cause));
        let (body, version) =
            (|| source.read(message.body.clone()).map(Buffer::from), header.version());
        if let Some(batch) = header.header_as_dictionary_batch() {
            let (body, known) = (body()?, &mut self.dictionaries);
            decoding(|| read_dictionary(&body, batch, schema, known, &version)).map_err(damaged)?;
            return Ok(None);
        }
        let batch = header.header_as_record_batch().filter(|batch| batch.length() >= 0);
        let batch = batch.ok_or_else(|| damaged("a message is not a batch".into()))?;
        let (len, bytes) = (batch.length() as usize, message.body.end - message.body.start);
        let wanted = &self.read_columns;

        let by_rows = |&index: &usize| ranges::can_read(schema.field(index).data_type());
        if bytes > self.batch_bytes as u64
            && batch.compression().is_none()
            && wanted.iter().all(by_rows)
        {
            let nodes = Node::of_batch(schema.fields(), batch, message).map_err(damaged)?;
            let columns: Vec<_> = wanted.iter().map(|&index| nodes[index].clone()).collect();
            let bytes = columns.iter().map(Node::size_bytes).sum::<u64>();
            let steps = (bytes as usize).div_ceil(self.batch_bytes.max(1)).max(1);
            self.large = Some(LargeBatch { columns, rows_left: 0..len, step: len.div_ceil(steps) });
            return Ok(None);
        }
        let (body, known) = (body()?, &self.dictionaries);
        // Applying a projection takes time in the square of the columns.
        let is_all = wanted.iter().copied().eq(0..schema.fields().len());
        let projection = (!is_all).then_some(&wanted[..]);
        let read = || read_record_batch(&body, batch, schema.clone(), known, projection, &version);
        self.pick(decoding(read).map_err(damaged)?.columns(), len).map(Some)
    }

    fn step(&mut self, mut large: LargeBatch) -> Result<Rows> {
        let Range { start, end } = large.rows_left;
        let rows = start..end.min(start + large.step);
        let body = Body { source: &self.file.source, dictionaries: &self.dictionaries };
        let columns = large.columns.par_iter().map(|node| body.read(node, rows.clone()));
        let columns = columns.map(|data| data.map(make_array)).collect::<Result<Vec<_>>>();
        large.rows_left.start = rows.end;
        self.large = (rows.end < end).then_some(large);
        let columns = columns.map_err(|error| match error {
            Error::Arrow(cause) => Error::damaged(self.file.name(), cause),
            other => other,
        })?;
        self.pick(&columns, rows.len())
    }

    /// The wanted columns, from the arrays of those that were read.
    fn pick(&self, arrays: &[ArrayRef], len: usize) -> Result<Rows> {
        let pick = |place: &Place| {
            let array = &arrays[self.read_columns.partition_point(|&other| other < place.column)];
            decoding(|| place.pick(array)).map_err(|cause| Error::damaged(self.file.name(), cause))
        };
        let columns = self.file.columns.iter().filter_map(Chosen::place).map(pick);
        Ok(Rows { columns: columns.collect::<Result<_>>()?, len })
    }
}

impl Decoder for Reader {
    fn is_done(&self) -> bool {
        self.large.is_none() && matches!(&self.messages, Messages::At(starts) if starts.is_empty())
    }

    fn next(&mut self, _alone: bool) -> Result<Option<Rows>> {
        loop {
            if let Some(large) = self.large.take() {
                return self.step(large).map(Some);
            }
            let Some(message) = self.next_message()? else { return Ok(None) };
            if let Some(rows) = self.read(&message)? {
                return Ok(Some(rows));
            }
        }
    }
}
