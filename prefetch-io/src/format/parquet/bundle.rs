//! Shares out a file's wanted columns among the decoders of the CPU.

use arrow_schema::{DataType, Fields};
use parquet::arrow::{FieldLevels, ProjectionMask, parquet_to_arrow_field_levels};

use super::lists::ListColumn;
use super::{ParquetFile, small_dictionary, types};
use crate::format::{Input, Place, decoding};
use crate::{Error, Result};

/// A row group's whole columns are decoded in parallel, as at most this many bundles beside its lists.
const MOST_BUNDLES: usize = 32;

/// Wanted columns that one thread decodes together.
#[derive(Debug)]
pub(super) struct Bundle {
    /// Their places among the wanted columns, in the order of the file.
    pub columns: Vec<usize>,
    pub method: Method,
}

#[derive(Debug)]
pub(super) enum Method {
    Arrow(FieldLevels),
    List(ListColumn),
}

/// A wanted column's index, and its place in the file.
type Stored<'a> = (usize, &'a Place);

pub(super) fn all_of(file: &ParquetFile) -> Result<Vec<Bundle>> {
    let stored = file.columns.iter().enumerate();
    let mut stored: Vec<_> = stored.filter_map(|(at, it)| Some((at, it.place()?))).collect();
    stored.sort_by_key(|(_, place)| place.column);
    let (mut whole, mut own) = (Vec::new(), Vec::new());
    for (column, place) in stored {
        let leaf = file.stored().column(file.leaves_of(column).start);
        match ListColumn::of(&place.field(&file.fields), leaf) {
            Some(list) if file.columns[column].conversion.is_none() => {
                own.push(Ok(Bundle { columns: vec![column], method: Method::List(list) }));
            }
            _ if place.is_whole_column() => whole.push((column, place)),
            // The decoder gives one array for each top-level column, however many fields are wanted.
            _ => own.push(by_arrow(file, &[(column, place)])),
        }
    }
    let shares = whole.chunks(whole.len().div_ceil(MOST_BUNDLES).max(1));
    shares.map(|share| by_arrow(file, share)).chain(own).collect()
}

fn by_arrow(file: &ParquetFile, columns: &[Stored<'_>]) -> Result<Bundle> {
    let mut fields = file.fields.to_vec();
    for &(column, place) in columns {
        if let Some(cheapest) = cheapest_type(file, (column, place))? {
            let leaf = file.leaves_of(column).start - file.leaves[place.column].start;
            fields[place.column] = types::with_leaf(&fields[place.column], leaf, &cheapest);
        }
    }
    let leaves = columns.iter().flat_map(|&(column, _)| file.leaves_of(column));
    let (mask, fields) = (ProjectionMask::leaves(file.stored(), leaves), Fields::from(fields));
    let levels = decoding(|| parquet_to_arrow_field_levels(file.stored(), mask, Some(&fields)));
    let method = Method::Arrow(levels.map_err(|cause| Error::damaged(file.name(), cause))?);
    Ok(Bundle { columns: columns.iter().map(|&(column, _)| column).collect(), method })
}

/// The type in which to decode a column that will be converted or expanded.
fn cheapest_type(file: &ParquetFile, (column, place): Stored<'_>) -> Result<Option<DataType>> {
    let (chosen, leaf) = (&file.columns[column], file.leaves_of(column).start);
    let Some(wanted) = chosen.conversion else {
        let mut chunks = file.groups().map(|group| group.column(leaf));
        let is_coded = file.is_text(column) && chunks.all(small_dictionary::suits);
        return Ok(
            is_coded.then(|| DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into()))
        );
    };
    let (own, physical) = (place.field(&file.fields), file.stored().column(leaf).physical_type());
    let mismatch =
        || Error::column(file.name(), chosen.field.name(), wanted.mismatch(own.data_type()));
    wanted.decode_as(own.data_type(), physical).map(Some).ok_or_else(mismatch)
}
