//! One Parquet file: which of its row groups and columns are wanted, and as what types.

mod bundle;
mod chunk_starts;
mod footer;
mod header;
mod int96;
mod lists;
mod nesting;
mod old_fields;
mod old_writers;
mod page_list;
mod page_values;
mod pages;
mod row_group;
mod size;
mod small_dictionary;
mod statistics;
mod stored_pages;
mod thrift;
mod types;
mod validity;
mod wide_deltas;

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use arrow_schema::{DataType, Field, Fields, TimeUnit};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};
use parquet::schema::types::SchemaDescriptor;

use self::bundle::Bundle;
pub(crate) use self::header::{Header, PageKind};
use self::pages::Pages;
use self::row_group::RowGroup;
pub(crate) use self::stored_pages::{StoredPage, StoredPages};
use crate::arrow::{innermost, is_laid_out_as};
use crate::format::{Chosen, Decoder, Input, Place, decoding};
use crate::{Error, Result, Source};

#[derive(Debug)]
pub(crate) struct ParquetFile {
    source: Source,
    metadata: Arc<ParquetMetaData>,
    /// Every column of the file, before any conversion, and the leaf columns of each.
    fields: Fields,
    leaves: Arc<[Range<usize>]>,
    /// The wanted columns, and the leaf columns that are read for each.
    columns: Vec<Chosen>,
    read_leaves: Vec<Range<usize>>,
    bundles: Vec<Bundle>,
    /// Those that have rows and were not pruned.
    row_groups: Vec<usize>,
}

impl ParquetFile {
    pub fn open(source: Source, int96_as_microseconds: bool) -> Result<Self> {
        let (path, metadata) = (source.name(), Arc::new(footer::read(&source)?));
        let unsupported = |what: String| Error::unsupported(path, what, "write it again without");
        let fields = types::of(metadata.file_metadata(), int96_as_microseconds)
            .map_err(|why| unsupported(format!("a type that Arrow lacks ({why})")))?;
        let leaves = leaves_by_column(metadata.file_metadata().schema_descr());
        if leaves.len() != fields.len() {
            return Err(Error::damaged(path, "its schema has a column with no values"));
        }
        let mut row_groups: Vec<_> = (0..metadata.num_row_groups()).collect();
        row_groups.retain(|&group| metadata.row_group(group).num_rows() > 0);
        let (columns, read_leaves, bundles) = Default::default();
        Ok(Self { source, metadata, fields, leaves, columns, read_leaves, bundles, row_groups })
    }

    /// A file that has only one of this one's parts, and some of its wanted columns.
    pub fn only(&self, part: usize, columns: &[usize]) -> Result<Self> {
        let mut file = Self {
            source: self.source.clone(),
            metadata: self.metadata.clone(),
            fields: self.fields.clone(),
            leaves: self.leaves.clone(),
            columns: columns.iter().map(|&column| self.columns[column].clone()).collect(),
            read_leaves: columns.iter().map(|&column| self.leaves_of(column)).collect(),
            bundles: Vec::new(),
            row_groups: vec![self.row_groups[part]],
        };
        file.bundles = bundle::all_of(&file)?;
        Ok(file)
    }

    pub fn source(&self) -> &Source {
        &self.source
    }

    pub fn rows_of(&self, part: usize) -> usize {
        self.metadata.row_group(self.row_groups[part]).num_rows() as usize
    }

    /// The file's column that holds a wanted one, and the field to take of each struct on the way to
    /// that. There is none unless decoding and converting it is all that it takes to have the scan's type.
    pub fn stored_field(&self, column: usize) -> Option<(&Field, &[usize])> {
        let chosen = &self.columns[column];
        let place = chosen.place().filter(|place| !place.is_lacking)?;
        let is_final = chosen.conversion.is_some()
            || is_laid_out_as(place.field(&self.fields).data_type(), chosen.field.data_type());
        is_final.then(|| (&*self.fields[place.column], &place.steps[..]))
    }

    /// The chunks of a wanted column in one part, one for each leaf.
    pub fn chunks(&self, part: usize, column: usize) -> &[ColumnChunkMetaData] {
        &self.metadata.row_group(self.row_groups[part]).columns()[self.leaves_of(column)]
    }

    /// About what those decode to, going by the footer.
    pub fn estimated_bytes(&self, part: usize, column: usize) -> f64 {
        let (chunks, rows) = (self.chunks(part, column).iter(), self.rows_of(part));
        let data_type = self.columns[column].field.data_type();
        // A view takes this much more than an offset.
        let views =
            if matches!(data_type, DataType::Utf8View | DataType::BinaryView) { 12.0 } else { 0.0 };
        let row_bytes = views + self.columns[column].constant_bytes() as f64;
        chunks.map(|chunk| size::decoded_bytes(chunk, rows)).sum::<f64>() + row_bytes * rows as f64
    }

    /// For each of some wanted columns, the undecoded pages of each of its chunks in one part.
    pub fn stored_pages(
        self: &Arc<Self>,
        part: usize,
        columns: &[usize],
    ) -> Result<Vec<Vec<StoredPages>>> {
        let pages = Pages::new(self.clone(), self.row_groups[part], columns.iter().copied())?;
        let of_leaf = |leaf| {
            let window = decoding(|| Ok::<_, Error>(pages.window(leaf)));
            window.map(StoredPages::new).map_err(|cause| pages.error(&[], &cause))
        };
        columns.iter().map(|&column| self.leaves_of(column).map(of_leaf).collect()).collect()
    }

    fn stored(&self) -> &SchemaDescriptor {
        self.metadata.file_metadata().schema_descr()
    }

    /// The leaf columns of the wanted column of this index.
    fn leaves_of(&self, column: usize) -> Range<usize> {
        self.read_leaves[column].clone()
    }

    /// Those of a place. For a field that is lacking, any other of its struct has the lists' lengths.
    fn leaves_at(&self, place: &Place) -> Range<usize> {
        let (mut field, mut start) = (&self.fields[place.column], self.leaves[place.column].start);
        for &step in place.steps.iter().chain(place.is_lacking.then_some(&0)) {
            let DataType::Struct(fields) = innermost(field.data_type()) else { break };
            start += fields[..step].iter().map(|field| types::leaves(field).len()).sum::<usize>();
            field = &fields[step];
        }
        start..start + types::leaves(field).len()
    }

    /// Whether the wanted column of this index is a top-level one of plain strings.
    fn is_text(&self, column: usize) -> bool {
        let place = self.columns[column].place();
        place.is_some_and(|place| *self.fields[place.column].data_type() == DataType::Utf8)
    }

    /// The wanted column that a leaf is of, and its rule, if it is of INT96 that decoding could change.
    fn int96_rule(&self, leaf: usize) -> Option<(&Chosen, int96::Rule)> {
        if self.stored().column(leaf).physical_type() != parquet::basic::Type::INT96 {
            return None;
        }
        let readers = self.columns.iter().zip(&self.read_leaves);
        let readers = readers.filter(|(it, leaves)| leaves.contains(&leaf) && !it.is_lacking());
        let (column, _) = readers.min_by_key(|(it, _)| it.conversion.is_some())?;
        let top = column.place()?.column;
        match (
            types::leaves(&self.fields[top]).get(leaf - self.leaves[top].start)?,
            column.conversion,
        ) {
            (DataType::Timestamp(TimeUnit::Nanosecond, _), None) => {
                Some((column, int96::Rule::Nanoseconds))
            }
            (DataType::Timestamp(TimeUnit::Nanosecond, _), _) => Some((column, int96::Rule::Date)),
            _ => None,
        }
    }

    fn groups(&self) -> impl Iterator<Item = &RowGroupMetaData> {
        self.row_groups.iter().map(|&group| self.metadata.row_group(group))
    }
}

impl Input for ParquetFile {
    fn name(&self) -> &Path {
        self.source.name()
    }

    fn fields(&self) -> &Fields {
        &self.fields
    }

    fn extremes(&self, place: &Place) -> Result<Vec<Option<[f64; 2]>>, String> {
        let (leaf, field) = (self.leaves_at(place).start, place.field(&self.fields));
        let all = statistics::of(&self.metadata, leaf, field.data_type())?;
        Ok(self.row_groups.iter().map(|&group| all[group]).collect())
    }

    fn keep_parts(&mut self, kept: &[bool]) {
        let mut kept = kept.iter();
        self.row_groups.retain(|_| kept.next() == Some(&true));
    }

    fn choose(&mut self, columns: Vec<Chosen>) -> Result<()> {
        let mut fields = self.fields.to_vec();
        for column in columns.iter().filter(|column| column.conversion.is_none()) {
            if let Some(&Place { column: own, .. }) =
                column.place().filter(|it| it.is_whole_column())
            {
                fields[own] = types::laid_out_as(&fields[own], column.field.data_type());
            }
        }
        self.fields = fields.into();
        let leaves = |column: &Chosen| column.place().map_or(0..0, |place| self.leaves_at(place));
        (self.read_leaves, self.columns) = (columns.iter().map(leaves).collect(), columns);
        self.bundles = bundle::all_of(self)?;
        Ok(())
    }

    fn columns(&self) -> &[Chosen] {
        &self.columns
    }

    fn parts(&self) -> usize {
        self.row_groups.len()
    }

    fn decode(
        self: Arc<Self>,
        part: usize,
        batch_bytes: usize,
        alone: bool,
    ) -> Result<Box<dyn Decoder>> {
        let group = self.row_groups[part];
        Ok(Box::new(RowGroup::open(self, group, batch_bytes, alone)?))
    }

    fn rows(&self) -> Option<u64> {
        Some(self.groups().map(|group| group.num_rows() as u64).fold(0, u64::saturating_add))
    }

    fn declares_nulls(&self, column: usize) -> bool {
        let chunks = self.groups().flat_map(|group| &group.columns()[self.leaves_of(column)]);
        chunks.filter_map(|chunk| chunk.statistics()?.null_count_opt()).any(|nulls| nulls > 0)
    }
}

fn leaves_by_column(stored: &SchemaDescriptor) -> Arc<[Range<usize>]> {
    let all: Vec<_> = (0..stored.num_columns()).collect();
    let runs =
        all.chunk_by(|&a, &b| stored.get_column_root_idx(a) == stored.get_column_root_idx(b));
    runs.map(|run| run[0]..run[0] + run.len()).collect()
}
