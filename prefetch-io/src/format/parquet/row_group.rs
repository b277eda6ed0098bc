//! Decodes one row group a batch at a time, with its columns in parallel.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::DataType;
use parquet::arrow::FieldLevels;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowGroups};
use parquet::column::page::Page;
use parquet::errors::ParquetError;
use rayon::prelude::*;

use super::bundle::{Bundle, Method};
use super::chunk_starts::ChunkStarts;
use super::lists::ListColumn;
use super::pages::Pages;
use super::{ParquetFile, size, small_dictionary, validity};
use crate::arrow::trimmed_bytes;
use crate::format::{Decoder, Input, Place, Rows, decoding};
use crate::{Error, Result};

/// The rows to decode for an estimate, where the footer gives none.
const SAMPLE_ROWS: usize = 64;

const MISCOUNTED: &str = "its pages and its footer disagree on the rows";

/// Gives the next rows of a bundle's columns, or no columns at the end.
type Reader = Box<dyn FnMut() -> Result<Vec<ArrayRef>, ParquetError> + Send>;

pub(super) struct RowGroup {
    pages: Pages,
    /// One for each of the file's bundles.
    readers: Vec<Reader>,
    batch_rows: usize,
    rows_left: usize,
}

impl RowGroup {
    pub fn open(
        file: Arc<ParquetFile>,
        group: usize,
        batch_bytes: usize,
        alone: bool,
    ) -> Result<Self> {
        let mut pages = Pages::new(file.clone(), group, 0..file.columns.len())?;
        let (bundles, rows) = (&pages.file.bundles, pages.num_rows());
        let sizes = bundles
            .par_iter()
            .with_min_len(together(alone))
            .map(|bundle| row_bytes(&pages, bundle));
        // Summed in order, so that the batches are the same on every run.
        let row_bytes: f64 = sizes.collect::<Result<Vec<_>>>()?.iter().sum();
        let most = ((batch_bytes as f64 / row_bytes.max(1.0)) as usize).max(1);
        // Batches of one length leave no sliver at the end.
        let batch_rows = rows.div_ceil(rows.div_ceil(most));
        let readers = bundles.iter().map(|bundle| reader(&pages, bundle, batch_rows));
        let readers = readers.collect::<Result<_>>()?;
        // From here on each lasts only until its windows have moved past it.
        pages.starts = ChunkStarts::default();
        Ok(Self { readers, pages, batch_rows, rows_left: rows })
    }
}

impl Decoder for RowGroup {
    fn is_done(&self) -> bool {
        self.rows_left == 0
    }

    fn next(&mut self, alone: bool) -> Result<Option<Rows>> {
        if self.is_done() {
            return Ok(None);
        }
        let len = self.batch_rows.min(self.rows_left);
        self.rows_left -= len;
        let (pages, is_last) = (&self.pages, self.rows_left == 0);
        let decode = |(reader, bundle): (&mut Reader, &Bundle)| {
            let arrays = step(pages, bundle, reader)?;
            let is_whole = arrays.first().is_some_and(|array| array.len() == len);
            if !is_whole || (is_last && !step(pages, bundle, reader)?.is_empty()) {
                return Err(pages.error(&bundle.columns, MISCOUNTED));
            }
            convert(&pages.file, bundle, &arrays)
        };
        let bundles = self.readers.par_iter_mut().zip(&pages.file.bundles);
        let bundles = bundles.with_min_len(together(alone)).map(decode);
        let mut columns = bundles.collect::<Result<Vec<_>>>()?.concat();
        columns.sort_by_key(|&(place, _)| place);
        Ok(Some(Rows { columns: columns.into_iter().map(|(_, array)| array).collect(), len }))
    }
}

/// The fewest bundles that a thread takes.
fn together(alone: bool) -> usize {
    if alone { usize::MAX } else { 1 }
}

fn reader(pages: &Pages, bundle: &Bundle, rows: usize) -> Result<Reader> {
    let open = || match &bundle.method {
        Method::Arrow(levels) => arrow_reader(pages, &bundle.columns, levels, rows),
        Method::List(list) => list_reader(pages, bundle.columns[0], list, rows),
    };
    decoding(open).map_err(|cause| pages.error(&bundle.columns, &cause))
}

fn arrow_reader(
    pages: &Pages,
    columns: &[usize],
    levels: &FieldLevels,
    rows: usize,
) -> Result<Reader, ParquetError> {
    let mut batches = ParquetRecordBatchReader::try_new_with_row_groups(levels, pages, rows, None)?;
    let is_text = |&column: &usize| {
        pages.file.columns[column].conversion.is_none() && pages.file.is_text(column)
    };
    let texts: Vec<_> = columns.iter().map(is_text).collect();
    let finish = |(array, &is_text): (&ArrayRef, &bool)| match array.data_type() {
        DataType::Dictionary(..) if is_text => Ok(small_dictionary::expand(array)?),
        _ => Ok(validity::ensure(array)?),
    };
    Ok(Box::new(move || {
        let batch = batches.next().transpose()?;
        batch.iter().flat_map(RecordBatch::columns).zip(&texts).map(finish).collect()
    }))
}

fn list_reader(
    pages: &Pages,
    column: usize,
    list: &ListColumn,
    rows: usize,
) -> Result<Reader, ParquetError> {
    let leaf = pages.file.leaves_of(column).start;
    let items = pages.row_group().column(leaf).num_values() as f64;
    let mut read = list.open(pages.of_leaf(leaf)?, items / pages.num_rows() as f64);
    Ok(Box::new(move || {
        let lists = read(rows)?;
        Ok(if lists.is_empty() { Vec::new() } else { vec![lists] })
    }))
}

fn step(pages: &Pages, bundle: &Bundle, reader: &mut Reader) -> Result<Vec<ArrayRef>> {
    decoding(reader).map_err(|cause| pages.error(&bundle.columns, &cause))
}

/// About what a row of a bundle decodes to.
fn row_bytes(pages: &Pages, bundle: &Bundle) -> Result<f64> {
    let leaves = bundle.columns.iter().flat_map(|&column| pages.file.leaves_of(column));
    let (mut chunks, rows) = (leaves.map(|leaf| pages.row_group().column(leaf)), pages.num_rows());
    let declared = chunks.clone().map(|c| size::decoded_bytes(c, rows)).sum::<f64>() / rows as f64;
    if rows <= SAMPLE_ROWS || !chunks.any(size::is_uncertain) {
        return Ok(declared);
    }
    let sample = step(pages, bundle, &mut reader(pages, bundle, SAMPLE_ROWS)?)?;
    let mut sampled = 0.0;
    for (&column, array) in bundle.columns.iter().zip(&sample) {
        // Dictionaries and views keep sharing their bytes, and would count their whole pages here.
        if size::shares_bytes(array.data_type()) {
            continue;
        }
        // The first rows alone mislead where the rows are sorted, or start with nulls.
        let leaves =
            pages.file.leaves_of(column).map(|leaf| bytes_by_dictionary(pages, column, leaf));
        let typical = leaves.sum::<Result<f64>>()? / rows as f64;
        sampled += typical.max(trimmed_bytes(&array.to_data()) as f64 / SAMPLE_ROWS as f64);
    }
    Ok(declared.max(sampled))
}

/// What a chunk's dictionary says of its strings' size, where the footer says nothing.
fn bytes_by_dictionary(pages: &Pages, column: usize, leaf: usize) -> Result<f64> {
    let chunk = pages.row_group().column(leaf);
    if !size::is_uncertain(chunk) {
        return Ok(0.0);
    }
    let first = decoding(|| pages.of_leaf(leaf)?.get_next_page());
    Ok(match first.map_err(|cause| pages.error(&[column], &cause))? {
        Some(Page::DictionaryPage { buf, .. }) => size::typical_bytes(chunk, &buf),
        _ => 0.0,
    })
}

/// The arrays of a bundle, out of their structs and converted, each with its place in the batch.
fn convert(
    file: &ParquetFile,
    bundle: &Bundle,
    arrays: &[ArrayRef],
) -> Result<Vec<(usize, ArrayRef)>> {
    let convert = |(&place, array): (&usize, &ArrayRef)| {
        let column = &file.columns[place];
        let array = &match (&bundle.method, column.place()) {
            // Each struct on the way has only the one field that was read.
            (Method::Arrow(_), Some(own)) if !own.is_whole_column() => {
                let within = Place { steps: vec![0; own.steps.len()], ..own.clone() };
                decoding(|| within.pick(array)).map_err(|it| Error::damaged(file.name(), it))?
            }
            _ => array.clone(),
        };
        let converted = column.conversion.map_or(Ok(array.clone()), |wanted| wanted.convert(array));
        let inexact = |problem| Error::column(file.name(), column.field.name(), problem);
        Ok((place, converted.map_err(inexact)?))
    };
    bundle.columns.iter().zip(arrays).map(convert).collect()
}
