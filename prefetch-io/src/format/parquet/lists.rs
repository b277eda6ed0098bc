//! Decodes lists of plain numbers or Booleans, which are most of a physicist's file.
//!
//! arrow-rs assembles lists of any depth, and branches on each level to do so. On ragged lists those
//! branches cannot be predicted, and take longer than the rest of the decoding. One level needs none.

use arrow_array::{ArrayRef, make_array};
use arrow_buffer::{BooleanBuffer, Buffer, NullBufferBuilder};
use arrow_data::ArrayData;
use arrow_schema::{DataType, Field};
use parquet::basic::Type;
use parquet::column::page::PageReader;
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{self as stored, BoolType, DoubleType, FloatType, Int32Type, Int64Type};
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::ColumnDescPtr;

/// The rows whose levels are decoded at once, and so stay in the cache.
const STEP_ROWS: usize = 1024;
/// A footer may lie, so no more values than this are made room for on its word.
const MOST_RESERVED: usize = 1 << 22;

/// A column that [`ListColumn::open`] can decode.
#[derive(Clone, Debug)]
pub(super) struct ListColumn {
    data_type: DataType,
    item_type: DataType,
    leaf: ColumnDescPtr,
    /// The definition level of an empty list. A null one is below it, and an item above.
    empty: i16,
}

/// Gives up to so many more rows.
pub(super) type ListReader = Box<dyn FnMut(usize) -> Result<ArrayRef> + Send>;

impl ListColumn {
    /// `leaf` is the first of the field's. There may be structs above the list or the item, whose
    /// nulls count as theirs.
    pub fn of(field: &Field, leaf: ColumnDescPtr) -> Option<Self> {
        use DataType::*;
        let (List(item) | LargeList(item)) = field.data_type() else { return None };
        let is_plain = matches!(
            (item.data_type(), leaf.physical_type()),
            (Boolean, Type::BOOLEAN)
                | (Int32 | UInt32, Type::INT32)
                | (Int64 | UInt64, Type::INT64)
                | (Float32, Type::FLOAT)
                | (Float64, Type::DOUBLE)
        );
        let empty = leaf.repeated_ancestor_def_level() - 1;
        let has_nulls = (empty > 0, leaf.max_def_level() > empty + 1);
        let is_alike = has_nulls == (field.is_nullable(), item.is_nullable());
        (is_plain && is_alike && leaf.max_rep_level() == 1).then(|| Self {
            data_type: field.data_type().clone(),
            item_type: item.data_type().clone(),
            leaf,
            empty,
        })
    }

    /// A row has about `row_items` items.
    pub fn open(&self, pages: Box<dyn PageReader>, row_items: f64) -> ListReader {
        let bits = |values: Vec<bool>| {
            BooleanBuffer::collect_bool(values.len(), |at| values[at]).into_inner()
        };
        match self.leaf.physical_type() {
            Type::INT32 => self.reader::<Int32Type>(pages, row_items, Buffer::from_vec),
            Type::INT64 => self.reader::<Int64Type>(pages, row_items, Buffer::from_vec),
            Type::FLOAT => self.reader::<FloatType>(pages, row_items, Buffer::from_vec),
            Type::DOUBLE => self.reader::<DoubleType>(pages, row_items, Buffer::from_vec),
            _ => self.reader::<BoolType>(pages, row_items, bits),
        }
    }

    fn reader<T: stored::DataType>(
        &self,
        pages: Box<dyn PageReader>,
        row_items: f64,
        into_buffer: fn(Vec<T::T>) -> Buffer,
    ) -> ListReader {
        let (column, mut reader) =
            (self.clone(), ColumnReaderImpl::<T>::new(self.leaf.clone(), pages));
        let (mut definitions, mut repetitions) = (Vec::new(), Vec::new());
        Box::new(move |rows| {
            let expected = (rows as f64 * row_items * 1.05) as usize;
            let (mut lists, mut values) =
                (Lists::new(rows), Vec::with_capacity(expected.min(MOST_RESERVED)));
            while let step @ 1.. = STEP_ROWS.min(rows.saturating_sub(lists.starts.len())) {
                definitions.clear();
                repetitions.clear();
                let first = values.len();
                reader.read_records(
                    step,
                    Some(&mut definitions),
                    Some(&mut repetitions),
                    &mut values,
                )?;
                match repetitions.first() {
                    None => break,
                    Some(0) => lists.extend(&repetitions, &definitions, column.empty),
                    Some(_) => return Err(ParquetError::General("a list has no start".into())),
                }
                if values.len() == lists.items {
                    lists.valid_items.append_n_non_nulls(lists.items - first);
                    continue;
                }
                // A null item has no value in the file, but has a slot in Arrow.
                let mut present = values.split_off(first).into_iter();
                for &level in definitions.iter().filter(|&&level| level > column.empty) {
                    let value =
                        (level == column.leaf.max_def_level()).then(|| present.next()).flatten();
                    lists.valid_items.append(value.is_some());
                    values.push(value.unwrap_or_default());
                }
            }
            lists.finish(&column, into_buffer(values))
        })
    }
}

/// All of an array of lists but its values.
struct Lists {
    starts: Vec<i64>,
    items: usize,
    valid_lists: NullBufferBuilder,
    valid_items: NullBufferBuilder,
}

impl Lists {
    fn new(rows: usize) -> Self {
        Self {
            starts: Vec::with_capacity(rows.min(MOST_RESERVED) + 1),
            items: 0,
            valid_lists: NullBufferBuilder::new(0),
            valid_items: NullBufferBuilder::new(0),
        }
    }

    /// A repetition level of 0 starts a row.
    fn extend(&mut self, repetitions: &[i16], definitions: &[i16], empty: i16) {
        let (first, rows) =
            (self.starts.len(), repetitions.iter().filter(|&&level| level == 0).count());
        self.starts.resize(first + rows + 1, 0);
        let (starts, mut row, mut items) = (&mut self.starts[first..], 0, self.items);
        for (&repetition, &definition) in repetitions.iter().zip(definitions) {
            // Every level writes the next row's start, and the one that begins that row writes last.
            starts[row] = items as i64;
            row += usize::from(repetition == 0);
            items += usize::from(definition > empty);
        }
        self.starts.pop();
        self.items = items;

        if definitions.iter().min().is_some_and(|&least| least < empty) {
            let firsts = repetitions.iter().zip(definitions).filter(|(level, _)| **level == 0);
            firsts.for_each(|(_, &level)| self.valid_lists.append(level >= empty));
        } else {
            self.valid_lists.append_n_non_nulls(rows);
        }
    }

    fn finish(mut self, column: &ListColumn, values: Buffer) -> Result<ArrayRef> {
        let rows = self.starts.len();
        self.starts.push(self.items as i64);
        let offsets = match column.data_type {
            DataType::LargeList(_) => Buffer::from_vec(self.starts),
            _ if i32::try_from(self.items).is_err() => {
                return Err(ParquetError::General(
                    "its lists have over 2^31 items in a batch".into(),
                ));
            }
            _ => Buffer::from_iter(self.starts.iter().map(|&start| start as i32)),
        };
        let items = ArrayData::builder(column.item_type.clone()).len(self.items).add_buffer(values);
        let lists = ArrayData::builder(column.data_type.clone()).len(rows).add_buffer(offsets);
        let lists = lists.add_child_data(items.nulls(self.valid_items.finish()).build()?);
        Ok(make_array(lists.nulls(self.valid_lists.finish()).build()?))
    }
}
