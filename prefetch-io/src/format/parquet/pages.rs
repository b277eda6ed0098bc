//! Gives the decoder the pages of one row group, a few at a time.
//!
//! A column chunk can be larger than memory, so it is never fetched whole. Each has a window that
//! moves through it.

use std::io::{self, Read};
use std::iter;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use parquet::arrow::arrow_reader::RowGroups;
use parquet::basic::Compression;
use parquet::column::page::{Page, PageIterator, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;

use super::chunk_starts::ChunkStarts;
use super::{ParquetFile, footer, page_list, wide_deltas};
use crate::format::decoding;
use crate::{Error, Source};

/// What to read beyond a page. From a disk that is to get the next header, and several small pages
/// at once. From a server it is to save requests.
const LOCAL_AHEAD_BYTES: u64 = 32 << 10;
const REMOTE_AHEAD_BYTES: u64 = 2 << 20;

pub(super) struct Pages {
    pub file: Arc<ParquetFile>,
    pub group: usize,
    /// What each window holds at first.
    pub starts: ChunkStarts,
    /// Why a read failed. The decoder would turn that into text, and it is not the file's damage.
    failure: Arc<Mutex<Option<Error>>>,
}

impl Pages {
    /// `columns` are those of the wanted ones that will be read.
    pub fn new(
        file: Arc<ParquetFile>,
        group: usize,
        columns: impl Iterator<Item = usize>,
    ) -> crate::Result<Self> {
        let mut pages =
            Self { file, group, starts: ChunkStarts::default(), failure: Arc::default() };
        if pages.file.source.is_remote() {
            let leaves = columns.flat_map(|column| pages.file.leaves_of(column));
            let ranges = leaves.map(|leaf| pages.row_group().column(leaf).byte_range());
            let ranges = ranges.map(|(start, len)| start..start + len.min(REMOTE_AHEAD_BYTES));
            let ranges = decoding(|| Ok::<_, Error>(ranges.collect()));
            let ranges = ranges.map_err(|cause| pages.error(&[], &cause))?;
            pages.starts = ChunkStarts::fetch(&pages.file.source, ranges)?;
        }
        Ok(pages)
    }

    pub fn row_group(&self) -> &RowGroupMetaData {
        self.file.metadata.row_group(self.group)
    }

    pub fn window(&self, leaf: usize) -> Window {
        let (start, len) = self.row_group().column(leaf).byte_range();
        Window {
            source: self.file.source.clone(),
            start,
            end: start.saturating_add(len),
            held: Arc::new(self.starts.around(start).into()),
            failure: self.failure.clone(),
        }
    }

    pub fn of_leaf(&self, leaf: usize) -> Result<Box<dyn PageReader>> {
        let (chunk, window) = (self.row_group().column(leaf), self.window(leaf));
        let pages = SerializedPageReader::new(Arc::new(window), chunk, self.num_rows(), None)?;
        // The decoder would take a page of no values for the column's end.
        let is_empty = |page: &Page| page.is_data_page() && page.num_values() == 0;
        let pages = page_list::of(pages.filter(move |page| !page.as_ref().is_ok_and(is_empty)));
        let pages = wide_deltas::repaired(pages, self.metadata().file_metadata(), chunk);
        Ok(self.with_int96_checked(pages, leaf))
    }

    fn with_int96_checked(&self, pages: Box<dyn PageReader>, leaf: usize) -> Box<dyn PageReader> {
        let Some((column, rule)) = self.file.int96_rule(leaf) else { return pages };
        let (file, field, failure) =
            (self.file.clone(), column.field.clone(), self.failure.clone());
        page_list::of(pages.map(move |page| {
            let page = page?;
            rule.check(&page, &file.stored().column(leaf)).map_err(|problem| {
                *failure.lock() = Some(Error::column(file.source.name(), field.name(), problem));
                ParquetError::General("a value does not convert".into())
            })?;
            Ok(page)
        }))
    }

    /// The error behind the decoder's `cause`, which lies in one of these wanted `columns`.
    pub fn error(&self, columns: &[usize], cause: &str) -> Error {
        let name = |&column: &usize| self.file.columns[column].field.name();
        let place = match columns {
            [] => String::new(),
            [only] => format!("column {:?} of ", name(only)),
            several => {
                format!("one of the columns {:?} of ", Vec::from_iter(several.iter().map(name)))
            }
        };
        let (source, place) = (&self.file.source, format!("{place}row group {}", self.group));
        let mut leaves = columns.iter().flat_map(|&column| self.file.leaves_of(column));
        if let Some(failure) = self.failure.lock().take() {
            failure
        } else if leaves.any(|leaf| self.row_group().column(leaf).compression() == Compression::LZO)
        {
            Error::unsupported(source.name(), format!("LZO in {place}"), "use another codec")
        } else if footer::has_encrypted_columns(source) {
            let fix = "decrypt it first, or read only the other columns";
            Error::unsupported(source.name(), format!("encryption in {place}"), fix)
        } else {
            Error::damaged(source.name(), format!("{place}: {cause}"))
        }
    }
}

impl RowGroups for Pages {
    fn num_rows(&self) -> usize {
        self.row_group().num_rows() as usize
    }

    fn column_chunks(&self, leaf: usize) -> Result<Box<dyn PageIterator>> {
        Ok(Box::new(OneChunk(Some(self.of_leaf(leaf)?))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(iter::once(self.row_group()))
    }

    fn metadata(&self) -> &ParquetMetaData {
        &self.file.metadata
    }
}

struct OneChunk(Option<Box<dyn PageReader>>);

impl Iterator for OneChunk {
    type Item = Result<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageIterator for OneChunk {}

/// The bytes of one column chunk.
#[derive(Clone)]
pub(super) struct Window {
    pub source: Source,
    pub start: u64,
    pub end: u64,
    /// What was read last, and where in the file it starts.
    held: Arc<Mutex<(u64, Bytes)>>,
    failure: Arc<Mutex<Option<Error>>>,
}

impl Window {
    pub fn read(&self, start: u64, len: usize) -> crate::Result<Bytes> {
        let (held_start, held) = &mut *self.held.lock();
        let skipped = start.checked_sub(*held_start).filter(|&skip| skip <= held.len() as u64);
        let rest = skipped.map(|skip| held.slice(skip as usize..)).unwrap_or_default();
        if len <= rest.len() {
            return Ok(rest.slice(..len));
        }
        let end = start.saturating_add(len as u64);
        self.source.check(&(start..end))?;
        let ahead = if self.source.is_remote() { REMOTE_AHEAD_BYTES } else { LOCAL_AHEAD_BYTES };
        let end = (end + ahead).min(self.end).min(self.source.len()).max(end);

        let mut bytes = vec![0; (end - start) as usize];
        let (known, unknown) = bytes.split_at_mut(rest.len());
        known.copy_from_slice(&rest);
        self.source.read_into(start + rest.len() as u64, unknown)?;
        (*held_start, *held) = (start, bytes.into());
        Ok(held.slice(..len))
    }
}

impl Length for Window {
    fn len(&self) -> u64 {
        self.source.len()
    }
}

impl ChunkReader for Window {
    type T = Header;

    fn get_read(&self, start: u64) -> Result<Header> {
        Ok(Header { window: self.clone(), position: start })
    }

    fn get_bytes(&self, start: u64, len: usize) -> Result<Bytes> {
        self.read(start, len).map_err(|error| {
            *self.failure.lock() = Some(error);
            ParquetError::General("a read failed".into())
        })
    }
}

/// Reads a page's header, whose length is not known before it has been read.
pub(super) struct Header {
    window: Window,
    position: u64,
}

impl Read for Header {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let len = self.window.end.saturating_sub(self.position).min(into.len() as u64) as usize;
        into[..len].copy_from_slice(&self.window.get_bytes(self.position, len)?);
        self.position += len as u64;
        Ok(len)
    }
}
